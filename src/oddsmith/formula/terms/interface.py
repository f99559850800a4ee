"""What every kind of variable provides, and how to add a kind.

A term such as `log(age):site` is a product of variables. Each variable goes through four stages:

    Request           What the formula asks for. It knows the table's column types, and no rows.
    VariableReading   Its values in one partition of the table.
    VariableSummary   What must be known of the training rows. Those of partitions merge into the whole's.
    Variable          The frozen result. It is saved in the model file, and gives the columns of the design
                      matrix, their names and ranges, the values of new rows, and the nodes of an export.

The design matrix holds a variable in one of three ways, and each has a file with all four stages:

    number.py   One number a row, made by arithmetic on columns. A date is its number of days since 1970.
    factor.py   One level a row, which chooses a column.
    group.py    Many numbers a row under one name, such as a picture's pixels or a whole matrix.

A `Curve` turns a number into several columns. polynomial.py and spline.py are curves. The penalised terms of
`s()` are numbers and factors too, and formula/smooth has all that is special to them.

To add a curve, such as a set of steps or of cycles:

1. Copy polynomial.py. It has a `Curve`, a `CurveRequest`, and a function that reads the call's arguments.
2. Add the call's name to `CURVE_CALLS` in kinds.py, and the curve to `SavedCurve` in number.py.

Interactions, missing values, streaming, tests of terms, odds ratios, marginal effects, the model file and
all the exports then work without more code. tests/design/test_kinds.py tries them for each curve.

For a kind that isn't a function of one number, subclass the stages of whichever of the three files holds
its values alike, and add it to `CALLS` and `SavedVariable` in kinds.py.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Protocol, Self

import numpy as np
import polars as pl
from msgspec import Struct

from oddsmith.base.arrays import Flags, Floats, Integers
from oddsmith.base.graph import Node
from oddsmith.base.records import replace
from oddsmith.columns.table import Table
from oddsmith.formula.expressions import Column, Expression
from oddsmith.formula.new_rows.columns import NewColumns
from oddsmith.formula.new_rows.levels import LevelMatcher
from oddsmith.formula.syntax import Syntax, quoted
from oddsmith.sampling.splits import Selection

_MOST_ROUNDED = 2**16


class GraphInputs(Protocol):
    """The inputs of an export's graph, from which a variable builds its nodes."""

    @property
    def has_flat_groups(self) -> bool:
        """Whether a group's members are separate columns, as in SQL."""

    def value(self, expression: Expression) -> Node:
        """The value of some arithmetic on the row's columns."""

    def is_missing(self, expression: Expression) -> Node:
        """The condition that some column of the expression is blank, and none is unreadable."""

    def level(self, matcher: LevelMatcher, may_be_new: bool = False, blank_is_new: bool = False) -> Node:
        """The code of the row's level. If it `may_be_new`, one that training lacked comes after the rest."""

    def member(self, name: str) -> Node:
        """A group's member, where groups are flat."""


class Variable(Struct, frozen=True):
    """A frozen input of a model. Its fields are those of the model file.

    Its *values* are what a row holds: a number, a level's code, or a row of a matrix. Its *columns* are what
    those become in the design matrix. `every_level` says that a factor keeps its reference level's column,
    as it must in a term whose margin is absent; other kinds ignore it.
    """

    name: str

    @property
    def source_columns(self) -> list[str]:
        """The table's columns that it reads."""
        return [self.name]

    @property
    def input_columns(self) -> list[str]:
        """Those of them that hold one value a row, and so can be changed for an odds ratio or an effect."""
        return self.source_columns

    @property
    def can_interact(self) -> bool:
        """Whether it may be multiplied by other variables."""
        return True

    @property
    def formula_text(self) -> str:
        """The variable as it is typed in a formula."""
        return quoted(self.name)

    @property
    def nature(self) -> str:
        """A few words for a summary, to stand where a term has no odds ratio of its own."""
        raise NotImplementedError

    def column_names(self, every_level: bool = False) -> list[str]:
        """The names of its columns in the design matrix."""
        raise NotImplementedError

    def column_count(self, every_level: bool = False) -> int:
        """How many columns it has."""
        return len(self.column_names(every_level))

    def column_ranges(self, every_level: bool = False) -> Floats:
        """(columns, 2): about the lowest and the highest value of each column in training."""
        raise NotImplementedError

    def column_spans(self, every_level: bool = False) -> Floats:
        """The width of each column's range. Zero marks a constant."""
        low, high = self.column_ranges(every_level).T
        return np.asarray(high - low)

    def read_new(self, columns: NewColumns) -> Any:
        """Its values in rows that are to be scored. What is wrong with a row goes to `columns.problems`."""
        raise NotImplementedError

    def values_at(self, numbers: Callable[[Column], Floats], codes: Mapping[str, Any]) -> Any:
        """Its values in made-up rows, whose `input_columns` have these numbers or these levels' codes."""
        raise NotImplementedError

    def as_text(self, values: Any) -> pl.Series:
        """Some of its values as a message shows them."""
        raise NotImplementedError

    def nodes(self, inputs: GraphInputs) -> list[Node]:
        """For an export: a node for each column of a number, or one for a factor's level or a group."""
        raise NotImplementedError

    def differs_from(self, other: "Variable") -> bool:
        """Whether two models' variables of one name show that their training rows were different."""
        return type(self) is type(other) and self != other

    def is_sound(self) -> bool:
        """Whether a fit could have produced it. A model file may have been edited."""
        raise NotImplementedError


class TrainingRows(Struct, frozen=True):
    """The training rows of a partition. `labels` has the class of each, if totals by class are wanted."""

    selection: Selection
    labels: Integers | None = None
    class_count: int = 1

    def of(self, values: Any) -> Any:
        """These rows of some values."""
        rows = self.selection.rows
        return values if rows is None else values[rows]


class PlainColumns(Struct, frozen=True):
    """A reading as it stands, for a screen that fits each column alone.

    Attributes:
        names: The name of each column.
        values: A matrix of rows by columns, or for a factor the code of each row's level.
        is_factor: Whether the values are codes.
        extent: For a group, the lowest and the highest value of each member.
        are_terms: False for members that only count together, such as pixels.
    """

    names: list[str]
    values: Any
    is_factor: bool = False
    extent: tuple[Floats, Floats] | None = None
    are_terms: bool = True


class LearnedVariable(Struct, frozen=True):
    """A frozen variable, with the way from a reading of the training table to its values."""

    variable: Variable

    @property
    def is_needed(self) -> bool:
        """False for one that the formula only implied, and that the training rows give nothing to learn."""
        return True

    def values(self, reading: "VariableReading") -> Any:
        """The variable's values in the reading's rows."""
        return reading.values

    @property
    def merged_spellings(self) -> tuple[tuple[str, ...], ...]:
        """The spellings of each level that had several, its name first."""
        return ()

    @property
    def level_totals(self) -> Floats | None:
        """(2, classes, levels): the training rows of each level, and their weight. None without levels."""
        return None


class UnneededVariable(LearnedVariable, frozen=True):
    """One that is left out of the encoding, such as the hour in a column of whole days."""

    @property
    def is_needed(self) -> bool:
        """No."""
        return False


class VariableSummary(ABC):
    """What a variable must know of its training rows. It is small, since it may travel between machines."""

    @abstractmethod
    def merged(self, later: Self) -> Self:
        """The summary of this partition's rows and a later one's."""

    def condensed(self) -> Self:
        """The summary in a size that doesn't grow with the rows, at some cost in exactness."""
        return self

    def check_codes(self, table: Table) -> None:  # noqa: B027 - only numbers can hide such codes.
        """Refuse a column that holds codes for no answer, such as 999."""

    @abstractmethod
    def freeze(self, table: Table, keep_missing: bool) -> LearnedVariable:
        """Learn the variable. `table` has the columns' types, and need have no rows."""


class VariableReading(ABC):
    """A variable's `values` in one partition, before anything has been learned."""

    request: "Request"
    values: Any

    @property
    @abstractmethod
    def missing(self) -> Flags | None:
        """The rows without a value, or None if there are none. An infinite value is an error."""

    def unusable(self, keep_missing: bool) -> Flags | None:
        """The rows that can't be fitted. With `keep_missing`, a missing value gets a column of its own."""
        return None if keep_missing else self.missing

    @abstractmethod
    def summarise(self, training: TrainingRows) -> VariableSummary:
        """Sum up the training rows."""

    def check_codes(self, table: Table, selection: Selection) -> None:  # noqa: B027 - only numbers do.
        """Refuse codes for no answer in the columns that it reads, without learning anything."""

    @abstractmethod
    def plain_columns(self) -> PlainColumns:
        """The values for a screen."""


@dataclass(frozen=True)
class Request(ABC):
    """What a name or a call in a formula asks for."""

    name: str

    @property
    def source_columns(self) -> list[str]:
        """The table's columns that it reads."""
        return [self.name]

    @property
    def expressions(self) -> list[Expression]:
        """Its arithmetic on columns."""
        return []

    @property
    def is_curved(self) -> bool:
        """Whether it makes several columns of one number."""
        return False

    @property
    def can_interact(self) -> bool:
        """Whether it may be multiplied by other variables."""
        return True

    @property
    def is_penalised(self) -> bool:
        """Whether it comes from `s()`, so that its term has penalties."""
        return False

    def overrules(self, earlier: "Request") -> bool:
        """Whether it replaces an earlier request of the same name in the formula."""
        return False

    @abstractmethod
    def read(self, table: Table) -> VariableReading:
        """Its values in a partition."""


class Curve(Struct, frozen=True):
    """A frozen basis, which turns one number into several columns. Its fields are saved in the model file."""

    @property
    def width(self) -> int:
        """The number of columns."""
        raise NotImplementedError

    @property
    def is_penalised(self) -> bool:
        """Whether it is that of `s()`."""
        return False

    def columns(self, values: Floats) -> list[Floats]:
        """Each column at these values.

        This is also its derivative, so it must take complex values. Marginal effects use the complex-step
        method: the derivative of f at x is Im f(x + ih) / h, which for a tiny h is exact to rounding.
        """
        raise NotImplementedError

    def nodes(self, name: str, value: Node) -> list[Node]:
        """The same arithmetic as `columns`, for an export. `name` is the variable's."""
        raise NotImplementedError

    def is_sound(self) -> bool:
        """Whether a fit could have produced it."""
        return True


class Distribution(Struct, frozen=True):
    """The distinct training `values` of a number in ascending order, and the total weight of each.

    `dropped_bits` says how far it has been `rounded`.
    """

    values: Floats
    weights: Floats
    dropped_bits: int = 0

    @classmethod
    def of(cls, values: Floats, weights: Floats | None) -> "Distribution":
        """From values in any order. No weights means ones."""
        if weights is None:  # A plain sort is many times as fast as one that keeps the order.
            ordered = values + 0.0  # Adding zero takes the sign off -0.0.
            ordered.sort()
            is_last = np.append(ordered[1:] != ordered[:-1], True)[: len(ordered)]
            if is_last.all():
                return cls(ordered, np.ones(len(ordered)))
            ends = np.flatnonzero(is_last)
            return cls(ordered[ends], np.diff(ends, prepend=-1.0))
        distinct, places = np.unique(values, return_inverse=True)
        return cls(distinct + 0.0, np.bincount(places, weights).astype(float))

    def merged(self, other: "Distribution") -> "Distribution":
        """The distribution of both sets of rows."""
        values = np.concatenate([self.values, other.values])
        both = Distribution.of(values, np.concatenate([self.weights, other.weights]))
        return replace(both, dropped_bits=max(self.dropped_bits, other.dropped_bits))

    def rounded(self) -> "Distribution":
        """A bounded number of values, which are the same whether or not its parts were rounded first.

        Values are pooled if they differ only in their last bits, and as few bits are dropped as will do.
        The lowest of each pool stands for it. The highest value of all stays apart, so the range is kept.
        """
        bits = self.values.view(np.uint64)
        changes = bits[1:] ^ bits[:-1]
        dropped = self.dropped_bits
        if len(changes) > _MOST_ROUNDED:
            dropped = max(dropped, int(np.partition(changes, -_MOST_ROUNDED)[-_MOST_ROUNDED]).bit_length())
        if not dropped or not len(changes):
            return self
        is_first = np.concatenate([[True], changes[:-1] >> np.uint64(dropped) > 0, [True]])
        starts = np.flatnonzero(is_first)
        return Distribution(self.values[starts], np.add.reduceat(self.weights, starts), dropped)


@dataclass(frozen=True)
class CurveRequest(ABC):
    """A curve as a formula asks for it. `argument` is the number that it is a curve in."""

    argument: Syntax

    @property
    @abstractmethod
    def width(self) -> int:
        """The number of columns. Training must have more distinct values than this."""

    @property
    def is_penalised(self) -> bool:
        """Whether it is that of `s()`."""
        return False

    def is_needed(self, name: str, distribution: Distribution | None, has_missing: bool) -> bool:
        """False leaves the variable out of the model. No `distribution` means no training values."""
        return True

    @abstractmethod
    def condense(self, distribution: Distribution) -> Distribution:
        """A bounded number of values from which `learn` gives the same curve, or very nearly."""

    @abstractmethod
    def learn(self, name: str, distribution: Distribution) -> Curve:
        """The curve for these training values. `name` is for errors."""

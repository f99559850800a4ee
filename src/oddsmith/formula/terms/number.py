"""A number: a column of numbers or dates, or arithmetic on such columns, with or without a curve."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
import polars as pl

from oddsmith.base.arrays import Flags, Floats, slices
from oddsmith.base.errors import DataError, FormulaError
from oddsmith.base.graph import Node, apply, case
from oddsmith.base.records import cached_property, replace
from oddsmith.base.words import listed
from oddsmith.columns.sentinels import EndCodes, refuse_codes
from oddsmith.columns.table import Table
from oddsmith.formula.expressions import (
    Column,
    Expression,
    distinct_columns,
    evaluate,
    is_sound_expression,
    read_expression,
)
from oddsmith.formula.new_rows.columns import NewColumns
from oddsmith.formula.smooth.curve import Smooth
from oddsmith.formula.syntax import quoted
from oddsmith.formula.terms.interface import (
    CurveRequest,
    Distribution,
    GraphInputs,
    LearnedVariable,
    PlainColumns,
    Request,
    TrainingRows,
    UnneededVariable,
    Variable,
    VariableReading,
    VariableSummary,
)
from oddsmith.formula.terms.polynomial import Polynomial
from oddsmith.formula.terms.spline import Spline
from oddsmith.formula.values import is_sound_range, numbers_as_text, refuse_extreme, refuse_infinite
from oddsmith.sampling.splits import Selection

# The curves that a model file may hold.
SavedCurve = Polynomial | Spline | Smooth

_GRID_POINTS = 200
_MOST_DAYS = 1e8


class Number(Variable, frozen=True, tag="number", omit_defaults=True):
    """One number a row. For a date it is the days since 1970.

    Attributes:
        expression: How it is computed from the table's columns.
        low: Its lowest training value.
        high: Its highest training value.
        mean: Its weighted training mean.
        curve: The basis that turns it into several columns, if there is one.
        filled: Whether a missing value becomes the mean.
        flagged: Whether a missing value also sets a last column of its own.
        whole: Whether every training value was a whole number. A file of format 1 doesn't tell.
    """

    expression: Expression
    low: float
    high: float
    mean: float
    curve: SavedCurve | None = None
    filled: bool = False
    flagged: bool = False
    whole: bool | None = None

    @property
    def column(self) -> Column | None:
        """The table's column, if the number is just that, without arithmetic."""
        return self.expression if isinstance(self.expression, Column) else None

    @property
    def is_time(self) -> bool:
        """Whether it is a column of dates or times."""
        return self.column is not None and self.column.time

    @property
    def source_columns(self) -> list[str]:
        """The columns in its arithmetic."""
        return [column.name for column in distinct_columns(self.expression)]

    @property
    def is_penalised(self) -> bool:
        """Whether it has the curve of `s()`."""
        return self.curve is not None and self.curve.is_penalised

    @property
    def has_free_curve(self) -> bool:
        """Whether that curve may take any shape: it is neither a cycle nor held monotone."""
        return isinstance(self.curve, Smooth) and self.curve.period is None and not self.curve.monotone

    @property
    def can_interact(self) -> bool:
        """A penalised curve can only be in a pair."""
        return not self.is_penalised

    @property
    def formula_text(self) -> str:
        """The name of a call is the call itself."""
        is_call = self.curve is not None or self.column is None
        return self.name if is_call else quoted(self.name)

    @property
    def nature(self) -> str:
        """Odds ratios are given by column, so its own are beside another term."""
        return f"counted with {listed(self.source_columns)}"

    def column_names(self, every_level: bool = False) -> list[str]:
        """`age`, or `ns(age, 2)[1]` and `ns(age, 2)[2]`; and then `age[missing]`."""
        names = [self.name]
        if self.curve is not None:
            names = [f"{self.name}[{number}]" for number in range(1, self.curve.width + 1)]
        if self.flagged:
            names.append(f"{self.name}[missing]")
        return names

    def columns(self, values: Floats) -> list[Floats]:
        """Its columns at these values, which may be complex: see `Curve.columns`."""
        flags = []
        if self.filled:
            missing = np.isnan(values)
            values = np.where(missing, self.mean, values)
            if self.flagged:
                flags = [missing.astype(float)]
        if self.curve is None:
            return [values, *flags]
        return [*self.curve.columns(values), *flags]

    def nodes(self, inputs: GraphInputs) -> list[Node]:
        """The same steps as `columns`."""
        value, flag = self.filled_nodes(inputs)
        columns = [value] if self.curve is None else self.curve.nodes(self.name, value)
        return columns if flag is None else [*columns, flag]

    def filled_nodes(self, inputs: GraphInputs) -> tuple[Node, Node | None]:
        """Its value with any gap filled in and, if it is `flagged`, 1 for a gap and otherwise 0."""
        value = inputs.value(self.expression).named(f"value {self.name}")
        if not self.filled:
            return value, None
        missing = inputs.is_missing(self.expression)
        flag = None
        if self.flagged:
            flag = case([(missing, 1)], 0).named(f"missing {self.name}")
            missing = apply("==", flag, 1)
        return case([(missing, self.mean)], value).named(f"filled {self.name}"), flag

    def column_ranges(self, every_level: bool = False) -> Floats:
        """A curve's ranges are found on a grid over the training range."""
        ranges = [(self.low, self.high)]
        if self.curve is not None:
            grid = np.linspace(self.low, self.high, _GRID_POINTS)
            ranges = [(column.min(), column.max()) for column in self.curve.columns(grid)]
        if self.flagged:
            ranges.append((0.0, 1.0))
        return np.array(ranges)

    def read_new(self, columns: NewColumns) -> Floats:
        """A value that is filled in, or a whole span outside the training range, is scored with a remark."""
        values = columns.evaluate(self.name, self.expression, may_be_missing=self.filled)
        span = self.high - self.low
        low = self.low - span
        high = self.high + span
        if values.min(initial=low) >= low and values.max(initial=high) <= high:  # False if one is NaN.
            return values

        problems = columns.problems
        name = self.name if self.column is None else self.column.name
        if self.filled and not self.flagged:
            filled = np.isnan(values) & ~problems.unusable
            problems.report(filled, f"{name} is missing, {self.gap_remark}", fatal=False)
        shown = values if self.column is None else columns.series(name)
        remark = f", far outside the training range of {self._shown(self.low)} to {self._shown(self.high)}"
        problems.report((values < low) | (values > high), f"{name} is ", shown, remark, fatal=False)
        return values

    @property
    def gap_remark(self) -> str:
        """What becomes of a missing value, if training had none."""
        return "so its training mean was used"

    def _shown(self, value: float) -> str:
        if self.is_time:
            return str(np.datetime64(int(value // 1), "D"))
        return f"{value:.6g}"

    def values_at(self, numbers: Callable[[Column], Floats], codes: Mapping[str, Any]) -> Floats:
        """Its arithmetic on the numbers."""
        return evaluate(self.expression, numbers)

    def as_text(self, values: Floats) -> pl.Series:
        """Numbers, or dates without their time of day."""
        return numbers_as_text(values, self.is_time)

    def differs_from(self, other: Variable) -> bool:
        """The range must be the same, and the mean to within rounding."""
        if not isinstance(other, Number):
            return False
        slack = 1e-9 * (self.high - self.low) + 1e-13 * abs(self.mean)
        return (self.low, self.high) != (other.low, other.high) or abs(self.mean - other.mean) > slack

    def is_sound(self) -> bool:
        """Whether its range holds its mean, and its columns are finite over that range."""
        with np.errstate(all="ignore"):
            return (
                is_sound_range(self.low, self.high)
                and self.low <= self.mean <= self.high
                and (self.filled or not self.flagged)
                and not (self.is_time and max(-self.low, self.high) > _MOST_DAYS)
                and (self.curve is None or self.curve.is_sound())
                and bool(np.isfinite(self.column_ranges()).all())
                and is_sound_expression(self.expression)
            )


@dataclass(frozen=True)
class NumberRequest(Request):
    """A column or a call that gives one number a row."""

    expression: Expression
    curve: CurveRequest | None = None

    @property
    def source_columns(self) -> list[str]:
        """The columns in its arithmetic."""
        return [column.name for column in distinct_columns(self.expression)]

    @property
    def expressions(self) -> list[Expression]:
        """Just its own."""
        return [self.expression]

    @property
    def is_curved(self) -> bool:
        """Whether it has a curve."""
        return self.curve is not None

    @property
    def is_penalised(self) -> bool:
        """Whether it has the curve of `s()`."""
        return self.curve is not None and self.curve.is_penalised

    def read(self, table: Table) -> "NumberReading":
        """Compute it in every row."""
        return NumberReading(self, read_expression(table, self.expression))


@dataclass(frozen=True)
class NumberReading(VariableReading):
    """NaN is a missing value, and infinity is arithmetic without an answer."""

    request: NumberRequest
    values: Floats

    @cached_property
    def missing(self) -> Flags | None:
        """The rows with NaN."""
        finite = np.isfinite(self.values)
        if finite.all():
            return None
        is_computed = not isinstance(self.request.expression, Column)
        refuse_infinite(self.request.name, np.isinf(self.values), is_computed)
        return ~finite

    def summarise(self, training: TrainingRows) -> "NumberSummary":
        """The range and the mean of the values that aren't missing."""
        request = self.request
        values = training.of(self.values)
        weights = training.selection.weights
        has_missing = self.missing is not None and bool(np.isnan(values).any())
        if has_missing:
            present = ~np.isnan(values)
            values = values[present]
            weights = None if weights is None else weights[present]
        if not len(values):
            return NumberSummary(request, has_missing)

        low = float(values.min())
        high = float(values.max())
        ends = None
        if isinstance(request.expression, Column):
            ends = EndCodes.of(values, weights, low, high, request.expression.time)
        return NumberSummary(
            request,
            has_missing,
            low,
            high,
            total=float(values.sum() if weights is None else (values * weights).sum()),
            weight=float(len(values) if weights is None else weights.sum()),
            whole=low.is_integer() and high.is_integer() and _are_whole(values),
            distribution=None if request.curve is None else Distribution.of(values, weights),
            ends=ends,
        )

    def check_codes(self, table: Table, selection: Selection) -> None:
        """Look at each column in its arithmetic."""
        for column in distinct_columns(self.request.expression):
            summarise_column(table, column, TrainingRows(selection)).check_codes(table)

    def plain_columns(self) -> PlainColumns:
        """One column."""
        return PlainColumns([self.request.name], self.values[:, None])


def summarise_column(table: Table, column: Column, training: TrainingRows) -> "NumberSummary":
    """For a column that is read inside arithmetic. Infinite values are passed over: I(1 / x) can use them."""
    values = read_expression(table, column)
    finite = np.where(np.isinf(values), np.nan, values)
    return NumberReading(NumberRequest(column.name, column), finite).summarise(training)


def _are_whole(values: Floats) -> bool:
    """A block at a time, which stays in the cache and stops at the first fraction."""
    blocks = (values[rows] for rows in slices(len(values), 2**15))
    return all(np.array_equal(np.floor(block), block) for block in blocks)


@dataclass(frozen=True)
class NumberSummary(VariableSummary):
    """The defaults are those of no rows.

    Attributes:
        total: The weighted sum of the values.
        weight: The sum of their weights.
        distribution: The distinct values, if a curve needs them.
        ends: The values at the ends of a plain column, which may be codes for no answer.
    """

    request: NumberRequest
    has_missing: bool
    low: float = np.inf
    high: float = -np.inf
    total: float = 0.0
    weight: float = 0.0
    whole: bool = True
    distribution: Distribution | None = None
    ends: EndCodes | None = None

    def merged(self, later: "NumberSummary") -> "NumberSummary":
        """The result is condensed."""
        distribution = self.distribution or later.distribution
        if self.distribution and later.distribution:
            distribution = self.distribution.merged(later.distribution)
        ends = self.ends or later.ends
        if self.ends and later.ends:
            ends = self.ends.merged(later.ends)
        return NumberSummary(
            self.request,
            self.has_missing or later.has_missing,
            low=min(self.low, later.low),
            high=max(self.high, later.high),
            total=self.total + later.total,
            weight=self.weight + later.weight,
            whole=self.whole and later.whole,
            distribution=distribution,
            ends=ends,
        ).condensed()

    def condensed(self) -> "NumberSummary":
        """Only a curve's distribution grows with the rows."""
        if self.distribution is None or self.request.curve is None:
            return self
        return replace(self, distribution=self.request.curve.condense(self.distribution))

    def check_codes(self, table: Table) -> None:
        """Only in the table's own columns: a group's members are measurements."""
        column = self.request.expression
        if self.ends is not None and isinstance(column, Column) and column.name in table.names:
            refuse_codes(table.metadata, column.name, self.ends, column.time)

    def freeze(self, table: Table, keep_missing: bool) -> LearnedVariable:
        """With `keep_missing`, a missing value becomes the mean."""
        name = self.request.name
        curve = self.request.curve
        if curve is not None and not curve.is_needed(name, self.distribution, self.has_missing):
            return UnneededVariable(Variable(name))
        return LearnedVariable(self.to_number(filled=keep_missing))

    def to_number(self, filled: bool) -> Number:
        """The frozen number."""
        name = self.request.name
        if not self.weight:
            raise DataError(f"{name} is missing in every training row. Leave it out of the formula.")
        refuse_extreme(name, max(self.high, -self.low), self.high - self.low)
        return Number(
            name,
            self.request.expression,
            self.low,
            self.high,
            mean=min(max(self.total / self.weight, self.low), self.high),  # Rounding may put it outside.
            curve=self._learn_curve(),
            filled=filled,
            flagged=self.has_missing,
            whole=self.whole,
        )

    def _learn_curve(self) -> SavedCurve | None:
        name = self.request.name
        curve = self.request.curve
        if curve is None or self.distribution is None:
            return None
        distinct = len(self.distribution.values)
        if distinct <= curve.width:
            raise FormulaError(
                f"{name} needs more than {curve.width} distinct values, and the training rows have "
                f"{distinct}. Ask for fewer columns, or use the column as it is."
            )
        return cast(SavedCurve, curve.learn(name, self.distribution))

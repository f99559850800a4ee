"""A factor: a column of text, or any column inside `C()`. Its levels are coded against a reference level."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from oddsmith.base.arrays import Flags, Floats, Integers, Numbers
from oddsmith.base.errors import FormulaError
from oddsmith.base.graph import Node
from oddsmith.base.records import cached_property
from oddsmith.base.words import listed
from oddsmith.columns.levels import (
    MISSING,
    UNSEEN,
    Levels,
    distinct_values,
    match_names,
    recode,
    text_levels,
    value_name,
)
from oddsmith.columns.options import Code, Codes
from oddsmith.columns.table import Table
from oddsmith.formula.calls import match_arguments
from oddsmith.formula.expressions import Column
from oddsmith.formula.new_rows.columns import NewColumns
from oddsmith.formula.new_rows.levels import LevelMatcher
from oddsmith.formula.syntax import Syntax
from oddsmith.formula.terms.interface import (
    GraphInputs,
    LearnedVariable,
    PlainColumns,
    Request,
    TrainingRows,
    Variable,
    VariableReading,
    VariableSummary,
)


class Factor(Variable, frozen=True, tag="factor", omit_defaults=True):
    """One level a row. A row's value is its level's place in `levels`, and is negative if it has none.

    Attributes:
        levels: Those of the training rows, the reference first.
        commonest: The level with the most training weight.
        flagged: Whether the last level stands for a missing value.
        codes: Where the levels were value labels, the source's code for each.
        na: Further values that mean missing.
        shrunk: Inside `s()`, the places of the levels, the commonest first. Any other value then scores as
            the average.
        filled: Whether a missing value does too, if it has no level.
        left_out: How many of training's levels were too rare to be among the `levels`.
    """

    levels: tuple[str, ...]
    commonest: str
    flagged: bool = False
    codes: Codes = ()
    na: Codes = ()
    shrunk: tuple[int, ...] = ()
    filled: bool = False
    left_out: int = 0

    def __post_init__(self) -> None:
        if self.commonest not in self.levels:
            raise ValueError(f"{self.name} has no level {self.commonest!r}")
        if self.codes and len(self.codes) != len(self.known):
            raise ValueError(f"the codes of {self.name} don't match its levels")

    @property
    def matcher(self) -> LevelMatcher:
        """What finds the level of a new value."""
        return LevelMatcher(self.name, self.levels, self.flagged, self.codes, self.na)

    @property
    def known(self) -> tuple[str, ...]:
        """The levels that a value can have: all but the one for missing."""
        return self.matcher.known

    @property
    def can_interact(self) -> bool:
        """A shrunk factor can only be in a pair."""
        return not self.shrunk

    @property
    def nature(self) -> str:
        """With two levels it would have an odds ratio."""
        return "one level only"

    def first_coded(self, every_level: bool) -> int:
        """The first level with a column. A lone level keeps one, so that it is reported as constant."""
        return 0 if every_level or len(self.levels) == 1 else 1

    def coding(self, every_level: bool) -> Floats:
        """(levels, columns): the contrast matrix of treatment coding."""
        return np.eye(len(self.levels))[:, self.first_coded(every_level) :]

    def column_names(self, every_level: bool = False) -> list[str]:
        """Such as `site[north]`."""
        return [f"{self.name}[{level}]" for level in self.levels[self.first_coded(every_level) :]]

    def column_count(self, every_level: bool = False) -> int:
        """One for each coded level."""
        return len(self.levels) - self.first_coded(every_level)

    def column_ranges(self, every_level: bool = False) -> Floats:
        """From 0 to 1."""
        return np.full((self.column_count(every_level), 2), [0.0, 1.0])

    def column_spans(self, every_level: bool = False) -> Floats:
        """A lone level's column is constant."""
        return np.full(self.column_count(every_level), float(len(self.levels) > 1))

    def read_new(self, columns: NewColumns) -> Integers:
        """A row with a level that training didn't see isn't scored, unless the factor is shrunk."""
        column = columns.find(self.name)
        return self.matcher.read(
            columns.table, column, columns.problems, bool(self.shrunk), self.filled, bool(self.left_out)
        )

    def unscored(self, codes: Integers) -> Flags:
        """The rows that have no level, and don't score as the average either."""
        return np.asarray((codes == MISSING) & (not self.filled) if self.shrunk else codes < 0)

    def values_at(self, numbers: Callable[[Column], Floats], codes: Mapping[str, Any]) -> Integers:
        """Its own column's codes."""
        return np.asarray(codes[self.name], dtype=np.intp)

    def as_text(self, values: Integers) -> pl.Series:
        """Each level's name in quotes."""
        names = [f'"{level:.38}"' for level in self.known]
        return pl.Series([*names, "missing"]).gather(values)

    def nodes(self, inputs: GraphInputs) -> list[Node]:
        """The level's code, by which an export looks up its coefficient."""
        return [inputs.level(self.matcher, bool(self.shrunk), self.filled)]

    def differs_from(self, other: Variable) -> bool:
        """The levels must be the same, in any order."""
        return isinstance(other, Factor) and set(self.levels) != set(other.levels)

    def is_sound(self) -> bool:
        """Whether its levels are distinct, and any order of them is complete."""
        if len(set(self.levels)) < len(self.levels):
            return False
        if self.shrunk:
            return sorted(self.shrunk) == list(range(len(self.levels))) and self.left_out >= 0
        return not self.filled and not self.left_out


@dataclass(frozen=True)
class FactorRequest(Request):
    """`name` is the column's own: C(site) is still called site.

    Attributes:
        reference: The level that the formula names as the reference.
        codes: Each level with its code, where the levels are value labels.
        na: Further values that mean missing.
    """

    reference: str | None = None
    codes: tuple[tuple[str, Code], ...] = ()
    na: Codes = ()

    @classmethod
    def of(cls, table: Table, name: str, reference: str | None = None) -> "FactorRequest":
        """For a column of the table."""
        metadata = table.metadata
        codes: tuple[tuple[str, Code], ...] = ()
        if name in metadata.level_codes and metadata.codings[name].labels:
            codes = tuple(metadata.level_codes[name].items())
        return cls(name, reference, codes, table.na_values([name]).get(name, ()))

    def finish(self, learned: "LearnedFactor", keep_missing: bool) -> LearnedVariable:
        """The variable, once the training rows' levels are known."""
        return learned

    def overrules(self, earlier: Request) -> bool:
        """C(x) settles what x is, wherever else x appears, as under `.`"""
        return self.reference is not None or not isinstance(earlier, FactorRequest)

    def read(self, table: Table) -> "FactorReading":
        """Code the column by its distinct values."""
        series = table.series(self.name)
        codes, spellings = distinct_values(series)
        blank = [isinstance(value, str) and not value.strip() for value in spellings]
        if any(blank):
            codes = recode(codes, [MISSING if is_blank else code for code, is_blank in enumerate(blank)])
        return FactorReading(self, codes, spellings, is_declared=series.dtype == pl.Enum)


def factor_call(call: Syntax, table: Table) -> FactorRequest:
    """Read `C(x, reference)`."""
    given = match_arguments(call, "x", "reference")
    name = table.find(given["x"].text, "the formula") if given["x"].kind == "name" else None
    if name is None or table.kind(name) == "group":
        raise FormulaError(f'{call} must name one column, as in C(site, reference="north").')
    reference = given.get("reference")
    if reference is None:
        return FactorRequest.of(table, name)
    return FactorRequest.of(table, name, reference.text if reference.kind == "text" else str(reference))


@dataclass(frozen=True)
class FactorReading(VariableReading):
    """`values` are places among `spellings`, or MISSING.

    "North" and "north " are still apart, since only the whole table shows which spellings are one level.
    `is_declared` says that the column's type gives the order of its levels.
    """

    request: FactorRequest
    values: Integers
    spellings: list[Any]
    is_declared: bool

    @cached_property
    def missing(self) -> Flags | None:
        """The rows that are null or blank."""
        return self.values < 0 if self.values.min(initial=0) < 0 else None

    def summarise(self, training: TrainingRows) -> "FactorSummary":
        """Count the rows of each spelling, with missing as one more."""
        size = len(self.spellings) + 1
        codes = self.values.astype(np.intp, copy=False)
        if self.missing is not None:
            codes = np.where(self.missing, size - 1, codes)
        cells = training.of(codes)
        if training.labels is not None:
            cells = training.labels.astype(np.intp) * size + cells

        shape = (training.class_count, size)
        rows = np.bincount(cells, minlength=training.class_count * size).reshape(shape)
        weights = rows
        if training.selection.weights is not None:
            weights = np.bincount(cells, training.selection.weights, rows.size).reshape(shape)
        if training.selection.rows is None:
            table_rows = rows.sum(axis=0)
        else:
            table_rows = np.bincount(codes, minlength=size)
        return FactorSummary(self.request, self.spellings, table_rows, np.array([rows, weights], dtype=float))

    def plain_columns(self) -> PlainColumns:
        """The levels are judged from this partition alone."""
        codes = self.values
        if _are_text(self.spellings):
            codes = text_levels(codes, self.spellings, self.is_declared).codes
        return PlainColumns([self.request.name], codes, is_factor=True)


def _are_text(spellings: list[Any]) -> bool:
    return all(isinstance(value, str) for value in spellings)


@dataclass(frozen=True)
class FactorSummary(VariableSummary):
    """Counts for each of the `spellings`, and last for missing.

    Attributes:
        table_rows: The rows in the whole table. A level is named by its commonest spelling there.
        training: (2, classes, spellings): the training rows, and their weight.
    """

    request: FactorRequest
    spellings: list[Any]
    table_rows: Numbers
    training: Floats

    def merged(self, later: "FactorSummary") -> "FactorSummary":
        """Add up the counts by spelling."""
        spellings = list(dict.fromkeys(self.spellings + later.spellings))
        places = {value: place for place, value in enumerate(spellings)}
        table_rows = np.zeros(len(spellings) + 1)
        training = np.zeros((*self.training.shape[:2], len(spellings) + 1))
        for summary in (self, later):
            own = [*(places[value] for value in summary.spellings), len(spellings)]
            table_rows[own] += summary.table_rows
            training[..., own] += summary.training
        return FactorSummary(self.request, spellings, table_rows, training)

    def freeze(self, table: Table, keep_missing: bool) -> LearnedVariable:
        """Learn the levels, and hand them to the request."""
        return self.request.finish(self.to_factor(table), keep_missing)

    def to_factor(self, table: Table) -> "LearnedFactor":
        """Merge spellings into levels, and keep those that have training weight."""
        levels = self._levels(table.series(self.request.name).dtype)
        missing = len(levels.names)
        places = np.append(np.where(levels.codes < 0, missing, levels.codes), missing)
        weights = _pooled(self.training, places, missing + 1)[1].sum(axis=0)

        kept = self._training_levels(levels.names, weights[:-1])
        names = [levels.names[place] for place in kept]
        source_codes = {level.strip(): code for level, code in self.request.codes}
        codes = tuple(source_codes[name] for name in names) if source_codes else ()
        missing_name = "(missing)" if "missing" in map(str.lower, levels.names) else "missing"
        flagged = bool(weights[missing])
        if flagged:
            kept.append(missing)
            names.append(missing_name)
        commonest = (*levels.names, missing_name)[weights.argmax()]
        factor = Factor(self.request.name, tuple(names), commonest, flagged, codes, self.request.na)

        lookup = np.array([UNSEEN] * missing + [MISSING])
        lookup[kept] = np.arange(len(kept))
        level_codes = lookup[places]
        by_spelling = dict(zip((*self.spellings, None), level_codes.tolist(), strict=True))
        totals = _pooled(self.training, level_codes.clip(min=0), len(kept))
        return LearnedFactor(factor, by_spelling, levels.merged, totals)

    def _levels(self, dtype: pl.DataType) -> Levels:
        """The levels of the whole table, in declared order or else sorted. `codes` go with `spellings`."""
        declared = dtype.categories.to_list() if isinstance(dtype, pl.Enum) else []
        rank = {value: place for place, value in enumerate(declared)}
        keys = [(rank.get(value, len(rank)), value) for value in self.spellings] if rank else self.spellings
        order = sorted(range(len(keys)), key=keys.__getitem__)
        places = np.argsort(order)
        ordered = [self.spellings[place] for place in order]
        if _are_text(ordered):
            return text_levels(places, ordered, isinstance(dtype, pl.Enum), self.table_rows[:-1])
        return Levels(places, tuple(map(value_name, ordered)), (), False)

    def _training_levels(self, names: tuple[str, ...], weights: Floats) -> list[int]:
        """The places of the levels that have training weight, the reference first."""
        kept: list[int] = np.flatnonzero(weights).tolist()
        reference = self.request.reference
        if reference is None:
            return kept
        seen = [names[place] for place in kept]
        (place,) = match_names([reference], seen)
        if place < 0:
            raise FormulaError(
                f'{self.request.name} has no level "{reference}" in the training rows. '
                f"Choose the reference from {listed(seen, most=12)}."
            )
        kept.insert(0, kept.pop(place))
        return kept


def _pooled(counts: Floats, places: Integers, size: int) -> Floats:
    """Add up the counts, along their last axis, that go to the same place."""
    pooled = np.zeros((*counts.shape[:-1], size))
    np.add.at(pooled.T, places, counts.T)
    return pooled


class LearnedFactor(LearnedVariable, frozen=True):
    """`by_spelling` has the level's code for each value in the training table, and under None for missing."""

    variable: Factor
    by_spelling: dict[Any, int]
    merged: tuple[tuple[str, ...], ...]
    totals: Floats

    def values(self, reading: VariableReading) -> Integers:
        """The code of each row's level."""
        assert isinstance(reading, FactorReading)
        lookup = [self.by_spelling.get(value, UNSEEN) for value in (*reading.spellings, None)]
        return np.array(lookup, np.int32).take(reading.values, mode="wrap")  # MISSING wraps to the last.

    @property
    def merged_spellings(self) -> tuple[tuple[str, ...], ...]:
        """Such as North, north and NORTH."""
        return self.merged

    @property
    def level_totals(self) -> Floats:
        """The reference level comes first."""
        return self.totals

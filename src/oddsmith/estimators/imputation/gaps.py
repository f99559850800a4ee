"""The training rows as an imputation sees them: which columns have gaps, and of what kind."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import polars as pl
from msgspec import Struct

from oddsmith.base.arrays import Flags, Floats, Integers
from oddsmith.base.records import cached_property
from oddsmith.columns.table import Table
from oddsmith.estimators.imputation.notes import Method
from oddsmith.family.family import Family
from oddsmith.formula.encoding import Encoding
from oddsmith.formula.expressions import columns_in, read_expression
from oddsmith.formula.terms.interface import TrainingRows, Variable
from oddsmith.formula.terms.kinds import column_request
from oddsmith.formula.terms.number import Number
from oddsmith.prepare.gaps import without_flag
from oddsmith.prepare.prepared import Prepared
from oddsmith.sampling.splits import Selection

# A number with no more distinct values than this is imputed as an ordered column.
_FEW_VALUES = 10
# So many clusters must each repeat their one value before a column is taken to describe clusters.
_FEWEST_REPEATING = 5
# Where a number may lie without having been observed: in its range, and beyond, as shares of that range.
_WITHIN = np.linspace(0, 1, 200)
_BEYOND = np.geomspace(1, 20, 400) - 1


class IncompleteColumn(Struct, frozen=True):
    """A column with gaps. Rows are counted among the training rows.

    Attributes:
        gaps: the rows that lack it.
        ranks: each row's place among the distinct observed values, or -1.
        holders: for each of those values, in order, a row that has it.
        scale: for a number, those values as the formula takes them: their logarithms, if it has log(x).
        leaders: if it has one value in each cluster, the row whose value each gap takes.
        unobserved: further values that a number may take. As donors, they are numbered after the rows.
        unobserved_scale: those, in order, as the formula takes them.
    """

    name: str
    method: Method
    gaps: Integers
    ranks: Integers
    holders: Integers
    scale: Floats | None
    leaders: Integers | None
    unobserved: Floats
    unobserved_scale: Floats


class ObservedRows(Struct, frozen=True, dict=True):
    """The rows that are to be imputed, and no others.

    Attributes:
        encoding: the formula's, with an intercept and a main effect of every column, auxiliary ones too.
        family: the outcome's, on the formula's own columns.
        numbers: by column, its numbers, with NaN in the gaps.
        codes: by factor, its levels, with -1 in the gaps.
        units: the cluster of each row, from 0, if there are clusters.
        sampling_weights: a survey's. They are the `weights` too, unless these rows are a resample.
    """

    encoding: Encoding
    family: Family
    labels: Integers
    weights: Floats | None
    offset: Floats | None
    numbers: dict[str, Floats]
    codes: dict[str, Integers]
    units: Integers | None
    sampling_weights: Floats | None
    table: Table
    source_rows: Integers

    @classmethod
    def of(
        cls, rows: Prepared, selection: Selection, family: Family, auxiliary: Sequence[str]
    ) -> "ObservedRows":
        """A `selection` of the training rows."""
        whole = rows.partitions.whole()
        table = whole.cases.table
        values = dict(whole.values.columns)
        encoding = _with_main_effects(rows.encoding, table, selection, auxiliary, values)
        columns = {column for number in encoding.numbers for column in columns_in(number.expression)}
        clusters = selection.pick(whole.clusters)
        return cls(
            encoding=encoding,
            family=family,
            labels=selection.pick(whole.codes),
            weights=selection.weights,
            offset=selection.pick(whole.values.offset),
            numbers={column.name: selection.pick(read_expression(table, column)) for column in columns},
            codes={factor.name: selection.pick(values[factor.name]) for factor in encoding.factors},
            units=None if clusters is None else np.unique(clusters, return_inverse=True)[1],
            sampling_weights=selection.pick(whole.weights) if rows.design.is_survey else None,
            table=table,
            source_rows=selection.row_numbers(table.height),
        )

    @property
    def count(self) -> int:
        """The number of rows."""
        return len(self.labels)

    @cached_property
    def incomplete(self) -> list[IncompleteColumn]:
        """The columns that have gaps, in the formula's order."""
        names = dict.fromkeys(name for each in self.encoding.variables for name in each.input_columns)
        return [self._describe(name) for name in names if self._gaps(name).any()]

    @cached_property
    def donor_numbers(self) -> dict[str, Floats]:
        """By column, the number that each donor gives."""
        return self.numbers | {
            column.name: np.concatenate([self.numbers[column.name], column.unobserved])
            for column in self.incomplete
            if len(column.unobserved)
        }

    def _gaps(self, name: str) -> Flags:
        return self.codes[name] < 0 if name in self.codes else np.isnan(self.numbers[name])

    def _describe(self, name: str) -> IncompleteColumn:
        is_gap = self._gaps(name)
        observed = np.flatnonzero(~is_gap)
        is_ordered = name not in self.codes or _is_ordered(self.table, name)
        keys: Any = self.codes[name] if name in self.codes else self.numbers[name]
        holders = observed[np.unique(keys[observed], return_index=True)[1]]
        ranks = np.where(is_gap, -1, keys[holders].searchsorted(keys))
        if name in self.codes and is_ordered:  # The formula may have named another reference level.
            order = (
                self.table.series(name).to_physical().gather(self.source_rows[holders]).to_numpy().argsort()
            )
            holders = holders[order]
            ranks = np.where(is_gap, -1, order.argsort()[ranks.clip(min=0)])

        method: Method = "proportional odds" if is_ordered else "polytomous"
        scale = None
        unobserved: Floats = np.zeros(0)
        unobserved_scale = unobserved
        if len(holders) <= 2:
            method = "logistic"
        elif name not in self.codes and len(holders) > _FEW_VALUES:
            method = "matching"
            as_in_formula = self._as_in_formula(name, keys[holders])
            scale = as_in_formula(keys[holders])
            unobserved = _unobserved_values(keys[observed], self.table.series(name).dtype)
            unobserved = unobserved[np.isfinite(as_in_formula(unobserved))]
            unobserved = unobserved[as_in_formula(unobserved).argsort()]
            unobserved_scale = as_in_formula(unobserved)
            order = scale.argsort()
            holders, scale = holders[order], scale[order]
            ranks = np.where(is_gap, -1, order.argsort()[ranks.clip(max=len(order) - 1)])
        gaps = np.flatnonzero(is_gap)
        leaders = self._leaders(ranks, gaps)
        return IncompleteColumn(
            name, method, gaps, ranks, holders, scale, leaders, unobserved, unobserved_scale
        )

    def _as_in_formula(self, name: str, distinct: Floats) -> Callable[[Floats], Floats]:
        """The first variable that reads the column alone, and keeps its distinct values apart."""
        for number in self.encoding.numbers:
            if number.source_columns == [name]:
                values = _values_of(number, distinct)
                if len(np.unique(values)) == len(distinct) and np.isfinite(values).all():
                    return partial(_values_of, number)
        return np.asarray

    def _leaders(self, ranks: Integers, gaps: Integers) -> Integers | None:
        """In each cluster, a row that has the value or, if none has, its first row."""
        if self.units is None:
            return None
        order = np.lexsort((ranks < 0, self.units))
        leaders = order[np.unique(self.units[order], return_index=True)[1]][self.units]
        is_observed = ranks >= 0
        repeating = np.count_nonzero(np.bincount(self.units[is_observed]) > 1)
        if repeating < _FEWEST_REPEATING or (ranks != ranks[leaders])[is_observed].any():
            return None
        return np.asarray(leaders[gaps])


def _values_of(number: Number, column: Floats) -> Floats:
    return number.values_at(lambda _: column, {})


def _unobserved_values(observed: Floats, dtype: pl.DataType) -> Floats:
    """A grid that fits the column's type. It passes neither zero nor an extreme that several rows share."""
    if not (dtype.is_integer() or dtype.is_float()):
        return np.zeros(0)
    low, high = observed.min(), observed.max()
    shares = [_WITHIN]
    if np.count_nonzero(observed == low) == 1:
        shares.append(-_BEYOND)
    if np.count_nonzero(observed == high) == 1:
        shares.append(1 + _BEYOND)
    grid = low + (high - low) * np.concatenate(shares)
    if (observed == observed.round()).all():
        grid = grid.round()
    grid = grid[((grid > 0) | (low < 0)) & ((grid < 0) | (high > 0))]
    return pl.Series(grid).cast(dtype, strict=False).drop_nulls().cast(pl.Float64).to_numpy()


def _with_main_effects(
    encoding: Encoding, table: Table, selection: Selection, auxiliary: Sequence[str], values: dict[str, Any]
) -> Encoding:
    """So that each column can predict the others. The `values` of further variables are added to those."""
    variables = {variable.name: variable for variable in encoding.variables}
    terms = list(encoding.term_names)
    alone = [term.variables[0].source_columns for term in encoding.terms if len(term.variables) == 1]
    names = [name for variable in encoding.variables for name in variable.input_columns]
    for name in dict.fromkeys([*names, *auxiliary]):
        if [name] in alone:
            continue
        if name not in variables:
            reading = column_request(table, name).read(table)
            summary = reading.summarise(TrainingRows(selection))
            summary.check_codes(table)
            learned = without_flag(summary.freeze(table, keep_missing=True))
            variables[name] = learned.variable
            values[name] = learned.values(reading)
        terms.append((name,))
    return Encoding(tuple(variables.values()), tuple(terms))


def _is_ordered(table: Table, name: str) -> bool:
    """Whether a factor's type ranks its levels. An alphabetical order, or that of codes, may be a listing."""
    dtype = table.series(name).dtype
    if not isinstance(dtype, pl.Enum):
        return False
    coding = table.metadata.codings.get(name)
    if coding is None:
        return not dtype.categories.is_sorted()
    return coding.measure == "ordinal" if coding.labels else coding.is_ranked


def reads(variables: Sequence[Variable], name: str) -> bool:
    """Whether any of these variables is made from the column."""
    return any(name in variable.source_columns for variable in variables)

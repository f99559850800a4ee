"""A table's rows with their labels and weights."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from oddsmith.base.arrays import Floats, Integers
from oddsmith.base.errors import DataError
from oddsmith.base.words import counted
from oddsmith.columns.cells import as_text
from oddsmith.columns.frames import label_column, to_series, typed_series
from oddsmith.columns.levels import subject_codes
from oddsmith.columns.missing import Blanks
from oddsmith.columns.numbers import Parsed, as_numbers
from oddsmith.columns.options import Codes
from oddsmith.columns.outcome.labels import Labels, Outcome
from oddsmith.columns.table import MATRIX_NAME, Table
from oddsmith.formula.expand import sources_of

# From an Outcome or an array of labels, its name and the weights, to codes.
LabelReader = Callable[[Any, str, Floats | None], Labels]

_HEAVIEST = 1e100


@dataclass(frozen=True)
class Cases:
    """A row of counts or shares becomes two cases, its events and its others; any other row is one case.

    A missing label has the code -1, and a missing weight is NaN.
    """

    source: Table
    table: Table
    labels: Labels
    weights: Floats | None
    grouped: bool

    def spread(self, values: Any) -> Any:
        """From one value for each source row to one for each case."""
        return values[np.arange(self.table.height) // 2] if self.grouped else values

    def source_rows(self, cases: Integers | None) -> Integers | None:
        if not self.grouped:
            return cases
        return (np.arange(self.table.height) if cases is None else cases) // 2

    def column(self, given: Any, role: str) -> pl.Series:
        """A column by name, or an array with a value for each source row."""
        if isinstance(given, str):
            return self.table.series(self.table.find(given, role))
        series: pl.Series = self.spread(_as_long_as(self.source, to_series(given, role), role))
        return series

    def subjects(self, name: str | None) -> Integers | None:
        """Codes from 0. A row without a subject is one of its own."""
        if name is None or not self.table.match(name):
            return None
        result: Integers = self.spread(subject_codes(self.source.series(self.source.find(name))))
        return result


def read_cases(
    table: Table, response: tuple[str, ...], target: Any, weights: Any, read: LabelReader
) -> Cases:
    """Labels come from the `response` columns or, without any, from the array `target`."""
    frequencies = None
    if isinstance(weights, str):
        frequencies = _counts(table, weights)
    elif weights is not None and weights is not False:
        series = _as_long_as(table, typed_series(weights, "weights"), "weights")
        frequencies = _checked("weights", as_numbers(series), as_text(series))
    if len(response) == 2:
        counts = _events_and_others(table, response)
        labels = Labels(np.zeros(0, np.int8), (response[1], response[0]))
        return _grouped(table, counts if frequencies is None else counts * frequencies[:, None], labels)
    name = table.find(response[0], "the label") if response else str(getattr(target, "name", None) or "y")
    given = Outcome.of(table, name) if response else _with_na(target, name, table.given.na_of(name))
    labels = read(given, name, None if frequencies is None else np.nan_to_num(frequencies))
    if not labels.are_shares:
        _as_long_as(table, labels.codes, "labels")
        return Cases(table, table, labels, frequencies, grouped=False)
    assert frequencies is not None, "shares are read only beside weights"
    series = table.series(name) if response else _as_long_as(table, to_series(target, name), "labels")
    shares = table.numbers(name) if response else as_numbers(series)
    return _grouped(table, _counts_from_shares(shares, frequencies, series), labels)


def _with_na(target: Any, name: str, na: Codes | None) -> Any:
    """Labels that were given beside the table, without those that the option `na` names."""
    if na is None:
        return target
    labels, coding = label_column(np.ravel(target) if isinstance(target, np.ndarray) else target, name)
    series = Blanks.of(na).from_series(pl.Series(name, labels))
    return Outcome(series, coding, na)


def _grouped(table: Table, counts: Floats, labels: Labels) -> Cases:
    """`counts` has each row's events and others."""
    counts[np.isnan(counts).any(axis=1)] = np.nan
    rows = np.arange(2 * table.height) // 2
    twice = (
        Table(matrix=table.matrix(MATRIX_NAME)[rows]) if table.bare else table.with_frame(table.frame[rows])
    )
    codes = np.tile(np.array([1, 0], np.int8), table.height)
    return Cases(table, twice, Labels(codes, labels.values, labels.notes), counts.ravel(), grouped=True)


def _events_and_others(table: Table, response: tuple[str, ...]) -> Floats:
    events, others, source = sources_of(response)
    subtracts = source != others and not table.match(others)
    counts = np.column_stack([_counts(table, name) for name in (events, source if subtracts else others)])
    if subtracts:
        counts[:, 1] -= counts[:, 0]
        _checked(others, Parsed(counts[:, 1], np.zeros(len(counts), bool)), pl.Series(counts[:, 1]))
    return counts


def _counts_from_shares(shares: Parsed, trials: Floats, series: pl.Series) -> Floats:
    wrong = (shares.unreadable | (shares.values < 0) | (shares.values > 1)) & (trials > 0)
    if wrong.any():
        row = int(wrong.argmax())
        raise DataError(
            f"{series.name} holds shares, from 0 to 1, but row {row:,} (counting from 0) has "
            f"{series[row]!r:.40}. Correct it, or give the counts as cbind(events, others)."
        )
    # With no trials, the share may well be 0/0.
    events = np.where(trials == 0, 0, shares.values) * trials
    # 0.225 of 40 is 9.000000000000002, but splits and intervals need to see whole counts as whole.
    whole = np.minimum(np.round(events), trials)
    events = np.where(np.isclose(events, whole, rtol=1e-6, atol=0), whole, events)
    return np.column_stack([events, trials - events])


def _counts(table: Table, wanted: str) -> Floats:
    name = table.find(wanted, "the counts")
    return _checked(name, table.numbers(name), table.series(name))


def _checked(name: str, parsed: Parsed, series: pl.Series) -> Floats:
    wrong = parsed.unreadable | (parsed.values < 0) | (parsed.values > _HEAVIEST)
    if wrong.any():
        row = int(wrong.argmax())
        raise DataError(
            f"{name} must hold counts, from 0 up, but row {row:,} (counting from 0) has {series[row]!r:.40}. "
            "Correct it, or name another column."
        )
    return parsed.values.copy()


def _as_long_as(table: Table, values: Any, role: str) -> Any:
    if len(values) != table.height:
        verb = "is" if len(values) == 1 else "are"
        raise DataError(
            f"The data have {counted(table.height, 'row')}, but there {verb} {counted(len(values), 'value')} "
            f"for the {role.removeprefix('the ')}. Give one for each row."
        )
    return values

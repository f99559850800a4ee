"""Reads a table's outcome and weights as cases, each of which has one label and one weight."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import polars as pl
from msgspec import Struct

from oddsmith.base.arrays import Flags, Floats, Integers
from oddsmith.base.errors import DataError
from oddsmith.base.words import counted
from oddsmith.columns.cells import as_text
from oddsmith.columns.convert.series import label_column, to_series, typed_series
from oddsmith.columns.levels import subject_codes
from oddsmith.columns.missing import NaValues
from oddsmith.columns.numbers import ParsedValues, as_numbers
from oddsmith.columns.outcome.labels import Labels, Outcome
from oddsmith.columns.table import Table
from oddsmith.formula.expand import sources_of
from oddsmith.prepare.plan import Setup
from oddsmith.sampling.copies import codes_by_appearance, find_copies
from oddsmith.sampling.design import StudyDesign
from oddsmith.sampling.domain import domain_conditions, rows_in_domain
from oddsmith.sampling.sampling import nested_subjects

# Codes an outcome, given its name and the weights.
LabelReader = Callable[[Outcome, str, Floats | None], Labels]

_HEAVIEST = 1e100


class Cases(Struct, frozen=True):
    """A row of counts or shares is `grouped`: two cases, its events and its others. Any other row is one.

    Attributes:
        source: The table.
        table: The same with a row for each case.
        labels: A missing label has the code -1.
        weights: A missing weight is NaN. None stands for ones.
    """

    source: Table
    table: Table
    labels: Labels
    weights: Floats | None
    grouped: bool

    def spread(self, values: Any) -> Any:
        """From one value for each source row to one for each case."""
        return values[self.source_rows(None)] if self.grouped else values

    def source_rows(self, cases: Integers | None) -> Integers | None:
        """The source's row for each of these cases. None stands for all, in order."""
        if not self.grouped:
            return cases
        if cases is None:
            cases = np.arange(self.table.height)
        return cases // 2

    def column(self, given: Any, role: str) -> pl.Series:
        """A value for each case, from a column's name or an array with a value for each source row."""
        if isinstance(given, str):
            return self.table.series(self.table.find(given, role))
        series = to_series(given, role)
        check_length(self.source, len(series), role)
        by_case: pl.Series = self.spread(series)
        return by_case


def read_cases(
    table: Table, response: tuple[str, ...], target: Any, weights: Any, read: LabelReader
) -> Cases:
    """The cases of a table. Labels come from the `response` columns or, without any, from `target`.

    `weights` is a column's name, an array, or None.
    """
    return make_cases(table, response, target, read_weights(table, weights), read)


def make_cases(
    table: Table, response: tuple[str, ...], target: Any, weights: Floats | None, read: LabelReader
) -> Cases:
    """`read_cases`, once the weights have been read."""
    if len(response) == 2:
        counts = _events_and_others(table, response)
        if weights is not None:
            counts *= weights[:, None]
        return _grouped_cases(table, counts, labels_of_counts(response))
    name = outcome_name(table, response, target)
    labels = read(read_outcome(table, response, target), name, zero_if_missing(weights))
    if not labels.are_shares:
        check_length(table, len(labels.codes), "labels")
        return Cases(table, table, labels, weights, grouped=False)
    assert weights is not None, "shares are read only beside weights"
    series = table.series(name) if response else to_series(target, name)
    check_length(table, len(series), "labels")
    shares = table.numbers(name) if response else as_numbers(series)
    return _grouped_cases(table, _counts_from_shares(shares, weights, series), labels)


def labels_of_counts(response: tuple[str, ...]) -> Labels:
    """The classes of cbind(events, others) are named after its columns."""
    events, others = response
    return Labels(np.zeros(0, np.int8), (others, events))


def outcome_name(table: Table, response: tuple[str, ...], target: Any) -> str:
    """The name of the outcome's column, or of the series `target`, or else y."""
    if response:
        return table.find(response[0], "the label")
    return str(getattr(target, "name", None) or "y")


def read_outcome(table: Table, response: tuple[str, ...], target: Any) -> Outcome:
    """The outcome's column, or else the array `target` without the values that the option `na` names."""
    name = outcome_name(table, response, target)
    if response:
        return Outcome.of(table, name)
    na = table.metadata.options.na_of(name)
    if na is None:
        return Outcome(target, is_column=False)
    labels, coding = label_column(np.ravel(target) if isinstance(target, np.ndarray) else target, name)
    return Outcome(NaValues.of(na).from_series(pl.Series(name, labels)), coding, na)


def read_weights(table: Table, given: Any) -> Floats | None:
    """A copy of the weights, from a column's name or an array. A missing weight is NaN."""
    if given is None or given is False:
        return None
    if isinstance(given, str):
        return _read_counts(table, given)
    series = typed_series(given, "weights")
    check_length(table, len(series), "weights")
    return _checked_counts("weights", as_numbers(series), as_text(series))


def zero_if_missing(weights: Floats | None) -> Floats | None:
    """A row without a weight counts for nothing."""
    if weights is None or not np.isnan(weights).any():
        return weights
    return np.nan_to_num(weights)


def check_length(table: Table, length: int, role: str) -> None:
    """Refuse an array that hasn't a value for each row."""
    if length != table.height:
        verb = "is" if length == 1 else "are"
        raise DataError(
            f"The data have {counted(table.height, 'row')}, but there {verb} {counted(length, 'value')} "
            f"for the {role.removeprefix('the ')}. Give one for each row."
        )


def read_replicates(table: Table, given: Any) -> Floats:
    """Shaped (rows, replicates), from a tuple of columns' names or a matrix. What isn't a number is NaN.

    Calibration can make some of them negative.
    """
    if isinstance(given, tuple):
        columns = [table.numbers(table.find(name, "the replicates")) for name in given]
    else:
        check_length(table, given.shape[0], "replicates")
        columns = [as_numbers(typed_series(column, "replicates")) for column in np.asarray(given).T]
    return np.array([column.values for column in columns], dtype=np.float64).T


def read_domain(table: Table, design: StudyDesign) -> Flags | None:
    """Whether each new row is in the fit's domain. None if there is none, or the table can't say."""
    domain = design.domain
    if domain is None:
        return None
    names = [condition.column for condition in domain_conditions(domain)]
    if table.match(domain) or (names and all(map(table.match, names))):
        return rows_in_domain(table, domain)
    return None


def subjects_of(table: Table, setup: Setup) -> pl.Series | None:
    """Each new row's subject, if the table has the fit's column of them. Clusters are nested in strata."""
    subject = None if setup.subject is None else table.match(setup.subject)
    if subject is None:
        return None
    within = filter(None, map(table.match, setup.design.subject_within))
    return nested_subjects([*map(table.series, within), table.series(subject)])


def subjects_in(cases: Cases, setup: Setup, columns: Sequence[str]) -> Integers | None:
    """The subjects of new labelled rows: by the fit's column of them, or else by any copies in `columns`."""
    source = cases.source
    if (subjects := subjects_of(source, setup)) is not None:
        codes: Integers = cases.spread(subject_codes(subjects))
        return codes
    names = source.stored_columns(columns)
    if cases.grouped or not names:
        return None
    copies = find_copies(source, names, cases.labels.codes, zero_if_missing(cases.weights))
    return None if copies is None else codes_by_appearance(copies.subjects(source))


def _grouped_cases(table: Table, counts: Floats, labels: Labels) -> Cases:
    """`counts` is shaped (rows, 2), and has each row's events and others."""
    counts[np.isnan(counts).any(axis=1)] = np.nan
    each_row_twice = table.take(np.arange(2 * table.height) // 2)
    codes = np.tile(np.array([1, 0], np.int8), table.height)
    labels = Labels(codes, labels.values, labels.notes)
    return Cases(table, each_row_twice, labels, counts.ravel(), grouped=True)


def _events_and_others(table: Table, response: tuple[str, ...]) -> Floats:
    """The counts of cbind(events, others), or of cbind(events, trials - events)."""
    events, others, trials = sources_of(response)
    if trials == others or table.match(others):
        return np.column_stack([_read_counts(table, events), _read_counts(table, others)])
    event_counts = _read_counts(table, events)
    differences = _read_counts(table, trials) - event_counts
    _refuse_counts(others, differences < 0, pl.Series(differences))
    return np.column_stack([event_counts, differences])


def _counts_from_shares(shares: ParsedValues, trials: Floats, series: pl.Series) -> Floats:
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


def _read_counts(table: Table, wanted: str) -> Floats:
    name = table.find(wanted, "the counts")
    return _checked_counts(name, table.numbers(name), table.series(name))


def _checked_counts(name: str, parsed: ParsedValues, series: pl.Series) -> Floats:
    _refuse_counts(name, parsed.unreadable | (parsed.values < 0) | (parsed.values > _HEAVIEST), series)
    return parsed.values.copy()


def _refuse_counts(name: str, wrong: Flags, series: pl.Series) -> None:
    if wrong.any():
        row = int(wrong.argmax())
        raise DataError(
            f"{name} must hold counts, from 0 up, but row {row:,} (counting from 0) has {series[row]!r:.40}. "
            "Correct it, or name another column."
        )

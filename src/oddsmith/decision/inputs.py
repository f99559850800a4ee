"""Checks the labels and scores that a user brings, for rows that are in memory."""

from functools import partial
from typing import Any

import numpy as np
import polars as pl
from msgspec import Struct

from oddsmith.base.arguments import whole_number
from oddsmith.base.arrays import Flags, Floats, Integers, Numbers
from oddsmith.base.errors import DataError
from oddsmith.base.records import replace
from oddsmith.base.words import counted, spelt
from oddsmith.columns.convert.series import coding_of, to_series
from oddsmith.columns.frame_table import FrameTable
from oddsmith.columns.levels import is_text, to_levels
from oddsmith.columns.names import find_column
from oddsmith.columns.numbers import as_numbers
from oddsmith.columns.outcome.labels import Outcome
from oddsmith.columns.outcome.order import read_labels
from oddsmith.decision.columns import as_floats, as_numbers_array, name_of
from oddsmith.decision.notes import RowsWithoutLabels
from oddsmith.decision.ratings import read_ratings, unranked
from oddsmith.decision.scores import LabelledScores
from oddsmith.decision.survey.reading import with_design
from oddsmith.decision.thresholds import LARGEST, Ratings, Scale
from oddsmith.notes.note import Note
from oddsmith.sampling.declarations import Frequency, Sampling
from oddsmith.sampling.weights import WeightSummary, are_sampling_weights


class ScoreRequest(Struct, frozen=True, eq=False):
    """What `od.scores` was given. Each of the first five is an array or a column's name, or else None.

    sampling: the design, if the weights are known to be sampling weights. Its own weights are `weights`.
    are_frequencies: whether they are known to be counts. If neither is known, their values settle it.
    weight_scale: what sampling weights are multiplied by. By default it gives them a mean of 1.
    """

    labels: Any
    scores: Any
    weights: Any = None
    by: Any = None
    time: Any = None
    scale: Scale = "logit"
    lower: bool = False
    event: Any = None
    seed: int = 0
    sampling: Sampling | None = None
    are_frequencies: bool = False
    weight_scale: float | None = None

    def with_weights(self, weights: Any) -> "ScoreRequest":
        """With weights as a user gives them: plain, declared, or False for none."""
        if isinstance(weights, Frequency):
            return replace(self, weights=weights.column, are_frequencies=True)
        if isinstance(weights, Sampling):
            return replace(self, weights=weights.weights, sampling=weights)
        return replace(self, weights=None if weights is False else weights)

    @property
    def is_undeclared(self) -> bool:
        """Whether the meaning of the weights is yet to be settled."""
        return self.sampling is None and not self.are_frequencies

    def settled(self, summary: WeightSummary, name: str | None) -> "ScoreRequest":
        """With the meaning that undeclared weights have by default. `name` is that of their column."""
        if are_sampling_weights(summary, name):
            return replace(self, sampling=Sampling())
        return replace(self, are_frequencies=True)

    def by_role(self) -> dict[str, Any]:
        """The arrays and names that were given, by the keyword that gave each."""
        roles = {
            "labels": self.labels,
            self.scale: self.scores,
            "weights": self.weights,
            "by": self.by,
            "time": self.time,
        }
        return {role: given for role, given in roles.items() if given is not None}


class _GivenColumn(Struct, frozen=True, eq=False):
    """One value for each row. `outcome` adds what a table knows of its column, such as its coding."""

    name: str
    values: Any
    outcome: Outcome


def read_rows(request: ScoreRequest, table: FrameTable | None) -> LabelledScores:
    """The scores of the rows that have a label."""
    columns = {role: _column(given, role, table) for role, given in request.by_role().items()}
    if "labels" not in columns:
        raise DataError("No labels were given. Give one for each score.")
    score_column = columns[request.scale]
    label_column = columns["labels"]

    numbers, ratings = _numbers(score_column, request.scale)
    _check_lengths(list(columns.values()), table, len(numbers), score_column.name)
    weights = None
    if "weights" in columns:
        weights = read_weights(columns["weights"].values, columns["weights"].name)
    given_labels = label_column.outcome if isinstance(request.labels, str) else request.labels
    labels = read_labels(given_labels, label_column.name, event=request.event, weights=weights, binary=True)
    has_label = labels.codes >= 0
    values = _scores(numbers, request.scale, score_column.name)
    if request.lower:
        values = 0.0 - values
    subjects = None
    if "by" in columns:
        subjects = _subjects(columns["by"], has_label)
    times = None
    if "time" in columns:
        times = read_times(to_series(columns["time"].values, columns["time"].name), has_label)

    every_row = LabelledScores(
        labels.codes == 1,
        values,
        labels=(labels.values[0], labels.values[1]),
        weights=weights,
        scale=request.scale,
        lower=request.lower,
        ratings=ratings,
        slack=0.0,  # These logits are taken as they are, not computed afresh by another route.
        single_precision=numbers.dtype == np.float32,
        subjects=subjects,
        by_time=times is not None,
        times=times,
        seed=whole_number(request.seed, "seed", 0, 2**64),
        table_length=len(values),
        columns=None if table is None else partial(_named_column, table.frame),
        source_notes=tuple(labels.notes),
    )
    if weights is not None and request.is_undeclared:
        name = request.weights if isinstance(request.weights, str) else name_of(request.weights, "")
        request = request.settled(WeightSummary.of(weights[has_label]), name or None)
    if request.sampling is not None:
        every_row = with_design(every_row, request.sampling, table, has_label, request.weight_scale)
    if has_label.all():
        return every_row
    return _labelled_rows(every_row, has_label, label_column.name)


def _labelled_rows(scores: LabelledScores, has_label: Flags, label_name: str) -> LabelledScores:
    rows = np.flatnonzero(has_label)
    unlabelled = scores.weight_of(~has_label) if scores.survey is None else len(has_label) - len(rows)

    def take(array: Any) -> Any:
        return None if array is None else array[rows]

    return replace(
        scores,
        is_event=take(scores.is_event),
        values=take(scores.values),
        weights=take(scores.weights),
        subjects=take(scores.subjects),
        times=take(scores.times),
        survey=None if scores.survey is None else scores.survey.take(rows),
        rows=rows,
        source_notes=(*scores.source_notes, *unlabelled_notes(label_name, unlabelled)),
    )


def unlabelled_notes(label_name: str, rows: float) -> tuple[Note, ...]:
    """The note on the rows without a label, if they have any weight."""
    if not rows:
        return ()
    return (RowsWithoutLabels(columns=(label_name,), rows=float(rows)),)


def keyword(name: str) -> str:
    """An argument's name as its user would type it."""
    return spelt(f"{name}=", f"--{name}")


def _named_column(table: pl.DataFrame, name: str) -> pl.Series:
    return table[find_column(table.columns, name)]


def _column(given: Any, role: str, table: FrameTable | None) -> _GivenColumn:
    values = given
    outcome = Outcome(given)
    if isinstance(given, str):
        if table is None:
            raise DataError(f"{role} is {given!r:.60}, but there is no table. Give the values, or table=.")
        outcome = Outcome.of(table, find_column(table.frame.columns, given, role))
        values = outcome.values
    if not hasattr(values, "__len__") or getattr(values, "ndim", 1) == 0:
        raise DataError(
            f"{role} is {values!r:.60}. Give a list, array or series with one value for each row."
        )
    return _GivenColumn(name_of(values, role), values, outcome)


def _check_lengths(columns: list[_GivenColumn], table: FrameTable | None, length: int, name: str) -> None:
    lengths = [(column.name, len(column.values)) for column in columns]
    if table is not None:
        lengths.append(("the table", table.height))
    for other, found in lengths:
        if found != length:
            raise DataError(
                f"{name} has {counted(length, 'value')}, but {other} has {found:,}. Give one for each row."
            )


def _refuse(name: str, values: Numbers, wrong: Flags, remedy: str) -> None:
    """Stop at the first wrong value, if there is one."""
    if not wrong.any():
        return
    first = int(wrong.argmax())
    value = "missing" if np.isnan(values[first]) else f"{values[first]:.17g}"
    count = int(wrong.sum())
    among = "" if count == 1 else f" (one of {counted(count, 'such row')})"
    raise DataError(f"{name} is {value} in row {first:,}{among}. {remedy}")


def _numbers(column: _GivenColumn, scale: Scale) -> tuple[Numbers, Ratings]:
    """The scores in the precision given, and the names of their ratings if that is what they are."""
    values = column.values
    is_array_of_numbers = isinstance(values, np.ndarray) and values.dtype.kind in "biuf"
    is_one_column = len(getattr(values, "shape", [0])) == 1
    if scale == "score" and is_one_column and not is_array_of_numbers:
        values = to_series(values, column.name)
        rated = read_ratings(values, column.outcome.coding or coding_of(column.values))
        if rated is not None:
            return rated
        if is_text(values) and not values.is_null().all() and np.isnan(as_numbers(values).values).all():
            raise unranked(values)
    return as_numbers_array(values, column.name), ()


def _scores(numbers: Numbers, scale: Scale, name: str) -> Floats:
    values = numbers.astype(np.float64)  # A copy, since the figures are computed later.
    least = 0 if scale == "probability" else -LARGEST
    most = 1 if scale == "probability" else LARGEST
    if np.fmin.reduce(values, initial=least) < least or np.fmax.reduce(values, initial=most) > most:
        remedies = {
            "probability": f"Probabilities run from 0 to 1: give other scores as {keyword('logit')} or "
            f"{keyword('score')}.",
            "logit": f"Give finite logits, or the probabilities themselves as {keyword('probability')}.",
            "score": "Give finite scores, or leave a row empty if it has none.",
        }
        _refuse(name, values, (values < least) | (values > most), remedies[scale])
    return values


def read_weights(values: Any, name: str) -> Floats:
    """A copy of some weights."""
    weights = as_floats(values, name).copy()
    is_valid = (weights >= 0) & (weights < 1e100)
    _refuse(name, weights, ~is_valid, "Weights are frequencies: give each row a finite number from 0.")
    return weights


def _subjects(column: _GivenColumn, has_label: Flags) -> Integers:
    codes = to_levels(to_series(column.values, column.name)).codes
    _refuse(column.name, np.full(len(codes), np.nan), has_label & (codes < 0), "Give every row its subject.")
    return codes


def read_times(series: pl.Series, has_label: Flags | bool = True) -> Floats:
    """Numbers that sort in time order. Only a row that has a label needs one."""
    from oddsmith.columns.times import as_times

    times = as_times(series).values if is_text(series) else as_floats(series.to_physical(), series.name)
    unknown = has_label & np.isnan(times)
    if unknown.any():
        row = int(unknown.argmax())
        raise DataError(
            f"{series.name} is {series[row]!r:.60} in row {row:,}, which has no clear place in time. "
            "Give numbers, or dates such as 2024-03-31."
        )
    return times.copy()

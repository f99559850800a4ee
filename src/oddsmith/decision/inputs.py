"""Checks the labels and scores that a user brings, and lays them out as a Sample's fields."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from oddsmith.base.arguments import whole_number
from oddsmith.base.arrays import Flags, Floats, Integers, Numbers
from oddsmith.base.errors import DataError
from oddsmith.base.words import counted, listed, spelt
from oddsmith.columns.convert.frames import load_frame
from oddsmith.columns.convert.pandas_index import with_index
from oddsmith.columns.convert.series import coding_of, to_series
from oddsmith.columns.frame_table import FrameTable
from oddsmith.columns.levels import is_text, to_levels
from oddsmith.columns.names import find_column
from oddsmith.columns.numbers import as_numbers
from oddsmith.columns.outcome.labels import Outcome
from oddsmith.columns.outcome.order import read_labels
from oddsmith.columns.table import Table
from oddsmith.decision.columns import as_floats, as_numbers_array
from oddsmith.decision.ratings import read_ratings, unranked
from oddsmith.decision.thresholds import LARGEST, Ratings
from oddsmith.notes.note import Note, TextNote


@dataclass(frozen=True, eq=False)
class _Column:
    name: str
    values: Any
    outcome: Outcome


@dataclass(frozen=True)
class ScoreReading:
    """`scores`' arguments that aren't columns. `lower` says that the scores are lower in events."""

    event: Any = None
    seed: int = 0
    lower: bool = False
    file_weight: bool = False  # Whether to use the weight that a file names as its own.


def _keyword(name: str) -> str:
    return spelt(f"{name}=", f"--{name}")


def read_rows(
    labels: Any, scales: dict[str, Any], others: dict[str, Any], table: Any, reading: ScoreReading
) -> dict[str, Any]:
    scale = _one_scale(scales)
    arguments = {"labels": labels, scale: scales[scale], **others}
    loaded = table if isinstance(table, FrameTable | None) else load_frame(with_index(table))
    table = None if loaded is None else loaded.frame
    columns = {
        role: _column(values, role, loaded) for role, values in arguments.items() if values is not None
    }
    if "labels" not in columns:
        raise DataError("No labels were given. Give one for each score.")

    numbers, ratings = _numbers(columns[scale], scale)
    _check_lengths(columns, table, len(numbers), columns[scale].name)
    weights = _weights(columns["weights"]) if "weights" in columns else None
    given = columns["labels"].outcome if isinstance(labels, str) else labels
    read = read_labels(given, columns["labels"].name, event=reading.event, weights=weights, binary=True)
    labelled = read.codes >= 0
    values = _scores(numbers, scale, columns[scale].name)
    arrays = {
        "is_event": read.codes == 1,
        "values": 0.0 - values if reading.lower else values,
        "weights": weights,
        "subjects": _subjects(columns["by"], labelled) if "by" in columns else None,
        "times": _times(columns["time"], labelled) if "time" in columns else None,
    }
    unlabelled = np.count_nonzero(~labelled) if weights is None else weights[~labelled].sum()
    return _only(arrays, labelled) | {
        "scale": scale,
        "lower": reading.lower,
        "ratings": ratings,
        "labels": read.values,
        "table_length": len(numbers),
        "columns": None if table is None else partial(_named, table),
        "by_time": "time" in columns,
        "seed": whole_number(reading.seed, "seed", 0, 2**64),
        "slack": 0.0,  # These logits are taken as they are, not computed afresh by another route.
        "single_precision": numbers.dtype == np.float32,
        "source_notes": (*read.notes, *unlabelled_notes(columns["labels"].name, float(unlabelled))),
    }


def _numbers(column: _Column, scale: str) -> tuple[Numbers, Ratings]:
    values = column.values
    is_array_of_numbers = isinstance(values, np.ndarray) and values.dtype.kind in "biuf"
    if scale == "score" and not is_array_of_numbers and len(getattr(values, "shape", [0])) == 1:
        values = to_series(values, column.name)
        if (rated := read_ratings(values, column.outcome.coding or coding_of(column.values))) is not None:
            return rated
        if is_text(values) and not values.is_null().all() and np.isnan(as_numbers(values).values).all():
            raise unranked(values)
    return as_numbers_array(values, column.name), ()


def _one_scale(scales: dict[str, Any]) -> str:
    given = [scale for scale, values in scales.items() if values is not None]
    if len(given) != 1:
        found = f"{listed(given)} were given" if given else "No scores were given"
        raise DataError(f"{found}. Give exactly one of {listed(list(map(_keyword, scales)), joiner='or')}.")
    return given[0]


def _only(arrays: dict[str, Any], labelled: Flags) -> dict[str, Any]:
    if labelled.all():
        return arrays
    rows = np.flatnonzero(labelled)
    return {name: array if array is None else array[rows] for name, array in arrays.items()} | {"rows": rows}


def _named(table: pl.DataFrame, name: str) -> pl.Series:
    return table[find_column(table.columns, name)]


def _column(values: Any, role: str, table: FrameTable | None) -> _Column:
    outcome = Outcome(values)
    if isinstance(values, str):
        if table is None:
            raise DataError(f"{role} is {values!r:.60}, but there is no table. Give the values, or table=.")
        outcome = Outcome.of(table, find_column(table.frame.columns, values, role))
        values = outcome.values
    if not hasattr(values, "__len__") or getattr(values, "ndim", 1) == 0:
        raise DataError(
            f"{role} is {values!r:.60}. Give a list, array or series with one value for each row."
        )
    name = getattr(values, "name", None)
    return _Column(name if name and isinstance(name, str) else role, values, outcome)


def _check_lengths(columns: dict[str, _Column], table: pl.DataFrame | None, length: int, name: str) -> None:
    lengths = [(column.name, len(column.values)) for column in columns.values()]
    for other, found in lengths + ([] if table is None else [("the table", table.height)]):
        if found != length:
            raise DataError(
                f"{name} has {counted(length, 'value')}, but {other} has {found:,}. Give one for each row."
            )


def _refuse(name: str, values: Numbers, wrong: Flags, remedy: str) -> None:
    if wrong.any():
        first = int(wrong.argmax())
        value = "missing" if np.isnan(values[first]) else f"{values[first]:.17g}"
        rest = "" if wrong.sum() == 1 else f" (one of {counted(int(wrong.sum()), 'such row')})"
        raise DataError(f"{name} is {value} in row {first:,}{rest}. {remedy}")


def _scores(numbers: Numbers, scale: str, name: str) -> Floats:
    values = numbers.astype(np.float64)  # A copy, since the figures are computed later.
    least, most = (0, 1) if scale == "probability" else (-LARGEST, LARGEST)
    if np.fmin.reduce(values, initial=least) < least or np.fmax.reduce(values, initial=most) > most:
        remedy = {
            "probability": f"Probabilities run from 0 to 1: give other scores as {_keyword('logit')} or "
            f"{_keyword('score')}.",
            "logit": f"Give finite logits, or the probabilities themselves as {_keyword('probability')}.",
            "score": "Give finite scores, or leave a row empty if it has none.",
        }
        _refuse(name, values, (values < least) | (values > most), remedy[scale])
    return values


def _weights(column: _Column) -> Floats:
    weights = as_floats(column.values, column.name).copy()
    wrong = ~((weights >= 0) & (weights < 1e100))
    _refuse(column.name, weights, wrong, "Weights are frequencies: give each row a finite number from 0.")
    return weights


def _subjects(column: _Column, labelled: Flags) -> Integers:
    codes = to_levels(to_series(column.values, column.name)).codes
    _refuse(column.name, np.full(len(codes), np.nan), labelled & (codes < 0), "Give every row its subject.")
    return codes


def _times(column: _Column, labelled: Flags) -> Numbers:
    from oddsmith.columns.times import as_times

    series = to_series(column.values, column.name)
    times = as_times(series).values if is_text(series) else as_floats(series.to_physical(), column.name)
    if (unknown := labelled & np.isnan(times)).any():
        row = int(unknown.argmax())
        raise DataError(
            f"{column.name} is {series[row]!r:.60} in row {row:,}, which has no clear place in time. "
            "Give numbers, or dates such as 2024-03-31."
        )
    return times.copy()


def read_weights(series: pl.Series) -> Floats:
    return _weights(_Column(series.name, series, Outcome(series)))


def read_times(series: pl.Series) -> Numbers:
    return _times(_Column(series.name, series, Outcome(series)), np.ones(len(series), dtype=bool))


def file_weight_note(name: str) -> Note:
    without = spelt("give weights=False", "give --no-weights")
    message = (
        f"The file is weighted by {name}, so each row counts that many times. To ignore that, {without}."
    )
    return TextNote(kind="file_weight", columns=(), text=message)


def unlabelled_notes(name: str, count: float) -> tuple[Note, ...]:
    message = f"Left out because {name} is missing: {counted(count, 'row')}."
    return (TextNote(kind="dropped_rows", columns=(name,), text=message),) if count else ()

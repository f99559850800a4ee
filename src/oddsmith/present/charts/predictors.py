"""The columns that a model reads, each with a round range and a usual value to start from."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl
from msgspec import Struct

from oddsmith.base.arrays import Floats
from oddsmith.base.errors import DataError
from oddsmith.base.records import replace
from oddsmith.base.words import listed
from oddsmith.columns.numbers import as_numbers
from oddsmith.columns.round_numbers import on_grid, round_step, widened
from oddsmith.columns.times import as_times
from oddsmith.decision.scores import LabelledScores
from oddsmith.formula.terms.group import Group
from oddsmith.inference.effects.inputs import Input, inputs_of
from oddsmith.model.fitted import FittedModel
from oddsmith.model.training import Training

# Times are drawn in milliseconds since 1970.
DAY = 86_400_000
MINUTE = 60_000
_FEWEST_DAYS = 10  # Over a shorter span, the time of day matters.


class Slider(Struct, frozen=True):
    """A range and a usual value. The ends are rounded outwards, since the true ones are rows' values."""

    low: float
    high: float
    step: float
    start: float

    @classmethod
    def of_numbers(cls, low: float, high: float, mean: float, whole: bool | None) -> "Slider":
        """For a range and a mean. `whole` is None if that isn't known: 0 to 1 then starts at an end."""
        if low == high:
            return cls(low, high, 1, low)
        least_step = 1 if whole else 0
        step = max(round_step((high - low) / 100), least_step)
        first, last = widened(low, high, max(round_step((high - low) / 40), step))
        if first <= 0 < low:  # A logarithm must still have an answer there.
            first = round_step(low)
        if whole or (whole is None and (low, high) == (0, 1)):
            return cls(first, last, step, float(round(mean)))
        # In a skewed column the mean may be less than a step from the lowest value.
        finer = min(step, round_step(max(mean - low, step / 100) / 10))
        return cls(first, last, step, min(max(on_grid(mean, finer), first), last))

    @classmethod
    def of_times(cls, low: float, high: float, mean: float, whole: bool | None) -> "Slider":
        """For a range and a mean in days since 1970."""
        step = DAY if whole or high - low >= _FEWEST_DAYS else MINUTE
        a_day = DAY // step
        steps = cls.of_numbers(low * a_day, high * a_day, mean * a_day, whole=True)
        return cls(steps.low * step, steps.high * step, step, steps.start * step)


class Numeric(Struct, frozen=True):
    """A number or a time.

    A file of 0.2.1 may lack the range of a column that is read inside arithmetic. It then has no `slider`.
    """

    name: str
    slider: Slider | None
    time: bool = False
    whole: bool = False
    if_missing: str = ""  # What the model does without a value; empty if it gives no prediction.
    range_name: str = "the training range"

    @property
    def start(self) -> float | None:
        """Its usual value, if that is known."""
        return None if self.slider is None else self.slider.start

    def grid(self, count: int = 61) -> list[float]:
        """Up to `count` evenly spaced values that it can have."""
        if self.slider is None:
            return []
        points = np.linspace(self.slider.low, self.slider.high, count)
        if self.time or self.whole:
            unit = self.slider.step if self.time else 1
            points = np.unique((points / unit).round()) * unit
        return list(points.tolist())

    def series(self, values: Sequence[Any]) -> pl.Series:
        """Some of its values as a column to predict from."""
        numbers = pl.Series(self.name, values, dtype=pl.Float64)
        if self.time:
            return numbers.cast(pl.Int64).cast(pl.Datetime("ms"))
        return numbers


class Categorical(Struct, frozen=True):
    """A factor. With `may_be_missing`, the last level stands for a missing value."""

    name: str
    levels: tuple[str, ...]
    start: str
    may_be_missing: bool = False

    def grid(self) -> list[str]:
        """Every value that it can have."""
        return list(self.levels)

    def series(self, values: Sequence[Any]) -> pl.Series:
        """Some of its levels as a column to predict from."""
        series = pl.Series(self.name, values, dtype=pl.String)
        if self.may_be_missing:
            return series.replace(self.levels[-1], None)
        return series


Predictor = Numeric | Categorical


def count_predictors(model: FittedModel) -> int:
    """How many columns a model needs. They aren't listed, since there may be millions."""
    encoding = model.equations.encoding
    return len(encoding.required_columns) + sum(group.width - 1 for group, _ in encoding.groups)


def predictors_of(model: FittedModel, rows: LabelledScores | None) -> list[Predictor]:
    """Every column that a model reads. `rows` give any range that the model's file lacks."""
    encoding = model.equations.encoding
    found: dict[str, Predictor] = {}
    for group, _ in encoding.groups:
        found |= {member.name: member for member in _members(model, group)}
    inputs = inputs_of(encoding)
    for term in encoding.random_terms:  # A column may have a random slope and no fixed one.
        slopes = inputs_of(replace(term.encoding, inner_columns=encoding.inner_columns))
        inputs |= {name: column for name, column in slopes.items() if name not in inputs}
    for name, column in inputs.items():
        if (factor := column.factor) is not None:
            found[name] = Categorical(name, factor.levels, factor.commonest, factor.flagged)
        else:
            found[name] = _numeric(column, rows)
    return list(found.values())


def _numeric(column: Input, rows: LabelledScores | None) -> Numeric:
    look: dict[str, Any] = {"time": column.is_time, "if_missing": _if_missing(column)}
    slider_of = Slider.of_times if column.is_time else Slider.of_numbers
    if (known := column.training) is not None:
        slider = slider_of(known.low, known.high, known.mean, known.whole)
        return Numeric(column.name, slider, whole=bool(known.whole), **look)
    values = numbers_of(rows, column.name, column.is_time)
    if values is None or not np.isfinite(values).any():
        return Numeric(column.name, None, **look)
    values = values[np.isfinite(values)]
    whole = not (values % 1).any()
    slider = slider_of(float(values.min()), float(values.max()), float(values.mean()), whole)
    return Numeric(column.name, slider, whole=whole, range_name="the range of the rows given", **look)


def _if_missing(column: Input) -> str:
    """It is a term, such as log(Income), that is filled in or flagged, and not always the column itself."""
    if column.offset is not None or not all(number.filled for number in column.numbers):
        return ""
    if column.binned is not None:
        return f"{column.name} is missing, so it falls in the bin for missing values."
    flagged = [number.name for number in column.numbers if number.flagged]
    filled = [number.name for number in column.numbers if not number.flagged]
    effects = []
    if flagged:
        lacking = "it" if column.was_missing else listed(flagged)
        effects.append(f"the model uses what it learned from the training rows that lacked {lacking}")
    if filled == [column.name]:
        effects.append("its training mean is used")
    elif filled:
        effects.append(f"the training mean of {listed(filled, joiner='and of')} is used")
    return f"{column.name} is missing, so {', and '.join(effects)}."


def _members(model: FittedModel, group: Group) -> list[Numeric]:
    means = (np.array(group.low) + group.high) / 2
    if model.has_rows:
        training = model.training("A group's means")
        means = np.average(label_means(training, group), axis=0, weights=training.rows.engine.totals)
    extents = zip(group.column_names(), group.low, group.high, means.tolist(), strict=True)
    return [Numeric(name, Slider.of_numbers(low, high, mean, None)) for name, low, high, mean in extents]


def label_means(training: Training, group: Group) -> Floats:
    """Each label's mean of each member of a group, in one pass over the training rows."""
    engine = training.rows.engine
    labels = np.arange(len(engine.totals))[:, None]
    sums = engine.reduce(
        lambda block: block.matrix.transposed_times((block.labels == labels) * block.counts())
    )
    columns = next(columns for each, columns in engine.design.encoding.groups if each.name == group.name)
    means: Floats = sums[:, columns] / engine.totals[:, None] + engine.design.centres[columns]
    return means


def source_column(rows: LabelledScores | None, name: str) -> pl.Series | None:
    """A whole column of the table behind some scores, if that is at hand. `row_numbers` point into it."""
    if rows is None or rows.columns is None:
        return None
    try:
        return rows.columns(name)
    except DataError:
        return None


def numbers_of(rows: LabelledScores | None, name: str, time: bool) -> Floats | None:
    """A column's number for each of the scores' rows, if it is at hand."""
    if rows is None or (series := source_column(rows, name)) is None:
        return None
    read = as_times if time else as_numbers
    values = read(series).values
    return values if rows.rows is None else values[rows.rows]

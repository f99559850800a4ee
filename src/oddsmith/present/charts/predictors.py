"""The columns that a model reads, each with a round range and a usual value to start from."""

from collections.abc import Iterable, Sequence
from datetime import date, timedelta
from typing import Any

import numpy as np
import polars as pl

from oddsmith.base.arrays import Floats
from oddsmith.base.errors import DataError
from oddsmith.base.frozen import Frozen
from oddsmith.data.levels import value_name
from oddsmith.data.numbers import as_numbers
from oddsmith.data.times import as_times
from oddsmith.decision.scores import Scores
from oddsmith.design.expressions import Column, columns_in, evaluate
from oddsmith.design.scoring import needed_columns
from oddsmith.design.variables import Factor, Group, Number
from oddsmith.model.model import Model
from oddsmith.model.training import Training
from oddsmith.present.charts.rounding import on_grid, round_step, widened

MOST_LEVELS = 12
_POINTS = 41
_EPOCH = date(1970, 1, 1)


class Numeric(Frozen):
    """A time is in days since 1970. The ends are rounded outwards, since the true ones are rows' values."""

    name: str
    low: float
    high: float
    step: float
    start: float
    time: bool = False
    may_be_missing: bool = False

    @classmethod
    def spanning(cls, name: str, low: float, high: float, mean: float, **kind: bool) -> "Numeric":
        least = 1 if float(low).is_integer() and float(high).is_integer() else 0
        # Two ends alone can't tell counts from ratios, so a short range keeps fine steps.
        step = max(round_step((high - low) / 100), least * (high - low >= 20), kind.get("time", 0))
        ends = widened(low, high, max(round_step((high - low) / 10), step))
        # In a skewed column the mean may be less than a step from the lowest value.
        finer = max(min(step, round_step(max(mean - low, step / 100) / 10)), kind.get("time", 0))
        return cls(name, *ends, step, on_grid(mean, finer), **kind)

    def grid(self) -> list[float]:
        points = np.linspace(self.low, self.high, _POINTS)
        return list(np.unique(points.round()) if self.time else points)

    def series(self, values: Sequence[Any]) -> pl.Series:
        if self.time:
            return pl.Series(self.name, [_EPOCH + timedelta(days=value) for value in values])
        return pl.Series(self.name, values, dtype=pl.Float64)


class Categorical(Frozen):
    """With `may_be_missing`, the last level stands for a missing value."""

    name: str
    levels: tuple[str, ...]
    start: str
    may_be_missing: bool = False

    def grid(self) -> list[str]:
        shown = list(self.levels[:MOST_LEVELS])
        return shown if self.start in shown else [*shown[:-1], self.start]

    def series(self, values: Sequence[Any]) -> pl.Series:
        absent = self.levels[-1] if self.may_be_missing else None
        return pl.Series(self.name, [None if value == absent else value for value in values], dtype=pl.String)


Predictor = Numeric | Categorical


def count_predictors(model: Model) -> int:
    """Without listing them, since there may be millions."""
    encoding = model.equations.encoding
    return len(needed_columns(encoding)) + sum(group.width - 1 for group, _ in encoding.groups)


def predictors_of(model: Model, rows: Scores | None) -> list[Predictor]:
    """`rows` give the range of a column that the model knows only inside an expression."""
    encoding, found = model.equations.encoding, dict[str, Predictor]()
    numbers = [variable for variable in encoding.variables if isinstance(variable, Number)]
    for variable in encoding.variables:
        if isinstance(variable, Factor):
            found[variable.name] = Categorical(
                variable.name, variable.levels, variable.commonest, variable.flagged
            )
        elif isinstance(variable, Group):
            found |= {member.name: member for member in _members(model, variable)}
        elif isinstance(column := variable.expression, Column):
            extent = (variable.low, variable.high, variable.mean)
            kind = {"time": column.time, "may_be_missing": variable.flagged}
            found[column.name] = Numeric.spanning(column.name, *extent, **kind)
    for expression in filter(None, [*(number.expression for number in numbers), encoding.offset]):
        for column in columns_in(expression):
            if column.name not in found:
                extent = _observed(column, rows) or _implied(column, numbers)
                found[column.name] = Numeric.spanning(column.name, *extent, time=column.time)
    return list(found.values())


def _members(model: Model, group: Group) -> list[Numeric]:
    means = (np.array(group.low) + group.high) / 2
    if isinstance(model.source, Training):
        means = np.average(label_means(model.source, group), axis=0, weights=model.source.rows.engine.totals)
    extents = zip(group.column_names(), group.low, group.high, means.tolist(), strict=True)
    return [Numeric.spanning(*extent) for extent in extents]


def label_means(training: Training, group: Group) -> Floats:
    """(labels, members), in one pass over the training rows."""
    engine = training.estimate().problem.engine
    labels = np.arange(len(engine.totals))[:, None]
    sums = engine.reduce(
        lambda batch: batch.block.transposed_times((batch.labels == labels) * batch.counts())
    )
    columns = next(columns for each, columns in engine.design.encoding.groups if each.name == group.name)
    means: Floats = sums[:, columns] / engine.totals[:, None] + engine.design.centres[columns]
    return means


def source_column(rows: Scores | None, name: str) -> pl.Series | None:
    """A whole column of the table behind some scores, if that is at hand. `row_numbers` point into it."""
    try:
        return None if rows is None or rows.columns is None else rows.columns(name)
    except DataError:
        return None


def numbers_of(rows: Scores | None, name: str, time: bool) -> Floats | None:
    """One number for each of the rows."""
    if rows is None or (series := source_column(rows, name)) is None:
        return None
    values = (as_times(series) if time else as_numbers(series)).values
    return values if rows.rows is None else values[rows.rows]


def _observed(column: Column, rows: Scores | None) -> tuple[float, float, float] | None:
    values = numbers_of(rows, column.name, column.time)
    if values is None or not len(values := values[np.isfinite(values)]):
        return None
    return float(values.min()), float(values.max()), float(values.mean())


def _implied(column: Column, numbers: list[Number]) -> tuple[float, float, float]:
    """Without rows: the values that put an expression of this column alone within its training range."""
    sizes = np.geomspace(1e-9, 1e15, 20_000)
    for number in numbers:
        if set(columns_in(number.expression)) == {column}:
            for trials in (sizes, -sizes):
                results = evaluate(number.expression, dict.fromkeys([column], trials).__getitem__)
                inside = (results >= number.low) & (results <= number.high)
                if inside.any() and not inside[-1]:
                    nearest = np.abs(results[inside] - number.mean).argmin()
                    return trials[inside].min(), trials[inside].max(), trials[inside][nearest]
    return 0.0, 10.0, 1.0


def profile_table(
    model: Model, predictors: Iterable[Predictor], varied: Any, values: list[Any]
) -> pl.DataFrame:
    """The probabilities at some values of one predictor, the others staying at their starts."""
    columns = [each.series(values if each is varied else [each.start] * len(values)) for each in predictors]
    predictions = model.predict(pl.DataFrame(columns))
    names = [name for name in predictions.columns if name.startswith("probability_")] or ["probability"]
    return pl.concat(
        predictions.select(value=pl.Series(values), label=pl.lit(label), probability=pl.nth(place))
        for label, place in zip(drawn_labels(model), map(predictions.columns.index, names), strict=True)
    )


def drawn_labels(model: Model) -> list[str]:
    """The labels that get a curve: the event, or all of more than two."""
    return list(map(value_name, model.labels[1:] if model.kind == "binary" else model.labels))

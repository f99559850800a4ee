"""The single rows that a report lists when it is asked to: those nearest to the threshold's lines."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from msgspec import Struct

from oddsmith.base.arrays import Integers
from oddsmith.base.words import amount
from oddsmith.columns.levels import value_name
from oddsmith.decision.scores import LabelledScores
from oddsmith.model.fitted import FittedModel
from oddsmith.present.charts.predictors import source_column
from oddsmith.present.charts.stops import Stops
from oddsmith.present.numerals import shortened, significant
from oddsmith.present.wording import label_text

MOST_ROWS = 200
_MOST_COLUMNS = 8


class NearRows(Struct, frozen=True):
    """A table's titles, and for each row its `cells` and the `last` stop that flags it."""

    columns: Sequence[str] = ()
    rows: Sequence[dict[str, Any]] = ()


def near_rows(stops: Stops, model: FittedModel | None) -> NearRows:
    """The rows that are first to change decision on either side. Scores that are held as totals have none."""
    scores = stops.scores
    if scores.pooled:
        return NearRows()
    cuts = [float(stops.cuts[stop]) for stop in (stops.chosen, stops.review) if stop is not None]
    places = _nearest(scores, cuts)
    values = scores.values[places]
    numbers = scores.row_numbers[places]
    scale = "Score" if scores.scale == "score" else "Probability"
    titles = ["Row, from 0", "Label", scale]
    columns = [
        [f"{number:,}" for number in numbers],
        [label_text(scores.labels[flag]) for flag in scores.is_event[places].tolist()],
        [significant(value, 6) for value in scores.axis.shown(values)],
    ]
    if scores.frequencies is not None:
        titles.append("Weight")
        columns.append(list(map(amount, scores.frequencies[places])))
    predictors = [] if model is None else model.equations.encoding.source_columns
    for name in predictors[:_MOST_COLUMNS]:
        series = source_column(scores, name)
        if series is not None and not series.dtype.is_nested():
            titles.append(shortened(name, 40))
            columns.append([_cell(value) for value in series.gather(numbers)])
    lasts = stops.cuts.searchsorted(values, side="right") - 1
    rows = [{"last": last, "cells": cells} for last, *cells in zip(lasts.tolist(), *columns, strict=True)]
    return NearRows(titles, rows)


def _nearest(scores: LabelledScores, cuts: list[float]) -> Integers:
    """As many from each side of each cut, nearest first. A side with too few leaves room to the others."""
    kept = np.arange(len(scores.values))[scores.kept]
    sides = []
    for cut in cuts:
        distances = scores.values[kept] - cut
        for side in (np.flatnonzero(distances >= 0), np.flatnonzero(distances < 0)):
            if len(side) > MOST_ROWS:
                side = side[np.abs(distances[side]).argpartition(MOST_ROWS)[:MOST_ROWS]]
            sides.append(side[np.abs(distances[side]).argsort(kind="stable")])
    ranks = np.concatenate([np.arange(len(side)) for side in sides])
    in_turn = np.concatenate(sides)[ranks.argsort(kind="stable")]
    return kept[list(dict.fromkeys(in_turn.tolist()))[:MOST_ROWS]]


def _cell(value: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, float):
        return significant(value, 6)
    return shortened(value_name(value), 40)

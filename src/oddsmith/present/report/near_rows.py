"""The single rows that a report lists when it is asked to: those nearest to the threshold's lines."""

from typing import Any

import numpy as np

from oddsmith.base.words import amount
from oddsmith.columns.levels import value_name
from oddsmith.decision.scores import Scores
from oddsmith.formula.new_rows.read import needed_columns
from oddsmith.model.model import Model
from oddsmith.present.charts.predictors import source_column
from oddsmith.present.charts.stops import Stops
from oddsmith.present.numerals import shortened, significant
from oddsmith.present.wording import label_text

MOST_ROWS = 200
_MOST_COLUMNS = 8


def near_rows(stops: Stops, model: Model | None) -> tuple[list[str], list[dict[str, Any]]]:
    """The rows that are first to change decision on either side, each with the last stop that flags it."""
    scores = stops.scores
    if scores.pooled:
        return [], []
    places = _nearest(
        scores, [float(stops.cuts[stop]) for stop in (stops.chosen, stops.review) if stop is not None]
    )
    values, numbers = scores.values[places], scores.row_numbers[places]
    columns = {
        "Row, from 0": [f"{number:,}" for number in numbers],
        "Label": [label_text(scores.labels[flag]) for flag in scores.is_event[places].tolist()],
        "Score" if scores.scale == "score" else "Probability": [
            significant(value, 6) for value in scores.axis.shown(values)
        ],
    }
    if scores.frequencies is not None:
        columns["Weight"] = list(map(amount, scores.frequencies[places]))
    names, cells = list(columns), list(columns.values())
    for name in [] if model is None else needed_columns(model.equations.encoding)[:_MOST_COLUMNS]:
        if (series := source_column(scores, name)) is not None and not series.dtype.is_nested():
            names.append(shortened(name, 40))
            cells.append([_cell(value) for value in series.gather(numbers)])
    lasts = stops.cuts.searchsorted(values, side="right") - 1
    return names, [{"last": last, "cells": row} for last, *row in zip(lasts.tolist(), *cells, strict=True)]


def _nearest(scores: Scores, cuts: list[float]) -> Any:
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
    return significant(value, 6) if isinstance(value, float) else shortened(value_name(value), 40)

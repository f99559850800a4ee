"""What the explorer shows at each stop. The page only looks it up, and multiplies counts by prices."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from oddsmith.base.words import amount, counted, listed
from oddsmith.data.levels import value_name
from oddsmith.decision.measures import Counts, baseline_accuracy
from oddsmith.decision.scores import Scores
from oddsmith.decision.sentences import stated
from oddsmith.decision.thresholds import round_shares
from oddsmith.design.scoring import needed_columns
from oddsmith.model.model import Model
from oddsmith.present.charts import thresholds
from oddsmith.present.charts.predictors import source_column
from oddsmith.present.charts.prices import Prices, cell_weights
from oddsmith.present.charts.stops import Stops
from oddsmith.present.charts.style import Spec
from oddsmith.present.numerals import rate, shortened, significant
from oddsmith.present.report.panels import split_title
from oddsmith.present.summary_scores import label_text

MOST_ROWS = 200
_MOST_COLUMNS = 8
RATES = {
    "recall": ("Recall", "events caught"),
    "fpr": ("False-alarm rate", "other rows flagged"),
    "precision": ("Precision", "alarms that are right"),
    "accuracy": ("Accuracy", "rows decided rightly"),
}


@dataclass(frozen=True)
class Explorer:
    """`data` goes to the page's script; the rest goes into its template."""

    data: dict[str, Any]
    splits: list[dict[str, Any]]
    distributions: Spec
    curves: list[tuple[str, Spec]]
    prices: Counts
    remarks: list[str]
    row_columns: list[str]


def explorer(stops: Stops, rows: bool, model: Model | None = None, model_file: str | None = None) -> Explorer:
    prices, choice = Prices.of(stops.choice, stops.scores), stops.choice
    columns, near = _near_rows(stops, model) if rows else ([], [])
    shown = stops.tables[stops.lead]
    data = {
        "texts": stops.texts,
        "thresholds": shown["threshold"].to_list(),
        "logits": shown["threshold_logit"].to_list() if "threshold_logit" in shown.columns else None,
        "places": shown["place"].round_sig_figs(7).to_list(),
        "chosen": stops.chosen,
        "printed": choice.printed,
        "scale": stops.scores.scale,
        "lead": stops.lead,
        "splits": [_split_data(stops, name) for name in stops.splits],
        "guaranteed": choice.confidence is not None,
        "banded": choice.review_cut is not None,
        "file": model_file,
        "rows": near,
        "labels": list(map(label_text, stops.scores.labels)),
    }
    curves = [
        ("ROC", thresholds.roc(stops)),
        ("Precision and recall", thresholds.precision_recall(stops)),
        ("Lift", thresholds.lift(stops)),
        ("Cost", thresholds.cost(stops, prices)),
    ]
    return Explorer(
        data,
        [_split_heading(stops, name) for name in stops.splits],
        thresholds.distributions(stops),
        # The script fills these from the splits' columns, which saves holding them five times.
        [(title, definition | {"datasets": {"curves": []}}) for title, definition in curves],
        prices.cells,
        _remarks(stops, prices, rows and not near),
        columns,
    )


def _split_data(stops: Stops, name: str) -> dict[str, Any]:
    scores, table = stops.splits[name], stops.tables[name]
    rates = [f"{each}{end}" for each in RATES for end in ("", "_lower", "_upper")]
    # Eight digits tell one row in ten million from none.
    figures = table.select(
        *Counts._fields,
        "changed",
        *(pl.col(column).round_sig_figs(8) for column in rates),
        pl.col("alarm_rate", "lift").round_sig_figs(4),
    )
    return {
        "name": name,
        "title": split_title(name),
        "n": scores.n,
        "weights": cell_weights(scores, stops.choice.prevalence)._asdict(),
        "columns": figures.to_dict(as_series=False),
        "bars": stops.ruler.bars(scores).to_dicts(),
    }


def _split_heading(stops: Stops, name: str) -> dict[str, Any]:
    scores = stops.splits[name]
    roles = {"validation": "to choose", "out-of-fold": "to choose", "test": "held out"}
    role = "fitted" if scores.fitted else roles.get(name)
    counts = scores.counts(stops.texts[stops.chosen]).restated(stops.choice.prevalence)
    return {
        "name": name,
        "title": split_title(name),
        "rows": amount(scores.n),
        "role": role,
        "baseline": rate(baseline_accuracy(counts)),
        "commoner": label_text(scores.labels[int(counts.events > counts.others)]),
    }


def _remarks(stops: Stops, prices: Prices, lacks_rows: bool) -> list[str]:
    remarks = ["Under each rate is its 95% interval."]
    unscored = [
        f"{amount(each.unscored)} in {split_title(name).lower()} ({counted(each.unscored_events, 'event')})"
        for name, each in stops.splits.items()
        if each.unscored
    ]
    if unscored:
        remarks.append(f"Rows without a score are left out: {listed(unscored)}.")
    if stops.binned and len(stops.splits) > 1 and stops.choice.printed not in map(str, round_shares()):
        remarks.append(
            f"Scores are held in bins, so at {stops.choice.printed} a split's counts may be one bin out."
        )
    if (prevalence := stops.choice.prevalence) is not None:
        remarks.append(
            f"Precision, accuracy, lift and cost are restated for an event rate of {stated(prevalence)}."
        )
    if prices.averaged:
        remarks.append(
            f"The rule priced each row by its own {listed(prices.averaged)}; here it is the label's average."
        )
    if lacks_rows:
        remarks.append("These scores are held as totals, so there are no single rows to list.")
    return remarks


def _near_rows(stops: Stops, model: Model | None) -> tuple[list[str], list[dict[str, Any]]]:
    """The rows that are first to change decision on either side, each with the last stop that flags it."""
    scores = stops.scores
    if scores.pooled:
        return [], []
    places = _nearest(scores, float(stops.cuts[stops.chosen]))
    values, numbers = scores.values[places], scores.row_numbers[places]
    columns = {
        "Row": [f"{number:,}" for number in numbers],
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


def _nearest(scores: Scores, cut: float) -> Any:
    """Half of them from each side of the cut, nearest first. A side with too few leaves room to the other."""
    kept = np.arange(len(scores.values))[scores.kept]
    distances = scores.values[kept] - cut
    sides = []
    for side in (np.flatnonzero(distances >= 0), np.flatnonzero(distances < 0)):
        if len(side) > MOST_ROWS:
            side = side[np.abs(distances[side]).argpartition(MOST_ROWS)[:MOST_ROWS]]
        sides.append(side[np.abs(distances[side]).argsort(kind="stable")])
    ranks = np.concatenate([np.arange(len(side)) for side in sides])
    return kept[np.concatenate(sides)[ranks.argsort(kind="stable")[:MOST_ROWS]]]


def _cell(value: Any) -> str:
    if value is None:
        return ""
    return significant(value, 6) if isinstance(value, float) else shortened(value_name(value), 40)

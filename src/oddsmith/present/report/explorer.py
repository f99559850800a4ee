"""What the explorer shows at each stop. The page only looks it up, and multiplies counts by prices."""

from pathlib import Path
from typing import Any

import polars as pl

from oddsmith.base.frozen import Frozen
from oddsmith.base.output import PathLike
from oddsmith.base.words import amount, counted, listed, spelt
from oddsmith.decision.measures import Counts, baseline_accuracy
from oddsmith.decision.sentences import stated
from oddsmith.decision.thresholds import round_shares
from oddsmith.model.model import Model
from oddsmith.present.charts import thresholds
from oddsmith.present.charts.prices import Prices, cell_weights
from oddsmith.present.charts.stops import Stops
from oddsmith.present.charts.style import Spec
from oddsmith.present.numerals import rate
from oddsmith.present.report.near_rows import near_rows
from oddsmith.present.wording import RATES, label_text, title_of


class Explorer(Frozen):
    """`data` goes to the page's script; the rest goes into its template."""

    data: dict[str, Any]
    splits: list[dict[str, Any]]
    distributions: Spec
    curves: list[tuple[str, Spec]]
    prices: Counts
    remarks: list[str]
    row_columns: list[str]


def explorer(
    stops: Stops, rows: bool, model: Model | None = None, model_file: PathLike | None = None
) -> Explorer:
    prices, choice = Prices.of(stops.choice, stops.scores), stops.choice
    columns, near = near_rows(stops, model) if rows else ([], [])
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
        "use": "decide" if model else spelt("python", "shell"),
        "file": model_file and Path(model_file).name,
        "rows": near,
        "labels": list(map(label_text, stops.scores.labels)),
    }
    splits = [_split_heading(stops, name) for name in stops.splits]
    charts = thresholds.distributions(stops), _curves(stops, prices)
    return Explorer(data, splits, *charts, prices.cells, _remarks(stops, prices, rows and not near), columns)


def _curves(stops: Stops, prices: Prices) -> list[tuple[str, Spec]]:
    """The script fills their tables from the splits' columns, which saves holding those five times."""
    curves = {
        "ROC": thresholds.roc(stops),
        "Precision and recall": thresholds.precision_recall(stops),
        "Lift": thresholds.lift(stops),
        "Cost": thresholds.cost(stops, prices),
    }
    return [(title, definition | {"datasets": {"curves": []}}) for title, definition in curves.items()]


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
        "title": title_of(name),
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
        "title": title_of(name),
        "rows": amount(scores.n),
        "role": role,
        "baseline": rate(baseline_accuracy(counts)),
        "commoner": label_text(scores.labels[int(counts.events > counts.others)]),
    }


def _remarks(stops: Stops, prices: Prices, lacks_rows: bool) -> list[str]:
    remarks = ["Under each rate is its 95% interval."]
    unscored = [
        f"{amount(each.unscored)} in {title_of(name).lower()} ({counted(each.unscored_events, 'event')})"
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

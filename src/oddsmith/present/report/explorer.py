"""What the explorer's scripts are given: the stops, each split's counts at them, and the opening state."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl
from msgspec import Struct

from oddsmith.base.words import amount, counted, listed
from oddsmith.columns.levels import value_name
from oddsmith.decision.measures import Counts
from oddsmith.decision.rules.parse import Band, Limit, read_rule
from oddsmith.decision.scores import LabelledScores
from oddsmith.decision.thresholds import round_shares
from oddsmith.model.fitted import FittedModel
from oddsmith.present.charts import thresholds
from oddsmith.present.charts.contenders import ROUND_LIMITS
from oddsmith.present.charts.prices import Prices
from oddsmith.present.charts.stops import Stops
from oddsmith.present.findings.outcome import guaranteed_measure
from oddsmith.present.findings.scorecard import cut_off_text
from oddsmith.present.findings.threshold import line_titles, rule_text
from oddsmith.present.report.command import OfferedCommand
from oddsmith.present.report.near_rows import NearRows, near_rows
from oddsmith.present.sections import Spec
from oddsmith.present.wording import RATES, label_pair, rows_title, title_of

_USUAL_LIMITS = {"recall": 0.9, "fpr": 0.05, "precision": 0.8, "alarm_rate": 0.1}
_ROLES = {"validation": "to choose", "out-of-fold": "to choose", "test": "held out"}


class Explorer(Struct, frozen=True):
    """The threshold explorer. `data` goes to the page's script, and the rest into its template."""

    data: dict[str, Any]
    splits: list[dict[str, Any]]
    distributions: Spec
    curves: list[tuple[str, Spec]]
    own_rule: str
    command_title: str
    can_restate: bool  # Whether every split has both labels, as another prevalence needs.
    remarks: list[str]
    row_columns: Sequence[str]


def explorer(
    stops: Stops, prices: Prices, command: OfferedCommand, rows: bool, model: FittedModel | None = None
) -> Explorer:
    """The explorer for some stops. With `rows`, it lists those near the lines, with any model's columns."""
    choice = stops.choice
    near = near_rows(stops, model) if rows else NearRows()
    names = list(map(value_name, stops.scores.labels))
    review = "(review)" if "review" in names else "review"
    data = _stops_data(stops) | {
        "opening": _opening(stops, prices),
        "guaranteed": guaranteed_measure(choice),
        "candidates": stops.contenders.stops.tolist(),
        "coverage": stops.contenders.coverage,
        "round_limits": ROUND_LIMITS,
        "lead": stops.lead,
        "lead_is_fitted": stops.scores.fitted,
        "lead_rows": rows_title(stops.lead, stops.scores.fitted),
        "splits": [_split_data(stops, name) for name in stops.splits],
        "labels": label_pair(stops.scores.labels),
        "decisions": [*names, review],
        "command": command.data(choice),
        "rows": near.rows,
    }
    if model is not None:  # What if? decides by these. JSON has no infinity.
        data["cuts"] = np.nan_to_num(stops.cuts).tolist()
    return Explorer(
        data,
        splits=[_split_heading(stops, name) for name in stops.splits],
        distributions=thresholds.distributions(stops),
        curves=_curves(stops, prices),
        own_rule=line_titles(choice, stops.card)[0] if choice.is_given else rule_text(choice),
        command_title=command.title,
        can_restate=all(each.swept.events and each.swept.others for each in stops.splits.values()),
        remarks=_remarks(stops, prices, rows and not near.rows),
        row_columns=near.columns,
    )


def _stops_data(stops: Stops) -> dict[str, Any]:
    scores = stops.scores
    table = stops.tables[stops.lead]
    ratings = dict(scores.axis.ratings)
    titles = {
        stop: scores.axis.printed(scores.threshold(shown))
        for stop, shown in enumerate(table["threshold"])
        if shown in ratings
    }
    titles[stops.chosen] = stops.choice.printed
    if stops.review is not None and stops.choice.review_printed:
        titles[stops.review] = stops.choice.review_printed
    points = None
    if stops.card is not None:
        points = [stops.card.most_points_at(cut) for cut in stops.cuts]
        cut_offs = (cut_off_text(stops.card, cut) for cut in stops.cuts)
        titles |= {stop: text for stop, text in enumerate(cut_offs) if text}
    logits = None
    if scores.scale == "logit":
        logits = table["threshold_logit"].round_sig_figs(7).to_list()
    wanted = "a probability from 0 to 1" if points is None else "a number of points, or a probability"
    if scores.scale == "score":
        wanted = "a rating" if ratings else "a number"
    return {
        "texts": stops.texts,
        "titles": titles,
        "ratings": scores.axis.ratings,
        "thresholds": table["threshold"].to_list(),
        "logits": logits,
        "points": points,
        "places": pl.Series(stops.places).round_sig_figs(9).to_list(),
        "domain": [stops.ruler.low, stops.ruler.high],
        "direction": stops.ruler.direction,
        "is_probability": scores.scale != "score",
        "wanted": wanted,
    }


def _opening(stops: Stops, prices: Prices) -> dict[str, Any]:
    """The state that the page opens in, and that Reset returns to."""
    rule = read_rule(stops.choice.rule)
    limits = [rule.recall, rule.fpr] if isinstance(rule, Band) else [rule]
    own = {each.measure: each.bound for each in limits if isinstance(each, Limit)}
    return {
        "rule": "own",
        "limits": _USUAL_LIMITS | own,
        "stop": stops.chosen,
        "review": stops.review,
        "split": stops.lead,
        "prices": prices.cells._asdict(),
        "prevalence": stops.prevalence,
    }


def _curves(stops: Stops, prices: Prices) -> list[tuple[str, Spec]]:
    """The script fills their tables from the splits' counts, which saves holding those five times."""
    return [
        ("ROC", thresholds.roc(stops, filled=False)),
        ("Precision and recall", thresholds.precision_recall(stops, filled=False)),
        ("Lift", thresholds.lift(stops, filled=False)),
        ("Cost", thresholds.with_cheapest(thresholds.cost(stops, prices, filled=False))),
    ]


def _split_data(stops: Stops, name: str) -> dict[str, Any]:
    scores = stops.splits[name]
    limits = [f"{rate}_{end}" for rate in RATES for end in ("lower", "upper")]
    # Eight digits tell one row in ten million from none.
    figures = stops.tables[name].select(*Counts._fields, pl.col(limits).round_sig_figs(8))
    return {
        "name": name,
        "unscored_events": scores.unscored_events,
        "columns": figures.to_dict(as_series=False),
        "bars": stops.ruler.bars(scores).to_dicts(),
    }


def _split_heading(stops: Stops, name: str) -> dict[str, Any]:
    scores = stops.splits[name]
    role = "fitted" if scores.fitted else _ROLES.get(name)
    unit = "rows" if scores.survey is None else "in weight"
    return {"name": name, "title": title_of(name), "rows": amount(scores.n), "unit": unit, "role": role}


def _remarks(stops: Stops, prices: Prices, lacks_rows: bool) -> list[str]:
    remarks = [_interval_remark(stops.scores)]
    if "out-of-fold" in stops.splits:
        remarks.append("Out of fold, each training row is scored by a fit that left it out.")
    of_new_groups = [
        f"“{title_of(name)}”" for name, each in stops.splits.items() if each.new_group_share == 1
    ]
    if of_new_groups:
        remarks.append(f"Under {listed(of_new_groups)}, every row is scored as one of a new group.")
    unscored = [
        f"{amount(each.unscored)} under “{title_of(name)}” ({counted(each.unscored_events, 'event')})"
        for name, each in stops.splits.items()
        if each.unscored
    ]
    if unscored:
        remarks.append(f"Rows without a score are left out: {listed(unscored)}.")
    if stops.binned and len(stops.splits) > 1 and stops.choice.printed not in map(str, round_shares()):
        remarks.append(
            f"Scores are held in bins, so at {stops.choice.printed} a split's counts may be one bin out."
        )
    if prices.averaged:
        remarks.append(
            f"The rule priced each row by its own {listed(prices.averaged)}; here it is the label's average."
        )
    if lacks_rows:
        remarks.append("These scores are held as totals, so there are no single rows to list.")
    return remarks


def _interval_remark(scores: LabelledScores) -> str:
    if scores.survey is not None:
        if scores.survey.lacks_replicates:
            return "The rates have no intervals, since the replicate weights aren't at hand."
        return (
            "Counts are weighted. Under each rate is its 95% interval, which allows for the survey's design."
        )
    if scores.subjects is not None:
        return "Under each rate is its 95% interval, which allows for related rows being alike."
    return "Under each rate is its 95% interval."

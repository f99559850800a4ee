"""Charts of scores and thresholds. The parameters `stop`, `cut` and `review` move their markers."""

from collections.abc import Mapping

import numpy as np
import polars as pl

from oddsmith.decision.measures import divide
from oddsmith.decision.scores import Scores
from oddsmith.decision.uncertainty.rates import wilson
from oddsmith.present.charts.prices import Prices
from oddsmith.present.charts.rounding import round_step, widened
from oddsmith.present.charts.stops import Stops
from oddsmith.present.charts.style import (
    COLOURS,
    DOT,
    EVENT,
    EVENT_LIGHT,
    FAINT,
    INK,
    OTHER,
    OTHER_LIGHT,
    PAPER,
    Spec,
    by_split,
    chart,
    guide,
    layer,
    number,
    share,
    tooltip,
)
from oddsmith.present.wording import label_pair, label_text

_ROWS_A_BIN = 5
_FINE_BINS = 5_000
# An axis of one width, so that the plot stays where it is when its labels change.
_STEADY: Spec = {"minExtent": 38, "maxExtent": 38}


def distributions(stops: Stops) -> Spec:
    """Events above the axis and the others below it. Bars are solid for an alarm, and half so for review."""
    ruler = stops.ruler
    x = ruler.score_encoding("left", ticks=11)
    y_axis = _STEADY | {"labelExpr": "format(abs(datum.value), '~%')"}
    y = number("height", "Share of the label's rows", axis=y_axis, padding=16, nice=False)
    layers = []
    for height, light, solid in (("datum.events", EVENT_LIGHT, EVENT), ("-datum.others", OTHER_LIGHT, OTHER)):
        for line, colour, opacity in ((None, light, 1), ("review", solid, 0.45), ("cut", solid, 1)):
            bar = {"x": x, "x2": {"field": "right"}, "y": y, "y2": {"datum": 0}}
            drawn = layer("rect", bar, color=colour, opacity=opacity, xOffset=1)
            layers.append(drawn | {"transform": _flagged_part(height, line, ruler.direction)})
    band = {"x": _at("review"), "x2": {"datum": {"expr": "cut"}}}
    layers.append(guide("rect", band, color=INK, opacity=0.05))
    dashed = guide("rule", {"x": _at("review")}, color=INK, size=2, strokeDash=[5, 3])
    layers.append(dashed | {"transform": [{"filter": "review != cut"}]})
    layers.append(guide("rule", {"x": _at("cut")}, color=INK, size=2))
    layers += _label_names(stops)
    cut = float(stops.places[stops.chosen])
    review = cut if stops.review is None else float(stops.places[stops.review])
    description = "The distribution of each label's scores, with the threshold as a line across them."
    bars = {"bars": ruler.bars(stops.scores)}
    key = " · ".join(f"{number:g}\xa0=\xa0{label_text(name)}" for number, name in stops.scores.axis.ratings)
    return chart(description, layers, bars, width=640, height=200, remark=key, cut=cut, review=review)


def _at(parameter: str) -> Spec:
    return {"datum": {"expr": parameter}, "type": "quantitative"}


def _flagged_part(height: str, line: str | None, direction: int) -> list[Spec]:
    """The part of each bar on the alarms' side of a line, or all of it.

    Vega changes rows in place, so no field that is read here may be written here.
    """
    fields = {"height": height, "left": "datum.start", "right": "datum.end"}
    if line is not None and direction > 0:
        fields["left"] = f"max(datum.start, {line})"
    elif line is not None:
        fields["right"] = f"min(datum.end, {line})"
    steps: list[Spec] = [{"calculate": value, "as": name} for name, value in fields.items()]
    if line is None:
        return steps
    return [{"filter": f"datum.end > {line}" if direction > 0 else f"datum.start < {line}"}, *steps]


def _label_names(stops: Stops) -> list[Spec]:
    """Each in the corner where its label has the fewest rows."""
    other, event = label_pair(stops.scores.labels)
    corners = [("left", 0, 4), ("right", "width", -4)][:: stops.ruler.direction]
    rows = ((event, EVENT, 0, 9), (other, OTHER, "height", -9))
    layers = []
    for (label, colour, y, dy), (align, x, dx) in zip(rows, corners, strict=True):
        place = {"x": {"value": x}, "y": {"value": y}, "text": {"field": "text"}}
        look = {"align": align, "dx": dx, "dy": dy, "fontSize": 12, "fontWeight": 600}
        layers.append(guide("text", place, {"text": f"Labelled {label}"}, color=colour, **look))
    return layers


def _curve(
    description: str, stops: Stops, table: pl.DataFrame, x: Spec, y: Spec, *guides: Spec, filled: bool
) -> Spec:
    """A solid marker is at the threshold, and a hollow one at the start of a review band.

    A chart that isn't `filled` has an empty table, for a page to fill.
    """
    splits = list(stops.splits)
    place = {"x": x, "y": y | {"axis": y["axis"] | _STEADY}}
    line = place | by_split(splits, "color", "strokeDash") | {"order": {"field": "stop"}}
    marker = place | by_split(splits, "color", "shape")
    look: Spec = DOT | {"size": 110, "stroke": PAPER, "strokeWidth": 1.2}
    layers = [
        *guides,
        layer("line", line, strokeWidth=1.6),
        layer("point", marker, only="datum.stop == review", size=60, opacity=1, fill=PAPER, strokeWidth=1.5),
        layer("point", marker, only="datum.stop == stop", **look),
    ]
    review = -1 if stops.review is None else stops.review
    tables = {"curves": table if filled else table.clear()}
    return chart(description, layers, tables, width=300, stop=stops.chosen, review=review)


def _diagonal(x: Spec, y: Spec, top: float = 1) -> Spec:
    ends = [{x["field"]: end, y["field"]: end} for end in (0, top)]
    return guide("line", {"x": x, "y": y}, *ends, color=FAINT, strokeWidth=0.8)


def roc(stops: Stops, *, filled: bool = True) -> Spec:
    x, y = share("fpr", "False-alarm rate"), share("recall", "Recall")
    description = "ROC curve: recall against the false-alarm rate. The diagonal is guessing."
    return _curve(description, stops, stops.curves("fpr", "recall"), x, y, _diagonal(x, y), filled=filled)


def precision_recall(stops: Stops, *, filled: bool = True) -> Spec:
    x, y = share("recall", "Recall"), share("precision", "Precision")
    return _curve(
        "Precision against recall.", stops, stops.curves("recall", "precision"), x, y, filled=filled
    )


def lift(stops: Stops, *, filled: bool = True) -> Spec:
    x, y = share("alarm_rate", "Rows flagged"), number("lift", "Lift")
    guessing = guide("rule", {"y": {"datum": 1, "type": "quantitative"}}, color=FAINT, strokeWidth=0.8)
    description = "Lift: how many times commoner the event is among the flagged rows than among all."
    table = stops.curves("alarm_rate", "recall")
    table = table.with_columns(lift=(pl.col("recall") / pl.col("alarm_rate")).fill_nan(None))
    return _curve(description, stops, table, x, y, guessing, filled=filled)


def cost(stops: Stops, prices: Prices, *, filled: bool = True) -> Spec:
    """Per row, so that splits of different sizes can be compared."""
    totals = [divide(prices.total(stops.restated(name)), each.n) for name, each in stops.splits.items()]
    x = stops.ruler.threshold_encoding("place", ticks=4)
    style = "abs(datum.value) >= 1000 ? '.3~s' : datum.value && abs(datum.value) < 0.001 ? '.1~e' : '.3~g'"
    y = number("cost", "Cost per row", axis={"labelExpr": f"format(datum.value, {style})"})
    table = stops.curves().with_columns(cost=pl.Series(np.concatenate(totals), nan_to_null=True))
    return _curve("The cost per row at each threshold.", stops, table, x, y, filled=filled)


def with_cheapest(definition: Spec) -> Spec:
    """A cost curve with a line at `cheapest` and nothing above `ceiling`, both of which a page sets."""
    line = guide("rule", {"x": _at("cheapest")}, color=COLOURS["good"], size=1.5, strokeDash=[2, 2])
    line["transform"] = [{"filter": "cheapest != null"}]
    parameters = [
        *definition["params"],
        {"name": "cheapest", "value": None},
        {"name": "ceiling", "value": None},
    ]
    below = [{"filter": "ceiling == null || datum.cost <= ceiling"}]
    curves = [each | {"transform": [*each.get("transform", ()), *below]} for each in definition["layer"]]
    return definition | {"layer": [line, *curves], "params": parameters}


def label_roc(splits: Mapping[str, Scores]) -> Spec:
    """One label against the rest, where there is no threshold to mark."""
    tables = [
        scores.roc(most=80).select(
            pl.col("fpr", "recall").round(4), stop=pl.int_range(pl.len()), split=pl.lit(name)
        )
        for name, scores in splits.items()
    ]
    x, y = share("fpr", "False-alarm rate"), share("recall", "Recall")
    line = {"x": x, "y": y, "order": {"field": "stop"}} | by_split(list(splits), "color", "strokeDash")
    layers = [_diagonal(x, y), layer("line", line, strokeWidth=1.6)]
    return chart("ROC curve of one label against the rest.", layers, {"curves": pl.concat(tables)}, width=300)


def calibration(splits: Mapping[str, Scores], bins: int = 10) -> Spec:
    """The last split gets the intervals. No bin is so small that it stands for one row."""
    by_size = {name: _calibration_bins(scores, bins) for name, scores in splits.items()}
    last = [*by_size.values()][-1]
    expected = last["n"] * last["predicted"]
    is_crowded = bins > 3 and len(last) == bins and expected[-1] > 2 * expected[:-1].sum()
    is_crowded &= all(scores.subjects is None for scores in splits.values())
    tables = [
        (_bins_of_equal_events(scores, bins) if is_crowded else by_size[name]).with_columns(
            split=pl.lit(name)
        )
        for name, scores in splits.items()
    ]
    table, order = pl.concat(tables, how="vertical_relaxed"), list(splits)
    highest = table.select(pl.max_horizontal("predicted", "upper").max()).item() or 1
    top = min(widened(0, highest, round_step(highest / 4))[1], 1)
    x, y = share("predicted", "Predicted", top), share("observed", "Observed", top)
    details = tooltip(split=None, n=",~f", predicted=".3~%", observed=".3~%", lower=".3~%", upper=".3~%")
    interval = {"x": x, "y": y | {"field": "lower"}, "y2": {"field": "upper"}} | by_split(order, "color")
    layers = [
        _diagonal(x, y, top),
        layer("rule", interval, data="last", opacity=0.45, size=1.5),
        layer("line", {"x": x, "y": y} | by_split(order, "color", "strokeDash"), strokeWidth=1.2),
        layer("point", {"x": x, "y": y, "tooltip": details} | by_split(order, "color", "shape"), **DOT),
    ]
    description = "Calibration: the observed share of events against the predicted, in bins of rows."
    remark = "Events are rare, so the bins are equal in their expected events." * is_crowded
    return chart(description, layers, {"bins": table, "last": tables[-1]}, width=300, remark=remark)


def _calibration_bins(scores: Scores, bins: int) -> pl.DataFrame:
    table = scores.calibration(int(max(min(bins, scores.n // (2 * _ROWS_A_BIN)), 1)))
    table = table.filter(pl.col("n") >= min(_ROWS_A_BIN, scores.n))
    return table.select("n", "predicted", "observed", "lower", "upper")


def _bins_of_equal_events(scores: Scores, bins: int) -> pl.DataFrame:
    """Merges fine bins of equal size. Ten such would put nearly every rare event in the last one."""
    rows = pl.col("n")
    expected = rows * pl.col("predicted")
    before = (expected.cum_sum() - expected) / expected.sum()
    table = (
        _calibration_bins(scores, _FINE_BINS)
        .group_by((bins * before).floor().alias("bin"), maintain_order=True)
        .agg(rows.sum(), (pl.col("predicted", "observed") * rows).sum() / rows.sum())
        .drop("bin")
    )
    lower, upper = wilson(table["observed"].to_numpy(), table["n"].to_numpy(), 0.95)
    return table.with_columns(lower=lower, upper=upper)

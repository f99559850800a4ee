"""Charts of scores and thresholds. The parameters `stop` and `cut` move their markers."""

from collections.abc import Mapping

import polars as pl

from oddsmith.decision.scores import Scores
from oddsmith.present.charts.prices import Prices, cell_weights
from oddsmith.present.charts.rounding import round_step, widened
from oddsmith.present.charts.stops import Stops
from oddsmith.present.charts.style import (
    DOT,
    EVENT,
    EVENT_LIGHT,
    FAINT,
    INK,
    OTHER,
    OTHER_LIGHT,
    Spec,
    by_split,
    chart,
    guide,
    layer,
    names,
    number,
    share,
    tooltip,
)

_ROWS_A_BIN = 5


def distributions(stops: Stops) -> Spec:
    """Events above the axis and the others below it. The bars that raise an alarm are solid."""
    ruler, (other, event) = stops.ruler, stops.scores.labels
    x = ruler.encoding("start", ticks=11)
    y = number("height", "Share of the label's rows", axis={"labelExpr": "format(abs(datum.value), '~%')"})
    layers = []
    for height, light, solid in (("datum.events", EVENT_LIGHT, EVENT), ("-datum.others", OTHER_LIGHT, OTHER)):
        heights = {"calculate": height, "as": "height"}
        from_cut = [{"filter": "datum.end > cut"}, {"calculate": "max(datum.start, cut)", "as": "start"}]
        bar = {"x": x, "x2": {"field": "end"}, "y": y, "y2": {"datum": 0}}
        layers.append(layer("rect", bar, color=light, xOffset=1) | {"transform": [heights]})
        layers.append(layer("rect", bar, color=solid, xOffset=1) | {"transform": [heights, *from_cut]})
    layers.append(guide("rule", {"x": {"datum": {"expr": "cut"}, "type": "quantitative"}}, color=INK, size=2))
    for label, colour, edge, shift in ((event, EVENT, 0, 9), (other, OTHER, "height", -9)):
        place = {"x": {"value": "width"}, "y": {"value": edge}, "text": {"field": "text"}}
        look = {"align": "right", "dy": shift, "fontSize": 12, "fontWeight": 600, "limit": 150}
        layers.append(guide("text", place, {"text": f"Labelled {label}"}, color=colour, **look))
    cut = float(ruler.places(stops.cuts)[stops.chosen])
    description = "The distribution of each label's scores, with the threshold as a line across them."
    return chart(description, layers, {"bars": ruler.bars(stops.scores)}, width=640, height=200, cut=cut)


def _curve(description: str, stops: Stops, table: pl.DataFrame, x: Spec, y: Spec, *guides: Spec) -> Spec:
    splits, place = list(stops.splits), {"x": x, "y": y}
    line = place | by_split(splits, "color", "strokeDash") | {"order": {"field": "stop"}}
    marker = place | by_split(splits, "color", "shape")
    look: Spec = DOT | {"size": 110, "stroke": "white", "strokeWidth": 1.2}
    layers = [
        *guides,
        layer("line", line, strokeWidth=1.6),
        layer("point", marker, only="datum.stop == stop", **look),
    ]
    return chart(description, layers, {"curves": table}, width=300, stop=stops.chosen)


def _diagonal(x: Spec, y: Spec, top: float = 1) -> Spec:
    ends = [{x["field"]: end, y["field"]: end} for end in (0, top)]
    return guide("line", {"x": x, "y": y}, *ends, color=FAINT, strokeWidth=0.8)


def roc(stops: Stops) -> Spec:
    x, y = share("fpr", "False-alarm rate"), share("recall", "Recall")
    description = "ROC curve: recall against the false-alarm rate. The diagonal is guessing."
    return _curve(description, stops, stops.curves("fpr", "recall"), x, y, _diagonal(x, y))


def precision_recall(stops: Stops) -> Spec:
    x, y = share("recall", "Recall"), share("precision", "Precision")
    return _curve("Precision against recall.", stops, stops.curves("recall", "precision"), x, y)


def lift(stops: Stops) -> Spec:
    x, y = share("alarm_rate", "Rows flagged"), number("lift", "Lift")
    guessing = guide("rule", {"y": {"datum": 1, "type": "quantitative"}}, color=FAINT, strokeWidth=0.8)
    description = "Lift: how many times commoner the event is among the flagged rows than among all."
    return _curve(description, stops, stops.curves("alarm_rate", "lift"), x, y, guessing)


def cost(stops: Stops, prices: Prices) -> Spec:
    """Per row, so that splits of different sizes can be compared."""
    totals = [
        stops.tables[name].select(cost=prices.total(cell_weights(scores, stops.choice.prevalence)) / scores.n)
        for name, scores in stops.splits.items()
    ]
    x = stops.ruler.encoding("place", "Threshold", ticks=4)
    y = number("cost", "Cost per row", axis={"format": ",.3~g"})
    table = stops.curves("place").hstack(pl.concat(totals))
    return _curve("The cost per row at each threshold.", stops, table, x, y)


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
    columns = ("n", "predicted", "observed", "lower", "upper")
    tables = [
        scores.calibration(int(max(min(bins, scores.n // (2 * _ROWS_A_BIN)), 1)))
        .filter(pl.col("n") >= min(_ROWS_A_BIN, scores.n))
        .select(*columns, split=pl.lit(name))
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
    description = "Calibration: the observed share of events against the predicted, in bins of equal size."
    return chart(description, layers, {"bins": table, "last": tables[-1]}, width=300)


def confusion(table: pl.DataFrame) -> Spec:
    """`table` has `actual`, `predicted` and `count`. Shading is the share of the actual label's rows."""
    table = table.select(
        pl.col("actual", "predicted").cast(pl.String),
        "count",
        share=(pl.col("count") / pl.col("count").sum().over("actual")).fill_nan(0),
    )
    labels = table["predicted"].unique().to_list()
    axis = {"labelColor": INK, "labelFontSize": 12, "labelLimit": 110}
    upright = max(map(len, labels)) * len(labels) <= 36
    x_axis = axis | {"orient": "top", "labelAngle": 0 if upright else -40}
    place = {
        "x": names("predicted", **x_axis) | {"title": "Predicted"},
        "y": names("actual", **axis) | {"title": "Actual"},
    }
    scale = {"domain": [0, 1], "range": ["#f5f8fb", "#174f80"], "interpolate": "rgb"}
    shade = {"field": "share", "type": "quantitative", "scale": scale, "legend": None}
    details = tooltip(actual=None, predicted=None, count=",~f", share=".1%")
    text = {
        "text": {"field": "count", "type": "quantitative", "format": ",.6~r"},
        "color": {"condition": {"test": "datum.share > 0.58", "value": "white"}, "value": INK},
    }
    size = {"expr": f"clamp(width / {len(labels)} / 2.8, 6, 14)"}
    layers = [
        layer(
            "rect", place | {"fill": shade, "tooltip": details}, stroke="white", strokeWidth=2, cornerRadius=3
        ),
        layer("text", place | text, only="datum.count > 0", fontSize=size),
    ]
    side = min(max(30 * len(labels), 190), 520)
    description = "Confusion matrix: the rows of each actual label, by the label that was predicted."
    return chart(description, layers, {"cells": table}, width=1.3 * side, height=side)

"""Charts of scores and thresholds. The parameters `stop`, `cut` and `review` move their markers."""

from collections.abc import Mapping

import numpy as np
import polars as pl

from oddsmith.decision.measures import divide
from oddsmith.decision.scores import LabelledScores
from oddsmith.present.charts.prices import Prices
from oddsmith.present.charts.stops import Stops
from oddsmith.present.charts.style import DOT, by_name, by_split, chart, diagonal, guide, layer, number, share
from oddsmith.present.colours import (
    COLOURS,
    EVENT,
    EVENT_LIGHT,
    FAINT,
    INK,
    OTHER,
    OTHER_LIGHT,
    PAPER,
    distinct_colours,
)
from oddsmith.present.sections import Spec
from oddsmith.present.wording import RATES, label_pair, label_text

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
    steps: list[Spec] = []
    if line is not None and direction > 0:
        steps.append({"filter": f"datum.end > {line}"})
        fields["left"] = f"max(datum.start, {line})"
    elif line is not None:
        steps.append({"filter": f"datum.start < {line}"})
        fields["right"] = f"min(datum.end, {line})"
    return steps + [{"calculate": value, "as": name} for name, value in fields.items()]


def _label_names(stops: Stops) -> list[Spec]:
    """Each in the corner where its label has the fewest rows."""
    other, event = label_pair(stops.scores.labels)
    left: Spec = {"x": 0, "align": "left", "dx": 4}
    right: Spec = {"x": "width", "align": "right", "dx": -4}
    if stops.ruler.direction > 0:
        return [_label_name(event, EVENT, 0, 9, **left), _label_name(other, OTHER, "height", -9, **right)]
    return [_label_name(event, EVENT, 0, 9, **right), _label_name(other, OTHER, "height", -9, **left)]


def _label_name(label: str, colour: str, y: int | str, dy: int, x: int | str, align: str, dx: int) -> Spec:
    place = {"x": {"value": x}, "y": {"value": y}, "text": {"field": "text"}}
    text = {"text": f"Labelled {label}"}
    return guide("text", place, text, color=colour, align=align, dx=dx, dy=dy, fontSize=12, fontWeight=600)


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


def _rate_axis(name: str) -> Spec:
    return share(name, RATES[name].title)


def roc(stops: Stops, *, filled: bool = True) -> Spec:
    """Each split's ROC curve."""
    x = _rate_axis("fpr")
    y = _rate_axis("recall")
    description = "ROC curve: recall against the false-alarm rate. The diagonal is guessing."
    return _curve(description, stops, stops.curves("fpr", "recall"), x, y, diagonal(x, y), filled=filled)


def precision_recall(stops: Stops, *, filled: bool = True) -> Spec:
    """Each split's precision against its recall."""
    table = stops.curves("recall", "precision")
    x = _rate_axis("recall")
    y = _rate_axis("precision")
    return _curve("Precision against recall.", stops, table, x, y, filled=filled)


def lift(stops: Stops, *, filled: bool = True) -> Spec:
    """Each split's lift against the share of its rows that are flagged."""
    x = share("alarm_rate", "Rows flagged")
    y = number("lift", "Lift")
    guessing = guide("rule", {"y": {"datum": 1, "type": "quantitative"}}, color=FAINT, strokeWidth=0.8)
    description = "Lift: how many times commoner the event is among the flagged rows than among all."
    table = stops.curves("alarm_rate", "recall")
    table = table.with_columns(lift=(pl.col("recall") / pl.col("alarm_rate")).fill_nan(None))
    return _curve(description, stops, table, x, y, guessing, filled=filled)


def cost(stops: Stops, prices: Prices, *, filled: bool = True) -> Spec:
    """The cost at each threshold. It is per row, so that splits of different sizes can be compared."""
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


def label_roc(splits: Mapping[str, LabelledScores]) -> Spec:
    """The ROC curves of one label against the rest, where there is no threshold to mark."""
    look = by_split(list(splits), "color", "strokeDash")
    return _plain_roc("ROC curve of one label against the rest.", splits, look)


def models_roc(models: Mapping[str, LabelledScores]) -> Spec:
    """The ROC curves of several models' scores, under their names."""
    look = by_name("split", list(models), distinct_colours(len(models)))
    return _plain_roc("ROC curve of each model.", models, look)


def _plain_roc(description: str, splits: Mapping[str, LabelledScores], look: Spec) -> Spec:
    tables = [
        scores.roc(most=80).select(
            pl.col("fpr", "recall").round(4), stop=pl.int_range(pl.len()), split=pl.lit(name)
        )
        for name, scores in splits.items()
    ]
    x = _rate_axis("fpr")
    y = _rate_axis("recall")
    line = {"x": x, "y": y, "order": {"field": "stop"}} | look
    layers = [diagonal(x, y), layer("line", line, strokeWidth=1.6)]
    return chart(description, layers, {"curves": pl.concat(tables)}, width=300)

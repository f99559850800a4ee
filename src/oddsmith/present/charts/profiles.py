"""The predicted probability along one predictor: the profiler's curves, and the S-curve over its data."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from oddsmith.base.arrays import Floats, Integers
from oddsmith.base.errors import DataError
from oddsmith.base.logistic import logit_of
from oddsmith.base.words import listed
from oddsmith.columns.levels import value_name
from oddsmith.decision.measures import divide
from oddsmith.decision.uncertainty.rates import wilson
from oddsmith.model.model import Model
from oddsmith.model.training import Training
from oddsmith.present.charts.predictors import (
    DAY,
    Categorical,
    Numeric,
    Predictor,
    Slider,
    count_predictors,
    numbers_of,
    predictors_of,
)
from oddsmith.present.charts.rounding import round_step, widened
from oddsmith.present.charts.rows import Row, Rows
from oddsmith.present.charts.style import (
    CATEGORIES,
    FAINT,
    INK,
    PAPER,
    SPACED,
    Spec,
    by_name,
    chart,
    layer,
    number,
    tooltip,
)
from oddsmith.present.charts.wrapping import wrapped
from oddsmith.present.evidence import Evidence
from oddsmith.present.wording import event_text

MOST_LEVELS = 12
MOST_LABELS = len(CATEGORIES)
_MOST_BANDS = 5
_POINTS = 121
_BINS = 24
_ROWS_A_BIN = 5
# The least span, in days, at which ticks fall on whole years, months, days and minutes.
_TIME_FORMATS = ((1461, "%Y"), (150, "%b %Y"), (5, "%Y-%m-%d"), (0, "%b %-d, %H:%M"))


def curve_labels(model: Model) -> list[str]:
    """The labels that have a curve: the event, or all of more than two."""
    return list(map(value_name, model.labels[1:] if model.kind == "binary" else model.labels))


def has_band(model: Model) -> bool:
    return model.equations.covariance is not None and len(model.labels) <= _MOST_BANDS


def profile_table(
    model: Model, predictors: Sequence[Predictor], varied: Predictor, values: list[Any], band: bool = False
) -> pl.DataFrame:
    """Each label's probability at some values of one predictor, the others staying at their starts."""
    columns = [each.series(values if each is varied else [each.start] * len(values)) for each in predictors]
    predictions = model.predict(pl.DataFrame(columns), interval=band)
    figures = ["probability", "lower", "upper"] if band else ["probability"]
    tables = []
    for label in curve_labels(model):
        ending = "" if model.kind == "binary" else f"_{label}"
        table = pl.DataFrame({"value": values} | {name: predictions[name + ending] for name in figures})
        tables.append(table.with_columns(label=pl.lit(label)))
    return pl.concat(tables)


def leading_levels(model: Model, predictors: Sequence[Predictor], factor: Categorical) -> list[str]:
    """Of many levels, the commonest and those whose logits lie furthest from the median level's.

    Distances are in standard errors, if there are any, since a rare level is often far out by chance.
    """
    if len(factor.levels) <= MOST_LEVELS:
        return list(factor.levels)
    band = model.equations.covariance is not None
    table = profile_table(
        replace(model, recalibration=None), _settled(predictors), factor, factor.grid(), band
    )

    def logits(name: str) -> Floats:
        probabilities = table[name].fill_null(0.5).to_numpy().clip(1e-15, 1 - 1e-15)
        return np.asarray(logit_of(probabilities)).reshape(-1, len(factor.levels))

    middle = logits("probability")
    distances = np.abs(middle - np.median(middle, axis=1, keepdims=True))
    if band:
        distances /= (logits("upper") - logits("lower")).clip(min=1e-9)
    distances[:, factor.levels.index(factor.start)] = np.inf
    chosen = (-distances.max(axis=0)).argsort(kind="stable")[:MOST_LEVELS]
    return [factor.levels[place] for place in sorted(chosen, key=lambda place: -middle[-1, place])]


def leading_labels(model: Model, predictors: Sequence[Predictor], varied: Sequence[Predictor]) -> list[str]:
    """Of more labels than colours, those that become most probable along the `varied` predictors."""
    labels = curve_labels(model)
    if len(labels) <= MOST_LABELS:
        return labels
    settled = _settled(predictors)
    names = {each.name for each in varied}
    curves = pl.concat(
        profile_table(model, settled, each, each.grid()).drop("value")
        for each in settled
        if each.name in names
    )
    at_start = profile_table(model, settled, settled[0], [settled[0].start])["probability"]
    peaks = curves.group_by("label", maintain_order=True).max().with_row_index()
    is_first_seen = pl.col("index") == (at_start.arg_max() or 0)
    highest = peaks.sort(is_first_seen, "probability", descending=True, nulls_last=True, maintain_order=True)
    return highest.head(MOST_LABELS).sort("index")["label"].to_list()


def _settled(predictors: Sequence[Predictor]) -> list[Predictor]:
    """For ranking alone, where any value will do for a column whose range isn't known. It is never shown."""
    return [replace(each, slider=Slider(1, 1, 1, 1)) if each.start is None else each for each in predictors]


def levels_remark(factor: Categorical) -> str:
    if len(factor.levels) <= MOST_LEVELS:
        return ""
    return f"{MOST_LEVELS} of {len(factor.levels):,} levels: the commonest, and those that stand out most."


def labels_remark(model: Model) -> str:
    if len(model.labels) <= MOST_LABELS:
        return ""
    return f"Of the {len(model.labels):,} labels, the {MOST_LABELS} that become most probable are drawn."


def _along(predictor: Numeric, title: list[str] | None) -> Spec:
    assert predictor.slider is not None
    low = predictor.slider.low
    high = predictor.slider.high
    axis = SPACED | {"grid": False, "tickCount": 4, "labelPadding": 9}
    x = number("value", None, axis=axis, domain=[low, high], nice=False, zero=False) | {"title": title}
    if predictor.time:
        axis["format"] = next(form for days, form in _TIME_FORMATS if high - low >= days * DAY)
        axis["labelOverlap"] = "parity"
        return x | {"type": "temporal", "scale": {"type": "utc", "domain": [low, high]}}
    size = max(high, -low)
    # Four digits need no comma, and years must have none.
    axis["format"] = ",.15~r" if size >= 10_000 else ".12~r"
    if not 1e-5 < size < 1e15:
        axis["format"] = ".12~e"
    if predictor.whole and high - low <= 6:
        axis |= {"values": predictor.grid(), "tickCount": 7}
    return x


def _probability(model: Model, room: float = 220) -> Spec:
    """The parameter `top` ends the scale."""
    title = f"Probability of {event_text(model)}" if model.kind == "binary" else "Probability"
    axis = {"format": "~%", "tickCount": {"expr": "height < 150 ? 2 : 5"}}
    return number("probability", None, axis=axis, domain=[0, {"expr": "top"}]) | {
        "title": wrapped(title, room)
    }


def _top(*tables: pl.DataFrame) -> float:
    """A round end for the scale, so that a rare event's curve isn't flat. A wide band may run over it."""
    ends = [0.0]
    for table in tables:
        highest = max(table["probability"].drop_nulls(), default=0.0)
        ends.append(highest)
        if "upper" in table.columns:
            ends.append(min(max(table["upper"].drop_nulls(), default=0.0), 2 * highest))
    if (end := max(ends)) < 1e-100:
        return 1.0
    return min(widened(0, 1.02 * end, round_step(end / 2))[1], 1.0)


def _curve_layers(model: Model, predictor: Numeric, labels: list[str], place: Spec, band: bool) -> list[Spec]:
    colours = by_name("label", labels, model.kind)
    layers = [layer("line", place | colours, clip=True)]
    if band:
        limits = {"x": place["x"], "y": place["y"] | {"field": "lower"}, "y2": {"field": "upper"}}
        layers.insert(0, layer("area", limits | colours, opacity=0.16, clip=True))
    if predictor.whole and len(predictor.grid()) <= MOST_LEVELS:  # No value lies between these.
        layers.append(layer("circle", place | colours, size=30, opacity=1))
    return layers


def _current_layers(model: Model, labels: list[str], place: Spec) -> list[Spec]:
    dots = place | by_name("label", labels, model.kind) | {"tooltip": tooltip(label=None, probability=".3~%")}
    return [
        layer("rule", {"x": place["x"]}, data="current", color=FAINT, strokeDash=[3, 3], clip=True),
        layer("circle", dots, data="current", size=90 if len(labels) < 5 else 45, opacity=1, stroke=PAPER),
    ]


def _description(predictor: Predictor) -> str:
    return f"The predicted probability as {predictor.name} changes and the other predictors stay as set."


def profile(model: Model, predictors: Sequence[Predictor], varied: Predictor) -> Spec:
    """With 95% limits, if the model has any. The others stay at their starts."""
    if unknown := [each.name for each in predictors if each.start is None]:
        raise DataError(
            f"A profile needs the range of {listed(unknown)}, which the model's file doesn't hold. "
            "Give labelled data, or fit the model again."
        )
    labels = leading_labels(model, predictors, [varied])
    if isinstance(varied, Categorical):
        return _level_profile(model, predictors, varied, labels)
    is_drawn = pl.col("label").is_in(labels)
    curve = profile_table(model, predictors, varied, varied.grid(_POINTS), has_band(model)).filter(is_drawn)
    current = profile_table(model, predictors, varied, [varied.start]).filter(is_drawn)
    place = {"x": _along(varied, wrapped(varied.name, 290)), "y": _probability(model)}
    layers = _curve_layers(model, varied, labels, place, has_band(model)) + _current_layers(
        model, labels, place
    )
    tables = {"curve": curve, "current": current}
    return chart(_description(varied), layers, tables, remark=labels_remark(model), top=_top(curve))


def _level_profile(
    model: Model, predictors: Sequence[Predictor], factor: Categorical, labels: list[str]
) -> Spec:
    levels = leading_levels(model, predictors, factor)
    rows = Rows.of([Row(level, factor.name) for level in levels], least_height=24)
    band = has_band(model) and len(labels) == 1
    table = profile_table(model, predictors, factor, levels, band).filter(pl.col("label").is_in(labels))
    table = table.with_columns(place=pl.concat([rows.middles] * len(labels)))
    x = _probability(model, room=340)
    x["axis"] = SPACED | {"format": "~%"}
    place = {"x": x, "y": rows.y} | by_name("label", labels, model.kind)
    details = {"tooltip": tooltip(value=None, label=None, probability=".3~%")}
    layers = [
        layer("circle", place | details, size=70, opacity=1 if len(labels) == 1 else 0.75),
        *rows.layers(),
    ]
    if band:
        limits = {"x": x | {"field": "lower"}, "x2": {"field": "upper"}}
        layers.insert(0, layer("rule", place | limits, size=2, opacity=0.5, clip=True))
    remark = f"{levels_remark(factor)} {labels_remark(model)}".strip()
    return chart(
        _description(factor), layers, {"curve": table}, height=rows.height, remark=remark, top=_top(table)
    )


def live_profile(model: Model, predictor: Numeric, labels: list[str]) -> Spec:
    """For the profiler, which has its own titles and fills in the tables."""
    place = {"x": _along(predictor, None), "y": _probability(model) | {"title": None}}
    place["y"]["axis"] |= {"minExtent": 38}  # So that the slider lies under the plot.
    layers = _curve_layers(model, predictor, labels, place, False) + _current_layers(model, labels, place)
    return chart(_description(predictor), layers, {"curve": pl.DataFrame(), "current": pl.DataFrame()}, top=1)


def fitted_curve(evidence: Evidence) -> Spec | None:
    """The curve over the labels' shares in bins of the rows; None unless there is one predictor, a number."""
    model = evidence.model
    if count_predictors(model) != 1 or evidence.first_scores is None:
        return None
    (predictor,) = predictors = predictors_of(model, evidence.first_scores)
    if not isinstance(predictor, Numeric) or (sums := _bin_sums(evidence, predictor)) is None:
        return None
    labels = leading_labels(model, predictors, predictors)
    is_drawn = pl.col("label").is_in(labels)
    curve = profile_table(model, predictors, predictor, predictor.grid(_POINTS), has_band(model)).filter(
        is_drawn
    )
    bins = _observed(sums, curve_labels(model)).filter(is_drawn)
    place = {"x": _along(predictor, wrapped(predictor.name, 290)), "y": _probability(model)}
    size = {
        "field": "n",
        "type": "quantitative",
        "scale": {"range": [20, 260 / len(labels) ** 0.5]},
        "legend": None,
    }
    details = tooltip(label=None, n=",~f", probability=".3~%")
    colours = {"color": {"value": INK}} if model.kind == "binary" else by_name("label", labels, model.kind)
    layers = _curve_layers(model, predictor, labels, place, has_band(model))
    if len(labels) <= _MOST_BANDS:
        interval = {"x": place["x"], "y": place["y"] | {"field": "lower"}, "y2": {"field": "upper"}}
        layers.append(layer("rule", interval | colours, data="bins", opacity=0.3, clip=True))
    layers.append(
        layer("circle", place | colours | {"size": size, "tooltip": details}, data="bins", opacity=0.75)
    )
    description = (
        f"The fitted probability along {predictor.name}, over the observed shares in bins of the rows."
    )
    tables = {"curve": curve, "bins": bins}
    remark = labels_remark(model)
    return chart(description, layers, tables, width=560, height=280, remark=remark, top=_top(curve, bins))


def _bin_sums(evidence: Evidence, predictor: Numeric) -> Floats | None:
    """In bins of equal width: each label's rows, then the sum of the predictor."""
    model, rows = evidence.model, evidence.first_scores
    count = len(model.labels)
    if (slider := predictor.slider) is None or slider.low == slider.high:
        return None

    def sums(values: Floats, labels: Integers, weights: Floats | None) -> Floats:
        values = values * DAY if predictor.time else values
        known = np.isfinite(values)
        values, weights = values[known], np.ones(known.sum()) if weights is None else weights[known]
        shares = (values - slider.low) / (slider.high - slider.low)
        places = (shares * _BINS).clip(0, _BINS - 1).astype(np.intp)
        cells = np.bincount(places * count + labels[known], weights, _BINS * count).reshape(_BINS, count)
        return np.column_stack([cells, np.bincount(places, weights * values, _BINS)])

    if isinstance(model.source, Training) and model.equations.encoding.column_names[1:] == [predictor.name]:
        engine = model.source.estimate().problem.engine
        column, centre = np.array([1]), engine.design.centres[1]
        return engine.reduce(
            lambda batch: sums(batch.matrix.columns(column)[0] + centre, batch.labels, batch.weights)
        )
    if (values := numbers_of(rows, predictor.name, predictor.time)) is None:
        return None
    scored = next(iter(evidence.splits.values()))
    return sums(values, scored.labels, scored.weights)


def _observed(sums: Floats, drawn: list[str]) -> pl.DataFrame:
    """Each bin is joined to the next until it is too full to stand for any one row."""
    joined = [np.zeros(sums.shape[1])]
    for row in sums:
        joined[-1] += row
        if joined[-1][:-1].sum() >= _ROWS_A_BIN:
            joined.append(np.zeros(len(row)))
    if len(joined) > 1:
        remainder = joined.pop()
        joined[-1] += remainder
    *cells, totals = np.array(joined).T
    sizes = np.sum(cells, axis=0)
    means, tables = divide(totals, sizes), []
    for label, events in zip(drawn, cells[-len(drawn) :], strict=True):
        rates = divide(events, sizes)
        lower, upper = wilson(rates, sizes, 0.95)
        columns = {"value": means, "n": sizes, "probability": rates, "lower": lower, "upper": upper}
        tables.append(pl.DataFrame(columns).with_columns(label=pl.lit(label)))
    return pl.concat(tables).filter(pl.col("n") > 0)

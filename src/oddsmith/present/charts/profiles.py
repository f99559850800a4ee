"""The predicted probability along one predictor, with the others held at their usual values."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from oddsmith.base.arrays import Floats
from oddsmith.base.errors import DataError
from oddsmith.base.logistic import logit_of
from oddsmith.base.records import replace
from oddsmith.base.words import listed
from oddsmith.columns.levels import value_name
from oddsmith.columns.round_numbers import round_step, widened
from oddsmith.estimators.abilities import Ability
from oddsmith.model.fitted import FittedModel
from oddsmith.model.predicting import predict
from oddsmith.present.charts.predictors import DAY, Categorical, Numeric, Predictor, Slider
from oddsmith.present.charts.rows import RowLayout, RowName
from oddsmith.present.charts.style import SPACED, by_name, chart, layer, number, tooltip
from oddsmith.present.charts.wrapping import wrapped
from oddsmith.present.colours import CATEGORIES, FAINT, PAPER
from oddsmith.present.families import display_of
from oddsmith.present.sections import Spec
from oddsmith.present.wording import event_text, sentences

MOST_BANDS = 5
_MOST_LEVELS = 12
_MOST_LABELS = len(CATEGORIES)
_POINTS = 121
# The least span, in days, at which ticks fall on whole years, months, days and minutes.
_TIME_FORMATS = ((1461, "%Y"), (150, "%b %Y"), (5, "%Y-%m-%d"), (0, "%b %-d, %H:%M"))


def curve_labels(model: FittedModel) -> list[str]:
    """The names of the labels that have a curve: the event, or else all."""
    return [value_name(model.labels[place]) for place in model.family.reported_labels]


def by_label(model: FittedModel, labels: Sequence[str]) -> Spec:
    """The encoding that gives these labels their colours."""
    return by_name("label", labels, display_of(model).colours(len(labels)))


def has_band(model: FittedModel) -> bool:
    """Whether curves get a 95% band. Those of many labels would hide each other."""
    return _has_limits(model) and len(model.labels) <= MOST_BANDS


def _has_limits(model: FittedModel) -> bool:
    """Whether `predict` can give a probability's interval."""
    return model.abilities.has(Ability.STANDARD_ERRORS) and model.abilities.has(Ability.PROBABILITY_CURVE)


def curve_table(
    model: FittedModel, predictors: Sequence[Predictor], varied: Numeric, labels: Sequence[str]
) -> pl.DataFrame:
    """The points of some labels' curves along a number, with any band."""
    table = _profile_table(model, predictors, varied, varied.grid(_POINTS), has_band(model))
    return table.filter(pl.col("label").is_in(labels))


def _profile_table(
    model: FittedModel,
    predictors: Sequence[Predictor],
    varied: Predictor,
    values: list[Any],
    band: bool = False,
) -> pl.DataFrame:
    """Each label's probability at some values of one predictor, the others staying at their starts."""
    held = [each.series([each.start] * len(values)) for each in predictors if each is not varied]
    if model.is_mixed:  # A group's column may be a predictor too.
        model = model.for_new_groups()
    predictions = predict(model, pl.DataFrame([varied.series(values), *held]), interval=band)
    figures = ["probability", "lower", "upper"] if band else ["probability"]
    tables = []
    for label in curve_labels(model):
        ending = f"_{label}" if model.event is None else ""
        table = pl.DataFrame({"value": values} | {name: predictions[name + ending] for name in figures})
        tables.append(table.with_columns(label=pl.lit(label)))
    return pl.concat(tables)


def leading_levels(model: FittedModel, predictors: Sequence[Predictor], factor: Categorical) -> list[str]:
    """Of many levels, the commonest and those whose log-odds lie furthest from the median level's.

    Distances are in standard errors, if there are any, since a rare level is often far out by chance.
    """
    if len(factor.levels) <= _MOST_LEVELS:
        return list(factor.levels)
    band = _has_limits(model)
    table = _profile_table(
        replace(model, recalibration=None), _with_any_range(predictors), factor, factor.grid(), band
    )

    def log_odds(name: str) -> Floats:
        probabilities = table[name].fill_null(0.5).to_numpy().clip(1e-15, 1 - 1e-15)
        return np.asarray(logit_of(probabilities)).reshape(-1, len(factor.levels))

    middle = log_odds("probability")
    distances = np.abs(middle - np.median(middle, axis=1, keepdims=True))
    if band:
        distances /= (log_odds("upper") - log_odds("lower")).clip(min=1e-9)
    distances[:, factor.levels.index(factor.start)] = np.inf
    chosen = (-distances.max(axis=0)).argsort(kind="stable")[:_MOST_LEVELS]
    return [factor.levels[place] for place in sorted(chosen, key=lambda place: -middle[-1, place])]


def leading_labels(
    model: FittedModel, predictors: Sequence[Predictor], varied: Sequence[Predictor]
) -> list[str]:
    """Of more labels than colours, those that become most probable along the `varied` predictors."""
    labels = curve_labels(model)
    if len(labels) <= _MOST_LABELS:
        return labels
    ranged = _with_any_range(predictors)
    names = {each.name for each in varied}
    curves = pl.concat(
        _profile_table(model, ranged, each, each.grid()).drop("value")
        for each in ranged
        if each.name in names
    )
    at_start = _profile_table(model, ranged, ranged[0], [ranged[0].start])["probability"]
    peaks = curves.group_by("label", maintain_order=True).max().with_row_index()
    is_first_seen = pl.col("index") == (at_start.arg_max() or 0)
    ranked = peaks.sort(is_first_seen, "probability", descending=True, nulls_last=True, maintain_order=True)
    return ranked.head(_MOST_LABELS).sort("index")["label"].to_list()


def _with_any_range(predictors: Sequence[Predictor]) -> list[Predictor]:
    """For ranking alone, where any value will do for a column whose range isn't known. It is never shown."""
    ranged = list(predictors)
    for place, each in enumerate(predictors):
        if isinstance(each, Numeric) and each.slider is None:
            ranged[place] = replace(each, slider=Slider(1, 1, 1, 1))
    return ranged


def levels_remark(factor: Categorical) -> str:
    """A sentence that says that only the `leading_levels` are drawn, or "" if all are."""
    if len(factor.levels) <= _MOST_LEVELS:
        return ""
    return f"{_MOST_LEVELS} of {len(factor.levels):,} levels: the commonest, and those that stand out most."


def labels_remark(model: FittedModel) -> str:
    """A sentence that says that only the `leading_labels` are drawn, or "" if all are."""
    if len(model.labels) <= _MOST_LABELS:
        return ""
    return f"Of the {len(model.labels):,} labels, the {_MOST_LABELS} that become most probable are drawn."


def _predictor_axis(predictor: Numeric, title: list[str] | None) -> Spec:
    assert predictor.slider is not None
    low = predictor.slider.low
    high = predictor.slider.high
    axis = SPACED | {"grid": False, "tickCount": 4, "labelPadding": 9}
    x = number("value", title, axis=axis, domain=[low, high], nice=False, zero=False)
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


def _probability_axis(model: FittedModel, room: float = 220) -> Spec:
    """The parameter `top` ends the scale. The title wraps at `room` pixels."""
    title = "Probability" if model.event is None else f"Probability of {event_text(model)}"
    axis = {"format": "~%", "tickCount": {"expr": "height < 150 ? 2 : 5"}}
    return number("probability", wrapped(title, room), axis=axis, domain=[0, {"expr": "top"}])


def curve_axes(model: FittedModel, predictor: Numeric) -> Spec:
    """The encodings of a number and of the probability, with their titles."""
    return {"x": _predictor_axis(predictor, wrapped(predictor.name, 290)), "y": _probability_axis(model)}


def top_of_scale(*tables: pl.DataFrame) -> float:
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


def curve_layers(
    model: FittedModel, predictor: Numeric, labels: list[str], place: Spec, band: bool
) -> list[Spec]:
    """Each label's line over any band, from the table "curve"."""
    colours = by_label(model, labels)
    layers = [layer("line", place | colours, clip=True)]
    if band:
        limits = {"x": place["x"], "y": place["y"] | {"field": "lower"}, "y2": {"field": "upper"}}
        layers.insert(0, layer("area", limits | colours, opacity=0.16, clip=True))
    if predictor.whole and len(predictor.grid()) <= _MOST_LEVELS:  # No value lies between these.
        layers.append(layer("circle", place | colours, size=30, opacity=1))
    return layers


def _current_layers(model: FittedModel, labels: list[str], place: Spec) -> list[Spec]:
    dots = place | by_label(model, labels) | {"tooltip": tooltip(label=None, probability=".3~%")}
    size = 90 if len(labels) < 5 else 45
    return [
        layer("rule", {"x": place["x"]}, data="current", color=FAINT, strokeDash=[3, 3], clip=True),
        layer("circle", dots, data="current", size=size, opacity=1, stroke=PAPER),
    ]


def _description(predictor: Predictor) -> str:
    return f"The predicted probability as {predictor.name} changes and the other predictors stay as set."


def profile(model: FittedModel, predictors: Sequence[Predictor], varied: Predictor) -> Spec:
    """The chart of one predictor, with 95% limits if the model has any. The others stay at their starts."""
    if unknown := [each.name for each in predictors if each.start is None]:
        raise DataError(
            f"A profile needs the range of {listed(unknown)}, which the model's file doesn't hold. "
            "Give labelled data, or fit the model again."
        )
    labels = leading_labels(model, predictors, [varied])
    if isinstance(varied, Categorical):
        return _level_profile(model, predictors, varied, labels)
    curve = curve_table(model, predictors, varied, labels)
    current = _profile_table(model, predictors, varied, [varied.start]).filter(pl.col("label").is_in(labels))
    place = curve_axes(model, varied)
    layers = curve_layers(model, varied, labels, place, has_band(model))
    layers += _current_layers(model, labels, place)
    tables = {"curve": curve, "current": current}
    return chart(_description(varied), layers, tables, remark=labels_remark(model), top=top_of_scale(curve))


def _level_profile(
    model: FittedModel, predictors: Sequence[Predictor], factor: Categorical, labels: list[str]
) -> Spec:
    levels = leading_levels(model, predictors, factor)
    rows = RowLayout.of([RowName(level, factor.name) for level in levels], least_height=24)
    band = has_band(model) and len(labels) == 1
    table = _profile_table(model, predictors, factor, levels, band).filter(pl.col("label").is_in(labels))
    table = table.with_columns(place=pl.concat([rows.middles] * len(labels)))
    x = _probability_axis(model, room=340)
    x["axis"] = SPACED | {"format": "~%"}
    place = {"x": x, "y": rows.y} | by_label(model, labels)
    opacity = 1 if len(labels) == 1 else 0.75  # Several labels' dots may overlap.
    details = {"tooltip": tooltip(value=None, label=None, probability=".3~%")}
    layers = [
        layer("circle", place | details, size=70, opacity=opacity),
        *rows.layers(),
    ]
    if band:
        limits = {"x": x | {"field": "lower"}, "x2": {"field": "upper"}}
        layers.insert(0, layer("rule", place | limits, size=2, opacity=0.5, clip=True))
    remark = sentences(levels_remark(factor), labels_remark(model))
    return chart(
        _description(factor),
        layers,
        {"curve": table},
        height=rows.height,
        remark=remark,
        top=top_of_scale(table),
    )


def live_profile(model: FittedModel, predictor: Numeric, labels: list[str]) -> Spec:
    """The chart of a number for the profiler, which has its own titles and fills in the tables."""
    place = {"x": _predictor_axis(predictor, None), "y": _probability_axis(model) | {"title": None}}
    place["y"]["axis"] |= {"minExtent": 38}  # So that the slider lies under the plot.
    layers = curve_layers(model, predictor, labels, place, False) + _current_layers(model, labels, place)
    return chart(_description(predictor), layers, {"curve": pl.DataFrame(), "current": pl.DataFrame()}, top=1)

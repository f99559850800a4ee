"""The predicted probability along one predictor: the profiler's curves, and the S-curve over its data."""

from collections.abc import Iterable

import numpy as np
import polars as pl

from oddsmith.base.arrays import Floats, Integers
from oddsmith.decision.intervals import wilson
from oddsmith.decision.measures import divide
from oddsmith.model.model import Model
from oddsmith.model.training import Training
from oddsmith.present.charts.predictors import (
    Categorical,
    Numeric,
    Predictor,
    count_predictors,
    drawn_labels,
    numbers_of,
    predictors_of,
    profile_table,
)
from oddsmith.present.charts.style import (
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
from oddsmith.present.evidence import Evidence

_BINS = 24
_ROWS_A_BIN = 5
_MILLISECONDS_A_DAY = 86_400_000


def _along(predictor: Predictor) -> Spec:
    if isinstance(predictor, Categorical):
        shown = predictor.grid()
        slanted = max(map(len, shown)) * len(shown) > 30
        look = {"labelAngle": -35 if slanted else 0, "labelExpr": "truncate(datum.label, 13, 'center')"}
        scale = {"domain": shown}
        return {"field": "value", "type": "nominal", "scale": scale, "title": predictor.name, "axis": look}
    axis = SPACED | {"grid": False, "tickCount": 4}
    if predictor.time:
        axis["labelExpr"] = f"utcFormat(datum.value * {_MILLISECONDS_A_DAY}, '%Y-%m-%d')"
    return number(
        "value", predictor.name, axis=axis, domain=[predictor.low, predictor.high], nice=False, zero=False
    )


def _colours(model: Model, *, dashed: bool = False) -> Spec:
    return by_name("label", drawn_labels(model), model.kind, dashed=dashed)


def _probability(model: Model) -> Spec:
    title = f"Probability of {drawn_labels(model)[0]}" if model.kind == "binary" else "Probability"
    return number(
        "probability",
        title,
        axis={"format": "~%", "tickCount": {"expr": "height < 150 ? 2 : 5"}},
        domain=[0, {"expr": "top"}],
    )


def profile(model: Model, predictors: Iterable[Predictor], varied: Predictor) -> Spec:
    """The others stay at their starts."""
    tables = (profile_table(model, predictors, varied, values) for values in (varied.grid(), [varied.start]))
    return _profile(model, varied, _along(varied), _probability(model), *tables)


def live_profile(model: Model, predictor: Predictor) -> Spec:
    """For the profiler, which has its own titles and fills in the tables, and with them the levels."""
    x, y = (axis | {"title": None} for axis in (_along(predictor), _probability(model)))
    if isinstance(predictor, Categorical):
        x["scale"] = {"domain": {"expr": "pluck(data('curve'), 'value')"}}
    return _profile(model, predictor, x, y, pl.DataFrame(), pl.DataFrame())


def _profile(
    model: Model, predictor: Predictor, x: Spec, y: Spec, curve: pl.DataFrame, current: pl.DataFrame
) -> Spec:
    """Both tables have `value`, `label` and `probability`. The parameter `top` ends the scale."""
    place = {"x": x, "y": y}
    details = {"tooltip": tooltip(label=None, probability=".3~%")}
    dots = place | _colours(model) | details
    if isinstance(predictor, Categorical):
        marks = layer("point", dots, size=40, strokeWidth=1.6, opacity=1, fill=PAPER)
    else:
        marks = layer("line", place | _colours(model, dashed=True), clip=True)
    layers = [
        layer("rule", {"x": x}, data="current", color=FAINT, strokeDash=[3, 3], clip=True),
        marks,
        layer("circle", dots, data="current", size=90, opacity=1, stroke=PAPER),
    ]
    description = (
        f"The predicted probability as {predictor.name} changes and the other predictors stay as set."
    )
    return chart(description, layers, {"curve": curve, "current": current}, top=1)


def fitted_curve(evidence: Evidence) -> Spec | None:
    """The curve over the labels' shares in bins of the rows; None unless there is one predictor, a number."""
    model = evidence.model
    if count_predictors(model) != 1 or evidence.first_scores is None:
        return None
    (predictor,) = predictors_of(model, evidence.first_scores)
    if not isinstance(predictor, Numeric) or (sums := _bin_sums(evidence, predictor)) is None:
        return None
    grid = np.linspace(predictor.low, predictor.high, 121)
    curve = profile_table(model, [predictor], predictor, (grid.round() if predictor.time else grid).tolist())
    bins = _observed(sums, drawn_labels(model))
    place = {"x": _along(predictor), "y": _probability(model)}
    size = {"field": "n", "type": "quantitative", "scale": {"range": [20, 260]}, "legend": None}
    details = tooltip(label=None, value=",.4~r", n=",~f", probability=".3~%")
    colours = {"color": {"value": INK}} if model.kind == "binary" else _colours(model)
    interval = {"x": place["x"], "y": place["y"] | {"field": "lower"}, "y2": {"field": "upper"}}
    layers = [
        layer("rule", interval | colours, data="bins", opacity=0.3),
        layer("line", place | _colours(model, dashed=True), strokeWidth=2.5),
        layer("circle", place | colours | {"size": size, "tooltip": details}, data="bins", opacity=0.75),
    ]
    highest = max(curve["probability"].drop_nulls().to_list() + bins["upper"].to_list(), default=1)
    description = (
        f"The fitted probability along {predictor.name}, over the observed shares in bins of the rows."
    )
    tables = {"curve": curve, "bins": bins}
    return chart(description, layers, tables, width=560, height=280, top=min(1.2 * highest, 1))


def _bin_sums(evidence: Evidence, predictor: Numeric) -> Floats | None:
    """In bins of equal width: each label's rows, then the sum of the predictor."""
    model, rows = evidence.model, evidence.first_scores
    count = len(model.labels)

    def sums(values: Floats, labels: Integers, weights: Floats | None) -> Floats:
        known = np.isfinite(values)
        values, weights = values[known], np.ones(known.sum()) if weights is None else weights[known]
        shares = (values - predictor.low) / (predictor.high - predictor.low)
        places = (shares * _BINS).clip(0, _BINS - 1).astype(np.intp)
        cells = np.bincount(places * count + labels[known], weights, _BINS * count).reshape(_BINS, count)
        return np.column_stack([cells, np.bincount(places, weights * values, _BINS)])

    if isinstance(model.source, Training) and model.equations.encoding.column_names[1:] == [predictor.name]:
        engine = model.source.estimate().problem.engine
        column, centre = np.array([1]), engine.design.centres[1]
        return engine.reduce(
            lambda batch: sums(batch.block.columns(column)[0] + centre, batch.labels, batch.weights)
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

"""The fitted curve of a model with one numeric predictor, over the labels' shares in bins of rows."""

import numpy as np
import polars as pl

from oddsmith.base.arrays import Floats, Integers
from oddsmith.decision.measures import divide
from oddsmith.decision.uncertainty.rates import wilson
from oddsmith.model.fitted import FittedModel
from oddsmith.present.charts import profiles
from oddsmith.present.charts.predictors import DAY, Numeric, count_predictors, numbers_of, predictors_of
from oddsmith.present.charts.style import chart, layer, tooltip
from oddsmith.present.colours import INK
from oddsmith.present.evidence import Evidence
from oddsmith.present.sections import Spec

_BINS = 24
_ROWS_A_BIN = 5


def fitted_curve(evidence: Evidence) -> Spec | None:
    """The chart, or None unless the model has one predictor, a number, whose rows are at hand."""
    model = evidence.model
    if count_predictors(model) != 1 or evidence.first_scores is None:
        return None
    (predictor,) = predictors_of(model, evidence.first_scores)
    if not isinstance(predictor, Numeric):
        return None
    sums = _bin_sums(evidence, predictor)
    if sums is None:
        return None
    labels = profiles.leading_labels(model, [predictor], [predictor])
    curve = profiles.curve_table(model, [predictor], predictor, labels)
    bins = _observed_shares(model, _joined(sums)).filter(pl.col("label").is_in(labels))

    place = profiles.curve_axes(model, predictor)
    layers = profiles.curve_layers(model, predictor, labels, place, profiles.has_band(model))
    # A lone curve's dots stand out from it in ink. Those of several curves must say which is theirs.
    colours: Spec = {"color": {"value": INK}}
    if len(labels) > 1:
        colours = profiles.by_label(model, labels)
    if len(labels) <= profiles.MOST_BANDS:
        interval = {"x": place["x"], "y": place["y"] | {"field": "lower"}, "y2": {"field": "upper"}}
        layers.append(layer("rule", interval | colours, data="bins", opacity=0.3, clip=True))
    sizes = {"range": [20, 260 / len(labels) ** 0.5]}
    dots = {
        "size": {"field": "n", "type": "quantitative", "scale": sizes, "legend": None},
        "tooltip": tooltip(label=None, n=",~f", probability=".3~%"),
    }
    layers.append(layer("circle", place | colours | dots, data="bins", opacity=0.75))
    return chart(
        f"The fitted probability along {predictor.name}, over the observed shares in bins of the rows.",
        layers,
        {"curve": curve, "bins": bins},
        width=560,
        height=280,
        remark=profiles.labels_remark(model),
        top=profiles.top_of_scale(curve, bins),
    )


def _bin_sums(evidence: Evidence, predictor: Numeric) -> Floats | None:
    """For bins of equal width, a row of each label's count and then the sum of the predictor."""
    model = evidence.model
    count = len(model.labels)
    slider = predictor.slider
    if slider is None or slider.low == slider.high:
        return None

    def sums(values: Floats, labels: Integers, weights: Floats | None) -> Floats:
        known = np.isfinite(values)
        values = values[known]
        if predictor.time:
            values = values * DAY
        weights = np.ones(len(values)) if weights is None else weights[known]
        shares = (values - slider.low) / (slider.high - slider.low)
        places = (shares * _BINS).clip(0, _BINS - 1).astype(np.intp)
        cells = np.bincount(places * count + labels[known], weights, _BINS * count).reshape(_BINS, count)
        return np.column_stack([cells, np.bincount(places, weights * values, _BINS)])

    # The design matrix holds a plain predictor, even where the rows are streamed.
    if model.has_rows and model.equations.encoding.column_names[1:] == [predictor.name]:
        engine = model.training("The curve over its data").rows.engine
        column = np.array([1])
        centre = engine.design.centres[1]
        totals: Floats = engine.reduce(
            lambda block: sums(block.matrix.columns(column)[0] + centre, block.labels, block.weights)
        )
        return totals
    values = numbers_of(evidence.first_scores, predictor.name, predictor.time)
    if values is None:
        return None
    rows = next(iter(evidence.splits.values())).rows
    return sums(values, rows.labels, rows.weights)


def _joined(sums: Floats) -> Floats:
    """Join each bin to the next until it is too full to stand for any one row."""
    joined = [np.zeros(sums.shape[1])]
    for row in sums:
        joined[-1] += row
        if joined[-1][:-1].sum() >= _ROWS_A_BIN:
            joined.append(np.zeros(len(row)))
    if len(joined) > 1:
        remainder = joined.pop()
        joined[-1] += remainder
    return np.array(joined)


def _observed_shares(model: FittedModel, sums: Floats) -> pl.DataFrame:
    """Each reported label's share of each bin, with Wilson's interval, at the bin's mean."""
    sizes = sums[:, :-1].sum(axis=1)
    means = divide(sums[:, -1], sizes)
    tables = []
    for place, name in zip(model.family.reported_labels, profiles.curve_labels(model), strict=True):
        shares = divide(sums[:, place], sizes)
        lower, upper = wilson(shares, sizes, 0.95)
        columns = {"value": means, "n": sizes, "probability": shares, "lower": lower, "upper": upper}
        tables.append(pl.DataFrame(columns).with_columns(label=pl.lit(name)))
    return pl.concat(tables).filter(pl.col("n") > 0)

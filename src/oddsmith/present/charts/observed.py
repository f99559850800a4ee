"""The fitted curve of a model with one numeric predictor, over the labels' shares in bins of rows."""

import numpy as np
import polars as pl

from oddsmith.base.arrays import Floats, Integers
from oddsmith.decision.measures import divide
from oddsmith.decision.uncertainty.groups import cross_table, subject_groups
from oddsmith.decision.uncertainty.rates import effective_trials, wilson
from oddsmith.present.charts import profiles
from oddsmith.present.charts.predictors import (
    DAY,
    Numeric,
    Slider,
    count_predictors,
    numbers_of,
    predictors_of,
)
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
    bins = _observed_shares(evidence, predictor, sums).filter(pl.col("label").is_in(labels))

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
    """For bins of equal width, a row of each label's weight, the predictor's sum, and the count of rows."""
    model = evidence.model
    count = len(model.labels)
    is_survey = model.setup.design.is_survey
    slider = predictor.slider
    if slider is None or slider.low == slider.high:
        return None

    def sums(values: Floats, labels: Integers, weights: Floats | None) -> Floats:
        known = np.isfinite(values)
        values = values[known] * (DAY if predictor.time else 1)
        weights = np.ones(len(values)) if weights is None else weights[known]
        places = _places(values, slider)
        cells = np.bincount(places * count + labels[known], weights, _BINS * count).reshape(_BINS, count)
        # However large a sampling weight is, its row is one row.
        rows = np.bincount(places, weights > 0, _BINS) if is_survey else cells.sum(axis=1)
        return np.column_stack([cells, np.bincount(places, weights * values, _BINS), rows])

    # The design matrix holds a plain predictor, even where the rows are streamed.
    is_plain = model.equations.encoding.column_names[1:] == [predictor.name]
    if model.has_rows and is_plain and model.imputation is None:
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


def _places(values: Floats, slider: Slider) -> Integers:
    """Each value's bin of equal width."""
    shares = (values - slider.low) / (slider.high - slider.low)
    return (shares * _BINS).clip(0, _BINS - 1).astype(np.intp)


def _joined(rows: Floats) -> Integers:
    """Join each bin to the next until it has too many `rows` to stand for any one. Gives each its new bin."""
    codes = np.empty(len(rows), dtype=np.intp)
    full = 0
    held = 0.0
    for place, count in enumerate(rows):
        codes[place] = full
        held += count
        if held >= _ROWS_A_BIN:
            full += 1
            held = 0.0
    return codes.clip(max=max(full - 1, 0))


def _observed_shares(evidence: Evidence, predictor: Numeric, narrow_sums: Floats) -> pl.DataFrame:
    """Each reported label's share of each bin, with Wilson's interval, at the bin's mean."""
    model = evidence.model
    joined = _joined(narrow_sums[:, -1])
    sums = np.add.reduceat(narrow_sums, np.unique(joined, return_index=True)[1])
    sizes = sums[:, :-2].sum(axis=1)
    means = divide(sums[:, -2], sizes)
    tables = []
    for place, name in zip(model.family.reported_labels, profiles.curve_labels(model), strict=True):
        shares = divide(sums[:, place], sizes)
        trials = sizes
        if not evidence.rows_are_independent:
            trials = _effective_sizes(evidence, predictor, place, joined)
        lower, upper = wilson(shares, trials, 0.95)
        columns = {"value": means, "n": sizes, "probability": shares, "lower": lower, "upper": upper}
        tables.append(pl.DataFrame(columns).fill_nan(None).with_columns(label=pl.lit(name)))
    return pl.concat(tables).filter(pl.col("n") > 0)


def _effective_sizes(evidence: Evidence, predictor: Numeric, label: int, joined: Integers) -> Floats:
    """How many independent rows would give a label's share of each bin as precisely as the design does.

    They are NaN, so that no interval is drawn, unless each row is at hand with its cluster or its weight.
    """
    model = evidence.model
    count = int(joined[-1]) + 1
    unknown = np.full(count, np.nan)
    scores = model.scores(next(iter(evidence.splits.values())), label=model.labels[label])
    if scores.pooled or scores.is_independent or len(model.equations.encoding.groupings) > 1:
        return unknown
    values = numbers_of(scores, predictor.name, predictor.time)
    if values is None or predictor.slider is None:
        return unknown
    values = values[scores.kept] * (DAY if predictor.time else 1)
    known = np.isfinite(values)
    codes = np.full(len(values), count)  # One more bin takes the rows that lack the predictor.
    codes[known] = joined[_places(values[known], predictor.slider)]
    if scores.units is not None:
        return scores.units.trials(scores.is_event[scores.kept], codes, count + 1, 0.95)[:count]
    groups = subject_groups(scores)
    assert groups is not None
    events = cross_table(groups, codes, scores.event_weights, count + 1)
    return effective_trials(events, cross_table(groups, codes, scores.kept_weights, count + 1))[:count]

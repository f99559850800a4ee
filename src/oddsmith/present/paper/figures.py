"""A paper's figures: in black and grey, under the variables' labels, and drawn at print resolution."""

from collections.abc import Sequence

import polars as pl

from oddsmith.inference.effects.inputs import inputs_of
from oddsmith.present.charts import profiles
from oddsmith.present.charts.calibration import calibration, decision_curve
from oddsmith.present.charts.predictors import Numeric, predictors_of
from oddsmith.present.charts.style import by_split, chart, diagonal, layer, share
from oddsmith.present.charts.wrapping import wrapped
from oddsmith.present.paper.drawing import PANEL, panel
from oddsmith.present.paper.model_tables import SETS
from oddsmith.present.paper.parts import Figure
from oddsmith.present.paper.study import Study
from oddsmith.present.sections import Spec
from oddsmith.present.wording import sentences

_MOST_CURVES = 6
_ROC_POINTS = 400


def curves_figure(study: Study) -> Figure | None:
    """The probability along each number that isn't modelled by a straight line."""
    model = study.model
    encoding = model.equations.encoding
    inputs = inputs_of(encoding).values()
    numbers = [each for each in inputs if each.factor is None and each.numbers and each.binned is None]
    curved = [each.name for each in numbers if not each.is_linear]
    if not (curved and study.has_probabilities) or encoding.groups:
        return None
    predictors = predictors_of(model, study.evidence.first_scores)
    if any(each.start is None for each in predictors):
        return None
    drawn = [each for each in predictors if each.name in curved[:_MOST_CURVES] and isinstance(each, Numeric)]
    labels = profiles.leading_labels(model, predictors, drawn)
    tables = [profiles.curve_table(model, predictors, each, labels) for each in drawn]
    subject = study.outcome if model.event is None else study.event
    panels = []
    for each, table in zip(drawn, tables, strict=True):
        place = profiles.curve_axes(model, each)
        place["x"]["title"] = wrapped(study.label(each.name), PANEL + 40)
        place["y"]["title"] = "Predicted probability"
        layers = profiles.curve_layers(model, each, labels, place, profiles.has_band(model))
        description = f"The probability of {subject} against {study.label(each.name)}."
        top = profiles.top_of_scale(*tables)
        panels.append(
            panel(chart(description, layers, {"curve": table}, width=PANEL, height=PANEL * 0.8, top=top))
        )
    texts = [profiles.labels_remark(model)]
    if len(predictors) > 1:
        texts.append("The other predictors are held at their mean or commonest value.")
    if model.is_mixed:
        texts.append("Probabilities are averaged over the random effects.")
    if profiles.has_band(model):
        texts.append("Bands are pointwise 95% confidence intervals.")
    if undrawn := curved[_MOST_CURVES:]:
        texts.append(f"Not drawn: {study.names(undrawn)}.")
    explanation = sentences(*texts)
    return Figure(f"Predicted probability of {subject}", explanation, panels)


def performance_figure(study: Study) -> Figure | None:
    """The ROC curve and the calibration of a model with an event, in each set of rows at hand."""
    splits = study.drawn_scores
    if not splits:
        return None
    curves = [scores.roc(most=_ROC_POINTS).select("fpr", "recall") for scores in splits.values()]
    calibrated = calibration(splits)
    remark = calibrated["usermeta"]["remark"]
    limits = " with 95% confidence intervals"
    if calibrated["datasets"]["band"]:
        limits = " and smoothed (line), with a 95% confidence band"
    if study.draws_completed_tables:
        calibrated = _without_limits(calibrated)
        limits = " and smoothed (line)" if calibrated["datasets"]["smooth"] else ""
    if list(splits) != ["train"]:
        limits += f" for the {SETS[study.evidence.last].lower()}"
    square = {"width": PANEL, "height": PANEL}
    explanation = sentences(
        "Left, the receiver operating characteristic curve. Right, observed against predicted probability,",
        f"in groups of observations (points){limits}. The diagonals mark chance and perfect calibration.",
        remark,
        _imputation_remark(study),
    )
    if list(splits) == ["train"]:
        explanation += " Both are for the observations that were fitted, and so are optimistic."
    return Figure(
        "Discrimination and calibration",
        explanation,
        [panel(_roc(list(splits), curves)), panel(calibrated | square)],
    )


def decision_figure(study: Study) -> Figure | None:
    """The decision curve, on the rows that the fit knows least."""
    evidence = study.evidence
    if not study.drawn_scores:
        return None
    definition = decision_curve(study.drawn_scores[evidence.last])
    rows = (
        "the observations that were fitted"
        if evidence.last == "train"
        else f"the {SETS[evidence.last].lower()}"
    )
    explanation = sentences(
        f"Net benefit of acting on the model, on every observation or on none, in {rows}.",
        _imputation_remark(study),
    )
    return Figure(
        "Decision curve", explanation, [panel(definition | {"width": 1.5 * PANEL, "height": PANEL})]
    )


def _imputation_remark(study: Study) -> str:
    if not study.draws_completed_tables:
        return ""
    return "The imputed data sets were stacked, and weighted equally."


def _without_limits(definition: Spec) -> Spec:
    """The calibration chart without its band or its bins' intervals."""
    return definition | {"layer": [each for each in definition["layer"] if "y2" not in each["encoding"]]}


def _roc(names: Sequence[str], curves: Sequence[pl.DataFrame]) -> Spec:
    tables = [
        curve.with_row_index().with_columns(split=pl.lit(name))
        for name, curve in zip(names, curves, strict=True)
    ]
    x = share("fpr", "1 \N{MINUS SIGN} specificity")
    y = share("recall", "Sensitivity")
    line = {"x": x, "y": y, "order": {"field": "index"}} | by_split(names, "color", "strokeDash")
    layers = [diagonal(x, y), layer("line", line, strokeWidth=1.4)]
    description = "ROC curve: sensitivity against 1 minus specificity."
    return chart(description, layers, {"curves": pl.concat(tables)}, width=PANEL, height=PANEL)

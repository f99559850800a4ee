"""The report's panels about the model itself: its terms and its fit."""

from collections.abc import Iterator
from dataclasses import replace

import polars as pl

from oddsmith.base.words import amount, listed
from oddsmith.columns.levels import value_name
from oddsmith.inference.effects.inputs import inputs_of
from oddsmith.model.model import Model
from oddsmith.model.statistics import ratios_beside_tests
from oddsmith.model.training import Training
from oddsmith.present.cautions import hidden_terms
from oddsmith.present.charts import forest, profiles, terms
from oddsmith.present.charts.predictors import count_predictors, predictors_of
from oddsmith.present.charts.ranking import (
    by_importance,
    column_strengths,
    ranked_effects,
    strongest_coefficients,
    strongest_ratios,
)
from oddsmith.present.charts.stops import Stops
from oddsmith.present.evidence import Evidence
from oddsmith.present.numerals import (
    Format,
    decimals,
    grid_of,
    p_value,
    rate,
    ratio,
    shortened_apart,
    significant,
)
from oddsmith.present.ratios import reworded, round_steps
from oddsmith.present.report.panels import Panel
from oddsmith.present.report.quality import calibration_panel, intervals_panel
from oddsmith.present.sections import Grid
from oddsmith.present.wording import cut_to, title_of, whole_model_sentence

MOST_TABLE_ROWS = 200
_MOST_CURVES = 8
_MOST_HELD = 5_000  # Predictors that a curve can hold at their usual values.
_FORMATS: dict[str, Format] = {
    **dict.fromkeys(("estimate", "std_error", "importance"), significant),
    **dict.fromkeys(("term", "label", "contrast", "at"), value_name),
    "p_value": p_value,
    "df": amount,
    "statistic": lambda value: decimals(value, 2),
    "odds_ratio": ratio,
}


def model_panels(evidence: Evidence, stops: Stops | None) -> list[Panel]:
    model = evidence.model
    effects = ranked_effects(model)
    ratios = by_importance(model, ratios_beside_tests(model, round_steps(model)))
    fitted = _fitted_curve(evidence)
    panels = [fitted, _importance(model, effects), _forest(model, ratios)]
    if fitted is None:
        panels += _curves(evidence)
    panels += _penalty(model)
    fit = _fit(evidence)
    panels += [fit] if stops is None else [calibration_panel(stops), fit, intervals_panel(stops)]
    return [*filter(None, panels), *_tables(model, effects, ratios)]


def _fitted_curve(evidence: Evidence) -> Panel | None:
    if (curve := profiles.fitted_curve(evidence)) is None:
        return None
    band = ", with its 95% band" * profiles.has_band(evidence.model)
    caption = f"The line is the model{band}. Each dot is a bin of rows, sized by their number."
    return Panel("The fitted curve", caption, curve, wide=True)


def _curves(evidence: Evidence) -> list[Panel]:
    """A curve for each number in which the logit isn't a straight line, strongest first."""
    model = evidence.model
    inputs = inputs_of(model.equations.encoding).values()
    curved = [each.name for each in inputs if each.factor is None and each.numbers and not each.is_linear]
    if not curved or count_predictors(model) > _MOST_HELD:
        return []
    predictors = {each.name: each for each in predictors_of(model, evidence.first_scores)}
    if any(each.start is None for each in predictors.values()):
        return []
    strengths = column_strengths(model)
    curved.sort(key=lambda name: -strengths[name])
    caption = "Its odds ratio depends on where a step starts. This is the probability"
    caption += ", with its 95% band" * profiles.has_band(model)
    caption += ", where the other predictors are at their usual values" * (len(predictors) > 1) + "."
    panels = [
        Panel(
            f"The curve of {name}",
            caption,
            profiles.profile(model, list(predictors.values()), predictors[name]),
        )
        for name in curved[:_MOST_CURVES]
    ]
    if weaker := curved[_MOST_CURVES:]:
        panels[-1] = replace(panels[-1], caption=f"{caption} Weaker curves aren't drawn: {listed(weaker)}.")
    return panels


def _importance(model: Model, effects: pl.DataFrame) -> Panel | None:
    if effects["size"].count() < 2:
        return None
    caption = "How far each term moves the predictions, as a standard deviation of the logit."
    if effects["statistic"].count():
        caption = "How much worse the fit is without each term. Pale ones could be chance (p\xa0≥\xa00.05)."
    return Panel("What matters most", f"{caption} {hidden_terms(model)}", terms.importance(effects))


def _forest(model: Model, ratios: pl.DataFrame) -> Panel | None:
    if not (count := ratios["odds_ratio"].count()):
        return None
    odds = forest.odds_of(model)
    caption = f"What one change does to the odds of {odds}, all else being equal: above 1 raises them."
    caption += " Lines are 95% intervals; grey ones include 1." * bool(ratios["lower"].count())
    # Of a group's members, a few are enough to give the size of the effects.
    most = (
        12 if ratios["variable"].n_unique() == 1 and model.equations.encoding.groups else forest.MOST_RATIOS
    )
    return Panel("Odds ratios", caption, forest.forest_plot(model, ratios, most), wide=count == 1)


def _penalty(model: Model) -> Iterator[Panel]:
    if model.penalty is None or not model.penalty.strength:
        return
    strength = f"The dashed line marks the one in use ({significant(model.penalty.strength)})."
    if isinstance(model.source, Training) and model.equations.encoding.terms:
        caption = f"The largest estimates at each strength. {strength}"
        yield Panel("The penalty's path", caption, terms.path(model))
    if model.source.trials:
        caption = f"The cross-validated loss at each strength; lower is better. {strength}"
        yield Panel("Choosing the strength", caption, terms.cross_validation(model))


def _fit(evidence: Evidence) -> Panel:
    measures = evidence.measures
    rows = []
    for name in measures.columns[1:]:
        form = amount if name in ("n", "unscored") else rate if "misclassification" in name else decimals
        if name != "unscored" or measures[name].sum():
            rows.append([title_of(name), *map(form, measures[name])])
    grid = Grid(["", *map(title_of, measures["split"])], rows, "<" + ">" * len(measures))
    caption = "Training rows flatter the model. Misclassification is by the most probable label. "
    return Panel(
        "Fit", caption + whole_model_sentence(evidence.model.whole_model(), "AICc", "BIC"), table=grid
    )


def _tables(model: Model, effects: pl.DataFrame, ratios: pl.DataFrame) -> Iterator[Panel]:
    coefficients = model.coefficients()
    profile = ", with profile-likelihood intervals" * (model.interval == "profile")
    caption = (
        f"On the scale of the logit{profile}. {cut_to(MOST_TABLE_ROWS, len(coefficients), 'coefficient')}"
    )
    table = _grid(strongest_coefficients(model, coefficients, MOST_TABLE_ROWS))
    yield Panel("Coefficients", caption, table=table, wide=True)
    if len(effects):
        caption = "Each term against the model without it. " if effects["statistic"].count() else ""
        caption += cut_to(MOST_TABLE_ROWS, len(effects), "term")
        table = _grid(effects.drop("size").head(MOST_TABLE_ROWS))
        yield Panel("Table of terms", caption, table=table, wide=True, folded=True)
    if len(ratios):
        strongest = strongest_ratios(ratios, MOST_TABLE_ROWS)
        contrasts = pl.Series([each["contrast"] for each in reworded(strongest, model)])
        table = _grid(strongest.with_columns(contrast=contrasts).drop("variable", "strength"), ratio)
        caption = cut_to(MOST_TABLE_ROWS, len(ratios), "odds ratio")
        yield Panel("Table of odds ratios", caption, table=table, wide=True, folded=True)


def _grid(table: pl.DataFrame, limits: Format = significant) -> Grid:
    table = table.rename({"level": "label"}, strict=False)
    grid = grid_of(table, formats=_FORMATS | {"lower": limits, "upper": limits})
    columns = map(shortened_apart, zip(*grid.rows, strict=True))
    return replace(grid, header=list(map(title_of, grid.header)), rows=list(zip(*columns, strict=True)))

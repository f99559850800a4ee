"""The report's panels about the model itself: its terms and its fit."""

from collections.abc import Iterator

import polars as pl

from oddsmith.base.frozen import replace
from oddsmith.base.words import amount, counted
from oddsmith.data.levels import value_name
from oddsmith.model.model import Model
from oddsmith.model.training import Training
from oddsmith.present.cautions import hidden_terms
from oddsmith.present.charts import profiles, terms
from oddsmith.present.charts.stops import Stops
from oddsmith.present.evidence import Evidence
from oddsmith.present.numerals import Format, decimals, grid_of, p_value, rate, ratio, shortened, significant
from oddsmith.present.ratios import strongest
from oddsmith.present.report.panels import Panel
from oddsmith.present.report.quality import calibration_panel, intervals_panel
from oddsmith.present.sections import Grid
from oddsmith.present.wording import label_text, title_of, whole_model_sentence

MOST_TABLE_ROWS = 200
_FORMATS: dict[str, Format] = {
    **dict.fromkeys(("estimate", "std_error", "lower", "upper", "importance"), significant),
    **dict.fromkeys(("term", "level", "contrast", "at"), lambda value: shortened(value_name(value), 80)),
    "p_value": p_value,
    "df": amount,
    "statistic": lambda value: decimals(value, 2),
    "odds_ratio": ratio,
}


def model_panels(evidence: Evidence, stops: Stops | None) -> list[Panel]:
    model = evidence.model
    effects, ratios = terms.ranked_effects(model), terms.ranked_ratios(model)
    panels = [_curve(evidence), _importance(model, effects), _forest(model, ratios), *_penalty(model)]
    fit = _fit(evidence)
    panels += [fit] if stops is None else [calibration_panel(stops), fit, intervals_panel(stops)]
    return [*filter(None, panels), *_tables(model, effects, ratios)]


def _curve(evidence: Evidence) -> Panel | None:
    caption = "The line is the model. Each dot is a bin of rows, sized by their number, with its interval."
    curve = profiles.fitted_curve(evidence)
    return None if curve is None else Panel("The fitted curve", caption, curve, wide=True)


def _of(shown: int, count: int, noun: str) -> str:
    return f" These are the strongest {shown:,} of {counted(count, noun)}." * (count > shown)


def _importance(model: Model, effects: pl.DataFrame) -> Panel | None:
    if effects["size"].count() < 2:
        return None
    caption = "How far each term moves the predictions, as a standard deviation of the logit."
    if effects["statistic"].count():
        caption = "How much worse the fit is without each term. Pale ones could be chance (p ≥ 0.05)."
    caption += _of(terms.MOST_TERMS, len(effects), "term")
    return Panel("What matters most", f"{caption} {hidden_terms(model)}", terms.importance(effects))


def _forest(model: Model, ratios: pl.DataFrame) -> Panel | None:
    if not (count := ratios["odds_ratio"].count()):
        return None
    names = list(map(label_text, model.labels))
    odds = {"binary": names[-1], "ordinal": "a higher label", "multinomial": f"each label against {names[0]}"}
    caption = (
        f"What one change does to the odds of {odds[model.kind]}, all else being equal: above 1 raises them."
    )
    caption += " Lines are 95% intervals; grey ones include 1." * bool(ratios["lower"].count())
    # Of a group's members, a few are enough to give the size of the effects.
    most = 12 if ratios["variable"].n_unique() == 1 and model.equations.encoding.groups else terms.MOST_RATIOS
    caption += _of(most, count, "change")
    return Panel("Odds ratios", caption, terms.odds_ratios(model, ratios, most), wide=count == 1)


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
    caption = f"On the scale of the logit{profile}." + _of(MOST_TABLE_ROWS, len(coefficients), "coefficient")
    yield Panel("Coefficients", caption, table=_grid(strongest(coefficients, MOST_TABLE_ROWS)), wide=True)
    if len(effects):
        caption = "Each term against the model without it." if effects["statistic"].count() else ""
        table = _grid(effects.drop("size").head(MOST_TABLE_ROWS))
        caption += _of(MOST_TABLE_ROWS, len(effects), "term")
        yield Panel("Table of terms", caption, table=table, wide=True, folded=True)
    if len(ratios):
        table = _grid(strongest(ratios.drop("variable"), MOST_TABLE_ROWS))
        caption = _of(MOST_TABLE_ROWS, len(ratios), "change")
        yield Panel("Table of odds ratios", caption, table=table, wide=True, folded=True)


def _grid(table: pl.DataFrame) -> Grid:
    grid = grid_of(table, formats=_FORMATS)
    return replace(grid, header=list(map(title_of, grid.header)))

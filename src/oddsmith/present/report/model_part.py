"""The report's panels about the model itself: its terms, fit and pictures."""

from collections.abc import Iterator, Mapping
from typing import Any

import polars as pl

from oddsmith.base.words import amount, counted
from oddsmith.data.levels import value_name
from oddsmith.model.model import Model
from oddsmith.model.training import Training
from oddsmith.present import numerals
from oddsmith.present.charts import profiles, terms
from oddsmith.present.charts.pictures import MOST_PICTURES, Images
from oddsmith.present.charts.subject import Subject
from oddsmith.present.numerals import decimals, p_value, rate, ratio, shortened, significant
from oddsmith.present.report.panels import Panel, rows_title, split_title
from oddsmith.present.report.quality import calibration_panel, intervals_panel, measure_title
from oddsmith.present.sections import Grid
from oddsmith.present.summary_scores import label_text

MOST_TABLE_ROWS = 200
_FORMATS: dict[str, numerals.Format] = {
    "p_value": p_value,
    "df": amount,
    "statistic": lambda value: decimals(value, 2),
    "odds_ratio": ratio,
}
_HEADINGS = {
    "std_error": "Std. error",
    "df": "df",
    "p_value": "p-value",
    "lower": "Lower 95%",
    "upper": "Upper 95%",
}


def model_panels(subject: Subject) -> list[Panel]:
    model = subject.model
    effects, panels = terms.ranked_effects(model), []
    if curve := profiles.fitted_curve(subject):
        caption = (
            "The line is the model. Each dot is a bin of rows, sized by their number, with its interval."
        )
        panels.append(Panel("The fitted curve", caption, curve, wide=True))
    ratios = terms.by_importance(model.odds_ratios(terms.round_steps(model)), effects)
    quality: list[Panel | None] = [_fit(subject)]
    if model.kind == "binary" and subject.splits:
        quality = [calibration_panel(subject.stops.splits), *quality, intervals_panel(subject.stops)]
    return [
        *panels,
        *filter(None, [_importance(effects), _forest(model, ratios), *_penalty(model), *quality]),
        *_tables(model, effects, ratios),
    ]


def _of(shown: int, count: int, noun: str) -> str:
    return f" These are the strongest {shown:,} of {counted(count, noun)}." * (count > shown)


def _importance(effects: pl.DataFrame) -> Panel | None:
    if effects["size"].count() < 2:
        return None
    caption = "How far each term moves the predictions, as a standard deviation of the logit."
    if effects["statistic"].count():
        caption = "How much worse the fit is without each term. Pale ones could be chance (p ≥ 0.05)."
    caption += _of(terms.MOST_TERMS, len(effects), "term")
    return Panel("What matters most", caption, terms.importance(effects))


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
    return Panel("Odds ratios", caption, terms.odds_ratios(ratios, most), wide=count == 1)


def _penalty(model: Model) -> Iterator[Panel]:
    if model.penalty is None or not model.penalty.strength:
        return
    strength = f"The dashed line marks the one in use ({significant(model.penalty.strength)})."
    if isinstance(model.source, Training) and model.equations.encoding.terms:
        yield Panel(
            "The penalty's path",
            f"The largest estimates at each strength. {strength}",
            terms.path(model),
        )
    if model.source.trials:
        caption = f"The cross-validated loss at each strength; lower is better. {strength}"
        yield Panel("Choosing the strength", caption, terms.cross_validation(model))


def _fit(subject: Subject) -> Panel:
    model = subject.model
    parts = subject.measures.to_dicts()

    def line(name: str) -> list[str]:
        form = amount if name in ("n", "unscored") else rate if "misclassification" in name else decimals
        title = {"n": "Rows", "unscored": "Rows without a score"}.get(name) or measure_title(name)
        return [title, *(numerals.UNDEFINED if part[name] is None else form(part[name]) for part in parts)]

    names = [
        name for name in parts[0] if name != "split" and (name != "unscored" or any(p[name] for p in parts))
    ]
    grid = Grid(
        ["", *(split_title(part["split"]) for part in parts)], list(map(line, names)), "<" + ">" * len(parts)
    )
    caption = "Training rows flatter the model. Misclassification is by the most probable label. "
    return Panel("Fit", caption + _whole_model(model.whole_model().row(0, named=True)), table=grid)


def _whole_model(whole: Mapping[str, Any]) -> str:
    parts = [f"log-likelihood {decimals(whole['log_likelihood'], 1)}"]
    if whole["statistic"] is not None:
        parts.append(
            f"χ² {decimals(whole['statistic'], 1)} on {whole['df']:,} df (p {p_value(whole['p_value'])})"
        )
    parts += [
        f"{title} {decimals(whole[name], 1)}"
        for name, title in (("aicc", "AICc"), ("bic", "BIC"))
        if whole[name]
    ]
    return f"Whole model: {', '.join(parts)}."


def _tables(model: Model, effects: pl.DataFrame, ratios: pl.DataFrame) -> Iterator[Panel]:
    coefficients = model.coefficients()
    profile = ", with profile-likelihood intervals" * (model.interval == "profile")
    strongest = terms.strongest(coefficients, pl.col("estimate"), MOST_TABLE_ROWS)
    caption = f"On the scale of the logit{profile}." + _of(MOST_TABLE_ROWS, len(coefficients), "coefficient")
    yield Panel("Coefficients", caption, table=_grid(strongest), wide=True)
    if len(effects):
        caption = "Each term against the model without it." if effects["statistic"].count() else ""
        table = _grid(effects.drop("size").head(MOST_TABLE_ROWS))
        caption += _of(MOST_TABLE_ROWS, len(effects), "term")
        yield Panel("Table of terms", caption, table=table, wide=True, folded=True)
    if len(ratios):
        strongest = terms.strongest(ratios.drop("variable"), pl.col("odds_ratio").log(), MOST_TABLE_ROWS)
        caption = _of(MOST_TABLE_ROWS, len(ratios), "change")
        yield Panel("Table of odds ratios", caption, table=_grid(strongest), wide=True, folded=True)


def _text(value: Any) -> str:
    return shortened(value_name(value), 80)


def _grid(table: pl.DataFrame) -> Grid:
    """Columns that are all null are left out."""
    columns = [series for series in table.get_columns() if series.count()]
    texts = []
    for series in columns:
        is_text = series.name == "level" or not series.dtype.is_numeric()
        form = _text if is_text else _FORMATS.get(series.name, significant)
        texts.append([numerals.UNDEFINED if value is None else form(value) for value in series])
    header = [_HEADINGS.get(series.name) or measure_title(series.name) for series in columns]
    align = "".join(
        ">" if series.dtype.is_numeric() and series.name != "level" else "<" for series in columns
    )
    return Grid(header, list(zip(*texts, strict=True)), align)


def image_panels(subject: Subject, rows: bool) -> list[Panel]:
    if (images := Images.of(subject)) is None:
        return []
    model, used, largest = subject.model, images.used, significant(images.largest_weight, 2)
    pixels = f"The model uses all {used.size:,} pixels."
    if not used.all():
        pixels = f"The model uses {used.sum():,} of the {used.size:,} pixels, marked in orange."
    towards = "the label named" if model.kind != "ordinal" else "a higher label"
    weights = f"High values in orange pixels speak for {towards}; in blue ones, against."
    more = f" Only the first {MOST_PICTURES} labels are shown." * (len(model.labels) > MOST_PICTURES)
    wide = len(model.labels) > 3
    panels = [
        Panel("The pixels used", pixels + more, pictures=images.mean_images(), wide=wide),
        Panel(
            "The weight map",
            weights,
            pictures=images.weight_maps(),
            scale=(f"-{largest}", largest),
            wide=wide,
        ),
    ]
    if rows and subject.splits:
        split, scored = list(subject.splits.items())[-1]
        caption = (
            f"The errors that the model was surest of, on {rows_title(split, subject.is_fitted(split))}."
        )
        panels.append(Panel("Most confidently wrong", caption, pictures=images.most_wrong(scored), wide=True))
    return [panel for panel in panels if panel.pictures]

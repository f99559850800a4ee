"""The findings about a model that are charts or pictures, each with the sentences that explain it."""

import polars as pl

from oddsmith.base.words import listed
from oddsmith.estimators.abilities import Ability
from oddsmith.inference.effects.inputs import inputs_of
from oddsmith.model.fitted import FittedModel
from oddsmith.present.changes import Changes
from oddsmith.present.charts import profiles, terms
from oddsmith.present.charts.effects import forest
from oddsmith.present.charts.effects.bins import evidence_bars
from oddsmith.present.charts.observed import fitted_curve
from oddsmith.present.charts.pictures import ImageGroup
from oddsmith.present.charts.predictors import count_predictors, predictors_of
from oddsmith.present.evidence import Evidence
from oddsmith.present.families import display_of
from oddsmith.present.findings.cautions import hidden_terms
from oddsmith.present.findings.scorecard import FEWEST_SHOWN, term_tables
from oddsmith.present.findings.terms import term_size_meaning
from oddsmith.present.numerals import significant
from oddsmith.present.ranking import column_strengths
from oddsmith.present.sections import Gallery, Plot, Section
from oddsmith.present.wording import cut_to

_MOST_CURVES = 8
_MOST_BINNED_TERMS = 5
_MOST_HELD = 5_000  # Predictors that a curve can hold at their usual values.
_ENOUGH_MEMBERS = 12  # Of a group's members, a few give the size of the effects.


def _band(model: FittedModel) -> str:
    """What follows "the model" or "the probability" in a curve's caption."""
    groups = " for a new group" if model.is_mixed else ""
    return groups + (", with its 95% band" if profiles.has_band(model) else "")


def fitted_curve_section(evidence: Evidence) -> Section | None:
    """The curve of a model with one numeric predictor, over its rows."""
    curve = fitted_curve(evidence)
    if curve is None:
        return None
    caption = (
        f"The line is the model{_band(evidence.model)}. Each dot is a bin of rows, sized by their number."
    )
    return Section("The fitted curve", [caption, Plot(curve)], wide=True)


def curve_sections(evidence: Evidence) -> list[Section]:
    """A curve for each number in which the linear predictor isn't a straight line, strongest first."""
    model = evidence.model
    inputs = inputs_of(model.equations.encoding).values()
    curved = [each.name for each in inputs if each.factor is None and each.numbers and not each.is_linear]
    curved = [
        name
        for name in curved
        if model.equations.encoding.variable(name) not in model.equations.encoding.binned
    ]
    if not curved or count_predictors(model) > _MOST_HELD:
        return []
    predictors = {each.name: each for each in predictors_of(model, evidence.first_scores)}
    if any(each.start is None for each in predictors.values()):
        return []
    strengths = column_strengths(model)
    curved.sort(key=lambda name: -strengths[name])
    drawn = curved[:_MOST_CURVES]
    weaker = curved[_MOST_CURVES:]
    caption = f"What a step does depends on where it starts. This is the probability{_band(model)}"
    if len(predictors) > 1:
        caption += ", where the other predictors are at their usual values"
    sections = []
    for name in drawn:
        remark = ""
        if weaker and name == drawn[-1]:
            remark = f"Weaker curves aren't drawn: {listed(weaker)}."
        curve = profiles.profile(model, list(predictors.values()), predictors[name])
        sections.append(Section(f"The curve of {name}", [f"{caption}.", remark, Plot(curve)]))
    return sections


def importance_section(model: FittedModel, effects: pl.DataFrame) -> Section | None:
    """A bar for each term of `ranked_effects`, if there are several to compare."""
    if effects["size"].count() < 2:
        return None
    pale = "Pale ones could be chance (p\xa0≥\xa00.05)." if effects["statistic"].count() else ""
    plot = Plot(terms.importance(model, effects))
    return Section("What matters most", [term_size_meaning(model), pale, hidden_terms(model), plot])


def evidence_section(model: FittedModel) -> Section | None:
    """The weights of evidence in the most informative of the binned terms."""
    tables = term_tables(model)
    if not tables:
        return None
    bins = pl.concat(tables[:_MOST_BINNED_TERMS]).filter(
        pl.col("woe").is_not_null(), pl.col("count") >= FEWEST_SHOWN
    )
    caption = "Bars to the left mark the bins with more than their share of events."
    points = "The figures are points." if model.equations.encoding.points else ""
    plot = Plot(evidence_bars(bins, cut_to(_MOST_BINNED_TERMS, len(tables), "term")))
    return Section("The evidence in each bin", [caption, points, plot])


def forest_section(changes: Changes) -> Section | None:
    """The forest plot of odds ratios or marginal effects, which are in order of importance."""
    table = changes.table
    count = table[changes.column].count()
    if not count:
        return None
    intervals = ""
    if table["lower"].count():
        intervals = f"Lines are 95% intervals; grey ones include {changes.neutral:g}."
    is_one_group = table["variable"].n_unique() == 1 and changes.model.equations.encoding.groups
    most = _ENOUGH_MEMBERS if is_one_group else forest.MOST_CHANGES
    plot = Plot(forest.forest_plot(changes, most))
    return Section(f"{changes.noun.capitalize()}s", [changes.meaning, intervals, plot], wide=count == 1)


def penalty_sections(model: FittedModel) -> list[Section]:
    """A penalised model's path, and the cross-validation that chose its strength."""
    if model.penalty is None or not model.penalty.strength:
        return []
    in_use = f"The dashed line marks the one in use ({significant(model.penalty.strength)})."
    sections = []
    if model.abilities.has(Ability.PENALTY_PATH) and model.has_rows and model.equations.encoding.terms:
        caption = "The largest estimates at each strength."
        sections.append(Section("The penalty's path", [caption, in_use, Plot(terms.path(model))]))
    if model.results.trials:
        caption = "The cross-validated loss at each strength; lower is better."
        plot = Plot(terms.cross_validation(model))
        sections.append(Section("Choosing the strength", [caption, in_use, plot]))
    return sections


def image_sections(evidence: Evidence, with_rows: bool) -> list[Section]:
    """For a model on images: the pixels that it uses, their weights and, `with_rows`, its worst errors."""
    images = ImageGroup.of(evidence)
    if images is None:
        return []
    model = evidence.model
    wide = len(model.labels) > 3
    sections = []
    if means := images.mean_images():
        used = images.used
        caption = f"The model uses all {used.size:,} pixels."
        if not used.all():
            caption = f"The model uses {used.sum():,} of the {used.size:,} pixels, marked in orange."
        sections.append(Section("The pixels used", [caption, images.remark, Gallery(means)], wide=wide))
    caption = f"High values in orange pixels speak for {display_of(model).favoured}; in blue ones, against."
    maps = Gallery(images.weight_maps(), scale=significant(images.largest_weight, 2))
    sections.append(Section("The weight map", [caption, images.weights_remark, maps], wide=wide))
    scored = evidence.splits.get(evidence.last)
    if with_rows and scored is not None and (wrong := images.most_wrong(scored)):
        caption = (
            f"The errors that the model was surest of, on {evidence.last_rows_title}. Rows count from 0."
        )
        sections.append(Section("Most confidently wrong", [caption, Gallery(wrong)], wide=True))
    return sections

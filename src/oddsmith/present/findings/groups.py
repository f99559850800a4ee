"""A mixed model's groups: how many there are, how much they differ, and whether scored ones are new."""

from collections.abc import Sequence

from oddsmith.base.words import counted, listed
from oddsmith.estimators.mixed.record import VarianceEstimate
from oddsmith.model.fitted import FittedModel
from oddsmith.present.charts.effects.caterpillar import caterpillar
from oddsmith.present.evidence import Evidence
from oddsmith.present.families import grouping_names
from oddsmith.present.group_effects import MOST_NAMED, GroupEffect, group_effects_of
from oddsmith.present.numerals import between, decimals, rate, ratio, shortened_apart
from oddsmith.present.sections import Content, Fact, Grid, Plot, Section
from oddsmith.present.wording import rows_title, sentences, size_range

_MOST_CHARTS = 6
_EXTREMES = 3


def group_facts(model: FittedModel) -> list[Fact]:
    """How many groups each factor has, and how large they are. There is no such fact unless it is mixed."""
    sizes = {
        effect.grouping: effect.effects.weights[effect.effects.is_fitted]
        for effect in group_effects_of(model)
    }
    parts = []
    for name, rows in zip(grouping_names(model), sizes.values(), strict=True):
        parts.append(f"{len(rows):,} by {name}, of {size_range(rows.min(), rows.max())} each")
    return [Fact("Groups", "; ".join(parts))] if parts else []


def variance_sections(model: FittedModel) -> list[Section]:
    """The section on a mixed model's standard deviations and correlations, or none for another model."""
    effects = group_effects_of(model)
    if not effects:
        return []
    estimates = model.results.variances
    nouns = {(effect.grouping, effect.term): effect.noun for effect in effects}
    groupings = list(dict.fromkeys(effect.grouping for effect in effects))
    lines = []
    for grouping, name in zip(groupings, shortened_apart(groupings, 30), strict=True):
        own = [each for each in estimates if each.group == grouping]
        for place, each in enumerate(own):
            lines.append(["" if place else name, _measure_name(each, nouns), *_figures(each)])
    meaning = f"A standard deviation is how far groups lie from a typical one, in the {effects[0].scale}."
    if any(each.kind == "intraclass" for each in estimates):
        meaning += (
            " The intraclass correlation is the share of the unexplained variance, on that scale, that lies "
            "between the groups."
        )
    if any(each.effects.term.intercept and not each.is_intercept for each in effects):
        meaning += " An intercept is taken where the slopes' columns are 0."
    grid = Grid(["Groups", "Measure", "Estimate", "95% interval"], lines, "<<><", keys=2, elastic=1)
    contents: list[Content] = [grid, sentences(meaning, _interval_remark(estimates)), _zero_remark(effects)]
    return [Section("How much the groups differ", contents)]


def _measure_name(estimate: VarianceEstimate, nouns: dict[tuple[str, str], str]) -> str:
    if estimate.kind == "intraclass":
        return "Intraclass correlation"
    noun = nouns[estimate.group, estimate.term]
    if estimate.other is None:
        return f"Std. dev. of the {noun}"
    return f"Correlation of the {noun} and the {nouns[estimate.group, estimate.other]}"


def _figures(estimate: VarianceEstimate) -> list[str]:
    """A slope's standard deviation is in its column's units, so like a ratio it may be of any size."""
    form = ratio if estimate.kind == "std_dev" else decimals
    return [form(estimate.estimate), between(estimate.lower, estimate.upper, form)]


def _interval_remark(estimates: Sequence[VarianceEstimate]) -> str:
    methods = {each.method for each in estimates if between(each.lower, each.upper, decimals)}
    if methods == {"profile"}:
        return "The intervals are by profile likelihood."
    if methods == {"wald"}:
        return "The intervals are Wald's."
    return "Some intervals are by profile likelihood, and the others are Wald's." if methods else ""


def _zero_remark(effects: Sequence[GroupEffect]) -> str:
    if not any(effect.is_zero for effect in effects):
        return ""
    return "A standard deviation of 0 is a result: those groups differ no more than chance explains."


def group_effect_sections(model: FittedModel, with_rows: bool) -> list[Section]:
    """A caterpillar plot for each effect that varies. Small groups are named only `with_rows`."""
    effects = [effect for effect in group_effects_of(model) if not effect.is_zero]
    sections = []
    for effect in effects[:_MOST_CHARTS]:
        with_names = with_rows or effect.has_few_large_groups
        caption = "Lines are 95% intervals; grey ones include 0. Small groups are pulled towards 0."
        naming = _extremes(effect) if with_names else "The groups aren't named, since they may be people."
        undrawn = ""
        if len(effects) > _MOST_CHARTS and effect is effects[_MOST_CHARTS - 1]:
            undrawn = f"Not drawn: {counted(len(effects) - _MOST_CHARTS, 'more effect')}."
        plot = Plot(caterpillar(effect, with_names=with_names))
        sections.append(Section(effect.title, [caption, naming, undrawn, plot]))
    return sections


def _extremes(effect: GroupEffect) -> str:
    """The groups at either end, where there are too many for the chart to name."""
    names = effect.ranked(with_names=True)["group"]
    if len(names) <= MOST_NAMED:
        return ""
    highest = listed(names.head(_EXTREMES).to_list())
    lowest = listed(names.reverse().head(_EXTREMES).to_list())
    return f"The highest are {highest}; the lowest are {lowest}."


def scored_groups_text(evidence: Evidence, split: str) -> str:
    """For a mixed model, whether a split is of groups that the fit knew, or of new ones."""
    model = evidence.model
    if not model.is_mixed:
        return ""
    if split == "train":
        return "Each fitted row is scored with its own group's effect, so expect less for a new group."
    names = dict(
        zip((each.name for each in model.equations.encoding.groupings), grouping_names(model), strict=True)
    )
    parts = [_newness(names[name], share) for name, share in evidence.new_group_shares(split).items()]
    if not parts:
        return ""
    return (
        f"In {rows_title(split, fitted=False)}, {listed(parts)}. "
        "A known group is scored with its own effect, and a new one by the average over groups."
    )


def _newness(name: str, share: float) -> str:
    if share == 1:
        return f"every {name} is new"
    if share == 0:
        return f"every {name} is known from the fit"
    return f"{rate(share)} are of a new {name}"

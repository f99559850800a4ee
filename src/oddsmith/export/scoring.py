"""The graph that every export is written from: linear predictors, probabilities and the decision."""

from oddsmith.base.graph import ScoringGraph
from oddsmith.base.version import __version__
from oddsmith.base.words import listed
from oddsmith.estimators.abilities import Ability
from oddsmith.export.linear_predictors import LinearPredictorGraph
from oddsmith.model.fitted import FittedModel
from oddsmith.model.predicting import reason_finder

_ABOUT_REASONS = (
    "The reasons are the columns that push a row furthest towards the event, against the average training "
    "row. Null follows the last that pushes it that way."
)


def scoring_graph(
    model: FittedModel, flat: bool = False, with_log_odds: bool = False, reasons: int | None = None
) -> ScoringGraph:
    """The outputs are the columns of `predict`, less `problem`.

    `flat` reads a group's members from separate columns. `with_log_odds`, for a model with an event, adds
    the output `log_odds`: the score that thresholds are set on, before any recalibration.
    """
    model.abilities.require(Ability.PROBABILITIES, "An export")
    family = model.family
    # A lone equation's steps need no name to tell them apart.
    names = model.equations.label_names[1:] if len(family.layout) > 1 else [""]
    graph = LinearPredictorGraph(model.equations, flat)
    linear_predictors = graph.nodes(names)
    outputs = model.policy.output_nodes(linear_predictors)
    if model.equations.encoding.points is not None:
        outputs["points"] = graph.points
    about = [*_about_groups(model), *model.policy.description()]
    if (finder := reason_finder(model, reasons)) is not None:
        outputs |= graph.reason_nodes(finder, *linear_predictors)
        about.append(_ABOUT_REASONS)
    if with_log_odds:
        (linear_predictor,) = linear_predictors
        outputs["log_odds"] = family.link.log_odds_node(linear_predictor)

    kind = family.kind if family.link.is_logit else f"{family.kind} {family.link.name}"
    heading = f"Model: {model.formula[:300]} ({kind}, by {model.method}; oddsmith {__version__})"
    return ScoringGraph(outputs, (heading, *about))


def _about_groups(model: FittedModel) -> list[str]:
    random = model.equations.random
    if random is None:
        return []
    names = dict.fromkeys(each.term.grouping.name for each in random.terms if each.is_fitted.any())
    if not names:
        return ["Every row gets the probability averaged over the population of groups."]
    return [
        f"A known {listed(list(names), joiner='or')} adds its own effect, so this file lists them all. One "
        "that is new, missing or spelt differently gets the probability averaged over their population."
    ]

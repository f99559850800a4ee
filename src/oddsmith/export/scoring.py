"""The graph that every export is written from: linear predictors, probabilities and the decision."""

from oddsmith.base.graph import ScoringGraph
from oddsmith.base.version import __version__
from oddsmith.export.linear_predictors import LinearPredictorGraph
from oddsmith.model.fitted import FittedModel


def scoring_graph(model: FittedModel, flat: bool = False) -> ScoringGraph:
    """The outputs are the columns of `predict`, less `problem`. `flat` reads groups from flat columns."""
    family = model.family
    names = model.equations.label_names[1:] if len(family.layout) > 1 else [""]
    linear_predictors = LinearPredictorGraph(model.equations, flat).nodes(names)
    kind = family.kind if family.link.is_logit else f"{family.kind} {family.link.name}"
    heading = f"Model: {model.formula[:300]} ({kind}, by {model.method}; oddsmith {__version__})"
    return ScoringGraph(model.policy.output_nodes(linear_predictors), (heading, *model.policy.description()))

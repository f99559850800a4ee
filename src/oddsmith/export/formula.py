"""The whole scoring formula of a model: its logits, then its probabilities and its decision."""

import math
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from oddsmith.base.graph import Formula, Node, apply, as_node, case, combine, pick, search
from oddsmith.base.version import __version__
from oddsmith.columns.levels import value_name
from oddsmith.decision.recalibration import Recalibration
from oddsmith.decision.rules.choice import ALARM, NO_ALARM, REVIEW
from oddsmith.decision.thresholds import SLACK
from oddsmith.export.logits import Logits
from oddsmith.model.deciding import Policy

if TYPE_CHECKING:
    from oddsmith.model.fitted import FittedModel


def describe(model: "FittedModel", flat: bool = False) -> Formula:
    """The outputs are the columns of `predict`, less `problem`. `flat` reads groups from flat columns."""
    policy, names = model.policy, [value_name(label) for label in model.labels]
    logits = Logits(model.equations, flat).nodes([""] if model.kind == "binary" else names[1:])
    by_label = {}
    if model.kind == "binary":
        probability, place = _recalibrated(logits[0], policy.recalibration), _verdict(logits[0], policy)
    else:
        each = _ordinal(logits, names) if model.kind == "ordinal" else _multinomial(logits, names)
        each = [node.named(f"probability {name}") for node, name in zip(each, names, strict=True)]
        by_label = {f"probability_{name}": node for node, name in zip(each, names, strict=True)}
        place = _best_label(each, policy, names).named("place")
        probability = case((apply("==", place, index), node) for index, node in enumerate(each))
    decision = apply("label", place, data=tuple(policy.decisions.to_list()))
    return Formula({"probability": probability, "decision": decision, **by_label}, _about(model))


def _about(model: "FittedModel") -> tuple[str, ...]:
    lines = [f"Model: {model.formula[:300]} ({model.kind}, by {model.method}; oddsmith {__version__})"]
    if model.kind != "binary":
        rule = "is most probable" if model.policy.costs is None else "has the least expected cost"
        return (*lines, f"The decision is the first label that {rule}, and the probability is that label's.")
    choice, event = model.policy.threshold, value_name(model.event)
    lines.append(
        f"The probability is that of {event}, the decision when the logit is at least {choice.cut!r}."
    )
    lines.append(f"That is the threshold {choice.printed}, by the rule: {choice.rule}")
    if choice.review_cut is not None:
        lines.append(f"Below it, logits from {choice.review_cut!r} go to review.")
    return tuple(lines)


def _verdict(logit: Node, policy: Policy) -> Node:
    choice = policy.threshold
    branches = [(apply(">=", logit, choice.cut), ALARM)]
    if choice.review_cut is not None:
        branches.append((apply(">=", logit, choice.review_cut), REVIEW))
    return case([*branches, (apply("<", logit, choice.cut), NO_ALARM)]).named("place")


def _recalibrated(logit: Node, recalibration: Recalibration | None) -> Node:
    if recalibration is None:
        return apply("sigmoid", logit)
    if recalibration.method == "logistic":
        return apply("sigmoid", (recalibration.slope * logit + recalibration.intercept).named("recalibrated"))
    knots, heights = recalibration.knots, recalibration.heights
    piece = search("calibration knots", knots, logit).named("calibration piece")
    slope = pick("calibration slopes", (0, *(np.diff(heights) / np.diff(knots)), 0), piece)
    distance = logit - pick("calibration starts", (knots[0], *knots), piece)
    return slope * distance + pick("calibration heights", (heights[0], *heights), piece)


def _multinomial(logits: list[Node], names: list[str]) -> list[Node]:
    top = apply("max", 0, *logits).named("top logit")
    shifted = [apply("-", logit, top) for logit in (as_node(0), *logits)]
    weights = [apply("exp", node).named(f"weight {name}") for node, name in zip(shifted, names, strict=True)]
    total = combine("sum", weights).named("total weight")
    return [weight / total for weight in weights]


def _ordinal(logits: list[Node], names: list[str]) -> list[Node]:
    tails = [
        apply("sigmoid", logit).named(f"tail {name}") for logit, name in zip(logits, names[1:], strict=True)
    ]
    return [apply("-", 1, tails[0]), *(wider - narrower for wider, narrower in pairwise(tails)), tails[-1]]


def _best_label(probabilities: list[Node], policy: Policy, names: list[str]) -> Node:
    """The first label that is as probable, or as cheap, as any, give or take rounding."""
    if policy.costs is None:
        enough = (apply("max", *probabilities) * math.exp(-SLACK)).named("enough")
        return case((apply(">=", node, enough), place) for place, node in enumerate(probabilities))
    gains = []
    for name, costs in zip(names, zip(*policy.costs, strict=True), strict=True):
        parts = [-cost * node for cost, node in zip(costs, probabilities, strict=True)]
        gains.append(combine("sum", parts).named(f"gain {name}"))
    enough = (apply("max", *gains) - policy.cost_slack).named("enough")
    return case((apply(">=", node, enough), place) for place, node in enumerate(gains))

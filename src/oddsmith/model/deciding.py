"""A model's policy: how it turns linear predictors into probabilities and decisions.

Each policy states its rule twice, side by side: on arrays for `predict`, and as nodes for the exports.
Linear predictors are shaped (equations, rows), with NaN for a row that can't be scored.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from msgspec import Struct

from oddsmith.base.arrays import Floats, Integers, slices
from oddsmith.base.graph import Node, apply, case, combine
from oddsmith.base.logistic import sigmoid
from oddsmith.base.records import cached_property
from oddsmith.base.tables import frame
from oddsmith.base.threads import in_threads
from oddsmith.columns.levels import value_name
from oddsmith.columns.outcome.labels import Label
from oddsmith.decision.recalibration import Recalibration
from oddsmith.decision.rules.choice import ALARM, NO_ALARM, REVIEW, UNSCORED, Choice, verdicts
from oddsmith.decision.rules.cost_matrix import CostMatrix
from oddsmith.decision.rules.given import usual_choice
from oddsmith.decision.thresholds import LARGEST, SLACK
from oddsmith.family.family import Family
from oddsmith.formula.values import Values
from oddsmith.inference.effects.predictions import log_odds_limits
from oddsmith.inference.equations import Equations

_BLOCK_CELLS = 2**18


def policy_for(
    equations: Equations,
    choice: Choice | None = None,
    recalibration: Recalibration | None = None,
    costs: CostMatrix | None = None,
) -> "DecisionPolicy":
    """A threshold if the outcome has an event; otherwise the cheapest label, or else the most probable."""
    event = equations.family.event
    if event is not None:
        return ThresholdPolicy(equations, event, choice, recalibration)
    if costs is not None:
        return LeastCostPolicy(equations, costs)
    return MostProbablePolicy(equations)


class DecidedRows(Struct, frozen=True):
    """Each row's decision, as a place in a policy's `decisions`, and its probabilities by column name."""

    places: Integers
    probabilities: dict[str, Floats]


@dataclass(frozen=True)
class DecisionPolicy(ABC):
    """What a model does with its probabilities. It holds no rows, so it can be sent to a worker."""

    equations: Equations

    @cached_property
    def decisions(self) -> pl.Series:
        """The decisions that a row can be given."""
        return label_series(self.equations.labels)

    @cached_property
    def threshold(self) -> Choice | None:
        """The threshold, if there is one."""
        return None

    def cost_table(self) -> pl.DataFrame | None:
        """The matrix of costs, if there is one, laid out like a confusion table."""
        return None

    @abstractmethod
    def decide(self, linear_predictors: Floats) -> Integers:
        """Each row's place in `decisions`, or UNSCORED."""

    @abstractmethod
    def decide_with_probabilities(self, linear_predictors: Floats) -> DecidedRows:
        """The decisions, and the probabilities that `predict` shows with them."""

    @abstractmethod
    def limits(self, values: Values, linear_predictors: Floats, level: float) -> pl.DataFrame:
        """Wald intervals for the probabilities of `predictions`, found on the log-odds."""

    @abstractmethod
    def output_nodes(self, linear_predictors: Sequence[Node]) -> dict[str, Node]:
        """The columns of `predictions`, less the problems, in the language of the exports."""

    @abstractmethod
    def description(self) -> tuple[str, ...]:
        """The rule in sentences, for the head of an export."""

    def predictions(self, linear_predictors: Floats, problems: pl.Series) -> pl.DataFrame:
        """The table that `predict` gives."""
        decided = self._decide_in_blocks(linear_predictors)
        decisions = self._decisions_at(decided.places)
        probability, *by_label = (
            pl.Series(name, column, nan_to_null=decisions.has_nulls())
            for name, column in decided.probabilities.items()
        )
        if (scale := self.equations.encoding.points) is not None:
            points = pl.Series("points", scale.points(linear_predictors[0]), nan_to_null=True)
            by_label.append(points.cast(pl.Int64))
        return probability.to_frame().hstack([decisions, problems, *by_label], in_place=True)

    def _decide_in_blocks(self, linear_predictors: Floats) -> DecidedRows:
        """Blocks stay in the cache, and threads share them."""
        if linear_predictors.size <= _BLOCK_CELLS:
            return self.decide_with_probabilities(linear_predictors)
        equation_count, rows = linear_predictors.shape
        names = self.decide_with_probabilities(linear_predictors[:, :1]).probabilities
        whole = DecidedRows(np.empty(rows, np.int8), {name: np.empty(rows) for name in names})

        def fill(block: slice) -> None:
            part = self.decide_with_probabilities(linear_predictors[:, block])
            whole.places[block] = part.places
            for name, column in part.probabilities.items():
                whole.probabilities[name][block] = column

        list(in_threads(fill, slices(rows, _BLOCK_CELLS // equation_count)))
        return whole

    def _decisions_at(self, places: Integers) -> pl.Series:
        """Polars' gather would always serve, but it takes as long as all the rest of a prediction."""
        decisions = self.decisions
        if places.min(initial=0) == UNSCORED:
            return decisions.gather(pl.Series(places).scatter(np.flatnonzero(places == UNSCORED), None))
        if len(places) == 1:
            return decisions.slice(int(places[0]), 1)
        if decisions.dtype == pl.Boolean:
            return pl.Series(decisions.name, places == decisions.to_list().index(True))
        if decisions.dtype in (pl.Int64, pl.Float64):
            return pl.Series(decisions.name, decisions.to_numpy().take(places))
        return decisions[places]

    def _decision_node(self, place: Node) -> Node:
        return apply("label", place, data=tuple(self.decisions.to_list()))


@dataclass(frozen=True)
class ThresholdPolicy(DecisionPolicy):
    """An alarm when the event's log-odds reach a threshold, and perhaps a review band below that.

    A recalibration changes the probability that is reported, and never the decision.
    """

    event: int
    choice: Choice | None = None
    recalibration: Recalibration | None = None

    @cached_property
    def threshold(self) -> Choice:
        """The model's choice, or 0.5 until it has one."""
        return self.choice or usual_choice(self.equations.labels, self.recalibration)

    @cached_property
    def decisions(self) -> pl.Series:
        """The two labels, and then "review" if there is a band for it."""
        labels = self.equations.labels
        if self.choice is None or self.choice.review_cut is None:
            return label_series(labels)
        review = "(review)" if "review" in labels else "review"
        return label_series((*map(value_name, labels), review))

    def decide(self, linear_predictors: Floats) -> Integers:
        """On the same log-odds as the model's scores have, so that the two agree on every row."""
        return verdicts(self.equations.log_odds(linear_predictors, self.event), self.threshold)

    def decide_with_probabilities(self, linear_predictors: Floats) -> DecidedRows:
        """With the probability of the event."""
        log_odds = self.equations.log_odds(linear_predictors, self.event)
        return DecidedRows(verdicts(log_odds, self.threshold), {"probability": self._probability(log_odds)})

    def limits(self, values: Values, linear_predictors: Floats, level: float) -> pl.DataFrame:
        """For the probability of the event. They take a recalibration as known."""
        ends = log_odds_limits(self.equations, values, linear_predictors, level)[:, 0]
        lower, upper = np.sort([self._probability(end) for end in ends], axis=0)
        return frame({"lower": lower, "upper": upper})

    def _probability(self, log_odds: Floats) -> Floats:
        if self.recalibration is not None:
            log_odds = self.recalibration.log_odds(log_odds)
        probability: Floats = sigmoid(log_odds)
        return probability

    def output_nodes(self, linear_predictors: Sequence[Node]) -> dict[str, Node]:
        """An export decides on the linear predictor itself, which any target computes alike."""
        (linear_predictor,) = linear_predictors
        link = self.equations.family.link
        if self.recalibration is None:
            probability = link.probability_node(linear_predictor)
        else:
            log_odds = link.log_odds_node(linear_predictor).named("log odds")
            probability = self.recalibration.probability_node(log_odds)

        cut = self._linear_cut(self.threshold.cut)
        branches = [(apply(">=", linear_predictor, cut), ALARM)]
        if self.threshold.review_cut is not None:
            branches.append(
                (apply(">=", linear_predictor, self._linear_cut(self.threshold.review_cut)), REVIEW)
            )
        # A null meets no condition, so it gets no decision.
        branches.append((apply("<", linear_predictor, cut), NO_ALARM))
        return {"probability": probability, "decision": self._decision_node(case(branches).named("place"))}

    def description(self) -> tuple[str, ...]:
        """The cuts on the linear predictor, and the rule that gave them."""
        choice = self.threshold
        event = value_name(self.equations.labels[self.event])
        scale = "logit" if self.equations.family.link.is_logit else "linear predictor"
        lines = [
            f"The probability is that of {event}, the decision when the {scale} is at least "
            f"{self._linear_cut(choice.cut)!r}.",
            f"That is the threshold {choice.printed}, by the rule: {choice.rule}",
        ]
        if choice.review_cut is not None:
            lines.append(f"Below it, {scale}s from {self._linear_cut(choice.review_cut)!r} go to review.")
        card = self.equations.encoding.points
        if card is not None and (most := card.most_points_at(choice.cut)) is not None:
            lines.append(f"In points, that decision is for {most} or fewer.")
        return tuple(lines)

    def _linear_cut(self, log_odds: float) -> float:
        """The least linear predictor that reaches these log-odds, kept finite since SQL has no infinity."""
        cut = float(self.equations.family.link.cut_for(log_odds))
        return math.copysign(LARGEST, cut) if math.isinf(cut) else cut


@dataclass(frozen=True)
class BestLabelPolicy(DecisionPolicy):
    """Each row gets the first label that is as good as any, give or take rounding.

    `probability` is that of the decision, and each label's follows in a column of its own.
    """

    @abstractmethod
    def _best(self, linear_predictors: Floats) -> Integers:
        """The place of each row's best label."""

    @abstractmethod
    def _best_node(self, probabilities: Sequence[Node]) -> Node:
        """`_best` in the language of the exports."""

    @cached_property
    def _names(self) -> list[str]:
        return [value_name(label) for label in self.equations.labels]

    def decide(self, linear_predictors: Floats) -> Integers:
        """The best label of each row that has a score."""
        return np.where(np.isnan(linear_predictors[0]), UNSCORED, self._best(linear_predictors))

    def decide_with_probabilities(self, linear_predictors: Floats) -> DecidedRows:
        """With the probability of the decision, and of each label."""
        places = self.decide(linear_predictors)
        by_label = self.equations.probabilities(linear_predictors)
        columns = {"probability": by_label[places, np.arange(len(places))]}
        for name, column in zip(self._names, by_label, strict=True):
            columns[f"probability_{name}"] = column
        return DecidedRows(places, columns)

    def limits(self, values: Values, linear_predictors: Floats, level: float) -> pl.DataFrame:
        """For the probability of the decision, and of each label."""
        lower, upper = sigmoid(log_odds_limits(self.equations, values, linear_predictors, level))
        places = self.decide(linear_predictors)
        rows = np.arange(len(places))
        columns = {"lower": lower[places, rows], "upper": upper[places, rows]}
        for place, name in enumerate(self._names):
            columns[f"lower_{name}"] = lower[place]
            columns[f"upper_{name}"] = upper[place]
        return frame(columns)

    def output_nodes(self, linear_predictors: Sequence[Node]) -> dict[str, Node]:
        """The family gives the probabilities."""
        nodes = self.equations.family.probability_nodes(linear_predictors, self._names)
        nodes = [node.named(f"probability {name}") for node, name in zip(nodes, self._names, strict=True)]
        best = self._best_node(nodes).named("place")
        outputs = {
            "probability": case((apply("==", best, place), node) for place, node in enumerate(nodes)),
            "decision": self._decision_node(best),
        }
        for name, node in zip(self._names, nodes, strict=True):
            outputs[f"probability_{name}"] = node
        return outputs


@dataclass(frozen=True)
class MostProbablePolicy(BestLabelPolicy):
    """Each row gets its most probable label."""

    def _best(self, linear_predictors: Floats) -> Integers:
        return most_probable(self.equations.family, linear_predictors)

    def _best_node(self, probabilities: Sequence[Node]) -> Node:
        return _first_to_reach(probabilities, apply("max", *probabilities) * math.exp(-SLACK))

    def description(self) -> tuple[str, ...]:
        """One sentence."""
        return (
            "The decision is the first label that is most probable, and the probability is that label's.",
        )


@dataclass(frozen=True)
class LeastCostPolicy(BestLabelPolicy):
    """Each row gets the decision with the least expected cost, which is Bayes's rule."""

    costs: CostMatrix

    @cached_property
    def _slack(self) -> float:
        """Expected costs this close are tied, whatever rounding did to them."""
        return SLACK * float(np.abs(self.costs).max())

    def _best(self, linear_predictors: Floats) -> Integers:
        probabilities = self.equations.probabilities(linear_predictors)
        expected = np.zeros_like(probabilities)
        # Label by label, not by BLAS, so that a row gets the same bits alone as among others.
        for costs, probability in zip(self.costs, probabilities, strict=True):
            expected += np.outer(costs, probability)
        best: Integers = (expected <= expected.min(axis=0) + self._slack).argmax(axis=0)
        return best

    def _best_node(self, probabilities: Sequence[Node]) -> Node:
        gains = []
        for name, costs in zip(self._names, zip(*self.costs, strict=True), strict=True):
            parts = [-cost * node for cost, node in zip(costs, probabilities, strict=True)]
            gains.append(combine("sum", parts).named(f"gain {name}"))
        return _first_to_reach(gains, apply("max", *gains) - self._slack)

    def description(self) -> tuple[str, ...]:
        """One sentence."""
        return (
            "The decision is the first label that has the least expected cost, and the probability is that "
            "label's.",
        )

    def cost_table(self) -> pl.DataFrame:
        """A row for each actual label and decision."""
        actual, predicted = np.indices(np.shape(self.costs)).reshape(2, -1)
        return frame(
            {
                "actual": self.decisions.gather(actual),
                "predicted": self.decisions.gather(predicted),
                "cost": np.ravel(self.costs),
            }
        )


def _first_to_reach(merits: Sequence[Node], enough: Node) -> Node:
    enough = enough.named("enough")
    return case((apply(">=", merit, enough), place) for place, merit in enumerate(merits))


def most_probable(family: Family, linear_predictors: Floats) -> Integers:
    """Each row's most probable label. A tie goes to any event, as an alarm at 0.5 does, or else the first."""
    with np.errstate(invalid="ignore"):
        if family.event is not None:
            return np.asarray(family.log_odds(linear_predictors, family.event) >= -SLACK).view(np.int8)
        log_probabilities = family.log_probabilities(linear_predictors)
    best: Integers = (log_probabilities >= log_probabilities.max(axis=0) - SLACK).argmax(axis=0)
    return best


def label_series(labels: tuple[Label, ...]) -> pl.Series:
    """Labels as a column of decisions, in their own type."""
    return pl.Series("decision", labels, strict=False)

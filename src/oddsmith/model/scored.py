"""Labelled rows with a model's linear predictors, and the measures and tables that sum them up."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from functools import partial, reduce
from operator import add
from typing import Any, Self, TypeVar

import numpy as np
import polars as pl
from msgspec import Struct

from oddsmith.base.arrays import Flags, Floats, Integers, Numbers, are_whole
from oddsmith.base.errors import DataError
from oddsmith.base.logistic import softplus
from oddsmith.base.records import cached_property, replace
from oddsmith.base.tables import frame
from oddsmith.base.threads import in_threads
from oddsmith.base.words import listed, option, spelt
from oddsmith.columns.levels import match_names, value_name
from oddsmith.columns.outcome.labels import Label
from oddsmith.decision.measures import LOSS_MEASURES, entropy
from oddsmith.decision.recalibration import Recalibration
from oddsmith.decision.scores import LabelledScores
from oddsmith.decision.thresholds import SLACK
from oddsmith.formula.values import split_into_blocks
from oddsmith.inference.equations import Equations
from oddsmith.model.deciding import DecisionPolicy, most_probable
from oddsmith.notes.note import Note
from oddsmith.sampling.counts import label_totals

Total = TypeVar("Total")

_BLOCK_ROWS = 2**16


class LossSums(Struct, frozen=True):
    """Weighted sums over some rows, where p is the probability that a row's own label was given.

    Attributes:
        log: of -log p, which is the negative log-likelihood.
        squared: of (1 - p) squared.
        absolute: of 1 - p.
        misclassified: the weight of the rows for which another label was likelier.
        totals: each label's weight.
        unscored: the weight of the rows without a score, which are in none of the other sums.
        rows: the number of rows with a score, whatever their weights.
        unscored_rows: the number without one.
    """

    log: float
    squared: float
    absolute: float
    misclassified: float
    totals: Numbers
    unscored: float
    rows: int
    unscored_rows: int

    def __add__(self, other: "LossSums") -> "LossSums":
        return LossSums(
            log=self.log + other.log,
            squared=self.squared + other.squared,
            absolute=self.absolute + other.absolute,
            misclassified=self.misclassified + other.misclassified,
            totals=self.totals + other.totals,
            unscored=self.unscored + other.unscored,
            rows=self.rows + other.rows,
            unscored_rows=self.unscored_rows + other.unscored_rows,
        )


@dataclass(frozen=True, eq=False, repr=False)
class Scored(ABC):
    """Labelled rows that a model has scored: `ScoredRows`, or `PooledRows` if they are too many to hold.

    Attributes:
        equations: those that scored them.
        context: where the rows came from, as keywords for `LabelledScores`.
        new_group_shares: for each of a mixed model's groupings, the share of the rows whose group is new.
    """

    equations: Equations
    context: Mapping[str, Any] = field(default_factory=dict, kw_only=True)
    new_group_shares: dict[str, float] = field(default_factory=dict, kw_only=True)

    def about(self, **context: Any) -> Self:
        """The same rows, with more known of where they came from."""
        return replace(self, context={**self.context, **context})

    @property
    def is_fitted(self) -> bool:
        """Whether the model was fitted to these rows."""
        return bool(self.context.get("fitted"))

    @property
    def is_survey(self) -> bool:
        """Whether the weights are sampling weights, so that each row was seen once whatever its weight."""
        return self.context.get("survey") is not None

    @property
    def source_notes(self) -> tuple[Note, ...]:
        """The notes on the table that the rows came from."""
        return tuple(self.context.get("source_notes", ()))

    @property
    @abstractmethod
    def rows(self) -> "ScoredRows":
        """Each row, for work that sums can't do. Pooled rows raise a `LimitError`."""

    @property
    def is_pooled(self) -> bool:
        """Whether only sums and bins are held, so that there are no `rows`."""
        return not isinstance(self, ScoredRows)

    @property
    def usable(self) -> "ScoredRows":
        """Each row that has a score."""
        return self.rows._usable

    @abstractmethod
    def summed(self, function: Callable[["ScoredRows"], Total], key: Hashable = None) -> Total:
        """The total of a function that sums over rows. With a `key`, one pass may serve every split."""

    @abstractmethod
    def sums(self, recalibration: Recalibration | None) -> LossSums:
        """The losses of the probabilities, after any recalibration."""

    @abstractmethod
    def loss(self) -> float:
        """The negative log-likelihood of the rows that have a score."""

    @abstractmethod
    def is_all_unscored(self) -> bool:
        """Whether there are rows, and none of them has a score."""

    @abstractmethod
    def scores(self, label: int = 1) -> LabelledScores:
        """The log-odds of one label against the rest. By default the second, which of two is the event."""

    @abstractmethod
    def rescored(self, function: Callable[["ScoredRows"], tuple[Flags, Floats]]) -> LabelledScores:
        """Scores of the same rows, with the events and the log-odds that `function` gives."""

    def against_rest(self, label: int) -> tuple[Label, Label]:
        """What to call the other labels together, and this one."""
        labels = self.equations.labels
        if self.equations.family.event is None:
            return f"not {value_name(labels[label])}", labels[label]
        return labels[1 - label], labels[label]

    def measures(self, recalibration: Recalibration | None) -> dict[str, Any]:
        """One row of `measures_table`. Where several labels are reported, AUC is the mean of theirs."""
        sums = self.sums(recalibration)
        n = sums.totals.sum()

        def mean(total: float) -> float:
            return total / n if n else np.nan

        mean_losses = {"log": mean(sums.log), "squared": mean(sums.squared), "absolute": mean(sums.absolute)}
        null_loss = entropy(*sums.totals)

        def measure(name: str) -> float:
            definition = LOSS_MEASURES[name]
            return float(definition.finish(np.float64(mean_losses[definition.loss]), null_loss))

        present = [label for label in self.equations.family.reported_labels if sums.totals[label]]
        aucs = [self.scores(label).ranking_auc for label in present]
        return {
            "n": sums.rows if self.is_survey else n,
            "unscored": sums.unscored_rows if self.is_survey else sums.unscored,
            "entropy_r2": measure("entropy_r2"),
            "generalized_r2": measure("generalized_r2"),
            "mean_log_loss": measure("log_loss"),
            "rase": measure("rase"),
            "mean_abs_deviation": measure("mean_abs_deviation"),
            "misclassification": mean(sums.misclassified),
            "baseline_misclassification": 1 - mean(sums.totals.max()),
            "auc": np.mean(aucs) if aucs else np.nan,
        }


@dataclass(frozen=True, eq=False, repr=False)
class ScoredRows(Scored):
    """Scored rows in memory.

    Attributes:
        linear_predictors: (equations, rows), with NaN where a row can't be scored.
        labels: each row's code.
        weights: each row's frequency or sampling weight, or None if all are 1.
    """

    linear_predictors: Floats
    labels: Integers
    weights: Floats | None

    @property
    def rows(self) -> Self:
        """These rows."""
        return self

    @property
    def is_unscored(self) -> Flags:
        """Whether each row lacks a score."""
        flags: Flags = np.isnan(self.linear_predictors[0])
        return flags

    @cached_property
    def _usable(self) -> "ScoredRows":
        kept = ~self.is_unscored
        if kept.all():
            # A copy, since caching self would make a cycle and keep each streamed partition too long.
            return replace(self)
        weights = None if self.weights is None else self.weights[kept]
        return ScoredRows(self.equations, self.linear_predictors[:, kept], self.labels[kept], weights)

    def unscored_as_in(self, other: Scored) -> Self:
        """These rows, without the scores that another scoring of the same rows lacks."""
        return replace(
            self, linear_predictors=np.where(other.rows.is_unscored, np.nan, self.linear_predictors)
        )

    def summed(self, function: Callable[["ScoredRows"], Total], key: Hashable = None) -> Total:
        """The function of all the rows at once."""
        return function(self)

    def sums(self, recalibration: Recalibration | None) -> LossSums:
        """The losses of the probabilities, after any recalibration."""
        family = self.equations.family

        def losses(linear_predictors: Floats, labels: Integers) -> list[Numbers]:
            if recalibration is None:
                log_losses = -family.own_log_probabilities(linear_predictors, labels)
                is_wrong = most_probable(family, linear_predictors) != labels
            else:
                # A recalibration gives log-odds, whatever the model's link.
                assert family.event is not None, "only the probability of an event is recalibrated"
                log_odds = recalibration.log_odds(self.equations.log_odds(linear_predictors, family.event))
                is_event = labels == family.event
                log_losses = softplus(np.where(is_event, -log_odds, log_odds))
                is_wrong = (log_odds >= -SLACK) != is_event
            shortfalls = -np.expm1(-log_losses)
            return [log_losses, shortfalls**2, shortfalls, is_wrong]

        log, squared, absolute, misclassified = self._weighted_sums(losses)
        totals = self.usable.weight_by(self.usable.labels, len(self.equations.labels))
        _, unscored = self.weight_by(self.is_unscored.view(np.int8), 2)
        rows = len(self.usable.labels)
        return LossSums(
            log, squared, absolute, misclassified, totals, unscored, rows, len(self.labels) - rows
        )

    def loss(self) -> float:
        """The negative log-likelihood of the rows that have a score."""

        def log_probabilities(linear_predictors: Floats, labels: Integers) -> list[Numbers]:
            return [self.equations.family.own_log_probabilities(linear_predictors, labels)]

        return -float(self._weighted_sums(log_probabilities)[0])

    def _weighted_sums(self, figures: Callable[[Floats, Integers], list[Numbers]]) -> Floats:
        """The total of each figure over the rows that have a score, block by block."""
        rows = self.usable

        def block_sums(place: slice) -> Floats:
            by_row = figures(rows.linear_predictors[:, place], rows.labels[place])
            if rows.weights is not None:
                by_row = [figure * rows.weights[place] for figure in by_row]
            return np.array([figure.sum() for figure in by_row])

        places = [place for place, _ in split_into_blocks(None, len(rows.labels), _BLOCK_ROWS)]
        return reduce(add, in_threads(block_sums, places))

    def weight_by(self, codes: Integers, count: int) -> Numbers:
        """The weight of the rows that have each code, in whole numbers if the weights are whole."""
        totals = label_totals(codes, self.weights, count)
        if self.weights is None or (totals.sum() < 2**53 and are_whole(self.weights)):
            return totals.astype(np.int64)
        return totals

    def is_all_unscored(self) -> bool:
        """Whether there are rows, and none of them has a score."""
        return bool(len(self.labels) and self.is_unscored.all())

    def scores(self, label: int = 1) -> LabelledScores:
        """The log-odds of one label against the rest."""
        return LabelledScores(
            self.labels == label,
            self.equations.log_odds(self.linear_predictors, label),
            labels=self.against_rest(label),
            weights=self.weights,
            **self.context,
        )

    def rescored(self, function: Callable[["ScoredRows"], tuple[Flags, Floats]]) -> LabelledScores:
        """Scores of the same rows, with the events and the log-odds that `function` gives."""
        is_event, log_odds = function(self)
        return LabelledScores(is_event, log_odds, weights=self.weights, **self.context)


def label_code(equations: Equations, label: Any) -> int:
    """The code of the label that scores are to set against the rest. None stands for the event."""
    if label is None and equations.family.event is not None:
        return equations.family.event
    names = equations.label_names
    code = -1 if label is None else match_names([value_name(label)], names)[0]
    if code < 0:
        raise DataError(
            f"Scores set one of {listed(names, most=12)} against the rest. "
            f"Say which: {option(spelt('label', 'event'), names[-1])}"
        )
    return code


def measures_table(parts: Mapping[str, Scored], recalibration: Recalibration | None) -> pl.DataFrame:
    """How well the probabilities fit, with a row for each split."""
    rows = [scored.measures(recalibration) for scored in parts.values()]
    columns = {name: np.array([row[name] for row in rows]) for name in rows[0]}
    return frame({"split": pl.Series(list(parts)), **columns})


def confusion_table(parts: Mapping[str, Scored], policy: DecisionPolicy) -> pl.DataFrame:
    """A row for every split, label and decision, the empty cells too."""
    count_cells = partial(_count_cells, policy)
    counts = [scored.summed(count_cells, key=policy.decide) for scored in parts.values()]
    shape = (len(parts), len(policy.equations.labels), len(policy.decisions))
    splits, labels, decisions = np.indices(shape).reshape(3, -1)
    return frame(
        {
            "split": pl.Series(list(parts)).gather(splits),
            "actual": policy.decisions.gather(labels),
            "predicted": policy.decisions.gather(decisions),
            "count": np.concatenate(counts),
        }
    )


def _count_cells(policy: DecisionPolicy, scored: ScoredRows) -> Numbers:
    rows = scored.usable
    decisions = len(policy.decisions)
    # There are at most 100 labels, so every cell has a number in 16 bits.
    cells = rows.labels.astype(np.int16) * decisions + policy.decide(rows.linear_predictors)
    return rows.weight_by(cells, len(rows.equations.labels) * decisions)

"""Labelled rows with a model's logits, and the tables that sum them up."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import add
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from oddsmith.base.arrays import Flags, Floats, Integers, Numbers, are_whole
from oddsmith.base.caching import cached_property
from oddsmith.base.logistic import softplus
from oddsmith.base.tables import frame
from oddsmith.base.threads import in_threads
from oddsmith.columns.levels import value_name
from oddsmith.columns.outcome.labels import Label
from oddsmith.decision.measures import LOSS_MEASURES, entropy
from oddsmith.decision.recalibration import Recalibration
from oddsmith.decision.scores import LabelledScores
from oddsmith.decision.thresholds import SLACK
from oddsmith.engine.engine import Result
from oddsmith.engine.memory import label_totals
from oddsmith.formula.values import split_into_blocks
from oddsmith.inference.equations import Equations
from oddsmith.model.deciding import DecisionPolicy, label_series, most_probable

# From (equations, rows) of logits to each row's decision, as a place in a list of names.
Decider = Callable[[Floats], Integers]


class Sums(NamedTuple):
    """The log, squared and absolute `losses` and the errors; each label's weight; that with no score."""

    losses: Floats
    totals: Numbers
    unscored: Any


@dataclass(frozen=True)
class Scored:
    """`logits` is (equations, rows), NaN where a row can't be scored. `context` goes to each Scores."""

    equations: Equations
    logits: Floats
    labels: Integers
    weights: Floats | None
    context: Mapping[str, Any]

    @property
    def linear_predictors(self) -> Floats:
        return self.logits

    @property
    def rows(self) -> "Scored":
        return self

    def unscored_as_in(self, other: "Scored") -> "Scored":
        return replace(self, logits=np.where(np.isnan(other.logits[0]), np.nan, self.logits))

    @property
    def is_pooled(self) -> bool:
        return type(self) is not Scored

    def about(self, **context: Any) -> "Scored":
        return replace(self, context={**self.context, **context})

    def summed(self, function: Callable[["Scored"], Result], key: Hashable = None) -> Result:
        """A sum over the rows, which may be in pieces. Sums with one `key` are the same for every part."""
        return function(self)

    def scores(self, label: int = 1) -> LabelledScores:
        """One label against the rest."""
        logits = self.equations.log_odds(self.logits, label)
        pair = self.against_rest(label)
        return LabelledScores(self.labels == label, logits, labels=pair, weights=self.weights, **self.context)

    def rescored(self, function: Callable[["Scored"], tuple[Flags, Floats]]) -> LabelledScores:
        """The same rows, with other events and logits."""
        return LabelledScores(*function(self), weights=self.weights, **self.context)

    def against_rest(self, label: int) -> tuple[Label, Label]:
        names = self.equations.labels
        return names[1 - label] if len(names) == 2 else f"not {value_name(names[label])}", names[label]

    @cached_property
    def usable(self) -> "Scored":
        """The rows that have a score."""
        kept = ~np.isnan(self.logits[0])
        if kept.all():  # To cache self would make a cycle, and keep each streamed piece's rows too long.
            return replace(self)
        weights = None if self.weights is None else self.weights[kept]
        return replace(
            self, logits=self.logits[:, kept], labels=self.labels[kept], weights=weights, context={}
        )

    def _totals(self, codes: Integers, count: int) -> Any:
        totals = label_totals(codes, self.weights, count)
        whole = self.weights is None or (totals.sum() < 2**53 and are_whole(self.weights))
        return totals.astype(np.int64) if whole else totals

    def _row_sums(self, recalibration: Recalibration | None, function: Callable[..., Any]) -> Floats:
        """Totals of what `function` makes of each row's logits, label and own log-probability."""
        rows = self.usable

        def total(place: slice) -> Floats:
            logits, labels = rows.logits[:, place], rows.labels[place]
            family = self.equations.family
            if recalibration is None:
                own = family.own_log_probabilities(logits, labels)
                likeliest = most_probable(family, logits)
            else:
                log_odds = recalibration.log_odds(self.equations.log_odds(logits, 1))
                own = -softplus(log_odds * (1.0 - 2.0 * labels))
                likeliest = (log_odds >= -SLACK).view(np.int8)
            each = function(likeliest, labels, own)
            return np.array(
                [(row if rows.weights is None else row * rows.weights[place]).sum() for row in each]
            )

        places = [place for place, _ in split_into_blocks(None, len(rows.labels), 2**16)]
        return reduce(add, in_threads(total, places))

    def loss(self) -> float:
        """The negative log-likelihood of the rows that have a score."""
        return -float(self._row_sums(None, lambda logits, labels, own: [own])[0])

    def sums(self, recalibration: Recalibration | None) -> Sums:
        """With p the probability given to the label that occurred; misclassified rows had a likelier one."""

        def losses(logits: Floats, labels: Integers, own: Floats) -> list[Numbers]:
            shortfall = -np.expm1(own)
            return [-own, shortfall**2, shortfall, logits != labels]

        rows, unscored = self.usable, np.isnan(self.logits[0])
        return Sums(
            self._row_sums(recalibration, losses),
            rows._totals(rows.labels, len(self.equations.labels)),
            self._totals(unscored.view(np.int8), 2)[1],
        )

    def measures(self, recalibration: Recalibration | None) -> dict[str, Any]:
        sums, totals, unscored = self.sums(recalibration)
        n, count = totals.sum(), len(totals)
        log, squared, absolute, misclassified = sums / n if n else sums * np.nan
        means = {"log": log, "squared": squared, "absolute": absolute}
        finished = {
            name: float(each.finish(means[each.loss], entropy(*totals)))
            for name, each in LOSS_MEASURES.items()
        }
        # With more labels, AUC is the mean of each against the rest.
        aucs = [self.scores(label).ranking_auc for label in range(count == 2, count) if totals[label]]
        return {
            "n": n,
            "unscored": unscored,
            "entropy_r2": finished["entropy_r2"],
            "generalized_r2": finished["generalized_r2"],
            "mean_log_loss": finished["log_loss"],
            "rase": finished["rase"],
            "mean_abs_deviation": finished["mean_abs_deviation"],
            "misclassification": misclassified,
            "baseline_misclassification": 1 - totals.max() / n if n else np.nan,
            "auc": np.mean(aucs) if aucs else np.nan,
        }

    def confusion(self, decide: Decider, decisions: pl.Series) -> pl.DataFrame:
        """A row for every label and decision, the empty cells too."""
        labels = label_series(self.equations.labels)
        cells = np.arange(len(labels) * len(decisions))
        counts = self.summed(partial(_count_cells, decide, len(decisions)), decide)
        actual = decisions.gather(cells // len(decisions))
        return frame(
            {"actual": actual, "predicted": decisions.gather(cells % len(decisions)), "count": counts}
        )


ScoredRows = Scored


def _count_cells(decide: Decider, decisions: int, scored: Scored) -> Any:
    rows, labels = scored.usable, len(scored.equations.labels)
    cells = rows.labels.astype(np.int16) * decisions + decide(rows.logits)
    return rows._totals(cells, labels * decisions)


def measures_table(parts: Mapping[str, Scored], recalibration: Recalibration | None) -> pl.DataFrame:
    rows = [scored.measures(recalibration) for scored in parts.values()]
    return frame(
        {"split": pl.Series(list(parts)), **{name: np.array([row[name] for row in rows]) for name in rows[0]}}
    )


def confusion_table(parts: Mapping[str, Scored], policy: DecisionPolicy) -> pl.DataFrame:
    tables = [scored.confusion(policy.decide, policy.decisions) for scored in parts.values()]
    splits = pl.Series(list(parts)).gather(np.arange(len(parts)).repeat(len(tables[0])))
    cells = np.tile(np.arange(len(tables[0])), len(parts))
    names = {name: tables[0][name].gather(cells) for name in ("actual", "predicted")}
    return frame({"split": splits, **names, "count": np.concatenate([table["count"] for table in tables])})

"""Labelled rows with a model's logits, and the tables that sum them up."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from oddsmith.base.arrays import Floats, Integers
from oddsmith.data.labels import Label
from oddsmith.data.levels import value_name
from oddsmith.decision.columns import frame
from oddsmith.decision.measures import LOSS_MEASURES, entropy
from oddsmith.decision.recalibration import Recalibration
from oddsmith.decision.scores import Scores
from oddsmith.decision.thresholds import SLACK
from oddsmith.inference.equations import Equations
from oddsmith.likelihood.binary import Binary

# From (equations, rows) of logits to each row's decision, as a place in a list of names.
Decider = Callable[[Floats], Integers]


@dataclass(frozen=True)
class Scored:
    """`logits` is (equations, rows), NaN where a row can't be scored. `context` goes to each Scores."""

    equations: Equations
    logits: Floats
    labels: Integers
    weights: Floats | None
    context: Mapping[str, Any]

    def scores(self, label: int = 1) -> Scores:
        """One label against the rest."""
        names = self.equations.labels
        if len(names) == 2:
            logits, pair = self.logits[0] if label else -self.logits[0], (names[1 - label], names[label])
        else:
            with np.errstate(invalid="ignore"):
                every = self.equations.likelihood.log_probabilities(self.logits)
                logits = every[label] - np.logaddexp.reduce(np.delete(every, label, axis=0), axis=0)
            pair = (f"not {value_name(names[label])}", names[label])
        return Scores(self.labels == label, logits, labels=pair, weights=self.weights, **self.context)

    @cached_property
    def usable(self) -> "Scored":
        """The rows that have a score."""
        kept = ~np.isnan(self.logits[0])
        if kept.all():
            return self
        weights = None if self.weights is None else self.weights[kept]
        return replace(
            self, logits=self.logits[:, kept], labels=self.labels[kept], weights=weights, context={}
        )

    def _totals(self, codes: Integers, count: int) -> Any:
        totals = np.bincount(codes, self.weights, count)
        whole = self.weights is None or (
            totals.sum() < 2**53 and np.array_equal(self.weights, np.rint(self.weights))
        )
        return totals.astype(np.int64) if whole else totals

    def _sum(self, values: Floats) -> float:
        return float((values if self.weights is None else values * self.weights).sum())

    def loss(self) -> float:
        """The negative log-likelihood of the rows that have a score."""
        rows = self.usable
        return -rows._sum(rows._own(self.equations.likelihood.log_probabilities(rows.logits)))

    def _own(self, by_label: Floats) -> Floats:
        result: Floats = np.take_along_axis(by_label, self.labels[None].astype(np.intp), axis=0)[0]
        return result

    def measures(self, recalibration: Recalibration | None) -> dict[str, Any]:
        """With p the probability given to the label that occurred; misclassified rows had a likelier one."""
        rows, count = self.usable, len(self.equations.labels)
        logits = rows.logits if recalibration is None else recalibration.logits(rows.logits[0])[None]
        log_probabilities = self.equations.likelihood.log_probabilities(logits)
        own, totals = rows._own(log_probabilities), rows._totals(rows.labels, count)
        n, shortfall = totals.sum(), -np.expm1(own)
        wrong = most_probable(self.equations, logits) != rows.labels
        sums = np.array([rows._sum(each) for each in (-own, shortfall**2, shortfall, wrong)])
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
            "unscored": self._totals(np.isnan(self.logits[0]).astype(np.intp), 2)[1],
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
        rows, labels = self.usable, label_series(self.equations.labels)
        cells = np.arange(len(labels) * len(decisions))
        counts = rows._totals(rows.labels.astype(np.intp) * len(decisions) + decide(rows.logits), len(cells))
        actual = labels.cast(decisions.dtype).gather(cells // len(decisions))
        return frame(
            {"actual": actual, "predicted": decisions.gather(cells % len(decisions)), "count": counts}
        )


def measures_table(parts: Mapping[str, Scored], recalibration: Recalibration | None) -> pl.DataFrame:
    rows = [scored.measures(recalibration) for scored in parts.values()]
    return frame({"split": pl.Series(list(parts)), **{name: np.array([row[name] for row in rows]) for name in rows[0]}})


def confusion_table(parts: Mapping[str, Scored], decide: Decider, decisions: pl.Series) -> pl.DataFrame:
    tables = [
        scored.confusion(decide, decisions).select(pl.lit(part).alias("split"), pl.all())
        for part, scored in parts.items()
    ]
    return pl.concat(tables, how="vertical_relaxed")


def most_probable(equations: Equations, logits: Floats) -> Integers:
    """A tie between two labels goes to the event, as an alarm at 0.5 does; among more, to the first."""
    if isinstance(equations.likelihood, Binary):
        return np.asarray(logits[0] >= -SLACK).view(np.int8)
    with np.errstate(invalid="ignore"):
        each = equations.likelihood.log_probabilities(logits)
    result: Integers = (each >= each.max(axis=0) - SLACK).argmax(axis=0)
    return result


def label_series(labels: tuple[Label, ...]) -> pl.Series:
    return pl.Series("decision", labels, strict=False)

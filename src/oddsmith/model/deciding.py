"""From logits to probabilities and decisions."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from oddsmith.base.arrays import Floats, Integers
from oddsmith.data.levels import value_name
from oddsmith.decision.choice import Choice, fixed_choice, verdicts
from oddsmith.decision.columns import frame
from oddsmith.decision.recalibration import Recalibration
from oddsmith.decision.thresholds import sigmoid
from oddsmith.inference.equations import Equations
from oddsmith.model.scored import label_series, most_probable


@dataclass(frozen=True)
class Policy:
    """Two labels go by a choice's cut, at 0.5 until there is one. More go to the most probable."""

    equations: Equations
    choice: Choice | None = None
    recalibration: Recalibration | None = None

    @cached_property
    def threshold(self) -> Choice:
        return self.choice or fixed_choice(0.5, labels=(self.equations.labels[0], self.equations.labels[1]))

    @cached_property
    def decisions(self) -> pl.Series:
        """What a row can be given: the labels, and "review" if there is a band for it."""
        labels = self.equations.labels
        if self.choice is None or self.choice.review_cut is None:
            return label_series(labels)
        return label_series((*map(value_name, labels), "(review)" if "review" in labels else "review"))

    def decide(self, logits: Floats) -> Integers:
        """Places in `decisions`, with -1 for a row without a score."""
        if len(self.equations.labels) == 2:
            return verdicts(logits[0], self.threshold)
        return np.where(np.isnan(logits[0]), -1, most_probable(self.equations, logits))

    def predictions(self, logits: Floats, problems: pl.Series) -> pl.DataFrame:
        """With more than two labels, `probability` is that of the decision."""
        labels, codes = self.equations.labels, self.decide(logits)
        # The place -1 picks the null at the end.
        decisions = self.decisions.extend_constant(None, 1).gather(codes)
        if len(labels) == 2:
            shown = logits[0] if self.recalibration is None else self.recalibration.logits(logits[0])
            return frame({"probability": sigmoid(shown), "decision": decisions, "problem": problems})
        each = self.equations.probabilities(logits)
        by_label = {f"probability_{value_name(label)}": row for label, row in zip(labels, each, strict=True)}
        chosen = each[codes, np.arange(len(codes))]
        return frame({"probability": chosen, "decision": decisions, "problem": problems, **by_label})

"""From logits to probabilities and decisions."""

from dataclasses import dataclass
from functools import reduce
from operator import add

import numpy as np
import polars as pl

from oddsmith.base.arrays import Floats, Integers
from oddsmith.base.caching import cached_property
from oddsmith.base.logistic import sigmoid
from oddsmith.base.tables import frame
from oddsmith.base.threads import in_threads
from oddsmith.columns.levels import value_name
from oddsmith.decision.recalibration import Recalibration
from oddsmith.decision.rules.choice import Choice, usual_choice, verdicts
from oddsmith.decision.rules.cost_matrix import CostMatrix
from oddsmith.decision.thresholds import SLACK
from oddsmith.formula.values import Rows, Values, split_into_blocks
from oddsmith.inference.effects.predictions import log_odds_limits
from oddsmith.inference.equations import Equations
from oddsmith.model.scored import label_series, most_probable

_BLOCK = 2**18


@dataclass(frozen=True)
class Policy:
    """Two labels go by a choice's cut, at 0.5 until there is one. More go to the cheapest decision,
    which without `costs` is the most probable label."""

    equations: Equations
    choice: Choice | None = None
    recalibration: Recalibration | None = None
    costs: CostMatrix | None = None

    @cached_property
    def threshold(self) -> Choice:
        return self.choice or usual_choice(self.equations.labels, self.recalibration)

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
        chosen = most_probable(self.equations, logits) if self.costs is None else self._cheapest(logits)
        return np.where(np.isnan(logits[0]), -1, chosen)

    @cached_property
    def cost_slack(self) -> float:
        """Expected costs this close are tied, whatever rounding did to them, and the first label wins."""
        return SLACK * float(np.abs(self.costs or 0).max())

    def _cheapest(self, logits: Floats) -> Integers:
        # Label by label, not by BLAS, so that a row gets the same bits alone as in any batch.
        pairs = zip(np.array(self.costs)[..., None], self.equations.probabilities(logits), strict=True)
        expected: Floats = reduce(add, (costs * probabilities for costs, probabilities in pairs))
        result: Integers = (expected <= expected.min(axis=0) + self.cost_slack).argmax(axis=0)
        return result

    def cost_table(self) -> pl.DataFrame | None:
        if self.costs is None:
            return None
        actual, predicted = map(self.decisions.gather, np.indices(np.shape(self.costs)).reshape(2, -1))
        return frame({"actual": actual, "predicted": predicted, "cost": np.ravel(self.costs)})

    def limits(self, values: Values, logits: Floats, level: float) -> pl.DataFrame:
        """Intervals for the probabilities of `predictions`."""
        ends = dict(
            zip(("lower", "upper"), log_odds_limits(self.equations, values, logits, level), strict=True)
        )
        if len(self.equations.labels) == 2:
            mend = np.asarray if self.recalibration is None else self.recalibration.logits
            lower, upper = np.sort([sigmoid(mend(end[0])) for end in ends.values()], axis=0)
            return frame({"lower": lower, "upper": upper})
        codes = self.decide(logits)
        chosen = {name: sigmoid(end[codes, np.arange(len(codes))]) for name, end in ends.items()}
        labels = enumerate(map(value_name, self.equations.labels))
        each = {
            f"{name}_{label}": sigmoid(end[place]) for place, label in labels for name, end in ends.items()
        }
        return frame(chosen | each)

    def predictions(self, logits: Floats, problems: pl.Series) -> pl.DataFrame:
        """With more than two labels, `probability` is that of the decision."""
        codes, probabilities = self._outcomes(logits) if logits.size <= _BLOCK else self._in_blocks(logits)
        decisions = self._named(codes)
        first, *by_label = (
            pl.Series(name, row, nan_to_null=decisions.has_nulls())
            for name, row in zip(self._probability_names, probabilities, strict=True)
        )
        return first.to_frame().hstack([decisions, problems, *by_label], in_place=True)

    def _named(self, codes: Integers) -> pl.Series:
        """The decisions at these places. Polars' gather always serves, but would be half of the work."""
        names = self.decisions
        if len(codes) == 1 and codes[0] >= 0:
            return names.slice(int(codes[0]), 1)
        if codes.min(initial=0) < 0:
            return names.gather(pl.Series(codes).scatter(np.flatnonzero(codes < 0), None))
        if len(names) == 2 and names.dtype in (pl.Boolean, pl.Int64, pl.Float64):
            pair = np.array(self.equations.labels)
            chosen = codes == pair[1] if names.dtype == pl.Boolean else pair.take(codes)
            return pl.Series(names.name, chosen, names.dtype)
        return names[codes]

    @cached_property
    def _probability_names(self) -> list[str]:
        labels = self.equations.labels if len(self.equations.labels) > 2 else ()
        return ["probability", *(f"probability_{value_name(label)}" for label in labels)]

    def _outcomes(self, logits: Floats) -> tuple[Integers, list[Floats]]:
        codes = self.decide(logits)
        if len(self.equations.labels) == 2:
            shown = logits[0] if self.recalibration is None else self.recalibration.logits(logits[0])
            return codes, [sigmoid(shown)]
        each = self.equations.probabilities(logits)
        return codes, [each[codes, np.arange(len(codes))], *each]

    def _in_blocks(self, logits: Floats) -> tuple[Integers, list[Floats]]:
        rows = logits.shape[1]
        codes = np.empty(rows, np.int8)
        probabilities: list[Floats] = [np.empty(rows) for _ in self._probability_names]

        def fill(piece: tuple[slice, Rows]) -> None:
            codes[piece[0]], found = self._outcomes(logits[:, piece[0]])
            for whole, part in zip(probabilities, found, strict=True):
                whole[piece[0]] = part

        list(in_threads(fill, split_into_blocks(None, rows, _BLOCK // len(logits))))
        return codes, probabilities

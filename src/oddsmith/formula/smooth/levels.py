"""`s(factor)`: each level has a coefficient that is shrunk towards zero, which is the average level."""

from dataclasses import dataclass

import numpy as np

from oddsmith.base.errors import FormulaError
from oddsmith.base.records import replace
from oddsmith.columns.levels import MISSING, UNSEEN
from oddsmith.formula.terms.factor import FactorRequest, LearnedFactor
from oddsmith.formula.terms.interface import LearnedVariable, UnneededVariable, Variable

# With more levels than this, only those that have more than one row are kept.
_MANY_LEVELS = 100


@dataclass(frozen=True)
class ShrunkRequest(FactorRequest):
    """`is_implied` says that it comes from `s(.)`, so it is left out if there is nothing to learn."""

    is_implied: bool = False

    @property
    def is_penalised(self) -> bool:
        """It is."""
        return True

    def finish(self, learned: LearnedFactor, keep_missing: bool) -> LearnedVariable:
        """Rank the levels. There must be at least two, and among many there must be some that repeat."""
        weights = learned.totals[1].sum(axis=0)
        most = int(np.count_nonzero(weights > 1.5)) if len(weights) > _MANY_LEVELS else len(weights)
        if most and len(weights) > 1:
            shares = (weights / weights.sum()).round(12)  # So that the order of a sum can't decide a tie.
            ranked = tuple(np.argsort(-shares, kind="stable").tolist())
            factor = replace(learned.variable, shrunk=ranked, filled=keep_missing)
            return commonest_levels(
                LearnedFactor(factor, learned.by_spelling, learned.merged, learned.totals), most
            )
        if self.is_implied:
            return UnneededVariable(Variable(self.name))
        fault = "only one level in training" if most else "a different level in every training row"
        raise FormulaError(
            f"{self.name} has {fault}, so s() can learn nothing from it. Leave it out of the formula."
        )


def commonest_levels(learned: LearnedFactor, most: int) -> LearnedFactor:
    """A shrunk factor with at most so many levels. The model doesn't even keep the others' names."""
    factor = learned.variable
    if most >= len(factor.levels):
        return learned
    kept = sorted(factor.shrunk[:most])
    places = {old: new for new, old in enumerate(kept)}
    narrower = replace(
        factor,
        levels=tuple(factor.levels[old] for old in kept),
        commonest=factor.levels[factor.shrunk[0]],
        flagged=factor.flagged and len(factor.known) in places,
        codes=tuple(code for old, code in enumerate(factor.codes) if old in places),
        shrunk=tuple(places[old] for old in factor.shrunk[:most]),
        left_out=factor.left_out + len(factor.levels) - most,
    )
    recoded = places | {MISSING: MISSING}
    by_spelling = {value: recoded.get(old, UNSEEN) for value, old in learned.by_spelling.items()}
    merged = tuple(spellings for spellings in learned.merged if spellings[0] in narrower.levels)
    return LearnedFactor(narrower, by_spelling, merged, learned.totals[..., kept])

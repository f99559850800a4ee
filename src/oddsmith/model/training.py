"""A fresh model's link to its rows, and what has been worked out from them so far."""

import math
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl

from oddsmith.base.arrays import Flags, Floats
from oddsmith.base.caching import cached_property
from oddsmith.base.errors import DataError, LimitError
from oddsmith.base.progress import announce
from oddsmith.base.words import listed, option
from oddsmith.decision.recalibration import Recalibration
from oddsmith.engine.engine import Engine
from oddsmith.estimators.estimate import Fit, Penalty, estimate
from oddsmith.inference.effects.marginal import marginal_effect_table
from oddsmith.inference.equations import Equations
from oddsmith.inference.goodness_of_fit import proportional_odds_table
from oddsmith.inference.profile_intervals import USUAL_LEVEL, disputed_profile, usual_profile
from oddsmith.inference.term_tests import effect_table, whole_model_table
from oddsmith.inference.unbounded import Unbounded, usual_one_sided
from oddsmith.model.deciding import Policy
from oddsmith.model.fit_intervals import Intervals, fit_intervals
from oddsmith.model.footprint import Footprint, LoneLogits
from oddsmith.model.results import FitResults
from oddsmith.model.scored import Scored, confusion_table, measures_table
from oddsmith.prepare.rows import FittedRows

# The most slopes, over all cuts, for which proportional odds are tested unasked.
_MOST_UNASKED = 1000


class Training(FitResults):
    """A fit doesn't copy the user's numbers. So held-out rows are scored at once, and whatever rereads the
    training rows later first checks that their log-likelihood hasn't changed."""

    def __init__(self, rows: FittedRows, found: Fit, equations: Equations) -> None:
        self.rows = rows
        self.trials = found.trials
        self.parts = rows.parts
        self.paths = rows.paths
        self._estimate = found
        self._equations = equations
        self._scored = {part: rows.scored(part, equations) for part in rows.parts[1:] if rows.in_memory}

    @property
    def training(self) -> "Training":
        return self

    def measures_after(self, recalibration: Recalibration | None) -> pl.DataFrame:
        return measures_table({part: self.scored(part) for part in self.parts}, recalibration)

    def intervals_after(self, recalibration: Recalibration | None) -> dict[str, Intervals]:
        return {part: fit_intervals(self.scored(part), recalibration) for part in self.parts[1:]}

    def confusion_under(self, policy: Policy) -> pl.DataFrame:
        scored = {part: self.scored(part) for part in self.parts}
        return confusion_table(scored, policy.decide, policy.decisions)

    def has_training_rows_in(self, scored: Scored) -> bool:
        # Pooled rows have no logits of their own, and training rows may have changed since the fit.
        with suppress(LimitError, DataError):
            return self.lone_logits is not None and self.lone_logits.are_among(scored)
        return False

    def estimate(self) -> Fit:
        """The estimate, for a statistic that will pass over its rows again."""
        found = self._estimate
        if self.rows.may_change:
            self._check(found.problem.loss(found.parameters))
        return found

    def unchanged_rows(self) -> FittedRows:
        """The rows, for work that encodes them afresh. The engine may hold a copy, which shows no change."""
        if self.rows.in_memory:
            self._scored.setdefault("train", self._score_and_check())
        return self.rows

    def _score_and_check(self) -> Scored:
        scored = self.rows.scored("train", self._equations)
        shift = self._equations.correction
        self._check(scored.summed(partial(_loss_without, shift)) if shift else scored.loss())
        return scored

    def _check(self, loss: float) -> None:
        problem, engine = self._estimate.problem, self._estimate.problem.engine
        # Logits are summed here about zero and there about the centres, so they differ by some rounding.
        sizes = abs(self._equations.coefficients) @ abs(engine.design.centres - self._equations.centres)
        rounding = 1e-9 + 1e-15 * float(sizes.max() * engine.totals.sum())
        if not math.isclose(loss, self._estimate.loss, rel_tol=1e-10 + 1e3 * problem.noise, abs_tol=rounding):
            raise DataError(
                "The data have been changed since the fit, and this needs them as they were: "
                f"the log-likelihood was {-self._estimate.loss:.10g} and is now {-loss:.10g}. "
                "Fit again, or fit on a copy."
            )

    def scored(self, part: str) -> Scored:
        if part == "out-of-fold":
            return self._out_of_fold
        if part not in self.rows.parts:
            raise DataError(
                f"The model has no {part} rows, only {listed(self.rows.parts)}. "
                f"Fit it with {option('split', (60, 20, 20))}, or pass a labelled table."
            )
        if part != "train" and part not in self._scored:
            self.scored("train")  # It checks the pass that scores every part.
            self._scored[part] = self.rows.scored(part, self._equations)
        return self._fitted if part == "train" else self._scored[part]

    def fitted_by(self, equations: Equations) -> Scored:
        """The rows that were fitted, under other equations in the same variables."""
        # A level's only row was fitted too, though `predict` may leave it unscored.
        scored = self.unchanged_rows().scored("train", replace(equations, dependencies=()))
        incomplete = np.isnan(self.scored("train").logits[0])
        return replace(scored, logits=np.where(incomplete, np.nan, scored.logits)).usable

    @cached_property
    def _fitted(self) -> Scored:
        return self._scored["train"] if "train" in self._scored else self._score_and_check()

    @cached_property
    def _out_of_fold(self) -> Scored:
        rows = self.unchanged_rows()
        self.scored("train")  # Rows that aren't in memory are checked by this.
        found, equations = self._estimate, self._equations
        penalty: Penalty = "firth" if found.method == "firth" else found.penalty

        def refit(engine: Engine) -> Equations:
            announce("Scoring out of fold")
            return Equations.of(
                estimate(engine, equations.family, penalty), equations.family, equations.labels
            )

        return rows.out_of_fold(refit)

    @cached_property
    def losses(self) -> tuple[float, ...]:
        """Each split's negative log-likelihood, by which its rows can be recognised later."""
        fitted = self.scored("train").loss() if self._equations.correction else self._estimate.loss
        return (fitted, *(self.scored(part).loss() for part in self.rows.parts[1:]))

    @cached_property
    def lone_logits(self) -> LoneLogits | None:
        """None if the rows are so many that only their sums were kept."""
        with suppress(LimitError):
            return LoneLogits.of(self.scored("train"))
        return None

    @property
    def footprint(self) -> Footprint | None:
        return None if self.lone_logits is None else self.lone_logits.footprint()

    @cached_property
    def profile(self) -> Floats | None:
        if self.unbounded is not None:
            return usual_one_sided(self.estimate(), self.unbounded, USUAL_LEVEL)
        return usual_profile(self.estimate()) if self._estimate.method == "firth" else None

    @cached_property
    def disputed(self) -> Floats | None:
        """The profiles that keep a summary's intervals from contradicting the tests beside them."""
        if self._equations.covariance is None:
            return None
        settled: Flags = np.zeros(self._equations.family.size, dtype=bool)
        if self.unbounded is not None:
            settled = self.unbounded.moving(len(settled))
        elif self.profile is not None:
            settled = np.asarray(~np.isnan(self.profile).all(axis=1))
        return disputed_profile(self.estimate(), self.effects, settled)

    @cached_property
    def unbounded(self) -> Unbounded | None:
        return Unbounded.of(self._estimate)

    @cached_property
    def proportional_odds(self) -> pl.DataFrame | None:
        """The test that an ordinal model's summary makes unasked, unless that would be slow."""
        found = self._estimate
        family = found.problem.family
        if family.kind == "ordinal" and found.method == "mle" and family.layout.size <= _MOST_UNASKED:
            return proportional_odds_table(self.estimate())
        return None

    @cached_property
    def marginal_effects(self) -> pl.DataFrame | None:
        """The table that a summary shows in place of odds ratios. None if the link has those."""
        if self._equations.family.link.is_logit:
            return None
        equations = self._equations.recentred(self.estimate().problem.engine.design.centres)
        shrunk = () if self.unbounded is None else self.unbounded.shrunk
        return marginal_effect_table(equations, self.unchanged_rows(), USUAL_LEVEL, shrunk)

    @cached_property
    def effects(self) -> pl.DataFrame:
        return effect_table(self.estimate())

    @cached_property
    def whole_model(self) -> pl.DataFrame:
        return whole_model_table(self.estimate())


def _loss_without(shift: float, scored: Scored) -> float:
    return replace(scored, logits=scored.logits - shift).loss()

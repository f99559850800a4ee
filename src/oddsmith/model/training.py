"""A fresh model's rows and fit, and the results that are worked out from them on first use."""

import math
from contextlib import suppress
from copy import copy
from functools import partial
from typing import Self

import numpy as np
import polars as pl

from oddsmith.base.arrays import Flags, Floats
from oddsmith.base.errors import DataError, LimitError
from oddsmith.base.progress import announce
from oddsmith.base.records import cached_property, replace
from oddsmith.base.words import listed, option
from oddsmith.decision.recalibration import Recalibration
from oddsmith.decision.tables import at_table
from oddsmith.engine.engine import Engine
from oddsmith.estimators.abilities import Ability
from oddsmith.estimators.fit import Fit
from oddsmith.estimators.maximum_likelihood import MaximumLikelihood
from oddsmith.estimators.mixed.record import VarianceEstimate
from oddsmith.estimators.penalised import Penalised
from oddsmith.inference.additive.term_tests import additive_effect_table, additive_whole_model_table
from oddsmith.inference.diagnostics import inflation_table
from oddsmith.inference.effects.average_row import AverageRow
from oddsmith.inference.effects.marginal import marginal_effect_table
from oddsmith.inference.equations import Equations
from oddsmith.inference.goodness_of_fit import proportional_odds_table
from oddsmith.inference.profile_intervals import disputed_profile, usual_profile
from oddsmith.inference.term_tests import effect_table, whole_model_table
from oddsmith.inference.unbounded import Unbounded, usual_one_sided
from oddsmith.inference.wald import USUAL_LEVEL
from oddsmith.inference.wald_tests import wald_effect_table, wald_whole_model_table
from oddsmith.model.deciding import DecisionPolicy, ThresholdPolicy
from oddsmith.model.fit_intervals import Intervals, fit_intervals
from oddsmith.model.footprint import Footprint, UniqueScores
from oddsmith.model.monitoring.histograms import Baseline
from oddsmith.model.results import SavedResults
from oddsmith.model.scored import Scored, ScoredRows, confusion_table, measures_table
from oddsmith.model.scoring import score_out_of_fold, score_parts
from oddsmith.prepare.prepared import Prepared
from oddsmith.solve.additive.missed import Missed, find_missed

OUT_OF_FOLD = "out-of-fold"

# Beyond this many slopes, over all cuts, proportional odds are tested only when the user asks.
_MOST_SLOPES_TESTED = 1000


class Training:
    """The prepared `rows`, and the fit to them. It gives everything that `SavedResults` holds.

    A fit doesn't copy the user's numbers, and they may change afterwards. So held-out rows in memory are
    scored at once, and whatever reads the training rows again first checks their log-likelihood.
    """

    def __init__(self, rows: Prepared, fit: Fit, equations: Equations) -> None:
        self.rows = rows
        self.parts = rows.parts
        self.paths = rows.paths
        self.trials = fit.trials
        self._estimate = fit
        self._equations = equations
        self._scores: dict[str, Scored] = {}
        self._baselines: dict[float | None, Baseline] = {}
        self._abilities = fit.abilities.after_design(rows.design)
        if rows.in_memory and len(rows.parts) > 1:
            self._scores = score_parts(rows, equations, rows.parts[1:])

        # A mixed or a conditional likelihood isn't that of the rows' scores, so theirs is taken to check by.
        self._loss_is_of_scores = fit.mixed is None and self._abilities.has(Ability.PROBABILITIES)
        self._engine_loss = self._scored_loss = fit.loss
        if fit.mixed is not None and rows.may_change:
            self._engine_loss = fit.problem.loss(fit.parameters)
        if not self._loss_is_of_scores and rows.in_memory:
            self._scores |= score_parts(rows, equations, ["train"])
            self._scored_loss = self._scores["train"].loss()

    def saved(
        self, policy: DecisionPolicy | None, measures: pl.DataFrame, intervals: dict[str, Intervals]
    ) -> SavedResults:
        """Every result, with those that the model has already. Without probabilities there is no `policy`."""
        return SavedResults(
            parts=self.parts,
            paths=self.paths,
            whole_model=self.whole_model,
            measures=measures,
            losses=self.losses,
            confusion=None if policy is None else self.confusion_under(policy),
            rates=None if policy is None else self.rates_under(policy),
            effects=self.effects,
            trials=self.trials,
            profile=self.profile,
            intervals=intervals,
            footprint=self.footprint,
            disputed=self.disputed,
            unbounded=self.unbounded,
            proportional_odds=self.proportional_odds,
            missed=self.missed,
            marginal_effects=self.marginal_effects,
            inflation=self.inflation,
            variances=self.variances,
            nodes=self.nodes,
            baseline=None if policy is None else self.baseline_under(policy),
            new_group_shares=self.new_group_shares,
            average_row=self.average_row,
        )

    def without_test_rows(self) -> Self:
        """The same fit, as if it had no test rows."""
        covered = copy(self)
        covered._baselines = {}
        covered.parts = tuple(part for part in self.parts if part != "test")
        return covered

    # The rows and the fit, once they are known to be unchanged.

    def estimate(self) -> Fit:
        """The fit, for a statistic that will pass over its engine's rows again."""
        fit = self._estimate
        if self.rows.may_change:
            self._check_loss(fit.problem.loss(fit.parameters), self._engine_loss)
        return fit

    def unchanged_rows(self) -> Prepared:
        """The rows, for work that encodes them afresh. The engine may hold a copy, which shows no change."""
        if self.rows.in_memory:
            self._score_and_check()
        return self.rows

    def _score_and_check(self) -> None:
        """Score the training rows, and any split that has no scores yet, in one pass."""
        others = [part for part in self.parts[1:] if part not in self._scores]
        scores = score_parts(self.rows, self._equations, ["train", *others])
        if correction := self._equations.correction:
            self._check_loss(scores["train"].summed(partial(_loss_without, correction)), self._scored_loss)
        elif self._loss_is_of_scores or self.rows.in_memory:
            self._check_loss(scores["train"].loss(), self._scored_loss)
        else:
            self.estimate()
        self._scores = scores | self._scores

    def _check_loss(self, loss: float, expected: float) -> None:
        fit = self._estimate
        engine = fit.problem.engine
        # Scoring sums about zero and fitting about the columns' centres, so they differ by some rounding.
        sizes = np.abs(self._equations.coefficients) @ np.abs(engine.design.centres - self._equations.centres)
        rounding = 1e-9 + 1e-15 * float(sizes.max() * engine.totals.sum())
        if not math.isclose(loss, expected, rel_tol=1e-10 + 1e3 * fit.problem.noise, abs_tol=rounding):
            raise DataError(
                "The data have been changed since the fit, and this needs them as they were: "
                f"the log-likelihood was {-expected:.10g} and is now {-loss:.10g}. "
                "Fit again, or fit on a copy."
            )

    # Scores.

    def scored(self, part: str) -> Scored:
        """The labelled rows of a split, or the training rows out of fold."""
        if part == OUT_OF_FOLD:
            return self._out_of_fold
        if part not in self.parts:
            raise DataError(
                f"The model has no {part} rows, only {listed(self.parts)}. "
                f"Fit it with {option('split', (60, 20, 20))}, or pass a labelled table."
            )
        if part == "train":
            return self._fitted
        if part not in self._scores:
            self.scored("train")  # This checks the rows, and usually scores every split too.
        if part not in self._scores:
            self._scores |= score_parts(self.rows, self._equations, self.parts[1:])
        return self._scores[part]

    def fitted_by(self, equations: Equations) -> ScoredRows:
        """The rows that were fitted, under other equations in the same variables."""
        # A level's only row was fitted too, though `predict` may leave it unscored.
        unchecked = replace(equations, dependencies=())
        scored = score_parts(self.unchanged_rows(), unchecked, ["train"])["train"]
        return scored.rows.unscored_as_in(self.scored("train")).usable

    @cached_property
    def _fitted(self) -> Scored:
        """The scores of the training rows."""
        if "train" not in self._scores:
            self._score_and_check()
        return self._scores["train"]

    @cached_property
    def _out_of_fold(self) -> Scored:
        rows = self.unchanged_rows()
        self.scored("train")  # Rows that aren't in memory are checked by this.
        family = self._equations.family

        def refit(engine: Engine) -> Equations:
            announce("Scoring out of fold")
            return Equations.of(self._estimate.estimator.fit(engine, family), family, self._equations.labels)

        return score_out_of_fold(rows, refit)

    # Fitting again, on a resample.

    def candidates(self) -> Engine:
        """The training rows, with every term that the fit could have used."""
        return self.unchanged_rows().engine

    def repeat_fit(self, engine: Engine) -> Equations:
        """All that looked at the outcome, such as a penalty's tuning, on some of the `candidates`."""
        fit = self._estimate
        estimator = fit.estimator
        if fit.separation is not None and fit.smoothing is None:
            estimator = estimator.with_base(MaximumLikelihood())
        elif fit.trials and fit.penalty is not None:
            estimator = estimator.with_base(Penalised(fit.penalty.at(None)))
        family = self._equations.family
        return Equations.of(estimator.fit(engine, family), family, self._equations.labels)

    # Results that depend on the model's recalibration or decisions.

    def measures_after(self, recalibration: Recalibration | None) -> pl.DataFrame:
        """How well the probabilities fit in each split."""
        return measures_table({part: self.scored(part) for part in self.parts}, recalibration)

    def intervals_after(self, recalibration: Recalibration | None) -> dict[str, Intervals]:
        """For each held-out split, intervals for its main measures."""
        return {part: fit_intervals(self.scored(part), recalibration) for part in self.parts[1:]}

    def confusion_under(self, policy: DecisionPolicy) -> pl.DataFrame:
        """The counts of labels and decisions in each split."""
        return confusion_table({part: self.scored(part) for part in self.parts}, policy)

    def rates_under(self, policy: DecisionPolicy) -> dict[str, float | None] | None:
        """The last split's row of `Scores.at` at the model's threshold, with its `unscored_events`.

        None unless those rows are held out, and dependent or partly unscored. Otherwise their counts will do.
        """
        setup = self.rows.setup
        is_independent = setup.design.is_independent and setup.subject is None and not setup.copies
        if len(self.parts) == 1 or not isinstance(policy, ThresholdPolicy):
            return None
        scored = self.scored(self.parts[-1])
        if is_independent and (scored.is_all_unscored() or not scored.sums(None).unscored):
            return None
        scores = scored.scores(policy.event)
        if policy.recalibration is not None:
            scores = scores.recalibrate(policy.recalibration)
        # Not through `Scores.at`, which refuses to run in a forked process, where a model can be saved.
        choice = policy.threshold
        table = at_table(scores, [scores.threshold(choice)], None, choice.prevalence, USUAL_LEVEL)
        figures = table.row(0, named=True)
        rates = {name: value for name, value in figures.items() if "threshold" not in name}
        return rates | {"unscored_events": scores.unscored_events}

    def for_new_decisions(self) -> Self:
        """These results, none of which a new threshold or new costs would make untrue."""
        return self

    # Recognising the rows when they are given again.

    @cached_property
    def losses(self) -> tuple[float, ...]:
        """Each split's negative log-likelihood, by its rows' own scores."""
        # The fit's own loss is without Firth's correction of the intercept, or the groups' effects.
        is_own = self._loss_is_of_scores and not self._equations.correction
        fitted = self._estimate.loss if is_own else self.scored("train").loss()
        return (fitted, *(self.scored(part).loss() for part in self.parts[1:]))

    @cached_property
    def _unique_scores(self) -> UniqueScores | None:
        if not self._abilities.has(Ability.PROBABILITIES):
            return None
        scored = self.scored("train")
        return None if scored.is_pooled else UniqueScores.of(scored.rows)

    @property
    def footprint(self) -> Footprint | None:
        """What a file keeps to recognise the training rows. None if they are too few, or too many."""
        return None if self._unique_scores is None else self._unique_scores.footprint()

    def has_training_rows_in(self, scored: Scored) -> bool:
        """Whether many of the training rows are among these."""
        if scored.is_pooled:
            return False
        # Training rows that have changed since the fit can't be recognised.
        with suppress(DataError, LimitError):
            return self._unique_scores is not None and self._unique_scores.are_among(scored.rows)
        return False

    @cached_property
    def average_row(self) -> AverageRow:
        """The training means, against which contributions, reasons and shapes are measured."""
        self.estimate()  # This checks that the rows are unchanged.
        return AverageRow.of(self.rows.engine, self._equations)

    def baseline_under(self, policy: DecisionPolicy) -> Baseline:
        """Coarse counts of the training rows, and of the scores in the largest split that was held out.

        They are restated for any share of events that the threshold was chosen for.
        """
        from oddsmith.model.monitoring.baseline import baseline_of

        prevalence = None if policy.threshold is None else policy.threshold.prevalence
        if prevalence not in self._baselines:
            part = max(self.parts[1:], key=self.rows.part_sizes.__getitem__, default="train")
            scores = None if self._equations.family.event is None else self.scored(part).scores()
            self._baselines[prevalence] = baseline_of(
                self.unchanged_rows(), self._equations, scores, prevalence
            )
        return self._baselines[prevalence]

    # Tests and intervals.

    @cached_property
    def effects(self) -> pl.DataFrame:
        """A test of each term."""
        if self._estimate.smoothing is not None:
            from oddsmith.inference.smoothed_errors import score_variance

            fit = self.estimate()
            middle = score_variance(fit, self.rows).middle if self._abilities.has_design else None
            return additive_effect_table(fit, self._equations, self.average_row, middle)
        if self._abilities.has_design:
            return wald_effect_table(self.estimate(), self._equations)
        return effect_table(self.estimate())

    @cached_property
    def whole_model(self) -> pl.DataFrame:
        """The test against a model with no predictors."""
        if self._estimate.smoothing is not None:
            return additive_whole_model_table(self.estimate(), self._abilities.has_design)
        if self._abilities.has_design:
            return wald_whole_model_table(self.estimate(), self._equations)
        return whole_model_table(self.estimate())

    @cached_property
    def unbounded(self) -> Unbounded | None:
        """The directions in which the likelihood has no maximum, if there are any."""
        if not self._abilities.has(Ability.STANDARD_ERRORS):
            return None
        return Unbounded.of(self._estimate)

    @cached_property
    def profile(self) -> Floats | None:
        """The profiles that tables show by default: of unbounded estimates, or after Firth's method."""
        if self._abilities.has_design:
            return None
        if self.unbounded is not None:
            return usual_one_sided(self.estimate(), self.unbounded, USUAL_LEVEL)
        if self._abilities.has(Ability.PROFILE_TESTS):
            return usual_profile(self.estimate())
        return None

    @cached_property
    def disputed(self) -> Floats | None:
        """The profiles that keep a summary's odds ratios from contradicting the tests beside them."""
        if not self._equations.family.link.is_logit:
            return None
        if not self._abilities.has(Ability.PROFILE_INTERVALS):
            return None
        settled: Flags = np.zeros(self._equations.family.size, dtype=bool)
        if self.unbounded is not None:
            settled = self.unbounded.moving(len(settled))
        elif self.profile is not None:
            settled = np.asarray(~np.isnan(self.profile).all(axis=1))
        return disputed_profile(self.estimate(), self.effects, settled)

    @cached_property
    def proportional_odds(self) -> pl.DataFrame | None:
        """The test that equations share their slopes, if the model assumes so and the test is quick."""
        family = self._equations.family
        if not family.shares_slopes or family.layout.size > _MOST_SLOPES_TESTED:
            return None
        if not (self._abilities.maximises_likelihood and self._abilities.has(Ability.SCORE_TESTS)):
            return None
        return proportional_odds_table(self.estimate())

    @cached_property
    def missed(self) -> Missed | None:
        """The curves and the pair that are clear in the residuals, where a formula with s() could follow."""
        setup = self.rows.setup
        if not (self._abilities.maximises_likelihood and self._abilities.has(Ability.SCORE_TESTS)):
            return None
        if not (setup.response and self._equations.encoding.intercept):
            return None
        fit = self.estimate()
        return find_missed(fit.problem.engine, fit.problem.family, fit.parameters, setup.formula)

    @cached_property
    def marginal_effects(self) -> pl.DataFrame | None:
        """The table that a summary shows in place of odds ratios. None if the link has those."""
        if self._equations.family.link.is_logit or not self._abilities.has(Ability.PROBABILITY_CURVE):
            return None
        equations = self._equations.recentred(self.estimate().problem.engine.design.centres)
        return marginal_effect_table(equations, self.unchanged_rows(), USUAL_LEVEL, self.unbounded)

    @cached_property
    def inflation(self) -> pl.DataFrame | None:
        """Each term's variance inflation, where a design's covariance has replaced the one that gives it."""
        if not (self._abilities.has_design and self._abilities.has(Ability.VARIANCE_INFLATION)):
            return None
        own_covariance = self._estimate.covariance(self._equations.centres)
        return inflation_table(replace(self._equations, covariance=own_covariance))

    @cached_property
    def variances(self) -> tuple[VarianceEstimate, ...]:
        """A mixed model's standard deviations and correlations, with their intervals."""
        mixed = self.estimate().mixed if self._estimate.mixed else None
        return () if mixed is None else mixed.variances(USUAL_LEVEL)

    @property
    def new_group_shares(self) -> dict[str, dict[str, float]]:
        """For each held-out split and each of a mixed model's groupings, the share of rows in new groups."""
        if self._estimate.mixed is None:
            return {}
        return {part: self.scored(part).new_group_shares for part in self.parts[1:]}

    @property
    def nodes(self) -> int | None:
        """The nodes of a mixed model's quadrature, where 1 is Laplace's method."""
        mixed = self._estimate.mixed
        return None if mixed is None else mixed.nodes


def _loss_without(correction: float, rows: ScoredRows) -> float:
    return replace(rows, linear_predictors=rows.linear_predictors - correction).loss()

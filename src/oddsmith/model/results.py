"""The results of a fit as a model keeps them once it has parted from its rows."""

from pathlib import Path
from typing import Self

import polars as pl
from msgspec import Struct, field

from oddsmith.base.arrays import Floats
from oddsmith.base.records import replace
from oddsmith.decision.recalibration import Recalibration
from oddsmith.estimators.cross_validation import Trial
from oddsmith.estimators.mixed.record import VarianceEstimate
from oddsmith.inference.effects.average_row import AverageRow
from oddsmith.inference.unbounded import Unbounded
from oddsmith.model.deciding import DecisionPolicy
from oddsmith.model.fit_intervals import Intervals
from oddsmith.model.footprint import Footprint
from oddsmith.model.monitoring.histograms import Baseline
from oddsmith.model.scored import Scored
from oddsmith.solve.additive.missed import Missed


class SavedResults(Struct, frozen=True, kw_only=True):
    """What a model's summary shows and its file keeps. `Training` gives the same from the rows, on demand.

    Attributes:
        parts: the splits that had rows, training first.
        paths: the files that the model came from.
        losses: each split's negative log-likelihood, by which its rows can be recognised.
        trials: the strengths of a penalty that cross-validation tried.
        effects: a test of each term.
        whole_model: the test against a model with no predictors.
        measures: how well the probabilities fit in each split. It has no rows if there are no probabilities.
        intervals: for each held-out split, intervals for its main measures.
        confusion: the counts of labels and decisions. None once the threshold or the costs have changed.
        rates: the rates of those decisions in the last split, with limits, where the counts can't give them.
        profile: the profiles that tables show by default. Each parameter has a row: its test's signed root,
            and its distances to its two limits. They are NaN if it wasn't profiled.
        disputed: the same, where Wald's limits would contradict the test of the term.
        unbounded: the directions in which the likelihood has no maximum.
        proportional_odds: an ordinal model's score test.
        missed: the curves and the pair that a plain fit has left in its residuals.
        marginal_effects: shown in place of odds ratios, where the link has none.
        footprint: recognises the training rows among others.
        inflation: each term's variance inflation, which a design's covariance can't give.
        variances: a mixed model's standard deviations and correlations, with their intervals.
        baseline: coarse counts of the training rows, to monitor new ones by. Older files have none.
        nodes: of a mixed model's quadrature, where 1 is Laplace's method.
        new_group_shares: for each held-out split and each grouping, the share of rows in new groups.
        average_row: the training means. A file that was saved by 0.3 or earlier has none.
    """

    parts: tuple[str, ...]
    paths: tuple[Path, ...] = ()
    losses: tuple[float, ...]
    trials: tuple[Trial, ...]
    effects: pl.DataFrame
    whole_model: pl.DataFrame
    measures: pl.DataFrame
    intervals: dict[str, Intervals] = field(default_factory=dict)
    confusion: pl.DataFrame | None
    rates: dict[str, float | None] | None = None
    profile: Floats | None = None
    disputed: Floats | None = None
    unbounded: Unbounded | None = None
    proportional_odds: pl.DataFrame | None = None
    missed: Missed | None = None
    marginal_effects: pl.DataFrame | None = None
    footprint: Footprint | None = None
    inflation: pl.DataFrame | None = None
    variances: tuple[VarianceEstimate, ...] = ()
    nodes: int | None = None
    baseline: Baseline | None = None
    new_group_shares: dict[str, dict[str, float]] = field(default_factory=dict)
    average_row: AverageRow | None = None

    def measures_after(self, recalibration: Recalibration | None) -> pl.DataFrame:
        """The stored measures. A model without rows can't have been recalibrated since they were stored."""
        return self.measures

    def intervals_after(self, recalibration: Recalibration | None) -> dict[str, Intervals]:
        """The stored intervals."""
        return self.intervals

    def confusion_under(self, policy: DecisionPolicy) -> pl.DataFrame | None:
        """The stored confusion table, if the model still decides as it did."""
        return self.confusion

    def rates_under(self, policy: DecisionPolicy) -> dict[str, float | None] | None:
        """The stored rates, if the model still decides as it did."""
        return self.rates

    def baseline_under(self, policy: DecisionPolicy) -> Baseline | None:
        """The stored baseline, whatever share of events it was made for."""
        return self.baseline

    def for_new_decisions(self) -> Self:
        """These results without those that a new threshold or new costs would make untrue."""
        return replace(self, confusion=None, rates=None)

    def has_training_rows_in(self, scored: Scored) -> bool:
        """Whether many of the training rows are among these."""
        return self.footprint is not None and not scored.is_pooled and self.footprint.are_among(scored.rows)

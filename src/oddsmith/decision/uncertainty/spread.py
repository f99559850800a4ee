"""From a figure's values in resamples, or under replicate weights, to its variance and its interval."""

import math
from typing import ClassVar

import numpy as np
from msgspec import Struct

from oddsmith.base.arrays import Floats
from oddsmith.decision.measures import LOSS_MEASURES
from oddsmith.decision.rules.guarantees import complement
from oddsmith.decision.sample import Sample
from oddsmith.decision.survey.rows import ReplicatedUnits, SurveyUnits
from oddsmith.decision.uncertainty.rates import ConfidenceLimits

_UNDEFINED = ConfidenceLimits(math.nan, math.nan)
_ANY = ConfidenceLimits(-math.inf, math.inf)
_SHARE = ConfidenceLimits(0, 1)
# What each figure can be, unless it is a share.
_RANGES = {
    "youden": ConfidenceLimits(-1, 1),
    "mcc": ConfidenceLimits(-1, 1),
    "log_loss": ConfidenceLimits(0, math.inf),
    "cost": _ANY,
} | {name: ConfidenceLimits(-math.inf, 1) for name, each in LOSS_MEASURES.items() if each.better == "higher"}


class Spread(Struct, frozen=True, eq=False):
    """A figure's `values` in the resamples where it is defined. `units` are those of any survey."""

    method: ClassVar[str] = "bootstrap"

    values: Floats
    may_be_a_point: bool = False
    units: SurveyUnits | None = None

    @property
    def variance(self) -> float:
        """NaN without two values."""
        return float(self.values.var(ddof=1)) if len(self.values) > 1 else math.nan

    def interval(self, level: float) -> ConfidenceLimits:
        """Percentiles. A survey's are as far out as Student's t asks (Hesterberg's expanded interval)."""
        if not len(self.values):
            return _UNDEFINED
        values = np.sort(self.values)
        outside = complement(level)
        if self.units is not None:
            outside = math.erfc(self.units.critical_value(level) / math.sqrt(2))
        tail = max(int((len(values) + 1) * outside / 2) - 1, 0)
        limits = ConfidenceLimits(values[tail], values[-1 - tail])
        if limits.lower == limits.upper and not self.may_be_a_point:
            # Resamples of rows without a mistake have none either, which says nothing of the precision.
            return _UNDEFINED
        return limits


class ReplicateSpread(Spread, frozen=True, eq=False, kw_only=True):
    """The `values` are terms whose squares add up to the variance of the `estimate`."""

    method: ClassVar[str] = "replicates"

    estimate: float
    possible: ConfidenceLimits

    @property
    def variance(self) -> float:
        """NaN if the figure is undefined in any replicate."""
        return float((self.values**2).sum()) if len(self.values) else math.nan

    def interval(self, level: float) -> ConfidenceLimits:
        """Wald's, with Student's t, within the `possible` values."""
        assert self.units is not None
        if not (self.variance > 0 or self.may_be_a_point):
            return _UNDEFINED
        margin = self.units.critical_value(level) * math.sqrt(self.variance)
        return ConfidenceLimits(*np.clip([self.estimate - margin, self.estimate + margin], *self.possible))


def spread_of(sample: Sample, name: str, estimate: float, values: Floats, is_threshold: bool) -> Spread:
    """From the figure in each resample; or under the sample's own weights, and then each replicate's."""
    units = sample.units
    if not isinstance(units, ReplicatedUnits):
        return Spread(values[~np.isnan(values)], is_threshold, units)
    possible = _RANGES.get(name, _SHARE)
    if is_threshold and sample.scale == "score":
        possible = _ANY
    deviations: Floats = np.empty(0)
    # A threshold moves in jumps, and the jackknife can't measure those.
    if np.isfinite(values).all() and not (is_threshold and units.replication.is_jackknife):
        deviations = units.replication.deviations(values[1:], values[0])
    return ReplicateSpread(deviations, is_threshold, units, estimate=estimate, possible=possible)

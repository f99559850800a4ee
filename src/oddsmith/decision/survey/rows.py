"""How some scored rows were sampled, and the design-based variance of any figure of theirs.

A figure is linearised: near its estimate it moves as a total of the rows' influences, and the design gives
the variance of a total.
"""

from abc import ABC, abstractmethod

import numpy as np
from msgspec import Struct

from oddsmith.base.arrays import Flags, Floats, Integers, Numbers
from oddsmith.base.distributions import critical_value
from oddsmith.base.records import replace
from oddsmith.decision.measures import divide, inner
from oddsmith.decision.survey.replicates import ReplicateSums, Replication
from oddsmith.decision.survey.strata import Strata, df_of_weights
from oddsmith.sampling.design import StudyDesign
from oddsmith.sampling.layout import SampleLayout


class SurveyRows(Struct, frozen=True, eq=False):
    """The design behind some rows that have sampling weights.

    Attributes:
        strata: each row's code.
        clusters: the same. Without them, any subjects of the sample are its clusters.
        replicates: (rows, replicates), their full weights, on the scale of the sample's.
        layout: of the whole sample, if these rows are a part of one. Otherwise they are taken to be all.
    """

    design: StudyDesign
    strata: Integers | None = None
    replicates: Floats | None = None
    layout: SampleLayout | None = None
    clusters: Integers | None = None

    def take(self, rows: Integers | slice) -> "SurveyRows":
        """Some of the rows."""
        return replace(
            self,
            strata=None if self.strata is None else self.strata[rows],
            clusters=None if self.clusters is None else self.clusters[rows],
            replicates=None if self.replicates is None else self.replicates[rows],
        )

    @property
    def lacks_replicates(self) -> bool:
        """Whether the design rests on replicate weights that aren't here, so that no variance is known."""
        return self.design.has_replicates and self.replicates is None


class SurveyUnits(ABC):
    """Rows with sampling `weights`, and the variances of totals over them, on `df` degrees of freedom."""

    weights: Floats
    df: float
    # Each row's cluster, from 0 without gaps, or None if the rows were drawn singly or that isn't known.
    clusters: Integers | None = None
    # No share is known as well as it would be from more than this many times its rows, drawn at random.
    most_gain: float = 1.0

    @abstractmethod
    def variances(self, influences: Floats, codes: Integers | None = None, count: int = 1) -> Floats:
        """Of the weighted total of the rows' influences, among the rows with each of `count` codes."""

    def variance(self, influences: Floats) -> float:
        """Of the weighted total over all the rows."""
        return float(self.variances(influences)[0])

    def critical_value(self, level: float) -> float:
        """Student's, for a two-sided interval."""
        from scipy.special import stdtrit

        return float(stdtrit(self.df, (1 + level) / 2))

    def p_value(self, statistic: float) -> float:
        """Student's, on both sides."""
        from scipy.special import stdtr

        return float(2 * stdtr(self.df, -abs(statistic)))

    def effective_counts(self, chosen: Flags, codes: Integers | None = None, count: int = 1) -> Floats:
        """Kish's number of equal units among the `chosen` rows with each code."""
        codes = self._codes(codes)
        totals: Numbers = self.weights * chosen
        if self.clusters is not None:
            pairs = _Pairs.of(self.clusters, codes, count)
            totals = np.bincount(pairs.of_rows, totals)
            codes = pairs.codes
        squares = np.bincount(codes, totals**2, count)
        return np.where(squares > 0, divide(np.bincount(codes, totals, count) ** 2, squares), 0.0)

    def trials(
        self, hits: Flags, codes: Integers | None, count: int, level: float, among: Flags | None = None
    ) -> Floats:
        """For each code, the independent trials that would give its share of `hits` as precisely.

        The share is of the rows that are `among` those counted. The number is reduced for the design's
        degrees of freedom, as by Korn and Graubard (1998), so that it can go into Wilson's interval.
        """
        from scipy.special import stdtrit

        among = np.ones(len(hits), dtype=bool) if among is None else among
        places = self._codes(codes)
        totals = np.bincount(places, self.weights * among, count)
        shares = np.nan_to_num(divide(np.bincount(places, self.weights * hits, count), totals))
        variances = divide(
            self._ratio_variances(hits - shares[places] * among, among, codes, count), totals**2
        )
        most = np.bincount(places, among, count) * self.most_gain
        trials = np.minimum(divide(shares * (1 - shares), variances), most)
        # Without any spread to measure, assume the worst: that all of a cluster's rows agree.
        is_flat = (np.bincount(places, hits, count) == 0) | (np.bincount(places, among & ~hits, count) == 0)
        is_flat |= variances * most < 1e-20
        if is_flat.any():
            trials = np.where(is_flat, self.effective_counts(among, codes, count), trials)
        student = stdtrit(self._df_among(among, places, count), (1 + level) / 2)
        return np.asarray(trials * (critical_value(level) / student) ** 2)

    def _df_among(self, among: Flags, codes: Integers, count: int) -> Floats:
        """The degrees of freedom for some rows with each code."""
        return np.full(count, self.df)

    def _ratio_variances(self, residuals: Floats, among: Flags, codes: Integers | None, count: int) -> Floats:
        """Those of each code's share, times the squared weight of the rows that it is `among`."""
        return self.variances(residuals, codes, count)

    def _codes(self, codes: Integers | None) -> Integers:
        return np.zeros(len(self.weights), dtype=np.intp) if codes is None else codes


class _Pairs(Struct, frozen=True):
    """The pairs of a group and a code that occur: each row's pair, and each pair's group and code."""

    of_rows: Integers
    groups: Integers
    codes: Integers

    @classmethod
    def of(cls, groups: Integers, codes: Integers, count: int) -> "_Pairs":
        """From each row's group, and its code among `count`."""
        keys = groups.astype(np.int64) * count + codes
        size = int(keys.max(initial=0)) + 1
        if size <= 4 * len(keys):  # Keeping the empty pairs costs less than a sort.
            found = np.arange(size)
        else:
            found, keys = np.unique(keys, return_inverse=True)
        return cls(keys, found // count, found % count)


class StratifiedUnits(SurveyUnits):
    """Rows or clusters that were drawn within `strata`. `unit_strata` has the stratum of each."""

    def __init__(self, survey: SurveyRows, weights: Floats, clusters: Integers | None) -> None:
        self.weights = weights
        layout = survey.layout
        strata = np.zeros(len(weights), dtype=np.intp) if survey.strata is None else survey.strata
        count = int(strata.max(initial=0)) + 1 if layout is None else len(layout.unit_counts)
        self.unit_strata = strata
        if clusters is not None:
            keys, self.clusters = np.unique(clusters.astype(np.int64) * count + strata, return_inverse=True)
            self.unit_strata = keys % count
        present = np.bincount(self.unit_strata, minlength=count)
        sizes = present if layout is None else np.maximum(layout.unit_counts, present)
        fractions = None if layout is None else layout.fractions
        self.strata = Strata.of(sizes, present, fractions, survey.design.lonely)
        self._design_df = max(self.strata.rank, 1) if present.sum() > 1 else np.nan
        self.df = float(self._df_among(np.ones(len(weights), dtype=bool), self._codes(None), 1)[0])
        if fractions is not None:
            self.most_gain = 1 / max(1 - float(fractions.max()), 1e-6)

    def _df_among(self, among: Flags, codes: Integers, count: int) -> Floats:
        """The design's, or fewer if these rows' weights are very uneven."""
        parts: Numbers = self.weights**2 * among
        strata = self.unit_strata
        if self.clusters is not None:
            pairs = _Pairs.of(self.clusters, codes, count)
            parts = np.bincount(pairs.of_rows, parts)
            strata = strata[pairs.groups]
            codes = pairs.codes
        parts = parts * self.strata.of_units[strata]
        sums = (np.bincount(codes, each, count) for each in (parts, parts**2, parts > 0))
        return np.asarray(np.minimum(self._design_df, df_of_weights(*sums)))

    def variances(self, influences: Floats, codes: Integers | None = None, count: int = 1) -> Floats:
        """From the units' totals, and their sums in each stratum."""
        if np.isnan(self.df):  # One unit says nothing of how units differ.
            return np.full(count, np.nan)
        codes = self._codes(codes)
        totals: Numbers = self.weights * influences
        strata = self.unit_strata
        if self.clusters is not None:
            pairs = _Pairs.of(self.clusters, codes, count)
            totals = np.bincount(pairs.of_rows, totals)
            strata = strata[pairs.groups]
            codes = pairs.codes
        squares = np.bincount(codes, self.strata.of_units[strata] * totals**2, count)
        pairs = _Pairs.of(strata, codes, count)
        sums = np.bincount(pairs.of_rows, totals)
        of_sums = np.bincount(pairs.codes, self.strata.of_sums[pairs.groups] * sums**2, count)
        return np.asarray(np.maximum(squares - of_sums, 0.0))


class ReplicatedUnits(SurveyUnits):
    """Rows with replicate weights. `weightings` has a row for their own weights, and then each replicate."""

    def __init__(self, design: StudyDesign, weights: Floats, replicates: Floats) -> None:
        self.weights = weights
        self.replication = Replication.of(design, ReplicateSums.of(weights, replicates))
        self.weightings = np.ascontiguousarray(np.vstack([weights, replicates.T]))
        self.df = max(self.replication.df, 1)

    def variances(self, influences: Floats, codes: Integers | None = None, count: int = 1) -> Floats:
        """From the total under each replicate's weights."""
        return self._variances_of(self._totals(influences, codes, count))

    def _ratio_variances(self, residuals: Floats, among: Flags, codes: Integers | None, count: int) -> Floats:
        """Each replicate's share is of its own total, unless it has none."""
        bases = self._totals(among.astype(np.float64), codes, count)
        rescalings = np.where(bases > 0, divide(bases[0], bases), 1.0)
        return self._variances_of(self._totals(residuals, codes, count) * rescalings)

    def _totals(self, values: Floats, codes: Integers | None, count: int) -> Floats:
        """(weightings, codes)."""
        if codes is None:
            return np.asarray(inner(self.weightings, values)[:, None])
        return np.array([np.bincount(codes, weights * values, count) for weights in self.weightings])

    def _variances_of(self, totals: Floats) -> Floats:
        return np.asarray((self.replication.deviations(totals[1:], totals[0]) ** 2).sum(axis=0))


class UnknownUnits(SurveyUnits):
    """Rows whose replicate weights aren't at hand. They have figures, but no intervals."""

    def __init__(self, weights: Floats) -> None:
        self.weights = weights
        self.df = np.nan

    def variances(self, influences: Floats, codes: Integers | None = None, count: int = 1) -> Floats:
        """Unknown."""
        return np.full(count, np.nan)


def units_of(survey: SurveyRows, weights: Numbers, subjects: Integers | None) -> SurveyUnits:
    """What gives the variances under this design."""
    real = np.asarray(weights, dtype=np.float64)
    if survey.lacks_replicates or not len(real):
        return UnknownUnits(real)
    if survey.replicates is not None:
        return ReplicatedUnits(survey.design, real, survey.replicates)
    return StratifiedUnits(survey, real, subjects if survey.clusters is None else survey.clusters)

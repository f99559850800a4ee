"""Standard deviations, correlations and intraclass correlations, with their intervals.

An interval is the profile likelihood's, which is right at and near zero. Where the rows are many and a term
is so well determined that the two would agree, it is Wald's instead: for the logarithm of a standard
deviation, and for Fisher's transform of a correlation.
"""

import math
from collections.abc import Callable, Iterator
from itertools import combinations

import numpy as np
from msgspec import Struct

from oddsmith.base.arrays import Floats
from oddsmith.base.records import cached_property, replace
from oddsmith.estimators.mixed.maximum import Maximum
from oddsmith.estimators.mixed.problem import MixedProblem
from oddsmith.estimators.mixed.profiles import CorrelationProfile, StdDevProfile
from oddsmith.estimators.mixed.record import VarianceEstimate

# Up to this many rows, every interval is a profile's.
_MOST_PROFILED_ROWS = 20_000
# With more, a term is well determined if each diagonal entry of its L is this many standard errors.
_WELL_DETERMINED = 8
_STEP = 1e-6


class VarianceTable(Struct, frozen=True, dict=True):
    """The variances at a maximum. An interval reaches `critical` standard errors to each side."""

    problem: MixedProblem
    maximum: Maximum
    critical: float

    def estimates(self) -> tuple[VarianceEstimate, ...]:
        """Each term's standard deviations and correlations, and then the intraclass correlations."""
        found = [row for term in range(len(self.problem.rows.terms)) for row in self._of_term(term)]
        if all(term.is_intercept for term in self.problem.rows.terms):
            found += [self._intraclass(term, row) for term, row in enumerate(found)]
        return tuple(found)

    @property
    def _parameters(self) -> Floats:
        return self.maximum.optimum.parameters

    @cached_property
    def _whitener(self) -> Floats:
        return self.problem.search(self.maximum.nodes).whitener(self.maximum.optimum.hessian)

    def _wald(self, function: Callable[[list[Floats]], float]) -> Floats:
        """The limits of a function of the terms' covariances, by the delta method."""
        problem = self.problem

        def at(step: Floats) -> float:
            return function(problem.covariances(self._parameters + step))

        steps = _STEP * np.eye(problem.layout.size)[problem.layout.fixed :]
        slopes = np.array([at(step) - at(-step) for step in steps]) / (2 * _STEP)
        error = np.linalg.norm(self._whitener[:, problem.layout.fixed :] @ slopes)
        result: Floats = at(0 * steps[0]) + self.critical * error * np.array([-1, 1])
        return result

    def _is_well_determined(self, term: int) -> bool:
        place = self.problem.layout.places[term]
        diagonals = [each for each in self.problem.layout.diagonals if place.start <= each < place.stop]
        errors = np.linalg.norm(self._whitener[:, diagonals], axis=0)
        return bool((np.abs(self._parameters[diagonals]) > _WELL_DETERMINED * errors).all())

    def _of_term(self, term: int) -> Iterator[VarianceEstimate]:
        is_wald = self.problem.fixed.engine.rows > _MOST_PROFILED_ROWS and self._is_well_determined(term)
        effects = range(self.problem.layout.sizes[term])
        std_devs = [self._std_dev(term, effect, is_wald) for effect in effects]
        yield from std_devs
        for first, second in combinations(effects, 2):
            yield self._correlation(term, [first, second], [std_devs[first], std_devs[second]])

    def _std_dev(self, term: int, effect: int, is_wald: bool) -> VarianceEstimate:
        random = self.problem.rows.terms[term]
        estimate = math.sqrt(self.problem.covariances(self._parameters)[term][effect, effect])
        if is_wald:
            limits = np.exp(self._wald(lambda each: math.log(each[term][effect, effect]) / 2))
        else:
            limits = StdDevProfile(self.problem, self.maximum, term, [effect]).limits(self.critical)
        lower, upper = limits.tolist()
        name = random.column_names[effect]
        row = VarianceEstimate(random.grouping.name, name, "std_dev", estimate, lower, upper)
        return replace(row, method="wald") if is_wald else row

    def _correlation(self, term: int, pair: list[int], std_devs: list[VarianceEstimate]) -> VarianceEstimate:
        def correlation(covariances: list[Floats]) -> float:
            (first, between), (_, second) = covariances[term][np.ix_(pair, pair)]
            return min(max(float(between / math.sqrt(first * second)), -1.0), 1.0)

        row = replace(std_devs[0], kind="correlation", other=std_devs[1].term)
        if not all(each.estimate > 0 for each in std_devs):
            return replace(row, estimate=math.nan, lower=math.nan, upper=math.nan)
        if row.method == "wald":
            limits = np.tanh(self._wald(lambda each: math.atanh(correlation(each))))
        elif all(each.lower > 0 for each in std_devs):
            limits = CorrelationProfile(self.problem, self.maximum, term, pair).limits(self.critical)
        else:  # An effect that may not vary at all may have any correlation.
            limits = np.array([-1.0, 1.0])
        lower, upper = limits.tolist()
        estimate = correlation(self.problem.covariances(self._parameters))
        return replace(row, estimate=estimate, lower=lower, upper=upper)

    def _intraclass(self, term: int, std_dev: VarianceEstimate) -> VarianceEstimate:
        """A grouping's share of the latent variable's variance.

        With one grouping, its limits are exactly those of the standard deviation. With more, they are Wald's
        for the share's log-odds or, near zero, the standard deviation's with the other variances held.
        """
        latent = self.problem.fixed.family.link.latent_variance

        def rest(covariances: list[Floats]) -> float:
            return float(latent + sum(each.item() for other, each in enumerate(covariances) if other != term))

        odds = np.array([std_dev.estimate, std_dev.lower, std_dev.upper]) ** 2
        odds /= rest(self.problem.covariances(self._parameters))
        method = std_dev.method
        if len(self.problem.rows.terms) > 1 and self._is_well_determined(term):
            odds[1:] = np.exp(self._wald(lambda each: math.log(each[term].item() / rest(each))))
            method = "wald"
        estimate, lower, upper = (odds / (1 + odds)).tolist()
        return replace(std_dev, kind="intraclass", estimate=estimate, lower=lower, upper=upper, method=method)

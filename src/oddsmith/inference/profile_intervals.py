"""Where Wald's limits would mislead: which coefficients to profile unasked, and how tables use the profiles.

Profiles are held as `profile` describes, with a row for each parameter. A row of NaN wasn't profiled.
"""

from collections.abc import Collection

import numpy as np
import polars as pl
from msgspec import Struct

from oddsmith.base.arrays import Flags, Floats
from oddsmith.base.distributions import critical_value, normal_p
from oddsmith.base.records import replace
from oddsmith.estimators.abilities import Ability
from oddsmith.estimators.fit import Fit
from oddsmith.formula.encoding import Encoding
from oddsmith.inference.equations import Equations
from oddsmith.inference.profile import (
    check_profile_count,
    profile_contrasts,
    profile_parameters,
    profile_work,
    scaled_profiles,
)
from oddsmith.inference.wald import USUAL_LEVEL, Contrasts, Estimates, Revision

# Of the profiles that are made unasked: their `profile_work` in all, and their number.
_MOST_WORK = 1e8
_MOST_PROFILES = 50
# A model with no more parameters than this may have them all profiled unasked.
_FEW_PARAMETERS = 20
# In place of a profile, this marks a parameter whose Wald limits would mislead.
_WITHHELD = (np.nan, np.inf, np.inf)


def usual_profile(fit: Fit) -> Floats | None:
    """The profiles that a fit by Firth's method gets unasked, since it is used where Wald's limits fail.

    That is every coefficient if it is quick, and else the doubtful ones. Under separation, those that would
    take too long get no limits.
    """
    size = fit.problem.free_count
    work = profile_work(fit)
    if size <= _FEW_PARAMETERS and work * size <= _MOST_WORK / 10:
        return profile_parameters(fit, USUAL_LEVEL)

    assert fit.information is not None
    encoding = fit.problem.engine.design.encoding
    variances = fit.information.inverse.diagonal()
    doubtful = _doubtful(encoding, variances, {effect.name for effect in encoding.effects})
    separation = fit.separation
    if separation is None:
        is_quick = 0 < np.count_nonzero(doubtful) <= min(_MOST_PROFILES, _MOST_WORK / work)
        return profile_parameters(fit, USUAL_LEVEL, doubtful) if is_quick else None

    separating = {level.factor for level in separation.levels}
    separating.update(separation.terms, encoding.effects_of(separation.columns))
    choices = (doubtful, _doubtful(encoding, variances, separating), np.zeros_like(doubtful))
    most = min(_MOST_PROFILES, 2 * _MOST_WORK / work)
    wanted = next(choice for choice in choices if np.count_nonzero(choice) <= most)
    profiles = profile_parameters(fit, USUAL_LEVEL, wanted)
    profiles[doubtful & ~wanted] = _WITHHELD
    return profiles


def _doubtful(encoding: Encoding, variances: Floats, terms: Collection[str]) -> Flags:
    """The coefficients of these terms whose standard error, over their column's range, is above 1.

    There the likelihood is far from a parabola.
    """
    doubtful: Flags = variances * encoding.spans**2 > 1
    doubtful[0] = False
    for effect in encoding.effects:
        doubtful[effect.columns] &= effect.name in terms
    return doubtful


def disputed_profile(fit: Fit, effects: pl.DataFrame, settled: Flags) -> Floats | None:
    """The profiles of terms of one coefficient, where Wald's test and the term's own disagree at 5%.

    `effects` holds the terms' tests. Parameters that are `settled` have other limits than Wald's already.
    """
    if fit.information is None or not fit.abilities.has(Ability.PROFILE_INTERVALS):
        return None
    problem = fit.problem
    encoding = problem.engine.design.encoding
    critical = critical_value(USUAL_LEVEL)
    interacting = {name for names in encoding.term_names if len(names) > 1 for name in names}
    wanted = np.zeros_like(settled)
    for effect, (df, statistic) in zip(encoding.effects, effects["df", "statistic"].iter_rows(), strict=True):
        # The test of a term inside an interaction is not that of its coefficient.
        is_contained = len(effect.variables) == 1 and effect.variables & interacting
        if df != 1 or statistic is None or is_contained:
            continue
        parameter, *others = np.unique(problem.family.layout[:, effect.columns])
        if not others and problem.free[parameter] and not settled[parameter]:
            error = np.linalg.norm(fit.information.whitener[:, parameter])
            wald_rejects = abs(fit.parameters[parameter]) > critical * error
            wanted[parameter] = wald_rejects != (statistic > critical**2)
    if not 0 < np.count_nonzero(wanted) <= _MOST_PROFILES:
        return None
    return profile_parameters(fit.limit or fit, USUAL_LEVEL, wanted)


class ProfileLimits(Struct, frozen=True):
    """A revision by the profile likelihood. It replaces the tests too, if the profiles hold any.

    Attributes:
        profiles: those of the parameters, which serve for any multiple of one.
        fit: to profile the contrasts of several parameters. Without it their limits are null.
        keeps_wald: whether parameters without a profile keep Wald's limits. Otherwise theirs are null.
    """

    profiles: Floats
    fit: Fit | None
    level: float
    keeps_wald: bool = False

    def __call__(self, contrasts: Contrasts, wald: Estimates) -> Estimates:
        is_profiled = np.asarray(~np.isnan(self.profiles).all(axis=1) | (not self.keeps_wald))
        is_revised = contrasts.involve(is_profiled) & ~np.isnan(wald.estimate)
        is_withheld = contrasts.involve(np.isinf(self.profiles[:, 1]) & np.isinf(self.profiles[:, 2]))
        is_used = contrasts.weights != 0
        is_sum = is_revised & ~is_withheld & (is_used.sum(axis=1) > 1)

        first_used = (np.arange(len(contrasts)), is_used.argmax(axis=1))
        found = scaled_profiles(
            self.profiles[contrasts.parameters[first_used]], contrasts.weights[first_used]
        )
        found[is_sum | is_withheld] = np.nan
        if is_sum.any() and self.fit is not None:
            sums = contrasts.take(is_sum)
            check_profile_count(len(sums))
            found[is_sum] = profile_contrasts(self.fit, sums.vectors(len(self.profiles)), self.level)

        roots, below, above = found.T
        revised = wald.replaced(is_revised, lower=wald.estimate - below, upper=wald.estimate + above)
        has_tests = not np.isnan(self.profiles[:, 0]).all()
        if has_tests or is_withheld.any():
            return revised.replaced(is_revised, statistic=roots, p_value=normal_p(roots))
        return revised


class DisputedLimits(Struct, frozen=True):
    """A revision that follows an `earlier` one, and gives the limits of `disputed_profile` where it can."""

    profiles: Floats
    earlier: Revision | None

    def __call__(self, contrasts: Contrasts, wald: Estimates) -> Estimates:
        before = wald if self.earlier is None else self.earlier(contrasts, wald)
        profiled = ProfileLimits(self.profiles, None, USUAL_LEVEL, keeps_wald=True)(contrasts, before)
        return replace(
            before,
            lower=np.where(np.isnan(profiled.lower), before.lower, profiled.lower),
            upper=np.where(np.isnan(profiled.upper), before.upper, profiled.upper),
        )


class WithoutDoubtful(Struct, frozen=True):
    """A revision that withholds Wald's figures for the doubtful coefficients of the `separating` terms."""

    equations: Equations
    separating: Collection[str]

    def __call__(self, contrasts: Contrasts, wald: Estimates) -> Estimates:
        covariance = self.equations.covariance
        if covariance is None:
            return wald
        variances = covariance.matrix.diagonal()
        doubtful = np.zeros(len(variances), dtype=bool)
        for equation in self.equations.family.layout:
            doubtful[equation] = _doubtful(self.equations.encoding, variances[equation], self.separating)
        return wald.withheld(contrasts.involve(doubtful))

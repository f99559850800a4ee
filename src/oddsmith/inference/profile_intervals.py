"""Revises a table's Wald limits: by the profile likelihood, or by withholding those that would mislead.

Each row of such a table is the sum of some `numbers` times some `parameters`.
"""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import polars as pl

from oddsmith.base.arrays import Flags, Floats, Integers
from oddsmith.base.distributions import critical_value, normal_p
from oddsmith.base.errors import LimitError
from oddsmith.base.words import option
from oddsmith.estimators.estimate import Fit
from oddsmith.formula.encoding import Encoding
from oddsmith.inference.coefficients import Revise
from oddsmith.inference.equations import Equations
from oddsmith.inference.profile import profile_contrasts, profile_parameters

USUAL_LEVEL = 0.95
MOST_PROFILED_CONTRASTS = 5_000
# In rows times squared parameters, summed over the profiles that are made unasked.
_MOST_WORK = 1e8
_MOST_PROFILES = 50
# In place of a profile, this marks a parameter whose Wald limits would mislead.
_WITHHELD = (np.nan, np.inf, np.inf)

Columns = dict[str, Floats]


def usual_profile(estimate: Fit) -> Floats | None:
    """Firth's method is used where Wald's limits fail, so it is profiled unasked: every coefficient if that
    is quick, and else the doubtful ones. Under separation, those that would take too long get no limits."""
    problem, separation = estimate.problem, estimate.separation
    assert estimate.information is not None
    encoding, size = problem.engine.design.encoding, problem.free_count
    work = problem.engine.totals.sum() * size**2  # Weights must get the same kind as repeated rows.
    if size <= 20 and work * size <= _MOST_WORK / 10:
        return profile_parameters(estimate, USUAL_LEVEL)
    covariance = estimate.information.inverse
    doubtful = _doubtful(encoding, covariance, {effect.name for effect in encoding.effects})
    if separation is None:
        is_quick = 0 < np.count_nonzero(doubtful) <= min(_MOST_PROFILES, _MOST_WORK / work)
        return profile_parameters(estimate, USUAL_LEVEL, doubtful) if is_quick else None
    terms = {level.factor for level in separation.levels}
    terms.update(separation.terms, encoding.effects_of(separation.columns))
    choices = doubtful, _doubtful(encoding, covariance, terms), np.zeros_like(doubtful)
    most = min(_MOST_PROFILES, 2 * _MOST_WORK / work)
    wanted = next(each for each in choices if np.count_nonzero(each) <= most)
    known = profile_parameters(estimate, USUAL_LEVEL, wanted)
    known[doubtful & ~wanted] = _WITHHELD
    return known


def disputed_profile(estimate: Fit, effects: pl.DataFrame, settled: Flags) -> Floats | None:
    """The profiles of terms of one coefficient, where Wald's test and the term's own disagree at 5%.

    The parameters that are `settled` have other limits than Wald's already.
    """
    if estimate.information is None:
        return None
    problem, at_limit = estimate.problem, estimate.limit or estimate
    encoding, critical = problem.engine.design.encoding, critical_value(USUAL_LEVEL)
    interacting = {name for names in encoding.term_names if len(names) > 1 for name in names}
    wanted = np.zeros_like(settled)
    for effect, (df, statistic) in zip(encoding.effects, effects["df", "statistic"].iter_rows(), strict=True):
        if df != 1 or statistic is None or (len(effect.variables) == 1 and effect.variables & interacting):
            continue
        own = np.unique(problem.family.layout[:, effect.columns])
        if len(own) == 1 and problem.free[own[0]] and not settled[own[0]]:
            error = np.linalg.norm(estimate.information.whitener[:, own[0]])
            wanted[own] = (abs(estimate.parameters[own[0]]) > critical * error) != (statistic > critical**2)
    if not 0 < np.count_nonzero(wanted) <= _MOST_PROFILES:
        return None
    return profile_parameters(at_limit, USUAL_LEVEL, wanted)


def with_disputed(
    known: Floats, revise: Revise | None, parameters: Integers, numbers: Floats, wald: Columns
) -> Columns:
    """After another revision, the limits of the rows that are a multiple of one parameter in `known`."""
    wald = revise(parameters, numbers, wald) if revise else wald
    profiled = Profiled(known, None, USUAL_LEVEL, some=True)(parameters, numbers, wald)
    found = {end: np.where(np.isnan(profiled[end]), wald[end], profiled[end]) for end in ("lower", "upper")}
    return wald | found


def _doubtful(encoding: Encoding, covariance: Floats, terms: Collection[str]) -> Flags:
    """Where a separating term's logit is uncertain by 1 or more, the likelihood is far from a parabola."""
    doubtful: Flags = covariance.diagonal() * encoding.spans**2 > 1
    doubtful[0] = False
    for effect in encoding.effects:
        doubtful[effect.columns] &= effect.name in terms
    return doubtful


@dataclass(frozen=True)
class Profiled:
    """Revises rows by the `known` profiles of their parameters. Those with several need the `estimate`.

    A limit that couldn't be found is null. If only `some` parameters were profiled, the rest keep Wald's.
    """

    known: Floats
    estimate: Fit | None
    level: float
    some: bool = False

    def __call__(self, parameters: Integers, numbers: Floats, wald: Columns) -> Columns:
        used, every = numbers != 0, np.arange(len(numbers))
        profiled = np.asarray(~np.isnan(self.known).all(axis=1) | (not self.some))
        revised = (used & profiled[parameters]).any(axis=1) & ~np.isnan(wald["estimate"])
        factors = numbers[every, used.argmax(axis=1)]
        roots, below, above = self.known[parameters[every, used.argmax(axis=1)]].T
        below, above = np.where(factors > 0, [below, above], [above, below]) * np.abs(factors)
        found = np.array([roots * np.sign(factors), below, above])
        several = revised & (used.sum(axis=1) > 1)
        withheld = (used & np.isinf(self.known[parameters, 1:]).all(axis=2)).any(axis=1)
        found[:, several | withheld] = np.nan
        several &= ~withheld
        if several.any() and self.estimate is not None:
            found[:, several] = self._of_sums(self.estimate, parameters[several], numbers[several]).T
        columns = {"lower": wald["estimate"] - found[1], "upper": wald["estimate"] + found[2]}
        if withheld.any() or not np.isnan(self.known[:, 0]).all():
            columns |= {"statistic": found[0], "p_value": normal_p(found[0])}
        return wald | {name: np.where(revised, column, wald[name]) for name, column in columns.items()}

    def _of_sums(self, estimate: Fit, parameters: Integers, numbers: Floats) -> Floats:
        check_profile_count(len(numbers))
        contrasts = [
            np.bincount(places, factors, len(self.known)).astype(float)
            for places, factors in zip(parameters, numbers, strict=True)
        ]
        return profile_contrasts(estimate, contrasts, self.level)


def check_profile_count(count: int) -> None:
    if count > MOST_PROFILED_CONTRASTS:
        raise LimitError(
            f"That needs {count:,} profiles, and the limit is {MOST_PROFILED_CONTRASTS:,}. "
            f"Name the levels to compare, or use {option('interval', 'wald')}."
        )


def without_doubtful(
    equations: Equations, separating: Collection[str], parameters: Integers, numbers: Floats, wald: Columns
) -> Columns:
    if equations.covariance is None:
        return wald
    doubtful = _doubtful(equations.encoding, equations.covariance, separating)
    withheld = (doubtful[parameters] & (numbers != 0)).any(axis=1)
    names = ("statistic", "p_value", "lower", "upper")
    return wald | {name: np.where(withheld, np.nan, wald[name]) for name in names}

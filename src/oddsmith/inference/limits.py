"""Revises a table's Wald limits: by the profile likelihood, or by withholding those that would mislead.

Each row of such a table is the sum of some `numbers` times some `parameters`.
"""

from collections.abc import Collection

import numpy as np

from oddsmith.base.arrays import Flags, Floats, Integers
from oddsmith.base.distributions import normal_p
from oddsmith.base.errors import LimitError
from oddsmith.base.frozen import Frozen
from oddsmith.base.words import option
from oddsmith.design.encoding import Encoding
from oddsmith.inference.equations import Equations
from oddsmith.inference.profile import profile_contrasts, profile_parameters
from oddsmith.solve.estimate import Estimate

USUAL_LEVEL = 0.95
MOST_PROFILED_CONTRASTS = 5_000
# In rows times squared parameters, summed over the profiles that are made unasked.
_MOST_WORK = 1e8

Columns = dict[str, Floats]


def usual_profile(estimate: Estimate) -> Floats | None:
    """Firth's method is used where Wald's limits fail, so it is profiled unasked: every coefficient if that
    is quick, and else the doubtful ones if that is."""
    problem, separation = estimate.problem, estimate.separation
    assert estimate.information is not None
    encoding, size = problem.engine.design.encoding, problem.free_count
    work = problem.engine.totals.sum() * size**2  # Weights must get the same kind as repeated rows.
    if size <= 20 and work * size <= _MOST_WORK / 10:
        return profile_parameters(estimate, USUAL_LEVEL)
    terms = [effect.name for effect in encoding.effects]
    if separation is not None:
        terms = [level.factor for level in separation.levels]
        terms += [*separation.terms, *encoding.effects_of(separation.columns)]
    wanted = _doubtful(encoding, estimate.information.inverse, set(terms))
    count = np.count_nonzero(wanted)
    is_quick = 0 < count <= min(30, _MOST_WORK / work)
    return profile_parameters(estimate, USUAL_LEVEL, wanted) if is_quick else None


def _doubtful(encoding: Encoding, covariance: Floats, terms: Collection[str]) -> Flags:
    """Where a separating term's logit is uncertain by 1 or more, the likelihood is far from a parabola."""
    doubtful: Flags = covariance.diagonal() * encoding.spans**2 > 1
    doubtful[0] = False
    for effect in encoding.effects:
        doubtful[effect.columns] &= effect.name in terms
    return doubtful


class Profiled(Frozen):
    """Revises rows by the `known` profiles of their parameters. Those with several need the `estimate`.

    A limit that couldn't be found is null. If only `some` parameters were profiled, the rest keep Wald's.
    """

    known: Floats
    estimate: Estimate | None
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
        found[:, several] = np.nan
        if several.any() and self.estimate is not None:
            found[:, several] = self._of_sums(self.estimate, parameters[several], numbers[several]).T
        columns = {"lower": wald["estimate"] - found[1], "upper": wald["estimate"] + found[2]}
        if not np.isnan(self.known[:, 0]).all():
            columns |= {"statistic": found[0], "p_value": normal_p(found[0])}
        return wald | {name: np.where(revised, column, wald[name]) for name, column in columns.items()}

    def _of_sums(self, estimate: Estimate, parameters: Integers, numbers: Floats) -> Floats:
        if len(numbers) > MOST_PROFILED_CONTRASTS:
            raise LimitError(
                f"That needs {len(numbers):,} profiles, and the limit is {MOST_PROFILED_CONTRASTS:,}. "
                f"Name the levels to compare, or use {option('interval', 'wald')}."
            )
        contrasts = [
            np.bincount(places, factors, len(self.known)).astype(float)
            for places, factors in zip(parameters, numbers, strict=True)
        ]
        return profile_contrasts(estimate, contrasts, self.level)


def without_doubtful(
    equations: Equations, separating: Collection[str], parameters: Integers, numbers: Floats, wald: Columns
) -> Columns:
    if equations.covariance is None:
        return wald
    doubtful = _doubtful(equations.encoding, equations.covariance, separating)
    withheld = (doubtful[parameters] & (numbers != 0)).any(axis=1)
    names = ("statistic", "p_value", "lower", "upper")
    return wald | {name: np.where(withheld, np.nan, wald[name]) for name in names}

"""Ways to revise a table's Wald limits: by the profile likelihood, or by withholding those that would mislead.

Each row of such a table is the sum of some `numbers` times some `parameters`.
"""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from oddsmith.base.arrays import Floats, Integers
from oddsmith.base.errors import LimitError
from oddsmith.base.words import option
from oddsmith.inference.distributions import normal_p
from oddsmith.inference.equations import Equations
from oddsmith.inference.profile import profile_contrasts, profile_parameters
from oddsmith.solve.estimate import Estimate

USUAL_LEVEL = 0.95
MOST_PROFILED_CONTRASTS = 5_000

Columns = dict[str, Floats]


def usual_profile(estimate: Estimate) -> Floats | None:
    """Firth's method is used where Wald's limits fail, so it is profiled unasked, unless that would be slow."""
    size, n = np.count_nonzero(estimate.problem.free), estimate.problem.engine.totals.sum()
    if estimate.method != "firth" or size > 50 or n * size**2 > 5e6:
        return None
    return profile_parameters(estimate, USUAL_LEVEL)


@dataclass(frozen=True)
class Profiled:
    """`known` holds `profile_parameters`. Rows that need several parameters also need the `estimate`."""

    known: Floats
    estimate: Estimate | None
    level: float

    def __call__(self, parameters: Integers, numbers: Floats, wald: Columns) -> Columns:
        used, every = numbers != 0, np.arange(len(numbers))
        factors = numbers[every, used.argmax(axis=1)]
        roots, below, above = self.known[parameters[every, used.argmax(axis=1)]].T
        below, above = np.where(factors > 0, [below, above], [above, below]) * np.abs(factors)
        found = np.array([roots * np.sign(factors), below, above])
        found[:, used.sum(axis=1) != 1] = np.nan
        several = (used.sum(axis=1) > 1) & ~np.isnan(wald["statistic"])
        if several.any() and self.estimate is not None:
            found[:, several] = self._of_sums(self.estimate, parameters[several], numbers[several]).T
        found[:, np.isnan(wald["estimate"])] = np.nan
        tests = (
            {} if np.isnan(self.known[:, 0]).all() else {"statistic": found[0], "p_value": normal_p(found[0])}
        )
        return wald | tests | {"lower": wald["estimate"] - found[1], "upper": wald["estimate"] + found[2]}

    def _of_sums(self, estimate: Estimate, parameters: Integers, numbers: Floats) -> Floats:
        if len(numbers) > MOST_PROFILED_CONTRASTS:
            raise LimitError(
                f"That needs {len(numbers):,} profiles, and the limit is {MOST_PROFILED_CONTRASTS:,}. "
                f"Name the levels to compare, or use {option('interval', 'wald')}."
            )
        contrasts = [np.bincount(*row, len(self.known)) for row in zip(parameters, numbers, strict=True)]
        return profile_contrasts(estimate, contrasts, self.level)


def without_doubtful(
    equations: Equations, separating: Collection[str], parameters: Integers, numbers: Floats, wald: Columns
) -> Columns:
    """Where a separating term's logit is uncertain by 1 or more, the likelihood is nothing like a parabola."""
    if not separating or equations.covariance is None:
        return wald
    encoding, suspect = equations.encoding, np.zeros(equations.encoding.width, dtype=bool)
    for effect in encoding.effects:
        suspect[effect.columns] = effect.name in separating
    doubtful = suspect & (equations.covariance.diagonal() * encoding.spans**2 > 1)
    withheld = (doubtful[parameters] & (numbers != 0)).any(axis=1)
    names = ("statistic", "p_value", "lower", "upper")
    return wald | {name: np.where(withheld, np.nan, wald[name]) for name in names}

"""The penalties that a user can ask for, and the scale on which they act."""

import math
from copy import copy
from dataclasses import astuple, dataclass
from numbers import Real
from typing import Literal

import numpy as np

from oddsmith.base.arrays import Floats
from oddsmith.base.errors import DataError
from oddsmith.engine.engine import Engine
from oddsmith.formula.encoding import Encoding
from oddsmith.matrix.block import Block

Scaling = bool | Literal["common"]

# A level is rare in under this share of the rows.
RARE = 0.05


@dataclass(frozen=True)
class ElasticNet:
    """Adds `strength * ((1 - mix) / 2 * |b|^2 + mix * |b|_1)` to the summed loss.

    Without a strength, cross-validation chooses one. With `standardize`, b is for columns of unit variance.
    `standardize="common"` doesn't scale up the indicators of rare levels, so those are shrunk most.
    It is what `True` becomes when the strength is chosen.
    """

    strength: float | None = None
    mix: float = 0.5
    standardize: Scaling = True

    def __post_init__(self) -> None:
        strength: object = self.strength
        mix: object = self.mix
        if strength is not None and not (isinstance(strength, Real) and 0 <= float(strength) < math.inf):
            raise DataError(
                f"The penalty's strength is {strength!r}. Give a number from 0, or none to tune it."
            )
        if not (isinstance(mix, Real) and 0 <= float(mix) <= 1):
            raise DataError(f"The penalty's mix is {mix!r}. Give a number from 0 (ridge) to 1 (lasso).")
        standardize: object = self.standardize
        if not isinstance(standardize, str):
            object.__setattr__(self, "standardize", bool(standardize))
        elif standardize != "common":
            raise DataError(f'standardize is {standardize!r:.60}. Use True, False or "common".')

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ElasticNet) and astuple(self) == astuple(other)

    def at(self, strength: float | None, standardize: Scaling | None = None) -> "ElasticNet":
        """The same penalty with this strength, and with this scaling if one is given."""
        chosen = copy(self)
        object.__setattr__(chosen, "strength", strength)
        if standardize is not None:
            object.__setattr__(chosen, "standardize", standardize)
        return chosen

    @property
    def method(self) -> str:
        """The name that `fit` takes for this kind of penalty."""
        return {0.0: "ridge", 1.0: "lasso"}.get(self.mix, "elastic-net")


class Ridge(ElasticNet):
    """Adds `strength / 2 * |b|^2` to the summed loss."""

    def __init__(self, strength: float | None = None, standardize: Scaling = True) -> None:
        super().__init__(strength, 0.0, standardize)


class Lasso(ElasticNet):
    """Adds `strength * |b|_1` to the summed loss."""

    def __init__(self, strength: float | None = None, standardize: Scaling = True) -> None:
        super().__init__(strength, 1.0, standardize)


def common_scales(encoding: Encoding, deviations: Floats) -> Floats:
    """The deviations, but for the indicators of rare levels, rare cells and rare missing values.

    A lone one is penalised as it stands. Many in one term could fit any noise, so k of them each get the root
    of k times that ridge.
    """
    # The margin keeps rounding from deciding about a level of exactly that share.
    is_rare = (deviations > 0) & (deviations**2 < RARE * (1 - RARE) - 1e-9)
    scales = deviations.copy()
    for term in encoding.terms:
        if (indicators := term.indicators) is not None:
            rare = indicators.start + np.flatnonzero(is_rare[indicators])
            scales[rare] = len(rare) ** 0.25
    return scales


def column_deviations(engine: Engine) -> Floats:
    """Each column's standard deviation, zero for a constant.

    A group's members share the root of their mean variance, so that a rarely inked pixel isn't blown up.
    """

    def moments(block: Block) -> tuple[Floats, Floats]:
        counts = block.counts()
        return block.matrix.transposed_times(counts[None])[0], block.matrix.squares(counts)

    means, squares = np.array(engine.reduce(moments)) / engine.totals.sum()
    variances = squares - means**2
    variances[variances <= 1e-14 * squares] = 0
    for group, columns in engine.design.encoding.groups:
        if not group.members_are_terms:
            variances[columns] = variances[columns].mean() * (variances[columns] > 0)
    result: Floats = np.sqrt(variances)
    return result

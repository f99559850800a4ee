"""Which columns depend on earlier ones.

X'X squares the condition number, so it can clear a column but can't convict one. Suspects are judged in a
second pass, by their residuals on the other columns, which is as accurate as a QR factorisation.
"""

from dataclasses import dataclass

import numpy as np

from oddsmith.base.arrays import Flags, Floats, Integers
from oddsmith.engine.engine import Engine
from oddsmith.matrix.block import Block
from oddsmith.solve.whitening import whiten, whiten_some

# As shares of a column's sum of squares: what its residual must keep to be cleared at once, and to count
# at all. A column far from zero is itself rounded, so the last share is of its squares about zero.
_SUSPECT = 1e-7
_DEPENDENT = 1e-18
_ROUNDING = 1e-29
# A column whose part in a dependency is under this share of the largest is there only by rounding.
_NEGLIGIBLE = 1e-9

Dependencies = tuple[tuple[Integers, Floats], ...]


@dataclass(frozen=True)
class Rank:
    """`kept` marks the independent columns, and `whitener` whitens their X'X.

    Where some are nearly dependent, X times `rotation` has their residuals in their place, and `weakest` is
    the smallest such residual's length as a share of its column's.

    Each candidate that isn't kept has a dependency: some centred columns, and weights that sum them to zero.
    """

    kept: Flags
    whitener: Floats
    rotation: Floats | None = None
    weakest: float = 1.0
    dependencies: Dependencies = ()


def find_rank(engine: Engine, candidates: Flags, sample: Engine | None = None) -> Rank:
    """Rank among the candidates. Columns that are independent in a sample are so in all rows."""
    gram = (sample or engine).reduce(lambda batch: batch.matrix.gram(batch.counts()))
    whitener = whiten_some(gram, candidates, _SUSPECT)
    cleared = whitener.diagonal() > 0
    suspects = (candidates > cleared).nonzero()[0]
    if not len(suspects):
        return Rank(cleared, whitener)
    if sample is not None:
        return find_rank(engine, candidates)
    is_zero = gram.diagonal()[suspects] <= 0
    dependencies: Dependencies = tuple((np.array([column]), np.ones(1)) for column in suspects[is_zero])
    suspects = suspects[~is_zero]
    if not len(suspects):
        return Rank(cleared, whitener, dependencies=dependencies)

    recipes = -(whitener.T @ (whitener @ gram[:, suspects])).T
    recipes[np.arange(len(suspects)), suspects] = 1

    def residual_products(batch: Block) -> tuple[Floats, Floats]:
        residuals = batch.matrix.times(recipes)
        weighted = residuals * batch.counts()
        return weighted @ residuals.T, batch.matrix.transposed_times(weighted)

    products, leftovers = engine.reduce(residual_products)
    explained = leftovers @ whitener.T
    squares = gram.diagonal()[suspects]
    about_zero = (recipes * engine.design.centres) ** 2 @ np.full(len(gram), engine.totals.sum())
    # Among the suspects themselves, products is a Gram matrix again, with a Gram matrix's noise.
    floors = np.maximum.reduce([_DEPENDENT * squares, _ROUNDING * about_zero, 1e-13 * products.diagonal()])
    products = products - explained @ explained.T
    recipes = recipes - explained @ whitener
    inner = whiten(products, floors)
    is_weak = inner.diagonal() > 0
    weak = np.flatnonzero(is_weak)
    whitened = inner[weak] @ recipes
    vanishing = recipes[~is_weak] - products[~is_weak] @ inner[weak].T @ whitened
    dependencies += tuple(_without_noise(recipe, np.sqrt(gram.diagonal())) for recipe in vanishing)
    if not len(weak):
        return Rank(cleared, whitener, dependencies=dependencies)

    lengths = 1 / inner.diagonal()[weak]
    rotation = np.eye(len(gram))
    rotation[:, suspects[weak]] = whitened.T * lengths
    whitener[suspects[weak]], cleared[suspects[weak]] = whitened, True
    return Rank(cleared, whitener, rotation, float((lengths / np.sqrt(squares[weak])).min()), dependencies)


def _without_noise(weights: Floats, lengths: Floats) -> tuple[Integers, Floats]:
    """The columns that take part in a dependency, and their weights, which are most often whole numbers."""
    parts = np.abs(weights) * lengths
    columns = np.flatnonzero(parts > _NEGLIGIBLE * parts.max())
    weights = weights[columns]
    whole = np.rint(weights)
    return columns, np.where(np.abs(weights - whole) <= _NEGLIGIBLE * np.abs(whole), whole, weights)

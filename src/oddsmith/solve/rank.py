"""Which columns depend on earlier ones.

X'X squares the condition number, so it can show that a column is independent, and not that it isn't. The
doubtful ones are judged in a second pass, by their residuals on the other columns, which is as accurate as a
QR factorisation.
"""

import numpy as np
from msgspec import Struct

from oddsmith.base.arrays import Flags, Floats, Integers
from oddsmith.base.records import replace
from oddsmith.engine.engine import Engine
from oddsmith.matrix.block import Block
from oddsmith.solve.whitening import whiten, whiten_some

# As shares of a column's sum of squares: what its residual must keep to be beyond doubt, and to count at
# all. A column far from zero is itself rounded, so the last share is of its squares about zero.
_DOUBTFUL = 1e-7
_DEPENDENT = 1e-18
_ROUNDING = 1e-29
# A column whose part in a dependency is under this share of the largest is there only by rounding.
_NEGLIGIBLE = 1e-9

# Each is some centred columns, and the weights that sum them to zero.
Dependencies = tuple[tuple[Integers, Floats], ...]


class Rank(Struct, frozen=True):
    """The independent columns of a design matrix X.

    Attributes:
        kept: marks them.
        whitener: whitens their X'X.
        rotation: where some are nearly dependent, X times this has their residuals in their place.
        weakest: the smallest such residual's length, as a share of its column's.
        dependencies: one for each candidate that isn't kept.
    """

    kept: Flags
    whitener: Floats
    rotation: Floats | None = None
    weakest: float = 1.0
    dependencies: Dependencies = ()


def find_rank(engine: Engine, candidates: Flags, sample: Engine | None = None) -> Rank:
    """Rank among the candidates. Columns that are independent in a sample are so in all rows."""
    gram = (sample or engine).reduce(lambda block: block.matrix.gram(block.counts()))
    whitener = whiten_some(gram, candidates, _DOUBTFUL)
    independent = whitener.diagonal() > 0
    doubtful = np.flatnonzero(candidates & ~independent)
    if not len(doubtful):
        return Rank(independent, whitener)
    if sample is not None:
        return find_rank(engine, candidates)
    is_zero = gram.diagonal()[doubtful] <= 0
    zero_columns = tuple((np.array([column]), np.ones(1)) for column in doubtful[is_zero])
    rank = Rank(independent, whitener, dependencies=zero_columns)
    if is_zero.all():
        return rank
    return _judge_by_residuals(engine, gram, rank, doubtful[~is_zero])


def _judge_by_residuals(engine: Engine, gram: Floats, rank: Rank, doubtful: Integers) -> Rank:
    """Add each doubtful column to the rank, as either dependent or weak: independent, but only just."""
    # Each row combines the columns into a doubtful one's residual on the independent ones.
    combinations = -(rank.whitener.T @ (rank.whitener @ gram[:, doubtful])).T
    combinations[np.arange(len(doubtful)), doubtful] = 1

    def residual_products(block: Block) -> tuple[Floats, Floats]:
        residuals = block.matrix.times(combinations)
        weighted = residuals * block.counts()
        return weighted @ residuals.T, block.matrix.transposed_times(weighted)

    products, with_columns = engine.reduce(residual_products)
    squares = gram.diagonal()[doubtful]
    about_zero = (combinations * engine.design.centres) ** 2 @ np.full(len(gram), engine.totals.sum())
    # Among the residuals themselves, `products` is a Gram matrix again, with a Gram matrix's noise.
    floors = np.maximum.reduce([_DEPENDENT * squares, _ROUNDING * about_zero, 1e-13 * products.diagonal()])
    # One round of iterative refinement removes what rounding left of the independent columns.
    explained = with_columns @ rank.whitener.T
    products = products - explained @ explained.T
    combinations = combinations - explained @ rank.whitener

    inner = whiten(products, floors)
    is_weak = inner.diagonal() > 0
    whitened = inner[is_weak] @ combinations
    vanishing = combinations[~is_weak] - products[~is_weak] @ inner[is_weak].T @ whitened
    dependencies = tuple(_without_noise(weights, np.sqrt(gram.diagonal())) for weights in vanishing)
    rank = replace(rank, dependencies=rank.dependencies + dependencies)
    if not is_weak.any():
        return rank

    weak = doubtful[is_weak]
    lengths = 1 / inner.diagonal()[is_weak]
    rotation = np.eye(len(gram))
    rotation[:, weak] = whitened.T * lengths
    rank.whitener[weak] = whitened
    rank.kept[weak] = True
    return replace(rank, rotation=rotation, weakest=float((lengths / np.sqrt(squares[is_weak])).min()))


def _without_noise(weights: Floats, lengths: Floats) -> tuple[Integers, Floats]:
    """The columns that take part in a dependency, and their weights, which are most often whole numbers."""
    parts = np.abs(weights) * lengths
    columns = np.flatnonzero(parts > _NEGLIGIBLE * parts.max())
    weights = weights[columns]
    whole = np.rint(weights)
    return columns, np.where(np.abs(weights - whole) <= _NEGLIGIBLE * np.abs(whole), whole, weights)

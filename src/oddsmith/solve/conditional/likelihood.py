"""The conditional likelihood: the chance of a set's own cases, among all ways to choose so many of its rows.

With one case that is a softmax. With m cases among n rows the sum has n-choose-m terms, and the usual
recursion takes n m steps and overflows. But suppose that the rows were independent, with probabilities
p = expit(x b + a), and let S be their number of cases. For any intercept a,

    likelihood = P(the labels as they are) / P(S = m).

Choose a so that S has mean m. Then P(S = m) is about one over its standard deviation s, and nothing
overflows. It is the inverse Fourier transform of S's characteristic function, a product over the rows:

    P(S = m) = (1 / N) sum over t = 2 pi k / N of c(t),     c(t) = exp(-i t m) prod (1 - p + p exp(i t)).

The sum is exact once N is over m and n - m, and exact to rounding once N is about 9 s. The terms fall off as
exp(-s² (1 - cos t)), so however large the set, only a few dozen count. A frequency weight is a power.

Each term is itself a logistic model with the imaginary intercept i t, and complex probabilities p(t). So a
row's chance of being a case is the mean of its p(t), weighted by c(t). The Hessian, which is the variance of
the cases' total x, is the mean of X' diag(p(t) (1 - p(t))) X plus the variance of X' p(t) over the terms.
"""

import numpy as np
from msgspec import Struct

from oddsmith.base.arrays import Floats, Numbers
from oddsmith.family.binary import Binary
from oddsmith.family.family import Gram
from oddsmith.matrix.block import Block
from oddsmith.solve.conditional.sets import SetBlock

_NO_COLUMNS = np.empty((0, 0))


class ConditionalLikelihood(Binary):
    """Stands in for the family of a `Problem` whose engine is a `SetEngine`.

    So Newton's method, the refits of term tests and the profiles all serve as they are. Only the sums over a
    block are conditional, and the blocks carry their own weights.
    """

    def loss_and_gradient(
        self, block: Block, points: Floats, weights: Numbers | None
    ) -> tuple[Floats, Floats]:
        """At each point."""
        sums = [_set_sums(block, predictors, _NO_COLUMNS) for predictors in _predictors(block, points)]
        residuals = np.array([each.residuals for each in sums])
        return np.array([each.loss for each in sums]), block.matrix.transposed_times(residuals)

    def loss_gradient_hessian(
        self, block: Block, point: Floats, weights: Numbers | None, gram: Gram
    ) -> tuple[float, Floats, Floats]:
        """The Hessian is a difference of sums, so it is always taken in full precision."""
        columns = block.matrix.own
        sums = _set_sums(block, _predictors(block, point[None])[0], columns)
        hessian = np.dot(columns * sums.curvatures, columns.T)
        hessian += np.dot(sums.added.T, sums.added) - np.dot(sums.subtracted.T, sums.subtracted)
        return sums.loss, np.dot(columns, sums.residuals), hessian


def _predictors(block: Block, points: Floats) -> Floats:
    products = block.matrix.times(points)
    return products if block.offset is None else products + block.offset


class _SetSums(Struct, frozen=True):
    """What `loops.set_sums` gives for a block."""

    loss: float
    residuals: Floats
    curvatures: Floats
    added: Floats
    subtracted: Floats


def _set_sums(block: Block, predictors: Floats, columns: Floats) -> _SetSums:
    # Imported late, so that a job with no matched sets doesn't start the compiler.
    from oddsmith.solve.conditional.loops import MOST_NODES, set_sums

    assert isinstance(block, SetBlock)
    nodes = np.minimum((block.totals - block.cases) // 2 + 1, MOST_NODES)
    room = int(np.dot(nodes, block.cases > 1)) + len(block.cases)
    added, subtracted = np.empty((2, room, len(columns)))
    residuals, curvatures = np.empty((2, len(predictors)))
    losses = np.empty(len(block.cases))
    filled = np.zeros(2, dtype=np.intp)
    set_sums(
        predictors,
        block.labels,
        block.counts(),
        block.starts.astype(np.uintp),
        block.cases,
        block.totals,
        np.ascontiguousarray(columns),
        losses,
        residuals,
        curvatures,
        added,
        subtracted,
        filled,
    )
    return _SetSums(float(losses.sum()), residuals, curvatures, added[: filled[0]], subtracted[: filled[1]])

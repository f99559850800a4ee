"""What the rows say of one penalised term, while the other terms keep their strengths.

Where the loss is quadratic, the other terms can be integrated out. That leaves a small problem, in which the
restricted likelihood of any strengths for this term is cheap.
"""

import numpy as np
from msgspec import Struct

from oddsmith.base.arrays import Floats
from oddsmith.solve.additive.posterior import whiten_with
from oddsmith.solve.additive.search import Smoothed


def exact_whitener(found: Smoothed) -> Floats:
    """That of H + S. It is factored where the penalties are diagonal, so that a huge one costs no digits."""
    is_fixed = ~found.smoother.problem.free
    hessian = found.quadratic.hessian.copy()
    hessian[is_fixed] = 0
    hessian[:, is_fixed] = 0
    return whiten_with(hessian, found.posterior.penalty)


class Evidence(Struct, frozen=True):
    """A term's `information`, and its `score` at zero, without its own penalty."""

    information: Floats
    score: Floats

    @classmethod
    def of(cls, precision: Floats, penalty: Floats, estimate: Floats) -> "Evidence":
        """From the term's posterior `precision` and its `estimate`, under a diagonal `penalty`."""
        return cls(precision - np.diag(penalty), precision @ estimate)

    def log_likelihood(self, penalty: Floats) -> float:
        """The restricted one under another diagonal penalty, less that of leaving the term out."""
        scales = 1 / np.sqrt(penalty)
        precision = scales * self.information * scales[:, None] + np.eye(len(penalty))
        score = scales * self.score
        _, narrowing = np.linalg.slogdet(precision)
        return float(score @ np.linalg.solve(precision, score) - narrowing) / 2

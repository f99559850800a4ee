"""The sums over clusters that give CR2 and its degrees of freedom.

The estimate is the sum of the adjusted scores' squares. If the model is right, the scores are about normal,
and those of clusters i and j have the covariance P_ij: a cluster's `variances` for i = j, and otherwise
-H_i H_j', where H is its `pulls`. The estimate's own variance is a sum of products of two entries of P_ij,
over all pairs of clusters. Each such sum is rearranged here into sums over single clusters.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from msgspec import Struct

from oddsmith.base.arrays import Floats
from oddsmith.estimators.covariance import Satterthwaite
from oddsmith.inference.clusters.adjustment import AdjustedClusters
from oddsmith.inference.hypotheses import Hypothesis

# Up to so many parameters, the covariance among all the estimate's entries is kept: 45,000 numbers at most.
MOST_FULLY_DESCRIBED = 24
# Beyond either, a joint test's sum over pairs of clusters is bounded rather than found.
_WIDEST_PAIR_SUM = 1600
_MOST_PAIR_WORK = 1e10

# Arrays, or tuples of them, that add up over clusters.
Sums = tuple[Any, ...]


class FullVariability(Struct, frozen=True):
    """For few parameters: enough to give any contrast or joint test its degrees of freedom later."""

    root: Floats

    def sums(self, clusters: AdjustedClusters) -> Sums:
        """The products among the entries of P_jj, less those that the sum over all pairs will add for it."""
        first, second = np.triu_indices(len(self.root))
        pulls = np.ascontiguousarray(clusters.pulls)
        own = clusters.variances[:, first, second]
        counted = (pulls @ np.ascontiguousarray(pulls.swapaxes(1, 2)))[:, first, second]
        flat = pulls.reshape(len(pulls), -1)
        return own.T @ own - counted.T @ counted, flat.T @ flat

    def satterthwaite(self, sums: Sums, expectation: Floats, alone: Floats) -> Satterthwaite:
        """From the `sums` over every cluster."""
        own, pulls = sums
        size = len(self.root)
        first, second = np.triu_indices(size)
        places = np.empty((size, size), dtype=np.intp)
        places[first, second] = places[second, first] = np.arange(len(first))

        # products[s, t, u, v] is the sum of P_ij[s, u] P_ij[t, v].
        pairs = pulls.reshape((size,) * 4).transpose(0, 2, 1, 3).reshape(size**2, size**2)
        products = (pairs @ pairs.T).reshape((size,) * 4) + own[places[:, None, :, None], places[:, None, :]]
        variability = (products + products.swapaxes(2, 3))[first, second][:, first, second]
        return Satterthwaite(
            self.root, expectation, np.ascontiguousarray(variability + variability.T) / 2, alone
        )


class ChosenVariability(Struct, frozen=True):
    """For many parameters: the degrees of freedom of each, and of some joint tests.

    Attributes:
        singles: (parameters, whitened): each parameter's direction, of length 1 or, if it is aliased, 0.
        bases: for each of the `hypotheses`, an orthonormal basis of its whitened contrasts, in rows.
    """

    root: Floats
    singles: Floats
    hypotheses: Sequence[Hypothesis]
    bases: Sequence[Floats]
    cluster_count: int

    @classmethod
    def of(
        cls, root: Floats, about_zero: Floats, hypotheses: Sequence[Hypothesis], cluster_count: int
    ) -> "ChosenVariability":
        """`about_zero` gives each parameter that tables show, as a contrast."""
        singles = about_zero @ root.T
        singles /= np.linalg.norm(singles, axis=1, keepdims=True).clip(min=1e-300)
        hypotheses = [each for each in hypotheses if len(each.contrasts)]
        bases = [np.linalg.qr(root @ each.contrasts.T)[0].T for each in hypotheses]
        return cls(root, singles, hypotheses, bases, cluster_count)

    def sums(self, clusters: AdjustedClusters) -> Sums:
        """Those of the single parameters, all at once, and then those of each hypothesis."""
        pulls = np.ascontiguousarray((self.singles @ clusters.pulls).swapaxes(0, 1))
        variances = np.vecdot(self.singles @ clusters.variances, self.singles)
        own = (variances**2).sum(axis=0) - (np.vecdot(pulls, pulls) ** 2).sum(axis=1)
        return (own, pulls.swapaxes(1, 2) @ pulls), *(self._joint_sums(each, clusters) for each in self.bases)

    def _is_exact(self, basis: Floats) -> bool:
        return basis.size <= _WIDEST_PAIR_SUM and self.cluster_count * basis.size**2 <= _MOST_PAIR_WORK

    def _joint_sums(self, basis: Floats, clusters: AdjustedClusters) -> Sums:
        pulls = basis @ clusters.pulls
        own = _total_variance(basis @ clusters.variances @ basis.T)
        counted = pulls @ pulls.swapaxes(1, 2)
        if self._is_exact(basis):
            flat = pulls.reshape(len(pulls), -1)
            return own - _total_variance(counted), flat.T @ flat
        flat = pulls.reshape(-1, pulls.shape[2])
        return own - (len(basis) + 1) * np.sum(counted**2), flat.T @ flat

    def satterthwaite(self, sums: Sums, expectation: Floats, alone: Floats) -> Satterthwaite:
        """From the `sums` over every cluster."""
        (own, pulls), *joint_sums = sums
        means = np.vecdot(self.singles @ expectation, self.singles)
        parameter_df = _df(means**2, own + (pulls**2).sum(axis=(1, 2)))

        joint_df = []
        for hypothesis, basis, (own, pulls) in zip(self.hypotheses, self.bases, joint_sums, strict=True):
            count = len(basis)
            if self._is_exact(basis):
                pairs = pulls.reshape(basis.shape * 2)
                total = own + np.sum(pairs * (pairs + pairs.swapaxes(0, 2)))
            else:
                # For a q by q matrix, trace(P)^2 + trace(PP) is at most q + 1 times its sum of squares.
                total = own + (count + 1) * np.sum(pulls**2)
            mean = np.sum(basis @ expectation * basis) / count
            joint_df.append((hypothesis.parameters, float(_df(count * (count + 1) * mean**2, total))))
        return Satterthwaite(self.root, np.empty((0, 0)), None, alone, parameter_df, tuple(joint_df))


def _total_variance(matrices: Floats) -> float:
    """The sum of trace(P)^2 + trace(PP) over some symmetric matrices."""
    return float(np.sum(np.trace(matrices, axis1=1, axis2=2) ** 2) + np.sum(matrices**2))


def _df(numerators: Any, denominators: Any) -> Floats:
    """Finite, so that a file can hold them, and at least 1."""
    return np.asarray(np.clip(numerators / np.maximum(denominators, 1e-12), 1, 1e12))

"""Bell and McCaffrey's (2002) adjustment of each cluster's residuals, in time linear in its rows.

A fit draws a cluster's residuals e towards zero: their covariance is I - ZZ', not I. Any matrix B for which
B (I - ZZ') B' = I undoes that. The usual one is B = G^(-1/2) T, where T holds the outcomes' variances on its
diagonal and G = T (I - ZZ') T.

G has a row for each of the cluster's rows, so it is formed only for clusters that are hardly larger than the
number of parameters. For the others, G^(-1/2) is (2 / pi) times the integral of (t^2 + G)^(-1) over t > 0.
G is diagonal less a matrix of low rank, so Woodbury's identity turns each point of a quadrature into two
weighted sums of squares of the rows. Those add up over blocks, like everything else.
"""

import math
from collections.abc import Iterator

import numpy as np
from msgspec import Struct

from oddsmith.base.arrays import Floats, slices
from oddsmith.base.records import cached_property
from oddsmith.inference.clusters.rows import WhitenedRows
from oddsmith.inference.clusters.sums import ClusterSums

# Smaller variances are raised to this share of the largest. Such rows have almost no weight.
_LEAST_VARIANCE = 1e-5
# The quadrature has this error for leverages up to 1 - `_LEAST_REMAINDER`, and slowly loses digits beyond.
_QUADRATURE_ERROR = 1e-9
_LEAST_REMAINDER = 1e-4
# A cluster whose leverage is this close to 1 settles some contrast by itself.
_ALONE = 1e-9
_CHUNK_CELLS = 2**19


class AdjustedClusters(Struct, frozen=True):
    """Some clusters, after adjustment. Each of the first three arrays has an entry for each cluster.

    Attributes:
        scores: Z'Be.
        variances: the covariance of those scores, if the model is right.
        pulls: Z'BZ, by which the fit ties each cluster's score to the others'.
        alone: (directions, parameters), those that one of these clusters settles by itself.
    """

    scores: Floats
    variances: Floats
    pulls: Floats
    alone: Floats


class Adjustment(Struct, frozen=True, dict=True):
    """The adjustment for `size` parameters, and outcomes whose variances run from `lowest` to `highest`."""

    size: int
    lowest: float
    highest: float

    @property
    def most_direct_rows(self) -> int:
        """Up to so many rows, G's own eigenvalues are quicker than the quadrature."""
        return max(40, 4 * self.size)

    @property
    def moment_count(self) -> int:
        """How many numbers `moments` gives for each cluster."""
        return len(self._weights(np.ones((1, 1)))[0]) * math.comb(self.size + 2, 2)

    def whole_clusters(self, rows: WhitenedRows) -> Iterator[AdjustedClusters]:
        """Adjust clusters all of whose rows are here, many of about one size at a time."""
        for stack in rows.stacked(self._most_stacked):
            if stack.values.shape[1] <= self.most_direct_rows:
                yield self._directly(stack.values, stack.variances)
            else:
                yield self.from_moments(self._moments(stack.values, stack.variances))

    def _most_stacked(self, height: int) -> int:
        if height <= self.most_direct_rows:
            return _CHUNK_CELLS // (height + self.size) ** 2
        return _CHUNK_CELLS // (height * self.size + 2 * self.moment_count)

    def _scaled(self, variances: Floats) -> Floats:
        """As shares of the largest, which leaves B as it is."""
        return (variances / self.highest).clip(_LEAST_VARIANCE, 1)

    # Small clusters.

    def _directly(self, values: Floats, variances: Floats) -> AdjustedClusters:
        """`values` is shaped (clusters, rows, parameters + 1)."""
        variances = self._scaled(variances)
        columns = np.ascontiguousarray(values[..., :-1].swapaxes(1, 2))
        scaled = values * variances[..., None]
        remainders = -scaled[..., :-1] @ (columns * variances[:, None])
        diagonal = np.arange(values.shape[1])
        remainders[:, diagonal, diagonal] += variances**2
        eigenvalues, axes = np.linalg.eigh(remainders)
        roots = np.sqrt(eigenvalues.clip(min=_ALONE * variances.min(axis=1, keepdims=True) ** 2))
        adjusted = (columns @ axes / roots[:, None]) @ (axes.swapaxes(1, 2) @ scaled)

        squares = columns @ values
        alone: list[Floats] = [np.empty((0, self.size))]
        for place in _with_full_leverage(squares):
            inverses = [columns[place] / variances[place] ** power @ values[place] for power in (1, 2)]
            alone.append(_set_aside_alone(adjusted[place], squares[place], *inverses))
        return AdjustedClusters(
            adjusted[..., -1], squares[..., :-1], adjusted[..., :-1], np.concatenate(alone)
        )

    # Large clusters.

    def moments(self, rows: WhitenedRows) -> ClusterSums:
        """Each cluster's sums of squares and products under each weighting, over those of its rows here."""
        codes = np.unique(rows.clusters)
        sums = np.empty((len(codes), self.moment_count))
        for stack in rows.stacked(lambda height: _CHUNK_CELLS // (height * self.size + self.moment_count)):
            sums[np.searchsorted(codes, stack.clusters)] = self._moments(stack.values, stack.variances)
        return ClusterSums(sums, codes)

    def _moments(self, values: Floats, variances: Floats) -> Floats:
        count, height, width = values.shape
        first, second = np.triu_indices(width)
        total = np.zeros((count, self.moment_count // len(first), len(first)))
        for part in slices(height, max(_CHUNK_CELLS // (count * len(first)), 64)):
            columns = np.ascontiguousarray(values[:, part].swapaxes(1, 2))
            products = columns[:, first] * columns[:, second]
            total += self._weights(self._scaled(variances[:, part])) @ products.swapaxes(1, 2)
        return total.reshape(count, -1)

    def _weights(self, variances: Floats) -> Floats:
        """(clusters, weightings, rows). Where all variances are the same, one weighting stands for all."""
        if self.lowest == self.highest:
            return np.ones_like(variances)[:, None]
        return self._every_weight(variances)

    def _every_weight(self, variances: Floats) -> Floats:
        """For a variance v: 1, 1/v and 1/v^2; then 1 / (t^2 + v^2) at each point t; then v times those."""
        squared_points, _ = self._quadrature
        each = variances[:, None]
        resolvents = 1 / (squared_points[:, None] + each**2)
        return np.concatenate(
            [np.ones_like(each), 1 / each, 1 / each**2, resolvents, each * resolvents], axis=1
        )

    def from_moments(self, moments: Floats) -> AdjustedClusters:
        """Adjust clusters from the `moments` of all their rows."""
        first, second = np.triu_indices(self.size + 1)
        places = np.empty((self.size + 1, self.size + 1), dtype=np.intp)
        places[first, second] = places[second, first] = np.arange(len(first))
        sums = moments.reshape(len(moments), -1, len(first)).take(places[:-1], axis=2)
        if self.lowest == self.highest:
            sums = sums * self._every_weight(np.ones((1, 1)))[..., None]

        squared_points, weights = self._quadrature
        squares = sums[:, 0].copy()
        resolved, scaled = np.split(sums[:, 3:], 2, axis=1)
        # Z'T (t^2 + T^2)^(-1) T [Z e], and Woodbury's inner matrix.
        shrunk = squares[:, None] - squared_points[:, None, None] * resolved
        inner = np.eye(self.size) * (1 + 1e-13) - shrunk[..., :-1]
        solved = np.linalg.solve(inner, scaled[..., :-1]).swapaxes(2, 3)
        scores = scaled[..., -1] + np.vecdot(solved, shrunk[..., None, :, -1])
        adjusted = np.einsum("n,cnij->cij", weights, np.concatenate([solved, scores[..., None]], axis=3))

        alone: list[Floats] = [np.empty((0, self.size))]
        for place in _with_full_leverage(squares):
            alone.append(_set_aside_alone(adjusted[place], squares[place], sums[place, 1], sums[place, 2]))
        return AdjustedClusters(
            adjusted[..., -1], squares[..., :-1], adjusted[..., :-1], np.concatenate(alone)
        )

    @cached_property
    def _quadrature(self) -> tuple[Floats, Floats]:
        lowest = max(self.lowest / self.highest, _LEAST_VARIANCE)
        return inverse_root_quadrature(_LEAST_REMAINDER * lowest**2)


def inverse_root_quadrature(least: float) -> tuple[Floats, Floats]:
    """Squared points s and weights w, such that the sum of w / (s + x) is x^(-1/2) from `least` to 1.

    It is the midpoint rule after Hale, Higham and Trefethen's (2008) elliptic change of variable, whose
    number of points grows only as the logarithm of the range.
    """
    from scipy.special import ellipj, ellipkm1

    half = math.ceil((3 - math.log(least)) * math.log(4 / _QUADRATURE_ERROR) / (4 * math.pi**2))
    step = ellipkm1(least) / (2 * half)
    sines, cosines, deltas, _ = ellipj((np.arange(half) + 0.5) * step, 1 - least)
    squared_points = least * (sines / cosines) ** 2
    weights = 2 / math.pi * step * math.sqrt(least) * deltas / cosines**2
    # The upper half mirrors the lower, where the elliptic functions keep their digits.
    return (
        np.concatenate([squared_points, least / squared_points]),
        np.concatenate([weights, weights * math.sqrt(least) / squared_points]),
    )


def _with_full_leverage(squares: Floats) -> list[int]:
    """The clusters that may settle a contrast alone. There are no more of them than parameters."""
    places: list[int] = np.flatnonzero(np.trace(squares, axis1=1, axis2=2) > 1 - _ALONE).tolist()
    return places


def _set_aside_alone(adjusted: Floats, squares: Floats, over_variance: Floats, over_square: Floats) -> Floats:
    """The directions that one cluster settles alone, as its own indicator does.

    G is then singular, and its pseudo-inverse is wanted (Pustejovsky and Tipton, 2018). This corrects
    `adjusted` and `squares` to that, in place. All four arrays are Z' D [Z e], for some matrix D.
    """
    leverages, axes = np.linalg.eigh(squares[:, :-1])
    alone = axes[:, leverages > 1 - _ALONE]
    adjusted -= adjusted[:, :-1] @ alone @ (alone.T @ squares)
    unseen = over_variance[:, :-1] @ alone
    squares[:, :-1] -= unseen @ np.linalg.solve(alone.T @ over_square[:, :-1] @ alone, unseen.T)
    return np.asarray(alone.T)

"""Sums over each cluster's rows, which may lie in any blocks."""

import numpy as np
from msgspec import Struct

from oddsmith.base.arrays import Floats, Integers


class ClusterSums(Struct, frozen=True):
    """Some numbers, summed in each cluster.

    Attributes:
        sums: (clusters, numbers).
        codes: the clusters of one block, in order. None in a running total, where a code is a place.
    """

    sums: Floats
    codes: Integers | None = None

    @property
    def places(self) -> Integers:
        """Each cluster's place in a running total."""
        return np.arange(len(self.sums)) if self.codes is None else self.codes

    @property
    def length(self) -> int:
        """How long a running total must be to hold these."""
        return len(self.sums) if self.codes is None else int(self.codes.max(initial=-1)) + 1

    def merged(self, other: "ClusterSums") -> "ClusterSums":
        """The sum of both. A running total is added to in place, and grows by half when it is full."""
        sums = self.sums
        # Dask may hand over an array that can't be written to.
        if self.codes is not None or other.length > self.length or not sums.flags.writeable:
            length = self.length if other.length <= self.length else other.length * 3 // 2
            sums = np.zeros((length, sums.shape[1]))
            sums[self.places] = self.sums
        sums[other.places] += other.sums
        return ClusterSums(sums)

    def by_code(self) -> Floats:
        """With a row for every code, which is zero for a cluster that has no rows."""
        result = np.zeros((self.length, self.sums.shape[1]))
        result[self.places] = self.sums
        return result

"""The training rows, and bootstrap resamples of them that are drawn as the rows were."""

from operator import add
from typing import Any

import numpy as np
from msgspec import Struct

from oddsmith.base.arrays import Floats, Integers, joined_blocks, running
from oddsmith.matrix.source_block import SourceBlock
from oddsmith.prepare.prepared import Prepared

# Keeps these draws apart from those of the split and the folds, which have the same seed.
_STREAM = 11


class Bootstrap(Struct, frozen=True):
    """Each training row's class and weight, and the way to draw them again.

    Attributes:
        units: Each row's cluster, numbered so that those of a stratum are together. None if each row stands
            for as many independent rows as its weight.
        sizes: The number of units in each stratum.
        is_survey: Whether to draw one unit fewer in each stratum and weight them up (Rao and Wu, 1988).
    """

    labels: Integers
    weights: Floats
    seed: int
    units: Integers | None = None
    sizes: Integers | None = None
    is_survey: bool = False

    @classmethod
    def of(cls, rows: Prepared, seed: int) -> "Bootstrap":
        """From one pass over the rows."""

        def read(source: SourceBlock) -> list[tuple[Any, ...]]:
            return [(source.block.labels, source.block.counts(), source.strata, source.clusters)]

        blocks = rows.over_blocks(read, add)
        labels, weights, strata, clusters = joined_blocks(blocks)
        if rows.design.is_independent:
            return cls(labels, weights, seed)
        strata = np.zeros(len(labels), dtype=np.intp) if strata is None else strata
        clusters = np.arange(len(labels)) if clusters is None else clusters
        pairs, units = np.unique(np.column_stack([strata, clusters]), axis=0, return_inverse=True)
        _, sizes = np.unique(pairs[:, 0], return_counts=True)
        return cls(labels, weights, seed, units.ravel(), sizes, rows.design.is_survey)

    def draw(self, number: int) -> Floats:
        """The rows' weights in one resample, which depend only on the seed and its number."""
        generator = np.random.default_rng([self.seed, _STREAM, number])
        if self.units is None or self.sizes is None:
            return self._independent_rows(generator)
        draws = np.maximum(self.sizes - 1, 1) if self.is_survey else self.sizes
        strata = np.repeat(np.arange(len(draws)), draws)
        drawn = running(self.sizes)[strata] + generator.integers(self.sizes[strata])
        multipliers = np.bincount(drawn, (self.sizes / draws)[strata], self.sizes.sum())
        return np.asarray(self.weights * multipliers[self.units])

    def _independent_rows(self, generator: np.random.Generator) -> Floats:
        count = len(self.weights)
        if (self.weights == 1).all():
            return np.bincount(generator.integers(count, size=count), minlength=count).astype(np.float64)
        total = self.weights.sum()
        return generator.multinomial(max(round(total), 1), self.weights / total).astype(np.float64)

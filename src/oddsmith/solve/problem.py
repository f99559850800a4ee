"""A likelihood on some rows: what every fit and refit of them has in common."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from oddsmith.base.arrays import Flags, Floats, Integers, Numbers, highest
from oddsmith.base.caching import cached_property
from oddsmith.engine.engine import Engine
from oddsmith.family.family import Family
from oddsmith.matrix.block import Block, MatrixBlock
from oddsmith.solve.passes import Result, Task, run, run_together
from oddsmith.solve.rank import Rank

# Penalised fits wider than this are steered by an outline of the Hessian.
WIDEST_WHOLE_HESSIAN = 1600
_MOST_ANCHORS = 2100
_MOST_ANCHOR_CELLS = 2e7


@dataclass(frozen=True)
class Problem:
    """Parameters multiply centred columns. Only those of the `kept` columns are free; the rest stay zero."""

    engine: Engine
    family: Family
    kept: Flags
    rank: Rank | None = None

    def run(self, task: Task[Result]) -> Result:
        return run(self.engine, self.family, task)

    def run_together(self, tasks: Sequence[Task[Result]]) -> list[Result]:
        return run_together(self.engine, self.family, tasks)

    def per_parameter(self, per_column: Numbers) -> Numbers:
        if len(per_column) == self.family.size:
            return per_column.copy()
        result = np.empty(self.family.size, per_column.dtype)
        result[self.family.layout] = per_column
        return result

    @cached_property
    def free(self) -> Flags:
        free = self.per_parameter(self.kept)
        if len(self.family.layout) == self.family.labels:
            free[0] = False  # With an equation for every label, one intercept must stand still.
        return free

    @cached_property
    def free_count(self) -> int:
        return int(np.count_nonzero(self.free))

    @cached_property
    def null_point(self) -> Floats:
        """The fit that knows only the labels' totals."""
        point = np.zeros(self.family.size)
        if self.kept[0]:
            point[self.family.layout[:, 0]] = self.family.null_intercepts(self.engine.totals)
        return point

    def loss(self, parameters: Floats) -> float:
        family = self.family
        return float(
            self.engine.reduce(
                lambda batch: family.loss_and_gradient(batch, parameters[None], batch.weights)[0][0]
            )
        )

    @cached_property
    def _units(self) -> Floats:
        """The change in each parameter that moves logits by about 1.

        Where Hessians are dear, that means the rows in which its column matters, but no row by over 30.
        """
        design = self.engine.design
        spans = design.encoding.spans
        sizes = spans if self.hessian_cost <= 1 else np.maximum(design.scales, spans / 30)
        return self.per_parameter(1.0 / np.where(spans > 0.0, sizes, 1.0))

    def reach(self, parameters: Floats, step: Floats) -> float:
        """About the most that a step moves logits; less for those that are already in the thousands."""
        return float(highest(abs(step) / (self._units + 1e-3 * abs(parameters))))

    @property
    def weakest(self) -> float:
        """The share of its length that the most nearly dependent column has to itself, if that is tiny."""
        return self.rank.weakest if self.rank else 1.0

    @property
    def noise(self) -> float:
        """How precisely logits can be computed, given that nearly dependent columns cancel."""
        return 1e-15 / self.weakest

    @cached_property
    def rotation(self) -> "Rotation | None":
        if self.rank is None or self.rank.rotation is None:
            return None
        matrix = np.zeros((self.family.size,) * 2)
        for parameters in self.family.layout:
            matrix[np.ix_(parameters, parameters)] = self.rank.rotation
        # The matrix is the identity plus a part that vanishes when raised to a high enough power.
        scales = self._units
        inverse = np.linalg.inv(matrix / scales[:, None] * scales) * scales[:, None] / scales
        return Rotation(self.rank.rotation.T.copy(), matrix, inverse)

    def steady_matrix(self, batch: Block) -> MatrixBlock:
        """The block, with any nearly dependent columns swapped for their residuals."""
        return batch.matrix if self.rotation is None else self.rotation.batch(batch).matrix

    @cached_property
    def fits_float32(self) -> bool:
        """Whether a Hessian's entries stay inside float32's range."""
        totals = self.engine.totals
        sizes = np.concatenate([self._units, np.sqrt(totals[totals > 0])])
        return bool(self.rotation is None and sizes.min() > 1e-8 and sizes.max() < 1e8)

    @cached_property
    def anchors(self) -> Integers | None:
        """The columns that an outline keeps whole, or None if the whole Hessian is used."""
        if self.rank is not None or self.family.size <= WIDEST_WHOLE_HESSIAN:
            return None
        dense = self.engine.design.dense_columns
        cells = self.family.layout.size * len(dense)
        return dense if len(dense) <= _MOST_ANCHORS and cells <= _MOST_ANCHOR_CELLS else dense[:1]

    @property
    def is_slow_to_read(self) -> bool:
        """Whether fetching the rows costs so much that a Hessian adds little to a pass."""
        return self.engine.reading_cost > 0 and self.hessian_cost < 1.6

    @cached_property
    def hessian_cost(self) -> float:
        """A Hessian's cost in passes for a gradient, from a rough count of nanoseconds; 1 if trivial."""
        rows, size, design = self.engine.rows, self.family.size, self.engine.design
        if rows * size**2 <= 4e6 and size <= 100:
            return 1.0
        equations, dense, entries = (
            len(self.family.layout),
            len(design.dense_columns),
            design.sparse_entries,
        )
        products = 1 if self.family.shares_slopes else equations
        gradient = (
            rows * (products * 0.1 * dense + 0.3 * dense + products * (6 + 1.5 * entries)) + 50 * size + 4e4
        )
        gradient += rows * self.engine.reading_cost
        gram = rows * (0.8 * dense + dense**2 / 250 + entries * (entries + dense) / 2)
        if self.anchors is None:
            return 1.1 + (gram * products * (products + 1) / 2 + size**3 / 25) / gradient
        anchors = len(self.anchors)
        return 3 + products * (rows * anchors * (dense / 30 + entries) + anchors**3 / 25) / gradient


@dataclass(frozen=True)
class Rotation:
    """Swaps nearly dependent columns for their residuals. Parameters are `matrix` times the rotated ones."""

    recipes: Floats
    matrix: Floats
    inverse: Floats

    def batch(self, batch: Block) -> Block:
        return replace(batch, matrix=MatrixBlock.of_columns(batch.matrix.times(self.recipes)))

"""A likelihood on some rows: what every fit and refit of them has in common."""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct

from oddsmith.base.arrays import Flags, Floats, Numbers
from oddsmith.base.records import cached_property, replace
from oddsmith.engine.engine import Engine
from oddsmith.family.family import Family
from oddsmith.matrix.block import Block, MatrixBlock
from oddsmith.solve.passes import Result, Task, run, run_together
from oddsmith.solve.rank import Rank
from oddsmith.solve.strategy import Strategy, choose_strategy

_SHIFTS_TRIED = 9


class Rotation(Struct, frozen=True):
    """Swaps nearly dependent columns for their residuals, so that the Hessian keeps its digits.

    Attributes:
        combinations: each rotated column, as a row of weights on the columns.
        matrix: takes rotated parameters to the usual ones.
        inverse: takes them back.
    """

    combinations: Floats
    matrix: Floats
    inverse: Floats

    def rotated(self, block: Block) -> Block:
        """The same rows, with the rotated columns."""
        return replace(block, matrix=MatrixBlock.of_columns(block.matrix.times(self.combinations)))


class Problem(Struct, frozen=True, dict=True):
    """Parameters multiply centred columns. Only those of the `kept` columns are free; the rest stay zero.

    `rank` is known once the aliased columns have been looked for, which a penalised fit doesn't need.
    """

    engine: Engine
    family: Family
    kept: Flags
    rank: Rank | None = None

    @classmethod
    def of(cls, engine: Engine, family: Family) -> "Problem":
        """The problem with every column that varies, and the intercept if the formula has one."""
        encoding = engine.design.encoding
        kept = encoding.spans > 0
        kept[0] = encoding.intercept
        return cls(engine, family, kept)

    @cached_property
    def strategy(self) -> Strategy:
        """How its Hessian is used."""
        return choose_strategy(self.engine, self.family, needs_whole_hessian=self.rank is not None)

    # Passes over the rows.

    def run(self, task: Task[Result]) -> Result:
        """Give a computation the sums that it asks for, until it ends."""
        return run(self.engine, self.family, task)

    def run_together(self, tasks: Sequence[Task[Result]]) -> list[Result]:
        """The same for several, which share their passes."""
        return run_together(self.engine, self.family, tasks)

    def loss(self, parameters: Floats) -> float:
        """The negative log-likelihood."""
        return float(self._losses(parameters[None])[0])

    def _losses(self, points: Floats) -> Floats:
        family = self.family
        return self.engine.reduce(lambda block: family.loss_and_gradient(block, points, block.weights)[0])

    # Parameters.

    @property
    def has_intercept(self) -> bool:
        """Whether the first column's parameters are free."""
        return bool(self.kept[0])

    def per_parameter(self, per_column: Numbers) -> Numbers:
        """Each column's value, for each parameter that multiplies that column."""
        result = np.empty(self.family.size, per_column.dtype)
        result[self.family.layout] = per_column
        return result

    @cached_property
    def free(self) -> Flags:
        """The parameters that are estimated."""
        free = self.per_parameter(self.kept)
        if self.family.is_overparameterised:
            free[0] = False  # With an equation for every label, one intercept must stand still.
        return free

    @cached_property
    def free_count(self) -> int:
        """How many parameters are estimated."""
        return int(np.count_nonzero(self.free))

    def about_zero(self) -> Floats:
        """The matrix that takes parameters for centred columns to those for the columns as they are."""
        matrix = np.eye(self.family.size)
        for equation in self.family.layout:
            matrix[equation[0], equation[1:]] = -self.engine.design.centres[1:]
        return matrix

    @cached_property
    def null_point(self) -> Floats:
        """The fit that knows only the labels' totals."""
        point = np.zeros(self.family.size)
        if self.has_intercept:
            point[self.family.layout[:, 0]] = self.family.null_intercepts(self.engine.totals)
        return point

    @cached_property
    def first_point(self) -> Floats:
        """Where a search starts when nothing better is known: the null point, allowing for any offset.

        The logit's loss grows only linearly, so a line search soon undoes an offset. Another link's may grow
        exponentially, and Newton's method would then need a step for each unit of it.
        """
        has_offset = self.engine.design.encoding.offset is not None
        if self.family.link.is_logit or not (has_offset and self.has_intercept):
            return self.null_point
        extremes = self.engine.map(_offset_extremes)
        shifts = np.linspace(np.min(extremes), np.max(extremes), _SHIFTS_TRIED)
        points = np.tile(self.null_point, (len(shifts), 1))
        points[:, self.family.layout[:, 0]] -= shifts[:, None]
        best: Floats = points[self._losses(points).argmin()]
        return best

    # Scales and rounding.

    @cached_property
    def log_odds_per_unit(self) -> float:
        """How far the log-odds move with the linear predictor, in the null model. Under the logit it is 1."""
        if self.family.link.is_logit:
            return 1.0
        intercepts = self.family.null_intercepts(self.engine.totals)
        slopes, _ = self.family.curve.log_odds_derivatives(intercepts)
        return float(slopes.mean())

    @cached_property
    def _units(self) -> Floats:
        """The change in each parameter that moves linear predictors by about 1.

        Where Hessians are dear, that means the rows in which its column matters, but no row by over 30.
        """
        design = self.engine.design
        spans = design.encoding.spans
        sizes = spans
        if not self.strategy.hessians_are_cheap:
            sizes = np.maximum(design.scales, spans / 30)
        return self.per_parameter(1.0 / np.where(spans > 0.0, sizes, 1.0))

    def reach(self, parameters: Floats, step: Floats) -> float:
        """About the most that a step moves linear predictors; less for those already in the thousands."""
        return float((np.abs(step) / (self._units + 1e-3 * np.abs(parameters))).max())

    @property
    def weakest(self) -> float:
        """The share of its length that the most nearly dependent column has to itself, if that is tiny."""
        return self.rank.weakest if self.rank else 1.0

    @property
    def noise(self) -> float:
        """How precisely linear predictors can be computed, given that nearly dependent columns cancel."""
        return 1e-15 / self.weakest

    @cached_property
    def rotation(self) -> Rotation | None:
        """None unless some columns are nearly dependent."""
        if self.rank is None or self.rank.rotation is None:
            return None
        matrix = np.zeros((self.family.size, self.family.size))
        for equation in self.family.layout:
            matrix[np.ix_(equation, equation)] = self.rank.rotation
        # Inverting in the parameters' own units keeps the digits of columns of very different sizes.
        units = self._units
        inverse = np.linalg.inv(matrix / units[:, None] * units) * units[:, None] / units
        return Rotation(self.rank.rotation.T.copy(), matrix, inverse)

    def steady_matrix(self, block: Block) -> MatrixBlock:
        """The block's matrix, with any nearly dependent columns swapped for their residuals."""
        if self.rotation is None:
            return block.matrix
        return self.rotation.rotated(block).matrix

    @cached_property
    def fits_float32(self) -> bool:
        """Whether a Hessian's entries stay inside float32's range."""
        totals = self.engine.totals
        sizes = np.concatenate([self._units, np.sqrt(totals[totals > 0])])
        return bool(self.rotation is None and sizes.min() > 1e-8 and sizes.max() < 1e8)


def _offset_extremes(block: Block) -> tuple[float, float]:
    assert block.offset is not None
    return float(block.offset.min()), float(block.offset.max())

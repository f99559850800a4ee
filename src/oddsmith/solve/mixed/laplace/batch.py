"""One batch's part in Laplace's approximation, with its derivatives.

In the terms of `modes`, the approximate loss is

    F = the rows' loss + u'u / 2 + log det(H) / 2, at the modes u.

The determinant changes with each row's curvature w by half of h = a'H⁻¹a, where a is that row of A. So a
shift of the row changes it by c = h w' / 2. The parameters also move the modes, and one solution accounts for
that in all of them at once: with the adjoint v = H⁻¹A'c and s = Av, a direct shift of a row changes F by

    e = r + c - s w.

The gradient in the fixed effects is then X'e, and that in a row's loadings a is e u - r v + w H⁻¹a. Only the
entries of H⁻¹ within its factor's pattern are needed. W is the observed curvature, as in glmmTMB and clmm.
"""

import numpy as np
from msgspec import Struct

from oddsmith.base.arrays import Floats, Integers
from oddsmith.base.records import replace
from oddsmith.family.family import Family
from oddsmith.solve.mixed.laplace import row_loops
from oddsmith.solve.mixed.laplace.modes import EffectsPoint, EffectsProblem
from oddsmith.solve.mixed.laplace.rows import LaplaceRows
from oddsmith.solve.mixed.marginal import LevelModes, ParameterLayout
from oddsmith.solve.strategy import Detail

# In a group of millions, one step leaves the modes with a gradient above this, and they need a few more.
_SETTLED = 1e-6
_MOST_CORRECTIONS = 2


class BatchLevels(Struct, frozen=True):
    """The modes of the levels of one grouping that a batch has, with their codes."""

    codes: Integers
    found: LevelModes


class LaplaceKernel(Struct, frozen=True):
    """The work on each batch at one point. It holds nothing large, so it can be sent to Dask's workers."""

    family: Family
    layout: ParameterLayout
    parameters: Floats

    def sums(self, detail: Detail, steps: Floats | None, rows: LaplaceRows) -> tuple[float, Floats, Floats]:
        """F, its gradient, and a rough Hessian or the change in the gradient over each row of `steps`."""
        size = self.layout.size
        curvature: Floats = np.zeros((0 if detail == Detail.GRADIENT else size, size))
        with np.errstate(all="ignore"):  # A trial point may be so far out that its loss is infinite.
            modes = self._modes(rows)
            if modes is None:
                return np.inf, np.zeros(size), curvature
            if detail == Detail.EXACT:
                modes = modes.problem.at(modes.effects + modes.step)  # Differences need every digit.
            loss, gradient = self._loss_and_gradient(modes)
            if detail == Detail.ROUGH:
                curvature = self._average_information(modes)
            elif steps is not None:
                curvature = np.array([self._gradient_after(step, modes) - gradient for step in steps])
        return loss, gradient, curvature

    def levels(self, rows: LaplaceRows) -> list[list[BatchLevels]]:
        """For each grouping, the modes of b = Lu and their covariances, in a list of one for merging."""
        modes = self._modes(rows)
        assert modes is not None  # They are asked for only where the loss was found to be finite.
        effects = modes.effects + modes.step
        inverse = modes.hessian.selected_inverse()
        width = rows.values.shape[1]
        pairs = np.zeros((width, width), np.intp)
        pairs[np.tril_indices(width)] = np.arange(rows.pattern.slots.shape[1])
        pairs = np.maximum(pairs, pairs.T)
        result = []
        for present, span in zip(rows.levels, rows.spans, strict=True):
            factor = modes.problem.factor[span, span]
            found = LevelModes(
                modes=effects[rows.pattern.places[present.rows, span]] @ factor.T,
                covariances=factor
                @ inverse[rows.pattern.slots[present.rows][:, pairs[span, span]]]
                @ factor.T,
                weights=np.bincount(present.members, rows.block.counts()).astype(float),
            )
            result.append(BatchLevels(present.codes, found))
        return [result]

    def _problem(self, rows: LaplaceRows, parameters: Floats) -> EffectsProblem:
        return EffectsProblem(
            self.family, rows, parameters[: self.layout.fixed], self.layout.factors(parameters)
        )

    def _modes(self, rows: LaplaceRows) -> EffectsPoint | None:
        modes = self._problem(rows, self.parameters).minimise(rows.last_modes)
        if modes is not None:
            rows.last_modes = modes.effects
        return modes

    def _loss_and_gradient(self, modes: EffectsPoint) -> tuple[float, Floats]:
        """Both are corrected, to first order, for the step that the modes have left to take."""
        problem = modes.problem
        rows = problem.rows
        by_side = modes.losses.by_side()
        solved = np.empty_like(problem.loadings)
        variances = np.empty(len(solved))
        inverse = modes.hessian.selected_inverse()
        row_loops.spread(rows.pattern.slots, problem.loadings, inverse, solved, variances)
        through_curvature = by_side.second * (variances / 2)
        pull = problem.transposed_times(_over_sides(through_curvature))
        adjoint = modes.hessian.solve(pull + modes.gradient)
        residuals = by_side.loss + through_curvature - by_side.first * problem.times(adjoint)

        losses = modes.losses
        shared = _over_sides(residuals)
        places = rows.pattern.places
        row_loops.loading_gradients(
            places, modes.effects, adjoint, shared, losses.first, losses.second, solved
        )
        by_factor = rows.values.T @ solved
        gradient = self.layout.packed(
            self._over_columns(rows, residuals), [by_factor[span, span] for span in rows.spans]
        )
        correction = float((pull + modes.gradient / 2) @ modes.step)
        return modes.value + modes.hessian.half_log_determinant + correction, gradient

    def _gradient_after(self, step: Floats, modes: EffectsPoint) -> Floats:
        """The gradient a tiny step away. The Hessian at hand moves the modes there without a search."""
        problem = self._problem(modes.problem.rows, self.parameters + step)
        moved = problem.at(modes.effects - modes.hessian.solve(problem.at(modes.effects).gradient))
        for _ in range(_MOST_CORRECTIONS):
            if np.abs(moved.gradient).max() < _SETTLED:
                break
            moved = problem.at(moved.effects + moved.step)
        _, gradient = self._loss_and_gradient(moved)
        return gradient

    def _over_columns(self, rows: LaplaceRows, residuals: Floats) -> Floats:
        """From derivatives in the equations on each side of a row to those in the family's parameters."""
        family = self.family
        result = np.zeros(family.size)
        result[family.layout[0]] = rows.block.matrix.transposed_times(_over_sides(residuals)[None])[0]
        if len(residuals) > 1:
            equations = rows.labelled(family).equations
            result[family.layout[:, 0]] = np.bincount(
                equations.ravel(), residuals.ravel(), len(family.layout)
            )
        return result

    def _average_information(self, modes: EffectsPoint) -> Floats:
        """A Hessian to steer by, after Gilmour, Thompson and Cullis (1995).

        Each entry of L is treated as the coefficient of a working column, and the effects are then solved
        out: for columns J, that leaves J'(W - WAH⁻¹A'W)J. The fixed effects and L are taken to be orthogonal.
        """
        problem = modes.problem
        rows = problem.rows
        family = self.family
        weights = modes.losses.second
        curvatures = modes.losses.by_side().first

        def fitted(weighted: Floats) -> Floats:
            return problem.times(modes.hessian.solve(problem.transposed_times(weighted)))

        fixed = family.size
        result = np.zeros((self.layout.size,) * 2)
        offset = modes.shifts if rows.block.offset is None else modes.shifts + rows.block.offset
        block = replace(rows.block, offset=offset)
        *_, result[:fixed, :fixed] = family.loss_gradient_hessian(
            block, problem.fixed, block.weights, block.matrix.gram
        )
        for equation, parameter in enumerate(family.layout[:, 0]):
            weighted = _over_sides(curvatures * (problem.labelled.equations == equation))
            result[parameter, :fixed] -= self._over_columns(rows, curvatures * fitted(weighted))
        for column, parameter in enumerate(family.layout[0, 1:], 1):
            weighted = weights * block.matrix.columns(np.array([column]))[0]
            result[parameter, :fixed] -= self._over_columns(rows, curvatures * fitted(weighted))
        working = _working_columns(modes)
        for parameter, values in enumerate(working, fixed):
            left = values - fitted(weights * values)
            result[parameter, fixed:] = working @ (weights * left)
        return result


def _working_columns(modes: EffectsPoint) -> Floats:
    """(entries of L, rows): how each changes the rows' covariance, times their residuals, over root two."""
    problem = modes.problem
    rows = problem.rows
    columns = []
    for present, span in zip(rows.levels, rows.spans, strict=True):
        values = rows.values[:, span].T
        loadings = problem.loadings[:, span].T
        effects = modes.effects[rows.pattern.places[:, span].T]
        scores = [
            -np.bincount(present.members, each * modes.losses.first)[present.members] for each in values
        ]
        for row, column in zip(*np.tril_indices(len(values)), strict=True):
            columns.append(values[row] * effects[column] + loadings[column] * scores[row])
    result: Floats = np.array(columns) / np.sqrt(2)
    return result


def _over_sides(values: Floats) -> Floats:
    """The sum of the rows of `values`, without a copy if there is only one."""
    result: Floats = values[0] if len(values) == 1 else values.sum(axis=0)
    return result

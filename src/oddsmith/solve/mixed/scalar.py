"""One batch's share of the marginal likelihood, where each group has one effect. It serves every link.

A group's effect is sd * u, with u standard normal. Let f(u) be the loss of its rows plus u² / 2, m the mode
of f, and s = 1 / sqrt(f''(m)). Adaptive Gauss-Hermite quadrature (Liu and Pierce, 1994) puts its nodes at
m + s x, and takes the group's likelihood as

    s * sum of weight * exp(x² / 2 - f(m + s x)).

Each node's share of that sum is its posterior probability. The gradient is the posterior mean of f's, and the
information is the mean of f's Hessian less the covariance of its gradient (Louis, 1982).

The nodes themselves move with the parameters. That changes nothing once they are many, but the gradient
allows for it, so that it is always the gradient of the loss as computed.
"""

import math
from functools import cache

import numpy as np
from msgspec import Struct

from oddsmith.base.arrays import Floats, Integers
from oddsmith.base.records import cached_property
from oddsmith.family.cumulative import CumulativeRows, ShiftedLosses
from oddsmith.family.family import Family
from oddsmith.matrix.block import Block

MOST_MODE_STEPS = 200
# A mode is found once its step is this share of its standard error.
MODE_TOLERANCE = 1e-7
# Derivatives at the mode come from points this many standard errors to each side.
_BESIDE = 1e-3
_AROUND_MODE = np.array([-_BESIDE, 0, _BESIDE])
_MOST_CELLS = 2**18


class HermiteRule(Struct, frozen=True):
    """Nodes x for the standard normal, with the logarithm of each one's weight times exp(x² / 2)."""

    nodes: Floats
    log_weights: Floats


@cache
def hermite_rule(count: int) -> HermiteRule:
    """The rule with so many nodes."""
    from numpy.polynomial.hermite_e import hermegauss

    nodes, weights = hermegauss(count)
    return HermiteRule(nodes, np.log(weights / math.sqrt(2 * math.pi)) + nodes**2 / 2)


class ScalarRows(Struct, frozen=True, dict=True):
    """Whole groups of rows, each group's together.

    Attributes:
        edges: where each group starts, and then where the last one ends. No group is empty.
        levels: each group's code.
        values: what multiplies the effect in each row. None means ones.
    """

    block: Block
    edges: Integers
    levels: Integers
    values: Floats | None = None

    @cached_property
    def sizes(self) -> Integers:
        """Each group's count of rows."""
        return np.diff(self.edges)

    def sums(self, by_row: Floats) -> Floats:
        """Each group's sum, along the last axis."""
        result: Floats = np.add.reduceat(by_row, self.edges[:-1], axis=-1)
        return result

    def spread(self, by_group: Floats) -> Floats:
        """Each group's value for each of its rows, along the last axis."""
        return np.repeat(by_group, self.sizes, axis=-1)

    def columns(self) -> Floats:
        """The fixed effects' matrix, as (columns, rows)."""
        matrix = self.block.matrix
        if len(matrix.own) == matrix.places.width:
            return matrix.own
        return matrix.columns(np.arange(matrix.places.width))


class GroupPeaks(Struct, frozen=True):
    """Each group's mode m, and its standard error s."""

    modes: Floats
    errors: Floats


class ScalarIntegrand:
    """f for each group of a batch. The last of the `parameters` is the effects' standard deviation."""

    def __init__(self, family: Family, parameters: Floats, rows: ScalarRows) -> None:
        block = rows.block
        self._rows = rows
        self._cumulative = CumulativeRows(family, block.labels)
        self._cuts = len(family.layout)
        self._intercepts = parameters[: self._cuts]
        self._weights = block.counts()
        self._values = np.ones(len(block.labels)) if rows.values is None else rows.values
        self._loadings = parameters[-1] * self._values
        self._columns = rows.columns()[1:]
        self._shared = parameters[self._cuts : -1] @ self._columns
        if block.offset is not None:
            self._shared += block.offset

    def _losses_at(self, by_row: Floats) -> ShiftedLosses:
        return self._cumulative.at(self._intercepts, self._shared + self._loadings * by_row)

    def _slopes(self, found: ShiftedLosses, effects: Floats) -> Floats:
        """f' where the groups have these effects."""
        return self._rows.sums(found.first * (self._weights * self._loadings)) + effects

    def peaks(self) -> GroupPeaks:
        """Newton's method for all groups at once, each bisecting its bracket when its steps don't shrink."""
        rows = self._rows
        modes = np.zeros(len(rows.levels))
        low = np.full(len(modes), -np.inf)
        high = np.full(len(modes), np.inf)
        last = np.full(len(modes), np.inf)
        for _ in range(MOST_MODE_STEPS):
            found = self._losses_at(rows.spread(modes))
            slopes = self._slopes(found, modes)
            curvatures = rows.sums(found.second * (self._weights * self._loadings**2)) + 1
            steps = -slopes / curvatures
            is_moving = np.abs(steps) * np.sqrt(curvatures) > MODE_TOLERANCE
            if not is_moving.any():
                break
            # f'' is at least 1, so the mode lies between here and a step of -f'.
            low = np.maximum(low, np.minimum(modes, modes - slopes))
            high = np.minimum(high, np.maximum(modes, modes - slopes))
            is_slow = (np.abs(steps) > 0.7 * last) | (modes + steps < low) | (modes + steps > high)
            # Under a thin tail a bracket can be astronomically wide, so it is halved on a scale that suits.
            middles = np.sinh((np.arcsinh(low) + np.arcsinh(high)) / 2)
            steps = np.where(is_moving & is_slow, middles - modes, steps)
            last = np.where(is_slow, np.inf, np.abs(steps))
            modes = modes + steps
        return GroupPeaks(modes + steps, curvatures**-0.5)

    def expand(self, rule: HermiteRule, with_hessian: bool) -> tuple[float, Floats, Floats]:
        """The loss, its gradient, and Louis's information, which is empty unless it is wanted."""
        rows = self._rows
        peaks = self.peaks()
        count = len(rule.nodes)
        effects = peaks.modes + peaks.errors * np.concatenate([rule.nodes, _AROUND_MODE])[:, None]
        by_row = rows.spread(effects)
        found = self._losses_at(by_row)

        heights = rows.sums(found.losses[:count] * self._weights) + effects[:count] ** 2 / 2
        heights -= rule.log_weights[:, None]
        lowest = heights.min(axis=0)
        posterior = np.exp(lowest - heights)
        totals = posterior.sum(axis=0)
        posterior /= totals
        loss = float((lowest - np.log(totals * peaks.errors)).sum())

        moving = _for_moving_nodes(rule, posterior, self._slopes(found, effects), peaks.errors)
        shares = rows.spread(np.concatenate([posterior, moving])) * self._weights
        design = np.concatenate([self._cut_columns(self._cumulative.equations), self._columns])
        by_row *= self._values  # Now the column of the standard deviation, at each node.
        residuals = shares * found.first
        gradient = np.append(design @ residuals.sum(axis=0), np.vdot(residuals, by_row))
        if found.upper is not None:
            pulls = (shares[:, self._cumulative.middle] * found.upper.first).sum(axis=0)
            gradient[: self._cuts] += self._gap_columns @ pulls
        if not with_hessian:
            return loss, gradient, np.empty(0)

        hessian = self._mean_hessian(found, design, by_row[:count], shares[:count])
        return loss, gradient, hessian - self._score_covariance(found, design, effects, posterior)

    def _cut_columns(self, equations: Integers) -> Floats:
        """(cuts, rows): 1 for each row's equation."""
        result: Floats = (equations == np.arange(self._cuts)[:, None]).astype(float)
        return result

    @cached_property
    def _gap_columns(self) -> Floats:
        """(cuts, middle rows): how the intercepts move a row's upper equation away from its lower one."""
        below = self._cumulative.equations[self._cumulative.middle]
        return self._cut_columns(below + 1) - self._cut_columns(below)

    def _mean_hessian(self, found: ShiftedLosses, design: Floats, last: Floats, shares: Floats) -> Floats:
        """The posterior mean of f's Hessian. `last` is the standard deviation's column at each node."""
        count = len(shares)
        curvatures = shares * found.second[:count]
        with_last = curvatures * last
        hessian = np.empty((len(design) + 1, len(design) + 1))
        hessian[:-1, :-1] = (design * curvatures.sum(axis=0)) @ design.T
        hessian[-1, :-1] = hessian[:-1, -1] = design @ with_last.sum(axis=0)
        hessian[-1, -1] = np.vdot(with_last, last)
        if found.upper is None:
            return hessian

        middle = self._cumulative.middle
        gaps = self._gap_columns
        mixed = shares[:, middle] * found.upper.with_shift[:count]
        by_column = np.vstack([design[:, middle] * mixed.sum(axis=0), (mixed * last[:, middle]).sum(axis=0)])
        cross = gaps @ by_column.T
        hessian[: self._cuts] += cross
        hessian[:, : self._cuts] += cross.T
        own = (shares[:, middle] * found.upper.second[:count]).sum(axis=0)
        hessian[: self._cuts, : self._cuts] += (gaps * own) @ gaps.T
        return hessian

    def _score_covariance(
        self, found: ShiftedLosses, design: Floats, effects: Floats, posterior: Floats
    ) -> Floats:
        """The posterior covariance of f's gradient, summed over the groups."""
        rows = self._rows
        count = len(posterior)
        residuals = found.first[:count] * self._weights
        scores = np.empty((len(design) + 1, *posterior.shape))
        length = max(_MOST_CELLS // residuals.size, 1)
        for first in range(0, len(design), length):
            some = design[first : first + length]
            scores[first : first + len(some)] = rows.sums(some[:, None] * residuals)
        scores[-1] = effects[:count] * (
            scores[: self._cuts].sum(axis=0) if rows.values is None else rows.sums(residuals * self._values)
        )
        if found.upper is not None:
            middle = self._cumulative.middle
            pulls = np.zeros_like(residuals)
            for cut, gaps in enumerate(self._gap_columns):
                pulls[:, middle] = found.upper.first[:count] * (self._weights[middle] * gaps)
                scores[cut] += rows.sums(pulls)
        scores -= np.einsum("pkg,kg->pg", scores, posterior)[:, None]
        scores *= np.sqrt(posterior)
        flat = scores.reshape(len(scores), -1)
        result: Floats = flat @ flat.T
        return result


def _for_moving_nodes(rule: HermiteRule, posterior: Floats, slopes: Floats, errors: Floats) -> Floats:
    """Weights on f's gradient at the three points around the mode, for the way that the nodes move.

    The mode moves by -s² times the change in f', and log s by -s² / 2 times that in f''(m). Those changes are
    the first and second differences of f's gradient over the three points.
    """
    count = len(posterior)
    weighted = posterior * slopes[:count]
    by_mode = weighted.sum(axis=0)
    by_log_error = errors * (rule.nodes @ weighted) - 1
    before, centre, after = slopes[count:]
    on_second = -by_log_error / (2 * _BESIDE**2)
    on_first = -errors * (by_mode + on_second * (before + after - 2 * centre)) / (2 * _BESIDE)
    return np.array([on_second - on_first, -2 * on_second, on_second + on_first])

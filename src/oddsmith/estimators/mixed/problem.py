"""A marginal likelihood on some rows: what a mixed model's fit and its refits have in common.

The search sees each term's columns Z made orthonormal, as W Z. So the entries of L are all on the scale of
the linear predictor, and neither a slope's units nor its origin changes a step.
"""

import math
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from msgspec import Struct

from oddsmith.base.arrays import Floats
from oddsmith.base.records import cached_property, replace
from oddsmith.estimators.mixed.rows import Batch, MixedRows, Pass
from oddsmith.prepare.groups import GroupBatch
from oddsmith.solve.mixed.marginal import MarginalLikelihood, ParameterLayout, WithPrior
from oddsmith.solve.mixed.quadrature import Quadrature
from oddsmith.solve.mixed.scalar import ScalarRows
from oddsmith.solve.mixed.search import MarginalSearch
from oddsmith.solve.problem import Problem, Rotation
from oddsmith.solve.whitening import whiten

if TYPE_CHECKING:
    from oddsmith.solve.mixed.laplace.likelihood import Laplace

# With fewer rows, NumPy has finished before the compiler has started.
_FEWEST_COMPILED_ROWS = 20_000
_LOGISTIC_VARIANCE = math.pi**2 / 3


class MixedProblem(Struct, frozen=True, dict=True):
    """Its parameters are the search's own: for rotated columns, and then each whitened term's L.

    Attributes:
        fixed: the family, and the columns that have estimates.
        whiteners: each term's W.
        prior: a precision for each of the family's parameters, where some of them separate the labels.
    """

    fixed: Problem
    rows: MixedRows
    whiteners: tuple[Floats, ...]
    prior: Floats | None = None

    @classmethod
    def of(cls, fixed: Problem, rows: MixedRows, prior: Floats | None) -> "MixedProblem":
        """With each term's columns made orthonormal in their order, which centres the slopes'."""
        whiteners = tuple(whiten(moments, np.zeros(len(moments))) for moments in rows.moments)
        return cls(fixed, rows, whiteners, prior)

    @cached_property
    def layout(self) -> ParameterLayout:
        """Where each parameter lies."""
        return ParameterLayout(self.fixed.family.size, tuple(map(len, self.whiteners)))

    @property
    def is_scalar(self) -> bool:
        """Whether each row has one effect, so that quadrature can take the integral."""
        return self.layout.sizes == (1,)

    @property
    def unit(self) -> float:
        """The standard deviation under this link that is like 1 under the logit."""
        return math.sqrt(self.fixed.family.link.latent_variance / _LOGISTIC_VARIANCE)

    # Searches.

    def search(self, nodes: int, *, apart: bool = False) -> MarginalSearch:
        """Among all the free parameters. One node is Laplace's method.

        Where the groupings cross, searches that are `apart` may run on several threads at once.
        """
        likelihood = self._laplace if nodes == 1 else self._quadrature(nodes)
        if apart and self.rows.are_crossed:
            likelihood = self._laplace.apart()
        if self.prior is not None:
            precision = np.zeros((self.layout.size, self.layout.size))
            unrotated = self.unrotated(np.eye(self.layout.fixed))
            precision[: self.layout.fixed, : self.layout.fixed] = (unrotated.T * self.prior) @ unrotated
            likelihood = WithPrior(likelihood, precision)
        is_free = np.ones(self.layout.size, bool)
        is_free[: self.layout.fixed] = self.fixed.free
        return MarginalSearch(likelihood, np.eye(self.layout.size)[:, is_free])

    def _quadrature(self, nodes: int) -> MarginalLikelihood:
        (term,) = self.rows.terms
        is_compiled = self.fixed.engine.rows >= _FEWEST_COMPILED_ROWS
        return Quadrature(
            self.fixed.family, self.layout, term.grouping.count, self._scalar_pass, nodes, is_compiled
        )

    @cached_property
    def _scalar_pass(self) -> Pass:
        scale = None if self.rows.terms[0].is_intercept else self.whiteners[0].item()
        return self.rows.converted(partial(_scalar_rows, self.fixed.rotation, scale))

    @cached_property
    def _laplace(self) -> "Laplace":
        from oddsmith.solve.mixed.laplace.likelihood import Laplace

        counts = [term.grouping.count for term in self.rows.terms]
        one_pass = self.rows.converted(partial(_laplace_rows, self.fixed.rotation, self.whiteners))
        return Laplace(self.fixed.family, self.layout, counts, one_pass)

    def start(self, pooled: Floats) -> Floats:
        """Moderate variances, with the fit that ignores the groups scaled up as they would shrink it."""
        share = self.unit / math.sqrt(len(self.whiteners))
        factors = [np.diag([share] + [share / 2] * (size - 1)) for size in self.layout.sizes]
        variance = sum(np.vdot(factor, factor) for factor in factors)
        growth = math.sqrt(1 + variance / self.fixed.family.link.latent_variance)
        return self.layout.packed(self.rotated(growth * pooled), factors)

    def off_zero(self, parameters: Floats) -> Floats:
        """A start in which no variance is near zero, since a search would find no slope there."""
        diagonals = self.layout.diagonals
        result = parameters.copy()
        is_small = np.abs(parameters[diagonals]) < self.unit / 20
        result[diagonals] = np.where(is_small, self.unit / 4, parameters[diagonals])
        return result

    # From and to the user's parameters.

    def rotated(self, coefficients: Floats) -> Floats:
        """The family's parameters as the search has them."""
        rotation = self.fixed.rotation
        return coefficients if rotation is None else rotation.inverse @ coefficients

    def unrotated(self, parameters: Floats) -> Floats:
        """The family's parameters, from the search's along the first axis."""
        rotation = self.fixed.rotation
        own = parameters[: self.layout.fixed]
        return own if rotation is None else rotation.matrix @ own

    def prior_loss(self, parameters: Floats) -> float:
        """What the prior adds to the loss."""
        return 0.0 if self.prior is None else float(self.prior @ self.unrotated(parameters) ** 2) / 2

    def covariances(self, parameters: Floats) -> list[Floats]:
        """Of each term's effects, for its columns as they are."""
        pairs = zip(self.whiteners, self.layout.factors(parameters), strict=True)
        return [root @ root.T for root in (whitener.T @ factor for whitener, factor in pairs)]

    def can_circle(self, parameters: Floats) -> bool:
        """Whether an effect varies far less than a later one of its term."""
        spreads = [np.linalg.norm(factor, axis=0) for factor in self.layout.factors(parameters)]
        return any((each < np.maximum.accumulate(each[::-1])[::-1] / 4).any() for each in spreads)

    def along_axes(self, parameters: Floats) -> "MixedProblem":
        """The same problem, whitened along each term's principal axes at this point, the longest first."""
        pairs = zip(self.layout.factors(parameters), self.whiteners, strict=True)
        return replace(self, whiteners=tuple(np.linalg.svd(factor).U.T @ white for factor, white in pairs))

    def point_of(self, other: "MixedProblem", parameters: Floats) -> Floats:
        """The parameters of the same problem under other whiteners, as this one has them."""
        factors = []
        for own, theirs, factor in zip(
            self.whiteners, other.whiteners, self.layout.factors(parameters), strict=True
        ):
            lower = np.linalg.qr(np.linalg.solve(own.T, theirs.T @ factor).T).R.T
            factors.append(lower * np.where(lower.diagonal() < 0, -1, 1))
        return self.layout.packed(parameters[: self.layout.fixed], factors)

    def led_by(self, term: int, effects: list[int], parameters: Floats) -> tuple["MixedProblem", Floats]:
        """The same problem and point, whitened so that these effects depend on only the first rows of L."""
        moments = self.rows.moments[term]
        if len(moments) == 1:
            return self, parameters
        order = [effect for effect in range(len(moments)) if effect not in effects] + effects[::-1]
        whitener = np.empty_like(moments)
        whitener[:, order] = whiten(moments[np.ix_(order, order)], np.zeros(len(order)))[::-1]
        led = replace(self, whiteners=(*self.whiteners[:term], whitener, *self.whiteners[term + 1 :]))
        return led, led.point_of(self, parameters)


def _scalar_rows(rotation: Rotation | None, scale: float | None, batch: GroupBatch) -> ScalarRows:
    block = batch.block if rotation is None else rotation.rotated(batch.block)
    return ScalarRows(block, batch.starts, batch.codes, None if scale is None else scale * batch.columns[0])


def _laplace_rows(rotation: Rotation | None, whiteners: tuple[Floats, ...], batch: Batch) -> object:
    from oddsmith.solve.mixed.laplace.rows import LaplaceRows, TermColumns

    block = batch.block if rotation is None else rotation.rotated(batch.block)
    pairs = zip(batch.terms, whiteners, strict=True)
    return LaplaceRows(block, tuple(TermColumns(term.codes, white @ term.columns) for term, white in pairs))

"""A mixed model's estimate: what is read from the maximum of its marginal likelihood, and its refits."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from oddsmith.base import distributions
from oddsmith.base.arrays import Flags, Floats, Integers
from oddsmith.base.progress import announce
from oddsmith.base.records import replace
from oddsmith.base.threads import in_threads, own_threads
from oddsmith.estimators.mixed import notes
from oddsmith.estimators.mixed.maximum import HUGE_STD_DEV, Maximum
from oddsmith.estimators.mixed.pooled import PRIOR_STD_DEV
from oddsmith.estimators.mixed.problem import MixedProblem
from oddsmith.estimators.mixed.record import FittedGrouping, MixedEstimate, MixedRefit, VarianceEstimate
from oddsmith.estimators.mixed.variances import VarianceTable
from oddsmith.formula.encoding import RandomTerm
from oddsmith.notes.note import Note
from oddsmith.solve.curvature import FactoredHessian
from oddsmith.solve.mixed.search import MarginalGoal, Optimum, positive_whitener
from oddsmith.solve.rank import find_rank

_REFIT_GOAL = MarginalGoal(decrement=1e-6)
# A curvature in L under this share of the largest is that of a direction that changes no variance.
_FLAT = 1e-6
# The same among correlations of the estimates, where the search and its differences leave more noise.
_CONFOUNDED = 1e-3
_FEWEST_GROUPS = 5
# Each refit of crossed groupings holds some twenty numbers for every row.
_MOST_REFITS_AT_ONCE = 4
_FEWEST_THREADED_ROWS = 20_000


class MarginalEstimate(MixedEstimate):
    """The `problem` at its `maximum`."""

    def __init__(self, problem: MixedProblem, maximum: Maximum) -> None:
        self._problem = problem
        self._maximum = maximum
        self._best = maximum.optimum.parameters
        self._variances: dict[float, tuple[VarianceEstimate, ...]] = {}
        self.nodes = maximum.nodes
        self.groupings = self._fitted_groupings()

    @property
    def coefficients(self) -> Floats:
        """The family's parameters, for centred columns."""
        return self._problem.unrotated(self._best)

    @property
    def loss(self) -> float:
        """The negative marginal log-likelihood."""
        return self._maximum.optimum.loss - self._problem.prior_loss(self._best)

    def information(self) -> FactoredHessian:
        """That of the coefficients, less what estimating the variances takes from it."""
        return FactoredHessian(self.joint_root()[:-1, :-1].copy(), exact=True)

    def joint_root(self) -> Floats:
        """By eliminating the entries of L from the Hessian, except along any direction where it is flat."""
        problem = self._problem
        fixed = problem.layout.fixed
        hessian = self._maximum.optimum.hessian
        curvatures, directions = np.linalg.eigh(hessian[fixed:, fixed:])
        is_curved = curvatures > _FLAT * max(curvatures.max(), 1)
        whitened = directions[:, is_curved] / np.sqrt(curvatures[is_curved])
        shared = hessian[:fixed, fixed:] @ whitened
        own = hessian[:fixed, :fixed] - shared @ shared.T

        free = problem.fixed.free
        whitener = np.zeros((fixed, fixed))
        whitener[np.ix_(free, free)] = positive_whitener(own[np.ix_(free, free)])

        # The sum of the variances is that of the squares of W'L, so its derivative in L is 2 W W'L.
        pairs = zip(problem.whiteners, problem.layout.factors(self._best), strict=True)
        slopes = problem.layout.packed(np.empty(0), [2 * white @ white.T @ factor for white, factor in pairs])
        moves = slopes @ whitened
        root = np.zeros((fixed + 1, fixed + 1))
        root[:fixed, :fixed] = problem.unrotated(whitener.T).T
        root[:fixed, fixed] = -whitener @ shared @ moves
        root[fixed, fixed] = np.linalg.norm(moves)
        return root

    def _fitted_groupings(self) -> tuple[FittedGrouping, ...]:
        problem = self._problem
        modes = problem.search(self.nodes).likelihood.modes(self._best)
        parts = zip(
            problem.rows.terms, problem.whiteners, problem.covariances(self._best), modes, strict=True
        )
        return tuple(
            FittedGrouping(
                name=term.grouping.name,
                terms=tuple(term.column_names),
                covariance=covariance,
                modes=levels.modes @ whitener + 0.0,  # Adding zero clears the sign of a zero.
                standard_errors=np.sqrt(((levels.covariances @ whitener) * whitener).sum(axis=1).clip(min=0)),
                weights=levels.weights,
            )
            for term, whitener, covariance, levels in parts
        )

    def notes(self) -> list[Note]:
        """On separation, on variances that the rows say little about, and on an unsettled integral."""
        problem = self._problem
        found: list[Note] = []
        if problem.prior is not None:
            columns = np.flatnonzero(problem.prior[problem.fixed.family.layout[0]])
            terms = tuple(problem.fixed.engine.design.encoding.effects_of(columns))
            found.append(notes.MixedSeparationNote(columns=terms, std_dev=PRIOR_STD_DEV))
        counts = {each.name: int(np.count_nonzero(each.weights)) for each in self.groupings}
        for name, grouping in {term.grouping.name: term.grouping for term in problem.rows.terms}.items():
            if counts[name] < _FEWEST_GROUPS:
                found.append(
                    notes.FewGroupsNote(columns=grouping.columns, grouping=name, groups=counts[name])
                )
        for term, factor in zip(problem.rows.terms, problem.layout.factors(self._best), strict=True):
            groups = term.grouping.columns
            if np.linalg.norm(factor) > HUGE_STD_DEV * problem.unit:
                found.append(notes.HugeVarianceNote(columns=groups, term=term.name))
            if not factor.diagonal().all():
                found.append(notes.SingularTermNote(columns=groups, term=term.name, is_zero=not factor.any()))
        if confounded := self._confounded_terms():
            groups = tuple(dict.fromkeys(name for term in confounded for name in term.grouping.columns))
            names = tuple(term.name for term in confounded)
            found.append(notes.ConfoundedVariancesNote(columns=groups, terms=names))
        if not self._maximum.is_settled:
            found.append(notes.UnsettledNodesNote(columns=(self.groupings[0].name,), nodes=self.nodes))
        return found

    def _confounded_terms(self) -> list[RandomTerm]:
        """Those that move along a direction in which the likelihood is flat, and which isn't a boundary."""
        layout = self._problem.layout
        places = layout.fixed + np.flatnonzero(self._best[layout.fixed :])
        hessian = self._maximum.optimum.hessian[np.ix_(places, places)]
        scales = np.sqrt(np.abs(hessian.diagonal()).clip(min=1e-300))
        curvatures, directions = np.linalg.eigh(hessian / np.outer(scales, scales))
        moves = np.zeros(layout.size)
        moves[places] = np.linalg.norm(directions[:, np.abs(curvatures) < _CONFOUNDED], axis=1)
        parts = zip(self._problem.rows.terms, layout.factors(self._best), layout.places, strict=True)
        return [term for term, factor, place in parts if factor.diagonal().all() and moves[place].max() > 0.1]

    def variances(self, level: float = 0.95) -> tuple[VarianceEstimate, ...]:
        """Worked out once for each level."""
        critical = distributions.critical_value(level)
        if critical not in self._variances:
            announce("Profiling the variances")
            with own_threads():
                self._variances[critical] = VarianceTable(self._problem, self._maximum, critical).estimates()
        return self._variances[critical]

    def without(self, omissions: Sequence[Flags], share: float) -> list[MixedRefit]:
        """With the same nodes, so that most of the quadrature's error cancels in a likelihood ratio."""
        is_large = self._problem.fixed.engine.rows >= _FEWEST_THREADED_ROWS
        at_once = _MOST_REFITS_AT_ONCE if is_large and self._problem.rows.are_crossed else 1
        return list(in_threads(partial(self._refit, share), omissions, at_once))

    def _refit(self, share: float, omitted: Flags) -> MixedRefit:
        problem = self._problem
        fixed = problem.fixed
        if not (omitted & fixed.kept).any():
            return MixedRefit(self.loss, fixed.free_count + self.variance_count)
        smaller = self._smaller(omitted)
        if smaller is not problem:
            kept = smaller.fixed.kept
            start = smaller.start(smaller.fixed.first_point)
            optimum = smaller.search(self.nodes).from_start(start, _REFIT_GOAL)
        else:
            kept = fixed.kept & ~omitted
            optimum = self._holding(np.flatnonzero(fixed.per_parameter(omitted) & fixed.free), share)

        loss = optimum.loss if optimum.converged else math.nan
        if smaller.prior_loss(optimum.parameters) > 0:
            # Both fits have the prior, so the ratio is of penalised likelihoods.
            loss -= problem.prior_loss(self._best)
        return MixedRefit(loss, int(fixed.per_parameter(kept).sum()) + self.variance_count)

    def _smaller(self, omitted: Flags) -> MixedProblem:
        """A problem of its own, if an aliased column may replace an omitted one, or columns were rotated."""
        fixed = self._problem.fixed
        candidates = (fixed.kept | (fixed.engine.design.encoding.spans > 0)) & ~omitted
        candidates[0] = fixed.has_intercept
        if fixed.rotation is None and not (candidates & ~fixed.kept).any():
            return self._problem
        rank = find_rank(fixed.engine, candidates)
        return replace(self._problem, fixed=replace(fixed, kept=rank.kept, rank=rank))

    def _holding(self, held: Integers, share: float) -> Optimum:
        """The maximum with these parameters at zero, from where a quadratic likelihood would put it."""
        problem = self._problem
        search = problem.search(self.nodes, apart=True)
        hessian = self._maximum.optimum.hessian
        search = replace(search, moves=search.moves[:, ~search.moves[held].any(axis=0)])
        change = np.zeros(len(self._best))
        change[held] = -self._best[held]
        whitener = search.whitener(hessian)
        guess = self._best + change - (whitener @ hessian @ change) @ whitener

        # Far from the maximum, that guess can be wild in the variances.
        moved = np.abs(guess - self._best)[problem.layout.fixed :].max()
        is_regular = self._best[problem.layout.diagonals].all() and not problem.can_circle(self._best)
        if is_regular and moved < problem.unit / 4:
            wald_statistic = float((guess - self._best) @ hessian @ (guess - self._best))
            goal = MarginalGoal(max(_REFIT_GOAL.decrement, share * wald_statistic))
            optimum = search.from_start(guess, goal, hessian)
            if optimum.converged:
                return optimum
        start = problem.off_zero(self._best)
        start[: problem.layout.fixed] = problem.fixed.first_point
        optimum = search.from_start(start, _REFIT_GOAL)
        if not problem.can_circle(optimum.parameters):
            return optimum
        # That may be a saddle, which along the principal axes has a slope.
        turned = problem.along_axes(optimum.parameters)
        search = replace(turned.search(self.nodes), moves=search.moves)
        optimum = search.from_start(turned.point_of(problem, optimum.parameters), _REFIT_GOAL)
        return replace(optimum, parameters=problem.point_of(turned, optimum.parameters))

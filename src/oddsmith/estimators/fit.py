"""The interface of an estimator, and the fit that every estimator returns."""

from abc import ABC, abstractmethod
from contextlib import AbstractContextManager, nullcontext

import numpy as np
from msgspec import Struct

from oddsmith.base.arrays import Floats
from oddsmith.base.progress import announce
from oddsmith.base.threads import own_threads
from oddsmith.engine.engine import Engine
from oddsmith.estimators.abilities import Abilities, Ability
from oddsmith.estimators.additive.record import Smoothing
from oddsmith.estimators.covariance import Covariance, recentred
from oddsmith.estimators.criteria import Move
from oddsmith.estimators.cross_validation import Trial
from oddsmith.estimators.mixed.record import MixedEstimate
from oddsmith.estimators.rare_levels import ShrunkFactor
from oddsmith.family.family import Family
from oddsmith.solve.curvature import FactoredHessian
from oddsmith.solve.objective import Objective
from oddsmith.solve.penalised.penalties import ElasticNet
from oddsmith.solve.problem import Problem
from oddsmith.solve.separation.detect import Separation

# Below this many cells, neither we nor BLAS would use more than one thread.
_FEWEST_THREADED_CELLS = 2**14
# A sum that is under this share of its parts has cancelled.
_CANCELLED = 1e-6


class Estimator(ABC):
    """A way of estimating a family's parameters from rows."""

    @property
    @abstractmethod
    def name(self) -> str:
        """What a model shows and saves as its `method`."""

    @property
    def title(self) -> str:
        """The method in a sentence, after "fitted by"."""
        return self.name

    @property
    @abstractmethod
    def abilities(self) -> Abilities:
        """The statistics that are valid for its fits."""

    def suits(self, family: Family) -> bool:
        """Whether the method is derived for this family and link. One that isn't refuses to fit it."""
        return True

    def with_base(self, base: "Estimator") -> "Estimator":
        """`base`, after any steps that this estimator takes before it estimates, such as finding bins."""
        return base

    def fit(self, engine: Engine, family: Family) -> "Fit":
        """Estimate the family's parameters from the engine's rows."""
        announce("Fitting")
        with threads_for(engine):
            return self.estimate(engine, family)

    @abstractmethod
    def estimate(self, engine: Engine, family: Family) -> "Fit":
        """The method itself. Callers use `fit`, which reports progress and sets up the threads."""


class Fit(Struct, frozen=True):
    """An estimate, with what inference needs to go back to its rows.

    Attributes:
        estimator: the one that gave the estimate, which may be a fallback. Its strength, if any, is set.
        objective: what was minimised, without a lasso's term.
        parameters: the estimates, for centred columns.
        value: the whole objective at the parameters, or what it approaches in the `limit`.
        loss: the negative log-likelihood at the parameters.
        information: the observed information. A penalised fit has none.
        separation: why no maximum-likelihood estimate exists, if none does.
        correction: what predictions add to the intercept, after Firth's method.
        penalty: ridge, the lasso or the elastic net, with its strength.
        trials: the strengths that cross-validation tried.
        directions: (parameters, count). Where only some rows are separated, the likelihood rises for ever
            along these.
        limit: an estimate far out along the directions, from which tests come. The `parameters` differ from
            its own only along the directions.
        shrunk: the factors whose rare levels were shrunk.
        steps: how a stepwise search came to these terms.
        mixed: a mixed model's variances and groups' effects. Its `value` and `loss` are then the marginal
            likelihood's, and its `information` allows for the variances. Its `objective` only names the
            problem: minimising that would treat the rows as independent.
        smoothing: an additive model's strengths and degrees of freedom. Its `information` includes the
            penalty, so that its covariance is the Bayesian one.
    """

    estimator: Estimator
    objective: Objective
    parameters: Floats
    value: float
    loss: float
    information: FactoredHessian | None = None
    separation: Separation | None = None
    correction: float = 0.0
    penalty: ElasticNet | None = None
    trials: tuple[Trial, ...] = ()
    directions: Floats | None = None
    limit: "Fit | None" = None
    shrunk: tuple[ShrunkFactor, ...] = ()
    steps: tuple[Move, ...] = ()
    mixed: MixedEstimate | None = None
    smoothing: Smoothing | None = None

    @property
    def problem(self) -> Problem:
        """The rows, the family, and the columns that have estimates."""
        return self.objective.problem

    @property
    def method(self) -> str:
        """The estimator's name, to show and to save. To learn what the fit can do, ask its `abilities`."""
        return self.estimator.name

    @property
    def abilities(self) -> Abilities:
        """The statistics that are valid for this fit."""
        abilities = self.estimator.abilities.after_shrinking([factor.name for factor in self.shrunk])
        abilities = abilities.after_binning(self.problem.engine.design.encoding)
        return abilities.after_stepwise() if self.steps else abilities

    def covariance(self, centres: Floats) -> Covariance | None:
        """The inverse of the information, with the intercepts taken where the columns are at `centres`.

        None if the fit has no valid standard errors.
        """
        if self.information is None or not self.abilities.has(Ability.STANDARD_ERRORS):
            return None
        shift = centres - self.problem.engine.design.centres
        if self.smoothing is not None:
            return self.smoothing.covariance(self.information.inverse, self.problem.family.layout, shift)
        # Shifting the covariance's root keeps digits that nearly dependent columns would cancel.
        root = recentred(self.information.whitener.T, self.problem.family.layout, shift)
        return Covariance(root.dot(root.T))

    @property
    def unbounded_moves(self) -> Floats | None:
        """The `directions` with intercepts taken where the columns are zero, and exact zeros for no move."""
        if self.directions is None:
            return None
        shift = self.problem.about_zero()
        moves: Floats = shift @ self.directions
        moves[np.abs(moves) < _CANCELLED * (np.abs(shift) @ np.abs(self.directions))] = 0
        return moves


def threads_for(engine: Engine) -> AbstractContextManager[None]:
    """`own_threads`, unless the rows are too few to need it."""
    if engine.rows * engine.design.encoding.width < _FEWEST_THREADED_CELLS:
        return nullcontext()
    return own_threads()

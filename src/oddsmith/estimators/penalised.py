"""Ridge, the lasso and the elastic net, with the strength chosen by cross-validation when none is given."""

from dataclasses import dataclass

from oddsmith.base.words import option
from oddsmith.engine.engine import Engine
from oddsmith.estimators.abilities import (
    CHECK_HELD_OUT,
    Abilities,
    Ability,
    comparison_refusal,
    refusals_of_tests,
)
from oddsmith.estimators.cross_validation import Tuning, cross_validate
from oddsmith.estimators.fit import Estimator, Fit
from oddsmith.family.family import Family
from oddsmith.solve.penalised.penalties import ElasticNet
from oddsmith.solve.penalised.problem import PenalisedProblem
from oddsmith.solve.penalised.row_space import RowSpace

# A fit in the row space is cheap, and so much more precise that the whole problem has nothing left to do.
_ROW_SPACE_MARGIN = 30


@dataclass(frozen=True)
class Penalised(Estimator):
    """Minimises the negative log-likelihood plus the `penalty`."""

    penalty: ElasticNet

    @property
    def name(self) -> str:
        """The kind of penalty: "ridge", "lasso" or "elastic-net"."""
        return self.penalty.method

    @property
    def abilities(self) -> Abilities:
        """Shrunk estimates are biased, and have no count of free parameters, so only their path is valid."""
        needs_count = f"is for fits without a penalty, and this one is by {self.name}. {CHECK_HELD_OUT}"
        refusals = {
            **refusals_of_tests(f"it was fitted by {self.name}"),
            Ability.COMPARISON: comparison_refusal(f"fitted by {self.name}"),
            Ability.INFORMATION_CRITERIA: needs_count,
            Ability.INFLUENCE: needs_count,
            Ability.GOODNESS_OF_FIT: needs_count,
            Ability.SCORE_TESTS: needs_count,
            Ability.STEPWISE: f"compares unpenalised fits, and this model was fitted by {self.name}. "
            f"To choose terms with a penalty, use {option('penalty', 'lasso')}.",
        }
        return Abilities(maximises_likelihood=False, refusals=refusals, is_penalised=True)

    def estimate(self, engine: Engine, family: Family) -> Fit:
        """Choose the strength if need be, and fit all rows with it."""
        penalty = self.penalty
        if penalty.strength is None and penalty.standardize is True:
            penalty = penalty.at(None, "common")
        whole = PenalisedProblem.of(engine, family, penalty)
        # Ridge with more columns than rows is solved in the span of the rows.
        row_space = RowSpace.of(whole)

        if penalty.strength is None:
            tuning = cross_validate(whole, row_space.small if row_space else whole)
        else:
            tuning = Tuning(penalty.strength)
        strength = tuning.strength
        start = tuning.start
        if row_space:
            start = row_space.lift(row_space.small.fit(strength, start, margin=_ROW_SPACE_MARGIN))
        parameters = whole.fit(strength, start)

        loss = whole.problem.loss(parameters)
        chosen = penalty.at(strength, whole.standardize)
        return Fit(
            estimator=Penalised(chosen),
            objective=whole.objective(strength),
            parameters=parameters,
            value=loss + whole.penalty_at(strength, parameters),
            loss=loss,
            penalty=chosen,
            trials=tuning.trials,
        )

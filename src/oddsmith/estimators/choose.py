"""Which estimator a user asked for, or a model file names."""

from collections.abc import Sequence

from oddsmith.base.errors import DataError
from oddsmith.estimators.abilities import Abilities
from oddsmith.estimators.additive.estimator import Additive
from oddsmith.estimators.conditional.estimator import Conditional
from oddsmith.estimators.firth import Firth
from oddsmith.estimators.fit import Estimator
from oddsmith.estimators.maximum_likelihood import MaximumLikelihood
from oddsmith.estimators.mixed.estimator import Mixed
from oddsmith.estimators.penalised import Penalised
from oddsmith.solve.penalised.penalties import ElasticNet, Lasso, Ridge

# What `penalty` may be, without case or punctuation.
_BY_PENALTY: dict[str, Estimator] = {
    "none": MaximumLikelihood(),
    "firth": Firth(),
    "ridge": Penalised(Ridge()),
    "lasso": Penalised(Lasso()),
    "elasticnet": Penalised(ElasticNet()),
}
# What a model's `method` may be.
ESTIMATORS = {
    estimator.name: estimator for estimator in (*_BY_PENALTY.values(), Mixed(), Conditional(), Additive())
}


def estimator_for(penalty: object) -> Estimator:
    """The estimator for `fit`'s `penalty`. With none, or one of no strength, it is maximum likelihood."""
    if isinstance(penalty, ElasticNet):
        return MaximumLikelihood() if penalty.strength == 0 else Penalised(penalty)
    name = "".join(filter(str.isalnum, str(penalty).lower()))
    if name not in _BY_PENALTY:
        raise DataError(f'The penalty is {penalty!r:.60}. Use "firth", "ridge", "lasso" or "elastic-net".')
    return _BY_PENALTY[name]


def conditional_estimator(penalty: object) -> Estimator:
    """The estimator for a formula with strata(), which takes no penalty."""
    if estimator_for(penalty) != MaximumLikelihood():
        raise DataError(
            f"The penalty is {penalty!r:.60}, and a conditional model takes none. "
            "Leave out the penalty, or strata()."
        )
    return Conditional()


def path_penalty(penalty: object) -> ElasticNet:
    """The same for `path`, which needs a penalty whose strength is left open."""
    estimator = estimator_for(penalty)
    if not isinstance(estimator, Penalised) or estimator.penalty.strength is not None:
        raise DataError(
            f"The penalty is {penalty!r:.60}, and a path needs one whose strength it can vary. "
            'Use "lasso", "ridge" or "elastic-net", or leave out the strength.'
        )
    return estimator.penalty


def abilities_of(method: str, *, stepwise: bool = False, shrunk: Sequence[str] = ()) -> Abilities:
    """What a saved model can give, from its `method` and the factors whose levels were `shrunk`."""
    abilities = ESTIMATORS[method].abilities.after_shrinking(shrunk)
    return abilities.after_stepwise() if stepwise else abilities

"""What every estimator promises: a fit, its abilities, and one error for asking for more."""

import numpy as np
import pytest
from support.oracle import simulate, textbook_fit

import oddsmith as od
from oddsmith.engine.memory import matrix_engine
from oddsmith.estimators.abilities import Ability
from oddsmith.estimators.choose import ESTIMATORS, abilities_of
from oddsmith.estimators.stepwise import Stepwise
from oddsmith.family.binary import Binary
from oddsmith.prepare.spec import FitSpec
from oddsmith.prepare.steps import prepare
from oddsmith.sampling.folds import make_folds
from oddsmith.sampling.splits import Selection

# Some estimators are for formulas of their own.
FORMULAS = {
    "mixed": "y ~ a + b + c + (1 | g)",
    "conditional": "y ~ a + b + c + strata(g)",
    "additive": "y ~ a + b + s(c)",
}


def fit_by(estimator, matrix, labels):
    if estimator.name in FORMULAS:
        table = {"y": labels, "g": np.arange(len(labels)) % 20, **dict(zip("abc", matrix.T, strict=True))}
        spec = FitSpec(FORMULAS[estimator.name])
        rows = prepare(spec.open(table, {}), spec)
        return estimator.fit(rows.engine, Binary(rows.encoding.width))
    engine = matrix_engine(
        matrix, labels, Selection(None, None), 2, folds=lambda: make_folds(labels, None, seed=0)
    )
    return estimator.fit(engine, Binary(matrix.shape[1] + 1))


@pytest.mark.parametrize("method", ESTIMATORS)
def test_a_fit_has_the_abilities_that_its_saved_method_gives(method):
    fit = fit_by(ESTIMATORS[method], *simulate(0, 200, 3))
    assert fit.method == method
    assert fit.abilities == abilities_of(method)
    covariance = fit.covariance(np.zeros(fit.problem.family.size))
    assert (covariance is not None) == fit.abilities.has(Ability.STANDARD_ERRORS)
    for ability in fit.abilities.refusals:
        with pytest.raises(od.FitError, match=r"^This (is|was|has|needs|shows|compares) .*\.$"):
            fit.abilities.require(ability, "This")


@pytest.mark.parametrize("method", ESTIMATORS)
def test_the_estimator_of_a_fit_repeats_it(method):
    rows = simulate(1, 200, 3)
    fit = fit_by(ESTIMATORS[method], *rows)
    np.testing.assert_allclose(fit_by(fit.estimator, *rows).parameters, fit.parameters, atol=1e-7)


def test_the_covariance_is_the_inverse_information():
    matrix, labels = simulate(2, 200, 3)
    covariance = fit_by(ESTIMATORS["mle"], matrix + 5, labels).covariance(np.zeros(4))
    np.testing.assert_allclose(covariance.standard_errors, textbook_fit(matrix + 5, labels)[1], rtol=1e-6)


def test_stepwise_is_an_estimator_without_tests():
    matrix, labels = simulate(3, 300, 1)
    matrix = np.column_stack([matrix, np.cos(np.arange(300))])
    fit = fit_by(Stepwise("bic"), matrix, labels)
    assert [move.action for move in fit.steps] == ["start", "drop"]
    assert fit.parameters[1:] == pytest.approx([textbook_fit(matrix[:, :1], labels)[0][1], 0])
    assert fit.abilities == abilities_of("mle", stepwise=True)
    assert fit.covariance(np.zeros(3)) is None


@pytest.mark.parametrize("seed", range(6))
def test_stepwise_on_a_wholly_separated_table_keeps_what_separates(seed):
    matrix = np.random.default_rng(seed).normal(size=(60, 4))
    model = od.fit(matrix, matrix[:, 0] + matrix[:, 1] > 0).stepwise()
    assert model.formula.endswith("~ x1 + x2")
    np.testing.assert_allclose(model.steps["log_likelihood"], 0, atol=1e-7)

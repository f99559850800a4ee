"""Paths, and the choice of strength."""

import numpy as np
import polars as pl
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from support import reference

import oddsmith as od
from oddsmith.api.model import fitted_of
from oddsmith.sampling.folds import make_folds


def sample(rows, columns, seed=0):
    random = np.random.default_rng(seed)
    matrix = random.normal(size=(rows, columns)) + 0.5 * random.normal(size=(rows, 1)) + 1
    return matrix, (random.random(rows) < expit(matrix[:, :3] @ [1.5, -1, -0.5])).astype(int)


def estimates_at(path, place):
    """In the order of the table of coefficients."""
    intercepts, slopes = path.intercepts[place], path.estimates[place]
    return np.column_stack([intercepts, slopes]).ravel() if path.levels else np.r_[intercepts, slopes]


@pytest.mark.parametrize("kind", ["binary", "multinomial", "ordinal"])
@pytest.mark.parametrize("mix", [0, 0.5, 1])
def test_a_path_holds_the_single_fits(kind, mix):
    case = reference.cases(kind)[0]
    path = od.path(case.path, case.formula, **case.arguments, penalty=od.ElasticNet(mix=mix), count=40)
    for place in (1, 17, 39):
        model = od.fit(
            case.path, case.formula, **case.arguments, penalty=od.ElasticNet(path.strengths[place], mix)
        )
        np.testing.assert_allclose(estimates_at(path, place), model.coefficients()["estimate"], 1e-6, 1e-9)
    assert path.table().height == path.estimates.size


def test_a_long_path_meets_the_optimality_conditions():
    matrix, labels = sample(4000, 120)
    path, scales = od.path(matrix, labels), matrix.std(axis=0)
    strongest = np.abs((labels - labels.mean()) @ matrix / scales).max()
    np.testing.assert_allclose(path.strengths, strongest * np.geomspace(1, 0.01, 100))
    residuals = labels - expit(path.intercepts[:, None] + path.estimates @ matrix.T)
    pulls = residuals @ (matrix - matrix.mean(axis=0)) / scales / path.strengths[:, None]
    assert np.abs(pulls).max() < 1.002
    assert np.abs(pulls - np.sign(path.estimates))[path.estimates != 0].max() < 0.002
    assert not path.estimates[0].any()
    assert path.estimates[1].any()


def test_the_first_strength_allows_for_an_offset():
    matrix, labels = sample(300, 3)
    table = pl.DataFrame(matrix, ["a", "b", "c"]).with_columns(y=labels)
    path = od.path(table, "y ~ b + c + offset(a)", count=2, smallest=0.999)
    assert np.count_nonzero(path.estimates, axis=1).tolist() == [0, 1]


def test_a_models_path_ends_at_its_estimates():
    matrix, labels = sample(300, 30)
    model = od.fit(matrix, labels, penalty="lasso")
    table = model.path(most=3)
    end = table.filter(strength=model.penalty.strength)
    assert end["term"].to_list() == ["x1", "x2", "x3"]
    np.testing.assert_allclose(end["estimate"], model.coefficients()["estimate"][1:4])
    np.testing.assert_allclose(end["standardized"], end["estimate"] * matrix[:, :3].std(axis=0))
    with pytest.raises(od.FitError, match="fitted by mle"):
        od.fit(matrix, labels).path()


@pytest.mark.parametrize(
    "options", [{"penalty": "firth"}, {"penalty": od.Lasso(1)}, {"count": 0}, {"smallest": 2}], ids=str
)
def test_a_path_refuses_what_it_cannot_vary(options):
    with pytest.raises(od.DataError, match=next(iter(options))):
        od.path(*sample(30, 3), **options)


@pytest.mark.parametrize(("mix", "columns"), [(0, 20), (1, 20), (0.5, 20), (0, 400)])
def test_held_out_losses_match_scikit_learns_on_the_same_folds(mix, columns):
    matrix, labels = sample(200, columns)
    model = od.fit(matrix, labels, penalty=od.ElasticNet(mix=mix, standardize=False))
    trials, folds = fitted_of(model).results.trials, make_folds(labels, None, seed=0)
    expected = np.zeros(len(trials))
    for fit, held in zip(folds.fit > 0, folds.held > 0, strict=True):
        peer = LogisticRegression(
            l1_ratio=mix, solver="saga" if mix else "newton-cg", tol=1e-7, max_iter=5000
        )
        for place, trial in enumerate(trials[1:], 1):
            peer.set_params(C=1 / trial.strength / fit.mean()).fit(matrix[fit] - 1, labels[fit])
            logarithms = peer.predict_log_proba(matrix[held] - 1)
            expected[place] -= logarithms[np.arange(held.sum()), labels[held]].sum() / len(labels)
    np.testing.assert_allclose([trial.held_out_loss for trial in trials[1:]], expected[1:], rtol=2e-3)
    chosen = [trial.strength for trial in trials].index(model.penalty.strength)
    assert 0 < chosen < len(trials) - 1
    assert expected[chosen] < expected[1:].min() + 1e-3


def test_held_out_parts_have_no_say_in_the_strength():
    matrix, labels = sample(400, 10)
    parts = np.where(np.arange(400) < 300, "train", "test")
    whole = od.fit(matrix, labels, split=parts, penalty="lasso")
    assert whole.penalty.strength == pytest.approx(
        od.fit(matrix[:300], labels[:300], penalty="lasso").penalty.strength
    )


@pytest.mark.parametrize("penalty", [od.Ridge(standardize=False), od.Lasso(standardize=False)], ids=str)
def test_noise_in_large_units_does_not_end_the_search(penalty):
    matrix, labels = sample(500, 4)
    assert od.fit(matrix * [1, 1, 1, 1e4], labels, penalty=penalty).measures()["auc"][0] > 0.8


@pytest.mark.parametrize("penalty", ["ridge", "lasso", "elastic-net"])
@pytest.mark.parametrize(
    "labels", [[0, 1], [0, 0, 1], [0, 0, 1, 1], [0] * 30 + [1], [0] * 10 + [1] * 10], ids=len
)
def test_tiny_and_separable_tables(labels, penalty):
    x = np.arange(len(labels), dtype=float)[:, None] + 3 * np.array(labels)[:, None]
    probabilities = od.fit(x, labels, penalty=penalty).predict(x)["probability"].to_numpy()
    assert probabilities.sum() == pytest.approx(sum(labels))
    assert (np.diff(probabilities) >= 0).all()
    assert probabilities[np.array(labels) == 1].min() < 0.999


def test_a_fitted_penalty_equals_the_one_that_asks_for_it():
    model = od.fit(*sample(100, 4), penalty="ridge")
    assert {model.penalty} == {od.ElasticNet(model.penalty.strength, mix=0)}

"""Penalised fits against glmnet, and against optimality conditions worked out here."""

import numpy as np
import polars as pl
import pytest
from scipy import sparse
from scipy.special import expit, softmax
from support import reference

import oddsmith as od


def fits_of(case):
    for expected in case["fits"]:
        penalty = od.ElasticNet(expected["strength"], expected["mix"], expected["standardize"])
        yield expected, od.fit(case.path, case.formula, **case.arguments, penalty=penalty)


@pytest.mark.parametrize("case", reference.cases("penalised"), ids=str)
def test_binary_matches_glmnet(case):
    for expected, model in fits_of(case):
        found = dict(model.coefficients().select("term", "estimate").rows())
        assert found == pytest.approx(expected["estimates"], rel=1e-5, abs=0)
        assert model.whole_model()["log_likelihood"][0] == pytest.approx(expected["log_likelihood"], rel=1e-8)
        assert model.coefficients()["p_value"].null_count() == len(found)


@pytest.mark.parametrize("case", reference.cases("penalised_multinomial"), ids=str)
def test_multinomial_matches_glmnet(case):
    for expected, model in fits_of(case):
        estimates = expected["estimates"]
        first = next(iter(estimates.values()))
        for level, term, estimate in model.coefficients().select("level", "term", "estimate").rows():
            assert estimate == pytest.approx(estimates[level][term] - first[term], rel=1e-5, abs=1e-7)


def correlated(rows, columns, seed=0):
    """Uncentred columns in units that span twelve orders of magnitude, and a logit from the first five."""
    random = np.random.default_rng(seed)
    standard = random.normal(size=(rows, columns)) + random.normal(size=(rows, 1))
    logit = standard[:, :5] @ [1, -1, 0.7, -0.5, 0.3]
    return (standard + 3) * random.permutation(np.logspace(-6, 6, columns)), logit, random


def words(rows, columns, draws, seed=0):
    random = np.random.default_rng(seed)
    indices = ((columns + 1.0) ** random.random(rows * draws)).astype(int) - 1
    matrix = sparse.csr_array(
        (np.ones(rows * draws), (np.arange(rows).repeat(draws), indices)), (rows, columns)
    )
    signal = matrix @ random.normal(size=columns)
    return matrix, 2 * (signal - signal.mean()) / signal.std(), random


def draw(logit, random):
    return (random.random(len(logit)) < expit(logit)).astype(int)


def assert_optimal(matrix, residuals, slopes, penalty, weights=None, tolerance=1e-6):
    """The residuals' pull on each slope is balanced by its penalty, or too weak to move it from zero."""
    weights = np.ones(matrix.shape[0]) if weights is None else weights
    means = weights @ matrix / weights.sum()
    scales = np.sqrt(weights @ matrix**2 / weights.sum() - means**2) if penalty.standardize else means * 0 + 1
    used = np.flatnonzero((scales > 0) & ~np.isnan(slopes))
    pull = (weights * residuals) @ matrix - means * (weights @ residuals)
    scaled = (slopes * scales)[used]
    pull = pull[used] / scales[used] / penalty.strength - (1 - penalty.mix) * scaled
    excess = np.where(scaled == 0, np.abs(pull) - penalty.mix, np.abs(pull - penalty.mix * np.sign(scaled)))
    assert excess.max() < tolerance
    assert abs(weights @ residuals) < tolerance * weights.sum()


def assert_binary_optimal(matrix, labels, model, offset=0, **options):
    estimates = model.coefficients()["estimate"].to_numpy()
    logit = estimates[0] + matrix @ np.nan_to_num(estimates[1:]) + offset
    assert_optimal(matrix, labels - expit(logit), estimates[1:], model.penalty, **options)
    return np.count_nonzero(np.nan_to_num(estimates[1:]))


@pytest.mark.parametrize("shape", [(200, 12), (30, 300), (3000, 150), (60, 2500)], ids=str)
@pytest.mark.parametrize(
    "penalty", [od.Lasso(3), od.ElasticNet(0.5, 0.3), od.Lasso(0.01), od.Ridge(1)], ids=str
)
def test_optimal_whatever_the_units(shape, penalty):
    matrix, logit, random = correlated(*shape)
    labels = draw(logit, random)
    in_use = assert_binary_optimal(matrix, labels, od.fit(matrix, labels, penalty=penalty), tolerance=2e-3)
    assert penalty.mix < 1 or in_use < shape[0]


def test_copies_of_a_column_share_its_estimate():
    matrix, logit, random = correlated(300, 8)
    labels = draw(logit, random)
    once = od.fit(matrix, labels, penalty=od.Lasso(2))
    twice = od.fit(np.hstack([matrix, matrix]), labels, penalty=od.Lasso(2))
    halves = twice.coefficients()["estimate"].to_numpy()[1:].reshape(2, -1)
    np.testing.assert_allclose(halves.sum(axis=0), once.coefficients()["estimate"][1:], rtol=1e-6)


@pytest.mark.parametrize(("strength", "fewest"), [(6, 10), (0.25, 1700)])
def test_sparse_with_few_and_many_in_use(strength, fewest):
    matrix, logit, random = words(6000, 100_000, 20)
    labels = draw(logit, random)
    model = od.fit(matrix, labels, penalty=od.Lasso(strength, standardize=False))
    assert assert_binary_optimal(matrix, labels, model, tolerance=1e-2) > fewest


def test_a_weak_lasso_whose_rare_columns_saturate_their_rows():
    matrix, logit, random = words(2500, 3000, 4, seed=2)
    matrix.data *= random.exponential(size=matrix.nnz)
    labels = np.digitize(logit + random.logistic(size=2500), [-1, 1])
    model = od.fit(matrix, labels, penalty=od.Lasso(0.3))
    estimates = np.vstack([np.zeros(3001), model.coefficients()["estimate"].to_numpy().reshape(2, -1)])
    logits = estimates[:, 0] + matrix @ np.nan_to_num(estimates[:, 1:]).T
    residuals = np.eye(3)[labels] - softmax(logits, axis=1)
    for own, slopes in zip(residuals.T, (estimates - np.median(estimates, axis=0))[:, 1:], strict=True):
        assert_optimal(matrix, own, slopes, model.penalty, tolerance=1e-2)


def test_levels_weights_and_offset():
    random = np.random.default_rng(1)
    codes, x, offset = random.integers(300, size=6000), random.normal(size=6000), random.normal(size=6000)
    labels = draw(random.normal(size=300)[codes] + x + offset, random)
    weights = random.integers(1, 4, size=6000)
    table = pl.DataFrame(
        {"y": labels, "f": [f"a{code:03}" for code in codes], "x": x, "o": offset, "w": weights}
    )
    model = od.fit(table, "y ~ f + x + offset(o)", weights="w", penalty=od.Lasso(60))
    matrix = np.column_stack([np.eye(300)[codes, 1:], x])
    assert 50 < assert_binary_optimal(matrix, labels, model, offset, weights=weights, tolerance=1e-4) < 290


@pytest.mark.parametrize("penalty", [od.Lasso(10), od.ElasticNet(10), od.Ridge(10)], ids=str)
def test_ordinal(penalty):
    matrix, logit, random = correlated(500, 10)
    labels = np.digitize(logit + random.logistic(size=500), [-1, 0, 1.5])
    estimates = od.fit(matrix, labels, ordered=True, penalty=penalty).coefficients()["estimate"].to_numpy()
    cuts, shared = np.r_[-np.inf, estimates[:3], np.inf], matrix @ estimates[3:]
    residuals = expit(cuts[labels + 1] - shared) + expit(cuts[labels] - shared) - 1
    assert_optimal(matrix, residuals, estimates[3:], penalty)


def test_wide_multinomial_ridge():
    matrix, logit, random = correlated(1500, 450)
    labels = np.argmax(logit[:, None] * [-1, 0, 0.5, 1] + random.gumbel(size=(1500, 4)), axis=1)
    model = od.fit(matrix, labels, penalty=od.Ridge(30))
    estimates = np.vstack([np.zeros(451), model.coefficients()["estimate"].to_numpy().reshape(3, -1)])
    residuals = np.eye(4)[labels] - softmax(estimates[:, 0] + matrix @ estimates[:, 1:].T, axis=1)
    for own, slopes in zip(residuals.T, (estimates - estimates.mean(axis=0))[:, 1:], strict=True):
        assert_optimal(matrix, own, slopes, model.penalty, tolerance=1e-4)


def test_multinomial_lasso_with_more_columns_than_a_whole_hessian_allows():
    matrix, logit, random = correlated(600, 450)
    labels = np.argmax(logit[:, None] * [-1, 0, 0.5, 1, 0] + random.gumbel(size=(600, 5)), axis=1)
    model = od.fit(matrix, labels, penalty=od.Lasso(8))
    estimates = np.vstack([np.zeros(451), model.coefficients()["estimate"].to_numpy().reshape(4, -1)])
    residuals = np.eye(5)[labels] - softmax(estimates[:, 0] + matrix @ estimates[:, 1:].T, axis=1)
    # Of all the ways to shift a column's slopes together, the least penalised puts their median at zero.
    for own, slopes in zip(residuals.T, (estimates - np.median(estimates, axis=0))[:, 1:], strict=True):
        assert_optimal(matrix, own, slopes, model.penalty, tolerance=1e-4)


@pytest.mark.parametrize("dtype", [np.float32, np.uint8])
def test_a_large_matrix_that_is_not_copied(dtype):
    random = np.random.default_rng(2)
    matrix = np.asfortranarray(random.integers(200, size=(45_000, 100)).astype(dtype))
    labels = draw((matrix[:, :3] - 100.0) @ [0.01, -0.02, 0.003], random)
    model = od.fit(matrix, labels, penalty=od.Lasso(150))
    assert 3 <= assert_binary_optimal(matrix.astype(float), labels, model, tolerance=1e-3) < 30


def test_wide_ridge_with_weights_and_an_offset():
    matrix, logit, random = correlated(40, 300)
    labels, weights, offset = draw(logit, random), random.integers(1, 4, size=40), random.normal(size=40)
    table = pl.DataFrame({"y": labels, "x": matrix, "o": offset, "w": weights})
    model = od.fit(table, "y ~ x + offset(o)", weights="w", penalty=od.Ridge(1, standardize=False))
    ordinary = od.fit(matrix, labels, weights=weights, penalty="ridge")
    assert_binary_optimal(matrix, labels, ordinary, weights=weights, tolerance=1e-4)
    estimates = model.coefficients()["estimate"].to_numpy()
    residuals = weights * (labels - expit(estimates[0] + matrix @ estimates[1:] + offset))
    # Columns in the millions separate the rows almost for free, so the pulls are compared by their length.
    pulls = residuals @ (matrix - matrix.mean(axis=0))
    assert np.linalg.norm(pulls - estimates[1:]) < 1e-3 * np.linalg.norm(pulls)

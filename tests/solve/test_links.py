"""Probit and cloglog fits, binary and ordinal, against a plain likelihood and a plain minimiser."""

import numpy as np
import polars as pl
import pytest
from scipy import optimize, sparse, special

import oddsmith as od

CURVES = {"probit": special.ndtr, "cloglog": lambda t: -np.expm1(-np.exp(np.minimum(t, 30)))}
UPPER_TAILS = {"probit": lambda t: special.ndtr(-t), "cloglog": lambda t: np.exp(-np.exp(np.minimum(t, 30)))}


class Plain:
    """A link and a number of labels. Parameters are as reported: the intercept or the cuts, then slopes."""

    def __init__(self, link, labels):
        self.link = link
        self.labels = labels
        self.cuts = labels - 1
        self.options = {"link": link, "ordered": True} if labels > 2 else {"link": link}

    def simulate(self, seed, rows, columns, noise=1.0):
        random = np.random.default_rng(seed)
        matrix = random.normal(size=(rows, columns))
        latent = matrix @ np.linspace(1, 0, columns) / np.sqrt(columns) + noise * random.normal(size=rows)
        return matrix, np.digitize(latent, np.linspace(-1, 1.5, self.labels + 1)[1:-1])

    def loss(self, parameters, matrix, labels, weights=1.0, offset=0.0):
        sums = matrix @ parameters[self.cuts :] + offset
        curve, tail = CURVES[self.link], UPPER_TAILS[self.link]
        if self.labels == 2:
            chances = np.where(labels == 1, curve(parameters[0] + sums), tail(parameters[0] + sums))
        else:
            bounds = np.r_[-np.inf, parameters[: self.cuts], np.inf]
            low, high = bounds[labels] - sums, bounds[labels + 1] - sums
            chances = np.where(low > 0, tail(low) - tail(high), curve(high) - curve(low))
        return -np.sum(weights * np.log(np.maximum(chances, 1e-300)))

    def gradient(self, parameters, *rows, step=1e-5):
        moves = step * np.eye(len(parameters))
        rises = [self.loss(parameters + move, *rows) - self.loss(parameters - move, *rows) for move in moves]
        return np.array(rises) / (2 * step)

    def fit(self, matrix, *others):
        start = np.r_[np.linspace(-1, 1, self.labels + 1)[1:-1], np.zeros(matrix.shape[1])]
        return optimize.minimize(self.loss, start, (matrix, *others), jac=self.gradient, tol=1e-7)

    def errors(self, parameters, *rows):
        hessian = [
            self.gradient(parameters + move, *rows, step=1e-4)
            - self.gradient(parameters - move, *rows, step=1e-4)
            for move in 1e-4 * np.eye(len(parameters))
        ]
        return np.sqrt(np.linalg.inv(np.array(hessian) / 2e-4).diagonal())

    def assert_penalised_minimum(self, parameters, matrix, labels, strength, mix, tolerance=1e-4):
        """The conditions of Karush, Kuhn and Tucker, for a penalty on the slopes as they are."""
        gradient = self.gradient(parameters, matrix, labels)
        slopes = parameters[self.cuts :]
        smooth = gradient[self.cuts :] + strength * (1 - mix) * slopes
        np.testing.assert_allclose(gradient[: self.cuts], 0, atol=tolerance)
        in_use = slopes != 0
        np.testing.assert_allclose(smooth[in_use], -strength * mix * np.sign(slopes[in_use]), atol=tolerance)
        assert (np.abs(smooth[~in_use]) <= strength * mix + tolerance).all()


@pytest.fixture(params=[(link, labels) for link in CURVES for labels in (2, 4)], ids=str)
def plain(request):
    return Plain(*request.param)


def estimates(model):
    return model.coefficients()["estimate"].to_numpy()


def table_of(matrix, **columns):
    return pl.DataFrame({f"x{place}": column for place, column in enumerate(matrix.T)} | columns)


def test_estimates_and_errors_with_weights_and_an_offset(plain):
    matrix, labels = plain.simulate(0, 300, 3)
    random = np.random.default_rng(0)
    weights, offset = random.integers(1, 4, 300), random.normal(size=300) / 2
    table = table_of(matrix, y=labels, w=weights, o=offset)
    model = od.fit(table, "y ~ x0 + x1 + x2 + offset(o)", weights="w", **plain.options)
    expected = plain.fit(matrix, labels, weights, offset).x
    np.testing.assert_allclose(estimates(model), expected, atol=1e-6)
    errors = plain.errors(expected, matrix, labels, weights, offset)
    np.testing.assert_allclose(model.coefficients()["std_error"], errors, rtol=1e-4)


@pytest.mark.parametrize("penalty", [None, od.Ridge(2), od.Lasso(2)], ids=["none", "ridge", "lasso"])
@pytest.mark.parametrize("shift", [-500, 500])
def test_a_far_offset_only_moves_the_intercept(plain, penalty, shift):
    matrix, labels = plain.simulate(1, 200, 2)
    table = table_of(matrix, y=labels, near=matrix[::-1, 0], far=matrix[::-1, 0] + shift)
    near, far = (
        estimates(od.fit(table, "y ~ x0 + x1", offset=name, penalty=penalty, **plain.options))
        for name in ("near", "far")
    )
    np.testing.assert_allclose(far[plain.cuts :], near[plain.cuts :], atol=1e-7)
    np.testing.assert_allclose(np.abs(far - near)[: plain.cuts], 500)


@pytest.mark.parametrize("side", [-1, 1])
def test_a_tall_table_with_a_far_row_on_the_wrong_side(plain, side):
    """The sample that gives the start misses the row, whose loss is then astronomical."""
    matrix, labels = plain.simulate(2, 45_000, 2)
    matrix[7, 0] = 600 * side
    labels[7] = 0 if side > 0 else plain.cuts
    model = od.fit(matrix, labels, **plain.options)
    assert not model.notes
    np.testing.assert_allclose(plain.gradient(estimates(model), matrix, labels, step=1e-7), 0, atol=0.05)
    assert model.effects()["statistic"].null_count() == 0


def test_streamed_and_sparse_fits_agree_with_the_plain_one(plain, tmp_path):
    matrix, labels = plain.simulate(3, 600, 3)
    matrix[np.abs(matrix) < 0.8] = 0
    expected = plain.fit(matrix, labels).x
    table_of(matrix, y=labels).write_parquet(tmp_path / "rows.parquet", row_group_size=200)
    streamed = od.fit(tmp_path / "rows.parquet", "y", stream=True, **plain.options)
    np.testing.assert_allclose(estimates(streamed), expected, atol=1e-6)
    from_sparse = od.fit(sparse.csr_array(matrix), labels, **plain.options)
    np.testing.assert_allclose(estimates(from_sparse), expected, atol=1e-6)


@pytest.mark.parametrize("mix", [0, 0.5, 1])
@pytest.mark.parametrize("shape", [(200, 6), (40, 250)], ids=["tall", "wide"])
def test_penalised_fits_are_minima(plain, mix, shape):
    matrix, labels = plain.simulate(4, *shape)
    model = od.fit(matrix, labels, penalty=od.ElasticNet(4, mix, standardize=False), **plain.options)
    plain.assert_penalised_minimum(estimates(model), matrix, labels, 4, mix, tolerance=1e-3)


def test_a_sparse_fit_without_a_whole_hessian_is_a_minimum(plain):
    matrix = sparse.random(150, 1700, 0.02, random_state=0, format="csr")
    _, labels = plain.simulate(5, 150, 1)
    model = od.fit(matrix, labels, penalty=od.Ridge(1, standardize=False), **plain.options)
    parameters = np.nan_to_num(estimates(model))
    plain.assert_penalised_minimum(parameters, matrix, labels, 1, 0, tolerance=1e-3)


def test_every_point_of_a_path_is_a_minimum(plain):
    matrix, labels = plain.simulate(6, 200, 5)
    path = od.path(matrix, labels, penalty=od.Lasso(standardize=False), count=8, **plain.options)
    assert not path.estimates[0].any()
    assert path.estimates[1].any()
    for strength, intercepts, slopes in zip(path.strengths, path.intercepts, path.estimates, strict=True):
        plain.assert_penalised_minimum(np.r_[intercepts, slopes], matrix, labels, strength, 1)


@pytest.mark.parametrize("link", CURVES)
@pytest.mark.parametrize("events", [5, 200, 395])
def test_a_ridge_path_starts_as_hard_as_the_logit_does(link, events):
    matrix, _ = Plain(link, 2).simulate(7, 400, 1)
    labels = np.argsort(np.argsort(matrix[:, 0] + 5 * matrix[::-1, 0])) < events
    path = od.path(matrix, labels, penalty="ridge", count=2, link=link)
    assert 0.03 < path.estimates[0, 0] / path.estimates[1, 0] < 0.12


@pytest.mark.parametrize("penalty", ["ridge", "lasso"])
def test_cross_validation_beats_no_penalty_on_new_rows(plain, penalty):
    matrix, labels = plain.simulate(8, 3100, 25)
    tuned, free = (
        od.fit(matrix[:100], labels[:100], penalty=each, **plain.options) for each in (penalty, None)
    )
    new_rows = (matrix[100:], labels[100:])
    assert plain.loss(estimates(tuned), *new_rows) < plain.loss(estimates(free), *new_rows)


def test_stepwise_steps_have_the_plain_likelihoods(plain):
    matrix, labels = plain.simulate(9, 300, 2)
    model = od.fit(table_of(matrix, y=labels), "y", **plain.options).stepwise("bic")
    smaller = plain.fit(matrix[:, :1], labels)
    assert model.formula == "y ~ x0"
    np.testing.assert_allclose(model.steps["log_likelihood"], [-plain.fit(matrix, labels).fun, -smaller.fun])
    np.testing.assert_allclose(estimates(model), smaller.x, atol=1e-6)


@pytest.mark.parametrize("end", ["first", "last"])
@pytest.mark.parametrize("as_factor", [True, False])
def test_partial_separation_leaves_the_fit_of_the_other_rows(plain, end, as_factor):
    """Even in a small table, where the logit would get Firth's method."""
    matrix, labels = plain.simulate(10, 120, 2)
    flagged = np.arange(120) < 12
    labels[flagged] = 0 if end == "first" else plain.cuts
    flag = np.where(flagged, "b", "a") if as_factor else flagged * np.linspace(1, 2, 120)
    model = od.fit(table_of(matrix, flag=flag, y=labels), "y", **plain.options)
    assert model.method == "mle"
    assert [(note.kind, note.columns) for note in model.notes] == [("separation", ("flag",))]
    others = plain.fit(matrix[12:], labels[12:])
    np.testing.assert_allclose(estimates(model)[:-1], others.x, atol=1e-6)
    errors = plain.errors(others.x, matrix[12:], labels[12:])
    np.testing.assert_allclose(model.coefficients()["std_error"][:-1], errors, rtol=1e-4)
    assert model.effects()["statistic"][-1] == pytest.approx(2 * (plain.fit(matrix, labels).fun - others.fun))
    assert 0.5 < estimates(model)[-1] * (-1 if end == "first" else 1) < 5


def test_a_separated_level_with_a_far_row(plain):
    matrix, labels = plain.simulate(11, 400, 2)
    labels[:20] = 0
    for far in (-3000, 3000):
        matrix[0, 0] = far
        table = table_of(matrix, site=np.where(np.arange(400) < 20, "b", "a"), y=labels)
        model = od.fit(table, "y", **plain.options)
        assert model.method == "mle"
        np.testing.assert_allclose(estimates(model)[:-1], plain.fit(matrix[20:], labels[20:]).x, atol=1e-5)


def test_whole_separation_gets_ridge_and_never_firth(plain):
    matrix, labels = plain.simulate(12, 80, 2, noise=0)
    model = od.fit(matrix, labels, **plain.options)
    assert model.method == "ridge"
    assert model.notes[0].kind == "separation"
    assert "Firth" not in model.notes[0].message


@pytest.mark.parametrize("link", CURVES)
def test_firth_is_refused(link):
    matrix, labels = Plain(link, 2).simulate(13, 50, 2)
    with pytest.raises(od.FitError, match=f'derived for the logit link.* is {link}.*penalty="ridge"'):
        od.fit(matrix, labels, link=link, penalty="firth")


def test_many_rare_levels_are_shrunk(plain):
    random = np.random.default_rng(14)
    sites = np.repeat(np.arange(150), np.r_[np.full(30, 60), np.full(120, 2)])
    x = random.normal(size=len(sites))
    noise = random.normal(size=len(sites)) if plain.link == "probit" else random.gumbel(size=len(sites))
    if plain.labels > 2:
        noise = -noise
    latent = 0.8 * x + 0.5 * random.normal(size=150)[sites] + noise
    labels = np.digitize(latent, [0.5] if plain.labels == 2 else [-0.5, 0, 0.5])
    model = od.fit(pl.DataFrame({"x": x, "site": sites, "y": labels}), "y ~ x + C(site)", **plain.options)
    assert "all its levels are shrunk" in model.notes[0].message
    slope = model.coefficients().filter(term="x").row(0, named=True)
    assert abs(slope["estimate"] - 0.8) < 3 * slope["std_error"]
    assert 0.3 < np.sqrt(model.notes[0].shrunk[0].variance) < 0.8


def test_a_separated_reference_level_is_said_to_spoil_contrasts_and_not_ratios():
    table = pl.DataFrame({"site": list("abc") * 20, "y": [0, 0, 1, 0, 1, 0] * 10})
    assert "contrasts against the reference" in od.fit(table, "y", link="probit").notes[0].message

"""The solver reaches the textbook's answer on awkward columns, by each of its routes."""

import numpy as np
import polars as pl
import pytest
from support.oracle import simulate, textbook_fit

import oddsmith as od
from oddsmith.matrix import design

SIZES = pytest.mark.parametrize("rows", [400, 70_000])


def assert_textbook(model, matrix, labels, weights=None, tolerance=1e-7):
    estimates, errors = textbook_fit(matrix, labels, weights)
    table = model.coefficients()
    assert model.method == "mle"
    np.testing.assert_allclose(table["std_error"], errors, rtol=tolerance)
    np.testing.assert_allclose(table["estimate"] / errors, estimates / errors, rtol=tolerance, atol=tolerance)


@pytest.fixture(params=["copied", "borrowed"])
def route(request, monkeypatch):
    """Send modest matrices down the route of large ones too."""
    if request.param == "borrowed":
        monkeypatch.setattr(design, "LARGE_MATRIX", 0)


@SIZES
@pytest.mark.usefixtures("route")
def test_units_and_offsets(rows):
    matrix, labels = simulate(1, rows, 5)
    matrix = matrix * [1e-30, 1e-6, 1, 1e5, 1e30] + [0, 1e-3, 1e11, 1.7e9, 0]
    assert_textbook(od.fit(matrix, labels), matrix, labels)


@pytest.mark.parametrize("dtype", [np.float32, np.uint8, np.int32, np.float16, bool, ">f8"])
@pytest.mark.parametrize("order", ["C", "F", "strided"])
@pytest.mark.usefixtures("route")
def test_types_and_layouts(dtype, order):
    matrix, labels = simulate(2, 1003, 4)
    matrix = (matrix > 0 if dtype is bool else matrix * 20 + 120).astype(dtype)
    held = np.repeat(matrix, 2, axis=1)[:, ::2] if order == "strided" else np.asarray(matrix, order=order)
    assert_textbook(od.fit(held, labels), matrix, labels)


def test_rare_events_in_a_sorted_file():
    matrix, labels = simulate(3, 300_000, 4, intercept=-9.5)
    order = np.argsort(labels)
    assert 20 < labels.sum() < 100
    assert_textbook(od.fit(matrix[order], labels[order]), matrix, labels)


@SIZES
def test_heavy_tails(rows):
    random = np.random.default_rng(4)
    matrix = random.standard_cauchy((rows, 3))
    labels = (random.logistic(size=rows) < matrix @ [1, -0.5, 0]).astype(int)
    assert_textbook(od.fit(matrix, labels), matrix, labels)


@SIZES
@pytest.mark.parametrize("far", [1e4, 1e9, 1e14])
def test_a_far_outlier_on_the_right_side_changes_nothing(rows, far):
    matrix, labels = simulate(5, rows, 3)
    slope = textbook_fit(matrix, labels)[0][1]
    model = od.fit(np.vstack([matrix, [far * np.sign(slope), 0, 0]]), np.r_[labels, 1])
    assert_textbook(model, matrix, labels)
    assert not model.notes


@SIZES
def test_a_far_outlier_on_the_wrong_side_is_not_clipped(rows):
    matrix, labels = simulate(5, rows, 3)
    slope = textbook_fit(matrix, labels)[0][1]
    matrix, labels = np.vstack([matrix, [-5e3 * np.sign(slope), 0, 0]]), np.r_[labels, 1]
    model = od.fit(matrix, labels)
    assert_textbook(model, matrix, labels)
    estimates = model.coefficients()["estimate"].to_numpy()
    loss = np.logaddexp(0, (1 - 2 * labels) * (estimates[0] + matrix @ estimates[1:])).sum()
    assert model.whole_model()["log_likelihood"][0] == pytest.approx(-loss, rel=1e-12)


@SIZES
@pytest.mark.parametrize("gap", [1e-3, 1e-5, 1e-7])
def test_nearly_dependent_columns_are_kept(rows, gap):
    matrix, labels = simulate(6, rows, 4)
    matrix[:, 2] = matrix[:, 0] - matrix[:, 1] + gap * matrix[:, 2]
    model = od.fit(matrix, labels)
    assert_textbook(model, matrix, labels, tolerance=1e-6)
    without = od.fit(np.delete(matrix, 2, axis=1), labels).whole_model()["log_likelihood"][0]
    expected = 2 * (model.whole_model()["log_likelihood"][0] - without)
    assert model.effects()["statistic"][2] == pytest.approx(expected, abs=1e-5)


def test_powers_of_a_year():
    random = np.random.default_rng(7)
    year = random.integers(1990, 2021, 2000).astype(float)
    labels = (random.logistic(size=2000) < np.sin(year / 5)).astype(int)
    model = od.fit({"year": year, "y": labels}, "y ~ year + I(year^2) + I(year^3)")
    assert_textbook(model, np.column_stack([year, year**2, year**3]), labels, tolerance=1e-6)


@SIZES
def test_dependent_columns_give_way_to_earlier_ones(rows):
    matrix, labels = simulate(8, rows, 3)
    wide = np.column_stack(
        [matrix[:, :2], matrix[:, 0] * 3 - matrix[:, 1] + 1e6, np.full(rows, 0.1), matrix[:, 2]]
    )
    model = od.fit(wide, labels)
    assert [(note.kind, note.columns) for note in model.notes] == [("aliased", ("x3", "x4"))]
    table = model.coefficients()
    assert table["estimate"].is_null().to_list() == [False, False, False, True, True, False]
    np.testing.assert_allclose(table["estimate"].drop_nulls(), textbook_fit(matrix, labels)[0], rtol=1e-7)
    # Without x1, x3 takes its place, so x1 adds nothing.
    assert model.effects()["df"].to_list() == [0, 0, 0, 0, 1]


def test_coded_factors_with_rare_levels_and_a_rate_far_from_the_rest():
    random = np.random.default_rng(9)
    site = np.r_[random.integers(0, 60, 65_000), [60] * 4, [61] * 40]
    number = random.normal(size=len(site))
    labels = (random.logistic(size=len(site)) < -4.5 + 0.3 * number).astype(int)
    labels[-44:] = [1, 1, 1, 0] + [1] * 39 + [0]
    frame = pl.DataFrame({"site": site, "number": number, "y": labels})
    model = od.fit(frame, "y ~ C(site) + number")
    assert_textbook(model, np.column_stack([site[:, None] == np.arange(1, 62), number]), labels)


@pytest.mark.parametrize("seed", range(40))
def test_tables_of_wildly_uneven_counts(seed):
    random = np.random.default_rng(seed)
    matrix = np.repeat(random.normal(size=(6, 3)) * random.choice([1, 30], (6, 3)), 2, axis=0)
    labels, weights = np.tile([0, 1], 6), np.ceil(10 ** random.uniform(0, 7, 12))
    assert_textbook(od.fit(matrix, labels, weights=weights), matrix, labels, weights, tolerance=1e-6)


@pytest.mark.parametrize("labels", [2, 4])
def test_threads_change_no_bit_and_blocks_no_digit(monkeypatch, labels):
    matrix, _ = simulate(10, 70_000, 4)
    classes = np.digitize(
        matrix[:, 0] + np.random.default_rng(0).logistic(size=70_000), np.arange(labels - 1)
    )
    tables = []
    for threads, cells in (("1", 2**14), ("3", 2**14), ("2", 2**30)):
        monkeypatch.setenv("ODDSMITH_THREADS", threads)
        monkeypatch.setattr(design, "_BLOCK_CELLS", cells)
        tables.append(od.fit(matrix, classes).coefficients().select("estimate", "std_error"))
    assert tables[0].equals(tables[1])
    np.testing.assert_allclose(tables[0], tables[2], rtol=1e-8)


def test_a_fit_that_does_not_converge_says_where(monkeypatch):
    monkeypatch.setattr("oddsmith.solve.newton._MOST_STEPS", 1)
    monkeypatch.setattr("oddsmith.solve.unpenalised._HESSIANS_PER_ROUND", (1,))
    with pytest.raises(od.FitError, match=r"didn't converge: the estimates for x\d"):
        od.fit(*simulate(11, 200, 2))


def test_a_coefficient_that_rests_on_surely_classified_rows():
    """Both flagged rows are right by 60 logits, so the estimate exists but the likelihood is flat in it."""
    matrix, labels = simulate(12, 300, 1)
    estimates, errors = textbook_fit(matrix, labels)
    far = np.array([[60.0, 1], [-90, 1]]) / [estimates[1], 1]
    model = od.fit(np.vstack([np.column_stack([matrix, np.zeros(300)]), far]), np.r_[labels, 1, 0])
    table = model.coefficients()
    assert model.method == "mle"
    np.testing.assert_allclose(table[:2].select("estimate", "std_error"), np.c_[estimates, errors], rtol=1e-7)
    assert table["p_value"][2] > 0.99

"""Firth's method where its likelihood is awkward: far from the estimate, and with several peaks."""

import math
from itertools import combinations

import numpy as np
import polars as pl
import pytest
from scipy.optimize import brentq, minimize
from scipy.special import expit
from support.oracle import with_intercept

import oddsmith as od
from oddsmith.base.records import replace
from oddsmith.solve.firth.objective import FirthObjective


def saturated_statistics(matrix, labels, weights):
    """With a parameter for each row, Firth's method adds a half to each of its cells, so a row's share is
    known given the one Lagrange multiplier that holds a coefficient at zero."""
    events, others = weights * labels + 0.5, weights * (1 - labels) + 0.5

    def logits(shift):
        return np.log(events + shift) - np.log(others - shift)

    def loss(at):
        return events @ np.logaddexp(0, -at) + others @ np.logaddexp(0, at)

    def statistic(contrast):
        contrast = contrast * -np.sign(contrast @ logits(0))
        rooms = np.where(contrast > 0, others, events) / np.abs(contrast)
        last = rooms.argmin()

        def held(depth):
            """That row's cell shrinks to exp(-depth) of its room, which is too little for a subtraction."""
            with np.errstate(divide="ignore", invalid="ignore"):
                at = logits(contrast * rooms[last] * -np.expm1(-depth))
            small = np.log(rooms[last] * abs(contrast[last])) - depth
            at[last] = np.sign(contrast[last]) * (np.log(weights[last] + 1 - np.exp(small)) - small)
            return at

        return 2 * (loss(held(brentq(lambda depth: contrast @ held(depth), 0, 1e4))) - loss(logits(0)))

    return [statistic(contrast) for contrast in np.linalg.inv(with_intercept(matrix))]


@pytest.mark.parametrize("seed", range(4))
def test_tests_that_leave_some_rows_almost_no_information(seed):
    random = np.random.default_rng(seed)
    matrix, labels = random.normal(size=(5, 4)), np.array([0, 0, 1, 1, 1])
    weights = np.ceil(10 ** random.uniform(3, 5, 5))
    model = od.fit(matrix, labels, weights=weights)
    expected, table = saturated_statistics(matrix, labels, weights), model.coefficients("profile")
    assert (table["statistic"] ** 2).to_list() == pytest.approx(expected, rel=1e-5)
    assert model.effects()["statistic"].to_list() == pytest.approx(expected[1:], rel=1e-5)
    assert table["lower"].null_count() + table["upper"].null_count() == 0


def test_one_far_row_does_not_hold_the_estimate_on_a_low_peak():
    dose, labels = np.r_[np.arange(-10.0, 10), 1e4], np.r_[[0] * 10, [1] * 11]
    design = with_intercept(dose)

    def objective(estimates):
        logits = design @ estimates
        curvatures = np.exp(-np.logaddexp(0, logits) - np.logaddexp(0, -logits))
        information = np.linalg.slogdet((design.T * curvatures) @ design)[1]
        return np.logaddexp(0, (1 - 2 * labels) * logits).sum() - information / 2

    peaks = [
        minimize(objective, [slope / 2, slope], method="Nelder-Mead", options={"xatol": 1e-9, "maxfev": 5000})
        for slope in (1e-4, 1)
    ]
    assert peaks[1].fun < peaks[0].fun - 2
    assert od.fit(dose, labels).coefficients()["estimate"].to_list() == pytest.approx(peaks[1].x, rel=1e-5)


def all_peaks(design, labels, weights, place=None, value=0.0):
    """Objectives and estimates, best first, with one coefficient held. By Cauchy and Binet, the determinant
    is a sum over sets of rows. Each term alone gives a convex problem, whose solution is a start."""
    rows, size = design.shape
    sets = np.array(
        [each for each in combinations(range(rows), size) if round(np.linalg.det(design[list(each)]))]
    )
    members, sizes = np.eye(rows)[sets].sum(axis=1), 2 * np.linalg.slogdet(design[sets])[1]
    offset, loose = (0, design) if place is None else (value * design[:, place], np.delete(design, place, 1))

    def objective(estimates, terms):
        logits = loose @ estimates + offset
        parts = sizes[terms] + members[terms] @ (np.log(weights) - np.logaddexp(0, [logits, -logits]).sum(0))
        total = np.logaddexp.reduce(parts)
        leverages = np.exp(parts - total) @ members[terms]
        slopes = weights * (expit(logits) - labels) + leverages * (expit(logits) - 0.5)
        return weights @ np.logaddexp(0, (1 - 2 * labels) * logits) - total / 2, slopes @ loose

    starts = [minimize(objective, np.zeros(loose.shape[1]), [term], jac=True) for term in range(len(sets))]
    found = [minimize(objective, start.x, slice(None), jac=True) for start in starts]
    return sorted((peak.fun, peak.x.tolist()) for peak in found)


SEVERAL_PEAKS = {
    "the estimate is below the highest": {
        "a": [2, 4, 9, -5, -3, -2, 4, 5],
        "b": [3, 2, 4, -5, 2, 1, -1, -5],
        "y": [0, 0, 0, 1, 1, 1, 0, 0],
        "w": [100, 1, 1, 100, 10, 100, 10, 10],
    },
    "a refit has several": {
        "a": [9, 36, 1, 1, 9, 9, 0, 64],
        "b": [4, 8, 5, 7, -5, 4, 3, -4],
        "y": [0, 0, 1, 1, 0, 0, 1, 0],
        "w": [1] * 8,
    },
    "heavy rows": {
        "a": [1, 0, 1, 64, 9, 16, 36, 25],
        "b": [64, 64, 9, 1, 9, 81, 81, 36],
        "y": [1, 1, 1, 0, 1, 1, 1, 1],
        "w": [100_000, 1, 10_000, 1, 10, 10, 100, 1000],
    },
}


@pytest.mark.slow
@pytest.mark.parametrize("case", SEVERAL_PEAKS)
def test_tests_and_limits_compare_the_highest_peaks(case):
    rows = pl.DataFrame(SEVERAL_PEAKS[case])
    model = od.fit(rows, "y ~ a + b", weights="w")
    problem = with_intercept(rows["a", "b"].to_numpy()), rows["y"].to_numpy(), rows["w"].to_numpy()
    peaks, table = all_peaks(*problem), model.coefficients("profile")

    def ratio(place, value):
        return 2 * (all_peaks(*problem, place, value)[0][0] - peaks[0][0])

    expected = [ratio(1, 0), ratio(2, 0)]
    assert model.effects()["statistic"].to_list() == pytest.approx(expected, abs=1e-4)
    assert (table["statistic"][1:] ** 2).to_list() == pytest.approx(expected, abs=1e-4)
    assert [ratio(2, table[end][2]) for end in ("lower", "upper")] == pytest.approx([3.8415] * 2, abs=1e-3)
    for value, estimates in peaks:
        if value < peaks[0][0] + 1.92:
            assert pl.Series(estimates).is_between(table["lower"], table["upper"]).all()


def test_a_refit_that_beats_the_fit_gives_no_test(monkeypatch):
    """As when a table is too large to search for its peaks."""
    monkeypatch.setattr(FirthObjective, "peaks", [])
    model = od.fit(pl.DataFrame(SEVERAL_PEAKS["a refit has several"]), "y ~ a + b")
    assert model.effects()["p_value"].is_null().to_list() == [False, True]
    assert model.coefficients()["p_value"][2] is None


def test_rounding_among_heavy_rows_is_not_taken_for_information():
    """Only the second and last rows tell of the second column, and the search passes where they saturate."""
    matrix = np.array(
        [[0, 0, 0, 0, 0, 0, 1, 0], [0, 1, 0, 0, 0, 0, 1, 1], [0, -11, -22, -16, -29, 292, 102, 180]]
    ).T
    labels, weights = np.array([0, 0, 1, 1, 1, 1, 0, 0]), np.array([70, 12, 3256, 4, 63511, 30, 229, 2])
    design, estimates = (
        with_intercept(matrix),
        od.fit(matrix, labels, weights=weights, penalty="firth").coefficients()["estimate"],
    )
    fitted = expit(design @ estimates.to_numpy())
    leverages = (np.linalg.qr(design * np.sqrt(weights * fitted * (1 - fitted))[:, None])[0] ** 2).sum(axis=1)
    scores = design.T @ (weights * (labels - fitted) + leverages * (0.5 - fitted))
    assert scores == pytest.approx(np.zeros(4), abs=1e-5)


def test_a_profile_that_is_undefined_everywhere_ends_in_nulls(monkeypatch):
    model, at = od.fit(np.arange(8.0), [0] * 4 + [1] * 4), FirthObjective.at

    def undefined(*arguments):
        return replace((yield from at(*arguments)), value=math.inf)

    monkeypatch.setattr(FirthObjective, "at", undefined)
    assert model.coefficients("profile", level=0.9)["upper"].null_count() == 2

"""Firth's method where its likelihood is awkward: far from the estimate, and with several peaks."""

import math

import numpy as np
import pytest
from scipy.optimize import brentq, minimize
from scipy.special import expit
from support.oracle import with_intercept

import oddsmith as od
from oddsmith.solve.firth import FirthObjective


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


def test_rounding_among_heavy_rows_is_not_taken_for_information():
    """Only the second and last rows tell of the second column, and the search passes where they saturate."""
    matrix = np.array(
        [[0, 0, 0, 0, 0, 0, 1, 0], [0, 1, 0, 0, 0, 0, 1, 1], [0, -11, -22, -16, -29, 292, 102, 180]]
    ).T
    labels, weights = np.array([0, 0, 1, 1, 1, 1, 0, 0]), np.array([70, 12, 3256, 4, 63511, 30, 229, 2])
    design, estimates = (
        with_intercept(matrix),
        od.fit(matrix, labels, weights=weights).coefficients()["estimate"],
    )
    fitted = expit(design @ estimates.to_numpy())
    leverages = (np.linalg.qr(design * np.sqrt(weights * fitted * (1 - fitted))[:, None])[0] ** 2).sum(axis=1)
    scores = design.T @ (weights * (labels - fitted) + leverages * (0.5 - fitted))
    assert scores == pytest.approx(np.zeros(4), abs=1e-5)


def test_a_profile_that_is_undefined_everywhere_ends_in_nulls(monkeypatch):
    model, at = od.fit(np.arange(8.0), [0] * 4 + [1] * 4), FirthObjective.at

    def undefined(*arguments):
        return (yield from at(*arguments))._replace(value=math.inf)

    monkeypatch.setattr(FirthObjective, "at", undefined)
    assert model.coefficients("profile", level=0.9)["upper"].null_count() == 2

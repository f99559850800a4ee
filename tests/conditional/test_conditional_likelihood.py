"""The conditional likelihood and its derivatives, against sums over every choice of cases."""

from itertools import combinations

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats
from scipy.stats.contingency import odds_ratio

import oddsmith as od
from oddsmith.matrix.block import Block, MatrixBlock
from oddsmith.prepare.groups import GroupBatch
from oddsmith.solve.conditional.likelihood import ConditionalLikelihood
from oddsmith.solve.conditional.sets import SetBlock


def sums_of_one_set(columns, labels, point, weights=None, offset=None):
    block = Block(MatrixBlock.of_columns(columns), labels, weights, offset)
    sets = SetBlock.of(GroupBatch(block, (), np.array([0, len(labels)]), np.zeros(1, int)))
    return ConditionalLikelihood(len(columns)).loss_gradient_hessian(sets, point, None, None)


def by_enumeration(columns, labels, point, offset):
    choices = np.array(list(combinations(range(len(labels)), labels.sum())))
    totals = columns.T[choices].sum(axis=1) - columns @ labels
    logs = totals @ point + offset[choices].sum(axis=1) - offset @ labels
    chances = special.softmax(logs)
    mean = chances @ totals
    return special.logsumexp(logs), mean, (totals - mean).T * chances @ (totals - mean)


def log_symmetric_sum(predictors, cases):
    """The textbook recursion, in logarithms."""
    logs = np.r_[0.0, np.full(cases, -np.inf)]
    for predictor in predictors:
        logs[1:] = np.logaddexp(logs[1:], logs[:-1] + predictor)
    return logs[-1]


@pytest.mark.parametrize("size", [0, 1, 10, 300])
@pytest.mark.parametrize("rows", [2, 3, 4, 7, 12])
def test_every_count_of_cases(rows, size):
    random = np.random.default_rng(rows)
    for cases in range(1, rows):
        columns = random.normal(size=(3, rows))
        labels = (random.permutation(rows) < cases).astype(int)
        point = size * random.normal(size=3)
        offset = size * random.normal(size=rows)
        found = sums_of_one_set(columns, labels, point, offset=offset)
        for ours, expected in zip(found, by_enumeration(columns, labels, point, offset), strict=True):
            assert_allclose(ours, expected, rtol=1e-11, atol=1e-11)


def test_weights_are_repeated_rows():
    random = np.random.default_rng(0)
    columns = random.normal(size=(2, 5))
    labels = np.array([1, 0, 0, 1, 0])
    counts = np.array([3, 1, 4, 1, 2])
    point = np.array([0.7, -1.2])
    found = sums_of_one_set(columns, labels, point, counts.astype(float))
    expected = by_enumeration(columns.repeat(counts, axis=1), labels.repeat(counts), point, np.zeros(11))
    for ours, theirs in zip(found, expected, strict=True):
        assert_allclose(ours, theirs, rtol=1e-11)


@pytest.mark.parametrize(("rows", "cases"), [(40, 20), (90, 45), (300, 12), (3000, 2), (4000, 1900)])
@pytest.mark.parametrize("slope", [0.0, 1.0, 40.0])
def test_large_sets(rows, cases, slope):
    random = np.random.default_rng(rows)
    values = random.normal(size=rows)
    labels = (np.arange(rows) < cases).astype(int)

    def loss(at):
        return log_symmetric_sum(at * values, cases) - at * values @ labels

    found, gradient, hessian = sums_of_one_set(values[None], labels, np.array([slope]))
    step = 1e-3 * max(slope, 1)
    below, here, above = loss(slope - step), loss(slope), loss(slope + step)
    assert found == pytest.approx(here, rel=1e-12)
    assert gradient[0] == pytest.approx((above - below) / (2 * step), rel=1e-5, abs=1e-5)
    assert hessian[0, 0] == pytest.approx((above - 2 * here + below) / step**2, rel=1e-4, abs=1e-6)


@pytest.mark.parametrize("counts", [[[7, 3], [2, 9]], [[3100, 2900], [4000, 6000]]])
def test_one_table_gives_fishers_conditional_odds_ratio(counts):
    table = pl.DataFrame({"case": [1, 1, 0, 0], "exposed": [1, 0, 1, 0], "n": np.ravel(counts), "set": 1})
    model = od.fit(table, "case ~ exposed + strata(set)", weights="n")
    estimate, error = model.coefficients("wald").select("estimate", "std_error").row(0)
    ratio = odds_ratio(counts).statistic
    margins = (np.sum(counts), sum(counts[0]), counts[0][0] + counts[1][0])
    assert np.exp(estimate) == pytest.approx(ratio, rel=1e-8)
    assert error == pytest.approx(1 / stats.nchypergeom_fisher(*margins, ratio).std(), rel=1e-6)


def test_counts_in_the_billions():
    """There the conditional estimate is the cross-product ratio, with Woolf's standard error."""
    counts = np.array([3e9, 1e9, 2e9, 5e9])
    table = pl.DataFrame({"case": [1, 1, 0, 0], "exposed": [1, 0, 1, 0], "n": counts, "set": 1})
    found = od.fit(table, "case ~ exposed + strata(set)", weights="n").coefficients("wald")
    assert found["estimate"][0] == pytest.approx(np.log(7.5), rel=1e-8)
    assert found["std_error"][0] == pytest.approx(np.sqrt((1 / counts).sum()), rel=1e-6)

"""Adaptive quadrature, against a fine grid and against differences of itself."""

import numpy as np
import pytest
from scipy.special import logsumexp

from oddsmith.family.binary import Binary
from oddsmith.family.choose import link_named
from oddsmith.family.ordinal import Ordinal
from oddsmith.matrix.block import Block, MatrixBlock
from oddsmith.solve.mixed.marginal import ParameterLayout
from oddsmith.solve.mixed.quadrature import Quadrature
from oddsmith.solve.mixed.scalar import ScalarRows
from oddsmith.solve.strategy import Detail

every_family = pytest.mark.parametrize(
    ("link", "labels", "has_slope", "is_compiled"),
    [
        ("logit", 2, False, True),
        ("logit", 2, False, False),
        ("cloglog", 2, True, False),
        ("logit", 3, False, False),
        ("probit", 4, True, False),
        ("cloglog", 4, False, False),
    ],
)


def example(link, labels, has_slope, is_compiled, nodes, size=4):
    """A likelihood on twelve groups, its rows, and a point."""
    random = np.random.default_rng(0)
    count = 12 * size
    columns = np.vstack([np.ones(count), random.normal(size=(2, count))])
    weights = random.choice([1.0, 1.0, 1.0, 2.0], count)
    block = Block(
        MatrixBlock.of_columns(columns), random.integers(labels, size=count), weights, columns[1] ** 2 / 9
    )
    values = random.normal(size=count) if has_slope else None
    rows = ScalarRows(block, np.arange(13) * size, np.arange(12), values)
    family = (Binary if labels == 2 else Ordinal)(3, labels, link_named(link))
    layout = ParameterLayout(family.size, (1,))
    likelihood = Quadrature(family, layout, 12, lambda kernel, _: kernel(rows), nodes, is_compiled)
    return likelihood, rows, np.r_[np.linspace(1, -1, labels - 1), 0.3, -0.4, 1.2]


def differences(likelihood, point, field):
    def at(parameters):
        return getattr(likelihood.at(parameters, Detail.GRADIENT), field)

    return np.array([(at(point + step) - at(point - step)) / 2e-4 for step in 1e-4 * np.eye(len(point))])


@every_family
def test_the_loss_is_the_integral(link, labels, has_slope, is_compiled):
    likelihood, rows, point = example(link, labels, has_slope, is_compiled, nodes=85)
    family = likelihood.family
    fixed = family.linear_predictors(rows.block, point[:-1])
    loadings = point[-1] * (rows.values if has_slope else 1)
    grid = np.linspace(-8, 8, 401)
    own = np.array(
        [family.own_log_probabilities(fixed + loadings * each, rows.block.labels) for each in grid]
    )
    heights = rows.sums(own * rows.block.weights) - grid[:, None] ** 2 / 2
    expected = -(logsumexp(heights, axis=0) + np.log(0.04 / np.sqrt(2 * np.pi))).sum()
    assert likelihood.at(point, Detail.GRADIENT).loss == pytest.approx(expected, abs=1e-6)


@every_family
@pytest.mark.parametrize("nodes", [2, 5])
def test_the_gradient_is_exact_with_few_nodes(link, labels, has_slope, is_compiled, nodes):
    likelihood, _, point = example(link, labels, has_slope, is_compiled, nodes)
    expected = differences(likelihood, point, "loss")
    assert likelihood.at(point, Detail.GRADIENT).gradient == pytest.approx(expected, abs=1e-5)


@every_family
def test_the_information_is_exact_with_many_nodes(link, labels, has_slope, is_compiled):
    likelihood, _, point = example(link, labels, has_slope, is_compiled, nodes=85)
    expected = differences(likelihood, point, "gradient")
    assert likelihood.at(point, Detail.EXACT).hessian == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("scale", [1, 20, 200])
def test_the_compiled_loops_survive_large_groups_and_far_rows(scale):
    plain, _, point = example("logit", 2, False, False, nodes=11, size=2000)
    compiled, _, _ = example("logit", 2, False, True, nodes=11, size=2000)
    expected = plain.at(scale * point, Detail.EXACT)
    found = compiled.at(scale * point, Detail.EXACT)
    assert found.loss == pytest.approx(expected.loss, rel=1e-10)
    assert found.gradient == pytest.approx(expected.gradient, rel=1e-5, abs=1e-5)
    assert found.hessian == pytest.approx(expected.hessian, rel=1e-5, abs=1e-5)

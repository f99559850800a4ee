"""Laplace's approximation on plain arrays, against the textbook's formula with dense matrices."""

from dataclasses import dataclass
from functools import reduce

import numpy as np
import pytest
from scipy import stats
from scipy.linalg import block_diag

from oddsmith.base.errors import FitError
from oddsmith.base.records import replace
from oddsmith.family.binary import Binary
from oddsmith.family.cloglog import ComplementaryLogLog
from oddsmith.family.logit import LOGIT
from oddsmith.family.ordinal import Ordinal
from oddsmith.family.probit import Probit
from oddsmith.matrix.block import Block, MatrixBlock
from oddsmith.solve.mixed.laplace.likelihood import Laplace
from oddsmith.solve.mixed.laplace.pattern import find_pattern
from oddsmith.solve.mixed.laplace.rows import LaplaceRows, TermColumns
from oddsmith.solve.mixed.marginal import ParameterLayout
from oddsmith.solve.strategy import Detail

ROWS = 600
CURVES = {"logit": stats.logistic, "probit": stats.norm, "cloglog": stats.gumbel_l}
FAMILIES = {
    "logit": Binary(3),
    "probit": Binary(3, link=Probit()),
    "cloglog": Binary(3, link=ComplementaryLogLog()),
    "ordinal logit": Ordinal(3, 4, LOGIT),
    "ordinal cloglog": Ordinal(3, 4, ComplementaryLogLog()),
}
# Each grouping's number of levels and of effects.
DESIGNS = {
    "slopes": [(25, 3)],
    "nested": [(6, 2), (30, 1)],
    "crossed": [(7, 1), (20, 2), (5, 2)],
    "dense corner": [(70, 1), (45, 2)],
}


@dataclass
class Case:
    family: object
    columns: np.ndarray
    labels: np.ndarray
    weights: np.ndarray
    offset: np.ndarray
    terms: list
    level_counts: list
    parameters: np.ndarray

    @property
    def layout(self):
        return ParameterLayout(self.family.size, tuple(len(term.values) for term in self.terms))

    def batch(self, rows=slice(None)):
        matrix = MatrixBlock.of_columns(self.columns[:, rows])
        block = Block(matrix, self.labels[rows], self.weights[rows], self.offset[rows])
        return LaplaceRows(block, tuple(TermColumns(t.codes[rows], t.values[:, rows]) for t in self.terms))

    def likelihood(self, *parts):
        batches = [self.batch(rows) for rows in parts or [slice(None)]]

        def one_pass(kernel, merge):
            return reduce(merge, map(kernel, batches))

        return Laplace(self.family, self.layout, self.level_counts, one_pass)


def make_case(family_name, design):
    random = np.random.default_rng(5)
    family = FAMILIES[family_name]
    columns = np.vstack([np.ones(ROWS), random.normal(size=(2, ROWS))])
    terms = [
        TermColumns(random.integers(count, size=ROWS), columns[:size]) for count, size in DESIGNS[design]
    ]
    if design == "nested":
        terms[0] = replace(terms[0], codes=terms[1].codes // 5)
    intercepts = np.linspace(0.5, -1, len(family.layout))
    entries = random.uniform(0.2, 0.6, sum(size * (size + 1) // 2 for _, size in DESIGNS[design]))
    return Case(
        family=family,
        columns=columns,
        labels=random.integers(family.labels, size=ROWS),
        weights=random.integers(1, 4, ROWS).astype(float),
        offset=random.normal(0, 0.2, ROWS),
        terms=terms,
        level_counts=[count for count, _ in DESIGNS[design]],
        parameters=np.concatenate([intercepts, [0.3, -0.2], entries]),
    )


def textbook(case):
    """The loss, and the modes of b with their covariance, from SciPy's distributions and differences."""
    cuts = len(case.family.layout)
    curve = CURVES[case.family.link.name]
    bounds = np.concatenate([[-np.inf], -case.parameters[:cuts], [np.inf]])
    fixed = case.parameters[cuts : cuts + 2] @ case.columns[1:] + case.offset
    indicators = [
        np.eye(count)[term.codes] for term, count in zip(case.terms, case.level_counts, strict=True)
    ]
    design = np.hstack(
        [
            (indicator[:, :, None] * term.values.T[:, None, :]).reshape(ROWS, -1)
            for indicator, term in zip(indicators, case.terms, strict=True)
        ]
    )
    factors = case.layout.factors(case.parameters)
    factor = block_diag(*(np.kron(np.eye(n), f) for n, f in zip(case.level_counts, factors, strict=True)))
    loadings = design @ factor

    def losses(shift):
        if cuts == 1:
            predictors = fixed + shift + case.parameters[0]
            return -case.weights * np.where(case.labels, curve.logcdf(predictors), curve.logsf(predictors))
        above = curve.cdf(bounds[case.labels + 1] - fixed - shift)
        return -case.weights * np.log(above - curve.cdf(bounds[case.labels] - fixed - shift))

    effects = np.zeros(len(factor))
    for _ in range(10):
        low, middle, high = (losses(loadings @ effects + step) for step in (-3e-4, 0, 3e-4))
        hessian = np.eye(len(factor)) + loadings.T * ((low - 2 * middle + high) / 9e-8) @ loadings
        effects -= np.linalg.solve(hessian, loadings.T @ (high - low) / 6e-4 + effects)
    loss = middle.sum() + effects @ effects / 2 + np.linalg.slogdet(hessian)[1] / 2
    return loss, factor @ effects, factor @ np.linalg.solve(hessian, factor.T)


def central_differences(function, point, step):
    moves = step * np.eye(len(point))
    return np.array([(function(point + move) - function(point - move)) / (2 * step) for move in moves])


@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize("family", FAMILIES)
def test_the_loss_and_the_modes_are_the_textbooks(family, design):
    case = make_case(family, design)
    likelihood = case.likelihood()
    loss, modes, covariance = textbook(case)
    assert likelihood.at(case.parameters, Detail.GRADIENT).loss == pytest.approx(loss, abs=1e-5)
    found = likelihood.modes(case.parameters)
    assert np.concatenate([each.modes.ravel() for each in found]) == pytest.approx(modes, abs=1e-6)
    blocks = block_diag(*(block for each in found for block in each.covariances))
    assert blocks == pytest.approx(np.where(blocks != 0, covariance, 0), abs=1e-6)
    assert [each.weights.sum() for each in found] == [case.weights.sum()] * len(found)


def test_the_designs_cover_both_kinds_of_storage():
    assert make_case("logit", "nested").batch().pattern.corner == 0
    assert make_case("logit", "dense corner").batch().pattern.corner > 0


@pytest.mark.parametrize("scale", [1, 0], ids=["inside", "at zero"])
@pytest.mark.parametrize(
    ("family", "design"),
    [*(("logit", design) for design in DESIGNS), *((family, "crossed") for family in list(FAMILIES)[1:])],
)
def test_the_derivatives_match_differences(family, design, scale):
    case = make_case(family, design)
    case.parameters[case.layout.places[0]] *= scale
    likelihood = case.likelihood()
    point = likelihood.at(case.parameters, Detail.EXACT)
    gradient = central_differences(lambda at: likelihood.at(at, Detail.GRADIENT).loss, case.parameters, 1e-5)
    assert point.gradient == pytest.approx(gradient, abs=1e-5)
    hessian = central_differences(
        lambda at: likelihood.at(at, Detail.GRADIENT).gradient, case.parameters, 1e-4
    )
    assert point.hessian == pytest.approx(hessian, abs=2e-5 * np.abs(hessian).max())
    assert np.linalg.eigvalsh(likelihood.at(case.parameters, Detail.ROUGH).hessian).min() > 0


@pytest.mark.parametrize("design", ["slopes", "nested"])
def test_batches_of_whole_groups_add_up(design):
    case = make_case("logit", design)
    parts = [np.flatnonzero(case.terms[0].codes % 3 == part) for part in range(3)]
    whole = case.likelihood().at(case.parameters, Detail.EXACT)
    summed = case.likelihood(*parts).at(case.parameters, Detail.EXACT)
    assert summed.loss == pytest.approx(whole.loss, rel=1e-12)
    assert summed.gradient == pytest.approx(whole.gradient, abs=1e-8)
    assert summed.hessian == pytest.approx(whole.hessian, abs=1e-5 * whole.hessian.max())
    modes = case.likelihood(*parts).modes(case.parameters)[-1].modes
    assert modes == pytest.approx(case.likelihood().modes(case.parameters)[-1].modes, abs=1e-9)


def test_whole_weights_equal_repeated_rows():
    case = make_case("ordinal logit", "crossed")
    repeated = replace(case, weights=np.ones(ROWS)).likelihood(
        np.arange(ROWS).repeat(case.weights.astype(int))
    )
    expected = repeated.at(case.parameters, Detail.GRADIENT)
    found = case.likelihood().at(case.parameters, Detail.GRADIENT)
    assert found.loss == pytest.approx(expected.loss, rel=1e-12)
    assert found.gradient == pytest.approx(expected.gradient, abs=1e-7)


def test_a_level_without_rows_keeps_the_populations_covariance():
    case = make_case("logit", "slopes")
    (found,) = case.likelihood(np.flatnonzero(case.terms[0].codes != 4)).modes(case.parameters)
    (factor,) = case.layout.factors(case.parameters)
    assert found.weights[4] == 0
    assert not found.modes[4].any()
    assert found.covariances[4] == pytest.approx(factor @ factor.T)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_wild_trial_point_leaves_no_trace(family):
    case = make_case(family, "crossed")
    likelihood = case.likelihood()
    before = likelihood.at(case.parameters, Detail.GRADIENT).loss
    for scale in (30, 1e4, 1e200):
        assert likelihood.at(case.parameters * scale, Detail.GRADIENT).loss > before
        assert likelihood.at(case.parameters, Detail.GRADIENT).loss == pytest.approx(before, rel=1e-12)


def test_nesting_fills_nothing_in():
    pupils = np.arange(60_000) // 2
    pattern = find_pattern([pupils // 100, pupils, pupils // 10], [1, 1, 1])
    assert pattern.corner == 0
    assert len(pattern.indices) == 30_000 * 3 + 3_000 * 2 + 300


def test_local_crossing_stays_sparse_however_the_levels_are_numbered():
    random = np.random.default_rng(0)
    pupils = np.arange(120_000) // 4
    nearby = (pupils // 3 + random.integers(12, size=len(pupils))) % 10_000
    _, teachers = np.unique(random.permutation(10_000)[nearby], return_inverse=True)
    pattern = find_pattern([pupils, teachers], [1, 1])
    assert len(pattern.identity()) < 1_000_000


def test_crossing_that_is_too_wide_is_refused():
    random = np.random.default_rng(0)
    codes = [random.permutation(400_000) % count for count in (40_000, 30_000)]
    with pytest.raises(FitError, match="40,000 and 30,000 levels are crossed too widely"):
        find_pattern(codes, [1, 1])

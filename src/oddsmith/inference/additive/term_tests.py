"""An additive model's tables of terms and of the whole, by effective degrees of freedom.

A penalty that was tuned on the rows shrinks an idle term to nothing, so Wald's statistic for the term's own
estimate has no known distribution. Its test therefore undoes that penalty. With V = (H + S)⁻¹, the term's
score at zero is V[own]⁻¹ b, and its information, given the other terms, is V[own]⁻¹ (VH)[own]. Neither
depends on the term's own strengths. The score is tested along the term's smoothest few directions.
A column's own term is tested together with what its pairs hand to it.
"""

import math

import numpy as np
import polars as pl
from msgspec import Struct

from oddsmith.base.arrays import Floats
from oddsmith.base.distributions import chi_square_p
from oddsmith.base.records import replace
from oddsmith.base.tables import frame
from oddsmith.estimators.criteria import information_criteria
from oddsmith.estimators.fit import Fit
from oddsmith.formula.encoding import Encoding
from oddsmith.formula.smooth.axes import KnotAxis
from oddsmith.formula.term import Term
from oddsmith.inference.additive.overlap import Reading, readings
from oddsmith.inference.effects.average_row import AverageRow
from oddsmith.inference.equations import Equations
from oddsmith.inference.hypotheses import term_hypotheses
from oddsmith.inference.term_tests import importances, whole_model_table
from oddsmith.inference.unbounded import Unbounded
from oddsmith.inference.wald_tests import WaldTest, wald_test

# For each equation, by the number of axes. A term with more degrees of freedom is tested along more.
_DIRECTIONS = {1: 4, 2: 9}
# About one event's worth. Along a direction with less, the score is far from normal.
_LEAST_INFORMATION = 3.0
_NO_INFORMATION = 1e-3


def additive_effect_table(
    fit: Fit, equations: Equations, average: AverageRow, middle: Floats | None
) -> pl.DataFrame:
    """Each term's `edf`, test and importance. A pair that was searched for has no test.

    `middle` is the whitened variance of the scores, if the rows have a design. The tests are then F tests.
    """
    assert fit.smoothing is not None
    encoding = equations.encoding
    effects = encoding.effects
    layout = fit.problem.family.slope_layout
    shared = readings(encoding, average)
    edf = _edf(fit, encoding, shared)
    as_read = fit.parameters.copy()
    for effect in effects:
        if (reading := shared.get(effect.name)) is not None:
            as_read[layout[:, effect.columns]] = fit.parameters[layout[:, reading.columns]] @ reading.matrix.T
    tests = _tests(fit, equations, edf, shared, middle)
    has_design = middle is not None
    statistics = [test.statistic * (1 if has_design else test.df) for test in tests]
    p_values = [
        test.p_value if has_design else chi_square_p(statistic, test.df)
        for test, statistic in zip(tests, statistics, strict=True)
    ]
    columns: dict[str, Floats | pl.Series] = {
        "term": pl.Series([effect.name for effect in effects], dtype=pl.String),
        "edf": np.array(edf),
        "df": pl.Series([test.df or None for test in tests], dtype=pl.Int64),
        "statistic": np.array(statistics),
        "p_value": np.array(p_values),
        "importance": importances(replace(fit, parameters=as_read), effects),
    }
    if has_design:
        columns["denominator_df"] = np.array([test.denominator_df for test in tests])
    return frame(columns)


def _edf(fit: Fit, encoding: Encoding, shared: dict[str, Reading]) -> list[float]:
    """Each effect's. What a column's own term gains from its pairs, they lose in proportion to theirs."""
    assert fit.smoothing is not None
    layout = fit.problem.family.slope_layout
    edf = {
        effect.name: max(float(fit.smoothing.edf[layout[:, effect.columns]].sum()), 0.0)
        for effect in encoding.effects
    }
    for term in encoding.terms:
        if len(term.axes) != 1 or term.name not in shared:
            continue
        reading = shared[term.name]
        pairs = [
            each.name for each in encoding.terms if each is not term and each.columns.start in reading.columns
        ]
        available = sum(edf[name] for name in pairs)
        gain = min(float(_freedoms(fit, term, reading).trace()) - edf[term.name], available)
        if gain > 0:
            edf[term.name] += gain
            edf |= {name: edf[name] * (1 - gain / available) for name in pairs}
    return list(edf.values())


def _freedoms(fit: Fit, term: Term, reading: Reading) -> Floats:
    """The term's block of VH, for its coefficients as they are read."""
    assert fit.information is not None
    assert fit.smoothing is not None
    assert fit.objective.prior is not None
    layout = fit.problem.family.slope_layout
    places = layout[:, reading.columns].ravel()
    matrix = np.kron(np.eye(len(layout)), reading.matrix)
    freedoms: Floats = matrix @ fit.information.inverse[places] @ fit.smoothing.hessian[:, places]
    if len(reading.columns) == term.width:
        return freedoms
    # A change in the sum falls on each of its parts as their penalties allow.
    parts = np.linalg.solve(fit.objective.prior[np.ix_(places, places)], matrix.T)
    return np.linalg.solve(matrix @ parts, (freedoms @ parts).T).T


def _tests(
    fit: Fit, equations: Equations, edf: list[float], shared: dict[str, Reading], middle: Floats | None
) -> list[WaldTest]:
    assert fit.information is not None
    effects = equations.encoding.effects
    tests = [WaldTest(0)] * len(effects)
    if equations.covariance is None:
        return tests
    penalised = {term.name: term for term in equations.encoding.terms if term.axes}
    hypotheses = term_hypotheses(fit, fit.information.inverse) if len(penalised) < len(effects) else []
    for place, effect in enumerate(effects):
        term = penalised.get(effect.name)
        if term is None:
            tests[place] = wald_test(equations, hypotheses[place], Unbounded.of(fit))
        elif not term.is_searched:
            # A pair is tested given its columns' own terms, so it needn't hand anything over.
            reading = shared.get(term.name) if len(term.axes) == 1 else None
            score = _TermScore.of(fit, term, reading or Reading.as_fitted(term), edf[place])
            tests[place] = score.test(fit, middle, equations.covariance.df)
    return tests


class _TermScore(Struct, frozen=True):
    """A term's score along some directions, scaled to have the identity as its variance under the model.

    Attributes:
        loadings: (whitened parameters, directions): how it follows from the whole model's whitened score.
    """

    values: Floats
    loadings: Floats
    design_effect: float

    @classmethod
    def of(cls, fit: Fit, term: Term, reading: Reading, edf: float) -> "_TermScore":
        assert fit.information is not None
        assert fit.smoothing is not None
        layout = fit.problem.family.slope_layout
        places = layout[:, reading.columns].ravel()
        matrix = np.kron(np.eye(len(layout)), reading.matrix)
        covariance = matrix @ fit.information.inverse[np.ix_(places, places)] @ matrix.T
        freedoms = _freedoms(fit, term, reading)

        # In these coordinates the penalty at unit strength is the identity, so smooth directions are long.
        root = np.kron(np.eye(len(layout)), np.linalg.inv(np.linalg.cholesky(term.penalties[0])).T)
        basis = np.linalg.solve(covariance, root)
        information = basis.T @ freedoms @ root
        sizes, directions = np.linalg.eigh((information + information.T) / 2)

        count = max(int((sizes > _LEAST_INFORMATION).sum()), int(sizes[-1] > _NO_INFORMATION))
        if any(isinstance(axis, KnotAxis) for axis in term.axes):
            count = min(count, max(_DIRECTIONS[len(term.axes)] * len(layout), round(edf)))
        first = len(sizes) - count
        basis = basis @ directions[:, first:] / np.sqrt(sizes[first:])
        smoothed = next(each for each in fit.smoothing.terms if each.name == term.name)
        loadings = fit.information.whitener[:, places] @ matrix.T @ basis
        return cls(matrix @ fit.parameters[places] @ basis, loadings, smoothed.design_effect)

    def test(self, fit: Fit, middle: Floats | None, design_df: float) -> WaldTest:
        """Under a design this is Hotelling's test, with the variance that the design gives."""
        assert fit.information is not None
        assert fit.smoothing is not None
        count = len(self.values)
        denominator_df = design_df - count + 1
        if not count or not denominator_df > 0:
            return WaldTest(count)
        if middle is None:
            return WaldTest(count, float(self.values @ self.values) / count, math.inf)
        # What the rows' noise leaves of the variance is the doubt about the other terms.
        unwhitened = fit.information.whitener.T @ self.loadings
        from_others = np.eye(count) - unwhitened.T @ fit.smoothing.hessian @ unwhitened
        variance = self.loadings.T @ middle @ self.loadings + self.design_effect * from_others
        statistic = float(self.values @ np.linalg.pinv(variance, hermitian=True) @ self.values)
        return WaldTest(count, statistic / count * denominator_df / design_df, denominator_df)


def additive_whole_model_table(fit: Fit, has_design: bool) -> pl.DataFrame:
    """AICc and BIC count the `edf`, which includes the intercepts. The whole model has no test."""
    assert fit.smoothing is not None
    table = whole_model_table(fit)
    edf = fit.smoothing.total_edf
    aicc = bic = math.nan
    if table["bic"].count() and not has_design:
        aicc, bic = information_criteria(fit.loss, edf, table["n"][0])
    figures = {"aicc": aicc, "bic": bic} | ({"denominator_df": math.nan} if has_design else {}) | {"edf": edf}
    changed = frame({name: np.array([value]) for name, value in figures.items()})
    return table.with_columns(*changed, df=pl.lit(None, pl.Int64))

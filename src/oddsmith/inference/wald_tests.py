"""Wald's F tests of each term and of the whole model, for rows that aren't independent or were imputed.

A likelihood ratio is chi-square only if the rows are independent, so a design's own covariance is used.
That is taken as Wishart on m degrees of freedom, so that Wald's statistic Q, for q contrasts, is Hotelling's
T^2. F is then (m - q + 1) Q / (m q), on q and m - q + 1. After CR2 this is Pustejovsky and Tipton's HTZ, and
in a survey it is Korn and Graubard's adjusted Wald test, with m - q + 1 held to at most a coefficient's own
degrees of freedom.

The terms of a survey's model with one set of slopes get the usual Q / q instead, on q and the design's
degrees of freedom, as in Lumley's `regTermTest`. That would be too liberal for the larger tests.

After imputation the test is D1 (Li, Raghunathan and Rubin, 1991): the statistic under the covariance within
imputations, divided by the mean relative increase in variance that the missing values cause.
"""

import math

import numpy as np
import polars as pl
from msgspec import Struct

from oddsmith.base.arrays import Flags, Floats
from oddsmith.base.tables import frame
from oddsmith.estimators.covariance import SURVEY, Covariance
from oddsmith.estimators.fit import Fit
from oddsmith.estimators.imputation.rubin import joint_df
from oddsmith.inference.equations import Equations
from oddsmith.inference.hypotheses import Hypothesis, term_hypotheses, whole_model_hypothesis
from oddsmith.inference.term_tests import effect_table, importances, null_model, whole_model_table
from oddsmith.inference.unbounded import Unbounded

# Contrasts whose correlations have an eigenvalue under this can't be tested together.
_SINGULAR = 1e-11


class WaldTest(Struct, frozen=True):
    """An F `statistic` on `df` and `denominator_df` degrees of freedom. They are NaN if there is no test."""

    df: int
    statistic: float = math.nan
    denominator_df: float = math.nan

    @property
    def p_value(self) -> float:
        """The chance of a larger statistic."""
        from scipy.special import fdtrc

        return float(fdtrc(self.df, self.denominator_df, self.statistic))


def wald_test(
    equations: Equations, hypothesis: Hypothesis, unbounded: Unbounded | None, *, is_whole: bool = False
) -> WaldTest:
    """There is no test of what is unbounded or shrunk, or of more than the clusters can tell apart."""
    covariance = equations.covariance
    count = len(hypothesis.parameters)
    if covariance is None or not count or _untestable(equations, unbounded)[hypothesis.places].any():
        return WaldTest(count)
    denominator_df = covariance.df
    scale = 1 / count
    is_usual_survey = covariance.kind == SURVEY and not is_whole and len(equations.family.slope_layout) == 1
    if covariance.is_design_based and not is_usual_survey:
        wishart_df = _wishart_df(equations, covariance, hypothesis)
        denominator_df = wishart_df - count + 1
        scale *= denominator_df / wishart_df
    if not denominator_df > 0:
        return WaldTest(count)

    variances = hypothesis.applied_to(hypothesis.applied_to(covariance.within).T)
    if not (variances.diagonal() > 0).all():
        return WaldTest(count)
    errors = np.sqrt(variances.diagonal())
    try:
        root = np.linalg.cholesky(variances / np.outer(errors, errors))
    except np.linalg.LinAlgError:
        return WaldTest(count)
    if root.diagonal().min() ** 2 < _SINGULAR:
        return WaldTest(count)
    whitened = np.linalg.solve(root, hypothesis.applied_to(equations.parameters) / errors)
    if (between := covariance.between) is not None:
        added = hypothesis.applied_to(hypothesis.applied_to(between.matrix).T) / np.outer(errors, errors)
        increase = float(np.trace(np.linalg.solve(root, np.linalg.solve(root, added).T))) / count
        scale /= 1 + increase
        denominator_df = joint_df(increase, count, between.imputations, denominator_df)
    return WaldTest(count, scale * float(whitened @ whitened), denominator_df)


def _untestable(equations: Equations, unbounded: Unbounded | None) -> Flags:
    if unbounded is None:
        return np.zeros(equations.family.size, dtype=bool)
    return unbounded.moving(equations.family.size) | unbounded.shrunk_parameters(equations)


def _wishart_df(equations: Equations, covariance: Covariance, hypothesis: Hypothesis) -> float:
    if covariance.kind == SURVEY:
        # The design's, which lost one for each slope; but no test gets more than a single coefficient has.
        slopes = int(np.count_nonzero(equations.kept)) - 1
        return covariance.df + min(slopes, len(hypothesis.parameters) - 1)
    satterthwaite = covariance.satterthwaite
    if satterthwaite is None:
        return covariance.df
    contrasts = hypothesis.contrasts
    if satterthwaite.rests_on_one_cluster(contrasts).any():
        return math.nan
    return min(satterthwaite.wishart_df(contrasts, hypothesis.parameters), 1e12)


def wald_effect_table(fit: Fit, equations: Equations, unbounded: Unbounded | None = None) -> pl.DataFrame:
    """`effect_table`, with Wald's type II tests. A fit without standard errors has no tests either way.

    Equations that pool several fits bring what is `unbounded` in any of them.
    """
    covariance = equations.covariance
    if covariance is None:
        return effect_table(fit).with_columns(denominator_df=pl.lit(None, pl.Float64))
    effects = equations.encoding.effects
    unbounded = unbounded or Unbounded.of(fit)
    hypotheses = term_hypotheses(fit, _steadiest_matrix(fit, covariance))
    tests = [wald_test(equations, hypothesis, unbounded) for hypothesis in hypotheses]
    return frame(
        {
            "term": pl.Series([effect.name for effect in effects], dtype=pl.String),
            "df": pl.Series([test.df for test in tests], dtype=pl.Int64),
            "statistic": np.array([test.statistic for test in tests]),
            "p_value": np.array([test.p_value for test in tests]),
            "importance": importances(fit, effects) if fit.shrunk else np.full(len(effects), np.nan),
            "denominator_df": np.array([test.denominator_df for test in tests]),
        }
    )


def _steadiest_matrix(fit: Fit, covariance: Covariance) -> Floats:
    """What makes a term's test independent of its interactions'.

    With few clusters their own covariance is too noisy, or singular, so the model's is used. Sampling
    weights leave the model's without meaning.
    """
    if covariance.satterthwaite is not None:
        return np.asarray(covariance.satterthwaite.root.T @ covariance.satterthwaite.root)
    assert fit.information is not None
    if covariance.kind == SURVEY or covariance.between is not None:
        return covariance.within
    return fit.information.inverse


def wald_whole_model_table(
    fit: Fit, equations: Equations, unbounded: Unbounded | None = None
) -> pl.DataFrame:
    """`whole_model_table`, with Wald's test that every slope is zero, and without AICc or BIC."""
    if equations.covariance is None:
        nothing = pl.lit(None, pl.Float64)
        return whole_model_table(fit).with_columns(aicc=nothing, bic=nothing, denominator_df=nothing)
    test = wald_test(equations, whole_model_hypothesis(fit), unbounded or Unbounded.of(fit), is_whole=True)
    n = float(fit.problem.engine.totals.sum())
    return frame(
        {
            "log_likelihood": np.array([-(fit.limit or fit).loss]),
            "null_log_likelihood": np.array([-null_model(fit.problem).value]),
            "statistic": np.array([test.statistic]),
            "df": pl.Series([test.df], dtype=pl.Int64),
            "p_value": np.array([test.p_value]),
            "aicc": np.array([np.nan]),
            "bic": np.array([np.nan]),
            "n": np.array([round(n) if math.isclose(n, round(n), rel_tol=1e-12) else n]),
            "denominator_df": np.array([test.denominator_df]),
        }
    )

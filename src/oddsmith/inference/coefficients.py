"""The coefficients and their covariance, in the columns' own units and with R's names and signs."""

import numpy as np
import polars as pl

from oddsmith.base.arrays import Floats
from oddsmith.base.tables import frame
from oddsmith.estimators.imputation.rubin import missing_information
from oddsmith.family.family import CoefficientRows
from oddsmith.inference.equations import Equations
from oddsmith.inference.wald import USUAL_LEVEL, Contrasts, Revision, wald_estimates


def coefficient_table(
    equations: Equations, level: float = USUAL_LEVEL, revise: Revision | None = None
) -> pl.DataFrame:
    """Each coefficient with its standard error, test and interval, which are Wald's unless revised.

    An aliased column's row is null. So is all but the estimate, if the equations have no covariance.
    Errors that follow a design have a last column, `df`, for the degrees of freedom of Student's t.
    Pooled ones have it too, and then the fraction of `missing_information`.
    """
    equations = equations.recentred(np.zeros_like(equations.centres))
    family = equations.family
    rows = _coefficient_rows(equations)

    estimates = equations.parameters[rows.parameters] * rows.signs
    errors = np.full(len(estimates), np.nan)
    if equations.covariance is not None:
        errors = equations.covariance.standard_errors[rows.parameters]
    if not equations.kept.all():
        is_aliased = np.isin(rows.parameters, family.layout[:, ~equations.kept])
        estimates[is_aliased] = np.nan
        errors[is_aliased] = np.nan

    contrasts = Contrasts(rows.parameters[:, None], rows.signs[:, None])
    df = contrasts.df(equations.covariance)
    figures = wald_estimates(estimates, errors, df, level)
    if revise is not None:
        figures = revise(contrasts, figures)
    names = {name: pl.Series(texts, dtype=pl.String) for name, texts in rows.names.items()}
    columns: dict[str, Floats | pl.Series] = {**names, **figures.columns()}
    covariance = equations.covariance
    if df is not None and covariance is not None and (covariance.is_design_based or covariance.between):
        columns["df"] = df = np.where(np.isnan(figures.p_value), np.nan, df)
        if covariance.between is not None:
            shares = covariance.between.shares(np.eye(family.size)[rows.parameters], covariance.matrix)
            columns["missing_information"] = missing_information(shares, df)
    return frame(columns)


def covariance_table(equations: Equations) -> pl.DataFrame:
    """A row and a column for each row of `coefficient_table`. Those of an aliased column are null."""
    equations = equations.recentred(np.zeros_like(equations.centres))
    assert equations.covariance is not None
    rows = _coefficient_rows(equations)
    signs = np.where(
        np.isin(rows.parameters, equations.family.layout[:, ~equations.kept]), np.nan, rows.signs
    )
    matrix = equations.covariance.matrix[np.ix_(rows.parameters, rows.parameters)] * np.outer(signs, signs)
    names = [":".join(parts) for parts in zip(*rows.names.values(), strict=True)]
    heading = "term"
    while heading in names:
        heading += "_"
    return frame({heading: pl.Series(names, dtype=pl.String), **dict(zip(names, matrix, strict=True))})


def _coefficient_rows(equations: Equations) -> CoefficientRows:
    encoding = equations.encoding
    # Conditioning on matched sets removes the intercept.
    has_intercept = encoding.intercept and not encoding.strata
    return equations.family.coefficient_rows(equations.label_names, encoding.column_names, has_intercept)

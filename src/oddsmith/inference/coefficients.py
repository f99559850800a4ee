"""The table of coefficients, in the columns' own units and with R's names and signs."""

import numpy as np
import polars as pl

from oddsmith.base.arrays import Floats
from oddsmith.base.tables import frame
from oddsmith.inference.equations import Equations
from oddsmith.inference.wald import USUAL_LEVEL, Contrasts, Revision, wald_estimates


def coefficient_table(
    equations: Equations, level: float = USUAL_LEVEL, revise: Revision | None = None
) -> pl.DataFrame:
    """Each coefficient with its standard error, test and interval, which are Wald's unless revised.

    An aliased column's row is null. So is all but the estimate, if the equations have no covariance.
    Errors that follow a design have a last column, `df`, for the degrees of freedom of Student's t.
    """
    equations = equations.recentred(np.zeros_like(equations.centres))
    family = equations.family
    encoding = equations.encoding
    # Conditioning on matched sets removes the intercept.
    has_intercept = encoding.intercept and not encoding.strata
    rows = family.coefficient_rows(equations.label_names, encoding.column_names, has_intercept)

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
    if df is not None and equations.covariance is not None and equations.covariance.is_design_based:
        columns["df"] = np.where(np.isnan(figures.p_value), np.nan, df)
    return frame(columns)

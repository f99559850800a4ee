"""Pools the fits to completed tables into one set of equations, by Rubin's rules."""

import math
from collections.abc import Sequence

import numpy as np
from msgspec import Struct

from oddsmith.base.errors import FitError
from oddsmith.base.records import replace
from oddsmith.base.words import listed
from oddsmith.estimators.covariance import Covariance
from oddsmith.estimators.fit import Fit
from oddsmith.estimators.imputation.rubin import Between
from oddsmith.inference.equations import Equations
from oddsmith.inference.unbounded import Unbounded


class CompletedFit(Struct, frozen=True):
    """What is kept of the fit to one completed table. It holds no rows.

    Attributes:
        equations: with any design's covariance. Its degrees of freedom are those of the complete data.
        own_covariance: the likelihood's, whatever the design.
    """

    equations: Equations
    own_covariance: Covariance
    unbounded: Unbounded | None
    loss: float

    @classmethod
    def of(cls, fit: Fit, equations: Equations) -> "CompletedFit":
        """Independent rows have as many degrees of freedom as they outnumber the parameters."""
        covariance = equations.covariance
        own_covariance = fit.covariance(equations.centres)
        if covariance is None or own_covariance is None:
            raise FitError(
                "A completed table has too many coefficients for its rows, or separates the labels, so "
                "its fit has no standard errors to pool. Use fewer terms, or merge rare levels."
            )
        if math.isinf(covariance.df) and covariance.satterthwaite is None:
            df = max(float(fit.problem.engine.totals.sum()) - fit.problem.free_count, 1.0)
            equations = replace(equations, covariance=replace(covariance, df=df))
        return cls(equations, own_covariance, Unbounded.of(fit), (fit.limit or fit).loss)


def pooled_equations(fits: Sequence[CompletedFit]) -> Equations:
    """The mean estimates, with the covariance within imputations plus that between them."""
    first = fits[0].equations
    each = [fit.equations.recentred(first.centres) for fit in fits]
    _require_same_columns(each)
    covariances = [equations.covariance for equations in each if equations.covariance is not None]
    between = Between.of(np.array([equations.parameters for equations in each]))
    total = np.mean([covariance.matrix for covariance in covariances], axis=0) + between.matrix
    covariance = replace(
        covariances[0],
        # A model file keeps one triangle, and must give the same bits.
        matrix=(total + total.T) / 2,
        between=replace(between, matrix=(between.matrix + between.matrix.T) / 2),
        df=float(np.min([covariance.df for covariance in covariances])),
    )
    return replace(mean_equations(each), covariance=covariance, dependencies=first.dependencies)


def mean_equations(each: Sequence[Equations]) -> Equations:
    """Equations that give the mean of these linear predictors, for a row that all of them determine."""
    first = each[0]
    return replace(
        first,
        parameters=np.mean([equations.recentred(first.centres).parameters for equations in each], axis=0),
        correction=float(np.mean([equations.correction for equations in each])),
        covariance=None,
        dependencies=tuple(dict.fromkeys(one for equations in each for one in equations.dependencies)),
    )


def _require_same_columns(each: Sequence[Equations]) -> None:
    kept = np.array([equations.kept for equations in each])
    if len(unsettled := np.flatnonzero(kept.any(axis=0) & ~kept.all(axis=0))):
        names = [each[0].encoding.column_names[column] for column in unsettled]
        raise FitError(
            f"Only some of the completed tables have an estimate of {listed(names)}, so it rests on imputed "
            "values alone, and can't be pooled. Merge rare levels, or leave that term out."
        )


def pooled_unbounded(fits: Sequence[CompletedFit]) -> Unbounded | None:
    """What has no finite estimate in any one table has none when they are pooled."""
    found = [fit.unbounded for fit in fits if fit.unbounded is not None]
    if not found:
        return None
    # Directions that move the same parameters differ only in their rounding, or in the imputed values.
    directions = {
        tuple(place for place, _ in direction): direction for each in found for direction in each.directions
    }
    shrunk = dict.fromkeys(name for each in found for name in each.shrunk)
    return Unbounded(tuple(directions.values()), tuple(shrunk))

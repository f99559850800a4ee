"""An additive model's covariance without the digits that no result needs, which would fill its file."""

import numpy as np

from oddsmith.base.records import replace
from oddsmith.inference.equations import Equations

# Correlations keep about six decimals.
_BITS = 20


def with_short_covariance(equations: Equations) -> Equations:
    """Round the covariances of the s() terms. It is done at the fit, so that a model matches its file.

    Those within a curve, and among the plain terms, stay exact: their contrasts can cancel many digits.
    """
    covariance = equations.covariance
    if covariance is None or not equations.encoding.is_additive:
        return equations
    owners = np.zeros(
        equations.family.size
    )  # NaN equals nothing, so that none of a table's entries is exact.
    for number, term in enumerate(equations.encoding.terms, 1):
        if term.axes:
            is_curve = len(term.axes) == 1 and term.numbers and not term.has_repeats
            owners[equations.family.slope_layout[:, term.columns]] = number if is_curve else np.nan
    _, powers = np.frexp(covariance.standard_errors)
    units = np.outer(np.ldexp(1.0, powers - _BITS), np.ldexp(1.0, powers))
    matrix = np.rint(covariance.matrix / units) * units + 0.0  # Adding zero takes the sign off -0.0.
    np.copyto(matrix, covariance.matrix, where=owners[:, None] == owners)
    return replace(equations, covariance=replace(covariance, matrix=matrix))

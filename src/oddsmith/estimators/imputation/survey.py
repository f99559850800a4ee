"""What a row's sampling weight says about its missing value.

A survey's weights often go both with a predictor and with who answers, so an imputation that ignored them
would be biased. As one more predictor of the outcome they would spoil the formula's model, which is of the
population. So they get a regression of their own, on the predictors, which helps to choose each donor.
"""

import numpy as np
from msgspec import Struct

from oddsmith.base.arrays import Floats, Integers
from oddsmith.estimators.imputation.draws import linear_fit
from oddsmith.estimators.imputation.gaps import IncompleteColumn
from oddsmith.estimators.imputation.matrix import CompletedMatrix
from oddsmith.matrix.block import MatrixBlock

# A label with fewer rows than this for each column would have too noisy a regression, and gets none.
_FEWEST_ROWS_A_COLUMN = 5
# The predictors may determine the weights. This much variance is always left, so that a donor can change.
_LEAST_VARIANCE = 1e-3


class WeightRegression(Struct, frozen=True):
    """For each label, a normal regression of the weights' logarithms.

    Attributes:
        coefficients: (labels, columns).
        variances: of each label's residuals. Infinite if it has no regression.
    """

    log_weights: Floats
    coefficients: Floats
    variances: Floats

    @classmethod
    def drawn(cls, matrix: CompletedMatrix, random_weights: Floats) -> "WeightRegression":
        """The fit under these random weights."""
        rows = matrix.rows
        assert rows.sampling_weights is not None
        log_weights = np.log(rows.sampling_weights)
        coefficients = np.zeros((rows.family.labels, len(matrix.columns)))
        variances = np.full(rows.family.labels, np.inf)
        for label in np.flatnonzero(np.bincount(rows.labels) >= _FEWEST_ROWS_A_COLUMN * len(matrix.columns)):
            is_own = rows.labels == label
            columns = matrix.columns[:, is_own]
            weights = random_weights[is_own]
            gram = MatrixBlock.of_columns(columns).gram(weights)
            coefficients[label] = linear_fit(gram, columns @ (log_weights[is_own] * weights))
            residuals = log_weights[is_own] - coefficients[label] @ columns
            variances[label] = np.average(residuals**2, weights=weights) + _LEAST_VARIANCE
        return cls(log_weights, coefficients, variances)

    def log_likelihoods(self, matrix: CompletedMatrix, column: IncompleteColumn, donors: Integers) -> Floats:
        """(candidates, gaps), but for a constant in each row."""
        labels = matrix.rows.labels[column.gaps]
        means = np.take_along_axis(matrix.products(self.coefficients, column, donors), labels[None, None], 0)[
            0
        ]
        return np.asarray(-((self.log_weights[column.gaps] - means) ** 2) / (2 * self.variances[labels]))

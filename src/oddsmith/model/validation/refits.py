"""Many plain logistic fits to the same rows under different weights, by Newton's method in shared passes."""

import numpy as np
from msgspec import Struct

from oddsmith.base.arrays import Flags, Floats
from oddsmith.base.logistic import sigmoid
from oddsmith.estimators.fit import Fit
from oddsmith.estimators.maximum_likelihood import MaximumLikelihood
from oddsmith.matrix.block import Block

# The products of every two columns are kept, if they have no more cells than this.
_MOST_PRODUCTS = 2**23
_MOST_STEPS = 8
# In standard errors. What is left after so small a step is about its square.
_LAST_STEP = 1e-3
# A resample with less than this share of the information in some direction has lost a level.
_LEAST_INFORMATION = 1e-6


class SharedRefits(Struct, frozen=True):
    """The rows of a fit, from whose estimate each refit starts.

    Attributes:
        columns: (parameters, rows), rotated so that the fit's information is the identity.
        products: (rows, pairs of columns). One product with the rows' curvatures gives many Hessians.
        linear_predictors: The fit's own.
    """

    columns: Floats
    products: Floats
    is_event: Floats
    linear_predictors: Floats

    @classmethod
    def of(cls, fit: Fit) -> "SharedRefits | None":
        """None unless this is a binary logistic fit of modest size, by maximum likelihood and no more."""
        problem = fit.problem
        if type(fit.estimator) is not MaximumLikelihood or fit.separation or fit.steps:
            return None
        if fit.information is None or not problem.family.is_binary_logit:
            return None
        whitener = fit.information.whitener
        first, second = np.triu_indices(len(whitener))
        if problem.engine.rows * len(first) > _MOST_PRODUCTS:
            return None

        def read(block: Block) -> Floats:
            fitted = problem.family.linear_predictors(block, fit.parameters)
            return np.vstack([block.matrix.times(whitener), block.labels, fitted])

        rows = np.hstack(problem.engine.map(read))
        columns = rows[:-2]
        return cls(columns, (columns[first] * columns[second]).T, rows[-2], rows[-1])

    def fit(self, weights: Floats) -> tuple[Floats, Flags]:
        """For weights as (fits, rows): the linear predictors, and which fits converged.

        One that didn't may be separated or have lost a level, and is left to the full estimator.
        """
        count = len(self.columns)
        first, second = np.triu_indices(count)
        shifts = np.zeros((len(weights), count))
        hessians = np.empty((len(weights), count, count))
        is_sound = np.ones(len(weights), dtype=bool)
        linear_predictors = self.linear_predictors
        for _ in range(_MOST_STEPS):
            probabilities = sigmoid(linear_predictors)
            gradients = (weights * (self.is_event - probabilities)) @ self.columns.T
            curvatures = weights * (probabilities * (1 - probabilities))
            hessians[:, first, second] = hessians[:, second, first] = curvatures @ self.products
            is_sound &= np.linalg.eigvalsh(hessians)[:, 0] > _LEAST_INFORMATION
            steps = np.zeros_like(shifts)
            steps[is_sound] = np.linalg.solve(hessians[is_sound], gradients[is_sound, :, None])[..., 0]
            shifts += steps
            linear_predictors = shifts @ self.columns
            linear_predictors += self.linear_predictors
            has_converged = np.abs(steps).max(axis=1) < _LAST_STEP
            if has_converged.all():
                break
        return linear_predictors, is_sound & has_converged

"""scikit-learn's `LogisticRegression`, fitted by oddsmith's solver."""

import math
import warnings
from typing import TYPE_CHECKING, Any

import numpy as np

from oddsmith.base.arrays import Floats, Integers
from oddsmith.base.errors import DataError, import_extra
from oddsmith.base.progress import listening
from oddsmith.columns.matrices import Matrix, as_matrix
from oddsmith.engine.memory import matrix_engine
from oddsmith.estimators.choose import estimator_for
from oddsmith.estimators.fit import Fit
from oddsmith.family.choose import family_class
from oddsmith.sampling.folds import make_folds
from oddsmith.sampling.splits import Selection
from oddsmith.solve.penalised.penalties import ElasticNet

if TYPE_CHECKING:
    import sklearn.linear_model as linear_model
else:
    linear_model = import_extra("sklearn.linear_model", "sklearn")

# The linear predictor of a class that has no weight: its probability is as good as zero, and has a logarithm.
_NEVER = -500.0


class LogisticRegression(linear_model.LogisticRegression):  # type: ignore[misc]
    """scikit-learn's estimator, with its parameters, attributes and predictions, fitted by oddsmith.

    `C`, `l1_ratio`, `penalty`, `fit_intercept` and `class_weight` define the same objective as there, with a
    free intercept. The fit always goes to the minimum, so `solver`, `tol`, `max_iter`, `warm_start`, `dual`,
    `intercept_scaling`, `random_state`, `verbose` and `n_jobs` are accepted and change nothing. `n_iter_`
    counts passes over the rows.
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> "LogisticRegression":  # noqa: N803
        """Fit the rows of `X` to the classes in `y`. A class with no weight gets no probability."""
        from sklearn.utils.multiclass import check_classification_targets
        from sklearn.utils.validation import validate_data

        self._validate_params()
        matrix, y = validate_data(self, X, y, accept_sparse="csr", dtype=[np.float64, np.float32])
        check_classification_targets(y)
        classes, codes = np.unique(y, return_inverse=True)
        weights = self._weights(matrix, y, codes, classes, sample_weight)
        present = np.flatnonzero(np.bincount(codes, weights))
        if len(present) < 2:
            raise DataError(
                f"The rows with any weight hold only one class: {classes[present]}. Give at least 2 classes."
            )
        passes: list[str | None] = []
        with listening(passes.append):
            fit = self._estimate(as_matrix(matrix), present.searchsorted(codes), weights, present, classes)
        coefficients = _by_class(fit, present, len(classes)).astype(matrix.dtype)
        self.classes_ = classes
        self.n_iter_ = np.array([passes.count(None)], dtype=np.int32)
        self.intercept_ = coefficients[:, 0].copy()
        self.coef_ = coefficients[:, 1:].copy()
        return self

    def _weights(self, matrix: Matrix, y: Any, codes: Integers, classes: Any, given: Any) -> Floats | None:
        """Each row's sample weight times its class's weight. None if there are neither."""
        from sklearn.utils.class_weight import compute_class_weight
        from sklearn.utils.validation import _check_sample_weight

        if given is None and self.class_weight is None:
            return None
        weights: Floats = _check_sample_weight(given, matrix, dtype=np.float64, ensure_non_negative=True)
        with np.errstate(divide="ignore"):
            by_class = compute_class_weight(self.class_weight, classes=classes, y=y, sample_weight=weights)
        if not (by_class >= 0).all():
            raise DataError(f"class_weight is {self.class_weight}. Give weights from 0.")
        return weights * np.where(np.isinf(by_class), 0, by_class)[codes]

    def _penalty(self) -> ElasticNet | None:
        """scikit-learn's parameters as a penalty of ours."""
        # Later versions of scikit-learn have no `penalty`, and `l1_ratio` alone gives its kind.
        named = vars(self).get("penalty", "elasticnet")
        if named is None or math.isinf(self.C):
            return None
        mix = {"l1": 1, "l2": 0}.get(named, self.l1_ratio or 0)
        return ElasticNet(1 / self.C, mix, standardize=False)

    def _estimate(
        self, matrix: Matrix, codes: Integers, weights: Floats | None, present: Integers, classes: Any
    ) -> Fit:
        """Fit the rows that have weight. `codes` number the classes that are `present`."""
        selection = Selection(None, weights)
        fitted_codes = codes
        if weights is not None and not weights.all():
            rows = np.flatnonzero(weights)
            selection = Selection(rows, weights[rows])
            fitted_codes = codes[rows]
        engine = matrix_engine(
            matrix,
            codes,
            selection,
            len(present),
            intercept=self.fit_intercept,
            folds=lambda: make_folds(fitted_codes, selection.weights, seed=0),
        )
        # The penalty is that of all the classes, even if only two have weight.
        family = family_class(len(classes), is_ordered=False)(matrix.shape[1] + 1, len(present))
        fit = estimator_for(self._penalty()).fit(engine, family)
        if fit.separation is not None:
            _warn_of_separation(fit)
        return fit

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.array_api_support = False
        tags.input_tags.sparse = True
        return tags


def _warn_of_separation(fit: Fit) -> None:
    from sklearn.exceptions import ConvergenceWarning

    how = f"These are {fit.method} estimates"
    if fit.limit:
        how = "Those that would be infinite are held by a weak prior"
    message = (
        "The classes are separated, so without a penalty no estimate exists. "
        f"{how}. To choose the penalty yourself, give a finite C."
    )
    warnings.warn(message, ConvergenceWarning, stacklevel=4)


def _by_class(fit: Fit, present: Integers, classes: int) -> Floats:
    """The intercept and slopes of each class, centred as scikit-learn's are. Two classes have one row."""
    problem = fit.problem
    rows = fit.parameters[problem.family.layout]
    rows[:, 0] += fit.correction - rows @ problem.engine.design.centres
    if classes == 2:
        return rows
    if len(rows) < len(present):
        rows = np.vstack([np.zeros(rows.shape[1]), rows])
        rows -= rows.mean(axis=0)
    result = np.zeros((classes, rows.shape[1]))
    result[:, 0] = _NEVER
    result[present] = rows
    result[present, 0] -= rows[:, 0].mean()
    return result

"""The model `y ~ s(.) + pairs()` as a scikit-learn classifier."""

from collections.abc import Mapping
from numbers import Integral
from typing import TYPE_CHECKING, Any, ClassVar

import narwhals.dependencies as frames
import numpy as np
import polars as pl

from oddsmith.api.fit import fit
from oddsmith.api.model import fitted_of
from oddsmith.base.arrays import Floats
from oddsmith.base.errors import DataError, import_extra
from oddsmith.base.words import counted, listed
from oddsmith.columns.convert.series import to_series
from oddsmith.formula.syntax import quoted
from oddsmith.model.new_data import read_new_rows
from oddsmith.sampling.declarations import Frequency

if TYPE_CHECKING:
    import sklearn.base as base
else:
    base = import_extra("sklearn.base", "sklearn")

_DIRECTIONS = {"up": "up", 1: "up", "down": "down", -1: "down"}


class AdditiveClassifier(base.ClassifierMixin, base.BaseEstimator):  # type: ignore[misc]
    """A logistic model with a learned curve for each column, and the pairs of columns that help.

    A frame may have text, categories, dates and gaps, and needs no encoding or scaling. The columns of an
    array are named x0, x1 and so on. A level that training didn't see scores as the average.

    Args:
        pairs: The most pairs to add. By default, as many as help.
        monotone: By column, "up" or 1 for a curve that never falls, and "down" or -1 for the reverse.

    Attributes:
        model_: The fitted `oddsmith.Model`, with its summary, curves, report and exports.
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "pairs": [Integral, None],
        "monotone": [Mapping, None],
    }

    def __init__(self, pairs: int | None = None, monotone: Mapping[str, str | int] | None = None) -> None:
        self.pairs = pairs
        self.monotone = monotone

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> "AdditiveClassifier":  # noqa: N803
        """Fit the rows of `X` to the classes in `y`. A row of weight 2 counts as two rows."""
        from sklearn.utils.multiclass import check_classification_targets
        from sklearn.utils.validation import _check_sample_weight, check_consistent_length, validate_data

        self._validate_params()
        y = validate_data(self, y=y)
        check_classification_targets(y)
        table = self._table(X, reset=True)
        check_consistent_length(table, y)
        weights = None
        if sample_weight is not None:
            weights = _check_sample_weight(sample_weight, y, dtype=np.float64, ensure_non_negative=True)
        self.classes_, codes = np.unique(y, return_inverse=True)
        self._present = np.flatnonzero(np.bincount(codes, weights))
        if len(self._present) < 2:
            raise DataError("The rows with any weight hold only one class. Give at least 2 classes.")

        outcome = "y"
        while outcome in map(str.casefold, table.columns):
            outcome += "_"
        names = [str(each) for each in self.classes_]
        labels = pl.Series(outcome, names, pl.Enum(names)).gather(codes)
        self.model_ = fit(
            table.with_columns(labels),
            self._formula(outcome, table.columns),
            event=names[self._present[1]] if len(self._present) == 2 else None,
            ordered=False,
            weights=None if weights is None else Frequency(weights),
            cluster=False,
            na=[],
        )
        return self

    def _formula(self, outcome: str, columns: list[str]) -> str:
        terms = ["s(.)"]
        for column, direction in (self.monotone or {}).items():
            if column not in columns or direction not in _DIRECTIONS:
                raise DataError(
                    f'monotone has {column!r:.40}: {direction!r:.20}. Give "up" or "down" for any of '
                    f"{listed(columns)}."
                )
            terms.append(f's({quoted(column)}, monotone="{_DIRECTIONS[direction]}")')
        if self.pairs != 0 and len(columns) - len(self.monotone or ()) > 1:
            terms.append("pairs()" if self.pairs is None else f"pairs({self.pairs})")
        return f"{outcome} ~ {' + '.join(terms)}"

    def _table(self, X: Any, reset: bool) -> pl.DataFrame:  # noqa: N803
        """A frame keeps its columns' types. Anything else must be numbers."""
        from sklearn.utils.validation import validate_data

        if frames.is_pandas_dataframe(X) or frames.is_polars_dataframe(X):
            validate_data(self, X, reset=reset, skip_check_array=True)
            columns = [X[name] for name in X.columns]
        else:
            columns = list(
                validate_data(self, X, reset=reset, dtype=np.float64, ensure_all_finite="allow-nan").T
            )
        names = getattr(self, "feature_names_in_", [f"x{place}" for place in range(len(columns))])
        return pl.DataFrame(
            [to_series(each, name).alias(name) for each, name in zip(columns, names, strict=True)]
        )

    def predict_proba(self, X: Any) -> Floats:  # noqa: N803
        """Each row's probability of each of `classes_`."""
        return np.exp(self.predict_log_proba(X))

    def predict_log_proba(self, X: Any) -> Floats:  # noqa: N803
        """The logarithms of those probabilities."""
        from sklearn.utils.validation import check_is_fitted

        check_is_fitted(self)
        equations = fitted_of(self.model_).equations
        rows, linear_predictors = read_new_rows(equations, self._table(X, reset=False), {})
        if rows.problems.unusable.any():
            count = counted(int(rows.problems.unusable.sum()), "row")
            raise DataError(
                f"{count} can't be scored: in one, {rows.problems.commonest_fatal()}. Correct those values, "
                "or use model_.predict, which gives each row's problem."
            )
        places = {str(each): place for place, each in enumerate(self.classes_)}
        logs = np.full((rows.values.count, len(self.classes_)), -np.inf)
        logs[:, [places[name] for name in equations.label_names]] = equations.family.log_probabilities(
            linear_predictors
        ).T
        return logs

    def decision_function(self, X: Any) -> Floats:  # noqa: N803
        """The log-odds of the second of two classes; with more, each class's log-probability."""
        logs = self.predict_log_proba(X)
        return np.asarray(logs[:, 1] - logs[:, 0]) if logs.shape[1] == 2 else logs

    def predict(self, X: Any) -> Any:  # noqa: N803
        """Each row's most probable class."""
        places = self.predict_log_proba(X).argmax(axis=1)
        return self.classes_[places]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

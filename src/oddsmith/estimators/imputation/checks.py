"""What can't be imputed, and why."""

from collections.abc import Sequence

import numpy as np

from oddsmith.base.errors import DataError, LimitError
from oddsmith.base.words import counted, option
from oddsmith.estimators.imputation.gaps import IncompleteColumn, ObservedRows, reads
from oddsmith.estimators.imputation.matrix import CompletedMatrix
from oddsmith.formula.encoding import Encoding

MOST_LEVELS = 50
MOST_COLUMNS = 500
MOST_PARAMETERS = 2000
MOST_CELLS = 50_000_000
# A column is determined by others if they leave less than this share of its variance.
_DETERMINED = 1e-9


def check_imputable(rows: ObservedRows, formula: Encoding, label_names: Sequence[str]) -> None:
    """Refuse gaps that the observed values say too little about, and work beyond the limits."""
    encoding = rows.encoding
    if encoding.groups:
        raise DataError(
            f"{encoding.groups[0][0].name} is a group of many numbers, which imputation can't take among its "
            f"predictors. Leave it out, or use {_indicator()}."
        )
    width = encoding.width
    if width > MOST_COLUMNS or width * rows.count > MOST_CELLS:
        raise LimitError(
            f"Imputation would work on {rows.count:,} rows of {width:,} columns, and the limits are "
            f"{MOST_COLUMNS} columns and {MOST_CELLS:,} cells. Use fewer terms or levels, or {_indicator()}."
        )
    for column in rows.incomplete:
        check_observed(rows, column, label_names)
        _check_levels(column, width)
        _check_weights(rows, column)
        _check_cluster_column(rows, column)
    _check_derived_columns(rows, formula)


def check_observed(rows: ObservedRows, column: IncompleteColumn, label_names: Sequence[str]) -> None:
    """Refuse a column that too few rows have, or that one label never has."""
    labels = rows.labels[column.ranks >= 0]
    if len(absent := np.setdiff1d(rows.labels, labels)):
        raise DataError(
            f"{column.name} is missing in every training row labelled {label_names[absent[0]]}, so nothing "
            "shows how it goes with the outcome, and it can't be imputed. Leave it out."
        )
    if len(labels) <= rows.encoding.width:
        raise DataError(
            f"{column.name} is known in {counted(len(labels), 'training row')}, and imputing it takes more "
            f"than {rows.encoding.width}, one for each column of the model. Leave it out, or use fewer terms."
        )


def _check_levels(column: IncompleteColumn, width: int) -> None:
    levels = len(column.holders)
    if column.method == "matching":
        return
    parameters = (levels - 1) * width if column.method == "polytomous" else width
    if levels > MOST_LEVELS or parameters > MOST_PARAMETERS:
        raise LimitError(
            f"{column.name} has {levels:,} levels, so imputing it takes {parameters:,} coefficients. "
            f"The limits are {MOST_LEVELS} and {MOST_PARAMETERS:,}. Merge rare levels, or use {_indicator()}."
        )


def _check_weights(rows: ObservedRows, column: IncompleteColumn) -> None:
    if rows.weights is not None and rows.sampling_weights is None and (rows.weights[column.gaps] != 1).any():
        raise counts_error(column.name)


def counts_error(name: str) -> DataError:
    """For a gap in a row that stands for several."""
    return DataError(
        f"{name} is missing in rows that count several subjects, who needn't all have the same value. "
        f"To impute it, give each of those subjects a row of its own. Or use {_indicator()}."
    )


def _check_cluster_column(rows: ObservedRows, column: IncompleteColumn) -> None:
    """A cluster's one value is drawn given a summary of its outcomes, which holds no curve or interaction."""
    if column.leaders is None or (column.ranks[column.leaders] >= 0).all():
        return
    terms = [term for term in rows.encoding.terms if reads(term.variables, column.name)]
    if len(terms) > 1 or any(number.curve is not None for number in terms[0].numbers):
        raise DataError(
            f"{column.name} has one value in each cluster, and some clusters lack it. It can be imputed as a "
            f"plain term, but not in a way that respects {terms[-1].name}. Leave that term out, or use "
            f"{option('missing', 'drop')}."
        )


def _check_derived_columns(rows: ObservedRows, formula: Encoding) -> None:
    """Imputed values would break an exact relation between columns, and so give it a spurious estimate."""
    is_complete = np.all([column.ranks >= 0 for column in rows.incomplete], axis=0)
    terms = rows.encoding.terms[: len(formula.terms)]
    width = terms[-1].columns.stop
    if is_complete.sum() < 2 * width:
        return
    columns = CompletedMatrix.at_random(rows, np.random.default_rng(0)).columns[1:width, is_complete]
    covariance = np.atleast_2d(np.cov(columns))
    for column in reversed(rows.incomplete):
        is_own = np.zeros(width, dtype=bool)
        for term in terms:
            is_own[term.columns] = reads(term.variables, column.name)
        own = np.flatnonzero(is_own[1:])
        others = np.flatnonzero(~is_own[1:])
        shared = covariance[np.ix_(others, own)]
        explained = np.sum(shared * np.linalg.lstsq(covariance[np.ix_(others, others)], shared)[0])
        total = covariance.diagonal()[own].sum()
        if total > _DETERMINED and total - explained < _DETERMINED * total:
            raise DataError(
                f"Wherever {column.name} is known, it follows exactly from other terms, and imputed values "
                "wouldn't. Leave it out of the formula."
            )


def _indicator() -> str:
    return option("missing", "indicator")

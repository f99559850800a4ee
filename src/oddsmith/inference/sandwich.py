"""Sandwich covariances, which don't trust the model's own variance.

Each is V M V, where V is the inverse of the observed information. The middle, M, sums the squared scores of
the rows or of their clusters. With V = W'W, the functions here find W M W', which is well scaled. The
default for clusters, CR2, is in `clusters.bias_reduced`.
"""

import numpy as np

from oddsmith.base.arrays import Floats
from oddsmith.base.errors import DataError, FitError, LimitError
from oddsmith.base.records import replace
from oddsmith.base.threads import own_threads
from oddsmith.base.words import amount, option
from oddsmith.estimators.covariance import BIAS_REDUCED, PLAIN_CLUSTERED, Covariance
from oddsmith.estimators.fit import Fit
from oddsmith.family.family import spread_over_columns
from oddsmith.inference.clusters.bias_reduced import Census, bias_reduced_covariance
from oddsmith.inference.clusters.scores import whitened_squared_scores
from oddsmith.inference.influence import row_influence
from oddsmith.matrix.block import Block
from oddsmith.matrix.source_block import BlockSource

_KINDS = {"robust": "HC0", "hc0": "HC0", "hc1": "HC1", "hc3": "HC3", "cr2": BIAS_REDUCED}

# CR2 is the default up to the first number of parameters, and up to the second if it takes a few seconds.
ALWAYS_BIAS_REDUCED = 64
MOST_BIAS_REDUCED = 250
_MOST_WORK = 5e10


class OneClusterError(DataError):
    """A clustered covariance compares clusters, and there is only one."""


@own_threads()
def robust_covariance(
    fit: Fit, rows: BlockSource, errors: str | None, cluster: object, *, is_clustered: bool
) -> Covariance:
    """The sandwich covariance of the fit's own parameters, which are those of centred columns.

    errors: "HC0" or "robust", "HC1", "HC3" or "CR2". None is for clusters, and gives their default.
    cluster: what marks the rows that depend on each other, if not the rows' own design.
    """
    if errors is None:
        return clustered_covariance(fit, rows, cluster)
    kind = _KINDS.get(str(errors).lower())
    if kind is None:
        raise DataError(
            f'errors is {errors!r:.60}. Use "HC0" (also called "robust"), "HC1" or "HC3", '
            'or "CR2" for clusters.'
        )
    if kind == BIAS_REDUCED:
        if not is_clustered:
            raise DataError(f"CR2 is for clusters. Name their column, or use {option('errors', 'HC3')}.")
        return clustered_covariance(fit, rows, cluster, however_slow=True)
    if kind == "HC3" and is_clustered:
        raise DataError(f"HC3 is for independent rows. With clusters, use {option('errors', 'CR2')}.")
    n = fit.problem.engine.totals.sum()
    size = fit.problem.free_count
    if kind == "HC1" and n <= size:
        raise FitError(f"HC1 needs more rows ({amount(n)}) than coefficients ({size}). Use HC0.")

    if is_clustered:
        middle, _ = middle_by_clusters(_at_limit(fit), rows, cluster)
    else:
        middle = _middle_by_rows(_at_limit(fit), leave_one_out=kind == "HC3")
    if kind == "HC1":
        middle *= (n - 1 if is_clustered else n) / (n - size)
    return Covariance(_between_breads(fit, middle), kind=kind)


def clustered_covariance(
    fit: Fit,
    rows: BlockSource,
    cluster: object = None,
    *,
    however_slow: bool = False,
    has_frequencies: bool = True,
) -> Covariance:
    """CR2, unless there are so many parameters that it would take far longer than the fit."""
    size = fit.problem.free_count
    if size <= MOST_BIAS_REDUCED:
        census = Census.of(fit, rows, cluster, has_frequencies=has_frequencies)
        _require_clusters(census.cluster_count)
        if however_slow or size <= ALWAYS_BIAS_REDUCED or census.work <= _MOST_WORK:
            return bias_reduced_covariance(fit, rows, cluster, census)
    if however_slow:
        raise LimitError(
            f"CR2 is for up to {MOST_BIAS_REDUCED} coefficients, and this model has {size:,}. "
            f"Use {option('errors', 'HC1')}."
        )
    return _plain_clustered(fit, rows, cluster)


def _plain_clustered(fit: Fit, rows: BlockSource, cluster: object) -> Covariance:
    """HC1 on G - 1 degrees of freedom, with no variance left below the model's own.

    A wide model has coefficients that rest on a few clusters, and the plain sandwich is far too small there.
    """
    assert fit.information is not None
    middle, count = middle_by_clusters(_at_limit(fit), rows, cluster)
    n = fit.problem.engine.totals.sum()
    matrix = _between_breads(fit, middle * (n - 1) / max(n - fit.problem.free_count, 1))
    whitener = fit.information.whitener
    np.fill_diagonal(matrix, np.maximum(matrix.diagonal(), np.vecdot(whitener.T, whitener.T)))
    return Covariance(matrix, count - 1.0, PLAIN_CLUSTERED)


def _at_limit(fit: Fit) -> Fit:
    """Separated rows have no score in the limit."""
    return replace(fit.limit or fit, information=fit.information)


def _between_breads(fit: Fit, middle: Floats) -> Floats:
    """From the whitened middle to the covariance."""
    # What rests on a prior keeps the uncertainty that the prior leaves it.
    pinned = (fit.limit or fit).objective.pinned
    if pinned is not None:
        middle = middle + np.diag(pinned)
    assert fit.information is not None
    whitener = fit.information.whitener
    matrix = whitener.T @ middle @ whitener
    return np.asarray((matrix + matrix.T) / 2)


def _middle_by_rows(fit: Fit, *, leave_one_out: bool) -> Floats:
    """The whitened middle for independent rows. HC3 takes each row's score in the fit without it."""
    problem = fit.problem
    family = problem.family
    information = fit.information
    assert information is not None

    def squared_scores(block: Block) -> tuple[Floats, int]:
        linear_predictors = family.linear_predictors(block, fit.parameters)
        if leave_one_out:
            gradients = row_influence(family, information, block, linear_predictors).deleted_gradients
        else:
            gradients = family.label_gradients(linear_predictors, block.labels)
        squares = spread_over_columns(
            problem.steady_matrix(block),
            family.layout,
            lambda first, second: gradients[first] * gradients[second] * block.counts(),
        )
        return squares, int(np.isnan(gradients).any())

    middle, undefined = problem.engine.reduce(squared_scores)
    if undefined:
        raise FitError(f"HC3 is undefined, because a row has a leverage of 1. Use {option('errors', 'HC1')}.")
    whitener = information.whitener
    if problem.rotation is not None:
        whitener = whitener @ problem.rotation.inverse.T
    return np.asarray(whitener @ middle @ whitener.T)


def middle_by_clusters(fit: Fit, rows: BlockSource, cluster: object) -> tuple[Floats, int]:
    """The whitened middle for G clusters, times G / (G - 1); and G."""
    squares, count = whitened_squared_scores(fit, rows, cluster)
    _require_clusters(count)
    return squares * (count / (count - 1)), count


def _require_clusters(count: int) -> None:
    if count < 2:
        raise OneClusterError(
            "The training rows are all in one cluster. Name a column with at least two values."
        )

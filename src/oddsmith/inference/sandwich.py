"""Sandwich covariances, which don't trust the model's own variance.

Each is V M V, where V is the inverse of the observed information. The middle, M, sums the squared scores of
the rows or of their clusters. With V = W'W, the functions here find W M W', which is well scaled.
"""

from dataclasses import dataclass, replace

import numpy as np

from oddsmith.base.arrays import Floats, Integers
from oddsmith.base.errors import DataError, FitError
from oddsmith.base.threads import own_threads
from oddsmith.base.words import amount, option
from oddsmith.estimators.covariance import Covariance
from oddsmith.estimators.fit import Fit
from oddsmith.family.family import spread_over_columns
from oddsmith.inference.influence import row_influence
from oddsmith.matrix.block import Block
from oddsmith.matrix.source_block import BlockSource, SourceBlock

_KINDS = {"robust": "HC0", "hc0": "HC0", "hc1": "HC1", "hc3": "HC3"}


@own_threads()
def robust_covariance(fit: Fit, rows: BlockSource, errors: str | None, cluster: object) -> Covariance:
    """The sandwich covariance of the fit's own parameters, which are those of centred columns.

    errors: "HC0" or "robust", "HC1" or "HC3". None is HC0.
    cluster: what marks the rows that depend on each other, or None.
    """
    kind = _KINDS.get(str(errors or "robust").lower())
    if kind is None:
        raise DataError(f'errors is {errors!r:.60}. Use "HC0" (also called "robust"), "HC1" or "HC3".')
    if kind == "HC3" and cluster is not None:
        raise DataError(f"HC3 is for independent rows. With clusters, use {option('errors', 'HC1')}.")
    n = fit.problem.engine.totals.sum()
    size = fit.problem.free_count
    if kind == "HC1" and n <= size:
        raise FitError(f"HC1 needs more rows ({amount(n)}) than coefficients ({size}). Use HC0.")

    # Separated rows have no score in the limit.
    at_limit = replace(fit.limit or fit, information=fit.information)
    if cluster is None:
        middle = _middle_by_rows(at_limit, leave_one_out=kind == "HC3")
    else:
        middle = _middle_by_clusters(at_limit, rows, cluster)
    if kind == "HC1":
        middle *= (n if cluster is None else n - 1) / (n - size)
    # What rests on a prior keeps the uncertainty that the prior leaves it.
    if at_limit.objective.pinned is not None:
        middle += np.diag(at_limit.objective.pinned)

    assert fit.information is not None
    whitener = fit.information.whitener
    matrix = whitener.T @ middle @ whitener
    return Covariance((matrix + matrix.T) / 2, kind=kind)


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


@dataclass(frozen=True)
class _ClusterScores:
    """The rows' scores summed in each cluster.

    Attributes:
        sums: (clusters, parameters + 1). The last column is positive for a cluster that has rows.
        codes: the clusters of one block, in order. None in a running total, where a code is a place.
    """

    sums: Floats
    codes: Integers | None = None

    @property
    def places(self) -> Integers:
        """Each cluster's place in a running total."""
        return np.arange(len(self.sums)) if self.codes is None else self.codes

    def merged(self, other: "_ClusterScores") -> "_ClusterScores":
        """The sum of both. A running total is added to in place, and grows by half when it is full."""
        sums = self.sums
        last = self.places[-1]
        other_last = other.places[-1]
        if self.codes is not None or other_last > last:
            sums = np.zeros((max(last, other_last * 3 // 2) + 1, sums.shape[1]))
            sums[self.places] = self.sums
        sums[other.places] += other.sums
        return _ClusterScores(sums)


def _middle_by_clusters(fit: Fit, rows: BlockSource, cluster: object) -> Floats:
    """The whitened middle for G clusters, times G / (G - 1)."""
    family = fit.problem.family

    def scores(source: SourceBlock) -> _ClusterScores:
        block = source.block
        assert source.clusters is not None
        codes, places = np.unique(source.clusters, return_inverse=True)
        gradients = family.label_gradients(family.linear_predictors(block, fit.parameters), block.labels)
        columns = block.matrix.columns(np.arange(family.layout.shape[1]))
        sums = np.zeros((len(codes), family.size + 1))
        sums[:, -1] = 1
        for parameters, own in zip(family.layout, gradients * block.counts(), strict=True):
            sums[:, parameters] += np.array([np.bincount(places, own * column) for column in columns]).T
        return _ClusterScores(sums, codes)

    sums = rows.over_blocks(scores, _ClusterScores.merged, cluster).sums
    count = np.count_nonzero(sums[:, -1])
    if count < 2:
        raise DataError("The training rows are all in one cluster. Name a column with at least two values.")
    assert fit.information is not None
    whitened = sums[:, :-1] @ fit.information.whitener.T
    return np.asarray(whitened.T @ whitened * (count / (count - 1)))

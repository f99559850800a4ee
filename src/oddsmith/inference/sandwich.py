"""Covariances that don't trust the model's own variance: V M V, where M sums the squares of the scores."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from oddsmith.base.arrays import Floats, Integers
from oddsmith.base.errors import DataError, FitError
from oddsmith.base.threads import own_threads
from oddsmith.base.words import amount, option
from oddsmith.estimators.estimate import Fit
from oddsmith.family.family import spread_over_columns
from oddsmith.inference.derivatives import deletions, label_slopes
from oddsmith.matrix.block import Block
from oddsmith.matrix.source_block import SourceBlock, Stretches

_KINDS = {"robust": "HC0", "hc0": "HC0", "hc1": "HC1", "hc3": "HC3"}


class _Totals(NamedTuple):
    """Scores summed in each cluster. Without `codes`, a cluster's code is its place."""

    codes: Integers | None
    sums: Floats


@own_threads()
def robust_covariance(estimate: Fit, rows: Stretches, errors: str | None, cluster: object) -> Floats:
    """Of the estimate's own parameters."""
    kind = _KINDS.get(str(errors or "robust").lower())
    if kind is None:
        raise DataError(f'errors is {errors!r:.60}. Use "HC0" (also called "robust"), "HC1" or "HC3".')
    if kind == "HC3" and cluster is not None:
        raise DataError(f"HC3 is for independent rows. With clusters, use {option('errors', 'HC1')}.")
    assert estimate.information is not None
    whitener, problem = estimate.information.whitener, estimate.problem
    n, size = problem.engine.totals.sum(), problem.free_count
    if kind == "HC1" and n <= size:
        raise FitError(f"HC1 needs more rows ({amount(n)}) than coefficients ({size}). Use HC0.")
    # Separated rows have no score in the limit.
    at_limit = replace(estimate.limit or estimate, information=estimate.information)
    middle = _by_rows(at_limit, kind == "HC3") if cluster is None else _by_clusters(at_limit, rows, cluster)
    if kind == "HC1":
        middle *= (n - (cluster is not None)) / (n - size)
    # What rests on a prior keeps the uncertainty that the prior leaves it.
    if at_limit.objective.pinned is not None:
        middle += np.diag(at_limit.objective.pinned)
    covariance: Floats = whitener.T @ middle @ whitener
    return (covariance + covariance.T) / 2


def _by_rows(estimate: Fit, deleted: bool) -> Floats:
    """M, whitened."""
    problem, information = estimate.problem, estimate.information
    assert information is not None
    family = problem.family

    def squares(batch: Block) -> tuple[Floats, int]:
        logits, counts = family.logits(batch, estimate.parameters), batch.counts()
        if deleted:
            slopes = deletions(family, information, batch, logits)[1]
        else:
            slopes = label_slopes(family, logits, batch.labels)
        return spread_over_columns(
            problem.steady_matrix(batch),
            family.layout,
            lambda first, second: slopes[first] * slopes[second] * counts,
        ), int(np.isnan(slopes).any())

    middle, undefined = problem.engine.reduce(squares)
    if undefined:
        raise FitError(f"HC3 is undefined, because a row has a leverage of 1. Use {option('errors', 'HC1')}.")
    whitener = information.whitener
    if problem.rotation is not None:
        whitener = whitener @ problem.rotation.inverse.T
    result: Floats = whitener @ middle @ whitener.T
    return result


def _by_clusters(estimate: Fit, rows: Stretches, cluster: object) -> Floats:
    """M, whitened, and times G / (G - 1) for G clusters."""
    family, information = estimate.problem.family, estimate.information
    assert information is not None

    def totals(stretch: SourceBlock) -> _Totals:
        batch = stretch.batch
        assert stretch.clusters is not None
        codes, places = np.unique(stretch.clusters, return_inverse=True)
        slopes = label_slopes(family, family.logits(batch, estimate.parameters), batch.labels)
        columns = batch.matrix.columns(np.arange(family.layout.shape[1]))
        # The last column counts the rows, so that clusters with none can be told apart.
        sums = np.zeros((len(codes), family.size + 1))
        sums[:, -1] = 1
        for parameters, own in zip(family.layout, slopes * batch.counts(), strict=True):
            sums[:, parameters] += np.array([np.bincount(places, own * each) for each in columns]).T
        return _Totals(codes, sums)

    sums = rows.over_blocks(totals, _pooled, cluster).sums
    if (count := np.count_nonzero(sums[:, -1])) < 2:
        raise DataError("The training rows are all in one cluster. Name a column with at least two values.")
    whitened = sums[:, :-1] @ information.whitener.T
    result: Floats = whitened.T @ whitened * (count / (count - 1))
    return result


def _pooled(left: _Totals, right: _Totals) -> _Totals:
    old, new = (np.arange(len(each.sums)) if each.codes is None else each.codes for each in (left, right))
    sums = left.sums
    if left.codes is not None or new[-1] > old[-1]:
        sums = np.zeros((max(old[-1], new[-1] * 3 // 2) + 1, sums.shape[1]))
        sums[old] = left.sums
    sums[new] += right.sums
    return _Totals(None, sums)

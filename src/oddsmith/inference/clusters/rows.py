"""A fit's rows as those of a least-squares problem, in which the information is the identity."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
from msgspec import Struct

from oddsmith.base.arrays import Flags, Floats, Integers, slices
from oddsmith.family.family import Family
from oddsmith.matrix.block import Block

# A label that is less likely than this adds nothing to the information.
_LEAST_LOG_PROBABILITY = -600.0


class WhitenedRows(Struct, frozen=True):
    """Rows z with Pearson residuals e, such that Z'Z is their expected information and Z'e their score.

    Attributes:
        values: (rows, whitened parameters + 1): z, and then e.
        variances: those of the outcomes, by which the residuals were scaled.
        clusters: each row's code.
    """

    values: Floats
    variances: Floats
    clusters: Integers

    @classmethod
    def joined(cls, parts: Sequence["WhitenedRows"]) -> "WhitenedRows":
        """One after another."""
        return cls(
            np.concatenate([part.values for part in parts]),
            np.concatenate([part.variances for part in parts]),
            np.concatenate([part.clusters for part in parts]),
        )

    def take(self, chosen: Flags | Integers | slice) -> "WhitenedRows":
        """Some of them."""
        return WhitenedRows(self.values[chosen], self.variances[chosen], self.clusters[chosen])

    def stacked(self, most_clusters: Callable[[int], int]) -> Iterator["WhitenedRows"]:
        """Clusters of about one height together, with a new first axis, and one code for each cluster.

        `most_clusters` says how many of a height may be stacked. Rows of zeros, which change no sum, fill
        each cluster out to a height of four binary digits.
        """
        order = np.argsort(self.clusters, kind="stable")
        starts = np.flatnonzero(np.diff(self.clusters[order], prepend=-1))
        sizes = np.diff(starts, append=len(order))
        steps = 2 ** np.maximum(np.frexp(sizes)[1] - 4, 0)
        heights = -(-sizes // steps) * steps
        for height in np.unique(heights).tolist():
            alike = np.flatnonzero(heights == height)
            for part in slices(len(alike), max(most_clusters(height), 1)):
                chosen = alike[part]
                is_row = np.arange(height) < sizes[chosen, None]
                places = order[starts[chosen, None] + np.arange(height) * is_row]
                values = self.values[places]
                values[~is_row] = 0
                yield WhitenedRows(values, self.variances[places], self.clusters[places[:, 0]])


class Whitening(Struct, frozen=True):
    """Makes `WhitenedRows` at these `parameters`.

    Attributes:
        whitener: (whitened parameters, parameters).
        has_frequencies: whether a weight counts copies of its row, rather than marking one row's importance.
    """

    family: Family
    parameters: Floats
    whitener: Floats
    has_frequencies: bool

    def rows(self, block: Block, clusters: Integers) -> WhitenedRows:
        """One for each equation of each row. A row with a frequency acts as that many copies would."""
        family = self.family
        linear_predictors = family.linear_predictors(block, self.parameters)
        slopes, residuals, variances = _pearson_parts(family, linear_predictors, block.labels)
        if block.weights is not None:
            slopes = slopes * np.sqrt(block.weights)
            residuals = residuals * np.sqrt(block.weights)
            if not self.has_frequencies and len(residuals) == 1:
                variances = variances / block.weights

        values = np.empty((*residuals.shape, len(self.whitener) + 1))
        values[..., -1] = residuals
        first, *others = (block.matrix.times(self.whitener[:, own]).T for own in family.layout)
        np.multiply(slopes[:, 0, :, None], first, out=values[..., :-1])
        for equation, columns in enumerate(others, start=1):
            values[..., :-1] += slopes[:, equation, :, None] * columns
        count = len(residuals)
        return WhitenedRows(
            values.reshape(-1, values.shape[-1]), np.tile(variances, count), np.tile(clusters, count)
        )


def _pearson_parts(
    family: Family, linear_predictors: Floats, labels: Integers
) -> tuple[Floats, Floats, Floats]:
    """Uncorrelated residuals of variance 1, and their slopes in the linear predictors.

    Returns the slopes as (residuals, equations, rows), the residuals as (residuals, rows), and the outcomes'
    variances. With several equations no one variance describes an outcome, so they are all taken as 1.
    """
    with np.errstate(all="ignore"):
        logs = family.log_probabilities(linear_predictors)
        roots = np.exp(logs.clip(min=_LEAST_LOG_PROBABILITY) / 2)
        gradients = np.array([family.label_gradients(linear_predictors, each) for each in range(len(logs))])
        slopes = np.where(logs[:, None] > _LEAST_LOG_PROBABILITY, roots[:, None] * gradients, 0.0)
    residuals = (labels == np.arange(len(logs))[:, None]) / roots - roots

    # The labels' residuals are orthogonal to `roots`. Reflecting that onto the first axis leaves one fewer.
    shares = roots[1:] / (1 + roots[0])
    variances = (roots[0] * roots[1]) ** 2 if len(linear_predictors) == 1 else np.ones(len(labels))
    return slopes[1:] - shares[:, None] * slopes[0], residuals[1:] - shares * residuals[0], variances

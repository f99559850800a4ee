"""A fit's residuals in evenly spaced rows, in the order of each number, to show what its curves miss."""

import math
from collections.abc import Sequence
from functools import partial
from operator import add
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from oddsmith.base.arrays import Floats, Integers
from oddsmith.base.records import cached_property
from oddsmith.base.threads import in_threads
from oddsmith.engine.engine import Engine, LoadedRows
from oddsmith.family.family import Family
from oddsmith.formula.terms.interface import Distribution
from oddsmith.formula.terms.number import Number
from oddsmith.matrix.block import Block
from oddsmith.matrix.design import DesignMatrix
from oddsmith.solve.additive.grid import spaced_rows
from oddsmith.solve.additive.residuals import uncorrelated_residuals

_ROWS = 20_000
_MOST_MIXED = 0.05
_FEWEST_THREADED_ROWS = 5000


class Runs(NamedTuple):
    """The `rows` that have a number, in its order, and the `starts` among them of its distinct `values`."""

    rows: Integers
    starts: Integers
    values: Floats


class SampledResiduals(Struct, frozen=True, dict=True):
    """The weighted `scores` and their `variances`, as (sets of slopes, rows).

    Attributes:
        numbers: those whose curves are free. A monotone one's residuals show whatever it may not follow.
        runs: by the number's name.
        fits: a code that rows share if they have the same fit, as copies in a bootstrap sample do.
        step: how many training rows each of these stands for.
    """

    numbers: list[Number]
    runs: dict[str, Runs]
    fits: Integers
    weights: Floats
    scores: Floats
    variances: Floats
    deviance: float
    step: int

    @classmethod
    def of(cls, engine: Engine, family: Family, parameters: Floats) -> "SampledResiduals | None":
        """None if there is no such number."""
        numbers = [each for each in engine.design.encoding.numbers if each.has_free_curve]
        if not numbers:
            return None
        step = math.ceil(engine.rows / _ROWS)
        job = partial(_sampled, engine.design, family, parameters, numbers, step)
        parts = zip(*engine.reduce_loaded(job, add), strict=True)
        fitted, weights, losses, scores, variances, *columns = (
            np.concatenate(each, axis=-1) for each in parts
        )
        _, fits = np.unique(fitted.round(10), return_inverse=True)
        runs = in_threads(_runs, columns, len(columns) if len(fitted) >= _FEWEST_THREADED_ROWS else 1)
        by_name = dict(zip((number.name for number in numbers), runs, strict=True))
        return cls(numbers, by_name, fits, weights, scores, variances, 2 * float(losses.sum()), step)

    @cached_property
    def has_copies(self) -> bool:
        """Whether rows that have the same fit have the same label too. If not, they are merely alike."""
        is_shared = np.bincount(self.fits, self.weights) > 1.5
        sums, sizes = (
            np.bincount(self.fits, each)[is_shared] for each in (self.scores[0], np.abs(self.scores[0]))
        )
        return bool(sizes[np.abs(sums) < 0.999 * sizes].sum() <= _MOST_MIXED * sizes.sum())


def _sampled(
    design: DesignMatrix,
    family: Family,
    parameters: Floats,
    numbers: Sequence[Number],
    step: int,
    loaded: LoadedRows,
) -> list[list[Floats]]:
    """Of the spaced rows: fits, weights, weighted losses, scores and variances, and each number's values."""
    rows, weights = spaced_rows(loaded, step)
    if not len(rows):
        return []
    values = loaded.values.take(rows)
    block = Block(design.loader(values, slice(None))(), loaded.labels[rows], weights, values.offset)
    fitted = family.linear_predictors(block, parameters)
    losses = -family.own_log_probabilities(fitted, block.labels)
    scores, variances = uncorrelated_residuals(family, parameters, block)
    columns = [np.asarray(values.columns[number.name], float) for number in numbers]
    return [
        [np.atleast_2d(fitted)[0], weights, losses * weights, scores * weights, variances * weights, *columns]
    ]


def _runs(values: Floats) -> Runs:
    order = np.argsort(values)[: np.count_nonzero(~np.isnan(values))]
    ordered = values[order]
    starts = np.flatnonzero(np.diff(ordered, prepend=-np.inf))
    return Runs(order, starts, ordered[starts])


def distribution_of(engine: Engine, name: str, among: Floats | None = None) -> Distribution:
    """That of a number in all the training rows. To bound its size, it is of some values or else rounded."""
    return engine.reduce_loaded(partial(_distribution, name, among), Distribution.merged)


def _distribution(name: str, among: Floats | None, loaded: LoadedRows) -> Distribution:
    rows, weights = spaced_rows(loaded, 1)
    values = np.asarray(loaded.values.columns[name][rows], float)
    is_wanted = ~np.isnan(values) if among is None else np.isin(values, among)
    distribution = Distribution.of(values[is_wanted], weights[is_wanted])
    return distribution.rounded() if among is None else distribution

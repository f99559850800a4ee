"""Counts the training rows in each cell of a pair's map."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from oddsmith.base.arrays import Floats, Integers
from oddsmith.formula.smooth.axes import Places
from oddsmith.formula.term import Term
from oddsmith.matrix.block import Block
from oddsmith.model.fitted import FittedModel


def pair_rows(model: FittedModel, pairs: Sequence[Term]) -> dict[str, Floats]:
    """By each pair's name, (second axis, first axis): the rows that lie nearest to each cell.

    It takes one pass. A loaded model has no rows, and so no counts.
    """
    if not pairs or not model.has_rows:
        return {}
    engine = model.training("A pair's map").unchanged_rows().engine
    counts = engine.reduce(partial(_counts, pairs, model.setup.design.is_survey))
    return {pair.name: own for pair, own in zip(pairs, counts, strict=True)}


def _counts(pairs: Sequence[Term], is_survey: bool, block: Block) -> tuple[Floats, ...]:
    """A row counts at least once. Only a weight that is a frequency makes it count more."""
    weights = block.counts()
    rows = np.where(weights > 0, 1.0 if is_survey else np.maximum(weights, 1), 0)
    columns = block.values().columns
    tables = []
    for pair in pairs:
        across, up = (_nearest(axis.locate(columns[axis.variable.name])) for axis in pair.axes)
        width, height = (axis.width for axis in pair.axes)
        has_cell = (across >= 0) & (up >= 0)
        counts = np.bincount((up * width + across)[has_cell], rows[has_cell], width * height)
        tables.append(counts.reshape(height, width).astype(float))
    return tuple(tables)


def _nearest(places: Places) -> Integers:
    codes = places.codes.astype(np.intp)
    return codes if places.fractions is None else codes + (places.fractions > 0.5)

"""TRANSITIONAL: goes when decision has followed."""

# mypy: ignore-errors
from dataclasses import replace

import numpy as np
import polars as pl

from oddsmith.columns.outcome.order import read_labels
from oddsmith.prepare.labels import LabelCounts, SpeltLabels


class Spelt:
    @classmethod
    def of(cls, codes, values, weights):
        self = cls()
        self.own = LabelCounts.of(SpeltLabels("y", codes, values, None), weights).truncated()
        self.by_label = self.own.by_class
        return self


def settle_labels(pieces, outcome, **options):
    totals = {}
    for piece in pieces:
        for value, *sums in zip(piece.own.values, piece.own.rows, piece.own.counts.weights, strict=True):
            totals[value] = totals.get(value, 0) + np.array(sums, dtype=float)
    rows, weights = np.reshape(list(totals.values()), (-1, 2)).T
    dtype = outcome.values.dtype
    if not isinstance(dtype, pl.Enum) or not totals.keys() <= set(dtype.categories):
        dtype = None
    values = pl.Series(outcome.values.name, list(totals), dtype, strict=False)
    labels = read_labels(
        replace(outcome, values=values, repeats=rows), values.name, weights=weights, **options
    )
    return labels, dict(zip(totals, labels.codes.tolist(), strict=True))

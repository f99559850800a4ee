"""The labels of a table in pieces, settled from each piece's counts."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from oddsmith.base.arrays import Floats, Integers, Numbers
from oddsmith.data.dealing import Count
from oddsmith.data.label_order import read_labels
from oddsmith.data.labels import MAX_LABELS, Labels


class Spelt(NamedTuple):
    """A piece's distinct labels as they are spelt, with all their `rows`, and the rows that have `weight`."""

    values: Sequence[Any]
    rows: Numbers
    weight: Count

    @classmethod
    def of(cls, codes: Integers, values: Sequence[Any], weights: Floats | None) -> "Spelt":
        if len(values) > 10 * MAX_LABELS:  # They will be refused, and a few are enough to say why.
            values = values[: 10 * MAX_LABELS]
            codes = np.where(codes < len(values), codes, -1)
        weight = Count.of(codes, weights, len(values))
        return cls(
            values, weight.rows if weights is None else Count.of(codes, None, len(values)).rows, weight
        )

    def by_label(self, codes: Mapping[Any, int], label_count: int) -> Count:
        places = np.array([codes[value] + 1 for value in self.values], dtype=np.intp)
        rows, weights = (
            np.bincount(places, each, label_count + 1)[1:] for each in (self.weight.rows, self.weight.weights)
        )
        return Count(rows.astype(np.int64), weights, self.weight.whole)


def settle_labels(pieces: Sequence[Spelt], head: pl.Series, **options: Any) -> tuple[Labels, dict[Any, int]]:
    """The labels, and the code of each spelling. `head` starts their column; `options` are `read_labels`'."""
    totals: dict[Any, Floats] = {}
    for piece in pieces:
        for value, *sums in zip(piece.values, piece.rows, piece.weight.weights, strict=True):
            totals[value] = totals.get(value, 0) + np.array(sums, dtype=float)
    rows, weights = np.reshape(list(totals.values()), (-1, 2)).T
    values = pl.Series(head.name, list(totals), head.dtype if head.dtype == pl.Enum else None, strict=False)
    # The commonest spelling names a label, so a value with more rows is repeated more often.
    repeats = np.unique(rows, return_inverse=True)[1] + 1
    firsts, spread = np.cumsum(repeats) - repeats, np.zeros(repeats.sum())
    spread[firsts] = weights
    labels = read_labels(
        values.gather(np.arange(len(rows)).repeat(repeats)), head.name, weights=spread, **options
    )
    return labels, dict(zip(totals, labels.codes[firsts].tolist(), strict=True))

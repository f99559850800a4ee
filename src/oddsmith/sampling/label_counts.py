"""The labels of a table in pieces, settled from each piece's counts."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from oddsmith.base.arrays import Floats, Integers, Numbers
from oddsmith.columns.outcome.labels import MAX_LABELS, Labels, Outcome
from oddsmith.columns.outcome.order import read_labels
from oddsmith.sampling.assign_splits import Count


class Spelt(NamedTuple):
    """A piece's distinct labels as they are spelt, with all their `rows`, and the rows that have `weight`."""

    values: Sequence[Any]
    rows: Numbers
    weight: Count

    @classmethod
    def of(cls, codes: Integers, values: Sequence[Any], weights: Floats | None) -> "Spelt":
        if len(values) > 10 * MAX_LABELS:  # They are shares or will be refused, and a few show which.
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


def settle_labels(
    pieces: Sequence[Spelt], head: Outcome | pl.Series, is_weighted: bool = True, **options: Any
) -> tuple[Labels, dict[Any, int]]:
    """The labels, and the code of each spelling. `head` starts their column; `options` are `read_labels`'."""
    outcome = head if isinstance(head, Outcome) else Outcome(head)
    totals: dict[Any, Floats] = {}
    for piece in pieces:
        for value, *sums in zip(piece.values, piece.rows, piece.weight.weights, strict=True):
            totals[value] = totals.get(value, 0) + np.array(sums, dtype=float)
    rows, weights = np.reshape(list(totals.values()), (-1, 2)).T
    dtype = outcome.values.dtype
    if not isinstance(dtype, pl.Enum) or not totals.keys() <= set(dtype.categories):
        dtype = None  # The pieces declare no one order.
    values = pl.Series(outcome.values.name, list(totals), dtype, strict=False)
    summary = replace(outcome, values=values, repeats=rows)
    labels = read_labels(summary, values.name, weights=weights if is_weighted else None, **options)
    return labels, {} if labels.are_shares else dict(zip(totals, labels.codes.tolist(), strict=True))

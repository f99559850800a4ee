"""A model's table of decisions as a matrix to show, cut down to the commonest labels if there are many."""

from collections.abc import Callable

import numpy as np
import polars as pl

from oddsmith.base.arrays import Numbers
from oddsmith.base.words import amount
from oddsmith.columns.levels import value_name
from oddsmith.present.numerals import LONGEST_NAME, shortened_apart
from oddsmith.present.sections import LabelMatrix
from oddsmith.present.wording import cut_to

MOST_IN_A_MATRIX = 30


def commonest_labels(cells: Numbers, most: int) -> list[int]:
    """The places of the labels with most rows, in the labels' order. `cells` are (actual, decided)."""
    return sorted(np.argsort(-cells.sum(axis=1), kind="stable")[:most].tolist())


def commonest_remark(count: int, most: int) -> str:
    """A sentence that says that only the commonest of so many labels are shown, or "" if all are."""
    return cut_to(most, count, "label", "commonest")


def confusion_matrix(
    table: pl.DataFrame, most: int, longest: int = LONGEST_NAME, cell: Callable[[float], str] = amount
) -> LabelMatrix:
    """One split's rows of `Model.confusion`, for `most` labels, with names of `longest` characters."""
    decisions = table["predicted"].unique(maintain_order=True)
    names = shortened_apart(list(map(value_name, decisions)), longest)
    counts = table["count"].to_numpy().astype(float).reshape(-1, len(names))
    totals = counts.sum(axis=1, keepdims=True)
    shares = counts / np.where(totals > 0, totals, 1)
    if len(counts) > most:
        kept = commonest_labels(counts, most)
        names = [names[place] for place in kept]
        shares = shares[np.ix_(kept, kept)]
        counts = counts[np.ix_(kept, kept)]
    return LabelMatrix(names, [list(map(cell, row)) for row in counts.tolist()], shares.tolist())

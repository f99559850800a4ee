"""Coarse counts of a column or of the score: all that a model file keeps of their distribution."""

from typing import Annotated, Self

import numpy as np
from msgspec import Meta, Struct

from oddsmith.base.arrays import Floats, Integers, Numbers
from oddsmith.columns.levels import MISSING, UNSEEN
from oddsmith.columns.round_numbers import roundest

FEWEST_ROWS = 5
MOST_LEVELS = 30
# The tenths, and finer steps in the tails, where a shift is seen first.
_QUANTILES = (0.01, 0.04, *(np.arange(1, 10) / 10), 0.96, 0.99)

_Count = Annotated[int, Meta(ge=0, le=2**62)]


class Histogram(Struct, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """A number's cells are its bins, and then its gaps. A factor's are its commonest levels, and then its
    other levels, new ones, and gaps.

    Attributes:
        name: The variable's, or that of a matrix's column.
        edges: For a number, where each bin but the first starts.
        levels: For a factor, the codes of the levels that have a cell.
        counts: Each is zero, or at least five.
        effects: The mean of the column's terms in each cell, on the scale of the link.
        size: How many independent rows the counts are worth.
        correlation: That of two rows in one cluster.
    """

    name: str
    edges: tuple[float, ...] = ()
    levels: tuple[_Count, ...] | None = None
    counts: tuple[_Count, ...] = ()
    effects: tuple[float, ...] = ()
    size: Annotated[float, Meta(ge=0)] = 0
    correlation: Annotated[float, Meta(ge=0, le=1)] = 0

    @classmethod
    def of_numbers(cls, name: str, values: Floats, rows: Numbers) -> Self:
        """Empty bins at round numbers near the quantiles. `rows` are those that each value stands for."""
        is_known = ~np.isnan(values)
        distinct, places = np.unique(values[is_known], return_inverse=True)
        reached = np.cumsum(np.bincount(places, rows[is_known]))
        if len(distinct) < 2:
            return cls(name=name)
        lasts = np.unique(
            reached.searchsorted(np.multiply(_QUANTILES, reached[-1])).clip(max=len(distinct) - 2)
        )
        # An edge may move a quarter of the way to the next, in search of a round number.
        room = np.diff(distinct[lasts], append=distinct[-1]) / 4
        edges: list[float] = []
        counted = 0.0
        for last, reach in zip(lasts, room, strict=True):
            highest = max(distinct[last + 1], distinct[last] + reach)
            edge = roundest(float(distinct[last]), float(highest))
            below = reached[distinct.searchsorted(edge) - 1]
            if min(below - counted, reached[-1] - below) >= FEWEST_ROWS:
                edges.append(edge)
                counted = below
        return cls(name=name, edges=tuple(edges))

    @classmethod
    def of_levels(cls, name: str, codes: Integers, rows: Numbers, fewest: int = FEWEST_ROWS) -> Self:
        """Empty cells for the commonest levels, of those that have the `fewest` rows or more."""
        totals = np.bincount(codes[codes >= 0], rows[codes >= 0])
        commonest = np.argsort(-totals, kind="stable")[:MOST_LEVELS]
        return cls(name=name, levels=tuple(sorted(commonest[totals[commonest] >= fewest].tolist())))

    @property
    def cell_count(self) -> int:
        """The number of cells."""
        return len(self.edges) + 2 if self.levels is None else len(self.levels) + 3

    @property
    def shares(self) -> Floats:
        """Each cell's share of the rows."""
        return np.asarray(np.divide(self.counts, sum(self.counts)))

    def cells(self, values: Numbers) -> Integers:
        """The cell of each number, or of each level's code."""
        last = self.cell_count - 1
        if self.levels is None:
            # For so few edges, comparing with each is several times as fast as a search.
            cells = np.isnan(values) * np.uint8(last)
            for edge in self.edges:
                cells += values >= edge
            return np.asarray(cells)
        by_code = np.full(max(*self.levels, values.max(initial=0), 0) + 3, len(self.levels))
        by_code[list(self.levels)] = np.arange(len(self.levels))
        by_code[UNSEEN] = last - 1
        by_code[MISSING] = last
        return by_code[values]

    def in_sets(self, counts: Floats) -> Floats:
        """The counts that are compared: a number's rows below each edge and its gaps, or a factor's cells.

        Rare and new levels go together, since more rows of the same kind would bring some new ones.
        """
        if self.levels is not None:
            uncommon = counts[..., -3:-2] + counts[..., -2:-1]
            return np.concatenate([counts[..., :-3], uncommon, counts[..., -1:]], axis=-1)
        return np.concatenate([counts[..., :-2].cumsum(axis=-1), counts[..., -1:]], axis=-1)

    def is_sound(self) -> bool:
        """Whether its parts match. A model file may have been edited."""
        return (
            len(self.counts) == self.cell_count < 256
            and len(self.effects) in (0, self.cell_count)
            and sum(self.counts) > 0
            and bool((np.diff(self.edges) > 0).all())
        )


class Baseline(Struct, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """The training rows' `columns`, and the log-odds of held-out rows if there are any.

    `cluster_size` is that of the average row's cluster. With a `prevalence`, the rows were reweighted to have
    that share of events. With `rows_are_clusters`, each row of counts is one draw of the predictors.
    """

    columns: tuple[Histogram, ...] = ()
    score: Histogram | None = None
    cluster_size: Annotated[float, Meta(ge=1)] = 1
    prevalence: Annotated[float, Meta(gt=0, lt=1)] | None = None
    rows_are_clusters: bool = False

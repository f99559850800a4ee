"""The columns of curves, shrunk factors and pairs, of which a row fills only one, two or four.

A row is held as its place in each term's table. X'WX is then a set of cross-tabulations, one for every two
terms (Li and Wood, 2020), and each is small enough to stay in the cache while the rows go by.
"""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache, partial
from itertools import chain
from types import ModuleType
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from oddsmith.base.arrays import Floats, Integers
from oddsmith.base.records import cached_property
from oddsmith.base.threads import in_threads
from oddsmith.formula.encoding import Encoding, Slot
from oddsmith.formula.smooth.axes import Axis, KnotAxis, Places, corners
from oddsmith.formula.smooth.curve import Smooth
from oddsmith.formula.values import Values, split_into_blocks
from oddsmith.matrix.parts import CompressedRows, slot_rows

# So many rows of a strip stay in a core's own cache while it is crossed with all the others.
_CACHED_ROWS = 2**14
_FEWEST_THREADED_ROWS = 4096


def _loops() -> ModuleType:
    """Imported late, since starting the compiler takes longer than a small fit."""
    from oddsmith.matrix import coded_loops

    return coded_loops


class Strip(NamedTuple):
    """A number in each row, which is shared between two columns. A pair of curves has two strips.

    Attributes:
        column: What the codes count from.
        codes: Each row's first column.
        step: How much further on its second column is.
        fractions: The second column's share. None means that there is no second column.
        scales: The number that is shared. None means ones.
    """

    column: int
    codes: Integers
    step: int
    fractions: Floats | None
    scales: Floats | None

    def slots(self) -> list[Slot]:
        """Its numbers, column by column."""
        if self.fractions is None:
            return [Slot(self.column, self.codes, self.scales)]
        scales = 1.0 if self.scales is None else self.scales
        return [
            Slot(self.column, self.codes, scales * (1 - self.fractions)),
            Slot(self.column + self.step, self.codes, scales * self.fractions),
        ]


class CodedColumns(Struct, frozen=True, dict=True):
    """The part C of a block that holds the coded terms.

    Attributes:
        terms: The strips of each.
        tables: Those of each penalised term, by its axes, with columns that count from the term's first.
    """

    terms: list[list[Strip]]
    tables: Mapping[tuple[Axis, ...], list[Strip]]

    @classmethod
    def of(
        cls, encoding: Encoding, values: Values, plain_slots: Sequence[Slot], earlier: object = None
    ) -> "CodedColumns":
        """The encoding's penalised terms in these rows, and the slots of its plain factors.

        If the `earlier` columns of the same rows are coded too, the terms that they have are shared.
        """
        known = earlier.tables if isinstance(earlier, CodedColumns) else {}

        @cache  # Pairs that have a side in common share its fractions.
        def locate(axis: Axis) -> Places:
            column = values.columns[axis.variable.name]
            return axis.locate(column, _among_knots) if isinstance(axis, KnotAxis) else axis.locate(column)

        terms = [[_strip(slot)] for slot in plain_slots]
        tables = {}
        for term in encoding.terms:
            if term.axes:
                strips = known.get(term.axes) or _table_strips(term.axes, list(map(locate, term.axes)))
                tables[term.axes] = strips
                terms.append([each._replace(column=term.columns.start + each.column) for each in strips])
        return cls(terms, tables)

    @property
    def strips(self) -> Iterator[Strip]:
        """Those of all the terms."""
        return chain.from_iterable(self.terms)

    @cached_property
    def _reaches(self) -> list[slice]:
        """For each strip, the run of columns that its rows touch."""
        ends = (each.column + int(each.codes.max(initial=0)) + each.step + 1 for each in self.strips)
        return [slice(strip.column, end) for strip, end in zip(self.strips, ends, strict=True)]

    @property
    def compressed(self) -> CompressedRows:
        """The same numbers as a sparse matrix, for the rarer products. It is made anew each time."""
        slots = [slot for strip in self.strips for slot in strip.slots()]
        return slot_rows(slots, len(self.terms[0][0].codes))

    def add_times(self, vectors: Floats, result: Floats) -> None:
        """Add C v to a row of `result`, for each of the vectors v."""
        add_times = _loops().add_times
        for vector, totals in zip(vectors, result, strict=True):
            for strip, columns in zip(self.strips, self._reaches, strict=True):
                if vector[columns].any():  # One term's effect needs none of the others' rows.
                    add_times(*strip, vector, totals)

    def add_transposed_times(self, vectors: Floats, result: Floats) -> None:
        """Add C'v to a row of `result`, for each of the vectors v."""
        add_transposed_times = _loops().add_transposed_times
        for vector, totals in zip(vectors, result, strict=True):
            for strip in self.strips:
                add_transposed_times(*strip, vector, totals)

    def gram(self, weights: Floats, width: int) -> Floats:
        """C'WC, among zeros for the block's other columns.

        Each term adds to its own rows of the result, so a lone block can share its terms among threads.
        """
        result = np.zeros((width, width))
        cross = partial(self._cross_with_earlier, weights, result)
        most_threads = len(self.terms) if len(weights) >= _FEWEST_THREADED_ROWS else 1
        list(in_threads(cross, range(len(self.terms))[::-1], most_threads))
        _loops().add_transpose(result)
        return result

    def _cross_with_earlier(self, weights: Floats, half: Floats, place: int) -> None:
        """Add a term's products with the earlier terms, and half of those with itself."""
        loops = _loops()
        cells = half.reshape(-1)
        earlier = list(chain.from_iterable(self.terms[:place]))
        for rows, _ in split_into_blocks(None, len(weights), _CACHED_ROWS):
            count = rows.stop - rows.start
            starts = np.empty(count, np.uint64)
            shares = np.empty((2, count))
            for done, strip in enumerate(self.terms[place]):
                loops.weigh(*strip, rows.start, weights, len(half), starts, shares)
                below = None if strip.fractions is None else strip.step * len(half)
                for other in (*earlier, *self.terms[place][:done]):
                    loops.add_cross(starts, shares, below, *other, rows.start, cells)
                shares /= 2
                loops.add_cross(starts, shares, below, *strip, rows.start, cells)


def _among_knots(curve: Smooth, values: Floats) -> tuple[Integers, Floats]:
    """`Smooth.locate` in one compiled pass."""
    if curve.width == 1:
        return curve.locate(values)
    pieces = np.empty(len(values), np.int32)
    fractions = np.empty(len(values))
    _loops().locate(
        np.array(curve.knots), np.ascontiguousarray(curve.positions(values), float), pieces, fractions
    )
    return pieces, fractions


def _table_strips(axes: Sequence[Axis], places: list[Places]) -> list[Strip]:
    """The first axis that has fractions runs along the strips. A second one gives two strips their scales."""
    cells, _ = corners(axes, [Places(each.codes, None) for each in places])
    sides = zip((1, axes[0].width), axes, places, strict=False)
    # A lone knot has no neighbour, and compiled loops don't check their bounds.
    curved = [(stride, each) for stride, axis, (_, each) in sides if each is not None and axis.width > 1]
    step, fractions = curved[0] if curved else (0, None)
    strip = _strip(Slot(0, cells, None), step, fractions)
    if len(curved) < 2:
        return [strip]
    stride, across = curved[1]
    return [strip._replace(scales=1 - across), strip._replace(column=stride, scales=across)]


def _strip(slot: Slot, step: int = 0, fractions: Floats | None = None) -> Strip:
    """A row that fills no column gets a zero in the first."""
    codes = slot.shifts
    assert codes is not None
    scales = None if slot.values is None else np.array(slot.values, float)
    if codes.min(initial=0) < 0:
        scales = (codes >= 0) * (1.0 if scales is None else scales)
        codes = np.maximum(codes, 0)
    return Strip(slot.column, codes.astype(np.uint32), step, fractions, scales)

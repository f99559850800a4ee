"""The average training row, against which contributions, reasons and shapes are measured."""

from collections.abc import Iterator
from functools import partial, reduce
from itertools import chain
from typing import Self

import numpy as np
from msgspec import Struct

from oddsmith.base.arrays import Floats
from oddsmith.engine.engine import Engine
from oddsmith.formula.encoding import Encoding, Slot, Term
from oddsmith.formula.term import SmoothTerm
from oddsmith.formula.values import Values
from oddsmith.inference.equations import Equations
from oddsmith.matrix.block import Block

_LARGEST = 1e300


class TermMeans(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """One term's weighted means over the training rows. These names are fields of the model file.

    The columns of an interaction or a pair aren't kept one by one: a column may hold a single row, whose
    values its mean would give away.

    Attributes:
        margins: For each of its variables, the mean of each of that variable's columns.
        products: If it has several variables, the mean of its columns times each equation's coefficients.
    """

    margins: tuple[tuple[float, ...], ...]
    products: tuple[float, ...] = ()


class AverageRow(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """The means of each of an encoding's `terms`, and of its `offset`."""

    terms: tuple[TermMeans, ...]
    offset: float = 0.0

    @classmethod
    def of(cls, engine: Engine, equations: Equations) -> Self:
        """From one pass over the training rows."""
        terms = equations.encoding.terms
        crossed = [term for term in terms if len(term.variables) > 1]
        sides = [margin(term, (place,)) for term in crossed for place in range(len(term.variables))]
        sums = engine.reduce(partial(_sums, equations.encoding, sides))
        columns, offset, *side_means = (each / engine.totals.sum() for each in sums)
        columns += engine.design.centres
        if equations.covariance is None:  # Most of a wide lasso's means would be of no use.
            columns[~equations.coefficients.any(axis=0)] = 0
        for _, members in equations.encoding.groups:
            columns[members] = _shortened(columns[members], equations.encoding.spans[members])

        margins = iter(side_means)
        found = []
        for term in terms:
            if len(term.variables) == 1:
                found.append(TermMeans((_plain(columns[term.columns]),)))
            else:
                products = equations.coefficients[:, term.columns] @ columns[term.columns]
                found.append(
                    TermMeans(tuple(_plain(next(margins)) for _ in term.variables), _plain(products))
                )
        return cls(tuple(found), float(offset))

    def columns(self) -> Floats:
        """The design matrix's row, about zero, with each variable's columns at their means."""
        products = (reduce(np.kron, map(np.array, term.margins[::-1])) for term in self.terms)
        return np.concatenate([[1.0], *products])

    def effects(self, equations: Equations) -> Floats:
        """(equations, effects): the training mean of each effect's part, about the equations' centres."""
        encoding = equations.encoding
        starts = [0, *(effect.columns.start for effect in encoding.effects)]
        parts = equations.coefficients * (self.columns() - equations.centres)
        means: Floats = np.add.reduceat(parts, starts, axis=1)
        for term, own in zip(encoding.terms, self.terms, strict=True):
            if own.products:
                at_centres = equations.coefficients[:, term.columns] @ equations.centres[term.columns]
                means[:, starts.index(term.columns.start)] = own.products - at_centres
        return means[:, 1:]

    def is_sound(self, equations: Equations) -> bool:
        """Whether a fit of these equations could have produced it. A model file may have been edited."""
        equation_count = len(equations.coefficients)
        shapes = [(tuple(map(len, term.margins)), len(term.products)) for term in self.terms]
        expected = [
            (term.widths, equation_count * (len(term.widths) > 1)) for term in equations.encoding.terms
        ]
        numbers = chain([self.offset], *(chain(*term.margins, term.products) for term in self.terms))
        return shapes == expected and all(abs(number) <= _LARGEST for number in numbers)


def margin(term: Term, places: tuple[int, ...]) -> Term:
    """The product of some of a term's variables, coded as they are there. Its columns count from 1."""
    if term.axes and places:
        return SmoothTerm.of(tuple(term.axes[place] for place in places), start=1)
    variables = tuple(term.variables[place] for place in places)
    every_level = tuple(term.every_level[place] for place in places)
    widths = tuple(term.widths[place] for place in places)
    return Term(variables, every_level, widths, slice(1, 1 + int(np.prod(widths))))


def own_slots(encoding: Encoding, term: Term, values: Values) -> Iterator[Slot]:
    """The slots of one term, without the work on other terms' variables."""
    own = {variable.name: values.columns[variable.name] for variable in term.variables}
    return encoding.slots(Values(values.count, own), [term])


def _sums(encoding: Encoding, sides: list[Term], block: Block) -> tuple[Floats, ...]:
    """The weighted sums of the centred columns, of the offset, and of each side's columns."""
    weights = block.counts()
    offset = np.zeros(()) if block.offset is None else weights @ block.offset
    sums = [block.matrix.transposed_times(weights[None])[0], offset]
    if sides:
        values = block.values()
        sums += [_side_sums(encoding, side, values, weights) for side in sides]
    return tuple(sums)


def _side_sums(encoding: Encoding, side: Term, values: Values, weights: Floats) -> Floats:
    sums = np.zeros(side.columns.stop)
    for slot in own_slots(encoding, side, values):
        columns, numbers = slot.entries()
        sums += np.bincount(np.broadcast_to(columns, len(weights)), weights * numbers, len(sums))
    return sums[1:]


def _shortened(means: Floats, spans: Floats) -> list[float]:
    """To ten digits of each span. A group may have thousands of members, and more digits take room."""
    digits = 10 - np.ceil(np.log10(np.where(spans > 0, spans, 1))).astype(int)
    return list(map(round, means.tolist(), digits.tolist()))


def _plain(numbers: Floats) -> tuple[float, ...]:
    return tuple(numbers.tolist())

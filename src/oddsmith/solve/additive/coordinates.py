"""Coordinates in which every penalty is diagonal.

A term has one penalty of full rank, and perhaps a second. One change of basis turns the first into the
identity and makes the second diagonal, with the term's smoothest shapes apart from its roughest. A penalty is
then a vector, and so is their sum at any strengths.

A pair's basis is the Kronecker product of one for each side. It is applied a side at a time.
"""

import math
from collections.abc import Sequence
from functools import reduce

import numpy as np
from msgspec import Struct

from oddsmith.base.arrays import Flags, Floats, Integers
from oddsmith.base.records import cached_property, replace
from oddsmith.base.threads import in_threads
from oddsmith.family.family import Family
from oddsmith.formula.encoding import Term
from oddsmith.formula.smooth.axes import KnotAxis
from oddsmith.formula.smooth.penalties import side_penalties

# An eigenvalue under this share of the largest is zero but for rounding.
_ROUNDING = 1e-13
_FEWEST_THREADED_CELLS = 2**18


class Kronecker(Struct, frozen=True):
    """A product of square `factors`, of which the last varies fastest. A number is an identity's size."""

    factors: tuple[Floats | int, ...]

    @property
    def is_identity(self) -> bool:
        """Whether it changes nothing."""
        return all(isinstance(factor, int) for factor in self.factors)

    @property
    def transposed(self) -> "Kronecker":
        """That of each factor."""
        return Kronecker(tuple(each if isinstance(each, int) else each.T for each in self.factors))

    def times(self, values: Floats, axis: int = 0) -> Floats:
        """The product with a vector, or with each of a matrix's columns (axis 0) or rows (axis 1)."""
        shape = values.shape
        before = math.prod(shape[:axis])
        after = math.prod(shape[axis:])
        for factor in self.factors:
            size = factor if isinstance(factor, int) else len(factor)
            after //= size
            if not isinstance(factor, int):
                lines = values.reshape(before, size, after)
                values = lines[:, :, 0] @ factor.T if after == 1 else factor @ lines
            before *= size
        return values.reshape(shape)


class TermCoordinates(Struct, frozen=True):
    """One penalised term, in all the equations that have slopes.

    Attributes:
        places: of its parameters, and equally of its coordinates.
        basis: takes its coordinates to its parameters.
        inverse: takes them back.
        diagonals: (penalties, coordinates).
    """

    term: Term
    places: slice | Integers
    basis: Kronecker
    inverse: Kronecker
    diagonals: Floats

    @classmethod
    def of(cls, term: Term, family: Family) -> "TermCoordinates":
        """A multinomial model's equations share each strength, under a prior that treats all labels alike."""
        sides = side_penalties(term.axes)[::-1]
        if len(family.slope_layout) > 1:
            sides.insert(0, (family.equation_precision(),))
        bases, inverses, diagonals = zip(*(_diagonalised(*each) for each in sides), strict=True)
        places = _places(term, family)
        return cls(term, places, Kronecker(bases), Kronecker(inverses), reduce(np.kron, diagonals))

    @property
    def block(self) -> tuple[slice | Integers, ...]:
        """Its rows and columns, in a matrix over all the parameters."""
        return (self.places,) * 2 if isinstance(self.places, slice) else np.ix_(self.places, self.places)

    def penalty(self, strengths: Floats) -> Floats:
        """The sum of its penalties, as a matrix over its parameters."""
        back = self.inverse.transposed
        return back.times(back.times(np.diag(strengths @ self.diagonals)), axis=1)


def _places(term: Term, family: Family) -> slice | Integers:
    places = family.slope_layout[:, term.columns]
    return slice(places[0, 0], places[0, -1] + 1) if len(places) == 1 else places.ravel()


def _diagonalised(first: Floats, second: Floats | None = None) -> tuple[Floats | int, Floats | int, Floats]:
    """The basis, its inverse, and the diagonals."""
    if second is None and np.count_nonzero(first) == len(first):
        return len(first), len(first), first.diagonal()[None].copy()
    eigenvalues, vectors = np.linalg.eigh(first)
    basis = vectors / np.sqrt(eigenvalues)
    diagonals = [np.ones(len(first))]
    if second is not None:
        eigenvalues, vectors = np.linalg.eigh(basis.T @ second @ basis)
        basis = basis @ vectors
        diagonals.append(np.where(eigenvalues > _ROUNDING * eigenvalues[-1], eigenvalues, 0.0))
    return basis, basis.T @ first, np.array(diagonals)


class Coordinates(Struct, frozen=True, dict=True):
    """Those of a model with `size` parameters, which are T times them. Plain terms keep their own."""

    terms: tuple[TermCoordinates, ...]
    size: int

    @classmethod
    def of(cls, terms: Sequence[Term], family: Family, earlier: "Coordinates | None" = None) -> "Coordinates":
        """For those of the terms that have penalties. Any that an `earlier` model had keep their basis."""
        known = {own.term.axes: own for own in earlier.terms} if earlier else {}
        found = [
            replace(known[term.axes], term=term, places=_places(term, family))
            if term.axes in known
            else TermCoordinates.of(term, family)
            for term in terms
            if term.axes
        ]
        return cls(tuple(found), family.size)

    @cached_property
    def diagonals(self) -> Floats:
        """(penalties, coordinates), term by term."""
        diagonals = np.zeros((len(self.owners), self.size))
        for place, term in enumerate(self.terms):
            diagonals[np.ix_(self.owners == place, np.arange(self.size)[term.places])] = term.diagonals
        return diagonals

    @cached_property
    def owners(self) -> Integers:
        """The place of each penalty's term."""
        return np.repeat(np.arange(len(self.terms)), [len(term.diagonals) for term in self.terms])

    @cached_property
    def apart(self) -> Flags:
        """The coordinates of the widest term whose block of the Hessian is diagonal: no row is in two."""
        result = np.zeros(self.size, dtype=bool)
        in_one_equation = (own for own in self.terms if isinstance(own.places, slice))
        of_levels = [
            own for own in in_one_equation if not any(isinstance(each, KnotAxis) for each in own.term.axes)
        ]
        if of_levels:
            result[max(of_levels, key=lambda own: own.term.width).places] = True
        return result

    def to_parameters(self, coordinates: Floats, axis: int = 0) -> Floats:
        """T times a vector, or along an axis of a matrix."""
        return self._times([term.basis for term in self.terms], coordinates, axis)

    def of_parameters(self, parameters: Floats) -> Floats:
        """The reverse."""
        return self._times([term.inverse for term in self.terms], parameters)

    def of_gradient(self, gradient: Floats) -> Floats:
        """T' times a gradient, or each column of a matrix."""
        return self._times(self._transposed_bases, gradient)

    def of_hessian(self, hessian: Floats) -> Floats:
        """T'HT."""
        half = self.of_gradient(hessian)
        return self._times(self._transposed_bases, half, axis=1, out=half)

    @cached_property
    def _transposed_bases(self) -> list[Kronecker]:
        return [term.basis.transposed for term in self.terms]

    def _times(
        self, matrices: Sequence[Kronecker], values: Floats, axis: int = 0, out: Floats | None = None
    ) -> Floats:
        result = values.copy() if out is None else out

        def transform(place: int) -> None:
            if not matrices[place].is_identity:
                own = (slice(None),) * axis + (self.terms[place].places,)
                result[own] = matrices[place].times(values[own], axis)

        most_threads = len(self.terms) if values.size >= _FEWEST_THREADED_CELLS else 1
        list(in_threads(transform, range(len(self.terms)), most_threads))
        return result

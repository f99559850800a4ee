"""Coordinates in which every penalty is diagonal.

A term has one penalty of full rank, and perhaps a second. One change of basis turns the first into the
identity and makes the second diagonal, with the term's smoothest shapes apart from its roughest. A penalty is
then a vector, and so is their sum at any strengths.
"""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct

from oddsmith.base.arrays import Floats, Integers
from oddsmith.base.records import cached_property, replace
from oddsmith.base.threads import in_threads
from oddsmith.family.family import Family
from oddsmith.formula.encoding import Term

# An eigenvalue under this share of the largest is zero but for rounding.
_ROUNDING = 1e-13
_FEWEST_THREADED_CELLS = 2**18


class TermCoordinates(Struct, frozen=True):
    """One penalised term, in all the equations that have slopes.

    Attributes:
        places: of its parameters, and equally of its coordinates.
        basis: takes its coordinates to its parameters. None if they are the same.
        inverse: takes them back.
        diagonals: (penalties, coordinates).
    """

    term: Term
    places: slice | Integers
    basis: Floats | None
    inverse: Floats | None
    diagonals: Floats

    @classmethod
    def of(cls, term: Term, family: Family) -> "TermCoordinates":
        """A multinomial model's equations share each strength, under a prior that treats all labels alike."""
        own = _places(term, family)
        equations = len(family.slope_layout)
        first, *others = term.penalties
        if equations == 1:
            if not others and np.count_nonzero(first) == len(first):
                return cls(term, own, None, None, first.diagonal()[None])
            return cls(term, own, *_diagonalised(first, others))
        basis, inverse, diagonals = _diagonalised(first, others)
        between, back, _ = _diagonalised(family.equation_precision(), [])
        diagonals = np.tile(diagonals, equations)
        return cls(term, own, np.kron(between, basis), np.kron(back, inverse), diagonals)

    @property
    def block(self) -> tuple[slice | Integers, ...]:
        """Its rows and columns, in a matrix over all the parameters."""
        return (self.places,) * 2 if isinstance(self.places, slice) else np.ix_(self.places, self.places)

    def penalty(self, strengths: Floats) -> Floats:
        """The sum of its penalties, as a matrix over its parameters."""
        diagonal = strengths @ self.diagonals
        if self.inverse is None:
            return np.diag(diagonal)
        root = np.sqrt(diagonal)[:, None] * self.inverse
        return np.asarray(root.T @ root)


def _places(term: Term, family: Family) -> slice | Integers:
    places = family.slope_layout[:, term.columns]
    return slice(places[0, 0], places[0, -1] + 1) if len(places) == 1 else places.ravel()


def _diagonalised(first: Floats, others: Sequence[Floats]) -> tuple[Floats, Floats, Floats]:
    """The basis, its inverse, and the diagonals."""
    eigenvalues, vectors = np.linalg.eigh(first)
    basis = vectors / np.sqrt(eigenvalues)
    diagonals = [np.ones(len(first))]
    if others:
        (second,) = others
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

    def to_parameters(self, coordinates: Floats) -> Floats:
        """T times a vector, or each column of a matrix."""
        return self._times([term.basis for term in self.terms], coordinates)

    def of_parameters(self, parameters: Floats) -> Floats:
        """The reverse."""
        return self._times([term.inverse for term in self.terms], parameters)

    def of_gradient(self, gradient: Floats) -> Floats:
        """T' times a gradient, or each column of a matrix."""
        return self._times([None if term.basis is None else term.basis.T for term in self.terms], gradient)

    def of_hessian(self, hessian: Floats) -> Floats:
        """T'HT."""
        result = self.of_gradient(hessian)

        def transform(term: TermCoordinates) -> None:
            if term.basis is not None:
                result[:, term.places] = result[:, term.places] @ term.basis

        list(in_threads(transform, self.terms, self._most_threads(result)))
        return result

    def _times(self, matrices: Sequence[Floats | None], values: Floats) -> Floats:
        result = values.copy()

        def transform(place: int) -> None:
            if (matrix := matrices[place]) is not None:
                own = self.terms[place].places
                result[own] = matrix @ values[own]

        list(in_threads(transform, range(len(self.terms)), self._most_threads(values)))
        return result

    def _most_threads(self, values: Floats) -> int:
        return len(self.terms) if values.size >= _FEWEST_THREADED_CELLS else 1

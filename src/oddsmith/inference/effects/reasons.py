"""The columns that push a row furthest towards the event, against the average training row.

A column's push is its Shapley value on the linear predictor: what is gained by moving it from the average to
the row's value, averaged over the orders in which the columns could be moved. For a term of one column that
is the centred contribution. A term of several is linear in each variable's columns, so putting some at their
means leaves a smaller term in the others, and a push is a weighted sum of those. It doesn't depend on
reference levels, or on where a number has its zero.
"""

import math
from collections import defaultdict
from collections.abc import Iterator
from itertools import combinations
from typing import NamedTuple

import numpy as np
import polars as pl
from msgspec import Struct

from oddsmith.base.arrays import Flags, Floats, Integers, slices
from oddsmith.base.records import cached_property
from oddsmith.base.threads import in_threads
from oddsmith.base.words import listed
from oddsmith.columns.matrices import is_sparse
from oddsmith.formula.encoding import Term
from oddsmith.formula.expressions import distinct_columns
from oddsmith.formula.values import Values
from oddsmith.inference.effects.average_row import AverageRow, TermMeans, margin, own_slots
from oddsmith.inference.equations import Equations, group_sums

MOST_REASONS = 50
# A smaller push moves the odds by under 0.1%. A penalty leaves such traces of the terms that it removes.
_LEAST_PUSH = 1e-3
# Each column loses this much against the one before it, so that every engine breaks a tie alike.
_TIE_STEP = 1e-11
_BLOCK_CELLS = 2**17


class Part(NamedTuple):
    """A term with its `coefficients`, and the multiple of it that goes into each push, by name.

    If it `is_whole`, it is one of the model's own terms, and its columns count from the model's centres.
    """

    term: Term
    coefficients: Floats
    weights: dict[str, float]
    is_whole: bool = False


class Members(NamedTuple):
    """The columns of a matrix that have a slope, by their `places` in it. Each is a reason of its own."""

    term: Term
    places: Integers
    names: list[str]


class Reasons(Struct, frozen=True, dict=True):
    """Finds each row's first `count` reasons under a model of one equation. Exports follow its parts."""

    equations: Equations
    average: AverageRow
    count: int

    @property
    def column_names(self) -> list[str]:
        """Those of the results."""
        return [f"reason_{rank}" for rank in range(1, self.count + 1)]

    @cached_property
    def parts(self) -> list[Part]:
        """Those of every term but a matrix. The parts that are constant are among the `constants`."""
        return [part for part in self._every_part if part.term.variables]

    @cached_property
    def _every_part(self) -> list[Part]:
        (coefficients,) = self.equations.coefficients
        return [
            part
            for term, means in zip(self.equations.encoding.terms, self.average.terms, strict=True)
            if not _is_matrix(term) and coefficients[term.columns].any()
            for part in _shapley_parts(term, coefficients, means)
        ]

    @cached_property
    def members(self) -> Members | None:
        """Those of the matrix, if the model was fitted to one."""
        term = next(filter(_is_matrix, self.equations.encoding.terms), None)
        if term is None:
            return None
        places = np.flatnonzero(self.equations.coefficients[0, term.columns])
        names = term.column_names()
        return Members(term, places, [names[place] for place in places])

    @cached_property
    def offset_name(self) -> str | None:
        """The reason that an offset counts towards, if it varies."""
        offset = self.equations.encoding.offset
        columns = [] if offset is None else [column.name for column in distinct_columns(offset)]
        return listed(columns) if columns else None

    @cached_property
    def constants(self) -> dict[str, float]:
        """What each push has besides its varying parts, by name. A tie goes to the earlier name."""
        constants: dict[str, float] = defaultdict(float)
        if (members := self.members) is not None:
            at_means = self.equations.coefficients[0] * self.average.columns()
            constants.update(zip(members.names, -at_means[members.term.columns][members.places], strict=True))
        for part in self._every_part:
            columns = part.term.columns
            at_centres = float(part.coefficients[columns] @ self.centres(part)[columns])
            for name, weight in part.weights.items():
                constants[name] += weight * (at_centres if part.term.variables else part.coefficients[1])
        if self.offset_name is not None:
            constants[self.offset_name] -= self.average.offset
        for random_term in self.equations.encoding.random_terms:
            constants[random_term.grouping.name] += 0.0  # The average group has no effect.
        return {
            name: float(constant - _LEAST_PUSH - place * _TIE_STEP)
            for place, (name, constant) in enumerate(constants.items())
        }

    def centres(self, part: Part) -> Floats:
        """What a part's columns count from. Like its coefficients, they start with the intercept's."""
        return self.equations.centres if part.is_whole else np.zeros_like(part.coefficients)

    @np.errstate(invalid="ignore", over="ignore")
    def pushes(self, values: Values) -> Floats:
        """(names, rows), in the order of the `constants`."""
        equations = self.equations
        places = self._places
        pushes = np.repeat(self._constant_column, values.count, axis=1)
        if (members := self.members) is not None:
            matrix = values.columns[members.term.name][:, members.places]
            slopes = equations.coefficients[0, members.term.columns][members.places]
            pushes[: len(slopes)] += ((matrix.toarray() if is_sparse(matrix) else matrix) * slopes).T
        for part in self.parts:
            value = self._value(part, values)
            for name, weight in part.weights.items():
                pushes[places[name]] += weight * value
        if self.offset_name is not None:
            pushes[places[self.offset_name]] += values.offset
        for effects in () if equations.random is None else equations.random.terms:
            pushes[places[effects.term.grouping.name]] += effects.shifts(values)
        return pushes

    def table(self, values: Values, unscored: Flags) -> pl.DataFrame:
        """Each row's reasons, the strongest first. Null follows the last column that pushes it up."""
        names = pl.Series([*self.constants, None], dtype=pl.String)
        found = np.full((self.count, values.count), len(self.constants), np.uint32)

        def fill(rows: slice) -> None:
            pushes = np.ascontiguousarray(self.pushes(values.take(rows)).T)
            starts = np.arange(len(pushes)) * pushes.shape[1]
            for places in found[: pushes.shape[1], rows]:
                best = pushes.argmax(axis=1)
                cells = starts + best
                places[:] = np.where(pushes.take(cells) > 0, best, len(self.constants))
                pushes.put(cells, 0)

        list(in_threads(fill, slices(values.count, max(_BLOCK_CELLS // len(names), 1))))
        found[:, unscored] = len(self.constants)
        return pl.DataFrame(dict(zip(self.column_names, map(names.gather, found), strict=True)))

    @cached_property
    def _places(self) -> dict[str, int]:
        return {name: place for place, name in enumerate(self.constants)}

    @cached_property
    def _constant_column(self) -> Floats:
        return np.array(list(self.constants.values()), dtype=float)[:, None]

    def _value(self, part: Part, values: Values) -> Floats:
        """The part's centred columns times its coefficients."""
        centres = self.centres(part)
        if part.term.group is not None:
            own = part.term.columns
            sums = group_sums(values.columns[part.term.name], part.coefficients[None, own], centres[own])
            return sums.ravel()
        total = np.zeros(values.count)
        for slot in own_slots(self.equations.encoding, part.term, values):
            columns, numbers = slot.entries()
            if slot.shifts is None:
                numbers = numbers - centres[columns]
            total += part.coefficients.take(columns) * numbers
        return total


def _is_matrix(term: Term) -> bool:
    return term.group is not None and term.group.members_are_terms


def _shapley_parts(term: Term, coefficients: Floats, means: TermMeans) -> Iterator[Part]:
    """The term with each set of its variables as in the row, and the others at their means."""
    size = len(term.variables)
    names = [listed(variable.source_columns) or variable.name for variable in term.variables]
    for count in range(size, -1, -1):
        for kept in combinations(range(size), count):
            weights: dict[str, float] = defaultdict(float)
            for place, name in enumerate(names):
                # The share of the orders that reach this set by moving the variable, or leave it that way.
                sign, others = (1, count - 1) if place in kept else (-1, count)
                weights[name] += sign / (size * math.comb(size - 1, others))
            if count == size:
                yield Part(term, coefficients, dict(weights), is_whole=True)
                continue
            table = coefficients[term.columns].reshape(term.widths, order="F")
            for place in reversed(range(size)):
                if place not in kept:
                    table = np.tensordot(table, means.margins[place], (place, 0))
            yield Part(margin(term, kept), np.append(0.0, table.ravel(order="F")), dict(weights))

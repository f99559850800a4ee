"""Estimability: which rows and contrasts the training rows determine.

Where columns are aliased, some weighted sum of the columns is zero in every training row. Any multiple of
those weights could be added to the coefficients without changing the fit. So a linear predictor, or a
difference of two, has one value only if that sum is zero for it too.
"""

from collections import defaultdict
from functools import reduce
from typing import Any

import numpy as np
from msgspec import Struct

from oddsmith.base.arrays import Flags, Floats, Integers
from oddsmith.base.records import cached_property
from oddsmith.formula.encoding import Encoding, Term
from oddsmith.formula.terms.interface import Variable

# How far a number may be off, as a share of its training range: one that was worked out from other columns
# and then rounded, and one that must be the very value that its level had in training.
_ROUNDED = 0.02
_SAME = 1e-5
# The noise in a dependency's weights, and in adding up its terms, as shares of those terms.
_WEIGHT_NOISE = 1e-7
_SUM_NOISE = 1e-14
_CONTRAST_NOISE = 1e-6
# How many random mixtures stand for many dependencies.
_MIXTURES = 2


class Dependency(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """In every training row, these columns times these weights add up to zero. Column 0 is the intercept.

    A `lone` one is the indicator of a level that had a single row, which is treated as if it had none.
    """

    columns: tuple[int, ...]
    weights: tuple[float, ...]
    lone: bool = False

    @classmethod
    def about_zero(cls, columns: Integers, weights: Floats, centres: Floats) -> "Dependency":
        """From the weights of centred columns."""
        varying = columns > 0
        shifts = weights[varying] * centres[columns[varying]]
        constant = float(weights[~varying].sum() - shifts.sum())
        entries = dict(zip(columns[varying].tolist(), weights[varying].tolist(), strict=True))
        if abs(constant) > _SUM_NOISE * np.abs(shifts).sum():
            entries = {0: constant} | entries
        return cls(tuple(entries), tuple(entries.values()))


class Check(Struct, frozen=True):
    """A row passes if its columns times `weights` add up to within `tolerance` of zero.

    `names` are the variables that take part, with a group's members by their own names. A `lone` check is
    made of lone dependencies.
    """

    names: tuple[str, ...]
    weights: Floats
    tolerance: float
    lone: bool


class Estimability(Struct, frozen=True, dict=True):
    """Tells which rows and contrasts lie in the row space of the training rows' design matrix.

    Columns that are not `kept` were aliased. A constant one may have no dependency.
    """

    encoding: Encoding
    kept: Flags
    dependencies: tuple[Dependency, ...]

    @cached_property
    def checks(self) -> tuple[Check, ...]:
        """What a row must pass to be scored, with those about the fewest variables first."""
        checks: list[Check] = []
        exact: dict[tuple[tuple[str, ...], bool], list[tuple[Dependency, float]]] = defaultdict(list)
        for dependency in self.dependencies:
            if self._is_about_a_constant(dependency):
                continue
            names = self._names(dependency)
            if self._allows_rounding(dependency):
                checks.append(self._check(names, dependency, self._tolerance(dependency, _ROUNDED)))
            else:
                exact[names, dependency.lone].append((dependency, self._tolerance(dependency, _SAME)))
        for (names, _), alike in exact.items():
            checks += self._mixed(names, alike)
        return tuple(sorted(checks, key=lambda check: (len(check.names), check.lone)))

    @cached_property
    def check_weights(self) -> Floats:
        """(checks, columns): the weights of all the checks."""
        return np.array([check.weights for check in self.checks])

    @cached_property
    def check_tolerances(self) -> Floats:
        """The tolerance of each check."""
        return np.array([check.tolerance for check in self.checks])

    @cached_property
    def checked_terms(self) -> list[Term]:
        """The only terms that the checks need."""
        return [term for term in self.encoding.terms if self.check_weights[:, term.columns].any()]

    def _check(self, names: tuple[str, ...], dependency: Dependency, tolerance: float) -> Check:
        weights = np.zeros(self.encoding.width)
        weights[list(dependency.columns)] = dependency.weights
        return Check(names, weights, tolerance, dependency.lone)

    def _mixed(self, names: tuple[str, ...], alike: list[tuple[Dependency, float]]) -> list[Check]:
        """Nested factors have hundreds of dependencies, and two random mixtures of them do as well.

        As in Freivalds's test, a row that breaks any passes both only by a chance of under 1e-10.
        """
        if len(alike) <= _MIXTURES:
            return [self._check(names, dependency, tolerance) for dependency, tolerance in alike]
        least = min(tolerance for _, tolerance in alike)
        shares = np.random.default_rng(0).uniform(1, 2, (len(alike), _MIXTURES, 1))
        mixtures = np.zeros((_MIXTURES, self.encoding.width))
        for share, (dependency, tolerance) in zip(shares, alike, strict=True):
            mixtures[:, list(dependency.columns)] += share * (least / tolerance) * dependency.weights
        return [Check(names, mixture, 2 * least, alike[0][0].lone) for mixture in mixtures]

    def estimable(self, columns: Integers, numbers: Floats) -> Flags:
        """Whether training determines each row's sum of `numbers` times the coefficients of `columns`.

        A variable with no coefficient, such as a copy of another, follows the rest unless the contrast
        itself moves it. So the original keeps its odds ratio.
        """
        columns, numbers = np.broadcast_arrays(columns, numbers)
        if self.kept[1:].all() and not self.dependencies:
            return np.ones(len(numbers), dtype=bool)
        from scipy.sparse import csr_array

        rows = np.indices(numbers.shape)[0]
        contrasts = csr_array(
            (numbers.ravel(), (rows.ravel(), columns.ravel())), (len(numbers), self.encoding.width)
        )
        unexplained = ~self.kept
        unexplained[[column for each in self.dependencies for column in each.columns]] = False
        faults = abs(contrasts) @ unexplained.astype(float)
        if self.dependencies:
            weights = self._by_dependency([np.array(each.weights) for each in self.dependencies])
            binding = self._by_dependency([self._binding(each).astype(float) for each in self.dependencies])
            broken = abs(contrasts @ weights) > _CONTRAST_NOISE * (abs(contrasts) @ abs(weights))
            faults += broken.multiply(abs(contrasts) @ binding).sum(axis=1)
        determined: Flags = faults == 0
        return determined

    def _by_dependency(self, entries: list[Floats]) -> Any:
        """A sparse (columns, dependencies) matrix, from an entry for each column of each dependency."""
        from scipy.sparse import csc_array

        columns = np.concatenate([each.columns for each in self.dependencies])
        starts = np.cumsum([0, *(len(each.columns) for each in self.dependencies)])
        return csc_array((np.concatenate(entries), columns, starts), (len(self.kept), len(entries)))

    def _binding(self, dependency: Dependency) -> Flags:
        """The columns that a contrast must move for this dependency to bind it."""
        columns = np.array(dependency.columns)
        aliased = ~self.kept[columns]
        follows = all(
            (len(term.variables) == 1 and not term.has_factor)
            or any(variable.name not in self._with_coefficients for variable in term.variables)
            for term in self.terms_of(columns[aliased])
        )
        if follows and aliased.any():
            return np.asarray(aliased)
        return np.ones(len(columns), dtype=bool)

    @cached_property
    def _with_coefficients(self) -> set[str]:
        terms = self.terms_of(np.flatnonzero(self.kept))
        return {variable.name for term in terms for variable in term.variables}

    @cached_property
    def _term_starts(self) -> Integers:
        return np.array([term.columns.start for term in self.encoding.terms])

    def terms_of(self, columns: Integers | tuple[int, ...]) -> list[Term]:
        """The terms that these columns of the design matrix belong to."""
        places = np.unique(self._term_starts.searchsorted(columns, side="right"))
        return [self.encoding.terms[place - 1] for place in places if place]

    def _names(self, dependency: Dependency) -> tuple[str, ...]:
        """The variables that take part, in the formula's order, with a group's members by their own names."""
        terms = [term for term in self.terms_of(dependency.columns) if term.group is None]
        used = {variable.name for term in terms for variable in term.variables}
        members = [
            self.encoding.column_names[column]
            for _, span in self.encoding.groups
            for column in dependency.columns
            if span.start <= column < span.stop
        ]
        return (*(each.name for each in self.encoding.variables if each.name in used), *members)

    def _is_about_a_constant(self, dependency: Dependency) -> bool:
        """A number that never varied has no effect in the model, whatever value it takes later."""
        terms = self.terms_of(dependency.columns)
        if np.count_nonzero(dependency.columns) == 1 and len(terms[0].variables) == 1:
            return not terms[0].has_factor
        return any(
            number.low == number.high and number.name not in self._with_coefficients
            for term in terms
            for number in term.numbers
        )

    def _allows_rounding(self, dependency: Dependency) -> bool:
        """A total may be rounded. A level that had one value of a number has no slope, however near."""
        terms = self.terms_of(dependency.columns)
        numbers = {each.name for term in terms for each in term.variables if each not in term.factors}
        if len(numbers) != 1:
            return len(numbers) > 1
        return not any(term.factors and term.numbers for term in terms)

    def _tolerance(self, dependency: Dependency, share: float) -> float:
        """Each number may be off by this share of its range, and their errors add in quadrature."""
        columns = np.array(dependency.columns)
        ranges, sizes = np.abs(dependency.weights) * self._extents[:, columns]
        squares = 0.0
        for term in self.terms_of(columns):
            if term.only_factors:
                continue
            own = ranges[(columns >= term.columns.start) & (columns < term.columns.stop)]
            # A row falls in only one level's column.
            squares += own.max() ** 2 if term.has_factor else own @ own
        return float(share * np.sqrt(squares) + _WEIGHT_NOISE * ranges.max() + _SUM_NOISE * sizes.sum())

    @cached_property
    def _extents(self) -> Floats:
        """(2, columns): about how widely each column ranged in training, and its largest size."""
        extents = np.ones((2, self.encoding.width))
        for term in self.encoding.terms:
            parts = list(map(_variable_extents, term.variables, term.every_level))[::-1]
            extents[:, term.columns] = [reduce(np.kron, each) for each in zip(*parts, strict=True)]
        return extents


def _variable_extents(variable: Variable, every_level: bool) -> tuple[Floats, Floats]:
    low, high = variable.column_ranges(every_level).T
    return high - low, np.maximum(-low, high)

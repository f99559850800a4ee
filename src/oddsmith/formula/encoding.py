"""The frozen map from a model's variables to the columns of its design matrix. Column 0 is the intercept."""

import math
from collections.abc import Iterator, Sequence
from itertools import chain, compress
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from oddsmith.base.arrays import Floats, Integers
from oddsmith.base.errors import LimitError
from oddsmith.base.records import cached_property, replace
from oddsmith.formula.bins.points import PointScale
from oddsmith.formula.bins.variables import BinnedVariable
from oddsmith.formula.expressions import Column, Expression, distinct_columns
from oddsmith.formula.groupings import NEW, Grouping
from oddsmith.formula.new_rows.formats import StoredColumn
from oddsmith.formula.smooth.pairs import PAIR_KNOTS, PAIR_LEVELS, Pair, Side, can_pair, main_axis
from oddsmith.formula.smooth.repeats import Repeats
from oddsmith.formula.term import BinnedTerm, SmoothTerm
from oddsmith.formula.term import Slot as Slot
from oddsmith.formula.term import Term as Term
from oddsmith.formula.terms.factor import Factor
from oddsmith.formula.terms.group import Group
from oddsmith.formula.terms.interface import Variable
from oddsmith.formula.terms.number import Number
from oddsmith.formula.values import Values

MOST_COLUMNS = 5_000_000


class Effect(NamedTuple):
    """What one row of an effects table tests: a term, or one column of a matrix."""

    name: str
    variables: frozenset[str]
    columns: slice


class RandomTerm(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True, dict=True):
    """`(1 + x | g)`: each group has effects of its own, which multiply the columns Z of the formula `1 + x`.

    The fields after `grouping` are that formula's, as in an `Encoding`. All are saved in the model file.
    """

    grouping: Grouping
    variables: tuple[Number | Factor, ...] = ()
    terms: tuple[tuple[str, ...], ...] = ()
    intercept: bool = True

    @cached_property
    def encoding(self) -> "Encoding":
        """The slopes' own. Its column 0 is the intercept's, whether or not the term has one."""
        return Encoding(self.variables, self.terms, self.intercept)

    @property
    def name(self) -> str:
        """Such as `(1 + week | patient)`."""
        slopes = [str(int(self.intercept)), *(":".join(names) for names in self.terms)]
        return f"({' + '.join(slopes)} | {self.grouping.name})"

    @property
    def is_intercept(self) -> bool:
        """Whether it is a random intercept and no more."""
        return not self.terms

    @property
    def column_names(self) -> list[str]:
        """The name of each of a group's effects."""
        return self.encoding.column_names[not self.intercept :]

    @property
    def width(self) -> int:
        """The number of effects that each group has."""
        return self.encoding.width - (not self.intercept)

    def codes(self, values: Values) -> Integers:
        """Each row's group, or NEW. Made-up rows belong to none."""
        codes = values.columns.get(self.grouping.key)
        return np.full(values.count, NEW) if codes is None else codes

    def columns(self, values: Values) -> Floats:
        """Z, as (effects, rows). Unlike the design matrix it isn't centred. Complex values stay complex."""
        slots = list(self.encoding.slots(values))
        dtype = np.result_type(float, *(slot.values for slot in slots if slot.values is not None))
        columns = np.zeros((self.encoding.width, values.count), dtype)
        for slot in slots:
            places, numbers = slot.entries()
            columns[places, np.arange(values.count)] = numbers
        columns[0] = 1.0
        return columns[not self.intercept :]

    def is_sound(self) -> bool:
        """Whether a fit could have produced it. A model file may have been edited."""
        names = [variable.name for variable in self.variables]
        return (
            self.grouping.is_sound()
            and all(variable.is_sound() for variable in self.variables)
            and sorted(names) == sorted(set(chain.from_iterable(self.terms)))
            and all(term and len(set(term)) == len(term) for term in self.terms)
            and (self.intercept or bool(self.terms))
        )


class Encoding(Struct, frozen=True, dict=True):
    """A model's variables and terms.

    Attributes:
        variables: In the order of their first appearance in the formula.
        term_names: The names of each term's variables.
        intercept: Whether column 0 has a coefficient.
        offset: What is added to the linear predictor without a coefficient.
        inner_columns: The columns that are read inside arithmetic, as age is in log(age). A file of
            format 1 has none.
        random_terms: Those of a mixed model. They have no columns in the design matrix.
        strata: The columns that name a conditional model's matched sets.
        pairs: Their terms come after those of `term_names`.
        most_pairs: How many pairs the fit may search for.
        repeats: The numbers whose repeated values the fit gave effects. Their terms come last.
        points: The scale of a scorecard, whose terms' columns hold whole points.
    """

    variables: tuple[Variable, ...]
    term_names: tuple[tuple[str, ...], ...]
    intercept: bool = True
    offset: Expression | None = None
    inner_columns: tuple[Number, ...] = ()
    random_terms: tuple[RandomTerm, ...] = ()
    strata: tuple[str, ...] = ()
    pairs: tuple[Pair, ...] = ()
    most_pairs: int = 0
    points: PointScale | None = None
    repeats: tuple[Repeats, ...] = ()

    # Variables.

    @cached_property
    def _by_name(self) -> dict[str, Variable]:
        return {variable.name: variable for variable in self.variables}

    def variable(self, name: str) -> Variable | None:
        """The variable of this name, if there is one."""
        return self._by_name.get(name)

    @cached_property
    def numbers(self) -> list[Number]:
        """The variables that are numbers."""
        return [variable for variable in self.variables if isinstance(variable, Number)]

    @cached_property
    def factors(self) -> list[Factor]:
        """The variables that are factors."""
        return [variable for variable in self.variables if isinstance(variable, Factor)]

    @cached_property
    def binned(self) -> list[BinnedVariable]:
        """The variables inside `bins()`."""
        return [variable for variable in self.variables if isinstance(variable, BinnedVariable)]

    @property
    def given_bins(self) -> list[BinnedVariable]:
        """Those of them whose bins were settled beforehand."""
        return [variable for variable in self.binned if variable.binning.given]

    @property
    def searched_bins(self) -> list[BinnedVariable]:
        """Those whose bins are chosen by looking at the labels."""
        return [variable for variable in self.binned if not variable.binning.given]

    def with_variables(self, changed: Sequence[Variable]) -> "Encoding":
        """With these in place of the variables of the same names. Rows have the same `Values` as before."""
        return replace(
            self, variables=tuple((self._by_name | {each.name: each for each in changed}).values())
        )

    @cached_property
    def groups(self) -> list[tuple[Group, slice]]:
        """The variables that are groups, each with its columns."""
        return [(term.group, term.columns) for term in self.terms if term.group is not None]

    @property
    def matrix(self) -> Group | None:
        """The group whose members are terms of their own, if the model was fitted to a matrix."""
        return next((group for group, _ in self.groups if group.members_are_terms), None)

    @cached_property
    def slope_variables(self) -> list[Variable]:
        """The variables that have a random slope, and are in no fixed term."""
        by_name = {variable.name: variable for term in self.random_terms for variable in term.variables}
        return [variable for name, variable in by_name.items() if name not in self._by_name]

    @cached_property
    def all_numbers(self) -> list[Number]:
        """The `numbers`, and those among the `slope_variables`."""
        return self.numbers + [variable for variable in self.slope_variables if isinstance(variable, Number)]

    @cached_property
    def groupings(self) -> list[Grouping]:
        """The distinct groupings of the random terms."""
        return list({term.grouping.key: term.grouping for term in self.random_terms}.values())

    @cached_property
    def required_columns(self) -> list[str]:
        """The columns that a table must have to be scored."""
        names = [name for each in (*self.variables, *self.slope_variables) for name in each.source_columns]
        if self.offset is not None:
            names += [column.name for column in distinct_columns(self.offset)]
        return list(dict.fromkeys(names))

    @cached_property
    def group_columns(self) -> list[str]:
        """The further columns that name a row's groups. Without them, its groups are new."""
        names = dict.fromkeys(name for grouping in self.groupings for name in grouping.columns)
        return [name for name in names if name not in self.required_columns]

    @cached_property
    def source_columns(self) -> list[str]:
        """All the columns that scoring reads."""
        return self.required_columns + self.group_columns

    def stored_column(self, column: Column) -> StoredColumn:
        """What the model knows of a column of numbers or dates, by which it reads new values."""
        return StoredColumn(column, [*self.all_numbers, *self.inner_columns])

    # Terms.

    @cached_property
    def terms(self) -> tuple[Term, ...]:
        """The terms with their columns. Factors are coded by R's rules."""
        factors = {factor.name for factor in self.factors}
        terms: list[Term] = []
        start = 1
        # Without an intercept, the first factor keeps every level and so stands in for it.
        has_constant = self.intercept
        for index, names in enumerate(self.term_names):
            if (axis := main_axis(self._by_name[names[0]])) is not None:
                terms.append(SmoothTerm.of((axis,), start))
                start += axis.width
                continue
            if isinstance(first := self._by_name[names[0]], BinnedVariable):
                terms.append(BinnedTerm.of(first, start))
                start += terms[-1].width
                continue
            every_level = []
            for name in names:
                is_factor = name in factors
                every_level.append(is_factor and not (has_constant and self._has_margin(index, name)))
                has_constant = has_constant or is_factor
            variables = tuple(self._by_name[name] for name in names)
            widths = tuple(
                variable.column_count(every) for variable, every in zip(variables, every_level, strict=True)
            )
            stop = start + math.prod(widths)
            terms.append(Term(variables, tuple(every_level), widths, slice(start, stop)))
            if stop > MOST_COLUMNS:
                raise LimitError(
                    f"With {terms[-1].name} the model has {stop:,} columns, "
                    f"and the limit is {MOST_COLUMNS:,}. Merge rare levels, or leave that term out."
                )
            start = stop
        for pair in self.pairs:
            terms.append(SmoothTerm.of(pair.axes(self._by_name), start, pair.searched))
            start += terms[-1].width
        for repeats in self.repeats:
            terms.append(
                SmoothTerm.of((repeats.axis(self._by_name[repeats.variable]),), start, searched=True)
            )
            start += terms[-1].width
        return tuple(terms)

    @property
    def is_additive(self) -> bool:
        """Whether any term has penalties of its own."""
        return any(term.axes for term in self.terms)

    @property
    def pair_candidates(self) -> list[Variable]:
        """The variables among which `pairs()` searches: those inside `s()`, unless they are monotone."""
        return [variable for variable in self.variables if can_pair(variable)]

    def with_pairs(
        self,
        names: Sequence[tuple[str, str]],
        knots: int = PAIR_KNOTS,
        levels: int = PAIR_LEVELS,
        searched: bool = True,
    ) -> "Encoding":
        """With further terms, for the pairs of variables that have these names.

        A side has at most so many `knots` or `levels`. Rows have the same `Values` as before.
        """
        sides = [[Side.of(self._by_name[name], knots, levels) for name in pair] for pair in names]
        return replace(self, pairs=(*self.pairs, *(Pair(first, second, searched) for first, second in sides)))

    def without_searched_terms(self) -> "Encoding":
        """As it was before the fit's searches. Its columns are the first of this one's."""
        return replace(self, pairs=tuple(pair for pair in self.pairs if not pair.searched), repeats=())

    def _has_margin(self, index: int, factor: str) -> bool:
        """R's rule: a factor loses its reference level if an earlier term covers the rest of this one."""
        rest = set(self.term_names[index]) - {factor}
        return not rest or any(rest.issubset(earlier) for earlier in self.term_names[:index])

    @cached_property
    def effects(self) -> list[Effect]:
        """The terms, with each column of a matrix as a term of its own."""
        effects = []
        for term in self.terms:
            if term.group is not None and term.group.members_are_terms:
                for column, name in enumerate(term.column_names(), term.columns.start):
                    effects.append(Effect(name, frozenset([name]), slice(column, column + 1)))
            else:
                names = frozenset(variable.name for variable in term.variables)
                effects.append(Effect(term.name, names, term.columns))
        return effects

    def effects_of(self, columns: Sequence[int] | Integers) -> list[str]:
        """The names of the effects that hold these columns. Listing all of a wide matrix's would be slow."""
        is_asked = np.zeros(self.width, dtype=bool)
        is_asked[np.asarray(columns, dtype=np.intp)] = True
        names: list[str] = []
        for term in self.terms:
            if term.group is not None and term.group.members_are_terms:
                names += compress(self.column_names[term.columns], is_asked[term.columns])
            elif is_asked[term.columns].any():
                names.append(term.name)
        return names

    # Columns.

    @cached_property
    def width(self) -> int:
        """The number of columns, with the intercept's."""
        return self.terms[-1].columns.stop if self.terms else 1

    @cached_property
    def column_names(self) -> list[str]:
        """The name of each column."""
        return ["Intercept", *chain.from_iterable(term.column_names() for term in self.terms)]

    @property
    def penalised_column_names(self) -> list[str]:
        """Those of the s() terms' columns."""
        return [name for term in self.terms if term.axes for name in term.column_names()]

    @cached_property
    def spans(self) -> Floats:
        """About how far each column can lie from its centre. Zero marks a constant."""
        spans = np.ones(self.width)
        for term in self.terms:
            spans[term.columns] = term.column_spans(is_centred=self.intercept)
        return spans

    def slots(self, values: Values, terms: Sequence[Term] | None = None) -> Iterator[Slot]:
        """The slots of all the terms, or of those given. Groups have none: their values are their columns."""
        number_columns = {
            number.name: number.columns(values.columns[number.name])
            for number in self.numbers
            if number.name in values.columns and not number.is_penalised
        }
        for term in self.terms if terms is None else terms:
            if term.group is None:
                yield from term.slots(values, number_columns)

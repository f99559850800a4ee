"""The sums over one block of rows that make a marginal effect, for a column that any terms may read.

An effect is a sum over rows, and so is its gradient in the parameters, which gives its standard error. Arrays
for labels have a place for each of the family's `reported_labels`.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from msgspec import Struct

from oddsmith.base.arrays import Floats
from oddsmith.base.records import cached_property
from oddsmith.formula.encoding import Term
from oddsmith.formula.expressions import Column, evaluate
from oddsmith.formula.terms.number import Number
from oddsmith.formula.values import Values
from oddsmith.inference.effects.calculus import derivative
from oddsmith.inference.effects.inputs import Input
from oddsmith.inference.equations import Equations
from oddsmith.matrix.source_block import SourceBlock

# A step this small along the imaginary axis gives a derivative to the last bit, through any curve or product.
_COMPLEX_STEP = 1e-100

# Part of the design matrix. Each entry is a column and a number, for every row or as one for all.
Entries = list[tuple[Any, Any]]


class EffectSums(Struct, frozen=True):
    """The sums for some effects.

    Attributes:
        totals: (effects, labels).
        gradients: (effects, labels, parameters). Without a covariance, the last axis is empty.
        weights: for each effect, that of the rows that were summed.
        undetermined: for each effect, above zero if the training rows don't determine it.
    """

    totals: Floats
    gradients: Floats
    weights: Floats
    undetermined: Floats

    def __add__(self, other: "EffectSums") -> "EffectSums":
        return EffectSums(
            totals=self.totals + other.totals,
            gradients=self.gradients + other.gradients,
            weights=self.weights + other.weights,
            undetermined=self.undetermined + other.undetermined,
        )

    @classmethod
    def stacked(cls, parts: Sequence["EffectSums"]) -> "EffectSums":
        """The effects of all the parts, one after another."""
        return cls(
            totals=np.concatenate([part.totals for part in parts]),
            gradients=np.concatenate([part.gradients for part in parts]),
            weights=np.concatenate([part.weights for part in parts]),
            undetermined=np.concatenate([part.undetermined for part in parts]),
        )


class LabelProbabilities(Struct, frozen=True):
    """`values` is (labels, rows). `derivatives` in the linear predictors are (labels, equations, rows)."""

    values: Floats
    derivatives: Floats


class DesignPart(Struct, frozen=True):
    """All that reads one column: some of the design matrix, and perhaps the offset."""

    entries: Entries
    offset: Any = 0.0


class ScoredBlock(Struct, frozen=True, dict=True):
    """A block of training rows, with equations about the same centres as its matrix."""

    equations: Equations
    source: SourceBlock

    @cached_property
    def counts(self) -> Floats:
        """Each row's weight."""
        return self.source.block.counts()

    @property
    def needs_gradients(self) -> bool:
        """Whether there will be standard errors."""
        return self.equations.covariance is not None

    @cached_property
    def linear_predictors(self) -> Floats:
        """Those of the rows as they are."""
        equations = self.equations
        fitted = equations.family.linear_predictors(self.source.block, equations.parameters)
        return fitted + equations.correction

    @cached_property
    def fitted(self) -> LabelProbabilities:
        """The probabilities of the rows as they are."""
        return self.probabilities(self.linear_predictors)

    def probabilities(self, linear_predictors: Floats) -> LabelProbabilities:
        """By the chain rule, the derivative of P is P times that of log P."""
        family = self.equations.family
        values = self.equations.probabilities(linear_predictors)[family.reported_labels]
        of_logs = [family.label_gradients(linear_predictors, label) for label in family.reported_labels]
        return LabelProbabilities(values, values[:, None] * of_logs)

    def second_derivatives(self, moves: Floats) -> Floats:
        """(labels, equations, rows): how the fitted derivatives change as the linear predictors move."""
        return np.asarray((self._hessians * moves).sum(axis=2))

    @cached_property
    def _hessians(self) -> Floats:
        """(labels, equations, equations, rows): the second derivatives of the fitted probabilities."""
        family = self.equations.family
        fitted = self.fitted
        hessians = []
        for place, label in enumerate(family.reported_labels):
            gradients = family.label_gradients(self.linear_predictors, label)
            curvatures = family.label_curvatures(self.linear_predictors, label)
            hessians.append(
                fitted.derivatives[place, :, None] * gradients - fitted.values[place] * curvatures
            )
        return np.array(hessians)

    def entries(self, terms: Sequence[Term], changed: dict[str, Any]) -> Entries:
        """The columns of some terms, once some of their variables have `changed` values."""
        values = self.source.values
        columns = {each.name: values.columns[each.name] for term in terms for each in term.variables}
        slots = self.equations.encoding.slots(Values(values.count, columns | changed), terms)
        return [slot.entries() for slot in slots]

    def times(self, entries: Entries) -> Floats:
        """(equations, rows): what these entries add to the linear predictors."""
        total = np.zeros_like(self.linear_predictors)
        for columns, numbers in entries:
            total += self.equations.coefficients[:, np.atleast_1d(columns)] * numbers
        return total

    def sums_by_column(self, values: Floats) -> Floats:
        """The weighted sum of each design column times `values`: from (..., rows) to (..., columns)."""
        weighted = (values * self.counts).reshape(-1, len(self.counts))
        return self.source.block.matrix.transposed_times(weighted).reshape(*values.shape[:-1], -1)

    def sums_over_entries(self, values: Floats, entries: Entries) -> Floats:
        """The same for a matrix that has only these entries."""
        weighted = (values * self.counts).reshape(-1, len(self.counts))
        sums = np.zeros((len(weighted), self.equations.encoding.width))
        for own_sums, own in zip(sums, weighted, strict=True):
            for columns, numbers in entries:
                own_sums += np.bincount(np.broadcast_to(columns, len(own)), own * numbers, len(own_sums))
        return sums.reshape(*values.shape[:-1], -1)

    def by_parameter(self, by_column: Floats) -> Floats:
        """From gradients in the coefficients, (..., equations, columns), to (..., parameters)."""
        family = self.equations.family
        gradients = np.zeros((*by_column.shape[:-2], family.size))
        for equation, parameters in enumerate(family.layout):
            gradients[..., parameters] += by_column[..., equation, :]
        return gradients

    def empty_gradients(self, effects: int) -> Floats:
        """Zeros for the gradients of so many effects."""
        family = self.equations.family
        return np.zeros((effects, len(family.reported_labels), family.size if self.needs_gradients else 0))

    def undetermined(self, entries: Entries) -> int:
        """The number of rows in which training doesn't determine this change of the linear predictors."""
        if self.equations.kept.all():
            return 0
        columns = np.column_stack([np.broadcast_to(column, len(self.counts)) for column, _ in entries])
        numbers = np.column_stack([np.broadcast_to(number, len(self.counts)) for _, number in entries])
        return int(np.count_nonzero(~self.equations.estimable(columns, np.nan_to_num(numbers))))


def column_part(moved: Input, block: ScoredBlock, value: float | None) -> DesignPart:
    """All that reads a column, when every row has this value of it, or with None its own."""
    values = None if value is None else np.full(len(block.counts), value)

    def numbers(column: Column) -> Floats:
        if values is None or column != moved.column:
            return block.source.numbers(column)
        return moved.as_numbers(values)

    changed = {}
    if values is not None:
        changed = {number.name: evaluate(number.expression, numbers) for number in moved.numbers}
        if moved.factor is not None:
            changed[moved.name] = values
    entries = block.entries(moved.terms, changed)
    if moved.member is not None:
        entries.append((moved.member.column, numbers(moved.column or Column(moved.name))))
    if moved.offset is None:
        return DesignPart(entries)
    return DesignPart(entries, evaluate(moved.offset, numbers))


def comparison_part(
    comparison: Number, terms: Sequence[Term], block: ScoredBlock, value: float | None
) -> DesignPart:
    """The terms that hold a comparison, when it has this value in every row, or with None its own."""
    changed = {} if value is None else {comparison.name: np.full(len(block.counts), value)}
    return DesignPart(block.entries(terms, changed))


class SetRows(Struct, frozen=True):
    """A block whose rows were all given one setting of a column.

    Attributes:
        entries: the part of the design matrix that reads the column, at that setting.
        moves: that part, less what the rows really have.
        probabilities: (labels, rows).
        gradients: (labels, parameters), of their weighted totals.
    """

    entries: Entries
    moves: Entries
    probabilities: Floats
    gradients: Floats


def at_each_setting(
    part: Callable[[ScoredBlock, float | None], DesignPart], settings: Sequence[float], block: ScoredBlock
) -> Iterator[SetRows]:
    """Give every row each of the `settings` in turn."""
    actual = part(block, None)
    removed = _negated(actual.entries)
    rest = block.linear_predictors + block.times(removed) - actual.offset
    for value in settings:
        given = part(block, value)
        moves = given.entries + removed
        probabilities = block.probabilities(rest + block.times(given.entries) + given.offset)
        gradients = block.empty_gradients(1)[0]
        if block.needs_gradients:
            by_column = block.sums_by_column(probabilities.derivatives)
            by_column += block.sums_over_entries(probabilities.derivatives, moves)
            gradients = block.by_parameter(by_column)
        yield SetRows(given.entries, moves, probabilities.values, gradients)


def change_sums(
    part: Callable[[ScoredBlock, float | None], DesignPart], settings: Sequence[float], block: ScoredBlock
) -> EffectSums:
    """Give every row each of the `settings` in turn, and set each after the first against the first."""
    each_setting = at_each_setting(part, settings, block)
    reference = next(each_setting)
    reference_totals = reference.probabilities @ block.counts
    without_reference = _negated(reference.entries)
    totals = np.zeros((len(settings) - 1, len(reference_totals)))
    gradients = block.empty_gradients(len(totals))
    undetermined = np.zeros(len(totals))
    for place, rows in enumerate(each_setting):
        totals[place] = rows.probabilities @ block.counts - reference_totals
        gradients[place] = rows.gradients - reference.gradients
        undetermined[place] = block.undetermined(rows.entries + without_reference)
    return EffectSums(totals, gradients, np.full(len(totals), block.counts.sum()), undetermined)


def _negated(entries: Entries) -> Entries:
    return [(columns, -1.0 * numbers) for columns, numbers in entries]


def derivative_sums(moved: Input, block: ScoredBlock) -> EffectSums:
    """The derivative in a column, through all that reads it, in the rows where it is known."""
    source = block.source
    column = moved.column
    assert column is not None

    # The design matrix's derivative in the column, by a complex step.
    stepped = {}
    for number in moved.numbers:
        slopes = derivative(number.expression, column, source.numbers)
        slopes = np.nan_to_num(slopes, posinf=np.nan, neginf=np.nan)
        stepped[number.name] = source.values.columns[number.name] + 1j * _COMPLEX_STEP * slopes
    entries = block.entries(moved.terms, stepped)
    entries = [(columns, np.imag(numbers) / _COMPLEX_STEP) for columns, numbers in entries]
    if moved.member is not None:
        entries.append((moved.member.column, np.ones(len(block.counts))))
    moves = block.times(entries)
    if moved.offset is not None:
        moves += derivative(moved.offset, column, source.numbers)

    gradients = block.empty_gradients(1)
    if block.needs_gradients:
        by_column = block.sums_by_column(block.second_derivatives(moves))
        by_column += block.sums_over_entries(block.fitted.derivatives, entries)
        gradients[0] = block.by_parameter(by_column)
    is_known = ~np.isnan([source.values.columns[number.name] for number in moved.numbers]).all(axis=0)
    return EffectSums(
        totals=((block.fitted.derivatives * moves).sum(axis=1) @ block.counts)[None],
        gradients=gradients,
        weights=np.array([is_known @ block.counts]),
        undetermined=np.array([block.undetermined(entries)], dtype=float),
    )

"""Average marginal effects: what a column does to each label's probability, over the training rows.

Each effect is a sum over rows, and so is its gradient in the parameters, which gives the standard error.
"""

import math
from collections.abc import Callable, Container, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.polynomial import chebyshev

from oddsmith.base.arrays import Flags, Floats, Integers
from oddsmith.base.caching import cached_property
from oddsmith.base.tables import frame
from oddsmith.base.threads import own_threads
from oddsmith.columns.levels import value_name
from oddsmith.columns.matrices import is_sparse
from oddsmith.engine.engine import add_up
from oddsmith.formula.encoding import Term
from oddsmith.formula.expressions import Column, Expression, evaluate
from oddsmith.formula.terms.variables import Factor, Group, Number
from oddsmith.formula.values import Values
from oddsmith.inference.coefficients import wald_columns
from oddsmith.inference.derivatives import label_bends, label_slopes
from oddsmith.inference.effects.calculus import derivative, is_comparison
from oddsmith.inference.effects.inputs import Input, Inputs, columns_read, inputs_of
from oddsmith.inference.effects.steps import between, crossings, is_zero_or_one, missing_change
from oddsmith.inference.equations import Equations
from oddsmith.matrix.source_block import SourceBlock, Stretches

# A step this small along the imaginary axis gives a derivative to the last bit, through any curve or product.
_TINY = 1e-100
# Up to this many columns of zeros and ones, a pass for each is as quick as a series for all.
_MOST_PASSES = 50

# Part of the design matrix: for each slot, every row's column and number.
_Entries = list[tuple[Any, Any]]


class _Sums(NamedTuple):
    """For some effects: (effects, labels) totals, their gradients, the weight summed over, and how many
    rows' changes the data don't determine."""

    totals: Floats
    gradients: Floats
    weights: Floats
    undetermined: Floats


class _Part(NamedTuple):
    """Some of the logit: entries of the design matrix, and perhaps the offset."""

    entries: _Entries
    offset: Any


@dataclass(frozen=True)
class _Rows:
    """One stretch. The equations are about the same centres as its block."""

    equations: Equations
    stretch: SourceBlock

    @cached_property
    def labels(self) -> range:
        count = len(self.equations.labels)
        return range(count == 2, count)

    @cached_property
    def counts(self) -> Floats:
        return self.stretch.batch.counts()

    @cached_property
    def logits(self) -> Floats:
        equations = self.equations
        return equations.family.logits(self.stretch.batch, equations.parameters) + equations.correction

    def rises(self, logits: Floats) -> tuple[Floats, Floats]:
        """The probabilities, and their derivatives in the logits, as (labels, equations, rows)."""
        every = self.equations.probabilities(logits)
        probabilities = every[self.labels.start :]
        if len(every) == 2:
            return probabilities, (every[0] * every[1])[None, None]
        slopes = [label_slopes(self.equations.family, logits, label) for label in self.labels]
        return probabilities, probabilities[:, None] * slopes

    @cached_property
    def fitted(self) -> tuple[Floats, Floats]:
        return self.rises(self.logits)

    def bent(self, moves: Floats) -> Floats:
        """How the probabilities' derivatives change as the logits move."""
        family, result = self.equations.family, []
        for label, probabilities, rises in zip(self.labels, *self.fitted, strict=True):
            along = (label_slopes(family, self.logits, label) * moves).sum(axis=0)
            bends = (label_bends(family, self.logits, label) * moves).sum(axis=1)
            result.append(rises * along - probabilities * bends)
        return np.array(result)

    def entries(self, terms: Sequence[Term], changed: dict[str, Any]) -> _Entries:
        """Some terms, when some of their variables take other values."""
        encoding, values = self.equations.encoding, self.stretch.values
        columns = {each.name: values.columns[each.name] for term in terms for each in term.variables}
        return [slot.entries() for slot in encoding.slots(Values(values.count, columns | changed), terms)]

    def part(self, moved: Input, value: float | None) -> _Part:
        """All that reads a column, when every row has this value of it, or with None its own."""
        values = None if value is None else np.full(len(self.counts), value)

        def numbers(column: Column) -> Floats:
            if values is None or column != moved.column:
                return self.stretch.numbers(column)
            return moved.as_numbers(values)

        def computed(expression: Expression) -> Floats:
            return evaluate(expression, numbers)

        changed = {}
        if values is not None:
            changed = {number.name: computed(number.expression) for number in moved.numbers}
            if moved.factor is not None:
                changed[moved.name] = values
        entries = self.entries(moved.terms, changed)
        if moved.member is not None:
            entries.append((moved.member.column, numbers(moved.column or Column(moved.name))))
        return _Part(entries, 0.0 if moved.offset is None else computed(moved.offset))

    def times(self, entries: _Entries) -> Floats:
        total = np.zeros_like(self.logits)
        for columns, numbers in entries:
            total += self.equations.coefficients[:, np.atleast_1d(columns)] * numbers
        return total

    def gradients(self, of_block: Floats | None, of_entries: Floats | None, entries: _Entries) -> Floats:
        """(labels, parameters), from derivatives in the logits that multiply the block and some entries."""
        layout = self.equations.family.layout
        if self.equations.covariance is None:
            return np.zeros((len(self.labels), 0))
        by_column = np.zeros((len(self.labels) * len(layout), layout.shape[1]))
        if of_block is not None:
            by_column += self.stretch.batch.matrix.transposed_times(self._flat(of_block))
        for total, row in zip(by_column, [] if of_entries is None else self._flat(of_entries), strict=False):
            for columns, numbers in entries:
                total += np.bincount(np.broadcast_to(columns, len(row)), row * numbers, len(total))
        return np.array(
            [np.bincount(layout.ravel(), each) for each in by_column.reshape(len(self.labels), -1)]
        )

    def _flat(self, per_logit: Floats) -> Floats:
        return (per_logit * self.counts).reshape(-1, len(self.counts))

    def undetermined(self, entries: _Entries) -> int:
        """Above zero if, in some row, the data don't determine this change of the logit."""
        if self.equations.kept.all():
            return 0
        columns = np.column_stack([np.broadcast_to(column, len(self.counts)) for column, _ in entries])
        numbers = np.column_stack([np.broadcast_to(number, len(self.counts)) for _, number in entries])
        return int(np.count_nonzero(~self.equations.estimable(columns, np.nan_to_num(numbers))))


# Some rows of the table, each with its term and its contrast, and how to sum them.
_Job = tuple[list[tuple[str, str]], Callable[[_Rows], _Sums]]


@own_threads()
def marginal_effect_table(
    equations: Equations, rows: Stretches, level: float, shrunk: Container[str] = ()
) -> pl.DataFrame:
    """`equations` must be about the centres of the rows' design. Levels of `shrunk` factors get no errors."""
    jobs = list(_jobs(equations, rows))
    names = [name for own, _ in jobs for name, _ in own]
    contrasts = [contrast for own, _ in jobs for _, contrast in own]

    def sums(stretch: SourceBlock) -> tuple[_Sums, ...]:
        shared = _Rows(equations, stretch)
        with np.errstate(divide="ignore", invalid="ignore"):
            return tuple(job(shared) for _, job in jobs)

    shown = [value_name(label) for label in equations.labels[len(equations.labels) == 2 :]]
    estimates = errors = np.full((len(names), len(shown)), np.nan)
    if jobs:
        totals, gradients, weights, undetermined = map(
            np.concatenate, zip(*rows.over_blocks(sums, add_up), strict=True)
        )
        known = (undetermined == 0)[:, None] & np.isfinite(totals)
        estimates = np.where(known, totals / weights[:, None], np.nan)
        if equations.covariance is not None:
            gradients = np.where(known[..., None], gradients / weights[:, None, None], 0)
            variances = np.vecdot(gradients @ equations.covariance, gradients)
            errors = np.sqrt(np.where(variances > 0, variances, np.nan))
            for variable in equations.encoding.variables:
                if isinstance(variable, Factor) and variable.name in shrunk:
                    errors[np.isin(names, [f"{variable.name}[{each}]" for each in variable.levels])] = np.nan
    texts = {"term": names * len(shown), "contrast": contrasts * len(shown)}
    if len(shown) > 1:
        texts = {"level": [label for label in shown for _ in names], **texts}
    named = {name: pl.Series(column, dtype=pl.String) for name, column in texts.items()}
    return frame({**named, **wald_columns(estimates.T.ravel(), errors.T.ravel(), level)})


def _jobs(equations: Equations, rows: Stretches) -> Iterator[_Job]:
    encoding = equations.encoding
    inputs = inputs_of(encoding)
    seen = set()
    for variable in encoding.variables:
        if isinstance(variable, Group):
            yield _group_job(equations, variable, inputs, rows)
        elif isinstance(variable, Number) and _is_lone_comparison(variable, inputs):
            yield from _comparison_jobs(variable, inputs)
        else:
            for name in columns_read([variable]):
                if name not in seen:
                    seen.add(name)
                    yield from _column_jobs(inputs[name], inputs)


def _is_lone_comparison(number: Number, inputs: Inputs) -> bool:
    """Such a comparison, as I(age > 50) where nothing else reads age, is a factor with two levels."""
    read = [inputs[name] for name in columns_read([number])]
    return is_comparison(number.expression) and all(
        len(each.expressions) == 1 and each.is_flat for each in read
    )


def _comparison_jobs(number: Number, inputs: Inputs) -> Iterator[_Job]:
    terms = inputs[columns_read([number])[0]].terms

    def part(rows: _Rows, value: float | None) -> _Part:
        changed = {} if value is None else {number.name: np.full(len(rows.counts), value)}
        return _Part(rows.entries(terms, changed), 0.0)

    yield [(number.name, "true vs false")], partial(_changes, part, (0.0, 1.0))
    if number.flagged:
        yield [(f"{number.name}[missing]", "missing vs false")], partial(_changes, part, (0.0, np.nan))


def _column_jobs(moved: Input, inputs: Inputs) -> Iterator[_Job]:
    def part(rows: _Rows, value: float | None) -> _Part:
        return rows.part(moved, value)

    if moved.factor is not None:
        reference, *others = moved.factor.levels
        names = [(f"{moved.name}[{level}]", f"{level} vs {reference}") for level in others]
        yield names, partial(_changes, part, range(len(moved.factor.levels)))
        return
    if moved.training is not None and is_zero_or_one(moved.training):
        changes = [between(moved, 0.0, 1.0)]
    else:
        # A derivative doesn't see a jump, so each gets a row of its own.
        changes = [between(moved, *pair) for pair in crossings(moved, inputs, {})]
        if not (moved.is_flat and changes):
            yield [(moved.name, "derivative")], partial(_derivative, moved)
    if moved.was_missing:
        changes.append(missing_change(moved))
    for change in changes:
        yield [(change.term, change.contrast)], partial(_changes, part, (change.before, change.after))


def _changes(part: Callable[[_Rows, float | None], _Part], settings: Sequence[float], rows: _Rows) -> _Sums:
    """Every row is given each setting in turn, and the first is the reference."""
    actual = part(rows, None)
    removed = [(columns, -1.0 * numbers) for columns, numbers in actual.entries]
    rest = rows.logits + rows.times(removed) - actual.offset
    reference = part(rows, settings[0])
    undone = [(columns, -1.0 * numbers) for columns, numbers in reference.entries]
    ends = []
    for place, value in enumerate(settings):
        entries, offset = part(rows, value) if place else reference
        probabilities, rises = rows.rises(rest + rows.times(entries) + offset)
        gradients = rows.gradients(rises, rises, entries + removed)
        ends.append((probabilities @ rows.counts, gradients, rows.undetermined(entries + undone)))
    totals, gradients, undetermined = map(np.array, zip(*ends, strict=True))
    weights = np.full(len(settings) - 1, rows.counts.sum())
    return _Sums(totals[1:] - totals[0], gradients[1:] - gradients[0], weights, undetermined[1:])


def _derivative(moved: Input, rows: _Rows) -> _Sums:
    """Through every variable that reads the column, and the offset, in the rows where it is known."""
    stretch, column = rows.stretch, moved.column
    assert column is not None

    def nudged(number: Number) -> Any:
        slopes = np.nan_to_num(
            derivative(number.expression, column, stretch.numbers), posinf=np.nan, neginf=np.nan
        )
        return stretch.values.columns[number.name] + 1j * _TINY * slopes

    entries = rows.entries(moved.terms, {number.name: nudged(number) for number in moved.numbers})
    entries = [(columns, np.imag(numbers) / _TINY) for columns, numbers in entries]
    if moved.member is not None:
        entries.append((moved.member.column, np.ones(len(rows.counts))))
    moves = rows.times(entries)
    if moved.offset is not None:
        moves += derivative(moved.offset, column, stretch.numbers)
    known = ~np.isnan([stretch.values.columns[number.name] for number in moved.numbers]).all(axis=0)
    rises = rows.fitted[1]
    totals = (rises * moves).sum(axis=1) @ rows.counts
    gradients = rows.gradients(rows.bent(moves), rises, entries)
    undetermined = np.array([rows.undetermined(entries)])
    return _Sums(totals[None], gradients[None], np.array([known @ rows.counts]), undetermined)


def _group_job(equations: Equations, group: Group, inputs: Inputs, rows: Stretches) -> _Job:
    """For the members that no other term reads."""
    first = next(columns.start for other, columns in equations.encoding.groups if other is group)
    names = group.column_names()
    places = np.array([place for place, name in enumerate(names) if name not in inputs], dtype=np.intp)
    is_binary = (np.array(group.low) <= 0) & (np.array(group.high) >= 1)
    if is_binary.any():
        is_binary &= rows.over_blocks(partial(_count_others, group), add_up) == 0
    contrasts = [(names[place], "0 to 1" if is_binary[place] else "derivative") for place in places]
    return contrasts, partial(_members, group, first, places, is_binary[places])


def _count_others(group: Group, stretch: SourceBlock) -> Floats:
    """Each member's values that are neither 0 nor 1."""
    matrix = stretch.values.columns[group.name]
    if is_sparse(matrix):
        return np.bincount(matrix.indices, (matrix.data != 0) & (matrix.data != 1), group.width).astype(float)
    return np.asarray(((matrix != 0) & (matrix != 1)).sum(axis=0), dtype=float)


def _members(group: Group, first: int, places: Integers, is_binary: Flags, rows: _Rows) -> _Sums:
    """Members move the logits by their slopes in every row, so their derivatives share their sums."""
    equations, layout = rows.equations, rows.equations.family.layout
    columns = first + places
    slopes, rises = equations.coefficients[:, columns].T, rows.fitted[1] @ rows.counts
    bent = [rows.gradients(rows.bent(unit[:, None]), None, []) for unit in np.eye(len(layout))]
    gradients = np.tensordot(slopes, np.array(bent), 1)
    if equations.covariance is not None:
        for parameters, own in zip(layout, rises.T, strict=True):
            gradients[np.arange(len(slopes)), :, parameters[columns]] += own
    totals = slopes @ rises.T

    # Without errors to find, a member with no slope needs no pass: a lasso may leave out thousands.
    switched = np.flatnonzero(is_binary & (slopes.any(axis=1) | (equations.covariance is not None)))
    matrix = rows.stretch.values.columns[group.name]
    if is_sparse(matrix) and len(switched):
        matrix = matrix.tocsc()
    is_one_slope = equations.family.kind != "multinomial"
    if equations.covariance is None and is_one_slope and len(switched) > _MOST_PASSES:
        totals[switched] = _switched_together(matrix[:, places[switched]], slopes[switched, 0], rows)
    else:
        for index in switched:
            own = matrix[:, places[index]]
            values = own.toarray().ravel() if is_sparse(own) else own
            change = _changes(partial(_member_part, columns[index], values), (0.0, 1.0), rows)
            totals[index] = change.totals[0]
            gradients[index] = change.gradients[0]
    weights = np.full(len(slopes), rows.counts.sum())
    undetermined = ~equations.estimable(columns[:, None], np.ones((len(columns), 1)))
    return _Sums(totals, gradients, weights, 1.0 * undetermined)


def _switched_together(matrix: Any, slopes: Floats, rows: _Rows) -> Floats:
    """(members, labels): the summed change from 0 to 1 of many columns, without a pass for each.

    Were a column all zeros, that would be one smooth function of its slope, which a Chebyshev series gives
    to rounding. The rows that hold a 1 are then corrected.
    """

    def probabilities(logits: Floats) -> Floats:
        return rows.equations.probabilities(logits)[rows.labels.start :]

    fitted = probabilities(rows.logits)
    reach = float(np.abs(slopes).max())
    # The sigmoid's poles, at a distance of pi, set how fast the series converges.
    degree = math.ceil(36 / math.asinh(math.pi / reach))
    nodes = chebyshev.chebpts1(degree + 1)
    changes = [(probabilities(rows.logits + reach * node) - fitted) @ rows.counts for node in nodes]
    totals = chebyshev.chebval(slopes / reach, chebyshev.chebfit(nodes, changes, degree))

    ones, members = matrix.nonzero()
    logits = rows.logits[:, ones]
    above = probabilities(logits + slopes[members])
    below = probabilities(logits - slopes[members])
    corrections = (2 * fitted[:, ones] - above - below) * rows.counts[ones]
    result: Floats = totals + [np.bincount(members, each, len(slopes)) for each in corrections]
    return result.T


def _member_part(column: int, own: Floats, rows: _Rows, value: float | None) -> _Part:
    return _Part([(column, own.astype(float) if value is None else np.full(len(own), value))], 0.0)

"""Average marginal effects: what a column does to each label's probability, over the training rows.

Each effect is a sum over rows, and so is its gradient in the parameters, which gives the standard error.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from oddsmith.base.arrays import Floats
from oddsmith.base.frozen import Frozen, cached_property
from oddsmith.base.threads import own_threads
from oddsmith.data.levels import value_name
from oddsmith.data.results import frame
from oddsmith.design.expressions import Column, Expression, columns_in
from oddsmith.design.values import Values
from oddsmith.design.variables import Factor, Number
from oddsmith.engine.base import add_up
from oddsmith.inference.calculus import derivative, is_comparison
from oddsmith.inference.coefficients import wald_columns
from oddsmith.inference.derivatives import label_bends, label_slopes
from oddsmith.inference.equations import Equations
from oddsmith.inference.stretches import Stretch, Stretches

# A step this small along the imaginary axis gives a derivative to the last bit, through any curve or product.
_TINY = 1e-100

# Part of the design matrix: for each slot, every row's column and number.
_Entries = list[tuple[Any, Any]]


class _Sums(NamedTuple):
    """For some effects: (effects, labels) totals, their gradients, the weight summed over, and how many
    rows needed an aliased column."""

    totals: Floats
    gradients: Floats
    weights: Floats
    aliased: Floats


class _Rows(Frozen):
    """One stretch. The equations are about the same centres as its block."""

    equations: Equations
    stretch: Stretch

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
        return equations.likelihood.logits(self.stretch.batch, equations.parameters) + equations.correction

    def rises(self, logits: Floats) -> tuple[Floats, Floats]:
        """The probabilities, and their derivatives in the logits, as (labels, equations, rows)."""
        every = self.equations.probabilities(logits)
        probabilities = every[self.labels.start :]
        if len(every) == 2:
            return probabilities, (every[0] * every[1])[None, None]
        slopes = [label_slopes(self.equations.likelihood, logits, label) for label in self.labels]
        return probabilities, probabilities[:, None] * slopes

    @cached_property
    def fitted(self) -> tuple[Floats, Floats]:
        return self.rises(self.logits)

    def bent(self, moves: Floats) -> Floats:
        """How the probabilities' derivatives change as the logits move."""
        likelihood, result = self.equations.likelihood, []
        for label, probabilities, rises in zip(self.labels, *self.fitted, strict=True):
            along = (label_slopes(likelihood, self.logits, label) * moves).sum(axis=0)
            bends = (label_bends(likelihood, self.logits, label) * moves).sum(axis=1)
            result.append(rises * along - probabilities * bends)
        return np.array(result)

    def entries(self, changed: dict[str, Any]) -> _Entries:
        """The terms that hold these variables, when they take these values."""
        encoding, values = self.equations.encoding, self.stretch.values
        terms = [term for term in encoding.terms if any(each.name in changed for each in term.variables)]
        columns = {each.name: values.columns[each.name] for term in terms for each in term.variables}
        return [slot.entries() for slot in encoding.slots(Values(values.count, columns | changed), terms)]

    def times(self, entries: _Entries) -> Floats:
        total = np.zeros_like(self.logits)
        for columns, numbers in entries:
            total += self.equations.coefficients[:, np.atleast_1d(columns)] * numbers
        return total

    def gradients(self, of_block: Floats | None, of_entries: Floats | None, entries: _Entries) -> Floats:
        """(labels, parameters), from derivatives in the logits that multiply the block and some entries."""
        layout = self.equations.likelihood.layout
        if self.equations.covariance is None:
            return np.zeros((len(self.labels), 0))
        by_column = np.zeros((len(self.labels) * len(layout), layout.shape[1]))
        if of_block is not None:
            by_column += self.stretch.batch.block.transposed_times(self._flat(of_block))
        for total, row in zip(by_column, [] if of_entries is None else self._flat(of_entries), strict=False):
            for columns, numbers in entries:
                total += np.bincount(np.broadcast_to(columns, len(row)), row * numbers, len(total))
        return np.array(
            [np.bincount(layout.ravel(), each) for each in by_column.reshape(len(self.labels), -1)]
        )

    def _flat(self, per_logit: Floats) -> Floats:
        return (per_logit * self.counts).reshape(-1, len(self.counts))

    def aliased(self, entries: _Entries) -> int:
        lost = ~self.equations.kept
        return sum(int(np.any(lost[columns] & (numbers != 0))) for columns, numbers in entries)


@own_threads()
def marginal_effect_table(equations: Equations, rows: Stretches, level: float) -> pl.DataFrame:
    """`equations` must be about the centres of the rows' design."""
    jobs = list(_jobs(equations))
    names = [name for own, _ in jobs for name, _ in own]
    contrasts = [contrast for own, _ in jobs for _, contrast in own]

    def sums(stretch: Stretch) -> tuple[_Sums, ...]:
        shared = _Rows(equations, stretch)
        with np.errstate(divide="ignore", invalid="ignore"):
            return tuple(job(shared) for _, job in jobs)

    shown = [value_name(label) for label in equations.labels[len(equations.labels) == 2 :]]
    estimates = errors = np.full((len(names), len(shown)), np.nan)
    if jobs:
        totals, gradients, weights, aliased = map(
            np.concatenate, zip(*rows.over_stretches(sums, add_up), strict=True)
        )
        known = (aliased == 0)[:, None] & np.isfinite(totals)
        estimates = np.where(known, totals / weights[:, None], np.nan)
        if equations.covariance is not None:
            gradients = np.where(known[..., None], gradients / weights[:, None, None], 0)
            variances = np.vecdot(gradients @ equations.covariance, gradients)
            errors = np.sqrt(np.where(variances > 0, variances, np.nan))
    texts = {"term": names * len(shown), "contrast": contrasts * len(shown)}
    if len(shown) > 1:
        texts = {"level": [label for label in shown for _ in names], **texts}
    named = {name: pl.Series(column, dtype=pl.String) for name, column in texts.items()}
    return frame({**named, **wald_columns(estimates.T.ravel(), errors.T.ravel(), level)})


def _jobs(equations: Equations) -> Iterator[tuple[list[tuple[str, str]], Callable[[_Rows], _Sums]]]:
    """The terms' names, what they contrast, and how to sum them."""
    encoding, seen = equations.encoding, set()
    groups = {group.name: columns for group, columns in encoding.groups}
    for variable in encoding.variables:
        name = variable.name
        if isinstance(variable, Factor):
            reference, *others = variable.levels
            rows = [(f"{name}[{level}]", f"{level} vs {reference}") for level in others]
            yield rows, partial(_changes, name, range(len(variable.levels)))
        elif not isinstance(variable, Number):
            yield (
                [(member, "derivative") for member in variable.column_names()],
                partial(_members, groups[name]),
            )
        elif is_comparison(variable.expression):
            yield [(name, "true vs false")], partial(_changes, name, (0.0, 1.0))
        else:
            for column in dict.fromkeys(columns_in(variable.expression)):
                if column not in seen:
                    seen.add(column)
                    yield [(column.name, "derivative")], partial(_derivative, column)
        if isinstance(variable, Number) and variable.flagged:
            contrast = f"missing vs {variable.mean:.6g}"
            yield [(f"{name}[missing]", contrast)], partial(_changes, name, (variable.mean, np.nan))


def _changes(name: str, settings: Sequence[float], rows: _Rows) -> _Sums:
    """Every row is given each value of the variable in turn, and the first is the reference."""
    actual = rows.entries({name: rows.stretch.values.columns[name]})
    removed = [(columns, -1.0 * numbers) for columns, numbers in actual]
    rest, ends = rows.logits + rows.times(removed), []
    for value in settings:
        entries = rows.entries({name: np.full(len(rows.counts), value)})
        probabilities, rises = rows.rises(rest + rows.times(entries))
        gradients = rows.gradients(rises, rises, entries + removed)
        ends.append((probabilities @ rows.counts, gradients, rows.aliased(entries)))
    totals, gradients, aliased = map(np.array, zip(*ends, strict=True))
    weights = np.full(len(settings) - 1, rows.counts.sum())
    return _Sums(totals[1:] - totals[0], gradients[1:] - gradients[0], weights, aliased[1:] + aliased[0])


def _derivative(column: Column, rows: _Rows) -> _Sums:
    """Through every variable that reads the column, and the offset, in the rows where it is known."""
    encoding, stretch = rows.equations.encoding, rows.stretch

    def reads(expression: Expression) -> bool:
        return column in columns_in(expression)

    def nudged(number: Number) -> Any:
        slopes = np.nan_to_num(
            derivative(number.expression, column, stretch.numbers), posinf=np.nan, neginf=np.nan
        )
        return stretch.values.columns[number.name] + 1j * _TINY * slopes

    readers = [each for each in encoding.variables if isinstance(each, Number) and reads(each.expression)]
    entries = rows.entries({number.name: nudged(number) for number in readers})
    entries = [(columns, np.imag(numbers) / _TINY) for columns, numbers in entries]
    moves = rows.times(entries)
    if encoding.offset is not None and reads(encoding.offset):
        moves += derivative(encoding.offset, column, stretch.numbers)
    known = ~np.isnan([stretch.values.columns[number.name] for number in readers]).all(axis=0)
    rises = rows.fitted[1]
    totals = (rises * moves).sum(axis=1) @ rows.counts
    gradients = rows.gradients(rows.bent(moves), rises, entries)
    return _Sums(
        totals[None], gradients[None], np.array([known @ rows.counts]), np.array([rows.aliased(entries)])
    )


def _members(columns: slice, rows: _Rows) -> _Sums:
    """A group's members move the logits by their slopes in every row, so they share their sums."""
    equations, layout = rows.equations, rows.equations.likelihood.layout
    slopes, rises = equations.coefficients[:, columns].T, rows.fitted[1] @ rows.counts
    bent = [rows.gradients(rows.bent(unit[:, None]), None, []) for unit in np.eye(len(layout))]
    gradients = np.tensordot(slopes, np.array(bent), 1)
    if equations.covariance is not None:
        for parameters, own in zip(layout, rises.T, strict=True):
            gradients[np.arange(len(slopes)), :, parameters[columns]] += own
    weights = np.full(len(slopes), rows.counts.sum())
    return _Sums(slopes @ rises.T, gradients, weights, 1.0 * ~equations.kept[columns])

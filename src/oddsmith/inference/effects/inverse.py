"""Inverse prediction: the value of one column that gives a probability, with its interval.

The interval holds the values at which a Wald test doesn't reject that probability. Where the logit is a
straight line, in the column or in a function of it that can be undone, that is Fieller's interval. Along any
other curve that only rises or only falls, the estimate and its limits are found by bisection.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from oddsmith.base.arrays import Floats, Integers
from oddsmith.base.distributions import critical_value
from oddsmith.base.errors import DataError, FitError
from oddsmith.base.tables import frame
from oddsmith.base.words import listed, option, spelt
from oddsmith.formula.encoding import Encoding
from oddsmith.formula.expressions import Column, Expression
from oddsmith.formula.terms.variables import Number
from oddsmith.formula.values import Values
from oddsmith.inference.effects.calculus import derivative, grid_over, roots, undo
from oddsmith.inference.effects.inputs import (
    Input,
    Inputs,
    Member,
    evaluate_at,
    find_input,
    inputs_of,
    member_input,
    unknown_range,
    variables_at,
)
from oddsmith.inference.effects.predictions import written_out
from oddsmith.inference.equations import Equations

# For each probability: the estimate, its standard error, its two limits, and any problem.
_Solved = tuple[Floats, list[str | None]]


@dataclass(frozen=True)
class _Path:
    """The rows along one column, with the others `held`."""

    equations: Equations
    inputs: Inputs
    moved: Input
    held: Mapping[str, float]

    def number(self, column: Column) -> Floats:
        return self.inputs[column.name].as_numbers(self.held[column.name])

    def settings(self, points: Floats) -> dict[str, Any]:
        return {name: np.full(len(points), value) for name, value in self.held.items()} | {
            self.moved.name: points
        }

    def rows(self, points: Floats, given: Mapping[str, Floats] | None = None) -> tuple[Floats, Floats]:
        """The design matrix and the offset at these values. `given` replaces some variables' values."""
        encoding, settings = self.equations.encoding, self.settings(points)
        columns = variables_at(encoding.variables, self.inputs, settings) | dict(given or {})
        for group, _ in encoding.groups:
            members = [self.inputs[name].as_numbers(settings[name]) for name in group.column_names()]
            columns[group.name] = np.column_stack(members)
        offset: Floats = np.zeros(len(points))
        if encoding.offset is not None:
            offset = evaluate_at(encoding.offset, self.inputs, settings)
        values = Values(len(points), columns)
        with np.errstate(all="ignore"):
            design = written_out(self.equations, values)
        if not (np.isfinite(design).all() and np.isfinite(offset).all()):
            raise DataError(
                f"The formula is undefined for some values of {self.moved.name}"
                + f" where {self.description}" * bool(self.held)
                + f". Hold the other columns elsewhere {spelt('in at', 'with --at')}."
            )
        if not self.equations.determined(values).all():
            raise FitError(
                f"The training rows don't determine the probability along {self.moved.name}"
                + f" where {self.description}" * bool(self.held)
                + ". Hold the other columns at values that occur together."
            )
        return design, offset + self.equations.correction

    @property
    def description(self) -> str:
        return ", ".join(f"{name} = {self.inputs[name].shown(value)}" for name, value in self.held.items())

    def covariance(self, parameters: Integers) -> Floats:
        if self.equations.covariance is None:
            return np.full((len(parameters), len(parameters)), np.nan)
        return np.asarray(self.equations.covariance[np.ix_(parameters, parameters)])

    def check_determined(self, design: Floats, offset: Floats) -> None:
        changes = design[1:] - design[0]
        is_estimable = self.equations.estimable(np.arange(design.shape[1]), changes).all()
        if not (is_estimable and (changes.any() or np.ptp(offset))):
            raise FitError(
                f"{self.moved.name} has no estimate, so it can't be solved for. Choose another variable."
            )


def inverse_table(
    equations: Equations,
    probabilities: Sequence[float],
    logits: Floats,
    wanted: str | None,
    at: Mapping[str, Any],
    level: float,
) -> pl.DataFrame:
    """An ordinal model gets a row for each cut, where the probability is that of lying above it."""
    if equations.family.kind == "multinomial":
        raise FitError(
            "Inverse prediction needs two labels, or ordered ones: otherwise a probability can be reached "
            "twice, or never. Fit one label against the rest."
        )
    path = _path(equations, wanted, at)
    solve = _along_curve if _straight_in(path) is None else _along_line
    solved = [solve(path, each, logits, critical_value(level)) for each in equations.family.layout]
    figures = np.hstack([figures for figures, _ in solved])
    problems = [problem for _, own in solved for problem in own]
    cuts = {"level": pl.Series(np.repeat(equations.names, len(logits)))} if len(solved) > 1 else {}
    return frame(
        {
            **cuts,
            "term": pl.Series([path.moved.name] * len(problems)),
            "probability": np.tile(probabilities, len(solved)),
            **dict(zip(("estimate", "std_error", "lower", "upper"), figures, strict=True)),
            "problem": pl.Series(problems, dtype=pl.String),
            "at": pl.Series([path.description or None] * len(problems), dtype=pl.String),
        }
    )


def _path(equations: Equations, wanted: str | None, at: Mapping[str, Any]) -> _Path:
    """The others are held as asked, or else at their mean or their commonest level."""
    inputs = _with_members(equations.encoding)
    argument = spelt("at", "--at")
    given = {find_input(inputs, list(inputs), name, argument, values=True): at[name] for name in at}
    numbers = [name for name, each in inputs.items() if each.factor is None]
    if not numbers:
        raise FitError(
            "Inverse prediction solves for a number, and the model has none. Add one to the formula."
        )
    loose = [name for name in numbers if name not in given and (inputs[name].terms or inputs[name].member)]
    if wanted is None and len(loose) != 1:
        raise DataError(
            f"The model has {listed(numbers)}. Say which to solve for: {option('variable', numbers[0])}"
        )
    moved = inputs[loose[0] if wanted is None else find_input(inputs, numbers, wanted, "the variable")]
    if moved.name in given:
        raise DataError(f"{moved.name} is to be solved for, so it can't be held. Leave it out of {argument}.")
    held = {}
    for name, other in sorted(inputs.items(), key=lambda item: item[1].factor is not None):
        if other is not moved:
            held[name] = other.read(given[name], argument) if name in given else other.typical
    if unknown := [name for name, value in held.items() if np.isnan(value)]:
        raise DataError(
            f"Inverse prediction must hold {listed(unknown)} somewhere, and the model has no mean to use. "
            f"Give {'a value' if len(unknown) == 1 else 'values'} {spelt('in at', 'with --at')}."
        )
    return _Path(equations, inputs, moved, held)


def _with_members(encoding: Encoding) -> dict[str, Input]:
    inputs = inputs_of(encoding)
    for group, columns in encoding.groups:
        for place, name in enumerate(group.column_names()):
            inputs.setdefault(name, member_input(name, Member(group, place, columns.start + place)))
    return inputs


def _straight_in(path: _Path) -> Number | None:
    """The column, or its one variable, if the logit is a straight line in that."""
    moved = path.moved
    assert moved.column is not None
    if moved.is_linear:
        ends = (moved.training.low, moved.training.high) if moved.training else (0.0, 1.0)
        return Number(moved.name, moved.column, *ends, np.nan)
    if len(moved.numbers) == 1 and moved.offset is None and moved.member is None:
        (number,) = moved.numbers
        if number.curve is None and undo(number.expression, moved.column, 0.0, path.number) is not None:
            return number
    return None


def _along_line(path: _Path, parameters: Integers, logits: Floats, critical: float) -> _Solved:
    number = _straight_in(path)
    assert number is not None
    ends = np.array([number.low, number.high])
    design, offset = path.rows(ends, {number.name: ends})
    path.check_determined(design, offset)
    line = np.array([design[0], design[1] - design[0]])
    height, slope = line @ path.equations.parameters[parameters] + [offset[0], offset[1] - offset[0]]
    solved = _fieller(height - logits, slope, line @ path.covariance(parameters) @ line.T, critical)
    solved = np.where(np.isfinite(solved), solved, np.nan) * (number.high - number.low)
    solved[[0, 2, 3]] += number.low
    figures = _in_units(path, number.expression, solved)

    training = path.moved.training
    problems: list[str | None] = []
    for root, (estimate, _, lower, upper) in zip(solved[0], figures.T, strict=True):
        if np.isnan(root):
            problems.append("the probability doesn't depend on it")
        elif np.isnan(estimate):
            problems.append("no value gives this probability")
        elif path.equations.covariance is not None and np.isnan([lower, upper]).any():
            reason = ", because the slope is not significant at this level"
            problems.append("the interval is unbounded" + reason * bool(np.isnan(solved[2]).all()))
        elif training is not None and not training.low <= estimate <= training.high:
            problems.append("outside the training range")
        else:
            problems.append(None)
    return figures, problems


def _fieller(heights: Floats, slope: float, covariance: Floats, critical: float) -> Floats:
    """Where height + slope * t is zero, its standard error, and where a Wald test of that just rejects."""
    with np.errstate(divide="ignore", invalid="ignore"):
        zeros = -heights / slope
        # Taken about the root, the quadratic's coefficients don't cancel.
        link = covariance[0, 1] + zeros * covariance[1, 1]
        variances = covariance[0, 0] + zeros * (covariance[0, 1] + link)
        bend = slope**2 / critical**2 - covariance[1, 1]
        reach = np.sqrt(link**2 + bend * variances) if bend > 0 else np.nan
        errors = np.sqrt(variances) / abs(slope)
        return np.array([zeros, errors, zeros + (link - reach) / bend, zeros + (link + reach) / bend])


def _in_units(path: _Path, expression: Expression, solved: Floats) -> Floats:
    """From an expression's values to its column's. The standard error follows by the delta method."""
    column = path.moved.column
    assert column is not None
    estimates, *ends = undo(expression, column, solved[[0, 2, 3]], path.number)
    slopes = derivative(expression, column, lambda each: estimates if each == column else path.number(each))
    lower, upper = np.where(slopes < 0, ends[::-1], ends)
    with np.errstate(all="ignore"):
        # A limit that has passed through infinity, as a divisor's can, comes back on the wrong side.
        lower = np.where(lower <= estimates, lower, np.nan)
        upper = np.where(upper >= estimates, upper, np.nan)
        figures = np.array([estimates, solved[1] / np.abs(slopes), lower, upper])
    return np.where(np.isfinite(figures), figures, np.nan)


def _along_curve(path: _Path, parameters: Integers, logits: Floats, critical: float) -> _Solved:
    """Within the training range only: beyond it a curve may do anything."""
    moved, training = path.moved, path.moved.training
    if training is None:
        raise unknown_range(moved.name, "Predict over a grid of its values")
    coefficients, covariance = path.equations.parameters[parameters], path.covariance(parameters)

    def logit(points: Floats, errors: float = 0) -> Floats:
        """With so many standard errors added."""
        design, offset = path.rows(points)
        margins = errors * np.sqrt(np.vecdot(design @ covariance, design)) if errors else 0
        return np.asarray(design @ coefficients + offset + margins)

    grid = grid_over(training.low, training.high)
    path.check_determined(*path.rows(grid))
    _check_monotone(moved, grid, logit(grid))
    figures = np.full((4, len(logits)), np.nan)
    problems: list[str | None] = []
    for place, target in enumerate(logits):
        found, *limits = (
            roots(lambda points: logit(points, errors) - target, training.low, training.high)  # noqa: B023
            for errors in (0, critical, -critical)
        )
        if not len(found) or abs(logit(found[:1])[0] - target) > 1e-6:
            problems.append("no value in the training range gives this probability")
            continue
        nearby = found[0] + np.array([-1e-6, 1e-6]) * (training.high - training.low)
        nearby = nearby.clip(training.low, training.high)
        slope = np.diff(logit(nearby))[0] / np.diff(nearby)[0]
        error = (logit(found[:1], 1)[0] - logit(found[:1])[0]) / abs(slope)
        # The values that aren't rejected may have gaps, and the interval spans them all.
        ends = np.concatenate(limits)
        is_rejected = (logit(grid[[0, -1]], critical) < target) | (logit(grid[[0, -1]], -critical) > target)
        lower, upper = np.where(is_rejected, [ends.min(initial=np.inf), ends.max(initial=-np.inf)], np.nan)
        figures[:, place] = found[0], error, lower, upper
        is_open = path.equations.covariance is not None and not is_rejected.all()
        problems.append("the interval runs past the training range" if is_open else None)
    return figures, problems


def _check_monotone(moved: Input, grid: Floats, logits: Floats) -> None:
    rises = np.diff(logits)
    moving = np.flatnonzero(np.abs(rises) > 1e-12 * np.abs(logits).max())
    turns = moving[1:][np.diff(np.sign(rises[moving])) != 0]
    if len(turns):
        raise FitError(
            f"The logit is not a straight line in {moved.name}: it turns near "
            f"{moved.shown(grid[turns[0]], 3)}, so a probability may be reached more than once. "
            "Predict over a grid of its values instead."
        )

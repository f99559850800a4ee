"""Inverse prediction: the value of one column that gives a probability, with its interval.

The link turns the probability into a target for the linear predictor. The interval holds the values at which
a Wald test doesn't reject that target. Where the linear predictor is a straight line, in the column or in a
function of it that can be undone, that is Fieller's interval. Along any other curve that only rises or only
falls, the estimate and its limits are found by bisection.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl
from msgspec import Struct

from oddsmith.base.arguments import share
from oddsmith.base.arrays import Floats, Integers
from oddsmith.base.errors import DataError, FitError
from oddsmith.base.tables import frame
from oddsmith.base.words import listed, option, spelt
from oddsmith.estimators.covariance import critical_values
from oddsmith.formula.encoding import Encoding
from oddsmith.formula.expressions import Column
from oddsmith.formula.terms.number import Number
from oddsmith.formula.values import Values
from oddsmith.inference.effects.calculus import derivative, grid_over, roots, undo
from oddsmith.inference.effects.inputs import (
    GroupMember,
    Input,
    Inputs,
    evaluate_at,
    find_input,
    inputs_of,
    member_input,
    unknown_range,
    variables_at,
)
from oddsmith.inference.effects.predictions import design_rows
from oddsmith.inference.equations import Equations


class _Inverse(Struct, frozen=True):
    """The value that gives one probability, and why any of its figures is missing or doubtful."""

    estimate: float = math.nan
    std_error: float = math.nan
    lower: float = math.nan
    upper: float = math.nan
    problem: str | None = None


def inverse_table(
    equations: Equations,
    probabilities: Sequence[float],
    variable: str | None,
    at: Mapping[str, Any],
    level: float,
) -> pl.DataFrame:
    """The value of `variable` that gives each probability, with the other columns held `at` some values.

    An ordinal model gets a row for each cut, where the probability is that of lying above it.
    """
    family = equations.family
    if len(family.slope_layout) > 1:
        raise FitError(
            "Inverse prediction needs two labels, or ordered ones: otherwise a probability can be reached "
            "twice, or never. Fit one label against the rest."
        )
    path = _column_path(equations, variable, at)
    straight = _straight_in(path)
    targets = family.curve.linear_predictor(np.array(probabilities))
    level = share(level, "level", 0.95)
    found: list[_Inverse] = []
    for parameters in family.layout:
        if straight is None:
            found += _along_curve(path, parameters, targets, level)
        else:
            found += _along_line(path, straight, parameters, targets, level)

    cuts = {}
    if len(family.layout) > 1:
        cuts["level"] = pl.Series(np.repeat(equations.names, len(targets)))
    return frame(
        {
            **cuts,
            "term": pl.Series([path.moved.name] * len(found)),
            "probability": np.tile(probabilities, len(family.layout)),
            "estimate": np.array([each.estimate for each in found]),
            "std_error": np.array([each.std_error for each in found]),
            "lower": np.array([each.lower for each in found]),
            "upper": np.array([each.upper for each in found]),
            "problem": pl.Series([each.problem for each in found], dtype=pl.String),
            "at": pl.Series([path.description or None] * len(found), dtype=pl.String),
        }
    )


# The rows along one column.


class _ColumnPath(Struct, frozen=True):
    """The rows in which one column is `moved`, and the others are `held`."""

    equations: Equations
    inputs: Inputs
    moved: Input
    held: Mapping[str, float]

    @property
    def description(self) -> str:
        """Where the others are held, in words."""
        return ", ".join(f"{name} = {self.inputs[name].shown(value)}" for name, value in self.held.items())

    def held_number(self, column: Column) -> Floats:
        """A held column as arithmetic reads it."""
        return self.inputs[column.name].as_numbers(self.held[column.name])

    def rows(self, points: Floats, given: Mapping[str, Floats] | None = None) -> tuple[Floats, Floats]:
        """The design matrix and the offset at these values. `given` replaces some variables' values."""
        encoding = self.equations.encoding
        settings = {name: np.full(len(points), value) for name, value in self.held.items()}
        settings[self.moved.name] = points
        columns = variables_at(encoding.variables, self.inputs, settings) | dict(given or {})
        for group, _ in encoding.groups:
            members = [self.inputs[name].as_numbers(settings[name]) for name in group.column_names()]
            columns[group.name] = np.column_stack(members)
        offset: Floats = np.zeros(len(points))
        if encoding.offset is not None:
            offset = evaluate_at(encoding.offset, self.inputs, settings)
        values = Values(len(points), columns)
        with np.errstate(all="ignore"):
            design = design_rows(self.equations, values)
        for term in encoding.terms:
            if term.has_repeats:  # These rows are of no household or site in particular.
                design[:, term.columns] = 0

        where = f" where {self.description}" if self.held else ""
        if not (np.isfinite(design).all() and np.isfinite(offset).all()):
            raise DataError(
                f"The formula is undefined for some values of {self.moved.name}{where}. "
                f"Hold the other columns elsewhere {spelt('in at', 'with --at')}."
            )
        if not self.equations.determined(values).all():
            raise FitError(
                f"The training rows don't determine the probability along {self.moved.name}{where}. "
                "Hold the other columns at values that occur together."
            )
        return design, offset + self.equations.correction

    def covariance(self, parameters: Integers) -> Floats:
        """Of one equation's parameters. It is NaN if the fit has none."""
        if self.equations.covariance is None:
            return np.full((len(parameters), len(parameters)), np.nan)
        return np.asarray(self.equations.covariance.matrix[np.ix_(parameters, parameters)])

    def critical_value(self, parameters: Integers, row: Floats, level: float) -> float:
        """How many standard errors an interval reaches for one equation, at this row of the design matrix."""
        df = np.array([np.inf])
        if self.equations.covariance is not None:
            contrast = np.zeros((1, self.equations.family.size))
            contrast[0, parameters] = row
            df = self.equations.covariance.df_of(contrast)
        return float(critical_values(level, df)[0])

    def check_has_effect(self, design: Floats, offset: Floats) -> None:
        """Refuse a column along which these rows don't change, or change in a way that has no estimate."""
        changes = design[1:] - design[0]
        is_estimable = self.equations.estimable(np.arange(design.shape[1]), changes).all()
        if not (is_estimable and (changes.any() or np.ptp(offset))):
            raise FitError(
                f"{self.moved.name} has no estimate, so it can't be solved for. Choose another variable."
            )


def _column_path(equations: Equations, variable: str | None, at: Mapping[str, Any]) -> _ColumnPath:
    """The others are held as asked, or else at their mean or their commonest level."""
    inputs = _inputs_and_members(equations.encoding)
    argument = spelt("at", "--at")
    given = {find_input(inputs, list(inputs), name, argument, values=True): at[name] for name in at}
    moved = _column_to_solve_for(inputs, variable, given)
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
    return _ColumnPath(equations, inputs, moved, held)


def _inputs_and_members(encoding: Encoding) -> dict[str, Input]:
    inputs = inputs_of(encoding)
    for group, columns in encoding.groups:
        for place, name in enumerate(group.column_names()):
            inputs.setdefault(name, member_input(name, GroupMember(group, place, columns.start + place)))
    return inputs


def _column_to_solve_for(inputs: Inputs, variable: str | None, given: Mapping[str, Any]) -> Input:
    """The one that is named, or else the only number that has a coefficient and no `given` value."""
    numbers = [name for name, each in inputs.items() if each.factor is None and each.binned is None]
    binned = [name for name, each in inputs.items() if each.binned is not None]
    if binned and (variable in binned or not numbers):
        raise FitError(
            f"Inverse prediction follows a curve, and {variable or binned[0]} is cut into bins, so the "
            "probability moves in jumps. Fit that column without bins()."
        )
    if not numbers:
        raise FitError(
            "Inverse prediction solves for a number, and the model has none. Add one to the formula."
        )
    if variable is not None:
        return inputs[find_input(inputs, numbers, variable, "the variable")]
    free = [name for name in numbers if name not in given and (inputs[name].terms or inputs[name].member)]
    if len(free) != 1:
        raise DataError(
            f"The model has {listed(numbers)}. Say which to solve for: {option('variable', numbers[0])}"
        )
    return inputs[free[0]]


# Along a straight line.


def _straight_in(path: _ColumnPath) -> Number | None:
    """The column, or its one variable, if the linear predictor is a straight line in that."""
    moved = path.moved
    assert moved.column is not None
    if moved.is_linear:
        ends = (moved.training.low, moved.training.high) if moved.training else (0.0, 1.0)
        return Number(moved.name, moved.column, *ends, np.nan)
    if len(moved.numbers) == 1 and moved.offset is None and moved.member is None:
        (number,) = moved.numbers
        if number.curve is None and undo(number.expression, moved.column, 0.0, path.held_number) is not None:
            return number
    return None


def _along_line(
    path: _ColumnPath, number: Number, parameters: Integers, targets: Floats, level: float
) -> list[_Inverse]:
    """The line is height + slope * t, where t runs from 0 to 1 over the number's training range."""
    ends = np.array([number.low, number.high])
    design, offset = path.rows(ends, {number.name: ends})
    path.check_has_effect(design, offset)
    line = np.array([design[0], design[1] - design[0]])
    height, slope = line @ path.equations.parameters[parameters] + [offset[0], offset[1] - offset[0]]
    covariance = line @ path.covariance(parameters) @ line.T

    found = []
    for target in targets:
        row = line[0] + line[1] * ((target - height) / slope if slope else 0.0)
        critical = path.critical_value(parameters, row, level)
        fractions, error = _fieller(height - target, slope, covariance, critical)
        span = number.high - number.low
        found.append(_in_column_units(path, number, number.low + fractions * span, error * span))
    return found


def _fieller(height: float, slope: float, covariance: Floats, critical: float) -> tuple[Floats, float]:
    """Where height + slope * t is zero and the two t where a Wald test of that just rejects; and its error.

    Unless the slope is significant there are no such limits, and they are NaN.
    """
    with np.errstate(divide="ignore", invalid="ignore"):
        root = -height / slope
        # Taken about the root, the quadratic's coefficients don't cancel.
        cross = covariance[0, 1] + root * covariance[1, 1]
        variance = covariance[0, 0] + root * (covariance[0, 1] + cross)
        leading = slope**2 / critical**2 - covariance[1, 1]
        reach = np.sqrt(cross**2 + leading * variance) if leading > 0 else np.nan
        points = np.array([root, root + (cross - reach) / leading, root + (cross + reach) / leading])
        return _finite(points), float(np.sqrt(variance) / abs(slope))


def _in_column_units(path: _ColumnPath, number: Number, points: Floats, error: float) -> _Inverse:
    """From a number's estimate and limits to its column's. The standard error follows by the delta method."""
    column = path.moved.column
    assert column is not None
    estimate, *ends = undo(number.expression, column, points, path.held_number)
    slope = derivative(
        number.expression, column, lambda each: estimate if each == column else path.held_number(each)
    )
    lower, upper = reversed(ends) if slope < 0 else ends
    # A limit that has passed through infinity, as a divisor's can, comes back on the wrong side.
    if not lower <= estimate:
        lower = np.nan
    if not upper >= estimate:
        upper = np.nan
    with np.errstate(all="ignore"):
        estimate, error, lower, upper = _finite(np.array([estimate, error / np.abs(slope), lower, upper]))

    training = path.moved.training
    problem = None
    if np.isnan(points[0]):
        problem = "the probability doesn't depend on it"
    elif np.isnan(estimate):
        problem = "no value gives this probability"
    elif path.equations.covariance is not None and np.isnan([lower, upper]).any():
        problem = "the interval is unbounded"
        if np.isnan(points[1]):
            problem += ", because the slope is not significant at this level"
    elif training is not None and not training.low <= estimate <= training.high:
        problem = "outside the training range"
    return _Inverse(estimate, error, lower, upper, problem)


def _finite(values: Floats) -> Floats:
    return np.where(np.isfinite(values), values, np.nan)


# Along a curve.


class _MonotoneCurve(Struct, frozen=True):
    """One equation's linear predictor along a path, within the training range from `low` to `high`."""

    path: _ColumnPath
    parameters: Integers
    low: float
    high: float

    def at(self, points: Floats, errors: float = 0) -> Floats:
        """The linear predictor, with so many standard errors added."""
        design, offset = self.path.rows(points)
        values = design @ self.path.equations.parameters[self.parameters] + offset
        if errors:
            values += errors * np.sqrt(np.vecdot(design @ self.path.covariance(self.parameters), design))
        return np.asarray(values)

    def crossings(self, target: float, errors: float = 0) -> Floats:
        """Where that equals the target."""
        return roots(lambda points: self.at(points, errors) - target, self.low, self.high)

    def solve(self, target: float, level: float) -> _Inverse:
        """The first value that reaches the target, with the span of those that a Wald test doesn't reject."""
        estimate = self.crossings(target)[:1]
        if not len(estimate) or abs(self.at(estimate)[0] - target) > 1e-6:
            return _Inverse(problem="no value in the training range gives this probability")
        nearby = (estimate + np.array([-1e-6, 1e-6]) * (self.high - self.low)).clip(self.low, self.high)
        slope = np.diff(self.at(nearby))[0] / np.diff(nearby)[0]
        error = (self.at(estimate, 1)[0] - self.at(estimate)[0]) / abs(slope)

        design, _ = self.path.rows(estimate)
        critical = self.path.critical_value(self.parameters, design[0], level)
        limits = np.concatenate([self.crossings(target, critical), self.crossings(target, -critical)])
        ends = np.array([self.low, self.high])
        is_rejected = (self.at(ends, critical) < target) | (self.at(ends, -critical) > target)
        lower, upper = np.where(
            is_rejected, [limits.min(initial=np.inf), limits.max(initial=-np.inf)], np.nan
        )
        is_open = self.path.equations.covariance is not None and not is_rejected.all()
        problem = "the interval runs past the training range" if is_open else None
        return _Inverse(estimate[0], error, lower, upper, problem)


def _along_curve(path: _ColumnPath, parameters: Integers, targets: Floats, level: float) -> list[_Inverse]:
    """Within the training range only: beyond it a curve may do anything."""
    training = path.moved.training
    if training is None:
        raise unknown_range(path.moved.name, "Predict over a grid of its values")
    curve = _MonotoneCurve(path, parameters, training.low, training.high)
    grid = grid_over(training.low, training.high)
    path.check_has_effect(*path.rows(grid))
    _check_monotone(path, grid, curve.at(grid))
    return [curve.solve(target, level) for target in targets]


def _check_monotone(path: _ColumnPath, grid: Floats, linear_predictors: Floats) -> None:
    rises = np.diff(linear_predictors)
    moving = np.flatnonzero(np.abs(rises) > 1e-12 * np.abs(linear_predictors).max())
    turns = moving[1:][np.diff(np.sign(rises[moving])) != 0]
    if len(turns):
        raise FitError(
            f"The {path.equations.family.link.scale_name} is not a straight line in {path.moved.name}: it "
            f"turns near {path.moved.shown(grid[turns[0]], 3)}, so a probability may be reached more than "
            "once. Predict over a grid of its values instead."
        )

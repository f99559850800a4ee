"""Inverse prediction: the value of one number that gives a probability, with Fieller's interval."""

from collections.abc import Callable, Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np
import polars as pl

from oddsmith.base.arrays import Floats
from oddsmith.base.distributions import critical_value
from oddsmith.base.errors import DataError, FitError
from oddsmith.base.words import listed, option, spelt
from oddsmith.data.columns import find_column
from oddsmith.data.results import frame
from oddsmith.design.encoding import Encoding
from oddsmith.design.expressions import Call, Column, Expression, columns_in, evaluate
from oddsmith.design.values import Values
from oddsmith.design.variables import Factor, Group, Number
from oddsmith.inference.equations import Equations
from oddsmith.inference.odds import level_code
from oddsmith.inference.predictions import written_out

# For a rising function: its inverse, and that inverse's derivative.
_INVERSES: dict[str, tuple[Callable[[Floats], Floats], Callable[[Floats], Floats]]] = {
    "log": (np.exp, np.exp),
    "log1p": (np.expm1, np.exp),
    "log2": (np.exp2, lambda value: np.log(2) * np.exp2(value)),
    "log10": (lambda value: 10**value, lambda value: np.log(10) * 10**value),
}


def inverse_table(
    equations: Equations,
    probabilities: Sequence[float],
    logits: Floats,
    wanted: str | None,
    at: Mapping[str, Any],
    level: float,
) -> pl.DataFrame:
    """An ordinal model gets a row for each cut, where the probability is that of lying above it."""
    if equations.likelihood.kind == "multinomial":
        raise FitError(
            "Inverse prediction needs two labels, or ordered ones: otherwise a probability can be reached "
            "twice, or never. Fit one label against the rest."
        )
    number = _choose(equations.encoding, wanted, at)
    values, held = _two_rows(equations.encoding, number, at)
    start, end = written_out(equations, values)
    line = np.array([start, end - start])
    if ((line[1] != 0) & ~equations.kept).any() or not line[1].any():
        raise FitError(f"{number.name} has no estimate, so it can't be solved for. Choose another variable.")
    targets = logits - equations.correction - (0 if values.offset is None else values.offset[0])
    solved = []
    for parameters in equations.likelihood.layout:
        covariance = np.full((2, 2), np.nan)
        if equations.covariance is not None:
            covariance = line @ equations.covariance[np.ix_(parameters, parameters)] @ line.T
        height, slope = line @ equations.parameters[parameters]
        solved.append(_fieller(height - targets, slope, covariance, critical_value(level)))
    table = _in_units(number, np.hstack(solved), equations.covariance is not None)
    cuts = [pl.Series("level", np.repeat(equations.names, len(logits)))] * (len(solved) > 1)
    shares = pl.Series("probability", list(probabilities) * len(solved))
    return table.select(*cuts, "term", shares, pl.exclude("term"), at=pl.lit(held or None, pl.String))


def _fieller(heights: Floats, slope: float, covariance: Floats, critical: float) -> Floats:
    """Where height + slope * t is zero, its standard error, and where a Wald test of that just rejects."""
    with np.errstate(divide="ignore", invalid="ignore"):
        roots = -heights / slope
        # Taken about the root, the quadratic's coefficients don't cancel.
        link = covariance[0, 1] + roots * covariance[1, 1]
        variances = covariance[0, 0] + roots * (covariance[0, 1] + link)
        bend = slope**2 / critical**2 - covariance[1, 1]
        reach = np.sqrt(link**2 + bend * variances) if bend > 0 else np.nan
        errors = np.sqrt(variances) / abs(slope)
        return np.array([roots, errors, roots + (link - reach) / bend, roots + (link + reach) / bend])


def _in_units(number: Number, solved: Floats, has_limits: bool) -> pl.DataFrame:
    """From shares of the training range to the column's own units, undoing a logarithm."""
    solved = np.where(np.isfinite(solved), solved, np.nan)
    problems = [
        "the probability doesn't depend on it"
        if np.isnan(share)
        else "the interval is unbounded, because the slope is not significant at this level"
        if has_limits and np.isnan(lower)
        else None
        if 0 <= share <= 1
        else "outside the training range"
        for share, _, lower, _ in solved.T
    ]
    solved *= number.high - number.low
    solved[[0, 2, 3]] += number.low
    if isinstance(call := number.expression, Call) and _name(number) != number.name:
        inverse, stretch = _INVERSES[call.function]
        with np.errstate(over="ignore"):
            solved[1] *= stretch(solved[0])
            solved[[0, 2, 3]] = inverse(solved[[0, 2, 3]])
    figures = dict(zip(("estimate", "std_error", "lower", "upper"), solved, strict=True))
    names = pl.Series([_name(number)] * len(problems))
    return frame({"term": names, **figures, "problem": pl.Series(problems, dtype=pl.String)})


def _name(number: Number) -> str:
    match number.expression:
        case Call(function=function, argument=Column(name=name)) if function in _INVERSES:
            return name
    return number.name


def _members(group: Group) -> list[Number]:
    """A member's mean isn't kept, so NaN stands for it."""
    ranges = zip(group.column_names(), group.low, group.high, strict=True)
    return [Number(name, Column(name), low, high, np.nan) for name, low, high in ranges]


def _numbers(encoding: Encoding) -> list[Number]:
    numbers = [each for each in encoding.variables if isinstance(each, Number)]
    return numbers + [member for group, _ in encoding.groups for member in _members(group)]


def _choose(encoding: Encoding, wanted: str | None, at: Mapping[str, Any]) -> Number:
    numbers = _numbers(encoding)
    by_name = {name: number for number in numbers for name in (_name(number), number.name)}
    loose = [number for number in numbers if not {number.name, _name(number)} & at.keys()]
    if not numbers:
        raise FitError(
            "Inverse prediction solves for a number, and the model has none. Add one to the formula."
        )
    if wanted is None and len(loose) != 1:
        names = [_name(number) for number in numbers]
        raise DataError(
            f"The model has {listed(names)}. Say which to solve for: {option('variable', names[0])}"
        )
    by_name |= {each.name: number for number in numbers for each in columns_in(number.expression)} | by_name
    number = loose[0] if wanted is None else by_name[find_column(list(by_name), wanted, "the variable")]
    others = [each.expression for each in numbers if each is not number] + [encoding.offset]
    own = set(columns_in(number.expression))
    if number.curve is not None or any(own.intersection(columns_in(each)) for each in others if each):
        raise FitError(
            f"The logit is not a straight line in {number.name}, so a probability may be reached more than "
            "once. Predict over a grid of its values instead."
        )
    return number


def _two_rows(encoding: Encoding, number: Number, at: Mapping[str, Any]) -> tuple[Values, str]:
    """The two ends of the number's range. The others are as asked, or at their mean or commonest level."""
    others = [each for each in _numbers(encoding) if each.name != number.name]
    factors = [each for each in encoding.variables if isinstance(each, Factor)]
    read = [each.expression for each in others] + ([] if encoding.offset is None else [encoding.offset])
    names = [each.name for each in others] + [each.name for each in factors]
    names += [column.name for expression in read for column in columns_in(expression)]
    if at and not names:
        raise DataError(
            f"A value is given for {listed(list(at))}, but the model has no other variable. Leave it out."
        )
    given = {
        find_column(list(dict.fromkeys(names)), name, spelt("at", "--at")): value
        for name, value in at.items()
    }
    columns: dict[str, Any] = {number.name: np.array([number.low, number.high])}
    held = []
    for other in others:
        columns[other.name] = _held(other.name, other.expression, other.mean, given)
        held.append(f"{other.name} = {columns[other.name][0]:.6g}")
    for factor in factors:
        code = level_code(factor, given.get(factor.name, factor.commonest))
        columns[factor.name] = np.full(2, code)
        held.append(f"{factor.name} = {factor.levels[code]}")
    for group, _ in encoding.groups:
        columns[group.name] = np.column_stack([columns[name] for name in group.column_names()])
    offset = None if encoding.offset is None else _held("the offset", encoding.offset, np.nan, given)
    return Values(2, columns, offset), ", ".join(held)


def _held(name: str, expression: Expression, mean: float, given: Mapping[str, Any]) -> Floats:
    def value_of(name: str) -> Floats:
        if not isinstance(given[name], Real):
            raise DataError(f"{name} is to be held at {given[name]!r:.60}. Give a number.")
        return np.full(2, float(given[name]))

    needed = list(dict.fromkeys(column.name for column in columns_in(expression)))
    value: Floats = np.full(2, np.nan if given.keys() & needed else mean)
    if name in given:
        value = value_of(name)
    elif given.keys() >= set(needed):
        value = evaluate(expression, lambda column: value_of(column.name))
    if not np.isfinite(value).all():
        raise DataError(
            f"Inverse prediction must hold {name} at a finite value. "
            f"Give {listed(needed)} {spelt('in at', 'with --at')}."
        )
    return value

"""Odds ratios: what one change in one variable does to the odds, the others staying as they are."""

import math
from collections.abc import Container, Iterator, Mapping, Sequence
from functools import reduce
from itertools import combinations, product
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from oddsmith.base.arrays import Floats
from oddsmith.base.errors import DataError, LimitError
from oddsmith.base.words import listed, spelt
from oddsmith.data.columns import find_column
from oddsmith.data.levels import match_names, value_name
from oddsmith.data.results import frame
from oddsmith.design.encoding import Encoding, Term
from oddsmith.design.values import Values
from oddsmith.design.variables import Factor, Group, Number
from oddsmith.inference.coefficients import Revise, wald_columns
from oddsmith.inference.equations import Equations

MOST_CONTRASTS = 1_000_000

Step = float | str | Sequence[float]


class _Change(NamedTuple):
    """From one value of a variable to another; for a factor these are level codes."""

    term: str
    contrast: str
    before: float
    after: float


class _Contrasts(NamedTuple):
    """Rows of the table, each the sum of `numbers` times the coefficients of `columns`."""

    terms: list[str]
    contrasts: list[str]
    settings: list[str | None]
    variable: list[str]
    columns: Any
    numbers: Floats


def odds_ratio_table(
    equations: Equations,
    steps: Mapping[str, Step] | Step | None = None,
    levels: Mapping[str, Any] | str = "reference",
    at: Mapping[str, Any] | None = None,
    level: float = 0.95,
    revise: Revise | None = None,
    only: Sequence[str] | None = None,
) -> pl.DataFrame:
    parts = list(_wanted_contrasts(equations.encoding, steps, levels, at or {}, only))
    parts = parts or [_Contrasts([], [], [], [], np.zeros((0, 1), dtype=int), np.zeros((0, 1)))]
    layout = equations.likelihood.layout[: 1 if equations.likelihood.shares_slopes else None]
    tables = (_table(equations, row, part, level, revise) for row in range(len(layout)) for part in parts)
    return reduce(pl.DataFrame.vstack, tables)


def _wanted_contrasts(
    encoding: Encoding, steps: Any, levels: Any, at: Mapping[str, Any], only: Sequence[str] | None
) -> Iterator[_Contrasts]:
    numbers = [each.name for each in encoding.variables if isinstance(each, Number)]
    factors = [each.name for each in encoding.variables if isinstance(each, Factor)]
    members = [name for group, _ in encoding.groups for name in group.column_names()]
    step_of = _by_name(steps, numbers + members, spelt("steps", "--step"))
    pairs_of = _by_name(levels, factors, "levels")
    held = _by_name(at, numbers + factors, "at")
    known = [variable.name for variable in encoding.variables] + members
    wanted = None if only is None else _by_name(dict.fromkeys(only), known, "only")
    for variable in encoding.variables:
        is_wanted = wanted is None or variable.name in wanted
        if isinstance(variable, Group):
            yield _member_contrasts(encoding, variable, step_of, None if is_wanted else wanted)
        elif is_wanted and isinstance(variable, Factor):
            yield _contrasts(encoding, variable, _level_changes(variable, pairs_of.get(variable.name)), held)
        elif is_wanted and isinstance(variable, Number):
            yield _contrasts(encoding, variable, _number_changes(variable, step_of.get(variable.name)), held)


def _by_name(given: Any, names: list[str], argument: str) -> dict[str, Any]:
    if not isinstance(given, Mapping):
        return {} if given is None else dict.fromkeys(names, given)
    if given and not names:
        raise DataError(
            f"{argument} names {listed(list(given))}, but the model has no variable of that kind."
        )
    return {find_column(names, name, argument): value for name, value in given.items()}


def _number_changes(number: Number, step: Step | None) -> list[_Change]:
    change = _step_change(number.name, step, number.low, number.high, number.mean)
    if number.curve is not None and (step is None or isinstance(step, Real)):
        # Along a curve the ratio depends on where the step starts.
        change = change._replace(contrast=f"{change.before:g} to {change.after:g}")
    elif step is None or isinstance(step, Real):
        change = change._replace(before=0.0, after=1.0 if step is None else float(step))
    missing = _Change(f"{number.name}[missing]", f"missing vs {number.mean:.6g}", number.mean, math.nan)
    return [change, missing] if number.flagged else [change]


def _step_change(name: str, step: Any, low: float, high: float, start: float) -> _Change:
    if isinstance(step, str) and step == "range":
        step = (low, high)
    step = 1 if step is None else step
    if isinstance(step, Real) and math.isfinite(step):
        return _Change(name, f"per {float(step):g}", start, start + float(step))
    if isinstance(step, tuple | list) and len(step) == 2 and all(isinstance(end, Real) for end in step):
        return _Change(name, f"{step[0]:g} to {step[1]:g}", *step)
    raise DataError(f'The step for {name} is {step!r:.60}. Give a number, a pair (from, to), or "range".')


def _level_changes(factor: Factor, wanted: Any) -> list[_Change]:
    count = len(factor.levels)
    if wanted is None or wanted == "reference":
        pairs = [(0, code) for code in range(1, count)]
    elif wanted == "all":
        _check_count(count * (count - 1) // 2, factor.name)
        pairs = list(combinations(range(count), 2))
    elif isinstance(wanted, tuple | list) and len(wanted) == 2:
        pairs = [(level_code(factor, wanted[1]), level_code(factor, wanted[0]))]
    else:
        raise DataError(
            f'levels for {factor.name} is {wanted!r:.60}. Give "reference", "all", or two levels.'
        )
    changes = []
    for before, after in pairs:
        contrast = f"{factor.levels[after]} vs {factor.levels[before]}"
        changes.append(
            _Change(f"{factor.name}[{contrast if before else factor.levels[after]}]", contrast, before, after)
        )
    return changes


def level_code(factor: Factor, level: object) -> int:
    (code,) = match_names([value_name(level)], factor.levels)
    if code < 0:
        raise DataError(
            f'{factor.name} has no level "{level}". Choose from {listed(factor.levels, most=12)}.'
        )
    return code


def _check_count(count: int, name: str) -> None:
    if count > MOST_CONTRASTS:
        raise LimitError(
            f"{name} would have {count:,} odds ratios, and the limit is {MOST_CONTRASTS:,}. "
            "Name the levels to compare, or fix the variables that it interacts with."
        )


def _settings(partner: Number | Factor, held: Mapping[str, Any]) -> list[tuple[float, str]]:
    """Where a variable that interacts is held: as asked, or else at each level or at the mean."""
    if isinstance(partner, Factor):
        codes = (
            [level_code(partner, held[partner.name])] if partner.name in held else range(len(partner.levels))
        )
        return [(code, f"{partner.name} = {partner.levels[code]}") for code in codes]
    value = held.get(partner.name, partner.mean)
    if not isinstance(value, Real):
        raise DataError(f"at gives {partner.name} the value {value!r:.60}. Give a number.")
    return [(float(value), f"{partner.name} = {float(value):.6g}")]


def _contrasts(
    encoding: Encoding, variable: Number | Factor, changes: list[_Change], held: Mapping[str, Any]
) -> _Contrasts:
    terms = [term for term in encoding.terms if any(other is variable for other in term.variables)]
    partners = {
        other.name: other
        for term in terms
        for other in term.variables
        if other is not variable and not isinstance(other, Group)
    }
    options = [_settings(partner, held) for partner in partners.values()]
    _check_count(len(changes) * math.prod(map(len, options)), variable.name)
    rows = list(product(changes, product(*options)))

    def column(of: Number | Factor, values: list[float]) -> Any:
        return {of.name: np.array(values, int if isinstance(of, Factor) else float)}

    fixed: dict[str, Any] = {}
    for place, partner in enumerate(partners.values()):
        fixed |= column(partner, [setting[place][0] for _, setting in rows])
    before = _entries(encoding, terms, fixed | column(variable, [change.before for change, _ in rows]))
    after = _entries(encoding, terms, fixed | column(variable, [change.after for change, _ in rows]))
    # Where both ends fall in one column, take the difference now, so that it can be exactly zero.
    same = before[0] == after[0]
    numbers = np.hstack([after[1] - before[1] * same, -before[1] * ~same])
    return _Contrasts(
        [change.term for change, _ in rows],
        [change.contrast for change, _ in rows],
        [", ".join(text for _, text in setting) or None for _, setting in rows],
        [variable.name] * len(rows),
        np.hstack([after[0], before[0]]),
        numbers,
    )


def _entries(encoding: Encoding, terms: list[Term], columns: dict[str, Any]) -> tuple[Any, Floats]:
    count = len(next(iter(columns.values())))
    entries = [slot.entries() for slot in encoding.slots(Values(count, columns), terms)]
    places, numbers = (
        np.column_stack([np.broadcast_to(part, count) for part in parts])
        for parts in zip(*entries, strict=True)
    )
    return places, numbers.astype(float)


def _member_contrasts(
    encoding: Encoding, group: Group, step_of: Mapping[str, Step], only: Container[str] | None
) -> _Contrasts:
    every = group.column_names()
    places = [place for place, name in enumerate(every) if only is None or name in only]
    names = [every[place] for place in places]
    changes = [
        _step_change(name, step_of.get(name), group.low[place], group.high[place], 0.0)
        for name, place in zip(names, places, strict=True)
    ]
    columns = next(columns for other, columns in encoding.groups if other is group)
    return _Contrasts(
        names,
        [change.contrast for change in changes],
        [None] * len(names),
        names if group.bare else [group.name] * len(names),
        columns.start + np.array(places, dtype=int)[:, None],
        np.array([change.after - change.before for change in changes], dtype=float)[:, None],
    )


def _table(
    equations: Equations, equation: int, part: _Contrasts, level: float, revise: Revise | None
) -> pl.DataFrame:
    parameters = equations.likelihood.layout[equation][part.columns]
    estimates = (equations.parameters[parameters] * part.numbers).sum(axis=1)
    variances = np.full(len(estimates), np.nan)
    if equations.covariance is not None:
        covariances = equations.covariance[parameters[:, :, None], parameters[:, None, :]]
        variances = np.einsum("ri,rij,rj->r", part.numbers, covariances, part.numbers)
    # A change that needs an aliased column can't be told from the data.
    estimates[((part.numbers != 0) & ~equations.kept[part.columns]).any(axis=1)] = np.nan
    wald = wald_columns(estimates, np.sqrt(np.where(variances > 0, variances, np.nan)), level)
    wald = revise(parameters, part.numbers, wald) if revise else wald
    texts: dict[str, Any] = {"term": part.terms, "contrast": part.contrasts, "at": part.settings}
    if equations.likelihood.kind == "multinomial":
        texts = {"level": [equations.names[equation]] * len(estimates), **texts}
    with np.errstate(over="ignore"):
        ratios = {
            "odds_ratio": np.exp(estimates),
            "lower": np.exp(wald["lower"]),
            "upper": np.exp(wald["upper"]),
        }
    named = {name: pl.Series(column, dtype=pl.String) for name, column in texts.items()}
    return frame(
        {**named, **ratios, "p_value": wald["p_value"], "variable": pl.Series(part.variable, dtype=pl.String)}
    )

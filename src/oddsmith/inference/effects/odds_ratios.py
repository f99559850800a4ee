"""Odds ratios: what one change in one column does to the odds, the other columns staying as they are."""

import math
from collections.abc import Container, Iterator, Mapping, Sequence
from functools import reduce
from itertools import combinations, product
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from oddsmith.base.arrays import Floats, Integers
from oddsmith.base.errors import DataError, LimitError
from oddsmith.base.tables import frame
from oddsmith.base.words import spelt
from oddsmith.formula.encoding import Encoding
from oddsmith.formula.expressions import columns_in
from oddsmith.formula.terms.variables import Factor, Group, Number
from oddsmith.formula.values import Values
from oddsmith.inference.coefficients import Revise, wald_columns
from oddsmith.inference.effects.calculus import comparisons_in
from oddsmith.inference.effects.inputs import (
    Input,
    Inputs,
    Member,
    Settings,
    columns_read,
    evaluate_at,
    find_input,
    inputs_of,
    level_code,
    member_input,
    unknown_range,
    variables_at,
)
from oddsmith.inference.effects.steps import UNKNOWN, Change, crossings, missing_change, number_changes
from oddsmith.inference.effects.steps import Step as Step
from oddsmith.inference.equations import Equations

MOST_CONTRASTS = 1_000_000


class _Contrasts(NamedTuple):
    """Rows of the table, each the sum of `numbers` times the coefficients of `columns`, plus its `shift`.

    The shift is the offset's change. It is NaN for a change that the formula's arithmetic can't make.
    """

    terms: list[str]
    contrasts: list[str]
    settings: list[str | None]
    variable: list[str]
    columns: Integers
    numbers: Floats
    shifts: Floats


_NO_CONTRASTS = _Contrasts([], [], [], [], np.zeros((0, 1), dtype=int), np.zeros((0, 1)), np.zeros(0))


def odds_ratio_table(
    equations: Equations,
    steps: Mapping[str, Step] | Step | None = None,
    levels: Mapping[str, Any] | str = "reference",
    at: Mapping[str, Any] | None = None,
    level: float = 0.95,
    revise: Revise | None = None,
    only: Sequence[str] | None = None,
) -> pl.DataFrame:
    parts = list(_wanted_contrasts(equations.encoding, steps, levels, at or {}, only)) or [_NO_CONTRASTS]
    layout = equations.family.layout[: 1 if equations.family.shares_slopes else None]
    tables = (_table(equations, row, part, level, revise) for row in range(len(layout)) for part in parts)
    return reduce(pl.DataFrame.vstack, tables)


def _wanted_contrasts(
    encoding: Encoding, steps: Any, levels: Any, at: Mapping[str, Any], only: Sequence[str] | None
) -> Iterator[_Contrasts]:
    inputs = inputs_of(encoding)
    numbers = [name for name, each in inputs.items() if each.factor is None]
    factors = [name for name, each in inputs.items() if each.factor is not None]
    members = [name for group, _ in encoding.groups for name in group.column_names() if name not in inputs]
    step_of = _by_name(steps, inputs, numbers + members, spelt("steps", "--step"))
    pairs_of = _by_name(levels, inputs, factors, "levels")
    held = _read_held(at, inputs)
    wanted = None if only is None else _read_only(only, encoding, inputs, members)

    # A column of the offset alone has no coefficient, so it gets a ratio only if it is asked for by name.
    named = [*(step_of if isinstance(steps, Mapping) else ()), *(wanted or ())]
    order: dict[str, Group | None] = {}
    for variable in encoding.variables:
        order |= dict.fromkeys(columns_read([variable]))
        if isinstance(variable, Group):
            order[variable.name] = variable
    order |= {name: None for name in named if name in inputs}

    for name, group in order.items():
        is_wanted = wanted is None or name in wanted
        if group is not None:
            yield _member_contrasts(encoding, group, inputs, step_of, None if is_wanted else wanted)
        elif is_wanted and (factor := inputs[name].factor) is not None:
            yield _contrasts(encoding, inputs, inputs[name], _level_changes(factor, pairs_of.get(name)), held)
        elif is_wanted:
            yield _number_contrasts(encoding, inputs, inputs[name], step_of.get(name), held)


def _by_name(given: Any, inputs: Inputs, names: list[str], argument: str) -> dict[str, Any]:
    if not isinstance(given, Mapping):
        return {} if given is None else dict.fromkeys(names, given)
    known = set(names)
    return {
        name if name in known else find_input(inputs, names, name, argument): value
        for name, value in given.items()
    }


def _read_held(at: Mapping[str, Any], inputs: Inputs) -> dict[str, float]:
    if not isinstance(at, Mapping):
        raise DataError(f'at is {at!r:.60}. Give columns and their values, as in {{"Age": 40}}.')
    given = {find_input(inputs, list(inputs), name, "at", values=True): value for name, value in at.items()}
    return {name: inputs[name].read(value, "at") for name, value in given.items()}


def _read_only(only: Sequence[str], encoding: Encoding, inputs: Inputs, members: list[str]) -> list[str]:
    """A term such as I(a / b) stands for all its columns."""
    numbers = {each.name: each for each in encoding.variables if isinstance(each, Number)}
    known = [*inputs, *(group.name for group, _ in encoding.groups), *members]
    wanted = []
    for name in only:
        if name in numbers:
            wanted += columns_read([numbers[name]])
        else:
            wanted.append(find_input(inputs, known, name, "only"))
    return wanted


def _number_contrasts(
    encoding: Encoding, inputs: Inputs, moved: Input, step: Step | None, held: Mapping[str, float]
) -> _Contrasts:
    changes = number_changes(moved, step, inputs, held)
    if moved.was_missing:
        changes.append(missing_change(moved))
    if step is not None and not isinstance(step, str):
        for partner in _partners(moved, inputs):
            if partner.name not in held and math.isnan(_settings(partner, inputs, held)[0]):
                raise unknown_range(partner.name, "Give its value in at")
    return _contrasts(encoding, inputs, moved, changes, held)


def _level_changes(factor: Factor, wanted: Any) -> list[Change]:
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
            Change(f"{factor.name}[{contrast if before else factor.levels[after]}]", contrast, before, after)
        )
    return changes


def _check_count(count: int, name: str) -> None:
    if count > MOST_CONTRASTS:
        raise LimitError(
            f"{name} would have {count:,} odds ratios, and the limit is {MOST_CONTRASTS:,}. "
            "Name the levels to compare, or fix the variables that it interacts with."
        )


def _partners(moved: Input, inputs: Inputs) -> list[Input]:
    """The other columns of the terms that read this one."""
    names = columns_read(variable for term in moved.terms for variable in term.variables)
    if moved.offset is not None:
        names += [column.name for column in columns_in(moved.offset)]
    return [inputs[name] for name in dict.fromkeys(names) if name != moved.name]


def _settings(partner: Input, inputs: Inputs, held: Mapping[str, float]) -> Sequence[float]:
    """Where a partner is held: as asked, or else at each level, on each side of its cuts, or at its mean."""
    if partner.name in held:
        return [held[partner.name]]
    if partner.factor is not None:
        return range(len(partner.factor.levels))
    compared = [each for expression in partner.expressions for each in comparisons_in(expression)]
    if partner.is_flat and all(set(columns_in(each)) == {partner.column} for each in compared):
        pairs = crossings(partner, inputs, held)
        if pairs:
            return [pairs[0][0], *(after for _, after in pairs)]
    return [partner.typical]


def _contrasts(
    encoding: Encoding, inputs: Inputs, moved: Input, changes: list[Change], held: Mapping[str, float]
) -> _Contrasts:
    """Each change at each setting of the partners, as the difference between two rows of the design."""
    partners = _partners(moved, inputs)
    options = [_settings(partner, inputs, held) for partner in partners]
    _check_count(len(changes) * math.prod(map(len, options)), moved.name)
    combined = list(product(*options))
    texts = [_setting_text(partners, values) for values in combined]
    fixed = {
        partner.name: np.tile([values[place] for values in combined], len(changes))
        for place, partner in enumerate(partners)
    }
    starts = np.repeat([change.before for change in changes], len(combined))
    ends = np.repeat([change.after for change in changes], len(combined))
    with np.errstate(all="ignore"):
        old_columns, old, old_offset = _entries(encoding, inputs, moved, fixed | {moved.name: starts})
        new_columns, new, new_offset = _entries(encoding, inputs, moved, fixed | {moved.name: ends})
        # Where both ends fall in one column, take the difference now, so that it can be exactly zero.
        same = old_columns == new_columns
        numbers = np.hstack([new - old * same, -old * ~same])
        shifts = new_offset - old_offset
    is_defined = np.isfinite(numbers).all(axis=1) & np.isfinite(shifts) & np.isfinite(starts)
    for values in fixed.values():
        is_defined &= np.isfinite(values)
    return _Contrasts(
        [change.term for change in changes for _ in combined],
        [change.contrast for change in changes for _ in combined],
        texts * len(changes),
        [moved.name] * len(starts),
        np.hstack([new_columns, old_columns]),
        np.where(is_defined[:, None], numbers, 0.0),
        np.where(is_defined, shifts, np.nan),
    )


def _setting_text(partners: list[Input], values: Sequence[float]) -> str | None:
    texts = [
        f"{partner.name}: {UNKNOWN}" if math.isnan(value) else f"{partner.name} = {partner.shown(value)}"
        for partner, value in zip(partners, values, strict=True)
    ]
    return ", ".join(texts) or None


def _entries(
    encoding: Encoding, inputs: Inputs, moved: Input, settings: Settings
) -> tuple[Integers, Floats, Floats]:
    """The design's columns and numbers in the terms that read a column, and the offset if it does too."""
    count = len(settings[moved.name])
    variables = [variable for term in moved.terms for variable in term.variables]
    values = Values(count, variables_at(variables, inputs, settings))
    entries = [slot.entries() for slot in encoding.slots(values, moved.terms)] or [(0, 0.0)]
    if moved.member is not None:
        entries.append((moved.member.column, moved.as_numbers(settings[moved.name])))
    columns = np.column_stack([np.broadcast_to(column, count) for column, _ in entries])
    numbers = np.column_stack([np.broadcast_to(number, count) for _, number in entries])
    offset = np.zeros(count) if moved.offset is None else evaluate_at(moved.offset, inputs, settings)
    return columns, numbers.astype(float), offset


def _member_contrasts(
    encoding: Encoding, group: Group, inputs: Inputs, step_of: Mapping[str, Step], only: Container[str] | None
) -> _Contrasts:
    """For the members that no other term reads. Each is one column of the design."""
    first = next(columns.start for other, columns in encoding.groups if other is group)
    changes: list[Change] = []
    columns = []
    for place, name in enumerate(group.column_names()):
        if name in inputs or not (only is None or name in only):
            continue
        own = [Change(name, "per 1", 0.0, 1.0)]
        if name in step_of:
            member = member_input(name, Member(group, place, first + place))
            own = number_changes(member, step_of[name], inputs, {})
        changes += own
        columns += [first + place] * len(own)
    names = [change.term for change in changes]
    return _Contrasts(
        names,
        [change.contrast for change in changes],
        [None] * len(names),
        names if group.bare else [group.name] * len(names),
        np.array(columns, dtype=int)[:, None],
        np.array([change.after - change.before for change in changes], dtype=float)[:, None],
        np.zeros(len(names)),
    )


def _table(
    equations: Equations, equation: int, part: _Contrasts, level: float, revise: Revise | None
) -> pl.DataFrame:
    parameters = equations.family.layout[equation][part.columns]
    estimates = (equations.parameters[parameters] * part.numbers).sum(axis=1) + part.shifts
    variances = np.full(len(estimates), np.nan)
    if equations.covariance is not None:
        covariances = equations.covariance[parameters[:, :, None], parameters[:, None, :]]
        variances = np.einsum("ri,rij,rj->r", part.numbers, covariances, part.numbers)
    estimates[~equations.estimable(part.columns, part.numbers)] = np.nan
    wald = wald_columns(estimates, np.sqrt(np.where(variances > 0, variances, np.nan)), level)
    if revise:
        revised = revise(parameters, part.numbers, wald)
        # A profile tests the coefficients against zero, which is not a ratio of 1 if the offset moves too.
        is_other_test = (part.shifts != 0) & (revised["p_value"] != wald["p_value"])
        wald = revised | {"p_value": np.where(is_other_test, np.nan, revised["p_value"])}
    texts: dict[str, Any] = {"term": part.terms, "contrast": part.contrasts, "at": part.settings}
    if equations.family.kind == "multinomial":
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

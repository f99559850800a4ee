"""The changes that odds ratios speak of, as contrasts of the coefficients.

One column changes, through every term that reads it, while the columns that share those terms are held. The
contrast is the difference between the two rows of the design matrix.
"""

import math
from collections.abc import Container, Iterator, Mapping, Sequence
from itertools import combinations, product
from typing import Any

import numpy as np
from msgspec import Struct

from oddsmith.base.arrays import Floats, Integers
from oddsmith.base.errors import DataError, LimitError
from oddsmith.base.words import spelt
from oddsmith.formula.encoding import Encoding
from oddsmith.formula.expressions import columns_in
from oddsmith.formula.terms.factor import Factor
from oddsmith.formula.terms.group import Group
from oddsmith.formula.values import Values
from oddsmith.inference.effects.calculus import comparisons_in
from oddsmith.inference.effects.inputs import (
    GroupMember,
    Input,
    Inputs,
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
from oddsmith.inference.effects.steps import UNKNOWN, Change, Step, crossings, missing_change, number_changes

MOST_CONTRASTS = 1_000_000


class ChangeContrasts(Struct, frozen=True):
    """Some changes, each of which adds to a linear predictor its `numbers` times its `columns`' coefficients.

    Attributes:
        settings: where the other columns are held, in words.
        variables: the name of the column, or of its group.
        offsets: the change in the offset. It is NaN for a change that the formula's arithmetic can't make.
        held: the first of the other columns that are held, if any are.
    """

    changes: list[Change]
    settings: list[str | None]
    variables: list[str]
    columns: Integers
    numbers: Floats
    offsets: Floats
    held: str | None = None

    @classmethod
    def empty(cls) -> "ChangeContrasts":
        """No changes."""
        return cls([], [], [], np.zeros((0, 1), dtype=int), np.zeros((0, 1)), np.zeros(0))


def change_contrasts(
    encoding: Encoding, steps: Any, levels: Any, at: Mapping[str, Any], only: Sequence[str] | None
) -> Iterator[ChangeContrasts]:
    """The contrasts of each column, in the formula's order. The arguments are those of `odds_ratios`."""
    inputs = inputs_of(encoding)
    groups = {group.name: (group, members) for group, members in encoding.groups}
    numbers = [name for name, each in inputs.items() if each.factor is None]
    factors = [name for name, each in inputs.items() if each.factor is not None]
    members = [name for group, _ in encoding.groups for name in group.column_names() if name not in inputs]
    step_of = _by_name(steps, inputs, numbers + members, spelt("steps", "--step"))
    pairs_of = _by_name(levels, inputs, factors, "levels")
    held = _read_held(at, inputs)
    wanted = None if only is None else _read_only(only, encoding, inputs, members)

    names = []
    for variable in encoding.variables:
        names += [variable.name] if variable.name in groups else columns_read([variable])
    # A column of the offset alone has no coefficient, so it gets a ratio only if it is asked for by name.
    if isinstance(steps, Mapping):
        names += [name for name in step_of if name in inputs]
    names += [name for name in wanted or () if name in inputs]

    for name in dict.fromkeys(names):
        is_wanted = wanted is None or name in wanted
        if name in groups:
            yield _member_contrasts(*groups[name], inputs, step_of, None if is_wanted else wanted)
        elif is_wanted:
            moved = inputs[name]
            if moved.factor is None:
                changes = _number_changes(moved, step_of.get(name), inputs, held)
            else:
                changes = _level_changes(moved.factor, pairs_of.get(name))
            yield _contrasts(encoding, inputs, moved, changes, held)


# Reading the arguments.


def _by_name(given: Any, inputs: Inputs, names: list[str], argument: str) -> dict[str, Any]:
    """An argument's value for each column, whether it gives one for all or names some."""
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
    numbers = {number.name: number for number in encoding.numbers}
    known = [*inputs, *(group.name for group, _ in encoding.groups), *members]
    wanted = []
    for name in only:
        if name in numbers:
            wanted += columns_read([numbers[name]])
        else:
            wanted.append(find_input(inputs, known, name, "only"))
    return wanted


# The changes of one column.


def _number_changes(
    moved: Input, step: Step | None, inputs: Inputs, held: Mapping[str, float]
) -> list[Change]:
    changes = number_changes(moved, step, inputs, held)
    if moved.was_missing:
        changes.append(missing_change(moved))
    if step is not None and not isinstance(step, str):
        for partner in _partners(moved, inputs):
            if partner.name not in held and math.isnan(_settings(partner, inputs, held)[0]):
                raise unknown_range(partner.name, "Give its value in at")
    return changes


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
        shown = factor.levels[after] if before == 0 else contrast
        changes.append(Change(f"{factor.name}[{shown}]", contrast, before, after))
    return changes


def _check_count(count: int, name: str) -> None:
    if count > MOST_CONTRASTS:
        raise LimitError(
            f"{name} would have {count:,} odds ratios, and the limit is {MOST_CONTRASTS:,}. "
            "Name the levels to compare, or fix the variables that it interacts with."
        )


# Where the other columns are held.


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


def _setting_text(partners: list[Input], values: Sequence[float]) -> str | None:
    texts = [
        f"{partner.name}: {UNKNOWN}" if math.isnan(value) else f"{partner.name} = {partner.shown(value)}"
        for partner, value in zip(partners, values, strict=True)
    ]
    return ", ".join(texts) or None


# From changes to contrasts.


class _DesignRows(Struct, frozen=True):
    """Some rows of the design matrix, in the terms that read one column, with the offset if it does too."""

    columns: Integers
    numbers: Floats
    offset: Floats

    @classmethod
    def at(cls, encoding: Encoding, inputs: Inputs, moved: Input, settings: Settings) -> "_DesignRows":
        """The rows whose columns have these settings."""
        count = len(settings[moved.name])
        variables = [variable for term in moved.terms for variable in term.variables]
        values = Values(count, variables_at(variables, inputs, settings))
        entries = [slot.entries() for slot in encoding.slots(values, moved.terms)] or [(0, 0.0)]
        if moved.member is not None:
            entries.append((moved.member.column, moved.as_numbers(settings[moved.name])))
        columns = np.column_stack([np.broadcast_to(column, count) for column, _ in entries])
        numbers = np.column_stack([np.broadcast_to(number, count) for _, number in entries])
        offset = np.zeros(count) if moved.offset is None else evaluate_at(moved.offset, inputs, settings)
        return cls(columns, numbers.astype(float), offset)


def _contrasts(
    encoding: Encoding, inputs: Inputs, moved: Input, changes: list[Change], held: Mapping[str, float]
) -> ChangeContrasts:
    """Each change at each combination of the partners' settings."""
    partners = _partners(moved, inputs)
    options = [_settings(partner, inputs, held) for partner in partners]
    _check_count(len(changes) * math.prod(map(len, options)), moved.name)
    combined = list(product(*options))
    fixed = {
        partner.name: np.tile([values[place] for values in combined], len(changes))
        for place, partner in enumerate(partners)
    }
    starts = np.repeat([change.before for change in changes], len(combined))
    ends = np.repeat([change.after for change in changes], len(combined))
    with np.errstate(all="ignore"):
        before = _DesignRows.at(encoding, inputs, moved, fixed | {moved.name: starts})
        after = _DesignRows.at(encoding, inputs, moved, fixed | {moved.name: ends})
        # Where both ends fall in one column, take the difference now, so that it can be exactly zero.
        same = before.columns == after.columns
        numbers = np.hstack([after.numbers - before.numbers * same, -before.numbers * ~same])
        offsets = after.offset - before.offset
    is_defined = np.isfinite(numbers).all(axis=1) & np.isfinite(offsets) & np.isfinite(starts)
    for values in fixed.values():
        is_defined &= np.isfinite(values)
    return ChangeContrasts(
        changes=[change for change in changes for _ in combined],
        settings=[_setting_text(partners, values) for values in combined] * len(changes),
        held=partners[0].name if partners else None,
        variables=[moved.name] * len(starts),
        columns=np.hstack([after.columns, before.columns]),
        numbers=np.where(is_defined[:, None], numbers, 0.0),
        offsets=np.where(is_defined, offsets, np.nan),
    )


def _member_contrasts(
    group: Group, members: slice, inputs: Inputs, step_of: Mapping[str, Step], only: Container[str] | None
) -> ChangeContrasts:
    """For the members that no other term reads. Each is one column of the design matrix."""
    changes: list[Change] = []
    columns = []
    for place, name in enumerate(group.column_names()):
        if name in inputs or not (only is None or name in only):
            continue
        column = members.start + place
        own = [Change.per(name, 1.0)]
        if name in step_of:
            member = member_input(name, GroupMember(group, place, column))
            own = number_changes(member, step_of[name], inputs, {})
        changes += own
        columns += [column] * len(own)
    return ChangeContrasts(
        changes=changes,
        settings=[None] * len(changes),
        variables=[change.term if group.members_are_terms else group.name for change in changes],
        columns=np.array(columns, dtype=int)[:, None],
        numbers=np.array([change.after - change.before for change in changes], dtype=float)[:, None],
        offsets=np.zeros(len(changes)),
    )

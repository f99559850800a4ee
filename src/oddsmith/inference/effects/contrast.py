"""The contrast between two sets of values: several columns change at once, and the others are held."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from oddsmith.base.errors import DataError
from oddsmith.base.words import listed
from oddsmith.formula.encoding import Encoding
from oddsmith.formula.expressions import columns_in
from oddsmith.formula.values import Values
from oddsmith.inference.effects.changes import ChangeContrasts
from oddsmith.inference.effects.inputs import (
    Input,
    columns_read,
    evaluate_at,
    find_input,
    unknown_range,
    variables_at,
    with_members,
)
from oddsmith.inference.effects.steps import Change


def contrast_between(encoding: Encoding, first: Any, second: Any) -> ChangeContrasts:
    """The first row of the design matrix less the second, in the terms that read the named columns.

    A column that shares a term with one that changes, and isn't named, is held at its mean or its
    commonest level.
    """
    for given in (first, second):
        if not isinstance(given, Mapping) or not given:
            raise DataError(
                f'A set of values is {given!r:.60}. Give columns and values, as in {{"age": 40}}.'
            )
    inputs = with_members(encoding, [*first, *second])
    after = _read_values(first, inputs, "The first set of values")
    before = _read_values(second, inputs, "The second set of values")
    if unpaired := [name for name in inputs if (name in after) != (name in before)]:
        raise DataError(
            f"Only one of the two sets of values has {listed(unpaired)}. Name the same columns in both, "
            "with equal values for any that are to be held."
        )
    changed = [inputs[name] for name in after if after[name] != before[name]]
    if not changed:
        raise DataError("The two sets of values are the same, so there is nothing to compare. Change one.")

    terms = list({term.name: term for each in changed for term in each.terms}.values())
    variables = [variable for term in terms for variable in term.variables]
    read = columns_read(variables)
    offset = encoding.offset if any(each.offset is not None for each in changed) else None
    if offset is not None:
        read += [column.name for column in columns_in(offset)]
    settings = {name: np.array([after[name], before[name]]) for name in after}
    moving = {each.name for each in changed}
    held = [inputs[name] for name in dict.fromkeys(read) if name not in moving]
    for each in held:
        settings.setdefault(each.name, np.full(2, each.typical))
        if math.isnan(settings[each.name][0]):
            raise unknown_range(each.name, "Give its value in both sets")

    with np.errstate(all="ignore"):
        slots = encoding.slots(Values(2, variables_at(variables, inputs, settings)), terms)
        entries = [slot.entries() for slot in slots]
        entries += [(each.member.column, settings[each.name]) for each in changed if each.member is not None]
        weights = np.zeros(encoding.width)
        for columns, numbers in entries:
            np.add.at(weights, np.broadcast_to(columns, 2), numbers * np.array([1.0, -1.0]))
        offsets = np.zeros(1) if offset is None else -np.diff(evaluate_at(offset, inputs, settings))

    text = f"{_in_words(changed, after)} vs {_in_words(changed, before)}"
    if not (np.isfinite(weights).all() and np.isfinite(offsets).all()):
        raise DataError(f"The formula's arithmetic is undefined at {text}. Choose other values.")
    # The intercept's weight is zero. It is kept so that there is always a column.
    columns = np.union1d([0], np.flatnonzero(weights))
    return ChangeContrasts(
        changes=[Change(text, text, 0.0, 1.0)],
        settings=[_in_words(held, {name: values[0] for name, values in settings.items()}) or None],
        variables=[changed[0].name],
        columns=columns[None],
        numbers=weights[columns][None],
        offsets=offsets,
    )


def _read_values(given: Any, inputs: Mapping[str, Input], argument: str) -> dict[str, float]:
    named = {find_input(inputs, list(inputs), name, argument, values=True): given[name] for name in given}
    return {name: inputs[name].read(value, argument) for name, value in named.items()}


def _in_words(columns: list[Input], values: Mapping[str, float]) -> str:
    return ", ".join(f"{each.name} = {each.shown(values[each.name])}" for each in columns)

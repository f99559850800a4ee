"""The round step by which each number is changed, and each change in words."""

from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl

from oddsmith.formula.encoding import Encoding
from oddsmith.inference.effects.inputs import Input, inputs_of
from oddsmith.inference.effects.steps import Step, is_zero_or_one, readable_step
from oddsmith.model.fitted import FittedModel

_MOST_STEPS = 2_000  # A wider group's members are each given per unit.


def round_steps(model: FittedModel, only: Sequence[str] | None = None) -> dict[str, Step]:
    """A step for each number. A matrix's columns each have their own; a named group's members share one."""
    encoding = model.equations.encoding
    steps: dict[str, Step] = {}
    for group, _ in encoding.groups:
        members: Sequence[str] = ()
        if only is None and group.width <= _MOST_STEPS:
            members = group.column_names()
        if group.members_are_terms:
            steps |= dict.fromkeys(only or members, "round")
        else:
            steps |= dict.fromkeys(members, readable_step(min(group.low), max(group.high)))
    numbers = [name for name, each in inputs_of(encoding).items() if each.factor is None and each.terms]
    return steps | dict.fromkeys(numbers, "round")


def term_columns(encoding: Encoding) -> pl.DataFrame:
    """For each term that a marginal effect can have, its user's column and that column's round step."""
    found: dict[str, tuple[str, float]] = {}
    for group, _ in encoding.groups:
        shared_step = readable_step(min(group.low), max(group.high))
        for name, low, high in zip(group.column_names(), group.low, group.high, strict=True):
            if group.members_are_terms:
                found[name] = (name, readable_step(low, high))
            else:
                found[name] = (group.name, shared_step)
    for number in encoding.numbers:  # A comparison has effects under its own name.
        found[number.name] = found[f"{number.name}[missing]"] = (number.source_columns[0], 1.0)
    for name, column_input in inputs_of(encoding).items():
        training = column_input.training
        step = 1.0 if training is None else readable_step(training.low, training.high)
        found[name] = (name, step)
        levels: Sequence[str] = ["missing"] if column_input.factor is None else column_input.factor.levels
        if column_input.binned is not None:
            levels = list(filter(None, column_input.binned.bin_labels()))
        found |= {f"{name}[{level}]": (name, 1.0) for level in levels}
    schema = {"term": pl.String, "variable": pl.String, "step": pl.Float64}
    return pl.DataFrame([(term, *rest) for term, rest in found.items()], schema, orient="row")


def levels_by_term(inputs: Mapping[str, Input]) -> dict[str, tuple[str, str]]:
    """The level and the reference that each factor's term, such as "Home[rent]", compares."""
    found: dict[str, tuple[str, str]] = {}
    for name, column in inputs.items():
        if column.factor is not None:
            reference, *others = column.factor.levels
            found |= {f"{name}[{level}]": (level, reference) for level in others}
    return found


def readable_contrast(row: Mapping[str, Any], column: Input | None) -> str:
    """As in "per 1,000", "per day" or "missing vs the mean". `column` is None for a group's member."""
    step = row["step"]
    training = None
    if column is not None and column.factor is None:
        training = column.training
    if step is None:
        is_binned = column is not None and column.binned is not None
        if training is not None and not is_binned and row["term"] == f"{row['variable']}[missing]":
            return "missing vs the mean"
        return str(row["contrast"])
    size = f"{step:g}"
    if step % 1 == 0 and 0 <= step < 1e10:
        size = f"{step:,.0f}"
    if column is not None and column.is_time:
        return "per day" if step == 1 else f"per {size} days"
    if step == 1 and training is not None and is_zero_or_one(training):
        return "0 to 1"
    return f"per {size}"

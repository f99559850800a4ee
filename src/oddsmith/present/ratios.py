"""Odds ratios for people to read: for round steps, since one for a unit of income is 1 to the eye."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl

from oddsmith.inference.effects.inputs import columns_read, inputs_of
from oddsmith.inference.effects.steps import Step, is_zero_or_one, readable_step
from oddsmith.model.model import Model

_MOST_STEPS = 2_000


def round_steps(model: Model, only: Sequence[str] | None = None) -> dict[str, Step]:
    """By column. A matrix's columns each have their own step, and a named group's members share one."""
    encoding = model.equations.encoding
    steps: dict[str, Step] = {}
    for group, _ in encoding.groups:
        every = group.column_names() if only is None and group.width <= _MOST_STEPS else ()
        if group.bare:
            steps |= dict.fromkeys(only or every, "round")
        else:
            steps |= dict.fromkeys(every, readable_step(min(group.low), max(group.high)))
    numbers = [name for name, each in inputs_of(encoding).items() if each.factor is None and each.terms]
    return steps | dict.fromkeys(numbers, "round")


def columns_beside(model: Model, places: Sequence[int]) -> list[list[str]]:
    """For some effects in the order shown, the columns whose odds ratios stand beside each.

    A column's ratios take in every term that reads it, so they are given once: beside the first of its
    simplest terms. A named group has none, since it would be a line for each member.
    """
    encoding = model.equations.encoding
    if any(group.bare for group, _ in encoding.groups):
        return [[encoding.effects[place].name] for place in places]
    beside: dict[int, list[str]] = {}
    taken: set[str] = set()
    for place in sorted(places, key=lambda place: len(encoding.terms[place].variables)):
        beside[place] = [name for name in columns_read(encoding.terms[place].variables) if name not in taken]
        taken.update(beside[place])
    return [beside[place] for place in places]


def reworded(ratios: pl.DataFrame, model: Model) -> list[dict[str, Any]]:
    """The rows of `Model.odds_ratios`, with contrasts such as "per 1,000" and "missing vs the mean"."""
    inputs = inputs_of(model.equations.encoding)

    def contrast(row: Mapping[str, Any]) -> str:
        text: str = row["contrast"]
        moved = inputs.get(row["variable"])
        if moved is not None and moved.factor is not None:
            return text
        if text.startswith("missing vs "):
            return "missing vs the mean"
        step = re.fullmatch(r"per (\d+|[\d.]+e\+0\d)", text)
        if step:
            text = f"per {float(step[1]):,.0f}"
        if moved is not None and moved.is_time and text.startswith("per "):
            return "per day" if text == "per 1" else f"{text} days"
        if moved is not None and moved.training is not None and is_zero_or_one(moved.training):
            return "0 to 1" if text == "per 1" else text
        return text

    return [row | {"contrast": contrast(row)} for row in ratios.to_dicts()]


def strongest(table: pl.DataFrame, most: int) -> pl.DataFrame:
    """Up to `most` coefficients or odds ratios: by p-value, and after that by size. They keep their order."""
    if len(table) <= most:
        return table
    size = pl.col("odds_ratio").log() if "odds_ratio" in table.columns else pl.col("estimate")
    ranked = table.with_row_index("_row").sort("p_value", -size.abs(), nulls_last=True, maintain_order=True)
    return ranked.head(most).sort("_row").drop("_row")

"""Odds ratios for people to read: for round steps, since one for a unit of income is 1 to the eye."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl

from oddsmith.design.variables import Group, Number
from oddsmith.inference.odds import Step
from oddsmith.model.model import Model

_MOST_STEPS = 2_000


def readable_step(low: float, high: float) -> float:
    """One unit, unless that is a sliver of the range or more than all of it; then a power of ten."""
    span = high - low
    if 1 <= span < 100 or not 1e-300 < span < math.inf:
        return 1.0
    return float(f"1e{math.floor(math.log10(span / 3))}")


def _step(number: Number) -> Step:
    step = readable_step(number.low, number.high)
    if number.curve is None:
        return step
    # Along a curve the ratio depends on where the step starts: at a round number near the mean.
    start = max(min(math.floor(number.mean / step) * step, number.high - step), number.low)
    return start, start + step


def round_steps(model: Model, only: Sequence[str] | None = None) -> dict[str, Step]:
    """A matrix's columns each have their own step, and a named group's members share one."""
    steps: dict[str, Step] = {}
    for variable in model.equations.encoding.variables:
        if isinstance(variable, Number) and (only is None or variable.name in only):
            steps[variable.name] = _step(variable)
        elif isinstance(variable, Group):
            every = variable.column_names() if only is None and variable.width <= _MOST_STEPS else ()
            if not variable.bare:
                steps |= dict.fromkeys(every, readable_step(min(variable.low), max(variable.high)))
                continue
            for name in only or every:
                member = int(name.removeprefix(variable.name)) - 1
                steps[name] = readable_step(variable.low[member], variable.high[member])
    return steps


def reworded(ratios: pl.DataFrame, model: Model) -> list[dict[str, Any]]:
    """The rows of `Model.odds_ratios`, with contrasts such as "per 1,000" and "missing vs the mean"."""
    numbers = {each.name for each in model.equations.encoding.variables if isinstance(each, Number)}

    def contrast(row: Mapping[str, Any]) -> str:
        text: str = row["contrast"]
        if text.startswith("missing vs ") and row["variable"] in numbers:
            return "missing vs the mean"
        step = re.fullmatch(r"per (\d+|[\d.]+e\+0\d)", text)
        return f"per {float(step[1]):,.0f}" if step else text

    return [row | {"contrast": contrast(row)} for row in ratios.to_dicts()]


def strongest(table: pl.DataFrame, most: int) -> pl.DataFrame:
    """Up to `most` coefficients or odds ratios: by p-value, and after that by size. They keep their order."""
    if len(table) <= most:
        return table
    size = pl.col("odds_ratio").log() if "odds_ratio" in table.columns else pl.col("estimate")
    ranked = table.with_row_index("_row").sort("p_value", -size.abs(), nulls_last=True, maintain_order=True)
    return ranked.head(most).sort("_row").drop("_row")

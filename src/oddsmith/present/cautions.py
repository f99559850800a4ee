"""Sentences for figures that would mislead by themselves. Each is "" where there is nothing to say."""

from collections.abc import Mapping
from typing import Any

import polars as pl

from oddsmith.base.words import listed
from oddsmith.decision.rules.choice import Choice
from oddsmith.decision.rules.parse import Limit, read_rule
from oddsmith.decision.sentences import stated
from oddsmith.model.model import Model
from oddsmith.present.numerals import shortened
from oddsmith.present.wording import RATES

_INFLATED = 30


def hidden_terms(model: Model) -> str:
    """Each term is tested given the others, so near copies rank last however much they matter."""
    if model.equations.covariance is None or len(model.equations.encoding.effects) < 2:
        return ""
    names = model.variance_inflation().filter(pl.col("std_error_factor") > _INFLATED)["term"]
    if names.is_empty():
        return ""
    return (
        f"Other terms nearly repeat {listed([shortened(name, 40) for name in names], most=8)}, which makes "
        f"the standard errors over {_INFLATED} times as large. Such a term can look weak and still matter."
    )


def beyond_guarantee(choice: Choice, figures: Mapping[str, Any]) -> str:
    """`figures` are the rates of some rows at the choice, with their intervals."""
    if choice.confidence is None or not isinstance(limit := read_rule(choice.rule), Limit):
        return ""
    name, sign = limit.measure, 1 if limit.is_floor else -1
    value, best = figures.get(name), figures.get(f"{name}_{'upper' if limit.is_floor else 'lower'}")
    if value is None or best is None or not sign * value < sign * limit.bound:
        return ""
    start = f"{RATES[name][0]} on these rows misses the guaranteed {stated(limit.bound)}"
    if sign * best >= sign * limit.bound:
        return f"{start}, but by no more than chance explains in a sample of this size."
    return (
        f"{start}, by more than chance explains. Check that they are like the rows that chose the threshold."
    )

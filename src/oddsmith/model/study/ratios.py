"""Odds ratios as a study reports them, where a column of zeros and ones counts as two levels."""

from collections.abc import Mapping
from itertools import product

import polars as pl

from oddsmith.inference.effects.inputs import Input, columns_read, inputs_of
from oddsmith.inference.effects.steps import Step, is_zero_or_one
from oddsmith.inference.wald import USUAL_LEVEL
from oddsmith.model import statistics
from oddsmith.model.fitted import FittedModel


def is_indicator(column: Input) -> bool:
    """Whether it is a number that was only ever 0 or 1."""
    return column.factor is None and column.training is not None and is_zero_or_one(column.training)


def adjusted_ratios(
    model: FittedModel,
    steps: Mapping[str, Step] | Step | None,
    interval: str | None,
    level: float = USUAL_LEVEL,
) -> pl.DataFrame:
    """`odds_ratios` with its facts, but with an interacting indicator held at 0 and at 1, not at its mean."""

    def ratios(only: str | None = None, at: Mapping[str, int] | None = None) -> pl.DataFrame:
        return statistics.odds_ratios(
            model, steps, at=at, only=only, interval=interval, level=level, with_facts=True
        )

    table = ratios()
    inputs = inputs_of(model.equations.encoding)
    redone = {}
    for name, column in inputs.items():
        sharing = columns_read(variable for term in column.terms for variable in term.variables)
        if held := [other for other in sharing if other != name and is_indicator(inputs[other])]:
            settings = (dict(zip(held, values, strict=True)) for values in product((0, 1), repeat=len(held)))
            redone[name] = pl.concat(ratios(name, at) for at in settings)
    if not redone:
        return table
    # Each change keeps its place, and has its settings together.
    change = [name for name in ("level", "variable", "term", "contrast") if name in table.columns]
    every_row = pl.concat([table.filter(~pl.col("variable").is_in(list(redone))), *redone.values()])
    places = table.select(change).unique(maintain_order=True)
    return places.join(every_row, change, maintain_order="left_right").select(table.columns)

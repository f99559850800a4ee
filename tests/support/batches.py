"""A population to draw training rows and later batches from, and a model of it."""

from functools import cache

import numpy as np
import polars as pl
from scipy.special import expit

import oddsmith as od


def batch(rows, seed, **shifts):
    """`shifts` move the named numbers by so many standard deviations, after the labels are drawn."""
    random = np.random.default_rng(seed)
    numbers = {name: random.normal(size=rows) for name in ("strong", "weak", "idle")}
    plan = random.choice(3, rows, p=[0.7, 0.28, 0.02])
    events = random.random(rows) < expit(1.5 * numbers["strong"] + 0.3 * numbers["weak"] + plan / 2 - 1)
    table = pl.DataFrame({name: each + shifts.get(name, 0) for name, each in numbers.items()})
    return table.with_columns(
        plan=pl.Series(["basic", "plus", "gold"]).gather(plan),
        spend=pl.Series(np.where(random.random(rows) < 0.05, np.nan, random.lognormal(size=rows))).fill_nan(
            None
        ),
        y=events,
    )


@cache
def guaranteed(rule="recall >= 0.9"):
    model = od.fit(
        batch(6_000, 0),
        "y ~ strong + weak + idle + plan + log(spend)",
        missing="indicator",
        split=(50, 25, 25),
    )
    return model.decide(rule, confidence=0.95)

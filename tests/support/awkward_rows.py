"""A table with all that real ones have, in which every column and some pairs bear on the label."""

from functools import cache

import numpy as np
import polars as pl


@cache
def awkward_rows(rows=2400, seed=0):
    """Gaps, a spike at zero, ties, a binary column, many levels, times, and a column that never varies."""
    random = np.random.default_rng(seed)
    age = random.uniform(18, 80, rows)
    debt = np.where(random.random(rows) < 0.7, 0, random.lognormal(7, 1.5, rows))
    income = random.lognormal(3, 0.5, rows)
    lacks_income = random.random(rows) < 0.1
    town = np.minimum(random.geometric(0.12, rows), 30)
    owner = random.random(rows) < 0.4
    days = 19_000 + random.uniform(0, 1100, rows)
    job = random.choice(["clerk", "cook", "nurse", ""], rows, p=[0.4, 0.3, 0.2, 0.1])
    log_odds = (
        np.sin(age / 7)
        + 1.5 * (debt > 0)
        + np.where(lacks_income, 1.5, 3 - np.log(income))
        + np.cos(town * 2.0)
        + np.where(owner, 1, -1) * (age - 50) / 15
        + (job == "cook") * (1 + (age - 50) / 15)
        + np.sin(2 * np.pi * days)
        + np.sin(2 * np.pi * days / 365.25)
        + 1.0 * (np.floor(days) % 7 == 2)
        - 1
    )
    latent = log_odds + random.logistic(size=rows)
    return pl.DataFrame(
        {
            "age": age,
            "debt": debt,
            "income": pl.Series(np.where(lacks_income, np.nan, income), nan_to_null=True),
            "children": random.poisson(1.2, rows),
            "owner": owner.astype(int),
            "town": [f"town {number}" for number in town],
            "job": pl.Series(job).replace("", None),
            "opened": pl.Series((days * 86_400).astype(int) * 1000).cast(pl.Datetime("ms")),
            "branch": np.full(rows, 7),
            "y": latent > 0,
            "grade": np.digitize(latent, [-1, 1]),
        }
    )

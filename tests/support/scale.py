"""A table with all that makes pieces differ from one another, and comparisons with its fit in memory."""

from itertools import pairwise

import numpy as np
import polars as pl
from polars.testing import assert_frame_equal

from oddsmith.api.model import fitted_of
from oddsmith.base.progress import listening


def awkward_table(rows=3000, seed=0):
    """Sorted by label, with gaps, several spellings of a level, and a level in the last rows alone."""
    random = np.random.default_rng(seed)
    age, income = random.normal(50, 10, rows), random.lognormal(8, 1, rows)
    site = random.choice(["north", "North ", "south", "east"], rows, p=[0.3, 0.1, 0.3, 0.3])
    logit = 0.05 * (age - 50) - 0.5 * (np.log(income) - 8) + 0.6 * (site == "south") - 0.8
    latent = logit + random.logistic(size=rows)
    table = pl.DataFrame(
        {
            "y": (latent > 0).astype(int),
            "grade": np.array(["low", "mid", "high"])[np.digitize(latent, [-1, 0.5])],
            "age": np.where(random.random(rows) < 0.03, np.nan, age),
            "income": income,
            "site": site,
            "count": random.integers(0, 4, rows),
            "share": random.uniform(0.1, 2, rows),
            "patient": [f"P{number:04}" for number in random.integers(0, rows // 6, rows)],
            "day": random.integers(0, 400, rows),
            "part": random.choice(["train", "valid", "test"], rows, p=[0.6, 0.2, 0.2]),
        }
    ).with_columns(pl.col("age").fill_nan(None))
    late = table.tail(90).with_columns(site=pl.lit("west"))
    return pl.concat([table.head(rows - 90).sort("y", maintain_order=True), late])


def write_parts(table, folder, suffix="parquet", cuts=(0.1, 0.35, 0.35, 0.7, 0.97)):
    """Files of uneven length, one of them empty."""
    folder.mkdir(exist_ok=True)
    edges = [0, *(round(cut * table.height) for cut in cuts), table.height]
    for number, (start, stop) in enumerate(pairwise(edges), start=7):
        getattr(table[start:stop], f"write_{suffix}")(folder / f"part-{number}.{suffix}")
    return folder


def assert_same(found, expected, tolerance=1e-8):
    assert_frame_equal(found, expected, rel_tol=tolerance, abs_tol=1e-12, check_dtypes=False)


def assert_same_fit(found, expected, tolerance=1e-8):
    assert (found.method, found.labels, found.parts) == (expected.method, expected.labels, expected.parts)
    assert [note.facts() for note in found.notes] == [note.facts() for note in expected.notes]
    tables = [
        model.coefficients("wald").select("term", "estimate", "std_error") for model in (found, expected)
    ]
    assert_same(*tables, tolerance)
    assert_same(found.measures(), expected.measures(), tolerance)
    assert_frame_equal(found.confusion(), expected.confusion(), check_dtypes=False)


def count_passes(work):
    heard = []
    with listening(heard.append):
        result = work()
    return heard.count(None), result


def prepared(model):
    """The rows that a fresh model was fitted to."""
    return fitted_of(model).training("This test").rows

"""A loaded model still tells of the held-out events that it couldn't score."""

import re

import numpy as np
import polars as pl
from scipy.special import expit

import oddsmith as od


def test_the_summary_counts_them_after_loading(tmp_path):
    random = np.random.default_rng(0)
    number = random.normal(size=400)
    table = pl.DataFrame({"died": random.random(400) < expit(number), "number": number})
    table = table.with_columns(
        number=pl.when(pl.int_range(400) % 10 > 0).then("number"),
        part=pl.when(pl.int_range(400) < 200).then(pl.lit("train")).otherwise(pl.lit("test")),
    )
    unscored = table.filter("died", pl.col("number").is_null(), part="test").height
    od.fit(table, "died ~ number", split="part").save(tmp_path / "model.json")
    summary = re.sub(r"\s+", " ", str(od.load(tmp_path / "model.json")))
    assert f"But {unscored} more events couldn't be scored" in summary

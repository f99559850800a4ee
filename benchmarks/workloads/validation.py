"""Internal validation by the bootstrap, from the table to the corrected measures."""

import numpy as np
import polars as pl
from scipy.special import expit

import oddsmith as od
from benchmarks.harness import Contest, workload
from benchmarks.r import r_peer


def contest(rows, columns):
    random = np.random.default_rng(41)
    matrix = random.normal(size=(rows, columns))
    labels = random.random(rows) < expit(matrix @ np.linspace(-0.5, 0.5, columns) - 1)
    table = pl.DataFrame(matrix).with_columns(y=labels.astype(np.int64))
    code = 'validate(lrm(y ~ ., table, x = TRUE, y = TRUE), B = 200)["Dxy", "index.corrected"]'
    return Contest(lambda: od.fit(table, "y").validate(200), [r_peer("R's rms", "rms", table, code)])


@workload("validate", "200 bootstrap refits: 5,000 x 10", target=20)
def middling():
    return contest(5_000, 10)


@workload("validate-small", "200 bootstrap refits: 400 x 6", target=20)
def small():
    return contest(400, 6)


@workload("validate-wide", "200 bootstrap refits: 20,000 x 30", target=20)
def wide():
    return contest(20_000, 30)

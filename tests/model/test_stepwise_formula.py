"""The formula of a stepwise model can be fitted again."""

import numpy as np
import polars as pl
import pytest
from scipy.special import expit

import oddsmith as od


@pytest.mark.parametrize(
    "terms",
    ["log(`a b`)", "I(`a b`^2)", "poly(`a b`, 2)", "ns(`a b`, 2)", "C(`c d`)", "`a b` + offset(log(`a b`))"],
)
def test_names_keep_their_backticks(terms):
    random = np.random.default_rng(0)
    number = random.uniform(0.1, 4, 500)
    died = random.random(500) < expit(2 * number - 4)
    table = pl.DataFrame(
        {"has died": died, "a b": number, "c d": number.round(), "noise": random.random(500)}
    )
    chosen = od.fit(table, f"`has died` ~ {terms} + noise").stepwise("bic")
    assert chosen.formula == f"`has died` ~ {terms}"

"""Conditional logistic regression, with standard errors. Each contender returns its loss."""

import numpy as np
import polars as pl

import oddsmith as od
from benchmarks.harness import Accuracy, Contest, workload
from benchmarks.r import r_peer

SETS = 20_000
SET_ROWS = 10
COLUMNS = [f"x{number}" for number in range(1, 11)]
FORMULA = f"case ~ {' + '.join(COLUMNS)} + strata(set)"


def matched_sets(cases):
    """In each set, so many rows with the highest latent values are the cases."""
    random = np.random.default_rng(31)
    matrix = random.normal(size=(SETS * SET_ROWS, len(COLUMNS)))
    latent = matrix @ np.linspace(-0.5, 0.5, len(COLUMNS)) + random.gumbel(size=len(matrix))
    ranks = latent.reshape(SETS, SET_ROWS).argsort(axis=1).argsort(axis=1)
    labels = (ranks >= SET_ROWS - cases).ravel().astype(np.int64)
    return pl.DataFrame(matrix, COLUMNS).with_columns(case=labels, set=np.arange(len(labels)) // SET_ROWS)


def contest(cases):
    table = matched_sets(cases)

    def ours():
        model = od.fit(table, FORMULA)
        model.coefficients("wald")
        return -model.whole_model()["log_likelihood"][0]

    code = f'-clogit({FORMULA}, table, method = "exact")$loglik[2]'
    clogit = r_peer("R's clogit", "survival", table, code)
    return Contest(ours, [clogit], None if clogit.needs else Accuracy(float, clogit.call))


@workload("conditional", "Conditional: 200k x 10, 20,000 sets with one case each", target=20)
def one_case():
    return contest(cases=1)


@workload("conditional-3", "Conditional: 200k x 10, 20,000 sets with three cases each", target=20)
def three_cases():
    return contest(cases=3)

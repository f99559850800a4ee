"""Multiple imputation, from the table to the pooled coefficients.

mice runs its default 5 iterations, and oddsmith its default 5 or more.
"""

from pathlib import Path

import numpy as np
import polars as pl
from scipy.special import expit

import oddsmith as od
from benchmarks.harness import Contest, workload
from benchmarks.r import r_peer

CREDIT = Path(__file__).parents[2] / "examples" / "credit.csv"


def contest(table, outcome, event):
    formula = f"I({outcome} == '{event}') ~ {' + '.join(table.drop(outcome).columns)}"
    code = f"pool(with(mice(table, 20, printFlag = FALSE), glm({formula}, binomial)))$pooled$estimate[1]"

    def ours():
        return od.fit(table, outcome, event=event, missing=od.Impute(20)).coefficients()

    return Contest(ours, [r_peer("R's mice", "mice", table, code)])


@workload("impute", "20 imputations of credit.csv, pooled", target=30)
def credit():
    return contest(pl.read_csv(CREDIT), "Status", "bad")


@workload("impute-numbers", "20 imputations, pooled: 5,000 x 10 numbers, five with gaps in 15%", target=30)
def numbers():
    random = np.random.default_rng(43)
    matrix = random.normal(size=(5_000, 10)) + 0.5 * random.normal(size=(5_000, 1))
    is_event = random.random(len(matrix)) < expit(matrix @ np.linspace(-0.5, 0.5, 10) - 1)
    matrix[:, :5][random.random((len(matrix), 5)) < 0.15] = np.nan
    table = pl.DataFrame(matrix).fill_nan(None).with_columns(y=np.where(is_event, "yes", "no"))
    return contest(table, "y", "yes")

"""Conditional logistic regression, with standard errors. Each contender returns its loss.

R is started, and reads the table, before the race. So only its call to `clogit` is timed.
"""

import shutil
import subprocess
import tempfile
from functools import cache
from pathlib import Path

import numpy as np
import polars as pl

import oddsmith as od
from benchmarks.harness import LEFT_RUNNING, Accuracy, Contest, Peer, workload

SETS = 20_000
SET_ROWS = 10
COLUMNS = [f"x{number}" for number in range(1, 11)]
FORMULA = f"case ~ {' + '.join(COLUMNS)} + strata(set)"

R_SESSION = f"""
suppressPackageStartupMessages(library(survival))
table <- read.csv(commandArgs(TRUE)[1])
requests <- file("stdin", "r")
while (length(readLines(requests, 1))) {{
  cat(format(-clogit({FORMULA}, table, method = "exact")$loglik[2], digits = 17), "\\n")
  flush(stdout())
}}
"""


def matched_sets(cases):
    """In each set, so many rows with the highest latent values are the cases."""
    random = np.random.default_rng(31)
    matrix = random.normal(size=(SETS * SET_ROWS, len(COLUMNS)))
    latent = matrix @ np.linspace(-0.5, 0.5, len(COLUMNS)) + random.gumbel(size=len(matrix))
    ranks = latent.reshape(SETS, SET_ROWS).argsort(axis=1).argsort(axis=1)
    labels = (ranks >= SET_ROWS - cases).ravel().astype(np.int64)
    return pl.DataFrame(matrix, COLUMNS).with_columns(case=labels, set=np.arange(len(labels)) // SET_ROWS)


def has_clogit():
    check = ["Rscript", "-e", "library(survival)"]
    return shutil.which("Rscript") and subprocess.run(check, capture_output=True, check=False).returncode == 0


def contest(cases):
    table = matched_sets(cases)

    def ours():
        model = od.fit(table, FORMULA)
        model.coefficients("wald")
        return -model.whole_model()["log_likelihood"][0]

    @cache
    def session():
        folder = Path(LEFT_RUNNING.enter_context(tempfile.TemporaryDirectory()))
        table.write_csv(folder / "table.csv")
        (folder / "session.R").write_text(R_SESSION)
        command = ["Rscript", folder / "session.R", folder / "table.csv"]
        process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        return LEFT_RUNNING.enter_context(process)

    def clogit():
        """The first call starts R, and the race doesn't time it."""
        print(file=session().stdin, flush=True)
        return float(session().stdout.readline())

    if not has_clogit():
        return Contest(ours, [Peer("R's clogit", clogit, needs="Rscript")])  # Reported as missing.
    return Contest(ours, [Peer("R's clogit", clogit)], Accuracy(float, clogit))


@workload("conditional", "Conditional: 200k x 10, 20,000 sets with one case each", target=20)
def one_case():
    return contest(cases=1)


@workload("conditional-3", "Conditional: 200k x 10, 20,000 sets with three cases each", target=20)
def three_cases():
    return contest(cases=3)

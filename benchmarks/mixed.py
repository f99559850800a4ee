"""A random intercept by adaptive quadrature, with standard errors."""

import shutil
import subprocess
from pathlib import Path

import numpy as np
import polars as pl

import oddsmith as od
from benchmarks.harness import Contest, Peer, figure, race, workload

NAMES = [f"x{column}" for column in range(10)]
FORMULA = f"y ~ {' + '.join(NAMES)} + (1 | g)"
OHIO = Path(__file__).parent.parent / "tests" / "reference" / "data" / "ohio.csv"
OHIO_FORMULA = "resp ~ age + smoke + (1 | id)"
# R times itself, so that its start and its reading don't count.
LME4 = f"""
rows <- read.csv(commandArgs(TRUE)[1])
fit <- function() vcov(lme4::glmer({OHIO_FORMULA}, rows, binomial, nAGQ = 25))
cat(median(replicate(4, system.time(fit())[["elapsed"]])[-1]))
"""


def intercepts_table(rows=200_000, groups=20_000):
    random = np.random.default_rng(30)
    columns = random.normal(size=(rows, len(NAMES)))
    codes = random.integers(groups, size=rows)
    signal = columns @ np.linspace(-0.5, 0.5, len(NAMES)) - 0.5 + random.normal(size=groups)[codes]
    labels = (random.logistic(size=rows) < signal).astype(np.int64)
    return pl.DataFrame({"y": labels, **dict(zip(NAMES, columns.T, strict=True)), "g": codes})


def gpboost(rows):
    from gpboost import GPModel

    matrix = np.column_stack([np.ones(rows.height), rows[NAMES].to_numpy()])
    model = GPModel(group_data=rows["g"].to_numpy(), likelihood="bernoulli_logit")
    model.fit(y=rows["y"].to_numpy(), X=matrix)
    return model.get_coef(std_err=True)


@workload("mixed", "Random intercept: 200k x 10, 20,000 groups", target=5)
def random_intercept():
    """GPBoost stops at Laplace's approximation, and oddsmith takes the integral itself."""
    rows = intercepts_table()
    return Contest(
        lambda: od.fit(rows, FORMULA).coefficients(), [Peer("GPBoost", lambda: gpboost(rows), "gpboost")]
    )


@figure("mixed-small", "Random intercept: ohio with 25 nodes", target="10x lme4")
def ohio():
    rows = pl.read_csv(OHIO)
    (ours,) = race({"oddsmith": lambda: od.fit(rows, OHIO_FORMULA, nodes=25).coefficients()})
    own = f"{ours.seconds * 1000:.3g} ms"
    if shutil.which("Rscript") is None:
        return f"{own}; R is missing"
    answer = subprocess.run(["Rscript", "-e", LME4, str(OHIO)], capture_output=True, text=True, check=False)
    if answer.returncode:
        return f"{own}; lme4 is missing"
    peer = float(answer.stdout)
    return f"{own}; lme4 {peer:.3g} s: {peer / ours.seconds:.1f}x"

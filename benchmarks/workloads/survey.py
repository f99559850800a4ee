"""A logit fitted to a stratified, clustered survey. Each contender returns its standard errors."""

import numpy as np
import polars as pl

import oddsmith as od
from benchmarks.harness import Contest, Peer, workload
from benchmarks.r import r_peer


def survey_table(rows, columns, strata, clusters):
    """The rows come in no order, and each cluster shifts the log-odds."""
    generator = np.random.default_rng(31)
    matrix = generator.normal(size=(rows, columns))
    cluster = generator.integers(clusters, size=rows)
    log_odds = matrix @ generator.normal(0, 0.3, columns) + generator.normal(-1, 0.4, clusters)[cluster]
    return pl.DataFrame(matrix, [f"x{column}" for column in range(columns)]).with_columns(
        y=(generator.logistic(size=rows) < log_odds).astype(np.int64),
        weight=generator.lognormal(5, 0.7, rows),
        stratum=cluster % strata,
        psu=cluster,
    )


@workload("survey", "Survey: 200k x 10, 50 strata, 200 clusters", target=5)
def survey():
    table = survey_table(200_000, 10, 50, 200)
    names = table.columns[:10]

    def ours():
        design = od.Sampling("weight", strata="stratum", cluster="psu")
        return od.fit(table, f"y ~ {' + '.join(names)}", weights=design).coefficients()["std_error"]

    def peer():
        import svy

        sample = svy.Sample(table, svy.Design(stratum="stratum", psu="psu", wgt="weight"))
        return sample.glm.fit("y", x=names, family="binomial").to_polars()

    code = f"""
        design <- svydesign(~psu, strata = ~stratum, weights = ~weight, data = table)
        SE(svyglm(y ~ {" + ".join(names)}, design, family = quasibinomial))[1]
    """
    return Contest(ours, [Peer("svy", peer, "svy"), r_peer("R's survey", "survey", table, code)])

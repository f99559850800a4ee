"""Clusters, surveys, mixed models and matched sets give the same numbers in a shell as in Python."""

import numpy as np
import polars as pl
import pytest

import oddsmith as od

FORMULA = "y ~ x + arm"


@pytest.fixture
def study(folder):
    random = np.random.default_rng(0)
    site = np.repeat(np.arange(24), 25)
    x = random.normal(size=600)
    weight = random.uniform(5, 50, 600)
    table = pl.DataFrame(
        {
            "y": (x + random.normal(size=24)[site] + random.logistic(size=600) > 0).astype(int),
            "x": x,
            "arm": random.choice(["a", "b"], 600),
            "site": site,
            "region": site // 6,
            "weight": weight,
            "n": random.integers(1, 4, 600),
            **{f"rep{each}": weight * (site % 6 != each) * 1.2 for each in range(6)},
        }
    )
    table.write_csv("study.csv")
    return table


CASES = {
    "--cluster site": (FORMULA, {"cluster": "site"}),
    "--frequency n --no-cluster": (FORMULA, {"weights": od.Frequency("n"), "cluster": False}),
    "--sampling n": (FORMULA, {"weights": od.Sampling("n")}),
    "--weights weight --strata region --cluster site --population 30 --domain 'x > -1'": (
        FORMULA,
        {"weights": od.Sampling("weight", strata="region", cluster="site", population=30, domain="x > -1")},
    ),
    "--sampling weight --replicates rep --method JK1": (
        FORMULA,
        {"weights": od.Sampling("weight", replicates="rep", method="JK1")},
    ),
    "--nodes 7": (f"{FORMULA} + (1 | site)", {"nodes": 7}),
    "": (f"{FORMULA} + strata(site)", {}),
}


@pytest.mark.parametrize("flags", CASES)
def test_fit_show_and_analyse(oddsmith, study, flags):
    formula, keywords = CASES[flags]
    expected = od.fit("study.csv", formula, **keywords).coefficients().to_dicts()
    line = f'study.csv "{formula}" {flags}'
    for command in (f"fit {line} --save study.json", "show study.json", f"analyse {line}"):
        assert "arm" in oddsmith(command).words
        assert oddsmith(f"{command} --json").json["coefficients"] == expected


def test_a_mixed_models_tables(oddsmith, study):
    model = od.fit(study, "y ~ x + (1 | site)")
    found = oddsmith('fit study.csv "y ~ x + (1 | site)" --show group-effects --json').json
    assert found["variances"][0]["std_dev"] == pytest.approx(model.variances()["std_dev"][0])
    assert len(found["group_effects"]) == 24


def test_scores_of_a_survey(oddsmith, study):
    design = od.Sampling("weight", strata="region", cluster="site")
    expected = od.scores("y", logit="x", weights=design, table="study.csv").measures()
    line = "threshold study.csv --label y --logit x --sampling weight --strata region --cluster site --json"
    assert oddsmith(line).json["measures"] == expected.to_dicts()


def test_older_sandwiches_use_the_declared_cluster(oddsmith, study):
    expected = od.fit("study.csv", FORMULA).coefficients(errors="HC1", cluster="site").to_dicts()
    found = oddsmith(f'analyse study.csv "{FORMULA}" --cluster site --errors HC1 --show coefficients --json')
    assert found.json["coefficients"] == expected


@pytest.mark.parametrize(
    ("flags", "hint"),
    [
        ("--weights n --sampling weight", "Leave one out"),
        ("--frequency n --strata region", "--sampling n"),
        ("--sampling weight --replicates rep", "--method BRR"),
    ],
)
def test_a_contradiction_is_refused_before_any_reading(oddsmith, flags, hint):
    ran = oddsmith(f"fit absent.csv y {flags}")
    assert ran.status == 2
    assert hint in ran.err

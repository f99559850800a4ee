"""Under every link, each export gives the probabilities and the decisions that `predict` gives."""

import json
import subprocess
from functools import cache

import numpy as np
import polars as pl
import pytest
from scipy import stats
from support import tools
from support.engines import assert_same

import oddsmith as od
from oddsmith.api.model import fitted_of
from oddsmith.export.javascript import predict_function

CURVES = {"logit": stats.logistic, "probit": stats.norm, "cloglog": stats.gumbel_l}
GRADES = ["low", "fair", "good", "top"]
COSTS = {
    actual: dict(zip(GRADES, costs, strict=True))
    for actual, costs in zip(GRADES, [[0, 1, 2, 6], [1, 0, 1, 3], [4, 1, 0, 1], [9, 5, 2, 0]], strict=True)
}
# Each changes a binary model, and gives it another rule or other probabilities.
POLICIES = {
    "default": lambda model, rows: model,
    "threshold": lambda model, rows: model.decide("recall >= 0.9", data=rows),
    "review": lambda model, rows: model.decide("recall >= 0.95, fpr <= 0.05", data=rows),
    "logistic": lambda model, rows: model.recalibrate("logistic").decide("max f1", data=rows),
    "isotonic": lambda model, rows: model.recalibrate("isotonic").decide("max f1", data=rows),
}

links = pytest.mark.parametrize("link", ["probit", "cloglog"])


@cache
def table(seed):
    random = np.random.default_rng(seed)
    dose = random.normal(size=400)
    age = random.uniform(20, 80, 400)
    site = random.choice(["east", "north", "west"], 400)
    latent = dose + np.log(age / 50) + 0.5 * (site == "west") + random.normal(size=400)
    grade = pl.Series(np.array(GRADES)[np.digitize(latent, [-1, 0, 1])], dtype=pl.Enum(GRADES))
    return pl.DataFrame({"dose": dose, "age": age, "site": site, "sick": latent > 0.3, "grade": grade})


@cache
def fitted(outcome, link):
    return od.fit(table(0), f"{outcome} ~ dose + ns(age, 2) + site", link=link, ordered=outcome == "grade")


def rows_to_score():
    """The rows that set the thresholds, then both tails out to the largest doubles, then unusable rows."""
    sizes = [*np.arange(0, 45, 0.25), *np.geomspace(45, 1e4, 60), *(10.0 ** np.arange(5, 300, 7))]
    doses = [*sizes, *np.negative(sizes), 5e-324, None, np.nan, np.inf]
    tails = pl.DataFrame({"dose": pl.Series(doses, dtype=pl.Float64), "age": 50.0, "site": "east"})
    unseen = pl.DataFrame({"dose": 0.0, "age": 50.0, "site": "south"})
    return pl.concat([table(1).select(tails.columns), tails, unseen])


def check(run, model):
    rows = rows_to_score()
    if run.__name__ in ("run_python", "run_javascript"):  # The rows travel as JSON, which has no infinity.
        rows = rows.filter(pl.col("dose").is_infinite().not_().fill_null(True))
    expected = model.predict(rows)
    assert expected["decision"].drop_nulls().n_unique() > 1
    assert expected["probability"].null_count() in (3, 4)
    assert_same(run(model, rows), expected)


@links
@pytest.mark.parametrize("policy", POLICIES)
def test_binary(link, policy, run):
    check(run, POLICIES[policy](fitted("sick", link), table(1)))


@links
@pytest.mark.parametrize("costs", [None, COSTS], ids=["likeliest", "cheapest"])
def test_ordinal(link, costs, run):
    model = fitted("grade", link)
    check(run, model if costs is None else model.decide(costs))


@pytest.mark.parametrize("link", CURVES)
def test_small_probabilities_keep_their_digits(link, run):
    """Against SciPy's curves, and relative to each probability's own size."""
    model = od.fit(table(0), "sick ~ dose", link=link)
    intercept, slope = model.coefficients()["estimate"]
    linear_predictors = np.linspace(-36, 8, 177)
    rows = pl.DataFrame({"dose": (linear_predictors - intercept) / slope})
    found = [row["probability"] for row in run(model, rows)]
    np.testing.assert_allclose(found, CURVES[link].cdf(linear_predictors), rtol=1e-10)


@links
def test_neighbours_of_the_threshold(link, run):
    """Doses a few bits apart, from one side of the threshold to the other."""
    model = od.fit(table(0), "sick ~ dose", link=link).decide("recall >= 0.9", data=table(1))
    decided = model.predict(table(1))["decision"]
    least = table(1)["dose"].filter(decided).min()
    rows = pl.DataFrame({"dose": least + abs(np.spacing(least)) * np.arange(-60, 60)})
    expected = model.predict(rows)
    assert expected["decision"][60]
    assert_same(run(model, rows), expected)


@pytest.mark.parametrize("link", CURVES)
def test_log_odds_where_the_probability_has_rounded_to_one(link):
    model = od.fit(table(0), "sick ~ dose", link=link)
    intercept, slope = model.coefficients()["estimate"]
    linear_predictors = np.linspace(-40, 40, 81)
    rows = [{"dose": dose} for dose in (linear_predictors - intercept) / slope]
    function = predict_function(fitted_of(model), with_log_odds=True)
    script = f"console.log(JSON.stringify({json.dumps(rows)}.map({function})))"
    done = subprocess.run([tools.node(), "-"], input=script.encode(), capture_output=True, check=True)
    expected = CURVES[link].logcdf(linear_predictors) - CURVES[link].logsf(linear_predictors)
    found = [row["log_odds"] for row in json.loads(done.stdout)]
    np.testing.assert_allclose(found, expected, rtol=1e-10, atol=1e-12)

"""Thresholds under every link, against probabilities that SciPy works out from the coefficients."""

import sqlite3

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from scipy import stats
from scipy.special import expit

import oddsmith as od
from oddsmith.api.model import fitted_of

CURVES = {"logit": stats.logistic, "probit": stats.norm, "cloglog": stats.gumbel_l}
LINKS = {
    "logit": sm.families.links.Logit(),
    "probit": sm.families.links.Probit(),
    "cloglog": sm.families.links.CLogLog(),
}

pytestmark = pytest.mark.parametrize("link", CURVES)


def table(link, rows=900, seed=0):
    random = np.random.default_rng(seed)
    x = random.normal(size=rows)
    return pl.DataFrame({"x": x, "y": (random.random(rows) < CURVES[link].cdf(1.1 * x - 0.6)).astype(int)})


def linear_predictor(model, x):
    intercept, slope = model.coefficients()["estimate"]
    return intercept + slope * np.asarray(x)


def log_odds(link, linear):
    return CURVES[link].logcdf(linear) - CURVES[link].logsf(linear)


def by_sql(model, x):
    """Each row's probability and decision from the exported query."""
    with sqlite3.connect(":memory:") as database:
        database.execute("create table data (x real)")
        database.executemany("insert into data values (?)", [(float(each),) for each in x])
        query = model.export("sql", dialect="sqlite", table="data")
        rows = database.execute(
            f"select probability, decision from ({query.strip().rstrip(';')}\n)"
        ).fetchall()
    database.close()
    return pl.DataFrame(rows, ["probability", "decision"], orient="row")


def test_scores_are_the_log_odds_of_the_event(link):
    model = od.fit(table(link), "y ~ x", link=link)
    new = table(link, seed=1)
    linear = linear_predictor(model, new["x"])
    rows = model.scores(new).decisions(0.3)
    assert rows["logit"].to_numpy() == pytest.approx(log_odds(link, linear), rel=1e-9, abs=1e-12)
    assert rows["probability"].to_numpy() == pytest.approx(CURVES[link].cdf(linear), rel=1e-9)
    assert rows["probability"].equals(model.predict(new)["probability"])


def test_a_threshold_is_a_probability(link):
    model = od.fit(table(link), "y ~ x", link=link)
    new = table(link, seed=1)
    probability = CURVES[link].cdf(linear_predictor(model, new["x"]))
    assert model.predict(new)["decision"].to_list() == (probability >= 0.5).tolist()
    expected = np.select([probability >= 0.7, probability >= 0.2], ["1", "review"], "0")
    banded = model.decide("0.7, review 0.2")
    assert banded.predict(new)["decision"].to_list() == expected.tolist()
    assert by_sql(banded, new["x"])["decision"].to_list() == expected.tolist()


@pytest.mark.parametrize("rule", [0, 1e-12, 0.5, 1, "min fn", "min fp", "max f1", "alarms <= 70"])
def test_every_route_makes_the_same_decisions(link, rule, tmp_path):
    rows = table(link).with_columns(pl.col("x").round(1))  # Many rows are tied with the threshold.
    model = od.fit(rows, "y ~ x", link=link).decide(rule, data=rows)
    decisions = model.predict(rows)["decision"].to_list()
    assert sum(decisions) == model.choice.tp + model.choice.fp
    assert model.scores(rows).decisions(model.choice)["decision"].to_list() == decisions
    assert model.decide(model.choice.printed).predict(rows)["decision"].to_list() == decisions
    assert by_sql(model, rows["x"])["decision"].to_list() == decisions
    model.save(tmp_path / "model.json")
    assert od.load(tmp_path / "model.json").predict(rows)["decision"].to_list() == decisions


@pytest.mark.parametrize("threshold", [0.01, 0.3, 0.5, 0.999])
def test_the_exported_cut_is_where_predict_changes_to_the_last_bit(link, threshold):
    policy = fitted_of(od.fit(table(link), "y ~ x", link=link).decide(threshold)).policy
    cut = float(policy.description()[0].rsplit(" ", 1)[1].rstrip("."))
    assert cut == pytest.approx(CURVES[link].ppf(threshold), abs=1e-8)
    assert policy.decide(np.array([[np.nextafter(cut, -np.inf), cut, np.nan]])).tolist() == [0, 1, -1]


def test_a_guarantee_cuts_at_the_order_statistic(link):
    model = od.fit(table(link), "y ~ x", link=link)
    new = table(link, seed=1)
    of_events = np.sort(CURVES[link].cdf(linear_predictor(model, new.filter(y=1)["x"])))
    misses = np.flatnonzero(stats.binom.cdf(np.arange(len(of_events)), len(of_events), 0.1) <= 0.05).max()
    choice = model.decide("recall >= 0.9", confidence=0.95, data=new).choice
    assert choice.threshold == pytest.approx(of_events[misses], rel=1e-9)
    assert choice.fn == misses


def test_fitted_rows_are_refused_a_guarantee(link):
    rows = table(link)
    with pytest.raises(od.RuleError, match="fitted to"):
        od.fit(rows, "y ~ x", link=link).decide("recall >= 0.9", confidence=0.95, data=rows)


def test_out_of_fold_scores_come_from_refits_under_the_link(link):
    """The scores of one fold lie on a line in x, which must be that of a fit to the other folds."""
    rows = table(link, 300)
    x = rows["x"].to_numpy()
    model = od.fit(rows, "y ~ x", link=link)
    scores = model.scores("out-of-fold")
    linear = CURVES[link].ppf(scores.probability)
    slopes = (linear[1:] - linear[0]) / (x[1:] - x[0])
    is_shared = (np.abs(slopes - slopes[:, None]) < 1e-8).sum(axis=1) > 10
    in_fold = np.append(True, is_shared)
    design = sm.add_constant(x)
    family = sm.families.Binomial(LINKS[link])
    refit = sm.GLM(rows["y"].to_numpy()[~in_fold], design[~in_fold], family).fit(tol=1e-12)
    assert linear[in_fold] == pytest.approx(design[in_fold] @ refit.params, abs=1e-4)
    choice = model.decide("max f1").choice
    assert choice.rows.out_of_fold
    assert choice.threshold == scores.choose("max f1").threshold


def test_a_logistic_recalibration_is_a_line_in_the_log_odds(link):
    rows = table(link)
    model = od.fit(rows, "y ~ x", link=link)
    out_of_fold = model.scores("out-of-fold").decisions()
    line = sm.Logit(out_of_fold["label"].to_numpy(), sm.add_constant(out_of_fold["logit"].to_numpy()))
    intercept, slope = line.fit(disp=False).params
    expected = expit(intercept + slope * log_odds(link, linear_predictor(model, rows["x"])))
    recalibrated = model.recalibrate()
    assert recalibrated.predict(rows)["probability"].to_numpy() == pytest.approx(expected, abs=1e-6)
    loss = -np.log(np.where(rows["y"] == 1, expected, 1 - expected)).mean()
    assert recalibrated.measures()["mean_log_loss"][0] == pytest.approx(loss, abs=1e-6)


@pytest.mark.parametrize("method", ["logistic", "isotonic"])
def test_a_recalibration_keeps_decisions_and_moves_thresholds(link, method):
    model = od.fit(table(link), "y ~ x", link=link).decide("max f1")
    new = table(link, seed=1)
    recalibrated = model.recalibrate(method)
    assert recalibrated.predict(new)["decision"].equals(model.predict(new)["decision"])
    for decided in (recalibrated, recalibrated.decide(0.4)):
        ours = decided.predict(new, interval=True)
        assert ours["decision"].to_list() == (ours["probability"] >= decided.choice.threshold).to_list()
        assert ((ours["lower"] <= ours["probability"]) & (ours["probability"] <= ours["upper"])).all()
        exported = by_sql(decided, new["x"])
        assert exported["decision"].to_list() == ours["decision"].to_list()
        assert exported["probability"].to_numpy() == pytest.approx(ours["probability"].to_numpy(), abs=1e-10)


def test_far_rows_keep_their_order_and_their_decisions(link):
    model = od.fit(table(link), "y ~ x", link=link)
    far = pl.DataFrame({"x": [-200.0, -60, -10, 10, 60, 200], "y": [0, 0, 0, 0, 1, 1]})
    assert model.scores(far).auc == 1
    decided = model.decide("min fp", data=far)
    assert decided.predict(far)["decision"].to_list() == far["y"].to_list()
    assert by_sql(decided, far["x"])["decision"].to_list() == far["y"].to_list()


def test_ordered_labels_get_the_least_expected_cost(link):
    random = np.random.default_rng(2)
    x = random.normal(size=600)
    grade = np.digitize(x + CURVES[link].rvs(size=600, random_state=random), [-0.7, 0.6])
    rows = pl.DataFrame({"x": x, "y": grade})
    costs = np.array([[0, 1, 2], [2, 0, 1], [9, 3, 0]])
    model = od.fit(rows, "y ~ x", ordered=True, link=link).decide(costs)
    ours = model.predict(rows)
    probabilities = ours.select("probability_0", "probability_1", "probability_2").to_numpy()
    assert ours["decision"].to_list() == (probabilities @ costs).argmin(axis=1).tolist()
    assert by_sql(model, x)["decision"].to_list() == ours["decision"].to_list()
    assert model.scores(rows, label=1).probability == pytest.approx(probabilities[:, 1], rel=1e-12)

"""What must hold for every kind of model: weights, units, aliased columns, blocks and saved files."""

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from polars.testing import assert_frame_equal
from scipy import special, stats
from statsmodels.miscmodels.ordinal_model import OrderedModel

import oddsmith as od
from oddsmith.api.model import fitted_of

KINDS = {
    "binary": {"target": "two ~ a * f + b"},
    "multinomial": {"target": "three ~ a * f + b"},
    "ordinal": {"target": "three ~ a * f + b", "ordered": True},
    "probit": {"target": "two ~ a * f + b", "link": "probit"},
    "cloglog": {"target": "two ~ a * f + b", "link": "cloglog"},
    "ordinal probit": {"target": "three ~ a * f + b", "ordered": True, "link": "probit"},
    "ordinal cloglog": {"target": "three ~ a * f + b", "ordered": True, "link": "cloglog"},
}
STATISTICS = {
    "profile": lambda model: model.coefficients("profile"),
    "profile_odds": lambda model: model.odds_ratios(interval="profile", levels="all"),
    "HC1": lambda model: model.coefficients(errors="HC1"),
    "HC3": lambda model: model.coefficients(errors="HC3"),
    "clustered": lambda model: model.odds_ratios(cluster="site", errors="HC1"),
    "lack_of_fit": lambda model: model.lack_of_fit(),
    "hosmer_lemeshow": lambda model: model.hosmer_lemeshow(),
    "inflation": lambda model: model.variance_inflation(),
    "margins": lambda model: model.marginal_effects(),
    "steps": lambda model: model.stepwise("bic").steps,
}


def statistics_for(kind):
    """Other links have no odds ratios, so their clustered errors are those of the coefficients."""
    if "link" not in KINDS[kind]:
        return STATISTICS
    clustered = {"clustered": lambda model: model.coefficients(cluster="site", errors="HC1")}
    return {name: each for name, each in STATISTICS.items() if name != "profile_odds"} | clustered


def sample(rows=400, seed=0):
    random = np.random.default_rng(seed)
    a, b, f = (
        random.normal(size=rows).round(1),
        random.integers(1, 6, rows) / 2,
        random.integers(3, size=rows),
    )
    latent = a + 0.3 * b - 0.5 * (f == 1) + random.logistic(size=rows)
    columns = {"a": a, "b": b, "f": np.array(["p", "q", "r"])[f], "site": random.integers(30, size=rows)}
    labels = {"two": latent > 0.5, "three": np.digitize(latent, [-0.5, 1.2])}
    return pl.DataFrame({**columns, **labels, "w": random.integers(0, 4, rows)})


@pytest.mark.parametrize("kind", KINDS)
def test_whole_weights_equal_repeated_rows(kind):
    data = sample(250)
    weighted = od.fit(data, **KINDS[kind], weights="w")
    repeated = od.fit(data[np.repeat(np.arange(data.height), data["w"])], **KINDS[kind])
    for statistic in statistics_for(kind).values():
        assert_frame_equal(statistic(weighted), statistic(repeated), rel_tol=1e-5)
    once = weighted.residuals()
    copies = once[np.repeat(np.arange(once.height), once["weight"].cast(int))]
    assert_frame_equal(copies.drop("row", "weight"), repeated.residuals().drop("row", "weight"))
    assert (once["weight"] * once["leverage"]).sum() == pytest.approx(weighted.coefficients().height)


@pytest.mark.parametrize("kind", KINDS)
def test_far_and_aliased_columns_change_nothing(kind):
    data = sample()
    plain = od.fit(data, **KINDS[kind])
    awkward = data.with_columns(b=pl.col("b") + 1.7e9, twice=2 * pl.col("a"))
    model = od.fit(awkward, **KINDS[kind] | {"target": KINDS[kind]["target"] + " + twice"})

    def slopes(table):
        if "term" not in table.columns:
            return table
        return table.filter(~pl.col("term").str.contains(r"Intercept|twice|\|"))

    for name, statistic in statistics_for(kind).items():
        if name != "steps":
            assert_frame_equal(slopes(statistic(model)), slopes(statistic(plain)), rel_tol=1e-5)
    assert_frame_equal(model.residuals(), plain.residuals())
    assert_frame_equal(model.predict(awkward, interval=True), plain.predict(data, interval=True))
    assert model.marginal_effects().filter(term="twice")["estimate"].is_null().all()
    assert model.stepwise().formula == plain.stepwise().formula


def test_many_blocks_and_a_borrowed_matrix():
    random = np.random.default_rng(5)
    matrix, site = random.normal(size=(70_000, 5)) + 3, random.integers(4_000, size=70_000)
    y = random.random(70_000) < special.expit(matrix @ [0.5, -0.3, 0, 0.1, -0.4])
    model, peer = od.fit(matrix, y), sm.Logit(y, sm.add_constant(matrix))
    fit = peer.fit(disp=0, cov_type="cluster", cov_kwds={"groups": site})
    np.testing.assert_allclose(
        model.coefficients(errors="HC1", cluster=site)["std_error"], fit.bse, rtol=1e-6
    )
    margins, table = fit.get_margeff(), model.marginal_effects(errors="HC1", cluster=site)
    np.testing.assert_allclose(
        table.select("estimate", "std_error"), np.c_[margins.margeff, margins.margeff_se], 1e-6
    )
    limit = model.coefficients("profile")["upper"][1]
    held = sm.Logit(y, sm.add_constant(matrix[:, 1:]), offset=limit * matrix[:, 0]).fit(disp=0)
    assert 2 * (fit.llf - held.llf) == pytest.approx(stats.chi2.ppf(0.95, 1), rel=1e-5)
    chosen = model.stepwise("bic")
    assert chosen.formula == "y ~ x1 + x2 + x4 + x5"
    without = od.fit(np.delete(matrix, 2, axis=1), y).predict(np.delete(matrix[:5], 2, axis=1))
    assert_frame_equal(chosen.predict(matrix[:5]), without)


def test_multinomial_against_statsmodels():
    data = sample()
    model = od.fit(data, "three ~ a + b")
    peer = sm.MNLogit(data["three"].to_numpy(), sm.add_constant(data["a", "b"].to_numpy()))
    robust = peer.fit(disp=0, cov_type="HC0")
    np.testing.assert_allclose(model.coefficients(errors="HC0")["std_error"], robust.bse.T.ravel(), 1e-6)
    margins = peer.fit(disp=0).get_margeff()
    for fit in (model, od.fit(data["a", "b"].to_numpy(), data["three"])):
        np.testing.assert_allclose(fit.marginal_effects()["estimate"], margins.margeff.T.ravel(), 1e-6)
        np.testing.assert_allclose(fit.marginal_effects()["std_error"], margins.margeff_se.T.ravel(), 1e-6)


def test_ordinal_against_statsmodels():
    data = sample()
    model, columns = od.fit(data, "three ~ a + b", ordered=True), data["a", "b"].to_numpy()
    peer = OrderedModel(data["three"].to_numpy(), columns, distr="logit")
    fit = peer.fit(method="newton", disp=0)
    scores, covariance = peer.score_obs(fit.params), fit.cov_params()
    robust = np.sqrt(np.diag(covariance @ scores.T @ scores @ covariance))
    np.testing.assert_allclose(model.coefficients(errors="robust")["std_error"][2:], robust[:2], 1e-4)

    def delta_method(function):
        steps = 1e-5 * np.eye(4)
        slopes = (
            np.array([function(fit.params + step) - function(fit.params - step) for step in steps]) / 2e-5
        )
        return function(fit.params), np.sqrt(np.diag(slopes.T @ covariance @ slopes))

    nudge = np.array([1e-4, 0])
    effects = delta_method(
        lambda b: (peer.predict(b, columns + nudge) - peer.predict(b, columns - nudge)).mean(0) / 2e-4
    )
    np.testing.assert_allclose(
        model.marginal_effects().filter(term="a")["estimate", "std_error"], np.transpose(effects), 1e-4
    )
    logits, errors = delta_method(lambda b: special.logit(peer.predict(b, columns[:1])[0]))
    found = model.predict(data[:1], interval=0.9).select("upper_0", "upper_1", "upper_2").row(0)
    assert found == pytest.approx(special.expit(logits + stats.norm.ppf(0.95) * errors), rel=1e-4)


@pytest.mark.parametrize("kind", KINDS)
def test_cooks_distance_approximates_a_refit(kind):
    data = sample(1_500)
    model = od.fit(data, **KINDS[kind])
    row = model.residuals().sort("cooks_distance").row(-20, named=True)
    without = od.fit(data.with_row_index().filter(pl.col("index") != row["row"]), **KINDS[kind])
    move = fitted_of(without).equations.parameters - fitted_of(model).equations.parameters
    distance = move @ np.linalg.solve(fitted_of(model).equations.covariance.matrix, move) / len(move)
    assert row["cooks_distance"] == pytest.approx(distance, rel=0.03)


@pytest.mark.parametrize("kind", ["multinomial", "ordinal"])
def test_lack_of_fit_is_the_test_against_a_saturated_model(kind):
    data = sample(900).with_columns(pl.col("b") > 1)
    model = od.fit(data, "three ~ f + b", ordered=kind == "ordinal" or None)
    saturated, found = od.fit(data, "three ~ f * b").whole_model(), model.lack_of_fit()
    assert found["saturated_log_likelihood"][0] == pytest.approx(saturated["log_likelihood"][0])
    assert found["df"][0] == 12 - model.coefficients().height


@pytest.mark.parametrize(("ordered", "df"), [(None, 16), (True, 17)])
def test_hosmer_lemeshow_with_three_labels(ordered, df):
    """Fagerland and Hosmer group by the reference label's probability, or by the expected rank."""
    data = sample().with_columns(a=pl.col("a") + np.linspace(0, 0.01, 400))
    model = od.fit(data, "three ~ a + b", ordered=ordered)
    each = model.predict(data).select(f"probability_{label}" for label in range(3)).to_numpy()
    groups = np.argsort(each @ [1, 2, 3] if ordered else 1 - each[:, 0]).reshape(10, 40)
    observed, expected = np.eye(3)[data["three"]][groups].sum(axis=1), each[groups].sum(axis=1)
    statistic = ((observed - expected) ** 2 / expected).sum()
    assert model.hosmer_lemeshow().row(0) == pytest.approx((statistic, df, stats.chi2.sf(statistic, df), 10))


def test_marginal_effects_through_arithmetic_and_missing_values():
    data = sample().with_columns(a=pl.when(pl.col("site") > 3).then("a"))
    model = od.fit(
        data, "two ~ a + I(b^2 / (1 + exp(b))) + I(site > 9) + offset(log(b))", missing="indicator"
    )
    found = dict(model.marginal_effects().select("term", "estimate").rows())

    def change(name, low, high, rows=data):
        ends = [model.predict(rows.with_columns(**{name: end}))["probability"].mean() for end in (low, high)]
        return ends[1] - ends[0]

    a, b = pl.col("a"), pl.col("b")
    expected = {
        "a": change("a", a - 1e-5, a + 1e-5, data.drop_nulls()) / 2e-5,
        "a[missing]": change("a", pl.lit(data["a"].mean()), pl.lit(None, float)),
        "b": change("b", b - 1e-5, b + 1e-5) / 2e-5,
        "I(site > 9)": change("site", pl.lit(0), pl.lit(20)),
    }
    assert found == pytest.approx(expected, rel=1e-6)


LOGIT_KINDS = [options for options in KINDS.values() if "link" not in options]


@pytest.mark.parametrize("options", [*LOGIT_KINDS, {"target": "two ~ a + f", "penalty": "firth"}], ids=str)
def test_a_saved_model_keeps_what_needs_no_rows(options, tmp_path):
    data = sample()
    model = od.fit(data, **options)
    model.save(tmp_path / "model.json")
    loaded = od.load(tmp_path / "model.json")
    for name in ("coefficients", "odds_ratios", "variance_inflation"):
        assert_frame_equal(getattr(loaded, name)(), getattr(model, name)(), check_exact=True)
    assert_frame_equal(loaded.predict(data, interval=True), model.predict(data, interval=True))
    assert_frame_equal(loaded.contributions(data.row(0, named=True)), model.contributions(0))
    for name in ("residuals", "marginal_effects", "lack_of_fit", "hosmer_lemeshow", "stepwise"):
        with pytest.raises(od.DataError, match="a model file holds none"):
            getattr(loaded, name)()

"""Under probit and cloglog: what is refused, and what happens with separation, aliasing and far rows."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy import optimize, special, stats
from statsmodels.api import GLM, families
from support import reference

import oddsmith as od

CURVES = {"probit": special.ndtr, "cloglog": lambda t: -np.expm1(-np.exp(t))}
BIRTHS = reference.case("probit", "birthwt").path

pytestmark = pytest.mark.parametrize("link", CURVES)


def sample(labels, rows=600):
    random = np.random.default_rng(0)
    x = random.normal(size=rows)
    sites = random.choice(["a", "b", "c"], rows, p=[0.5, 0.48, 0.02])
    cuts = [0] if labels == 2 else [-0.5, 0.6]
    y = np.digitize(0.8 * x + 0.4 * (sites == "b") + random.normal(size=rows), cuts)
    return pl.DataFrame({"x": x, "site": sites, "y": y})


def fit(table, formula, link):
    options = {"event": 1} if table["y"].max() == 1 else {"ordered": True}
    return od.fit(table, formula, link=link, **options)


def test_odds_ratios_are_refused_with_a_pointer_to_marginal_effects(link):
    model = od.fit(BIRTHS, "low ~ age + smoke", event=1, link=link)
    with pytest.raises(od.FitError, match=rf"need the logit link.* the {link} link.*marginal_effects\(\)"):
        model.odds_ratios(interval="profile")


def test_models_with_different_links_are_not_nested(link):
    smaller = od.fit(BIRTHS, "low ~ age", event=1)
    for formula in ("low ~ age", "low ~ age + smoke"):
        with pytest.raises(od.FitError, match="link, so neither is nested in the other"):
            od.compare(smaller, od.fit(BIRTHS, formula, event=1, link=link))


def test_errors_and_offsets_against_statsmodels(link):
    table = pl.read_csv(BIRTHS).with_columns(exposure=pl.col("age") / 50)
    model = od.fit(table, "low ~ lwt + smoke + offset(exposure)", event=1, link=link)
    curve = {"probit": families.links.Probit, "cloglog": families.links.CLogLog}[link]()
    matrix = table.select(pl.lit(1.0), "lwt", "smoke").to_numpy()

    def expected(columns, **options):
        glm = GLM(table["low"].to_numpy(), columns, families.Binomial(curve), table["exposure"].to_numpy())
        return glm.fit(glm.fit().params, method="newton", **options)

    np.testing.assert_allclose(model.coefficients()["std_error"], expected(matrix).bse, rtol=1e-6)
    robust = expected(matrix, cov_type="HC0").bse
    np.testing.assert_allclose(model.coefficients(errors="HC0")["std_error"], robust, rtol=1e-6)
    assert model.whole_model()["null_log_likelihood"][0] == pytest.approx(expected(matrix[:, :1]).llf)


@pytest.mark.parametrize("labels", [2, 3])
@pytest.mark.parametrize("end", ["lowest", "highest"])
def test_a_separated_level_gets_a_one_sided_profile_interval(link, labels, end):
    only = 0 if end == "lowest" else labels - 1
    table = sample(labels).with_columns(y=pl.when(pl.col("site") == "c").then(only).otherwise("y"))
    model = fit(table, "y ~ x + site", link)
    others = fit(table.filter(pl.col("site") != "c"), "y ~ x + site", link)
    found = model.coefficients()
    assert_frame_equal(found.head(-1), others.coefficients(), rel_tol=1e-4)

    x, site, y = (table[name].to_numpy() for name in ("x", "site", "y"))

    def rise(value):
        """Twice the loss of log-likelihood with the level's coefficient held, by a plain minimiser."""

        def loss(parameters):
            sums = parameters[-2] * x + parameters[-1] * (site == "b") + value * (site == "c")
            if labels == 2:
                below = 1 - CURVES[link](parameters[:1, None] + sums)
            else:
                below = CURVES[link](parameters[:2, None] - sums)
            shares = np.diff(below, axis=0, prepend=0, append=1)
            return -np.log(shares[y, np.arange(len(y))].clip(min=1e-300)).sum()

        best = optimize.minimize(loss, others.coefficients()["estimate"].to_numpy())
        return 2 * (best.fun + others.whole_model()["log_likelihood"][0])

    row = found.row(-1, named=True)
    open_end, limit = (row["lower"], row["upper"]) if end == "lowest" else (row["upper"], row["lower"])
    assert np.isinf(open_end)
    assert rise(limit) == pytest.approx(stats.chi2.ppf(0.95, 1), rel=1e-3)
    assert row["statistic"] ** 2 == pytest.approx(rise(0), rel=1e-4)
    assert model.coefficients("profile")["lower"].null_count() == 0
    effects = model.marginal_effects()
    assert effects["estimate"].is_finite().all()
    assert effects.filter(pl.col("lower").is_null())["term"].unique().to_list() == ["site[c]"]


@pytest.mark.parametrize("labels", [2, 3])
def test_an_empty_cell_has_no_estimate_and_no_score(link, labels):
    table = sample(labels).with_columns(
        side=pl.when(pl.col("x") > 0).then(pl.lit("up")).otherwise(pl.lit("down"))
    )
    is_empty = (pl.col("site") == "b") & (pl.col("side") == "up")
    table = table.filter(pl.col("site") != "c")
    model = fit(table.filter(~is_empty), "y ~ site * side", link)
    assert model.coefficients()["estimate"][-1] is None
    assert model.marginal_effects()["estimate"].is_null().all()
    predicted = model.predict(table, interval=True)
    unscored = table.select(is_empty).to_series()
    assert predicted["problem"].filter(unscored).str.contains("a combination not seen in training").all()
    assert (predicted.select("^lower.*$").to_series().is_null() == unscored).all()


@pytest.mark.parametrize("labels", [2, 3])
def test_far_rows_have_limits_around_their_probabilities(link, labels):
    model = fit(sample(labels), "y ~ x", link)
    far = np.geomspace(1, 1e12, 100)
    predicted = model.predict({"x": np.concatenate([-far, far])}, interval=True)
    for suffix in [""] if labels == 2 else ["_0", "_1", "_2"]:
        lower, middle, upper = (
            predicted[name + suffix].to_numpy() for name in ("lower", "probability", "upper")
        )
        assert (lower <= middle + 1e-15).all()
        assert (middle <= upper + 1e-15).all()


@pytest.mark.parametrize("labels", [2, 3])
@pytest.mark.parametrize("term", ["x", "exp(x)", "x + I(x^3)"])
def test_inverse_prediction_inverts_predict(link, labels, term):
    model = fit(sample(labels), f"y ~ {term}", link)
    found = model.inverse_predict([0.4, 0.6]).tail(2)
    predicted = model.predict({"x": found["estimate"]})
    np.testing.assert_allclose(predicted["probability" if labels == 2 else "probability_2"], [0.4, 0.6])


@pytest.mark.parametrize("labels", [2, 3])
def test_contributions_sum_to_the_linear_predictor(link, labels):
    table = sample(labels)
    model = fit(table, "y ~ x + site", link)
    total = model.contributions(0)["contribution"].tail(3).sum()
    predicted = model.predict(table.head(1))
    if labels == 2:
        assert predicted["probability"][0] == pytest.approx(CURVES[link](total))
    else:
        assert predicted["probability_2"][0] == pytest.approx(1 - CURVES[link](-total))


@pytest.mark.parametrize("labels", [2, 3])
def test_a_saved_model_keeps_its_marginal_effects(link, labels, tmp_path):
    table = sample(labels)
    model = fit(table, "y ~ x + site", link)
    model.save(tmp_path / "model.json")
    loaded = od.load(tmp_path / "model.json")
    assert_frame_equal(loaded.marginal_effects(), model.marginal_effects())
    assert_frame_equal(loaded.predict(table, interval=True), model.predict(table, interval=True))
    with pytest.raises(od.DataError, match="needs the training rows"):
        loaded.marginal_effects(level=0.9)

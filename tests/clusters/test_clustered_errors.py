"""What clustered errors must do in every family, after every kind of fit, and in simulation."""

import numpy as np
import polars as pl
import pytest
from scipy import stats
from scipy.special import expit, ndtr, softmax
from support.dependent import visits
from support.routes import every_route, fit_by

import oddsmith as od
from oddsmith.inference import sandwich
from oddsmith.inference.clusters import scores
from oddsmith.inference.clusters.adjustment import inverse_root_quadrature

FIGURES = ["estimate", "std_error", "p_value", "lower", "upper", "df"]
KINDS = {
    "binary": ("sick ~ dose + arm", {}),
    "multinomial": ("grade ~ dose + arm", {"ordered": False}),
    "ordinal": ("grade ~ dose + arm", {"ordered": True}),
    "ordinal probit": ("grade ~ dose + arm", {"ordered": True, "link": "probit"}),
}
every_kind = pytest.mark.parametrize("kind", KINDS)


def fit(kind, data=None, **more):
    formula, options = KINDS[kind]
    return od.fit(visits() if data is None else data, formula, **{"cluster": "clinic"} | options | more)


def figures(model):
    return model.coefficients().select(FIGURES).to_numpy()


@pytest.mark.parametrize("least", [0.5, 1e-4, 1e-9, 1e-14])
def test_the_quadrature_gives_inverse_roots(least):
    squared_points, weights = inverse_root_quadrature(least)
    values = np.geomspace(least, 1, 500)
    assert weights @ (1 / (squared_points[:, None] + values)) == pytest.approx(values**-0.5, rel=1e-8)


def by_definition(probabilities, estimates, labels, clusters):
    """Standard errors and degrees of freedom, from the matrix that has a row for each label of each row."""
    fitted = probabilities(estimates)
    steps = 1e-5 * np.eye(len(estimates))
    slopes = [(probabilities(estimates + step) - probabilities(estimates - step)) / 2e-5 for step in steps]
    design = np.column_stack([(each / np.sqrt(fitted)).ravel() for each in slopes])
    residuals = ((np.eye(fitted.shape[1])[labels] - fitted) / np.sqrt(fitted)).ravel()
    bread = np.linalg.inv(design.T @ design)
    maker = np.eye(len(design)) - design @ bread @ design.T
    owners = np.repeat(clusters, fitted.shape[1])
    shifts = []
    loadings = []
    for cluster in np.unique(clusters):
        own = owners == cluster
        values, axes = np.linalg.eigh(maker[own][:, own])
        weights = bread @ design[own].T @ (axes / np.sqrt(values)) @ axes.T
        shifts.append(weights @ residuals[own])
        loadings.append(weights @ maker[own])
    products = np.einsum("ikn,jkn->kij", loadings, loadings)
    df = np.einsum("kii->k", products) ** 2 / (products**2).sum(axis=(1, 2))
    return np.linalg.norm(shifts, axis=0), df


@pytest.mark.parametrize("cluster", ["clinic", "region"])
@pytest.mark.parametrize("kind", ["multinomial", "ordinal", "ordinal probit"])
def test_several_labels_follow_the_definition(kind, cluster):
    data = visits(200)
    table = fit(kind, data, cluster=cluster).coefficients()
    columns = np.column_stack([np.ones(200), data["dose"], data["arm"] == "b", data["arm"] == "c"])

    def probabilities(estimates):
        if kind == "multinomial":
            return softmax(np.column_stack([np.zeros(200), columns @ estimates.reshape(2, 4).T]), axis=1)
        curve = ndtr if "probit" in kind else expit
        return np.diff(curve(estimates[:2] - (columns[:, 1:] @ estimates[2:])[:, None]), prepend=0, append=1)

    labels = data["grade"].to_numpy() - 1
    errors, df = by_definition(probabilities, table["estimate"].to_numpy(), labels, data[cluster].to_numpy())
    assert table["std_error"].to_numpy() == pytest.approx(errors, rel=1e-6)
    assert table["df"].to_numpy() == pytest.approx(df, rel=1e-6)


@every_kind
def test_frequencies_are_repeated_rows(kind):
    data = visits().with_columns(n=np.arange(600) % 4)
    repeated = data[np.repeat(np.arange(600), data["n"])]
    assert figures(fit(kind, data, weights="n")) == pytest.approx(figures(fit(kind, repeated)), rel=1e-6)


@every_kind
def test_order_and_units_change_no_test(kind):
    moved = visits().sample(fraction=1, shuffle=True, seed=1).with_columns(pl.col("dose") * 1e3 + 1e9)
    for table in ("effects", "whole_model"):
        one, other = (getattr(fit(kind, data), table)()["p_value"].to_list() for data in (visits(), moved))
        assert one == pytest.approx(other, rel=1e-5)


@every_route
def test_every_route_gives_an_ordinal_model_the_same_errors(route, tmp_path):
    formula, options = KINDS["ordinal"]
    model = fit_by(route, visits().to_pandas(), tmp_path, formula, cluster="clinic", **options)
    assert figures(model) == pytest.approx(figures(fit("ordinal")), rel=1e-6)


def test_a_main_effect_is_tested_whatever_its_partner_is_centred_on():
    tests = [
        od.fit(visits().with_columns(pl.col("dose") + shift), "sick ~ dose * arm", cluster="clinic").effects()
        for shift in (0, 50)
    ]
    assert tests[0]["p_value"].to_list() == pytest.approx(tests[1]["p_value"].to_list(), rel=1e-6)


def test_every_table_obeys_the_cluster():
    declared = fit("binary", cluster="region")
    plain = fit("binary", cluster=False)
    for call in ("coefficients", "odds_ratios", "marginal_effects", "inverse_predict"):
        table = getattr(declared, call)()
        assert table["lower"].to_list() == pytest.approx(
            getattr(plain, call)(cluster="region")["lower"].to_list()
        )
        assert getattr(declared, call)(cluster=False).equals(getattr(plain, call)())
        assert not table.equals(getattr(plain, call)())
    assert declared.coefficients(errors="HC1").equals(plain.coefficients(errors="HC1", cluster="region"))
    assert declared.variance_inflation().equals(plain.variance_inflation())


def test_fiellers_limits_are_where_the_interval_for_the_probability_ends():
    model = od.fit(visits(), "sick ~ dose", cluster="rater")
    inverse = model.inverse_predict(0.5).row(0, named=True)
    limits = model.predict(pl.DataFrame({"dose": [inverse["lower"], inverse["upper"]]}), interval=True)
    assert [limits["upper"][0], limits["lower"][1]] == pytest.approx([0.5, 0.5], abs=1e-3)


@pytest.mark.parametrize(
    "call",
    [
        lambda model: model.coefficients("profile"),
        lambda model: model.lack_of_fit(),
        lambda model: model.hosmer_lemeshow(),
        lambda model: model.proportional_odds(),
        lambda model: model.stepwise(),
    ],
)
def test_what_assumes_independent_rows_is_refused(call):
    with pytest.raises(od.FitError, match="assumes independent rows, and these are clustered by clinic"):
        call(fit("ordinal"))


def test_there_are_no_information_criteria():
    assert fit("binary").whole_model().select("aicc", "bic").row(0) == (None, None)


def test_a_term_with_more_coefficients_than_the_clusters_can_tell_apart_has_no_test():
    effects = od.fit(visits(), "sick ~ dose + rater", cluster="region").effects()
    assert effects["p_value"].is_null().to_list() == [False, True]


def test_one_cluster_is_refused():
    with pytest.raises(od.DataError, match="clinic has one value"):
        fit("binary", visits().with_columns(clinic=pl.lit("only")))


# A default cluster must not spoil a fit that works without it.


def patients(**columns):
    return visits().rename({"block": "patient_id"}).drop("clinic").with_columns(**columns)


def test_after_firth_no_error_is_below_the_models_own():
    data = patients(marker=(pl.col("sick") == 1) & (pl.col("dose") > 1.5))
    clustered, plain = (
        od.fit(data, "sick ~ dose + marker", penalty="firth", **more) for more in ({}, {"cluster": False})
    )
    assert "df" in clustered.coefficients().columns
    assert (clustered.coefficients()["std_error"] >= plain.coefficients()["std_error"] * (1 - 1e-9)).all()
    assert "raised" in str(clustered)


@pytest.mark.parametrize("options", [{"penalty": od.Ridge(1.0)}, {"penalty": od.Lasso(1.0)}])
def test_a_penalty_leaves_no_errors_to_cluster(options):
    model = od.fit(patients(), "sick ~ dose + arm", **options)
    assert model.coefficients()["std_error"].is_null().all()
    assert str(model)


def test_partial_separation_leaves_the_other_terms_their_tests():
    data = patients(marker=(pl.col("sick") == 1) & (pl.col("dose") > 1.5))
    table = od.fit(data, "sick ~ dose + marker").coefficients()
    rest = od.fit(data.filter(~pl.col("marker")), "sick ~ dose").coefficients()
    assert table.select(FIGURES)[:2].to_numpy() == pytest.approx(rest.select(FIGURES).to_numpy(), rel=1e-5)
    assert table["p_value"][2] is None


def test_complete_separation_still_fits():
    model = od.fit(patients(sick=pl.col("dose") > 0), "sick ~ dose + arm")
    assert model.coefficients()["std_error"].is_not_null().all()
    assert str(model)


def test_shrunk_levels_still_fit():
    data = patients(town=pl.Series(np.random.default_rng(0).integers(150, size=600)).cast(pl.String) + "t")
    model = od.fit(data, "sick ~ dose + town")
    assert model.effects()["p_value"].is_null().to_list() == [False, True]
    assert str(model)


def test_a_missing_identifier_still_fits():
    data = patients(patient_id=pl.when(pl.col("dose") < 2).then("patient_id"))
    assert od.fit(data, "sick ~ dose").coefficients()["df"].is_not_null().all()


def test_an_identifier_with_one_usable_value_still_fits(tmp_path):
    many = visits(3000).with_columns(patient_id=(pl.int_range(3000) // 3).clip(20))
    data = many.with_columns(dose=pl.when(pl.col("patient_id") == 20).then("dose"))
    od.fit(data, "sick ~ dose").save(tmp_path / "model.json")
    model = od.load(tmp_path / "model.json")
    assert model.coefficients()["p_value"].is_null().all()
    assert "single cluster" in str(model)


@every_kind
@pytest.mark.parametrize("weights", [None, "weight"])
def test_a_loaded_model_gives_the_same_bits(kind, weights, tmp_path):
    model = fit(kind, weights=weights)
    model.save(tmp_path / "model.json")
    loaded = od.load(tmp_path / "model.json")
    assert loaded.coefficients().equals(model.coefficients())
    assert loaded.predict(visits(), interval=True).equals(model.predict(visits(), interval=True))


@every_kind
def test_a_wide_model_gets_the_plain_sandwich(kind, monkeypatch):
    plain = fit(kind, cluster=False)
    floor = plain.coefficients()["std_error"].to_numpy()
    expected = np.maximum(plain.coefficients(errors="HC1", cluster="clinic")["std_error"].to_numpy(), floor)
    monkeypatch.setattr(sandwich, "MOST_BIAS_REDUCED", 1)
    monkeypatch.setattr(scores, "_MOST_DENSE", 1)
    model = fit(kind)
    table = (
        model.coefficients().with_columns(expected=expected).filter(pl.col("term").str.contains("dose|arm"))
    )
    assert table["std_error"].to_list() == pytest.approx(table["expected"].to_list())
    assert table["p_value"].to_numpy() == pytest.approx(2 * stats.t.sf(table["statistic"].abs(), 39))
    assert "plain clustered" in str(model)
    with pytest.raises(od.LimitError, match="HC1"):
        model.coefficients(errors="CR2")


def test_sparse_scores_agree_with_dense_ones(monkeypatch):
    data = visits(3000).with_columns(town=pl.Series(np.arange(3000) % 97).cast(pl.String) + "t")
    model = od.fit(data, "sick ~ dose + town", cluster=False)
    expected = model.coefficients(errors="HC0", cluster="block")["std_error"].to_list()
    monkeypatch.setattr(scores, "_MOST_DENSE", 1)
    assert model.coefficients(errors="HC0", cluster="block")["std_error"].to_list() == pytest.approx(expected)


@pytest.mark.slow
@pytest.mark.parametrize("weights", [None, "weight"])
@pytest.mark.parametrize("clusters", [4, 10, 50])
def test_noise_is_seldom_significant(clusters, weights):
    """One column is the same throughout a cluster, and the other varies in it, with a slope of its own."""
    random = np.random.default_rng(clusters)
    p_values = []
    for _ in range(400):
        site = np.repeat(np.arange(clusters), random.integers(200, 600, clusters) // clusters)
        within = random.normal(size=len(site))
        between, level, slope = random.normal(size=(3, clusters))[:, site]
        sick = random.random(len(site)) < expit(0.7 * level + 0.3 * slope * within)
        data = pl.DataFrame({"sick": sick, "between": between, "within": within, "site": site})
        if weights:
            data = data.with_columns(weight=random.lognormal(size=len(site)))
        model = od.fit(data, "sick ~ between + within", cluster="site", weights=weights)
        p_values.append(model.coefficients()["p_value"][1:])
    assert (np.mean(np.array(p_values) < 0.05, axis=0) <= 0.07).all()

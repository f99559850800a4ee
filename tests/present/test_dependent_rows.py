"""The summary, the charts and the page for clusters, surveys, mixed models and matched sets."""

import json
import re
from functools import cache

import numpy as np
import polars as pl
import pytest
from statsmodels.stats.proportion import proportion_confint
from support.dependent import fit_afresh, model_of, visits
from support.pages import PHONE
from support.reports import assert_texts_are_legible

import oddsmith as od
from oddsmith.api.model import fitted_of
from oddsmith.present.charts.observed import fitted_curve
from oddsmith.present.evidence import Evidence

MARKUP = "</script><img src=x>{{7*7}}"
KINDS = ["clustered", "survey", "mixed", "slopes", "conditional", "ordinal mixed", "probit clustered"]


@pytest.fixture(autouse=True)
def _narrow_terminal(monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")


def words(thing):
    text = str(thing)
    assert max(map(len, text.splitlines())) <= 80
    assert not re.search(r"\b(None|nan|null)\b", text)
    return " ".join(text.split())


def page_of(model, folder, **options):
    model.report(folder / "page.html", **options)
    return (folder / "page.html").read_text("utf-8")


def prose(page):
    """What the page says, without its scripts and its data."""
    return " ".join(re.sub("<[^>]+>", " ", page[page.index("<body>") : page.index("</main>")]).split())


def reloaded(model, folder):
    model.save(folder / "model.json")
    return od.load(folder / "model.json")


def drawn_groups(chart):
    (dots,) = (layer for layer in chart.layer[0].layer if layer.to_dict()["mark"]["type"] == "circle")
    return pl.DataFrame(dots.data["values"])


@cache
def patients(count, rows=4, spread=1.5, name="patient"):
    random = np.random.default_rng(3)
    codes = np.arange(count).repeat(rows)
    dose = random.normal(size=len(codes))
    sick = dose + spread * random.normal(size=count)[codes] + random.logistic(size=len(codes)) > 0
    return pl.DataFrame({"sick": sick, "dose": dose, name: [f"person-{code}-x" for code in codes]})


@cache
def mixed_patients(count, rows=4):
    return od.fit(patients(count, rows), "sick ~ dose + (1 | patient)")


@pytest.mark.parametrize("name", KINDS)
def test_a_loaded_model_says_the_same(name, tmp_path):
    model = model_of(name)
    loaded = reloaded(model, tmp_path)
    assert words(loaded) == words(model)
    assert "<table" in model._repr_html_()
    assert not re.search(r"\b(nan|null)\b", prose(page_of(loaded, tmp_path)))


def test_clusters_get_walds_tests_with_their_degrees_of_freedom(tmp_path):
    model = model_of("clustered")
    arm = model.effects().filter(term="arm").row(0, named=True)
    whole = model.whole_model().row(0, named=True)
    text = words(model)
    assert "Clusters 40, by clinic." in text
    assert "bias-reduced (CR2)" in text
    assert f"{arm['statistic']:.1f} 2, {arm['denominator_df']:.1f} {arm['p_value']:.4f}" in text
    assert f"Wald's F {whole['statistic']:.1f} on 3 and {whole['denominator_df']:.1f} df" in text
    for shown in (text, prose(page_of(model, tmp_path))):
        assert not re.search("chi-sq|likelihood-ratio|log-likelihood|AIC", shown, re.IGNORECASE)


def test_a_detected_cluster_is_told_once_with_the_way_to_decline_it():
    rows = patients(60, name="patient_id")
    assert words(od.fit(rows, "sick ~ dose")).count("cluster=False") == 1
    declined = words(od.fit(rows, "sick ~ dose", cluster=False))
    assert "Clusters" not in declined
    assert "Chi-sq" in declined


def test_a_term_that_few_clusters_cant_test_is_named():
    rows = visits().with_columns(site=pl.int_range(600) % 3)
    assert "No test of rater" in words(od.fit(rows, "sick ~ dose + rater", cluster="site"))


@pytest.mark.parametrize(("groups", "options"), [(" + (1 | clinic)", {}), ("", {"cluster": "clinic"})])
def test_a_separated_levels_blank_interval_is_explained(groups, options):
    rows = visits().with_columns(rare=(pl.int_range(600) < 40) & (pl.col("sick") == 1))
    text = words(od.fit(rows, f"sick ~ dose + rare{groups}", **options))
    assert "A blank interval for rare means that none can be trusted. Where a term separates" in text


def test_a_survey_tells_its_design():
    rows = visits().with_columns(size=50, adult=pl.col("dose") > -1)
    design = od.Sampling("weight", strata="region", cluster="clinic", population="size", domain="adult")
    text = words(od.fit(rows, "sick ~ dose + arm", weights=design))
    assert "Sampling weights (weight), scaled to a mean of 1." in text
    assert "40 clusters (clinic) in 4 strata (region), with a finite population correction (size)" in text
    assert "Domain adult." in text
    # As in R's survey: the clusters, less the strata and the three slopes.
    assert "Student's t on 33 df" in text


def test_a_surveys_page_shows_the_designs_intervals(tmp_path):
    model = fit_afresh("survey", split=(70, 0, 30))
    page = page_of(model, tmp_path)
    explorer = json.loads(re.search('id="report-data">(.*?)</script>', page)[1])["explorer"]
    columns = next(split["columns"] for split in explorer["splits"] if split["name"] == "test")
    expected = model.scores("test").at(0.5)["recall_lower"].item()
    assert columns["recall_lower"][explorer["opening"]["stop"]] == pytest.approx(expected)
    assert "which allows for the survey&#39;s design" in prose(page)
    assert "in weight, held out" in prose(page)


def test_replicate_weights_are_told():
    names = [f"w{region}" for region in range(4)]
    dropped = {
        name: pl.col("weight") * (pl.col("region") != place) * 4 / 3 for place, name in enumerate(names)
    }
    design = od.Sampling("weight", replicates=names, method="JK1")
    text = words(od.fit(visits().with_columns(**dropped), "sick ~ dose", weights=design))
    assert "4 sets of replicate weights, by the jackknife (JK1)." in text


@pytest.mark.parametrize("name", ["clustered", "survey", "mixed"])
def test_a_loaded_model_keeps_its_rates_intervals(name, tmp_path):
    """The counts alone would give Wilson's, which are too narrow."""
    model = fit_afresh(name, split=(70, 0, 30))
    loaded = reloaded(model, tmp_path)
    rates = model.scores("test").at(0.5).row(0, named=True)
    assert "{recall_lower:.1%} to {recall_upper:.1%}".format(**rates) in words(loaded)
    assert words(loaded) == words(model)
    assert not Evidence(fitted_of(loaded)).counts_give_intervals


def test_the_fitted_curves_bars_allow_for_clusters():
    """Five copies of each row are worth one, so the bars are Wilson's for one fewer than the patients."""
    once = patients(900, rows=1).with_columns(pl.col("dose").clip(-1, 1))
    model = od.fit(pl.concat([once] * 5), "sick ~ dose", cluster="patient")
    bins = pl.DataFrame(fitted_curve(Evidence(fitted_of(model)))["datasets"]["bins"])
    sizes = bins["n"].to_numpy() / 5 - 1
    lower, upper = proportion_confint(bins["probability"].to_numpy() * sizes, sizes, method="wilson")
    np.testing.assert_allclose(bins["lower", "upper"].to_numpy().T, [lower, upper])


def test_a_heavy_row_is_no_bin_of_its_own():
    rows = patients(300, rows=1).with_columns(weight=1.5)
    outlier = rows.head(1).with_columns(dose=40.0, weight=60.5)
    model = od.fit(pl.concat([rows, outlier]), "sick ~ dose", weights="weight")
    assert all(each["value"] < 39 for each in fitted_curve(Evidence(fitted_of(model)))["datasets"]["bins"])


def test_a_mixed_model_gives_its_method_and_its_variances():
    model = model_of("mixed")
    row = model.variances().row(0, named=True)
    text = words(model)
    assert text.startswith("Logistic mixed model")
    assert re.search(r"adaptive quadrature at \d+ nodes Groups 40 by clinic, of 15 rows each", text)
    assert f"intercept {row['std_dev']:.3f} {row['lower']:.3f} to {row['upper']:.2f}" in text
    assert f"Intraclass correlation {row['std_dev'] ** 2 / (row['std_dev'] ** 2 + np.pi**2 / 3):.3f}" in text
    assert "within the same clinic" in text
    slopes = words(model_of("slopes"))
    for part in ("Laplace's approximation", "Std. dev. of the slope of dose", "Correlation of the intercept"):
        assert part in slopes


def test_a_probit_mixed_model_shows_shifts_on_its_own_scale(tmp_path):
    model = model_of("probit mixed")
    dose = model.coefficients().filter(term="dose").row(0, named=True)
    assert "dose per 1 {estimate:+.3f} {lower:+.3f} to {upper:+.3f}".format(**dose) in words(model)
    assert "Table of shifts" in prose(page_of(reloaded(model, tmp_path), tmp_path))


def test_a_zero_variance_is_a_result_without_a_chart(tmp_path):
    rows = pl.concat([patients(30, rows=1).with_columns(site=site) for site in range(5)])
    model = od.fit(rows, "sick ~ dose + (1 | site)")
    assert "A standard deviation of 0 is a result" in words(model)
    assert "The intercept in each site" not in prose(page_of(model, tmp_path))
    assert drawn_groups(model.chart.group_effects())["effect"].abs().max() == 0


def test_held_out_groups_are_said_to_be_new_or_known(tmp_path):
    new = fit_afresh("mixed", split=(70, 0, 30))
    marked = visits().with_columns(part=pl.Series(["train", "train", "test"] * 200))
    known = fit_afresh("mixed", marked, split="part")
    for model, said in ((new, "every clinic is new"), (known, "every clinic is known from the fit")):
        assert said in words(model)
        assert said in words(reloaded(model, tmp_path))
    mixture = visits(80, seed=6).with_columns(clinic=pl.Series(["c00", "c01", "c02", "elsewhere"] * 20))
    page = page_of(reloaded(model_of("mixed"), tmp_path), tmp_path, data=mixture)
    assert "In the rows given, 25.0% are of a new clinic." in prose(page)


def test_the_caterpillar_shows_the_models_own_effects():
    model = model_of("slopes")
    drawn = drawn_groups(model.chart.group_effects("clinic", "dose"))
    own = model.group_effects().filter(group="clinic", term="dose").sort("estimate", descending=True)
    assert drawn["group"].to_list() == own["level"].to_list()
    np.testing.assert_allclose(drawn["upper"], own["estimate"] + 1.959964 * own["std_error"], atol=1e-6)
    with pytest.raises(od.DataError, match="Give clinic or rater"):
        model.chart.group_effects("ward")
    with pytest.raises(od.FitError, match="needs a mixed model"):
        model_of("plain").chart.group_effects()


def test_of_very_many_groups_the_caterpillar_keeps_both_ends():
    model = mixed_patients(3_000)
    chart = model.chart.group_effects()
    effects = model.group_effects()["estimate"]
    assert drawn_groups(chart)["effect"].gather([0, -1]).to_list() == [effects.max(), effects.min()]
    assert "Of 3,000 groups, 120 are drawn" in json.dumps(chart.to_dict())


@pytest.mark.parametrize(
    ("count", "rows", "with_rows", "is_named"),
    [(12, 4, False, False), (200, 20, False, False), (3, 40, False, True), (200, 20, True, True)],
)
def test_only_few_large_groups_are_named_unasked(count, rows, with_rows, is_named, tmp_path):
    page = page_of(mixed_patients(count, rows), tmp_path, rows=with_rows)
    assert "The intercept in each patient" in prose(page)
    assert ("person-" in page) == is_named


def test_a_conditional_model_has_nothing_on_decisions(tmp_path):
    model = model_of("conditional")
    sets = visits().group_by("block").agg(pl.col("sick").sum()).filter(pl.col("sick").is_between(1, 4))
    ratio = model.odds_ratios().filter(term="dose")["odds_ratio"].item()
    page = prose(page_of(model, tmp_path))
    assert f"for dose per 1 is {ratio:.2f} (95% interval" in page
    for text in (words(model), page):
        assert f"{len(sets)} by block, of 5 rows each" in text
        assert f"of which {sets['sick'].sum()} are cases" in text
        assert not re.search("threshold|AUC|What if|Decision|evaluate|Intercept", text)
    assert model.chart.odds_ratios().to_dict()
    refused = [model.chart.roc, model.chart.curve, model.chart.calibration, model.chart.confusion]
    refused += [lambda: model.chart.profile("dose"), lambda: model.report(tmp_path / "a.html", data=visits())]
    for call in refused:
        with pytest.raises(od.FitError, match="a conditional model has none"):
            call()


def test_what_if_is_for_a_new_group_and_names_stay_text(show, tmp_path):
    """The slope of `dose` is only random, and the groups' column and their names hold markup."""
    names = {"r0": "__proto__", "r1": MARKUP, "r2": "a very long name for a rater " * 4}
    rows = visits().with_columns(pl.col("rater").replace(names).alias(MARKUP))
    model = od.fit(rows, f"sick ~ arm + (1 + dose || clinic) + (1 | `{MARKUP}`)")
    reloaded(model, tmp_path).report(tmp_path / "page.html")
    page = show(tmp_path / "page.html", PHONE)
    page.wait_for("body[data-drawn]")
    fields = dict(page.each(".profile label", "label => [label.textContent, '#' + label.htmlFor]"))
    assert set(fields) == {"arm", "dose"}
    page.fill(fields["arm"], "c")
    page.fill(fields["dose"], "1.5")
    expected = model.predict(pl.DataFrame({"arm": ["c"], "dose": [1.5]}))["probability"].item()
    assert float(page.attribute("[data-probability]", "title")) == pytest.approx(expected, rel=1e-12)
    assert page.text("#problem") == ""
    assert f"for a new clinic and {MARKUP}" in page.text("#profiler .lead")
    assert page.count("img") == 0
    assert_texts_are_legible(page)

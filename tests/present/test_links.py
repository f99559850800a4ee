"""Probit and cloglog models in the summary, the charts and the report."""

import io
import json
import math
import re
from functools import cache
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import statsmodels.api as statsmodels
from scipy import stats
from support import awkward
from support.pages import DESKTOP, PHONE
from support.reports import assert_shows_at, assert_texts_are_legible, type_in

import oddsmith as od

CREDIT = Path(__file__).parents[2] / "examples" / "credit.csv"
TITLES = {"probit": "Probit model", "cloglog": "Complementary log-log model"}
CURVES = {"probit": stats.norm, "cloglog": stats.gumbel_l}
THEIR_LINKS = {"probit": statsmodels.families.links.Probit, "cloglog": statsmodels.families.links.CLogLog}
each_link = pytest.mark.parametrize("link", TITLES)


@cache
def binary(link):
    return od.fit(CREDIT, "Status ~ Amount + Records", event="bad", link=link)


@cache
def ordinal(link):
    return od.fit(awkward.complaints(), "kind ~ .", ordered=awkward.KINDS, link=link)


@cache
def effects_by_hand(link):
    """From statsmodels' fit: the mean slope for 1,000 of Amount, and the mean change that Records makes."""
    rows = pl.read_csv(CREDIT).drop_nulls(["Status", "Amount", "Records"])
    design = np.column_stack([np.ones(len(rows)), rows["Amount"], rows["Records"] == "yes"])
    family = statsmodels.families.Binomial(THEIR_LINKS[link]())
    fit = statsmodels.GLM((rows["Status"] == "bad").to_numpy(), design, family).fit(tol=1e-12)
    intercept, amount, records = fit.params
    curve = CURVES[link]
    without = intercept + amount * design[:, 1]
    slope = 1_000 * amount * curve.pdf(design @ fit.params).mean()
    return slope, (curve.cdf(without + records) - curve.cdf(without)).mean()


def words(thing):
    return " ".join(str(thing).split())


def reloaded(model, folder):
    model.save(folder / "model.json")
    return od.load(folder / "model.json")


def report_text(model, folder):
    model.report(folder / "page.html")
    return re.sub(r"<(script|style).*?</\1>", "", (folder / "page.html").read_text("utf-8"), flags=re.DOTALL)


def drawn_rows(chart, column):
    tables = chart.to_dict(validate=False)["datasets"].values()
    return next(rows for rows in tables if rows and column in rows[0])


@each_link
def test_the_summary_has_marginal_effects_in_place_of_odds_ratios(link, tmp_path):
    slope, change = effects_by_hand(link)
    for model in (binary(link), reloaded(binary(link), tmp_path)):
        text = words(model)
        assert text.startswith(TITLES[link])
        assert f"Odds ratios don't apply under the {link} link" in text
        assert f"Amount per 1,000 {slope:+.3f} " in text
        assert f"Records yes vs no {change:+.3f} " in text
        assert not re.search(r"Odds ratio |logit|Logistic", text)


@each_link
def test_the_chart_of_marginal_effects_draws_the_models_own(link, tmp_path):
    slope, change = effects_by_hand(link)
    errors = dict(binary(link).marginal_effects()["term", "std_error"].iter_rows())
    for model in (binary(link), reloaded(binary(link), tmp_path)):
        rows = {row["change"]: row for row in drawn_rows(model.chart.marginal_effects(), "change")}
        assert rows["Records: yes vs no"]["marginal_effect"] == pytest.approx(change, rel=1e-6)
        assert rows["Amount per 1,000"]["marginal_effect"] == pytest.approx(slope, rel=1e-6)
        upper = slope + stats.norm.ppf(0.975) * 1_000 * errors["Amount"]
        assert rows["Amount per 1,000"]["upper"] == pytest.approx(upper, rel=1e-6)
        with pytest.raises(od.FitError, match="marginal_effects"):
            model.chart.odds_ratios()


def test_a_logit_model_has_that_chart_too():
    model = od.fit(CREDIT, "Status ~ Records", event="bad")
    shares = dict(pl.read_csv(CREDIT).group_by("Records").agg((pl.col("Status") == "bad").mean()).iter_rows())
    (row,) = drawn_rows(model.chart.marginal_effects(), "change")
    assert row["marginal_effect"] == pytest.approx(shares["yes"] - shares["no"])


@each_link
def test_a_profile_is_a_straight_line_on_the_links_scale(link):
    curve = pl.DataFrame(drawn_rows(binary(link).chart.profile("Amount"), "lower"))
    slopes = np.diff(CURVES[link].ppf(curve["probability"])) / np.diff(curve["value"])
    assert slopes == pytest.approx(binary(link).coefficients().filter(term="Amount")["estimate"].item())


@each_link
def test_an_ordinal_summary_is_about_the_highest_label(link, tmp_path):
    highest = awkward.KINDS[-1]
    rows = awkward.complaints()
    nudged = [ordinal(link).predict(rows.with_columns(pl.col("age") + step)) for step in (-1e-4, 1e-4)]
    before, after = (each[f"probability_{highest}"].mean() for each in nudged)
    for model in (ordinal(link), reloaded(ordinal(link), tmp_path)):
        text = words(model)
        assert text.startswith(f"Ordinal {TITLES[link].lower()}")
        assert f"the change in the probability of {highest}" in text
        shown = float(re.search(r"age per 1 (\S+)", text)[1])
        assert shown == pytest.approx((after - before) / 2e-4, rel=0.05)


def test_unequal_slopes_are_not_called_odds():
    random = np.random.default_rng(0)
    group = random.integers(0, 2, 800)
    rating = np.digitize(group + 3**group * random.normal(size=800), [-1, 1])
    text = words(od.fit({"group": group, "rating": rating}, "rating", ordered=True, link="probit"))
    assert "The test of equal slopes fails" in text
    assert "proportional odds" not in text


@each_link
@pytest.mark.parametrize("subject", [binary, ordinal])
def test_the_report_names_its_link_and_has_no_odds_ratio(link, subject, tmp_path):
    for model in (subject(link), reloaded(subject(link), tmp_path)):
        text = report_text(model, tmp_path)
        assert TITLES[link].lower() in text.lower()
        assert f"On the {TITLES[link].lower().removesuffix(' model')} scale" in text
        assert "<h3>Marginal effects</h3>" in text
        assert "<h3>Table of marginal effects</h3>" in text
        assert not re.search(r"logit|Logistic|[Oo]dds ratio(?!s don)|\b(nan|None|inf)\b", text)


def awkward_models(link):
    random = np.random.default_rng(0)
    x = random.normal(size=300)
    y = x + random.normal(size=300) > 0
    site = np.where(y & (x > 1.5), "C", random.choice(list("AB"), 300))
    matrix = np.column_stack([1_000 * x, random.integers(0, 2, 300), np.ones(300)])
    table = pl.DataFrame({"y": y, "x": x, "site": site, "twice": 2 * x, "members": matrix})
    curved = "Status ~ log(Income) + ns(Age, 3) + I(Amount > 900) + Records * Job"
    return {
        "no predictor": lambda: od.fit(table, "y ~ 1", link=link),
        "aliased": lambda: od.fit(table, "y ~ x + twice", link=link),
        "separated": lambda: od.fit(table, "y ~ x + site", link=link),
        "matrix": lambda: od.fit(matrix, y, link=link),
        "group": lambda: od.fit(table, "y ~ members", link=link, penalty=od.Ridge(1)),
        "lasso of nothing": lambda: od.fit(table, "y ~ x + site", link=link, penalty=od.Lasso(1e6)),
        "recalibrated": lambda: od.fit(table, "y ~ x", link=link).recalibrate("isotonic"),
        "curved": lambda: od.fit(CREDIT, curved, event="bad", missing="indicator", link=link),
        "dates": lambda: od.fit(awkward.visits(), "rare ~ .", link=link),
    }


@pytest.mark.slow
@pytest.mark.parametrize("name", awkward_models(None))
def test_awkward_models_show_no_undefined_figure(name, tmp_path):
    model = awkward_models("cloglog")[name]()
    for text in (words(model), report_text(model, tmp_path)):
        assert not re.search(r"\b(nan|None|null|inf|derivative|logit)\b", text)
    model.chart.marginal_effects().save(io.StringIO(), format="svg")


def test_a_pixels_weight_is_on_the_links_scale():
    random = np.random.default_rng(0)
    images = random.integers(0, 256, (400, 4, 4)).astype(np.uint8)
    labels = images[:, 1, 1] / 128 + random.normal(size=400) > 1
    model = od.fit(pl.DataFrame({"label": labels, "pixel": images}), "label ~ pixel_6", link="probit")
    largest = re.search(
        r'"domain": \[\S+, 0, (\S+)\]', json.dumps(model.chart.weights().to_dict(validate=False))
    )
    assert float(largest[1]) == pytest.approx(model.coefficients()["estimate"][1])


def opened_report(show, model, folder, size=DESKTOP):
    model.report(folder / "page.html")
    page = show(folder / "page.html", size)
    page.wait_for("body[data-drawn]")
    return page


def shown_probabilities(page, **settings):
    fields = dict(page.each(".profile label", "label => [label.textContent, '#' + label.htmlFor]"))
    for name, value in settings.items():
        page.fill(fields[name], str(value))
    return [float(title) for title in page.each("[data-probability]", "each => each.title")]


@each_link
@pytest.mark.parametrize("recalibrated", [False, True])
def test_what_if_and_the_explorer_give_the_numbers_of_predict(link, recalibrated, show, tmp_path):
    model = binary(link).recalibrate() if recalibrated else binary(link)
    page = opened_report(show, model, tmp_path)
    type_in(page, "0.3")
    assert_shows_at(page, "train", model.scores("train"), 0.3)
    rows = pl.read_csv(CREDIT)
    flagged = (model.predict(rows)["probability"] >= 0.3).sum()
    assert sum(model.scores("train").counts(0.3)[:2]) == flagged
    for amount in (-20_000, 300, 1_500, 2_500, 9_000):
        row = {"Amount": amount, "Records": "no"}
        expected = model.decide(0.3).predict([row]).row(0, named=True)
        assert shown_probabilities(page, **row) == [pytest.approx(expected["probability"], rel=1e-11)]
        assert page.text("#decision") == expected["decision"]
    assert_texts_are_legible(page)


@each_link
def test_what_if_tells_apart_rows_whose_probabilities_round_to_one(link, show, tmp_path):
    random = np.random.default_rng(0)
    x = random.uniform(-12, 12, 600)
    model = od.fit({"x": x, "y": x > CURVES[link].rvs(size=600, random_state=1)}, "y ~ x", link=link)
    page = opened_report(show, model, tmp_path)
    type_in(page, "logit 50")
    decided = model.decide(page.value("#typed"))
    assert math.isclose(decided.choice.threshold, 1)
    found = set()
    for value in np.arange(3, 14, 0.5).tolist():
        expected = decided.predict([{"x": value}]).row(0, named=True)
        shown_probabilities(page, x=value)
        assert page.text("#decision") == str(expected["decision"])
        found.add((expected["probability"], expected["decision"]))
    assert found >= {(1, False), (1, True)}


@each_link
def test_an_ordinal_page_gives_the_numbers_of_predict_and_fits_a_phone(link, show, tmp_path):
    model = ordinal(link)
    page = opened_report(show, reloaded(model, tmp_path), tmp_path, PHONE)
    row = {"age": 30, "job": awkward.JOBS[1]}
    expected = model.predict([row]).row(0, named=True)
    probabilities = [expected[f"probability_{label}"] for label in model.labels]
    assert shown_probabilities(page, **row) == pytest.approx(probabilities, rel=1e-10)
    assert page.text("#decision") == expected["decision"]
    assert_texts_are_legible(page)

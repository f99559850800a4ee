"""The report's charts of the model, and its profiler, in a browser and on awkward data."""

import json
import re
from datetime import date, datetime
from functools import cache
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from support import awkward
from support.pages import DESKTOP, PHONE
from support.reports import assert_texts_are_legible

import oddsmith as od

CREDIT = Path(__file__).parents[2] / "examples" / "credit.csv"
FIFTEEN = [f"Type {letter}" for letter in "ABCDEFGHIJKLMNO"]
MARKUP = "</script><img src=x>"
INHERITED = ["__proto__", "constructor", "z\\'\"<!--<b>{{7*7}}"]


def with_hostile_names():
    random = np.random.default_rng(0)
    columns = {name: random.choice(INHERITED, 300) for name in ("y", "constructor")}
    return od.fit(pl.DataFrame(columns | {MARKUP: random.normal(size=300)}), "y ~ .")


def on_images():
    random = np.random.default_rng(0)
    images = random.integers(0, 256, (400, 6, 6)) * random.integers(0, 2, (400, 6, 6))
    labels = 2.0 * (images[:, 1, 2] > 0) + images[:, 4, 1] / 128 + random.logistic(size=400) > 1.5
    table = pl.DataFrame({"label": labels, "pixel": images.astype(np.uint8)})
    return od.fit(table, "label ~ I(pixel_9 > 0) + ns(pixel_26, df=2)")


def with_a_separated_level():
    random = np.random.default_rng(0)
    site = random.choice(list("ABC"), 400, p=[0.5, 0.45, 0.05])
    pay = random.uniform(0, 90_000, 400)
    labels = (pay / 30_000 + random.logistic(size=400) > 2) | (site == "C")
    return od.fit(pl.DataFrame({"y": labels, "site": site, "pay": pay}), "y ~ .")


def without_ranges(part):
    return {name: value for name, value in part.items() if name not in ("inner_columns", "checksum")}


MODELS = {
    "credit": lambda: od.fit(
        CREDIT,
        "Status ~ Records * Job + log(Income) + log(Amount) + ns(Age, df=3) + Price",
        event="bad",
        missing="indicator",
    ).decide(0.3),
    "arithmetic": lambda: od.fit(CREDIT, "Status ~ I(Age > 50) + I(Amount / Price)", event="bad"),
    "loans": lambda: od.fit(awkward.loans(), "défaut ~ ."),
    "ridge": lambda: od.fit(awkward.loans(), "défaut ~ .", penalty=od.Ridge(3)),
    "long labels": lambda: od.fit(awkward.complaints(), "kind ~ ."),
    "ordinal": lambda: od.fit(awkward.complaints(), "kind ~ .", ordered=awkward.KINDS),
    "fifteen labels": lambda: od.fit(awkward.complaints(FIFTEEN), "kind ~ ."),
    "visits": lambda: od.fit(awkward.visits(), "rare ~ ."),
    "separated": with_a_separated_level,
    "hostile": with_hostile_names,
    "images": on_images,
}


@pytest.fixture(scope="session")
def reports(tmp_path_factory):
    """Each model with its report. Loaded from its file, it has no explorer, so the page is drawn sooner."""

    @cache
    def report(name, as_of_0_2=False):
        folder = tmp_path_factory.mktemp("charts")
        model = MODELS[name]()
        model.save(saved := folder / "model.json")
        if as_of_0_2:
            saved.write_text(json.dumps(json.loads(saved.read_text("utf-8"), object_hook=without_ranges)))
        (model if name == "images" else od.load(saved)).report(folder / "page.html")
        return model, folder / "page.html"

    return report


@pytest.fixture
def drawn(reports, show):
    def open_report(name, size=DESKTOP, **options):
        model, path = reports(name, **options)
        page = show(path, size)
        page.wait_for("body[data-drawn]")
        return model, page

    return open_report


def field(page, name):
    return dict(page.each(".profile label", "label => [label.textContent, '#' + label.htmlFor]"))[name]


def below(page, name, selector):
    """A selector for parts of one predictor's cell in the profiler."""
    return f".profile:has({field(page, name)}) {selector}"


def panel(page, title):
    page.evaluate(
        "() => document.querySelectorAll('.panel').forEach(each => each.title = each.firstChild.textContent)"
    )
    return f'.panel[title="{title}"]'


def drawn_texts(page, within):
    lines = "text => [...text.childNodes].map(line => line.textContent).join(' ')"
    return [text for text in page.each(f"{within} text:not([opacity='0'])", lines) if text]


def probabilities(page, **settings):
    for name, value in settings.items():
        page.fill(field(page, name), "" if value is None else str(value))
    shown = page.each("[data-probability]", "each => [Number(each.dataset.probability), each.title]")
    return [float(title) for _, title in sorted(shown)]


def test_the_profiler_agrees_with_predict_and_names_its_threshold(drawn):
    model, page = drawn("credit")
    usual = {"Records": "no", "Job": "fixed", "Income": 600, "Amount": 300, "Age": 40, "Price": 900}
    for row in (usual, usual | {"Income": 80.5, "Records": "yes"}, usual | {"Income": None}):
        expected = model.predict(pl.DataFrame([row])).row(0, named=True)
        assert probabilities(page, **row) == [pytest.approx(expected["probability"], rel=1e-12)]
        assert page.text("#decision") == expected["decision"]
    assert page.text("#decided-at") == "at a threshold of 0.3"

    page.click(below(page, "Job", "[data-level=partime]"))
    expected = model.predict(pl.DataFrame([row | {"Job": "partime"}]))["probability"].item()
    assert probabilities(page) == [pytest.approx(expected, rel=1e-12)]
    page.settle()
    assert page.text(below(page, "Job", ".chosen b")) == f"{expected:.1%}"


def test_the_profiler_gives_the_true_reason_for_each_odd_value(drawn):
    _, page = drawn("credit")
    for text in ("200-", "1,5", "1e999"):
        page.type(text, into=field(page, "Income"))
        assert page.text("#problem").startswith("Not a number: write Income")
        assert page.texts("[data-probability], #decision") == ["none", "none"]
    for name, text, reason in (
        ("Income", "", "so the model uses what it learned from the training rows that lacked it."),
        ("Amount", "", "Amount is missing, so the training mean of log(Amount) is used."),
        ("Price", "", "Price is missing, so its training mean is used."),
        ("Age", "90", "Age is outside the training range, about 18 to 68."),
        ("Amount", "-5", "No prediction"),
    ):
        page.fill(field(page, name), text)
        assert reason in page.text("#problem")
        page.fill(field(page, name), {"Age": "40"}.get(name, "500"))
        assert page.text("#problem") == ""


def test_a_saved_model_has_the_real_range_of_a_column_inside_arithmetic(drawn):
    _, page = drawn("arithmetic")
    rows = pl.read_csv(CREDIT)
    for name in ("Age", "Amount", "Price"):
        low, high = page.each(below(page, name, "[type=range]"), "each => [+each.min, +each.max]")[0]
        slack = (rows[name].max() - rows[name].min()) / 40
        assert rows[name].min() - slack <= low <= rows[name].min()
        assert rows[name].max() <= high <= rows[name].max() + slack
        assert float(page.value(field(page, name))) == round(rows[name].mean())
    page.fill(field(page, "Age"), "55")
    assert page.text("#problem") == ""


def test_a_file_without_ranges_gets_none_invented(drawn):
    model, page = drawn("arithmetic", as_of_0_2=True)
    assert page.count("#profiler [type=range]") == 0
    assert page.value(field(page, "Age")) == ""
    assert page.text("#problem").startswith("Type a value for")
    row = {"Age": 55, "Amount": 900, "Price": 1_200}
    assert probabilities(page, **row) == pytest.approx(model.predict(pl.DataFrame([row]))["probability"])
    assert page.text("#problem") == ""


def test_flags_counts_years_and_times_keep_their_kind(drawn):
    model, page = drawn("visits")
    assert page.value(field(page, "smoker")) in ("0", "1")
    assert page.value(field(page, "children")) == "1"
    page.press("ArrowRight", on=below(page, "children", "[type=range]"))
    assert page.value(field(page, "children")) == "2"
    for name, form in (
        ("smoker", "[01]"),
        ("year", r"(19|20)\d\d"),
        ("day", r"[A-Z][a-z]{2} 202[34]"),
        ("arrival", r"Mar [12], \d\d:00"),
    ):
        ticks = [text for text in drawn_texts(page, below(page, name, "svg")) if not text.endswith("%")]
        assert len(ticks) >= 2
        assert all(re.fullmatch(form, tick) for tick in ticks)
    row = {"smoker": 1, "children": 3, "year": 2001, "day": date(2024, 3, 5)}
    expected = model.predict(pl.DataFrame([row | {"arrival": datetime(2024, 3, 1, 17, 30)}]))["probability"]
    assert probabilities(page, **row, arrival="2024-03-01T17:30") == pytest.approx(expected, rel=1e-9)
    page.settle()
    assert "100%" not in drawn_texts(page, "#profiler")
    assert_texts_are_legible(page)


@pytest.mark.parametrize("size", [DESKTOP, PHONE], ids=["desktop", "phone"])
def test_long_names_are_whole_and_sixty_levels_show_those_that_matter(drawn, size):
    _, page = drawn("loans", size)
    texts = drawn_texts(page, panel(page, "Odds ratios"))
    assert {*awkward.INCOMES, "1"} <= set(texts)
    assert any(text.startswith(awkward.REGION) for text in texts)
    for region in ("Region 41", "Region 55"):
        assert any(text.startswith(region) for text in texts)
        assert region in page.texts(below(page, awkward.REGION, "li span"))
    assert "the strongest 30 of 63 odds ratios" in page.text(panel(page, "Odds ratios"))
    assert "12 of 60 levels" in page.text(below(page, awkward.REGION, ".caption"))
    coefficients = page.text(panel(page, "Coefficients"))
    assert "Scroll down in the table for all 64 rows" in coefficients
    assert ("Scroll sideways" in coefficients) == (size == PHONE)
    assert_texts_are_legible(page)


def test_an_interaction_and_its_curves_can_be_read_on_a_phone(drawn):
    _, page = drawn("credit", PHONE)
    texts = drawn_texts(page, panel(page, "Odds ratios"))
    assert {"Records", "at Job = partime", "Job", "at Records = yes", "partime vs fixed", "1"} <= set(texts)
    for name in ("Age", "Income", "Amount"):
        assert page.box(panel(page, f"The curve of {name}") + " .mark-area path")["height"] > 20
    assert page.count(panel(page, "The curve of Price")) == 0
    assert_texts_are_legible(page)


def test_a_separated_level_has_one_limit_and_the_table_of_ratios_reads_as_the_chart(drawn):
    _, page = drawn("separated", PHONE)
    texts = drawn_texts(page, panel(page, "Odds ratios"))
    cells = "row => [...row.cells].map(cell => cell.textContent)"
    rows = {row[1]: row[2:5] for row in page.each("details.panel:last-child tbody tr", cells)}
    assert set(rows) == {"B vs A", "C vs A", "per 10,000"} <= set(texts)
    _, lower, upper = rows["C vs A"]
    assert upper == "∞"
    assert {f"> {lower}", rows["B vs A"][0], rows["per 10,000"][0]} <= set(texts)
    assert_texts_are_legible(page)


def test_a_penalised_models_strongest_ratios_begin_with_its_strongest_terms(drawn):
    _, page = drawn("ridge")
    headings = page.each(panel(page, "Odds ratios") + " text[font-weight='600']", "each => each.textContent")
    assert sorted(heading[:40] for heading in headings[:2]) == [name[:40] for name in awkward.INCOMES]


@pytest.mark.parametrize("name", ["long labels", "ordinal", "fifteen labels"])
def test_more_labels_get_a_whole_matrix_and_a_small_prediction_bar_on_a_phone(drawn, name):
    model, page = drawn(name, PHONE)
    numbered = [f"{label}\xa0({number})" for number, label in enumerate(model.labels, 1)]
    assert page.each(".confusion tbody th", "each => each.textContent") == numbered
    assert page.texts(".confusion tbody td") == [f"{count:,}" for count in model.confusion()["count"]]
    assert min(page.each("#labels *", "each => parseFloat(getComputedStyle(each).fontSize)")) >= 11

    row = {"age": 30, "job": awkward.JOBS[1]}
    expected = model.predict(pl.DataFrame([row])).row(0, named=True)
    shown = probabilities(page, **row)
    assert shown == pytest.approx([expected[f"probability_{label}"] for label in model.labels], rel=1e-10)
    assert page.text("#decision") == expected["decision"]
    page.scroll_to(below(page, "job", "li:last-child"))
    assert page.box(".prediction")["height"] < PHONE[1] / 7
    assert page.each(".outlook", "each => getComputedStyle(each).display") == ["contents"]
    assert_texts_are_legible(page)


def test_of_fifteen_labels_those_that_matter_have_colours_of_their_own_in_each_scheme(drawn):
    _, page = drawn("fifteen labels")
    assert "Of the 15 labels, the 12" in page.text("#profiler .lead")
    assert {"Type A", "Type N", "Type O"} <= set(page.texts(".outlook .labels span"))
    schemes = []
    for medium in ({}, {"dark": True}, {"dark": True, "paper": True}):
        page.emulate(**medium)
        lines = page.each("#profiler .mark-line path", "each => getComputedStyle(each).stroke")
        assert len(set(lines)) == 12
        assert lines == page.each(".outlook .labels i", "each => getComputedStyle(each).backgroundColor")
        schemes.append(lines)
    light, dark, paper = schemes
    assert light == paper != dark


def test_names_levels_and_labels_stay_text(drawn):
    model, page = drawn("hostile")
    assert page.count("img, .levels span *, .confusion b") == 0
    assert MARKUP in drawn_texts(page, "#model")
    assert page.texts(".levels span") == page.texts(".labels span") == INHERITED
    assert len(set(page.each("#profiler .mark-line path", "each => each.getAttribute('stroke')"))) == 3
    row = {MARKUP: 0.5, "constructor": INHERITED[2]}
    expected = model.predict(pl.DataFrame([row]))
    assert probabilities(page, **row) == pytest.approx(
        [expected[f"probability_{each}"][0] for each in INHERITED]
    )


def test_a_pixel_inside_a_comparison_or_a_spline_shows_in_the_weight_map(drawn):
    _, page = drawn("images")
    coloured = page.evaluate("""() => {
        const context = document.createElement('canvas').getContext('2d');
        context.imageSmoothingEnabled = false;
        context.drawImage(document.querySelector('img[alt^=Weights]'), 0, 0, 6, 6);
        const {data} = context.getImageData(0, 0, 6, 6);
        return [...Array(36).keys()].filter(place => data[4 * place] - data[4 * place + 2] > 100);
    }""")
    assert coloured == [8, 25]

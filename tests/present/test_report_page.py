"""The report in a browser. Every test also fails on a request or a console error."""

# ruff: noqa: F811
import shlex
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from support.browser import PHONE, browser, open_page  # noqa: F401

import oddsmith as od
from oddsmith.cli.running import run

CREDIT = Path(__file__).parents[2] / "examples" / "credit.csv"
CELLS = ("tp", "fp", "fn", "tn")


@pytest.fixture(scope="module")
def credit(tmp_path_factory):
    formula = "Status ~ Income * Records + log(Amount) + Job"
    model = od.fit(CREDIT, formula, event="bad", missing="indicator", split=(0.6, 0.2, 0.2))
    model = model.decide("recall >= 0.9", confidence=0.95)
    folder = tmp_path_factory.mktemp("credit")
    model.save(folder / "credit.json")
    model.report(folder / "page.html", rows=True, saved_as=folder / "credit.json")
    return model, folder / "page.html"


@pytest.fixture
def drawn(open_page):
    def open_drawn(path, **options):
        page = open_page(path, **options).page
        page.wait_for_selector("body[data-drawn]")
        return page

    return open_drawn


def figure(page, split, name):
    return page.inner_text(f'[data-split="{split}"] [data-figure="{name}"]')


def number(page, split, name):
    return float(figure(page, split, name).replace(",", ""))


def assert_shows_the_counts_of_at(page, model):
    for split in model.parts:
        expected = model.scores(split).at(page.input_value("#typed")).row(0, named=True)
        assert [number(page, split, cell) for cell in CELLS] == [expected[cell] for cell in CELLS]
        assert figure(page, split, "recall") == f"{expected['recall']:.1%}"
        interval = f"{100 * expected['precision_lower']:.1f} to {expected['precision_upper']:.1%}"
        assert figure(page, split, "precision_interval") == interval


def type_in(page, text):
    page.fill("#typed", text)
    page.press("#typed", "Enter")


def settle(page):
    page.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")


def markers(page):
    settle(page)
    return page.eval_on_selector_all(
        ".curves .mark-symbol path", "all => all.map(each => each.getAttribute('transform'))"
    )


def test_dragging_gives_the_counts_of_at_and_moves_every_marker(credit, drawn):
    model, path = credit
    page = drawn(path)
    assert_shows_the_counts_of_at(page, model)
    before = markers(page)
    page.locator("#slider").scroll_into_view_if_needed()
    box = page.locator("#slider").bounding_box()
    page.locator("#handle").hover()
    page.mouse.down()
    for share in (0.3, 0.62):
        page.mouse.move(box["x"] + share * box["width"], box["y"] + 60, steps=3)
        assert float(page.input_value("#typed")) == pytest.approx(share, abs=0.006)
        assert_shows_the_counts_of_at(page, model)
    page.mouse.up()
    after = markers(page)
    assert len(after) == 12
    assert all(old != new for old, new in zip(before, after, strict=True))
    line = page.locator("#distributions .mark-rule.role-mark line").bounding_box()
    assert line["x"] == pytest.approx(box["x"] + float(page.input_value("#typed")) * box["width"], abs=3)


@pytest.mark.parametrize(("prevalence", "expected"), [(None, "60.0% always 1"), (0.02, "98.0% always 0")])
def test_the_baseline_stands_under_accuracy(open_page, tmp_path, prevalence, expected):
    scores = od.scores([0, 0, 1, 1, 1], logit=[-2, -0.5, 0, 0.5, 2])
    scores.report(tmp_path / "page.html", threshold=scores.choose("max f1", prevalence=prevalence))
    page = open_page(tmp_path / "page.html").page
    assert page.inner_text("#baseline td").split() == expected.split()


def test_keys_and_typed_values_move_it_and_withdraw_the_guarantee(credit, open_page):
    model, path = credit
    page = open_page(path).page
    start = page.input_value("#typed")
    assert "guarantee holds" in page.inner_text("#standing")
    page.press("#slider", "ArrowRight")
    assert float(page.input_value("#typed")) > float(start)
    assert "Guarantee withdrawn" in page.inner_text("#standing")
    assert page.get_attribute("#slider", "aria-valuetext").startswith(page.input_value("#typed"))
    page.press("#slider", "ArrowLeft")
    assert "guarantee holds" in page.inner_text("#standing")
    page.press("#slider", "End")
    assert figure(page, "test", "precision") == "undefined"
    page.press("#slider", "Home")
    assert number(page, "train", "tn") == 0

    for text in ("0.3", "30%", "0,3"):
        type_in(page, text)
        assert (page.input_value("#typed"), page.inner_text("#snapped")) == ("0.3", "")
    type_in(page, "0.41234567")
    assert f"snapped to {page.input_value('#typed')}" in page.inner_text("#snapped")
    assert_shows_the_counts_of_at(page, model)
    stop = page.input_value("#typed")
    for text in ("lots", "7", ""):
        type_in(page, text)
        assert "is not a probability" in page.inner_text("#snapped")
        assert page.input_value("#typed") == stop
    page.click("#reset")
    assert page.input_value("#typed") == start


def test_the_command_saves_a_model_with_the_counts_shown(credit, open_page, monkeypatch):
    model, path = credit
    monkeypatch.chdir(path.parent)
    page, table = open_page(path).page, od.read(CREDIT)
    for key in ("Shift", "PageUp"):  # The chosen threshold, then another.
        page.press("#slider", key)
        program, *words = shlex.split(page.inner_text("#command"))
        assert (program, run(words)) == ("oddsmith", 0)
        saved = od.load(words[-1])
        for split in model.parts:
            rows = table[model.scores(split).row_numbers]
            flagged = rows.filter(saved.predict(rows)["decision"] == "bad")["Status"]
            assert [(flagged == label).sum() for label in ("bad", "good")] == [
                number(page, split, cell) for cell in ("tp", "fp")
            ]


def test_the_command_names_only_a_file_that_is_known(open_page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fit = ["fit", str(CREDIT), "Records ~ Age", "--report", "page.html"]
    for write, start, remedy in (
        (lambda: run([*fit, "--save", "kept.json"]), "oddsmith decide kept.json --rule", None),
        (lambda: od.load("kept.json").report("page.html", data=CREDIT), "oddsmith decide kept.json", None),
        (lambda: run(fit), "oddsmith decide MODEL.json --rule", "fit --save FILE"),
        (
            lambda: od.fit(CREDIT, "Records ~ Age").report("page.html"),
            "oddsmith decide MODEL.json",
            "model.save(path)",
        ),
        (
            lambda: run(["threshold", str(CREDIT), "--label", "Records", "--score", "Age", *fit[3:]]),
            "--at ",
            None,
        ),
    ):
        write()
        page = open_page("page.html").page
        assert page.inner_text("#command").startswith(start)
        assert page.locator("#unsaved code").all_inner_texts() == ([remedy] if remedy else [])
        page.close()


def test_costs_and_changed_rows_follow(credit, drawn):
    model, path = credit
    page, scores = drawn(path), model.scores("validation")
    type_in(page, "0.14")
    before = markers(page)
    page.fill("[data-price=fn]", "12.5")
    page.fill("[data-price=tp]", "-2")
    assert number(page, "validation", "cost") == scores.costs(fn=12.5, fp=1, tp=-2, at=0.14)["cost"][0]
    assert markers(page)[9:] != before[9:]
    changes = scores.changes(model.choice, 0.14)
    assert 0 < number(page, "validation", "changed") == len(changes) <= 100
    listed = page.locator("#changing tbody tr:visible td:nth-child(2)").all_inner_texts()
    assert sorted(int(text.replace(",", "")) for text in listed) == changes["row"].to_list()


def set_predictors(page, **values):
    for name, value in values.items():
        field = page.get_by_label(name, exact=True)
        if field.evaluate("field => field.tagName") == "SELECT":
            field.select_option(value or "missing")
        else:
            field.fill("" if value is None else str(value))
    return [float(each.get_attribute("title")) for each in page.locator("[data-probability]").all()]


def test_the_profiler_agrees_with_predict(credit, drawn):
    model, path = credit
    page = drawn(path)
    for row in (
        {"Income": 80.5, "Records": "yes", "Amount": 2500, "Job": "partime"},
        {"Income": None, "Records": "no", "Amount": 300, "Job": None},
        {"Income": 600, "Records": "no", "Amount": 300, "Job": "fixed"},
    ):
        expected = model.predict(pl.DataFrame([row])).row(0, named=True)
        assert set_predictors(page, **row) == [pytest.approx(expected["probability"], rel=1e-12)]
        assert page.inner_text("#decision") == expected["decision"]
    page.get_by_label("Amount", exact=True).fill("")
    assert page.inner_text("#problem") == "Amount is missing, so its training mean is used."
    page.get_by_label("Amount", exact=True).fill("-5")
    assert page.inner_text("#problem").startswith("No prediction")


@pytest.mark.parametrize("ordered", [None, ["low", "middle", "high"]], ids=["multinomial", "ordinal"])
def test_more_labels_get_their_matrix_curves_and_profiler(tmp_path, drawn, ordered):
    random = np.random.default_rng(0)
    x, days = random.normal(size=500), random.integers(0, 300, 500)
    levels = np.array(["low", "middle", "high"])[
        np.digitize(x + days / 200 + random.logistic(size=500), [0, 1.5])
    ]
    table = {"y": levels, "x": x, "day": [date(2024, 1, 1) + timedelta(days=int(day)) for day in days]}
    model = od.fit(pl.DataFrame(table), "y ~ x + day", ordered=ordered)
    model.report(path := tmp_path / "report.html")
    page = drawn(path)
    cells = page.locator("#labels .chart").first.locator(".role-mark text").all_text_contents()
    assert list(map(int, cells)) == [count for count in model.confusion()["count"] if count]
    assert page.locator("#labels .multiples svg").count() == 6
    expected = model.predict(pl.DataFrame({"x": [1.25], "day": [date(2024, 3, 5)]}))
    shown = set_predictors(page, x=1.25, day="2024-03-05")
    assert shown == pytest.approx([expected[f"probability_{label}"][0] for label in model.labels], rel=1e-10)


def test_names_levels_and_labels_stay_text(tmp_path, drawn):
    name, level, label = "</script><img src=x>", "z\\'\"<!--<script>{{7*7}}", "<b>\"yes'\\"
    random = np.random.default_rng(0)
    x = random.normal(size=300)
    table = {
        name: x,
        "__proto__": random.choice([level, "constructor", "a.b[0]"], 300),
        "y": np.where(x + random.logistic(size=300) > 0, label, "<i>no"),
    }
    model = od.fit(pl.DataFrame(table), "y ~ .", event=label, penalty="ridge").decide(0.4)
    model.report(path := tmp_path / "page.html", rows=True, saved_as="it's here.json")
    page = drawn(path)
    assert page.locator("img, h1 b, main i:not([style])").count() == 0
    assert page.inner_text("h1") == f"Predicting y: {label}"
    assert name in page.locator("#model svg text").all_text_contents()
    assert f"__proto__[{level}]" in page.locator("#model tbody th").all_inner_texts()
    assert name in page.locator("#changing th").all_text_contents()
    assert shlex.split(page.inner_text("#command"))[2] == "it's here.json"
    row = {name: 0.5, "__proto__": level}
    assert set_predictors(page, **row) == [
        pytest.approx(model.predict(pl.DataFrame([row]))["probability"][0])
    ]

    od.fit(pl.DataFrame(table).select(name, y="__proto__"), "y ~ .").report(path)
    page = drawn(path)
    assert page.locator("img").count() == 0
    assert {level, name, "constructor"} <= set(page.locator("svg text").all_text_contents())


@pytest.mark.parametrize("ordered", [None, True])
def test_names_that_every_javascript_object_has_are_drawn(tmp_path, drawn, ordered):
    names, random = ["__proto__", "constructor", "toString"], np.random.default_rng(0)
    table = {
        "y": pl.Series(random.choice(names, 300)).cast(pl.Enum(names)),
        "valueOf": random.normal(size=300),
    }
    table |= {} if ordered else {"constructor": random.choice(names, 300)}
    od.fit(pl.DataFrame(table), "y ~ .", ordered=ordered).report(path := tmp_path / "page.html")
    page = drawn(path)
    assert set(names) <= set(page.locator("#labels svg text").all_text_contents())
    colours = "all => new Set(all.map(each => each.getAttribute('stroke'))).size"
    assert page.eval_on_selector_all("#profiler .mark-line path", colours) == 3


def test_the_policy_forbids_every_request(credit, open_page):
    page = open_page(credit[1]).page
    policy = page.get_attribute("meta[http-equiv=Content-Security-Policy]", "content")
    sources = {source for directive in policy.split(";") for source in directive.split()[1:]}
    assert policy.startswith("default-src 'none'")
    assert {source for source in sources if not source.startswith("'")} == {"data:"}
    assert "'self'" not in sources


def test_it_fits_a_phone_and_paper_and_everything_has_a_name(credit, drawn):
    page = drawn(credit[1], size=PHONE, has_touch=True)
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE[0]
    assert page.eval_on_selector_all(
        ".chart svg, #figures, .matrix dd",
        "all => all.every(each => each.getBoundingClientRect().right <= innerWidth)",
    )
    width = page.locator("#slider").bounding_box()["width"]
    page.locator("#slider").tap(position={"x": width / 2, "y": 60})
    assert float(page.input_value("#typed")) == pytest.approx(0.5, abs=0.01)
    unnamed = "all => all.filter(each => !each.labels?.length && !each.ariaLabel).map(each => each.outerHTML)"
    assert page.eval_on_selector_all("input, select, [role=slider], [role=img], [role=group]", unnamed) == []
    page.emulate_media(media="print")
    assert not page.is_visible("#reset")
    assert page.is_visible("#figures")


def test_scores_on_their_own_scale_get_the_explorer(tmp_path, drawn):
    scores = od.scores([0, 0, 1, 0, 1, 1], score=[-1500, -20, -20, 3, 2400, 9000])
    scores.report(path := tmp_path / "scores.html", "min fn")
    page = drawn(path)
    type_in(page, "1,000")
    assert page.inner_text("#command") == f"scores.at({page.input_value('#typed')})"
    assert [number(page, "scores", cell) for cell in CELLS] == [2, 0, 1, 3]
    assert (number(page, "scores", "changed"), figure(page, "scores", "direction")) == (3, "now cleared")

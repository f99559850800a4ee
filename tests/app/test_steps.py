"""Each thing that a user does, in a browser."""

import io
import json
import threading
import zipfile
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from PIL import Image
from support.app import CREDIT, AppPage, by_key, run_commands, run_python
from support.drivers import BROWSERS, DRIVERS

import oddsmith as od

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module", params=[name for name in BROWSERS if name != "webkit"])
def driver(request):
    with DRIVERS[request.param]() as started:
        yield started


@pytest.fixture
def page(driver, client):
    """Any error, and any request that the page's policy refuses, fails the test."""
    opened = AppPage(driver, client)
    yield opened
    opened.keep_faults()
    assert not opened.faults


@pytest.fixture
def fitted(page, credit):
    """The page at the results of a model of the example."""
    page.client.send("PUT", "session", json.dumps({"analysis": credit, "screen": {"step": "model"}}))
    return page.start()


def fit(right="Seniority + Records + Income"):
    return od.fit(CREDIT, f"Status ~ {right}", event="bad", missing="indicator", split=(60, 20, 20))


def counts(model, split="validation"):
    cells = {(actual, decided): n for _, actual, decided, n in model.confusion().filter(split=split).rows()}
    return [cells["bad", "bad"], cells["bad", "good"], cells["good", "bad"]]


def test_opening_a_file_correcting_it_and_picking_roles(page, tmp_path):
    random = np.random.default_rng(0)
    x = random.normal(size=300)
    left = x + random.logistic(size=300) > 0
    columns = {
        "patient_id": np.arange(300),
        "age": np.where(np.arange(300) % 20, random.integers(20, 70, 300), 999),
        "seen": random.choice(["01/02/2024", "03/04/2024"], 300),
        "region": random.integers(1, 4, 300),
        MARKUP: x,
        "refund": 10 * left + random.random(300),
        "fate": np.where(left, "left", "stayed"),
    }
    pl.DataFrame(columns).write_csv("visits.csv")
    page.start().give(tmp_path / "visits.csv")
    page.wait_for(".columns")
    assert page.count(".question") == 2
    page.hit("answer In age, take 999 as missing", "answer Day first", "edit region")
    assert page.count(".question") == 0
    page.pick("kind", "Category")
    page.pick("reference", "2")
    assert page.texts(".columns .badge")[:4] == ["identifier", "number", "time", "category"]
    assert page.texts(".columns .gaps")[1].startswith("15")
    page.hit("Table rows")
    assert MARKUP in page.texts(".rows th")

    page.hit("outcome fate", "event left")
    listed = page.texts(".predictors .tick")
    assert (listed[:2], listed[-1]) == (["refund", MARKUP], "patient_id")
    assert page.texts(".predictors .badge") == ["likely leak", "identifier"]
    page.hit("invited")
    assert page.code("formula") == f'fate ~ age + seen + C(region, reference="2") + `{MARKUP}`'
    assert page.count("main img, #side img") == 0
    tp, fp, fn, _ = run_python(page.code("python"))["model"].scores().counts(0.5)
    assert page.cards() == [tp, fn, fp]


def test_results_follow_the_choices_and_models_are_kept(fitted):
    page = fitted
    first, second = fit(), fit("Seniority + Records")
    assert page.cards() == counts(first)
    page.hit("another")
    page.press("Space", on=by_key("predictor Income"))
    assert page.idle().cards() == counts(second)
    assert page.evaluate("() => document.activeElement.dataset.key") == "predictor Income"
    page.hit("test rows")
    assert page.cards() == counts(second, "test")
    page.hit("predictor Age")  # A changed model's test rows are covered again.
    assert page.cards() == counts(fit("Seniority + Age + Records"))
    page.hit("Undo", "Results compare")
    aucs = [f"{model.scores('validation').auc:.3f}" for model in (first, second)]
    assert page.texts(".panel tbody tr:first-child td")[:2] == aucs
    page.hit("Results checks")
    assert "Calibration" in page.texts("#results h3")
    page.hit("Results profiler")
    assert page.text("[data-probability]").endswith("%")


def test_curves_are_one_click_away(fitted):
    page = fitted
    page.hit("predictor Records", "predictor Assets", "take advice")
    assert page.code("formula") == "Status ~ Seniority + Income + s(Assets)"
    page.hit("model 0", "all", "curves")
    assert page.code("formula") == "Status ~ s(.) + pairs()"
    assert page.cards() == counts(fit("s(.) + pairs()"))
    assert page.count(".pill") == 3
    page.hit("Curves and interactions", "pairs")
    assert page.code("formula") == "Status ~ s(.)"


def test_slow_work_can_be_cancelled_and_never_replaces_newer_results(fitted, monkeypatch):
    page = fitted
    released = threading.Event()

    def slow(table, formula, **options):
        if "Age" in formula:
            released.wait(20)
        return od.fit(table, formula, **options)

    monkeypatch.setattr("oddsmith.app.workspace.fit", slow)
    page.click(by_key("predictor Age"))
    page.wait_for("#progress:not([hidden])")
    page.click("#progress button")
    assert page.idle().count("#answer") == 0
    page.click(by_key("again"))
    page.click(by_key("predictor Age"))
    released.set()
    assert page.idle().cards() == counts(fit())


def test_the_threshold_is_the_model_s_and_the_code_reproduces_it(fitted):
    page = fitted
    model = fit()
    page.hit("next", "rule cost")
    page.enter("price fn", "8")
    assert page.cards() == counts(model.decide("cost fn=8 fp=1"))
    page.hit("rule recall", "guarantee")
    guaranteed = model.decide("recall >= 0.9", confidence=0.95)
    assert page.cards() == counts(guaranteed)
    assert guaranteed.choice.guarantee in page.text("#guarantee")
    page.hit("rule fpr")
    assert model.decide("fpr <= 0.05", confidence=0.95).choice.guarantee in page.text("#guarantee")
    page.hit("rule recall")

    plot = page.box("#plot")
    page.drag(*((plot["left"] + share * plot["width"], plot["top"] + 90) for share in (0.2, 0.3, 0.4)))
    dragged = page.cards()
    page.wait_for(by_key("rule hand") + ":checked")
    assert page.idle().cards() == dragged != counts(guaranteed)
    assert page.count("#guarantee") == 0
    assert counts(run_python(page.code("python"))["model"]) == dragged
    run_commands(page.code("command"), "--save", "dragged.json")
    assert counts(od.load("dragged.json")) == dragged
    page.hit("Undo")
    assert page.cards() == counts(guaranteed)

    page.enter("limit", "99.9")  # Too few rows to promise that.
    assert page.count("#answer") == 0
    page.hit("answer Drop the rule")
    assert page.cards() == counts(model)


def test_new_rows_are_scored_and_monitored_and_tables_are_copied(fitted, tmp_path):
    page = fitted
    new = pl.read_csv(CREDIT).head(600).with_columns(pl.col("Seniority") + 10)
    new.write_csv("new.csv")
    page.hit("step use")
    page.give(tmp_path / "new.csv", field="#batch-file")
    page.wait_for("#results table")
    scores = pl.read_csv(page.take("download batch"))
    assert scores["probability"].equals(fit().predict(new)["probability"])
    run_commands(page.code("command"))
    assert pl.read_csv("scores.csv").equals(scores)
    Path("scores.xlsx").write_bytes(page.take("download workbook"))
    assert od.read("scores.xlsx")["decision"].equals(scores["decision"])

    page.evaluate("""() => addEventListener("copy", ({clipboardData}) => {
        window.copied = ["text/plain", "text/html"].map(kind => clipboardData.getData(kind));
    })""")
    page.click(".copy")
    text, html = page.evaluate("() => window.copied")
    assert f"good\t{(scores['decision'] == 'good').sum()}" in text.splitlines()
    assert html.startswith("<table")
    page.hit("New rows monitor", "answer Uncover the test rows")
    assert fit().monitor(new).findings[0] in page.text("#results")

    new.drop("Income").write_csv("short.csv")
    page.hit("New rows summary")
    page.give(tmp_path / "short.csv", field="#batch-file")
    page.wait_for(".question")
    assert page.count(by_key("undo problem")) == 0  # It would undo a choice, and leave the file.


def test_a_download_waits_for_the_test_rows_to_be_uncovered(fitted):
    page = fitted
    page.hit("step use", "download report")
    assert page.evaluate("() => window.taken ?? null") is None
    assert page.cards() == counts(fit())
    assert page.take("answer Uncover the test rows").startswith(b"<!doctype html")
    assert page.cards() == counts(fit(), "test")
    assert page.count(".question") == 0


def test_validation_is_offered_where_no_rows_are_held_out(fitted):
    page = fitted
    assert page.count(by_key("validate")) == 0
    page.hit("Rows held out")
    page.pick("split", "None: fit every row")
    page.hit("validate")
    assert page.texts("#results thead th") == ["Measure", "Apparent", "Optimism", "Corrected"]


def test_a_predictor_that_a_newer_file_lacks_can_be_unticked(fitted, tmp_path):
    page = fitted
    pl.read_csv(CREDIT).drop("Income").write_csv("credit.csv")
    page.give(tmp_path / "credit.csv")
    page.wait_for(".question")
    page.hit("predictor Income")
    assert page.cards() == counts(fit("Seniority + Records"))


def test_images_go_from_one_pixel_to_all(page, tmp_path):
    random = np.random.default_rng(0)
    with zipfile.ZipFile("digits.zip", "w") as archive:
        for number in range(180):
            pixels = random.integers(150, size=(8, 8), dtype=np.uint8)
            pixels[2] += 40 * (number % 3)
            picture = io.BytesIO()
            Image.fromarray(pixels).save(picture, "PNG")
            archive.writestr(f"all/{4 + number % 3}/{number}.png", picture.getvalue())
    page.start().give(tmp_path / "digits.zip")
    page.wait_for(".samples")
    assert page.texts(".samples b") == ["4", "5", "6"]
    page.hit("keep 5", "keep 6", "keep")
    mean = page.box(by_key("mean 0"))
    page.drag((mean["left"] + 5.5 / 8 * mean["width"], mean["top"] + 2.5 / 8 * mean["height"]))
    page.wait_for("#answer")
    assert page.idle().code("formula") == "label ~ pixel_22"
    assert page.texts("#results h3")[:2] == ["The fitted curve", "Confusion matrix"]
    page.press("ArrowDown", "Enter", on=by_key("mean 1"))
    assert page.idle().code("formula") == "label ~ pixel_30"
    page.hit("all pixels")
    model = run_python(page.code("python"))["model"]
    tp, fp, fn, tn = model.scores("validation").counts(0.5)
    assert model.formula == "label ~ pixel"
    assert page.texts(".confusion tbody td") == [str(each) for each in (tn, fp, fn, tp)]


def test_an_analysis_survives_a_reload_and_reopens_from_its_file(page, tmp_path):
    page.start().hit("example", "outcome Status", "event bad", "predictor Records", "predictor Age")
    before = page.cards()
    assert before == counts(fit("Age + Records"))
    saved = json.loads(page.take("save"))
    assert page.start().cards() == before

    saved["source"]["file"] = "moved.csv"
    Path("saved.json").write_text(json.dumps(saved))
    page.give(tmp_path / "saved.json")
    page.wait_for(".welcome")
    assert "moved.csv" in page.text(".drop")
    page.give(CREDIT)
    page.wait_for("#answer")
    assert page.idle().cards() == before

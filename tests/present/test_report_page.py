"""The report's answer, explorer and command in a browser. Any request or console error fails a test."""

import html
import json
import random
import re
import shlex
import shutil
from contextlib import chdir
from functools import cache
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from support.pages import DESKTOP, PHONE

import oddsmith as od
from oddsmith.cli.running import run

CREDIT = Path(__file__).parents[2] / "examples" / "credit.csv"
CELLS = ("tp", "fp", "fn", "tn")
SHARES = (0.6, 0.2, 0.2)
FOUR_TERMS = "Status ~ Seniority + Income + Records + Amount"
FIT = f'fit credit.csv "{FOUR_TERMS}" --event bad --missing indicator --split 60/20/20'
BAND = "recall >= 0.95, fpr <= 0.05"
RATINGS = ["normal", "probably normal", "unsure", "probably ill", "ill"]
# All that a reader can see of the answer and the explorer. Vega's marks are in no fixed order.
PICTURE = """() => ({
    text: [...document.querySelectorAll(
        "#answer, #threshold :is(.controls, .remark, #plot, #figures, .caption, .command, #changing)"
    )].map(each => each.innerText),
    decision: document.getElementById("decided-at")?.innerText,
    fields: [...document.querySelectorAll("#threshold :is(input, select)")]
        .map(each => [each.value, each.checked]),
    lines: [...document.querySelectorAll("#plot, [role=slider]")]
        .map(each => [each.style.cssText, each.getAttribute("aria-valuetext")]),
    marks: [...document.querySelectorAll("#threshold .chart svg")].map(svg =>
        [...svg.querySelectorAll("path, line, text")].map(each => each.outerHTML).sort()),
})"""

CHART_WIDTHS = """() => [...document.querySelectorAll(".chart svg")].map(svg => svg.width.baseVal.value)"""


@cache
def credit():
    return od.read(CREDIT)


@cache
def four_terms():
    return od.fit(CREDIT, FOUR_TERMS, event="bad", missing="indicator", split=SHARES)


@cache
def rare_table():
    generator = np.random.default_rng(0)
    labels = generator.random(200_000) < 0.005
    logits = 2.9 * (generator.normal(size=len(labels)) + 2.9 * labels) - 9.5
    return pl.DataFrame({"y": labels.astype(int), "p": 1 / (1 + np.exp(-logits))})


def outside_scores(name):
    generator = np.random.default_rng(1)
    labels = generator.random(30_000 if name == "many" else 600) < 0.3
    noise = generator.normal(size=len(labels))
    if name == "rare":
        return od.scores("y", probability="p", table=rare_table())
    if name == "many":
        return od.scores(labels, logit=noise + labels - 1)
    if name == "marker":
        return od.scores(labels, score=np.exp(5 - 2.2 * labels + 1.3 * noise).round(1), direction="lower")
    codes = (1.2 + 1.8 * labels + noise).round().clip(0, 4).astype(int)
    return od.scores(labels, score=pl.Series(RATINGS, dtype=pl.Enum(RATINGS)).gather(codes))


MODELS = {
    "guaranteed": lambda: four_terms().decide("recall >= 0.9", confidence=0.95),
    "band": lambda: four_terms().decide(BAND, confidence=0.95),
    "isotonic": lambda: four_terms().recalibrate("isotonic").decide("recall >= 0.9"),
    "unsplit": lambda: od.fit(credit().head(500), FOUR_TERMS, event="bad", missing="indicator"),
    "incomplete": lambda: od.fit(CREDIT, "Status ~ Income + Assets + Records", event="bad", split=SHARES),
}
RULES = {"rare": "fpr <= 0.01", "many": "max f1", "marker": BAND, "rating": None}


@pytest.fixture(scope="session")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("reports")
    shutil.copy(CREDIT, path)
    (path / "out").mkdir()
    rare_table().head(20_000).write_csv(path / "scores.csv")
    return path


@pytest.fixture(scope="session")
def written(folder):
    """A named model or set of scores, and its report. A model's file is out/NAME.json.

    Only "band" has the panels below the explorer, which are slow to work out and to draw.
    """

    @cache
    def write(name):
        with pytest.MonkeyPatch.context() as patch:
            if name != "band":
                patch.setattr("oddsmith.present.report.model_panels", lambda *_: [])
                patch.setattr("oddsmith.present.report.score_panels", lambda *_: [])
            return subject_and_report(name)

    def subject_and_report(name):
        path = folder / f"{name}.html"
        if name in RULES:
            subject = outside_scores(name)
            subject.report(path, RULES[name])
            return subject, path
        subject = MODELS[name]()
        subject.save(folder / "out" / f"{name}.json")
        subject.report(path, rows=True, saved_as=f"out/{name}.json")
        return subject, path

    return write


@pytest.fixture
def opened(written, show):
    def open_drawn(name, size=DESKTOP):
        subject, path = written(name)
        page = show(path, size)
        page.wait_for("body[data-drawn]")
        return subject, page

    return open_drawn


@pytest.fixture
def oddsmith(folder, capsys):
    """Runs a command line in the reports' folder, and gives its JSON."""

    def call(line):
        capsys.readouterr()
        with chdir(folder):
            status = run([*shlex.split(line.removeprefix("oddsmith ")), "--json", "--quiet"])
        out, err = capsys.readouterr()
        assert status == 0, err
        return json.loads(out)

    return call


def figures(page, split):
    pairs = page.each(
        f'#figures [data-split="{split}"] [data-figure]', "e => [e.dataset.figure, e.textContent]"
    )
    return dict(pairs)


def counts(page, split, names=CELLS):
    shown = figures(page, split)
    return tuple(float(shown[name].replace(",", "")) for name in names)


def type_in(page, text, field="#typed"):
    page.type(text, into=field)
    page.press("Enter")


def drag(page, *shares):
    page.scroll_to("#plot")
    box = page.box("#plot")
    page.drag(*((box["x"] + share * box["width"], box["bottom"] - 60) for share in shares))


def picture(page):
    page.settle()
    page.settle()
    return page.evaluate(PICTURE)


def command(page):
    return page.each("#command", "each => each.textContent")[0]


def assert_shows_at(page, split, scores, threshold, prevalence=None):
    expected = scores.at(threshold, prevalence=prevalence).row(0, named=True)
    shown = figures(page, split)
    assert counts(page, split) == tuple(expected[cell] for cell in CELLS)
    assert shown["baseline"] == f"{expected['baseline_accuracy']:.1%}"
    for rate in ("recall", "fpr", "precision", "accuracy"):
        assert shown[rate] == f"{expected[rate]:.1%}"
        interval = f"{100 * expected[f'{rate}_lower']:.1f} to {expected[f'{rate}_upper']:.1%}"
        assert shown[f"{rate}_interval"] == interval


def assert_decides_as_shown(page, saved, fitted):
    """Counts `predict`'s decisions on each split's rows."""
    table = credit()
    for split in fitted.parts:
        rows = table[fitted.scores(split).row_numbers]
        pairs = list(zip(rows["Status"], saved.predict(rows)["decision"], strict=True))
        cells = [(label, decision) for decision in ("bad", "review", "good") for label in ("bad", "good")]
        names = ("tp", "fp", "review_events", "review_others", "fn", "tn")
        assert counts(page, split, names) == tuple(map(pairs.count, cells))


def solid_bars(page):
    """From where to where the alarms' bars reach, as shares of the plot."""
    page.settle()
    solid = '#distributions path[fill="#c8500f"]:not([opacity="0.45"])'
    paths = page.each(solid, "each => each.getAttribute('d')")
    bars = np.array([re.match(r"M([^,]+),[^h]+h([^v]+)", path).groups() for path in paths], dtype=float)
    return np.array([bars[:, 0].min(), bars.sum(axis=1).max()]) / page.box("#plot")["width"]


def test_dragging_gives_the_counts_of_at_and_colours_by_the_threshold_alone(opened):
    model, page = opened("guaranteed")
    fresh = picture(page)
    for share in (0.7, 0.3):
        drag(page, 0.5, share)
        threshold = page.value("#typed")
        assert float(threshold) == pytest.approx(share, abs=0.006)
        assert solid_bars(page) == pytest.approx([share, 1], abs=0.01)
        for split in model.parts:
            assert_shows_at(page, split, model.scores(split), threshold)
        tp, _, fn, _ = model.scores("test").counts(threshold)
        assert f"At a threshold of {threshold}, the model catches {tp / (tp + fn):.1%}" in page.text(
            ".headline"
        )
        assert page.texts(".card b")[:2] == [str(tp), str(fn)]
    assert all(old != new for old, new in zip(fresh["marks"], picture(page)["marks"], strict=True))
    page.click("#reset")
    assert picture(page) == fresh


def take_a_step(page, generator):
    line = generator.choice(["#slider", "#review-slider"][: page.count_visible("[role=slider]")])
    keys = ["ArrowLeft", "Shift+ArrowRight", "PageUp", "PageDown", "Home", "End"]
    steps = [
        lambda: drag(page, generator.random(), generator.random()),
        lambda: drag(page, generator.random(), generator.random(), generator.random()),
        lambda: page.press(*generator.choices(keys, k=2), on=line),
        lambda: page.fill("#rule", generator.choice(["cost", "recall", "precision", "band", "mcc", "own"])),
        lambda: page.fill("[data-price=fn]", generator.choice(["0", "7", "12000"])),
        lambda: page.fill("#prevalence", generator.choice(["", "2", "60"])),
        lambda: page.click("#banded"),
        lambda: page.click("#reset"),
    ]
    if splits := page.count("[name=split]"):
        steps.append(lambda: page.click(f".segments label:nth-of-type({generator.randint(1, splits)})"))
    generator.choice(steps)()


@pytest.mark.parametrize(("name", "seed"), [("band", 1), ("marker", 2)])
def test_a_random_walk_ends_in_the_picture_of_a_fresh_load(opened, name, seed):
    _, page = opened(name)
    fresh = picture(page)
    generator = random.Random(seed)
    for _ in range(14):
        take_a_step(page, generator)
    drag(page, 0.9, 0.6)
    walked = picture(page)
    fields = {
        name: page.value(name) for name in ("#prevalence", "[data-price=fn]", "#typed", "#typed-review")
    }
    splits = page.each("[name=split]:checked", "each => each.value")
    assert walked != fresh
    page.click("#reset")
    assert picture(page) == fresh
    page.reload()
    page.wait_for("body[data-drawn]")
    assert picture(page) == fresh
    # The shortest way to the same place. A price picks a rule, which takes any band away.
    for split in splits:
        page.click(f"[name=split][value={split}] + span")
    page.fill("#prevalence", fields["#prevalence"])
    page.fill("[data-price=fn]", fields["[data-price=fn]"])
    type_in(page, fields["#typed"])
    if fields["#typed-review"]:
        page.click("#banded")
        type_in(page, fields["#typed-review"], "#typed-review")
    assert picture(page) == walked


def test_after_back_the_controls_and_the_picture_agree(opened):
    _, page = opened("guaranteed")
    fresh = picture(page)
    page.click("[name=split][value=test] + span")
    page.fill("[data-price=fn]", "10")
    left = picture(page)
    assert left["marks"][0] != fresh["marks"][0]
    page.leave_and_come_back()
    page.wait_for("body[data-drawn]")
    assert picture(page) in (left, fresh)


def test_keys_and_typed_values_move_it_and_withdraw_the_guarantee(opened):
    model, page = opened("guaranteed")
    assert page.text("#standing") == "The guarantee holds here"
    page.press("ArrowRight", on="#slider")
    assert float(page.value("#typed")) > model.choice.threshold
    assert page.text("#standing") == f"No guarantee: it holds only at {model.choice.printed}"
    assert page.text("#guarantee").startswith("None.")
    assert page.attribute("#slider", "aria-valuetext").startswith(page.value("#typed"))
    page.press("ArrowLeft")
    assert page.text("#guarantee").startswith(model.choice.guarantee)
    assert page.value("#rule") == "own"
    page.press("End")
    assert figures(page, "test")["precision"] == "undefined"
    page.press("Home")
    assert counts(page, "train", ["tn"]) == (0,)

    for text in ("0.3", "30%", "0,3"):
        type_in(page, text)
        assert (page.value("#typed"), page.text("#remark")) == ("0.3", "")
    type_in(page, "0.41234567")
    threshold = page.value("#typed")
    assert f"snapped to {threshold}" in page.text("#remark")
    for text in ("lots", "7", ""):
        type_in(page, text)
        assert "is not a probability" in page.text("#remark")
        assert page.value("#typed") == threshold


def test_a_band_has_two_lines_that_move_and_its_load(opened):
    model, page = opened("band")
    assert_decides_as_shown(page, model, model)
    assert [figures(page, "test")[name] for name in ("fn", "reviewed_rows")] == ["7", "697 rows"]
    assert "review takes another 697 rows, which leaves 7 missed" in page.text(".headline")
    assert figures(page, "test")["load"] == f"{697 / 891:.1%}"
    drag(page, 0.1, 0.2)
    drag(page, 0.6, 0.5)
    review, threshold = page.value("#typed-review"), page.value("#typed")
    assert [float(review), float(threshold)] == pytest.approx([0.2, 0.5], abs=0.006)
    assert_decides_as_shown(page, model.decide(f"{threshold}, review {review}"), model)
    page.press("End", on="#review-slider")
    assert (
        float(review) < float(page.value("#typed-review")) < float(page.value("#typed")) == float(threshold)
    )
    type_in(page, "0.1")
    assert "can't cross" in page.text("#remark")
    page.click("#banded")
    assert page.count_visible("[role=slider]") == 1
    assert "review" not in page.text(".headline")


@pytest.mark.parametrize("name", ["guaranteed", "band", "isotonic"])
def test_the_command_saves_what_is_on_screen(opened, oddsmith, folder, name):
    model, page = opened(name)

    def saved():
        oddsmith(command(page))
        loaded = od.load(folder / shlex.split(command(page))[-1])
        assert_decides_as_shown(page, loaded, model)
        return loaded.choice

    assert saved() == model.choice
    page.fill("#prevalence", "2")
    assert (saved().guarantee, saved().prevalence) == (model.choice.guarantee, 0.02)
    page.press("PageUp", on="#slider")
    moved = saved()
    assert (moved.guarantee, moved.prevalence) == (None, 0.02)
    assert ("A moved line has no guarantee" in page.text("#command-remark")) == (name != "isotonic")


def test_without_a_model_file_the_command_fits_again(show, oddsmith, folder):
    first = oddsmith(f'{FIT} --rule="{BAND}" --confidence 0.95 --report unsaved.html --report-rows')
    page = show(folder / "unsaved.html")
    assert oddsmith(command(page))["choice"] == first["choice"]
    page.press("PageDown", on="#slider")
    oddsmith(command(page))
    assert_decides_as_shown(page, od.load(folder / shlex.split(command(page))[-1]), four_terms())


def test_the_command_runs_where_the_first_did_and_names_no_home(show, oddsmith, folder, monkeypatch):
    home = folder.parent
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(home))
    shutil.copy(CREDIT, table := home / "above.csv")
    for options, start in (
        ("", 'oddsmith fit "~/above.csv" '),
        (f"--save '{folder / 'out' / 'm.json'}'", "oddsmith decide out/m.json "),
    ):
        first = oddsmith(f"fit '{table}' 'Status ~ Age' --event bad --rule 0.3 {options} --report home.html")
        assert str(home) not in (folder / "home.html").read_text("utf-8")
        page = show(folder / "home.html")
        assert command(page).startswith(start)
        assert oddsmith(command(page))["choice"]["threshold"] == first["choice"]["threshold"] == 0.3


def test_in_python_the_command_is_a_call(show, folder):
    model = MODELS["band"]()
    model.report(folder / "python.html")
    page = show(folder / "python.html")
    for guarantee in (model.choice.guarantee, None):
        with chdir(folder):
            exec(command(page), {"model": model})
        saved = od.load(folder / re.search(r'save\("(.*)"\)', command(page))[1])
        assert saved.choice.guarantee == guarantee
        assert_decides_as_shown(page, saved, model)
        page.press("PageUp", on="#review-slider")


@pytest.mark.parametrize(
    "line",
    [
        "threshold scores.csv --label y --probability p --at 0.3 --prevalence 0.02",
        "evaluate out/guaranteed.json credit.csv --at 0.3 --prevalence 0.02",
    ],
    ids=["threshold", "evaluate"],
)
def test_the_page_opens_at_the_figures_of_its_command(written, show, oddsmith, folder, line):
    written("guaranteed")
    (expected,) = oddsmith(f"{line} --report counted.html")["at"]
    page = show(folder / "counted.html")
    split = "data" if line.startswith("evaluate") else "scores"
    assert counts(page, split) == tuple(expected[cell] for cell in CELLS)
    assert figures(page, split)["precision"] == f"{expected['precision']:.1%}"
    assert f"precision would be {expected['precision']:.1%}" in page.text("#answer")
    assert page.texts(".card b")[-1] == figures(page, split)["accuracy"] == f"{expected['accuracy']:.1%}"
    choice = oddsmith(command(page))["choice"]
    assert (choice["threshold"], choice["prevalence"]) == (0.3, 0.02)


def test_a_rule_at_another_event_rate_has_one_precision(show, oddsmith, folder):
    line = 'threshold scores.csv --label y --probability p --rule "precision >= 0.7" --prevalence 0.03'
    tp, fp, fn, tn = (oddsmith(f"{line} --report rate.html")["at"][0][cell] for cell in CELLS)
    caught = 0.03 * tp / (tp + fn)
    precision = f"{caught / (caught + 0.97 * fp / (fp + tn)):.1%}"
    page = show(folder / "rate.html")
    assert page.text("h1") == "A threshold on p for y: 1"
    assert figures(page, "scores")["precision"] == precision
    assert f"precision would be {precision}" in page.text("#answer")


def test_the_command_for_outside_scores_is_whole(show, oddsmith, folder):
    line = 'threshold scores.csv --label y --probability p --at 0.001,0.01,0.1 --rule "recall >= 0.6"'
    first = oddsmith(f"{line} --confidence 0.9 --show roc -o roc.csv --report outside.html")
    page = show(folder / "outside.html")
    assert oddsmith(command(page))["choice"] == first["choice"]
    page.press("PageUp", on="#slider")
    (again,) = oddsmith(command(page))["at"]
    assert counts(page, "scores") == tuple(again[cell] for cell in CELLS)


def test_after_recalibration_every_threshold_is_a_probability_of_predict(opened):
    model, page = opened("isotonic")
    rows = credit()[model.scores("validation").row_numbers]
    predicted = model.predict(rows)
    lowest = predicted.filter(decision="bad")["probability"].min()
    assert float(page.value("#typed")) == pytest.approx(lowest, rel=1e-3)
    assert f"At a threshold of {page.value('#typed')}," in page.text(".headline")
    for move in (lambda: drag(page, 0.5, 0.37), lambda: type_in(page, "0.3")):
        move()
        flagged = (predicted["probability"] >= float(page.value("#typed"))).sum()
        assert sum(counts(page, "validation", ["tp", "fp"])) == flagged
    page.settle()
    centre = (
        "each => [each.textContent, each.getBoundingClientRect().x + each.getBoundingClientRect().width / 2]"
    )
    ticks = dict(page.each("#distributions .role-axis-label text", centre))
    assert ticks["0.3"] == pytest.approx(page.box("#slider")["x"], abs=3)


def test_rows_without_a_score_are_named_and_recall_is_one_figure(opened):
    model, page = opened("incomplete")
    test = model.scores("test")
    assert test.unscored_events > 10
    assert f"catches {figures(page, 'test')['recall']} of the scored rows labelled bad" in page.text(
        ".headline"
    )
    assert f"{test.unscored} rows without a score, {test.unscored_events} of them" in page.text("#unscored")
    assert_shows_at(page, "test", test, 0.5)


@pytest.mark.parametrize("name", ["band", "incomplete", "marker"])
def test_the_answer_reads_the_same_before_any_script_runs(written, opened, name):
    text = written(name)[1].read_text("utf-8")
    answer = text[text.index('<section id="answer"') : text.index('<section id="threshold"')]
    _, page = opened(name)
    gaps = [html.unescape(each) for each in re.findall(r'data-figure="\w+">([^<]*)<', answer)]
    assert page.each("#answer [data-figure]", "each => each.textContent") == gaps
    hidden = [bool(each) for each in re.findall(r'data-when="[^"]*"( hidden)?', answer)]
    assert page.each("#answer [data-when]", "each => each.hidden") == hidden


def test_what_if_follows_the_lines_and_names_them(opened):
    _, page = opened("guaranteed")
    assert page.text("#decision") == "bad"
    type_in(page, "0.9")
    assert (page.text("#decision"), page.text("#decided-at")) == ("good", "at a threshold of 0.9")
    page.click("#banded")
    type_in(page, "0.01", "#typed-review")
    assert page.text("#decision") == "review"
    assert page.text("#decided-at") == "at a threshold of 0.9, with review from 0.01"


def test_prices_go_to_the_cheapest_threshold_and_are_read_with_care(opened):
    model, page = opened("guaranteed")
    best = model.decide("cost fn=10 fp=1")
    type_in(page, "10", "[data-price=fn]")
    assert_decides_as_shown(page, best, model)
    assert counts(page, "validation", ["cost"]) == (best.choice.cost,)
    assert "by the rule “cost fn=10 fp=1”, on the validation rows" in page.text("#why")
    drag(page, 0.5, 0.6)
    page.click("#cheapest")
    assert_decides_as_shown(page, best, model)
    for text, price in (("1,5", "1.5"), ("1,500", "1500")):
        type_in(page, text, "[data-price=fn]")
        assert page.text("#price-remark") == f"{text} is read as {price}."
        assert_decides_as_shown(page, model.decide(f"cost fn={price} fp=1"), model)
    type_in(page, "200-", "[data-price=fn]")
    assert "“200-” is not a number" in page.text("#price-remark")
    page.fill("[data-price=fn]", "0")
    page.fill("[data-price=fp]", "0")
    assert "no mistake is worse" in page.text("#remark")


def test_a_limit_is_typed_and_another_event_rate_restates_the_figures(opened):
    model, page = opened("guaranteed")
    page.fill("#rule", "precision")
    type_in(page, "12,5", "[data-limit=precision]")
    type_in(page, "5", "#prevalence")
    best = model.decide("precision >= 0.125", prevalence=0.05).choice
    for split in model.parts:
        assert_shows_at(page, split, model.scores(split), best, prevalence=0.05)


def random_rules(generator, is_round):
    """Pairs of settings for the page's fields, and the same as a rule's text."""
    for _ in range(4):
        limits = {
            measure: generator.randint(low, high) / 100 + (0 if is_round else generator.randint(0, 9) / 1000)
            for measure, low, high in (
                ("recall", 50, 99),
                ("fpr", 0, 40),
                ("precision", 30, 99),
                ("alarm_rate", 0, 60),
            )
        }
        limits = {measure: round(bound, 3) for measure, bound in limits.items()}
        prices = {"fn": generator.choice([1, 3, 10, 250]), "fp": generator.choice([0, 0.1, 1, 2])}
        prices |= {"tp": generator.choice([0, 0, -2]), "tn": 0}
        texts = {
            "cost": "cost " + " ".join(f"{cell}={price}" for cell, price in prices.items()),
            "recall": f"recall >= {limits['recall']}",
            "fpr": f"fpr <= {limits['fpr']}",
            "precision": f"precision >= {limits['precision']}",
            "alarm_rate": f"alarms <= {100 * limits['alarm_rate']:.1f}%",
            "band": f"recall >= {limits['recall']}, fpr <= {limits['fpr']}",
        }
        measure = generator.choice(["f1", "youden", "mcc", "accuracy"])
        for rule, text in (texts | {measure: f"max {measure}"}).items():
            keeps_rate = is_round and rule in ("precision", "alarm_rate")
            prevalence = None if keeps_rate else generator.choice([None, None, 0.02, 0.5])
            fields = [("#prevalence", f"{100 * prevalence:g}" if prevalence else "")]
            if rule == "cost":
                fields += [(f"[data-price={cell}]", str(price)) for cell, price in prices.items()]
            for limited in {"band": ["recall", "fpr"]}.get(rule, limits.keys() & {rule}):
                fields.append((f"[data-limit={limited}]", f"{100 * limits[limited]:.1f}"))
            yield {"rule": rule, "fields": fields, "prevalence": prevalence}, text


@pytest.mark.parametrize("name", ["isotonic", "incomplete", "unsplit", "rare", "many", "marker", "rating"])
def test_every_rule_goes_where_the_library_does(written, show, name):
    subject, path = written(name)
    splits = {"scores": subject}
    if name in MODELS:
        parts = ("train", "out-of-fold") if name == "unsplit" else subject.parts
        splits = {each: subject.scores(each) for each in parts}
    lead = splits.get("validation", splits.get("out-of-fold", subject))
    changes, rules = zip(*random_rules(random.Random(name), is_round=name == "many"), strict=True)
    script = """changes => changes.map(({rule, fields}) => {
        for (const [selector, value] of [...fields, ["#rule", rule]]) {
            const field = document.querySelector(selector);
            field.value = value;
            field.dispatchEvent(new Event("change"));
        }
        const cells = document.querySelectorAll("#figures .counts dd");
        const counts = [...cells].map(each => Number(each.textContent.replaceAll(",", "")));
        return [counts, document.getElementById("remark").textContent];
    })"""
    found = show(path).evaluate(script, changes)
    for change, rule, (shown, remark) in zip(changes, rules, found, strict=True):
        try:
            choice = lead.choose(rule, prevalence=change["prevalence"])
        except od.RuleError:
            assert "so this is the report's threshold" in remark, rule
            continue
        assert "may find a better one" not in remark
        expected = []
        for scores in splits.values():
            line = scores.review_threshold(choice) or scores.threshold(choice)
            alarms = scores.counts(choice)
            seen = scores.swept.counts(scores.swept.stop(line.cut))
            expected += [alarms.tp, alarms.fp, seen.tp - alarms.tp, seen.fp - alarms.fp, seen.fn, seen.tn]
        assert shown == expected, rule


def test_without_validation_rows_the_answer_is_of_the_fit_and_prices_go_where_decide_does(opened):
    model, page = opened("unsplit")
    assert "on the rows it was fitted to" in page.text(".headline")
    page.fill("[data-price=fn]", "7")
    choice = model.decide("cost fn=7 fp=1").choice
    assert counts(page, "out-of-fold") == choice.counts
    assert page.text(".card b") == str(model.scores("train").counts(choice).tp)


def test_a_rule_that_has_only_fitted_rows_says_so(show, tmp_path, monkeypatch):
    monkeypatch.setattr("oddsmith.present.evidence._MOST_TO_REFIT", 0)
    MODELS["unsplit"]().report(tmp_path / "page.html")
    page = show(tmp_path / "page.html")
    page.fill("#rule", "f1")
    assert page.count("[name=split]") == 0
    assert "The model has seen these rows" in page.text("#remark")


def test_a_limit_that_the_page_cannot_settle_exactly_says_so(written, show):
    page = show(written("many")[1])
    page.fill("#rule", "recall")
    page.fill("[data-limit=recall]", "91.37")
    assert "may find a better one" in page.text("#remark")
    tp, fn = counts(page, "scores", ["tp", "fn"])
    assert 0.9137 <= tp / (tp + fn) < 0.92
    data = json.loads(page.each("#report-data", "each => each.textContent")[0])
    caught = np.array(data["explorer"]["splits"][0]["columns"]["tp"])
    assert tp == caught[caught >= 0.9137 * (tp + fn)].min()


def test_with_rare_events_each_label_is_spread_out_and_can_be_dragged_through(opened):
    _, page = opened("rare")
    data = json.loads(page.each("#report-data", "each => each.textContent")[0])
    bars = pl.DataFrame(data["explorer"]["splits"][0]["bars"])
    assert bars["events"].max() < 0.12
    assert bars["others"].max() < 0.12
    # The cost of flagging every row is 200 times that of flagging none, and must not flatten the dip.
    page.settle()
    outline = page.attribute("#cost-curve .mark-line path", "d")
    depths = np.array(re.findall(r",([-\d.e]+)", outline), dtype=float)
    assert depths.max() - depths[-1] > 5
    recalls = []
    for share in np.linspace(0.5, 0.99, 8):
        drag(page, 0.5, share)
        tp, fn = counts(page, "scores", ["tp", "fn"])
        recalls.append(tp / (tp + fn))
    assert recalls[0] > 0.9
    assert recalls[-1] < 0.05
    assert -0.3 < np.diff(recalls).min() <= np.diff(recalls).max() < 0


def test_a_marker_that_is_lower_in_events_flags_to_the_left(opened):
    scores, page = opened("marker")
    page.click("#banded")
    type_in(page, "1,000")
    page.press("PageDown", on="#slider")
    threshold = float(page.value("#typed"))
    assert 100 < threshold < 1_000
    assert sum(counts(page, "scores", ["tp", "fp"])) == (-scores.values <= threshold).sum()
    assert f"At a threshold of {page.value('#typed')} or lower," in page.text(".headline")
    line = (page.box("#slider")["x"] - page.box("#plot")["x"]) / page.box("#plot")["width"]
    assert solid_bars(page) == pytest.approx([0, line], abs=0.01)
    assert eval(command(page), {"scores": scores}).counts == counts(page, "scores")


def test_ratings_have_a_bar_and_a_stop_each_and_go_by_name(opened):
    scores, page = opened("rating")
    assert all(name in page.text("#ratings") for name in RATINGS)
    type_in(page, "Probably ill")
    assert page.value("#typed") == "4 (probably ill)"
    assert solid_bars(page) == pytest.approx([0.6, 1], abs=0.01)
    page.press("ArrowRight", on="#slider")
    assert page.value("#typed") == "5 (ill)"
    assert eval(command(page), {"scores": scores}).counts == counts(page, "scores") == scores.counts("ill")


def test_the_rows_that_change_are_listed_and_say_how_they_count(opened):
    model, page = opened("guaranteed")
    type_in(page, "0.14")
    changes = model.scores("validation").changes(model.choice, 0.14)
    assert 0 < counts(page, "validation", ["changed"])[0] == len(changes) <= 100
    listed = page.texts("#changing tbody tr:not([hidden]) td:nth-child(2)")
    assert sorted(int(text.replace(",", "")) for text in listed) == changes["row"].to_list()
    assert page.texts("#changing th")[1] == "Row, from 0"


def test_names_and_labels_stay_text(tmp_path, show):
    name, label = "</script><img src=x>", "<b>\"yes'\\"
    generator = np.random.default_rng(0)
    x = generator.normal(size=300)
    table = pl.DataFrame({name: x, "y": np.where(x + generator.logistic(size=300) > 0, label, "<i>no")})
    model = od.fit(table, "y ~ .", event=label).decide(0.4)
    model.report(tmp_path / "page.html", rows=True, saved_as="-it's $here.json")
    page = show(tmp_path / "page.html")
    page.wait_for("body[data-drawn]")
    assert page.count("img, h1 b, #answer i, #threshold i") == 0
    assert page.text("h1") == f"Predicting y: {label}"
    assert name in page.each("#changing th", "each => each.textContent")
    assert f"Labelled {label}" in page.each("#distributions text", "each => each.textContent")
    assert command(page).startswith("oddsmith decide './-it'\\''s $here.json' --rule 0.4")


def test_the_policy_forbids_every_request(written, show):
    policy = show(written("rating")[1]).attribute("meta[http-equiv=Content-Security-Policy]", "content")
    sources = {source for directive in policy.split(";") for source in directive.split()[1:]}
    assert policy.startswith("default-src 'none'")
    assert {source for source in sources if not source.startswith("'")} == {"data:"}
    assert "'self'" not in sources


def test_on_a_phone_long_counts_stay_whole_and_everything_has_a_name(show, tmp_path):
    table = credit().with_columns(times=pl.lit(2_345))
    model = od.fit(table, "Status ~ Seniority", event="bad", weights="times", split=SHARES)
    model.decide("0.4, review 0.2").report(tmp_path / "page.html")
    page = show(tmp_path / "page.html", PHONE)
    page.wait_for("body[data-drawn]")
    page.fill("#prevalence", "3")
    assert page.evaluate("() => document.documentElement.scrollWidth <= innerWidth")
    is_whole = """each => {
        const range = document.createRange();
        range.selectNodeContents(each);
        const [text, ...others] = range.getClientRects();
        return !text || (!others.length && text.width <= each.parentElement.clientWidth);
    }"""
    assert all(page.each(".counts dd, .card b, #figures b", is_whole))
    ticks = page.texts('#distributions .role-axis-label text:not([opacity="0"])')
    assert len(set(np.diff([float(tick) for tick in ticks if "%" not in tick]).round(9))) == 1
    assert (
        min(page.each("#answer *, #threshold *", "each => parseFloat(getComputedStyle(each).fontSize)")) >= 11
    )
    is_named = "each => Boolean(each.labels?.length || each.getAttribute('aria-label'))"
    assert all(page.each("input, select, [role=slider], [role=img], [role=group]", is_named))


def test_paper_is_the_same_from_a_phone_and_a_desktop(opened):
    layouts = []
    for size in (PHONE, DESKTOP):
        _, page = opened("band", size)
        # A printer takes the charts as they are when `beforeprint` ends, with no frame to refit them in.
        as_printed = page.evaluate(f"""async () => {{
            dispatchEvent(new Event("beforeprint"));
            for (let turn = 0; turn < 1000; turn++) await null;
            return ({CHART_WIDTHS})();
        }}""")
        page.emulate(paper=True)
        page.settle()
        page.settle()
        assert page.evaluate(CHART_WIDTHS) == pytest.approx(as_printed, abs=1)
        assert page.count_visible("#reset") == 0
        lines = page.each(
            "#distributions .mark-rule.role-mark line", "each => each.getBoundingClientRect().x"
        )
        tags = page.each("[role=slider]", "each => each.getBoundingClientRect().x")
        assert tags == pytest.approx(lines, abs=2.5)
        layouts.append(
            page.each("#threshold :is(.chart svg, table)", "each => each.getBoundingClientRect().width")
        )
    assert layouts[0] == pytest.approx(layouts[1], abs=1)


def test_in_the_dark_every_figure_stands_out(opened):
    _, page = opened("band")
    page.emulate(dark=True)
    colours = """each => {
        let behind = each;
        while (getComputedStyle(behind).backgroundColor === "rgba(0, 0, 0, 0)") behind = behind.parentElement;
        return [getComputedStyle(each).color, getComputedStyle(behind).backgroundColor];
    }"""

    def luminance(colour):
        channels = np.array(re.findall(r"\d+", colour)[:3], dtype=float) / 255
        linear = np.where(channels <= 0.04045, channels / 12.92, ((channels + 0.055) / 1.055) ** 2.4)
        return linear @ [0.2126, 0.7152, 0.0722] + 0.05

    assert luminance(page.each("body", colours)[0][1]) < 0.1
    for pair in page.each(".headline, [data-figure], .counts dt, .tag, #standing, #typed, #command", colours):
        darker, lighter = sorted(map(luminance, pair))
        assert lighter / darker >= 4.5


@pytest.mark.parametrize("labels", [[1, 1, 1, 1], [1, 1, 0, 0] * 30], ids=["one label", "backwards"])
def test_where_the_library_would_refuse_a_rule_the_page_offers_none(show, tmp_path, labels):
    od.scores(labels, probability=[0.1, 0.2, 0.7, 0.8] * (len(labels) // 4), event=1).report(
        tmp_path / "page.html"
    )
    page = show(tmp_path / "page.html")
    page.fill("[data-price=fn]", "10")
    page.click("#banded")
    assert page.each("#rule option", "each => each.value") == ["own", "hand"]
    assert page.value("#typed") == "0.5"
    assert "NaN" not in page.text("main")

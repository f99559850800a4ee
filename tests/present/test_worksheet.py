"""The worksheet, as a teacher writes it and a learner fills it in. Expected values are worked by hand."""

import math

import numpy as np
import polars as pl
import pytest
from support.browser import PHONE, browser, open_page  # noqa: F401

import oddsmith as od
from oddsmith.present.worksheet.exercise import make_exercise, variant

LOGITS, LABELS, THRESHOLDS = [-2, -0.5, 0, 0.5, 2], [0, 0, 1, 1, 1], [0.3, 0.5, 0.7]
CELLS = ["tp", "fp", "fn", "tn", "accuracy"]
REASONING = "0.3 and 0.5 miss nothing, and 0.5 has fewer false alarms."


def logistic(z):
    return (1 + math.tanh(z / 2)) / 2


def tally(logits, labels, threshold):
    pairs = [(label, int(logistic(z) >= threshold)) for z, label in zip(logits, labels, strict=True)]
    tp, fp, fn, tn = (pairs.count(pair) for pair in [(1, 1), (0, 1), (1, 0), (0, 0)])
    return [tp, fp, fn, tn, (tp + tn) / len(pairs)]


def solution(logits=LOGITS, labels=LABELS, thresholds=THRESHOLDS, z=0.2, events=10):
    """Every blank's answer, without the library. A list holds the options to pick."""
    chances = dict(zip("ABCDEFGHIJKLMNOPQRST", map(logistic, logits), strict=False))
    counts = {each: tally(logits, labels, each) for each in thresholds}
    fewest = [each for each in thresholds if counts[each][2] == min(row[2] for row in counts.values())]
    answers = {f"curve-{place}": logistic(x) for place, x in enumerate([0, z, 10 * z, -1000 * z, 0])}
    answers |= {f"p-{name}": p for name, p in chances.items()}
    for place, each in enumerate(thresholds):
        answers |= {f"decision-{place}-{name}": int(p >= each) for name, p in chances.items()}
        answers |= row(f"count-{place}", counts[each])
        if each != 0.5:
            changed = [name for name, p in chances.items() if (p >= each) != (p >= 0.5)]
            answers[f"changes-{place}"] = changed or ["None"]
    answers |= row("zero", [0, 0, events, 100 - events, 1 - events / 100])
    return answers | {
        "curve-slope": ["The same values of z raise an alarm"],
        "alarm-fewest": list(map(str, fewest)),
        "alarm-choice": [str(min(fewest, key=lambda each: counts[each][1]))],
        "alarm-why": REASONING,
        "zero-recall": 0,
        "zero-meaning": ["The many easy 0s outweigh the few events"],
    }


def row(prefix, values):
    return {f"{prefix}-{cell}": value for cell, value in zip(CELLS, values, strict=True)}


# One trip to the browser for many blanks. The keyboard test types for real.
ANSWER = """answers => {
    const forms = new Set();
    for (const [name, value] of Object.entries(answers)) {
        for (const input of document.getElementsByName(name)) {
            if (!Array.isArray(value)) {
                input.value = value;
                input.dispatchEvent(new Event("input", {bubbles: true}));
            } else if (input.checked !== value.includes(input.value)) input.click();
            forms.add(input.form);
        }
    }
    for (const form of forms) form.querySelector(".check").click();
    return Object.fromEntries(Object.keys(answers).map(name => {
        const note = document.getElementById(name + "-note");
        return [name, [note.dataset.state, note.textContent]];
    }));
}"""


def answer(page, answers):
    """Fills blanks in and presses Check. Gives each one's state and reason."""
    typed = {name: f"{value:.2f}" if isinstance(value, float) else value for name, value in answers.items()}
    return page.evaluate(ANSWER, typed)


def open_results(page):
    return page.locator(".results:visible").count()


@pytest.fixture(scope="module")
def standard(tmp_path_factory):
    path = tmp_path_factory.mktemp("worksheet") / "sheet.html"
    od.worksheet(path, key=path.with_name("key.html"))
    return path


@pytest.fixture
def page(standard, open_page):  # noqa: F811
    return open_page(standard).page


@pytest.fixture
def visit(tmp_path, open_page):  # noqa: F811
    def write_and_open(size=PHONE, **arguments):
        od.worksheet(tmp_path / "sheet.html", key=tmp_path / "key.html", **arguments)
        return open_page(tmp_path / "sheet.html", size=size).page

    return write_and_open


def check_whole_sheet(page, answers):
    assert open_results(page) == 0
    states = {name: state for name, (state, _) in answer(page, answers).items()}
    assert states == dict.fromkeys(answers, "right") | {"alarm-why": "noted"}
    assert page.inner_text("#score") == f"{len(answers) - 1} of {len(answers) - 1} right"
    assert open_results(page) == 7
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")

    page.goto(page.url)  # The marks and the open results come back.
    assert page.inner_text("#score") == f"{len(answers) - 1} of {len(answers) - 1} right"
    assert open_results(page) == 7


def test_the_standard_sheet_on_a_phone(visit):
    answers = solution()
    assert [answers[f"count-2-{cell}"] for cell in CELLS] == [1, 0, 2, 2, 0.6]
    page = visit()
    check_whole_sheet(page, answers)
    assert page.evaluate("[...document.querySelectorAll('.wide')].every(e => e.scrollWidth <= e.clientWidth)")
    assert "So the rule chooses 0.5." in page.inner_text("#choosing-results")
    assert "right 90% of the time, and misses all 10 events" in page.inner_text("#zero-results")


def test_a_seeded_sheet(visit):
    drawn = variant(7)
    answers = solution(drawn.logits, drawn.labels, drawn.thresholds, drawn.curve_logit, drawn.rare_events)
    check_whole_sheet(visit(seed=7), answers)


def test_a_teachers_largest_sheet(visit):
    logits = [20, -20, *np.random.default_rng(0).normal(0, 2, 18).tolist()]
    labels = [int(z > 0) ^ (place % 7 == 3) for place, z in enumerate(logits)]
    page = visit(logits=logits, labels=labels, thresholds=[0.9, 0.1, 0.35, 0.6, 0.25])
    check_whole_sheet(page, solution(logits, labels, [0.1, 0.25, 0.35, 0.6, 0.9]))


def test_answers_are_read_as_people_type_them(page):
    right = ["0.38", "0,38", ".378", " 38 % ", "37,75%", "38", "3/8", "0.3775406688", "= 0.38", "3.8e-1"]
    cases = dict.fromkeys(right, "right")
    cases |= dict.fromkeys(["0.37", "0.4", "0.39", "-0.38", "0.38%", "3.8"], "wrong")
    cases |= dict.fromkeys(["abc", "1/0", "0.3.8", "0.38 0.5", "<img src=x>"], "unread")
    assert {text: answer(page, {"p-B": text})["p-B"][0] for text in cases} == cases
    for name, texts, state in [
        (
            "count-0-accuracy",
            ["4/5", "4 / 5", "80%", "80", "0,8", "\N{VULGAR FRACTION FOUR FIFTHS}"],
            "right",
        ),
        ("count-0-tp", ["3", "3.0"], "right"),
        ("count-0-tp", ["3.004", "300%", "-3"], "unread"),
        ("decision-1-C", ["1", "Yes", "alarm"], "right"),
        ("decision-1-C", ["2", "0.5", "constructor"], "unread"),
    ]:
        assert [answer(page, {name: text})[name][0] for text in texts] == [state] * len(texts)


@pytest.mark.parametrize(
    ("typed", "blank", "reason"),
    [
        ({"p-B": "0.62"}, "p-B", "Check the sign"),
        ({"p-B": "\N{MINUS SIGN}0.5"}, "p-B", "the logit itself"),
        ({"p-B": "0.4"}, "p-B", "Close"),
        ({"curve-2": "0.55"}, "curve-2", "Multiply z by the slope"),
        ({"decision-1-C": 0}, "decision-1-C", "exactly on the threshold"),
        (row("count-1", [2, 0, 1, 2, 0.8]), "count-1-accuracy", "exactly on the threshold"),
        # An FP of 0 at 0.3 comes from two slips, and the rest of the row tells which.
        (row("count-0", [3, 0, 1, 1, 0.8]), "count-0-fp", "FP and FN may be swapped"),
        (row("count-0", [2, 0, 1, 2, 0.8]), "count-0-fp", "compare the logit"),
        ({"count-0-accuracy": "4"}, "count-0-accuracy", "Divide it"),
        ({"alarm-fewest": ["0.5"]}, "alarm-fewest", "just as few"),
        ({"alarm-choice": ["0.3"]}, "alarm-choice", "What breaks the tie"),
        ({"alarm-choice": ["0.7"]}, "alarm-choice", "Misses come first"),
        ({"changes-2": ["D"]}, "changes-2", "exactly on the threshold"),
        ({"zero-recall": "90%"}, "zero-recall", "That is the accuracy"),
    ],
)
def test_a_wrong_answer_gets_the_reason_that_fits(shared_page, typed, blank, reason):
    state, given = answer(shared_page, typed)[blank]
    assert state == "wrong"
    assert reason in given
    assert reason in shared_page.inner_text("main")


@pytest.fixture(scope="module")
def shared_page(standard, browser):  # noqa: F811
    page = browser.new_page(offline=True)
    page.goto(standard.as_uri())
    return page


def test_edge_cases_in_a_teachers_numbers(visit):
    page = visit(logits=[-2.2, -0.001, 3], labels=[0, 0, 1], thresholds=[0.5, 0.6])
    assert "bottom of the fraction" in answer(page, {"p-A": "10.025"})["p-A"][1]
    assert "Rounding" in answer(page, {"decision-0-B": 1})["decision-0-B"][1]
    for twin in ("0.5", "0.6"):
        assert answer(page, {"alarm-choice": [twin]})["alarm-choice"][0] == "right"
    assert "0.4998" in page.text_content("#probabilities-results")


def test_results_wait_for_every_try_by_keyboard(page):
    page.focus("#p-A")
    for text in ("0.12", "0.9", "0.5", "0.62"):
        page.keyboard.type(text)
        page.keyboard.press("Tab")
    page.keyboard.type("?\n")
    assert page.is_disabled("#probabilities .reveal")
    page.keyboard.press("Backspace")
    page.keyboard.type("0.88\n")
    assert open_results(page) == 0
    for key in ("Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    assert open_results(page) == 1
    assert "0.378" in page.evaluate("document.activeElement.innerText")
    sign = "name => getComputedStyle(document.getElementById(name).parentNode, '::after').content"
    assert "✓" in page.evaluate(sign, "p-A")
    assert "✕" in page.evaluate(sign, "p-B")
    page.fill("#p-A", "0.7")
    assert page.evaluate(sign, "p-A") == "none"


def test_the_slope_runs_from_1_to_1000(page):
    def height_at(z):
        """Where the drawn curve crosses a logit, read off the screen."""
        points = page.evaluate("""() => {
            const line = document.querySelector(".chosen"), plot = line.closest(".plot > svg");
            const box = plot.getBoundingClientRect(), toScreen = line.getScreenCTM();
            return [...line.points].map(point => point.matrixTransform(toScreen)).map(
                ({x, y}) => [10 * (x - box.left) / box.width - 5, (box.bottom - y) / box.height]);
        }""")
        return np.interp(z, *np.transpose(points))

    page.focus("#slope-slider")
    page.keyboard.press("End")
    assert page.input_value("#slope") == "1000"
    assert height_at([-0.02, 0.02]) == pytest.approx([0, 1], abs=0.002)
    page.keyboard.press("Home")
    assert page.input_value("#slope") == "1"
    assert height_at(1) == pytest.approx(logistic(1), abs=0.002)
    page.fill("#slope", "7")
    assert height_at(0.2) == pytest.approx(logistic(1.4), abs=0.002)
    page.fill("#slope", "5000")
    page.keyboard.press("Tab")
    assert page.input_value("#slope") == "1000"


def test_each_variant_keeps_its_own_answers(visit, tmp_path):
    def reopen(**arguments):
        od.worksheet(tmp_path / "sheet.html", **arguments)
        page.reload()
        return page.input_value("#p-A"), page.input_value("#learner")

    page = visit()
    page.fill("#p-A", "0,12")
    page.fill("#learner", "Zoë")
    assert reopen(seed=1) == ("", "")
    page.fill("#p-A", "0.2")
    assert reopen() == ("0,12", "Zoë")
    page.once("dialog", lambda dialog: dialog.accept())
    with page.expect_navigation():
        page.click("#clear")
    assert page.input_value("#p-A") == ""
    assert reopen(seed=1) == ("0.2", "")


def test_it_works_and_says_so_when_nothing_can_be_saved(page):
    assert page.is_hidden("#unsaved")
    page.add_init_script("Object.defineProperty(window, 'localStorage', {get() { throw new Error('off'); }})")
    page.reload()
    assert page.is_visible("#unsaved")
    assert answer(page, {"p-C": "1/2"})["p-C"][0] == "right"


def test_a_print_has_the_whole_answer_and_no_hidden_result(page):
    essay = "</script><img src=x> " + "Misses come first. " * 60 + "The end."
    page.fill("#alarm-why", essay)
    page.emulate_media(media="print")
    assert essay in page.inner_text("main")
    assert page.locator("img, button:visible, .results:visible").count() == 0


def test_the_policy_allows_no_source(page):
    policy = page.get_attribute("meta[http-equiv=Content-Security-Policy]", "content")
    sources = {source for rule in policy.split(";") for source in rule.split()[1:]}
    assert policy.startswith("default-src 'none'")
    assert {source for source in sources if not source.startswith("'sha256-")} == {"'none'", "data:"}


def test_the_key_has_every_answer(standard, open_page):  # noqa: F811
    page = open_page(standard.with_name("key.html")).page
    shown = page.evaluate("""() => Object.fromEntries([...document.querySelectorAll(".filled, fieldset")].map(
        e => [e.id, e.elements ? [...e.querySelectorAll(":checked")].map(box => box.value) : e.innerText]
    ))""")
    expected = solution()
    assert shown.keys() == expected.keys()
    assert "1 at 0.3 and 0 at 0.5" in shown.pop("alarm-why")
    for name, value in shown.items():
        assert (value if isinstance(value, list) else pytest.approx(float(value), abs=5e-4)) == expected[name]
    assert open_results(page) == 7


def test_variants_keep_the_teaching_points():
    drawn = [variant(seed) for seed in range(40)]
    for each in drawn:
        errors = sorted(tally(each.logits, each.labels, threshold)[2:0:-1] for threshold in each.thresholds)
        (best_fn, best_fp), (next_fn, next_fp), (worst_fn, _) = errors
        assert best_fn == next_fn < worst_fn
        assert best_fp < next_fp
        gaps = sorted(abs(logistic(z) - threshold) for z in each.logits for threshold in each.thresholds)
        assert gaps[0] == 0
        assert gaps[1] > 0.01
    assert len({each.logits for each in drawn}) == 40
    assert len({each.thresholds[1] for each in drawn}) > 2


def test_a_seed_gives_the_same_file(tmp_path):
    for name in "ab":
        od.worksheet(tmp_path / name, seed=3)
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()


@pytest.mark.parametrize(
    "form",
    [tuple, np.array, np.float32, lambda values: pl.Series(values, dtype=float), lambda v: [*map(str, v)]],
)
def test_the_same_numbers_in_any_form_are_the_same_sheet(form):
    given = make_exercise(form(LOGITS), form(LABELS), form(THRESHOLDS[::-1]), None)
    assert given.fingerprint == make_exercise(None, np.array(LABELS) == 1, None, None).fingerprint


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"logits": [1, 2]}, "2 logits and 5 labels"),
        ({"logits": 3}, "logits is 3. Give a list"),
        ({"logits": "1,2"}, "Give a list"),
        ({"logits": [0, 1, 2, 3, "x"]}, "logits"),
        ({"logits": [[0, 1], [2, 3]]}, "logits"),
        ({"logits": [0, 1, 2, 3, None]}, "missing value"),
        ({"logits": [0, 1, 2, 3, math.inf]}, "from -20 to 20"),
        ({"logits": range(10**9)}, "at most 20"),
        ({"labels": [1, 2, 1, 2, 1]}, "labels holds 2"),
        ({"labels": [0] * 5}, "Every label is 0"),
        ({"logits": range(20), "labels": [1] * 10 + [0] * 10}, "rank backwards"),
        ({"thresholds": []}, "at least two"),
        ({"thresholds": [30, 50]}, "holds 30. Give probabilities"),
        ({"thresholds": [0.5, 0.5]}, "more than once"),
        ({"thresholds": [0.1] * 6}, "at most 5"),
        ({"seed": -1}, "seed is -1"),
        ({"seed": 1, "logits": LOGITS}, "can't go with logits"),
        ({"key": True}, "file name for the answer key"),
        ({"key": "./sheet.html"}, "another name"),
        ({"key": "nowhere/key.html"}, "doesn't exist"),
    ],
)
def test_bad_input_is_explained_and_writes_nothing(tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "sheet.html").write_text("earlier")
    with pytest.raises(od.OddsmithError, match=message):
        od.worksheet("sheet.html", **arguments)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"sheet.html": "earlier"}

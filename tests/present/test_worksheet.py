"""The worksheet, as a teacher writes it and a learner fills it in. Expected values are worked by hand."""

import math
import re
from collections import Counter
from itertools import combinations

import numpy as np
import polars as pl
import pytest
from support.pages import PHONE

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
    return page.count_visible(".results")


@pytest.fixture(scope="module")
def standard(tmp_path_factory):
    path = tmp_path_factory.mktemp("worksheet") / "sheet.html"
    od.worksheet(path, key=path.with_name("key.html"))
    return path


@pytest.fixture
def page(standard, show):
    return show(standard)


@pytest.fixture
def visit(tmp_path, show):
    def write_and_open(size=PHONE, **arguments):
        od.worksheet(tmp_path / "sheet.html", key=tmp_path / "key.html", **arguments)
        return show(tmp_path / "sheet.html", size)

    return write_and_open


def check_whole_sheet(page, answers):
    assert open_results(page) == 0
    states = {name: state for name, (state, _) in answer(page, answers).items()}
    assert states == dict.fromkeys(answers, "right") | {"alarm-why": "noted"}
    assert page.text("#score") == f"{len(answers) - 1} of {len(answers) - 1} right"
    assert open_results(page) == 7
    assert page.evaluate("() => document.documentElement.scrollWidth <= innerWidth")

    page.reload()  # The marks and the open results come back.
    assert page.text("#score") == f"{len(answers) - 1} of {len(answers) - 1} right"
    assert open_results(page) == 7


def test_the_standard_sheet_on_a_phone(visit):
    answers = solution()
    assert [answers[f"count-2-{cell}"] for cell in CELLS] == [1, 0, 2, 2, 0.6]
    page = visit()
    check_whole_sheet(page, answers)
    assert all(page.each(".wide", "each => each.scrollWidth <= each.clientWidth"))
    assert "So the rule chooses 0.5." in page.text("#choosing-results")
    assert "right 90% of the time, and misses all 10 events" in page.text("#zero-results")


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
def test_a_wrong_answer_gets_the_reason_that_fits(page, typed, blank, reason):
    state, given = answer(page, typed)[blank]
    assert state == "wrong"
    assert reason in given
    assert reason in page.text("main")


def test_edge_cases_in_a_teachers_numbers(visit):
    page = visit(logits=[-2.2, -0.001, 3], labels=[0, 0, 1], thresholds=[0.5, 0.6])
    assert "bottom of the fraction" in answer(page, {"p-A": "10.025"})["p-A"][1]
    assert "Rounding" in answer(page, {"decision-0-B": 1})["decision-0-B"][1]
    for twin in ("0.5", "0.6"):
        assert answer(page, {"alarm-choice": [twin]})["alarm-choice"][0] == "right"
    assert "0.4998" in page.each("#probabilities-results", "each => each.textContent")[0]


def test_results_wait_for_every_try_by_keyboard(page):
    page.focus("#p-A")
    for text in ("0.12", "0.9", "0.5", "0.62"):
        page.type(text)
        page.press("Tab")
    page.type("?")
    page.press("Enter")
    assert page.count("#probabilities .reveal:disabled") == 1
    page.press("Backspace")
    page.type("0.88")
    page.press("Enter")
    assert open_results(page) == 0
    for key in ("Tab", "Tab", "Enter"):
        page.press(key)
    assert open_results(page) == 1
    assert "0.378" in page.evaluate("() => document.activeElement.innerText")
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
    page.press("End")
    assert page.value("#slope") == "1000"
    assert height_at([-0.02, 0.02]) == pytest.approx([0, 1], abs=0.002)
    page.press("Home")
    assert page.value("#slope") == "1"
    assert height_at(1) == pytest.approx(logistic(1), abs=0.002)
    page.fill("#slope", "7")
    assert height_at(0.2) == pytest.approx(logistic(1.4), abs=0.002)
    page.type("5000", into="#slope")
    page.press("Tab")
    assert page.value("#slope") == "1000"


def test_each_variant_keeps_its_own_answers(visit, tmp_path):
    def reopen(**arguments):
        od.worksheet(tmp_path / "sheet.html", **arguments)
        page.reload()
        return page.value("#p-A"), page.value("#learner")

    page = visit()
    page.fill("#p-A", "0,12")
    page.fill("#learner", "Zoë")
    assert reopen(seed=1) == ("", "")
    page.fill("#p-A", "0.2")
    assert reopen() == ("0,12", "Zoë")
    clear(page)
    assert page.value("#p-A") == ""
    assert reopen(seed=1) == ("0.2", "")


def test_it_works_and_says_so_when_nothing_can_be_saved(page):
    assert page.count_visible("#unsaved") == 0
    page.evaluate("() => { Storage.prototype.setItem = () => { throw new Error('full'); }; }")
    assert answer(page, {"p-C": "1/2"})["p-C"][0] == "right"
    assert page.count_visible("#unsaved") == 1


def clear(page):
    page.evaluate("() => { window.confirm = () => true; window.isOld = true; }")
    page.evaluate("() => setTimeout(() => document.getElementById('clear').click())")
    page.wait_until("() => !window.isOld && document.getElementById('score')?.textContent")


def test_a_stale_tab_loses_nothing_and_brings_nothing_back(page):
    driver, first = page.driver, page.driver.current_window_handle
    # In WebKit, a tab that WebDriver opens has storage of its own.
    page.evaluate("() => { document.querySelector('h1').onclick = () => window.open(location.href); }")
    page.click("h1")
    (second,) = set(driver.window_handles) - {first}
    driver.switch_to.window(second)
    page.wait_until("() => document.getElementById('score')?.textContent")
    try:
        answer(page, {"p-A": "0.12", "p-B": "0.38"})
        driver.switch_to.window(first)
        page.wait_until("() => document.getElementById('p-B').value")
        answer(page, {"p-C": "0.5"})
        page.reload()
        assert [page.value(f"#p-{name}") for name in "ABC"] == ["0.12", "0.38", "0.5"]
        clear(page)
        driver.switch_to.window(second)
        page.wait_until("() => !localStorage.length")
        page.click("#probabilities .check")
        assert [page.value(f"#p-{name}") for name in "ABC"] == ["", "", ""]
        assert page.evaluate("() => localStorage.length") == 0
    finally:
        driver.switch_to.window(second)
        driver.close()
        driver.switch_to.window(first)


def test_comparing_logits_throughout_gets_one_diagnosis(page):
    typed = {}
    for place, threshold in enumerate(THRESHOLDS):
        decisions = [int(z >= threshold) for z in LOGITS]
        typed |= {f"decision-{place}-{name}": each for name, each in zip("ABCDE", decisions, strict=True)}
        typed |= row(f"count-{place}", tally(LOGITS, LABELS, logistic(threshold)))
    typed |= {"changes-0": ["None"], "changes-2": ["D"]}
    reasons = {reason for state, reason in answer(page, typed).values() if state == "wrong"}
    assert len(reasons) == 1
    assert "compare the logit" in reasons.pop()


@pytest.mark.parametrize(("labels", "giveaway"), [(LABELS, "chose 0.5"), ([0, 1, 1, 1, 1], "rule's choice")])
def test_the_next_step_keeps_the_choice_hidden(visit, labels, giveaway):
    page, answers = visit(labels=labels), solution(labels=labels)
    answer(page, {name: value for name, value in answers.items() if name.startswith("changes")})
    assert "goes from" in page.text("#changes-results")
    assert "rule" not in page.text("#changes-results")
    answer(page, answers)
    assert giveaway in page.text("#changes-results")


def test_close_thresholds_have_labels_apart_on_a_phone(visit, show, tmp_path):
    visit(thresholds=[0.45, 0.475, 0.5, 0.51, 0.9])
    page = show(tmp_path / "key.html", PHONE)
    boxes = page.each(".ladder text.strong", "each => each.getBoundingClientRect().toJSON()")
    assert len(boxes) == 5
    for one, other in combinations(boxes, 2):
        middles = [box["top"] + box["height"] / 2 for box in (one, other)]
        assert one["right"] <= other["left"] or abs(middles[0] - middles[1]) > 14


def test_a_dark_scheme_keeps_the_text_legible_and_paper_light(page):
    def lightness():
        colours = page.each(
            ".step", "each => ['color', 'backgroundColor'].map(name => getComputedStyle(each)[name])"
        )
        return [np.mean([int(part) for part in re.findall(r"\d+", each)[:3]]) for each in colours[0]]

    page.emulate(dark=True)
    ink, paper = lightness()
    assert ink > paper + 150
    page.emulate(dark=True, paper=True)
    ink, paper = lightness()
    assert paper > ink + 150


def test_a_print_has_the_whole_answer_and_no_hidden_result(page):
    essay = "</script><img src=x> " + "Misses come first. " * 60 + "The end."
    page.fill("#alarm-why", essay)
    page.emulate(paper=True)
    assert essay in page.text("main")
    assert page.count("img") == page.count_visible("button, .results") == 0
    assert page.count_visible("#total") == 1
    assert page.text("#total") == f"0 of {len(solution()) - 1} right"


def test_the_policy_allows_no_source(page):
    policy = page.attribute("meta[http-equiv=Content-Security-Policy]", "content")
    sources = {source for rule in policy.split(";") for source in rule.split()[1:]}
    assert policy.startswith("default-src 'none'")
    assert {source for source in sources if not source.startswith("'sha256-")} == {"'none'", "data:"}


KEY = """() => Object.fromEntries([...document.querySelectorAll(".filled, fieldset")].map(
    e => [e.id, e.elements ? [...e.querySelectorAll(":checked")].map(box => box.value) : e.innerText]
))"""


def sheets_across_the_range():
    """Logits from -20 to 20 in steps of a third, awkward thresholds, and some seeds."""
    logits = np.random.default_rng(0).permutation(np.arange(-60, 61) / 3).round(2)
    thresholds = [[0.001, 0.5, 0.999], [0.2, 0.21], [1e-6, 0.1, 0.5, 0.9, 0.999999]]
    for number, some in enumerate(np.array_split(logits, 7)):
        labels = [int(z > 0) ^ (place % 5 == 0) for place, z in enumerate(some)]
        yield {"logits": some.tolist(), "labels": labels, "thresholds": thresholds[number % 3]}
    yield {"logits": [-6, -1, 0, 2, 6], "labels": LABELS}
    yield from ({"seed": seed} for seed in range(3))


@pytest.mark.slow
@pytest.mark.parametrize("arguments", list(sheets_across_the_range()))
def test_every_keys_answers_pass_on_its_own_sheet(visit, show, tmp_path, arguments):
    visit(**arguments)
    answers = show(tmp_path / "key.html").evaluate(KEY)
    answers["alarm-choice"] = answers["alarm-choice"][:1]  # The key ticks all that are as good.
    states = {name: state for name, (state, _) in answer(show(tmp_path / "sheet.html"), answers).items()}
    assert states == dict.fromkeys(answers, "right") | {"alarm-why": "noted"}


def test_a_probability_near_one_passes_and_half_the_work_does_not(visit):
    page = visit(logits=[-6, -1, 0, 2, 6])
    cases = dict.fromkeys(["0.998", "0.9975", "1", "1.00", "99.8", "99.75%"], "right")
    cases |= dict.fromkeys(["1.0025", "1.002", "0.99"], "wrong")
    assert {text: answer(page, {"p-E": text})["p-E"][0] for text in cases} == cases


def test_the_key_has_every_answer(standard, show):
    page = show(standard.with_name("key.html"))
    shown = page.evaluate(KEY)
    expected = solution()
    assert shown.keys() == expected.keys()
    assert "1 at 0.3 and 0 at 0.5" in shown.pop("alarm-why")
    for name, value in shown.items():
        assert (value if isinstance(value, list) else pytest.approx(float(value), abs=5e-4)) == expected[name]
    assert open_results(page) == 7
    assert page.count("[inert], [aria-hidden] input") == 0  # Screen readers pass over those.


def test_variants_keep_the_teaching_points():
    drawn = [variant(seed) for seed in range(40)]
    for each in drawn:
        errors = sorted(tally(each.logits, each.labels, threshold)[2:0:-1] for threshold in each.thresholds)
        (best_fn, best_fp), (next_fn, next_fp), *_ = errors
        assert best_fn == next_fn
        assert best_fp < next_fp
        gaps = sorted(abs(logistic(z) - threshold) for z in each.logits for threshold in each.thresholds)
        assert gaps[0] == 0
        assert gaps[1] > 0.01
    assert len({each.logits for each in drawn}) == 40
    assert len({each.thresholds[1] for each in drawn}) > 2
    places = Counter(
        min(range(4), key=lambda place: tally(each.logits, each.labels, each.thresholds[place])[2:0:-1])
        for each in drawn
    )
    assert len(places) == 3
    assert max(places.values()) <= 20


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

"""The subjects of the report's browser tests, and ways to read and drive its explorer."""

import re
from functools import cache
from pathlib import Path

import numpy as np
import polars as pl

import oddsmith as od
from oddsmith.api.scores import labelled_of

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
        rows = table[labelled_of(fitted.scores(split)).row_numbers]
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


def assert_texts_are_legible(page):
    """In the model's charts and the profiler, no text is tiny, cut short, off the page or over another."""
    faults = page.each(
        "#model svg, #profiler svg",
        """svg => {
        const texts = [...svg.querySelectorAll('text:not([opacity="0"])')].filter(each => each.textContent);
        const boxes = texts.map(each => each.getBoundingClientRect());
        const overlap = (a, b) => Math.min(a.right, b.right) - Math.max(a.left, b.left) > 1
            && Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top) > 3;
        return texts.filter((text, place) => text.textContent.includes('…')
            || parseFloat(text.getAttribute('font-size')) * svg.getScreenCTM().a < 10.5
            || boxes[place].left < 0 || boxes[place].right > innerWidth
            || boxes.slice(0, place).some(other => overlap(other, boxes[place]))
        ).map(text => text.textContent);
    }""",
    )
    assert faults
    assert not any(faults), faults
    assert page.evaluate("() => document.documentElement.scrollWidth <= innerWidth")

"""A scorecard's report, which is in points, in a browser."""

import re

import pytest
from support.reports import assert_decides_as_shown, command, credit, drag, type_in

import oddsmith as od

FORMULA = "Status ~ bins(Seniority) + bins(Income) + bins(Job) + bins(Records)"


@pytest.fixture(scope="module")
def card():
    return od.fit(credit(), FORMULA, event="bad", split=(60, 20, 20)).to_points()


@pytest.fixture
def open_report(show, tmp_path):
    def open_drawn(model):
        model.report(tmp_path / "card.html")
        page = show(tmp_path / "card.html")
        page.wait_for("body[data-drawn]")
        return page

    return open_drawn


def test_every_cut_off_is_in_points_and_decides_as_that_rule_does(card, open_report):
    page = open_report(card.decide("recall >= 0.8", confidence=0.95))

    def assert_is_as_shown():
        (points,) = re.fullmatch(r"(\d+) points", page.value("#typed")).groups()
        assert f"At a threshold of {points} points or lower" in page.text(".headline")
        assert_decides_as_shown(page, card.decide(f"points <= {points}"), card)
        return int(points)

    own = assert_is_as_shown()
    page.click("#slider")
    page.press("ArrowRight")
    assert assert_is_as_shown() == own + 1
    for key in ("Home", "End"):
        page.press(key)
        assert_is_as_shown()
    drag(page, 0.5, 0.3)
    assert assert_is_as_shown() < own
    # A probability of 0.0515 lies at 600 + 20 log2(0.9485 / 0.0515 / 50) = 571.2 points.
    for text, points in (("510", 510), ("541 points", 541), ("0.0515", 571)):
        type_in(page, text, "#typed")
        assert assert_is_as_shown() == points
        (rule,) = re.findall(r'decide\("(.*?)"\)', command(page))
        assert_decides_as_shown(page, card.decide(rule), card)


def test_a_review_band_and_the_profiler_are_in_points(card, open_report):
    banded = card.decide("0.5, review 0.2")
    page = open_report(banded)
    # Odds of 1 and of 4 to 1 lie at 600 - 20 log2(50) = 487.1 points, and 40 above that.
    assert [page.value("#typed"), page.value("#typed-review")] == ["487 points", "527 points"]
    assert "Up to 527 points, review" in page.text(".headline")
    assert_decides_as_shown(page, banded, card)
    names = page.texts(".profile > label")
    row = {name: page.value(f"#predictor-{place}") for place, name in enumerate(names)}
    assert int(page.text("#points")) == card.predict(row)["points"].item()

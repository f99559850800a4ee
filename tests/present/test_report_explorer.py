"""Moving the report's threshold in a browser. Any request or console error fails a test."""

import json
import random
import re

import numpy as np
import polars as pl
import pytest
from support.reports import (
    RATINGS,
    assert_decides_as_shown,
    assert_shows_at,
    command,
    counts,
    credit,
    drag,
    figures,
    picture,
    solid_bars,
    type_in,
)

from oddsmith.api.scores import labelled_of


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


@pytest.mark.slow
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


def test_after_recalibration_every_threshold_is_a_probability_of_predict(opened):
    model, page = opened("isotonic")
    rows = credit()[labelled_of(model.scores("validation")).row_numbers]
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
    assert sum(counts(page, "scores", ["tp", "fp"])) == (-labelled_of(scores).values <= threshold).sum()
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

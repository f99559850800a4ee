"""The report's answer in a browser. Any request or console error fails a test."""

import html
import re

import pytest
from support.reports import (
    assert_shows_at,
    figures,
    type_in,
)

from oddsmith.api.scores import labelled_of


def test_rows_without_a_score_are_named_and_recall_is_one_figure(opened):
    model, page = opened("incomplete")
    test = model.scores("test")
    assert labelled_of(test).unscored_events > 10
    assert f"catches {figures(page, 'test')['recall']} of the scored rows labelled bad" in page.text(
        ".headline"
    )
    assert (
        f"{labelled_of(test).unscored} rows without a score, {labelled_of(test).unscored_events} of them"
        in page.text("#unscored")
    )
    assert_shows_at(page, "test", test, 0.5)


@pytest.mark.parametrize("name", ["band", "incomplete", "marker"])
def test_the_answer_reads_the_same_before_any_script_runs(named_report, opened, name):
    text = named_report(name)[1].read_text("utf-8")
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

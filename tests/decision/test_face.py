"""The public face of scores, and the facts that a choice holds."""

import pickle

import msgspec
import pytest

import oddsmith as od
from oddsmith.base.words import on_command_line


@pytest.fixture
def scores(draw):
    labels, logits = draw(600)
    return od.scores(labels, logit=logits)


def test_calls_that_give_scores_give_the_face(scores):
    assert type(scores) is od.Scores
    assert type(scores.recalibrate()) is od.Scores
    assert pickle.loads(pickle.dumps(scores)).auc == scores.auc


def test_a_choice_holds_no_sentence(scores):
    for rule, options in [
        ("min fn", {"among": [0.1, 0.3]}),
        ("precision >= 0.5", {"confidence": 0.9}),
        ("recall >= 0.9, fpr <= 0.1", {"confidence": 0.9}),
    ]:
        choice = scores.choose(rule, **options)
        saved = msgspec.json.encode(choice).decode()
        assert " " not in saved.replace(rule, "")
        assert str(msgspec.json.decode(saved, type=od.Choice)) == str(choice)


def test_a_reason_names_options_as_its_reader_types_them(scores):
    choice = scores.choose("recall >= 0.9")
    assert choice.reason.endswith("add confidence=0.95.")
    token = on_command_line.set(True)
    try:
        assert choice.reason.endswith("add --confidence 0.95.")
    finally:
        on_command_line.reset(token)


def test_a_notebook_shows_a_choice_with_its_labels_escaped():
    choice = od.scores(["<b>", "<b>", "bad"], logit=[-2, -1, 1], event="bad").choose("max f1")
    assert "always answering &lt;b&gt;" in choice._repr_html_()

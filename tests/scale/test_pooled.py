"""Scoring in pieces, and scores that are too many to hold."""

import json

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn.metrics import roc_auc_score
from support.scale import assert_same, awkward_table, count_passes, write_parts

import oddsmith as od
from oddsmith.api.scores import labelled_of
from oddsmith.cli.running import run
from oddsmith.decision import bins

FORMULA = "y ~ age + log(income) + site"
SHARES = (0.4, 0.4, 0.2)


@pytest.fixture(scope="module")
def subjects():
    return awkward_table(12_000)


@pytest.fixture(scope="module")
def table(subjects):
    return subjects.drop("patient")


@pytest.fixture(scope="module")
def folder(table, tmp_path_factory):
    return write_parts(table, tmp_path_factory.mktemp("parts"))


@pytest.fixture
def too_many(monkeypatch):
    monkeypatch.setattr(bins, "MOST_SCORES", 1000)
    monkeypatch.setattr(bins, "MOST_BINS", 1024)
    monkeypatch.setattr(bins, "_MOST_GROUPED_BINS", 512)


def stated_bound(scores):
    (note,) = [note for note in scores.notes if note.kind == "binned"]
    return float(note.message.split("within ")[1].split()[0])


def counted_by_hand(exact, cut):
    exact = labelled_of(exact)
    scored = ~np.isnan(exact.values)
    alarms, events = exact.values[scored] >= cut, exact.is_event[scored]
    return np.count_nonzero(alarms & events), np.count_nonzero(alarms & ~events)


def test_pooled_scores_have_exact_counts_and_a_bounded_auc(table, folder, too_many):
    found, expected = od.fit(folder, FORMULA, split=SHARES, stream=True), od.fit(table, FORMULA, split=SHARES)
    assert count_passes(lambda: (found.measures(), found.confusion()))[0] == 2
    assert_same(found.measures().drop("auc"), expected.measures().drop("auc"))
    assert_frame_equal(found.confusion(), expected.confusion())
    pooled, exact = found.scores("validation"), expected.scores("validation")
    assert len(pooled) < len(exact)
    assert 0 < abs(pooled.auc - exact.auc) <= stated_bound(pooled) < 0.002
    assert labelled_of(pooled).unscored_events == labelled_of(exact).unscored_events > 0
    cells = ("threshold", "tp", "fp", "fn", "tn")
    assert_same(*(each.at(0.013, 0.3, 0.5, 0.85).select(cells) for each in (pooled, exact)))
    for typed in (0.31234, *pooled.sweep()["threshold"][1::50]):
        assert pooled.counts(typed)[:2] == counted_by_hand(exact, labelled_of(pooled).threshold(typed).cut)


@pytest.mark.parametrize("rule", ["recall >= 0.9", "fpr <= 0.05", "precision >= 0.5"])
def test_pooled_guarantees_are_no_bolder_than_exact_ones(table, folder, too_many, rule):
    found, expected = od.fit(folder, FORMULA, split=SHARES, stream=True), od.fit(table, FORMULA, split=SHARES)
    ours, theirs = (model.decide(rule, confidence=0.95).choice for model in (found, expected))
    assert (ours.tp, ours.fp) == counted_by_hand(expected.scores("validation"), ours.cut)
    assert ours.threshold == pytest.approx(theirs.threshold, abs=0.01)
    if not rule.startswith("precision"):
        assert ours.tp >= theirs.tp if rule.startswith("recall") else ours.fp <= theirs.fp


def test_a_pooled_guarantee_counts_each_subject_once(tmp_path, too_many):
    """Twenty subjects have most of the rows, and score high. Counting rows would set the cut far too high."""
    random = np.random.default_rng(4)
    owners = random.permutation(np.concatenate([np.arange(1000), np.arange(20).repeat(500)]))
    levels = np.where(np.arange(1000) < 20, 5, random.normal(size=1000))
    rows = pl.DataFrame(
        {"owner": owners, "y": owners % 2, "z": levels[owners] + random.normal(0, 0.01, 11_000)}
    )
    pooled = od.scores("y", logit="z", by="owner", table=write_parts(rows, tmp_path), stream=True)
    exact = od.scores("y", logit="z", by="owner", table=rows)
    ours, theirs = (each.choose("recall >= 0.9", confidence=0.95) for each in (pooled, exact))
    assert labelled_of(pooled).pooled
    assert "500 events (one for each subject)" in ours.reason
    assert ours.cut == pytest.approx(theirs.cut, abs=0.05)


def test_pooled_intervals_allow_for_subjects(subjects, tmp_path, too_many):
    repeated = pl.concat([subjects.head(9000).tail(3000).with_columns(patient=pl.int_range(3000))] * 4)
    model = od.fit(subjects, FORMULA)
    pooled, exact = model.scores(write_parts(repeated, tmp_path), stream=True), model.scores(repeated)
    widths = [
        each.measures().select(pl.col("auc_upper") - pl.col("auc_lower")).item() for each in (pooled, exact)
    ]
    assert labelled_of(pooled).pooled
    assert widths[0] == pytest.approx(widths[1], rel=0.25)
    assert "one for each subject" in pooled.choose("fpr <= 0.1", confidence=0.9).reason


@pytest.mark.parametrize("scale", [1e-12, 1, 1e9])
def test_bins_suit_any_scale_and_any_division(tmp_path, too_many, scale):
    random = np.random.default_rng(5)
    labels = random.choice(["bad", "good", None], 8000, p=[0.3, 0.69, 0.01])
    rows = pl.DataFrame({"y": labels.tolist(), "s": scale * (random.normal(size=8000) + (labels == "bad"))})
    first, second = (
        od.scores(
            "y", score="s", event="bad", table=write_parts(rows, tmp_path / name, cuts=cuts), stream=True
        )
        for name, cuts in (("a", [0.5]), ("b", [0.01, 0.2, 0.9]))
    )
    assert_frame_equal(first.sweep(), second.sweep())
    known = rows.drop_nulls()
    assert abs(first.auc - roc_auc_score(known["y"] == "bad", known["s"])) <= stated_bound(first) < 0.005
    assert first.notes[0] == od.scores("y", score="s", event="bad", table=rows).notes[0]


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ age", {"split": od.Split(SHARES, time="day")}),
        (FORMULA, {"split": od.Split(SHARES, by="patient")}),
        ("grade ~ age + site", {"split": od.Split(SHARES, by="patient")}),
    ],
)
def test_a_pooled_model_prints_saves_and_reports(subjects, tmp_path, too_many, formula, options):
    folder = write_parts(subjects, tmp_path / "parts", cuts=[0.5])
    model, expected = od.fit(folder, formula, stream=True, **options), od.fit(subjects, formula, **options)
    assert_same(model.measures(), expected.measures(), 0.002)
    assert "AUC" in str(model)
    model.report(tmp_path / "report.html", rows=True)
    model.save(tmp_path / "model.json")
    assert_same(od.load(tmp_path / "model.json").confusion(), expected.confusion())


def test_what_needs_each_row_is_refused(folder, too_many):
    model = od.fit(folder, FORMULA, split=SHARES, stream=True)
    scores = model.scores("test")
    for ask in (
        scores.decisions,
        lambda: scores.changes(0.3, 0.5),
        lambda: scores.probability,
        lambda: scores.at(0.5, by="site"),
        lambda: scores.compare(scores),
        model.residuals,
        model.lack_of_fit,
        model.hosmer_lemeshow,
    ):
        with pytest.raises(od.LimitError, match="stream=False"):
            ask()


@pytest.mark.parametrize("suffix", ["csv", "csv.gz", "parquet", "arrow", "json", "jsonl"])
def test_predictions_are_written_in_order(table, folder, tmp_path, suffix):
    model = od.fit(table, FORMULA)
    model.predict_to(tmp_path / f"scored.{suffix}", folder, stream=True, interval=True)
    assert_same(od.read(tmp_path / f"scored.{suffix}"), model.predict(table, interval=True), 1e-15)


def test_predictions_never_replace_their_input(table, folder):
    with pytest.raises(od.DataError, match="is an input"):
        od.fit(table, FORMULA).predict_to(folder / "part-7.parquet", folder, stream=True)


def test_commands_give_the_same_answers_when_they_stream(table, tmp_path, capsys):
    table.head(9000).tail(4000).write_csv(whole := tmp_path / "whole.csv")
    parts = write_parts(table.head(9000).tail(4000), tmp_path / "parts", "csv")
    saved = tmp_path / "model.json"

    def both(*words):
        found = []
        for data in ([whole], [parts / "*.csv", "--stream"]):
            before, after = words[: words.index(...)], words[words.index(...) + 1 :]
            assert run(list(map(str, [*before, data[0], *after, *data[1:]]))) == 0
            found.append(capsys.readouterr())
        return found

    for words in (
        ("fit", ..., FORMULA, "--split", "60/20/20", "--rule", "recall >= 0.8", "--save", saved),
        ("predict", saved, ...),
        ("evaluate", saved, ..., "--per", "site"),
        ("threshold", ..., "--label", "y", "--score", "age", "--rule", "max f1", "--per", "part"),
    ):
        expected, found = both(*words)
        assert found.out == expected.out
        assert found.err.splitlines()[-1:] == expected.err.splitlines()[-1:] or words[0] != "predict"


def test_the_threshold_command_pools_many_scores(table, folder, too_many, capsys):
    words = [
        "threshold",
        str(folder),
        "--label",
        "y",
        "--logit",
        "share",
        "--at",
        "0.7",
        "--weights",
        "count",
    ]
    assert run([*words, "--time", "day", "--stream", "--json"]) == 0
    answer = json.loads(capsys.readouterr().out)
    alarms = table.filter(pl.col("share") >= np.log(0.7 / 0.3))
    assert answer["at"][0]["tp"] == alarms.filter(y=1)["count"].sum()
    assert "binned" in [note["kind"] for note in answer["notes"]]
    assert run([*words, "--stream"]) == 0
    assert "bins" in capsys.readouterr().out

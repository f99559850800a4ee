import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from oddsmith.base.errors import DataError, LimitError
from oddsmith.columns.outcome.labels import known_labels
from oddsmith.columns.outcome.order import read_labels


def read(labels, **options):
    found = read_labels(labels, "y", **options)
    return found.values, found.codes.tolist()


@pytest.mark.parametrize("container", [list, tuple, np.array, pl.Series, pd.Series, pa.array])
@pytest.mark.parametrize(
    "pair", [(0, 1), (0.0, 1.0), (False, True), (-1, 1), (5, 6), ("no", "yes"), ("N", "Y"), ("0", "1")]
)
def test_evident_events_keep_the_users_type(container, pair):
    values, codes = read(container([pair[1], pair[0], pair[0]]))
    assert (values, codes) == (pair, [1, 0, 0])
    assert type(values[1]) is type(pair[1])


@pytest.mark.parametrize(
    "labels",
    [
        [1, None, 0],
        np.array([1, np.nan, 0]),
        np.ma.array([1, 1, 0], mask=[0, 1, 0]),
        pd.Series([1, None, 0], dtype="Int64"),
        pd.Series([True, np.nan, False]),
        pd.Series(["yes", None, "no"], dtype="category"),
        pl.Series([True, None, False]),
        ["yes", "?", "no"],
        ["yes", "unknown", "no"],
        ["yes", float("nan"), "no"],
    ],
)
def test_missing_labels(labels):
    assert read(labels)[1] == [1, -1, 0]


def test_other_pairs_ask_for_the_event_with_weighted_counts():
    with pytest.raises(DataError, match=r'bad \(1,254 rows\) and good \(3,200 rows\)\. .* event="bad"'):
        read(["good", "bad"], weights=np.array([3200.0, 1254.0]))
    for pair in ([1, 2], ["F", "M"]):
        with pytest.raises(DataError, match="Say which one"):
            read(pair)


@pytest.mark.parametrize(
    ("labels", "event", "values"),
    [
        ([1, 2], "1", (2, 1)),
        ([True, False], "false", (True, False)),
        ([0.0, 1.0], 0, (1.0, 0.0)),
        (["bad", "good"], " BAD", ("good", "bad")),
    ],
)
def test_the_event_may_come_as_text(labels, event, values):
    assert read(labels, event=event) == (values, [values.index(label) for label in labels])


def test_spellings_of_a_label_merge_and_say_so():
    found = read_labels(["No", "yes ", "Yes", "Yes", "Y", "N", "No"], "y")
    assert (found.values, found.codes.tolist()) == (("No", "Yes"), [0, 1, 1, 1, 1, 0, 0])
    assert {note.kind for note in found.notes} == {"merged_labels"}


@pytest.mark.parametrize(
    ("pair", "stray"), [(["yes", "no"], "yse"), (["good", "bad"], "godo"), ([0, 1], 9), ([0, 1], -999)]
)
def test_a_stray_entry_is_never_a_third_label(pair, stray):
    with pytest.raises(DataError, match="stray"):
        read([*pair * 30, stray])


@pytest.mark.parametrize(
    "labels",
    [["yes", "no", "maybe"] * 20, [*["cat", "dog"] * 60, "emu"], [*[0, 1] * 60, 2], ["none", "mild", "bad"]],
)
def test_real_third_labels_stay(labels):
    assert len(read(labels)[0]) == 3


def test_orders():
    labels = ["mid", "low", "high"]
    assert read(labels) == (("high", "low", "mid"), [2, 1, 0])
    assert read(labels, ordered=["LOW", "mid", "high"]) == (("low", "mid", "high"), [1, 0, 2])
    assert read(pd.Categorical(labels, ["low", "mid", "high"], ordered=True), ordered=True)[1] == [1, 0, 2]
    assert read([10, 9, 2], ordered=True)[0] == (2, 9, 10)
    assert read([1, 2, 3], ordered=["3", "2", "1"])[0] == (3, 2, 1)


@pytest.mark.parametrize(
    ("labels", "options", "message"),
    [
        ([0, 0], {}, "y has no events"),
        ([0, 1], {"weights": np.array([2.0, 0.0])}, "y has no events"),
        (["yes"], {}, "y has only events"),
        (["stayed"], {"binary": True}, "Name the event"),
        ([], {}, "no labels"),
        ([0, 1], {"event": "2"}, "no label 2"),
        ([0, 1, 2], {"event": 1}, "needs exactly two"),
        ([0, 1, 2], {"binary": True}, "against the rest"),
        (["a", "b", "c"], {"ordered": True}, r"order isn't known.*ordered=\['LOWEST'"),
        (["a", "b", "c"], {"ordered": ["a", "b"]}, "each label"),
        (np.linspace(0, 1, 30), {}, "looks continuous"),
        (np.arange(5000), {}, "looks continuous"),
        (np.eye(3), {}, "one label for each row"),
        (7, {}, "one value for each row"),
    ],
)
def test_errors_name_the_cause(labels, options, message):
    with pytest.raises(DataError, match=message):
        read(labels, **options)


def test_the_limit_on_labels():
    with pytest.raises(LimitError, match="101 labels"):
        read([f"c{number}" for number in range(101)])


def test_scores_may_hold_one_label_or_many():
    assert read([0, 0], binary=True) == ((0, 1), [0, 0])
    assert read(["Yes"], binary=True) == (("No", "Yes"), [1])
    assert read(["stayed"], event="left", binary=True) == (("stayed", "left"), [0])
    assert read([3, 5, 7], event="5", binary=True)[1] == [0, 1, 0]


def test_a_late_third_label_is_seen():
    labels = np.arange(100_000) % 2
    labels[-1] = 2
    assert read(labels)[0] == (0, 1, 2)


def test_matching_a_models_labels():
    assert known_labels(["1", "0.0", "", "?"], (0, 1), "y").codes.tolist() == [1, 0, -1, -1]
    assert known_labels(np.array([1, 0]), (True, False), "y").codes.tolist() == [0, 1]
    with pytest.raises(DataError, match="y holds ugly"):
        known_labels(["GOOD", "ugly"], ("good", "bad"), "y")


def test_arrays_never_import_polars():
    script = (
        "import sys, numpy as np; from oddsmith.columns.outcome import order;"
        "from oddsmith.sampling import splits;"
        "codes = order.read_labels(np.arange(90) % 3, 'y').codes;"
        "splits.split_rows(codes, None, (50, 50), seed=0); sys.exit('polars' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0

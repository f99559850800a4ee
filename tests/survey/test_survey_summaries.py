"""A survey's decisions are summarised in shares, since its sums of weights count nobody."""

import re

import numpy as np
import polars as pl
from support.dependent import visits

import oddsmith as od


def percents(rows, actual, decided):
    """Each cell's share of the weight, row by row."""
    cells = [
        rows.filter(pl.col("actual") == one, pl.col("decided") == other)["weight"].sum()
        for one in actual
        for other in decided
    ]
    return [f"{100 * cell / rows['weight'].sum():.1f}%" for cell in cells]


def decided(model, outcome):
    rows = visits()
    return rows.select("weight", actual=outcome, decided=model.predict(rows)["decision"])


def test_two_classes():
    model = od.fit(visits(), "sick ~ dose + arm", weights=od.Sampling("weight")).decide(0.4)
    expected = percents(decided(model, "sick"), (1, 0), (1, 0))
    for text in (str(model), str(model.scores())):
        assert not re.search(r"\d\.\d\d (caught|missed|events|were|raised)", text)
    assert re.findall(r"([\d.]+%) \((?:caught|missed|false alarms|cleared)\)", str(model)) == expected


def test_several_classes():
    model = od.fit(visits(), "arm ~ dose + sick", weights=od.Sampling("weight"))
    text = str(model)
    matrix = text[text.index("Actual \\ decided") : text.index("Label  Share")]
    assert re.findall(r"[\d.]+%", matrix) == percents(decided(model, "arm"), "abc", "abc")
    assert "rows wrong" not in text


def test_events_without_a_score_are_a_share_too():
    rows = visits()
    lacks = (np.arange(len(rows)) % 5 == 0) & (rows["sick"] == 1).to_numpy()
    probability = np.where(lacks, np.nan, 0.9)
    scores = od.scores(rows["sick"], probability=probability, weights=od.Sampling(rows["weight"]))
    share = rows.filter(lacks)["weight"].sum() / rows.filter(sick=1)["weight"].sum()
    assert f"But {100 * share:.1f}% of all events couldn't be scored" in " ".join(str(scores).split())


def test_frequencies_are_still_counted():
    model = od.fit(visits().with_columns(n=2), "sick ~ dose + arm", weights=od.Frequency("n"))
    assert f"Of {2 * visits()['sick'].sum():,} events" in str(model)


def test_rows_are_counted_and_events_are_a_share():
    rows = visits()
    probability = np.where(np.arange(len(rows)) < 7, np.nan, 0.3)
    scores = od.scores(rows["sick"], probability=probability, weights=od.Sampling(rows["weight"]))
    share = np.average(rows["sick"][7:], weights=rows["weight"][7:])
    assert f"{len(rows) - 7:,}, of which a weighted {100 * share:.1f}% are events" in str(scores)

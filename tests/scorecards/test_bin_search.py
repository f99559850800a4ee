"""The search for bins: its optimum, its limits, its edges, and that it depends on nothing but the rows."""

from datetime import date, timedelta
from itertools import combinations, pairwise

import numpy as np
import polars as pl
import pytest
from scipy.special import xlogy
from support.awkward_rows import awkward_rows
from support.scale import assert_same, write_parts

import oddsmith as od
from oddsmith.estimators.bins.edges import Histogram
from oddsmith.estimators.bins.merging import best_cuts

ALL = "y ~ bins(.) - grade"


def table_of(log_odds, rows=6000, seed=0):
    random = np.random.default_rng(seed)
    x = random.uniform(0, 100, rows)
    return pl.DataFrame({"x": x, "y": log_odds(x) + random.logistic(size=rows) > 0})


def filled_bins(table, term):
    return od.fit(table, f"y ~ {term}").scorecard().filter(pl.col("count") > 0)


@pytest.mark.parametrize("seed", range(8))
def test_no_other_monotone_bins_of_that_number_are_likelier(seed):
    random = np.random.default_rng(seed)
    sizes = random.integers(40, 200, 9)
    events = random.binomial(sizes, np.linspace(0.2, 0.7, 9) + random.normal(0, 0.05, 9))

    def likelihood(cuts):
        own, all_rows = (np.add.reduceat(each, [0, *cuts]) for each in (events, sizes))
        rates = own / all_rows
        if all_rows.min() < 150 or (np.diff(rates) <= 0).any():
            return -np.inf
        return (xlogy(own, rates) + xlogy(all_rows - own, 1 - rates)).sum()

    found = best_cuts(np.array([sizes - events, events], dtype=float), 4, 150, "up")
    best = max(map(likelihood, combinations(range(1, 9), len(found))))
    assert 0 < len(found) < 4
    assert likelihood(found) == pytest.approx(best)


def test_true_steps_are_found_at_round_edges():
    bins = filled_bins(table_of(lambda x: 1.5 * (x >= 30) + 1.5 * (x >= 70) - 2), "bins(x, most=3)")
    assert bins["bin"].to_list() == ["< 30", "30 to < 70", ">= 70"]


def test_the_risk_turns_only_if_the_data_insist_and_the_formula_allows():
    valley = table_of(lambda x: ((x - 40) / 30) ** 2 - 1)

    def directions(table, term):
        return set(np.sign(np.diff(filled_bins(table, term)["event_rate"])))

    assert directions(valley, "bins(x)") == {-1, 1}
    assert directions(valley, "bins(x, monotone=True)") == {1}
    assert directions(valley, 'bins(x, monotone="up")') == {1}
    assert directions(valley, 'bins(x, monotone="down")') <= {-1}
    assert directions(table_of(lambda x: 1 - x / 50), "bins(x)") == {-1}


def test_bins_keep_to_their_size_and_number():
    table = table_of(lambda x: x / 10 - 5)
    assert filled_bins(table, "bins(x)")["count"].min() >= 300
    assert filled_bins(table, "bins(x, least=0.3)")["count"].min() >= 1800
    assert filled_bins(table, "bins(x, most=2)").height == 2


def test_noise_is_mostly_left_out():
    random = np.random.default_rng(0)
    noise = {f"x{place}": random.normal(size=1000) for place in range(30)}
    noise |= {f"f{place}": random.choice(list("abcdefghij"), 1000) for place in range(30)}
    (note,) = od.fit(noise | {"y": random.random(1000) < 0.3}, "y ~ bins(.)").notes
    assert note.kind == "unused_bins"
    assert len(note.columns) >= 48


def test_counts_and_evidence_are_those_of_the_bins_as_printed():
    table = awkward_rows()
    bins = filled_bins(table, "bins(income)")
    edges = [-np.inf, *(float(label.split()[-1]) for label in bins["bin"][:-2]), np.inf]
    income = pl.col("income")
    members = [(income >= low) & (income < high) for low, high in pairwise(edges)] + [income.is_null()]
    counts = np.array([table.filter(each).height for each in members])
    events = np.array([table.filter(each)["y"].sum() for each in members])
    event_shares = events / events.sum()
    other_shares = (counts - events) / (counts - events).sum()
    evidence = np.log(other_shares / event_shares)
    assert bins["count"].to_list() == counts.tolist()
    assert bins["event_rate"].to_numpy() == pytest.approx(events / counts)
    assert bins["woe"].to_numpy() == pytest.approx(evidence)
    assert bins["information_value"].to_numpy() == pytest.approx((other_shares - event_shares) * evidence)


def test_a_screen_has_the_information_value_of_each_columns_bins():
    table = awkward_rows().drop("grade")
    expected = od.fit(table, "y ~ bins(.)").scorecard().group_by("term").agg(pl.sum("information_value"))
    found = od.screen(table, "y").select("term", "information_value")
    assert_same(found.sort("term"), expected.sort("term"))
    assert found["information_value"].max() > 0.1


def test_levels_of_like_risk_share_a_bin():
    random = np.random.default_rng(1)
    level = random.choice(list("abcd"), 2000)
    table = pl.DataFrame(
        {"f": level, "y": random.random(2000) < np.where(np.isin(level, ["a", "c"]), 0.6, 0.2)}
    )
    assert filled_bins(table, "bins(f, most=2)")["bin"].to_list() == ["b, d", "a, c"]


def test_dates_are_cut_at_the_start_of_a_year():
    table = table_of(lambda x: 3.0 * (x * 10 >= 366) - 1.5)
    dated = table.with_columns(x=pl.Series([date(2020, 1, 1) + timedelta(int(x * 10)) for x in table["x"]]))
    expected = ["< 2021-01-01", ">= 2021-01-01"]
    assert filled_bins(dated, "bins(x, most=2)")["bin"].to_list() == expected
    assert filled_bins(dated, 'bins(x, edges=["2021-01-01"])')["bin"].to_list() == expected


@pytest.mark.parametrize("scale", [1e-9, 1.0, -1e12])
def test_a_histogram_of_parts_gives_the_edges_of_the_whole(scale):
    values = scale * np.random.default_rng(0).lognormal(size=30_000)
    whole = Histogram.of(values, None).round_edges()
    ordered = np.sort(values)
    merged = Histogram.of(ordered[100:], None).merged(Histogram.of(ordered[:100], None))
    assert merged.round_edges().tolist() == whole.tolist()
    assert np.diff(ordered.searchsorted(whole)).max() <= 0.05 * len(values)


def test_order_weights_and_streaming_change_nothing(tmp_path):
    table = awkward_rows().with_columns(n=pl.int_range(pl.len()) % 3 + 1)
    repeated = table[np.repeat(np.arange(table.height), table["n"])].drop("n")
    expected = od.fit(repeated, ALL).to_points().scorecard()
    folder = write_parts(repeated.sort("y", "age"), tmp_path)
    for model in (od.fit(table, ALL, weights="n"), od.fit(folder, ALL, stream=True)):
        assert_same(model.to_points().scorecard(), expected)


def test_held_out_labels_play_no_part():
    table = awkward_rows().with_columns(part=pl.Series(["train", "train", "test"] * 800))
    flipped = table.with_columns(y=pl.col("y") ^ (pl.col("part") == "test"))
    assert od.fit(flipped, ALL, split="part").scorecard().equals(od.fit(table, ALL, split="part").scorecard())


@pytest.mark.parametrize("penalty", [None, od.Ridge(1)])
def test_no_term_rewards_its_riskier_bins(penalty):
    random = np.random.default_rng(2)
    a = random.normal(size=6000)
    b = a + 0.7 * random.normal(size=6000)
    table = pl.DataFrame({"a": a, "b": b, "y": 3 * a - b + random.logistic(size=6000) > 0})
    model = od.fit(table, 'y ~ bins(a) + bins(b, monotone="up")', penalty=penalty)
    assert [note.redundant for note in model.notes if note.kind == "unused_bins"] == [("b",)]
    assert set(model.to_points().scorecard()["term"]) == {"a"}


def test_a_copied_column_is_left_out_and_costs_no_row_its_score():
    table = table_of(lambda x: x / 25 - 2, 1000).with_columns(copy="x")
    predictions = od.fit(table, "y ~ bins(.)").predict({"x": [5.0], "copy": [95.0]})
    assert predictions["probability"][0] < 0.3


@pytest.mark.parametrize("rounded", [False, True])
def test_folds_and_resamples_find_their_own_bins(rounded):
    random = np.random.default_rng(3)
    noise = {f"f{place}": random.choice(list("abcdefghijkl"), 400) for place in range(60)}
    model = od.fit(noise | {"y": random.random(400) < 0.5}, "y ~ bins(.)")
    model = model.to_points() if rounded else model
    assert model.scores("train").auc > 0.68
    assert model.scores("out-of-fold").auc < 0.57
    assert model.validate(10).filter(measure="auc")["optimism"][0] > 0.15


def test_a_leak_is_noticed():
    table = awkward_rows().with_columns(paid=pl.when("y").then(pl.lit("no")).otherwise(pl.lit("yes")))
    notes = od.fit(table, "y ~ bins(paid) + bins(age)").notes
    assert [note.columns for note in notes if note.kind == "leak"] == [("paid",)]


@pytest.mark.parametrize(("count", "monotone"), [(12, '"up"'), (12, "True"), (150, '"up"')])
def test_levels_in_order_are_pooled_only_with_their_neighbours(count, monotone):
    random = np.random.default_rng(0)
    # The declared order is not the sorted one.
    names = [f"g{number}" for number in random.permutation(count)]
    ranks = random.integers(count, size=6000)
    log_odds = (3 * ranks / count - 2) + random.normal(0, 0.5, count)[ranks]
    grades = pl.Series(np.array(names)[ranks]).cast(pl.Enum(names))
    table = pl.DataFrame({"x": grades, "y": log_odds + random.logistic(size=6000) > 0})

    def members(term):
        return [level for label in filled_bins(table, term)["bin"] for level in label.split(", ")]

    term = f"bins(x, monotone={monotone})"
    assert members(term) == names != members("bins(x)")
    assert members("bins(., monotone=True)") == members("bins(x)")
    bins = filled_bins(table, term)
    assert len(bins) > 2
    assert bins["event_rate"].is_sorted()
    for label, event_rate in bins["bin", "event_rate"].iter_rows():
        assert table.filter(pl.col("x").is_in(label.split(", ")))["y"].mean() == pytest.approx(event_rate)

"""Separation is found exactly, named, and answered with a finite fit."""

import numpy as np
import polars as pl
import pytest
from support.oracle import is_separated, simulate

import oddsmith as od


def separation(model):
    return next((note for note in model.notes if note.kind == "separation"), None)


@pytest.mark.slow
def test_agrees_with_the_linear_program_on_small_tables():
    verdicts = []
    for seed in range(250):
        random = np.random.default_rng(seed)
        rows, columns = random.integers(5, 30), random.integers(1, 5)
        matrix = random.integers(-2, 3, (rows, columns)).astype(float)
        labels = (0.7 * random.logistic(size=rows) < matrix.sum(axis=1)).astype(int)
        if 0 < labels.sum() < rows:
            verdicts.append(is_separated(matrix, labels))
            model = od.fit(matrix * 10.0 ** random.integers(-6, 7, columns), labels)
            assert model.method == ("firth" if verdicts[-1] else "mle"), seed
            assert model.coefficients("wald")["estimate"].is_finite().all()
    assert 60 < sum(verdicts) < len(verdicts) - 60


@pytest.mark.parametrize("rows", [60, 70_000])
@pytest.mark.parametrize("ties", [False, True])
def test_a_combination_is_named_without_the_bystander(rows, ties):
    random = np.random.default_rng(1)
    a, b = random.integers(-9, 10, (2, rows))
    labels = np.where(a + b == 0, random.integers(0, 2, rows) * ties, a + b > 0)
    frame = pl.DataFrame({"a": a, "noise": random.normal(size=rows), "b": b, "y": labels})
    if ties:  # Tied rows of both labels that noise can't part.
        frame = pl.concat([frame, frame.filter(a + b == 0).with_columns(y=1 - pl.col("y"))])
    model = od.fit(frame, "y")
    assert separation(model).columns == ("a", "b")
    assert model.method == ("mle" if ties and rows > 300 else "firth")


def test_a_few_rows_of_a_large_table_are_enough():
    matrix, labels = simulate(2, 80_000, 3)
    difference = np.zeros(len(labels))
    difference[np.flatnonzero(labels)[:3]] = 1
    other = np.random.default_rng(0).integers(0, 5, len(labels))
    assert separation(od.fit(np.column_stack([matrix, difference]), labels)).columns == ("x4",)
    assert separation(od.fit(np.column_stack([matrix, other, other + difference]), labels)).columns == (
        "x4",
        "x5",
    )


@pytest.mark.parametrize("overlap", [1e-2, 1e-6])
def test_the_slightest_overlap_is_no_separation(overlap):
    dose = np.r_[np.arange(10.0), 10 + overlap, np.arange(10.0, 20)]
    assert od.fit(dose, np.r_[[0] * 11, [1] * 10]).method == "mle"


def test_the_reference_level_can_separate():
    model = od.fit({"site": list("aaaaabbbbcccc"), "y": [0, 0, 0, 0, 0, 1, 0, 1, 0, 1, 1, 0, 1]}, "y")
    assert "all 5 rows with site = a are 0" in separation(model).message
    assert model.notes[0].kind == "separation"


@pytest.mark.parametrize("rows", [1, 4])
@pytest.mark.parametrize("others", [["well", "ill"], ["well", "ill", "dead"]])
def test_the_label_of_a_small_level_is_not_told(rows, others):
    def message(label):
        table = {"site": ["Ames"] * rows + ["Bath"] * 6, "y": [label] * rows + (others * 3)[:6]}
        return separation(od.fit(table, "y", event="ill" if len(others) == 2 else None)).message.split(". ")[
            0
        ]

    assert message("ill") == message("well") == "Separation: site = Ames has too few rows to show every label"


def test_an_empty_cell_of_an_interaction():
    frame = {"a": list("xxxxyyyy") * 2, "b": list("ppqqppqq") * 2, "y": [0, 1, 0, 1, 0, 1, 1, 1] * 2}
    assert od.fit(frame, "y ~ a + b").method == "mle"
    assert separation(od.fit(frame, "y ~ a * b")).columns == ("a:b",)


def test_firth_adds_a_half_to_each_cell_and_predictions_total_the_events():
    frame = pl.DataFrame({"exposed": [0, 0, 1], "y": [0, 1, 1], "count": [40, 3, 5]})
    model = od.fit(frame, "y ~ exposed", weights="count")
    expected = [np.log(3.5 / 40.5), np.log(5.5 / 0.5) - np.log(3.5 / 40.5)]
    assert model.coefficients()["estimate"].to_list() == pytest.approx(expected, rel=1e-8)
    assert model.predict(frame)["probability"].dot(frame["count"]) == pytest.approx(8, rel=1e-9)


@pytest.mark.parametrize(("events", "method"), [(55, "firth"), (54, "ridge")])
def test_firth_needs_five_of_the_rarer_label_for_each_coefficient(events, method):
    matrix = np.random.default_rng(3).normal(size=(300, 10))
    labels = (np.argsort(np.argsort(matrix[:, 0])) < events).astype(int)
    model = od.fit(matrix, labels)
    assert (model.method, separation(model).columns) == (method, ("x1",))


def test_more_columns_than_rows_get_ridge():
    matrix, labels = simulate(4, 40, 120)
    model = od.fit(matrix, labels)
    assert model.method == "ridge"
    assert len(separation(model).message) < 400
    assert model.coefficients()["estimate"].null_count() == 0


@pytest.mark.parametrize("ordered", [None, True])
def test_more_labels_fall_back_to_ridge(ordered):
    random = np.random.default_rng(5)
    a, b, noise = random.normal(size=(3, 90))
    model = od.fit({"a": a, "b": b, "noise": noise, "y": np.digitize(a - b, [-1, 1])}, "y", ordered=ordered)
    assert (model.method, separation(model).columns) == ("ridge", ("a", "b"))


def test_an_ordinal_level_must_lie_at_one_end_to_separate():
    sites, others = ["a"] * 6 + ["b"] * 3, [0, 1, 2, 0, 1, 2]
    assert not separation(od.fit({"site": sites, "y": [*others, 1, 1, 1]}, "y", ordered=True))
    assert separation(od.fit({"site": sites, "y": [*others, 1, 1, 1]}, "y")).columns == ("site",)
    assert separation(od.fit({"site": sites, "y": [*others, 2, 2, 2]}, "y", ordered=True)).columns == (
        "site",
    )


def test_ridge_for_separation_says_how_to_get_p_values():
    rows = pl.DataFrame(np.random.default_rng(0).normal(size=(120, 12)), orient="row").with_columns(
        y=np.arange(120) % 12 == 0,
        job=pl.Series(["rare" if row % 12 == 1 else "usual" for row in range(120)]),
    )
    model = od.fit(rows, "y")
    assert model.method == "ridge"
    message = separation(model).message
    assert "14 coefficients for 120 rows, 10 of them outside the commonest label" in message
    assert message.endswith('with penalty="firth", or use fewer columns, or merge rare levels.')
    assert str(model).startswith("Separation")


def test_a_wholly_separated_table_is_not_blamed_on_a_rare_level():
    matrix = np.random.default_rng(0).normal(size=(200, 25))
    rows = pl.DataFrame(matrix, orient="row").with_columns(
        y=matrix.sum(axis=1) > 0, job=pl.Series(["rare"] + ["usual"] * 199)
    )
    message = separation(od.fit(rows, "y")).message
    assert "the columns together predict the labels of all or nearly all rows" in message
    assert "job" not in message


@pytest.mark.parametrize(("rows", "method"), [(300, "firth"), (301, "mle")])
def test_a_small_table_keeps_firths_method(rows, method):
    table = {"exposed": [0, 0, 1], "y": [0, 1, 1], "count": [rows - 35, 30, 5]}
    assert od.fit(table, "y ~ exposed", weights="count").method == method

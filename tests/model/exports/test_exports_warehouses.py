"""The queries for warehouses. `make test-warehouses` adds Spark, and every other export's test."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest
from support import engines
from support.engines import assert_same
from support.models import awkward, fitted, training

import oddsmith as od

CREDIT = Path(__file__).parents[3] / "examples/credit.csv"
in_warehouses = pytest.mark.parametrize("run", engines.WAREHOUSES or engines.TRANSLATED, indirect=True)


@pytest.fixture(scope="module")
def credit():
    return od.fit(CREDIT, "Status ~ .", event="bad", missing="indicator")


@in_warehouses
def test_every_kind_of_term_on_awkward_rows(run):
    model, rows = fitted("indicator"), pl.concat([awkward(), training().head(50)])
    assert_same(run(model, rows, reasons=3), model.predict(rows, reasons=3))


@in_warehouses
def test_the_tables_columns_are_kept_and_no_others(run, credit):
    rows = pl.read_csv(CREDIT, n_rows=5, null_values="NA")
    assert list(run(credit, rows)[0]) == [*rows.columns, "probability", "decision"]
    found = run(credit, rows.with_columns(decision=pl.lit("old")), columns=["Age", "decision"])
    assert list(found[0]) == ["Age", "decision_1", "probability", "decision"]
    assert [row["decision_1"] for row in found] == ["old"] * 5
    assert_same(found, credit.predict(rows))


@in_warehouses
def test_text_is_never_taken_for_an_escape_or_a_variable(run):
    levels = ["${env:HOME}", "ends in \\", "back`quote", "it's \\n", "$$ \\u0041", "two\nlines"]
    random = np.random.default_rng(0)
    rows = pl.DataFrame({"a`b\\": random.choice(levels, 200), "y": random.choice(levels[:2], 200)})
    model = od.fit(rows, "y ~ .", event=levels[0])
    assert_same(run(model, rows, reasons=1), model.predict(rows, reasons=1))


def test_spark_refuses_a_name_that_it_would_change(credit):
    with pytest.raises(od.DataError, match="for a variable"):
        credit.export("sql", dialect="databricks", table="${env:HOME}")


@pytest.mark.parametrize("dialect", ["spark", *engines.TRANSLATED])
def test_a_predictor_with_a_results_name_needs_a_list_of_columns(dialect):
    model = od.fit({"Probability": [0.1, 0.5, 0.4, 0.9], "y": [0, 0, 1, 1]}, "y")
    with pytest.raises(od.DataError, match="List the columns to keep"):
        model.export("sql", dialect=dialect)
    assert "Probability_1" in model.export("sql", dialect=dialect, columns="Probability")


@pytest.mark.parametrize("dialect", [*engines.DATABASES, "spark", *engines.TRANSLATED])
def test_the_words_for_missing_are_listed_for_all_columns_at_once(dialect, credit):
    """Once for the nine numbers, and once for the three factors that have gaps."""
    assert credit.export("sql", dialect=dialect).count("#div/0!") == 2

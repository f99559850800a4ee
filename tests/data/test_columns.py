import numpy as np
import polars as pl
import pytest

from oddsmith.base.errors import DataError
from oddsmith.columns.infer.identifiers import identifier_kind
from oddsmith.columns.names import find_column, match_column

ROWS = np.arange(200)
SHUFFLED = np.random.default_rng(0).permutation(200)


def test_names_match_exactly_before_loosely():
    assert find_column(["age", "Age "], "age") == "age"
    assert find_column(["Age ", "sex"], " AGE") == "Age "
    assert match_column(["age", "Age "], "AGE") is None
    with pytest.raises(DataError, match="Spell one exactly"):
        find_column(["age", "Age "], "AGE")


def test_a_misspelt_name_gets_the_nearest():
    with pytest.raises(DataError, match=r'no column "Incme" for weights\. Did you mean "Income"\?'):
        find_column(["Age", "Income"], "Incme", "weights")
    with pytest.raises(DataError, match='The columns are "Age" and "Income"'):
        find_column(["Age", "Income"], "zzz")


@pytest.mark.parametrize(
    ("name", "values", "kind"),
    [
        ("id", [f"C{row}" for row in SHUFFLED], "identifier"),
        ("email", [f"{row}@example.org" for row in SHUFFLED % 195], "identifier"),
        ("PassengerId", SHUFFLED, "identifier"),
        ("customerid", SHUFFLED * 7.0, "identifier"),
        ("account_number", SHUFFLED + 5000, "identifier"),
        ("patient_id", ROWS // 4, "repeated identifier"),
        ("Subject", ROWS // 10, "repeated identifier"),
        ("unnamed_1", SHUFFLED, "row counter"),
        ("Unnamed: 0", ROWS, "row counter"),
        ("RowNumber", ROWS + 1, "row counter"),
        ("entry", ROWS + 1, "row counter"),
        ("dose", ROWS + 1, None),
        ("x", ROWS + 1, None),
        ("treatment", ROWS[:20] + 1, None),
        ("income", SHUFFLED * 311 + 20_000, None),
        ("paid", SHUFFLED, None),
        ("lipid", SHUFFLED, None),
        ("has_id", ROWS % 2, None),
        ("region_id", ROWS % 4, None),
        ("subject", ["maths", "art", "music", "law"] * 50, None),
        ("index", SHUFFLED / 7, None),
        ("site", ["a", "b", "c"], None),
    ],
)
def test_identifiers_are_told_from_predictors(name, values, kind):
    assert identifier_kind(pl.Series(name, values)) == kind


def test_a_factor_with_thousands_of_levels_is_a_predictor():
    assert identifier_kind(pl.Series("shop", np.arange(200_000) % 5000).cast(pl.String)) is None

"""A slip in an argument gets an error that names it."""

import polars as pl
import pytest

import oddsmith as od

FORMULA = "Status ~ Age + Income + Price + Job"


def test_weights_that_are_all_zero(credit):
    with pytest.raises(od.DataError, match="Every weight is zero"):
        od.fit(credit.assign(count=0), FORMULA, weights="count")


def test_the_formula_before_the_table(credit):
    with pytest.raises(od.DataError, match="The table comes first"):
        od.fit("Status ~ Age", credit)


def test_slips_in_arguments_are_named():
    with pytest.raises(od.DataError, match=r"probability=.*logit=.*score="):
        od.scores([0, 1], [0.2, 0.7])
    with pytest.raises(od.DataError, match="level is 95"):
        od.scores([0, 1], probability=[0.2, 0.7]).measures(level=95)


def test_a_group_of_empty_arrays_is_refused():
    table = pl.DataFrame({"y": [0, 1, 0, 1], "image": pl.Series([[]] * 4, dtype=pl.Array(pl.Float64, 0))})
    with pytest.raises(od.OddsmithError, match="image holds empty arrays"):
        od.fit(table, "y ~ .")

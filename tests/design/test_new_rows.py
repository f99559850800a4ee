"""A new cell is read by the column's stored format, and never by where its value would fall."""

import numpy as np
import polars as pl
import pytest
from msgspec import structs

import oddsmith as od
from oddsmith.api.model import fitted_of
from oddsmith.base.records import replace
from oddsmith.columns.frame_table import FrameTable
from oddsmith.columns.metadata import Metadata
from oddsmith.formula.scoring_rows import NewRows

# Only the first has a reading inside the training range, as a thousand and more.
CELLS = ["1,234", "9,876", "1.234"]


@pytest.fixture(scope="module")
def encoding():
    model = od.fit({"income": np.arange(1000, 3000, 50), "y": np.arange(40) % 3 == 0}, "y ~ income")
    return fitted_of(model).equations.encoding


def read(encoding, separator):
    table = FrameTable(pl.DataFrame({"income": CELLS}), Metadata(separator=separator))
    return NewRows(encoding, table).values.columns["income"]


def test_cells_of_one_form_are_read_alike(encoding):
    np.testing.assert_array_equal(read(encoding, ","), [1234, 9876, 1.234])
    np.testing.assert_array_equal(read(encoding, ";"), [np.nan] * 3)


def test_only_a_model_of_format_1_goes_by_its_range(encoding):
    old = replace(encoding, variables=(structs.replace(encoding.variables[0], whole=None),))
    np.testing.assert_array_equal(read(old, ";"), [1234, 9.876, 1234])


def test_na_applies_to_a_matrix_whose_columns_may_be_missing():
    matrix = np.random.default_rng(0).normal(size=(100, 2))
    matrix[:10, 0] = np.nan
    model = od.fit(matrix, np.arange(100) % 2, missing="indicator")
    assert model.predict(np.array([[9.0, 1.0]]), na=[9]).equals(model.predict(np.array([[np.nan, 1.0]])))


def test_a_matrix_without_rows_must_still_have_the_models_columns():
    model = od.fit(np.random.default_rng(0).normal(size=(100, 2)), np.arange(100) % 2)
    with pytest.raises(od.DataError, match="needs 2 numbers"):
        model.predict(np.empty((0, 5)))

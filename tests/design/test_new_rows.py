"""A new cell is read by the column's stored format, and never by where its value would fall."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from msgspec import structs

import oddsmith as od
from oddsmith.api.model import fitted_of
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

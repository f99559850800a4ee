"""Events and non-events in two columns, as R's `cbind` gives them."""

import numpy as np
import pandas as pd
import pytest
from polars.testing import assert_frame_equal

import oddsmith as od


@pytest.fixture
def herds():
    size = np.arange(20, 32)
    ill = [2, 0, 5, 3, 7, 6, 4, 11, 9, 15, 12, 20]
    return pd.DataFrame({"dose": [0, 1, 2] * 4, "ill": ill, "size": size, "well": size - ill})


def test_grouped_counts_leave_out_row_names(herds):
    table = herds.drop(columns="size").assign(rownames=range(1, 13))
    assert od.fit(table, "cbind(ill, well) ~ .").effects()["term"].to_list() == ["dose"]


@pytest.mark.parametrize("stream", [False, True])
def test_events_out_of_a_total(herds, stream, tmp_path):
    herds.drop(columns="well").to_csv(path := tmp_path / "herds.csv", index=False)
    expected = od.fit(herds, "cbind(ill, well) ~ dose")
    model = od.fit(path, "cbind(ill, size - ill) ~ .", stream=stream)
    assert_frame_equal(model.coefficients(), expected.coefficients())
    model.save(tmp_path / "herds.json")
    loaded = od.load(tmp_path / "herds.json")
    assert_frame_equal(loaded.measures(path, stream=stream), expected.measures(herds))
    with pytest.raises(od.DataError, match="size - ill must hold counts"):
        od.fit(herds.assign(size=10), "cbind(ill, size - ill) ~ dose")

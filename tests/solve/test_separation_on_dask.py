"""A separated table gives the same fit on worker processes, on loopback, as in memory."""

import dask.dataframe as dd
import pytest
from distributed import Client, LocalCluster
from polars.testing import assert_frame_equal
from solve.test_partial_separation import separated
from solve.test_rare_levels import towns

import oddsmith as od

CASES = {
    "level": lambda: separated("binary", "level"),
    "count": lambda: separated("ordinal", "count"),
    "flag": lambda: separated("multinomial", "flag"),
    "shrunk": lambda: (towns()[:900], "y ~ x + town", {}),
}


@pytest.fixture(scope="module")
def client():
    options = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "scheduler_kwargs": {"dashboard": False},
    }
    with (
        LocalCluster(n_workers=1, threads_per_worker=1, processes=True, **options) as cluster,
        Client(cluster) as client,
    ):
        yield client


@pytest.mark.parametrize("case", CASES)
def test_the_fit_is_the_one_in_memory(client, case):
    table, formula, options = CASES[case]()
    expected = od.fit(table, formula, **options)
    found = od.fit(dd.from_pandas(table.to_pandas(), npartitions=2), formula, **options)
    assert found.method == "mle"
    assert found.notes[0] == expected.notes[0]
    assert found.notes[0].kind == "separation"
    for name in ("coefficients", "whole_model"):
        assert_frame_equal(getattr(found, name)(), getattr(expected, name)(), rel_tol=1e-3, abs_tol=1e-4)

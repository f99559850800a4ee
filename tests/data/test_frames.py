"""The types of other libraries' frames, Parquet, Arrow and JSON."""

import json
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from fractions import Fraction

import dask.dataframe as dd
import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from support.routes import estimates, every_route, fit_by

import oddsmith as od

RANDOM = np.random.default_rng(0)
CODES = RANDOM.integers(1, 4, 300)
EVENTS = (RANDOM.random(300) < np.where(CODES == 2, 0.8, 0.3)).astype(int)
PLAIN = pd.DataFrame({"y": EVENTS, "x": CODES})


def log_odds(code):
    share = EVENTS[np.equal(CODES, code)].mean()
    return np.log(share / (1 - share))


LEVEL_FIT = {"Intercept": log_odds(1), "x[2]": log_odds(2) - log_odds(1), "x[3]": log_odds(3) - log_odds(1)}

NUMBER_TYPES = {
    "Int128": lambda values: pl.Series(values).cast(pl.Int128),
    "UInt128": lambda values: pl.Series(values).cast(pl.UInt128),
    "Float16": lambda values: pl.Series(values).cast(pl.Float16),
    "Decimal": lambda values: pl.Series(values).cast(pl.Decimal(10, 2)),
    "NumPy float16": lambda values: values.astype(np.float16),
    "longdouble": lambda values: values.astype(np.longdouble),
    "big-endian": lambda values: values.astype(">i4"),
    "sparse": pd.arrays.SparseArray,
    "sparse floats": lambda values: pd.arrays.SparseArray(values.astype(float)),
    "Decimal objects": lambda values: [Decimal(int(value)) * Decimal("1.0") for value in values],
    "Fraction objects": lambda values: [Fraction(int(value)) for value in values],
    "NumPy objects": list,
    "numbers and text": lambda values: [
        str(value) if n % 3 else int(value) for n, value in enumerate(values)
    ],
    "Arrow decimal": lambda values: pa.array(values).cast(pa.decimal128(30, 2)),
    "Arrow in pandas": lambda values: pd.Series(values, dtype="int64[pyarrow]"),
}


@pytest.mark.parametrize("kind", NUMBER_TYPES)
def test_every_type_of_number_serves_as_predictor_factor_and_label(kind):
    table = {"y": NUMBER_TYPES[kind](EVENTS), "x": NUMBER_TYPES[kind](CODES)}
    for formula in ("y ~ x", "y ~ C(x)"):
        model, expected = od.fit(table, formula), od.fit(PLAIN, formula)
        assert estimates(model) == pytest.approx(estimates(expected))
        assert expected.predict(table).equals(expected.predict(PLAIN))
        assert model.scores(table).auc == expected.scores().auc
    beside = od.fit(PLAIN[["x"]], table["y"], weights=table["x"])
    assert estimates(beside) == pytest.approx(estimates(od.fit(PLAIN, "y ~ x", weights=CODES)))


def test_a_weight_stays_that_number_beside_text():
    mixed, plain = (od.fit(PLAIN, "y ~ x", weights=[1.125, other] * 150) for other in ("2,5", 2.5))
    assert estimates(mixed) == estimates(plain)


@pytest.mark.parametrize("kind", ["Int128", "UInt128", "Float16", "Decimal"])
@pytest.mark.parametrize("stream", [False, True])
def test_wide_and_narrow_numbers_in_parquet(kind, stream, tmp_path):
    table = pl.DataFrame({"y": NUMBER_TYPES[kind](EVENTS), "x": NUMBER_TYPES[kind](CODES)})
    table.write_parquet(path := tmp_path / "table.parquet")
    model = od.fit(path, "y ~ C(x)", stream=stream)
    assert estimates(model) == pytest.approx(LEVEL_FIT)
    assert model.scores(path, stream=stream).auc == pytest.approx(model.scores().auc)


NOON = datetime(2024, 3, 5, 12)
TOKYO = timezone(timedelta(hours=9))


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([NOON.replace(tzinfo=UTC), NOON.replace(tzinfo=TOKYO), NOON], [NOON, NOON.replace(hour=3), NOON]),
        (
            [pd.Timestamp(NOON, tz="US/Eastern"), pd.NaT, NOON.date()],
            [NOON.replace(hour=17), None, datetime(2024, 3, 5)],
        ),
        ([np.datetime64(NOON, "ns"), np.datetime64("NaT")], [NOON, None]),
        ([NOON, "2024-03-06 01:00", "?"], [NOON, datetime(2024, 3, 6, 1), None]),
        ([pd.Period("2024-03"), None], [datetime(2024, 3, 1), None]),
        (np.array([36, "NaT"], "timedelta64[h]"), [1.5, None]),
        (list(np.array([36, 12], "timedelta64[h]").astype("timedelta64[ns]")), [1.5, 0.5]),
        ([timedelta(hours=36), pd.Timedelta(hours=6), "?"], [1.5, 0.25, None]),
        ([Decimal("1.5"), Decimal("NaN"), Decimal(1) / 3, 2], [1.5, None, 1 / 3, 2]),
        (np.ma.array([1.5, 2], mask=[False, True]), [1.5, None]),
        ([1.125, "2,5", 3.375, pd.NA], [1.125, 2.5, 3.375, None]),
    ],
)
def test_objects_keep_their_values(values, expected):
    assert od.read({"x": values})["x"].to_list() == expected
    assert od.read([{"x": value} for value in values if value is not np.ma.masked])["x"][0] == expected[0]


@pytest.mark.parametrize("suffix", ["jsonl", "json"])
def test_json_numbers_stay_numbers_beside_text(suffix, tmp_path):
    values = [1.125, "2,5", 3.375, "1,75"]
    rows = [
        {"x": value, "größe": value, "nested": {"x": value}, "flag": n > 1} for n, value in enumerate(values)
    ]
    for names in (["x"], ["größe"], ["nested"], ["x", "flag"]):
        lines = [json.dumps({name: row[name] for name in names}) for row in rows]
        (path := tmp_path / f"rows.{suffix}").write_text("\n".join(lines))
        assert od.read(path).to_series().to_list() == [1.125, 2.5, 3.375, 1.75]


def test_a_number_scores_the_same_beside_any_text():
    model = od.fit(PLAIN, "y ~ x")
    assert model.predict([{"x": 1.125}, {"x": "2,5"}]).equals(model.predict({"x": [1.125, 2.5]}))


@every_route
@pytest.mark.parametrize("kind", [int, float, str])
def test_declared_categories_of_numbers_are_categories(route, kind, tmp_path):
    table = PLAIN.astype({"x": kind}).astype("category")
    model = fit_by(route, table, tmp_path, "y ~ x")
    assert estimates(model) == pytest.approx(LEVEL_FIT)
    assert model.labels == (0, 1)
    assert model.predict(PLAIN).equals(model.predict(table))


@pytest.mark.parametrize("stream", [None, False])
@pytest.mark.parametrize("kind", [int, str])
def test_unknown_categories_on_dask_are_categories(kind, stream, tmp_path):
    table = PLAIN.sort_values("x", ascending=False, ignore_index=True).astype({"x": kind})
    unknown = dd.from_pandas(table, npartitions=4).astype("category")
    for number, partition in enumerate(unknown.partitions):
        partition.compute().to_parquet(tmp_path / f"{number}.parquet")
    for source in (unknown, tmp_path):
        model = od.fit(source, "y ~ x", stream=stream)
        assert estimates(model) == pytest.approx(LEVEL_FIT)
        assert model.labels == (0, 1)


@every_route
def test_the_first_listed_category_is_the_reference(route, tmp_path):
    sizes = pd.Categorical.from_codes(CODES - 1, ["small", "medium", "large"])
    assert list(estimates(fit_by(route, PLAIN.assign(x=sizes), tmp_path, "y ~ x")))[1:] == [
        "x[medium]",
        "x[large]",
    ]


def test_categories_of_other_types_through_feather(tmp_path):
    table = pd.DataFrame({"x": pd.Categorical(CODES, [3, 1, 2]), "flag": pd.Categorical(CODES > 1)})
    table.to_feather(tmp_path / "table.feather")
    assert od.read(tmp_path / "table.feather").equals(od.read(table))


def test_a_dictionary_that_only_saves_space_orders_nothing():
    words = pa.array(np.array(["c", "b", "a"])[np.sort(CODES) - 1]).dictionary_encode()
    assert list(estimates(od.fit(pa.table({"y": EVENTS, "x": words}), "y ~ x")))[1:] == ["x[b]", "x[c]"]


def test_duckdb_types():
    query = "select y, ['s', 'm', 'l'][x]::enum('s', 'm', 'l') size, x::hugeint big from rows"
    table = od.read(duckdb.from_df(PLAIN).query("rows", query))
    assert table["size"].dtype == pl.Enum(["s", "m", "l"])
    assert table["big"].to_list() == CODES.tolist()


@every_route
@pytest.mark.parametrize("name", [None, "visit"])
def test_a_stored_index_is_no_predictor(route, name, tmp_path):
    table = PLAIN.set_index(pd.Index(RANDOM.permutation(300) % 7 + 10 * EVENTS, name=name))
    assert list(estimates(fit_by(route, table, tmp_path, "y ~ ."))) == ["Intercept", "x"]
    if name:
        assert "visit" in estimates(fit_by(route, table, tmp_path, "x ~ visit", ordered=True))


def test_a_stored_index_in_arrow_and_feather(tmp_path):
    table = pa.table(PLAIN.set_index(pd.Index(CODES[::-1], name="ward")))
    with pa.ipc.new_file(tmp_path / "table.arrow", table.schema) as file:
        file.write(table)
    for source in (table, tmp_path / "table.arrow"):
        assert list(estimates(od.fit(source, "y ~ ."))) == ["Intercept", "x"]


@pytest.mark.parametrize(
    "frequency", ["Y", "Y-JUN", "Q", "Q-FEB", "M", "2M", "W", "W-WED", "D", "h", "min", "s"]
)
def test_periods_are_their_starts(frequency, tmp_path):
    periods = [pd.Period(day, frequency) for day in (date(1955, 2, 3), date(1970, 1, 1), NOON)]
    table = pd.DataFrame({"x": pd.PeriodIndex([*periods, None], freq=frequency)})
    table.to_parquet(tmp_path / "table.parquet")
    table.to_feather(tmp_path / "table.feather")
    for source in (table, pa.table(table), tmp_path / "table.parquet", tmp_path / "table.feather"):
        assert od.read(source)["x"].to_list() == [*(period.start_time for period in periods), None]


@every_route
def test_periods_give_a_slope_for_each_day(route, tmp_path):
    months = pd.period_range("2020-01", periods=4, freq="M")[CODES]
    days = (months.to_timestamp() - pd.Timestamp(0)).days
    expected = estimates(od.fit(PLAIN.assign(x=days), "y ~ x"))["x"]
    assert estimates(fit_by(route, PLAIN.assign(x=months), tmp_path, "y ~ x"))["x"] == pytest.approx(expected)


def test_categories_that_name_the_folders_of_a_dask_frame(tmp_path):
    PLAIN.assign(noise=RANDOM.normal(size=300)).to_parquet(tmp_path, partition_cols=["x"])
    assert estimates(od.fit(dd.read_parquet(tmp_path), "y ~ x")) == pytest.approx(LEVEL_FIT)
    assert od.fit(dd.read_parquet(tmp_path), "x ~ noise").labels == (1, 2, 3)


@pytest.mark.parametrize("write", [pl.DataFrame.write_parquet, pl.DataFrame.write_ipc])
def test_categories_beside_a_type_that_only_polars_has(write, tmp_path):
    table = pl.DataFrame({"a": ["z", "b"], "b": [1, 2]}, schema={"a": pl.Categorical, "b": pl.Int128})
    write(table, tmp_path / "table")
    assert od.read(tmp_path / "table").rows() == table.rows()

"""New data scores the same however it is saved, and a bad row spoils only itself."""

from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy import sparse
from scipy.special import expit
from support.engines import flat
from support.models import EVERY_FIT, INCOME, awkward, fitted, table, training

import oddsmith as od


def assert_same_bits(found, expected):
    assert_frame_equal(found.drop("problem"), expected.drop("problem"), check_exact=True)


def written(folder, text, name="new.csv"):
    (folder / name).write_text(text, encoding="utf-8")
    return folder / name


def trained_on(folder, values, separator=",", formula="y ~ x"):
    """A model of one column, from a file that holds these values over and over."""
    random = np.random.default_rng(0)
    lines = [f'"{value}"{separator}{random.integers(2)}' for value in values * 15]
    return od.fit(written(folder, "\n".join([f"x{separator}y", *lines]), "training.csv"), formula)


def test_probabilities_follow_the_coefficients():
    model, rows = fitted("ridge"), table(50, seed=3)
    slopes = dict(model.coefficients().select("term", "estimate").rows())
    logits = [
        slopes["Intercept"]
        + slopes.get(f"site[{row['site']}]", 0)
        + sum(slopes[name] * row[name] for name in ("age", "dose", "count"))
        for row in rows.to_dicts()
    ]
    np.testing.assert_allclose(model.predict(rows)["probability"], expit(logits), rtol=1e-12)


@pytest.mark.parametrize("name", EVERY_FIT)
def test_a_row_gets_the_same_alone_or_in_any_batch(name):
    model, rows = fitted(name), awkward()
    together = model.predict(rows)
    assert_frame_equal(
        pl.concat(map(model.predict, rows[::4].iter_slices(1))), together[::4], check_exact=True
    )
    assert_same_bits(pl.concat(map(model.predict, rows[:5].to_dicts())), together[:5])
    assert together.filter(pl.col("probability").is_null() != pl.col("decision").is_null()).is_empty()
    assert together.filter(pl.col("probability").is_null())["problem"].null_count() == 0


@pytest.mark.parametrize("name", ["indicator", "costs", "group"])
def test_a_long_table_gets_the_same_as_a_short_one(name):
    model, rows = fitted(name), awkward()
    places = np.random.default_rng(0).integers(len(rows), size=140_000)
    assert_frame_equal(model.predict(rows[places]), model.predict(rows)[places], check_exact=True)


@pytest.mark.parametrize(("width", "labels"), [(1, 2), (3, 12), (33, 2), (33, 3), (9001, 2), (20_001, 3)])
def test_a_matrix_gets_the_same_bits_in_any_layout(width, labels):
    random = np.random.default_rng(width)
    matrix = random.normal(size=(60, width)).astype(np.float32)
    model = od.fit(matrix.astype(float), np.arange(60) % labels, penalty=od.Ridge(1))
    together = model.predict(matrix.astype(float))
    for held in (matrix, np.asfortranarray(matrix), matrix.repeat(2, axis=1)[:, ::2], matrix.tolist()):
        assert_same_bits(model.predict(held), together)
    assert_same_bits(pl.concat(model.predict(row) for row in matrix), together)
    compressed = sparse.csr_array(matrix)
    assert_same_bits(
        pl.concat(model.predict(compressed[[row]]) for row in range(60)), model.predict(compressed)
    )
    assert_frame_equal(model.predict(sparse.csc_matrix(matrix)), together, rel_tol=1e-10)


@pytest.mark.parametrize("name", ["everything", "indicator", "ordinal"])
def test_files_and_frames_score_the_same(name, tmp_path):
    model = fitted(name)
    rows = table(60, seed=4, holes=0.1).drop("pixel", "far").with_columns(pl.col("size").cast(pl.Float64))
    shuffled = rows.select(rows.columns[::-1]).rename({"age": " AGE "})
    shuffled.write_csv(tmp_path / "plain.csv")
    shouted = rows.with_columns(" " + pl.col("site").str.to_uppercase())
    text = shouted.write_csv(separator=";", decimal_comma=True, date_format="%d.%m.%Y", null_value="n/a")
    (tmp_path / "european.csv").write_bytes(text.encode("utf-16"))
    rows.write_parquet(tmp_path / "rows.parquet")
    rows.write_ndjson(tmp_path / "rows.jsonl")
    frames = rows.to_pandas(), rows.to_arrow(), rows.lazy(), rows.to_dicts(), rows.to_dict(as_series=False)
    for data in (*tmp_path.iterdir(), *frames, rows.cast({"site": pl.Categorical, "age": pl.String})):
        assert_same_bits(model.predict(data), model.predict(rows))
    assert_same_bits(model.predict(rows.to_pandas().iloc[7]), model.predict(rows)[7])


@pytest.mark.parametrize(
    ("values", "separator", "new", "meant"),
    [
        (["0,5", "1.200,5", "8.000,25"], ";", "x;id\n1,234;a", 1.234),
        (["0,5", "1.200,5", "8.000,25"], ";", "x;id\n1.234;a", 1234),
        (["0,5", "1.200,5", "8.000,25"], ";", 'x,id\n"1,234",a', 1.234),
        (["0,5", "2,25", "7,125"], ";", "x,id\n1.234,a", 1.234),
        (["0.5", "1,200.5", "8,000.25"], ",", "x;id\n1,234;a", 1234),
        (["0.5", "2.25", "7.125"], ",", "x;id\n1,234;a", 1.234),
        (["0.5", "2.25", "7.125"], ",", "x;id\n1.234;a", 1.234),
        (["500", "1200", "8000"], ",", "x\tid\n1,234\ta", 1234),
        (["$500", "$1,200", "$8,000.50"], ",", 'x,id\n"$1,234",a', 1234),
        (["$500", "$1,200", "$8,000.50"], ",", "x,id\nUSD 1234,a", 1234),
        (["$500", "$1,200", "$8,000.50"], ",", "x,id\n1234,a", 1234),
        (["5%", "12%", "30%"], ",", "x,id\n7 %,a", 7),
        (["5%", "0.12", "0.3"], ",", "x,id\n7%,a", 0.07),
        (["13/01/2024", "02/03/2024", "25/12/2024"], ",", "x,id\n01/02/2024,a", date(2024, 2, 1)),
        (["01/13/2024", "03/02/2024", "12/25/2024"], ",", "x,id\n01/02/2024,a", date(2024, 1, 2)),
        (
            ["01/13/2024", "03/02/2024", "12/25/2024"],
            ",",
            "x,id\n01/02/2024,a\n20/02/2024,b",
            date(2024, 1, 2),
        ),
    ],
)
def test_training_settles_what_a_new_file_leaves_open(values, separator, new, meant, tmp_path):
    trained_on(tmp_path, values, separator).save(tmp_path / "model.json")
    model = od.load(tmp_path / "model.json")
    found = model.predict(written(tmp_path, new))[0]
    assert found["probability"][0] is not None
    assert_same_bits(found, model.predict({"x": meant}))


@pytest.mark.parametrize(
    ("values", "new", "problem", "settling"),
    [
        (
            ["0.5", "1200", "8000"],
            "x;id\n1,234;a",
            'x is "1,234", which has two readings: give decimal=',
            {"decimal": ","},
        ),
        (
            ["2024-01-13", "2024-03-02", "2024-12-25"],
            "x,id\n01/02/2024,a",
            "two readings: give dates=",
            {"dates": "day-first"},
        ),
        (["$500", "$1,200", "$8,000.50"], "x,id\n€1234,a", 'x is "€1234", which is not a number in $', None),
        (["0.5", "2.25", "7.125"], 'x,id\n"1,234",a', "two readings: give decimal=", {"decimal": ","}),
        (["500", "1200", "8000"], "x;id\n1.234;a", "two readings: give decimal=", {"decimal": ","}),
        (["5%", "12%", "30%"], "x,id\n0.07,a", "may be a fraction or a percent", None),
        (["0.05", "0.12", "0.3"], "x,id\n7%,a", "is a percent, and training had none", None),
        (["18", "40", "75"], "x,id\nTRUE,a", 'x is "TRUE", which is not a number', None),
    ],
)
def test_what_nothing_settles_is_not_guessed(values, new, problem, settling, tmp_path):
    model, path = trained_on(tmp_path, values), written(tmp_path, new)
    probability, decision, found = model.predict(path).row(0)
    assert (probability, decision) == (None, None)
    assert problem in found
    assert settling is None or model.predict(path, **settling)["problem"][0] is None


def test_levels_that_were_written_as_amounts(tmp_path):
    model = trained_on(tmp_path, ["5%", "12%", "30%"], formula="y ~ C(x)")
    assert_frame_equal(model.predict({"x": ["12%", "30 %"]}), model.predict({"x": [12, 30.0]}))


@pytest.mark.parametrize(
    ("column", "value", "problem"),
    [
        ("age", None, "age is missing"),
        ("age", "forty", 'age is "forty", which is not a number'),
        ("age", float("inf"), "age is inf"),
        ("size", -2.0, "log(size) is undefined where size is -2"),
        ("size", 0.0, "log(size) is undefined where size is 0"),
        ("site", "Mars", 'site is "Mars", a level not seen in training'),
        ("site", "", "site is missing"),
        ("grade", 3, 'grade is "3", a level not seen in training'),
        ("seen", "2023-02-30", 'seen is "2023-02-30", which is not a date'),
        ("exposure", None, "exposure is missing"),
        ("age", 1e200, "too large to compute with; age is 1e+200, far outside"),
    ],
)
def test_a_bad_row_spoils_only_itself(column, value, problem):
    model, rows = fitted("everything"), table(3, seed=5).to_dicts()
    expected = model.predict(rows)
    rows[1][column] = value
    found = model.predict(rows)
    assert found.row(1)[:2] == (None, None)
    assert problem in found["problem"][1]
    assert_frame_equal(found[[0, 2]], expected[[0, 2]], check_exact=True)


def test_far_and_filled_values_are_scored_and_flagged():
    row = table(1, seed=6).to_dicts()[0]
    changes = [
        {"age": 400},
        {"seen": date(2023, 1, 1) - timedelta(9000)},
        {INCOME: None},
        {"age": None},
        {"age": 85},
    ]
    found = fitted("indicator").predict([row | change for change in changes])
    assert found["decision"].null_count() == 0
    assert found["problem"].to_list() == [
        "age is 400, far outside the training range of 18 to 79",
        f"seen is 1998-05-12, far outside the training range of 2023-01-01 to {training()['seen'].max()}",
        f"{INCOME} is missing, so its training mean was used",
        None,
        None,
    ]


def test_a_line_with_the_wrong_fields_is_not_scored(tmp_path):
    path = written(tmp_path, "age,site,dose\n40,north,2\n41,north,2,5\n42,south,3\n")
    found = fitted("logistic").predict(path)
    assert found["problem"].to_list() == [None, "line 3 has 4 fields where the header has 3", None]
    assert found["decision"].is_null().to_list() == [False, True, False]


@pytest.mark.parametrize("name", ["everything", "ordinal", "costs", "group", "review"])
def test_empty_tables(name, tmp_path):
    model, rows = fitted(name), table(2, seed=7)
    flat(rows).clear().write_csv(tmp_path / "empty.csv")
    for data in (rows.clear(), flat(rows).clear().to_pandas(), [], tmp_path / "empty.csv"):
        assert_frame_equal(model.predict(data), model.predict(rows).clear())


def test_groups_in_every_form(tmp_path):
    model, rows = fitted("group"), table(5, seed=8).select("pixel", "age", "far")
    expected = model.predict(rows)
    flat(rows).write_csv(tmp_path / "flat.csv")
    from_zero = flat(rows).rename({f"pixel_{place + 1}": f"pixel{place}" for place in range(6)})
    for data in (flat(rows), from_zero, tmp_path / "flat.csv", rows.to_dicts(), rows.to_pandas()):
        assert_frame_equal(model.predict(data), expected, check_exact=True)
    one = rows.row(0, named=True)
    for pixel in (one["pixel"], np.ravel(one["pixel"]), np.ravel(one["pixel"]).tolist()):
        assert_frame_equal(model.predict(one | {"pixel": pixel}), expected[0], check_exact=True)


def test_a_bad_member_is_named():
    model, rows = fitted("group"), table(4, seed=9).select("pixel", "age", "far")
    found = model.predict(flat(rows).with_columns(pixel_4=pl.Series(["7", "dark", None, "9000"])))
    assert found["problem"].to_list() == [
        None,
        'pixel_4 is "dark", which is not a number',
        "pixel_4 is missing",
        "pixel_4 is 9000, far outside the training range",
    ]
    assert found["decision"].is_null().to_list() == [False, True, True, False]
    short = rows.to_dicts()
    short[1]["far"], short[2]["far"] = [1e9], None
    found = model.predict(short)
    assert found["decision"].is_null().to_list() == [False, True, True, False]
    assert found["problem"][1] == "far is [1000000000.0], which is not 2 numbers"


@pytest.mark.parametrize("holder", [np.asarray, sparse.csr_array])
def test_bad_rows_of_a_matrix(holder):
    matrix = np.random.default_rng(1).random((100_003, 3))
    model = od.fit(holder(matrix[:200]), np.arange(200) % 2)
    matrix[5, 1], matrix[70_000, 2], matrix[100_002] = np.nan, 50, (9, 0, -np.inf)
    found = model.predict(holder(matrix)).with_row_index().drop_nulls("problem")
    assert found.select("index", pl.col("decision").is_null(), "problem").rows() == [
        (5, True, "x2 is missing"),
        (70_000, False, "x3 is 50, far outside the training range"),
        (100_002, True, "x3 is infinite"),
    ]
    assert model.predict(holder(matrix[:0])).is_empty()


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("logistic", {"agee": 1, "site": "north", "dose": 2}, 'Did you mean "agee"'),
        ("logistic", {"site": "north"}, "needs the columns age and dose"),
        ("logistic", np.ones((2, 3)), "matches columns by name"),
        ("logistic", 7, "isn't a table"),
        ("group", {"age": 1, "far": [1, 2]}, "No columns belong to the group pixel"),
        (
            "group",
            {"age": [1], "far": [[1, 2]], "pixel": [[1, 2, 3]]},
            "needs 6 numbers in each row of pixel",
        ),
    ],
)
def test_a_table_that_does_not_suit_is_refused(name, data, message):
    with pytest.raises(od.OddsmithError, match=message):
        fitted(name).predict(data)


@pytest.mark.parametrize(("no", "yes"), [(False, True), (3, 7), (-0.5, 0.5), ("no", "yes")])
def test_decisions_of_a_long_matrix_are_the_labels(no, yes):
    random = np.random.default_rng(0)
    matrix = random.normal(size=(300_000, 1))
    model = od.fit(matrix[:200], np.where(matrix[:200, 0] + random.normal(size=200) > 0, yes, no))
    found = model.predict(matrix)
    assert found.schema == model.predict(matrix[:5]).schema
    assert (found["decision"].to_numpy() == np.where(found["probability"] >= 0.5, yes, no)).all()


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("change", [0.0, 0.5, 1e3, np.nan, np.inf])
def test_a_short_array_gets_what_the_same_rows_get_as_a_list(classes, dtype, change):
    """The last column is the sum of two others, so a changed row is undetermined, far or incomplete."""
    random = np.random.default_rng(0)
    matrix = random.integers(-8, 9, size=(300, 3)) / 4
    matrix = np.column_stack([matrix, matrix[:, 0] + matrix[:, 1]])
    model = od.fit(matrix, random.integers(classes, size=300))
    new = np.asfortranarray(matrix[:5], dtype)
    new[0, 3] += change
    assert model.predict(new)["problem"].count() == (change != 0)
    assert_frame_equal(model.predict(new), model.predict(new.tolist()), check_exact=True)
    assert_frame_equal(model.predict(new[0]), model.predict(new.tolist())[:1], check_exact=True)
    assert_frame_equal(model.predict(new[:0]), model.predict(new)[:0])

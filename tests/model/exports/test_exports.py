"""Each export, run in its real engine, against `predict`."""

import json
import subprocess
from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest
from support import engines, tools
from support.engines import DATABASES, READ_TEXT, assert_same
from support.models import FITS, INCOME, awkward, fitted, table, training

import oddsmith as od
from oddsmith.api.model import fitted_of
from oddsmith.export.javascript import predict_function


def only(names):
    return pytest.mark.parametrize("run", names, indirect=True)


@pytest.mark.parametrize("name", FITS)
def test_same_probabilities_and_decisions(name, run):
    """The training rows hold the very row whose score set the threshold."""
    model, rows = fitted(name), pl.concat([awkward(), training()])
    expected = model.predict(rows)
    assert expected["decision"].n_unique() > 2
    assert_same(run(model, rows), expected)


@pytest.mark.parametrize("name", ["everything", "review"])
def test_those_rows_include_the_one_at_the_threshold(name):
    model = fitted(name)
    assert model.choice.threshold_logit in fitted_of(model).scored(training()).linear_predictors[0]


def test_onnx_refuses_a_model_without_inputs():
    with pytest.raises(od.DataError, match="reads no column"):
        od.fit(pl.DataFrame({"y": [0, 1, 1]}), "y ~ 1").export("onnx")


def test_ties_go_to_the_event_and_to_the_first_label(run):
    rows = pl.DataFrame({"x": [-1.0, 1.0] * 6, "two": [0, 0, 1, 1] * 3, "three": list("aabbcc") * 2})
    assert [row["decision"] for row in run(od.fit(rows, "two ~ x"), rows)] in ([1] * 12, ["1"] * 12)
    assert [row["decision"] for row in run(od.fit(rows, "three ~ x"), rows)] == ["a"] * 12


@only(READ_TEXT)
@pytest.mark.parametrize("name", ["everything", "indicator"])
def test_columns_held_as_text(name, run):
    sound = table(8, seed=3).drop("pixel", "far").cast(pl.String)
    troubles = {
        "age": [" 41 ", "4.1e1", "", "NA", "?", "forty", "41x", "1e999", "0x29", "true", "4_1"],
        "site": ["  north\t", " SOUTH ", "\xa0Zürich"],
        "grade": ["1", "2.50", "1e1", "one", "unknown", "true"],
        "smoker": ["TRUE", "yes", "0", "maybe"],
        "seen": ["2023-02-30", "2024-02-29", "2023-02-29", "soon", "", "now", "45000", " 2023-03-01 "],
        "stamp": [
            "2024-03-01T10:00:00Z",
            "2024-03-01 10:00:59.9999+02:00",
            "2024-03-01 10:30",
            "2024-03-01 25:00",
        ],
    }
    changed = [
        sound.head(1).with_columns(pl.lit(text).alias(name)) for name in troubles for text in troubles[name]
    ]
    rows = pl.concat([sound, *changed])
    assert_same(run(fitted(name), rows), fitted(name).predict(rows))


def test_moments_with_a_zone(run):
    rows = table(5, seed=4)
    zoned = rows.with_columns(
        pl.col("stamp").dt.replace_time_zone("UTC").dt.convert_time_zone("America/Lima")
    )
    assert_same(run(fitted("everything"), zoned), fitted("everything").predict(rows))


def test_awkward_names_stay_text(run):
    names = [
        "a\nb -- c",
        "x'); DROP TABLE data; --",
        '"""\\',
        "</script>\u2028!",
        "from",
        "日本",
        "source",
        "{0} %s :x",
    ]
    random = np.random.default_rng(5)
    levels = [*names[:4], "__proto__", "AA", "İı ΣΣ"]
    rows = pl.DataFrame({name: random.normal(size=300) for name in names}).with_columns(
        pl.Series("*/ level\r", random.choice(levels, 300)), pl.Series("label", random.choice(names[:4], 300))
    )
    model = od.fit(rows, "label ~ .")
    assert_same(run(model, rows), model.predict(rows))


def test_levels_that_differ_only_in_case(run):
    random = np.random.default_rng(6)
    rows = pl.DataFrame(
        {"gene": pl.Series(random.choice(["AA", "Aa", "aa"], 90)), "y": random.random(90) < 0.5}
    )
    model, new = od.fit(rows, "y"), pl.DataFrame({"gene": ["AA", "Aa", "aa", "aA"]})
    assert model.predict(new)["probability"].n_unique() == 4
    assert_same(run(model, new), model.predict(new))


def test_no_break_spaces_in_levels_are_spaces(run):
    random = np.random.default_rng(7)
    levels = ["New York", "10\u202f000 à 20\u202f000", "Île de Ré", "rent", None]
    rows = pl.DataFrame({"x": [levels[row % 5] for row in range(200)], "y": random.random(200) < 0.5})
    model = od.fit(rows, "y", missing="indicator")
    spelt = ["New\xa0York", "10 000 à 20 000", "Île de\u202fRé", "RENT", "not\xa0available", levels[1]]
    new = pl.DataFrame({"x": spelt})
    assert model.predict(new).equals(model.predict(pl.DataFrame({"x": [*levels, levels[1]]})))
    assert_same(run(model, new), model.predict(new))


def test_saved_levels_that_differ_only_in_a_no_break_space(run, tmp_path):
    rows = pl.DataFrame(
        {"x": ["old town"] * 10 + ["old_town"] * 10, "y": [1, 1, *[0] * 8, *[1] * 7, 0, 0, 0]}
    )
    od.fit(rows, "y").save(path := tmp_path / "model.json")
    saved = json.loads(path.read_text("utf-8").replace("old_town", "old\xa0town"))
    del saved["checksum"]
    path.write_text(json.dumps(saved))
    model, new = od.load(path), pl.DataFrame({"x": ["old town", "old\xa0town", "OLD TOWN", "Old\xa0Town"]})
    assert model.predict(new)["probability"].to_list() == pytest.approx([0.2, 0.7, 0.2, 0.7])
    assert_same(run(model, new), model.predict(new))


@pytest.fixture(scope="module")
def large():
    random = np.random.default_rng(7)
    rows = pl.DataFrame(
        {
            "pixel": random.integers(256, size=(5000, 28, 28), dtype=np.uint8),
            "town": [f"Town {number}" for number in range(5000)],
            "y": random.random(5000) < 0.5,
        }
    )
    new = rows.gather_every(500).with_columns(pl.col("town").replace("Town 0", "Atlantis"))
    return [
        od.fit(rows.head(300), "y ~ pixel", penalty=od.Ridge(50)),
        od.fit(rows, "y ~ town", penalty=od.Ridge(50)),
    ], new


@pytest.mark.slow
def test_784_pixels_and_5000_levels(large, run):
    models, rows = large
    for model, column in zip(models, rows.columns, strict=False):
        assert_same(run(model, rows.select(column)), model.predict(rows))


def test_many_labels(run):
    rows = pl.DataFrame(
        {"x": np.random.default_rng(11).normal(size=300), "y": [f"n{row % 100}" for row in range(300)]}
    )
    model = od.fit(rows, "y ~ x", penalty=od.Ridge(1))
    assert_same(run(model, rows.head(9)), model.predict(rows.head(9)))


def test_deep_formulas(run):
    rows = training().drop_nulls()
    nested = "abs(1 + " * 8 + "dose" + ")" * 8
    model = od.fit(rows, f"y ~ poly(age, 12) + sqrt({nested}) + I({' + '.join(['size'] * 300)})")
    assert_same(run(model, rows.head(20)), model.predict(rows.head(20)))


@only(DATABASES)
def test_sql_keeps_the_tables_columns_and_order(run):
    rows = table(30, seed=8).select("count", "site", "dose", "age", INCOME)
    found = run(fitted("ridge"), rows, table='my "odd" table')
    assert list(found[0]) == [*rows.columns, "probability", "decision"]
    assert [row[INCOME] for row in found] == rows[INCOME].to_list()


@only(DATABASES)
def test_sql_refuses_a_table_without_a_column(run):
    with pytest.raises(Exception, match="dose"):
        run(fitted("ridge"), table(3, seed=8).drop("dose"))


@only(["python", "javascript"])
def test_programs_say_why_and_take_flat_groups(run):
    rows = table(3, seed=9)
    assert_same(run(fitted("group"), engines.flat(rows)), fitted("group").predict(rows))
    assert run(fitted("guarantee"), rows.drop("age"))[0] == {
        "probability": None,
        "decision": None,
        "problem": "the row has no age",
    }
    problem = run(fitted("ridge"), rows.with_columns(site=pl.lit("Mars")))[0]["problem"]
    assert problem == 'site is "Mars", a level not seen in training'


def test_python_takes_its_own_types():
    model, rows, module = fitted("indicator"), awkward(), {}
    exec(model.export("python"), module)
    assert_same([module["predict"](row) for row in rows.to_dicts()], model.predict(rows))


def test_javascript_fits_in_a_script_element_and_takes_dates():
    model, row = fitted("guarantee"), {"age": 40, "site": "north", "dose": 2}
    assert "</" not in model.export("javascript")
    assert "<!" not in model.export("javascript")
    function = predict_function(fitted_of(model))
    call = f"({function})({{...{json.dumps(row)}, seen: new Date(19700 * 864e5)}}).probability"
    done = subprocess.run([tools.node(), "-p", call], capture_output=True, text=True, check=True)
    expected = model.predict({**row, "seen": datetime.fromtimestamp(19700 * 86400, UTC)})
    assert float(done.stdout) == pytest.approx(expected["probability"][0], abs=1e-12)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"to": "cobol"}, "sql, python, javascript or onnx"),
        ({"to": "sql", "dialect": "oracle"}, "sqlite, duckdb, postgresql, spark, bigquery or snowflake"),
        ({"to": "sql", "table": ""}, "Give its name"),
        ({"to": "python", "table": "data"}, "are for SQL"),
        ({"to": "sql", "tabel": "data"}, "no export option tabel"),
    ],
)
def test_mistakes_are_explained(options, message):
    with pytest.raises(od.OddsmithError, match=message):
        fitted("ridge").export(**options)


def test_sql_refuses_more_columns_than_the_engine_allows():
    random = np.random.default_rng(10)
    model = od.fit(random.normal(size=(20, 2100)), np.arange(20) % 2, penalty=od.Ridge(1))
    with pytest.raises(od.OddsmithError, match="2,102 columns"):
        model.export("sql")


def test_an_export_never_replaces_an_input(tmp_path):
    training().select("y", "age").write_csv(data := tmp_path / "data.csv")
    model = od.fit(data, "y")
    model.save(saved := tmp_path / "model.json")
    for source, path in ((model, data), (od.load(saved), saved)):
        with pytest.raises(od.OddsmithError, match="is an input"):
            source.export("python", path)

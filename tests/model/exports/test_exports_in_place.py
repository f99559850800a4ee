"""Exports where they are put to work: as views over users' tables, and as modules in their programs."""

import json
import sqlite3
import subprocess
from contextlib import closing

import numpy as np
import polars as pl
import pytest
from support import engines, tools
from support.models import fitted

import oddsmith as od

LEVELS = ["AA", "Aa", "aa"]
CASE_BLIND = {"sqlite": "NOCASE", "duckdb": "NOCASE", "postgresql": "pg_temp.blind"}
BLIND = "CREATE COLLATION pg_temp.blind (provider = icu, locale = 'und-u-ks-level2', deterministic = false)"


@pytest.fixture(params=engines.DATABASES)
def dialect(request):
    return request.param


@pytest.fixture
def view(dialect, request):
    """Runs some statements, makes a view of a model's export, and gives a dict for each of its rows."""

    def rows(model, *statements, **options):
        query = model.export("sql", dialect=dialect, **options)
        statements = [*statements, f"CREATE TEMPORARY VIEW scored AS {query}"]
        if dialect == "postgresql":
            return request.getfixturevalue("postgresql").rows(";\n".join(statements), "TABLE scored")
        import duckdb

        with closing(sqlite3.connect(":memory:") if dialect == "sqlite" else duckdb.connect()) as database:
            for statement in statements:
                database.execute(statement)
            return engines.fetched(database.execute("SELECT * FROM scored"))

    return rows


@pytest.fixture(scope="module")
def training():
    random = np.random.default_rng(0)
    x, gene = random.normal(size=600), random.integers(3, size=600)
    y = np.where(x + 1 - gene + random.logistic(size=600) > 0, "yes", "no")
    return pl.DataFrame({"x": x, "gene": pl.Series(np.array(LEVELS)[gene], dtype=pl.Enum(LEVELS)), "y": y})


def table(columns, *rows):
    return f"CREATE TEMPORARY TABLE data ({columns})", f"INSERT INTO data VALUES ({'), ('.join(rows)})"


def suffixed(name, dialect):
    return name + (":1" if dialect == "sqlite" else "_1")


def test_a_table_that_was_scored_before(training, view, dialect, request):
    model = od.fit(training, "y ~ x")
    old = table("id INT, decision INT, x REAL, probability REAL", "7, 0, 3, 0.25")
    kept = view(model, *old, columns=["id", "decision"])
    engines.assert_same(kept, model.predict({"x": 3}))
    assert list(kept[0].items())[:2] == [("id", 7), ("decision_1", 0)]
    assert len(kept[0]) == 4
    if dialect == "postgresql":
        with pytest.raises(AssertionError, match=r'"probability" is ambiguous\n.*export with columns'):
            request.getfixturevalue("postgresql").rows(";".join(old), model.export("sql", dialect=dialect))
        return
    found = view(model, *old)
    engines.assert_same(found, model.predict({"x": 3}))
    names = ["id", suffixed("decision", dialect), "x", suffixed("probability", dialect)]
    assert list(found[0].items())[:4] == list(zip(names, [7, 0, 3, 0.25], strict=True))


def test_an_outcome_and_a_predictor_named_like_the_results(training, view, dialect):
    model = od.fit(training.rename({"y": "decision", "x": "probability"}), "decision ~ probability")
    expected = model.predict({"probability": [3, -3, None]})
    found = view(model, *table("probability REAL, decision INT", "3, 5", "-3, NULL", "NULL, 6"))
    engines.assert_same(found, expected)
    assert [row[suffixed("decision", dialect)] for row in found] == [5, None, 6]
    assert [row[suffixed("probability", dialect)] for row in found] == [3, -3, None]
    engines.assert_same(view(model, *table("probability REAL", "3", "-3", "NULL")), expected)


def test_levels_ignore_the_columns_collation(training, view, dialect):
    model = od.fit(training, "y ~ gene + x", missing="indicator")
    genes, blind = [*LEVELS, "aA"], f"TEXT COLLATE {CASE_BLIND[dialect]}"
    rows = table(f"gene {blind}, x {blind}", *(f"'{gene}', '0.5'" for gene in genes))
    found = view(model, *[BLIND] * (dialect == "postgresql"), *rows)
    engines.assert_same(found, model.predict({"gene": genes, "x": [0.5] * 4}))
    assert len({row["probability"] for row in found}) == 4


@pytest.mark.parametrize("dialect", ["duckdb"])
def test_levels_ignore_the_default_collation(training, view):
    model = od.fit(
        training.with_columns(pl.col("gene").cast(str).replace({"AA": "é", "Aa": "e"})), "y ~ gene"
    )
    rows = table("gene TEXT", "'é'", "'e'", "'E'", "'è'", "'áa'")
    found = view(model, "SET default_collation = 'nocase.noaccent'", *rows)
    engines.assert_same(found, model.predict({"gene": ["é", "e", "E", "è", "áa"]}))


CALL = 'console.log(predict({ gene: "Aa", x: 1 }).probability)'
SCRIPT = 'require("vm").runInThisContext(require("fs").readFileSync("FILE", "utf8"))'


@pytest.mark.parametrize(
    ("name", "package", "loading"),
    [
        ("model.js", "commonjs", 'const { predict } = require("./FILE")'),
        ("model.js", "commonjs", SCRIPT),
        ("model.js", "module", 'import { predict } from "./FILE"'),
        ("model.mjs", "module", 'import { predict } from "./FILE"'),
        ("model.cjs", "module", 'import { predict } from "./FILE"'),
        ("model.cjs", "commonjs", 'const { predict } = require("./FILE")'),
    ],
)
def test_javascript_loads_every_way(training, name, package, loading, tmp_path):
    model = od.fit(training, "y ~ gene + x")
    model.export("javascript", tmp_path / name)
    (tmp_path / "package.json").write_text(json.dumps({"type": package}))
    (tmp_path / "use.js").write_text(f"{loading.replace('FILE', name)};\n{CALL}")
    done = subprocess.run([tools.node(), "use.js"], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert float(done.stdout) == pytest.approx(
        model.predict({"gene": "Aa", "x": 1})["probability"][0], abs=1e-12
    )


@pytest.mark.parametrize(
    ("target", "name"), [("sql", "m.sql"), ("python", "m.py"), ("javascript", "m.mjs"), ("onnx", "m.onnx")]
)
def test_an_export_replaces_the_last_one_however_long_its_heading(target, name, tmp_path):
    path = tmp_path / name
    fitted("everything").export(target, path)
    before = path.read_bytes()
    fitted("ridge").export(target, path)
    assert path.read_bytes() != before

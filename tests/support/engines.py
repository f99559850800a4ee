"""Runs an exported model in its real engine. A runner takes a frame, and gives a dict for each row."""

import json
import math
import os
import pwd
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing, contextmanager
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import polars as pl
from support import tools

from oddsmith.columns.levels import value_name

DATABASES = ["sqlite", "duckdb", "postgresql"]
# These have no engine to run here, so sqlglot parses their queries and translates them for DuckDB.
TRANSLATED = ["bigquery", "snowflake"]
# Spark needs Java, and all three are slow. So only `make test-warehouses` puts every export's test to them.
WAREHOUSES = [*TRANSLATED, "spark"] if os.environ.get("ODDSMITH_WAREHOUSES") else []
READ_TEXT = [*DATABASES, *WAREHOUSES, "python", "javascript"]


def assert_same(found, expected):
    """SQLite has 1 and 0 for true and false, and ONNX has text for every label."""
    assert len(found) == len(expected)
    reasons = [name for name in expected.columns if name.startswith("reason_")]
    for name in reasons:
        assert [row[name] for row in found] == expected[name].to_list(), name
    for name in expected.drop("decision", "problem", "new_group", *reasons, strict=False).columns:
        values = np.array([row[name] for row in found], dtype=float)
        assert [row[name] is None for row in found] == expected[name].is_null().to_list(), name
        np.testing.assert_allclose(values, expected[name].to_numpy(), rtol=0, atol=1e-9, err_msg=name)
    for place, (row, decision) in enumerate(zip(found, expected["decision"], strict=True)):
        assert row["decision"] in (decision, None if decision is None else value_name(decision)), place


def quoted(name):
    return '"' + name.replace('"', '""') + '"'


def flat(frame):
    """Groups as the flat columns that a database would hold."""
    columns = []
    for series in frame.get_columns():
        if isinstance(series.dtype, pl.Array):
            members = series.to_numpy().reshape(len(series), -1).T
            columns += [pl.Series(f"{series.name}_{place}", each) for place, each in enumerate(members, 1)]
        else:
            columns.append(series)
    return pl.DataFrame(columns)


def dates_as_text(frame):
    """For an engine without such types. A duration becomes days."""
    frame = frame.with_columns(pl.selectors.duration().dt.total_microseconds() / 864e8)
    return frame.with_columns(series.cast(pl.String) for series in frame if series.dtype.is_temporal())


def fetched(cursor):
    names = [column[0] for column in cursor.description]
    return [dict(zip(names, row, strict=True)) for row in cursor.fetchall()]


def run_sqlite(model, frame, table="data", **options):
    frame = dates_as_text(flat(frame))
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute(f"CREATE TABLE {quoted(table)} ({', '.join(map(quoted, frame.columns))})")
        database.executemany(
            f"INSERT INTO {quoted(table)} VALUES ({', '.join('?' * frame.width)})", frame.rows()
        )
        return fetched(database.execute(model.export("sql", dialect="sqlite", table=table, **options)))


def run_duckdb(model, frame, table="data", **options):
    return _in_duckdb(
        model.export("sql", dialect="duckdb", table=table, **options), frame, table, "Asia/Tokyo"
    )


def run_translated(dialect, model, frame, table="data", **options):
    import sqlglot

    query = model.export("sql", dialect=dialect, table=table, **options)
    (translation,) = sqlglot.transpile(
        query, dialect, "duckdb", unsupported_level=sqlglot.ErrorLevel.RAISE, comments=False
    )
    # Neither has floats of 32 bits.
    return _in_duckdb(translation, _for_warehouse(frame).cast({pl.Float32: pl.Float64}), table, "UTC")


def run_bigquery(model, frame, **options):
    return run_translated("bigquery", model, frame, **options)


def run_snowflake(model, frame, **options):
    return run_translated("snowflake", model, frame, **options)


def _for_warehouse(frame):
    """There a duration is a number of days."""
    return flat(frame).with_columns(pl.selectors.duration().dt.total_microseconds() / 864e8)


@contextmanager
def spark_session():
    """Spark in this machine's own memory, with no web page. It has `run` and `session`."""
    from pyspark.sql import SparkSession

    def run(model, frame, table="data", **options):
        """By way of Parquet, which keeps every type."""
        path = Path(tempfile.mkdtemp(dir=folder)) / "rows.parquet"
        _for_warehouse(frame).write_parquet(path)
        session.read.parquet(str(path)).createOrReplaceTempView("`" + table.replace("`", "``") + "`")
        query = model.export("sql", dialect="spark", table=table, **options)
        return session.sql(query).toArrow().to_pylist()

    with tempfile.TemporaryDirectory() as folder:
        settings = {
            "spark.master": "local[1]",
            "spark.driver.host": "127.0.0.1",
            "spark.driver.bindAddress": "127.0.0.1",
            "spark.ui.enabled": "false",
            "spark.sql.warehouse.dir": folder,
            "spark.sql.session.timeZone": "Asia/Tokyo",
        }
        with SparkSession.builder.config(map=settings).getOrCreate() as session:
            yield SimpleNamespace(run=run, session=session)


def _in_duckdb(query, frame, table, zone):
    import duckdb

    with duckdb.connect(config={"threads": 1, "autoinstall_known_extensions": False}) as database:
        database.execute(f"SET TimeZone = '{zone}'")
        database.register("given", flat(frame).to_arrow())
        database.execute(f"CREATE TABLE {quoted(table)} AS SELECT * FROM given")
        return database.sql(query).to_arrow_table().to_pylist()


@contextmanager
def postgresql_server():
    """A throwaway server that listens only on a socket in its own folder. It has `run` and `rows`."""
    programs = Path(tools.postgresql()).resolve().parent
    folder = Path(tempfile.mkdtemp(prefix="oddsmith-pg-"))
    owner = {}
    if os.geteuid() == 0:  # PostgreSQL refuses to run as root.
        nobody = pwd.getpwnam("nobody")
        os.chown(folder, nobody.pw_uid, nobody.pw_gid)
        owner = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}

    def call(program, *arguments, script=None):
        # A bare environment, so that no PG* variable can point the client at another server.
        settings = {"cwd": folder, "env": {"PGCLIENTENCODING": "UTF8"}, "timeout": 120, **owner}
        done = subprocess.run([programs / program, *arguments], input=script, capture_output=True, **settings)
        assert done.returncode == 0, done.stderr.decode()[:2000]
        return done.stdout.decode()

    def rows(statements, query):
        script = f"{statements}\n;SELECT json_agg(found) FROM (\n{query}) AS found;"
        options = ["-XqAt", "-v", "ON_ERROR_STOP=1", "-h", folder, "-p", "5432", "-U", "tester", "postgres"]
        return json.loads(call("psql", *options, script=script.encode()))

    def run(model, frame, table="data", **options):
        """A table needn't keep its rows in the order of their arrival."""
        frame = flat(frame).with_row_index("arrival")
        columns = ", ".join(f"{quoted(name)} {_postgresql_type(kind)}" for name, kind in frame.schema.items())
        frame = frame.with_columns(pl.selectors.duration().dt.total_microseconds().cast(pl.String) + " us")
        query = model.export("sql", dialect="postgresql", table=table, **options)
        script = (
            f"CREATE TEMPORARY TABLE {quoted(table)} ({columns});\nCOPY {quoted(table)} FROM STDIN CSV;\n"
            f"{frame.write_csv(include_header=False)}\\."
        )
        return sorted(rows(script, query), key=lambda row: row.pop("arrival"))

    options = (
        f"-k {folder} -p 5432 -c listen_addresses= -c fsync=off -c timezone=Asia/Tokyo -c datestyle=German"
    )
    try:
        call("initdb", "-D", "data", "-U", "tester", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync")
        call("pg_ctl", "start", "-D", "data", "-w", "-l", "log", "-o", options)
        try:
            yield SimpleNamespace(run=run, rows=rows)
        finally:
            call("pg_ctl", "stop", "-D", "data", "-m", "immediate")
    finally:
        shutil.rmtree(folder)


def _postgresql_type(kind):
    if kind == pl.Datetime:
        return "TIMESTAMPTZ" if kind.time_zone else "TIMESTAMP"
    names = {pl.Float64: "FLOAT8", pl.Float32: "REAL", pl.Boolean: "BOOLEAN", pl.Date: "DATE"}
    names[pl.Duration] = "INTERVAL"
    return "BIGINT" if kind.is_integer() else names.get(kind.base_type(), "TEXT")


def _rows_as_json(frame):
    return json.dumps(dates_as_text(frame).to_dicts())


def _run_program(command, text):
    done = subprocess.run(command, input=text.encode(), capture_output=True, timeout=120)
    assert done.returncode == 0, done.stderr.decode()[:2000]
    return json.loads(done.stdout)


def run_python(model, frame, **options):
    """In an interpreter that can see no installed package."""
    with tempfile.TemporaryDirectory() as folder:
        model.export("python", Path(folder) / "model.py", **options)
        script = (
            "import json, sys; sys.path.insert(0, sys.argv[1]); from model import predict; "
            "print(json.dumps([predict(row) for row in json.load(sys.stdin)]))"
        )
        return _run_program([sys.executable, "-ISB", "-c", script, folder], _rows_as_json(frame))


def run_javascript(model, frame, **options):
    with tempfile.TemporaryDirectory() as folder:
        model.export("javascript", path := Path(folder) / "model.js", **options)
        predict = f"require({json.dumps(str(path))}).predict"
        script = f"console.log(JSON.stringify({_rows_as_json(frame)}.map({predict})))"
        return _run_program([tools.node(), "-"], script)


def run_onnx(model, frame):
    import onnx
    import onnxruntime

    graph = model.export("onnx")
    onnx.checker.check_model(graph, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(graph.SerializeToString(), options, ["CPUExecutionProvider"])
    feed = {
        each.name: _tensor(frame[each.name.removesuffix("_input")], each) for each in session.get_inputs()
    }
    names = [each.name for each in session.get_outputs()]
    rows = zip(*(column.tolist() for column in session.run(None, feed)), strict=True)
    return [dict(zip(names, map(_null_for_nothing, row), strict=True)) for row in rows]


def _null_for_nothing(value):
    return None if value == "" or (isinstance(value, float) and math.isnan(value)) else value


def _tensor(series, wanted):
    if wanted.type == "tensor(string)":
        return np.array(["" if value is None else value_name(value) for value in series], dtype=object)
    if series.dtype == pl.Duration:
        return series.dt.total_microseconds().to_numpy() / 864e8
    if series.dtype.is_temporal():
        return series.dt.epoch("us").to_numpy() / 864e8
    if isinstance(series.dtype, pl.Array):
        return series.to_numpy().reshape(len(series), -1).astype(float)
    return series.cast(pl.Float64).to_numpy()

"""`export`: checks what was asked for, and hands the scoring graph to that target's writer."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any, TypeGuard

from oddsmith.base.errors import DataError
from oddsmith.base.output import EXPORTS, PathLike, writing
from oddsmith.base.words import listed, option
from oddsmith.export import javascript, onnx, python
from oddsmith.export.scoring import scoring_graph
from oddsmith.export.sql.bigquery import BigQuery
from oddsmith.export.sql.duckdb import DuckDb
from oddsmith.export.sql.postgresql import PostgreSql
from oddsmith.export.sql.select import SourceTable, SqlPrinter
from oddsmith.export.sql.snowflake import Snowflake
from oddsmith.export.sql.spark import Spark
from oddsmith.export.sql.sqlite import Sqlite
from oddsmith.formula.expand import sources_of
from oddsmith.model.fitted import FittedModel

TARGETS = ("sql", "python", "javascript", "onnx")
DIALECTS: dict[str, type[SqlPrinter]] = {
    "sqlite": Sqlite,
    "duckdb": DuckDb,
    "postgresql": PostgreSql,
    "spark": Spark,
    "bigquery": BigQuery,
    "snowflake": Snowflake,
}
_ALIASES = {
    "js": "javascript",
    "py": "python",
    "postgres": "postgresql",
    "sqlite3": "sqlite",
    "databricks": "spark",
}


def export(
    model: FittedModel,
    to: str,
    path: PathLike | None = None,
    *,
    dialect: str | None = None,
    table: str | Sequence[str] | None = None,
    columns: str | Sequence[str] | None = None,
    reasons: int | None = None,
    **unknown: Any,
) -> Any:
    """The text, or for ONNX a ModelProto.

    SQL takes a `dialect`, a `table` or "schema.table", and the `columns` to keep beside the results.
    All but ONNX take a number of `reasons`.
    """
    target = _one_of(TARGETS, "to", to)
    if unknown:
        raise DataError(
            f"There is no export option {listed(sorted(unknown))}. "
            "There are reasons, and for SQL dialect, table and columns."
        )
    if target != "sql" and any(given is not None for given in (dialect, table, columns)):
        raise DataError(
            f"The options dialect, table and columns are for SQL, not {target}. "
            f"Leave them out, or give {option('to', 'sql')}."
        )

    if target == "onnx" and reasons:
        raise DataError(
            "An ONNX export gives no reasons. Leave them out, or export to sql, python or javascript."
        )

    result: Any
    if target == "sql":
        result = _sql(model, dialect, table, columns, reasons)
    elif target == "python":
        result = python.write(scoring_graph(model, reasons=reasons))
    elif target == "javascript":
        result = javascript.write(
            scoring_graph(model, reasons=reasons), suffix=Path(path or "").suffix.lower()
        )
    else:
        result = onnx.write(scoring_graph(model))

    if path is not None:
        with writing(path, model.inputs, EXPORTS[target]) as scratch:
            scratch.write_bytes(result.encode() if isinstance(result, str) else result.SerializeToString())
    return result


def _sql(model: FittedModel, dialect: object, table: object, columns: object, reasons: int | None) -> str:
    printer = DIALECTS[_one_of(DIALECTS, "dialect", "sqlite" if dialect is None else dialect)]
    setup = model.setup
    roles = (*sources_of(setup.response), setup.weights, setup.subject, setup.time)
    source = SourceTable(
        name=_table_name("data" if table is None else table),
        keep=_column_names(columns),
        likely={name for name in roles if name},
    )
    return printer(scoring_graph(model, flat=True, reasons=reasons), source).query()


def _one_of(names: Collection[str], argument: str, given: object) -> str:
    name = str(given).strip().lower()
    name = _ALIASES.get(name, name)
    if name not in names:
        raise DataError(
            f"Can't export with {option(argument, given):.80}. Use {listed(list(names), joiner='or')}."
        )
    return name


def _are_names(names: object) -> TypeGuard[Sequence[str]]:
    return isinstance(names, list | tuple) and all(isinstance(name, str) and name for name in names)


def _column_names(columns: object) -> Sequence[str] | None:
    names = [columns] if isinstance(columns, str) else columns
    if names is None:
        return None
    if not _are_names(names):
        raise DataError(
            f"The columns to keep are {columns!r:.60}. List their names, as in {option('columns', 'id')}."
        )
    return list(dict.fromkeys(names))


def _table_name(table: object) -> Sequence[str]:
    parts = table.split(".") if isinstance(table, str) else table
    if not _are_names(parts) or not parts:
        raise DataError(
            f"The table is {table!r:.60}. Give its name, as in {option('table', 'sales.customers')}."
        )
    return parts

"""`export`: checks what was asked for, and hands the scoring formula to that target's writer."""

from collections.abc import Collection, Sequence
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from oddsmith.base.errors import DataError
from oddsmith.base.file_kinds import EXPORTS
from oddsmith.base.output import PathLike, writing
from oddsmith.base.words import listed, option
from oddsmith.export import javascript
from oddsmith.export.formula import describe
from oddsmith.export.sql.dialects import DIALECTS
from oddsmith.export.sql.select import SourceTable
from oddsmith.formula.expand import sources_of

if TYPE_CHECKING:
    from oddsmith.model.fitted import FittedModel

TARGETS = ("sql", "python", "javascript", "onnx")
_ALIASES = {"js": "javascript", "py": "python", "postgres": "postgresql", "sqlite3": "sqlite"}


def export(
    model: "FittedModel",
    to: str,
    path: PathLike | None = None,
    *,
    dialect: str | None = None,
    table: str | Sequence[str] | None = None,
    columns: str | Sequence[str] | None = None,
    **unknown: Any,
) -> Any:
    """The text, or for ONNX a ModelProto.

    SQL takes a `dialect`, a `table` or "schema.table", and the `columns` to keep beside the results.
    """
    target = _one_of(TARGETS, "to", to)
    if unknown:
        raise DataError(
            f"There is no export option {listed(sorted(unknown))}. SQL takes dialect, table and columns."
        )
    if target == "sql":
        printer = DIALECTS[_one_of(DIALECTS, "dialect", "sqlite" if dialect is None else dialect)]
        setup = model.setup
        likely = filter(None, (*sources_of(setup.response), setup.weights, setup.subject, setup.time))
        source = SourceTable(
            _table_name("data" if table is None else table), _column_names(columns), set(likely)
        )
        result: Any = printer(describe(model, flat=True), source).query()
    elif any(given is not None for given in (dialect, table, columns)):
        raise DataError(
            f"The options dialect, table and columns are for SQL, not {target}. "
            f"Leave them out, or give {option('to', 'sql')}."
        )
    elif target == "javascript":
        result = javascript.write(describe(model), "" if path is None else Path(path).suffix.lower())
    else:
        result = import_module(f"oddsmith.export.{target}").write(describe(model))
    if path is not None:
        with writing(path, model.inputs, EXPORTS[target]) as scratch:
            scratch.write_bytes(result.encode() if isinstance(result, str) else result.SerializeToString())
    return result


def _one_of(names: Collection[str], argument: str, given: object) -> str:
    name = str(given).strip().lower()
    if (name := _ALIASES.get(name, name)) not in names:
        raise DataError(
            f"Can't export with {option(argument, given):.80}. Use {listed(list(names), joiner='or')}."
        )
    return name


def _column_names(columns: object) -> Sequence[str] | None:
    names = [columns] if isinstance(columns, str) else columns
    if names is None:
        return None
    if not (isinstance(names, list | tuple) and all(isinstance(name, str) and name for name in names)):
        raise DataError(
            f"The columns to keep are {columns!r:.60}. List their names, as in {option('columns', 'id')}."
        )
    return list(dict.fromkeys(names))


def _table_name(table: object) -> Sequence[str]:
    parts = table.split(".") if isinstance(table, str) else table
    if not (
        isinstance(parts, list | tuple) and parts and all(isinstance(part, str) and part for part in parts)
    ):
        raise DataError(
            f"The table is {table!r:.60}. Give its name, as in {option('table', 'sales.customers')}."
        )
    return parts

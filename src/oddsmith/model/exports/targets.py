"""`export`: checks what was asked for, and hands the scoring formula to that target's writer."""

from collections.abc import Collection, Sequence
from importlib import import_module
from typing import TYPE_CHECKING, Any

from oddsmith.base.errors import DataError
from oddsmith.base.file_kinds import EXPORTS
from oddsmith.base.output import PathLike, writing
from oddsmith.base.words import listed, option
from oddsmith.model.exports.dialects import DIALECTS
from oddsmith.model.exports.formula import describe

if TYPE_CHECKING:
    from oddsmith.model.model import Model

TARGETS = ("sql", "python", "javascript", "onnx")
_ALIASES = {"js": "javascript", "py": "python", "postgres": "postgresql", "sqlite3": "sqlite"}


def export(
    model: "Model",
    to: str,
    path: PathLike | None = None,
    *,
    dialect: str | None = None,
    table: str | Sequence[str] | None = None,
    **unknown: Any,
) -> Any:
    """The text, or for ONNX a ModelProto. SQL takes a `dialect`, and a `table` or "schema.table"."""
    target = _one_of(TARGETS, "to", to)
    if unknown:
        raise DataError(f"There is no export option {listed(sorted(unknown))}. SQL takes dialect and table.")
    if target == "sql":
        printer = DIALECTS[_one_of(DIALECTS, "dialect", "sqlite" if dialect is None else dialect)]
        result = printer(describe(model, flat=True)).query(_table_name("data" if table is None else table))
    elif dialect is not None or table is not None:
        raise DataError(
            f"A dialect and a table are for SQL, not {target}. Leave them out, or give {option('to', 'sql')}."
        )
    else:
        result = import_module(f"oddsmith.model.exports.{target}").write(describe(model))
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


def _table_name(table: object) -> Sequence[str]:
    parts = table.split(".") if isinstance(table, str) else table
    if not (
        isinstance(parts, list | tuple) and parts and all(isinstance(part, str) and part for part in parts)
    ):
        raise DataError(
            f"The table is {table!r:.60}. Give its name, as in {option('table', 'sales.customers')}."
        )
    return parts

"""What every dialect but SQLite's has: a NaN, arrays, and regular expressions."""

from collections.abc import Sequence
from functools import partial
from typing import Any, ClassVar

from oddsmith.base.graph import Node
from oddsmith.export.printer import Code, Writer, bracketed, joined, packed
from oddsmith.export.sql.select import SqlPrinter

LONGEST_CASE = 100
# These go into templates, where `{0}` is the argument, so their braces are doubled.
ZONED = "'.*:[0-9.]+ ?(Z|[+-][0-9:]+)'"
_DAY = (
    "([0-9]{{4}}-((0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)"
    "|([0-9][0-9](0[48]|[2468][048]|[13579][26])|([02468][048]|[13579][26])00)-02-29)"
)
_CLOCK = "[T ]([01][0-9]|2[0-3]):[0-5][0-9](:[0-5][0-9]([.][0-9]{{1,9}})?)?"
_ZONE = " ?(Z|[+-](0[0-9]|1[0-5])(:?[0-5][0-9])?)"
ISO_8601 = f"'^{_DAY}({_CLOCK}({_ZONE})?)?$'"


class NanPrinter(SqlPrinter):
    """These engines have a NaN, which most take to be equal to itself and above every number."""

    without_nan: ClassVar[str] = "nullif({0.text}, 'NaN')"

    def writers(self) -> dict[str, Writer]:
        """No comparison may hold for a NaN."""
        writers = super().writers()
        comparing = ("<", "<=", ">", ">=", "==", "steps", "interpolate")
        return writers | {
            name: partial(self._without_nan, writers.get(name, self._write_plainly)) for name in comparing
        }

    def _without_nan(self, write: Writer, node: Node, *sides: Code) -> Code:
        sound = [
            self.fill(self.without_nan, code) if _may_be_nan(each) else code
            for each, code in zip(node.arguments, sides, strict=True)
        ]
        return write(node, *sound)


class ArrayPrinter(NanPrinter):
    """DuckDB and PostgreSQL spell arrays and infinity alike."""

    infinity = "'Infinity'::FLOAT8"

    def lookup(self, key: Code, entries: dict[Any, Any], remarks: Sequence[str] = ()) -> Code:
        """A long CASE is slow to plan and to run, and an array isn't."""
        if len(entries) <= LONGEST_CASE:
            return super().lookup(key, entries, remarks)
        place = f"CAST({key.text} AS INTEGER) + 1"
        if not isinstance(next(iter(entries)), int):
            place = f"array_position({self.array(list(entries))}, {self.comparable(key, entries)})"
        return joined(f"({self.array(list(entries.values()))})[{place}]", [key])

    def array(self, items: Sequence[Any]) -> str:
        """Numbers are cast, or they would be decimals."""
        array = f"ARRAY{bracketed(packed(map(self.literal, items)), '[]')}"
        return f"CAST({array} AS FLOAT8[])" if isinstance(items[0], float) else array


def with_exponent(value: float) -> str:
    """A finite number that can't be taken for a decimal."""
    text = repr(value)
    return text if "e" in text else f"{text.removesuffix('.0')}e0"


def _may_be_nan(node: Node) -> bool:
    """Only arithmetic gives a NaN: columns are read without it."""
    return node.operation in ("+", "-", "*", "/", "^", "abs", "exp", "sqrt", "log", "log1p", "log2", "log10")

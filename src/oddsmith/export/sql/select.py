"""A model as one SELECT. Every operation is guarded, so a bad row gets nulls and stops nothing."""

import math
from abc import abstractmethod
from collections.abc import Collection, Sequence
from itertools import groupby, pairwise
from typing import Any, ClassVar

from msgspec import Struct

from oddsmith.base.arrays import slices
from oddsmith.base.errors import DataError, LimitError
from oddsmith.base.graph import INPUTS, Constants, Grid, Node, Pieces, Ranking, ScoringGraph
from oddsmith.export.printer import Code, Statement, Writer, bracketed, comment, indented, joined, remark
from oddsmith.export.sql.dates import SqlDateReader
from oddsmith.export.sql.reading import branching

SOURCE = "source"
_LONGEST_LINE = 80
_MOST_STEPS_IN_TURN = 100


def quoted(text: str, mark: str = '"') -> str:
    """A name or a text in quotes. Line ends inside it are held as nulls until the query is laid out."""
    if "\0" in text:
        raise DataError(f"SQL can't hold the null character in {text!r:.60}. Rename it, and fit again.")
    return mark + text.replace(mark, mark * 2).replace("\n", "\0") + mark


def renamed(name: str) -> str:
    """What a column of the table is called when a result has its name."""
    return f"{name}_1"


def _neighbours(place: str) -> list[tuple[str, str]]:
    """The whole places on either side of one that may be a fraction, each with its weight."""
    return [
        (f"floor({place})", f"(1 - {place} + floor({place}))"),
        (f"ceil({place})", f"({place} - floor({place}))"),
    ]


class SourceTable(Struct, frozen=True):
    """The table to score. `keep` lists the columns to pass on, or is None for all.

    `likely` names the columns that the model knows of but doesn't read, such as its outcome.
    """

    name: Sequence[str]
    keep: Sequence[str] | None = None
    likely: Collection[str] = ()


class SqlPrinter(SqlDateReader):
    """Writes the query. A dialect's `templates` read columns, and its `select` chains the steps.

    The results always have their own names. A column of the table that has one of them gives way.

    Attributes:
        title: The engine's name, for the heading and for errors.
        most_columns: How many columns the engine allows in one SELECT.
        infinity: How it spells infinity.
        advice: A further sentence for the heading.
    """

    title: ClassVar[str]
    most_columns: ClassVar[int]
    infinity: ClassVar[str]
    advice: ClassVar[str] = ""
    prefix = "__"
    symbols: ClassVar = {"and": "AND", "or": "OR", "==": "="}
    templates: ClassVar = {
        "abs": "abs({0.text})",
        "exp": "exp({0.text})",
        "floor": "floor({0.text})",
        "entry": "{0}[CAST({1.text} AS INTEGER) + 1]",
        "sqrt": "CASE WHEN {0} >= 0 THEN sqrt({0}) END",
        "^": "power({0.text}, {1.text})",
        "sigmoid": "(1 / (1 + exp(0 - {0})))",
        "null": "({0} IS NULL)",
        "log2": "log2({0})",
        "log10": "log10({0})",
        "max": "greatest",
        "exactly": "{0}",
        "whole": "CAST({0} AS INTEGER)",
        "digits": "CAST({0} AS TEXT)",
        "remainder": "{0} % {1}",
        "ranked": "{0}[{1} + 1]",
    }

    def __init__(self, graph: ScoringGraph, source: SourceTable) -> None:
        nodes = graph.nodes()
        self.source = source
        self.columns = {node.data.column for node in nodes if node.operation in INPUTS}
        self.result_names = tuple(graph.outputs)
        self.require_room(len(self.columns) + len(graph.outputs))
        self._about = graph.about
        super().__init__(graph)

    def writers(self) -> dict[str, Writer]:
        """Tables become CASE expressions, and arithmetic that could stop the query is guarded."""
        return super().writers() | {
            "pick": self._write_pick,
            "label": self._write_label,
            "search": self._write_search,
            "find": self._write_find,
            "interpolate": self._write_interpolation,
            "steps": self._write_steps,
            "grid": self._write_grid,
            "ranking": self._write_ranking,
            "ranked": self._write_ranked,
            "case": self._write_case,
            "refusal": self._write_refusal,
            "/": self._write_quotient,
            "log": self._write_log,
            "log1p": self._write_log,
            "log2": self._write_log,
            "log10": self._write_log,
        }

    @abstractmethod
    def select(self) -> str:
        """The statement that works out the steps and gives the results."""

    @abstractmethod
    def array(self, items: Sequence[Any]) -> str:
        """A list of constants, from which the template `entry` takes one by its place from 0."""

    @abstractmethod
    def ranking(self, ranking: Ranking, pushes: Sequence[Code]) -> Code:
        """The names of the positive pushes, the largest first."""

    def ranked(self, ranking: Code, rank: int) -> str:
        """The name at a place from 0, or null."""
        return self.templates["ranked"].format(ranking.text, rank)

    def word_list(self, words: Sequence[str], name: str) -> Code:
        """An array, in a step of its own."""
        return self.hold(Code(self.array(words), depth=1), name)

    def name(self, name: str) -> str:
        """A column's or a table's name, in quotes."""
        return quoted(name)

    @property
    def table(self) -> str:
        """The name of the table to score."""
        return ".".join(map(self.name, self.source.name))

    def chained(self, *first: str) -> tuple[list[str], str]:
        """A common table expression for each layer of steps, and the last one's name under the table's alias.

        The first layer also selects the `first` columns.
        """
        chain: list[str] = []
        table = f"{self.table} AS {SOURCE}"
        for number, steps in enumerate(self.layers(), 1):
            body = f"{self.selection(steps, '*', *(() if chain else first))}\nFROM {table}"
            chain.append(f"__step_{number} AS {bracketed(body)}")
            table = f"__step_{number} AS {SOURCE}"
        return chain, table

    def query(self) -> str:
        """The whole text, with its heading."""
        usage = (
            f"Scores each row of {'.'.join(self.source.name)} with a fitted model, in {self.title}. "
            "Run it as it is, or after CREATE VIEW scored AS. A row that can't be scored gets nulls. "
            + self.advice
        )
        return self.laid_out(f"{comment([usage, '', *self._about], '--')}\n{self.select()}\n")

    def laid_out(self, query: str) -> str:
        """The finished text, with the line ends that `quoted` held back."""
        return query.replace("\0", "\n")

    def require_room(self, columns: int) -> None:
        """Refuse a query with more columns than the engine allows."""
        if columns > self.most_columns:
            raise LimitError(
                f"This query needs {columns:,} columns, and {self.title} allows {self.most_columns:,}. "
                "Export to Python, JavaScript or ONNX, or fit fewer columns."
            )

    def layers(self) -> list[list[Statement]]:
        """Steps that need only the layers before theirs."""
        ordered = sorted(self.steps, key=lambda step: step.layer)
        return [list(steps) for _, steps in groupby(ordered, key=lambda step: step.layer)]

    def selection(self, steps: Sequence[Statement], *before: str) -> str:
        """A SELECT of these steps, after any other columns."""
        return self.listing([*before, *(f"{step.text} AS {step.name}" for step in steps)])

    def listing(self, items: Sequence[str]) -> str:
        """A SELECT with one item to a line."""
        return "SELECT\n" + indented(",\n".join(items))

    def kept(self, every: str) -> list[str]:
        """The table's columns in the outer SELECT. `every` is how to ask for them all."""
        if self.source.keep is None:
            return [every]
        taken = {name.lower() for name in self.result_names}
        return [
            f"{SOURCE}.{self.name(name)} AS {self.name(renamed(name) if name.lower() in taken else name)}"
            for name in self.source.keep
        ]

    def placeholders(self) -> list[str]:
        """The results' names, less those that repeat where letter case doesn't count."""
        return list({name.lower(): quoted(name) for name in self.result_names}.values())

    def results(self) -> list[str]:
        """The outputs, each under its name."""
        return [f"{code.text} AS {self.name(name)}" for name, code in self.outputs.items()]

    def constant(self, value: float) -> str:
        """NaN is NULL."""
        if math.isfinite(value):
            return repr(value)
        if math.isnan(value):
            return "NULL"
        return self.infinity if value > 0 else f"-{self.infinity}"

    def literal(self, value: Any) -> str:
        """Text is in single quotes."""
        if isinstance(value, bool):
            return str(value).upper()
        if isinstance(value, str):
            return quoted(value, "'")
        return self.constant(value) if isinstance(value, float) else str(value)

    def column(self, node: Node) -> Code:
        """The column under the table's alias."""
        return Code(f"{SOURCE}.{self.name(node.data.column)}")

    def lookup(self, key: Code, entries: dict[Any, Any], remarks: Sequence[str] = ()) -> Code:
        """A CASE with a line for each entry."""
        key = self.hold(key, "key")
        lines = [f"WHEN {self.literal(found)} THEN {self.literal(value)}" for found, value in entries.items()]
        if remarks:
            lines = [f"{line}  -- {remark(text)}" for line, text in zip(lines, remarks, strict=True)]
        return joined(branching(lines, self.comparable(key, entries)), [key])

    def comparable(self, key: Code, entries: dict[Any, Any]) -> str:
        """The key, compared byte by byte if it is text."""
        is_text = isinstance(next(iter(entries)), str)
        return self.fill(self.templates["exactly"], key).text if is_text else key.text

    def _write_pick(self, node: Node, index: Code) -> Code:
        table: Constants = node.data
        return self.lookup(index, dict(enumerate(table.values)), table.remarks)

    def _write_label(self, node: Node, place: Code) -> Code:
        return self.lookup(place, dict(enumerate(node.data)))

    def _write_ranking(self, node: Node, *pushes: Code) -> Code:
        return self.ranking(node.data, pushes)

    def _write_ranked(self, node: Node, ranking: Code, linear_predictor: Code) -> Code:
        name = self.ranked(ranking, node.data)
        return joined(
            f"CASE WHEN {linear_predictor.text} IS NOT NULL THEN {name} END", [ranking, linear_predictor]
        )

    def sorted_values(self, ranking: Ranking, pushes: Sequence[Code]) -> str:
        """A query of the names in a ranking, as `name`."""
        values = bracketed("VALUES\n" + self.named_pushes(ranking, pushes, "({push}, {name})"))
        return (
            f"WITH pushes (push, name) AS {values}\nSELECT name FROM pushes WHERE push > 0 ORDER BY push DESC"
        )

    def named_pushes(self, ranking: Ranking, pushes: Sequence[Code], layout: str, mark: str = ",") -> str:
        """A line for each push, in a `layout` with `{push}` and `{name}`, and a `mark` between them."""
        pairs = zip(pushes, map(self.literal, ranking.names), strict=True)
        return f"{mark}\n".join(layout.format(push=push.text, name=name) for push, name in pairs)

    def _write_search(self, node: Node, value: Code) -> Code:
        value = self.hold(value)
        knots = node.data.values
        lines = [
            f"WHEN {value.text} < {self.constant(knot)} THEN {place}" for place, knot in enumerate(knots)
        ]
        return joined(branching([*lines, f"ELSE {len(knots)}"]), [value])

    def _write_steps(self, node: Node, value: Code) -> Code:
        pieces: Pieces = node.data
        value = self.hold(value)
        below, above = ("<=", ">") if pieces.right else ("<", ">=")
        edges = list(map(self.constant, pieces.knots))
        tests = [*(f"{below} {edge}" for edge in edges), f"{above} {edges[-1]}" if edges else "IS NOT NULL"]
        results = map(self.constant, pieces.values)
        conditions = [f"WHEN {value.text} {test} THEN" for test in tests]
        lines = [f"{condition} {each}" for condition, each in zip(conditions, results, strict=True)]
        if len(lines) <= _MOST_STEPS_IN_TURN:
            return joined(branching(lines), [value])
        # A database tries the conditions in turn, so runs of them are nested under their last.
        runs = slices(len(edges), math.isqrt(len(edges)))
        nested = [f"{conditions[:-1][run][-1]} {branching(lines[:-1][run])}" for run in runs]
        return joined(branching([*nested, lines[-1]]), [value])

    def _write_interpolation(self, node: Node, value: Code) -> Code:
        pieces: Pieces = node.data
        value = self.hold(value)
        points = list(zip(pieces.knots, pieces.values, strict=True))
        lines = [f"WHEN {value.text} <= {self.constant(points[0][0])} THEN {self.constant(points[0][1])}"]
        for (start, first), (end, last) in pairwise(points):
            line = f"WHEN {value.text} < {self.constant(end)} THEN {self.constant(first)}"
            if slope := (last - first) / (end - start):
                past = f"{value.text} {'+' if start < 0 else '-'} {self.constant(abs(start))}"
                line += f" {'-' if slope < 0 else '+'} {self.constant(abs(slope))} * ({past})"
            lines.append(line)
        lines.append(
            f"WHEN {value.text} >= {self.constant(points[-1][0])} THEN {self.constant(points[-1][1])}"
        )
        return joined(branching(lines), [value])

    def _write_grid(self, node: Node, row: Code, column: Code) -> Code:
        grid: Grid = node.data
        table = self.hold(Code(self.array(grid.values), depth=1), f"grid {grid.name}")
        row = self.hold(row, "row")
        column = self.hold(column, "column")
        lines = []
        for whole_row, row_weight in _neighbours(row.text):
            for whole_column, column_weight in _neighbours(column.text):
                entry = self.fill(
                    self.templates["entry"], table, Code(f"{grid.width} * {whole_row} + {whole_column}")
                )
                lines.append(f"{entry.text}\n    * {row_weight} * {column_weight}")
        return joined(bracketed("\n+ ".join(lines)), [table, row, column])

    def _write_find(self, node: Node, value: Code) -> Code:
        places = {key: place for place, key in enumerate(node.data.values)}
        return self.or_else(self.lookup(value, places), len(places))

    def _write_case(self, node: Node, *parts: Code) -> Code:
        lines = [
            f"WHEN {test.text} THEN {value.text}"
            for test, value in zip(parts[:-1:2], parts[1::2], strict=True)
        ]
        if parts[-1].text != "NULL":
            lines.append(f"ELSE {parts[-1].text}")
        if len(line := " ".join(lines)) < _LONGEST_LINE and "\n" not in line:
            return joined(f"CASE {line} END", parts)
        return joined(branching(lines), parts)

    def _write_refusal(self, node: Node) -> Code:
        return Code("NULL")

    def _write_quotient(self, node: Node, top: Code, bottom: Code) -> Code:
        if node.arguments[1].is_nonzero_constant:
            return self.infix("/", [top, bottom])
        by_zero = f"WHEN {{1}} = 0 THEN nullif(sign({{0}}), 0) * {self.infinity}"
        return self.fill(f"CASE WHEN {{1}} <> 0 THEN {{0}} / {{1}} {by_zero} END", top, bottom)

    def _write_log(self, node: Node, value: Code) -> Code:
        if node.operation == "log1p":
            value = self.infix("+", [Code("1"), value])
        logarithm = self.templates.get(node.operation, "ln({0})")
        return self.fill(
            f"CASE WHEN {{0}} > 0 THEN {logarithm} WHEN {{0}} = 0 THEN -{self.infinity} END", value
        )

"""What Python and JavaScript share: tables of constants, and calls to a few helper functions."""

import re
from abc import abstractmethod
from collections.abc import Iterable
from importlib.resources import files
from typing import Any, ClassVar

from msgspec.structs import asdict

from oddsmith.base.graph import Complaint, Constants, Grid, Members, Node, Pieces, Ranking, ScoringGraph
from oddsmith.columns.numbers import GRAMMARS, NUMBER_PARTS, TWO_READINGS
from oddsmith.columns.spellings import ABSENT_WORDS
from oddsmith.columns.times import DATE_PATTERNS, MONTHS
from oddsmith.export.printer import LOOSE, Code, Printer, Writer, bracketed, joined, packed, remark
from oddsmith.export.readings import ColumnInput, LevelLookup, WrittenDate, WrittenNumber

_MOST_LEVELS_SHOWN = 6
_KINDS = {"number": "a number", "date": "a date, or text such as 2024-03-25"}


def _wanted(node: Node) -> str:
    """What a column of numbers or dates should hold."""
    given: ColumnInput = node.data
    wanted = _KINDS[node.operation]
    if isinstance(given.written, WrittenNumber) and given.written.units:
        unit = given.written.units[-1]
        exponent = given.written.percent if unit == "%" else ""
        wanted += f', or text: "15 {unit}" is {float(f"15{exponent}"):g}'
    if given.optional:
        wanted += " (may be missing)"
    return wanted


class ProgramPrinter(Printer):
    """Writes the function `predict` in a programming language.

    Attributes:
        runtime: The file of helper functions. Two blank lines part them, and only those in use are copied.
        comment_mark: What starts a comment.
        branch: The start of a conditional expression, with `{condition}` and `{value}`.
        constants: The text of each table that the program defines, by name.
        inputs: A line about each column, for the program's heading.
    """

    runtime: ClassVar[str]
    comment_mark: ClassVar[str]
    branch: ClassVar[str]

    def __init__(self, graph: ScoringGraph) -> None:
        self.constants = {"BLANKS": self.listing(map(self.literal, sorted(ABSENT_WORDS)))}
        self.inputs: list[str] = []
        self._layouts: dict[str, str] = {}
        super().__init__(graph)

    def writers(self) -> dict[str, Writer]:
        """Inputs and tables are calls to helpers."""
        return super().writers() | {
            "number": self._write_number,
            "date": self._write_date,
            "level": self._write_level,
            "group": self._write_group,
            "dot": self._write_dot,
            "pick": self._write_pick,
            "search": self._write_search,
            "find": self._write_find,
            "interpolate": self._write_pieces,
            "steps": self._write_pieces,
            "grid": self._write_grid,
            "label": self._write_label,
            "refusal": self._write_refusal,
            "case": self._write_case,
            "member": self._write_member,
            "ranking": self._write_ranking,
            "ranked": self._write_ranked,
        }

    @abstractmethod
    def literal(self, value: Any) -> str:
        """Text, a number, a truth value or None in the target's language."""

    @abstractmethod
    def mapping(self, entries: dict[Any, int]) -> str:
        """A table from texts or numbers to places."""

    @abstractmethod
    def pattern(self, expression: str) -> str:
        """A literal for one of the regular expressions by which `predict` reads text."""

    def listing(self, items: Iterable[str]) -> str:
        """A list of items that are already code."""
        return bracketed(packed(items), "[]")

    def return_results(self) -> str:
        """The statement that ends `predict` for a row that is scored."""
        results = {name: code.text for name, code in self.outputs.items()}
        return self._return(results | {"problem": self.literal(None)})

    def return_problem(self, problem: str) -> str:
        """The statement for any other row. `problem` is the code that gives its reason."""
        return self._return(dict.fromkeys(self.outputs, self.literal(None)) | {"problem": problem})

    def _return(self, values: dict[str, str]) -> str:
        lines = (f"{self.literal(name)}: {value}," for name, value in values.items())
        return "return " + bracketed("\n".join(lines), "{}")

    def _runtime_parts(self) -> list[str]:
        source = files("oddsmith.export").joinpath(self.runtime).read_text(encoding="utf-8")
        return source.strip().split("\n\n\n")

    def preamble(self) -> str:
        """What comes before the helpers in their file, such as imports."""
        return self._runtime_parts()[0]

    def helpers(self, body: str) -> list[str]:
        """The helpers that some code needs. A helper may call those above it in the file."""
        used: list[str] = []
        for helper in reversed(self._runtime_parts()[1:]):
            name = re.findall(r"^(?:def|function|class) (\w+)", helper, re.MULTILINE)[0]
            if any(re.search(rf"\b{name}\b", text) for text in (body, *used)):
                used.append(helper)
        return used[::-1]

    def _call(self, helper: str, *arguments: str | Code) -> Code:
        codes = [Code(each) if isinstance(each, str) else each for each in arguments]
        return joined(f"_{helper}({', '.join(each.text for each in codes)})", codes)

    def _define(self, name: str, text: str) -> str:
        """Add a constant to the program, and give its name there."""
        name = self.identifier(name).upper()
        self.constants[name] = text
        return name

    def _table(self, table: Constants) -> str:
        values = list(map(self.constant, table.values))
        if not table.remarks:
            return self._define(table.name, self.listing(values))
        rows = zip(values, table.remarks, strict=True)
        lines = "".join(f"    {value},  {self.comment_mark} {remark(text)}\n" for value, text in rows)
        return self._define(table.name, f"[\n{lines}]")

    def _write_number(self, node: Node) -> Code:
        given: ColumnInput = node.data
        column = self.literal(given.column)
        row = self._row(node)
        if given.written is not None:
            grammars = (f"{self.literal(mark)}: {self.pattern(each)}" for mark, each in GRAMMARS.items())
            self.constants["GRAMMARS"] = bracketed(packed(grammars), "{}")
            self.constants["NUMBER_PARTS"] = self.pattern(NUMBER_PARTS)
            self.constants["TWO_READINGS"] = self.pattern(TWO_READINGS)
            row = self._call("plain_number", row, column, self._layout(given.written))
        return self._call("flag" if given.flag else "number", row, column, *self._optional(given))

    def _write_date(self, node: Node) -> Code:
        given: ColumnInput = node.data
        self.constants["DATE_PATTERNS"] = self.listing(map(self.pattern, DATE_PATTERNS))
        self.constants["MONTHS"] = self.listing(map(self.literal, MONTHS))
        layout = self._layout(node.data.written)
        return self._call("date", self._row(node), self.literal(given.column), layout, *self._optional(given))

    def _row(self, node: Node) -> Code:
        """The row, with a null in place of any of this column's own blanks."""
        given: ColumnInput = node.data
        column = self.literal(given.column)
        self.inputs.append(f"{column}: {_wanted(node)}")
        if not given.blanks:
            return Code("row")
        blanks = self._define(f"blanks {given.column}", self.listing(map(self.literal, given.blanks)))
        return self._call("without", "row", column, blanks)

    def _optional(self, given: ColumnInput) -> list[str]:
        return [self.literal(True)] if given.optional else []

    def _layout(self, written: WrittenNumber | WrittenDate) -> str:
        """The name of a constant, which columns that are read alike share."""
        fields = (f"{self.literal(name)}: {self.literal(value)}" for name, value in asdict(written).items())
        text = bracketed(packed(fields), "{}")
        if text not in self._layouts:
            self._layouts[text] = self._define("layout", text)
        return self._layouts[text]

    def _write_level(self, node: Node) -> Code:
        levels: LevelLookup = node.data
        column = self.literal(levels.column)
        names = [self.literal(name[:30]) for name in levels.matcher.levels[:_MOST_LEVELS_SHOWN]]
        if len(levels.matcher.levels) > _MOST_LEVELS_SHOWN:
            names.append("...")
        others = ""
        if levels.new is not None:
            others = f"; any other value{', or none,' * levels.blank_is_new} counts as the average"
        self.inputs.append(f"{column}: one of {', '.join(names)}{others}")
        tables: list[dict[Any, int]] = [levels.exact, levels.folded, levels.spelt, levels.numbers]
        readings = bracketed(",\n".join(map(self.mapping, tables)), "[]")
        name = self._define(f"levels {levels.column}", readings)
        if levels.new is None:
            return self._call("level", "row", column, name)
        if not levels.blank_is_new:
            self.constants[blanks := f"{name}_BLANKS"] = self.listing(map(self.literal, levels.blanks))
            return self._call("known_or_average", "row", column, name, str(levels.new), blanks)
        return self._call("known_or_new", "row", column, name, str(levels.new))

    def _write_group(self, node: Node) -> Code:
        members: Members = node.data
        column = self.literal(members.column)
        prefix = members.prefix
        width = members.width
        ends = " to ".join(self.literal(f"{prefix}{number}") for number in (1, width))
        self.inputs.append(f"{column}: a list of {width:,} numbers; or {ends}, a number each")
        return self._call("group", "row", column, self.literal(prefix), str(width))

    def _write_dot(self, node: Node, group: Code) -> Code:
        return self._call("dot", group, *(self._table(table) for table in node.data))

    def _write_pick(self, node: Node, index: Code) -> Code:
        return self._call("pick", self._table(node.data), index)

    def _write_search(self, node: Node, value: Code) -> Code:
        return self._call("search", self._table(node.data), value)

    def _write_find(self, node: Node, value: Code) -> Code:
        keys: Constants = node.data
        places = self.mapping({int(key): place for place, key in enumerate(keys.values)})
        return self._call("find", self._define(keys.name, places), value)

    def _write_pieces(self, node: Node, value: Code) -> Code:
        pieces: Pieces = node.data
        knots = self._table(Constants(f"knots {pieces.name}", pieces.knots))
        values = self._table(Constants(f"values {pieces.name}", pieces.values))
        return self._call(node.operation, knots, values, value, *[self.literal(True)] * pieces.right)

    def _write_grid(self, node: Node, row: Code, column: Code) -> Code:
        table: Grid = node.data
        values = self._table(Constants(f"grid {table.name}", table.values))
        return self._call("grid", values, str(table.width), row, column)

    def _write_label(self, node: Node, place: Code) -> Code:
        decisions = self._define("decisions", self.listing(map(self.literal, node.data)))
        return self._call("pick", decisions, place)

    def _write_member(self, node: Node, group: Code) -> Code:
        return Code(f"{group.text}[{node.data}]", layer=group.layer)

    def _write_ranking(self, node: Node, *pushes: Code) -> Code:
        ranking: Ranking = node.data
        names = self._define("reason names", self.listing(map(self.literal, ranking.names)))
        listing = joined(self.listing(push.text for push in pushes), pushes)
        return self._call("ranking", names, listing, str(ranking.count))

    def _write_ranked(self, node: Node, ranking: Code, linear_predictor: Code) -> Code:
        """A row without a linear predictor has raised its error by now."""
        return self._write_member(node, ranking)

    def _write_refusal(self, node: Node) -> Code:
        complaint: Complaint = node.data
        columns = self.listing(map(self.literal, complaint.columns))
        return self._call("refuse", "row", columns, self.literal(complaint.text))

    def _write_case(self, node: Node, *parts: Code) -> Code:
        pairs = zip(parts[:-1:2], parts[1::2], strict=True)
        lines = [self.branch.format(condition=test.within(1), value=value.within(1)) for test, value in pairs]
        if len(lines) == 1:
            return joined(f"{lines[0]} {parts[-1].within(1)}", parts, LOOSE)
        return joined(bracketed("\n".join([*lines, parts[-1].within(1)])), parts)

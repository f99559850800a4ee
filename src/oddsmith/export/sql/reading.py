"""How SQL reads a table's columns, whatever their types. A value that can't be read becomes a null."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

from oddsmith.base.graph import Node, ScoringGraph
from oddsmith.columns.spellings import ABSENT_WORDS, PLAIN_SPACES
from oddsmith.export.printer import Code, Printer, Writer, bracketed, indented, joined, packed
from oddsmith.export.readings import EXACT_INTEGERS, ColumnInput, LevelLookup, WrittenNumber, readable_units

# Digits in threes, set off by one mark, and then perhaps a fraction after another.
GROUPED = (
    "[1-9][0-9]{0,2}((,[0-9]{3})+([.][0-9]*)?|([.][0-9]{3})+(,[0-9]*)?"
    "|(( [0-9]{3})+|('[0-9]{3})+)([.,][0-9]*)?)"
)
DIGITS = "0123456789"
# Space, tab, line ends and the no-break space.
SPACES = (32, 9, 10, 13, 160)
# A longer list of words than this is written once, for all the columns that have it.
_FEW_WORDS = 8


def branching(lines: Sequence[str], subject: str = "") -> str:
    """A CASE expression with these WHEN lines, which test the `subject` if there is one."""
    body = indented("\n".join(lines))
    return f"CASE {subject}".rstrip() + f"\n{body}\nEND"


def _coalesced(values: Sequence[Code]) -> Code:
    if len(values) == 1:
        return values[0]
    return joined("coalesce" + bracketed(",\n".join(each.text for each in values)), values)


class SqlReader(Printer):
    """A dialect gives these `templates`, each of one argument.

    Of a column: `is_number` (or a duration), `number`, `text` (trimmed, with "" for null), and `moment`
    (a date as text).
    Of text: `plain` (without no-break spaces), `signs` (with a keyboard's minus and apostrophe), `parsed`
    (its number), `date` (its days since 1970), and `exactly` (to be compared byte by byte).
    `among` tests whether a text is in a `word_list`.
    """

    def __init__(self, graph: ScoringGraph) -> None:
        self._word_lists: dict[tuple[str, ...], Code] = {}
        super().__init__(graph)

    def writers(self) -> dict[str, Writer]:
        """Reading a column takes several steps."""
        return super().writers() | {
            "blank": self._write_blank,
            "number": self._write_number,
            "level": self._write_level,
        }

    @abstractmethod
    def column(self, node: Node) -> Code:
        """The table's column that an input reads."""

    @abstractmethod
    def literal(self, value: Any) -> str:
        """Text, a number or a truth value in SQL."""

    @abstractmethod
    def lookup(self, key: Code, entries: dict[Any, Any], remarks: Sequence[str] = ()) -> Code:
        """The entry for a key, or null. `remarks` are comments, one for each entry."""

    @abstractmethod
    def is_grouped(self, digits: Code, mark: Code) -> Code:
        """Whether the digits come in threes. `mark` is their first character that is no digit."""

    @abstractmethod
    def word_list(self, words: Sequence[str], name: str) -> Code:
        """Define a list of texts, and give its name in the query."""

    def ltrim(self, text: str, characters: str) -> str:
        """SQL for the text without any of these characters at its start."""
        return f"ltrim({text}, {self.literal(characters)})"

    def rtrim(self, text: str, characters: str) -> str:
        """The same at its end."""
        return f"rtrim({text}, {self.literal(characters)})"

    def by(self, template: str, argument: Code) -> Code:
        """One of the dialect's templates, applied to an argument."""
        return self.fill(self.templates[template], argument)

    def step(self, node: Node, name: str, text: str, *parts: Code) -> Code:
        """A step in the reading of an input. Its `text` is made of these `parts`."""
        return self.hold(joined(text, parts), f"{name} {node.data.column}")

    def _folded(self, node: Node) -> Code:
        return self.fill("lower({0.text})", self.by("plain", self.by("text", self.column(node))))

    def _is_among(self, text: Code, words: Sequence[str]) -> Code:
        exact = self.by("exactly", text)
        if len(words) <= _FEW_WORDS:
            return joined(f"{exact.text} IN {bracketed(packed(map(self.literal, words)))}", [text])
        key = tuple(words)
        if key not in self._word_lists:
            self._word_lists[key] = self.word_list(words, "blanks")
        listed = self._word_lists[key]
        return joined(self.templates["among"].format(exact.text, listed.text), [text, listed])

    def unless_blank(self, node: Node, value: Code) -> Code:
        """The value, but null for a blank such as 012, which would otherwise be read."""
        words = [word for word in node.data.blanks if any(map(str.isdigit, word))]
        if not words:
            return value
        is_blank = self._is_among(self._folded(node), words)
        return joined(branching([f"WHEN {is_blank.text} THEN NULL", f"ELSE {value.text}"]), [is_blank, value])

    def _write_blank(self, node: Node, value: Code) -> Code:
        text = self.fill("lower({0.text})", self.by("text", self.column(node)))
        is_blank = self._is_among(text, sorted({*ABSENT_WORDS, *node.data.blanks}))
        return self.infix("and", [joined(f"{value.text} IS NULL", [value]), is_blank])

    def _write_number(self, node: Node) -> Code:
        given: ColumnInput = node.data
        number = self.by("number", self.column(node))
        if isinstance(given.written, WrittenNumber) and not given.is_plain:
            number = self._written_number(node, given.written, number)
        if given.flag:
            text = self._folded(node)
            truth = joined(f"CASE {text.text} WHEN 'true' THEN 1 WHEN 'false' THEN 0 END", [text])
            number = _coalesced([number, truth])
        return self.unless_blank(node, number)

    def _written_number(self, node: Node, written: WrittenNumber, typed: Code) -> Code:
        """Takes off brackets, the unit and the sign in turn, and rewrites the digits as a program would."""
        text = self.hold(self.by("signs", self._folded(node)), f"text {node.data.column}")
        signed = self.step(node, "signed", _without_brackets(text.text), text)
        unitless = self.step(node, "bare", self._without_unit(signed.text, written), signed)
        has_unit = f"{unitless.text} <> {signed.text}"
        digits = self.step(node, "digits", self.ltrim(unitless.text, "+-"), unitless)
        mark = self.step(node, "mark", f"substr({self.ltrim(digits.text, DIGITS)}, 1, 1)", digits)
        grouped = self.hold(self.is_grouped(digits, mark), f"grouped {node.data.column}")
        by_role = {
            "decimal": f"replace({digits.text}, ',', '.')",
            "thousands": f"replace(replace({digits.text}, {mark.text}, ''), ',', '.')",
            None: "NULL",
        }
        has_one_group = f"{grouped.text} AND length({self.ltrim(digits.text, DIGITS)}) = 4"
        lines = [
            f"WHEN {self.ltrim(digits.text, DIGITS + '.,')} = {digits.text} THEN NULL",
            f"WHEN {has_one_group} AND {mark.text} = ',' THEN {by_role[written.comma]}",
            f"WHEN {has_one_group} AND {mark.text} = '.' THEN {by_role[written.point]}",
            f"WHEN {grouped.text} THEN {by_role['thousands']}",
            f"ELSE {by_role['decimal']}",
        ]
        pieces = [before(unitless.text, digits.text), branching(lines)]
        if written.percent and "%" in written.units:
            pieces.append(f"CASE WHEN {has_unit} THEN '{written.percent}' ELSE '' END")
        parsed = self.by("parsed", self.step(node, "plain", " || ".join(pieces), grouped))
        is_number = self.by("is_number", self.column(node))
        either = branching([f"WHEN {is_number.text} THEN {typed.text}", f"ELSE {parsed.text}"])
        value = joined(either, [typed, parsed])
        if not written.least_plain:
            return value
        value = self.hold(value, f"amount {node.data.column}")
        is_sure = f"{has_unit} OR {value.text} <= 0 OR {value.text} >= {self.constant(written.least_plain)}"
        return joined(f"CASE WHEN {is_sure} THEN {value.text} END", [value])

    def _without_unit(self, text: str, written: WrittenNumber) -> str:
        lines = []
        for sign in ("", "-"):
            for prefix in (sign + unit for unit in readable_units(written.units, "{}1")):
                rest = f"ltrim(substr({text}, {len(prefix) + 1}))"
                if sign:
                    rest = f"'{sign}' || {rest}"
                lines.append(f"WHEN substr({text}, 1, {len(prefix)}) = {self.literal(prefix)} THEN {rest}")
        for suffix in written.units:
            end = f"length({text}) - {len(suffix)}"
            rest = f"rtrim(substr({text}, 1, {end}))"
            lines.append(f"WHEN substr({text}, {end} + 1) = {self.literal(suffix)} THEN {rest}")
        return branching([*lines, f"ELSE {text}"]) if lines else text

    def or_else(self, place: Code, otherwise: int) -> Code:
        """The place that a lookup found, or another if it found none."""
        return _coalesced([place, Code(str(otherwise))])

    def _write_level(self, node: Node) -> Code:
        place = self._known_level(node)
        levels: LevelLookup = node.data
        if levels.new is None:
            return place
        if levels.blank_is_new:
            return self.or_else(place, levels.new)
        is_blank = self._is_among(self._folded(node), levels.blanks)
        return _coalesced(
            [place, joined(f"CASE WHEN NOT ({is_blank.text}) THEN {levels.new} END", [is_blank])]
        )

    def _known_level(self, node: Node) -> Code:
        """A number goes by its value, and text by the first of the tables that has it."""
        levels: LevelLookup = node.data
        text = self.by("text", self.column(node))
        if levels.exact:
            text = self.hold(text, f"text {levels.column}")
        plain = self.by("plain", text)
        if levels.exact or levels.spelt:
            plain = self.hold(plain, f"plain {levels.column}")
        readings = []
        if not set(levels.exact.values()) <= set(levels.folded.values()):  # Folding would confuse two levels.
            readings.append(self.lookup(text, levels.exact))
        elif exact := {name.translate(PLAIN_SPACES): place for name, place in levels.exact.items()}:
            readings.append(self.lookup(plain, exact))
        if levels.folded:
            folded = self.hold(self.fill("lower({0})", plain), f"lower {levels.column}")
            readings += self._by_lower_case(folded, levels)
        if levels.spelt:
            spelt = self.hold(self.by("parsed", plain), f"spelt {levels.column}")
            readings.append(self.lookup(spelt, levels.spelt))
        by_text = _coalesced(readings)
        if not levels.numbers:
            return by_text
        is_number = self.by("is_number", self.column(node))
        number = self.hold(self.by("number", self.column(node)), f"number {levels.column}")
        by_number = self.lookup(number, levels.numbers)
        condition = f"{is_number.text} AND abs({number.text}) < {EXACT_INTEGERS}"
        lines = [f"WHEN {condition} THEN {by_number.text}", f"ELSE {by_text.text}"]
        return joined(branching(lines), [by_number, by_text])

    def _by_lower_case(self, text: Code, levels: LevelLookup) -> list[Code]:
        """Missing, if it is a level, has many spellings, which columns share."""
        missing = len(levels.matcher.known)
        named = {word: place for word, place in levels.folded.items() if place != missing}
        readings = [self.lookup(text, named)] if named else []
        if blanks := sorted(levels.folded.keys() - named.keys()):
            is_blank = self._is_among(text, blanks)
            readings.append(joined(f"CASE WHEN {is_blank.text} THEN {missing} END", [is_blank]))
        return readings


def _without_brackets(text: str) -> str:
    """Accountants write (5) for -5."""
    return f"CASE WHEN {text} LIKE '(%)' THEN '-' || substr({text}, 2, length({text}) - 2) ELSE {text} END"


def before(text: str, ending: str) -> str:
    """SQL for the text without this ending."""
    return f"substr({text}, 1, length({text}) - length({ending}))"

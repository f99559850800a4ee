"""What Spark, BigQuery and Snowflake share: strict types, and texts with escapes."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar

from oddsmith.base.errors import DataError
from oddsmith.base.graph import Node
from oddsmith.base.words import option
from oddsmith.export.printer import Code, Writer, bracketed, joined, packed
from oddsmith.export.sql.reading import DIGITS, GROUPED, before, branching
from oddsmith.export.sql.select import SqlPrinter
from oddsmith.export.sql.with_nan import ISO_8601, NanPrinter, with_exponent

SPACES = r"' \t\n\r' || chr(160)"
# A plain number, with an exponent up to 300.
DECIMAL = "'^ *[+-]?([0-9]+[.]?[0-9]*|[.][0-9]+)([eE](-[0-9]+|[+]?([0-2]?[0-9]?[0-9]|300)))? *$'"
# A power is worked out only while its logarithm is below this.
LARGEST_LOGARITHM = 690


def escaped(text: str, specials: str) -> str:
    """With a backslash before the `specials` and other backslashes, and a code for each control character."""
    characters = []
    for character in text:
        if character in specials or character == "\\":
            characters.append(f"\\{character}")
        elif character.isprintable() or ord(character) > 0xFFFF:
            characters.append(character)
        else:
            characters.append(f"\\u{ord(character):04x}")
    return "".join(characters)


class Warehouse(NanPrinter):
    """A chain of projections. No cast may fail, since these engines stop a whole query at one that does.

    A dialect also gives the templates `double` (a text's number, or null),
    `matches` (a text and a pattern) and `days` (from 1970 to a day in ISO 8601).
    """

    advice = "If the table has a column named like a result, export again and list the columns to keep."
    templates: ClassVar = {
        **SqlPrinter.templates,
        "plain": "trim(translate({0}, chr(160) || chr(8239), '  '))",
        "signs": r"translate({0}, '\u2212\u2013\u2019', '--\'')",
        "remainder": "mod({0}, {1})",
        "sigmoid": "CASE WHEN {0} < -700 THEN 0 ELSE 1 / (1 + exp(0 - {0})) END",
        "finite": "CASE WHEN abs({0}) < 1e308 THEN {0} END",
    }

    def writers(self) -> dict[str, Writer]:
        """A power without a finite answer could stop the query."""
        return super().writers() | {
            "^": self._write_power,
        }

    @abstractmethod
    def every_column(self) -> str:
        """How the last SELECT asks for the table's own columns."""

    def by(self, template: str, argument: Code) -> Code:
        """Text is read alike in all three, from their simpler templates."""
        if template == "parsed":
            # A cast alone may take 1f or 0x1F for a number.
            is_plain = self.templates["matches"].format("{0}", DECIMAL)
            return self.fill(f"CASE WHEN {is_plain} THEN {self.templates['double']} END", argument)
        if template == "date":
            return self._days(self.hold(argument))
        return super().by(template, argument)

    def _days(self, moment: Code) -> Code:
        """The clock and its zone are added up here, since each engine reads them in its own way."""
        is_sound = self.templates["matches"].format(moment.text, ISO_8601.format())
        text = self.hold(
            joined(f"CASE WHEN {is_sound} AND {moment.text} >= '0001' THEN {moment.text} END", [moment]),
            "moment",
        )
        rest = f"substr({text.text}, 18)"
        zone = self.hold(joined(self.ltrim(f"substr({text.text}, 17)", DIGITS + ":. "), [text]), "zone")
        offset = f"replace({zone.text}, ':', '')"

        def number(digits: str) -> str:
            return f"coalesce({self.templates['double'].format(digits)}, 0)"

        seconds = f"CASE WHEN substr({text.text}, 17, 1) = ':' THEN rtrim({before(rest, zone.text)}) END"
        east = f"3600 * {number(f'substr({offset}, 2, 2)')} + 60 * {number(f'substr({offset}, 4)')}"
        lines = [
            f"86400e0 * {self.templates['days'].format(f'substr({text.text}, 1, 10)')}",
            f"+ 3600 * {number(f'substr({text.text}, 12, 2)')}",
            f"+ 60 * {number(f'substr({text.text}, 15, 2)')}",
            f"+ {number(seconds)}",
            f"- CASE WHEN {zone.text} LIKE '-%' THEN -1 ELSE 1 END * ({east})",
        ]
        return joined("(" + bracketed("\n".join(lines)) + " / 86400)", [zone])

    def is_grouped(self, digits: Code, mark: Code) -> Code:
        """By a regular expression."""
        test = self.templates["matches"].format(digits.text, self.literal(f"^{GROUPED}$"))
        return joined(test, [digits, mark])

    def constant(self, value: float) -> str:
        """Without an exponent it may be taken for a decimal."""
        return with_exponent(value) if math.isfinite(value) else super().constant(value)

    def literal(self, value: Any) -> str:
        """Text has escapes."""
        if isinstance(value, str):
            return "'" + escaped(value, "'") + "'"
        return super().literal(value)

    def array(self, items: Sequence[Any]) -> str:
        """In square brackets."""
        return bracketed(packed(map(self.literal, items)), "[]")

    def select(self, *first: str) -> str:
        """A common table expression for each layer of steps, the first with these further columns."""
        self.require_room(len(self.columns) + len(self.steps))
        results = {name.lower() for name in self.result_names}
        if self.source.keep is None and (clash := [name for name in self.columns if name.lower() in results]):
            raise DataError(
                f"The model reads a column {min(clash)}, and a result has that name too, which {self.title} "
                f"can't tell apart. List the columns to keep, as in {option('columns', 'id')}."
            )
        chain, table = self.chained(*first)
        selection = self.listing([*self.kept(self.every_column()), *self.results()])
        return "WITH " + ",\n".join(chain) + f"\n{selection}\nFROM {table}"

    def step_names(self) -> str:
        """Those of every step, in brackets."""
        return bracketed(packed(step.name for step in self.steps))

    def _write_power(self, node: Node, base: Code, power: Code) -> Code:
        lines = [
            f"WHEN {{0}} = 0 AND {{1}} < 0 THEN {self.infinity}",
            "WHEN abs({1}) > 1e16 THEN NULL",
            "WHEN {0} < 0 AND {1} <> floor({1}) THEN NULL",
            f"WHEN {{0}} = 0 OR {{1}} * ln(nullif(abs({{0}}), 0)) < {LARGEST_LOGARITHM}",
            "    THEN power({0}, {1})",
        ]
        return self.fill(branching(lines), base, power)

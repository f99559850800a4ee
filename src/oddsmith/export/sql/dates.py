"""How SQL reads dates as people write them. It rewrites them in ISO 8601, which each dialect can read.

SQLite has no regular expressions. So a date is known by its shape: with 9 for one or two digits, Y for four,
and M for a month's name, `5 Jan 2024` has the shape `9 M Y`.
"""

from oddsmith.base.graph import Node
from oddsmith.columns.times import MONTHS
from oddsmith.export.printer import Code, Writer, bracketed, joined, packed
from oddsmith.export.readings import WrittenDate
from oddsmith.export.sql.reading import DIGITS, SqlReader, before, branching

_MARKS = " ,./-"
_LETTERS = "abcdefghijklmnopqrstuvwxyz"
_MONTH_NAMES = (
    *MONTHS,
    *("january", "february", "march", "april", "june", "july", "august"),
    *("sept", "september", "october", "november", "december"),
)

# The shapes that are read, by what their numbers are. In the last two sorts the year may also be a 9.
_YEAR_MONTH_DAY = ("Y-9-9", "Y/9/9", "Y.9.9")
_YEAR_MONTH = ("Y-9", "Y/9")
_MONTH_YEAR = ("9-Y", "9/Y")
_YEAR_AND_NAME = ("M Y", "M-Y", "MY")
_RUN_TOGETHER = ("YY",)
_EITHER_ORDER = ("9/9/Y", "9-9-Y", "9.9.Y", "9. 9. Y")
_WITH_NAME = ("9 M Y", "9-M-Y", "9/M/Y", "9MY", "9. M Y", "9 M, Y", "M 9, Y", "M. 9, Y", "M 9 Y", "M-9-Y")


class SqlDateReader(SqlReader):
    """Adds dates to what `SqlReader` reads, by the templates `whole`, `digits` and `remainder`."""

    def writers(self) -> dict[str, Writer]:
        """A date is read from its text, whatever its type."""
        return super().writers() | {
            "date": self._write_date,
        }

    def _write_date(self, node: Node) -> Code:
        text = self.hold(self.by("moment", self.column(node)), f"text {node.data.column}")
        # Real dates are in ISO 8601 already, and pass through the steps below as nulls, which is quick.
        lower = f"lower({text.text})"
        lines = [
            f"WHEN {text.text} LIKE '%  %' THEN NULL",
            f"WHEN {text.text} NOT LIKE '____-__-__%' OR {text.text} LIKE '% _:%' THEN {lower}",
            f"WHEN {lower} LIKE '%m' OR {lower} LIKE '%utc' THEN {lower}",
        ]
        written = self.step(node, "written", branching(lines), text)
        day, clock = self._day_and_clock(node, written)
        day = self._iso_day(node, day)
        clock = self._iso_clock(node, clock)
        lines = [f"WHEN {written.text} IS NULL THEN {text.text}", f"ELSE {day.text} || {clock.text}"]
        return self.unless_blank(node, self.by("date", self.step(node, "iso", branching(lines), day, clock)))

    def _day_and_clock(self, node: Node, text: Code) -> tuple[Code, Code]:
        """The clock starts with the digits before the first colon."""
        minutes = self.ltrim(text.text, DIGITS + _LETTERS + _MARKS)
        head = self.rtrim(before(text.text, minutes), DIGITS)
        lines = [f"WHEN {minutes} = '' THEN {text.text}", f"WHEN {head} LIKE '% ' THEN {head}"]
        day = self.step(node, "day", branching(lines), text)
        clock = self.step(node, "clock", f"substr({text.text}, length({day.text}) + 1)", day)
        return joined(f"rtrim({day.text})", [day]), clock

    def _iso_clock(self, node: Node, clock: Code) -> Code:
        """With a space before it, two digits for the hour, and no AM or PM."""
        text = clock.text
        rest = self.step(node, "minutes", self.ltrim(text, DIGITS), clock)
        digits = f"length({text}) - length({rest.text}) IN (1, 2) AND {rest.text} LIKE ':%'"
        hour = self.step(
            node, "hour", f"CASE WHEN {digits} THEN {self._whole(before(text, rest.text))} END", rest
        )
        ending = self.step(node, "ending", self.ltrim(rest.text, DIGITS + ":. "), rest)
        minutes = f"rtrim({before(rest.text, ending.text)})"
        hours = f"{self._remainder(hour.text, 12)} + CASE {ending.text} WHEN 'pm' THEN 12 ELSE 0 END"
        start = f"' ' || {self._two_digits(hour.text)}"
        lines = [
            f"WHEN {text} = '' THEN ''",
            f"WHEN {ending.text} = 'utc' THEN {start} || {minutes}",
            f"WHEN {ending.text} NOT IN ('am', 'pm') THEN {start} || upper({rest.text})",
            f"WHEN {hour.text} <= 12 THEN ' ' || {self._two_digits(hours)} || {minutes}",
        ]
        return joined(branching(lines), [hour, ending])

    def _iso_day(self, node: Node, day: Code) -> Code:
        day = self.hold(day, f"bare day {node.data.column}")
        trimmed = self.ltrim(self.rtrim(day.text, DIGITS + _MARKS), DIGITS + _MARKS)
        name = self.step(node, "name", trimmed, day)
        months = {each: MONTHS.index(each[:3]) + 1 for each in _MONTH_NAMES}
        named = self.hold(self.lookup(name, months), f"named {node.data.column}")
        shape = self.step(node, "shape", _shape(day.text, name.text), name)
        numbers = self._numbers(node, day)
        forms = self._forms(node.data.written, shape.text, named.text, *(each.text for each in numbers))
        lines = [
            f"WHEN {shape.text} IN {bracketed(packed(map(self.literal, shapes)))}\n    THEN {result}"
            for shapes, result in forms
        ]
        return joined(branching(lines), [named, shape, *numbers])

    def _numbers(self, node: Node, day: Code) -> list[Code]:
        """The first three runs of digits."""
        numbers = []
        rest = day
        for name in ("first", "second", "third"):
            start = self.ltrim(rest.text, _LETTERS + _MARKS)
            rest = self.step(node, f"after {name}", self.ltrim(start, DIGITS), rest)
            numbers.append(self.step(node, name, before(start, rest.text), rest))
        return numbers

    def _forms(
        self, written: WrittenDate, shape: str, named: str, first: str, second: str, third: str
    ) -> list[tuple[tuple[str, ...], str]]:
        """Each sort of shape, and its date in ISO 8601."""
        by_name = self._two_digits(named)
        parted = f"substr({first}, 5, 2)", f"substr({first}, 7)"
        month_and_day = self._in_order(first, second, written.order, f"{shape} LIKE '9.%'")
        return [
            (_YEAR_MONTH_DAY, _dashed(first, _padded(second), _padded(third))),
            (_YEAR_MONTH, _dashed(self._likely_year(first), second, "'01'")),
            (_MONTH_YEAR, _dashed(self._likely_year(second), _padded(first), "'01'")),
            (_YEAR_AND_NAME, _dashed(self._likely_year(first), by_name, "'01'")),
            (_RUN_TOGETHER, _dashed(self._likely_year(f"substr({first}, 1, 4)"), *parted)),
            (_with_short_years(_EITHER_ORDER), _dashed(self._year(third, written), month_and_day)),
            (_with_short_years(_WITH_NAME), _dashed(self._year(second, written), by_name, _padded(first))),
        ]

    def _in_order(self, first: str, second: str, order: str | None, is_dotted: str) -> str:
        """The month and the day. A number over 12 is a day; nobody writes the month first between dots."""
        month_first = _dashed(_padded(first), _padded(second))
        day_first = _dashed(_padded(second), _padded(first))
        lines = [f"WHEN {self._whole(second)} > 12 THEN {month_first}"]
        if order == "month":
            lines.append(f"WHEN {self._whole(first)} <= 12 THEN {month_first}")
        is_sure = f"{self._whole(first)} > 12 OR {self._whole(first)} = {self._whole(second)} OR {is_dotted}"
        lines.append(f"ELSE {day_first}" if order else f"WHEN {is_sure} THEN {day_first}")
        return branching(lines)

    def _year(self, digits: str, written: WrittenDate) -> str:
        lines = [f"WHEN 4 THEN {digits}"]
        if (last := written.last_year) is not None:
            years_ago = self._remainder(f"({last} - {self._whole(digits)})", 100)
            lines.append(f"WHEN 2 THEN {self._digits(f'{last} - {years_ago}')}")
        return branching(lines, f"length({digits})")

    def _likely_year(self, digits: str) -> str:
        """Without a day beside them, other numbers are hardly years."""
        return f"CASE WHEN {self._whole(digits)} BETWEEN 1600 AND 2199 THEN {digits} END"

    def _two_digits(self, number: str) -> str:
        return f"substr({self._digits(f'100 + {number}')}, 2)"

    def _whole(self, digits: str) -> str:
        return self.templates["whole"].format(digits)

    def _digits(self, number: str) -> str:
        return self.templates["digits"].format(number)

    def _remainder(self, number: str, divisor: int) -> str:
        return self.templates["remainder"].format(number, divisor)


def _shape(day: str, name: str) -> str:
    shape = f"replace({day}, {name}, 'M')"
    for digit in range(9):
        shape = f"replace({shape}, '{digit}', '9')"
    return f"replace(replace({shape}, '9999', 'Y'), '99', '9')"


def _with_short_years(shapes: tuple[str, ...]) -> tuple[str, ...]:
    return (*shapes, *(shape.replace("Y", "9") for shape in shapes))


def _dashed(*parts: str) -> str:
    return " || '-' || ".join(parts)


def _padded(digits: str) -> str:
    return f"substr('0' || {digits}, length({digits}))"

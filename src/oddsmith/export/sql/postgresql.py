"""The query for PostgreSQL."""

from collections.abc import Sequence
from typing import ClassVar

from oddsmith.base.graph import Node, Ranking
from oddsmith.base.records import cached_property
from oddsmith.export.printer import Code, Writer, bracketed, joined
from oddsmith.export.sql.reading import GROUPED, branching
from oddsmith.export.sql.select import SOURCE, SqlPrinter, quoted, renamed
from oddsmith.export.sql.with_nan import ISO_8601, ZONED, ArrayPrinter

# No number that fits this is out of range.
_DECIMAL = "'^ *[+-]?([0-9]{{1,40}}([.][0-9]{{0,40}})?|[.][0-9]{{1,40}})([eE][+-]?[0-9][0-9]?)? *$'"
# A column's own collation may be blind to case, and would then refuse regular expressions too.
_AS_TEXT = '{0}::TEXT COLLATE "default"'
# Products stay between these powers of e, which leaves room to add thousands of them.
_LEAST = -700
_MOST = 700


class PostgreSql(ArrayPrinter):
    """Lateral joins. PostgreSQL stops at an overflow and even at an underflow, so sizes are checked first."""

    title = "PostgreSQL"
    most_columns = 1600
    advice = "If the table has a column named like a result, export again and list the columns to keep."
    templates: ClassVar = {
        **SqlPrinter.templates,
        "is_number": "(json_typeof(to_json({0})) = 'number' OR pg_typeof({0}) = 'interval'::REGTYPE)",
        "parsed": f"CASE WHEN {{0}} ~ {_DECIMAL} THEN {{0}}::FLOAT8 END",
        # Text is the one type that every column can be cast to.
        "number": branching(
            [
                "WHEN 'real'::REGTYPE THEN {0}::TEXT::REAL",
                "WHEN 'float8'::REGTYPE THEN {0}::TEXT::FLOAT8",
                "WHEN 'bool'::REGTYPE THEN {0}::TEXT::BOOL::INT",
                "WHEN 'interval'::REGTYPE THEN date_part('epoch', {0}::TEXT::INTERVAL) / 86400",
                f"ELSE CASE WHEN {_AS_TEXT} ~ {{1}} THEN {{0}}::TEXT::FLOAT8 END",
            ],
            "pg_typeof({0})",
        ),
        "text": rf"btrim(coalesce({_AS_TEXT}, ''), E' \t\n\r' || chr(160))",
        # A database that isn't in UTF-8 would refuse chr(8239).
        "plain": r"btrim(regexp_replace({0}, E'[\\u00a0\\u202f]', ' ', 'g'))",
        "signs": r"regexp_replace(regexp_replace({0}, E'[\\u2212\\u2013]', '-'), E'\\u2019', '''', 'g')",
        # As JSON, a date is in ISO 8601 whatever the session's style. An old one's offset may have seconds.
        "moment": branching(
            [
                "WHEN pg_typeof({0}) = 'timestamptz'::REGTYPE",
                "    THEN to_json((to_json({0}) #>> '{{}}')::TIMESTAMPTZ AT TIME ZONE 'UTC') #>> '{{}}'",
                "ELSE btrim(to_json({0}) #>> '{{}}')",
            ]
        ),
        "date": branching(
            [
                f"WHEN {{0}} LIKE '0000%' OR {{0}} !~ {ISO_8601} THEN NULL",
                f"WHEN {{0}} ~ {ZONED} THEN date_part('epoch', {{0}}::TIMESTAMPTZ) / 86400",
                "ELSE date_part('epoch', {0}::TIMESTAMP) / 86400",
            ]
        ),
        "log2": "ln({0}) / ln(2::FLOAT8)",
        "log10": "log({0})",
        "exp": branching(
            [
                f"WHEN {{0}} < {_LEAST} THEN 0",
                f"WHEN {{0}} < {_MOST} THEN exp({{0}})",
                f"WHEN {{0}} < 'NaN' THEN {ArrayPrinter.infinity}",
            ]
        ),
        "sigmoid": branching(
            [f"WHEN {{0}} < {_LEAST} THEN 0", f"WHEN {{0}} > {_MOST} THEN 1", "ELSE 1 / (1 + exp(-{0}))"]
        ),
        "among": "{0} = ANY({1})",
        "finite": "CASE WHEN abs({0}) < 'Infinity' THEN {0} END",
    }

    def writers(self) -> dict[str, Writer]:
        """Products and powers are guarded too."""
        return super().writers() | {
            "*": self._write_product,
            "^": self._write_power,
        }

    def by(self, template: str, argument: Code) -> Code:
        """The pattern of a number is written once."""
        if template == "number":
            return self.fill(self.templates["number"], argument, self._decimal_pattern)
        return super().by(template, argument)

    @cached_property
    def _decimal_pattern(self) -> Code:
        return self.hold(Code(_DECIMAL.format() + "::TEXT", depth=1), "decimal")

    def is_grouped(self, digits: Code, mark: Code) -> Code:
        """By a regular expression."""
        return joined(f"({digits.text} ~ {self.literal(f'^{GROUPED}$')})", [digits, mark])

    def ranking(self, ranking: Ranking, pushes: Sequence[Code]) -> Code:
        """By sorting a table of values."""
        return joined("ARRAY" + bracketed(self.sorted_values(ranking, pushes)), pushes)

    def _write_number(self, node: Node) -> Code:
        read = super()._write_number(node)
        if node.name is None:  # A group's member, which is only ever multiplied.
            return read
        read = self.hold(read, f"raw {node.data.column}")
        return self.fill("CASE WHEN abs({0}) < 1e304 THEN {0} END", read)

    def _write_pick(self, node: Node, index: Code) -> Code:
        return self.fill("{0}::FLOAT8", super()._write_pick(node, index))

    def _write_steps(self, node: Node, value: Code) -> Code:
        return self.fill("{0}::FLOAT8", super()._write_steps(node, value))

    def _write_interpolation(self, node: Node, value: Code) -> Code:
        """Just past a knot at zero, a product could underflow."""
        knots = node.data.knots
        if 0 in knots and len(knots) > 1:
            tiny = 1e-30 * min(abs(knot) for knot in knots if knot)
            value = self.fill(f"CASE WHEN abs({{0}}) < {tiny:.0e} THEN 0 ELSE {{0}} END", value)
        return self.fill("{0}::FLOAT8", super()._write_interpolation(node, value))

    def _write_case(self, node: Node, *parts: Code) -> Code:
        return self.fill("{0}::FLOAT8", super()._write_case(node, *parts))

    def _write_product(self, node: Node, left: Code, right: Code) -> Code:
        first, second = node.arguments
        if first.operation == "constant":
            return self._scaled(f"{left.text} * {{0}}", abs(first.data), right)
        if second.operation == "constant":
            return self._scaled(f"{right.text} * {{0}}", abs(second.data), left)
        return self._times(left, right)

    def _write_quotient(self, node: Node, top: Code, bottom: Code) -> Code:
        if node.arguments[1].is_nonzero_constant:
            return self._scaled(f"{{0}} / {bottom.text}", 1 / abs(node.arguments[1].data), top)
        zeros = [f"WHEN {{1}} = 0 THEN nullif(sign({{0}}), 0) * {self.infinity}", "WHEN {0} = 0 THEN 0 / {1}"]
        return self.fill(_sized(zeros, "ln(abs({0})) - ln(abs({1}))", "{0} / {1}"), top, bottom)

    def _write_power(self, node: Node, base: Code, power: Code) -> Code:
        base = self.hold(base)
        power = self.hold(power)
        size = self._times(power, self.fill("ln(nullif(abs({0}::FLOAT8), 0))", base))
        special = [
            "WHEN {0} = 0 AND {1} >= 0 THEN power({0}, {1})",
            f"WHEN {{0}} = 0 AND {{1}} < 0 THEN {self.infinity}",
            "WHEN {0} < 0 AND {1} <> floor({1}) THEN NULL",
        ]
        return self.fill(_sized(special, "{2}", "power({0}, {1})"), base, power, size)

    def _times(self, left: Code, right: Code) -> Code:
        zeros = ["WHEN {0} = 0 OR {1} = 0 THEN {0} * {1}"]
        return self.fill(_sized(zeros, "ln(abs({0})) + ln(abs({1}))", "{0} * {1}"), left, right)

    def _scaled(self, template: str, scale: float, value: Code) -> Code:
        """A value times a constant of size `scale`: zero for an underflow, and null for an overflow."""
        if not scale:
            return self.fill(f"({template})", value)
        least, most = (f"{min(max(10.0**power / scale, 1e-320), 1e308):.0e}" for power in (-300, 304))
        return self.fill(
            f"CASE WHEN abs({{0}}) < {least} THEN 0 WHEN abs({{0}}) < {most} THEN {template} END", value
        )

    def select(self) -> str:
        """A lateral join for each layer of steps."""
        self.require_room(max(map(len, self.layers())))
        # The OFFSET keeps PostgreSQL from copying each step's formula into every place that uses it.
        joins = "\nCROSS JOIN LATERAL ".join(
            bracketed(f"{self.selection(steps)}\nOFFSET 0") + f" AS step_{number}"
            for number, steps in enumerate(self.layers(), 1)
        )
        scoring = bracketed(f"{self.listing(self.results())}\nFROM {joins}\nOFFSET 0")
        selection = self.listing([*self.kept(f"{SOURCE}.*"), *self._named_results()])
        return f"{selection}\nFROM {self._table()}\nCROSS JOIN LATERAL {scoring} AS scored"

    def _named_results(self) -> list[str]:
        """A bare name is an error if the table has it too. With a star, both columns would have that name."""
        if self.source.keep is not None:
            return ["scored.*"]
        return [f"{quoted(name)} /* If ambiguous, export with columns. */" for name in self.result_names]

    @property
    def _giving_way(self) -> list[str]:
        """PostgreSQL renames no column by itself, and refuses a view in which two share a name."""
        if self.source.keep is not None:
            return []
        known = {*self.columns, *self.source.likely}
        return [name for name in self.result_names if name in known]

    def column(self, node: Node) -> Code:
        """Under its new name, if it gave way to a result."""
        if node.data.column in self._giving_way:
            return Code(f"{SOURCE}.{quoted(renamed(node.data.column))}")
        return super().column(node)

    def _table(self) -> str:
        """Columns are renamed by place, and a natural join to a table without rows moves one to the front.

        If the table lacks that column, the inner SELECT finds the null one around it.
        """
        table = f"{self.table} AS {SOURCE}"
        for name in self._giving_way:
            column = quoted(name)
            empty = (
                f"SELECT (SELECT {column} FROM {self.table}) AS {column}\n"
                f"FROM (SELECT NULL AS {column}) AS absent WHERE FALSE"
            )
            join = f"{bracketed(empty)} AS front\nNATURAL RIGHT JOIN {table}"
            table = f"{bracketed(join)} AS {SOURCE} ({quoted(renamed(name))})"
        return table


def _sized(special: list[str], size: str, result: str) -> str:
    """A template that works out `result` only if its logarithm, `size`, is in range."""
    return branching([*special, f"WHEN {size} < {_LEAST} THEN 0", f"WHEN {size} < {_MOST} THEN {result}"])

"""How each SQL engine reads a column, what it would refuse, and how it chains steps.

A template's `{0}` is its argument, so a regular expression's braces are doubled.
"""

import math
from collections.abc import Sequence
from typing import Any, ClassVar

from oddsmith.base.graph import Node
from oddsmith.export.printer import Code, bracketed, joined, packed
from oddsmith.export.sql.reading import DIGITS, GROUPED, branching
from oddsmith.export.sql.select import SOURCE, SqlPrinter, quoted, renamed

# Space, tab, line ends and the no-break space.
_SPACES = (32, 9, 10, 13, 160)
_CHR_SPACES = " || ".join(f"chr({code})" for code in _SPACES)
_ZONED = "'.*:[0-9.]+ ?(Z|[+-][0-9:]+)'"
_DAY = (
    "([0-9]{{4}}-((0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)"
    "|([0-9][0-9](0[48]|[2468][048]|[13579][26])|([02468][048]|[13579][26])00)-02-29)"
)
_CLOCK = "[T ]([01][0-9]|2[0-3]):[0-5][0-9](:[0-5][0-9]([.][0-9]{{1,9}})?)?"
_ZONE = " ?(Z|[+-](0[0-9]|1[0-5])(:?[0-5][0-9])?)"
_ISO_8601 = f"'^{_DAY}({_CLOCK}({_ZONE})?)?$'"
# Comparing with a number converts text only if all of it is a number; a cast alone takes "?" for 0.
_SQLITE_NUMBER = "CASE WHEN {0} = CAST({0} AS NUMERIC) THEN CAST({0} AS REAL) END"


class Sqlite(SqlPrinter):
    """With no lateral joins, one subquery works out a row's results and passes them on as a JSON array.

    SQLite turns NaN into NULL by itself. Its JSON keeps 15 digits, which is why decisions are taken inside.
    """

    title = "SQLite 3.38 or later"
    most_columns = 2000
    infinity = "9e999"
    templates: ClassVar = {
        **SqlPrinter.templates,
        "is_number": "typeof({0}) IN ('integer', 'real')",
        "number": _SQLITE_NUMBER,
        "parsed": _SQLITE_NUMBER,
        "text": f"trim(coalesce({{0}}, ''), char{_SPACES})",
        "plain": "trim(replace(replace({0}, char(160), ' '), char(8239), ' '))",
        "signs": "replace(replace(replace({0}, char(8722), '-'), char(8211), '-'), char(8217), '''')",
        "moment": "trim({0})",
        "date": branching(
            [
                "WHEN {0} LIKE '0000%' OR {0} LIKE '%  %' OR {0} GLOB '*[^0-9TZ :.+-]*' THEN NULL",
                "WHEN length({0}) > 10 AND {0} NOT GLOB '??????????[T ][0-9]*' THEN NULL",
                "WHEN {0} LIKE '%.%.%' OR {0} LIKE '%.%' AND {0} NOT GLOB '*:??:??.[0-9]*' THEN NULL",
                "WHEN date(substr({0}, 1, 10), '+0 days') = substr({0}, 1, 10) THEN CASE substr({0}, 20, 1)",
                "    WHEN '.' THEN unixepoch(substr({0}, 1, 19) || ltrim(substr({0}, 20), '.0123456789'))",
                "        + CAST(substr({0}, 20) AS REAL)",
                "    ELSE unixepoch({0})",
                "END / 86400.0",
            ]
        ),
        "finite": "CASE WHEN abs({0}) < 9e999 THEN {0} END",
        "max": "max",
    }

    def is_grouped(self, digits: Code, mark: Code) -> Code:
        """SQLite has no regular expressions, but it can write the whole part in threes itself."""
        template = "replace(printf('%,d', CAST(replace({0}, {1}, '') AS INTEGER)), ',', {1})"
        whole = self.hold(self.fill(template, digits, mark), "whole")
        ending = f"rtrim(substr({{0}}, length({{2}}) + 1), {DIGITS})"
        tests = [
            "{1} IN (',', '.', ' ', '''') AND length({2}) > 4 AND substr({0}, 1, length({2})) = {2}",
            f"{ending} IN ('', '.', ',') AND {ending} <> {{1}}",
        ]
        return self.fill(bracketed("\nAND ".join(tests)), digits, mark, whole)

    def select(self) -> str:
        self.require_room(len(self.steps))
        layers = self.layers()
        chain: list[str] = []
        for number, steps in enumerate(layers, 1):
            # The OFFSET keeps SQLite from copying each step's formula into every place that uses it.
            after = f"{self.selection(steps, '*')}\nFROM step_{number - 1} LIMIT 1 OFFSET 0"
            chain.append(f"step_{number} AS {bracketed(after if chain else self.selection(steps))}")
        array = "json_array" + bracketed(",\n".join(code.text for code in self.outputs.values()))
        scoring = "WITH " + ",\n".join(chain) + f"\nSELECT json_array({array})\nFROM step_{len(layers)}"
        results = [f"scored.value ->> {place} AS {quoted(name)}" for place, name in enumerate(self.outputs)]
        selection = self.listing([*self.kept(f"{SOURCE}.*"), *results])
        # Inside a bracketed join, a column whose name is already taken gets a suffix, as in "decision:1".
        taken = packed(f"NULL AS {name}" for name in self.placeholders())
        table = (
            bracketed(f"(SELECT {taken}) AS taken CROSS JOIN {self.source.text} AS {SOURCE}") + " AS renamed"
        )
        return f"{selection}\nFROM {table}\nCROSS JOIN json_each({bracketed(scoring)}) AS scored"


class _WithNan(SqlPrinter):
    """These engines have a NaN, which they take to be equal to itself and above every number."""

    infinity = "'Infinity'::FLOAT8"

    def write_comparison(self, node: Node, *sides: Code) -> Code:
        sound = [
            self.fill("nullif({0.text}, 'NaN')", code) if _may_be_nan(each) else code
            for each, code in zip(node.arguments, sides, strict=True)
        ]
        return self.infix(node.operation, sound)

    def lookup(self, key: Code, entries: dict[Any, Any], remarks: Sequence[str] = ()) -> Code:
        """A long CASE is slow to plan and to run, and an array isn't."""
        if len(entries) <= 100:
            return super().lookup(key, entries, remarks)
        place = f"CAST({key.text} AS INTEGER) + 1"
        if not isinstance(next(iter(entries)), int):
            place = f"array_position({self._array(list(entries))}, {self.comparable(key, entries)})"
        return joined(f"({self._array(list(entries.values()))})[{place}]", [key])

    def _array(self, items: list[Any]) -> str:
        array = f"ARRAY{bracketed(packed(map(self.literal, items)), '[]')}"
        return f"CAST({array} AS FLOAT8[])" if isinstance(items[0], float) else array


def _may_be_nan(node: Node) -> bool:
    """Only arithmetic gives a NaN: columns are read without it."""
    return node.operation in ("+", "-", "*", "/", "^", "abs", "exp", "sqrt", "log", "log1p", "log2", "log10")


# A cast alone takes 4_1 for 41, and +-1 for -1.
_DUCKDB_PARSED = (
    "CASE WHEN NOT regexp_matches({0}::TEXT, '_|[+]-') THEN nullif(TRY_CAST({0} AS DOUBLE), 'NaN') END"
)


class DuckDb(_WithNan):
    """A chain of projections, which keeps the rows' order."""

    title = "DuckDB"
    most_columns = 20_000
    templates: ClassVar = {
        **SqlPrinter.templates,
        "is_number": "regexp_full_match(typeof({0}), '.*INT|U?INTEGER|FLOAT|DOUBLE|DECIMAL.*|INTERVAL')",
        "number": branching(
            [
                "WHEN typeof({0}) = 'INTERVAL' THEN epoch(TRY_CAST({0}::TEXT AS INTERVAL)) / 86400",
                "WHEN typeof({0}) = 'VARCHAR' OR typeof({0}) LIKE 'ENUM%' THEN " + _DUCKDB_PARSED,
                "ELSE nullif(TRY_CAST({0} AS DOUBLE), 'NaN')",
            ]
        ),
        "parsed": _DUCKDB_PARSED,
        "exactly": '{0} COLLATE "binary"',
        "text": f"trim(coalesce(CAST({{0}} AS TEXT), ''), {_CHR_SPACES})",
        "plain": "trim(replace(replace({0}, chr(160), ' '), chr(8239), ' '))",
        "signs": "replace(replace(replace({0}, chr(8722), '-'), chr(8211), '-'), chr(8217), '''')",
        "moment": branching(
            [
                # In a session's own zone, an old date may have an offset in seconds.
                "WHEN typeof({0}) = 'TIMESTAMP WITH TIME ZONE'",
                "    THEN CAST(make_timestamp(epoch_us(TRY_CAST({0} AS TIMESTAMPTZ))) AS TEXT)",
                "ELSE trim(CAST({0} AS TEXT))",
            ]
        ),
        "date": branching(
            [
                f"WHEN {{0}} LIKE '0000%' OR NOT regexp_matches({{0}}, {_ISO_8601}) THEN NULL",
                f"WHEN regexp_full_match({{0}}, {_ZONED})",
                "    THEN epoch_us(TRY_CAST({0} AS TIMESTAMPTZ)) / 864e8",
                "ELSE epoch_us(TRY_CAST({0} AS TIMESTAMP)) / 864e8",
            ]
        ),
        "finite": "CASE WHEN isfinite({0}) THEN {0} END",
    }

    def is_grouped(self, digits: Code, mark: Code) -> Code:
        return joined(f"regexp_full_match({digits.text}, {self.literal(GROUPED)})", [digits, mark])

    def constant(self, value: float) -> str:
        """Without an exponent it would be a decimal."""
        text = super().constant(value)
        return f"{text.removesuffix('.0')}e0" if math.isfinite(value) and "e" not in text else text

    def select(self) -> str:
        chain = []
        table = f"{self.source.text} AS {SOURCE}"
        for number, steps in enumerate(self.layers(), 1):
            body = f"{self.selection(steps, '*')}\nFROM {table}"
            chain.append(f"__step_{number} AS {bracketed(body)}")
            table = f"__step_{number} AS {SOURCE}"
        ours = [step.name for step in self.steps]
        if self.source.keep is None:
            # In a subquery, a column whose name is already taken gets a suffix, as in decision_1.
            taken = packed(f"NULL AS {name}" for name in self.placeholders())
            body = f"{self.listing([taken, '*'])}\nFROM {table}"
            chain.append(f"__renamed AS {bracketed(body)}")
            table = "__renamed"
            ours += self.placeholders()
        kept = self.kept(f"* EXCLUDE {bracketed(packed(ours))}")
        return "WITH " + ",\n".join(chain) + f"\n{self.listing([*kept, *self.results()])}\nFROM {table}"


# No number that fits this is out of range.
_DECIMAL = "'^ *[+-]?([0-9]{{1,40}}([.][0-9]{{0,40}})?|[.][0-9]{{1,40}})([eE][+-]?[0-9][0-9]?)? *$'"
# A column's own collation may be blind to case, and would then refuse regular expressions too.
_AS_TEXT = '{0}::TEXT COLLATE "default"'
# Products stay between these powers of e, which leaves room to add thousands of them.
_LEAST, _MOST = -700, 700


class PostgreSql(_WithNan):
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
                "WHEN pg_typeof({0}) = 'real'::REGTYPE THEN {0}::TEXT::REAL",
                "WHEN pg_typeof({0}) = 'float8'::REGTYPE THEN {0}::TEXT::FLOAT8",
                "WHEN pg_typeof({0}) = 'bool'::REGTYPE THEN {0}::TEXT::BOOL::INT",
                "WHEN pg_typeof({0}) = 'interval'::REGTYPE",
                "    THEN date_part('epoch', {0}::TEXT::INTERVAL) / 86400",
                f"WHEN {_AS_TEXT} ~ {_DECIMAL} THEN {{0}}::TEXT::FLOAT8",
            ]
        ),
        "text": f"btrim(coalesce({_AS_TEXT}, ''), {_CHR_SPACES})",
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
                f"WHEN {{0}} LIKE '0000%' OR {{0}} !~ {_ISO_8601} THEN NULL",
                f"WHEN {{0}} ~ {_ZONED} THEN date_part('epoch', {{0}}::TIMESTAMPTZ) / 86400",
                "ELSE date_part('epoch', {0}::TIMESTAMP) / 86400",
            ]
        ),
        "log2": "ln({0}) / ln(2::FLOAT8)",
        "log10": "log({0})",
        "exp": branching(
            [
                f"WHEN {{0}} < {_LEAST} THEN 0",
                f"WHEN {{0}} < {_MOST} THEN exp({{0}})",
                f"WHEN {{0}} < 'NaN' THEN {_WithNan.infinity}",
            ]
        ),
        "sigmoid": branching(
            [f"WHEN {{0}} < {_LEAST} THEN 0", f"WHEN {{0}} > {_MOST} THEN 1", "ELSE 1 / (1 + exp(-{0}))"]
        ),
        "finite": "CASE WHEN abs({0}) < 'Infinity' THEN {0} END",
    }

    def is_grouped(self, digits: Code, mark: Code) -> Code:
        return joined(f"({digits.text} ~ {self.literal(f'^{GROUPED}$')})", [digits, mark])

    def write_number(self, node: Node) -> Code:
        read = super().write_number(node)
        if node.name is None:  # A group's member, which is only ever multiplied.
            return read
        return self.fill(
            "CASE WHEN abs({0}) < 1e304 THEN {0} END", self.hold(read, f"raw {node.data.column}")
        )

    def write_pick(self, node: Node, index: Code) -> Code:
        return self.fill("{0}::FLOAT8", super().write_pick(node, index))

    def write_case(self, node: Node, *parts: Code) -> Code:
        return self.fill("{0}::FLOAT8", super().write_case(node, *parts))

    def write_product(self, node: Node, left: Code, right: Code) -> Code:
        for each, factor, other in zip(node.arguments, (left, right), (right, left), strict=True):
            if each.operation == "constant":
                return self._scaled(f"{factor.text} * {{0}}", abs(each.data), other)
        return self._times(left, right)

    def write_quotient(self, node: Node, top: Code, bottom: Code) -> Code:
        if node.arguments[1].is_nonzero_constant:
            return self._scaled(f"{{0}} / {bottom.text}", 1 / abs(node.arguments[1].data), top)
        zeros = [f"WHEN {{1}} = 0 THEN nullif(sign({{0}}), 0) * {self.infinity}", "WHEN {0} = 0 THEN 0 / {1}"]
        return self.fill(_sized(zeros, "ln(abs({0})) - ln(abs({1}))", "{0} / {1}"), top, bottom)

    def write_power(self, node: Node, base: Code, power: Code) -> Code:
        base, power = self.hold(base), self.hold(power)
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
        if not scale:
            return self.fill(f"({template})", value)
        least, most = (f"{min(max(10.0**power / scale, 1e-320), 1e308):.0e}" for power in (-300, 304))
        return self.fill(
            f"CASE WHEN abs({{0}}) < {least} THEN 0 WHEN abs({{0}}) < {most} THEN {template} END", value
        )

    def select(self) -> str:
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
        known = {*self.columns, *self.source.likely}
        return [name for name in self.result_names if name in known] if self.source.keep is None else []

    def column(self, node: Node) -> Code:
        if node.data.column in self._giving_way:
            return Code(f"{SOURCE}.{quoted(renamed(node.data.column))}")
        return super().column(node)

    def _table(self) -> str:
        """Columns are renamed by place, and a natural join to a table without rows moves one to the front.

        If the table lacks that column, the inner SELECT finds the null one around it.
        """
        table = f"{self.source.text} AS {SOURCE}"
        for name in self._giving_way:
            column = quoted(name)
            empty = (
                f"SELECT (SELECT {column} FROM {self.source.text}) AS {column}\n"
                f"FROM (SELECT NULL AS {column}) AS absent WHERE FALSE"
            )
            join = f"{bracketed(empty)} AS front\nNATURAL RIGHT JOIN {table}"
            table = f"{bracketed(join)} AS {SOURCE} ({quoted(renamed(name))})"
        return table


def _sized(special: list[str], size: str, result: str) -> str:
    """A template that works out `result` only if its logarithm, `size`, is in range."""
    return branching([*special, f"WHEN {size} < {_LEAST} THEN 0", f"WHEN {size} < {_MOST} THEN {result}"])


DIALECTS: dict[str, type[SqlPrinter]] = {"sqlite": Sqlite, "duckdb": DuckDb, "postgresql": PostgreSql}

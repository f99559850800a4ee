"""The query for SQLite."""

from collections.abc import Sequence
from typing import Any, ClassVar

from oddsmith.base.graph import Ranking, ScoringGraph
from oddsmith.export.printer import Code, bracketed, joined, packed
from oddsmith.export.sql.reading import DIGITS, SPACES, branching
from oddsmith.export.sql.select import SOURCE, SourceTable, SqlPrinter, quoted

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
        "text": f"trim(coalesce({{0}}, ''), char{SPACES})",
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
        "among": "{0} IN {1}",
        "ranked": "{0} ->> {1}",
        "entry": "({0} ->> CAST({1.text} AS INTEGER))",
    }

    def __init__(self, graph: ScoringGraph, source: SourceTable) -> None:
        self._word_tables: list[str] = []
        super().__init__(graph, source)

    def word_list(self, words: Sequence[str], name: str) -> Code:
        """A table, before the steps."""
        name = self.identifier(name)
        values = bracketed("VALUES " + packed(f"({self.literal(word)})" for word in words))
        self._word_tables.append(f"{name} AS {values}")
        return Code(name)

    def ranking(self, ranking: Ranking, pushes: Sequence[Code]) -> Code:
        """By sorting a table of values."""
        names = bracketed(self.sorted_values(ranking, pushes))
        return joined(f"(SELECT json_group_array(name) FROM {names})", pushes)

    def array(self, items: Sequence[Any]) -> str:
        """SQLite has arrays only in JSON."""
        return "'" + bracketed(packed(map(self.literal, items)), "[]") + "'"

    def is_grouped(self, digits: Code, mark: Code) -> Code:
        """SQLite has no regular expressions, but it can write the whole part in threes itself."""
        template = "replace(printf('%,d', CAST(replace({0}, {1}, '') AS INTEGER)), ',', {1})"
        whole = self.hold(self.fill(template, digits, mark), "whole")
        ending = f"rtrim(substr({{0}}, length({{2}}) + 1), '{DIGITS}')"
        tests = [
            "{1} IN (',', '.', ' ', '''') AND length({2}) > 4 AND substr({0}, 1, length({2})) = {2}",
            f"{ending} IN ('', '.', ',') AND {ending} <> {{1}}",
        ]
        return self.fill(bracketed("\nAND ".join(tests)), digits, mark, whole)

    def select(self) -> str:
        """A subquery for each row, with a common table expression for each layer of steps."""
        self.require_room(len(self.steps))
        layers = self.layers()
        chain: list[str] = []
        for number, steps in enumerate(layers, 1):
            # The OFFSET keeps SQLite from copying each step's formula into every place that uses it.
            after = f"{self.selection(steps, '*')}\nFROM step_{number - 1} LIMIT 1 OFFSET 0"
            chain.append(f"step_{number} AS {bracketed(after if chain else self.selection(steps))}")
        array = "json_array" + bracketed(",\n".join(code.text for code in self.outputs.values()))
        tables = ",\n".join([*self._word_tables, *chain])
        scoring = f"WITH {tables}\nSELECT json_array({array})\nFROM step_{len(layers)}"
        results = [f"scored.value ->> {place} AS {quoted(name)}" for place, name in enumerate(self.outputs)]
        selection = self.listing([*self.kept(f"{SOURCE}.*"), *results])
        # Inside a bracketed join, a column whose name is already taken gets a suffix, as in "decision:1".
        taken = packed(f"NULL AS {name}" for name in self.placeholders())
        join = f"(SELECT {taken}) AS taken CROSS JOIN {self.table} AS {SOURCE}"
        table = f"{bracketed(join)} AS renamed"
        return f"{selection}\nFROM {table}\nCROSS JOIN json_each({bracketed(scoring)}) AS scored"

"""The query for DuckDB."""

import math
from collections.abc import Sequence
from typing import ClassVar

from oddsmith.base.graph import Ranking, ScoringGraph
from oddsmith.export.printer import Code, Statement, bracketed, joined, packed
from oddsmith.export.sql.reading import GROUPED, branching
from oddsmith.export.sql.select import SOURCE, SourceTable, SqlPrinter
from oddsmith.export.sql.with_nan import ISO_8601, ZONED, ArrayPrinter, with_exponent

_SPACES = r"E' \t\n\r' || chr(160)"
_GIVEN = "__given"
_READ = "__read"
_EVERY_NUMBER = rf'"{_READ}\1"'
# A cast alone takes 4_1 for 41, and +-1 for -1.
_DUCKDB_PARSED = (
    "CASE WHEN NOT regexp_matches({0}::TEXT, '_|[+]-') THEN nullif(TRY_CAST({0} AS DOUBLE), 'NaN') END"
)


class DuckDb(ArrayPrinter):
    """A chain of projections, which keeps the rows' order."""

    title = "DuckDB"
    most_columns = 20_000
    templates: ClassVar = {
        **SqlPrinter.templates,
        "is_number": "regexp_full_match(typeof({0}), '.*INT|U?INTEGER|FLOAT|DOUBLE|DECIMAL.*|INTERVAL')",
        "number": branching(
            [
                "WHEN typeof({0}) = 'INTERVAL' THEN epoch(TRY_CAST({0}::TEXT AS INTERVAL)) / 86400",
                "WHEN typeof({0}) ~ 'VARCHAR|ENUM.*' AND regexp_matches({0}::TEXT, '_|[+]-') THEN NULL",
                "ELSE nullif(TRY_CAST({0} AS DOUBLE), 'NaN')",
            ]
        ),
        "parsed": _DUCKDB_PARSED,
        "exactly": '{0} COLLATE "binary"',
        "text": f"trim(coalesce({{0}}::TEXT, ''), {_SPACES})",
        "plain": "trim(translate({0}, chr(160) || chr(8239), '  '))",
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
                f"WHEN {{0}} LIKE '0000%' OR NOT regexp_matches({{0}}, {ISO_8601}) THEN NULL",
                f"WHEN regexp_full_match({{0}}, {ZONED})",
                "    THEN epoch_us(TRY_CAST({0} AS TIMESTAMPTZ)) / 864e8",
                "ELSE epoch_us(TRY_CAST({0} AS TIMESTAMP)) / 864e8",
            ]
        ),
        "among": "list_contains({1}, {0})",
        "finite": "CASE WHEN isfinite({0}) THEN {0} END",
    }

    def __init__(self, graph: ScoringGraph, source: SourceTable) -> None:
        self._read: dict[Code, Code] = {}
        super().__init__(graph, source)

    def by(self, template: str, argument: Code) -> Code:
        """How to read a number is written once, for all the columns that the first step calls given."""
        if template != "number":
            return super().by(template, argument)
        if not self._read:
            reading = self.templates["number"].format(f"COLUMNS('^{_GIVEN}(.*)')")
            self.steps.append(Statement(_EVERY_NUMBER, reading, layer=2))
        if argument not in self._read:
            name = self.identifier(f"given {argument.text.removeprefix(SOURCE)}")
            self.steps.append(Statement(name, argument.text, layer=1))
            self._read[argument] = Code(name.replace(_GIVEN, _READ, 1), layer=2)
        return self._read[argument]

    def is_grouped(self, digits: Code, mark: Code) -> Code:
        """By a regular expression."""
        return joined(f"regexp_full_match({digits.text}, {self.literal(GROUPED)})", [digits, mark])

    def constant(self, value: float) -> str:
        """Without an exponent it would be a decimal."""
        return with_exponent(value) if math.isfinite(value) else super().constant(value)

    def ranking(self, ranking: Ranking, pushes: Sequence[Code]) -> Code:
        """By sorting a list of pairs."""
        pairs = bracketed(self.named_pushes(ranking, pushes, "{{'push': {push}, 'name': {name}}}"), "[]")
        return joined(f"[__pair.name FOR __pair IN list_reverse_sort({pairs}) IF __pair.push > 0]", pushes)

    def select(self) -> str:
        """A common table expression for each layer of steps."""
        chain, table = self.chained()
        ours = [step.name for step in self.steps if step.name != _EVERY_NUMBER]
        ours += [number.text for number in self._read.values()]
        if self.source.keep is None:
            # In a subquery, a column whose name is already taken gets a suffix, as in decision_1.
            taken = packed(f"NULL AS {name}" for name in self.placeholders())
            body = f"{self.listing([taken, '*'])}\nFROM {table}"
            chain.append(f"__renamed AS {bracketed(body)}")
            table = "__renamed"
            ours += self.placeholders()
        kept = self.kept(f"* EXCLUDE {bracketed(packed(ours))}")
        return "WITH " + ",\n".join(chain) + f"\n{self.listing([*kept, *self.results()])}\nFROM {table}"

"""The query for Spark, which Databricks runs too."""

from collections.abc import Sequence
from typing import Any, ClassVar

from oddsmith.base.errors import DataError
from oddsmith.base.graph import Ranking
from oddsmith.export.printer import Code, bracketed, joined, packed
from oddsmith.export.sql.reading import branching
from oddsmith.export.sql.select import quoted
from oddsmith.export.sql.warehouse import SPACES, Warehouse
from oddsmith.export.sql.with_nan import LONGEST_CASE

# Spark puts a setting or a variable of the environment in place of ${name}, wherever that stands.
_VARIABLE = "${"


class Spark(Warehouse):
    """It works with and without ANSI mode, and in any time zone."""

    title = "Spark 3.4 or later"
    most_columns = 20_000
    infinity = "double('inf')"
    without_nan = "nanvl({0.text}, NULL)"
    templates: ClassVar = {
        **Warehouse.templates,
        "matches": "{0} RLIKE {1}",
        "double": "try_cast({0} AS DOUBLE)",
        "days": "unix_date(try_cast({0} AS DATE))",
        "whole": "try_cast({0} AS INT)",
        "digits": "string({0})",
        "is_number": "typeof({0}) RLIKE 'int|float|double|decimal'",
        # A cast alone takes 1f for 1, and a timestamp for its seconds.
        "number": branching(
            [
                "WHEN typeof({0}) LIKE 'timestamp%' THEN NULL",
                "WHEN typeof({0}) LIKE 'string%' AND {0} RLIKE '[dfxDFX]' THEN NULL",
                "ELSE nanvl(try_cast({0} AS DOUBLE), NULL)",
            ]
        ),
        # Its chr goes only up to 255.
        "plain": r"trim(translate({0}, '\u00a0\u202f', '  '))",
        "text": f"btrim(coalesce(string({{0}}), ''), {SPACES})",
        # A timestamp's own text is in the session's zone, and doesn't say so.
        "moment": branching(
            [
                "WHEN typeof({0}) = 'timestamp' THEN string(",
                "    TIMESTAMP_NTZ '1970-01-01'",
                "    + unix_micros(try_cast({0} AS TIMESTAMP)) * INTERVAL '0.000001' SECOND",
                ")",
                "ELSE trim(string({0}))",
            ]
        ),
        "among": "array_contains({1}, {0})",
        # Its floor gives an integer, which can overflow.
        "floor": "CASE WHEN abs({0}) < 1e16 THEN floor({0}) ELSE {0} END",
        # In ANSI mode a subscript can fail on a null place.
        "entry": "get({0}, int({1.text}))",
        "ranked": "get({0}, {1})",
    }

    def name(self, name: str) -> str:
        """In backquotes."""
        if _VARIABLE in name:
            raise DataError(f"Spark would take part of the name {name!r:.60} for a variable. Rename it.")
        return quoted(name, "`")

    def literal(self, value: Any) -> str:
        """Text can't name a variable."""
        return super().literal(value).replace(_VARIABLE, r"\u0024{")

    def laid_out(self, query: str) -> str:
        """Nor can a comment, and a backslash at its end would carry it on to the next line."""
        return super().laid_out(query.replace(_VARIABLE, "$ {").replace("\\\n", "\\ \n"))

    def ltrim(self, text: str, characters: str) -> str:
        """Spark's own ltrim takes the characters first."""
        return f"trim(LEADING {self.literal(characters)} FROM {text})"

    def rtrim(self, text: str, characters: str) -> str:
        """And so does its rtrim."""
        return f"trim(TRAILING {self.literal(characters)} FROM {text})"

    def array(self, items: Sequence[Any]) -> str:
        """As a call."""
        return "array" + bracketed(packed(map(self.literal, items)))

    def lookup(self, key: Code, entries: dict[Any, Any], remarks: Sequence[str] = ()) -> Code:
        """Spark compiles a CASE to Java, and can't finish with thousands of branches."""
        if len(entries) <= LONGEST_CASE:
            return super().lookup(key, entries, remarks)
        values = self.array(list(entries.values()))
        if isinstance(next(iter(entries)), int):
            return joined(f"get({values}, int({key.text}))", [key])
        return joined(
            f"try_element_at(map_from_arrays({self.array(list(entries))}, {values}), {key.text})", [key]
        )

    def ranking(self, ranking: Ranking, pushes: Sequence[Code]) -> Code:
        """By sorting an array of pairs."""
        pairs = bracketed(self.named_pushes(ranking, pushes, "struct({push} AS push, {name} AS name)"))
        return joined(f"filter(sort_array(array{pairs}, FALSE), __pair -> __pair.push > 0).name", pushes)

    def every_column(self) -> str:
        """They are carried along in a struct, since Spark 3 can't leave columns out of a star."""
        return "__row.*"

    def select(self, *first: str) -> str:
        """The struct is made only if it is needed."""
        return super().select(*["struct(*) AS __row"] * (self.source.keep is None))

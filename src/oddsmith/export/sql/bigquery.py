"""The query for BigQuery."""

from collections.abc import Sequence
from typing import ClassVar

from oddsmith.base.graph import Node, Ranking
from oddsmith.export.printer import Code, Writer, bracketed, joined
from oddsmith.export.sql.reading import branching
from oddsmith.export.sql.warehouse import LARGEST_LOGARITHM, SPACES, Warehouse, escaped

_INFINITY = "CAST('inf' AS FLOAT64)"
# Products stay below this, which leaves room to multiply them by modest constants and to add them up.
_LARGEST = "1e302"
_MODEST = 10


class BigQuery(Warehouse):
    """A column is read through its text, which any type can become. An overflow would stop the query."""

    title = "BigQuery"
    most_columns = 10_000
    infinity = _INFINITY
    without_nan = "IF(IS_NAN({0}), NULL, {0})"
    templates: ClassVar = {
        **Warehouse.templates,
        "matches": "regexp_contains({0}, {1})",
        "double": "SAFE_CAST({0} AS FLOAT64)",
        "days": "unix_date(SAFE_CAST({0} AS DATE))",
        "whole": "SAFE_CAST({0} AS INT64)",
        "digits": "CAST({0} AS STRING)",
        "is_number": "regexp_contains(to_json_string({0}), '^-?[0-9]')",
        "text": f"trim(coalesce(CAST({{0}} AS STRING), ''), {SPACES})",
        "moment": "trim(CAST({0} AS STRING))",
        "among": "{0} IN UNNEST({1})",
        "entry": "{0}[SAFE_OFFSET(CAST({1.text} AS INT64))]",
        "ranked": "{0}[SAFE_OFFSET({1})]",
        "log2": "log({0}, 2)",
        "exp": branching(
            [f"WHEN {{0}} < {LARGEST_LOGARITHM} THEN exp({{0}})", f"WHEN NOT IS_NAN({{0}}) THEN {_INFINITY}"]
        ),
    }

    def writers(self) -> dict[str, Writer]:
        """Products are guarded too."""
        return super().writers() | {
            "*": self._write_product,
        }

    def by(self, template: str, argument: Code) -> Code:
        """A number's text has all its digits."""
        if template == "number":
            return super().by("parsed", Code(f"CAST({argument.text} AS STRING)"))
        return super().by(template, argument)

    def name(self, name: str) -> str:
        """In backquotes, with escapes."""
        return f"`{escaped(name, '`')}`"

    def ranking(self, ranking: Ranking, pushes: Sequence[Code]) -> Code:
        """By sorting an array of pairs."""
        pairs = bracketed(self.named_pushes(ranking, pushes, "STRUCT({push} AS push, {name} AS name)"), "[]")
        query = f"SELECT __pair.name FROM UNNEST({pairs}) AS __pair\n"
        query += "WHERE __pair.push > 0 ORDER BY __pair.push DESC"
        return joined("ARRAY" + bracketed(query), pushes)

    def every_column(self) -> str:
        """All but the steps."""
        return f"* EXCEPT {self.step_names()}"

    def _write_product(self, node: Node, left: Code, right: Code) -> Code:
        if any(each.operation == "constant" and abs(each.data) <= _MODEST for each in node.arguments):
            return self.infix("*", [left, right])
        fits = f"abs({{0}}) <= {_LARGEST} / greatest(abs({{1}}), 1)"
        return self.fill(f"IF({fits}, {{0}} * {{1}}, NULL)", left, right)

    def _write_quotient(self, node: Node, top: Code, bottom: Code) -> Code:
        divisor = node.arguments[1]
        if not (divisor.operation == "constant" and abs(divisor.data) >= 1 / _MODEST):
            bottom = self.hold(bottom)
            fits = f"abs({{0}}) <= {_LARGEST} * least(abs({{1}}), 1) OR {{1}} = 0"
            top = self.fill(f"IF({fits}, {{0}}, NULL)", top, bottom)
        return super()._write_quotient(node, top, bottom)

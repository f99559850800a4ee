"""The query for Snowflake."""

import math
from collections.abc import Sequence
from typing import Any, ClassVar

from oddsmith.base.graph import Ranking
from oddsmith.export.printer import Code, bracketed, joined, packed
from oddsmith.export.sql.reading import branching
from oddsmith.export.sql.warehouse import DECIMAL, SPACES, Warehouse
from oddsmith.export.sql.with_nan import with_exponent


class Snowflake(Warehouse):
    """A column is read as a variant, which any type can become, since a float's text lacks digits."""

    title = "Snowflake"
    most_columns = 10_000
    infinity = "'inf'::DOUBLE"
    without_nan = "nullif({0.text}, 'NaN'::DOUBLE)"
    advice = (
        "Names are in quotes: if the table's are in capitals, first run ALTER SESSION SET "
        f"QUOTED_IDENTIFIERS_IGNORE_CASE = TRUE. Dates need the default output formats. {Warehouse.advice}"
    )
    templates: ClassVar = {
        **Warehouse.templates,
        "matches": "regexp_like({0}, {1})",
        "double": "try_to_double({0})",
        "days": "datediff(DAY, '1970-01-01'::DATE, try_to_date({0}, 'YYYY-MM-DD'))",
        "whole": "TRY_CAST({0} AS INTEGER)",
        "digits": "CAST({0} AS VARCHAR)",
        "is_number": "regexp_like(to_json(to_variant({0})), '-?[0-9].*')",
        # The test is inside the cast, which then can't fail in whatever order they are worked out.
        "number": f"to_variant(iff(regexp_like({{0}}::VARCHAR, {DECIMAL}), {{0}}, NULL))::DOUBLE",
        "text": f"trim(coalesce({{0}}::VARCHAR, ''), {SPACES})",
        "moment": "trim({0}::VARCHAR)",
        "among": "array_contains(to_variant({0}), {1})",
        "entry": "CAST({0} AS ARRAY(DOUBLE))[CAST({1.text} AS INTEGER)]",
        "log2": "log(2, {0})",
        "log10": "log(10, {0})",
    }

    def constant(self, value: float) -> str:
        """Even with an exponent it may be a decimal, whose sums can run out of digits."""
        return f"{with_exponent(value)}::DOUBLE" if math.isfinite(value) else super().constant(value)

    def array(self, items: Sequence[Any]) -> str:
        """Its numbers are cast as they are taken out."""
        if isinstance(items[0], float):
            return bracketed(packed(map(with_exponent, items)), "[]")
        return super().array(items)

    def ranking(self, ranking: Ranking, pushes: Sequence[Code]) -> Code:
        """Snowflake sorts no pairs. So each reason is the largest push that is below the one before it."""
        self._names: list[str] = []
        candidates = [push.text for push in pushes]
        used = list(pushes)
        for rank in range(1, ranking.count + 1):
            most = self.hold(
                joined("greatest" + bracketed(packed([*candidates, "0"])), used), f"largest {rank}"
            )
            lines = ["WHEN 0 THEN NULL", self.named_pushes(ranking, pushes, "WHEN {push} THEN {name}", "")]
            self._names.append(branching(lines, most.text))
            candidates = [f"iff({push.text} < {most.text}, {push.text}, 0)" for push in pushes]
            used = [most]
        return most

    def ranked(self, ranking: Code, rank: int) -> str:
        """As `ranking` wrote it."""
        return self._names[rank]

    def every_column(self) -> str:
        """All but the steps."""
        return f"* EXCLUDE {self.step_names()}"

"""What one row in each cell of the confusion matrix costs."""

from typing import Any

from msgspec import Struct

from oddsmith.base.errors import DataError
from oddsmith.decision.measures import Counts
from oddsmith.decision.rules.choice import Choice
from oddsmith.decision.rules.parse import Costs, Price, read_rule
from oddsmith.decision.scores import LabelledScores


class Prices(Struct, frozen=True):
    """The cost of one row in each cell.

    Amounts that differ from row to row are averaged, since their sums at neighbouring stops would give single
    rows' amounts away. `averaged` names their columns.
    """

    cells: Counts
    averaged: tuple[str, ...] = ()

    @classmethod
    def of(cls, choice: Choice, scores: LabelledScores) -> "Prices":
        """The prices in the choice's rule, or else 1 for each error."""
        plain = cls(Counts(0.0, 1.0, 1.0, 0.0))
        if not isinstance(rule := read_rule(choice.rule), Costs):
            return plain
        try:
            return cls.given(rule, scores)
        except DataError:  # The choice was made on another table, which had the amounts.
            return plain

    @classmethod
    def given(cls, costs: Costs, scores: LabelledScores) -> "Prices":
        """The prices of a cost rule, on these scores."""
        cells = Counts(*(_mean(scores, cell, price) for cell, price in costs.prices._asdict().items()))
        columns = [price.column for price in costs.prices if isinstance(price.column, str)]
        return cls(cells, tuple(dict.fromkeys(columns)))

    def total(self, counts: Counts) -> Any:
        """The cost of so many rows in each cell."""
        return sum(price * cell for price, cell in zip(self.cells, counts, strict=True))


def _mean(scores: LabelledScores, cell: str, price: Price) -> float:
    if price.column is None:
        return price.factor
    # With no alarms, every event is a miss and every other row is cleared.
    whole = "fn" if cell in ("tp", "fn") else "tn"
    top = scores.costs(None, at=None, prevalence=None, most=16, **{whole: price.column}).row(0, named=True)
    return float(f"{price.factor * top['cost'] / (top[whole] or 1):.3g}")

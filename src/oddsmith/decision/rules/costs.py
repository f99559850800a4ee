"""What the rows in each cell of the confusion matrix cost, at any stop of the sweep."""

from typing import Any

import numpy as np

from oddsmith.base.arrays import Floats, running
from oddsmith.base.errors import DataError
from oddsmith.base.words import counted
from oddsmith.decision.columns import as_floats
from oddsmith.decision.measures import Counts
from oddsmith.decision.rules.parse import Costs, Price
from oddsmith.decision.sample import Sample


def cell_costs(sample: Sample, costs: Costs, stops: Any) -> Counts:
    """The total cost of each cell at one stop, or at an array or a slice of them."""
    if not costs.per_row:
        return priced(costs, sample.swept.counts(stops))
    by_row = row_amounts(sample, costs)
    by_score = by_row.each(lambda amounts: np.bincount(sample.places, amounts, sample.swept.last))
    return accumulate(by_score).each(lambda totals: totals[stops])


def priced(costs: Costs, counts: Counts) -> Counts:
    """Each cell's count times its price, when every row has the same prices."""
    return Counts(*(price.factor * count for price, count in zip(costs.prices, counts, strict=True)))


def accumulate(by_score: Counts) -> Counts:
    """Totals at each stop, along the last axis: tp and fp of the scores above it, fn and tn of the rest."""

    def from_the_end(amounts: Any) -> Any:
        return running(amounts[..., ::-1])[..., ::-1]

    return Counts(
        running(by_score.tp), running(by_score.fp), from_the_end(by_score.fn), from_the_end(by_score.tn)
    )


def row_amounts(sample: Sample, costs: Costs) -> Counts:
    """For each cell, what every kept row would cost there, times its weight; 0 for the other label."""
    return Counts(*(_amounts(sample, cell, price) for cell, price in costs.prices._asdict().items()))


def _amounts(sample: Sample, cell: str, price: Price) -> Floats:
    belongs = sample.is_event[sample.kept] == (cell in ("tp", "fn"))
    if price.column is None:
        return np.where(belongs, price.factor, 0.0) * sample.kept_weights
    role = f"The cost of {cell}"
    name = price.column if isinstance(price.column, str) else role
    amounts = price.factor * as_floats(sample.column(price.column, role), name)[sample.kept]
    unknown = belongs & ~np.isfinite(amounts)
    if unknown.any():
        first = sample.row_numbers[sample.kept][unknown.argmax()]
        raise DataError(
            f"{name} has no amount in {counted(int(unknown.sum()), 'row')} that could be {cell} "
            f"(the first is row {first:,}). Fill them in, or leave those rows out."
        )
    return np.where(belongs, amounts, 0.0) * sample.kept_weights

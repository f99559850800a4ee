"""What the rows in each cell cost, at any stop of the sweep."""

from typing import Any

import numpy as np

from oddsmith.base.arrays import Floats, running
from oddsmith.base.errors import DataError
from oddsmith.base.words import counted
from oddsmith.decision.columns import as_floats
from oddsmith.decision.measures import Counts
from oddsmith.decision.rules.parse import Costs, Price
from oddsmith.decision.sample import Sample

_EVENT_CELLS = ("tp", "fn")


def row_amounts(sample: Sample, costs: Costs) -> Counts:
    """For each cell, what every kept row would cost there, times its weight; 0 for the other label."""
    return Counts(*(_amounts(sample, cell, price) for cell, price in costs.prices._asdict().items()))


def _amounts(sample: Sample, cell: str, price: Price) -> Floats:
    belongs = sample.is_event[sample.kept] == (cell in _EVENT_CELLS)
    amounts: Any = price.factor
    if price.column is not None:
        name = price.column if isinstance(price.column, str) else f"The cost of {cell}"
        amounts = (
            price.factor * as_floats(sample.column(price.column, f"The cost of {cell}"), name)[sample.kept]
        )
        if (unknown := belongs & ~np.isfinite(amounts)).any():
            first = sample.row_numbers[sample.kept][unknown.argmax()]
            raise DataError(
                f"{name} has no amount in {counted(int(unknown.sum()), 'row')} that could be {cell} "
                f"(the first is row {first:,}). Fill them in, or leave those rows out."
            )
    return np.where(belongs, amounts, 0.0) * sample.kept_weights


def accumulate(by_level: Counts) -> Counts:
    """Totals at each stop: tp and fp over the scores above it, fn and tn over those below."""
    tp, fp = running(by_level.tp), running(by_level.fp)
    fn, tn = (running(cell[..., ::-1])[..., ::-1] for cell in (by_level.fn, by_level.tn))
    return Counts(tp, fp, fn, tn)


def priced(costs: Costs, counts: Counts) -> Counts:
    return Counts(*(price.factor * cell for price, cell in zip(costs.prices, counts, strict=True)))


def spending(sample: Sample, costs: Costs, stops: Any = slice(None)) -> Counts:
    """The total cost of each cell at `stops`."""
    if not costs.per_row:
        return priced(costs, sample.swept.counts(stops))
    by_level = row_amounts(sample, costs).each(
        lambda cell: np.bincount(sample.places, cell, sample.swept.last)
    )
    return accumulate(by_level).each(lambda cell: cell[stops])

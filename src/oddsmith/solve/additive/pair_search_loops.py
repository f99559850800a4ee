"""The compiled loop that tabulates residuals by every pair of variables."""

import numpy as np

from oddsmith.base.arrays import Floats, Integers
from oddsmith.base.compiled import compiled


@compiled
def add_to_tables(cells: Integers, codes: Integers, pairs: Integers, amounts: Floats, tables: Floats) -> None:
    """Add each row's complex amount to its cell in each pair's table, whose rows start at `cells`."""
    for pair in range(len(pairs)):
        starts = cells[pairs[pair, 0]]
        places = codes[pairs[pair, 1]]
        table = tables[pair]
        for row in range(len(amounts)):
            table[np.uint64(starts[row]) + np.uint64(places[row])] += amounts[row]

"""Collects a long text file's rows so that each column of decimals is one array, which a fit can share.

Polars would keep hundreds of chunks for each, and joining those later doubles the memory and the page faults.
"""

import numpy as np
import polars as pl

from oddsmith.base.arrays import Floats

LONG_FILE = 2**27


def collect_joined(scan: pl.LazyFrame, expected_rows: int) -> pl.DataFrame:
    """Collect a scan in batches. `expected_rows` may be generous: memory that isn't written costs nothing."""
    schema = scan.collect_schema()
    decimals: dict[str, Floats] = {
        name: np.empty(expected_rows) for name, dtype in schema.items() if dtype == pl.Float64
    }
    others = [pl.DataFrame(schema=schema).drop(decimals)]
    with_nulls = set()
    rows = 0
    for batch in scan.collect_batches():
        for name in decimals:
            decimals[name] = _append(decimals[name], rows, batch[name].to_numpy())
            if batch[name].has_nulls():
                with_nulls.add(name)
        others.append(batch.drop(decimals))
        rows += batch.height
    joined = [
        pl.Series(name, values[:rows], nan_to_null=name in with_nulls) for name, values in decimals.items()
    ]
    columns = {series.name: series for series in (*joined, *pl.concat(others).get_columns())}
    return pl.DataFrame([columns[name] for name in schema])


def _append(column: Floats, start: int, values: Floats) -> Floats:
    """Write values from `start` on, in a longer array if they don't fit."""
    stop = start + len(values)
    if stop > len(column):
        longer = np.empty(2 * stop)
        longer[:start] = column[:start]
        column = longer
    column[start:stop] = values
    return column

"""Collects a long text file's rows so that each column of decimals is one array, which a fit can share.

Polars would keep hundreds of chunks for each, and joining those later doubles the memory and the page faults.
"""

import numpy as np
import polars as pl

from oddsmith.base.arrays import Floats

LONG_FILE = 2**27


def collect_joined(scan: pl.LazyFrame, expected_rows: int) -> pl.DataFrame:
    """`expected_rows` had best be generous: memory that is never written costs nothing."""
    schema = scan.collect_schema()
    decimals: dict[str, Floats] = {
        name: np.empty(expected_rows) for name, dtype in schema.items() if dtype == pl.Float64
    }
    others, gappy, rows = [pl.DataFrame(schema=schema).drop(decimals)], set(), 0
    for batch in scan.collect_batches():
        for name in decimals:
            decimals[name] = _written(decimals[name], rows, batch[name].to_numpy())
            if batch[name].has_nulls():
                gappy.add(name)
        others.append(batch.drop(decimals))
        rows += batch.height
    joined = [pl.Series(name, values[:rows], nan_to_null=name in gappy) for name, values in decimals.items()]
    columns = {series.name: series for series in (*joined, *pl.concat(others).get_columns())}
    return pl.DataFrame([columns[name] for name in schema])


def _written(column: Floats, start: int, values: Floats) -> Floats:
    stop = start + len(values)
    if stop > len(column):
        column, shorter = np.empty(2 * stop), column
        column[:start] = shorter[:start]
    column[start:stop] = values
    return column

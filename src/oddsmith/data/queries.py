"""Names the file at fault when a Polars query fails. Polars' own errors don't."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import polars as pl

from oddsmith.base.words import listed
from oddsmith.data.files import find_files, glance
from oddsmith.data.sources import reading

# A saved plan is MessagePack. Each path follows this key and its own length, and ends before the next tag.
_PATH = re.compile(
    rb"\xa5inner(?:[\xa0-\xbf]|\xd9.|\xda..)(.*?)(?=\x81\xa5inner|\xb1unified_scan)", re.DOTALL
)


@contextmanager
def running(query: pl.LazyFrame) -> Iterator[None]:
    with reading("the LazyFrame", "a table"):
        try:
            yield
        except (pl.exceptions.ComputeError, OSError):
            files = [file for path in _local_paths(query) for file in find_files(path)]
            if not files:
                raise
            for file in files:
                glance(file)
            with reading(f"the LazyFrame over {listed([file.name for file in files], most=3)}", "a table"):
                raise


def _local_paths(query: pl.LazyFrame) -> list[str]:
    """`explain` would be plainer, but it fails on the very files that are sought."""
    with suppress(Exception):  # A query that holds a Python function may not be saved.
        return [
            path.decode() for path in dict.fromkeys(_PATH.findall(query.serialize())) if b"://" not in path
        ]
    return []

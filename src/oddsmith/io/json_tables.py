"""Tables in JSON and JSON Lines."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import polars as pl

from oddsmith.base.errors import DataError
from oddsmith.columns.convert.frames import load_frame
from oddsmith.io.sources import Source

_VISIBLE = re.compile(r"\S")


def read_json(source: Source, encoding: str | None) -> pl.DataFrame:
    """One object a line, or else one document: a list of rows, or an object of columns."""
    if encoding is None and source.head(1) == b"{" and source.suffix != ".json":
        content = source.whole()
        # Polars is quicker, but only the json module takes NaN and mixed types, and names a faulty line.
        with suppress(pl.exceptions.PolarsError):
            frame = pl.read_ndjson(content, infer_schema_length=None)
            if not any(_hides_numbers(series, content) for series in frame.get_columns()):
                return frame
    documents = list(_documents(source.decoded(encoding).whole().decode()))
    table = documents[0] if len(documents) == 1 and source.suffix not in (".jsonl", ".ndjson") else documents
    if table and isinstance(table, list) and isinstance(table[0], list):
        table = [row for rows in table for row in rows]
    objects = table if isinstance(table, list) else [table]
    if not table or not all(isinstance(each, dict) for each in objects):
        raise DataError(f"{source.name} is JSON, but not a table. Write one object for each row.")
    return load_frame(table).frame


def _hides_numbers(series: pl.Series, content: bytes) -> bool:
    """Whether Polars may have turned a key's numbers into text, as it does if the key also has text."""
    if isinstance(series.dtype, pl.Struct):
        return any(_hides_numbers(field, content) for field in series.struct.unnest().get_columns())
    if series.dtype != pl.String or not series.cast(pl.Float64, strict=False).count():
        return False
    if not re.fullmatch(r"[\w .-]+", series.name, re.ASCII):  # Its key may be written with escapes.
        return True
    return re.search(rf'"{re.escape(series.name)}"\s*:\s*[-0-9]'.encode(), content) is not None


def _documents(text: str) -> Iterator[Any]:
    """Each of the JSON documents that follow one another in a text."""
    decoder = json.JSONDecoder()
    position = 0
    while start := _VISIBLE.search(text, position):
        document, position = decoder.raw_decode(text, start.start())
        yield document

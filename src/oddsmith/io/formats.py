"""Tells a file's format by its first bytes or suffix, and reads the formats that carry types."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import polars as pl

from oddsmith.base.errors import DataError
from oddsmith.columns.convert.arrow import parquet_types, read_arrow_file
from oddsmith.columns.convert.frames import load_frame
from oddsmith.columns.frame_table import FrameTable
from oddsmith.columns.options import Options
from oddsmith.io.csv.parse import read_delimited
from oddsmith.io.header.find import check_has_lines
from oddsmith.io.sources import Source, reading

TEXT = "text"

_VISIBLE = re.compile(r"\S")
_MAGIC = {
    b"PAR1": "Parquet",
    b"ARROW1": "Arrow",
    b"\xff\xff\xff\xff": "an Arrow stream",
    b"PK\x03\x04": "a workbook",
    b"\xd0\xcf\x11\xe0": "a workbook",
    b"$FL2": "SPSS",
    b"$FL3": "SPSS",
    b"<stata_dta>": "Stata",
    bytes(12) + b"\xc2\xea\x81\x60": "SAS",
    b"HEADER RECORD*******LIB": "SAS transport",
}
SUFFIXES = {
    ".parquet": "Parquet",
    ".pq": "Parquet",
    ".arrow": "Arrow",
    ".feather": "Arrow",
    ".ipc": "Arrow",
    ".xlsx": "a workbook",
    ".json": "JSON",
    ".jsonl": "JSON",
    ".ndjson": "JSON",
    ".sav": "SPSS",
    ".zsav": "SPSS",
    ".por": "SPSS portable",
    ".dta": "Stata",
    ".sas7bdat": "SAS",
    ".xpt": "SAS transport",
}


def file_format(source: Source) -> str:
    start = source.head(64)
    if not start:
        raise DataError(f"{source.name} is empty. Check that it is the right file, and was saved in full.")
    if source.suffix in (".pkl", ".pickle", ".rds", ".rda", ".rdata"):
        raise DataError(f"{source.name} is in a format that isn't read. Save the table as CSV or Parquet.")
    for magic, kind in _MAGIC.items():
        if start.startswith(magic) and (magic != b"PAR1" or not start[:8].decode("latin-1").isprintable()):
            return kind
    is_json = b"".join(start.removeprefix(b"\xef\xbb\xbf").split()).startswith((b'{"', b'[{"'))
    return SUFFIXES.get(source.suffix, "JSON" if is_json else TEXT)


def read_file(source: Source, kind: str, options: Options, raw: bool) -> FrameTable:
    if options.sheet is not None and kind != "a workbook":
        raise DataError(
            f"{source.name} isn't a workbook, so it has no sheet {options.sheet}. Leave that out."
        )
    if kind not in (TEXT, "a workbook"):
        check_has_lines(options, source.name)
    with reading(source.name, kind):
        if kind == TEXT:
            return read_delimited(source, options, raw)
        if kind == "a workbook":
            from oddsmith.io.workbooks.read import read_workbook

            return read_workbook(source, options, raw)
        if kind == "Parquet":
            frame = pl.read_parquet(source.content, glob=False)
            return parquet_types(source.content, frame.schema).table(frame)
        if kind in ("Arrow", "an Arrow stream"):
            return read_arrow_file(source.whole(), is_stream=kind != "Arrow")
        if kind == "JSON":
            return FrameTable(_read_json(source, options.encoding))
        from oddsmith.io.stat_files.read import read_stat_file

        return read_stat_file(source, kind, options.encoding)


def _read_json(source: Source, encoding: str | None) -> pl.DataFrame:
    """One object a line, or else one document: a list of rows, or an object of columns."""
    if encoding is None and source.head(1) == b"{" and source.suffix != ".json":
        content = source.whole()
        # The json module takes NaN and mixed types, and names the line of a real fault.
        with suppress(pl.exceptions.PolarsError):
            frame = pl.read_ndjson(content, infer_schema_length=None)
            if not any(_hides_numbers(series, content) for series in frame.get_columns()):
                return frame
    documents = list(_documents(source.text(encoding)))
    table = documents[0] if len(documents) == 1 and source.suffix not in (".jsonl", ".ndjson") else documents
    if table and isinstance(table, list) and isinstance(table[0], list):
        table = [row for rows in table for row in rows]
    if not table or not all(isinstance(row, dict) for row in (table if isinstance(table, list) else [table])):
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
    decoder, position = json.JSONDecoder(), 0
    while start := _VISIBLE.search(text, position):
        document, position = decoder.raw_decode(text, start.start())
        yield document

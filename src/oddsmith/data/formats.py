"""Tells a file's format by its first bytes or suffix, and reads the formats that carry types."""

import json
import re
from collections.abc import Iterator
from typing import Any

import polars as pl

from oddsmith.base.errors import DataError
from oddsmith.data.delimited import read_delimited
from oddsmith.data.frames import to_frame
from oddsmith.data.levels import value_name
from oddsmith.data.options import Loaded, Options
from oddsmith.data.sources import Source, reading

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
    ".por": "SPSS portable",
    ".dta": "Stata",
    ".sas7bdat": "SAS",
    ".xpt": "SAS transport",
}
_STATISTICAL = {
    "SPSS": "read_sav",
    "SPSS portable": "read_por",
    "Stata": "read_dta",
    "SAS": "read_sas7bdat",
    "SAS transport": "read_xport",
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


def read_file(source: Source, kind: str, options: Options, raw: bool) -> Loaded:
    if options.sheet is not None and kind != "a workbook":
        raise DataError(
            f"{source.name} isn't a workbook, so it has no sheet {options.sheet}. Leave that out."
        )
    with reading(source.name, kind):
        if kind == TEXT:
            return read_delimited(source, options, raw)
        if kind == "a workbook":
            from oddsmith.data.workbooks import read_workbook

            return read_workbook(source, options.sheet)
        if kind == "Parquet":
            return Loaded(pl.read_parquet(source.content, glob=False))
        if kind == "Arrow":
            return Loaded(pl.read_ipc(source.whole()))
        if kind == "an Arrow stream":
            return Loaded(pl.read_ipc_stream(source.content))
        if kind == "JSON":
            return Loaded(_read_json(source, options.encoding))
        return Loaded(_read_statistical(source, _STATISTICAL[kind], options.encoding))


def _read_json(source: Source, encoding: str | None) -> pl.DataFrame:
    """One object a line, or else one document: a list of rows, or an object of columns."""
    if encoding is None and source.head(1) == b"{" and source.suffix != ".json":
        try:
            return pl.read_ndjson(source.whole(), infer_schema_length=None)
        except pl.exceptions.PolarsError:
            pass  # The json module takes NaN and mixed types, and names the line of a real fault.
    documents = list(_documents(source.text(encoding)))
    table = documents[0] if len(documents) == 1 and source.suffix not in (".jsonl", ".ndjson") else documents
    if table and isinstance(table, list) and isinstance(table[0], list):
        table = [row for rows in table for row in rows]
    if not table or not all(isinstance(row, dict) for row in (table if isinstance(table, list) else [table])):
        raise DataError(f"{source.name} is JSON, but not a table. Write one object for each row.")
    return to_frame(table)


def _documents(text: str) -> Iterator[Any]:
    decoder, position = json.JSONDecoder(), 0
    while start := _VISIBLE.search(text, position):
        document, position = decoder.raw_decode(text, start.start())
        yield document


def _read_statistical(source: Source, reader: str, encoding: str | None) -> pl.DataFrame:
    import pyreadstat

    extra = {} if encoding is None else {"encoding": encoding}
    with source.open() as file:
        columns, metadata = getattr(pyreadstat, reader)(file, output_format="dict", **extra)
    frame = to_frame(columns)
    if metadata.number_rows is not None and frame.height < metadata.number_rows:
        raise DataError(f"{source.name} ends after {frame.height:,} of its rows. Copy it again.")
    labelled = metadata.variable_value_labels
    return frame.with_columns(_with_labels(frame[name], labels) for name, labels in labelled.items())


def _with_labels(series: pl.Series, labels: dict[Any, str]) -> pl.Series:
    """Codes that all have a label become levels in the codes' order. A partly labelled scale stays."""
    codes = series.drop_nulls().unique().sort().to_list()
    if not codes or not all(code in labels for code in codes):
        return series
    names = [value_name(labels[code]) for code in codes]
    return series.replace_strict(codes, names, default=None, return_dtype=pl.Enum(list(dict.fromkeys(names))))

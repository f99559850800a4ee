"""Tells a file's format by its first bytes or suffix, and hands it to that format's reader."""

import re

import polars as pl

from oddsmith.base.errors import DataError
from oddsmith.columns.convert.arrow import parquet_types, read_arrow_file
from oddsmith.columns.frame_table import FrameTable
from oddsmith.columns.options import Options
from oddsmith.io.csv.parse import read_delimited
from oddsmith.io.header.find import check_has_lines
from oddsmith.io.json_tables import read_json
from oddsmith.io.sources import Source, reading

TEXT = "text"

# A model file opens with this, unless another program has sorted its keys.
_MODEL_FORMAT = re.compile(rb'"format"\s*:\s*"oddsmith model"')
_SEARCHED_BYTES = 2**20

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
    """The name of a file's format, as messages give it. Anything unknown is taken for delimited text."""
    start = source.head(64)
    if not start:
        raise DataError(f"{source.name} is empty. Check that it is the right file, and was saved in full.")
    if source.suffix in (".pkl", ".pickle", ".rds", ".rda", ".rdata"):
        raise DataError(f"{source.name} is in a format that isn't read. Save the table as CSV or Parquet.")
    is_column_name = start.startswith(b"PAR1") and start[:8].decode("latin-1").isprintable()
    for magic, kind in _MAGIC.items():
        if start.startswith(magic) and not is_column_name:
            return kind
    opening = b"".join(start.removeprefix(b"\xef\xbb\xbf").split())
    if opening.startswith(b'{"') and _MODEL_FORMAT.search(source.head(_SEARCHED_BYTES)):
        raise model_is_no_table(source.name)
    is_json = opening.startswith((b'{"', b'[{"'))
    return SUFFIXES.get(source.suffix, "JSON" if is_json else TEXT)


def model_is_no_table(name: str) -> DataError:
    """For a model file that was given in a table's place."""
    return DataError(
        f"{name:.80} is a fitted model, which holds no rows. Give a table in its place. To score a table "
        "with this model, use od.load(MODEL).predict(DATA), or the command: oddsmith predict MODEL DATA"
    )


def read_file(source: Source, kind: str, options: Options, raw: bool) -> FrameTable:
    """Read a whole file of the format `kind`. With `raw`, a text file's cells stay as written."""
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
            return FrameTable(read_json(source, options.encoding))
        from oddsmith.io.stat_files.read import read_stat_file

        return read_stat_file(source, kind, options.encoding)

"""Writes a table in the format that its file's suffix names."""

import gzip
import io
import sys
from collections.abc import Iterable, Iterator
from itertools import chain, groupby
from pathlib import Path
from typing import IO, Any, cast

import polars as pl

from oddsmith.base.errors import DataError
from oddsmith.base.output import PathLike, check_destination, writing
from oddsmith.data.levels import casts_to_text, is_text
from oddsmith.data.options import Loaded

_SEPARATORS = {".csv": ",", ".txt": ",", "": ",", ".tsv": "\t", ".tab": "\t"}
_JSON = (".jsonl", ".ndjson", ".json")
_TYPED = (".parquet", ".pq", ".arrow", ".feather", ".ipc", *_JSON)

_FORMULA = r"^(?:\s*[=+@\uff1d\uff0b\uff0d\uff20-]|[\t\r])"
# A signed number, or a lone sign that stands for missing or for a grade, can't call anything.
_HARMLESS = (
    r"^\s*(?:[+-]\s?\p{Sc}?[0-9.,][0-9.,'\s]*(?:[eE][+-]?[0-9]+)?[%\p{Sc}]?|[+-]+|-(?i:inf|infinity))\s*$"
)


def check_table_destination(path: PathLike, inputs: Iterable[PathLike] = ()) -> None:
    """Refuse a path that `write_table` would, before the work of making the table."""
    _format(path)
    check_destination(path, inputs)


def write_table(frame: pl.DataFrame, path: PathLike | None, inputs: Iterable[PathLike] = ()) -> None:
    """Write a file whole or not at all. With no path, or "-", write CSV to standard output."""
    write_tables([frame], path, inputs)


def write_tables(
    frames: Iterable[pl.DataFrame],
    path: PathLike | None,
    inputs: Iterable[PathLike] = (),
    like: Loaded | None = None,
) -> None:
    """`write_table` for a table in pieces, of which only one or two are held at a time.

    If the table is made from a file with semicolons, `like`, CSV is written for the same spreadsheet.
    """
    dialect: dict[str, Any] = {}
    if like is not None and like.separator == ";":
        dialect = {"separator": ";", "decimal_comma": like.decimal != "."}
    if path is None or path == "-":
        for number, frame in enumerate(frames):
            _write_output(for_spreadsheets(frame), not number, dialect)
        return
    suffix, is_packed = _format(path)
    with writing(path, inputs) as scratch, scratch.open("wb") as file:
        if suffix in _SEPARATORS or suffix in _JSON:
            for text in _texts(frames, suffix, dialect):
                file.write(gzip.compress(text, compresslevel=3, mtime=0) if is_packed else text)
        elif is_packed:
            plain = io.BytesIO()
            _write_columnar(frames, plain, suffix)
            file.write(gzip.compress(plain.getbuffer(), compresslevel=3, mtime=0))
        else:
            _write_columnar(frames, file, suffix)


def for_spreadsheets(frame: pl.DataFrame) -> pl.DataFrame:
    """Flat columns, with an apostrophe before any text or name that a spreadsheet would run as a formula."""
    columns = [flat for series in frame.get_columns() for flat in _flattened(series)]
    names = _inert(pl.Series([series.name for series in columns], dtype=pl.String)).to_list()
    safe: dict[str, pl.Series] = {}
    for name, series in zip(names, columns, strict=True):
        while name in safe:
            name += "_"
        safe[name] = _inert(series.cast(pl.String)) if is_text(series) else series
    return pl.DataFrame(safe)


def _format(path: PathLike) -> tuple[str, bool]:
    name = Path(path).name.lower()
    suffix = Path(name.removesuffix(".gz")).suffix
    if suffix not in _SEPARATORS and suffix not in _TYPED:
        raise DataError(
            f"Can't write a table as {suffix}. End the name in .csv, .tsv, .parquet, .arrow or .jsonl."
        )
    return suffix, name.endswith(".gz")


def _texts(
    frames: Iterable[pl.DataFrame], suffix: str, dialect: dict[str, Any]
) -> Iterator[bytes | memoryview]:
    if _SEPARATORS.get(suffix) == "\t":
        dialect = dialect | {"separator": "\t"}
    for number, frame in enumerate(frames):
        text = io.BytesIO()
        if suffix in _SEPARATORS:
            for_spreadsheets(frame).write_csv(text, include_header=not number, **dialect)
        elif suffix == ".json":
            text.write(("," if number else "[").encode() + frame.write_json()[1:-1].encode())
        else:
            frame.write_ndjson(text)
        yield text.getbuffer()
    if suffix == ".json":
        yield b"]"


def _write_columnar(frames: Iterable[pl.DataFrame], file: IO[bytes], suffix: str) -> None:
    """These formats can't be added to, so pieces wait in scratch files."""
    is_parquet, rest = suffix in (".parquet", ".pq"), iter(frames)
    first, second = next(rest), next(rest, None)
    if second is None:
        (first.write_parquet if is_parquet else first.write_ipc)(file)
        return
    from tempfile import TemporaryDirectory

    with TemporaryDirectory(prefix="oddsmith-") as folder:
        pieces = []
        for number, frame in enumerate(chain([first, second], rest)):
            frame.write_parquet(piece := Path(folder, str(number)), compression="lz4", statistics=False)
            pieces.append((frame.dtypes, piece))
        # Every scan takes memory, so neighbours of the same types share one.
        runs = groupby(pieces, key=lambda each: each[0])
        scans = [pl.scan_parquet([piece for _, piece in run], glob=False) for _, run in runs]
        whole = pl.concat(scans, how="vertical_relaxed", parallel=False)
        (whole.sink_parquet if is_parquet else whole.sink_ipc)(file)


def _write_output(frame: pl.DataFrame, header: bool, dialect: dict[str, Any]) -> None:
    """In UTF-8 whatever the terminal's encoding, and through Python, which reports a closed pipe as such."""
    sys.stdout.flush()
    for start in range(0, max(frame.height, 1), 100_000):
        text = frame.slice(start, 100_000).write_csv(include_header=header and start == 0, **dialect)
        if hasattr(sys.stdout, "buffer"):
            sys.stdout.buffer.write(text.encode())
        else:
            sys.stdout.write(text)
    sys.stdout.flush()


def _flattened(series: pl.Series) -> list[pl.Series]:
    """A group as its members, and anything else that CSV can't hold as text."""
    if isinstance(series.dtype, pl.Array):
        members = series.reshape((len(series), -1)) if len(series.dtype.shape) > 1 and len(series) else series
        shape = cast(pl.Array, members.dtype).shape
        if len(shape) == 1:
            names = [f"{series.name}_{number + 1}" for number in range(shape[0])]
            return members.arr.to_struct(names).struct.unnest().get_columns()
    if not casts_to_text(series):
        texts = [None if value is None else str(value) for value in series.to_list()]
        return [pl.Series(series.name, texts, dtype=pl.String)]
    return [series]


def _inert(text: pl.Series) -> pl.Series:
    rows = text.str.contains(_FORMULA).fill_null(False).arg_true()
    if not rows.is_empty():
        rows = rows.filter(~text.gather(rows).str.contains(_HARMLESS))
    return text if rows.is_empty() else text.clone().scatter(rows, "'" + text.gather(rows))

"""Writes a table in the format that its file's suffix names."""

import gzip
import io
import json
import os
import re
import zlib
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, groupby
from pathlib import Path
from typing import IO, Any, cast

import polars as pl
from msgspec import Struct

from oddsmith.base.errors import DataError
from oddsmith.base.forks import require_polars
from oddsmith.base.output import MODEL, FileKind, PathLike, check_destination, write_standard_output, writing
from oddsmith.base.scratch import temporary_folder
from oddsmith.columns.frame_table import FrameTable
from oddsmith.columns.levels import casts_to_text, is_text
from oddsmith.columns.metadata import Metadata
from oddsmith.io.spreadsheet_text import guarded

_SEPARATORS = {".csv": ",", ".txt": ",", "": ",", ".tsv": "\t", ".tab": "\t"}
_JSON = (".jsonl", ".ndjson", ".json")
_PARQUET = (".parquet", ".pq")
_ARROW = (".arrow", ".feather", ".ipc")
_EXCEL = ".xlsx"
_SUFFIXES = (*_SEPARATORS, *_JSON, *_PARQUET, *_ARROW, _EXCEL, ".gz")
_LONGEST_HEADER = 2**22
_PIPED_ROWS = 100_000
# How Polars quotes a failure of the system. It keeps the number nowhere else.
_SYSTEM_ERROR = re.compile(r"(?:os error|Errno) ([0-9]+)")


class _Format(Struct, frozen=True):
    """The format that a file's name asks for: its `suffix`, and whether .gz follows that."""

    suffix: str
    is_packed: bool


def _format(path: PathLike) -> _Format:
    name = Path(path).name.lower()
    suffix = Path(name.removesuffix(".gz")).suffix
    if suffix not in _SUFFIXES or suffix == ".gz":
        raise DataError(
            f"Can't write a table as {suffix}. End the name in .csv, .tsv, .xlsx, .parquet, .arrow or .jsonl."
        )
    is_packed = name.endswith(".gz")
    if is_packed and suffix == _EXCEL:
        raise DataError("A workbook is packed already, and Excel can't open a .gz. End the name in .xlsx.")
    return _Format(suffix, is_packed)


def _holds_no_model(path: Path) -> bool:
    return not MODEL.recognises(path)


def _column_names(path: Path) -> list[str] | None:
    """Of a table in the format that its name says. None if it isn't one; JSON without rows has no names."""
    form = _format(path)
    suffix = form.suffix
    if suffix == _EXCEL:
        from oddsmith.io.workbooks.write import written_names

        return written_names(path)
    try:
        with gzip.open(path) if form.is_packed else path.open("rb") as file:
            if suffix in _PARQUET or suffix in _ARROW:
                read_schema = pl.read_parquet_schema if suffix in _PARQUET else pl.read_ipc_schema
                return list(read_schema(io.BytesIO(file.read()) if form.is_packed else path))
            text = file.read(_LONGEST_HEADER).decode(errors="replace")
        if suffix not in _JSON:
            return re.split("[,;\t]", text.partition("\n")[0].strip())
        if text == "[]":
            return []
        first_row, _ = json.JSONDecoder().raw_decode(text.removeprefix("["))
    except (pl.exceptions.PolarsError, gzip.BadGzipFile, EOFError, zlib.error, json.JSONDecodeError):
        return None
    return list(first_row) if isinstance(first_row, dict) else None


def _holds_scores(path: Path, *, alone: bool) -> bool:
    """Whether a table has the columns of `predict`; with `alone`, whether it starts with them."""
    names = _column_names(path)
    if not names:
        return names is not None
    names = [re.sub("^(new_)*", "", name) for name in names]
    if alone and not names[0].lstrip('"').startswith("probability"):
        return False
    return "decision" in names and "problem" in names


def _starts_with_column(name: str, path: Path) -> bool:
    names = _column_names(path)
    return names is not None and names[:1] in ([], [name])


TABLE = FileKind("a table", _SUFFIXES, _holds_no_model)
PREDICTIONS = FileKind("a table of predictions alone", _SUFFIXES, partial(_holds_scores, alone=True))
SCORED_ROWS = FileKind("a table of scored rows", _SUFFIXES, partial(_holds_scores, alone=False))


def check_table_destination(path: PathLike, inputs: Iterable[PathLike] = (), kind: FileKind = TABLE) -> None:
    """Refuse a path that `write_table` would, before the work of making the table."""
    if isinstance(path, str | os.PathLike):
        _format(path)
    check_destination(path, inputs, kind)


def free_names(wanted: Sequence[str], taken: Sequence[str]) -> list[str]:
    """The new columns' names, all with one prefix if any of them is in use."""
    used = {name.strip().casefold() for name in taken}
    names = list(wanted)
    while used.intersection(map(str.casefold, names)):
        names = [f"new_{name}" for name in names]
    return names


def write_table(frame: pl.DataFrame, path: PathLike | None, inputs: Iterable[PathLike] = ()) -> None:
    """Write a file whole or not at all. With no path, or "-", write CSV to standard output.

    It replaces only a table of the same sort, which is one with the same first column.
    """
    first = frame.columns[0]
    kind = FileKind(f"a table whose first column is {first}", _SUFFIXES, partial(_starts_with_column, first))
    write_tables([frame], path, inputs, kind=kind)


def write_tables(
    frames: Iterable[pl.DataFrame],
    path: PathLike | None,
    inputs: Iterable[PathLike] = (),
    like: FrameTable | None = None,
    kind: FileKind = TABLE,
) -> None:
    """`write_table` for a table in blocks, of which only one or two are held at a time.

    If the table repeats the columns of another, `like`, its numbers are written as that one's are.
    """
    require_polars("Writing a table")
    dialect = {} if like is None else _dialect(like.metadata)
    if path is None or path == "-":
        for text in _texts(_short_blocks(frames), ".csv", dialect):
            write_standard_output(bytes(text))
        return
    form = _format(path)
    if form.suffix == _EXCEL:
        from oddsmith.io.workbooks.write import write_workbook

        with writing(path, inputs, kind) as scratch:
            write_workbook((pl.DataFrame(_flat_columns(frame)) for frame in frames), scratch, like)
        return
    with writing(path, inputs, kind) as scratch, scratch.open("wb") as file:
        if form.suffix in _SEPARATORS or form.suffix in _JSON:
            for text in _texts(frames, form.suffix, dialect):
                file.write(_gzipped(text) if form.is_packed else text)
        elif form.is_packed:
            plain = io.BytesIO()
            _write_columnar(frames, plain, form.suffix, path)
            file.write(_gzipped(plain.getbuffer()))
        else:
            _write_columnar(frames, file, form.suffix, path)


def _dialect(source: Metadata) -> dict[str, Any]:
    """CSV for the spreadsheet that wrote the source. Between commas, "1,2" may be a list."""
    has_decimal_commas = source.decimal == "," and source.separator not in (None, ",")
    if source.separator == ";" or has_decimal_commas:
        return {"separator": ";", "decimal_comma": source.decimal != "."}
    return {}


def _gzipped(content: bytes | memoryview) -> bytes:
    """Without a time stamp, so that the same table gives the same bytes."""
    return gzip.compress(content, compresslevel=3, mtime=0)


def for_spreadsheets(frame: pl.DataFrame, separator: str) -> pl.DataFrame:
    """Flat columns, with an apostrophe before any text or name that a spreadsheet would run as a formula."""
    columns = _flat_columns(frame)
    # No two names get the same guarded one, since reading undoes the guard.
    names = guarded(pl.Series(list(columns), dtype=pl.String), separator)
    safe = (guarded(each.cast(pl.String), separator) if is_text(each) else each for each in columns.values())
    return pl.DataFrame(dict(zip(names, safe, strict=True)))


def _flat_columns(frame: pl.DataFrame) -> dict[str, pl.Series]:
    """By name. A group's member may be named like another column, and then gets a longer name."""
    columns: dict[str, pl.Series] = {}
    for series in chain.from_iterable(map(_flattened, frame.get_columns())):
        name = series.name
        while name in columns:
            name += "_"
        columns[name] = series
    return columns


def _texts(
    frames: Iterable[pl.DataFrame], suffix: str, dialect: dict[str, Any]
) -> Iterator[bytes | memoryview]:
    """The bytes of each block in a text format, to be written one after another."""
    if _SEPARATORS.get(suffix) == "\t":
        dialect = dialect | {"separator": "\t"}
    for number, frame in enumerate(frames):
        text = io.BytesIO()
        if suffix in _SEPARATORS:
            safe = for_spreadsheets(frame, dialect.get("separator", ","))
            safe.write_csv(text, include_header=not number, **dialect)
        elif suffix == ".json":
            text.write(("," if number else "[").encode() + frame.write_json()[1:-1].encode())
        else:
            frame.write_ndjson(text)
        yield text.getbuffer()
    if suffix == ".json":
        yield b"]"


def _write_columnar(frames: Iterable[pl.DataFrame], file: IO[bytes], suffix: str, path: PathLike) -> None:
    """Write Parquet or Arrow. Polars raises its own errors both for a full disk and for a column's type."""
    is_parquet = suffix in _PARQUET
    try:
        _join_columnar(iter(frames), file, is_parquet=is_parquet)
    except pl.exceptions.PolarsError as error:
        if system_error := _SYSTEM_ERROR.search(str(error)):
            number = int(system_error[1])
            raise OSError(number, os.strerror(number)) from error
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        name = "Parquet" if is_parquet else "Arrow"
        raise DataError(
            f"Can't write {path} as {name}: {cause}. Convert or leave out such columns, or write .csv."
        ) from error


def _join_columnar(frames: Iterator[pl.DataFrame], file: IO[bytes], *, is_parquet: bool) -> None:
    """These formats can't be added to, so the blocks wait in scratch files until the last has come."""
    first = next(frames)
    second = next(frames, None)
    if second is None:
        write = first.write_parquet if is_parquet else first.write_ipc
        write(file)
        return
    with temporary_folder() as folder:
        types_by_path = {}
        for number, frame in enumerate(chain([first, second], frames)):
            path = folder / str(number)
            frame.write_parquet(path, compression="lz4", statistics=False)
            types_by_path[path] = frame.dtypes
        # Every scan takes memory, so neighbours of the same types share one.
        runs = groupby(types_by_path, key=types_by_path.get)
        scans = [pl.scan_parquet(list(paths), glob=False) for _, paths in runs]
        whole = pl.concat(scans, how="vertical_relaxed", parallel=False)
        sink = whole.sink_parquet if is_parquet else whole.sink_ipc
        sink(file)


def _short_blocks(frames: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """So that a reader of the pipe sees rows soon, and one that has gone is noticed."""
    for frame in frames:
        for start in range(0, max(frame.height, 1), _PIPED_ROWS):
            yield frame.slice(start, _PIPED_ROWS)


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

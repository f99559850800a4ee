"""From files, a LazyFrame or a Dask collection to a Dataset."""

import os
import sys
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from oddsmith.base.errors import DataError
from oddsmith.base.memory import available_memory
from oddsmith.base.progress import announce, count_pass
from oddsmith.base.words import listed, option
from oddsmith.data import files
from oddsmith.data.columns import names_identifier
from oddsmith.data.formats import TEXT
from oddsmith.data.frames import is_dask
from oddsmith.data.groups import as_group
from oddsmith.data.options import Loaded, Options
from oddsmith.data.pieces import Columns, File, Held, ParquetRows, Piece, TextRows
from oddsmith.data.settling import Recipe, common_type, family
from oddsmith.data.sources import reading
from oddsmith.data.spellings import level_key
from oddsmith.data.table import MATRIX_NAME, Table
from oddsmith.engine.dataset import Dataset
from oddsmith.engine.executors import Executor, Local

# A fit in memory takes a few times the size of its table.
_ROOM = 4
# Past this, a table that comes in parts is streamed however much memory there is.
LARGE = 2**28
_HEAD_ROWS = 1000


@dataclass(frozen=True)
class Purpose:
    """`wanted` are the columns asked for, or None for all. `raw` is for scoring, and `once` for one pass."""

    options: Options
    wanted: Columns
    raw: bool = False
    once: bool = False

    def needed(self, names: Sequence[str]) -> list[str]:
        """A column that may name subjects matters to a fit even if the formula leaves it out."""
        if self.wanted is None or self.options.groups:
            return list(names)
        keys = {level_key(name) for name in self.wanted}
        keys |= {key.rpartition("_")[0] for key in keys if key.rpartition("_")[2].isdecimal()}
        return [
            name for name in names if level_key(name) in keys or (not self.raw and names_identifier(name))
        ]


class Found(NamedTuple):
    """What a file or a parsed piece holds. Columns without a value have the type Null."""

    file: str
    schema: Mapping[str, pl.DataType]
    rows: int
    about: Loaded = Loaded(pl.DataFrame())
    typed: bool = True


def open_pieces(
    data: Any, purpose: Purpose, stream: bool | None, scheduler: Any, arrays: Mapping[str, Any]
) -> Any:
    """A Dataset, or else something to read in memory."""
    is_path = isinstance(data, str | os.PathLike)
    if arrays and not hasattr(data, "chunks"):
        if is_dask(data) and hasattr(data, "assign"):
            raise DataError(f"Give the {next(iter(arrays))} as a column of the Dask DataFrame, by its name.")
        if stream or scheduler is not None:
            raise DataError(f"For streamed rows, give the {next(iter(arrays))} as a column, by its name.")
        stream = False
    if is_dask(data):
        return _open_dask(data, purpose, scheduler, arrays)
    if scheduler is not None and (not is_path or data == "-"):
        raise DataError("A cluster needs paths that its workers can read, or a Dask DataFrame or array.")
    if not is_path:
        return data if stream is False else _open_lazy(data, purpose, stream)
    if data == "-" or (os.path.exists(data) and Path(data).is_fifo()):
        return _open_piped(data, purpose)
    return _open_files(data, purpose, stream, scheduler)


def _open_files(given: Any, purpose: Purpose, stream: bool | None, scheduler: Any) -> Any:
    executor = _executor(scheduler)
    many = files.names_many(given)
    seen = executor.map(files.glance, [(file,) for file in files.find_files(given)])
    size, room = sum(each.bytes_in_memory for each in seen), available_memory() / _ROOM
    if stream is None:
        stream = scheduler is not None or size > (min(room, LARGE) if many else room)
    if not stream and not many:
        return given
    announce(f"Reading {Path(given).name}")
    dataset = replace(_of_files(seen, purpose, executor), paths=tuple(each.file.path for each in seen))
    if stream:
        return dataset
    return (dataset if purpose.raw else dataset.settled(purpose.wanted)).collect()


def _open_piped(given: Any, purpose: Purpose) -> Dataset:
    """A pipe can be read only once, so it is copied first."""
    executor, name = Local(), "standard input" if given == "-" else Path(given).name
    with (
        reading(name, "a table"),
        nullcontext(sys.stdin.buffer) if given == "-" else open(given, "rb") as pipe,
    ):
        file = files.copied(name, pipe, executor.scratch())
    return _of_files([files.glance(file)], purpose, executor)


def _open_lazy(rows: pl.LazyFrame, purpose: Purpose, stream: bool | None) -> Dataset | pl.DataFrame:
    """A query may be dear, and may not give its rows in one order twice. So it is run once, to a file."""
    executor = Local()
    with reading("the LazyFrame", "a table"):
        schema = rows.collect_schema()
        needed = purpose.needed(schema.names())
        # If a name matches nothing, every column stays, for the message to offer.
        if needed and all(map(Table(Loaded(pl.DataFrame(schema=schema))).match, purpose.wanted or ())):
            rows = rows.select(pl.nth([place for place, name in enumerate(schema) if name in needed]))
        if stream is None:
            room = min(available_memory() / _ROOM, LARGE)
            most = int(room / 8 / max(files.cells_in_row(rows.collect_schema()), 1))
            if (first := rows.head(most + 1).collect(engine="streaming")).height <= most:
                return first
            del first
        announce("Running the query")
        count_pass()
        rows.sink_parquet(path := executor.scratch(), compression="lz4", statistics=False)
    return _of_files([files.glance(File.at(path, "the LazyFrame"))], purpose, executor)


def _open_dask(data: Any, purpose: Purpose, scheduler: Any, arrays: Mapping[str, Any]) -> Dataset:
    from oddsmith.engine.cluster import Cluster, FramePieces, array_pieces

    executor = Cluster(scheduler)
    if not hasattr(data, "assign"):
        if not hasattr(data, "chunks"):
            raise DataError(f"A Dask {type(data).__name__} isn't a table. Give a Dask DataFrame or array.")
        blocks = array_pieces(data, arrays)
        rows = data.shape[0] if data.shape[0] == data.shape[0] else None
        return Dataset(executor, lambda _: blocks, _first_rows(executor, blocks, None), Recipe(), None, rows)
    pieces, names = FramePieces(data), list(map(str, data.columns))
    needed = purpose.needed(names)
    head = _first_rows(executor, pieces(needed), needed)
    schema = dict.fromkeys((name for name in names if name not in needed), pl.Null()) | dict(
        head.frame.schema
    )
    recipe = Recipe(head.frame.schema, purpose.options.groups, purpose.options.decimal, purpose.options.dates)
    return _dataset(Dataset(executor, pieces, head, recipe), schema, purpose)


def _executor(scheduler: Any) -> Executor:
    if scheduler is None:
        return Local()
    from oddsmith.engine.cluster import Cluster

    return Cluster(scheduler)


def _of_files(seen: list[files.Glance], purpose: Purpose, executor: Executor) -> Dataset:
    cut = partial(files.cut_other, purpose.options, purpose.raw, executor.scratch)
    others = iter(executor.map(cut, [(each,) for each in seen if each.schema is None]))
    pieces: list[Any] = []
    for each in seen:
        if each.schema is None:
            pieces += next(others)
        else:
            used = {name: each.schema[name] for name in purpose.needed(each.schema.names())}
            pieces += files.cut_parquet(each, files.cells_in_row(used))
    pieces, parsed = _parse_once(pieces, purpose, executor)
    found = [
        Found(each.file.name, each.schema, each.rows) for each in seen if each.schema is not None
    ] + parsed
    schema = _common_schema(found, purpose)
    needed = purpose.needed(list(schema))
    options = purpose.options
    recipe = Recipe(
        {name: schema[name] for name in needed},
        options.groups,
        options.decimal or _decimal(found),
        options.dates,
    )
    head = _first_rows(executor, pieces, needed)
    notes = tuple(dict.fromkeys(note for each in found for note in each.about.notes))
    head = Table(Loaded(head.frame, notes))
    rows = None if purpose.once else sum(each.rows for each in found)
    typed = any(each.kind != TEXT for each in seen)
    return _dataset(
        Dataset(executor, lambda _: pieces, head, recipe, None, rows, (), typed, True), schema, purpose
    )


def _dataset(found: Dataset, schema: Mapping[str, pl.DataType], purpose: Purpose) -> Dataset:
    """Finish the head, and add the columns that won't be read, so that messages can offer their names."""
    head = found.recipe.finish(found.head, None)
    unread = [name for name in schema if name not in found.recipe.schema]
    columns = {series.name: series for series in head.frame.get_columns()}
    if purpose.raw:  # As when a whole table is read for scoring, lists of one length are a group.
        lists = {name: as_group(series) for name, series in columns.items() if series.dtype == pl.List}
        groups = {name: group for name, group in lists.items() if group is not None}
        found = replace(found, recipe=found.recipe.with_groups(groups))
        columns |= groups
    if unread:
        blank = pl.Series(dtype=pl.Null).extend_constant(None, head.height)
        columns = {name: columns.get(name, blank) for name in schema}
    return replace(found, head=head.with_frame(pl.DataFrame(columns)), columns=head.names if unread else None)


def _parse_once(pieces: list[Any], purpose: Purpose, executor: Executor) -> tuple[list[Any], list[Found]]:
    """Only if a column has numbers in some stretches and text in others are the first parsed again."""
    places = [place for place, piece in enumerate(pieces) if not isinstance(piece, ParquetRows)]
    if purpose.once and all(_is_named_text(pieces[place]) for place in places):
        return pieces, [_as_written(pieces[place]) for place in places if not pieces[place].skipped]
    if not places:
        return pieces, []
    count_pass()
    parse = partial(_parse, purpose)
    kept = dict(zip(places, executor.keep(parse, [(pieces[place],) for place in places]), strict=True))
    texts = frozenset(
        name for _, found in kept.values() for name, dtype in found.schema.items() if dtype == pl.String
    )
    again = [
        place
        for place, (_, found) in kept.items()
        if isinstance(pieces[place], TextRows)
        and any(name in texts and dtype.is_numeric() for name, dtype in found.schema.items())
    ]
    if again:
        count_pass()
        calls = [(replace(pieces[place], as_text=texts),) for place in again]
        kept |= zip(again, executor.keep(parse, calls), strict=True)
    return (
        [kept[place][0] if place in kept else piece for place, piece in enumerate(pieces)],
        [found for _, found in kept.values()],
    )


def _is_named_text(piece: Piece) -> bool:
    """Whether the header alone tells the columns."""
    return isinstance(piece, TextRows) and all(piece.layout.header.names)


def _as_written(piece: TextRows) -> Found:
    names = [*piece.layout.header.names, *piece.file.constants]
    about = Loaded(pl.DataFrame(), piece.layout.header.notes, decimal=piece.layout.decimal)
    return Found(piece.file.name, dict.fromkeys(names, pl.String()), 1, about, typed=False)


def _parse(purpose: Purpose, piece: Any) -> tuple[Held, Found]:
    table = piece.load(None)
    frame = table.frame
    needed = purpose.needed(frame.columns)
    schema = {
        series.name: series.dtype if series.count() and series.name in needed else pl.Null()
        for series in frame.get_columns()
    }
    found = Found(
        piece.file.name, schema, frame.height, replace(table.loaded, frame=pl.DataFrame()), typed=False
    )
    kept = pl.DataFrame([frame[name] for name in needed or frame.columns[:1]])
    return Held(piece.name, table.with_frame(kept)), found


def _common_schema(found: list[Found], purpose: Purpose) -> dict[str, pl.DataType]:
    """Every file must have the columns that are needed, each with values of one family."""
    filled = [each for each in found if each.rows] or found
    first = filled[0]
    names = dict.fromkeys(name for each in filled for name in each.schema)
    schema: dict[str, pl.DataType] = dict.fromkeys(names, pl.Null())
    for name in purpose.needed(list(names)):
        having = [each for each in filled if name in each.schema]
        lacking = [each.file for each in filled if name not in each.schema]
        # A column without a name is left out of any stretch where it is blank.
        if lacking and not name.startswith("unnamed_"):
            odd = having[0].file if first.file in lacking else lacking[0]
            raise DataError(
                f"{odd} doesn't have the same columns as {first.file}: {name} is missing from "
                f"{listed(list(dict.fromkeys(lacking)), most=3)}. "
                "Give every file the same columns, or leave it out."
            )
        typed = [each for each in having if each.schema[name] != pl.Null]
        for each in typed:
            ours, theirs = family(each.schema[name]), family(typed[0].schema[name])
            if ours != theirs and (each.typed or typed[0].typed):
                raise DataError(
                    f"{name} holds {ours} in {each.file}, but {theirs} in {typed[0].file}. "
                    "Give it one type in every file."
                )
        schema[name] = common_type([each.schema[name] for each in typed] or [pl.String()])
    return schema


def _decimal(found: list[Found]) -> str | None:
    marks = {each.about.decimal: each.file for each in reversed(found)}
    if "." in marks and "," in marks:
        raise DataError(
            f"{marks[',']} has decimal commas, but {marks['.']} has points. Save the files alike, "
            f"or say which is right: {option('decimal', '.')}"
        )
    return next((mark for mark in (".", ",", *marks) if mark in marks and mark), None)


def _first_rows(executor: Executor, pieces: Sequence[Any], columns: Columns) -> Table:
    for piece in pieces:
        (head,) = executor.map(partial(_head, columns), [(piece,)])
        if head.height:
            return head
    raise DataError("The table has no rows of data. Check that it is the right one, and complete.")


def _head(columns: Columns, piece: Piece) -> Table:
    if isinstance(piece, ParquetRows):
        piece = replace(piece, length=min(piece.length, _HEAD_ROWS))
    table = piece.load(columns)
    if table.bare:
        return Table(matrix=table.matrix(MATRIX_NAME)[:1].copy())
    # Gathering copies the rows, where a slice would keep the whole piece alive.
    return Table(Loaded(table.frame[list(range(min(table.height, _HEAD_ROWS)))]))

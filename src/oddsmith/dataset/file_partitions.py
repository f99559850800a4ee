"""Cuts files into pieces, parses those that need it, and checks that all have the same columns."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from oddsmith.base.errors import DataError
from oddsmith.base.progress import count_pass
from oddsmith.base.words import listed, option
from oddsmith.columns.options import Options
from oddsmith.columns.table import FrameTable
from oddsmith.columns.value_labels import merged_codings
from oddsmith.dataset.executors import Executor
from oddsmith.dataset.purpose import Purpose
from oddsmith.dataset.row_groups import cut_parquet
from oddsmith.dataset.schema import common_type, family
from oddsmith.io import files
from oddsmith.io.folder_tables import find_files
from oddsmith.io.formats import TEXT
from oddsmith.io.header.find import check_has_lines
from oddsmith.io.partitions import Held, ParquetRows, Partition, TextRows


class FilePieces(NamedTuple):
    """In `schema`, a column that isn't `needed` has the type Null. `about` is the table without its rows."""

    pieces: list[Any]
    schema: dict[str, pl.DataType]
    needed: list[str]
    rows: int
    about: FrameTable


class Found(NamedTuple):
    """What a file or a parsed piece holds. Columns without a value have the type Null."""

    file: str
    schema: Mapping[str, pl.DataType]
    rows: int
    about: FrameTable = FrameTable(pl.DataFrame())
    typed: bool = True


def file_pieces(seen: list[files.Glance], purpose: Purpose, executor: Executor) -> FilePieces:
    scratch = executor.scratch if any(each.kind == TEXT for each in seen) else None
    cuts = executor.map(partial(_cut, purpose, scratch), [(each,) for each in seen])
    pieces, parsed = _parse_once(list(chain(*cuts)), purpose, executor)
    found = [
        Found(each.file.name, each.schema, each.rows, each.types.table(pl.DataFrame()))
        for each in seen
        if each.schema is not None
    ]
    found += parsed
    about = _about_all(found, purpose)
    filled = [each for each in found if each.rows] or found
    schema: dict[str, pl.DataType] = {name: pl.Null() for each in filled for name in each.schema}
    needed = purpose.needed(schema, about.weight)
    for name in needed:
        _check_present(name, filled)
        schema[name] = _column_type(name, filled)
    return FilePieces(pieces, schema, needed, sum(each.rows for each in found), about)


@contextmanager
def naming_damage(sources: Iterable[str]) -> Iterator[None]:
    """For another library's reading of these files, folders or patterns: it won't say which is damaged."""
    try:
        yield
    except (OSError, ValueError):
        for source in sources:
            for file in find_files(source, Options()).files:
                files.glance(file)
        raise


def _cut(purpose: Purpose, scratch: Callable[[], Path] | None, seen: files.Glance) -> list[Partition]:
    if seen.schema is None:
        return files.cut_other(purpose.options, purpose.raw, scratch, seen)
    check_has_lines(purpose.options, seen.file.name)
    used = {name: seen.schema[name] for name in purpose.needed(seen.schema)}
    return cut_parquet(seen, files.rows_in_piece(files.cells_in_row(used)))


def _parse_once(pieces: list[Any], purpose: Purpose, executor: Executor) -> tuple[list[Any], list[Found]]:
    """Only if a column has numbers in some stretches and text in others are the first parsed again."""
    places = [place for place, piece in enumerate(pieces) if not isinstance(piece, ParquetRows)]
    if purpose.once and all(_is_named_text(pieces[place]) for place in places):
        return pieces, [_as_written(pieces[place]) for place in places if not pieces[place].lines_before]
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


def _is_named_text(piece: Partition) -> bool:
    """Whether the header alone tells the columns."""
    return isinstance(piece, TextRows) and all(piece.layout.header.names)


def _as_written(piece: TextRows) -> Found:
    names = [*piece.layout.header.names, *piece.file.constants]
    layout = piece.layout
    about = FrameTable(
        pl.DataFrame(),
        layout.header.notes,
        decimal=layout.decimal,
        separator=layout.separator,
        other_names=layout.header.other_names,
    )
    return Found(piece.file.name, dict.fromkeys(names, pl.String()), 1, about, typed=False)


def _parse(purpose: Purpose, piece: Any) -> tuple[Held, Found]:
    table = piece.load(None)
    frame = table.frame
    needed = purpose.needed(frame.columns, table.loaded.weight)
    schema = {
        series.name: series.dtype if series.count() and series.name in needed else pl.Null()
        for series in frame.get_columns()
    }
    found = Found(
        piece.file.name, schema, frame.height, replace(table.loaded, frame=pl.DataFrame()), typed=False
    )
    kept = pl.DataFrame([frame[name] for name in needed or frame.columns[:1]])
    return Held(piece.name, table.with_frame(kept)), found


def _about_all(found: list[Found], purpose: Purpose) -> FrameTable:
    """What the files declare and show, as one table."""
    return FrameTable(
        pl.DataFrame(),
        notes=tuple(dict.fromkeys(note for each in found for note in each.about.notes)),
        decimal=purpose.options.decimal or _decimal(found, purpose),
        separator=found[0].about.separator,
        other_names=found[0].about.other_names,
        codings=merged_codings({each.file: each.about.codings for each in found}),
        weight=None if purpose.raw else _weight(found),
        index=tuple(dict.fromkeys(name for each in found for name in each.about.index)),
    )


def _weight(found: list[Found]) -> str | None:
    """The column that the files themselves name as their weight."""
    first, *others = found
    for other in others:
        if other.about.weight != first.about.weight:
            raise DataError(
                f"{first.file} is weighted by {first.about.weight or 'nothing'}, but {other.file} by "
                f"{other.about.weight or 'nothing'}. Save the files with the same weight, or with none."
            )
    return first.about.weight


def _check_present(name: str, found: list[Found]) -> None:
    first, lacking = found[0].file, dict.fromkeys(each.file for each in found if name not in each.schema)
    # A column without a name is left out of any stretch where it is blank.
    if lacking and not name.startswith("unnamed_"):
        odd = next(each.file for each in found if (name in each.schema) == (first in lacking))
        raise DataError(
            f"{odd} doesn't have the same columns as {first}: {name} is missing from "
            f"{listed(list(lacking), most=3)}. Give every file the same columns, or leave it out."
        )


def _column_type(name: str, found: list[Found]) -> pl.DataType:
    typed = [each for each in found if each.schema.get(name, pl.Null) != pl.Null]
    for each in typed:
        ours, theirs = family(each.schema[name]), family(typed[0].schema[name])
        if ours != theirs and (each.typed or typed[0].typed):
            raise DataError(
                f"{name} holds {ours} in {each.file}, but {theirs} in {typed[0].file}. "
                "Give it one type in every file."
            )
    return common_type([each.schema[name] for each in typed] or [pl.String()])


def _decimal(found: list[Found], purpose: Purpose) -> str | None:
    marks = {each.about.decimal: each.file for each in reversed(found)}
    if "." in marks and "," in marks:
        if purpose.raw:  # The model or the value itself settles it.
            return None
        raise DataError(
            f"{marks[',']} has decimal commas, but {marks['.']} has points. Save the files alike, "
            f"or say which is right: {option('decimal', '.')}"
        )
    return next((mark for mark in (".", ",", *marks) if mark in marks and mark), None)

"""Finds the files that make up a table, from its path, its folder or a pattern."""

import json
import re
from importlib import import_module
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from msgspec import Struct

from oddsmith.base.errors import DataError
from oddsmith.base.output import PathLike
from oddsmith.columns.options import Options
from oddsmith.columns.spellings import level_key
from oddsmith.io.csv.dialect import find_layout
from oddsmith.io.files import summarise_file
from oddsmith.io.folders import matching_files, names_many, once_each, split_pattern
from oddsmith.io.formats import SUFFIXES, TEXT
from oddsmith.io.lakes import current_files
from oddsmith.io.notes import FilesLeftOut
from oddsmith.io.partitions import File, WholeFilePartition
from oddsmith.io.sources import Source, existing_path, reading
from oddsmith.notes.note import Note


def _suffixes(words: str) -> frozenset[str]:
    return frozenset(f".{word}" for word in words.split())


# A .json or .txt file is as often about a table as part of one.
TABLE_SUFFIXES = _suffixes("csv tsv tab psv xls xlsm xlsb ods arrows gz bz2 xz zip") | set(SUFFIXES) - {
    ".json"
}
_PLAIN = _suffixes("txt dat data") | {""}
_NOT_READ = _suffixes(
    "orc avro lance zst lz4 lzo snappy br deflate z 7z rar tar tgz rds rda rdata fst pkl pickle "
    "h5 hdf5 nc mat jmp dbf mdb accdb db sqlite duckdb numbers fods"
)
_NOT_DATA = _suffixes(
    "md rst pdf doc docx odt rtf ppt pptx htm html log ini toml yml yaml py ipynb r rmd do sas sps sql js sh "
    "png jpg jpeg gif svg tif tiff sas7bcat crc md5 sha256 bak old orig tmp"
)
_ABOUT_DATA = re.compile(r"read ?me|licen[cs]e|.*~$", re.IGNORECASE)  # ~ marks a backup.
_HEAD_BYTES = 2**20


class FileListing(Struct, frozen=True):
    """The files in the order of their names, with numbers by value: part-2 comes before part-10."""

    files: list[File]
    notes: tuple[Note, ...] = ()


def find_files(given: PathLike, options: Options) -> FileListing:
    """The files of the table that a path, a folder or a pattern names."""
    if not names_many(given):
        path = existing_path(given)
        return FileListing([File.at(path, path.name)])
    root = Path(given).expanduser()
    notes: tuple[Note, ...] = ()
    if root.is_dir():
        candidates = [
            path for path in current_files(_each_once(matching_files(root))) if _may_hold_rows(path)
        ]
        paths = _tables_among(candidates, root, options)
        if paths and (left_out := sorted(set(candidates) - set(paths))):
            notes = (FilesLeftOut(files=tuple(path.relative_to(root).as_posix() for path in left_out)),)
        nothing = f"The folder {given} holds no tables"
    else:
        root, pattern = split_pattern(given)
        paths = current_files(_each_once(matching_files(root, pattern)))
        nothing = f"No file matches {given}"
    if not paths:
        raise DataError(f"{nothing}. Check the path: Parquet and CSV files are best.")
    names = sorted((path.relative_to(root) for path in paths), key=_natural_order)
    constants = zip(names, _folder_columns(names), strict=True)
    return FileListing([File.at(root / name, name.as_posix(), each) for name, each in constants], notes)


def _each_once(paths: list[Path]) -> list[Path]:
    """Without further links to one file, such as latest.csv, and the locks that Office keeps beside one."""
    links = {path for path in paths if path.is_symlink()}
    if links:
        paths = once_each(paths, Path.resolve, links)
    return [path for path in paths if not path.name.startswith("~$")]


def _tables_among(paths: list[Path], folder: Path, options: Options) -> list[Path]:
    """A suffix tells a table. Where it doesn't, a file is one if it has the same columns as the rest."""
    tables: list[Path] = []
    for suffixes in (TABLE_SUFFIXES, {".json"}, _PLAIN):
        tables = tables or [path for path in paths if path.suffix.lower() in suffixes]
    others = sorted(set(paths) - set(tables))
    for path in others:
        if path.suffix.lower() in _NOT_READ:
            raise DataError(
                f"{path} may hold rows, but in a format that isn't read. Save it as CSV or Parquet, or "
                f"leave it out with a pattern such as {_pattern(folder, tables)}"
            )
    if tables and others:
        example = File.at(tables[0], tables[0].relative_to(folder).as_posix())
        columns = _column_names(example, options)
        for path in others:
            if _has_columns(File.at(path, path.relative_to(folder).as_posix()), columns, options):
                tables.append(path)
    _check_no_copies(tables, folder)
    return tables


def _may_hold_rows(path: Path) -> bool:
    """Whether a file isn't plainly a document, a script, a chart or a backup."""
    suffix = path.suffix.lower()
    return suffix in TABLE_SUFFIXES or not (suffix in _NOT_DATA or _ABOUT_DATA.match(path.name))


def _column_names(file: File, options: Options) -> list[str]:
    """A file's columns, from its head or footer where the format allows."""
    summary = summarise_file(file)
    if summary.schema is not None:
        return list(summary.schema)
    if summary.kind != TEXT:
        return WholeFilePartition(file.name, file, options, raw=True).load(None).names
    with reading(file.name, TEXT):
        with import_module(summary.packer or "io").open(file.path, "rb") as text:
            head = text.read(_HEAD_BYTES)
        if len(head) == _HEAD_BYTES and b"\0" not in head:
            head = head[: head.rfind(b"\n") + 1]
        source = Source(file.name, "", head)
        return find_layout(
            source.for_polars(source.encoding(options.encoding)), options, raw=True
        ).header.names


def _has_columns(file: File, columns: list[str], options: Options) -> bool:
    """Whether a file seems to be more of a table. If it isn't quite, reading it will say what differs."""
    with reading(file.name, "a file"):
        head = Source(file.name, "", file.path).head(_HEAD_BYTES)
    try:
        if summarise_file(file).kind == "JSON":
            table = WholeFilePartition(file.name, file, Options(encoding=options.encoding), raw=True).load(
                None
            )
            # A single object with these names is more likely their types or labels than a row.
            names = table.names if table.height > 1 or head.lstrip().startswith(b"[") else []
        else:
            names = _column_names(file, options)
    except DataError as error:
        # It is a damaged part of the table if it at least starts with the names.
        is_json = head.lstrip()[:1] in (b"[", b"{")
        if is_json and not isinstance(error.__cause__, json.JSONDecodeError):
            return False
        start = head[:4096] if is_json else head.partition(b"\n")[0]
        names = re.findall(r"[\w .]+", start.decode(errors="replace"))
    if len(names) == len(columns) and names[0] == "column_1":  # It has no header.
        return True
    return 2 * len(set(map(level_key, names)) & set(map(level_key, columns))) > len(columns)


def _check_no_copies(tables: list[Path], folder: Path) -> None:
    """A table that is saved again in another format would count twice."""
    formats = "|".join(re.escape(suffix) for suffix in TABLE_SUFFIXES | _PLAIN | {".json"} if suffix)
    ending = re.compile(rf"(?:{formats})+(?:\.[^.]*)?$", re.IGNORECASE)
    by_stem: dict[Path, Path] = {}
    for path in tables:
        other = by_stem.setdefault(path.parent / ending.sub("", path.name), path)
        if other != path:
            raise DataError(
                f"{other} and {path.name} may be the same rows in two formats. To read one kind, give a "
                f'pattern such as {_pattern(folder, [other])}. To read both, give "{folder / "**" / "*"}".'
            )


def _pattern(folder: Path, tables: list[Path]) -> str:
    suffix = tables[0].suffix if tables else ".csv"
    return f'"{folder / "**" / "*"}{suffix}"'


def _natural_order(name: Path) -> list[int | str]:
    """A key that sorts the numbers in a name by value."""
    parts = re.split("([0-9]+)", name.as_posix())
    return [int(part) if place % 2 else part for place, part in enumerate(parts)]


def _folder_columns(names: list[Path]) -> list[dict[str, Any]]:
    """The columns of folders named like year=2024, as whole numbers where all of them are."""
    found: list[dict[str, Any]] = []
    for name in names:
        pairs = (part.split("=", 1) for part in name.parent.parts if "=" in part)
        found.append({unquote(key): unquote(value) for key, value in pairs})
    for key in dict.fromkeys(key for each in found for key in each):
        having = [each for each in found if key in each]
        present = {each[key] for each in having} - {"__HIVE_DEFAULT_PARTITION__"}
        are_whole = all(re.fullmatch("0|-?[1-9][0-9]{0,8}", text) for text in present)
        for each in having:
            if each[key] not in present:
                each[key] = None
            elif are_whole:
                each[key] = int(each[key])
    return found

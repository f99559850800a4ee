"""SPSS, Stata and SAS files, with their variable and value labels, dates and weights."""

import re
import struct
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import IO, Any

import polars as pl
import pyreadstat

from oddsmith.base.errors import DataError
from oddsmith.columns.convert.objects import from_objects
from oddsmith.columns.frame_table import FrameTable
from oddsmith.columns.metadata import Coding, Metadata
from oddsmith.columns.options import Code
from oddsmith.io.notes import LabelsFromCatalogue
from oddsmith.io.sources import Source
from oddsmith.io.stat_files.times import sas_times, spss_times, stata_times
from oddsmith.notes.note import Note

# For each format, pyreadstat's reader and the way that its times are stored.
_READERS = {
    "SPSS": (pyreadstat.read_sav, spss_times),
    "SPSS portable": (pyreadstat.read_por, spss_times),
    "Stata": (pyreadstat.read_dta, stata_times),
    "SAS": (pyreadstat.read_sas7bdat, sas_times),
    "SAS transport": (pyreadstat.read_xport, sas_times),
}
# SAS's own formats for plain numbers and text, which no catalogue defines.
_PLAIN_SAS_FORMAT = re.compile(r"\$?(BEST|BESTD|CHAR|COMMAX?|DOLLARX?|PERCENT|[DEFZ])?")
_SAV_HEADER_BYTES = 176
_SAV_VARIABLE_RECORD = 2
# With pyreadstat 1.3.3, files that are read on two threads at once get in each other's way.
_ONE_AT_A_TIME = threading.Lock()


def read_stat_file(source: Source, kind: str, encoding: str | None) -> FrameTable:
    """Read with pyreadstat. Labelled columns keep their codes, and declared missing values are missing."""
    read_values, read_times = _READERS[kind]
    # A portable file has its own table of characters.
    options = {} if encoding is None or kind == "SPSS portable" else {"encoding": encoding}
    with _ONE_AT_A_TIME, source.open() as file:
        values, metadata = read_values(
            file, output_format="dict", disable_datetime_conversion=True, **options
        )
    frame = pl.DataFrame([from_objects(list(column), name) for name, column in values.items()])
    if metadata.number_rows is not None and frame.height < metadata.number_rows:
        raise DataError(f"{source.name} ends after {frame.height:,} of its rows. Copy it again.")

    times = {}
    for name, display_format in metadata.original_variable_types.items():
        if display_format and _holds_numbers(metadata, name):
            conversion = read_times(pl.lit(frame[name].cast(pl.Float64)), display_format)
            if conversion is not None:
                times[name] = conversion.alias(name)
    labels = metadata.variable_value_labels
    notes: tuple[Note, ...] = ()
    if kind == "SAS":
        formats = {name: each for name, each in metadata.variable_to_label.items() if name not in times}
        catalogue = _catalogue_beside(source.content) if isinstance(source.content, Path) else None
        labels = {}
        if catalogue is not None and (labels := _catalogue_labels(catalogue, source.name, formats, options)):
            notes = (LabelsFromCatalogue(catalogue=catalogue.name),)
    codings = {
        name: _coding(labels.get(name, {}), metadata, name) for name in frame.columns if name not in times
    }
    return FrameTable(
        frame.with_columns(times.values()),
        Metadata(
            notes=notes,
            codings={name: coding for name, coding in codings.items() if coding.labels},
            variable_labels=_variable_labels(metadata),
            weight=_weight(source, kind, metadata),
        ),
    )


def _holds_numbers(metadata: Any, name: str) -> bool:
    return bool(metadata.readstat_variable_types[name] != "string")


def _variable_labels(metadata: Any) -> dict[str, str]:
    labels = {name: (label or "").strip() for name, label in metadata.column_names_to_labels.items()}
    return {name: label for name, label in labels.items() if label}


def _coding(labels: Mapping[Any, str], metadata: Any, name: str) -> Coding:
    """Stata's and SAS's missing values, such as .a, may have labels too, and are left out."""
    is_numeric = _holds_numbers(metadata, name)
    code_types = (int, float) if is_numeric else (str,)
    kept: dict[Code, str] = {
        code: label
        for code, label in labels.items()
        if isinstance(code, code_types) and code == code  # NaN isn't.
    }
    measure = metadata.variable_measure.get(name)
    if measure not in ("nominal", "ordinal", "scale"):
        measure = None
    return Coding(kept, measure, is_ranked=is_numeric or measure == "ordinal")


def _catalogue_labels(
    catalogue: Path, table: str, formats: Mapping[str, str], options: Mapping[str, str]
) -> dict[str, Any]:
    """SAS keeps value labels in a separate catalogue, under the names of the columns' formats."""
    names = {column: _format_name(each) for column, each in formats.items()}
    names = {column: name for column, name in names.items() if not _PLAIN_SAS_FORMAT.fullmatch(name)}
    if not names:
        return {}
    try:
        with _ONE_AT_A_TIME, catalogue.open("rb") as file:
            found = pyreadstat.read_sas7bcat(file, output_format="dict", **options)[1].value_labels
    except Exception as error:  # pyreadstat's classes of error differ between its versions.
        raise DataError(
            f"Can't read {catalogue.name}, which holds the value labels of {table}: {error}. "
            "Copy it again, or move it out of the folder to read the bare codes."
        ) from error
    by_name = {_format_name(name): labels for name, labels in found.items()}
    return {column: by_name[name] for column, name in names.items() if name in by_name}


def _format_name(display_format: str) -> str:
    """Without the width that may follow. A format's own name never ends in a digit."""
    return display_format.upper().rstrip("0123456789. ")


def _catalogue_beside(table: Path) -> Path | None:
    """The one named like the table; or formats.sas7bcat, which is SAS's default; or the only one."""
    found = {path.stem.lower(): path for path in table.parent.glob("*.[sS][aA][sS]7[bB][cC][aA][tT]")}
    for stem in (table.stem.lower(), "formats"):
        if stem in found:
            return found[stem]
    return found.popitem()[1] if len(found) == 1 else None


def _weight(source: Source, kind: str, metadata: Any) -> str | None:
    """The column that SPSS's WEIGHT BY named when the file was saved. pyreadstat doesn't report it."""
    numeric: list[str] = [name for name in metadata.column_names if _holds_numbers(metadata, name)]
    if kind == "SPSS":
        with source.open() as file:
            place = _sav_weight_place(file)
        return None if place is None else numeric[place]
    if kind == "SPSS portable":
        wanted = _portable_weight(source.head(2048))
        return next((name for name in numeric if name.upper() == wanted), None)
    return None


def _sav_weight_place(file: IO[bytes]) -> int | None:
    """The weight's place among the numeric variables.

    The header gives the number of its variable record, from 1. Long text takes several records.
    """
    header = file.read(_SAV_HEADER_BYTES)
    order = "<" if struct.unpack_from("<i", header, 64)[0] in (2, 3) else ">"
    (weight_record,) = struct.unpack_from(f"{order}i", header, 76)
    numeric_before = 0
    for number in range(1, weight_record + 1):
        record, width, has_label, missing_values = struct.unpack_from(f"{order}4i", file.read(32))
        if record != _SAV_VARIABLE_RECORD:
            break
        if width == 0 and number == weight_record:
            return numeric_before
        numeric_before += width == 0
        if has_label:
            (length,) = struct.unpack(f"{order}i", file.read(4))
            file.read(length + -length % 4)
        file.read(8 * abs(missing_values))
    return None


def _portable_weight(head: bytes) -> str | None:
    """Records 4 to 6 are the count of variables, the precision and the weight's name, all in base 30."""
    text = "".join(line.ljust(80) for line in head.decode("latin-1").splitlines())
    found = re.search(r"4[0-9A-T]+/(?:5[0-9A-T]+/)?([67])([0-9A-T]+)/", text.partition("SPSSPORT")[2])
    if found is None or found[1] != "6":
        return None
    return found.string[found.end() :][: int(found[2], 30)].upper()

"""The files that a command reads and writes."""

import os
from argparse import Namespace
from glob import glob
from pathlib import Path
from typing import Any, cast

from oddsmith.base.errors import DataError
from oddsmith.base.output import MODEL, PAGE, FileKind, check_destination, report_kind
from oddsmith.base.words import option
from oddsmith.cli.values import words
from oddsmith.columns.options import ReadOptions
from oddsmith.dataset.access import SourceOptions
from oddsmith.io.images.table import images, looks_like_images
from oddsmith.io.writing import SCORED_ROWS, TABLE, check_table_destination

_INPUTS = ("data", "model", "labels", "predict", "rule")  # A rule may be a file of costs.
_OUTPUTS = ("save", "report", "output", "key")
_KINDS = {"save": MODEL, "key": PAGE}


def given(options: Namespace, *names: str) -> dict[str, Any]:
    """Those of some options that this command has, and that were given."""
    return {name: value for name in names if (value := getattr(options, name, None)) is not None}


def reading_options(options: Namespace) -> ReadOptions:
    """The keywords of `od.read`."""
    named = given(
        options, "sheet", "encoding", "separator", "decimal", "dates", "last_year", "header", "skip"
    )
    if options.na is not None:
        named["na"] = _missing_values(options.na)
    return cast(ReadOptions, {**named, "groups": dict(options.group) or None})


def _missing_values(entries: list[str]) -> list[str] | dict[str, list[str]]:
    """Each --na is a list such as 999,refused, or a column's own, as in age=999."""
    everywhere: list[str] = []
    by_column: dict[str, list[str]] = {}
    for entry in entries:
        column, _, text = entry.rpartition("=")
        found = by_column.setdefault(column, []) if column else everywhere
        found.extend(filter(None, words(text)))
    if everywhere and by_column:
        raise DataError(
            "--na is given both for all columns and for some. Name the column in each, as in age=999."
        )
    return by_column or everywhere


def source_options(options: Namespace) -> SourceOptions:
    """The same, for a table that may be streamed."""
    return SourceOptions(**reading_options(options), stream=options.stream, scheduler=options.scheduler)


def are_images(options: Namespace) -> bool:
    """Whether DATA holds images, and not a table."""
    return options.data != "-" and looks_like_images(options.data)


def open_data(options: Namespace) -> Any:
    """What to pass as `data`: a frame of images, or else the table's path."""
    if are_images(options):
        return images(options.data, options.labels, options.keep)
    for name, value in given(options, "labels", "keep").items():
        raise DataError(
            f"{option(name, value)} goes with images, and {options.data} isn't an IDX, .npy or .npz file "
            "or a folder of pictures. Check the path, or leave that option out."
        )
    return options.data


def check_outputs(options: Namespace, output: FileKind | None = TABLE) -> None:
    """Refuse, before any long work, an output that can't be written or would replace another file in use.

    `output` is the kind of file that --output writes.
    """
    inputs = _inputs(options)
    outputs = given(options, *_OUTPUTS)
    taken: dict[str, str] = {}
    for name, path in outputs.items():
        if path in ("", "-"):
            raise DataError(f"{option(name, path)} doesn't name a file. Give a file name to write to.")
        # Many file systems take two names that differ in case for one file.
        other = taken.setdefault(str(_destination(path, inputs)).casefold(), name)
        if other != name:
            raise DataError(f"--{other} and --{name} both name {path}. Give each a file of its own.")
    for name, path in outputs.items():
        kind = report_kind(path) if name == "report" else _KINDS.get(name, output)
        if kind is TABLE or kind is SCORED_ROWS:
            check_table_destination(path, inputs, kind)
        else:
            check_destination(path, inputs, kind)
    if "output" in outputs and len(getattr(options, "show", [None])) != 1:
        raise DataError("--output writes one table. Name exactly one with --show.")
    if getattr(options, "report_rows", False) and options.report is None:
        raise DataError("--report-rows adds the rows to a report. Name the report too: --report report.html")


def _inputs(options: Namespace) -> list[str]:
    """The paths that the command reads, with every match of a pattern."""
    paths = []
    for named in given(options, *_INPUTS).values():
        path = "/dev/stdin" if named == "-" else os.path.expanduser(named)
        paths.append(path)
        if not os.path.exists(path):
            paths.extend(glob(path, recursive=True))
    return paths


def _destination(path: str, inputs: list[str]) -> Path:
    destination = check_destination(path, inputs)
    # A picture that is read lies in a label's subfolder, or straight in a folder without labels.
    folders = (Path(each).resolve() for each in inputs if os.path.isdir(each))
    if destination.exists() and any(map(destination.is_relative_to, folders)):
        raise DataError(f"{path} is in the folder being read, and would be replaced. Choose another name.")
    return destination

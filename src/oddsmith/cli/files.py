"""The files that a command reads and writes."""

import os
from argparse import Namespace
from glob import glob
from pathlib import Path
from typing import Any

from oddsmith.base.errors import DataError
from oddsmith.base.output import check_destination
from oddsmith.base.words import option
from oddsmith.data.images import images, looks_like_images
from oddsmith.data.options import ReadOptions
from oddsmith.data.writing import check_table_destination
from oddsmith.engine.access import SourceOptions

_INPUTS = ("data", "model", "labels", "predict", "rule")  # A rule may be a file of costs.
_OUTPUTS = ("save", "report", "output", "key")


def reading_options(options: Namespace) -> ReadOptions:
    return ReadOptions(
        sheet=options.sheet,
        encoding=options.encoding,
        separator=options.separator,
        decimal=options.decimal,
        dates=options.dates,
        groups=dict(options.group) or None,
    )


def source_options(options: Namespace) -> SourceOptions:
    return SourceOptions(**reading_options(options), stream=options.stream, scheduler=options.scheduler)


def are_images(options: Namespace) -> bool:
    return options.data != "-" and looks_like_images(options.data)


def open_data(options: Namespace) -> Any:
    """What to pass as `data`: a frame of images, or else the table's path."""
    if are_images(options):
        return images(options.data, options.labels, options.keep)
    for name in ("labels", "keep"):
        if (value := getattr(options, name)) is not None:
            raise DataError(
                f"{option(name, value)} goes with images, and {options.data} isn't an IDX, .npy or .npz file "
                "or a folder of pictures. Check the path, or leave that option out."
            )
    return options.data


def check_outputs(options: Namespace, *, table: bool = True) -> None:
    """Refuse, before any long work, an output that can't be written or would replace another file in use.

    With `table`, --output is a table's file, which needs a known suffix.
    """
    inputs = [
        "/dev/stdin" if path == "-" else os.path.expanduser(path)
        for name in _INPUTS
        if (path := getattr(options, name, None)) is not None
    ]
    inputs += [found for path in inputs if not os.path.exists(path) for found in glob(path, recursive=True)]
    folders = [Path(path).resolve() for path in inputs if os.path.isdir(path)]
    taken: dict[str, str] = {}
    for name in _OUTPUTS:
        if (path := getattr(options, name, None)) is None:
            continue
        if path in ("", "-"):
            raise DataError(f"{option(name, path)} doesn't name a file. Give a file name to write to.")
        if name == "output" and table:
            check_table_destination(path, inputs)
        destination = check_destination(path, inputs)
        # A picture that is read lies in a label's subfolder, or straight in a folder without labels.
        if destination.exists() and any(map(destination.is_relative_to, folders)):
            raise DataError(
                f"{path} is in the folder being read, and would be replaced. Choose another name."
            )
        # Many file systems take two names that differ in case for one file.
        if (other := taken.setdefault(str(destination).casefold(), name)) != name:
            raise DataError(f"--{other} and --{name} both name {path}. Give each a file of its own.")
    if getattr(options, "output", None) is not None and len(getattr(options, "show", [None])) != 1:
        raise DataError("--output writes one table. Name exactly one with --show.")
    if getattr(options, "report_rows", False) and options.report is None:
        raise DataError("--report-rows adds the rows to a report. Name the report too: --report report.html")

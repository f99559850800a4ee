"""Shows the user a whole table, whether it is one file, a frame or a folder of files."""

import os
from typing import Any, Unpack

import polars as pl

from oddsmith.base.keywords import checks_keywords
from oddsmith.columns.frame_table import FrameTable
from oddsmith.columns.options import ReadOptions
from oddsmith.dataset.access import open_whole
from oddsmith.io.describe import describe_table
from oddsmith.io.folders import names_many
from oddsmith.io.reading import load, user_frame


@checks_keywords
def read(source: Any, **options: Unpack[ReadOptions]) -> pl.DataFrame:
    """The table as `fit` sees it, from a file, a folder, "-" for standard input, or a frame.

    The options settle what a file leaves open: `sheet` (a name, or a number from 1), `encoding`, `separator`,
    `header` (a line, from 1), `skip` (a list of lines), `decimal` ("." or ","), `dates` ("day-first" or
    "month-first") and `last_year` (for two-digit years). `na=[999, "refused"]` or `na={"age": [999]}` names
    more values that mean missing. `groups={"pixel": (28, 28)}` gathers numbered columns into a group.
    """
    return user_frame(load_whole(source, **options))


@checks_keywords
def describe(source: Any, **options: Unpack[ReadOptions]) -> pl.DataFrame:
    """One row for each column: how it was understood, and whether `.` in a formula takes it."""
    return describe_table(load_whole(source, **options))


def load_whole(source: Any, **options: Unpack[ReadOptions]) -> FrameTable:
    """As `load`, but a folder or a pattern is one table too."""
    if not isinstance(source, str | os.PathLike) or not names_many(source):
        return load(source, **options)
    table = open_whole(source, options, None)
    assert isinstance(table, FrameTable), "files have named columns"
    return table

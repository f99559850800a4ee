"""`oddsmith describe`."""

from argparse import Namespace

import polars as pl

from oddsmith.api.tables import load_whole
from oddsmith.base.words import counted
from oddsmith.cli.answers import MOST_LINES, answer
from oddsmith.cli.files import open_data, reading_options
from oddsmith.cli.results import Result
from oddsmith.columns.frame_table import FrameTable
from oddsmith.io.describe import describe_table
from oddsmith.present.numerals import grid_of
from oddsmith.present.sections import Fact, FactList, Section


def run(options: Namespace) -> Result:
    """Show the type that each column is given, and what was noticed in reading it."""
    table = load_whole(open_data(options), **reading_options(options))
    columns = describe_table(table)
    facts = {"describe": columns, "rows": table.frame.height, "notes": table.metadata.notes}
    return answer(options, lambda: _sections(table, columns), lambda: facts)


def _sections(table: FrameTable, columns: pl.DataFrame) -> list[Section]:
    title = f"{counted(table.frame.height, 'row')}, {counted(table.frame.width, 'column')}"
    shown = columns.head(MOST_LINES)
    rest = None
    if len(columns) > MOST_LINES:
        rest = f"The first {MOST_LINES:,} columns. For all of them, add --json."
    sections = [Section(title, [grid_of(shown.drop("note"), elastic="values"), rest])]
    remarks = [note.message for note in table.metadata.notes if not note.columns]
    for name, remark in shown.drop_nulls("note")["column", "note"].iter_rows():
        remarks.append(remark if name in remark else f"{name}: {remark}")
    if remarks:
        sections.append(Section("Notes", [FactList([Fact("", remark) for remark in dict.fromkeys(remarks)])]))
    return sections

"""`oddsmith describe`."""

from argparse import Namespace

import polars as pl

from oddsmith.base.words import counted
from oddsmith.cli.files import open_data, reading_options
from oddsmith.cli.results import Result
from oddsmith.cli.tables import MOST_LINES, answer
from oddsmith.data.reading import describe_loaded, load
from oddsmith.present.numerals import grid_of
from oddsmith.present.sections import Points, Section


def run(options: Namespace) -> Result:
    table = load(open_data(options), **reading_options(options))
    columns = describe_loaded(table)

    def summary() -> list[Section]:
        title = f"{counted(table.frame.height, 'row')}, {counted(table.frame.width, 'column')}"
        rest = f"The first {MOST_LINES:,} columns. For all of them, add --json." * (
            columns.height > MOST_LINES
        )
        shown = columns.head(MOST_LINES)
        remarks = [note.message for note in table.notes if not note.columns]
        for name, remark in shown.filter(pl.col("note").is_not_null())["column", "note"].iter_rows():
            remarks.append(remark if name in remark else f"{name}: {remark}")
        notes = (
            [Section("Notes", [Points([("", remark) for remark in dict.fromkeys(remarks)])])]
            if remarks
            else []
        )
        return [Section(title, [grid_of(shown.drop("note"), elastic="values"), rest]), *notes]

    return answer(
        options, summary, lambda: {"describe": columns, "rows": table.frame.height, "notes": table.notes}
    )

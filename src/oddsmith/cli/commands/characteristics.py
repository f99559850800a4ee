"""`oddsmith characteristics`."""

from argparse import Namespace

import polars as pl

from oddsmith.api.characteristics import described
from oddsmith.base.words import amount, listed
from oddsmith.cli.answers import answer
from oddsmith.cli.design import design_keywords
from oddsmith.cli.files import check_outputs, reading_options
from oddsmith.cli.results import Result
from oddsmith.inference.study.characteristics import Characteristics
from oddsmith.present.findings.cautions import notes_section
from oddsmith.present.paper.parts import Line
from oddsmith.present.paper.row_tables import characteristics_table
from oddsmith.present.sections import Grid, Section


def run(options: Namespace) -> Result:
    """Print Table 1 as a journal would, and write any files."""
    check_outputs(options)
    weights = design_keywords(options)["weights"]
    found = described(
        options.data, options.by, weights, dict(options.variable_label), reading_options(options)
    )
    table = found.table(options.medians)
    remarks = []
    if options.report is not None:
        from oddsmith.present.paper.write import write_characteristics

        write_characteristics(found, table, options.report, ())
        remarks.append(f"Wrote the table to {options.report}.")

    def summary() -> list[Section]:
        return [_section(found, table), *notes_section(found.notes)]

    tables = {"characteristics": table}
    return answer(
        options,
        summary,
        lambda: {**tables, "notes": found.notes},
        tables if options.output else None,
        remarks,
    )


def _section(found: Characteristics, figures: pl.DataFrame) -> Section:
    """The sizes get a line of their own, and long labels wrap, so that the groups fit side by side."""
    table = characteristics_table(found, figures, "the rows")
    width = len(table.header)
    sizes = Line("n", [amount(found.size(code)) for _, code in found.columns])
    rows = [
        ["  " * line.depth + line.name, *line.cells, *[""] * width][:width] for line in (sizes, *table.lines)
    ]
    header = [text.rsplit("\n", 1)[0] for text in table.header]
    grid = Grid(header, rows, "<" + ">" * (width - 1), elastic=0)
    passed_over = [f"{name or 'the unnamed column'} ({kind})" for name, kind in found.undescribed.items()]
    remark = f"Not described: {listed(passed_over, most=12)}." if passed_over else ""
    return Section(table.caption, [grid, table.footnote, remark])

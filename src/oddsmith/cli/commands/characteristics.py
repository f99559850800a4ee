"""`oddsmith characteristics`."""

from argparse import Namespace

from oddsmith.api.characteristics import described
from oddsmith.cli.answers import answer
from oddsmith.cli.design import design_keywords
from oddsmith.cli.files import check_outputs, reading_options
from oddsmith.cli.results import Result
from oddsmith.present.findings.cautions import notes_section
from oddsmith.present.paper.parts import Table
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
        return [_section(characteristics_table(found, table, "the rows")), *notes_section(found.notes)]

    tables = {"characteristics": table}
    return answer(
        options,
        summary,
        lambda: {**tables, "notes": found.notes},
        tables if options.output else None,
        remarks,
    )


def _section(table: Table) -> Section:
    width = len(table.header)
    rows = [["  " * line.depth + line.name, *line.cells, *[""] * width][:width] for line in table.lines]
    header = [" ".join(text.split()) for text in table.header]
    return Section(table.caption, [Grid(header, rows, "<" + ">" * (width - 1)), table.footnote])

"""The tables that are worked out on request. Those that a paper has are shown in the paper's words."""

from collections.abc import Callable

import polars as pl

from oddsmith.api.model import Model, fitted_of
from oddsmith.app.requests import TABLES
from oddsmith.base.words import counted
from oddsmith.present.findings.terms import full_grid
from oddsmith.present.numerals import grid_of
from oddsmith.present.paper import effect_tables, model_tables, row_tables
from oddsmith.present.paper.effect_lines import effect_lines
from oddsmith.present.paper.parts import Table
from oddsmith.present.paper.study import Study
from oddsmith.present.sections import Grid, Section

_MOST_ROWS = 200
_INDENT = "\N{EM SPACE}"


def requested_section(model: Model, name: str) -> Section:
    """One of `TABLES`. None has figures of held-out rows, but the flow of rows must count them all."""
    if name in _OF_A_PAPER and (table := _OF_A_PAPER[name](Study(fitted_of(model), {"validate": True}))):
        return Section(table.caption, [table.footnote, _grid(table)], wide=True)
    # Where a paper has no such table, the call itself gives one or says why not.
    return frame_section(TABLES[name], getattr(model, name)(), _titled_grid)


def frame_section(
    title: str, table: pl.DataFrame, laid_out: Callable[[pl.DataFrame], Grid] = grid_of
) -> Section:
    """The first rows of a table, by default under its own column names."""
    rest = f"The first {_MOST_ROWS} of {counted(len(table), 'row')}." if len(table) > _MOST_ROWS else ""
    return Section(title, [rest, laid_out(table.head(_MOST_ROWS))], wide=True)


def _titled_grid(table: pl.DataFrame) -> Grid:
    residuals = {"deviance": "deviance_residual", "pearson": "pearson_residual"}
    return full_grid(table.rename(residuals, strict=False))


def _crude_and_adjusted(study: Study) -> Table | None:
    if study.crude_and_adjusted is None:
        return None
    return effect_tables.effects_table(study, effect_lines(study))


_OF_A_PAPER: dict[str, Callable[[Study], Table | None]] = {
    "characteristics": row_tables.study_characteristics_table,
    "crude_and_adjusted": _crude_and_adjusted,
    "flow": row_tables.flow_table,
    "validate": model_tables.validation_table,
}


def _grid(table: Table) -> Grid:
    """A grid has one line of headings, so a heading over several columns is repeated in each."""
    header = [text.replace("\n", " ") for text in table.header]
    for span in table.spans:
        for place in range(span.first, span.last + 1):
            header[place] = f"{span.text}: {header[place]}"
    rows = []
    for line in table.lines:
        cells = [_INDENT * line.depth + line.name, *line.cells]
        rows.append(cells + [""] * (len(header) - len(cells)))
    return Grid(header, rows, "<".ljust(len(header), ">"))

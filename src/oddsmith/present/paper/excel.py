"""Lays a paper out in Excel: a sheet for each table, under one row of names, with every number in full.

Text is written only as strings, so none of it can become a formula or a link.
"""

import io
import math
from pathlib import Path
from typing import Any

import polars as pl
from PIL import Image
from xlsxwriter import Workbook

from oddsmith.base.words import printable
from oddsmith.io.workbooks.write import LONGEST_TEXT, write_text_cell
from oddsmith.present.numerals import shortened, significant
from oddsmith.present.paper.parts import Paper

# In characters.
_WIDEST_COLUMN = 50
_PROSE = 120
# In pixels.
_ROW_PIXELS = 20
_TALLEST_ROW = 540


def write_excel(paper: Paper, path: Path) -> None:
    """The tables, the figures, and last a sheet of the methods and of each table's caption."""
    with Workbook(path, {"in_memory": True}) as book:
        book.set_properties({"title": printable(paper.title)[:255]})
        for table in paper.tables:
            _add_table(book, table.name, table.numbers)
        if paper.figures:
            _add_figures(book, paper)
        _add_notes(book, paper)


def _text(text: str) -> str:
    return shortened(printable(text), LONGEST_TEXT)


def _add_table(book: Any, name: str, table: pl.DataFrame) -> None:
    sheet = book.add_worksheet(name)
    head = {"bold": True, "bottom": 1}
    heads = [book.add_format(head), book.add_format(head | {"align": "right"})]
    forms = {code: book.add_format({"num_format": code}) for code in ("#,##0", "0.000", "0.00E+00")}
    for place, column in enumerate(table):
        is_number = column.dtype.is_numeric()
        write_text_cell(sheet, 0, place, _text(column.name), heads[is_number])
        longest = 10
        for row, value in enumerate(column, 1):
            if value is None or value != value:
                continue
            if is_number and math.isfinite(value):
                sheet.write_number(row, place, value, forms[_number_format(value)])
            else:  # Excel has no infinity.
                text = significant(value) if is_number else _text(str(value))
                write_text_cell(sheet, row, place, text)
                longest = max(longest, len(text))
        sheet.set_column(place, place, min(max(longest, len(column.name)) + 2, _WIDEST_COLUMN))
    sheet.freeze_panes(1, 0)


def _number_format(value: float) -> str:
    """It changes only what is shown."""
    if value % 1 == 0 and abs(value) < 1e9:
        return "#,##0"
    return "0.000" if 0.001 <= abs(value) < 1e6 else "0.00E+00"


def _add_figures(book: Any, paper: Paper) -> None:
    sheet = book.add_worksheet("Figures")
    sheet.hide_gridlines(2)
    bold = book.add_format({"bold": True})
    row = 0
    for figure in paper.figures:
        write_text_cell(sheet, row, 0, _text(figure.caption), bold)
        write_text_cell(sheet, row + 1, 0, _text(figure.explanation))
        left = tallest = 0.0
        for panel in figure.panels:
            with Image.open(io.BytesIO(panel.image)) as image:
                pixels = 96 * panel.inches
                scale = pixels / image.width * image.info.get("dpi", (96,))[0] / 96
                tallest = max(tallest, pixels * image.height / image.width)
            placing = {
                "object_position": 3,  # It keeps its shape, whatever the cells do.
                "x_offset": left,
                "x_scale": scale,
                "y_scale": scale,
                "description": _text(panel.description),
            }
            sheet.insert_image(row + 3, 0, "figure.png", {"image_data": io.BytesIO(panel.image), **placing})
            left += pixels + 20
        row += 5 + math.ceil(tallest / _ROW_PIXELS)


def _add_notes(book: Any, paper: Paper) -> None:
    lines = [("Title", paper.title)]
    lines += [(passage.heading, text) for passage in paper.passages for text in passage.paragraphs]
    lines += [(table.name, f"{table.caption}.") for table in paper.tables]
    lines += [("For the authors", remark) for remark in paper.remarks]
    sheet = book.add_worksheet("Methods" if paper.passages else "About")
    sheet.set_column(0, 0, 22, book.add_format({"bold": True, "valign": "top"}))
    sheet.set_column(1, 1, _PROSE, book.add_format({"text_wrap": True, "valign": "top"}))
    for row, line in enumerate(lines):
        sheet.set_row_pixels(row, min(_ROW_PIXELS * (1 + len(line[1]) // _PROSE), _TALLEST_ROW))
        for place, text in enumerate(line):
            write_text_cell(sheet, row, place, _text(text))

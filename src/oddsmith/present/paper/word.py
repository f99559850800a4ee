"""Lays a paper out in Word: native tables with three rules, in named styles that a journal's own can replace.

Every text goes into a run, where Word takes nothing for markup or for a field.
"""

import io
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import docx
from docx.document import Document
from docx.enum.section import WD_ORIENT
from docx.enum.style import WD_STYLE_TYPE
from docx.enum.text import WD_ALIGN_PARAGRAPH
from docx.oxml import OxmlElement
from docx.oxml.ns import qn
from docx.shared import Inches, Mm, Pt, RGBColor
from docx.table import _Cell, _Row
from docx.text.paragraph import Paragraph

from oddsmith.base.words import printable
from oddsmith.present.charts.wrapping import text_width
from oddsmith.present.paper.parts import Figure, Paper, Table

_FONT = "Times New Roman"
# In points.
_A4 = (Mm(210).pt, Mm(297).pt)
_MARGIN = Mm(22).pt
_TABLE_TEXT = 9
_PADDING = 4
_INDENT = 9
_NARROWEST_NAMES = 105
_WIDEST_FIGURE = 130
_MOST_SPARE = 75
# `text_width` is for a wider font than ours.
_NARROWER = 0.8
# A table of no more lines than this is kept on one page.
_LINES_A_PAGE = 40


def write_word(paper: Paper, path: Path) -> None:
    """The passages and any remarks, then the tables and then the figures, as journals ask for them."""
    document = _blank(paper.title)
    if paper.passages:
        document.add_paragraph(printable(paper.title), "Title")
    for passage in paper.passages:
        document.add_heading(passage.heading)
        for text in passage.paragraphs:
            document.add_paragraph(printable(text), "Body Text")
    if paper.remarks:
        document.add_heading("For the authors: read, and remove before submission")
    for remark in paper.remarks:
        document.add_paragraph(printable(remark), "List Bullet")
    for number, table in enumerate(paper.tables, 1):
        _add_table(document, table, number, starts_page=number == 1 and bool(paper.passages))
    for number, figure in enumerate(paper.figures, 1):
        _add_figure(document, figure, number)
    document.save(str(path))


def _element(parent: Any, tag: str, **attributes: object) -> Any:
    """Append an element for which python-docx has no call."""
    element = OxmlElement(f"w:{tag}", {qn(f"w:{name}"): str(value) for name, value in attributes.items()})
    parent.append(element)
    return element


def _add_field(paragraph: Paragraph, instruction: str, shown: int) -> None:
    """A number that Word keeps up to date."""
    run = paragraph.add_run(str(shown))
    _element(paragraph._p, "fldSimple", instr=instruction).append(run._r)


# The page and its styles.


def _blank(title: str) -> Document:
    document = docx.Document()
    properties = document.core_properties
    properties.title = printable(title)[:255]
    properties.author = properties.comments = properties.last_modified_by = ""
    properties.created = properties.modified = datetime.now(UTC)
    section = document.sections[0]
    section.page_width, section.page_height = map(Pt, _A4)
    section.left_margin = section.right_margin = section.top_margin = section.bottom_margin = Pt(_MARGIN)
    footer = section.footer.paragraphs[0]
    footer.alignment = WD_ALIGN_PARAGRAPH.CENTER
    _add_field(footer, "PAGE", 1)

    _style(document, "Normal", 11)
    _style(document, "Body Text", 11, after=8).line_spacing = 1.3
    _style(document, "List Bullet", 10, after=4)
    _style(document, "Title", 15, after=6, bold=True)
    _style(document, "Heading 1", 12, before=12, after=6, bold=True).keep_with_next = True
    _style(document, "Caption", 10, before=4, after=5)
    _style(document, "Table Text", _TABLE_TEXT, before=1, after=1)
    _style(document, "Table Figure", _TABLE_TEXT, before=1, after=1).alignment = WD_ALIGN_PARAGRAPH.CENTER
    _style(document, "Table Note", 8.5, before=4, after=22).keep_together = True
    _style(document, "Figure", 11, before=18).alignment = WD_ALIGN_PARAGRAPH.CENTER
    return document


def _style(
    document: Document, name: str, size: float, before: float = 0, after: float = 0, *, bold: bool = False
) -> Any:
    """Set a paragraph style afresh, without the template's colours and theme, and give its format."""
    styles: Any = document.styles
    style = styles[name] if name in styles else styles.add_style(name, WD_STYLE_TYPE.PARAGRAPH)
    for unwanted in style.element.xpath("w:rPr | w:pPr/w:pBdr | w:pPr/w:contextualSpacing"):
        unwanted.getparent().remove(unwanted)
    style.font.name = _FONT
    style.font.size = Pt(size)
    style.font.bold = bold
    style.font.color.rgb = RGBColor(0, 0, 0)
    form = style.paragraph_format
    form.space_before = Pt(before)
    form.space_after = Pt(after)
    form.line_spacing = 1
    return form


def _turn_page(document: Document, *, is_wide: bool) -> bool:
    """Start a section that lies the other way, if the last one doesn't suit. Says whether it did."""
    section = document.sections[-1]
    if (section.orientation == WD_ORIENT.LANDSCAPE) == is_wide:
        return False
    if document.paragraphs:
        section = document.add_section()
    section.orientation = WD_ORIENT.LANDSCAPE if is_wide else WD_ORIENT.PORTRAIT
    section.page_width, section.page_height = map(Pt, sorted(_A4, reverse=is_wide))
    return True


def _add_caption(document: Document, kind: str, number: int, text: str) -> Paragraph:
    caption = document.add_paragraph(style="Caption")
    caption.add_run(f"{kind} ")
    _add_field(caption, f"SEQ {kind} \\* ARABIC", number)
    caption.add_run(". ")
    for run in caption._p.xpath(".//w:r"):
        run.get_or_add_rPr().get_or_add_b()
    caption.add_run(printable(text))
    return caption


# Tables.


def _add_table(document: Document, table: Table, number: int, *, starts_page: bool) -> None:
    widths, is_wide = _column_widths(table)
    has_turned = _turn_page(document, is_wide=is_wide)
    caption = _add_caption(document, "Table", number, f"{table.caption}.").paragraph_format
    caption.keep_with_next = True
    caption.page_break_before = starts_page and not has_turned

    grid = document.add_table(0, len(widths))
    grid.autofit = False
    for column, width in zip(grid.columns, widths, strict=True):
        column.width = Pt(width)
    properties = grid._tbl.tblPr
    margins = _element(properties, "tblCellMar")
    for side in ("left", "right"):
        _element(margins, side, w=20 * _PADDING, type="dxa")
    properties.append(properties.find(qn("w:tblLook")))  # The schema wants it last.
    styles = [document.styles[name].style_id for name in ("Table Text", "Table Figure")]

    def add_row(
        texts: Sequence[str], *, is_head: bool = False, bold: bool = False, stays: bool = True
    ) -> _Row:
        row: _Row = grid.add_row()
        _element(row._tr.get_or_add_trPr(), "cantSplit")
        if is_head:
            _element(row._tr.trPr, "tblHeader")
        for place, cell in enumerate(row.cells):
            paragraph = cell.paragraphs[0]
            paragraph._p.style = styles[place > 0]
            paragraph.paragraph_format.keep_with_next = stays
            if place < len(texts) and texts[place]:
                paragraph.add_run(texts[place]).bold = is_head or bold or None
        return row

    heads = []
    if table.spans:
        titles = {span.first: printable(span.text) for span in table.spans}
        heads.append(add_row([titles.get(place, "") for place in range(len(widths))], is_head=True))
    # A header's last line break is ours, and any other is a user's.
    heads.append(
        add_row(["\n".join(map(printable, text.rsplit("\n", 1))) for text in table.header], is_head=True)
    )
    for span in reversed(table.spans):
        _rule(_spread(heads[0], span.first, span.last, widths), "bottom", 4)
    for cell in _own_cells(heads[0]):
        _rule(cell, "top", 10)
    for cell in _own_cells(heads[-1]):
        _rule(cell, "bottom", 6)
        _element(cell._tc.tcPr, "vAlign", val="bottom")

    row = heads[-1]
    is_short = len(table.lines) <= _LINES_A_PAGE
    for place, line in enumerate(table.lines):
        following = table.lines[place + 1 : place + 2]
        heads_others = line.is_title or not following or following[0].depth > line.depth
        texts = [printable(text) for text in (line.name, *line.cells)]
        row = add_row(texts, bold=line.is_title, stays=is_short or heads_others)
        if line.depth:
            row.cells[0].paragraphs[0].paragraph_format.left_indent = Pt(_INDENT * line.depth)
        if line.is_title:
            _spread(row, 0, len(widths) - 1, widths)
    for cell in _own_cells(row):
        _rule(cell, "bottom", 10)
    document.add_paragraph(printable(table.footnote), "Table Note")


def _own_cells(row: _Row) -> list[_Cell]:
    """Each once, however many columns it spans."""
    return [_Cell(cell, row.table) for cell in row._tr.tc_lst]


def _spread(row: _Row, first: int, last: int, widths: Sequence[float]) -> _Cell:
    """One cell over some columns, in place of those that follow it."""
    cell, *covered = _own_cells(row)[first : last + 1]
    for each in covered:
        row._tr.remove(each._tc)
    cell._tc.grid_span = last - first + 1
    cell.width = Pt(sum(widths[first : last + 1]))
    return cell


def _rule(cell: _Cell, side: str, eighths: int) -> None:
    """A line along a cell's top or bottom, so many eighths of a point thick."""
    properties = cell._tc.get_or_add_tcPr()
    borders = properties.find(qn("w:tcBorders"))
    if borders is None:
        borders = _element(properties, "tcBorders")
    line = _element(borders, side, val="single", sz=eighths, color="000000")
    if side == "top":
        borders.insert(0, line)


def _column_widths(table: Table) -> tuple[list[float], bool]:
    """Widths that keep each figure on one line, and whether the page must lie on its side for them."""

    def width(text: str, *, bold: bool = False) -> float:
        return _NARROWER * text_width(text, _TABLE_TEXT, bold=bold) + 2 * _PADDING + 2

    figures = []
    for place, header in enumerate(table.header[1:]):
        words = (width(word, bold=True) for word in header.replace("\n", " ").split(" "))
        cells = (width(line.cells[place]) for line in table.lines if place < len(line.cells))
        figures.append(min(max([*words, *cells]), _WIDEST_FIGURE))
    wanted = max(
        (width(line.name) + _INDENT * line.depth for line in table.lines if not line.is_title), default=0
    )
    least = min(wanted, _NARROWEST_NAMES)
    is_wide = least + sum(figures) > _A4[0] - 2 * _MARGIN
    page = _A4[is_wide] - 2 * _MARGIN
    names = max(least, min(max(wanted, page / 4), page - sum(figures)))
    spare = min((page - names - sum(figures)) / len(figures), _MOST_SPARE)
    if spare < 0:  # Even so there are too many columns, and their figures must wrap.
        return [names, *(each * (page - names) / sum(figures) for each in figures)], is_wide
    return [names, *(each + spare for each in figures)], is_wide


# Figures.


def _add_figure(document: Document, figure: Figure, number: int) -> None:
    """Two panels to a line, shrunk alike if they wouldn't fit."""
    page = (_A4[0] - 2 * _MARGIN) / 72 - 0.05
    pairs = [figure.panels[start : start + 2] for start in range(0, len(figure.panels), 2)]
    scale = min(1, *(page / sum(panel.inches for panel in pair) for pair in pairs))
    starts_page = number == 1 and not _turn_page(document, is_wide=False)
    for pair in pairs:
        paragraph = document.add_paragraph(style="Figure")
        paragraph.paragraph_format.page_break_before = starts_page and pair is pairs[0]
        paragraph.paragraph_format.keep_with_next = True
        for panel in pair:
            picture = paragraph.add_run().add_picture(io.BytesIO(panel.image), Inches(scale * panel.inches))
            picture._inline.docPr.set("descr", printable(panel.description))
    text = f"{figure.caption}. {figure.explanation}".strip()
    _add_caption(document, "Figure", number, text).paragraph_format.keep_together = True

"""Lays out findings as text for a terminal. Charts and pictures are left out."""

import shutil
import textwrap
import unicodedata
from collections.abc import Sequence

from oddsmith.base.records import replace
from oddsmith.base.words import for_terminal
from oddsmith.present.sections import FactList, Grid, LabelMatrix, Section

WIDEST = 100
_NARROWEST = 40
_NARROWEST_COLUMN = 14
_ROOM_FOR_LABELS = 60  # Characters, across the head of a matrix.
_INDENT = "  "
_GAP = "  "


def terminal_width() -> int:
    """The terminal's width in characters, kept within what reads well."""
    return min(max(shutil.get_terminal_size((WIDEST, 24)).columns, _NARROWEST), WIDEST)


def as_text(sections: Sequence[Section], *, width: int | None = None, bold: bool = False) -> str:
    """The sections, wrapped to `width` or else to the terminal. With `bold`, the titles are so."""
    width = width or terminal_width()
    return "\n\n".join("\n".join(_section_lines(section, width, bold)) for section in sections)


def text_contents(section: Section) -> list[str | FactList | Grid]:
    """What of a section can be shown without drawing, with any matrix as a plain table."""
    contents: list[str | FactList | Grid] = []
    for content in section.shown:
        if isinstance(content, LabelMatrix):
            contents.append(_matrix_grid(content))
        elif isinstance(content, str | FactList | Grid):
            contents.append(content)
    return contents


def _matrix_grid(matrix: LabelMatrix) -> Grid:
    """Long names don't fit over the columns, which are then numbered like the rows."""
    names = matrix.names
    heads = matrix.names
    if sum(map(len, names)) > _ROOM_FOR_LABELS:
        heads = matrix.numbers
        names = [f"{number} {name}" for number, name in zip(heads, names, strict=True)]
    rows = [[name, *cells] for name, cells in zip(names, matrix.cells, strict=False)]
    return Grid(["Actual \\ decided", *heads], rows, "<" + ">" * len(heads))


def _section_lines(section: Section, width: int, bold: bool) -> list[str]:
    lines = _wrapped(section.title, width, "", _INDENT)
    if bold:
        lines = [f"\x1b[1m{line}\x1b[0m" for line in lines]
    previous = None
    for content in text_contents(section):
        are_sentences = isinstance(previous, str) and isinstance(content, str)
        if previous is not None and not are_sentences:
            lines.append("")
        if isinstance(content, str):
            lines += _wrapped(content, width, _INDENT, _INDENT)
        elif isinstance(content, FactList):
            lines += _fact_lines(content, width)
        else:
            lines += _grid_lines(_with_elastic_column_wrapped(content, width), width)
        previous = content
    return lines


def _wrapped(text: str, width: int, first_indent: str, indent: str) -> list[str]:
    return textwrap.wrap(
        for_terminal(text),
        width,
        initial_indent=first_indent,
        subsequent_indent=indent,
        break_on_hyphens=False,
    )


def _fact_lines(fact_list: FactList, width: int) -> list[str]:
    room = max(len(fact.label) for fact in fact_list.facts)
    lines = []
    for fact in fact_list.facts:
        marker = fact.label.ljust(room) + _GAP if fact.label else "- "
        start = _INDENT + marker
        lines += _wrapped(str(fact.text), width, start, " " * len(start))
    return lines


def _shown_width(text: str) -> int:
    """How many of the terminal's cells a text takes: none for an accent, and two for a wide letter."""
    if text.isascii():
        return len(text)
    visible = (each for each in text if unicodedata.category(each) not in ("Mn", "Me", "Cf"))
    return sum(2 if unicodedata.east_asian_width(each) in "WF" else 1 for each in visible)


def _with_elastic_column_wrapped(grid: Grid, width: int) -> Grid:
    """The grid with that column's text wrapped into the room that the other columns leave."""
    place = grid.elastic
    if place is None:
        return grid
    columns = zip(grid.header, *grid.rows, strict=True)
    sizes = [max(_shown_width(for_terminal(text)) for text in column) for column in columns]
    taken = sum(sizes) - sizes[place] + len(_GAP) * len(sizes)
    room = max(width - taken, _NARROWEST_COLUMN)
    rows = []
    for row in grid.rows:
        first, *further = _wrapped(row[place], room, "", _INDENT) or [""]
        rows.append([*row[:place], first, *row[place + 1 :]])
        for line in further:
            continued = [""] * len(row)
            continued[place] = line
            rows.append(continued)
    return replace(grid, rows=rows)


def _grid_lines(grid: Grid, width: int) -> list[str]:
    """A table that is too wide continues below, with its keys repeated: nothing is cut."""
    columns = [
        _column_lines(title, side, cells)
        for title, side, *cells in zip(grid.header, grid.align, *grid.rows, strict=True)
    ]
    sizes = [len(rule) for _, rule, *_ in columns]
    lines: list[str] = []
    for fold in _folds(sizes, grid.keys, width):
        if lines:
            lines.append("")
        for cells in zip(*(columns[place] for place in fold), strict=True):
            line = (_INDENT + _GAP.join(cells)).rstrip()
            if line:
                lines.append(line)
    return lines


def _column_lines(title: str, side: str, cells: Sequence[str]) -> list[str]:
    """The title, a rule under it and the cells, all padded to one width."""
    texts = [for_terminal(text) for text in (title, *cells)]
    size = max(map(_shown_width, texts))
    texts.insert(1, "-" * size)
    lines = []
    for text in texts:
        padding = " " * (size - _shown_width(text))
        lines.append(text + padding if side == "<" else padding + text)
    return lines


def _folds(sizes: Sequence[int], keys: int, width: int) -> list[list[int]]:
    """The columns of each part of a table, such that a part fits the width and starts with the keys."""
    folds = [list(range(keys))]
    for place in range(keys, len(sizes)):
        needed = sum(len(_GAP) + sizes[each] for each in (*folds[-1], place))
        if needed > width and len(folds[-1]) > keys:
            folds.append(list(range(keys)))
        folds[-1].append(place)
    return folds

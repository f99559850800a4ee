"""A summary as sections of sentences and tables, and its two renderings: terminal text and notebook HTML."""

import shutil
import textwrap
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from html import escape

from oddsmith.base.words import for_terminal, printable

WIDEST = 100
_NARROWEST_COLUMN = 14
_INDENT, _GAP = "  ", "  "


@dataclass(frozen=True)
class Grid:
    """A table of finished text. `align` has "<" or ">" for each column; the first `keys` name the row.

    In a narrow terminal the text of the `elastic` column runs on to further lines.
    """

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    align: str
    keys: int = 1
    elastic: int | None = None


@dataclass(frozen=True)
class Points:
    """Sentences to list, each after its label or else after a dash."""

    items: Sequence[tuple[str, str]]


Block = str | Grid | Points


@dataclass(frozen=True)
class Section:
    """Blocks that are None or empty are passed over."""

    title: str
    blocks: Sequence[Block | None]


def terminal_width() -> int:
    return min(max(shutil.get_terminal_size((WIDEST, 24)).columns, 40), WIDEST)


def as_text(sections: Sequence[Section], *, width: int | None = None, bold: bool = False) -> str:
    width = width or terminal_width()
    pieces = []
    for section in sections:
        title = _wrapped(section.title, width, "", _INDENT)
        lines = [f"\x1b[1m{line}\x1b[0m" for line in title] if bold else title
        previous = None
        for block in filter(None, section.blocks):
            if previous is not None and not (isinstance(previous, str) and isinstance(block, str)):
                lines.append("")
            lines += _lines(block, width)
            previous = block
        pieces.append("\n".join(lines))
    return "\n\n".join(pieces)


def _wrapped(text: str, width: int, first: str, rest: str) -> list[str]:
    return textwrap.wrap(
        for_terminal(text), width, initial_indent=first, subsequent_indent=rest, break_on_hyphens=False
    )


def _lines(block: Block, width: int) -> list[str]:
    if isinstance(block, str):
        return _wrapped(block, width, _INDENT, _INDENT)
    if isinstance(block, Grid):
        return list(_grid_lines(_squeezed(block, width), width))
    room = max(len(label) for label, _ in block.items)
    lines = []
    for label, text in block.items:
        start = _INDENT + (label.ljust(room) + _GAP if label else "- ")
        lines += _wrapped(text, width, start, " " * len(start))
    return lines


def _cells_wide(text: str) -> int:
    if text.isascii():
        return len(text)
    visible = (each for each in text if unicodedata.category(each) not in ("Mn", "Me", "Cf"))
    return sum(2 if unicodedata.east_asian_width(each) in "WF" else 1 for each in visible)


def _squeezed(grid: Grid, width: int) -> Grid:
    if (place := grid.elastic) is None:
        return grid
    columns = zip(grid.header, *grid.rows, strict=True)
    sizes = [max(_cells_wide(for_terminal(text)) for text in column) for column in columns]
    room = max(width - (sum(sizes) - sizes[place]) - len(_GAP) * len(sizes), _NARROWEST_COLUMN)
    rows = []
    for row in grid.rows:
        first, *rest = _wrapped(row[place], room, "", _INDENT) or [""]
        rows.append([*row[:place], first, *row[place + 1 :]])
        rows += [[line if column == place else "" for column in range(len(row))] for line in rest]
    return replace(grid, rows=rows)


def _grid_lines(grid: Grid, width: int) -> Iterator[str]:
    """A table that is too wide continues below, with its keys repeated: nothing is cut."""
    columns, sizes = [], []
    for name, side, *cells in zip(grid.header, grid.align, *grid.rows, strict=True):
        texts = [for_terminal(text) for text in (name, *cells)]
        sizes.append(size := max(map(_cells_wide, texts)))
        texts.insert(1, "-" * size)
        spaces = (" " * (size - _cells_wide(text)) for text in texts)
        pairs = zip(texts, spaces, strict=True)
        columns.append([text + space if side == "<" else space + text for text, space in pairs])
    for number, places in enumerate(_folds(sizes, grid.keys, width)):
        if number:
            yield ""
        for pieces in zip(*(columns[place] for place in places), strict=True):
            if line := (_INDENT + _GAP.join(pieces)).rstrip():
                yield line


def _folds(sizes: Sequence[int], keys: int, width: int) -> list[list[int]]:
    folds = [list(range(keys))]
    for place in range(keys, len(sizes)):
        needed = sum(len(_GAP) + sizes[each] for each in (*folds[-1], place))
        if needed > width and len(folds[-1]) > keys:
            folds.append(list(range(keys)))
        folds[-1].append(place)
    return folds


def as_html(sections: Sequence[Section]) -> str:
    """It sets no colours, so that it suits light and dark notebooks."""
    parts = []
    for section in sections:
        parts.append(f'<h4 style="margin:1em 0 .3em">{_escaped(section.title)}</h4>' * bool(section.title))
        parts += map(_block_html, filter(None, section.blocks))
    # These classes stop MathJax from setting the text between two dollar signs as a formula.
    return f'<div class="tex2jax_ignore mathjax_ignore" style="max-width:60em">{"".join(parts)}</div>'


def _escaped(text: str) -> str:
    return escape(printable(text))


def _block_html(block: Block) -> str:
    if isinstance(block, str):
        return f'<p style="margin:.3em 0">{_escaped(block)}</p>'
    if isinstance(block, Points):
        items = (
            f"<li>{f'<b>{_escaped(label)}</b>: ' * bool(label)}{_escaped(text)}</li>"
            for label, text in block.items
        )
        return f'<ul style="margin:.3em 0">{"".join(items)}</ul>'

    def row(tag: str, cells: Sequence[str]) -> str:
        styles = (
            f"text-align:{'left' if side == '<' else 'right'};padding:.15em .6em" for side in block.align
        )
        pairs = zip(styles, map(_escaped, cells), strict=True)
        return "<tr>" + "".join(f'<{tag} style="{style}">{text}</{tag}>' for style, text in pairs) + "</tr>"

    body = "".join(row("td", cells) for cells in block.rows)
    return (
        f'<table style="margin:.5em 0"><thead>{row("th", block.header)}</thead><tbody>{body}</tbody></table>'
    )

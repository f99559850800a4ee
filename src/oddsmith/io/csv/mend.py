"""Rewrites the lines that Polars can't parse, and finds the rows that have the wrong number of fields.

Polars refuses a quote inside a bare value, such as 5" nail, and any byte that isn't UTF-8. It can't say which
line has a fault.
"""

from msgspec import Struct

from oddsmith.base.errors import DataError
from oddsmith.base.records import replace
from oddsmith.base.words import counted
from oddsmith.io.csv.dialect import CsvLayout
from oddsmith.io.csv.rows import check_skipped_whole, lines_of, long_fields, row_at
from oddsmith.io.header.margins import REMARK
from oddsmith.io.sources import Source


class MendedText(Struct, frozen=True):
    """Rows in standard form, and by row the problem with each that had too many or too few fields."""

    source: Source
    ragged: dict[int, str]


def mend(source: Source, layout: CsvLayout, lines_before: int) -> MendedText:
    """The text with every row full and rightly quoted, and without the lines that are blank or skipped."""
    source = source.decoded(None, lines_before)
    separator = layout.separator
    width = layout.width
    # Fields past the last named one may be left off.
    fewest_fields = max((place + 1 for place, name in enumerate(layout.header.names) if name), default=width)
    lines = _lines_of_data(source, layout)
    lines_above = lines_before + layout.preamble_lines
    skip = set(layout.skip)
    rows: list[str] = []
    ragged = {}
    next_start = 0
    with long_fields():
        for start, line in enumerate(lines):
            if start < next_start:  # The line is inside a quoted value.
                continue
            number = lines_above + start + 1
            if line.count(separator) == width - 1 and '"' not in line and not layout.is_spaced:
                if number not in skip:
                    rows.append(line)
                continue
            row = row_at(lines, start, separator)
            check_skipped_whole(row, skip, lines_above, source.name)
            next_start = row.stop
            if number in skip:
                continue
            cells = row.cells
            if cells is None:
                raise _quote_error(source.name, number)
            if len(cells) != width and width > 1 and not any(map(str.strip, cells)):
                continue
            if any(map(str.strip, cells[width:])) or 0 < len(cells) < fewest_fields:
                fields = counted(len(cells), "field")
                ragged[len(rows)] = f"line {number:,} has {fields} where the header has {width}"
                # A remark becomes one cell again. Otherwise the last cell takes the surplus.
                last = 0 if REMARK.match(cells[0]) else width - 1
                cells[last:] = [separator.join(cells[last:])]
            rows.append(_standard_line(cells, width, separator))
    text = "\n" * layout.preamble_lines + "".join(rows)
    return MendedText(replace(source, content=text.encode()), ragged)


def _lines_of_data(source: Source, layout: CsvLayout) -> list[str]:
    text = source.whole().decode()
    if layout.preamble and not layout.preamble.endswith("\n"):  # The file ends with its header.
        return []
    return lines_of(text.split("\n", layout.preamble_lines)[-1], layout.separator)


def _standard_line(cells: list[str], width: int, separator: str) -> str:
    fields = (cells + [""] * width)[:width]
    return separator.join('"' + cell.replace('"', '""') + '"' if cell else "" for cell in fields) + "\n"


def _quote_error(name: str, line: int) -> DataError:
    return DataError(
        f"In {name}, a quoted value from line {line:,} doesn't end where it should. "
        "Close the quote, double any quote inside it, or check whether the file is cut short."
    )

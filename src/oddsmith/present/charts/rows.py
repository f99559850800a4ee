"""Named rows down the side of a chart, under optional headings. Names wrap, and fit a phone."""

from collections.abc import Sequence
from itertools import pairwise

import polars as pl
from msgspec import Struct

from oddsmith.base.records import replace
from oddsmith.present.charts.style import guide
from oddsmith.present.charts.wrapping import text_width, wrapped
from oddsmith.present.colours import INK, MUTED, PAPER
from oddsmith.present.numerals import shortened_apart
from oddsmith.present.sections import Spec

# All sizes are in pixels.
WIDEST_NAME = 172
_WIDEST_HEADING = 335
_LINE = 14
_ROW_GAP = 7
_HEADING_GAP = 7
_MARGIN = 10
_LOOKS: dict[str, Spec] = {
    "heading": {"align": "left", "color": INK, "fontWeight": 600},
    "note": {"align": "left", "color": MUTED, "fontStyle": "italic"},
    "name": {"align": "right", "color": INK},
}


class RowName(Struct, frozen=True):
    """What is written beside a row. A heading or a note is written once, above the rows that share it."""

    name: str
    heading: str = ""
    note: str = ""


class _Text(Struct, frozen=True):
    """The lines of a heading, a note or a name, and where they start."""

    kind: str
    lines: list[str]
    top: float

    @property
    def bottom(self) -> float:
        """Where its last line ends."""
        return self.top + _LINE * len(self.lines)

    @property
    def width(self) -> float:
        """That of its longest line."""
        return max(text_width(line, bold=self.kind == "heading") for line in self.lines)


class RowLayout(Struct, frozen=True):
    """The places of a chart's rows and of the texts to their left, in pixels from the top.

    Attributes:
        texts: Every heading, note and name.
        spans: Each row's top and bottom.
        width: The room that the texts take beside the plot. A longer heading reaches into it.
    """

    texts: list[_Text]
    spans: list[tuple[float, float]]
    width: float

    @classmethod
    def of(cls, rows: Sequence[RowName], least_height: float = 0) -> "RowLayout":
        """Stack the rows, each as high as its wrapped name needs, with new headings and notes between."""
        texts: list[_Text] = []
        spans = []
        width = 0.0
        top = 0.0
        for previous, row in pairwise([RowName(""), *_shortened(rows)]):
            name = _Text("name", wrapped(row.name, WIDEST_NAME), 0)
            needed = name.width
            has_new_heading = row.heading != previous.heading
            if has_new_heading:
                if texts:
                    top += _HEADING_GAP
                lines = wrapped(row.heading, _WIDEST_HEADING, bold=True)
                heading = _Text("heading", lines, top + _ROW_GAP / 2)
                texts.append(heading)
                side_by_side = heading.width + _MARGIN + name.width
                if side_by_side <= WIDEST_NAME and not row.note:
                    needed = side_by_side
                else:
                    top = heading.bottom
            if row.note and (has_new_heading or row.note != previous.note):
                if not has_new_heading:
                    top += _HEADING_GAP
                note = _Text("note", wrapped(row.note, _WIDEST_HEADING), top + 1)
                texts.append(note)
                top = note.bottom
            height = max(name.bottom + _ROW_GAP, least_height)
            texts.append(replace(name, top=top + (height - name.bottom) / 2))
            spans.append((top, top + height))
            top += height
            width = max(width, needed)
        widest_heading = max((text.width for text in texts if text.kind != "name"), default=0)
        return cls(texts, spans, max(width, min(widest_heading, WIDEST_NAME)))

    @property
    def height(self) -> float:
        """That of all the rows."""
        return self.spans[-1][1] if self.spans else _LINE

    @property
    def middles(self) -> pl.Series:
        """Each row's place, as the column that `y` reads."""
        return pl.Series("place", [(top + bottom) / 2 for top, bottom in self.spans], dtype=pl.Float64)

    @property
    def y(self) -> Spec:
        """The encoding that puts a mark on its row."""
        scale = {"domain": [self.height, 0], "nice": False}
        return {"field": "place", "type": "quantitative", "scale": scale, "axis": None}

    def layers(self) -> list[Spec]:
        """The texts. One that reaches into the plot gets a clear strip, so that no line runs through it."""
        layers = []
        strips = [
            {"place": text.top - 1, "end": text.bottom + 1}
            for text in self.texts
            if text.width > self.width + _MARGIN
        ]
        if strips:
            across = {"x": {"value": -1}, "x2": {"value": "width"}, "y": self.y, "y2": {"field": "end"}}
            layers.append(guide("rect", across, *strips, color=PAPER, stroke=PAPER))
        for kind, look in _LOOKS.items():
            texts = [
                {"text": "\n".join(text.lines), "place": text.top + _LINE / 2}
                for text in self.texts
                if text.kind == kind
            ]
            if not texts:
                continue
            edge = -_MARGIN if kind == "name" else -_MARGIN - self.width
            place = {"x": {"value": edge}, "y": self.y, "text": {"field": "text"}}
            layers.append(guide("text", place, *texts, fontSize=12, lineBreak="\n", lineHeight=_LINE, **look))
        return layers


def _shortened(rows: Sequence[RowName]) -> list[RowName]:
    names = shortened_apart([row.name for row in rows])
    headings = shortened_apart([row.heading for row in rows])
    notes = shortened_apart([row.note for row in rows])
    return list(map(RowName, names, headings, notes))

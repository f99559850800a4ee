"""Named rows down the side of a chart, under optional headings. Names wrap, and fit a phone."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import polars as pl

from oddsmith.present.charts.style import INK, MUTED, PAPER, Spec, guide
from oddsmith.present.charts.wrapping import text_width, wrapped
from oddsmith.present.numerals import shortened_apart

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


class Row(NamedTuple):
    """A heading or a note is written once, above the run of rows that share it."""

    name: str
    heading: str = ""
    note: str = ""


class _Text(NamedTuple):
    kind: str
    lines: list[str]
    top: float

    @property
    def bottom(self) -> float:
        return self.top + _LINE * len(self.lines)

    @property
    def width(self) -> float:
        return max(text_width(line, bold=self.kind == "heading") for line in self.lines)


@dataclass(frozen=True)
class Rows:
    """The places of some rows' texts, in pixels from the top. They stand to the left of the plot."""

    texts: list[_Text]
    spans: list[tuple[float, float]]  # Each row's top and bottom.
    width: float

    @classmethod
    def of(cls, rows: Sequence[Row], least_height: float = 0) -> "Rows":
        rows = list(map(Row, *map(shortened_apart, zip(*rows, strict=True)))) if rows else []
        texts: list[_Text] = []
        spans = []
        width = 0.0
        top = 0.0
        for previous, row in zip([Row(""), *rows], rows, strict=False):
            name = _Text("name", wrapped(row.name, WIDEST_NAME), 0)
            needed = name.width
            if row.heading != previous.heading:
                top += _HEADING_GAP * bool(texts)
                heading = _Text(
                    "heading", wrapped(row.heading, _WIDEST_HEADING, bold=True), top + _ROW_GAP / 2
                )
                texts.append(heading)
                side_by_side = heading.width + _MARGIN + name.width
                if side_by_side <= WIDEST_NAME and not row.note:
                    needed = side_by_side
                else:
                    top = heading.bottom
            if row.note and (row.heading, row.note) != (previous.heading, previous.note):
                top += _HEADING_GAP * (row.heading == previous.heading)
                texts.append(_Text("note", wrapped(row.note, _WIDEST_HEADING), top + 1))
                top = texts[-1].bottom
            height = max(name.bottom + _ROW_GAP, least_height)
            texts.append(name._replace(top=top + (height - name.bottom) / 2))
            spans.append((top, top + height))
            top += height
            width = max(width, needed)
        headings = [text.width for text in texts if text.kind != "name"]
        return cls(texts, spans, max(width, min(max(headings, default=0), WIDEST_NAME)))

    @property
    def height(self) -> float:
        return self.spans[-1][1] if self.spans else _LINE

    @property
    def middles(self) -> pl.Series:
        """Each row's place, as the column that `y` reads."""
        return pl.Series("place", [(top + bottom) / 2 for top, bottom in self.spans], dtype=pl.Float64)

    @property
    def y(self) -> Spec:
        scale = {"domain": [self.height, 0], "nice": False}
        return {"field": "place", "type": "quantitative", "scale": scale, "axis": None}

    def layers(self) -> list[Spec]:
        """The texts. One that reaches into the plot gets a clear strip, so that no line runs through it."""
        strips = [
            {"place": text.top - 1, "end": text.bottom + 1}
            for text in self.texts
            if text.width > self.width + _MARGIN
        ]
        layers = []
        if strips:
            across = {"x": {"value": -1}, "x2": {"value": "width"}, "y": self.y, "y2": {"field": "end"}}
            layers.append(guide("rect", across, *strips, color=PAPER, stroke=PAPER))
        for kind, look in _LOOKS.items():
            texts = [
                {"text": "\n".join(text.lines), "place": text.top + _LINE / 2}
                for text in self.texts
                if text.kind == kind
            ]
            edge = -_MARGIN if kind == "name" else -_MARGIN - self.width
            place = {"x": {"value": edge}, "y": self.y, "text": {"field": "text"}}
            if texts:
                layers.append(
                    guide("text", place, *texts, fontSize=12, lineBreak="\n", lineHeight=_LINE, **look)
                )
        return layers

"""The confusion matrix, with each label's whole name."""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from oddsmith.base.arrays import Floats
from oddsmith.base.words import amount
from oddsmith.columns.levels import value_name
from oddsmith.present.charts.rows import Row, Rows
from oddsmith.present.charts.style import INK, OTHER, PAPER, Spec, chart, guide, layer, tooltip
from oddsmith.present.charts.wrapping import text_width
from oddsmith.present.numerals import shortened_apart
from oddsmith.present.wording import cut_to

MOST_LABELS = 30
_ROOM_FOR_NAMES = 270  # Pixels across all the columns, on a phone.
_DEEPEST_SHADE = 0.55  # Ink can still be read on it.


@dataclass(frozen=True)
class Matrix:
    """Counts as (actual, decided). Columns are in the rows' order, and a last one may be for review."""

    names: Sequence[str]
    counts: Floats
    shades: Floats
    remark: str

    @classmethod
    def of(cls, confusion: pl.DataFrame) -> "Matrix":
        """From one split's rows of `Model.confusion`. Of many labels, the commonest."""
        names = shortened_apart(list(map(value_name, confusion["predicted"].unique(maintain_order=True))))
        counts = confusion["count"].to_numpy().astype(float).reshape(-1, len(names))
        totals = counts.sum(axis=1, keepdims=True)
        shades = _DEEPEST_SHADE * counts / (totals + (totals == 0))
        if len(counts) <= MOST_LABELS:
            return cls(names, counts, shades, "")
        kept = sorted((-totals[:, 0]).argsort(kind="stable")[:MOST_LABELS])
        remark = cut_to(MOST_LABELS, len(counts), "label", "commonest")
        return cls([names[place] for place in kept], counts[kept][:, kept], shades[kept][:, kept], remark)

    @property
    def is_numbered(self) -> bool:
        """Names that don't fit over the columns get numbers, which the rows explain."""
        widest = max(map(text_width, self.names))
        return len(self.names) == len(self.counts) and widest > max(_ROOM_FOR_NAMES / len(self.names), 32)

    @property
    def heads(self) -> Sequence[str]:
        if self.is_numbered:
            return [f"({number})" for number in range(1, len(self.names) + 1)]
        return self.names

    @property
    def texts(self) -> list[list[str]]:
        return [list(map(amount, row)) for row in self.counts.tolist()]


def confusion(matrix: Matrix) -> Spec:
    """The shade is the share of the actual label's rows."""
    names = matrix.names[: len(matrix.counts)]
    if matrix.is_numbered:
        names = [f"{name} {head}" for name, head in zip(names, matrix.heads, strict=True)]
    rows = Rows.of(list(map(Row, names)), least_height=44 if len(names) < 6 else 28)
    texts = matrix.texts
    cells = [
        {
            "actual": matrix.names[row],
            "predicted": matrix.names[column],
            "head": head,
            "count": matrix.counts[row, column],
            "text": texts[row][column],
            "share": matrix.shades[row, column] / _DEEPEST_SHADE,
            "place": (top + bottom) / 2,
            "top": top,
            "bottom": bottom,
        }
        for row, (top, bottom) in enumerate(rows.spans)
        for column, head in enumerate(matrix.heads)
    ]
    axis = {"orient": "top", "labelAngle": 0, "labelColor": INK, "labelFontSize": 12, "labelLimit": 0}
    x = {"field": "head", "type": "nominal", "sort": None, "title": "Predicted", "axis": axis}
    scale = {"domain": [0, 1], "range": [0.04, _DEEPEST_SHADE]}
    cell = {
        "x": x,
        "y": rows.y | {"field": "top"},
        "y2": {"field": "bottom"},
        "fillOpacity": {"field": "share", "type": "quantitative", "scale": scale, "legend": None},
        "tooltip": tooltip(actual=None, predicted=None, count=",~f", share=".1%"),
    }
    count = {"x": x, "y": rows.y, "text": {"field": "text"}}
    corner = {"x": {"value": -10}, "y": {"value": 0}, "text": {"value": "Actual"}}
    layers = [
        layer("rect", cell, fill=OTHER, stroke=PAPER, strokeWidth=2, cornerRadius=3),
        layer("text", count, only="datum.count > 0", color=INK, fontSize=12),
        *rows.layers(),
        guide("text", corner, align="right", baseline="bottom", dy=-6, fontSize=11.5, fontWeight=500),
    ]
    widest = max(map(text_width, [*matrix.heads, *(text for row in texts for text in row)]))
    width = max(max(widest + 10, 32) * len(matrix.names), 220)
    description = "Confusion matrix: the rows of each actual label, by the label that was predicted."
    return chart(
        description,
        layers,
        {"cells": pl.DataFrame(cells)},
        width=width,
        height=rows.height,
        remark=matrix.remark,
    )

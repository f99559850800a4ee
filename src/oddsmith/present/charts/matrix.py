"""The confusion matrix as a chart, with each label's whole name."""

import polars as pl

from oddsmith.present.charts.rows import RowLayout, RowName
from oddsmith.present.charts.style import chart, guide, layer, tooltip
from oddsmith.present.charts.wrapping import text_width
from oddsmith.present.colours import INK, OTHER, PAPER
from oddsmith.present.sections import LabelMatrix, Spec

DEEPEST_SHADE = 0.55  # Ink can still be read on it.
_ROOM_FOR_NAMES = 270  # Pixels across all the columns, on a phone.


def is_numbered(matrix: LabelMatrix) -> bool:
    """Whether the names are too wide to draw over the columns, which are then numbered like the rows."""
    is_square = len(matrix.names) == len(matrix.cells)
    widest = max(map(text_width, matrix.names))
    return is_square and widest > max(_ROOM_FOR_NAMES / len(matrix.names), 32)


def confusion(matrix: LabelMatrix, remark: str) -> Spec:
    """Each cell's count, shaded by its share of the actual label's rows."""
    heads = matrix.names
    names = matrix.names[: len(matrix.cells)]
    if is_numbered(matrix):
        heads = matrix.numbers
        names = [f"{name} {head}" for name, head in zip(names, heads, strict=True)]
    height = 44 if len(names) < 6 else 28
    rows = RowLayout.of(list(map(RowName, names)), least_height=height)
    cells = [
        {
            "actual": matrix.names[row],
            "decided": matrix.names[column],
            "head": head,
            "count": matrix.cells[row][column],
            "share": matrix.shares[row][column],
            "place": (top + bottom) / 2,
            "top": top,
            "bottom": bottom,
        }
        for row, (top, bottom) in enumerate(rows.spans)
        for column, head in enumerate(heads)
    ]
    axis = {"orient": "top", "labelAngle": 0, "labelColor": INK, "labelFontSize": 12, "labelLimit": 0}
    x = {"field": "head", "type": "nominal", "sort": None, "title": "Decided", "axis": axis}
    scale = {"domain": [0, 1], "range": [0.04, DEEPEST_SHADE]}
    cell = {
        "x": x,
        "y": rows.y | {"field": "top"},
        "y2": {"field": "bottom"},
        "fillOpacity": {"field": "share", "type": "quantitative", "scale": scale, "legend": None},
        "tooltip": tooltip(actual=None, decided=None, count=None, share=".1%"),
    }
    count = {"x": x, "y": rows.y, "text": {"field": "count"}}
    corner = {"x": {"value": -10}, "y": {"value": 0}, "text": {"value": "Actual"}}
    layers = [
        layer("rect", cell, fill=OTHER, stroke=PAPER, strokeWidth=2, cornerRadius=3),
        layer("text", count, only="datum.share > 0", color=INK, fontSize=12),
        *rows.layers(),
        guide("text", corner, align="right", baseline="bottom", dy=-6, fontSize=11.5, fontWeight=500),
    ]
    widest = max(map(text_width, [*heads, *(text for row in matrix.cells for text in row)]))
    width = max(max(widest + 10, 32) * len(matrix.names), 220)
    description = "Confusion matrix: the rows of each actual label, by the decision."
    tables = {"cells": pl.DataFrame(cells)}
    return chart(description, layers, tables, width=width, height=rows.height, remark=remark)

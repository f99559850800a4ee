"""The weight of evidence of each bin, as bars under their terms' names."""

import polars as pl

from oddsmith.present.charts.rows import RowLayout, RowName
from oddsmith.present.charts.style import SPACED, chart, layer, number, tooltip
from oddsmith.present.colours import EVENT, INK, OTHER
from oddsmith.present.sections import Spec


def evidence_bars(bins: pl.DataFrame, remark: str) -> Spec:
    """For some rows of a scorecard. A card's points stand to the right."""
    table = bins.select("term", "bin", "count", "woe", "points")
    rows = RowLayout.of([RowName(name, term) for term, name in table["term", "bin"].iter_rows()])
    bar = {
        "x": number("woe", "Weight of evidence", axis=SPACED),
        "x2": {"datum": 0},
        "y": rows.y,
        "color": {"condition": {"test": "datum.woe < 0", "value": EVENT}, "value": OTHER},
        "tooltip": tooltip(term=None, bin=None, count=",.0f", woe=".2f"),
    }
    layers = [layer("rule", bar, size=11), *rows.layers()]
    if table["points"].count():
        text = {"field": "points", "type": "quantitative", "format": "d"}
        figure = {"x": {"value": "width"}, "y": rows.y, "text": text}
        layers.append(layer("text", figure, align="left", dx=8, color=INK, fontSize=12))
    data = {"bins": table.with_columns(rows.middles)}
    return chart("The weight of evidence of each bin.", layers, data, height=rows.height, remark=remark)

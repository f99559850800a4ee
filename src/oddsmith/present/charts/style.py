"""What all charts share. A chart is a Vega-Lite definition in plain data, so the report needs no Altair.

Users' text goes into data and titles only, never into a field's name or an expression.
"""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
import polars as pl
from msgspec import Struct

from oddsmith.present.charts.wrapping import text_width
from oddsmith.present.colours import COLOURS, FAINT, GRID, INK, MUTED
from oddsmith.present.sections import Spec


class SplitLook(Struct, frozen=True):
    """How a split's rows are drawn. Splits differ in all three ways, so that any one of them is enough."""

    colour: str
    dash: tuple[int, int]
    shape: str


_SPLIT_LOOKS = {
    "train": SplitLook(FAINT, (4, 3), "square"),
    "out-of-fold": SplitLook(COLOURS["validation"], (1, 0), "diamond"),
    "validation": SplitLook(COLOURS["validation"], (1, 0), "diamond"),
    "data": SplitLook(COLOURS["data"], (2, 2), "triangle-up"),
}
_PLAIN_LOOK = SplitLook(INK, (1, 0), "circle")

_LEGEND_LINE = 40  # Characters in a line of a legend.
DOT: Spec = {"filled": True, "opacity": 1, "size": 42}
# Where labels crowd, even ticks lose every other one, and uneven ticks lose those that overlap.
SPACED: Spec = {"labelOverlap": "parity", "labelSeparation": 6}
UNEVEN: Spec = SPACED | {"labelOverlap": "greedy"}
# Vega keeps some values as the keys of plain objects, where these names are taken already.
_INHERITED = re.compile(
    '"(constructor|hasOwnProperty|isPrototypeOf|propertyIsEnumerable|to(Locale)?String|valueOf'
    '|__(proto|(define|lookup)[GS]etter)__)"'
)

CONFIG: Spec = {
    "font": "Inter, system-ui, 'Segoe UI', Helvetica, Arial, sans-serif",
    # Vega-Lite would build each mark's description from titles, which may be users' text.
    "aria": False,
    "view": {"stroke": None},
    "axis": {
        "domain": False,
        "ticks": False,
        "gridColor": GRID,
        "labelColor": MUTED,
        "labelFontSize": 11,
        "labelPadding": 6,
        "titleColor": MUTED,
        "titleFontSize": 11.5,
        "titleFontWeight": 500,
        "titlePadding": 8,
        "titleLimit": 420,
        "tickCount": 5,
    },
    "legend": {
        "orient": "top",
        "title": None,
        "labelColor": INK,
        "labelFontSize": 11.5,
        "offset": 8,
        "symbolOpacity": 1,
    },
    "text": {"color": MUTED, "fontSize": 11},
    "line": {"strokeWidth": 2, "strokeJoin": "round"},
}


def chart(
    description: str,
    layers: Sequence[Spec],
    tables: Mapping[str, pl.DataFrame],
    *,
    height: float = 260,
    width: float = 360,
    remark: str = "",
    **parameters: float,
) -> Spec:
    """A chart's definition: layers over named tables. The first table serves the layers that name none.

    `description` is for those who can't see it. `remark` says what is left out: a page puts it in the
    caption, and a saved chart under the plot. `parameters` are numbers that a page's script can change.
    """
    return {
        "description": description,
        "usermeta": {"remark": remark},
        "width": width,
        "height": height,
        "params": [{"name": name, "value": value} for name, value in parameters.items()],
        "datasets": {name: table.to_dicts() for name, table in tables.items()},
        "data": {"name": next(iter(tables))},
        "layer": list(layers),
        "resolve": {"legend": {"shape": "independent"}},
    }


def as_json(value: Any) -> str:
    """The value as JSON. NumPy's numbers become plain ones, and NaN and infinity become null."""
    return msgspec.json.encode(value, enc_hook=lambda number: number.item()).decode()


def for_vega(definition: Spec) -> str:
    """A definition as JSON. A text that Vega would trip over gains a space, which isn't drawn."""
    return _INHERITED.sub(r'"\1 "', as_json(definition))


def layer(
    mark: str, encoding: Spec, *, data: str | None = None, only: str | None = None, **look: Any
) -> Spec:
    """One kind of mark for each row of the table named `data`. `only` is an expression that picks rows."""
    definition: Spec = {"mark": {"type": mark, **look}, "encoding": encoding}
    if data:
        definition["data"] = {"name": data}
    if only:
        definition["transform"] = [{"filter": only}]
    return definition


def guide(mark: str, encoding: Spec, *rows: Spec, **look: Any) -> Spec:
    """A layer that doesn't depend on the tables, such as a line to compare with."""
    return {"mark": {"type": mark, **look}, "encoding": encoding, "data": {"values": list(rows) or [{}]}}


def diagonal(x: Spec, y: Spec, top: float = 1) -> Spec:
    """The line on which two shares are equal."""
    ends = [{x["field"]: end, y["field"]: end} for end in (0, top)]
    return guide("line", {"x": x, "y": y}, *ends, color=FAINT, strokeWidth=0.8)


def number(field: str, title: str | list[str] | None, *, axis: Spec | None = None, **scale: Any) -> Spec:
    """The encoding of a numeric field along an axis. A title may be given as its lines."""
    return {"field": field, "type": "quantitative", "title": title, "scale": scale, "axis": axis or {}}


def share(field: str, title: str | None, top: float = 1) -> Spec:
    """The encoding of a share, along an axis in percent from 0 to `top`."""
    axis: Spec = {"format": "~%", "tickCount": 4}
    if top == 1:
        axis["values"] = [0, 0.25, 0.5, 0.75, 1]
    return number(field, title, axis=axis | SPACED, domain=[0, top])


def tooltip(**formats: str | None) -> list[Spec]:
    """Fields to show under the pointer: numbers in the format given, and text with None."""
    lines = []
    for field, form in formats.items():
        line = {"field": field, "title": field.replace("_", " "), "type": "nominal"}
        if form is not None:
            line |= {"type": "quantitative", "format": form}
        lines.append(line)
    return lines


def split_look(split: str) -> SplitLook:
    """How a split is drawn beside others. The test rows, which matter most, are in plain ink."""
    return _SPLIT_LOOKS.get(split, _PLAIN_LOOK)


def by_split(splits: Sequence[str], *channels: str) -> Spec:
    """Encodings of the field `split`, for any of the channels color, strokeDash and shape."""
    are_several = len(splits) > 1
    looks = list(map(split_look, splits)) if are_several else [_PLAIN_LOOK]
    ranges: dict[str, Sequence[Any]] = {
        "color": [look.colour for look in looks],
        "strokeDash": [list(look.dash) for look in looks],
        "shape": [look.shape for look in looks],
    }
    encodings = {}
    for channel in channels:
        legend = None
        if are_several and channel != "shape":
            legend = _legend(splits) | {"symbolType": "stroke", "symbolSize": 300}
        encodings[channel] = _named("split", splits, ranges[channel], legend)
    return encodings


def by_name(field: str, names: Sequence[str], colours: Sequence[str]) -> Spec:
    """The encoding that gives labels or terms their colours, with a legend if there are several."""
    legend = _legend(names) if len(names) > 1 else None
    return {"color": _named(field, names, colours, legend)}


def _named(field: str, names: Sequence[str], looks: Sequence[Any], legend: Spec | None) -> Spec:
    scale = {"domain": list(names), "range": list(looks)}
    return {"field": field, "type": "nominal", "scale": scale, "legend": legend}


def _legend(names: Sequence[str]) -> Spec:
    """A legend in as many columns as fit. Long names wrap, where Vega would cut them short."""
    column_width = 32 + max(text_width(name[:_LEGEND_LINE], 11.5) for name in names)
    lines = f"regexp('(.{{1,{_LEGEND_LINE}}})(?: +|$)|(.{{{_LEGEND_LINE}}})', 'g')"
    return {
        "columns": {"expr": f"max(1, floor(width / {column_width:.0f}))"},
        "labelExpr": f"split(trim(replace(datum.label, {lines}, '$1$2\\n')), '\\n')",
        "labelLimit": 0,
        "symbolLimit": 0,
    }

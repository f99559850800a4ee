"""What all charts share. A chart is a Vega-Lite definition in plain data, so the report needs no Altair.

Users' text goes into data and titles only, never into a field's name or an expression.
"""

import re
from collections.abc import Mapping, Sequence
from importlib.resources import files
from typing import Any

import msgspec
import numpy as np
import polars as pl

from oddsmith.base.arrays import Floats
from oddsmith.present.charts.wrapping import text_width

Spec = dict[str, Any]

_LIGHT_THEME = (files("oddsmith.present") / "theme.css").read_text("utf-8").partition("@media")[0]
COLOURS: dict[str, str] = dict(re.findall(r"--([\w-]+): (#[0-9a-f]{6});", _LIGHT_THEME))

PAPER = COLOURS["paper"]
INK = COLOURS["ink"]
MUTED = COLOURS["muted"]
FAINT = COLOURS["faint"]
PALE = COLOURS["pale"]
GRID = COLOURS["grid"]
EVENT = COLOURS["event"]
EVENT_LIGHT = COLOURS["event-light"]
OTHER = COLOURS["other"]
OTHER_LIGHT = COLOURS["other-light"]
CATEGORIES = tuple(colour for name, colour in COLOURS.items() if name.startswith("category-"))
# Ever lighter, so that the order shows in grey too. Both ends show on a light and on a dark page.
_RAMP = ("#6f42b5", "#2f7fc4", "#22a884", "#e0a100")
# Each split differs in colour, dash and marker, so that any one of the three is enough.
SPLITS = {
    "train": (FAINT, [4, 3], "square"),
    "out-of-fold": (COLOURS["validation"], [1, 0], "diamond"),
    "validation": (COLOURS["validation"], [1, 0], "diamond"),
    "data": (COLOURS["data"], [2, 2], "triangle-up"),
}
_LAST_SPLIT = (INK, [1, 0], "circle")

_KEY_LINE = 40  # Characters in a line of a legend.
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


def theme_rules() -> str:
    """CSS that paints every drawing in the page's current scheme, with no need to draw it again."""
    return "".join(
        f'svg[{paint}="{colour}"], svg [{paint}="{colour}"] {{ {paint}: var(--{name}); }}\n'
        for name, colour in COLOURS.items()
        for paint in ("fill", "stroke")
    )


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
    """Layers over named tables. The first table serves the layers that name none.

    `remark` says what is left out. A page puts it in the caption, and a saved chart under the plot.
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
    """NumPy's numbers become plain ones, and NaN and infinity become null."""
    return msgspec.json.encode(value, enc_hook=lambda number: number.item()).decode()


def for_vega(definition: Spec) -> str:
    """As JSON. A text that Vega would trip over gains a space, which isn't drawn."""
    return _INHERITED.sub(r'"\1 "', as_json(definition))


def layer(
    mark: str, encoding: Spec, *, data: str | None = None, only: str | None = None, **look: Any
) -> Spec:
    """`only` is an expression that picks the rows to draw."""
    return {
        "mark": {"type": mark, **look},
        "encoding": encoding,
        **({"data": {"name": data}} if data else {}),
        **({"transform": [{"filter": only}]} if only else {}),
    }


def guide(mark: str, encoding: Spec, *rows: Spec, **look: Any) -> Spec:
    """A layer that doesn't depend on the tables, such as a line to compare with."""
    return {"mark": {"type": mark, **look}, "encoding": encoding, "data": {"values": list(rows) or [{}]}}


def number(field: str, title: str | None, *, axis: Spec | None = None, **scale: Any) -> Spec:
    return {"field": field, "type": "quantitative", "title": title, "scale": scale, "axis": axis or {}}


def share(field: str, title: str | None, top: float = 1) -> Spec:
    axis = {"format": "~%", "tickCount": 4} | ({"values": [0, 0.25, 0.5, 0.75, 1]} if top == 1 else {})
    return number(field, title, axis=axis | SPACED, domain=[0, top])


def tooltip(**formats: str | None) -> list[Spec]:
    """Fields to show under the pointer: numbers in the format given, text with None."""
    return [
        {"field": field, "title": field.replace("_", " ")}
        | ({"type": "nominal"} if style is None else {"type": "quantitative", "format": style})
        for field, style in formats.items()
    ]


def split_look(split: str) -> tuple[str, list[int], str]:
    return SPLITS.get(split, _LAST_SPLIT)


def by_split(splits: Sequence[str], *channels: str) -> Spec:
    """Encodings of the field `split` for any of color, strokeDash and shape."""
    each = map(split_look, splits) if len(splits) > 1 else [_LAST_SPLIT]
    looks = dict(zip(("color", "strokeDash", "shape"), zip(*each, strict=True), strict=True))
    return {
        name: _coded("split", splits, looks[name], len(splits) > 1 and name != "shape") for name in channels
    }


def channels_of(colour: str) -> Floats:
    """Its red, green and blue, from 0 to 255."""
    return np.array(list(bytes.fromhex(colour[1:])), dtype=float)


def label_colours(kind: str, count: int) -> list[str]:
    """The event's colour, a ramp for ordered labels, or distinct colours, of which there are twelve."""
    if kind == "binary":
        return [EVENT]
    if kind != "ordinal":
        return list(CATEGORIES[:count])
    anchors = np.array(list(map(channels_of, _RAMP)))
    places = np.linspace(0, len(_RAMP) - 1, count)
    channels = [np.interp(places, range(len(_RAMP)), channel).astype(int).tolist() for channel in anchors.T]
    return [f"#{bytes(colour).hex()}" for colour in zip(*channels, strict=True)]


def by_name(field: str, values: Sequence[str], kind: str = "") -> Spec:
    """Colours for labels or terms."""
    return {"color": _coded(field, values, label_colours(kind, len(values)), len(values) > 1)}


def _coded(field: str, values: Sequence[str], looks: Sequence[Any], legend: bool) -> Spec:
    column = 32 + max((text_width(value[:_KEY_LINE], 11.5) for value in values), default=0)
    lines = f"regexp('(.{{1,{_KEY_LINE}}})(?: +|$)|(.{{{_KEY_LINE}}})', 'g')"
    look: Spec = {
        "columns": {"expr": f"max(1, floor(width / {column:.0f}))"},
        "labelExpr": f"split(trim(replace(datum.label, {lines}, '$1$2\\n')), '\\n')",
        "labelLimit": 0,
        "symbolLimit": 0,
    }
    look |= {"symbolType": "stroke", "symbolSize": 300} if field == "split" else {}
    return {
        "field": field,
        "type": "nominal",
        "scale": {"domain": list(values), "range": list(looks)},
        "legend": look if legend else None,
    }

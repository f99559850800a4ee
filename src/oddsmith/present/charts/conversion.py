"""From a chart's definition to an Altair chart that can be combined with others.

Altair refuses to combine charts that have their own configuration or named tables, and their parameters
would collide. So all three are worked into the layers.
"""

import json
import re
from typing import TYPE_CHECKING, Any

from oddsmith.present.charts.style import CONFIG, for_vega, guide
from oddsmith.present.charts.wrapping import wrapped
from oddsmith.present.sections import Spec

if TYPE_CHECKING:
    from altair import LayerChart

_OWN_SCALES = {"scale": dict.fromkeys(("color", "fill", "shape", "size", "strokeDash"), "independent")}


def as_altair(definition: Spec) -> "LayerChart":
    """The chart of a definition, with any remark drawn under it."""
    import altair

    plain = json.loads(for_vega(definition))
    size = {name: plain[name] for name in ("width", "height")}
    values = size | {parameter["name"]: parameter["value"] for parameter in plain["params"]}
    remark = plain["usermeta"]["remark"]
    if remark:
        plain["layer"].append(_remark(remark, plain))
    layers = []
    for layer in plain["layer"]:
        source = layer.pop("data", plain["data"])
        converted = altair.Chart.from_dict(_styled(_with_values(layer, values)), validate=False)
        # Altair checks whatever it converts against its schema, which is slow for a table, so that follows.
        if "name" in source:
            source = {"values": plain["datasets"][source["name"]]}
        converted.data = source
        layers.append(converted)
    # The outer layer keeps these colours apart from those of any chart that joins it.
    inner = altair.LayerChart(layer=layers, resolve=plain["resolve"])
    return altair.LayerChart(
        layer=[inner], resolve=_OWN_SCALES, view=CONFIG["view"], description=plain["description"], **size
    )


def _remark(text: str, definition: Spec) -> Spec:
    """A layer that writes a remark under the plot, and under any axis there."""
    x = definition["layer"][0]["encoding"].get("x", {})
    drop = 12
    if x.get("axis") is not None and x["axis"].get("orient") != "top":
        title_lines = len(x["title"]) if isinstance(x.get("title"), list) else 1
        drop += 26 + 14 * title_lines
    place = {"x": {"value": "width"}, "y": {"value": "height"}, "text": {"field": "text"}}
    lines = "\n".join(wrapped(text, definition["width"] + 60, 11))
    return guide("text", place, {"text": lines}, align="right", baseline="top", dy=drop, lineBreak="\n")


def _with_values(part: Any, values: dict[str, float], key: str = "") -> Any:
    """A part of a definition, with each parameter replaced by its value in every expression."""
    if isinstance(part, dict):
        return {name: _with_values(each, values, name) for name, each in part.items()}
    if isinstance(part, list):
        return [_with_values(each, values) for each in part]
    if key in ("calculate", "expr", "filter", "labelExpr"):
        return re.sub(rf"(?<![.\w])({'|'.join(values)})\b", lambda name: f"({values[name[0]]})", part)
    return part


def _look(part: str) -> Spec:
    """Fonts and their sizes are left to Altair, so that `configure` can set them."""
    return {name: value for name, value in CONFIG[part].items() if not name.endswith("FontSize")}


def _styled(layer: Spec) -> Spec:
    """The layer with the shared configuration written into its mark, its axes and its legends."""
    mark = layer["mark"]
    layer["mark"] = {"aria": CONFIG["aria"], **CONFIG.get(mark["type"], {}), **mark}
    for name, channel in layer["encoding"].items():
        if name in ("x", "y") and channel.get("axis") is not None:
            channel["axis"] = _look("axis") | channel["axis"]
        elif name != "tooltip" and channel.get("legend"):
            channel["legend"] = _look("legend") | channel["legend"]
    return layer

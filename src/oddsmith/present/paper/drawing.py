"""From a chart's definition to a picture for print."""

import io

import vl_convert
from PIL import Image

from oddsmith.present.charts.style import CONFIG, for_vega
from oddsmith.present.colours import EVENT, INK
from oddsmith.present.paper.parts import Panel
from oddsmith.present.sections import Spec

BLACK = "#000000"
# In pixels, of which the page has 96 to an inch: the side of a plot, such that two fit side by side.
PANEL = 220

_PIXELS_AN_INCH = 96
_DOTS_AN_INCH = 384
# The converter carries this font, which has Arial's widths.
_CONFIG = CONFIG | {
    "font": "Liberation Sans",
    "background": "white",
    "axis": CONFIG["axis"]
    | dict.fromkeys(("labelColor", "titleColor", "domainColor", "tickColor"), BLACK)
    | {"domain": True, "ticks": True, "grid": False, "labelPadding": 3, "titleFontWeight": 400},
}


def panel(definition: Spec) -> Panel:
    """The chart as a PNG image, with black in place of the pages' ink and their colour for events."""
    text = for_vega(definition | {"config": _CONFIG})
    for colour in (INK, EVENT):
        text = text.replace(f'"{colour}"', f'"{BLACK}"')
    image = vl_convert.vegalite_to_png(text, scale=_DOTS_AN_INCH / _PIXELS_AN_INCH, allowed_base_urls=[])
    with Image.open(io.BytesIO(image)) as opened:
        return Panel(image, opened.width / _DOTS_AN_INCH, definition["description"])

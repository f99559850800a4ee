"""The colours of every chart and page. They are read from the light scheme of theme.css."""

import re
from importlib.resources import files

import numpy as np

from oddsmith.base.arrays import Floats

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


def channels_of(colour: str) -> Floats:
    """A colour's red, green and blue, from 0 to 255."""
    return np.array(list(bytes.fromhex(colour[1:])), dtype=float)


def distinct_colours(count: int) -> list[str]:
    """Colours for up to twelve things in no order."""
    return list(CATEGORIES[:count])


def ordered_colours(count: int) -> list[str]:
    """Colours for so many things in an order."""
    anchors = np.array(list(map(channels_of, _RAMP)))
    places = np.linspace(0, len(_RAMP) - 1, count)
    channels = [np.interp(places, range(len(_RAMP)), channel).astype(int).tolist() for channel in anchors.T]
    return [f"#{bytes(colour).hex()}" for colour in zip(*channels, strict=True)]


def in_css(colour: str) -> str:
    """A colour by its name in the theme, if it has one, so that it follows a dark scheme."""
    return next((f"var(--{name})" for name, value in COLOURS.items() if value == colour), colour)


def theme_rules() -> str:
    """CSS that paints every drawing in the page's current scheme, with no need to draw it again."""
    return "".join(
        f'svg[{paint}="{colour}"], svg [{paint}="{colour}"] {{ {paint}: var(--{name}); }}\n'
        for name, colour in COLOURS.items()
        for paint in ("fill", "stroke")
    )

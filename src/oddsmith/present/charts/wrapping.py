"""Breaks text into lines for a chart, since Vega can only cut it short."""

import re
import unicodedata
from functools import cache

from oddsmith.base.words import printable

# The reader's font isn't known, so these widths, in ems, are those of a wide one: DejaVu Sans.
_WIDTHS = {
    **dict.fromkeys(" .,:;'|!ijlI", 0.32),
    **dict.fromkeys("()[]/-frt", 0.4),
    **dict.fromkeys("mwMW%@<>=+", 0.95),
}
_BOLD = 1.13  # How many times wider bold text is.
# A line may break after a space or a mark that joins words.
_BREAKS = re.compile(r"(?<=[ _:/])(?! )|(?<=\w-)")


@cache
def _ems(character: str) -> float:
    if character in _WIDTHS:
        return _WIDTHS[character]
    if unicodedata.combining(character):
        return 0.0
    if unicodedata.east_asian_width(character) in "WF":
        return 1.05
    return 0.74 if character.isupper() else 0.63


def text_width(text: str, size: float = 12, *, bold: bool = False) -> float:
    """An estimate in pixels, which errs on the wide side."""
    return size * sum(map(_ems, text)) * (_BOLD if bold else 1)


def wrapped(text: str, width: float, size: float = 12, *, bold: bool = False) -> list[str]:
    """Lines of at most `width` pixels. A word is broken only if it is longer than a line."""
    text = printable(text)
    if text_width(text, size, bold=bold) <= width:
        return [text]
    lines = [""]
    for word in _BREAKS.split(text):
        is_too_long = text_width(word.rstrip(), size, bold=bold) > width
        parts = list(word) if is_too_long else [word]
        for part in parts:
            if lines[-1] and text_width((lines[-1] + part).rstrip(), size, bold=bold) > width:
                lines.append("")
            lines[-1] += part
    return [line.strip() for line in lines]

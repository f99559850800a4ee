"""Turns the options that a message offers into buttons, so that an ambiguous file is a question."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from msgspec import Struct

from oddsmith.base.errors import OddsmithError, RuleError
from oddsmith.base.words import button_for, listed

_WORDS: dict[tuple[str, object], str] = {
    ("dates", "day-first"): "Day first",
    ("dates", "month-first"): "Month first",
    ("decimal", "."): "Decimal point",
    ("decimal", ","): "Decimal comma",
    ("missing", "drop"): "Leave the rows out",
    ("missing", "indicator"): "Keep the rows, flagged",
    ("missing", "impute"): "Impute the gaps",
    ("cluster", False): "No clusters",
    ("split", (60, 20, 20)): "Hold rows out",
    ("shows_test", True): "Uncover the test rows",
    ("confidence", 0.95): "Guarantee it on new rows",
}
_PATTERNS = {
    "sheet": "Read the sheet {}",
    "encoding": "Read as {}",
    "separator": "Separate by {}",
    "header": "The header is line {}",
    "last_year": "Years up to {}",
    "event": "The event is {}",
    "cluster": "Cluster by {}",
}


class Button(Struct, frozen=True):
    """Pressing it sets an option."""

    words: str
    option: str
    value: Any


class Questions:
    """Remembers each option that was offered, since a table keeps its messages for later."""

    def __init__(self) -> None:
        self._offered: dict[str, Button] = {}

    @contextmanager
    def asking(self) -> Iterator[None]:
        """Messages that are made in this block name buttons, in place of Python's keywords."""
        token = button_for.set(self._offer)
        try:
            yield
        finally:
            button_for.reset(token)

    def buttons(self, message: str) -> list[Button]:
        """Those that a message names, in its order."""
        named = sorted((each for each in self._offered if each in message), key=message.index)
        return [self._offered[each] for each in named]

    def ways_out(self, error: OddsmithError) -> list[Button]:
        """An error's buttons. A rule that can't be met would otherwise hide all of a model's results."""
        dropping = [Button("Drop the rule", "rule", None)] if isinstance(error, RuleError) else []
        return [*self.buttons(str(error)), *dropping]

    def _offer(self, name: str, value: object) -> str | None:
        if (words := _words(name, value)) is None:
            return None
        self._offered[f"“{words}”"] = Button(words, name, value)
        return f"“{words}”"


def _words(name: str, value: object) -> str | None:
    if name == "na" and isinstance(value, dict):
        ((column, codes),) = value.items()
        if codes:
            return f"In {column}, take {listed(list(map(str, codes)))} as missing"
        return f"Keep {column} as it is"
    if name == "skip" and isinstance(value, list) and value:
        return f"Skip line {listed(list(map(str, value)))}"
    if not isinstance(value, str | int | float | tuple):
        return None
    if (name, value) in _WORDS:
        return _WORDS[name, value]
    return _PATTERNS[name].format("tabs" if value == "\t" else value) if name in _PATTERNS else None

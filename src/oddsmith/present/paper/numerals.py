"""Figures as journals print them."""

import math

from msgspec import Struct

from oddsmith.base.words import amount
from oddsmith.present.numerals import decimals, significant

DASH = "\N{EN DASH}"
NOT_ESTIMABLE = "NE"
_MOST_PLACES = 6


def fixed(value: float | None, places: int) -> str:
    """With a true minus sign, which a rounded zero doesn't keep."""
    if value is None or math.isnan(value):
        return NOT_ESTIMABLE
    text = significant(value) if math.isinf(value) else decimals(round(value, places) + 0.0, places)
    return text.replace("-", "\N{MINUS SIGN}")


def percent(share: float | None) -> str:
    """Without its sign. A share that is neither none nor all never reads as if it were."""
    if share is not None and 0 < share < 0.0005:
        return "<0.1"
    if share is not None and 0.9995 <= share < 1:
        return ">99.9"
    return fixed(None if share is None else 100 * share, 1)


def count_and_percent(count: float, share: float | None) -> str:
    """As in "291 (18.6)"."""
    return amount(count) if share is None else f"{amount(count)} ({percent(share)})"


def p_value(value: float | None) -> str:
    """Three decimals below 0.1, and else two. One below 0.05 is never rounded up to it."""
    if value is None or math.isnan(value):
        return ""
    if value < 0.001:
        return "<0.001"
    if value > 0.99:
        return ">0.99"
    if 0.0495 <= value < 0.05:
        return f"{math.floor(value * 1e4) / 1e4:.4f}"
    return f"{value:.3f}" if value < 0.0995 else f"{value:.2f}"


def p_clause(value: float) -> str:
    """For a sentence: "P = 0.012" or "P < 0.001"."""
    text = p_value(value)
    return f"P\xa0{text[0]}\xa0{text[1:]}" if text[0] in "<>" else f"P\xa0=\xa0{text}"


def places_for(spread: float | None) -> int:
    """The decimals that show a standard deviation in two or three digits."""
    if not spread or not math.isfinite(spread):
        return 1
    return 0 if spread >= 100 else min(max(1 - math.floor(math.log10(spread)), 1), 12)


def span(lower: str, upper: str) -> str:
    """Two limits. A dash beside a minus sign would be misread."""
    return f"{lower} to {upper}" if "\N{MINUS SIGN}" in lower + upper else f"{lower}{DASH}{upper}"


class Estimate(Struct, frozen=True):
    """A figure with any 95% limits and test."""

    value: float | None
    lower: float | None = None
    upper: float | None = None
    p_value: float | None = None

    @property
    def has_limits(self) -> bool:
        """Whether either is known."""
        return any(limit is not None and not math.isnan(limit) for limit in (self.lower, self.upper))

    @property
    def is_unbounded(self) -> bool:
        """Whether a ratio has only one limit, so that its size is a matter of the prior."""
        return self.has_limits and (not self.lower or self.upper in (None, math.inf))

    def times(self, factor: float) -> "Estimate":
        """In other units, such as percent."""
        figures = (None if each is None else factor * each for each in (self.value, self.lower, self.upper))
        value, lower, upper = figures
        return Estimate(value, lower, upper, self.p_value)

    def text(self, places: int = 2, *, is_signed: bool = False) -> str:
        """As in "0.77 (0.73 to 0.81)", with more decimals if the limits would read alike."""
        if self.value is None or not self.has_limits:
            return fixed(self.value, places)
        places = self._places_apart(places)
        lower, upper = fixed(self.lower, places), fixed(self.upper, places)
        return f"{fixed(self.value, places)} ({f'{lower} to {upper}' if is_signed else span(lower, upper)})"

    def as_ratio(self) -> str:
        """In two decimals, or in as many as it takes to show a small or a precise one."""
        if self.value is None or (self.lower == 0 and self.upper == math.inf):
            return NOT_ESTIMABLE
        places = self._places_apart(2)
        if not self.has_limits:
            return _ratio(self.value, places)
        lower = _ratio(self.lower or 0, places)
        upper = _ratio(math.inf if self.upper is None else self.upper, places)
        return f"{NOT_ESTIMABLE if self.is_unbounded else _ratio(self.value, places)} ({lower}{DASH}{upper})"

    def _places_apart(self, least: int) -> int:
        """Enough for the interval to be two units of the last decimal wide."""
        if self.lower is None or self.upper is None or not self.upper > self.lower:
            return least
        width = self.upper - self.lower
        enough = (places for places in range(least, _MOST_PLACES) if width >= 2 * 10.0**-places)
        return next(enough, _MOST_PLACES)


def _ratio(value: float, places: int) -> str:
    if value == 0:
        return "0"
    if value < 1e-4 or 1e6 <= value < math.inf:
        return f"{value:.1e}".replace("-", "\N{MINUS SIGN}")
    if value < 0.01:
        return fixed(value, places_for(value))
    return fixed(value, 0 if value >= 100 else places)

"""Numbers and whole tables as the text of a summary."""

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, TypeGuard

import polars as pl

from oddsmith.base.words import amount
from oddsmith.columns.levels import value_name
from oddsmith.decision.sentences import percent
from oddsmith.present.sections import Grid

UNDEFINED = "-"
LONGEST_NAME = 200  # Characters. Beyond this it is a text, and no longer a name.

Format = Callable[[Any], str]

_COUNTS = {"n", "count", "events", "unscored", "alarms", "tp", "fp", "fn", "tn", "missing", "distinct"}


def _is_defined(value: float | None) -> TypeGuard[float]:
    return value is not None and not math.isnan(value)


def _infinity(value: float) -> str:
    """The open end of a one-sided interval."""
    return "∞" if value > 0 else "-∞"


def decimals(value: float | None, places: int = 3) -> str:
    if not _is_defined(value):
        return UNDEFINED
    return f"{value:,.{places}f}" if abs(value) < 1e12 else f"{value:.3g}"


def significant(value: float | None, digits: int = 4) -> str:
    if not _is_defined(value):
        return UNDEFINED
    if math.isinf(value):
        return _infinity(value)
    return f"{value:,.0f}" if 10 ** (digits - 1) <= abs(value) < 1e12 else f"{value + 0.0:.{digits}g}"


def rate(value: float | None) -> str:
    """A percent, with a decimal even when it is whole, so that a column of them lines up."""
    if not _is_defined(value):
        return UNDEFINED
    text = percent(value)
    return text if "." in text else text.replace("%", ".0%")


def ratio(value: float | None) -> str:
    """An odds ratio, in three digits; near 1, where the first two say nothing, in four."""
    if not _is_defined(value):
        return UNDEFINED
    if value in (0, math.inf):
        return significant(value)
    if 0.9995 <= value < 1.1:
        return f"{value:.3f}"
    if 100 <= value < 1e6:
        return f"{value:,.0f}"
    return f"{value:#.3g}".removesuffix(".") if 0.001 <= value < 100 else f"{value:.2g}"


def p_value(value: float | None) -> str:
    if not _is_defined(value):
        return UNDEFINED
    return "<0.0001" if value < 0.0001 else f"{value:.4f}"


def between(lower: float | None, upper: float | None, form: Format) -> str:
    return f"{form(lower)} to {form(upper)}" if _is_defined(lower) or _is_defined(upper) else ""


def with_interval(value: float | None, lower: float | None, upper: float | None, form: Format) -> str:
    interval = between(lower, upper, form)
    return f"{form(value)} ({interval})" if interval and _is_defined(value) else form(value)


def shortened(text: str, most: int) -> str:
    """Without its middle, since names that are alike tend to differ at the end."""
    tail = (most - 3) // 3
    return text if len(text) <= most else f"{text[: most - 3 - tail]}...{text[-tail:]}"


def shortened_apart(texts: Sequence[str], most: int = LONGEST_NAME) -> list[str]:
    """Each text shortened, unless it would then read the same as another."""
    short = {text: shortened(text, most) for text in texts}
    uses = Counter(short.values())
    return [short[text] if uses[short[text]] == 1 else text for text in texts]


def grid_of(table: pl.DataFrame, elastic: str | None = None, formats: Mapping[str, Format] = {}) -> Grid:
    """Any of the product's tables, under its own column names. Columns that are all null are left out."""
    first, *others = table.get_columns()
    columns = [first, *(series for series in others if series.null_count() < max(table.height, 1))]
    texts = []
    for series in columns:
        form = formats.get(series.name) or _format_of(series)
        texts.append([UNDEFINED if value is None else form(value) for value in series.to_list()])
    align = "".join(
        ">" if series.dtype.is_numeric() and series.name not in ("level", "label") else "<"
        for series in columns
    )
    keys = min(max(len(align) - len(align.lstrip("<")), 1), 2)
    header = [series.name for series in columns]
    place = header.index(elastic) if elastic in header else None
    return Grid(header, list(zip(*texts, strict=True)), align, keys, place)


def _format_of(series: pl.Series) -> Format:
    if not series.dtype.is_numeric():
        return value_name
    if series.name in _COUNTS:
        return amount
    if series.dtype.is_integer():
        return str
    if series.name.startswith("threshold"):  # A rounded threshold could fall across a score.
        return lambda value: repr(value).removesuffix(".0")
    return partial(significant, digits=3 if "p_value" in series.name else 6)

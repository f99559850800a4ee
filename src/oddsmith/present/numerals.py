"""Numbers, names and whole tables as finished text."""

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

# From one value to its text.
Format = Callable[[Any], str]

_COUNTS = {
    "n",
    "count",
    "events",
    "unscored",
    "alarms",
    "tp",
    "fp",
    "fn",
    "tn",
    "missing",
    "distinct",
    "remaining",
}


def _is_defined(value: float | None) -> TypeGuard[float]:
    return value is not None and not math.isnan(value)


def decimals(value: float | None, places: int = 3) -> str:
    """A number with so many decimal places."""
    if not _is_defined(value):
        return UNDEFINED
    if abs(value) >= 1e12:
        return f"{value:.3g}"
    return f"{value:,.{places}f}"


def significant(value: float | None, digits: int = 4) -> str:
    """A number in so many significant digits, or whole if it has more than that before the point."""
    if not _is_defined(value):
        return UNDEFINED
    if math.isinf(value):  # The open end of a one-sided interval.
        return "∞" if value > 0 else "-∞"
    if 10 ** (digits - 1) <= abs(value) < 1e12:
        return f"{value:,.0f}"
    return f"{value + 0.0:.{digits}g}"  # Adding zero takes the sign off -0.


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
    if 0.001 <= value < 100:
        return f"{value:#.3g}".removesuffix(".")
    return f"{value:.2g}"


def difference(value: float | None) -> str:
    """A change in a probability, with its sign, in three or four decimals. A tiny one keeps two digits."""
    if not _is_defined(value):
        return UNDEFINED
    if value == 0:
        return "0"
    if abs(value) >= 0.1:
        return f"{value:+.3f}"
    if abs(value) >= 0.001:
        return f"{value:+.4f}"
    return f"{value:+#.2g}"


def p_value(value: float | None) -> str:
    """A p-value for a table."""
    if not _is_defined(value):
        return UNDEFINED
    return "<0.0001" if value < 0.0001 else f"{value:.4f}"


def chi_square_test(statistic: float, df: int, p: float | None) -> str:
    """A test for a sentence, as in "chi-square 12.3 on 4 df, p = 0.0153"."""
    return f"chi-square {decimals(statistic, 1)} on {df:,} df, {_chance(p)}"


def f_test(statistic: float, df: int, denominator_df: float, p: float | None) -> str:
    """A test for a sentence, as in "F 3.1 on 3 and 9 df, p = 0.0816"."""
    return f"F {decimals(statistic, 1)} on {df:,} and {degrees(denominator_df)} df, {_chance(p)}"


def _chance(p: float | None) -> str:
    return "p < 0.0001" if p is not None and p < 0.0001 else f"p = {p_value(p)}"


def degrees(value: float | None) -> str:
    """Degrees of freedom. Estimated ones keep a decimal while they are few enough for it to matter."""
    if not _is_defined(value) or value >= 100:
        return significant(value, 3)
    return significant(value, 1) if 0 < value < 0.1 else decimals(value, 1).removesuffix(".0")


def between(lower: float | None, upper: float | None, form: Format) -> str:
    """An interval as "1.2 to 3.4", or "" if neither limit is known."""
    if _is_defined(lower) or _is_defined(upper):
        return f"{form(lower)} to {form(upper)}"
    return ""


def with_interval(value: float | None, lower: float | None, upper: float | None, form: Format) -> str:
    """An estimate, with its interval in brackets if it has one."""
    interval = between(lower, upper, form)
    if interval and _is_defined(value):
        return f"{form(value)} ({interval})"
    return form(value)


def shortened(text: str, most: int) -> str:
    """At most so many characters. The middle goes, since names that are alike tend to differ at the end."""
    if len(text) <= most:
        return text
    tail = (most - 3) // 3
    return f"{text[: most - 3 - tail]}...{text[-tail:]}"


def shortened_apart(texts: Sequence[str], most: int = LONGEST_NAME) -> list[str]:
    """Each text shortened, unless it would then read the same as another."""
    short = {text: shortened(text, most) for text in texts}
    uses = Counter(short.values())
    return [short[text] if uses[short[text]] == 1 else text for text in texts]


def grid_of(table: pl.DataFrame, elastic: str | None = None, formats: Mapping[str, Format] = {}) -> Grid:
    """Any of the product's tables, under its own column names. Columns that are all null are left out.

    `elastic` names a column whose text may wrap. `formats` are for columns that need their own.
    """
    first, *others = table.get_columns()
    columns = [first, *(series for series in others if series.null_count() < max(table.height, 1))]
    texts = []
    align = ""
    for series in columns:
        form = formats.get(series.name) or _format_of(series)
        texts.append([UNDEFINED if value is None else form(value) for value in series.to_list()])
        is_figure = series.dtype.is_numeric() and series.name not in ("level", "label")
        align += ">" if is_figure else "<"
    leading_names = len(align) - len(align.lstrip("<"))
    header = [series.name for series in columns]
    return Grid(
        header,
        list(zip(*texts, strict=True)),
        align,
        keys=min(max(leading_names, 1), 2),
        elastic=header.index(elastic) if elastic in header else None,
    )


def _format_of(series: pl.Series) -> Format:
    if not series.dtype.is_numeric():
        return value_name
    if series.name in _COUNTS:
        return amount
    if series.dtype.is_integer():
        return str
    if series.name.startswith("threshold"):  # A rounded threshold could fall across a score.
        return lambda value: repr(value).removesuffix(".0")
    if "p_value" in series.name:
        return partial(significant, digits=3)
    return partial(significant, digits=6)

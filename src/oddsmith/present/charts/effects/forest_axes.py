"""A forest plot's axis: logarithmic about 1 for ratios, and even about 0 for differences.

Each takes a table of `estimate`, `lower` and `upper`. A vast interval runs off the edge, so that it doesn't
squeeze the others. Ticks are thinned here, outwards from the neutral one, which Vega's own thinning may drop.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise

import polars as pl

from oddsmith.columns.round_numbers import on_grid, round_step
from oddsmith.present.charts.style import number
from oddsmith.present.charts.wrapping import text_width
from oddsmith.present.sections import Spec

_WIDEST_RATIO = 1e6
# The plot's least width in pixels.
_ON_A_DESKTOP = 270
_ON_A_PHONE = 110


def ratio_axis(table: pl.DataFrame) -> Spec:
    """The encoding of ratios."""
    low, high = _ratio_range(table)
    axis = _thinned(_ratio_ticks(low, high), low, high, neutral=1.0, spacing=math.log)
    return number("estimate", None, axis=axis, type="log", domain=[low, high], nice=False)


def difference_axis(table: pl.DataFrame) -> Spec:
    """The encoding of changes in a probability."""
    estimates = [0.0, *table["estimate"]]
    limits = pl.concat([table["lower"], table["upper"]]).drop_nulls()
    # There is room for a usual interval, even if every estimate is near zero.
    usual_width = (table["upper"] - table["lower"]).quantile(0.5, "lower") or 0.0
    room = max((max(estimates) - min(estimates)) / 2, min(usual_width, 1.0))
    low = min([*estimates, *limits.clip(lower_bound=min(estimates) - room)])
    high = max([*estimates, *limits.clip(upper_bound=max(estimates) + room)])
    margin = 0.03 * (high - low) or 0.1
    low -= margin
    high += margin
    axis = _thinned(_difference_ticks(high - low), low, high, neutral=0.0, spacing=float)
    return number("estimate", None, axis=axis, domain=[low, high], nice=False, zero=False)


def _ratio_range(table: pl.DataFrame) -> tuple[float, float]:
    is_vast = (pl.col("upper") / pl.col("lower")).fill_null(1) >= _WIDEST_RATIO
    usual = table.filter(~is_vast)
    vast = table.filter(is_vast)
    estimates = [1.0, *usual["estimate"]]
    # The limit that is nearer to 1 is all that a vast interval says.
    estimates += [min(max(1.0, lower), upper) for lower, upper in vast["lower", "upper"].iter_rows()]
    limits = pl.concat([usual["lower"], usual["upper"]]).drop_nulls()
    low = max(min(estimates), 1 / _WIDEST_RATIO)
    high = min(max(estimates), _WIDEST_RATIO)
    # How many times further out than the estimates a limit may be drawn. A short table can spare more.
    room = 3.0
    if len(table) < 10:
        room = max(math.sqrt(high / low), 4)
    reach = 2 if len(vast) else 1
    low = min([low / reach, *limits.clip(lower_bound=low / room)])
    high = max([high * reach, *limits.clip(upper_bound=high * room)])
    margin = (high / low) ** 0.03 if high > low else 2
    return low / margin, high * margin


def _ratio_ticks(low: float, high: float) -> Iterator[list[float]]:
    """Series of round numbers that include 1, from the densest to the sparsest."""
    if high / low < 4:
        for count in (4, 2):
            step = round_step((high - low) / count)
            yield [round(1 + multiple * step, 12) for multiple in range(-12, 13)]
    for digits in ((1, 2, 5), (1, 3)):
        yield [float(f"{digit}e{power}") for power in range(-6, 7) for digit in digits]
    for stride in (1, 2, 3, 6):
        yield [float(f"1e{power}") for power in range(-6, 7, stride)]


def _difference_ticks(span: float) -> Iterator[list[float]]:
    """Series of round numbers that include 0, from the densest to the sparsest."""
    for count in (4, 2, 1):
        step = round_step(span / count)
        yield [on_grid(multiple * step, step) for multiple in range(-12, 13)]


def _thinned(
    series: Iterable[list[float]], low: float, high: float, neutral: float, spacing: Callable[[float], float]
) -> Spec:
    """An axis with the densest series that fits a desktop, of which a phone labels only some."""

    def distance(first: float, second: float) -> float:
        return abs(spacing(second) - spacing(first)) / (spacing(high) - spacing(low))

    def have_room(first: float, second: float, pixels: float) -> bool:
        widths = [text_width(f"{tick:,.10f}".rstrip("0").rstrip("."), 11) for tick in (first, second)]
        return pixels * distance(first, second) >= sum(widths) / 2 + 10

    ticks = [neutral]
    for offered in series:
        ticks = [tick for tick in offered if low <= tick <= high]
        if all(have_room(first, second, _ON_A_DESKTOP) for first, second in pairwise(ticks)):
            break
    few = [neutral]
    for tick in sorted(ticks, key=lambda tick: distance(neutral, tick)):
        if all(have_room(tick, kept, _ON_A_PHONE) for kept in few):
            few.append(tick)
    is_labelled = f"width >= {_ON_A_DESKTOP} || indexof({few}, datum.value) >= 0"
    label = f"{is_labelled} ? format(datum.value, ',.10~r') : ''"
    return {"values": ticks, "tickCount": 100, "labelExpr": label, "labelOverlap": False, "labelFlush": False}

"""The caterpillar plot of a mixed model: each group's effect on its interval, from highest to lowest."""

import numpy as np
import polars as pl

from oddsmith.base.words import counted
from oddsmith.present.charts.rows import RowLayout, RowName
from oddsmith.present.charts.style import SPACED, chart, guide, layer, number, tooltip
from oddsmith.present.charts.wrapping import wrapped
from oddsmith.present.colours import EVENT, FAINT, MUTED, OTHER
from oddsmith.present.group_effects import MOST_NAMED, GroupEffect
from oddsmith.present.numerals import LONGEST_NAME, shortened
from oddsmith.present.sections import Spec
from oddsmith.present.wording import sentences

_MOST_DRAWN = 120
# In pixels.
_TALLEST = 300
_ROW = 21


def caterpillar(effect: GroupEffect, *, with_names: bool, most: int = MOST_NAMED, remark: str = "") -> Spec:
    """Up to `most` groups get a named row each. More are drawn by rank, and are named under the pointer.

    Unless it is `with_names`, the chart holds no group's name anywhere.
    """
    table = effect.ranked(with_names=with_names)
    count = len(table)
    thinned = ""
    if with_names and count <= most:
        rows = RowLayout.of(list(map(RowName, table["group"])))
        table = table.with_columns(rows.middles)
        y = rows.y
        height = rows.height
        names = rows.layers()
    else:
        if count > _MOST_DRAWN:
            table = table[np.linspace(0, count - 1, _MOST_DRAWN).round().astype(np.int64)]
            thinned = (
                f"Of {count:,} groups, {_MOST_DRAWN} are drawn, at even ranks from the first to the last."
            )
        y = _rank_axis(count)
        height = min(max(_ROW * count, 3 * _ROW), _TALLEST)
        names = []
    x = _effect_axis(effect, table)
    layers = [
        guide("rule", {"x": x}, {"effect": 0}, color=MUTED),
        *names,
        *_marks(x, y, height / len(table), with_names),
    ]
    description = f"{effect.title}, for {counted(count, 'group')} from the highest to the lowest."
    return chart(description, layers, {"groups": table}, height=height, remark=sentences(thinned, remark))


def _effect_axis(effect: GroupEffect, table: pl.DataFrame) -> Spec:
    """Even about zero. Where the variance is zero, so is every limit."""
    reach = float(np.abs(table["lower", "upper"].to_numpy()).max()) or 1.0
    title = wrapped(shortened(effect.axis_title, LONGEST_NAME), 215)
    return number("effect", title, axis=SPACED, domain=[-1.03 * reach, 1.03 * reach], nice=False)


def _rank_axis(count: int) -> Spec:
    ticks = sorted({1, (count + 1) // 2, count})
    axis = {"values": ticks, "format": ",d", "grid": False}
    margin = max(0.5, count / 50)
    return number("rank", "Rank", axis=axis, domain=[count + margin, 1 - margin], nice=False, zero=False)


def _marks(x: Spec, y: Spec, room: float, with_names: bool) -> list[Spec]:
    """Dots on lines, which are finer where each has less `room`. Grey ones could be a typical group's."""
    colours = [{"test": "datum.lower > 0", "value": EVENT}, {"test": "datum.upper < 0", "value": OTHER}]
    row = {"y": y, "color": {"condition": colours, "value": FAINT}}
    interval = row | {"x": x | {"field": "lower"}, "x2": {"field": "upper"}}
    details = tooltip(rank=",", effect=".3~g", lower=".3~g", upper=".3~g")
    if with_names:
        details = tooltip(group=None) + details
    is_roomy = room >= 10
    return [
        layer("rule", interval, size=2 if is_roomy else 1, opacity=1 if is_roomy else 0.6),
        layer("circle", row | {"x": x, "tooltip": details}, size=64 if is_roomy else 14, opacity=1),
    ]

"""The forest plot of odds ratios, grouped under each column's name."""

import math
from collections.abc import Iterator
from itertools import pairwise, starmap
from typing import Any

import polars as pl

from oddsmith.base.words import counted, listed
from oddsmith.formula.terms.variables import Factor
from oddsmith.model.model import Model
from oddsmith.present.charts.ranking import strongest_ratios
from oddsmith.present.charts.rounding import round_step
from oddsmith.present.charts.rows import WIDEST_NAME, Row, Rows
from oddsmith.present.charts.style import (
    DOT,
    EVENT,
    FAINT,
    INK,
    MUTED,
    OTHER,
    Spec,
    chart,
    guide,
    layer,
    number,
    tooltip,
)
from oddsmith.present.charts.wrapping import text_width, wrapped
from oddsmith.present.numerals import ratio
from oddsmith.present.ratios import reworded
from oddsmith.present.wording import cut_to, event_text, label_text

MOST_RATIOS = 30
_WIDEST_RATIO = 1e6
_WIDE, _NARROW = 270, 110  # The plot's least width in pixels, on a desktop and on a phone.
# An interval that has only one limit is open at its other end.
_LOWER = pl.coalesce("lower", pl.when(pl.col("upper").is_not_null()).then(0.0))
_UPPER = pl.coalesce("upper", pl.when(pl.col("lower").is_not_null()).then(math.inf))

Ratio = dict[str, Any]


def forest_plot(model: Model, ratios: pl.DataFrame, most: int = MOST_RATIOS) -> Spec:
    """Of a table from `by_importance`."""
    known = ratios.drop_nulls("odds_ratio")
    shown = strongest_ratios(known, most)
    totals = dict(known.join(shown, "variable", "semi")["variable"].value_counts().iter_rows())
    by_column: dict[str, list[Ratio]] = {}
    for place, each in enumerate(reworded(shown, model)):
        by_column.setdefault(each["variable"], []).append(each | {"index": place})
    named = [pair for name, group in by_column.items() for pair in _named(model, group, totals[name])]
    rows = Rows.of([row for row, _ in named])
    table = shown[[each["index"] for _, each in named]]
    low, high = _ratio_range(table)
    has_limits = model.equations.covariance is not None
    table = table.select(
        "odds_ratio",
        "lower",
        "upper",
        middle=pl.col("odds_ratio").clip(low, high),
        left=_LOWER.clip(low, high),
        right=_UPPER.clip(low, high),
        runs_left=_LOWER.lt(low),
        runs_right=_UPPER.gt(high),
        could_be_one=((_LOWER < 1) & (_UPPER > 1)).fill_null(has_limits),
        place=rows.middles,
        figure=pl.Series(
            starmap(_figure, table.select("odds_ratio", _LOWER, _UPPER).rows()), dtype=pl.String
        ),
        change=pl.Series([_change(each) for _, each in named], dtype=pl.String),
    )
    x = number("middle", None, axis=_ratio_axis(low, high), type="log", domain=[low, high], nice=False)
    x["title"] = wrapped(f"Odds ratio for {odds_of(model)}", 215)
    remark = cut_to(most, len(known), "odds ratio")
    if unknown := ratios.filter(pl.col("odds_ratio").is_null())["variable"].to_list():
        columns = listed(list(dict.fromkeys(unknown)))
        remark += f" Left out: {counted(len(unknown), 'ratio')} of {columns} that can't be determined."
    if any(figure[0] in "<>" for figure in table["figure"]):
        remark += " A figure after < or > is the only limit that the data give."
    if has_limits and table["left"].has_nulls():
        remark += " A dot without a line has no interval that can be trusted."
    description = "Odds ratios with their intervals, on a logarithmic scale."
    layers = [guide("rule", {"x": x}, {"middle": 1}, color=MUTED), *rows.layers(), *_marks(x, rows.y)]
    return chart(description, layers, {"ratios": table}, height=rows.height, remark=remark.strip())


def odds_of(model: Model) -> str:
    if model.kind == "multinomial":
        return f"each label against {label_text(model.labels[0])}"
    return "a higher label" if model.kind == "ordinal" else event_text(model)


def _figure(estimate: float, lower: float | None, upper: float | None) -> str:
    """Where a level separates the labels, the data give only one limit, and the estimate means little."""
    if lower and upper == math.inf:
        return f"> {ratio(lower)}"
    if lower == 0 and upper != math.inf:
        return f"< {ratio(upper)}"
    return ratio(estimate)


def _contrast(each: Ratio) -> str:
    """A group's members, such as pixels, share a heading, so each is named."""
    is_member = each["term"] != each["variable"] and not each["term"].startswith(each["variable"] + "[")
    return f"{each['term']} {each['contrast']}" if is_member else str(each["contrast"])


def _change(each: Ratio) -> str:
    """In full: "Age per 5" or "Home: rent vs owner", with any label before it and any setting after."""
    text = f"{each['variable']}: {each['contrast']}"
    if each["contrast"].startswith("per "):
        text = f"{each['term']} {each['contrast']}"
    if each["at"]:
        text += f" at {each['at']}"
    return f"{each['level']} · {text}" if "level" in each else text


def _named(model: Model, ratios: list[Ratio], total: int) -> Iterator[tuple[Row, Ratio]]:
    """One column's rows. Of the contrast, the setting and the label, that which varies most names each row,
    and the others are written once above."""
    heading = ratios[0]["variable"]
    if len(ratios) < total:
        heading += f" ({len(ratios):,} of {total:,})"
        ratios = sorted(ratios, key=lambda each: -each["odds_ratio"])
    parts = [
        {"contrast": _contrast(each), "at": each["at"] and f"at {each['at']}", "label": each.get("level")}
        for each in ratios
    ]
    varied = max(parts[0], key=lambda name: len({each[name] for each in parts}))
    names = [each.pop(varied) or "" for each in parts]
    notes = [
        [each.get("contrast"), each.get("at"), each.get("label") and f"for {each['label']}"] for each in parts
    ]
    if max(map(text_width, names)) > WIDEST_NAME:  # What the names share is written once.
        if varied == "contrast" and (versus := _reference(model, ratios[0]["variable"], names)):
            names = [name.removesuffix(f" {versus}") for name in names]
            notes = [[versus, *note] for note in notes]
        elif varied == "at":
            partner = names[0].partition(" = ")[0]
            names = [name.removeprefix(f"{partner} = ") for name in names]
            notes = [[*note, f"by {partner.removeprefix('at ')}"] for note in notes]
    rows = [
        Row(name, heading, ", ".join(filter(None, note))) for name, note in zip(names, notes, strict=True)
    ]
    order = list(dict.fromkeys(row.note for row in rows))
    yield from sorted(zip(rows, ratios, strict=True), key=lambda pair: order.index(pair[0].note))


def _reference(model: Model, name: str, contrasts: list[str]) -> str:
    """The ending "vs owner", if all the contrasts have it."""
    for variable in model.equations.encoding.variables:
        if isinstance(variable, Factor) and variable.name == name:
            versus = f"vs {variable.levels[0]}"
            if all(contrast.endswith(f" {versus}") for contrast in contrasts):
                return versus
    return ""


def _marks(x: Spec, y: Spec) -> list[Spec]:
    """Each ratio is a dot on its interval, which ends in an arrow where it runs off the scale."""
    sides = [{"test": "datum.could_be_one", "value": FAINT}, {"test": "datum.odds_ratio > 1", "value": EVENT}]
    row = {"y": y, "color": {"condition": sides, "value": OTHER}}
    details = tooltip(change=None, odds_ratio=",.3~g", lower=",.3~g", upper=",.3~g")
    figure = {"y": y, "x": {"value": "width"}, "text": {"field": "figure"}}
    interval = row | {"x": x | {"field": "left"}, "x2": {"field": "right"}}
    on_scale = "datum.middle == datum.odds_ratio || !isValid(datum.left)"
    return [
        layer("rule", interval, size=2, strokeCap="round"),
        *(
            layer(
                "point",
                row | {"x": x | {"field": end}},
                only=f"datum.runs_{end}",
                shape=f"triangle-{end}",
                **DOT,
            )
            for end in ("left", "right")
        ),
        layer("circle", row | {"x": x, "tooltip": details}, only=on_scale, size=64, opacity=1),
        layer("text", figure, align="left", dx=8, color=INK, fontSize=12),
    ]


def _ratio_range(table: pl.DataFrame) -> tuple[float, float]:
    """A vast interval runs off the edge, if need be with its ratio, so that it doesn't squeeze the others."""
    vast = (_UPPER / _LOWER).fill_null(1) >= _WIDEST_RATIO
    estimates = [1.0, *table.filter(~vast)["odds_ratio"]]
    # The limit that is nearer to 1 is all that such an interval says.
    for lower, upper in table.filter(vast).select(_LOWER, _UPPER).iter_rows():
        estimates.append(min(max(1.0, lower), upper))
    limits = table.filter(~vast).select(pl.concat([_LOWER, _UPPER])).to_series().drop_nulls()
    low = max(min(estimates), 1 / _WIDEST_RATIO)
    high = min(max(estimates), _WIDEST_RATIO)
    room = max(math.sqrt(high / low), 4) if len(table) < 10 else 3
    reach = 2 if table.select(vast.any()).item() else 1
    low = min([low / reach, *limits.clip(lower_bound=low / room)])
    high = max([high * reach, *limits.clip(upper_bound=high * room)])
    margin = (high / low) ** 0.03 if high > low else 2
    return low / margin, high * margin


def _ratio_axis(low: float, high: float) -> Spec:
    """Ticks are thinned here, outwards from 1, because Vega's own thinning may drop that one."""

    def have_room(first: float, second: float, pixels: float) -> bool:
        gap = pixels * abs(math.log(second / first)) / math.log(high / low)
        return gap >= (text_width(f"{first:,.10g}", 11) + text_width(f"{second:,.10g}", 11)) / 2 + 10

    ticks = [1.0]
    for series in _tick_series(low, high):
        ticks = [tick for tick in series if low <= tick <= high]
        if all(have_room(first, second, _WIDE) for first, second in pairwise(ticks)):
            break
    few = [1.0]
    for tick in sorted(ticks, key=lambda tick: abs(math.log(tick))):
        if all(have_room(tick, kept, _NARROW) for kept in few):
            few.append(tick)
    is_labelled = f"width >= {_WIDE} || indexof({few}, datum.value) >= 0"
    label = f"{is_labelled} ? format(datum.value, ',.10~r') : ''"
    return {"values": ticks, "tickCount": 100, "labelExpr": label, "labelOverlap": False, "labelFlush": False}


def _tick_series(low: float, high: float) -> Iterator[list[float]]:
    """Round numbers that include 1, from the densest to the sparsest."""
    if high / low < 4:
        for count in (4, 2):
            step = round_step((high - low) / count)
            yield [round(1 + multiple * step, 12) for multiple in range(-12, 13)]
    for digits in ((1, 2, 5), (1, 3)):
        yield [float(f"{digit}e{power}") for power in range(-6, 7) for digit in digits]
    for stride in (1, 2, 3, 6):
        yield [float(f"1e{power}") for power in range(-6, 7, stride)]

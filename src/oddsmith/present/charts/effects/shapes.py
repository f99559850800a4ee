"""A term's shape: a curve with its band over the data's spread, a dot for each level, or a pair's map."""

from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl
from msgspec import Struct

from oddsmith.base.arrays import Floats, Integers
from oddsmith.formula.smooth.pairs import subject_of
from oddsmith.inference.additive.points import MISSING, Points
from oddsmith.inference.additive.shapes import Shape
from oddsmith.model.additive.pair_rows import pair_rows
from oddsmith.model.fitted import FittedModel
from oddsmith.present.charts.style import SPACED, by_name, chart, guide, layer, number, tooltip
from oddsmith.present.colours import CATEGORIES, EVENT, FAINT, MUTED, OTHER, PALE, PAPER, distinct_colours
from oddsmith.present.numerals import shortened, shortened_apart
from oddsmith.present.sections import Spec
from oddsmith.present.wording import linear_predictor_name

MOST_LEVELS = 10
_MOST_MAP_LEVELS = 12
_MOST_BANDS = 3
# A cell with fewer rows says little of the effect, and much about those rows.
_FEWEST_IN_CELL = 5
_CROSS = "\N{MULTIPLICATION SIGN}"
SPARSE_KEY = f"A cross marks a cell with fewer than {_FEWEST_IN_CELL} training rows."
# A tail with at most this share of the rows is left off, if it would take so much of the axis.
_TAIL_SHARE = 0.015
_TAIL_ROOM = 0.25
# The part of the plot's height, at its foot, in which the rows' spread is drawn.
_SPREAD_HEIGHT = 0.16
_THINNEST_SPIKE = 0.015
_MILLISECONDS_A_DAY = 86_400_000


def drawn_points(axis: Points, most_levels: int = MOST_LEVELS) -> Integers:
    """The commonest levels, or a number's points without a long, thin tail. Missing is last."""
    if not axis.is_numeric:
        return np.sort(np.argsort(-np.nan_to_num(axis.shares), kind="stable")[:most_levels])
    is_number = np.isfinite(axis.numbers)
    numbers = axis.numbers[is_number]
    running = np.cumsum(axis.shares[is_number]) / axis.shares[is_number].sum()
    first = 0
    last = len(numbers) - 1
    if np.isfinite(running).all() and not axis.is_cycle:
        low, high = running.searchsorted([_TAIL_SHARE, 1 - _TAIL_SHARE])
        room = _TAIL_ROOM * np.ptp(numbers)
        if low < high:
            first = low if numbers[low] - numbers[0] > room else first
            last = high if numbers[-1] - numbers[high] > room else last
    return np.append(np.arange(first, last + 1), np.flatnonzero(~is_number))


class ShapeCharts(Struct, frozen=True):
    """Draws some shapes on one scale, from `low` to `high`, so that they can be compared.

    `cell_rows` has the training rows in the cells of each pair, by its name, if the model has those rows.
    """

    scale_name: str
    low: float
    high: float
    cell_rows: Mapping[str, Floats]
    width: int = 360
    height: int = 260

    @classmethod
    def of(cls, model: FittedModel, shapes: Sequence[Shape], **size: int) -> "ShapeCharts":
        """The scale holds every estimate. A wide band may run over it."""
        effects = [shape.effect[:, drawn_points(shape.axes[0])] for shape in shapes if len(shape.axes) == 1]
        values = np.concatenate([[-0.25, 0.25], *(each.ravel() for each in effects)])
        low = float(np.nanmin(values))
        high = float(np.nanmax(values))
        margin = 0.15 * (high - low)
        cell_rows = pair_rows(model, [shape.term for shape in shapes if len(shape.axes) == 2])
        return cls(linear_predictor_name(model), low - margin, high + margin, cell_rows, **size)

    def draw(self, shape: Shape, *, with_titles: bool = True) -> Spec:
        """Without titles, the axes leave those to a caption, and a map leaves its key."""
        if len(shape.axes) == 2:
            return self._map(shape, with_titles)
        (axis,) = shape.axes
        shown = drawn_points(axis)
        table = shape.table().with_columns(point=pl.int_range(pl.len()) % len(axis.texts))
        labels = shape.labels[: len(CATEGORIES)] or [""]
        table = table.with_columns(label=pl.col("level") if shape.labels else pl.lit(""))
        table = table.filter(pl.col("point").is_in(shown.tolist()), pl.col("label").is_in(labels))
        table = table.select("label", "point", "value", "number", "effect", "lower", "upper")
        colours = by_name("label", labels, distinct_colours(len(labels)) if shape.labels else [OTHER])
        titles = (shortened(shape.term.name, 50), f"Effect on the {self.scale_name}")
        draw = self._curve if axis.is_numeric else self._levels
        layers, tables = draw(axis, shown, table, colours, titles if with_titles else (None, None))
        remark = ""
        if not axis.is_numeric and len(shown) < len(axis.texts):
            noun = "repeated values" if shape.term.has_repeats else "levels"
            remark = f"{len(shown)} of {len(axis.texts):,} {noun}."
        description = f"What {shape.term.name} adds to the {self.scale_name} at each value."
        return chart(description, layers, tables, width=self.width, height=self.height, remark=remark)

    def _curve(
        self, axis: Points, shown: Integers, table: pl.DataFrame, colours: Spec, titles: Sequence[str | None]
    ) -> tuple[list[Spec], dict[str, pl.DataFrame]]:
        shown = shown[np.isfinite(axis.numbers[shown])]
        unit = _MILLISECONDS_A_DAY if axis.is_date else 1
        numbers = axis.numbers[shown] * unit
        floor = self.low - _SPREAD_HEIGHT * (self.high - self.low)
        x = _number_axis(axis, numbers, titles[0])
        y = number("effect", titles[1], axis={"tickCount": 4}, domain=[floor, self.high], nice=False)
        place = {"x": x, "y": y}
        limits = {"y": y | {"field": "lower"}, "y2": {"field": "upper"}}
        details = {"tooltip": tooltip(value=None, effect=".2f", lower=".2f", upper=".2f")}
        table = table.with_columns(
            pl.col("number") * unit, pl.col("lower", "upper").clip(self.low, self.high)
        )
        tables = {"curve": table.drop_nulls("number")}
        layers = [layer("line", place | colours), layer("circle", place | details, size=90, opacity=0)]
        if table["label"].n_unique() <= _MOST_BANDS and table["lower"].count():
            layers.insert(0, layer("area", place | limits | colours, opacity=0.18))
        layers.append(guide("rule", {"y": y}, {"effect": 0}, color=FAINT, strokeWidth=0.8))

        if np.isfinite(axis.shares).all() and not axis.is_cycle:
            tables["spread"] = _spread(numbers, axis.shares[shown], floor, self.low)
            bars = place | {"x2": {"field": "end"}, "y2": {"field": "floor"}}
            layers.append(layer("rect", bars, data="spread", color=PALE))
        if table["number"].null_count():
            tables[MISSING] = table.filter(pl.col("number").is_null())
            beside = {"x": {"value": {"expr": "width + 22"}}}
            under = beside | {"y": {"value": "height"}, "text": {"value": MISSING}}
            layers += [
                layer("rule", beside | limits | colours, data=MISSING, size=2, opacity=0.4),
                layer("circle", place | beside | colours | details, data=MISSING, size=42, opacity=1),
                guide("text", under, baseline="bottom", fontSize=10),
            ]
        return layers, tables

    def _levels(
        self, axis: Points, shown: Integers, table: pl.DataFrame, colours: Spec, titles: Sequence[str | None]
    ) -> tuple[list[Spec], dict[str, pl.DataFrame]]:
        names = dict(
            zip(shown.tolist(), shortened_apart([axis.texts[each] for each in shown], 16), strict=True)
        )
        name = pl.col("point").replace_strict(names, return_dtype=pl.String)
        table = table.with_columns(pl.col("lower", "upper").clip(self.low, self.high), name=name)
        x = number("effect", titles[1], axis=SPACED, domain=[self.low, self.high], nice=False)
        y = _names_axis("name", list(names.values()), titles[0])
        place = {"x": x, "y": y} | colours
        limits = {"x": x | {"field": "lower"}, "x2": {"field": "upper"}}
        details = {"tooltip": tooltip(value=None, effect=".2f", lower=".2f", upper=".2f")}
        layers = [
            layer("rule", place | limits, size=2, opacity=0.4),
            layer("circle", place | details, size=48, opacity=1),
            guide("rule", {"x": x}, {"effect": 0}, color=FAINT, strokeWidth=0.8),
        ]
        return layers, {"levels": table}

    def _map(self, shape: Shape, with_key: bool) -> Spec:
        """The knots are spaced evenly, as the rows roughly are. Of several labels, the most affected."""
        equation = int(np.abs(shape.effect).max(axis=1).argmax())
        shown = [
            np.arange(len(axis.texts)) if axis.is_numeric else drawn_points(axis, _MOST_MAP_LEVELS)
            for axis in shape.axes
        ]
        across, up = (
            shortened_apart([axis.texts[each] for each in own], 12)
            for axis, own in zip(shape.axes, shown, strict=True)
        )
        effects = shape.effect[equation].reshape(-1, len(shape.axes[0].texts))[np.ix_(shown[1], shown[0])]
        is_sparse = np.zeros(effects.shape, dtype=bool)
        if (rows := self.cell_rows.get(shape.term.name)) is not None:
            is_sparse = rows[np.ix_(shown[1], shown[0])] < _FEWEST_IN_CELL
        table = pl.DataFrame(
            {"first": across * len(up), "second": np.repeat(up, len(across)), "effect": effects.ravel()}
        )
        tables = {"cells": table.filter(~is_sparse.ravel())}
        first, second = (shortened(subject_of(variable), 28) for variable in shape.term.variables)
        x = _names_axis("first", across, first)
        x["axis"] |= {"labelAngle": -45}
        y = _names_axis("second", up[::-1] if shape.axes[1].is_numeric else up, second)
        largest = max(float(np.abs(effects[~is_sparse]).max(initial=0)), 0.25)
        scale = {"domain": [-largest, 0, largest], "range": [OTHER, PAPER, EVENT], "interpolate": "lab"}
        legend = {"orient": "right", "gradientThickness": 8, "gradientLength": 90, "labelColor": MUTED}
        fill = {"field": "effect", "type": "quantitative", "scale": scale, "legend": legend}
        cells = {"x": x, "y": y, "fill": fill, "tooltip": tooltip(first=None, second=None, effect=".2f")}
        remark = f"For {shortened(shape.labels[equation], 30)}." if shape.labels else ""
        description = f"What {shape.term.name} adds to the {self.scale_name} at each pair of values."
        layers = [layer("rect", cells)]
        if is_sparse.any():
            tables["sparse"] = table.filter(is_sparse.ravel()).drop("effect")
            layers.append(layer("text", {"x": x, "y": y}, data="sparse", text=_CROSS, color=FAINT))
        if with_key:  # A remark would run into the axis's title, which slanted labels push down.
            key = f"{_CROSS} fewer than {_FEWEST_IN_CELL} training rows" if is_sparse.any() else ""
            x["title"] = list(filter(None, [first, remark, key]))
            remark = ""
        return chart(description, layers, tables, width=self.width, height=self.height, remark=remark)


def _number_axis(points: Points, numbers: Floats, title: str | None) -> Spec:
    ends = [float(numbers[0]), float(numbers[-1])]
    axis = SPACED | {"grid": False, "tickCount": 4}
    x = number("number", title, axis=axis, domain=ends, nice=False, zero=False)
    if points.is_date:
        return x | {"type": "temporal", "scale": {"type": "utc", "domain": ends}}
    if points.is_cycle:
        stride = max(len(numbers) // 4, 1)
        ticks = numbers[::stride].tolist()
        # These texts are the calendar's, and never a user's.
        axis |= {"values": ticks, "labelExpr": f"{points.texts[::stride]}[indexof({ticks}, datum.value)]"}
    elif not 1e-4 < max(map(abs, ends)) < 1e12:
        axis["format"] = ".12~e"
    elif max(map(abs, ends)) < 10_000:  # Years must have no comma.
        axis["format"] = ".12~r"
    return x


def _names_axis(field: str, names: list[str], title: str | None) -> Spec:
    axis = {"labelOverlap": False, "labelLimit": 110, "grid": False}
    return {"field": field, "type": "nominal", "title": title, "scale": {"domain": names}, "axis": axis}


def _spread(numbers: Floats, shares: Floats, floor: float, top: float) -> pl.DataFrame:
    """A histogram with a bar about each knot. A spike is cut short, so that it doesn't flatten the rest."""
    edges = np.concatenate([numbers[:1], (numbers[:-1] + numbers[1:]) / 2, numbers[-1:]])
    densities = shares / np.diff(edges)
    tallest = min(densities.max(), 2 * np.quantile(densities, 0.8)) or 1.0
    heights = floor + (top - floor) * (densities / tallest).clip(max=1)
    # It would also be too thin to see.
    least = np.where(densities > tallest, _THINNEST_SPIKE * np.ptp(numbers), 0)
    starts = np.minimum(edges[:-1], edges[-1] - least)
    ends = np.maximum(edges[1:], starts + least)
    return pl.DataFrame({"number": starts, "end": ends, "effect": heights}).with_columns(floor=floor)

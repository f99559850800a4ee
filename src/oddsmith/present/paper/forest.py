"""The forest plot of a paper: the lines of its table of effects, each with its mark and its figures."""

import math
from collections.abc import Sequence
from typing import Any

import polars as pl

from oddsmith.present.charts.effects.forest_axes import difference_axis, ratio_axis
from oddsmith.present.charts.style import chart, guide, layer
from oddsmith.present.charts.wrapping import text_width, wrapped
from oddsmith.present.numerals import shortened
from oddsmith.present.paper.drawing import BLACK, panel
from oddsmith.present.paper.effect_lines import EffectLine
from oddsmith.present.paper.effect_tables import (
    effect_subject,
    effect_title,
    estimate_header,
    estimate_text,
    reference_text,
)
from oddsmith.present.paper.parts import Figure
from oddsmith.present.paper.study import Study
from oddsmith.present.sections import Spec

MOST_LINES = 45

# In pixels.
_PLOT = 270
_WIDEST_NAME = 240
_INDENT = 12
_LINE = 13
_GAP = 4
_FONT = 11
# `text_width` is for a wider font than ours.
_NARROWER = 0.87

_SCHEMA = {
    **dict.fromkeys(("name", "figure"), pl.String()),
    **dict.fromkeys(("indent", "place", "estimate", "lower", "upper"), pl.Float64()),
    **dict.fromkeys(("is_title", "is_reference"), pl.Boolean()),
}


def forest_figure(study: Study, effects: Sequence[EffectLine]) -> Figure | None:
    """The adjusted effects, if there are some and they fit on a page."""
    if len(effects) > MOST_LINES:
        return None
    table, height = _placed(study, effects)
    known = table.drop_nulls("estimate")
    if known.is_empty():
        return None
    is_ratio = study.model.link.is_logit
    noun = effect_title(study)
    x = ratio_axis(known) if is_ratio else difference_axis(known)
    x |= {"title": f"{noun} (log scale)" if is_ratio else noun, "axis": x["axis"] | {"offset": 4}}
    low, high = x["scale"]["domain"]
    table = table.with_columns(
        left=pl.col("lower").clip(low, high),
        right=pl.col("upper").clip(low, high),
        runs_left=pl.col("lower") < low,
        runs_right=pl.col("upper") > high,
        middle=pl.when(
            pl.col("estimate").is_between(low, high) & ~pl.col("figure").str.starts_with("NE")
        ).then("estimate"),
    )
    x["field"] = "middle"
    y = {
        "field": "place",
        "type": "quantitative",
        "scale": {"domain": [height, 0], "nice": False},
        "axis": None,
    }
    layers = [*_marks(x, y, float(is_ratio)), *_texts(table, y, estimate_header(study))]
    description = f"A forest plot of the {noun.lower()}s."
    definition = chart(description, layers, {"effects": table}, width=_PLOT, height=height)
    explanation = "Squares are estimates, with their 95% confidence intervals." if study.has_errors else ""
    if table["is_reference"].any():
        explanation += " Open circles are reference levels."
    if table["runs_left"].any() or table["runs_right"].any():
        explanation += " An arrow marks an interval that runs off the scale."
    return Figure(f"{noun}s for {effect_subject(study)}", explanation.strip(), [panel(definition)])


def _placed(study: Study, effects: Sequence[EffectLine]) -> tuple[pl.DataFrame, float]:
    """A row for each line, with its place from the top, and the height of them all."""
    is_ratio = study.model.link.is_logit
    scale = 100 if study.has_marginal_effects else 1
    rows: list[dict[str, Any]] = []
    top = 0.0
    for effect in effects:
        indent = _INDENT * effect.depth
        names = wrapped(shortened(effect.name, 120), _WIDEST_NAME - indent, _FONT, bold=effect.is_title)
        if rows and not effect.depth:
            top += 2 * _GAP if effect.is_title else _GAP
        row = {"name": "\n".join(names), "indent": indent, "place": top + (_LINE + _GAP) / 2, "figure": ""}
        top += _LINE * len(names) + _GAP
        if effect.is_reference:
            row["figure"] = reference_text(study)
        elif effect.adjusted is not None:
            estimate = effect.adjusted.times(scale)
            row |= {"figure": estimate_text(study, effect.adjusted), "estimate": estimate.value}
            if estimate.has_limits:
                least = 0.0 if is_ratio else -math.inf
                row["lower"] = least if estimate.lower is None else estimate.lower
                row["upper"] = math.inf if estimate.upper is None else estimate.upper
        rows.append(row | {"is_title": effect.is_title, "is_reference": effect.is_reference})
    return pl.DataFrame(rows, _SCHEMA), top


def _marks(x: Spec, y: Spec, neutral: float) -> list[Spec]:
    solid: Spec = {"color": BLACK, "filled": True, "opacity": 1}
    marks = [
        guide("rule", {"x": x}, {"middle": neutral}, color="#777777", strokeDash=[3, 3], strokeWidth=0.8),
        layer("rule", {"x": x | {"field": "left"}, "x2": {"field": "right"}, "y": y}, color=BLACK, size=1.1),
        layer("point", {"x": x, "y": y}, shape="square", size=42, **solid),
    ]
    for end in ("left", "right"):
        arrow = {"x": x | {"field": end}, "y": y}
        marks.append(
            layer("point", arrow, only=f"datum.runs_{end}", shape=f"triangle-{end}", size=36, **solid)
        )
    reference = {"x": {"datum": neutral, "type": "quantitative"}, "y": y}
    hollow: Spec = {"fill": "white", "stroke": BLACK, "strokeWidth": 1, "opacity": 1}
    return [*marks, layer("point", reference, only="datum.is_reference", size=28, **hollow)]


def _texts(table: pl.DataFrame, y: Spec, header: str) -> list[Spec]:
    """The names to the left of the plot, and the figures to its right, under their header."""
    widths = (
        indent + _NARROWER * text_width(line, _FONT, bold=is_title)
        for name, indent, is_title in table["name", "indent", "is_title"].iter_rows()
        for line in name.split("\n")
    )
    edge = -max(widths) - 14
    look: Spec = {"align": "left", "color": BLACK, "fontSize": _FONT, "lineBreak": "\n", "lineHeight": _LINE}
    name = {"x": {"value": edge}, "y": y, "text": {"field": "name"}}
    figure = {"x": {"value": _PLOT + 14}, "y": y, "text": {"field": "figure"}}
    return [
        layer("text", name, only="!datum.is_title", dx={"expr": "datum.indent"}, **look),
        layer("text", name, only="datum.is_title", fontWeight="bold", **look),
        layer("text", figure, **look),
        guide("text", figure | {"y": {"value": -10}}, {"figure": header}, fontWeight="bold", **look),
    ]

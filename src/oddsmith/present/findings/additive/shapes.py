"""An additive model's s() terms: a line for each in the summary, and a chart for each in the report."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from oddsmith.base.arrays import Floats
from oddsmith.base.words import counted, listed, spelt
from oddsmith.inference.additive.points import Points
from oddsmith.inference.additive.shapes import Shape, shaped_terms
from oddsmith.inference.effects.inputs import columns_read
from oddsmith.model.additive.shapes import shapes_of
from oddsmith.model.fitted import FittedModel
from oddsmith.present.charts.effects.shapes import SPARSE_KEY, ShapeCharts
from oddsmith.present.families import odds_of
from oddsmith.present.findings.cautions import untested_terms
from oddsmith.present.findings.fit import whole_model_sentence
from oddsmith.present.numerals import decimals, difference, p_value, ratio, shortened
from oddsmith.present.ranking import ranked_effects
from oddsmith.present.sections import Grid, Section, SmallPlots
from oddsmith.present.wording import cut_to, linear_predictor_name, sentences

_MOST_LINES = 16
_MOST_CURVES = 24
_MOST_MAPS = 9
# A term with less importance than this has shrunk to nothing.
_LEAST_IMPORTANCE = 0.01
# A line of the summary passes over this share of the rows at each end, and over levels that are as rare.
_RARE = 0.025
# A turn counts if the curve then goes back by this share of its range.
_LEAST_TURN = 0.15


def plain_columns(model: FittedModel) -> list[str]:
    """The columns and groups that the terms outside s() read."""
    plain = [term for term in model.equations.encoding.terms if not term.axes]
    groups = [term.group.name for term in plain if term.group is not None]
    return list(dict.fromkeys([name for term in plain for name in columns_read(term.variables)] + groups))


def _ranked(model: FittedModel, names: list[str]) -> tuple[pl.DataFrame, str]:
    """The rows of `effects()` for those of these terms that do something, and a sentence on the others."""
    effects = ranked_effects(model).filter(pl.col("term").is_in(names))
    is_idle = pl.col("importance") < _LEAST_IMPORTANCE
    idle = [shortened(name, 40) for name in effects.filter(is_idle)["term"]]
    return effects.filter(~is_idle), f"Next to no effect: {listed(idle, most=8)}." if idle else ""


def brief_shapes_section(model: FittedModel, longest_name: int) -> Section:
    """A line for each of the most important s() terms."""
    terms = [term for term in model.equations.encoding.terms if term.axes]
    effects, idle = _ranked(model, [term.name for term in terms])
    leading = effects.head(_MOST_LINES).to_dicts()
    shapes = shapes_of(model, [row["term"] for row in leading]) if leading else []
    lines = [_line(model, shape, row, longest_name) for shape, row in zip(shapes, leading, strict=True)]
    noun = "Odds ratio" if model.link.is_logit else "Shift"
    header = ["Term", "Shape", noun, "edf", "Importance", "p-value"]
    scale = linear_predictor_name(model)
    meaning = (
        f"Each {noun.lower()} compares a term's two extremes, apart from rare values, and is for "
        f"{odds_of(model)}. "
        "edf is the effective degrees of freedom: about 1 for a line, and more for bends. Importance is the "
        f"standard deviation of a term's part of the {scale}."
    )
    searched = ""
    if any(shape.term.is_searched for shape in shapes):
        searched = "A term that was searched for has no p-value."
    weaker = len(effects) - len(leading)
    way = spelt("call shapes() or chart.shapes()", "add --show shapes or --report FILE.html")
    contents = [
        Grid(header, lines, "<<>>>>", elastic=1) if lines else None,
        sentences(meaning, searched) if lines else "",
        sentences(idle, f"Not shown: {counted(weaker, 'weaker term')}." if weaker else ""),
        untested_terms(model),
        f"To see the curves, {way}.",
        whole_model_sentence(model, "AICc"),
    ]
    return Section("Curves, most important first", contents)


def _line(model: FittedModel, shape: Shape, row: Mapping[str, Any], longest_name: int) -> list[str]:
    words = "pair"
    size = ""
    if shape.term.has_repeats:
        words = counted(shape.term.width, "repeated value")
    elif len(shape.axes) == 1:
        words, change = _extremes(shape)
        size = ratio(math.exp(min(change, 700))) if model.link.is_logit else difference(change)
    chance = "" if row["p_value"] is None else p_value(row["p_value"])
    figures = [size, decimals(row["edf"], 1), decimals(row["importance"], 2), chance]
    return [shortened(row["term"], longest_name), words, *figures]


def _extremes(shape: Shape) -> tuple[str, float]:
    """The shape in words, with its two extremes, and the change from one to the other."""
    (axis,) = shape.axes
    usual = _usual_points(axis)
    equation = int(np.ptp(shape.effect[:, usual], axis=1).argmax())
    effect = shape.effect[equation]
    label = f"{shortened(shape.labels[equation], 14)}: " if shape.labels else ""
    low = usual[effect[usual].argmin()]
    high = usual[effect[usual].argmax()]
    texts = [shortened(text, 20) for text in axis.texts]
    gaps = np.flatnonzero(np.isnan(axis.numbers))
    if axis.is_numeric and len(gaps):
        # Where a gap says more than the values do, that is the shape.
        from_gap = axis.shares[-1] * effect[-1] ** 2
        if from_gap > axis.shares[:-1] @ (effect[:-1] - effect[usual].mean()) ** 2 * 4:
            middle = usual[len(usual) // 2]
            return f"{label}missing vs {texts[middle]}", float(effect[-1] - effect[middle])
    if not axis.is_numeric or axis.is_cycle:
        return f"{label}{texts[high]} vs {texts[low]}", float(effect[high] - effect[low])
    start, end = sorted([low, high])
    words = f"{label}{_course(effect[usual])}: {texts[start]} to {texts[end]}"
    return words, float(effect[end] - effect[start])


def _usual_points(axis: Points) -> list[int]:
    if axis.is_numeric:
        shares = axis.shares[np.isfinite(axis.numbers)]
        first, last = (np.cumsum(shares) / shares.sum()).searchsorted([_RARE, 1 - _RARE])
        return list(range(first, last + 1) if first < last else range(len(shares)))
    common = np.flatnonzero(axis.shares >= min(_RARE, axis.shares.mean())).tolist()
    return common if len(common) > 1 else list(range(len(axis.shares)))


def _course(effect: Floats) -> str:
    """Whether a curve rises, falls, peaks, dips or waves."""
    least = _LEAST_TURN * np.ptp(effect)
    moves = ""
    low = high = effect[0]
    for value in effect:
        low = min(low, value)
        high = max(high, value)
        if value - low > least and not moves.endswith("+"):
            moves += "+"
            high = value
        elif high - value > least and not moves.endswith("-"):
            moves += "-"
            low = value
    return {"": "level", "+": "rises", "-": "falls", "+-": "peaks", "-+": "dips"}.get(moves, "waves")


def shape_sections(model: FittedModel) -> list[Section]:
    """The curves on one scale, and then the pairs' maps."""
    terms = shaped_terms(model.equations.encoding)
    scale = linear_predictor_name(model)
    sections = []
    effects, idle = _ranked(model, [term.name for term in terms if len(term.variables) == 1])
    if len(effects):
        caption = (
            f"What each term adds to the {scale}, against its average: above zero favours {odds_of(model)}. "
            "All are on one scale, with any 95% bands. Grey bars show where the training rows lie, and long, "
            "thin tails are left off."
        )
        plots = _small_plots(model, effects["term"].head(_MOST_CURVES).to_list(), 170)
        contents = [caption, cut_to(_MOST_CURVES, len(effects), "term"), idle]
        sections.append(Section("The curves", [*contents, plots], wide=True))
    effects, idle = _ranked(model, [term.name for term in terms if len(term.variables) == 2])
    if len(effects):
        caption = (
            f"What each pair adds to its two columns' own terms. Orange favours {odds_of(model)}, and blue "
            "speaks against. Numbers are spaced by their knots."
        )
        sparse = SPARSE_KEY if model.has_rows else "Some corners may hold few rows, or none."
        plots = _small_plots(model, effects["term"].head(_MOST_MAPS).to_list(), 230)
        contents = [caption, sparse, cut_to(_MOST_MAPS, len(effects), "pair"), idle]
        sections.append(Section("The pairs", [*contents, plots], wide=True))
    return sections


def _small_plots(model: FittedModel, names: list[str], height: int) -> SmallPlots:
    shapes = shapes_of(model, names)
    charts = ShapeCharts.of(model, shapes)
    plots = []
    for shape in shapes:
        definition = charts.draw(shape, with_titles=False)
        remark = definition["usermeta"]["remark"]
        plots.append((f"{shape.term.name}. {remark}" if remark else shape.term.name, definition))
    return SmallPlots(plots, (), height=height, has_legends=True)

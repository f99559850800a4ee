"""Charts of a model's terms. Of many, each shows the strongest."""

import math
from collections.abc import Mapping
from typing import Any

import polars as pl

from oddsmith.inference.odds import Step
from oddsmith.model.model import Model
from oddsmith.present.charts.rounding import round_step
from oddsmith.present.charts.style import (
    DOT,
    EVENT,
    FAINT,
    INK,
    MUTED,
    OTHER,
    PALE,
    SPACED,
    Spec,
    by_name,
    chart,
    guide,
    layer,
    names,
    number,
    tooltip,
)
from oddsmith.present.numerals import ratio
from oddsmith.present.ratios import reworded, round_steps, strongest

MOST_TERMS = 20
MOST_RATIOS = 30
_NAMED_PATHS = 7
_ROW = 23
_WIDEST_RATIO = 1e6


def ranked_effects(model: Model) -> pl.DataFrame:
    """`effects()`, strongest first, with the test's statistic or else the importance as `size`."""
    effects = model.effects()
    column = "statistic" if effects["statistic"].count() else "importance"
    return effects.with_columns(size=column).sort(
        "size", descending=True, nulls_last=True, maintain_order=True
    )


def importance(effects: pl.DataFrame, most: int = MOST_TERMS) -> Spec:
    tested = effects["statistic"].count() > 0
    table = effects.drop_nulls("size").head(most).select("term", "size", "df", "p_value")
    table = table.with_columns(clear=pl.col("p_value").fill_null(0) < 0.05)
    x = number("size", "Likelihood-ratio χ²" if tested else "Spread of its part of the logit")
    place = {"x": x, "y": names("term")}
    colour = {"condition": {"test": "datum.clear", "value": MUTED}, "value": PALE}
    details = tooltip(term=None, size=",.4~r", **({"df": ",", "p_value": ".2~g"} if tested else {}))
    text = {"field": "size", "type": "quantitative", "format": ",.1f" if tested else ",.2~r"}
    layers = [
        layer("bar", place | {"color": colour, "tooltip": details}, height=13, cornerRadiusEnd=2),
        layer("text", place | {"text": text}, align="left", dx=5),
    ]
    return chart(
        "The terms, most important first.", layers, {"terms": table}, height=_ROW * max(len(table), 1)
    )


def ranked_ratios(
    model: Model, steps: Mapping[str, Step] | Step | None = None, **options: Any
) -> pl.DataFrame:
    """`odds_ratios()`, by default for round steps, with the strongest term's first."""
    ratios = model.odds_ratios(round_steps(model) if steps is None else steps, **options)
    ranks = ranked_effects(model).select(variable="term", rank=pl.int_range(pl.len()))
    ranked = ratios.join(ranks.unique("variable", keep="first"), "variable", "left", maintain_order="left")
    labels = [pl.col("level").rle_id()] * ("level" in ratios.columns)  # Each label's ratios stay together.
    return ranked.sort(*labels, "rank", nulls_last=True, maintain_order=True).drop("rank")


def odds_ratios(model: Model, ratios: pl.DataFrame, most: int = MOST_RATIOS) -> Spec:
    """A forest plot of a table from `Model.odds_ratios`."""
    table = strongest(ratios.drop_nulls("odds_ratio"), most)
    low, high = _ratio_range(table)
    drawn = {"middle": "odds_ratio", "left": "lower", "right": "upper"}
    table = table.select(
        *drawn.values(),
        **{name: pl.col(column).clip(low, high) for name, column in drawn.items()},
        figure=pl.Series(map(ratio, table["odds_ratio"]), dtype=pl.String),
        change=pl.Series(map(_change, reworded(table, model)), dtype=pl.String),
    )
    axis = SPACED | {"values": _ratio_ticks(low, high), "format": ",~g"}
    x = number("middle", "Odds ratio", axis=axis, type="log", domain=[low, high], nice=False)
    description = "Odds ratios with their 95% intervals, on a logarithmic scale."
    return chart(description, _forest(x), {"ratios": table}, height=_ROW * max(len(table), 1))


def _forest(x: Spec) -> list[Spec]:
    """Each ratio is a dot on its interval, which ends in an arrow where it runs off the scale."""
    sides = [
        {"test": "datum.lower < 1 && datum.upper > 1", "value": FAINT},
        {"test": "datum.odds_ratio > 1", "value": EVENT},
    ]
    row = {"y": names("change", grid=True), "color": {"condition": sides, "value": OTHER}}
    details = tooltip(change=None, odds_ratio=",.3~g", lower=",.3~g", upper=",.3~g")
    figure = {"y": row["y"], "x": {"value": "width"}, "text": {"field": "figure"}}
    on_scale = "datum.middle == datum.odds_ratio || !isValid(datum.lower)"
    cut_off = {
        "left": "isValid(datum.lower) && datum.lower < datum.left",
        "right": "datum.upper > datum.right",
    }
    return [
        guide("rule", {"x": x}, {"middle": 1}, color=MUTED),
        layer(
            "rule", row | {"x": x | {"field": "left"}, "x2": {"field": "right"}}, size=2, strokeCap="round"
        ),
        *(
            layer("point", row | {"x": x | {"field": end}}, only=test, shape=f"triangle-{end}", **DOT)
            for end, test in cut_off.items()
        ),
        layer("circle", row | {"x": x, "tooltip": details}, only=on_scale, size=64, opacity=1),
        layer("text", figure, align="left", dx=8, color=INK),
    ]


def _ratio_range(table: pl.DataFrame) -> tuple[float, float]:
    """A vast interval runs off the edge, if need be with its ratio, so that it doesn't squeeze the others."""
    known = table.filter((pl.col("upper") / pl.col("lower")).fill_null(1) < _WIDEST_RATIO)

    def extent(*columns: str) -> tuple[float, float]:
        values = [1.0, *(value for name in columns for value in known[name].drop_nulls())]
        return max(min(values), 1 / _WIDEST_RATIO), min(max(values), _WIDEST_RATIO)

    (low, high), (lowest, highest) = extent("odds_ratio"), extent("odds_ratio", "lower", "upper")
    room = max(math.sqrt(high / low), 4) if len(table) < 10 else 3
    low, high = max(lowest, low / room), min(highest, high * room)
    margin = (high / low) ** 0.03 if high > low else 2
    return low / margin, high * margin


def _change(row: dict[str, str]) -> str:
    """ "Age per 5", "Home: rent vs owner", with any label before it and any setting after."""
    variable, contrast = row["variable"], row["contrast"]
    text = f"{row['term']} {contrast}" if contrast.startswith("per ") else f"{variable}: {contrast}"
    text += f" at {row['at']}" if row["at"] else ""
    return f"{row['level']} · {text}" if "level" in row else text


def _ratio_ticks(low: float, high: float) -> list[float]:
    span = math.log10(high / low)
    if span < 0.7:
        step = round_step((high - low) / 4)
        ticks = [round(1 + count * step, 9) for count in range(-10, 11)]
    else:
        powers = range(-6, 7, 1 if span < 6 else 3)
        ticks = [
            float(f"{digit}e{power}") for power in powers for digit in ((1, 2, 5) if span < 2.2 else (1,))
        ]
    return [tick for tick in ticks if low <= tick <= high]


def _strength(model: Model) -> tuple[Spec, Spec]:
    """The axis of strengths, from strong to weak, and a line at the one in use."""
    assert model.penalty is not None
    axis = SPACED | {"format": ",~g", "grid": False}
    x = number(
        "strength", "Penalty strength, strong to weak", axis=axis, type="log", reverse=True, nice=False
    )
    line = guide("rule", {"x": x}, {"strength": model.penalty.strength}, color=INK, strokeDash=[4, 3])
    return x, line | {"transform": [{"filter": "datum.strength > 0"}]}


def path(model: Model) -> Spec:
    """The terms that grow largest are named, and some more are drawn in grey."""
    table = model.path().filter(pl.col("strength") > 0)
    name = pl.concat_str("level", "term", separator=" · ") if "level" in table.columns else pl.col("term")
    table = table.select("strength", term=name, estimate=pl.col("standardized").fill_null(0))
    sizes = table.group_by("term").agg(pl.col("estimate").abs().max())
    largest = sizes.sort("estimate", "term", descending=[True, False])["term"].head(_NAMED_PATHS).to_list()
    named = pl.col("term").is_in(largest)
    x, line = _strength(model)
    y = number("estimate", "Estimate per standard deviation")
    place: Spec = {"x": x, "y": y, "tooltip": tooltip(term=None)}
    layers = [
        layer("line", place | {"detail": {"field": "term"}}, data="rest", color=PALE, strokeWidth=1),
        layer("line", place | by_name("term", largest)),
        line,
    ]
    description = "Each estimate as the penalty weakens. The dashed line is the strength in use."
    return chart(description, layers, {"named": table.filter(named), "rest": table.filter(~named)}, width=440)


def cross_validation(model: Model) -> Spec:
    trials = [(trial.strength, trial.held_out_loss) for trial in model.source.trials if trial.strength > 0]
    x, line = _strength(model)
    place = {"x": x, "y": number("loss", "Mean log loss on held-out folds", zero=False)}
    details = {"tooltip": tooltip(strength=".4~g", loss=".5~g")}
    layers = [layer("line", place, color=OTHER), layer("circle", place | details, color=OTHER, size=22), line]
    table = pl.DataFrame(trials, {"strength": pl.Float64, "loss": pl.Float64}, orient="row")
    return chart("The cross-validated loss at each strength.", layers, {"trials": table}, width=440)

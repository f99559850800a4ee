"""Charts of a model's terms. Of many, each shows the strongest."""

import polars as pl

from oddsmith.base.words import listed
from oddsmith.model.model import Model
from oddsmith.present.charts.rows import Row, Rows
from oddsmith.present.charts.style import (
    INK,
    MUTED,
    OTHER,
    PALE,
    SPACED,
    UNEVEN,
    Spec,
    by_name,
    chart,
    guide,
    layer,
    number,
    tooltip,
)
from oddsmith.present.numerals import shortened_apart
from oddsmith.present.wording import cut_to

MOST_TERMS = 20
_NAMED_PATHS = 7


def importance(effects: pl.DataFrame, most: int = MOST_TERMS) -> Spec:
    """Of a table from `ranked_effects`."""
    tested = effects["statistic"].count() > 0
    known = effects.drop_nulls("size")
    table = known.head(most).select("term", "size", "df", "p_value")
    rows = Rows.of(list(map(Row, table["term"])), least_height=23)
    table = table.with_columns(rows.middles, clear=pl.col("p_value").fill_null(0) < 0.05)
    title = "Likelihood-ratio χ²" if tested else "Spread of its part of the logit"
    place = {"x": number("size", title, axis=SPACED, nice=False), "y": rows.y}
    colour = {"condition": {"test": "datum.clear", "value": MUTED}, "value": PALE}
    details = tooltip(term=None, size=",.4~r", **({"df": ",", "p_value": ".2~g"} if tested else {}))
    text = {"field": "size", "type": "quantitative", "format": ",.1f" if tested else ",.2~r"}
    layers = [
        layer("rule", place | {"x2": {"datum": 0}, "color": colour, "tooltip": details}, size=13),
        layer(
            "text",
            {"x": {"value": "width"}, "y": rows.y, "text": text},
            align="left",
            dx=8,
            color=INK,
            fontSize=12,
        ),
        *rows.layers(),
    ]
    remark = cut_to(most, len(known), "term")
    if untested := effects.filter(pl.col("size").is_null())["term"].to_list():
        remark += f" The data can't test {listed(shortened_apart(untested, 60))}."
    description = "The terms, most important first."
    return chart(description, layers, {"terms": table}, height=rows.height, remark=remark.strip())


def _strength(model: Model) -> tuple[Spec, Spec]:
    """The axis of strengths, from strong to weak, and a line at the one in use."""
    assert model.penalty is not None
    axis = UNEVEN | {"format": ",~g", "grid": False}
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
    remark = f"The {_NAMED_PATHS} largest are named." if len(sizes) > _NAMED_PATHS else ""
    description = "Each estimate as the penalty weakens. The dashed line is the strength in use."
    return chart(
        description,
        layers,
        {"named": table.filter(named), "rest": table.filter(~named)},
        width=440,
        remark=remark,
    )


def cross_validation(model: Model) -> Spec:
    trials = [(trial.strength, trial.held_out_loss) for trial in model.source.trials if trial.strength > 0]
    x, line = _strength(model)
    place = {"x": x, "y": number("loss", "Mean log loss on held-out folds", zero=False)}
    details = {"tooltip": tooltip(strength=".4~g", loss=".5~g")}
    layers = [layer("line", place, color=OTHER), layer("circle", place | details, color=OTHER, size=22), line]
    table = pl.DataFrame(trials, {"strength": pl.Float64, "loss": pl.Float64}, orient="row")
    return chart("The cross-validated loss at each strength.", layers, {"trials": table}, width=440)

"""Charts of a model's terms. Of many, each shows the strongest."""

import polars as pl

from oddsmith.base.words import listed
from oddsmith.model.fitted import FittedModel
from oddsmith.model.paths import path_to_fit
from oddsmith.present.charts.rows import RowLayout, RowName
from oddsmith.present.charts.style import SPACED, UNEVEN, by_name, chart, guide, layer, number, tooltip
from oddsmith.present.charts.wrapping import wrapped
from oddsmith.present.colours import INK, MUTED, OTHER, PALE, distinct_colours
from oddsmith.present.numerals import shortened_apart
from oddsmith.present.sections import Spec
from oddsmith.present.term_tests import term_test_of
from oddsmith.present.wording import cut_to, linear_predictor_name, sentences

MOST_TERMS = 20
_DRAWN_PATHS = 20
_NAMED_PATHS = 7


def importance(model: FittedModel, effects: pl.DataFrame, most: int = MOST_TERMS) -> Spec:
    """A bar for each of the first terms of `ranked_effects`. It is pale if its test could be chance."""
    known = effects.drop_nulls("size")
    table = known.head(most).select("term", "size", "df", "p_value")
    rows = RowLayout.of(list(map(RowName, table["term"])), least_height=23)
    table = table.with_columns(rows.middles, clear=pl.col("p_value").fill_null(0) < 0.05)
    test = term_test_of(model)
    if test is not None and effects["statistic"].count() and "edf" not in effects.columns:
        title = test.title
        details = tooltip(term=None, size=",.4~r", df=",", p_value=".2~g")
        form = ",.1f"
    else:
        title = f"Spread of its part of the {linear_predictor_name(model)}"
        details = tooltip(term=None, size=",.4~r")
        form = ",.2~r"
    bar = {
        "x": number("size", wrapped(title, 215), axis=SPACED, nice=False),
        "x2": {"datum": 0},
        "y": rows.y,
        "color": {"condition": {"test": "datum.clear", "value": MUTED}, "value": PALE},
        "tooltip": details,
    }
    text = {"field": "size", "type": "quantitative", "format": form}
    figure = {"x": {"value": "width"}, "y": rows.y, "text": text}
    layers = [
        layer("rule", bar, size=13),
        layer("text", figure, align="left", dx=8, color=INK, fontSize=12),
        *rows.layers(),
    ]
    remarks = [cut_to(most, len(known), "term")]
    if untested := effects.filter(pl.col("size").is_null())["term"].to_list():
        remarks.append(f"The data can't test {listed(shortened_apart(untested, 60))}.")
    description = "The terms, most important first."
    return chart(description, layers, {"terms": table}, height=rows.height, remark=sentences(*remarks))


def _strength_axis() -> Spec:
    axis = UNEVEN | {"format": ",~g", "grid": False}
    title = "Penalty strength, strong to weak"
    return number("strength", title, axis=axis, type="log", reverse=True, nice=False)


def _strength_in_use(model: FittedModel) -> Spec:
    """A dashed line, unless the strength is zero, which a logarithmic axis has no place for."""
    assert model.penalty is not None
    row = {"strength": model.penalty.strength}
    line = guide("rule", {"x": _strength_axis()}, row, color=INK, strokeDash=[4, 3])
    return line | {"transform": [{"filter": "datum.strength > 0"}]}


def path(model: FittedModel) -> Spec:
    """The estimates as the penalty weakens. Those that grow largest are named, and some more are grey."""
    table = path_to_fit(model.training("A penalty's path")).table(_DRAWN_PATHS).filter(pl.col("strength") > 0)
    if "level" in table.columns:
        table = table.with_columns(term=pl.concat_str("level", "term", separator=" · "))
    table = table.select("strength", "term", estimate=pl.col("standardized").fill_null(0))
    sizes = table.group_by("term").agg(pl.col("estimate").abs().max())
    largest = sizes.sort("estimate", "term", descending=[True, False])["term"].head(_NAMED_PATHS).to_list()
    is_named = pl.col("term").is_in(largest)
    y = number("estimate", "Estimate per standard deviation")
    place: Spec = {"x": _strength_axis(), "y": y, "tooltip": tooltip(term=None)}
    layers = [
        layer("line", place | {"detail": {"field": "term"}}, data="rest", color=PALE, strokeWidth=1),
        layer("line", place | by_name("term", largest, distinct_colours(len(largest)))),
        _strength_in_use(model),
    ]
    remark = f"The {_NAMED_PATHS} largest are named." if len(sizes) > _NAMED_PATHS else ""
    description = "Each estimate as the penalty weakens. The dashed line is the strength in use."
    tables = {"named": table.filter(is_named), "rest": table.filter(~is_named)}
    return chart(description, layers, tables, width=440, remark=remark)


def cross_validation(model: FittedModel) -> Spec:
    """The held-out loss at each strength that was tried."""
    trials = [(trial.strength, trial.held_out_loss) for trial in model.results.trials if trial.strength > 0]
    place = {"x": _strength_axis(), "y": number("loss", "Mean log loss on held-out folds", zero=False)}
    details = {"tooltip": tooltip(strength=".4~g", loss=".5~g")}
    layers = [
        layer("line", place, color=OTHER),
        layer("circle", place | details, color=OTHER, size=22),
        _strength_in_use(model),
    ]
    table = pl.DataFrame(trials, {"strength": pl.Float64, "loss": pl.Float64}, orient="row")
    return chart("The cross-validated loss at each strength.", layers, {"trials": table}, width=440)

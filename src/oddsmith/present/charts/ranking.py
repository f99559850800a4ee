"""Which terms, columns and rows of a table matter most, for when there is no room for all."""

import math

import numpy as np
import polars as pl

from oddsmith.inference.inputs import columns_read
from oddsmith.model.model import Model


def ranked_effects(model: Model) -> pl.DataFrame:
    """`effects()`, strongest first, with the test's statistic or else the importance as `size`."""
    effects = model.effects()
    column = "statistic" if effects["statistic"].count() else "importance"
    return effects.with_columns(size=column).sort(
        "size", descending=True, nulls_last=True, maintain_order=True
    )


def _term_strengths(model: Model) -> dict[str, float]:
    """The root of the test's statistic, or else the importance. Each grows in step with a term's slopes."""
    strength = pl.coalesce(pl.col("statistic").sqrt(), "importance", 0.0).fill_nan(0)
    terms, strengths = model.effects().select("term", strength).get_columns()
    return dict(zip(terms.to_list(), strengths.to_list(), strict=True))


def column_strengths(model: Model) -> dict[str, float]:
    """Each of the user's columns is as strong as the strongest term that reads it."""
    encoding = model.equations.encoding
    reads = {variable.name: columns_read([variable]) for variable in encoding.variables}
    of_terms = _term_strengths(model)
    strengths: dict[str, float] = {}
    for effect in encoding.effects:
        for variable in effect.variables:
            for column in reads.get(variable) or [variable]:
                strengths[column] = max(strengths.get(column, 0.0), of_terms[effect.name])
    return strengths


def by_importance(model: Model, ratios: pl.DataFrame) -> pl.DataFrame:
    """A table of odds ratios with the strongest column's first, and with that column's `strength`."""
    strength = pl.col("variable").replace_strict(
        column_strengths(model), default=0.0, return_dtype=pl.Float64
    )
    return ratios.with_columns(strength=strength).sort("strength", descending=True, maintain_order=True)


def strongest_ratios(ratios: pl.DataFrame, most: int) -> pl.DataFrame:
    """Of a table from `by_importance`."""
    return _apportioned(ratios, ratios["variable"], ratios["strength"], pl.col("odds_ratio").log(), most)


def strongest_coefficients(model: Model, coefficients: pl.DataFrame, most: int) -> pl.DataFrame:
    """The intercepts are always among them."""
    if len(coefficients) <= most:
        return coefficients
    encoding = model.equations.encoding
    widths = [effect.columns.stop - effect.columns.start for effect in encoding.effects]
    terms = pl.Series([effect.name for effect in encoding.effects]).gather(
        np.arange(len(widths)).repeat(widths)
    )
    term_of = dict(zip(encoding.column_names[1:], terms.to_list(), strict=True))
    groups = coefficients["term"].replace_strict(term_of, default=None, return_dtype=pl.String)
    strengths = groups.replace_strict(_term_strengths(model), default=math.inf, return_dtype=pl.Float64)
    return _apportioned(coefficients, groups, strengths, pl.col("estimate"), most)


def _apportioned(
    table: pl.DataFrame, groups: pl.Series, strengths: pl.Series, estimate: pl.Expr, most: int
) -> pl.DataFrame:
    """Shares `most` rows among groups in proportion to their strengths, by D'Hondt's method.

    So a factor of many levels can't crowd out a strong number. Within a group, rows go by p-value and then
    by size. Those that are chosen keep their order.
    """
    if len(table) <= most:
        return table
    ranked = table.select("p_value", size=estimate.abs(), group=groups, strength=strengths).with_row_index()
    ranked = ranked.sort("p_value", "size", descending=[False, True], nulls_last=True, maintain_order=True)
    claim = pl.col("strength") / pl.int_range(1, pl.len() + 1).over("group")
    chosen = ranked.sort(claim, descending=True, maintain_order=True).head(most)
    return table[chosen["index"].sort()]

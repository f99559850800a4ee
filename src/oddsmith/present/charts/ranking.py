"""Which terms, columns and rows of a table matter most, for when there is no room for all."""

import math

import numpy as np
import polars as pl

from oddsmith.inference.effects.inputs import columns_read
from oddsmith.model.model import Model


def ranked_effects(model: Model) -> pl.DataFrame:
    """`effects()`, strongest first, with the test's statistic or else the importance as `size`."""
    effects = model.effects()
    column = "statistic" if effects["statistic"].count() else "importance"
    return effects.with_columns(size=column).sort(
        "size", descending=True, nulls_last=True, maintain_order=True
    )


def _term_strengths(model: Model) -> pl.DataFrame:
    """The root of the test's statistic, or else the importance. Each grows in step with a term's slopes."""
    strength = pl.coalesce(pl.col("statistic").sqrt(), "importance", 0.0).fill_nan(0)
    return model.effects().select("term", strength=strength)


def _column_strengths(model: Model) -> pl.DataFrame:
    """Each of the user's columns, as `variable`, is as strong as the strongest term that reads it."""
    terms = model.equations.encoding.terms
    pairs = [(term.name, column) for term in terms for column in columns_read(term.variables)]
    reads = pl.DataFrame(pairs, {"term": pl.String, "variable": pl.String}, orient="row")
    # A group, or a matrix's column, is a term of its own.
    strengths = _term_strengths(model).join(reads, "term", "left")
    return strengths.group_by(variable=pl.coalesce("variable", "term")).agg(pl.col("strength").max())


def column_strengths(model: Model) -> dict[str, float]:
    return dict(_column_strengths(model).iter_rows())


def by_importance(model: Model, ratios: pl.DataFrame) -> pl.DataFrame:
    """A table of odds ratios with the strongest column's first, and with that column's `strength`."""
    ranked = ratios.join(_column_strengths(model), "variable", "left", maintain_order="left")
    return ranked.with_columns(pl.col("strength").fill_null(0)).sort(
        "strength", descending=True, maintain_order=True
    )


def strongest_ratios(ratios: pl.DataFrame, most: int) -> pl.DataFrame:
    """Of a table from `by_importance`."""
    return _apportioned(ratios, ratios["variable"], ratios["strength"], pl.col("odds_ratio").log(), most)


def strongest_coefficients(model: Model, coefficients: pl.DataFrame, most: int) -> pl.DataFrame:
    """The intercepts are always among them."""
    if len(coefficients) <= most:
        return coefficients
    encoding = model.equations.encoding
    widths = [effect.columns.stop - effect.columns.start for effect in encoding.effects]
    columns = _term_strengths(model)[np.arange(len(widths)).repeat(widths)].select(
        "strength", group="term", term=pl.Series(encoding.column_names[1:], dtype=pl.String)
    )
    found = coefficients.select("term").join(columns.unique("term"), "term", "left", maintain_order="left")
    strengths = found["strength"].fill_null(math.inf)
    return _apportioned(coefficients, found["group"], strengths, pl.col("estimate"), most)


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
    strongest = ranked.filter(pl.col("group").is_first_distinct()).top_k(most, by="strength")
    if len(strongest) == most:
        ranked = ranked.filter(pl.col("strength") >= strongest["strength"].min())  # No other can win a row.
    ranked = ranked.sort("p_value", "size", descending=[False, True], nulls_last=True, maintain_order=True)
    claim = pl.col("strength") / pl.int_range(1, pl.len() + 1).over("group")
    chosen = ranked.sort(claim, descending=True, maintain_order=True).head(most)
    return table[chosen["index"].sort()]

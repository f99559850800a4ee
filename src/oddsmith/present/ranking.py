"""Which terms, columns and rows of a table matter most, for when there is no room for all."""

import math

import numpy as np
import polars as pl

from oddsmith.inference.effects.inputs import columns_read
from oddsmith.model.fitted import FittedModel


def ranked_effects(model: FittedModel) -> pl.DataFrame:
    """`effects()`, strongest first, with the test's statistic as `size` or, after a penalty, importance."""
    effects = model.effects()
    column = "statistic" if effects["statistic"].count() and "edf" not in effects.columns else "importance"
    sized = effects.with_columns(size=column)
    return sized.sort("size", descending=True, nulls_last=True, maintain_order=True)


def _term_strength_table(model: FittedModel) -> pl.DataFrame:
    """The root of the test's statistic, or else the importance. Each grows in step with a term's slopes."""
    strength = pl.coalesce(pl.col("statistic").sqrt(), "importance", 0.0).fill_nan(0)
    if model.equations.encoding.is_additive:
        strength = pl.col("importance")
    return model.effects().select("term", strength=strength)


def column_strength_table(model: FittedModel) -> pl.DataFrame:
    """Each of the user's columns, as `variable`, with the `strength` of the strongest term that reads it."""
    terms = model.equations.encoding.terms
    pairs = [(term.name, column) for term in terms for column in columns_read(term.variables)]
    reads = pl.DataFrame(pairs, {"term": pl.String, "variable": pl.String}, orient="row")
    strengths = _term_strength_table(model).join(reads, "term", "left")
    # A group, or a matrix's column, is a term of its own.
    return strengths.group_by(variable=pl.coalesce("variable", "term")).agg(pl.col("strength").max())


def column_strengths(model: FittedModel) -> dict[str, float]:
    """The same strengths, by the column's name."""
    return dict(column_strength_table(model).iter_rows())


def strongest_coefficients(model: FittedModel, coefficients: pl.DataFrame, most: int) -> pl.DataFrame:
    """Up to `most` rows of the table, shared among the terms. The intercepts are always among them."""
    if len(coefficients) <= most:
        return coefficients
    encoding = model.equations.encoding
    widths = [effect.columns.stop - effect.columns.start for effect in encoding.effects]
    term_of_column = np.arange(len(widths)).repeat(widths)
    columns = _term_strength_table(model)[term_of_column].select(
        "strength", group="term", term=pl.Series(encoding.column_names[1:], dtype=pl.String)
    )
    found = coefficients.select("term").join(columns.unique("term"), "term", "left", maintain_order="left")
    strengths = found["strength"].fill_null(math.inf)
    return apportioned(coefficients, found["group"], strengths, pl.col("estimate").abs(), most)


def apportioned(
    table: pl.DataFrame, groups: pl.Series, strengths: pl.Series, magnitude: pl.Expr, most: int
) -> pl.DataFrame:
    """Share `most` rows among groups in proportion to their strengths, by D'Hondt's method.

    So a factor of many levels can't crowd out a strong number. Within a group, rows go by p-value and then
    by magnitude. Those that are chosen keep their order.
    """
    if len(table) <= most:
        return table
    ranked = table.select("p_value", size=magnitude, group=groups, strength=strengths).with_row_index()
    strongest = ranked.filter(pl.col("group").is_first_distinct()).top_k(most, by="strength")
    if len(strongest) == most:
        ranked = ranked.filter(pl.col("strength") >= strongest["strength"].min())  # No other can win a row.
    ranked = ranked.sort("p_value", "size", descending=[False, True], nulls_last=True, maintain_order=True)
    claim = pl.col("strength") / pl.int_range(1, pl.len() + 1).over("group")
    chosen = ranked.sort(claim, descending=True, maintain_order=True).head(most)
    return table[chosen["index"].sort()]

"""What the equations say about given rows: limits for their log-odds, and each term's contribution."""

import numpy as np
import polars as pl

from oddsmith.base.arrays import Floats, Integers
from oddsmith.base.errors import LimitError
from oddsmith.base.tables import frame
from oddsmith.base.threads import in_threads, own_threads
from oddsmith.columns.matrices import is_sparse
from oddsmith.estimators.covariance import critical_values
from oddsmith.family.family import Family
from oddsmith.formula.values import Rows, Values, split_into_blocks
from oddsmith.inference.effects.average_row import AverageRow
from oddsmith.inference.equations import Equations
from oddsmith.inference.influence import linear_predictor_covariances
from oddsmith.inference.random_effects import RandomEffects
from oddsmith.matrix.block import MatrixBlock
from oddsmith.matrix.design import DesignMatrix

MOST_CONTRIBUTIONS = 50_000_000
# The most covariances of linear predictors in one block.
_BLOCK_CELLS = 2**22


@own_threads()
def log_odds_limits(equations: Equations, values: Values, linear_predictors: Floats, level: float) -> Floats:
    """(2, reported labels, rows): Wald's lower and upper limits for a label's log-odds against the rest."""
    family = equations.family
    covariance = equations.covariance
    assert covariance is not None
    usual_critical = covariance.critical_value(level)
    result = np.full((2, len(family.reported_labels), values.count), np.nan)
    usable = np.flatnonzero(~np.isnan(linear_predictors[0]))
    if not len(usable):
        return result
    design = DesignMatrix.of(equations.encoding, values, usable)
    design.centres[:] = equations.centres

    def fill(rows: Rows) -> None:
        with np.errstate(all="ignore"):
            matrix = design.loader(values, rows)()
            covariances = linear_predictor_covariances(matrix, family.layout, covariance.matrix)
            for place, label in enumerate(family.reported_labels):
                critical: Floats | float = usual_critical
                if not covariance.has_one_df:
                    contrasts = _label_contrasts(family, label, linear_predictors[:, rows], matrix)
                    critical = critical_values(level, covariance.df_of(contrasts))
                limits = _label_limits(family, label, linear_predictors[:, rows], covariances, critical)
                result[:, place, rows] = limits

    length = min(design.block_rows, max(_BLOCK_CELLS // len(family.layout) ** 2, 1))
    list(in_threads(fill, [rows for _, rows in split_into_blocks(usable, values.count, length)]))
    return result


def _label_contrasts(family: Family, label: int, linear_predictors: Floats, matrix: MatrixBlock) -> Floats:
    """(rows, parameters): the contrast whose standard error sets each row's limits for one label."""
    contrast, *others = family.contrasts(label)
    slopes = family.log_odds_gradients(linear_predictors, label) if others else contrast[:, None]
    columns = matrix.columns(np.arange(family.layout.shape[1]))
    result = np.zeros((family.size, matrix.row_count))
    for parameters, slope in zip(family.layout, slopes, strict=True):
        result[parameters] += slope * columns
    return result.T


def _label_limits(
    family: Family, label: int, linear_predictors: Floats, covariances: Floats, critical: Floats | float
) -> Floats:
    """(2, rows): the limits for one label, given the covariances of each row's linear predictors.

    An event, or an end label of an ordinal model, follows one equation. It gets that equation's limits,
    through the link. Any other label's are by the delta method.
    """
    contrast, *others = family.contrasts(label)
    if not others:
        margins = critical * np.sqrt(np.einsum("e,efr,f->r", contrast, covariances, contrast))
        # Moving every equation alike keeps an ordinal model's cuts in order.
        shifts = contrast.sum() * margins
        return np.array([family.log_odds(linear_predictors + side * shifts, label) for side in (-1, 1)])

    log_odds = family.log_odds(linear_predictors, label)
    gradients = family.log_odds_gradients(linear_predictors, label)
    margins = critical * np.sqrt(np.einsum("er,efr,fr->r", gradients, covariances, gradients))
    # Far into a steep tail the margin has no digits left, and then the limits say nothing.
    lower = np.where(np.isfinite(margins), log_odds - margins, -np.inf)
    upper = np.where(np.isfinite(margins), log_odds + margins, np.inf)
    return np.array([lower, upper])


def contribution_table(
    equations: Equations,
    values: Values,
    linear_predictors: Floats,
    row_numbers: Integers,
    average: AverageRow | None,
) -> pl.DataFrame:
    """Each term's part of the linear predictor, for each row and equation.

    Given the `average` row, each part counts from its training mean, and the intercept holds those means.
    """
    encoding = equations.encoding
    size = linear_predictors.size * encoding.width
    if size > MOST_CONTRIBUTIONS:
        raise LimitError(
            f"These rows have {size:,} products of a column and a coefficient, and the limit is "
            f"{MOST_CONTRIBUTIONS:,}. Give fewer rows at a time."
        )
    terms = ["Intercept", *(effect.name for effect in encoding.effects)]
    starts = [0, *(effect.columns.start for effect in encoding.effects)]
    with np.errstate(invalid="ignore", over="ignore"):
        products = design_rows(equations, values)[:, None] * equations.coefficients
        parts = np.add.reduceat(products, starts, axis=2)
    if values.offset is not None:
        parts = np.dstack([parts, np.broadcast_to(values.offset[:, None], parts.shape[:2])])
        terms.append("offset")
    if average is not None:
        means = average.effects(equations)
        if values.offset is not None:
            means = np.column_stack([means, np.full(len(means), average.offset)])
        parts[..., 1:] -= means
        parts[..., 0] += means.sum(axis=1)
    if equations.random is not None:
        parts = np.dstack([parts, _group_parts(equations.random, values, linear_predictors, parts)])
        terms += [*(each.term.name for each in equations.random.terms), "average over new groups"]
    parts[np.isnan(linear_predictors[0])] = np.nan
    # A conditional model's intercept is left out of its fit. Any other has one to hold the means.
    if not equations.kept[0] and (average is None or encoding.strata):
        parts = parts[..., 1:]
        terms = terms[1:]

    rows, equation_places, term_places = np.indices(parts.shape).reshape(3, -1)
    levels = {}
    if len(equations.names) > 1:
        levels["level"] = pl.Series(equations.names).gather(equation_places)
    return frame(
        {
            "row": row_numbers[rows],
            **levels,
            "term": pl.Series(terms).gather(term_places),
            "contribution": parts.ravel(),
        }
    )


@np.errstate(invalid="ignore", over="ignore")
def _group_parts(random: RandomEffects, values: Values, linear_predictors: Floats, fixed: Floats) -> Floats:
    """(rows, equations, terms + 1): each known group's part, and what averaging over new groups adds."""
    shifts = [each.shifts(values)[:, None] for each in random.terms]
    has_new = random.has_new_group(values)
    rest = linear_predictors.T - fixed.sum(axis=2) - np.sum(shifts, axis=0)
    return np.dstack(np.broadcast_arrays(*shifts, np.where(has_new[:, None], rest, 0.0)))


def design_rows(equations: Equations, values: Values) -> Floats:
    """A few rows of the design matrix in full, about the equations' centres."""
    encoding = equations.encoding
    result = np.zeros((values.count, encoding.width))
    for slot in encoding.slots(values):
        columns, numbers = slot.entries()
        result[np.arange(values.count), columns] += numbers
    for group, members in encoding.groups:
        matrix = values.columns[group.name]
        result[:, members] = matrix.toarray() if is_sparse(matrix) else matrix
    result[:, 0] = 1
    return result - equations.centres

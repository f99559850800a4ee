"""Each term's part of the linear predictor over its values, counted from its mean in the training rows."""

from collections.abc import Sequence
from functools import reduce

import numpy as np
import polars as pl
from msgspec import Struct

from oddsmith.base.arrays import Flags, Floats
from oddsmith.base.tables import frame
from oddsmith.formula.encoding import Encoding, Term
from oddsmith.inference.additive.overlap import Reading
from oddsmith.inference.additive.points import Points, points_of
from oddsmith.inference.effects.average_row import TermMeans
from oddsmith.inference.equations import Equations
from oddsmith.inference.wald import Contrasts, wald_estimates


class Shape(Struct, frozen=True):
    """A term at the points of its one or two `axes`, of which the first varies fastest.

    `effect`, `lower` and `upper` are (equations, points). If there are several equations, `labels` name them.
    """

    term: Term
    axes: list[Points]
    labels: list[str]
    effect: Floats
    lower: Floats
    upper: Floats

    def table(self) -> pl.DataFrame:
        """Its rows of `model.shapes()`."""
        first, *others = self.axes
        second = others[0] if others else None
        equations, count = self.effect.shape
        others_places, places = np.divmod(np.tile(np.arange(count), equations), len(first.texts))
        nothing = np.full(len(places), np.nan)
        levels = (
            {"level": pl.Series(self.labels).gather(np.arange(equations).repeat(count))}
            if self.labels
            else {}
        )
        second_texts = [None] if second is None else second.texts
        return frame(
            {
                **levels,
                "term": pl.Series([self.term.name] * len(places)),
                "value": pl.Series(first.texts).gather(places),
                "effect": self.effect.ravel(),
                "lower": self.lower.ravel(),
                "upper": self.upper.ravel(),
                "number": first.numbers[places],
                "share": first.shares[places] if second is None else nothing,
                "second_value": pl.Series(second_texts, dtype=pl.String).gather(others_places),
                "second_number": nothing if second is None else second.numbers[others_places],
            }
        )


def shaped_terms(encoding: Encoding) -> list[Term]:
    """The terms that can be read alone: not a group, a plain interaction, or a part of one."""
    crossed = [term for term in encoding.terms if len(term.variables) > 1 and not term.axes]
    interacting = {variable.name for term in crossed for variable in term.variables}
    return [
        term
        for term in encoding.terms
        if term.axes or (term.group is None and term.variables[0].name not in interacting)
    ]


def shape_of(
    equations: Equations,
    term: Term,
    means: TermMeans,
    reading: Reading | None,
    level: float,
    unbounded: Flags,
) -> Shape:
    """The band is Wald's at each point. It is missing where it would rest on an `unbounded` parameter.

    A pair's cells aren't kept one by one, so its band takes their means as products of the margins'.
    """
    axes = points_of(term, means)
    columns = reduce(np.kron, [axis.columns for axis in axes[::-1]])
    centres = reduce(np.kron, map(np.array, means.margins[::-1]))
    weights = columns - centres
    own_columns = np.arange(term.columns.start, term.columns.stop)
    if reading is not None:
        weights = weights @ reading.matrix
        own_columns = reading.columns
    family = equations.family
    covariance = equations.covariance
    is_known = np.ones(len(weights), dtype=bool)
    if equations.dependencies and not term.axes:
        is_known = equations.estimable(np.broadcast_to(own_columns, weights.shape), weights)

    found = []
    for equation, places in enumerate(family.slope_layout[:, own_columns]):
        slopes = equations.parameters[places]
        effect = weights @ slopes
        if means.products:
            effect += centres @ slopes - means.products[equation]
        contrasts = Contrasts(np.broadcast_to(places, weights.shape), weights)
        errors = np.full(len(weights), np.nan)
        if covariance is not None:
            variances = np.vecdot(weights @ covariance.matrix[np.ix_(places, places)], weights)
            errors = np.sqrt(np.where(variances > 0, variances, np.nan))
        estimates = wald_estimates(
            np.where(is_known, effect, np.nan), errors, contrasts.df(covariance), level
        )
        estimates = estimates.withheld(contrasts.involve(unbounded))
        found.append((estimates.estimate, estimates.lower, estimates.upper))
    effects, lower, upper = np.array(found).swapaxes(0, 1)
    return Shape(term, axes, family.slope_names(equations.label_names), effects, lower, upper)


def shape_table(shapes: Sequence[Shape]) -> pl.DataFrame:
    """One shape under another."""
    return pl.concat(shape.table() for shape in shapes)

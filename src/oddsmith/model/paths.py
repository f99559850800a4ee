"""Penalised estimates over a range of strengths."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from oddsmith.base.arguments import share, whole_number
from oddsmith.base.arrays import Floats, Integers
from oddsmith.base.errors import LimitError
from oddsmith.base.progress import announce
from oddsmith.base.tables import frame
from oddsmith.base.threads import own_threads
from oddsmith.columns.levels import value_name
from oddsmith.estimators.abilities import Ability
from oddsmith.family.family import Family
from oddsmith.model.training import Training
from oddsmith.notes.note import Note
from oddsmith.prepare.prepared import Prepared
from oddsmith.solve.penalised.penalties import ElasticNet
from oddsmith.solve.penalised.problem import PenalisedProblem

MOST_STRENGTHS = 10_000
MOST_ESTIMATES = 500_000_000


@dataclass(frozen=True, eq=False, repr=False)
class PenaltyPath:
    """One fit for each of the `strengths`, strongest first, in the columns' units and as `fit` reports them.

    Binary: `intercepts` is (strengths,) and `estimates` is (strengths, terms).
    Ordinal: `intercepts` holds the cuts, as (strengths, cuts).
    Multinomial: both have a middle axis for the `levels`, each against the reference.
    """

    strengths: Floats
    intercepts: Floats
    estimates: Floats
    terms: list[str]
    levels: list[str]
    deviations: Floats
    notes: tuple[Note, ...]

    def __repr__(self) -> str:
        first, last = self.strengths[[0, -1]]
        return f"<PenaltyPath: {len(self.terms):,} terms, strengths from {first:.4g} to {last:.4g}>"

    def table(self, most: int | None = None) -> pl.DataFrame:
        """A row for each slope and strength. `standardized` is the estimate for one standard deviation.

        `most` keeps to that many slopes: those that are largest, standardized, anywhere on the path.
        """
        estimates = self.estimates.reshape(len(self.strengths), -1)
        deviations = np.tile(self.deviations, len(self.levels) or 1)
        sizes = np.abs(estimates).max(axis=0) * deviations
        shown: Integers = np.sort(np.argsort(-sizes, kind="stable")[:most])
        levels, terms = np.divmod(shown.repeat(len(self.strengths)), len(self.terms) or 1)
        columns: dict[str, Any] = {}
        if self.levels:
            columns["level"] = pl.Series(self.levels).gather(levels)
        columns["strength"] = np.tile(self.strengths, len(shown))
        columns["term"] = pl.Series(self.terms, dtype=pl.String).gather(terms)
        columns["estimate"] = estimates[:, shown].T.ravel()
        columns["standardized"] = (estimates[:, shown] * deviations[shown]).T.ravel()
        return frame(columns)


def path_shares(penalty: ElasticNet, count: int, smallest: float | None) -> Floats:
    """Each strength of `od.path` as a share of the first, evenly spaced on a log scale."""
    if smallest is None:
        smallest = 0.01 if penalty.mix else 1e-5
    last = share(smallest, "smallest", 0.01)
    return np.geomspace(1, last, whole_number(count, "count", 1, MOST_STRENGTHS))


def trace_path(rows: Prepared, family: Family, penalty: ElasticNet, shares: Floats) -> PenaltyPath:
    """The fits at these shares of the strength that leaves next to nothing."""
    size = len(shares) * family.layout.size
    if size > MOST_ESTIMATES:
        raise LimitError(
            f"The path has {size:,} estimates, and the limit is {MOST_ESTIMATES:,}. Lower count."
        )
    announce("Tracing the penalty's path")
    with own_threads():
        penalised = PenalisedProblem.of(rows.engine, family, penalty)
        strengths = penalised.strongest * shares
        return _path_of(rows, penalised, strengths, penalised.path(strengths, penalised.tolerances.path))


def path_to_fit(training: Training) -> PenaltyPath:
    """From a strength that leaves next to nothing, down to the fit's own. It is precise enough to draw."""
    fit = training.estimate()
    fit.abilities.require(Ability.PENALTY_PATH, "A path")
    assert fit.penalty is not None
    assert fit.penalty.strength is not None
    announce("Tracing the penalty's path")
    with own_threads():
        penalised = PenalisedProblem.of(fit.problem.engine, fit.problem.family, fit.penalty)
        first = max(penalised.strongest, 2 * fit.penalty.strength)
        strengths = np.geomspace(first, fit.penalty.strength, penalised.tolerances.drawn_strengths)
        points = [*penalised.path(strengths[:-1], penalised.tolerances.drawing), fit.parameters]
        return _path_of(training.rows, penalised, strengths, points)


def _path_of(
    rows: Prepared, penalised: PenalisedProblem, strengths: Floats, points: Iterable[Floats]
) -> PenaltyPath:
    """Take the fits to uncentred columns, and to the shapes and signs in which they are reported."""
    family = penalised.problem.family
    coefficients = np.array([point[family.layout] for point in points])
    if family.is_overparameterised:
        coefficients = coefficients[:, 1:] - coefficients[:, :1]
    intercepts = coefficients[..., 0] - coefficients @ penalised.problem.engine.design.centres
    intercepts *= family.intercept_sign
    slopes = coefficients[..., 1:]
    levels = family.slope_names([value_name(label) for label in rows.labels])
    return PenaltyPath(
        strengths=strengths,
        intercepts=intercepts[:, 0] if len(family.layout) == 1 else intercepts,
        estimates=slopes if levels else slopes[:, 0],
        terms=rows.encoding.column_names[1:],
        levels=levels,
        deviations=penalised.deviations[1:],
        notes=rows.notes,
    )

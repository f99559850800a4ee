"""Penalised estimates over a range of strengths."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import polars as pl

from oddsmith.base.arrays import Floats, Integers
from oddsmith.base.errors import FitError
from oddsmith.base.progress import announce
from oddsmith.base.tables import frame
from oddsmith.base.threads import own_threads
from oddsmith.base.words import option
from oddsmith.columns.levels import value_name
from oddsmith.model.training import Training
from oddsmith.notes.note import Note
from oddsmith.prepare.rows import FittedRows
from oddsmith.solve.penalised.path import Shrinkage

# A drawing needs few strengths and few digits; fewer still of the first where fits are dear.
_DRAWN_STRENGTHS, _DRAWN_STRENGTHS_IF_WIDE = 20, 10
_DRAWN_TOLERANCE = 1e-3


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

    @classmethod
    def of(
        cls, rows: FittedRows, shrinkage: Shrinkage, strengths: Floats, points: Iterable[Floats]
    ) -> "PenaltyPath":
        problem, levels = shrinkage.problem, []
        coefficients = np.array([point[problem.family.layout] for point in points])
        if rows.kind == "multinomial":
            coefficients = coefficients[:, 1:] - coefficients[:, :1]
            levels = [value_name(label) for label in rows.labels[1:]]
        intercepts = coefficients[..., 0] - coefficients @ problem.engine.design.centres
        if rows.kind != "multinomial":
            coefficients = coefficients[:, 0]
            intercepts = intercepts[:, 0] if rows.kind == "binary" else -intercepts
        terms, deviations = rows.encoding.column_names[1:], shrinkage.deviations[1:]
        return cls(strengths, intercepts, coefficients[..., 1:], terms, levels, deviations, rows.notes)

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
        return frame(
            {
                **({"level": pl.Series(self.levels).gather(levels)} if self.levels else {}),
                "strength": np.tile(self.strengths, len(shown)),
                "term": pl.Series(self.terms, dtype=pl.String).gather(terms),
                "estimate": estimates[:, shown].T.ravel(),
                "standardized": (estimates[:, shown] * deviations[shown]).T.ravel(),
            }
        )


def path_to_fit(training: Training) -> PenaltyPath:
    """From a strength that leaves next to nothing, down to the fit's own."""
    found = training.estimate()
    if found.penalty is None or found.penalty.strength is None:
        raise FitError(
            f"A path shows how a penalty shrinks the estimates, and this model was fitted by {found.method}. "
            f"Fit it with {option('penalty', 'lasso')} or {option('penalty', 'ridge')}."
        )
    announce("Tracing the penalty's path")
    problem, last = found.problem, found.penalty.strength
    with own_threads():
        shrinkage = Shrinkage.of(problem.engine, problem.family, found.penalty)
        count = _DRAWN_STRENGTHS if problem.anchors is None else _DRAWN_STRENGTHS_IF_WIDE
        strengths = np.geomspace(max(shrinkage.strongest, 2 * last), last, count)
        tolerance = shrinkage.precision if problem.hessian_cost <= 1 else _DRAWN_TOLERANCE
        points = [*shrinkage.path(strengths[:-1], tolerance), found.parameters]
        return PenaltyPath.of(training.rows, shrinkage, strengths, points)

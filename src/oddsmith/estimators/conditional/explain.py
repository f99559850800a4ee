"""Gathers the facts for the notes about matched sets. `notes.py` words them."""

import numpy as np
from msgspec.structs import asdict

from oddsmith.base.records import replace
from oddsmith.estimators.conditional.notes import ConstantInSetsNote, MatchedFactorNote, MatchedSetsNote
from oddsmith.estimators.explain import rank_notes
from oddsmith.estimators.fit import Fit
from oddsmith.notes.note import Note
from oddsmith.solve.conditional.sets import SetEngine
from oddsmith.solve.separation.detect import level_tables

# A factor looks like matched sets if it has so many levels, they are this small on average, and this share of
# them have both labels and the same number of the rarer one. By chance, no more than half would.
_FEWEST_SETS = 10
_LARGEST_SET = 12
_MATCHED_SHARE = 0.8


def conditional_notes(fit: Fit) -> list[Note]:
    """The notes on a conditional fit: its sets, and the columns that have no estimate."""
    problem = fit.problem
    assert isinstance(problem.engine, SetEngine)
    assert problem.rank is not None
    encoding = problem.engine.design.encoding
    notes: list[Note] = [MatchedSetsNote(columns=encoding.strata, **asdict(problem.engine.counts))]
    constant = [int(columns[0]) for columns, _ in problem.rank.dependencies if len(columns) == 1]
    if constant:
        notes.append(ConstantInSetsNote(columns=tuple(encoding.column_names[each] for each in constant)))
    # Any other aliased column gets the usual note.
    explained = problem.kept.copy()
    explained[constant] = True
    others = replace(fit, objective=replace(fit.objective, problem=replace(problem, kept=explained)))
    return notes + rank_notes(others)


def matched_factor_notes(fit: Fit) -> list[Note]:
    """A note on each plain factor that belongs in strata(). Only many small levels cost a pass."""
    problem = fit.problem
    totals = problem.engine.totals
    fewest = max(_FEWEST_SETS, totals.sum() / _LARGEST_SET)
    factors = problem.engine.design.encoding.factors
    if problem.family.event is None or all(len(factor.levels) < fewest for factor in factors):
        return []
    notes: list[Note] = []
    for factor, (_, weights) in level_tables(problem):
        _, repeats = np.unique(weights[totals.argmin(), weights.all(axis=0)], return_counts=True)
        if len(factor.levels) >= fewest and repeats.max(initial=0) >= _MATCHED_SHARE * len(factor.levels):
            notes.append(MatchedFactorNote(columns=(factor.name,), levels=len(factor.levels)))
    return notes

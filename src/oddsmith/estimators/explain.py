"""Gathers the facts for the notes about a fit. `notes.py` words them."""

from collections.abc import Sequence

import numpy as np

from oddsmith.columns.levels import value_name
from oddsmith.columns.outcome.labels import Label
from oddsmith.estimators import notes
from oddsmith.estimators.additive.notes import RepeatedValuesNote, SeparatedPlainTermsNote
from oddsmith.estimators.bins.notes import bins_notes
from oddsmith.estimators.firth import Firth
from oddsmith.estimators.fit import Fit
from oddsmith.formula.encoding import Encoding
from oddsmith.notes.note import Note
from oddsmith.solve.problem import Problem
from oddsmith.solve.separation.detect import PureLevel, Separation
from oddsmith.solve.unpenalised import MOST_UNPENALISED

# To give the labels of fewer rows than this, in a note that is mailed, would be to tell on people.
_FEWEST_TOLD = 5
_MOST_LEVELS_NAMED = 3
_MOST_TERMS_TO_DROP = 4
# A column with less than this share of its length to itself has an unstable estimate.
_COLLINEAR = 1e-5


def method_notes(fit: Fit, labels: Sequence[Label]) -> list[Note]:
    """The note on separation or on a penalty, unless the fit is by plain maximum likelihood."""
    if fit.mixed is not None:
        return fit.mixed.notes()
    if fit.smoothing is not None:
        return _additive_notes(fit)
    label_names = [value_name(label) for label in labels]
    if fit.separation is None:
        if fit.abilities.maximises_likelihood:
            return []
        return [notes.PenaltyNote(fitted_by=_fitted_by(fit))]
    if fit.limit is None:
        return [_fallback_note(fit, fit.separation, label_names)]
    return [_limit_note(fit, fit.separation, label_names)]


def _additive_notes(fit: Fit) -> list[Note]:
    found: list[Note] = [SeparatedPlainTermsNote(columns=fit.separation.terms)] if fit.separation else []
    terms = [term for term in fit.problem.engine.design.encoding.terms if term.has_repeats]
    if terms:
        columns = dict.fromkeys(name for term in terms for name in term.variables[0].source_columns)
        found.append(RepeatedValuesNote(columns=tuple(columns)))
    return found


def rank_notes(fit: Fit) -> list[Note]:
    """The notes on columns that are aliased, or nearly."""
    problem = fit.problem
    encoding = problem.engine.design.encoding
    found = bins_notes(encoding)
    is_aliased = ~problem.kept
    for term in encoding.terms:  # Bins that came to nothing have a note of their own.
        is_aliased[term.columns] &= term.binned is None or term.binned.binning.given
    aliased = np.flatnonzero(is_aliased[1:]) + 1
    if len(aliased):
        names = encoding.column_names
        note = notes.AliasedNote(
            columns=tuple(names[column] for column in aliased.tolist()),
            terms=tuple(encoding.effects_of(aliased)),
            constant=int(np.count_nonzero(encoding.spans[aliased] == 0)),
        )
        found.append(note)
    rank = problem.rank
    if rank is not None and rank.rotation is not None and rank.weakest < _COLLINEAR:
        rotated = np.flatnonzero(np.count_nonzero(rank.rotation, axis=0) > 1)
        found.append(notes.CollinearNote(columns=tuple(encoding.effects_of(rotated))))
    return found


def _fitted_by(fit: Fit) -> notes.ByFirth | notes.ByPenalty:
    if fit.penalty is None:
        return notes.ByFirth(correction=fit.correction)
    assert fit.penalty.strength is not None
    strength = float(fit.penalty.strength)
    return notes.ByPenalty(method=fit.method, strength=strength, cross_validated=bool(fit.trials))


def _fallback_note(fit: Fit, separation: Separation, label_names: list[str]) -> Note:
    """For separation that led to Firth's method or ridge."""
    problem = fit.problem
    encoding = problem.engine.design.encoding
    cause = _cause(encoding, separation, label_names)
    terms = _terms(encoding, separation)
    has_rare_levels = False
    first_to_drop: tuple[str, ...] = ()
    if deciding := separation.deciding_factors(problem.engine.totals.sum()):
        terms = tuple(deciding)
        cause = notes.DecidingFactors(factors=terms)
    elif separation.extent == "wide":
        cause = _too_many_coefficients(problem)
        has_rare_levels = bool(separation.levels)
    elif separation.extent == "whole" and separation.levels:
        cause = notes.AllColumnsTogether()
    elif separation.extent == "whole" and len(terms) <= _MOST_TERMS_TO_DROP:
        first_to_drop = terms
    is_narrow = len(problem.kept) <= min(MOST_UNPENALISED, problem.engine.rows)
    return notes.SeparationNote(
        columns=terms,
        cause=cause,
        fitted_by=_fitted_by(fit),
        firth_would_do=Firth().suits(problem.family) and is_narrow,
        has_rare_levels=has_rare_levels,
        first_to_drop=first_to_drop,
    )


def _too_many_coefficients(problem: Problem) -> notes.TooManyCoefficients:
    totals = problem.engine.totals
    count = problem.free_count
    if problem.family.is_overparameterised:  # The reference label's equation doesn't count.
        count = int(problem.kept.sum()) * (len(totals) - 1)
    rows = float(totals.sum())
    return notes.TooManyCoefficients(coefficients=count, rows=rows, rarer=rows - float(totals.max()))


def _limit_note(fit: Fit, separation: Separation, label_names: list[str]) -> Note:
    """For separation of only some rows."""
    problem = fit.problem
    encoding = problem.engine.design.encoding
    moves = fit.unbounded_moves
    assert moves is not None
    is_unbounded = np.asarray(moves.any(axis=1))
    has_bounded = bool((problem.free & ~is_unbounded).any())
    shrunk = _shrunk_levels(fit, separation)
    shrunk_names = tuple(factor.name for factor in fit.shrunk)
    if not moves.size:
        return notes.PartialSeparationNote(columns=shrunk_names, shrunk=shrunk, has_bounded=has_bounded)

    # The intercept follows any column whose mean isn't zero, so it isn't named.
    columns = np.flatnonzero(is_unbounded[problem.family.layout[:, 1:]].any(axis=0)) + 1
    unbounded = tuple(encoding.effects_of(columns))
    levels = tuple(level for level in separation.levels if level.factor not in shrunk_names)
    if separation.levels:
        # A column that alone is unbounded, such as a flag for missing values, is the cause.
        lone = tuple(columns.tolist()) if len(columns) == 1 else ()
        separation = Separation(levels, lone, unbounded)
    cause = _cause(encoding, separation, label_names)
    terms = _terms(encoding, separation)
    references = _separated_references(encoding, levels)
    # The search stops at the first cause that it finds, and there may be others.
    others = [name for name in unbounded if name not in terms]
    if levels and not (others or references or shrunk):
        return notes.UnboundedLevelsNote(columns=terms, cause=cause, levels=len(levels))
    return notes.PartialSeparationNote(
        columns=(*terms, *others, *shrunk_names),
        cause=cause,
        unbounded=unbounded,
        has_other_causes=bool(others),
        references=references,
        has_odds_ratios=problem.family.link.is_logit,
        shrunk=shrunk,
        has_bounded=has_bounded,
    )


def _shrunk_levels(fit: Fit, separation: Separation) -> tuple[notes.ShrunkLevels, ...]:
    factors = [level.factor for level in separation.levels]
    return tuple(
        notes.ShrunkLevels(factor=factor.name, separated=factors.count(factor.name), variance=factor.variance)
        for factor in fit.shrunk
    )


def _separated_references(encoding: Encoding, levels: tuple[PureLevel, ...]) -> tuple[str, ...]:
    """The factors whose reference level is separated, so that no other level's ratio has a limit."""
    pure = {(level.factor, level.level) for level in levels}
    return tuple(
        factor.name
        for factor in encoding.factors
        if len(factor.levels) > 2 and (factor.name, factor.levels[0]) in pure
    )


def _terms(encoding: Encoding, separation: Separation) -> tuple[str, ...]:
    """The terms that separate."""
    if separation.levels:
        return tuple(dict.fromkeys(level.factor for level in separation.levels))
    if separation.columns:
        return tuple(encoding.effects_of(separation.columns))
    return separation.terms


def _cause(encoding: Encoding, separation: Separation, label_names: list[str]) -> notes.Cause:
    terms = _terms(encoding, separation)
    levels = separation.levels
    if len(levels) > _MOST_LEVELS_NAMED:
        largest = max(levels, key=lambda level: level.totals.sum())
        example = _separated_level(largest, label_names) if _may_tell(largest) else None
        return notes.ManySeparatedLevels(count=len(levels), factors=terms, largest=example)
    if levels:
        return notes.FewSeparatedLevels(
            levels=tuple(_separated_level(level, label_names) for level in levels if _may_tell(level)),
            small=tuple((level.factor, level.level) for level in levels if not _may_tell(level)),
        )
    if separation.columns:
        names = tuple(encoding.column_names[column] for column in separation.columns)
        return notes.SeparatingColumns(names=names, terms=terms)
    return notes.SeparatingTerms(terms=terms)


def _may_tell(level: PureLevel) -> bool:
    return bool(level.totals.sum() >= _FEWEST_TOLD)


def _separated_level(level: PureLevel, label_names: list[str]) -> notes.SeparatedLevel:
    totals = list(zip(label_names, level.totals, strict=True))
    return notes.SeparatedLevel(
        factor=level.factor,
        level=level.level,
        rows=float(level.totals.sum()),
        present=tuple(name for name, total in totals if total),
        absent=tuple(name for name, total in totals if not total),
    )

"""Lets terms share their strengths, where the rows are too few to tell each term's own.

REML gives a term whose effect is faint either nothing or too much, as the noise falls. With many such terms
it predicts worse than ridge regression, which has one strength for all. So a term takes the typical strength
of the model's terms, unless its restricted likelihood clearly prefers its own.

Likewise each of many curves has some chance of following the noise, so their bends are judged together. If
the table shows none, all curves become lines.
"""

import math
from collections.abc import Iterator

import numpy as np

from oddsmith.base.arrays import Flags, Floats
from oddsmith.base.records import replace
from oddsmith.formula.smooth.axes import Axis, KnotAxis, LevelAxis
from oddsmith.solve.additive.coordinates import TermCoordinates
from oddsmith.solve.additive.evidence import Evidence, exact_whitener
from oddsmith.solve.additive.search import Smoothed, Smoother, penalised_minimum
from oddsmith.solve.additive.strengths import HIGHEST, LOWEST

# The logarithm of the Bayes factor that the most bent of n curves needs, beyond log n.
_BENT = 2.7
# Where the truth is straight, that of one curve's bends has about this mean and standard deviation.
_CHANCE_MEAN = 0.45
_CHANCE_DEVIATION = 0.6
# The most log-likelihood that a term gives up for the shared strength: among curves, and among lines.
_CURVES_LOSS = 1.25
_LINES_LOSS = 2.0
# The logarithm of the ratio of a curve's second strength to its first, where it bends gently.
_GENTLE = 3.0
# As in James and Stein's estimator, fewer have nothing to learn from each other.
_FEWEST_CURVES = 3
# Lines share a variance this many times the average, which spares weak slopes.
_LENIENCE = 2.0
# A wide table can't afford that. It starts and is complete at these rows for each term.
_ROWS_EACH = (2.0, 4.0)
# With under so many rows outside the commonest label, REML often misses every slope.
_FEW_ROWS = 60
_WIDEST_MADE_UP = 3.0
# With so many, a faint term changes no decision.
_PLENTY_OF_ROWS = 3000
_MOST_LEVELS = 100

Bounds = dict[tuple[Axis, ...], tuple[Floats, Floats]]


def with_shared_strengths(smoother: Smoother, draft: Smoothed) -> Smoother:
    """The smoother, with bounds on the strengths of those terms that the draft has too."""
    bounds = _bounds(draft)
    coordinates = smoother.coordinates
    lowest = np.full(len(coordinates.owners), LOWEST)
    highest = np.full(len(coordinates.owners), HIGHEST)
    for place, own in enumerate(coordinates.terms):
        if own.term.axes in bounds:
            is_own = coordinates.owners == place
            lowest[is_own], highest[is_own] = bounds[own.term.axes]
    return replace(smoother, bounds=(lowest, highest))


def _bounds(draft: Smoothed) -> Bounds:
    """The lowest and highest logarithms of each term's strengths."""
    coordinates = draft.smoother.coordinates
    places = [place for place, own in enumerate(coordinates.terms) if _can_share(own)]
    # A curve's second penalty is on its bends.
    is_bend = np.isin(coordinates.owners, places) & (np.diff(coordinates.owners, prepend=-1) == 0)
    if _has_detail(draft) or (is_bend.any() and _shows_bends(draft, is_bend)):
        return _bounds_of_curves(draft, places)
    return _bounds_of_lines(draft, places)


def _bounds_of_curves(draft: Smoothed, places: list[int]) -> Bounds:
    if len(places) < _FEWEST_CURVES or _rarer_rows(draft) > _PLENTY_OF_ROWS:
        return {}
    shared = _log_strength(_spreads(draft, places).mean() ** 2)
    bounds: Bounds = {}
    for term, own, evidence in _terms_with_evidence(draft, places):
        offered = np.array([shared, *own[1:]])
        if own[0] > shared + _GENTLE:  # The second strength of a term that has vanished means nothing.
            offered[1:] = offered[1:].clip(min=shared + _GENTLE)
        if _loss(term, evidence, own, offered) < _CURVES_LOSS:
            bounds[term.term.axes] = offered, offered
    return bounds


def _bounds_of_lines(draft: Smoothed, places: list[int]) -> Bounds:
    terms = [draft.smoother.coordinates.terms[place] for place in places]
    bounds = {term.term.axes: (_as_line(term, LOWEST), _as_line(term, HIGHEST)) for term in terms}
    if len(places) < 2:
        return bounds
    lenience = float(np.interp(_rarer_rows(draft) / len(places), _ROWS_EACH, (1.0, _LENIENCE)))
    shared = _log_strength(lenience * np.mean(_spreads(draft, places) ** 2))
    for term, own, evidence in _terms_with_evidence(draft, places):
        offered = _as_line(term, shared)
        if _loss(term, evidence, _as_line(term, own[0]), offered) < _LINES_LOSS:
            bounds[term.term.axes] = offered, offered
    return bounds


def _as_line(term: TermCoordinates, first: float) -> Floats:
    """The logarithms of a term's strengths, with this first one and no bends."""
    return np.array([first, HIGHEST])[: len(term.diagonals)]


def _has_detail(draft: Smoothed) -> bool:
    """Whether the table has called for more than curves and factors."""
    return bool(draft.encoding.pairs or draft.encoding.repeats)


def _can_share(own: TermCoordinates) -> bool:
    """A pair, or a term with very many columns, is of another kind than the rest."""
    axis, *others = own.term.axes
    if others:
        return False
    if isinstance(axis, KnotAxis):
        return not axis.curve.is_fine
    return isinstance(axis, LevelAxis) and axis.width <= _MOST_LEVELS


def _rarer_rows(draft: Smoothed) -> float:
    """The weight outside the commonest label."""
    totals = draft.smoother.problem.engine.totals
    return float(totals.sum() - totals.max())


def _spreads(draft: Smoothed, places: list[int]) -> Floats:
    """How much each term is expected to vary. A made-up one keeps a small table from being left with none."""
    firsts = draft.log_strengths[draft.smoother.coordinates.owners.searchsorted(places)]
    return np.append(np.exp(-firsts / 2), min(_FEW_ROWS / _rarer_rows(draft), _WIDEST_MADE_UP))


def _log_strength(variance: float) -> float:
    return min(max(-math.log(variance), LOWEST), HIGHEST - _GENTLE)


def _terms_with_evidence(
    draft: Smoothed, places: list[int]
) -> Iterator[tuple[TermCoordinates, Floats, Evidence]]:
    """Each with the logarithms of its strengths in the draft."""
    smoother = draft.smoother
    whitener = exact_whitener(draft)
    minimum = penalised_minimum(draft.quadratic, draft.posterior)
    for place in places:
        term = smoother.coordinates.terms[place]
        is_own = smoother.coordinates.owners == place
        columns = whitener[:, term.places]
        estimate = minimum[term.places] / math.sqrt(smoother.inflations[is_own][0])
        penalty = draft.posterior.penalty[term.places]
        yield (
            term,
            draft.log_strengths[is_own],
            Evidence.of(np.linalg.inv(columns.T @ columns), penalty, estimate),
        )


def _loss(term: TermCoordinates, evidence: Evidence, own: Floats, offered: Floats) -> float:
    """The restricted log-likelihood that a term would give up for other strengths."""
    before, after = (evidence.log_likelihood(np.exp(each) @ term.diagonals) for each in (own, offered))
    return before - after


def _shows_bends(draft: Smoothed, is_bend: Flags) -> bool:
    """In one curve, or in all together: near copies of a column share its bends between them."""
    minimum = penalised_minimum(draft.quadratic, draft.posterior)
    count = int(np.count_nonzero(is_bend))
    each = (np.arange(len(is_bend)) == place for place in np.flatnonzero(is_bend))
    if any(_log_bayes_factor(draft, minimum, one) > _BENT + math.log(count) for one in each):
        return True
    by_chance = _CHANCE_MEAN * count + 3 * _CHANCE_DEVIATION * math.sqrt(count)
    return _log_bayes_factor(draft, minimum, is_bend) > _BENT + by_chance


def _log_bayes_factor(draft: Smoothed, minimum: Floats, penalties: Flags) -> float:
    """For all that these penalties act on, by Savage and Dickey's ratio."""
    diagonals = draft.smoother.coordinates.diagonals[penalties]
    inflations = (draft.smoother.inflations[penalties, None] * (diagonals > 0)).max(axis=0)
    own = inflations > 0
    statistic = draft.posterior.wald_statistic(minimum / np.sqrt(inflations.clip(min=1)), own)
    return (statistic - draft.posterior.log_narrowing(own)) / 2

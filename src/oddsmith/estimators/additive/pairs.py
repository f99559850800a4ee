"""Chooses the pairs of `pairs()`, and how fine a table each gets."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from oddsmith.base.arrays import Floats
from oddsmith.base.records import replace
from oddsmith.estimators.additive.stages import DesignEffects, design_effect
from oddsmith.formula.encoding import Encoding
from oddsmith.solve.additive.overlaps import effect_correlations
from oddsmith.solve.additive.pair_search import RankedPair, rank_pairs
from oddsmith.solve.additive.search import Smoothed

# The share of the chosen pairs that may be there by chance. Their penalties shrink those to little.
_FALSE_DISCOVERY_RATE = 0.25
_CANDIDATES_EACH = 4
# A column of a pair is to explain this share of the deviance. Less would change no decision.
_LEAST_SHARE = 1.5e-5
# A side has this many knots, times the cube root of the pair's share of the deviance, within limits.
_KNOTS = 36
_FEWEST_KNOTS = 6
_MOST_KNOTS = 24
# A rough pair gains so many times more on the finest grid than on the next, and gets more knots.
_ROUGH = 1.25
_ROUGH_KNOTS = 2.0
# Pairs are added only while they have fewer columns than this, for each that is allowed.
_COLUMNS_EACH = 60
_FEWEST_COLUMNS = 1000
_MOST_PARAMETERS = 5000
# What is left of a pair, after those before it, is to be so many standard deviations above chance.
_LEAST_Z = 1.5
_LEAST_STATISTIC = 2.0
# A pair that won a search looks better than it is. Kim and Gu (2004) inflate a criterion by the same.
_MOST_INFLATION = 1.4
# That fades to nothing as the mean z of so many of the best pairs goes from one value to the other.
_LEADERS = 10
_LEADERS_Z = (2.5, 4.0)


def with_best_pairs(draft: Smoothed, *, is_weighted: bool) -> tuple[Encoding, float]:
    """The draft's encoding with the pairs that its residuals call for, and the inflation of their noise."""
    problem = draft.smoother.problem
    encoding = draft.encoding
    names = [variable.name for variable in encoding.pair_candidates]
    fitted = (problem.engine, problem.family, draft.parameters)
    ranked = rank_pairs(*fitted, among=names, weights_are_counts=not is_weighted)
    candidates = _discoveries(ranked)[: _CANDIDATES_EACH * max(encoding.most_pairs, 10)]
    if not candidates:
        return encoding, 1.0
    # Exact copies tie, and then the formula's order is to choose between them, not rounding.
    candidates = sorted(candidates, key=lambda pair: (names.index(pair.first), names.index(pair.second)))

    deviance = 2 * draft.quadratic.loss
    most_pairs = len(encoding.pairs) + encoding.most_pairs
    room = max(_COLUMNS_EACH * encoding.most_pairs, _FEWEST_COLUMNS)
    # Each equation has a parameter for each column, and the algebra's cost is their cube.
    room = min(room, (_MOST_PARAMETERS - problem.family.size) // len(problem.family.slope_layout))
    variables = {variable.name: variable for variable in encoding.variables}
    for pair, share in _most_new_first(candidates, effect_correlations(*fitted, candidates)):
        gains = (share * pair.statistics - pair.means) / deviance
        wider = encoding.with_pairs([(pair.first, pair.second)], _knots_for(gains))
        width = math.prod(axis.width for axis in wider.pairs[-1].axes(variables))
        if width <= room and gains.max() > _LEAST_SHARE * width:
            encoding = wider
            room -= width
        if len(encoding.pairs) == most_pairs:
            break
    return encoding, _pair_inflation(ranked)


def _pair_inflation(ranked: Sequence[RankedPair]) -> float:
    """Where many pairs stand far above chance, the weaker ones are mostly real too."""
    z = np.mean([max(pair.z, 0.0) for pair in ranked[:_LEADERS]])
    return float(np.interp(z, _LEADERS_Z, (_MOST_INFLATION, 1.0)))


def without_idle_pairs(draft: Smoothed, design_effects: DesignEffects) -> Encoding:
    """The draft's encoding, without the pairs that were found but add next to nothing to the others."""
    encoding = draft.encoding
    least = _LEAST_SHARE * 2 * draft.quadratic.loss
    kept = []
    tables = [own for own in draft.smoother.coordinates.terms if len(own.term.axes) == 2]
    for pair, own in zip(encoding.pairs, tables, strict=True):
        statistic = draft.posterior.wald_statistic(draft.quadratic.point, own.places)
        statistic /= design_effect(own.term, design_effects)
        if not pair.searched or statistic > max(least * own.term.width, _LEAST_STATISTIC):
            kept.append(pair)
    return replace(encoding, pairs=tuple(kept))


def _knots_for(gains: Floats) -> int:
    """From a pair's share of the deviance on each grid. Finer tables gain ever less, and cost ever more."""
    is_rough = gains[-1] > _ROUGH * gains[:-1].max()
    knots = _KNOTS * np.cbrt(gains.max()) * (_ROUGH_KNOTS if is_rough else 1)
    return int(np.clip(round(knots), _FEWEST_KNOTS, _MOST_KNOTS))


def _discoveries(ranked: Sequence[RankedPair]) -> Sequence[RankedPair]:
    """Benjamini and Hochberg's rule."""
    step = _FALSE_DISCOVERY_RATE / max(len(ranked), 1)
    passing = [rank for rank, pair in enumerate(ranked, 1) if pair.p_value <= rank * step]
    return ranked[: max(passing, default=0)]


def _most_new_first(pairs: Sequence[RankedPair], correlations: Floats) -> Iterator[tuple[RankedPair, float]]:
    """Forward selection. Each pair comes with the share of its effect that the earlier ones don't explain."""
    statistics = np.array([pair.statistics for pair in pairs])
    means = np.array([pair.means for pair in pairs])
    for _ in pairs:
        shares = correlations.diagonal()
        gains = shares[:, None] * statistics - means
        gains = np.where(gains > _LEAST_Z * np.sqrt(2 * means), gains, 0.0).max(axis=1)
        best = int(np.argmax(gains >= gains.max() * (1 - 1e-9)))
        if gains[best] <= 1e-6:
            return
        yield pairs[best], float(shares[best])
        correlations = correlations - np.outer(correlations[best], correlations[best]) / shares[best]

"""Chooses the pairs of `pairs()`, and how fine a table each gets."""

from collections.abc import Sequence

from oddsmith.formula.encoding import Encoding
from oddsmith.solve.additive.pair_search import RankedPair, rank_pairs
from oddsmith.solve.additive.search import Smoothed

# The share of the chosen pairs that may be there by chance. Their penalties shrink those to little.
_FALSE_DISCOVERY_RATE = 0.25
# A pair that explains less of the deviance than this changes no decision, however sure it is.
_LEAST_SHARE = 1e-4
# The knots on each side of a pair that explains at least so much deviance.
_KNOTS_BY_GAIN = ((150.0, 13), (40.0, 10), (0.0, 7))
# Pairs are added only while they have fewer parameters than this for each that is allowed.
_PARAMETERS_EACH = 100


def with_best_pairs(draft: Smoothed, *, is_weighted: bool) -> Encoding:
    """The draft's encoding, with the pairs that its residuals call for."""
    problem = draft.smoother.problem
    encoding = problem.engine.design.encoding
    names = [variable.name for variable in encoding.pair_candidates]
    ranked = rank_pairs(
        problem.engine, problem.family, draft.parameters, among=names, weights_are_counts=not is_weighted
    )
    least_gain = _LEAST_SHARE * 2 * draft.quadratic.loss
    chosen = [pair for pair in _discoveries(ranked) if pair.gain > least_gain][: encoding.most_pairs]
    most_width = encoding.width + _PARAMETERS_EACH * max(encoding.most_pairs, 15)
    for pair in chosen:
        knots = next(knots for gain, knots in _KNOTS_BY_GAIN if pair.gain >= gain)
        wider = encoding.with_pairs([(pair.first, pair.second)], knots)
        if wider.width <= most_width:
            encoding = wider
    return encoding


def _discoveries(ranked: Sequence[RankedPair]) -> Sequence[RankedPair]:
    """Benjamini and Hochberg's rule."""
    step = _FALSE_DISCOVERY_RATE / max(len(ranked), 1)
    passing = [rank for rank, pair in enumerate(ranked, 1) if pair.p_value <= rank * step]
    return ranked[: max(passing, default=0)]

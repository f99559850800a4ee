"""Finds the numbers whose repeated values need effects of their own.

If they do, the residuals of rows that share a value agree. The test adds up the products of those residuals,
two rows at a time, which is the score test of a random effect (Commenges and others, 1994). Copies of a row
agree whatever the truth, so they count as one row.
"""

import math

import numpy as np
from msgspec import Struct

from oddsmith.base.arrays import Floats, Integers
from oddsmith.engine.engine import Engine
from oddsmith.formula.smooth.repeats import MOST_VALUES, Repeats, can_have_repeats, distinct_places
from oddsmith.formula.terms.number import Number
from oddsmith.solve.additive.sampled_residuals import SampledResiduals, distribution_of

# A term that passes by chance is shrunk to little.
_LEAST_Z = 2.5
# Of the deviance. Less would hardly show in the AUC.
_LEAST_SHARE = 0.004
# And more for each column, since many make the fit slow and its file large.
_SHARE_EACH = 4e-6
_MOST_TERMS = 3
_FEWEST_VALUES = 10
# The model doesn't keep a value that only one row has.
_LEAST_WEIGHT = 1.5


class _Agreement(Struct, frozen=True):
    """What a random effect of one number's values would explain.

    Attributes:
        gain: in the deviance of new rows that have those values.
        rows: the places in the sample of those that have a value.
        effects: (sets of slopes, those rows): its estimate for each.
    """

    gain: float
    rows: Integers
    effects: Floats


def repeats_to_add(engine: Engine, sample: SampledResiduals) -> list[Repeats]:
    """Forward selection, since several columns may stand for the same households or sites."""
    room = MOST_VALUES // len(sample.scores)
    numbers = [each for each in sample.numbers if can_have_repeats(each)]
    scores = sample.scores.copy()
    found: list[Repeats] = []
    while room >= _FEWEST_VALUES and len(found) < _MOST_TERMS:
        tested = {each.name: _agreement(each, sample, scores, room) for each in numbers}
        clear = {name: each for name, each in tested.items() if each is not None}
        if not clear:
            break
        # Exact copies tie, and then the formula's order is to choose between them, not rounding.
        most = max(each.gain for each in clear.values()) * (1 - 1e-9)
        name, best = next((name, each) for name, each in clear.items() if each.gain >= most)
        found.append(Repeats(name, _commonest_values(engine, name, sample.runs[name].values, room)))
        room -= len(found[-1].values)
        scores[:, best.rows] -= sample.variances[:, best.rows] * best.effects
        numbers = [each for each in numbers if each.name in clear and each.name != name]
    return [each for each in found if each.values]


def _agreement(number: Number, sample: SampledResiduals, scores: Floats, room: int) -> _Agreement | None:
    """None unless it is clear and worth having. Only the commonest values count, if `room` is short."""
    rows, starts, _ = sample.runs[number.name]
    lengths = np.diff(starts, append=len(rows))
    # A curve has a knot at each of a few values already.
    if len(starts) <= len(number.column_names()) or np.count_nonzero(lengths > 1) < _FEWEST_VALUES:
        return None
    codes = np.repeat(np.arange(len(starts)), lengths)

    units = _Units.of(sample, scores, rows, codes)
    counts = np.bincount(units.codes, units.counts) * sample.step
    is_kept = np.zeros(len(counts), dtype=bool)
    is_kept[np.argsort(-counts, kind="stable")[:room]] = True
    # Each row stands for a new one, whose value is kept only if the other rows repeat it.
    is_useful = is_kept & (counts > 2) & (counts > sample.step)

    products = units.pair_products(units.scores)[:, is_useful].sum()
    chance_variance = 2 * units.pair_products(units.scores**2)[:, is_useful].sum()
    if not products > _LEAST_Z * math.sqrt(max(chance_variance, 1.0)):
        return None
    variance = products / units.pair_products(units.variances)[:, is_useful].sum().clip(min=1e-9)
    signals = variance * units.sums(units.variances) * is_useful
    from_others = signals * sample.step * (1 - 1 / counts.clip(min=1))
    gain = float((signals * from_others / (1 + from_others)).sum())
    columns = np.count_nonzero(is_kept & (counts > 1))
    if gain < (_LEAST_SHARE + _SHARE_EACH * columns) * sample.deviance:
        return None
    effects = variance * is_useful * units.sums(units.scores) / (1 + signals)
    return _Agreement(gain, rows, effects[:, codes])


class _Units(Struct, frozen=True):
    """Independent observations: the `codes` of their values, and the `counts` of those that are alike."""

    codes: Integers
    counts: Floats
    scores: Floats
    variances: Floats

    @classmethod
    def of(cls, sample: SampledResiduals, scores: Floats, rows: Integers, codes: Integers) -> "_Units":
        """Copies of a row make one unit."""
        amounts = (scores[:, rows], sample.variances[:, rows])
        if not sample.has_copies:
            weights = sample.weights[rows]
            return cls(codes, weights, *(each / weights for each in amounts))
        keys = codes * len(sample.fits) + sample.fits[rows]
        _, firsts, copies = np.unique(keys, return_index=True, return_inverse=True)
        sums = (np.array([np.bincount(copies, own) for own in each], float) for each in amounts)
        return cls(codes[firsts], np.ones(len(firsts)), *sums)

    def sums(self, amounts: Floats) -> Floats:
        """(sets of slopes, values)."""
        return np.array([np.bincount(self.codes, self.counts * each) for each in amounts])

    def pair_products(self, amounts: Floats) -> Floats:
        """For each value, the sum of the products of every two of its units' amounts, in either order."""
        return self.sums(amounts) ** 2 - self.sums(amounts**2)


def _commonest_values(engine: Engine, name: str, among: Floats, most: int) -> tuple[float, ...]:
    distribution = distribution_of(engine, name, among)
    firsts = distinct_places(distribution.values)
    weights = np.add.reduceat(distribution.weights, firsts)
    # Rounded, so that the order of a sum can't decide a tie.
    commonest = np.argsort(-(weights / weights.sum()).round(12), kind="stable")[:most]
    kept = np.sort(commonest[weights[commonest] > _LEAST_WEIGHT])
    return tuple(distribution.values[firsts[kept]].tolist())

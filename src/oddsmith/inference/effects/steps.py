"""The changes of a numeric column that a table of effects speaks of, in the column's own units."""

import math
from collections.abc import Mapping, Sequence
from functools import partial
from itertools import pairwise
from numbers import Real
from typing import Any

import numpy as np
from msgspec import Struct

from oddsmith.base.arrays import Floats
from oddsmith.base.errors import DataError
from oddsmith.formula.expressions import Chain, Expression, columns_in
from oddsmith.formula.terms.number import Number
from oddsmith.inference.effects.calculus import comparisons_in, reads, roots, undo
from oddsmith.inference.effects.inputs import Input, Inputs, evaluate_at, unknown_range

# A size, a pair (from, to), a list of pairs, "range" or "round".
Step = float | str | Sequence[Any]

# The contrast of a column whose range the model's file doesn't hold.
UNKNOWN = "range not stored"


class Change(Struct, frozen=True):
    """From one value of a column to another. For a factor these are level codes.

    Attributes:
        term: the name of its row in a table.
        contrast: the change in words.
        step: its size, if only that matters and not where it starts.
    """

    term: str
    contrast: str
    before: float
    after: float
    step: float | None = None

    @classmethod
    def per(cls, term: str, step: float) -> "Change":
        """A step along a straight line."""
        return cls(term, f"per {step:g}", 0.0, step, step)


def readable_step(low: float, high: float) -> float:
    """One unit, unless that is a sliver of the range or more than all of it; then a power of ten."""
    span = high - low
    if 1 <= span < 100 or not 1e-300 < span < math.inf:
        return 1.0
    return float(f"1e{math.floor(math.log10(span / 3))}")


def number_changes(moved: Input, step: Any, inputs: Inputs, held: Mapping[str, float]) -> list[Change]:
    """The changes that a step asks for. `held` has the columns that the user has fixed."""
    training = moved.training
    if isinstance(step, str) and step == "range":
        if training is None:
            raise unknown_range(moved.name, "Give its step as a pair (from, to)")
        return [between(moved, training.low, training.high)]
    if isinstance(step, Sequence | np.ndarray) and not isinstance(step, str):
        return [between(moved, *pair) for pair in _read_pairs(moved, step, inputs)]
    is_round = isinstance(step, str) and step == "round"
    if not (step is None or is_round or (isinstance(step, Real) and math.isfinite(step))):
        raise _bad_step(moved.name, step)
    size = None if step is None or is_round else float(step)

    if moved.binned is not None and size is None:
        return bin_changes(moved)
    if moved.is_linear:
        if size is None:
            size = readable_step(training.low, training.high) if is_round and training else 1.0
        return [Change.per(moved.name, size)]
    # Anywhere but on a straight line, the ratio depends on where the step starts.
    pairs = crossings(moved, inputs, held, size)
    if moved.name in held or not (moved.is_flat and pairs):
        pairs = _usual_pairs(moved, held, size, is_round) + pairs
    if not pairs and size is not None:
        raise unknown_range(moved.name, "Give its step as a pair (from, to)")
    changes = [between(moved, *pair) for pair in sorted(set(pairs))]
    return changes or [Change(moved.name, UNKNOWN, math.inf, math.inf)]


def between(moved: Input, before: float, after: float) -> Change:
    """The change from one value to another, with as many digits as it takes to tell them apart."""
    digits = 6
    if before != after:
        largest = max(abs(before), abs(after))
        digits = min(max(math.ceil(math.log10(largest / abs(after - before))) + 3, digits), 15)
    return Change(moved.name, f"{moved.shown(before, digits)} to {moved.shown(after, digits)}", before, after)


def bin_changes(moved: Input) -> list[Change]:
    """From the first bin to each of the others, but for the one for missing."""
    assert moved.binned is not None
    edges = moved.binned.binning.edges
    first, *others = moved.binned.bin_labels()
    return [
        Change(f"{moved.name}[{label}]", f"{label} vs {first}", moved.binned.low, edge)
        for label, edge in zip(others, edges, strict=False)
    ]


def missing_change(moved: Input) -> Change:
    """The change from a number's mean, or its first bin, to a missing value."""
    name = f"{moved.name}[missing]"
    if moved.binned is not None:
        return Change(name, f"missing vs {moved.binned.bin_labels()[0]}", moved.binned.low, math.nan)
    if moved.training is None:
        return Change(name, UNKNOWN, math.inf, math.inf)
    return Change(name, f"missing vs {moved.shown(moved.typical)}", moved.typical, math.nan)


def _bad_step(name: str, step: Any) -> DataError:
    return DataError(
        f'The step for {name} is {step!r:.60}. Give a number, a pair (from, to), "range" or "round".'
    )


def _read_pairs(moved: Input, step: Any, inputs: Inputs) -> list[tuple[float, float]]:
    def is_list(value: Any) -> bool:
        return isinstance(value, tuple | list | np.ndarray)

    given = list(step) if len(step) and all(map(is_list, step)) else [step]
    if any(len(pair) != 2 for pair in given):
        raise _bad_step(moved.name, step)
    ends = np.array([[moved.read(end, "The step") for end in pair] for pair in given])
    for number in moved.numbers:
        if set(columns_in(number.expression)) == {moved.column}:
            undefined = ends[np.isinf(evaluate_at(number.expression, inputs, {moved.name: ends}))]
            if len(undefined):
                raise DataError(
                    f"{number.name} is undefined where {moved.name} is {moved.shown(undefined[0])}. "
                    f"Give the step in the units of {moved.name}, between values that it can have."
                )
    return [(before, after) for before, after in ends.tolist()]


def _usual_pairs(
    moved: Input, held: Mapping[str, float], size: float | None, is_round: bool
) -> list[tuple[float, float]]:
    """A step from where the column is held or else from its mean, or two round ones about the mean."""
    training = moved.training
    if moved.name not in held:
        if training is None:
            return []
        if size is None and is_zero_or_one(training):
            return [(0.0, 1.0)]
        if is_round and (points := _round_points(training))[1:]:
            return list(pairwise(points))
    start = held.get(moved.name, moved.typical)
    return [(start, start + (1.0 if size is None else size))]


def is_zero_or_one(training: Number) -> bool:
    """Whether the training rows held only zeros and ones."""
    return bool(training.whole) and training.low == 0 and training.high == 1


def _round_points(training: Number) -> list[float]:
    """Three round values in the training range, near the mean: two ratios show a bend, where one hides it."""
    low = training.low
    high = training.high
    mean = training.mean
    # In a skewed column most rows lie far closer to the mean than the range suggests.
    room = min((high - low) / 4, mean - low, high - mean)
    if not room > 1e-300:
        return []
    power = 10.0 ** math.floor(math.log10(room))
    size = max(digit * power for digit in (1, 2, 5) if digit * power <= room * (1 + 1e-9))
    if training.whole:
        size = max(size, 1.0)
    points = [_tidy((round(mean / size) + count) * size) for count in range(-2, 3)]
    inside = [point for point in points if low <= point <= high]
    return sorted(sorted(inside, key=lambda point: abs(point - mean))[:3])


def _tidy(value: float) -> float:
    """Without the noise of binary arithmetic, by which 3 times 0.1 would pass a cut at 0.3."""
    return float(f"{value:.14g}")


def crossings(
    moved: Input, inputs: Inputs, held: Mapping[str, float], size: float | None = None
) -> list[tuple[float, float]]:
    """A small step across each cut at which a comparison turns, as from 50 to 51 for I(age > 50)."""
    column = moved.column
    training = moved.training
    assert column is not None
    if not size:
        size = 1.0 if training is None else _small_step(training)
    compared = [each for expression in moved.expressions for each in comparisons_in(expression)]
    pairs: list[tuple[float, float]] = []
    for comparison in dict.fromkeys(each for each in compared if reads(each, column)):
        names = {each.name for each in columns_in(comparison)}
        others = {name: held.get(name, inputs[name].typical) for name in names}
        for cut in _cuts(moved, comparison, inputs, others):
            grid_point = math.floor(_tidy(cut / size)) * size
            starts = np.array([grid_point - size, grid_point, cut - size, cut])
            ends = np.array([[_tidy(start), _tidy(start + size)] for start in starts])
            truths = _along(moved, comparison, inputs, others, ends)
            ends = ends[truths[:, 0] + truths[:, 1] == 1]
            if training is not None:
                is_outside = (ends.min(axis=1) < training.low) | (ends.max(axis=1) > training.high)
                ends = ends[np.argsort(is_outside, kind="stable")]
            pairs += [(before, after) for before, after in ends[:1].tolist()]
    return sorted(set(pairs))


def _small_step(training: Number) -> float:
    """At most one unit, and little of the range, so that a slope adds little to a jump."""
    if not training.whole and 1 <= training.high - training.low < 10:
        return 0.1
    return min(readable_step(training.low, training.high), 1.0)


def _cuts(moved: Input, comparison: Chain, inputs: Inputs, others: Mapping[str, float]) -> list[float]:
    """Where the comparison's two sides are equal."""
    assert moved.column is not None
    gap = Chain(comparison.first, (*comparison.rest[:-1], ("-", comparison.rest[-1][1])))
    cut = undo(gap, moved.column, np.zeros(()), lambda each: inputs[each.name].as_numbers(others[each.name]))
    if cut is not None:
        return [float(cut)] if abs(cut) < 1e140 else []
    if moved.training is None:
        return []
    gaps = partial(_along, moved, gap, inputs, others)
    return list(roots(gaps, moved.training.low, moved.training.high))


def _along(
    moved: Input, expression: Expression, inputs: Inputs, others: Mapping[str, float], values: Floats
) -> Floats:
    """An expression at these values of the column, with the `others` held."""
    settings = {name: np.full(values.shape, value) for name, value in others.items()}
    return evaluate_at(expression, inputs, settings | {moved.name: values})

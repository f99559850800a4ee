"""Round numbers for axes and thresholds. They read better than a row's own value, and don't give it away."""

import math


def round_step(most: float) -> float:
    """The largest 1, 2 or 5 times a power of ten that is at most `most`."""
    if not 1e-300 < most < math.inf:
        return 1.0
    power = math.floor(math.log10(most))
    steps = [float(f"{digit}e{power}") for digit in (0.5, 1, 2, 5)]
    return max(step for step in steps if step <= most)


def on_grid(value: float, step: float) -> float:
    """The nearest multiple of a round step, without a tail of binary digits."""
    places = 1 - math.floor(math.log10(step))
    return round(round(value / step) * step, places) + 0.0


def widened(low: float, high: float, step: float) -> tuple[float, float]:
    """The nearest multiples of `step` that hold a range, at least one step apart."""
    first = math.floor(low / step + 1e-9)
    last = max(math.ceil(high / step - 1e-9), first + 1)
    return on_grid(first * step, step), on_grid(last * step, step)


def shortest_between(low: float, high: float) -> float:
    """A number of few digits that is well inside a gap, or `high` if the gap has no inside."""
    middle = low / 2 + high / 2
    reach = 0.45 * (high - low)
    for digits in range(17):
        number = float(f"{middle:.{digits}e}")
        if abs(number - middle) <= reach and low < number < high:
            return number
    return high

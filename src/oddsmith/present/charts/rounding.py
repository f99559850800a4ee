"""Round numbers for axes and thresholds. They read better than a row's own value, and don't give it away."""

import math


def round_step(most: float) -> float:
    """The largest 1, 2 or 5 times a power of ten that is at most `most`."""
    if not 1e-300 < most < math.inf:
        return 1.0
    power = math.floor(math.log10(most))
    return max(step for digit in (0.5, 1, 2, 5) if (step := float(f"{digit}e{power}")) <= most)


def on_grid(value: float, step: float) -> float:
    """The nearest multiple of a round step, without a tail of binary digits."""
    return round(round(value / step) * step, 1 - math.floor(math.log10(step))) + 0.0


def widened(low: float, high: float, step: float) -> tuple[float, float]:
    """The nearest multiples of `step` that hold a range, at least one step apart."""
    first = math.floor(low / step + 1e-9)
    return on_grid(first * step, step), on_grid(max(math.ceil(high / step - 1e-9), first + 1) * step, step)


def shortest_between(low: float, high: float) -> float:
    """A number of few digits that is well inside a gap, or `high` if the gap has no inside."""
    middle, reach = low / 2 + high / 2, 0.45 * (high - low)
    for digits in range(17):
        if abs((number := float(f"{middle:.{digits}e}")) - middle) <= reach and low < number < high:
            return number
    return high

"""Round numbers for axes, bins and cuts. They read better than a row's value, and don't give it away."""

import math

import numpy as np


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


def roundest(above: float, up_to: float) -> float:
    """The middle multiple, in that span, of the largest step of 1, 5 or 2 and zeros that has any there."""
    if above < 0 <= up_to:
        return 0.0
    largest = math.floor(math.log10(max(-above, up_to)))
    for power in range(largest, max(largest - 15, -300), -1):
        for digit in (10, 5, 2):
            step = digit * 10.0**power
            middle = round((above / 2 + up_to / 2) / step)
            for multiple in (middle, middle + 1):
                if abs(multiple * step - above) > (up_to - above) * 1.5:
                    continue
                edge = float(f"{multiple * digit}e{power}")
                if above < edge <= up_to:
                    return edge
    return up_to


def roundest_date(above: float, up_to: float) -> float:
    """The start of a year, or else of a month, a day, an hour or a minute. Times are in days since 1970."""
    end = np.datetime64(round(up_to * 86_400), "s")
    for unit in ("Y", "M", "D", "h", "m", "s"):
        start = end.astype(f"datetime64[{unit}]").astype("datetime64[s]")
        edge = int(start.astype(np.int64)) / 86_400
        if above < edge <= up_to:
            return edge
    return up_to

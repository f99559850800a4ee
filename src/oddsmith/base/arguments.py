"""Numbers and lists as callers give them, checked."""

import math
from collections.abc import Iterable
from decimal import Decimal
from numbers import Integral, Real
from typing import Any

import numpy as np

from oddsmith.base.errors import DataError, LimitError, OddsmithError, RuleError


def finite_number(value: object, name: str, error: type[OddsmithError] = RuleError) -> float:
    """An argument as a float. Booleans, NaN and infinity are refused."""
    if isinstance(value, bool) or not isinstance(value, float | Real | Decimal) or not math.isfinite(value):
        raise error(f"{name} is {value!r:.60}. Give a finite number.")
    # A float32 0.7 means 0.7, not 0.699999988.
    return float(str(value)) if isinstance(value, np.float32) else float(value)


def share(value: object, name: str, example: float, error: type[OddsmithError] = DataError) -> float:
    """An argument that must lie strictly between 0 and 1."""
    number = finite_number(value, name, error)
    if not 0 < number < 1:
        raise error(f"{name} is {number:g}. Give a number above 0 and below 1, such as {example}.")
    return number


def whole_number(value: object, name: str, least: int, most: int) -> int:
    """An argument that must be a whole number from `least` to `most`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise DataError(f"{name} is {value!r:.60}. Give a whole number from {least}.")
    if int(value) > most:
        raise LimitError(f"{name} is {int(value):,}, and the most is {most:,}. Give a smaller number.")
    return int(value)


def flattened(items: Iterable[Any]) -> list[Any]:
    """Arguments given one by one or in a list, array or series."""
    found: list[Any] = []
    for item in items:
        if isinstance(item, np.ndarray):
            item = item.ravel()
        if isinstance(item, Iterable) and not isinstance(item, str | bytes):
            found.extend(item)
        else:
            found.append(item)
    return found

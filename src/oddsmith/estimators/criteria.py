"""Information criteria, and the record of a step that lowered one."""

import math
from typing import Literal

from msgspec import Struct


def information_criteria(loss: float, size: float, n: float) -> tuple[float, float]:
    """AICc and BIC, from the negative log-likelihood of `size` parameters on `n` rows.

    AICc is NaN unless the rows outnumber the parameters by two.
    """
    aicc = math.nan
    if n > size + 1:
        aicc = 2 * loss + 2 * size * n / (n - size - 1)
    return aicc, 2 * loss + size * math.log(n)


class Move(Struct, frozen=True):
    """A step of a stepwise search, and the model that it led to."""

    action: Literal["start", "add", "drop"]
    term: str | None
    terms: int
    parameters: int
    log_likelihood: float
    aicc: float | None
    bic: float

"""`compare`: a test of one model against another, or of one set of scores against another."""

from typing import Any

import polars as pl

from oddsmith.api.model import Model, fitted_of
from oddsmith.decision.scores import Scores
from oddsmith.model import comparing


def compare(a: Model | Scores, b: Model | Scores, **options: Any) -> pl.DataFrame:
    """Test whether the larger of two nested models fits better, in either order.

    For two Scores: DeLong's test of AUC and McNemar's tests, with the options `thresholds` and `level`.
    """
    return comparing.compare(fitted_of(a), fitted_of(b), **options)

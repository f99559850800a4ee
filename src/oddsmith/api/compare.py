"""`compare`: a test of one model against another, or of one set of scores against another."""

from typing import Any

import polars as pl

from oddsmith.api.model import Model, fitted_of
from oddsmith.api.scores import Scores
from oddsmith.base.errors import DataError
from oddsmith.model.comparing import compare_models


def compare(a: Model | Scores, b: Model | Scores, **options: Any) -> pl.DataFrame:
    """Test whether the larger of two nested models fits better, in either order.

    For two Scores: DeLong's test of AUC and McNemar's tests, with the options `thresholds` and `level`.
    """
    if isinstance(a, Scores) and isinstance(b, Scores):
        return a.compare(b, **options)
    if not (isinstance(a, Model) and isinstance(b, Model)):
        raise DataError(
            f"compare was given a {type(a).__name__} and a {type(b).__name__}. Give two Models or two Scores."
        )
    if options:
        raise DataError(f"{next(iter(options))} goes with two Scores, and these are Models. Leave it out.")
    return compare_models(fitted_of(a), fitted_of(b))

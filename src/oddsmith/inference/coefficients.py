"""The table of estimates, in the columns' own units and with R's names and signs."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
import polars as pl

from oddsmith.base.arrays import Floats, Integers, lowest, shared_ones
from oddsmith.base.distributions import critical_value, normal_p
from oddsmith.base.tables import frame
from oddsmith.inference.equations import Equations

# Given the parameters and numbers that make up each row, from a table's Wald columns to better ones.
Revise = Callable[[Integers, Floats, dict[str, Floats]], dict[str, Floats]]


def _listing(equations: Equations) -> tuple[dict[str, Any], Integers, Floats]:
    """The table's naming columns, the parameter in each row, and the sign that it is shown with."""
    family, names = equations.family, equations.encoding.column_names
    if family.kind == "ordinal":
        cuts, every = equations.names, np.arange(family.size)
        return {"term": cuts + names[1:]}, every, np.where(every < len(cuts), -1.0, 1.0)
    first = 0 if equations.encoding.intercept else 1
    parameters = family.layout[:, first:].ravel()
    naming = {"term": names[first:] * len(family.layout)}
    if family.kind == "multinomial":
        naming = {"level": [label for label in equations.names for _ in names[first:]], **naming}
    return naming, parameters, shared_ones(len(parameters))


def coefficient_table(
    equations: Equations, level: float = 0.95, revise: Revise | None = None
) -> pl.DataFrame:
    """Aliased columns are null, as is all inference without a covariance."""
    raw = equations.recentred(np.zeros(len(equations.centres)))
    naming, parameters, signs = _listing(raw)
    estimates = raw.parameters[parameters] * signs
    errors = estimates * np.nan if raw.covariance is None else np.sqrt(raw.covariance.diagonal()[parameters])
    if not lowest(raw.kept):
        aliased = np.isin(parameters, raw.family.layout[:, ~raw.kept])
        estimates[aliased] = errors[aliased] = np.nan
    columns = wald_columns(estimates, errors, level)
    columns = revise(parameters[:, None], signs[:, None], columns) if revise else columns
    # Making a series costs more than a small fit's Newton step, so one is made and cut up.
    figures, rows = pl.Series("", np.array([*columns.values()]).ravel(), nan_to_null=True), len(parameters)
    naming["term"] = _term_column(tuple(naming["term"]))
    return frame(naming | {name: figures.slice(place * rows, rows) for place, name in enumerate(columns)})


@lru_cache(maxsize=1)
def _term_column(names: tuple[str, ...]) -> pl.Series:
    """A loop of small fits, over resamples or groups, asks for the same names each time."""
    return pl.Series("term", names, pl.String)


def wald_columns(estimates: Floats, errors: Floats, level: float) -> dict[str, Floats]:
    statistics, margins = estimates / errors, critical_value(level) * errors
    return {
        "estimate": estimates,
        "std_error": errors,
        "statistic": statistics,
        "p_value": normal_p(statistics) if np.count_nonzero(errors > 0) else errors,
        "lower": estimates - margins,
        "upper": estimates + margins,
    }

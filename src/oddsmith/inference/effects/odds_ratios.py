"""Odds ratios: what one change in one column does to the odds, the other columns staying as they are.

Under the logit link, each is the exponential of a change in the linear predictor. Other links have none.
"""

from collections.abc import Iterator, Mapping, Sequence
from functools import reduce
from typing import Any

import numpy as np
import polars as pl

from oddsmith.base.errors import FitError
from oddsmith.base.records import replace
from oddsmith.base.tables import frame
from oddsmith.base.words import spelt
from oddsmith.family.link import Link
from oddsmith.inference.effects.changes import ChangeContrasts, change_contrasts
from oddsmith.inference.effects.steps import Step
from oddsmith.inference.equations import Equations
from oddsmith.inference.wald import USUAL_LEVEL, Contrasts, Estimates, Revision, wald_estimates


def require_odds_ratios(link: Link) -> None:
    """Refuse a link under which a change in a column doesn't multiply every row's odds alike."""
    if not link.is_logit:
        instead = spelt("marginal_effects()", "oddsmith analyse --show marginal-effects")
        raise FitError(
            f"Odds ratios need the logit link, and this model has the {link.name} link, under which a "
            f"column's effect on the odds differs from row to row. Use its marginal effects: {instead}"
        )


def odds_ratio_table(
    equations: Equations,
    steps: Mapping[str, Step] | Step | None = None,
    levels: Mapping[str, Any] | str = "reference",
    at: Mapping[str, Any] | None = None,
    level: float = USUAL_LEVEL,
    revise: Revision | None = None,
    only: Sequence[str] | None = None,
    *,
    with_facts: bool = False,
) -> pl.DataFrame:
    """Each change's odds ratio and interval. `model.statistics.odds_ratios` describes the arguments."""
    require_odds_ratios(equations.family.link)
    parts = list(change_contrasts(equations.encoding, steps, levels, at or {}, only))
    return ratios_of(equations, parts, level, revise, with_facts=with_facts)


def ratios_of(
    equations: Equations,
    parts: list[ChangeContrasts],
    level: float,
    revise: Revision | None,
    *,
    with_facts: bool = False,
) -> pl.DataFrame:
    """The odds ratio of each of these changes, in each equation."""
    tables = []
    for equation, part in _in_each_equation(equations, parts):
        estimates = _estimates(equations, equation, part, level, revise)
        with np.errstate(over="ignore"):
            figures = {
                "odds_ratio": np.exp(estimates.estimate),
                "lower": np.exp(estimates.lower),
                "upper": np.exp(estimates.upper),
                "p_value": estimates.p_value,
            }
        tables.append(_table(equations, equation, part, figures, with_facts))
    return _stacked(tables)


def linear_predictor_changes(
    equations: Equations, steps: Mapping[str, Step] | Step | None = None, only: Sequence[str] | None = None
) -> pl.DataFrame:
    """What each of the same changes adds to the linear predictor, under any link, with Wald's interval."""
    parts = list(change_contrasts(equations.encoding, steps, "reference", {}, only))
    tables = []
    for equation, part in _in_each_equation(equations, parts):
        estimates = _estimates(equations, equation, part, USUAL_LEVEL, None)
        figures = {
            "estimate": estimates.estimate,
            "lower": estimates.lower,
            "upper": estimates.upper,
            "p_value": estimates.p_value,
        }
        tables.append(_table(equations, equation, part, figures, with_facts=True))
    return _stacked(tables)


def _stacked(tables: list[pl.DataFrame]) -> pl.DataFrame:
    """Unlike `pl.concat`, this needs none of Polars' threads, which a forked process lacks."""
    return reduce(pl.DataFrame.vstack, tables)


def _in_each_equation(
    equations: Equations, parts: list[ChangeContrasts]
) -> Iterator[tuple[int, ChangeContrasts]]:
    """For each equation that has slopes of its own. An empty part gives an empty table its columns."""
    for equation in range(len(equations.family.slope_layout)):
        for part in parts or [ChangeContrasts.empty()]:
            yield equation, part


def _estimates(
    equations: Equations, equation: int, part: ChangeContrasts, level: float, revise: Revision | None
) -> Estimates:
    """The changes in one equation's linear predictor."""
    contrasts = Contrasts(equations.family.layout[equation][part.columns], part.numbers)
    changes = contrasts.values(equations.parameters) + part.offsets
    changes[~equations.estimable(part.columns, part.numbers)] = np.nan
    covariance = equations.covariance
    wald = wald_estimates(changes, contrasts.standard_errors(covariance), contrasts.df(covariance), level)
    if revise is None:
        return wald
    revised = revise(contrasts, wald)
    # A profile tests the coefficients against zero, which is not a ratio of 1 if the offset moves too.
    is_other_test = (part.offsets != 0) & (revised.p_value != wald.p_value)
    return replace(revised, p_value=np.where(is_other_test, np.nan, revised.p_value))


def _table(
    equations: Equations, equation: int, part: ChangeContrasts, figures: Mapping[str, Any], with_facts: bool
) -> pl.DataFrame:
    """The figures, between the columns that say which change each is for."""
    changes = part.changes
    texts: dict[str, Sequence[str | None]] = {}
    if levels := equations.family.slope_names(equations.label_names):
        texts["level"] = [levels[equation]] * len(changes)
    texts["term"] = [change.term for change in changes]
    texts["contrast"] = [change.contrast for change in changes]
    texts["at"] = part.settings
    columns = {name: pl.Series(column, dtype=pl.String) for name, column in texts.items()}
    columns |= figures
    columns["variable"] = pl.Series(part.variables, dtype=pl.String)
    if with_facts:
        columns["step"] = pl.Series([change.step for change in changes], dtype=pl.Float64)
        columns["held"] = pl.Series([part.held] * len(changes), dtype=pl.String)
    return frame(columns)

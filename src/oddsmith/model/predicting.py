"""Predictions for new rows, with any intervals, reasons and budget of alarms."""

from collections.abc import Callable
from fractions import Fraction
from functools import partial
from typing import Any, Unpack

import polars as pl

from oddsmith.base.arguments import whole_number
from oddsmith.base.errors import FitError
from oddsmith.base.output import PathLike
from oddsmith.base.words import spelt
from oddsmith.columns.table import Table
from oddsmith.dataset.access import SourceOptions
from oddsmith.decision.rules.top import read_top
from oddsmith.estimators.abilities import Ability
from oddsmith.formula.new_rows.problems import Problems
from oddsmith.inference.effects.reasons import MOST_REASONS, Reasons
from oddsmith.inference.wald import USUAL_LEVEL
from oddsmith.model.fitted import FittedModel
from oddsmith.model.new_data import (
    each_table,
    open_new,
    predict_table,
    score_plain_array,
    within_budget,
)


def predict(
    model: FittedModel,
    data: Any,
    *,
    interval: bool | float = False,
    reasons: int | None = None,
    top: float | None = None,
    **reading: Unpack[SourceOptions],
) -> pl.DataFrame:
    """A probability, a decision and any problem for each row."""
    budget = scoring_budget(model, top)
    predict_one = predictor(model, interval, reasons, for_budget=budget is not None)
    if not (interval or reading or reasons) and budget is None:
        linear_predictors = score_plain_array(model.equations, data)
        if linear_predictors is not None:
            return model.policy.predictions(linear_predictors, Problems(linear_predictors.shape[1]).series())
    dataset = open_new(model.equations, data, reading, once=True)
    first, *others = each_table(predict_one, dataset, model.equations)
    table = pl.concat([first, *others]) if others else first
    if budget is None:
        return table
    return within_budget(model.equations, budget, [table], table.__len__)(table)


def predict_to(
    model: FittedModel,
    path: PathLike,
    data: Any,
    *,
    interval: bool | float = False,
    reasons: int | None = None,
    top: float | None = None,
    **reading: Unpack[SourceOptions],
) -> None:
    """Write `predict`'s table to a file, partition by partition. A budget takes a pass of its own."""
    from oddsmith.io.writing import PREDICTIONS, check_table_destination, write_tables

    budget = scoring_budget(model, top)
    predict_one = predictor(model, interval, reasons, for_budget=budget is not None)
    dataset = open_new(model.equations, data, reading, once=budget is None)
    inputs = (*model.inputs, *dataset.paths)
    check_table_destination(path, inputs, PREDICTIONS)
    if budget is None:
        tables = each_table(predict_one, dataset, model.equations)
    else:
        first_pass = each_table(predictor(model, for_budget=True), dataset, model.equations)
        decide = within_budget(model.equations, budget, first_pass, dataset.count_rows)
        tables = map(decide, each_table(predict_one, dataset, model.equations))
    write_tables(tables, path, inputs, kind=PREDICTIONS)


def predictor(
    model: FittedModel, interval: bool | float = False, reasons: int | None = None, for_budget: bool = False
) -> Callable[[Table], pl.DataFrame]:
    """`predict` for one table. It doesn't refer to the training rows, so it can be sent to a worker."""
    model.abilities.require(Ability.PROBABILITIES, "A prediction")
    if interval:
        model.abilities.require(Ability.PROBABILITY_CURVE, "An interval for a probability")
        model.abilities.require(Ability.STANDARD_ERRORS, "An interval for a probability")
    level = USUAL_LEVEL if interval is True else interval
    return partial(
        predict_table, model.policy, level=level, reasons=reason_finder(model, reasons), for_budget=for_budget
    )


def reason_finder(model: FittedModel, count: int | None) -> Reasons | None:
    """What finds so many reasons for each row, if any are asked for."""
    count = 0 if count is None else whole_number(count, "reasons", 0, MOST_REASONS)
    if not count:
        return None
    _require_event(model, "A reason pushes a row towards the event", "reasons")
    return Reasons(model.equations, model.average_row("A reason"), count)


def scoring_budget(model: FittedModel, top: float | None) -> int | Fraction | None:
    """The number or the share of rows that `top` allows an alarm, if it is given."""
    if top is None:
        return None
    _require_event(model, "A budget picks the rows in which the event is likeliest", "top")
    return read_top(top)


def _require_event(model: FittedModel, purpose: str, keyword: str) -> None:
    if model.family.event is None:
        raise FitError(
            f"{purpose}, and a model of {len(model.labels)} labels has no event. "
            f"Leave out {spelt(keyword, '--' + keyword)}, or fit one label against the rest."
        )

"""`screen`: which columns tell the labels apart on their own."""

from collections.abc import Iterator
from typing import Any, Unpack

import numpy as np
import polars as pl

from oddsmith.base.arrays import Floats
from oddsmith.base.errors import FormulaError
from oddsmith.base.keywords import checks_keywords
from oddsmith.base.progress import announce
from oddsmith.base.threads import in_threads, own_threads
from oddsmith.data.levels import value_name
from oddsmith.data.options import ReadOptions
from oddsmith.data.table import member_prefix
from oddsmith.design.formula import Formula
from oddsmith.design.requests import NumberRequest
from oddsmith.design.survey import FactorReading, NumberReading, read_request
from oddsmith.engine.access import open_whole
from oddsmith.engine.memory import label_totals
from oddsmith.inference.lone_fits import LoneFits
from oddsmith.inference.screening import Job, Screen, joined, screen_table
from oddsmith.model.notes import label_without_rows
from oddsmith.model.plan import Wishes, make_plan
from oddsmith.model.split_cases import SplitCases


@checks_keywords
def screen(
    data: Any,
    label: Any,
    *,
    event: Any = None,
    ordered: Any = None,
    weights: Any = None,
    split: Any = None,
    seed: int = 0,
    **reading: Unpack[ReadOptions],
) -> pl.DataFrame:
    """Fit each column alone to the training rows that have it, and rank the columns, best first.

    The arguments are those of `fit`. Each member of a group is a column. A formula for `label`, such as
    "y ~ . - cost", says which columns to try.
    """
    wishes = Wishes(label, event, ordered, weights, split=split, seed=seed)
    table = open_whole(wishes.ready(data), reading, wishes.columns())
    plan = make_plan(table, wishes)
    _check_single_columns(plan.formula)
    rows = SplitCases(table, plan, wishes)
    training = rows.selections["train"]
    codes = rows.cases.labels.codes if training.rows is None else rows.cases.labels.codes[training.rows]
    if not (totals := label_totals(codes, training.weights, len(rows.labels))).all():
        raise label_without_rows(rows.labels, totals, (), len(rows.parts) > 1)
    announce("Fitting each column alone")
    counts = np.ones(len(codes)) if training.weights is None else training.weights.astype(float)
    jobs = list(_jobs(rows, plan.formula, Screen(codes, counts, len(rows.labels), rows.kind)))
    with own_threads():
        fits = joined(list(in_threads(lambda job: job[1](), jobs)))
    return screen_table([name for names, _ in jobs for name in names], fits, _estimates(rows, fits))


def _check_single_columns(formula: Formula) -> None:
    if not formula.terms:
        raise FormulaError("There is no column to screen besides the label and identifiers. Name some.")
    curved = any(isinstance(each, NumberRequest) and each.curve for each in formula.requests)
    if curved or formula.offset is not None or not formula.intercept or len(formula.terms[-1]) > 1:
        raise FormulaError(
            "A screen fits single columns, each with an intercept. Leave interactions, curves, offsets "
            "and - 1 out of the formula, or give just the label's name."
        )


def _jobs(rows: SplitCases, formula: Formula, screen: Screen) -> Iterator[Job]:
    chosen = rows.selections["train"].rows

    def training(column: Any) -> Any:
        return column if chosen is None else column[chosen]

    numbers = {}
    for request in formula.requests:
        reading = read_request(rows.cases.table, request)
        reading.missing  # noqa: B018 - looking for missing values is what refuses infinite ones.
        if isinstance(reading, NumberReading):
            numbers[request.name] = training(reading.values)
        elif isinstance(reading, FactorReading):
            yield screen.factor(request.name, training(reading.levels.codes))
        else:
            prefix = member_prefix(request.name, reading.request.bare)
            names = [f"{prefix}{number + 1}" for number in range(reading.matrix.shape[1])]
            yield from screen.matrix(names, training(reading.matrix), reading.extent)
    if numbers:
        matrix = np.array(list(numbers.values())).T
        yield from screen.matrix(list(numbers), matrix, (matrix.min(axis=0), matrix.max(axis=0)))


def _estimates(rows: SplitCases, fits: LoneFits) -> dict[str, Floats]:
    if rows.kind == "multinomial":
        names = (f"estimate_{value_name(label)}" for label in rows.labels[1:])
        return dict(zip(names, fits.slopes.T, strict=True))
    slope = {"estimate": fits.slopes[:, 0], "std_error": fits.errors[:, 0]}
    return slope if rows.kind == "ordinal" else {"intercept": fits.intercepts[:, 0], **slope}

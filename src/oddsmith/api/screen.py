"""`screen`: which columns tell the labels apart on their own."""

from dataclasses import replace
from typing import Any, Unpack

import numpy as np
import polars as pl

from oddsmith.base.errors import FormulaError
from oddsmith.base.forks import require_polars
from oddsmith.base.keywords import checks_keywords
from oddsmith.base.progress import announce
from oddsmith.columns.levels import value_name
from oddsmith.columns.options import ReadOptions
from oddsmith.columns.table import Table
from oddsmith.dataset.access import open_whole
from oddsmith.family.choose import family_class
from oddsmith.formula.expand import Formula
from oddsmith.formula.terms.interface import PlainColumns, Request
from oddsmith.inference.screening.jobs import ScreenedOutcome
from oddsmith.inference.screening.ranking import screen_table
from oddsmith.prepare.plan import make_plan
from oddsmith.prepare.spec import FitSpec
from oddsmith.prepare.steps import split_table
from oddsmith.prepare.study import refuse_groups
from oddsmith.sampling.splits import Selection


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
    """Fit a logistic model of each column alone to the training rows that have it, and rank them.

    The arguments are those of `fit`. Each member of a group is a column. A formula for `label`, such as
    "y ~ . - cost", says which columns to try.
    """
    require_polars("Screening")
    spec = FitSpec(label, event, ordered, weights, split=split, seed=seed)
    table = open_whole(spec.ready(data), reading, spec.columns())
    _check_single_columns(make_plan(table, spec).formula)
    rows = split_table(table, spec)

    announce("Fitting each column alone")
    training = rows.selections["train"]
    codes = training.pick(rows.codes)
    counts = np.ones(len(codes)) if training.weights is None else training.weights.astype(float)
    # Each model has two columns, its intercept and its slope.
    family = family_class(len(rows.labels), rows.is_ordered)(2, len(rows.labels))
    variables = [
        _training_columns(request, rows.cases.table, training) for request in rows.plan.formula.requests
    ]
    label_names = [value_name(each) for each in rows.labels]
    return screen_table(variables, ScreenedOutcome(codes, counts, family), label_names)


def _check_single_columns(formula: Formula) -> None:
    refuse_groups(formula, "A screen")
    if not formula.terms:
        raise FormulaError("There is no column to screen besides the label and identifiers. Name some.")
    has_curve = any(request.is_curved for request in formula.requests)
    has_interaction = any(len(term) > 1 for term in formula.terms)
    if has_curve or has_interaction or formula.offset is not None or not formula.intercept:
        raise FormulaError(
            "A screen fits single columns, each with an intercept. Leave interactions, curves, offsets "
            "and - 1 out of the formula, or give just the label's name."
        )


def _training_columns(request: Request, table: Table, training: Selection) -> PlainColumns:
    """One variable's training rows, after the checks that `fit` would make of it."""
    reading = request.read(table)
    reading.missing  # noqa: B018 - looking for missing values is what refuses infinite ones.
    reading.check_codes(table, training)
    columns = reading.plain_columns()
    return replace(columns, values=training.pick(columns.values))

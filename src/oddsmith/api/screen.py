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
from oddsmith.engine.memory import label_totals
from oddsmith.family.choose import family_of
from oddsmith.formula.expand import Formula
from oddsmith.formula.terms.interface import PlainColumns, Request
from oddsmith.inference.screening.jobs import ScreenedOutcome
from oddsmith.inference.screening.ranking import screen_table
from oddsmith.model.notes import label_without_rows
from oddsmith.prepare.plan import FitSpec, make_plan
from oddsmith.prepare.split_cases import SplitCases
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
    """Fit each column alone to the training rows that have it, and rank the columns, best first.

    The arguments are those of `fit`. Each member of a group is a column. A formula for `label`, such as
    "y ~ . - cost", says which columns to try.
    """
    require_polars("Screening")
    spec = FitSpec(label, event, ordered, weights, split=split, seed=seed)
    table = open_whole(spec.ready(data), reading, spec.columns())
    plan = make_plan(table, spec)
    _check_single_columns(plan.formula)
    rows = SplitCases(table, plan, spec)
    training = rows.selections["train"]
    codes = rows.cases.labels.codes if training.rows is None else rows.cases.labels.codes[training.rows]
    if not (totals := label_totals(codes, training.weights, len(rows.labels))).all():
        raise label_without_rows(rows.labels, totals, (), len(rows.parts) > 1)
    announce("Fitting each column alone")
    counts = np.ones(len(codes)) if training.weights is None else training.weights.astype(float)
    family = family_of(rows.kind, 2, len(rows.labels))
    variables = [_training_columns(request, rows.cases.table, training) for request in plan.formula.requests]
    label_names = [value_name(each) for each in rows.labels]
    return screen_table(variables, ScreenedOutcome(codes, counts, family), label_names)


def _check_single_columns(formula: Formula) -> None:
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
    if training.rows is None:
        return columns
    return replace(columns, values=columns.values[training.rows])

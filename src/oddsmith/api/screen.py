"""`screen`: which columns tell the labels apart on their own."""

from collections.abc import Iterator
from typing import Any, Unpack

import numpy as np
import polars as pl

from oddsmith.base.arrays import Floats, Numbers
from oddsmith.base.errors import FormulaError
from oddsmith.base.forks import require_polars
from oddsmith.base.keywords import checks_keywords
from oddsmith.base.progress import announce
from oddsmith.base.threads import in_threads, own_threads
from oddsmith.columns.levels import value_name
from oddsmith.columns.matrices import is_sparse
from oddsmith.columns.options import ReadOptions
from oddsmith.columns.table import member_prefix
from oddsmith.dataset.access import open_whole
from oddsmith.engine.memory import label_totals
from oddsmith.formula.expand import Formula
from oddsmith.formula.terms.number import NumberRequest
from oddsmith.formula.terms.readings import FactorReading, NumberReading, read_request
from oddsmith.inference.screening.leaks import LEAST_FIT, MOST_SUSPECTS, Leak, leak_in_column, leak_in_gaps
from oddsmith.inference.screening.ranking import Job, Screen, joined, screen_table
from oddsmith.inference.screening.univariate import LoneFits, entropies
from oddsmith.model.notes import label_without_rows
from oddsmith.prepare.plan import FitSpec, make_plan
from oddsmith.prepare.split_cases import SplitCases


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
    alone = Screen(codes, counts, len(rows.labels), rows.kind)
    readings = [read_request(rows.cases.table, request) for request in plan.formula.requests]
    jobs = list(_jobs(rows, readings, alone))
    with own_threads():
        fits = joined(list(in_threads(lambda job: job[1](), jobs)))
    names = [name for own, _ in jobs for name in own]
    leaks = _leaks(rows, readings, alone, names, fits)
    return screen_table(names, fits, _estimates(rows, fits), leaks)


def _leaks(
    rows: SplitCases, readings: list[Any], alone: Screen, names: list[str], fits: LoneFits
) -> dict[int, Leak]:
    """By place among the `names`. Only columns with gaps, or with a good fit, are looked at again."""
    totals, found = label_totals(alone.labels, alone.weights, alone.label_count), {}
    for place in np.flatnonzero(~np.isclose(fits.totals, totals).all(axis=1)).tolist():
        found[place] = leak_in_gaps(names[place], (totals - fits.totals[place]).clip(min=0), totals)
    nulls = entropies(fits.totals)
    suspects = np.flatnonzero((fits.df > 0) & (fits.loss <= (1 - LEAST_FIT) * nulls))
    chosen = rows.selections["train"].rows
    for place in suspects[np.argsort(fits.loss[suspects] / nulls[suspects])[:MOST_SUSPECTS]].tolist():
        if not found.get(place) and (values := _column(readings, names[place])) is not None:
            values = values if chosen is None else values[chosen]
            found[place] = leak_in_column(names[place], values, alone.labels, alone.weights, len(totals))
    return {place: leak for place, leak in found.items() if leak is not None}


def _column(readings: list[Any], name: str) -> Numbers | None:
    """A number's values or a factor's codes. A member of a group, such as a pixel, is no leak."""
    for reading in readings:
        if isinstance(reading, NumberReading | FactorReading):
            if reading.request.name == name:
                return reading.levels.codes if isinstance(reading, FactorReading) else reading.values
        elif reading.request.bare:
            member = int(name.removeprefix(member_prefix(reading.request.name, bare=True))) - 1
            column = reading.matrix[:, [member]]
            return np.asarray(column.toarray() if is_sparse(column) else column, dtype=float).ravel()
    return None


def _check_single_columns(formula: Formula) -> None:
    if not formula.terms:
        raise FormulaError("There is no column to screen besides the label and identifiers. Name some.")
    curved = any(isinstance(each, NumberRequest) and each.curve for each in formula.requests)
    if curved or formula.offset is not None or not formula.intercept or len(formula.terms[-1]) > 1:
        raise FormulaError(
            "A screen fits single columns, each with an intercept. Leave interactions, curves, offsets "
            "and - 1 out of the formula, or give just the label's name."
        )


def _jobs(rows: SplitCases, readings: list[Any], screen: Screen) -> Iterator[Job]:
    chosen = rows.selections["train"].rows

    def training(column: Any) -> Any:
        return column if chosen is None else column[chosen]

    numbers = {}
    for reading in readings:
        request = reading.request
        reading.missing  # noqa: B018 - looking for missing values is what refuses infinite ones.
        if isinstance(reading, NumberReading):
            reading.check_codes(rows.selections["train"])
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

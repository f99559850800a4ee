"""Runs a model's equations over a table that it hasn't seen."""

from typing import Any

import numpy as np
import polars as pl

from oddsmith.base.arrays import Floats
from oddsmith.base.errors import DataError
from oddsmith.base.notes import Note
from oddsmith.base.words import counted
from oddsmith.data.labels import Labels, match_labels
from oddsmith.data.options import ReadOptions
from oddsmith.data.table import Table, open_table
from oddsmith.design.scoring import NewRows
from oddsmith.inference.equations import Equations
from oddsmith.model.cases import read_cases
from oddsmith.model.memory_rows import score_context
from oddsmith.model.rows import Setup
from oddsmith.model.scored import Scored


def open_new(equations: Equations, data: Any, reading: ReadOptions) -> Table:
    """A flat list or array of as many numbers as the model's one group has is a single row."""
    groups = equations.encoding.groups
    if isinstance(data, np.ndarray | list | tuple) and len(groups) == 1 and groups[0][0].width > 1:
        shape = (
            data.shape
            if isinstance(data, np.ndarray)
            else (len(data),)
            if data and np.isscalar(data[0])
            else ()
        )
        if shape in ((groups[0][0].width,), groups[0][0].shape):
            data = np.reshape(data, (1, -1))
    return open_table(data, reading, raw=True)


def score_table(equations: Equations, data: Any, reading: ReadOptions) -> tuple[Floats, pl.Series]:
    """Each row's logits, NaN where it can't be scored, and its problems."""
    rows, logits = read_new_rows(equations, data, reading)
    return logits, rows.problems()


def read_new_rows(equations: Equations, data: Any, reading: ReadOptions) -> tuple[NewRows, Floats]:
    rows = NewRows(equations.encoding, open_new(equations, data, reading))
    logits = _logits(equations, rows)
    rows.report_unexplained(np.isnan(logits[0]))
    return rows, logits


def _logits(equations: Equations, rows: NewRows) -> Floats:
    logits = equations.logits(rows.values)
    if rows.unusable.any():
        logits[:, rows.unusable] = np.nan
    return logits


def score_labelled(
    equations: Equations, setup: Setup, data: Any, labels: Any, reading: ReadOptions
) -> Scored:
    """The table's rows that have a label, with the fit's weights and subjects if it has those columns."""
    table = open_new(equations, data, reading)
    if labels is None and (table.bare or not setup.response):
        raise DataError("These rows need their labels. Pass them too: model.scores(X, y).")

    def read(given: Any, name: str, _: Floats | None) -> Labels:
        return Labels(match_labels(given, equations.labels, name), equations.labels, ())

    response = setup.response if labels is None else (labels,) if isinstance(labels, str) else ()
    cases = read_cases(table, response, labels, setup.weights and table.match(setup.weights), read)
    logits = cases.spread(_logits(equations, NewRows(equations.encoding, table)).T).T
    codes, weights = cases.labels.codes, cases.weights
    unknown = codes < 0 if weights is None else (codes < 0) | np.isnan(weights)
    if unknown.all():
        raise DataError("No row has a label, so there is nothing to evaluate. Check the label's column.")
    rows = np.flatnonzero(~unknown if weights is None else ~unknown & (weights > 0))
    context = score_context(cases, rows, cases.subjects(setup.subject), setup)
    if unknown.any():
        message = f"{counted(np.count_nonzero(unknown), 'row')} left out for a missing label or weight."
        context["source_notes"] = (Note("dropped_rows", response, message),)
    return Scored(
        equations, logits[:, rows], codes[rows], None if weights is None else weights[rows], context
    )

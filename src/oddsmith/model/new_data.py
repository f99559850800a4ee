"""Runs a model's equations over a table that it hasn't seen."""

from collections.abc import Mapping, Sized
from typing import Any

import numpy as np

from oddsmith.base.arrays import Floats
from oddsmith.base.errors import DataError
from oddsmith.base.notes import Note
from oddsmith.base.words import counted
from oddsmith.data.labels import Labels, match_labels
from oddsmith.data.options import ReadOptions
from oddsmith.data.table import Table, open_table
from oddsmith.design.encoding import Encoding
from oddsmith.design.scoring import NewRows, needed_columns
from oddsmith.design.variables import Group
from oddsmith.inference.equations import Equations
from oddsmith.model.cases import read_cases
from oddsmith.model.memory_rows import score_context
from oddsmith.model.rows import Setup
from oddsmith.model.scored import Scored


def open_new(equations: Equations, data: Any, reading: ReadOptions) -> Table:
    """Any table, or a single row: a dict, a pandas row, or as many numbers as the model's one group has."""
    groups = equations.encoding.groups
    if isinstance(data, list | tuple) and not data:
        rows = {group.name: np.empty((0, group.width)) for group, _ in groups}
        data = dict.fromkeys(needed_columns(equations.encoding), ()) | rows
    elif isinstance(data, np.ndarray | list | tuple):
        if len(groups) == 1 and _is_one_row(groups[0][0], data):
            data = np.reshape(data, (1, -1))
    elif isinstance(data, Mapping) or (getattr(data, "ndim", None) == 1 and hasattr(data, "to_dict")):
        data = [dict(data)] if _is_one_record(equations.encoding, data) else dict(data)
    return open_table(data, reading, raw=True)


def _is_one_record(encoding: Encoding, data: Any) -> bool:
    groups = {group.name: group for group, _ in encoding.groups}
    single = [
        _is_one_row(groups[name], data[name])
        if name in groups
        else np.isscalar(data[name]) or not isinstance(data[name], Sized)
        for name in needed_columns(encoding)
        if name in data
    ]
    return bool(single) and all(single)


def _is_one_row(group: Group, values: Any) -> bool:
    shape = getattr(values, "shape", ())
    while isinstance(values, list | tuple) and values:
        shape, values = (*shape, len(values), *getattr(values[0], "shape", ())), values[0]
    return shape in ((group.width,), group.shape)


def read_new_rows(equations: Equations, data: Any, reading: ReadOptions) -> tuple[NewRows, Floats]:
    """The rows with their problems, and their logits: NaN where they can't be scored."""
    rows = NewRows(equations.encoding, open_new(equations, data, reading))
    logits, problems = equations.logits(rows.values), rows.problems
    if np.count_nonzero(unscored := np.isnan(logits[0])):
        problems.report(unscored & ~problems.unusable, "its values are too large to compute with")
    if problems:
        logits[:, problems.unusable] = np.nan
    return rows, logits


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
    logits = cases.spread(read_new_rows(equations, table, reading)[1].T).T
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

"""Runs a model's equations over a table that it hasn't seen."""

from collections.abc import Callable, Iterator, Mapping, Sized
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from oddsmith.base.arrays import Floats, Integers
from oddsmith.base.errors import DataError
from oddsmith.base.words import counted, spelt
from oddsmith.columns.convert.pandas_index import check_aligned, with_index
from oddsmith.columns.outcome.labels import Labels, known_labels
from oddsmith.columns.table import Table
from oddsmith.dataset.access import SourceOptions, open_data, with_labels
from oddsmith.engine.engine import Result
from oddsmith.formula.encoding import Encoding
from oddsmith.formula.scoring_rows import NewRows, needed_columns
from oddsmith.formula.terms.group import Group
from oddsmith.inference.equations import Equations
from oddsmith.model.scored import Scored
from oddsmith.model.undetermined import report_undetermined
from oddsmith.notes.note import TextNote
from oddsmith.prepare.cases import Cases, read_cases
from oddsmith.prepare.rows import Setup
from oddsmith.prepare.split_cases import score_context, subjects_in

if TYPE_CHECKING:
    from oddsmith.dataset.dataset import Dataset


def open_new(
    equations: Equations, data: Any, reading: SourceOptions, labels: Any = None, once: bool = False
) -> "Table | Dataset":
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
    arrays = None if labels is None or isinstance(labels, str) else {"labels": labels}
    found = open_data(with_index(data), reading, None, arrays, raw=True, once=once)
    if isinstance(found, Table):
        return found
    from oddsmith.model.new_pieces import ready_to_score

    return ready_to_score(equations, found)


def each_table(
    function: Callable[[Table], Result], source: "Table | Dataset", equations: Equations | None = None
) -> Iterator[Result]:
    """The results for a table's pieces, in order. Given `equations`, only their columns are read."""
    if isinstance(source, Table):
        return iter([function(source)])
    from oddsmith.model.new_pieces import narrowed, on_table

    return (source if equations is None else narrowed(equations, source)).each(partial(on_table, function))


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


def read_new_rows(equations: Equations, data: Any, reading: SourceOptions) -> tuple[NewRows, Floats]:
    """The rows with their problems, and their logits: NaN where they can't be scored."""
    table = data if isinstance(data, Table) else open_new(equations, data, reading)
    rows = NewRows(equations.encoding, table if isinstance(table, Table) else table.collect())
    logits, problems = equations.logits(rows.values), rows.problems
    if np.count_nonzero(unscored := np.isnan(logits[0])):
        report_undetermined(equations, rows.values, unscored & ~problems.unusable, problems)
        problems.report(unscored & ~problems.unusable, "its values are too large to compute with")
    if problems:
        logits[:, problems.unusable] = np.nan
    return rows, logits


def score_labelled(
    equations: Equations, setup: Setup, data: Any, labels: Any, reading: SourceOptions
) -> Scored:
    """The table's rows that have a label, with the fit's weights and subjects if it has those columns."""
    check_aligned({"data": data, "labels": labels})
    data, labels = with_labels(data, labels)
    table = open_new(equations, data, reading, labels)
    if not isinstance(table, Table):
        from oddsmith.model.new_pieces import score_pieces

        scored = score_pieces(equations, setup, table, labels)
        if not scored.sums(None).totals.any():
            raise _nothing_scored(equations, table)
        return scored
    cases, rows, logits, unlabelled = label_rows(equations, setup, table, labels)
    subjects = subjects_in(cases, setup, needed_columns(equations.encoding))
    context = score_context(cases, rows, subjects, setup)
    context |= about_unlabelled(response_of(setup, labels), len(cases.labels.codes) - unlabelled, unlabelled)
    if len(rows) and np.isnan(logits[0]).all():
        raise _nothing_scored(equations, table)
    weights = None if cases.weights is None else cases.weights[rows]
    return Scored(equations, logits, cases.labels.codes[rows], weights, context)


def _nothing_scored(equations: Equations, source: "Table | Dataset") -> DataError:
    problem = next(filter(None, each_table(partial(_usual_problem, equations), source, equations)), None)
    return DataError(
        f"No row with a label can be scored: {problem or 'none has any weight'}. "
        "Give each column its values in the form that the model was fitted to."
    )


def _usual_problem(equations: Equations, table: Table) -> str | None:
    """The shortest is that of a row with no fault but the one that they all share."""
    problems = read_new_rows(equations, table, {})[0].problems
    return min(problems.series().filter(problems.unusable).head(1000), key=len, default=None)


def label_rows(
    equations: Equations, setup: Setup, table: Table, labels: Any
) -> tuple[Cases, Integers, Floats, int]:
    """The cases, those with a label and some weight, their logits, and how many lack a label or weight."""
    if labels is None and (table.bare or not setup.response):
        way = spelt("Pass them too: model.scores(X, y).", "Name their column: oddsmith evaluate --label y")
        raise DataError(f"These rows need their labels. {way}")

    def read(given: Any, name: str, weights: Floats | None) -> Labels:
        return known_labels(given, equations.labels, name, weights)

    response = response_of(setup, labels)
    blanked = table.without(setup.na, (*response, setup.weights))
    cases = read_cases(blanked, response, labels, weight_column(setup, table), read)
    logits = cases.spread(read_new_rows(equations, table, {})[1].T).T
    codes, weights = cases.labels.codes, cases.weights
    unknown = codes < 0 if weights is None else (codes < 0) | np.isnan(weights)
    rows = np.flatnonzero(~unknown if weights is None else ~unknown & (weights > 0))
    return cases, rows, logits[:, rows], int(np.count_nonzero(unknown))


def weight_column(setup: Setup, table: Table) -> str | None:
    """The one that the fit had, or else the one that the file itself names."""
    own = None if table.loaded is None else table.loaded.weight
    return (setup.weights and table.match(setup.weights)) or own


def response_of(setup: Setup, labels: Any) -> tuple[str, ...]:
    return setup.response if labels is None else (labels,) if isinstance(labels, str) else ()


def about_unlabelled(response: tuple[str, ...], labelled: int, unlabelled: int) -> dict[str, Any]:
    if not labelled:
        raise DataError("No row has a label, so there is nothing to evaluate. Check the label's column.")
    message = f"{counted(unlabelled, 'row')} left out for a missing label or weight."
    return (
        {"source_notes": (TextNote(kind="dropped_rows", columns=response, text=message),)}
        if unlabelled
        else {}
    )

"""Runs a model's equations over a table in pieces that it hasn't seen."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from oddsmith.columns.table import Table
from oddsmith.dataset.dataset import Dataset, LoadedPartition
from oddsmith.engine.engine import Result
from oddsmith.formula.expand import sources_of
from oddsmith.formula.scoring_rows import NewRows, needed_columns
from oddsmith.inference.equations import Equations
from oddsmith.model.new_data import about_unlabelled, label_rows, response_of, weight_column
from oddsmith.model.pooled import Marked, Marking, context_of, gather_scored
from oddsmith.model.scored import Scored
from oddsmith.prepare.rows import Setup
from oddsmith.sampling.assign_splits import subject_keys


def ready_to_score(equations: Equations, dataset: Dataset) -> Dataset | Table:
    """The pieces, once their columns are known to be there; or a table, if there are no rows."""
    if not dataset.head.height:
        return dataset.head if dataset.head.bare else dataset.collect()
    NewRows(equations.encoding, dataset.head)  # A column that is absent is no one piece's fault.
    return dataset


def narrowed(equations: Equations, dataset: Dataset, *others: str | None) -> Dataset:
    """Only the columns that the model needs. If any is absent, all stay: a group may be in flat columns."""
    needed = needed_columns(equations.encoding)
    if not all(map(dataset.head.match, needed)):
        return dataset
    return dataset.using([*needed, *filter(None, others)] or dataset.head.names[:1])


def score_pieces(equations: Equations, setup: Setup, dataset: Dataset, labels: Any) -> Scored:
    """`labels` is a column's name, None for the model's own, or an array that is already in the pieces."""
    given = labels if isinstance(labels, str) else None
    weights = weight_column(setup, dataset.head)
    used = narrowed(equations, dataset, given, *sources_of(setup.response), weights, setup.subject)
    if dataset.head.loaded is not None:
        label_rows(equations, setup, dataset.head, given)  # Nor is a label that is absent.
    return gather_scored(
        Marking(used, partial(_mark, equations, setup, given)),
        equations,
        {"data": context_of(setup, dataset)},
        {"data": dataset.count_rows() * max(len(setup.response), 1)},
        remark=partial(about_unlabelled, response_of(setup, labels)),
    )["data"]


def _mark(equations: Equations, setup: Setup, labels: str | None, slab: LoadedPartition) -> dict[str, Marked]:
    table = slab.table
    cases, rows, logits, unlabelled = label_rows(equations, setup, table, slab.arrays.get("labels", labels))
    sources = rows // 2 if cases.grouped else rows
    weights = None if cases.weights is None else cases.weights[rows]
    marked = Marked(logits, cases.labels.codes[rows], weights, sources, table.height, unlabelled=unlabelled)
    if setup.subject is not None and (name := table.match(setup.subject)):
        subjects = table.series(name)
        keys = np.asarray(subject_keys(subjects, slab.number))[sources]
        marked = marked._replace(subjects=subjects.gather(sources), subject_keys=keys)
    return {"data": marked}


def on_table(function: Callable[[Table], Result], slab: LoadedPartition) -> Result:
    return function(slab.table)

"""Runs a model's equations over a table that it hasn't seen, in memory, from files or on Dask's workers."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sized
from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from oddsmith.base.arrays import Floats
from oddsmith.base.errors import DataError
from oddsmith.base.records import replace
from oddsmith.base.words import counted, spelt
from oddsmith.columns.convert.pandas_index import check_aligned, with_index
from oddsmith.columns.outcome.labels import Labels, known_labels
from oddsmith.columns.table import Table
from oddsmith.dataset.access import SourceOptions, open_dataset, with_labels
from oddsmith.dataset.dataset import Dataset, LoadedPartition
from oddsmith.decision.rules.top import TopRows
from oddsmith.formula.encoding import Encoding
from oddsmith.formula.expand import sources_of
from oddsmith.formula.scoring_rows import NewRows
from oddsmith.formula.terms.group import Group
from oddsmith.formula.values import Values
from oddsmith.inference.effects.reasons import Reasons
from oddsmith.inference.equations import Equations
from oddsmith.model.deciding import DecisionPolicy, label_series
from oddsmith.model.new_survey import survey_columns, survey_of, survey_weights, with_survey
from oddsmith.model.passes import Found, RowCounts, ScoredPartition, ScoringPass
from oddsmith.model.scored import Scored
from oddsmith.model.scoring import gather
from oddsmith.model.undetermined import report_undetermined
from oddsmith.notes.note import Note
from oddsmith.prepare.cases import Cases, read_cases, subjects_in, subjects_of
from oddsmith.prepare.plan import Setup
from oddsmith.sampling.design import StudyDesign
from oddsmith.sampling.sampling import subject_keys
from oddsmith.sampling.splits import Selection

_MOST_PROBLEMS_COMPARED = 1000
# Beyond this many rows, opening an array takes no time beside scoring it.
_MOST_PLAIN_ROWS = 1000
_SCORE = "linear_predictor"


class UnlabelledRows(Note, frozen=True, kw_only=True, tag="unlabelled_rows"):
    """Some rows of a table that was given for evaluation have no label or no weight."""

    kind = "dropped_rows"
    count: int

    @property
    def message(self) -> str:
        """The note in a sentence."""
        return f"{counted(self.count, 'row')} left out for a missing label or weight."


class UnweightedRows(Note, frozen=True, kw_only=True, tag="unweighted_rows"):
    """A table that was given for evaluation lacks the sampling weights that the model was fitted with."""

    kind = "unweighted"

    @property
    def message(self) -> str:
        """The note in sentences."""
        return (
            f"The model was fitted with sampling weights, and these rows have no column {self.columns[0]}, "
            "so each counts once. If they come from a survey, add that column."
        )


# Opening the table.


def open_new(
    equations: Equations, data: Any, reading: SourceOptions, labels: Any = None, once: bool = False
) -> Dataset:
    """Open any table, or a single row, to be scored. `once` says that one pass over it will be enough."""
    arrays = None if labels is None or isinstance(labels, str) else {"labels": labels}
    table = with_index(_as_table(equations.encoding, data))
    dataset = open_dataset(table, reading, None, arrays, raw=True, once=once)
    if dataset.in_memory:
        return dataset
    if not dataset.head.height:
        return open_dataset(dataset.collect(), {})
    # An absent column is no one partition's fault, so it is reported here.
    NewRows(equations.encoding, dataset.head)
    return dataset


def _as_table(encoding: Encoding, data: Any) -> Any:
    """A single row, or none, as a table.

    A row is a dict, a pandas row, or as many numbers as the model's one group has.
    """
    groups = [group for group, _ in encoding.groups]
    if isinstance(data, list | tuple) and not data:
        empty_groups = {group.name: np.empty((0, group.width)) for group in groups}
        return dict.fromkeys(encoding.source_columns, ()) | empty_groups
    if isinstance(data, np.ndarray | list | tuple):
        if len(groups) == 1 and _is_one_row_of(groups[0], data):
            return np.reshape(data, (1, -1))
        return data
    is_pandas_row = getattr(data, "ndim", None) == 1 and hasattr(data, "to_dict")
    if isinstance(data, Mapping) or is_pandas_row:
        return [dict(data)] if _is_one_record(encoding, data) else dict(data)
    return data


def _is_one_record(encoding: Encoding, data: Any) -> bool:
    """Whether a mapping has a value for each of the model's columns, and not a list of them."""
    groups = {group.name: group for group, _ in encoding.groups}

    def is_one_value(name: str) -> bool:
        if name in groups:
            return _is_one_row_of(groups[name], data[name])
        return np.isscalar(data[name]) or not isinstance(data[name], Sized)

    present = [name for name in encoding.source_columns if name in data]
    return bool(present) and all(map(is_one_value, present))


def _is_one_row_of(group: Group, values: Any) -> bool:
    # np.shape would convert every row of a long list, and the first shows the shape.
    shape = []
    while isinstance(values, list | tuple) and values:
        shape.append(len(values))
        values = values[0]
    shape.extend(getattr(values, "shape", ()))
    return tuple(shape) in ((group.width,), group.shape)


def each_table(
    function: Callable[[Table], Found], dataset: Dataset, equations: Equations | None = None
) -> Iterator[Found]:
    """The function's result for each partition, in order. Given `equations`, only their columns are read."""
    if equations is not None:
        dataset = narrowed(equations, dataset)
    return dataset.each(partial(_on_table, function))


def _on_table(function: Callable[[Table], Found], partition: LoadedPartition) -> Found:
    return function(partition.table)


def narrowed(equations: Equations, dataset: Dataset, *others: str | None) -> Dataset:
    """The dataset, reading only the model's columns and the `others`."""
    if dataset.in_memory:
        return dataset
    encoding = equations.encoding
    needed = [*encoding.required_columns, *filter(dataset.head.match, encoding.group_columns)]
    # A group that isn't there under its own name may be in flat columns, so then all are read.
    if not all(map(dataset.head.match, needed)):
        return dataset
    return dataset.using([*needed, *filter(None, others)] or dataset.head.names[:1])


# Rows without labels.


def score_plain_array(equations: Equations, data: Any) -> Floats | None:
    """The linear predictors of a few rows like those of the matrix that was fitted, or None for other data.

    Such an array is already the model's values. Opening it as a table and looking for problems to describe
    would take longer than scoring it, so that is left for the arrays that have one.
    """
    if type(data) is not np.ndarray or data.dtype.kind != "f":
        return None
    group = equations.encoding.matrix
    if group is None or len(equations.encoding.source_columns) > 1 or equations.random is not None:
        return None
    matrix = data[None] if data.ndim == 1 else data
    if matrix.shape[1:] != (group.width,) or len(matrix) > _MOST_PLAIN_ROWS or group.has_outliers(matrix):
        return None
    linear_predictors = equations.linear_predictors(Values(len(matrix), {group.name: matrix}))
    return None if np.isnan(linear_predictors).any() else linear_predictors


def read_new_rows(equations: Equations, data: Any, reading: SourceOptions) -> tuple[NewRows, Floats]:
    """The rows with their problems, and their linear predictors, which are NaN where they can't be scored."""
    table = data if isinstance(data, Table) else open_new(equations, data, reading).collect()
    rows = NewRows(equations.encoding, table)
    problems = rows.problems
    linear_predictors = equations.linear_predictors(rows.values)
    unscored = np.isnan(linear_predictors[0])
    if unscored.any():
        report_undetermined(equations, rows.values, unscored & ~problems.unusable, problems)
        problems.report(unscored & ~problems.unusable, "its values are too large to compute with")
    if problems:
        linear_predictors[:, problems.unusable] = np.nan
    return rows, linear_predictors


def predict_table(
    policy: DecisionPolicy,
    table: Table,
    *,
    level: float = 0,
    reasons: Reasons | None = None,
    for_budget: bool = False,
) -> pl.DataFrame:
    """A probability, a decision and any problem for each row, with limits unless the `level` is zero.

    `for_budget` adds the scores that `within_budget` needs, and takes away again.
    """
    rows, linear_predictors = read_new_rows(policy.equations, table, {})
    predictions = policy.predictions(linear_predictors, rows.problems.series())
    if (random := policy.equations.random) is not None:
        predictions = predictions.hstack([pl.Series("new_group", random.has_new_group(rows.values))])
    if level:
        predictions = predictions.hstack(policy.limits(rows.values, linear_predictors, level))
    if reasons is not None:
        predictions = predictions.hstack(reasons.table(rows.values, np.isnan(linear_predictors[0])))
    if for_budget:
        predictions = predictions.hstack([pl.Series(_SCORE, linear_predictors[0])])
    return predictions


def within_budget(
    equations: Equations,
    top: int | Fraction,
    first_pass: Iterable[pl.DataFrame],
    count_rows: Callable[[], int],
) -> Callable[[pl.DataFrame], pl.DataFrame]:
    """From a first pass over a table's predictions, a function that decides each partition's in turn.

    Rows are ranked by their linear predictors, which still differ where probabilities have rounded to 1.
    """
    top_rows = TopRows.of(top, (each[_SCORE].to_numpy() for each in first_pass), count_rows)
    labels = label_series(equations.labels)

    def decide(predictions: pl.DataFrame) -> pl.DataFrame:
        scores = predictions[_SCORE]
        places = pl.Series(top_rows.alarms(scores.to_numpy())).cast(pl.UInt32).set(scores.is_nan(), None)
        return predictions.drop(_SCORE).with_columns(labels.gather(places))

    return decide


# Rows with labels.


def score_labelled(
    equations: Equations, setup: Setup, data: Any, labels: Any, reading: SourceOptions
) -> Scored:
    """The table's rows that have a label, with the fit's weights and design if it has their columns.

    `labels` is a column's name, an array, or None for the column that the model was fitted to.
    """
    check_aligned({"data": data, "labels": labels})
    data, labels = with_labels(data, labels)
    dataset = open_new(equations, data, reading, labels)
    column = labels if isinstance(labels, str) else None
    if not dataset.in_memory and (labels is None or column is not None):
        # An absent label is no one partition's fault either.
        read_labelled_cases(equations, setup, dataset.head, column)

    weights = weight_column(setup, dataset.head)
    survey = survey_of(setup, dataset.head, weights)
    roles = [weights, setup.subject, *setup.design.subject_within, *survey_columns(survey, dataset.head)]
    used = narrowed(equations, dataset, column, *sources_of(setup.response), *roles)
    score = partial(_score_partition, equations, setup, survey, column, dataset.in_memory)
    scoring = ScoringPass(used.reduce, score, design=survey)
    most_cases = dataset.count_rows() * max(len(setup.response), 1)
    notes = partial(_notes_on_labels, _response(setup, labels))
    scored = gather(scoring, equations, dataset, setup, {"data": most_cases}, notes)["data"]
    if scored.is_all_unscored():
        raise _nothing_scored(equations, dataset)
    if setup.design.is_survey and setup.weights is not None and weights is None:
        return scored.about(source_notes=(*scored.source_notes, UnweightedRows(columns=(setup.weights,))))
    return scored


def _score_partition(
    equations: Equations,
    setup: Setup,
    survey: StudyDesign | None,
    column: str | None,
    is_whole_table: bool,
    partition: LoadedPartition,
) -> dict[str, ScoredPartition]:
    table = partition.table
    cases = read_labelled_cases(equations, setup, table, partition.arrays.get("labels", column))
    if survey is not None:
        if cases.grouped:
            raise DataError(
                "The model was fitted to a survey, whose rows are single cases, and these labels are shares. "
                "Give each row one label."
            )
        cases = replace(cases, weights=survey_weights(survey, table, cases.weights))
    rows, of_source_rows = read_new_rows(equations, table, {})
    linear_predictors = cases.spread(of_source_rows.T).T

    is_unlabelled = cases.labels.codes < 0
    is_used = ~is_unlabelled
    if cases.weights is not None:
        is_unlabelled |= np.isnan(cases.weights)
        is_used &= cases.weights > 0
    unlabelled = int(np.count_nonzero(is_unlabelled))
    used = Selection(np.flatnonzero(is_used), None)
    source_rows = cases.source_rows(used.rows)
    counts = RowCounts(len(is_unlabelled) - unlabelled, unlabelled)
    scored = ScoredPartition(
        number=partition.number,
        height=table.height,
        linear_predictors=linear_predictors[:, used.rows],
        labels=used.pick(cases.labels.codes),
        weights=used.pick(cases.weights),
        source_rows=source_rows,
        counts=counts + RowCounts.of_groups(equations, rows.values, source_rows),
    )

    if survey is not None:
        scored = with_survey(scored, survey, table)
    if is_whole_table:
        codes = subjects_in(cases, setup, equations.encoding.source_columns)
        scored = replace(scored, subject_codes=used.pick(codes))
    elif (subjects := subjects_of(table, setup)) is not None:
        keys = subject_keys(subjects, partition.number)
        in_source = Selection(scored.source_rows, None)
        scored = replace(scored, subjects=in_source.pick(subjects), subject_keys=in_source.pick(keys))
    return {"data": scored}


def read_labelled_cases(equations: Equations, setup: Setup, table: Table, labels: Any) -> Cases:
    """The table's labels and weights, read as the fit read its own."""
    if labels is None and (table.members_are_terms or not setup.response):
        way = spelt("Pass them too: model.scores(X, y).", "Name their column: oddsmith evaluate --label y")
        raise DataError(f"These rows need their labels. {way}")

    def read_labels(given: Any, name: str, weights: Floats | None) -> Labels:
        return known_labels(given, equations.labels, name, weights)

    response = _response(setup, labels)
    blanked = table.blank_na(setup.na, (*response, setup.weights))
    return read_cases(blanked, response, labels, weight_column(setup, table), read_labels)


def _response(setup: Setup, labels: Any) -> tuple[str, ...]:
    """The columns that hold the labels. There are none if the labels are an array."""
    if labels is None:
        return setup.response
    return (labels,) if isinstance(labels, str) else ()


def weight_column(setup: Setup, table: Table) -> str | None:
    """The one that the fit had, or else the one that the file itself names."""
    return (setup.weights and table.match(setup.weights)) or table.metadata.weight


def _notes_on_labels(response: tuple[str, ...], counts: RowCounts) -> tuple[Note, ...]:
    if not counts.labelled:
        raise DataError("No row has a label, so there is nothing to evaluate. Check the label's column.")
    if not counts.unlabelled:
        return ()
    return (UnlabelledRows(columns=response, count=counts.unlabelled),)


def _nothing_scored(equations: Equations, dataset: Dataset) -> DataError:
    problems = each_table(partial(_shared_problem, equations), dataset, equations)
    problem = next(filter(None, problems), "none has any weight")
    return DataError(
        f"No row with a label can be scored: {problem}. "
        "Give each column its values in the form that the model was fitted to."
    )


def _shared_problem(equations: Equations, table: Table) -> str | None:
    """The shortest problem, which is that of a row with no fault but the one that they all have."""
    rows, _ = read_new_rows(equations, table, {})
    problems = rows.problems.series().filter(rows.problems.unusable)
    shortest: str | None = min(problems.head(_MOST_PROBLEMS_COMPARED), key=len, default=None)
    return shortest

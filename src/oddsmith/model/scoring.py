"""Scores the rows that a model was fitted to: each split, the whole table, and out of fold.

The same code serves memory, streams and Dask. A function scores one partition, and `gather` joins the
partitions' results, or pools them if they are too many to hold.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from operator import add
from typing import Any

import numpy as np
import polars as pl

from oddsmith.base.arrays import Floats, concatenated
from oddsmith.base.progress import announce
from oddsmith.base.records import replace
from oddsmith.dataset.dataset import Dataset
from oddsmith.decision import bins
from oddsmith.decision.survey.rows import SurveyRows
from oddsmith.engine.engine import Engine
from oddsmith.inference.equations import Equations
from oddsmith.model.passes import RowCounts, ScoredPartition, ScoringPass
from oddsmith.model.pooled import Pool, PooledParts, PooledRows, too_many_rows
from oddsmith.model.scored import Scored, ScoredRows
from oddsmith.notes.note import Note
from oddsmith.prepare.partitions import PartitionRows
from oddsmith.prepare.plan import Setup
from oddsmith.prepare.prepared import Prepared
from oddsmith.sampling.design import StudyDesign
from oddsmith.sampling.folds import Folds
from oddsmith.sampling.layout import SampleLayout
from oddsmith.sampling.sampling import joined_subject_codes
from oddsmith.sampling.splits import Selection


def score_parts(prepared: Prepared, equations: Equations, parts: Sequence[str]) -> dict[str, Scored]:
    """Every labelled row of these splits, the incomplete ones too, in one pass."""
    if not prepared.in_memory:
        announce("Scoring")
    score = partial(_score_parts, equations, parts, prepared.in_memory)
    scoring = _scoring_pass(prepared, prepared.reduce, score)
    sizes = {part: prepared.part_sizes[part] for part in parts}
    found = gather(scoring, equations, prepared.dataset, prepared.setup, sizes)
    return {part: scored.about(name=part, fitted=part == "train") for part, scored in found.items()}


def score_whole_table(prepared: Prepared, equations: Equations) -> Scored:
    """Every row that the fit was given, for its score alone: all have the first label."""
    scoring = ScoringPass(prepared.reduce, partial(_score_all, equations))
    found = gather(scoring, equations, prepared.dataset, prepared.setup, {"table": prepared.case_count})
    return replace(found["table"], context={})


def score_out_of_fold(prepared: Prepared, refit: Callable[[Engine], Equations]) -> Scored:
    """The training rows, each scored by a fit that didn't see it."""
    fits = [refit(engine) for engine in prepared.fold_engines()]
    score = partial(_score_held_out, fits, prepared.in_memory)
    scoring = _scoring_pass(prepared, prepared.reduce_folds, score)
    sizes = {"train": prepared.part_sizes["train"]}
    found = gather(scoring, fits[-1], prepared.dataset, prepared.setup, sizes)
    return found["train"].about(name="train", out_of_fold=True)


def require_room_for_rows(prepared: Prepared, purpose: str) -> None:
    """Refuse a table with a line for each training row, if that would be too long to hold."""
    if not prepared.in_memory and prepared.engine.rows > bins.MOST_SCORES:
        raise too_many_rows(purpose)


def _scoring_pass(prepared: Prepared, reduce: Callable[..., Any], score: Callable[..., Any]) -> ScoringPass:
    design = prepared.design if prepared.design.is_survey else None
    return ScoringPass(reduce, score, prepared.time_edges, design, prepared.layout)


# One partition.


def _score_parts(
    equations: Equations, parts: Sequence[str], is_whole_table: bool, rows: PartitionRows
) -> dict[str, ScoredPartition]:
    found = {}
    for part in parts:
        selection = rows.selections[part]
        linear_predictors = equations.linear_predictors(rows.values, selection.rows)
        counted_rows = selection.rows
        if part == "train" and equations.random is not None:
            # A row without a group could be scored as a new one's, but it wasn't fitted.
            linear_predictors[:, selection.pick(equations.random.has_new_group(rows.values))] = np.nan
            counted_rows = rows.training.rows
        counts = RowCounts.of_groups(equations, rows.values, counted_rows)
        found[part] = _scored_partition(rows, selection, linear_predictors, counts, is_whole_table)
    return found


def _score_all(equations: Equations, rows: PartitionRows) -> dict[str, ScoredPartition]:
    scored = ScoredPartition(
        number=rows.number,
        height=len(rows.codes),
        linear_predictors=equations.linear_predictors(rows.values),
        labels=np.zeros_like(rows.codes),
        weights=rows.weights,
    )
    return {"table": scored}


def _score_held_out(
    fits: list[Equations], is_whole_table: bool, rows: PartitionRows, folds: Folds
) -> dict[str, ScoredPartition]:
    """Each training row under the fit that held it out. A row with a weight may be in several folds."""
    values = rows.values
    complete = rows.training.row_numbers(values.count)
    cases = []
    weights = []
    linear_predictors = []
    counts = RowCounts()
    for equations, held in zip(fits, folds.held, strict=True):
        places = np.flatnonzero(held)
        cases.append(complete[places])
        weights.append(held[places].astype(float))
        linear_predictors.append(equations.linear_predictors(values, complete[places]))
        counts += RowCounts.of_groups(equations, values, complete[places])

    # Incomplete rows go along without a score, so that they count against a limit on recall.
    part = rows.selections["train"]
    every = part.row_numbers(values.count)
    incomplete = np.flatnonzero(~np.isin(every, complete, assume_unique=True))
    cases.append(every[incomplete])
    weights.append(np.ones(len(incomplete)) if part.weights is None else part.weights[incomplete])
    linear_predictors.append(np.full((len(fits[0].coefficients), len(incomplete)), np.nan))

    unsorted = np.concatenate(cases)
    order = np.argsort(unsorted, kind="stable")
    selection = Selection(unsorted[order], None if part.weights is None else np.concatenate(weights)[order])
    in_order = np.concatenate(linear_predictors, axis=1)[:, order]
    return {"train": _scored_partition(rows, selection, in_order, counts, is_whole_table)}


def _scored_partition(
    rows: PartitionRows,
    selection: Selection,
    linear_predictors: Floats,
    counts: RowCounts,
    is_whole_table: bool,
) -> ScoredPartition:
    units = rows.units
    scored = ScoredPartition(
        number=rows.number,
        height=rows.cases.source.height,
        linear_predictors=linear_predictors,
        labels=selection.pick(rows.codes),
        weights=selection.weights,
        source_rows=rows.cases.source_rows(selection.rows),
        times=selection.pick(units.times),
        counts=counts,
    )
    design = rows.plan.design
    if design.is_survey:
        scored = replace(
            scored,
            design=design,
            strata=selection.pick(rows.strata),
            clusters=selection.pick(rows.clusters),
            replicates=selection.pick(rows.replicate_weights),
        )
    if is_whole_table:
        return replace(scored, subject_codes=selection.pick(units.subject_codes))
    return replace(
        scored, subjects=selection.pick(units.subjects), subject_keys=selection.pick(units.subject_keys)
    )


# All the partitions together.


def gather(
    scoring: ScoringPass,
    equations: Equations,
    dataset: Dataset,
    setup: Setup,
    sizes: Mapping[str, int],
    notes_on_labels: Callable[[RowCounts], tuple[Note, ...]] | None = None,
) -> dict[str, Scored]:
    """Run the pass for the parts of these `sizes`. Each is held in memory if it fits, or else pooled."""
    most_held = bins.MOST_SCORES // len(equations.coefficients)
    pooled = tuple(part for part, size in sizes.items() if size > most_held and not dataset.in_memory)
    pool = partial(Pool.of, equations, scoring.time_edges)
    functions: dict[str, Any] = {part: pool if part in pooled else _to_hold for part in sizes}
    found = scoring.run(functions, add)

    pooled_parts = PooledParts(scoring, pooled)
    parts: dict[str, Scored] = {}
    for part, result in found.items():
        scored: Scored
        if isinstance(result, Pool):
            scored = PooledRows(equations, result, pooled_parts, part)
            counts = result.counts
            if scoring.design is not None:
                scored = scored.about(survey=SurveyRows(scoring.design))
        else:
            scored = _joined(equations, result, dataset)
            counts = sum((partition.counts for partition in result), RowCounts())
            if scoring.design is not None:
                scored = scored.about(survey=_joined_survey(scoring.design, scoring.layout, result))
        scored = scored.about(by_time=setup.time is not None, seed=setup.seed)
        if counts.grouped:
            scored = _with_new_groups(scored, counts)
        if notes_on_labels is not None:
            scored = scored.about(source_notes=notes_on_labels(counts))
        parts[part] = scored
    return parts


def _with_new_groups(scored: Scored, counts: RowCounts) -> Scored:
    """A guarantee is about rows like these, so it names the grouping in which they are most often new."""
    names = [grouping.name for grouping in scored.equations.encoding.groupings]
    shares = {name: counts.of_new_groups[name] / counts.grouped for name in names}
    newest = max(shares, key=lambda name: shares[name])
    return replace(scored, new_group_shares=shares).about(grouping=newest, new_group_share=shares[newest])


def _to_hold(partition: ScoredPartition) -> list[ScoredPartition]:
    return [replace(partition, subject_keys=None)]


def _joined(equations: Equations, partitions: list[ScoredPartition], dataset: Dataset) -> ScoredRows:
    table_length = sum(partition.height for partition in partitions)
    # A part may be small enough to hold when a whole column of its table isn't.
    has_room_for_column = dataset.in_memory or table_length <= 4 * bins.MOST_SCORES
    subjects = partitions[0].subject_codes
    if written := [partition.subjects for partition in partitions if partition.subjects is not None]:
        subjects = joined_subject_codes(written)
    context = {
        "rows": _source_rows(partitions),
        "table_length": table_length,
        "columns": dataset.column if has_room_for_column else None,
        "subjects": subjects,
        "times": concatenated([partition.times for partition in partitions]),
    }
    return ScoredRows(
        equations,
        linear_predictors=concatenated([partition.linear_predictors for partition in partitions], axis=-1),
        labels=concatenated([partition.labels for partition in partitions]),
        weights=concatenated([partition.weights for partition in partitions]),
        context=context,
    )


def _joined_survey(
    design: StudyDesign, layout: SampleLayout | None, partitions: list[ScoredPartition]
) -> SurveyRows:
    return SurveyRows(
        design,
        strata=_joined_codes([partition.strata for partition in partitions]),
        clusters=_joined_codes([partition.clusters for partition in partitions]),
        replicates=concatenated([partition.replicates for partition in partitions]),
        layout=layout,
    )


def _joined_codes(pieces: list[Any]) -> Any:
    """Codes end to end, from codes or from values as they are written."""
    if isinstance(pieces[0], pl.Series):
        return joined_subject_codes(pieces)
    return concatenated(pieces)


def _source_rows(partitions: list[ScoredPartition]) -> Any:
    """Each row's number in the whole table. None if they are all of its rows, in order."""
    if all(partition.source_rows is None for partition in partitions):
        return None
    numbers = []
    start = 0
    for partition in partitions:
        own = np.arange(partition.height) if partition.source_rows is None else partition.source_rows
        numbers.append(own + start)
        start += partition.height
    return concatenated(numbers)

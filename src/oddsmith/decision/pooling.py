"""Scores from a table in partitions that has too many rows to hold: one pass for the labels, one for bins.

Every field of the request here is a column's name.
"""

from collections.abc import Mapping
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np

from oddsmith.base.arrays import Floats, Numbers
from oddsmith.columns.frame_table import FrameTable
from oddsmith.columns.levels import recode
from oddsmith.columns.outcome.labels import Outcome, distinct_labels
from oddsmith.dataset.dataset import Dataset, LoadedPartition
from oddsmith.decision.bins import STRETCHES_OF_TIME, Bins, OneEach, groups_of
from oddsmith.decision.inputs import ScoreRequest, read_rows, read_times, read_weights, unlabelled_notes
from oddsmith.decision.sample import Sample
from oddsmith.decision.scores import LabelledScores
from oddsmith.sampling.assign_splits import subject_keys
from oddsmith.sampling.label_counts import Spelt, settle_labels

# Each label as it is spelled in the table, and 1 if it is the event or else 0.
LabelCodes = Mapping[Any, int]

_TIME_STEP = 256  # The quantiles of the times are taken from one row in so many.


def read_pooled(request: ScoreRequest, dataset: Dataset) -> LabelledScores:
    """The scores of the whole table, counted in bins."""
    first_row = _first_row(request, dataset)
    looks = dataset.map(partial(_count_labels, request))
    labels, codes = settle_labels(
        [each[1] for each in looks],
        Outcome.of(dataset.head, request.labels),
        event=request.event,
        binary=True,
    )
    known = {each[0]: each[1].by_label(codes, 2).weights.sum() for each in looks}
    codes_by_partition = {number: codes for number, weight in known.items() if weight}
    unlabelled = round(sum(each[2] for each in looks) - sum(known.values()), 4)
    times = np.concatenate([each[3] for each in looks])
    time_edges = None
    if len(times):
        time_edges = np.quantile(times, np.arange(1, STRETCHES_OF_TIME) / STRETCHES_OF_TIME)
    bins = dataset.reduce(partial(_bins, request, time_edges), Bins.merged, codes_by_partition)

    @cache
    def one_each(measure: str) -> Sample:
        drawn = dataset.reduce(partial(_one_each, request, measure), OneEach.merged, codes_by_partition)
        return drawn.sample(bins)

    groups_are = None
    if request.by is not None:
        groups_are = "subjects"
    elif request.time is not None:
        groups_are = "times"
    return LabelledScores(
        **bins.fields(groups_are),
        labels=(labels.values[0], labels.values[1]),
        lower=first_row.lower,
        ratings=first_row.ratings,
        slack=first_row.slack,
        single_precision=first_row.single_precision,
        by_time=request.time is not None,
        seed=first_row.seed,
        one_each=None if request.by is None else one_each,
        source_notes=(*labels.notes, *unlabelled_notes(request.labels, unlabelled)),
    )


def _first_row(request: ScoreRequest, dataset: Dataset) -> Sample:
    """The first score alone, which shows what kind of scores they all are."""
    head = dataset.head
    assert isinstance(head, FrameTable)
    scores_only = replace(request, labels=np.ones(1), event=1, weights=None, by=None, time=None)
    return read_rows(scores_only, head.take([0]))


def _count_labels(request: ScoreRequest, partition: LoadedPartition) -> Any:
    table = partition.table
    codes, values, _ = distinct_labels(table.series(request.labels), request.labels)
    weights = None
    if request.weights is not None:
        name = table.find(request.weights, "weights")
        weights = read_weights(table.series(name), name)
    times: Floats = np.zeros(0)
    if request.time is not None:
        times = read_times(
            table.series(table.find(request.time, "time")).filter(codes >= 0).gather_every(_TIME_STEP)
        )
    weight = table.height if weights is None else float(weights.sum())
    return partition.number, Spelt.of(codes, values, weights), weight, times


def _bins(
    request: ScoreRequest, time_edges: Floats | None, partition: LoadedPartition, codes: LabelCodes
) -> Bins:
    sample = _read_partition(request, partition, codes)
    keys = None if request.by is None else _subject_keys(request, partition, sample)
    groups, _ = groups_of(keys, sample.times, time_edges)
    return Bins.of(sample, groups)


def _one_each(request: ScoreRequest, measure: str, partition: LoadedPartition, codes: LabelCodes) -> OneEach:
    sample = _read_partition(request, partition, codes)
    keys = _subject_keys(request, partition, sample)
    return OneEach.of(sample, keys, measure, [request.seed, partition.number])


def _read_partition(request: ScoreRequest, partition: LoadedPartition, codes: LabelCodes) -> Sample:
    """With the whole table's event, since one partition may not show which label that is."""
    table = partition.table
    assert isinstance(table, FrameTable)
    spellings, values, _ = distinct_labels(table.series(request.labels), request.labels)
    is_event = recode(spellings, [codes.get(value, -1) for value in values], np.float32)
    return read_rows(replace(request, labels=np.where(is_event < 0, np.nan, is_event), event=1), table)


def _subject_keys(request: ScoreRequest, partition: LoadedPartition, sample: Sample) -> Numbers:
    subjects = partition.table.series(partition.table.find(request.by))
    return subject_keys(subjects, partition.number)[sample.row_numbers]

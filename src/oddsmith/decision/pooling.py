"""Scores from a table in partitions that has too many rows to hold: one pass for the labels, one for bins.

Every field of the request here is a column's name.
"""

from collections.abc import Mapping
from functools import cache, partial, reduce
from typing import Any

import numpy as np

from oddsmith.base.arrays import Floats, Numbers
from oddsmith.base.errors import DataError
from oddsmith.base.records import replace
from oddsmith.columns.frame_table import FrameTable
from oddsmith.dataset.dataset import Dataset, LoadedPartition
from oddsmith.decision.bins import Bins, OneEach, groups_of
from oddsmith.decision.inputs import ScoreRequest, read_rows, read_times, read_weights, unlabelled_notes
from oddsmith.decision.sample import Sample
from oddsmith.decision.scores import LabelledScores
from oddsmith.decision.survey.reading import design_arguments
from oddsmith.decision.survey.rows import SurveyRows
from oddsmith.prepare.labels import LabelCounts, SpeltLabels, label_pass
from oddsmith.sampling.declarations import Sampling
from oddsmith.sampling.design import StudyDesign
from oddsmith.sampling.domain import check_levels_left_out, rows_in_domain
from oddsmith.sampling.sampling import TIME_PERIODS, subject_keys
from oddsmith.sampling.weights import WeightSummary

# Each label as it is spelled in the table, and 1 if it is the event or else 0.
LabelCodes = Mapping[Any, int]

_TIME_STEP = 256  # The quantiles of the times are taken from one row in so many.


def read_pooled(request: ScoreRequest, dataset: Dataset) -> LabelledScores:
    """The scores of the whole table, counted in bins."""
    first_row = _first_row(request, dataset)
    if request.sampling is not None:
        check_levels_left_out(dataset, request.sampling.domain)
    counted = label_pass(
        dataset, partial(_count_labels, request), column=request.labels, event=request.event, binary=True
    )
    labels = counted.labels
    # A partition without a labelled row is not read again.
    codes_by_partition = {
        number: counted.codes for number, counts in counted.counts.items() if counts.weights.any()
    }
    times = np.concatenate([times for times, _ in counted.extras.values()])
    summary = reduce(WeightSummary.merged, [summary for _, summary in counted.extras.values()])
    if request.is_undeclared:
        request = request.settled(summary, request.weights)
    survey = None
    if request.sampling is not None:
        survey = SurveyRows(_pooled_design(request.sampling))
        request = replace(request, weight_scale=1 / summary.mean)
    time_edges = None
    if len(times):
        time_edges = np.quantile(times, np.arange(1, TIME_PERIODS) / TIME_PERIODS)
    bins = dataset.reduce(partial(_bins, request, time_edges), Bins.merged, codes_by_partition)

    @cache
    def one_each(measure: str) -> Sample:
        drawn = dataset.reduce(partial(_one_each, request, measure), OneEach.merged, codes_by_partition)
        return drawn.sample(bins)

    unlabelled = counted.unlabelled * (request.weight_scale or 1)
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
        survey=survey,
        one_each=None if request.by is None else one_each,
        source_notes=(*labels.notes, *unlabelled_notes(request.labels, round(unlabelled, 4))),
    )


def _pooled_design(sampling: Sampling) -> StudyDesign:
    """Bins keep nothing of a design but groups of its clusters, so any replicates are never read."""
    if arrays := [role for role, given in design_arguments(sampling).items() if not isinstance(given, str)]:
        raise DataError(f"For rows that aren't in memory, give {arrays[0]} as a column, by its name.")
    return StudyDesign(is_survey=True, replicate_count=int(sampling.replicates is not None))


def _first_row(request: ScoreRequest, dataset: Dataset) -> Sample:
    """The first score alone, which shows what kind of scores they all are."""
    head = dataset.head
    assert isinstance(head, FrameTable)
    scores_only = replace(
        request, labels=np.ones(1), event=1, weights=None, by=None, time=None, sampling=None
    )
    return read_rows(scores_only, head.take([0]))


def _count_labels(
    request: ScoreRequest, partition: LoadedPartition
) -> tuple[LabelCounts, tuple[Floats, WeightSummary]]:
    """A partition's labels, a few of its labelled rows' times, and the summary of their weights."""
    table = partition.table
    labels = SpeltLabels.of(table.series(request.labels), request.labels)
    weights = None
    if request.weights is not None:
        name = table.find(request.weights, "weights")
        weights = read_weights(table.series(name), name)
    if request.sampling is not None and isinstance(request.sampling.domain, str):
        weights = rows_in_domain(table, request.sampling.domain) * (1.0 if weights is None else weights)
    summary = (
        WeightSummary(0, 0.0, are_whole=True)
        if weights is None
        else WeightSummary.of(weights[labels.codes >= 0])
    )
    times: Floats = np.zeros(0)
    if request.time is not None:
        column = table.series(table.find(request.time, "time"))
        times = read_times(column.filter(labels.codes >= 0).gather_every(_TIME_STEP))
    return LabelCounts.of(labels, weights), (times, summary)


def _bins(
    request: ScoreRequest, time_edges: Floats | None, partition: LoadedPartition, codes: LabelCodes
) -> Bins:
    sample = _read_partition(request, partition, codes)
    keys = None
    if request.by is not None:
        keys = _keys_of(request.by, partition, sample)
    if request.sampling is not None and isinstance(request.sampling.cluster, str):
        keys = _keys_of(request.sampling.cluster, partition, sample)
        if request.sampling.strata is not None:  # One name in two strata is two clusters.
            keys = 3 * keys + _keys_of(request.sampling.strata, partition, sample)
    groups, _ = groups_of(keys, sample.times, time_edges)
    return Bins.of(sample, groups)


def _one_each(request: ScoreRequest, measure: str, partition: LoadedPartition, codes: LabelCodes) -> OneEach:
    sample = _read_partition(request, partition, codes)
    keys = _keys_of(request.by, partition, sample)
    return OneEach.of(sample, keys, measure, [request.seed, partition.number])


def _read_partition(request: ScoreRequest, partition: LoadedPartition, codes: LabelCodes) -> Sample:
    """With the whole table's event, since one partition may not show which label that is."""
    table = partition.table
    assert isinstance(table, FrameTable)
    classes = SpeltLabels.of(table.series(request.labels), request.labels).recoded(codes)
    if request.sampling is not None:  # One partition can't show the layout of the strata.
        request = replace(request, sampling=Sampling(domain=request.sampling.domain))
    return read_rows(replace(request, labels=np.where(classes < 0, np.nan, classes), event=1), table)


def _keys_of(column: str, partition: LoadedPartition, sample: Sample) -> Numbers:
    subjects = partition.table.series(partition.table.find(column))
    return subject_keys(subjects, partition.number)[sample.row_numbers]

"""Scores from a table in pieces that has too many rows to gather."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from oddsmith.base.arrays import Floats, Numbers
from oddsmith.columns.levels import recode
from oddsmith.columns.outcome.labels import Outcome, distinct_labels
from oddsmith.dataset.dataset import Dataset, LoadedPartition
from oddsmith.decision.bins import STRETCHES_OF_TIME, Bins, OneEach, groups_of
from oddsmith.decision.inputs import ScoreRequest, read_rows, read_times, read_weights, unlabelled_notes
from oddsmith.decision.sample import Sample
from oddsmith.sampling.assign_splits import subject_keys
from oddsmith.sampling.label_counts import Spelt, settle_labels


@dataclass(frozen=True)
class Roles:
    """Columns by name: `scales` has the scores', and `others` the weights, subjects ("by") and times."""

    label: str
    scales: Mapping[str, str | None]
    others: Mapping[str, str | None]
    reading: ScoreReading

    def read(self, slab: LoadedPartition, is_event: Mapping[Any, int]) -> Sample:
        codes, values, _ = distinct_labels(slab.table.series(self.label), self.label)
        events = recode(codes, [is_event.get(value, -1) for value in values], np.float32)
        labels = np.where(events < 0, np.nan, events)
        reading = replace(self.reading, event=1)
        return Sample(**read_rows(labels, dict(self.scales), dict(self.others), slab.table.loaded, reading))

    def keys(self, slab: LoadedPartition, sample: Sample) -> Numbers | None:
        if (name := self.others["by"]) is None:
            return None
        return subject_keys(slab.table.series(slab.table.find(name)), slab.number)[sample.row_numbers]


class Look(NamedTuple):
    """A piece's labels, the weight of all its rows, and a few of its times."""

    number: int
    labels: Spelt
    weight: float
    times: Floats


def pooled_fields(dataset: Dataset, roles: Roles) -> dict[str, Any]:
    """The fields of Scores, from a look at the labels and one pass more."""
    head = dataset.head.with_frame(dataset.head.frame.head(1)).loaded
    event, reading = roles.reading.event, replace(roles.reading, event=1)
    every = read_rows(np.ones(1), dict(roles.scales), dict.fromkeys(roles.others), head, reading)
    looks = dataset.map(partial(_look, roles))
    pieces = [look.labels for look in looks]
    labels, is_event = settle_labels(pieces, Outcome.of(dataset.head, roles.label), event=event, binary=True)
    known = {look.number: look.labels.by_label(is_event, 2).weights.sum() for look in looks}
    extras = {number: is_event for number, weight in known.items() if weight}
    times = np.concatenate([look.times for look in looks])
    edges = np.quantile(times, np.arange(1, STRETCHES_OF_TIME) / STRETCHES_OF_TIME) if len(times) else None
    pooled = dataset.reduce(partial(_bins, roles, edges), Bins.merged, extras)

    def one_each(measure: str) -> Sample:
        return dataset.reduce(partial(_one_each, roles, measure), OneEach.merged, extras).sample(pooled)

    unlabelled = round(sum(look.weight for look in looks) - sum(known.values()), 4)
    groups_are = "subjects" if roles.others["by"] else "times" if roles.others["time"] else None
    return {
        **{name: every[name] for name in ("seed", "slack", "single_precision", "lower", "ratings")},
        **pooled.fields(groups_are),
        "labels": labels.values,
        "by_time": roles.others["time"] is not None,
        "one_each": cache(one_each) if groups_are == "subjects" else None,
        "source_notes": (*labels.notes, *unlabelled_notes(roles.label, unlabelled)),
    }


def _look(roles: Roles, slab: LoadedPartition) -> Look:
    table = slab.table
    codes, values, _ = distinct_labels(table.series(roles.label), roles.label)
    weights, times = None, np.zeros(0)
    if (name := roles.others["weights"]) is not None:
        weights = read_weights(table.series(table.find(name, "weights")))
    if (name := roles.others["time"]) is not None:
        times = read_times(table.series(table.find(name, "time")).filter(codes >= 0).gather_every(256))
    weight = table.height if weights is None else float(weights.sum())
    return Look(slab.number, Spelt.of(codes, values, weights), weight, times)


def _bins(
    roles: Roles, time_edges: Floats | None, slab: LoadedPartition, is_event: Mapping[Any, int]
) -> Bins:
    sample = roles.read(slab, is_event)
    return Bins.of(sample, groups_of(roles.keys(slab, sample), sample.times, time_edges)[0])


def _one_each(roles: Roles, measure: str, slab: LoadedPartition, is_event: Mapping[Any, int]) -> OneEach:
    sample = roles.read(slab, is_event)
    keys = roles.keys(slab, sample)
    assert keys is not None
    return OneEach.of(sample, keys, measure, [roles.reading.seed, slab.number])

"""The one pass that finds a long table's levels, ranges, means and gaps, and draws the solver's sample."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from oddsmith.base.arrays import Floats, Numbers
from oddsmith.base.progress import announce
from oddsmith.columns.table import Table
from oddsmith.dataset.dataset import Dataset, LoadedPartition
from oddsmith.engine.partitioned import Drawn, draw, merge_drawn, sample_rates
from oddsmith.formula.inner_columns import summarise_inner_columns
from oddsmith.formula.requests import FactorRequest, source_columns
from oddsmith.formula.terms.readings import FactorReading, NumberReading, check_summary, freeze_factor
from oddsmith.formula.terms.summaries import FactorSummary, GroupSummary, NumberSummary
from oddsmith.formula.terms.variables import Variable
from oddsmith.model import notes
from oddsmith.prepare.partition import PartitionRows, Reader, Ticket
from oddsmith.prepare.partitioned_labels import Look
from oddsmith.prepare.split_cases import pick
from oddsmith.sampling.assign_splits import Count
from oddsmith.sampling.copies import Probe
from oddsmith.sampling.splits import check_training_marked, empty_part

Summary = NumberSummary | GroupSummary | FactorSummary


@dataclass(frozen=True)
class Survey:
    """`sizes` counts the rows of each part. `counts` are each piece's training rows."""

    sizes: Numbers
    dropped: notes.Dropped
    summaries: list[Any]
    counts: dict[int, Count]
    complete: frozenset[int]
    drawn: list[Drawn]
    inner_columns: list[NumberSummary]
    probes: list[Probe]

    def merged(self, later: "Survey") -> "Survey":
        return Survey(
            self.sizes + later.sizes,
            self.dropped.merged(later.dropped),
            [left.merged(right) for left, right in zip(self.summaries, later.summaries, strict=True)],
            self.counts | later.counts,
            self.complete | later.complete,
            merge_drawn(self.drawn, later.drawn),
            [left.merged(right) for left, right in zip(self.inner_columns, later.inner_columns, strict=True)],
            self.probes + later.probes,
        )

    def part_sizes(self, reader: Reader) -> dict[str, int]:
        """The parts that have rows. Shares must fill them all, and a column must mark some for training."""
        found = {part: int(size) for part, size in zip(reader.parts, self.sizes, strict=True) if size}
        if reader.dealer is not None and len(found) < len(reader.parts):
            raise empty_part(next(part for part in reader.parts if part not in found))
        if reader.dealer is None and len(reader.parts) > 1:
            check_training_marked(reader.split_column or "the split", found)
        return found


def survey_columns(dataset: Dataset, look: Look) -> Survey:
    announce("Surveying the columns")
    head, formula = dataset.head, look.reader.plan.formula
    groups = [name for name in head.groups if head.bare or name in formula.columns]
    width = len(formula.requests) + sum(math.prod(head.shape(name)) for name in groups)
    rates = sample_rates(look.counts, width)
    return dataset.reduce(partial(_survey_piece, look.reader, rates), Survey.merged, look.tickets)


def _survey_piece(reader: Reader, rates: Floats, slab: LoadedPartition, ticket: Ticket) -> Survey:
    piece = PartitionRows(reader, slab, ticket)
    training, label_count = piece.training, len(reader.labels)
    labels = pick(piece.codes, training.rows)
    summaries: list[Summary] = []
    for reading in piece.readings:
        if isinstance(reading, FactorReading):
            summaries.append(FactorSummary.of(reading.levels, training, labels, label_count))
        elif isinstance(reading, NumberReading):
            summaries.append(reading.summary(training).bounded())
        else:
            summaries.append(reading.summary(training))
    probes = []
    if ticket.probed is not None:
        columns = reader.plan.copied_columns
        probes = [Probe.of(piece.cases.table, columns, piece.codes, piece.weights, ticket.probed)]
    return Survey(
        np.array([len(pick(piece.codes, part.rows)) for part in piece.selections.values()]),
        notes.count_dropped(piece.cases, reader.plan, piece.gaps),
        summaries,
        {slab.number: Count.of(labels, training.weights, label_count)},
        frozenset([] if any(rows.any() for rows in piece.gaps.values()) else [slab.number]),
        draw(piece, training, rates),
        summarise_inner_columns(piece.cases.table, reader.plan.formula, training),
        probes,
    )


class Surveyed(NamedTuple):
    """By factor: each value's code, the merged spellings, and (2, labels, levels) of rows and weights."""

    variables: list[Variable]
    level_codes: dict[str, dict[Any, int]]
    merged: dict[str, tuple[tuple[str, ...], ...]]
    level_tables: dict[str, Floats]


def freeze(head: Table, reader: Reader, survey: Survey) -> Surveyed:
    frozen = Surveyed([], {}, {}, {})
    predictors = {name for request in reader.plan.formula.requests for name in source_columns(request)}
    inner = [summary for summary in survey.inner_columns if summary.request.name in predictors]
    for summary in (*survey.summaries, *inner):
        if isinstance(summary, NumberSummary):
            check_summary(head, summary)
    for request, summary in zip(reader.plan.formula.requests, survey.summaries, strict=True):
        if not isinstance(request, FactorRequest):
            frozen.variables.append(summary.freeze(reader.keep_missing))
            continue
        dtype = head.series(request.name).dtype
        levels = summary.levels(dtype.categories.to_list() if isinstance(dtype, pl.Enum) else None)
        places = np.append(levels.codes, -1) % (len(levels.names) + 1)
        table = _pooled(summary.training, places, len(levels.names) + 1)
        factor, lookup = freeze_factor(request, levels.names, table[1].sum(axis=0))
        frozen.variables.append(factor)
        codes = np.array(lookup)[places]
        frozen.level_codes[request.name] = dict(zip((*summary.values, None), codes.tolist(), strict=True))
        frozen.merged[request.name] = levels.merged
        frozen.level_tables[request.name] = _pooled(summary.training, codes.clip(min=0), len(factor.levels))
    return frozen


def _pooled(table: Floats, places: Numbers, size: int) -> Floats:
    result = np.zeros((*table.shape[:-1], size))
    np.add.at(result.T, places, table.T)
    return result

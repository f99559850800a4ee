"""The one pass that finds a long table's levels, ranges, means and gaps, and draws the solver's sample."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from oddsmith.base.arrays import Floats, Numbers
from oddsmith.data.dealing import Count
from oddsmith.data.table import Table
from oddsmith.design.requests import FactorRequest
from oddsmith.design.summaries import FactorSummary, GroupSummary, NumberSummary
from oddsmith.design.survey import FactorReading, NumberReading, freeze_factor
from oddsmith.design.variables import Variable
from oddsmith.engine.dataset import Slab
from oddsmith.engine.partitioned import (
    Drawn,
    draw,
)
from oddsmith.model import notes
from oddsmith.model.memory_rows import (
    pick,
)
from oddsmith.model.partition import Partition, Reader, Ticket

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

    def merged(self, later: "Survey") -> "Survey":
        return Survey(
            self.sizes + later.sizes,
            self.dropped.merged(later.dropped),
            [left.merged(right) for left, right in zip(self.summaries, later.summaries, strict=True)],
            self.counts | later.counts,
            self.complete | later.complete,
            self.drawn + later.drawn,
        )


def survey_piece(reader: Reader, rates: Floats, slab: Slab, ticket: Ticket) -> Survey:
    piece = Partition(reader, slab, ticket)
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
    return Survey(
        np.array([len(pick(piece.codes, part.rows)) for part in piece.selections.values()]),
        notes.count_dropped(piece.cases, reader.plan, piece.gaps),
        summaries,
        {slab.number: Count.of(labels, training.weights, label_count)},
        frozenset([] if any(rows.any() for rows in piece.gaps.values()) else [slab.number]),
        draw(piece, training, rates),
    )


class Frozen(NamedTuple):
    """By factor: each value's code, the merged spellings, and (2, labels, levels) of rows and weights."""

    variables: tuple[Variable, ...]
    level_codes: dict[str, dict[Any, int]]
    merged: dict[str, tuple[tuple[str, ...], ...]]
    level_tables: dict[str, Floats]


def freeze(head: Table, reader: Reader, survey: Survey) -> Frozen:
    variables: list[Variable] = []
    frozen = Frozen((), {}, {}, {})
    for request, summary in zip(reader.plan.formula.requests, survey.summaries, strict=True):
        if not isinstance(request, FactorRequest):
            variables.append(summary.freeze(reader.keep_missing))
            continue
        dtype = head.series(request.name).dtype
        levels = summary.levels(dtype.categories.to_list() if isinstance(dtype, pl.Enum) else None)
        places = np.append(levels.codes, -1) % (len(levels.names) + 1)
        table = _pooled(summary.training, places, len(levels.names) + 1)
        factor, lookup = freeze_factor(request, levels.names, table[1].sum(axis=0))
        variables.append(factor)
        codes = np.array(lookup)[places]
        frozen.level_codes[request.name] = dict(zip((*summary.values, None), codes.tolist(), strict=True))
        frozen.merged[request.name] = levels.merged
        frozen.level_tables[request.name] = _pooled(summary.training, codes.clip(min=0), len(factor.levels))
    return frozen._replace(variables=tuple(variables))


def _pooled(table: Floats, places: Numbers, size: int) -> Floats:
    result = np.zeros((*table.shape[:-1], size))
    np.add.at(result.T, places, table.T)
    return result

"""The look at a long table's labels, which settles what they are and gives each row its part."""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from oddsmith.base.arrays import Floats
from oddsmith.base.progress import announce
from oddsmith.columns.outcome.labels import Labels, Outcome
from oddsmith.columns.table import MATRIX_NAME, Table
from oddsmith.dataset.dataset import Dataset, LoadedPartition
from oddsmith.decision.bins import STRETCHES_OF_TIME
from oddsmith.matrix.extents import rows_with
from oddsmith.prepare.memory_rows import named_columns
from oddsmith.prepare.partition import PartitionRows, Reader, Ticket
from oddsmith.prepare.plan import FitSpec, make_plan
from oddsmith.prepare.split_cases import check_grouped_event
from oddsmith.sampling.assign_splits import Cells, Count, split_by_rank
from oddsmith.sampling.label_counts import Spelt, settle_labels
from oddsmith.sampling.splits import PARTS, Selection, Split, shared_parts


class Look(NamedTuple):
    """`tickets` and `counts` go with the pieces that have rows. `time_edges` cut a split by time."""

    labels: Labels
    reader: Reader
    tickets: dict[int, Ticket]
    counts: list[Count]
    time_edges: Floats | None = None


def first_reader(dataset: Dataset, spec: FitSpec) -> Reader:
    head, keep_missing = dataset.head, spec.missing == "indicator"
    plan = make_plan(head, spec)
    names_members = head.bare and keep_missing and dataset.reduce(_has_gaps, max)
    if names_members:
        plan = make_plan(named_columns(head), spec)
    check_grouped_event(head, plan, spec)
    column = head.find(spec.split, "the split") if isinstance(spec.split, str) else None
    parts = PARTS[:1] if spec.split is None else PARTS
    return Reader(plan, keep_missing, spec.seed, column, names_members, parts=parts)


def _has_gaps(slab: LoadedPartition) -> bool:
    matrix = slab.table.matrix(MATRIX_NAME)
    return isinstance(matrix, np.ndarray) and bool(rows_with(matrix, np.isnan).any())


def look_at_labels(dataset: Dataset, reader: Reader, spec: FitSpec) -> Look:
    """Shares take a second pass, since only then are their rows counted as events and others."""
    announce("Reading the labels")
    rows = dataset.using(reader.roles)
    numbers, tickets, pieces = zip(*rows.map(partial(_look_at, reader)), strict=True)
    labels, codes = _settled(pieces, dataset.head, reader, spec)
    if labels.are_shares:
        reader = replace(reader, shares=True)
        numbers, tickets, pieces = zip(*rows.map(partial(_look_at, reader)), strict=True)
        codes = {value: code for code, value in enumerate(labels.values)}
    return Look(
        labels,
        replace(reader, labels=labels.values, label_codes=codes),
        dict(zip(numbers, tickets, strict=True)),
        [piece.by_label(codes, len(labels.values)) for piece in pieces],
    )


def _look_at(reader: Reader, slab: LoadedPartition) -> tuple[int, Ticket, Spelt]:
    piece = PartitionRows(reader, slab, None)
    spelt = Spelt.of(piece.codes, piece.cases.labels.values, piece.weights)
    return slab.number, Ticket(piece.fingerprint), spelt


def _settled(
    pieces: tuple[Spelt, ...], head: Table, reader: Reader, spec: FitSpec
) -> tuple[Labels, dict[Any, int]]:
    """The labels, and the code of each spelling."""
    response = reader.plan.response
    if len(response) == 2:
        return Labels(np.zeros(0, np.int8), response[::-1]), {response[1]: 0, response[0]: 1}
    outcome = Outcome.of(head, response[0]) if response else pl.Series("y")
    is_weighted = reader.plan.weights is not None or "weights" in spec.arrays
    return settle_labels(pieces, outcome, is_weighted, event=spec.event, ordered=spec.ordered)


def dealt(look: Look, dataset: Dataset, split: Split) -> Look:
    """With a dealer for these shares. To deal by subject or time takes one more pass."""
    parts = shared_parts(split.shares)
    reader = replace(look.reader, parts=tuple(parts))
    if reader.is_keyed and len(parts) > 1:
        cells = dataset.using(reader.roles).reduce(partial(_cells, reader), Cells.merged, look.tickets)
        reader = replace(reader, dealer=cells.split(split.shares, reader.seed))
        return look._replace(reader=reader, time_edges=cells.time_edges(STRETCHES_OF_TIME))
    dealer, ranks = split_by_rank(look.counts, list(parts.values()), reader.seed)
    ranked = zip(look.tickets.items(), ranks, strict=True)
    tickets = {number: ticket._replace(ranks=own) for (number, ticket), own in ranked}
    return look._replace(reader=replace(reader, dealer=dealer), tickets=tickets)


def _cells(reader: Reader, slab: LoadedPartition, ticket: Ticket) -> Cells:
    piece = PartitionRows(reader, slab, ticket)
    return piece.cells(Selection(None, piece.weights))

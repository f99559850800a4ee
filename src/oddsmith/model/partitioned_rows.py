"""From a table in pieces to its parts, its encoding and an engine: a look at the labels, then one survey."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from oddsmith.base.arrays import Floats, Numbers
from oddsmith.base.progress import announce
from oddsmith.data.dealing import Cells, Count, split_by_rank
from oddsmith.data.labels import MAX_LABELS, Labels, read_counted_labels
from oddsmith.data.splits import (
    PARTS,
    Selection,
    Split,
    check_training_marked,
    empty_part,
    shared_parts,
)
from oddsmith.data.table import MATRIX_NAME
from oddsmith.design.encoding import Encoding
from oddsmith.design.requests import FactorRequest
from oddsmith.design.summaries import FactorSummary, GroupSummary, NumberSummary
from oddsmith.design.survey import FactorReading, NumberReading, freeze_factor, rows_with
from oddsmith.design.variables import Variable
from oddsmith.engine.base import Engine
from oddsmith.engine.dataset import Dataset, Slab
from oddsmith.engine.partitioned import (
    Drawn,
    PartitionedEngine,
    Share,
    View,
    design_of,
    draw,
    joined,
    sample_rates,
)
from oddsmith.inference.equations import Equations
from oddsmith.model import notes
from oddsmith.model.memory_rows import check_grouped_event, held_out_logits, kind_of, named_columns, pick
from oddsmith.model.partition import Partition, Reader, Ticket
from oddsmith.model.plan import Wishes, make_plan
from oddsmith.model.pooled import Marked, Marking, gather_scored
from oddsmith.model.rows import FittedRows, Setup
from oddsmith.model.scored import Scored

_STRETCHES_OF_TIME = 128


class PartitionedRows(FittedRows):
    in_memory = False

    def __init__(self, dataset: Dataset, wishes: Wishes) -> None:
        dataset = dataset.settled(wishes.columns())
        reader = _first_reader(dataset, wishes)
        plan, self.paths = reader.plan, dataset.paths
        self.setup = Setup(
            plan.text, plan.response, plan.weights, plan.subject, plan.time, wishes.missing, wishes.seed
        )
        roles = [*plan.response, *filter(None, (plan.weights, plan.subject, plan.time, reader.split_column))]
        self._table, self._dataset = dataset, dataset.using([*roles, *plan.formula.columns])
        self._time_edges: Floats | None = None
        self._cache: dict[int, tuple[Equations, dict[str, Scored]]] = {}

        announce("Reading the labels")
        labels, reader, tickets, counts = _look(dataset.using(roles), reader, wishes)
        self.labels, self.kind = labels.values, kind_of(len(labels.values), plan, wishes)
        reader, tickets = self._split(dataset.using(roles), reader, wishes, tickets, counts)

        announce("Surveying the columns")
        rates = sample_rates(sum(count.rows for count in counts), _width(dataset, reader))
        survey = self._dataset.reduce(partial(_survey, reader, rates), Survey.merged, tickets)
        self._sizes = self._part_sizes(reader, survey.sizes)
        self.parts = tuple(self._sizes)
        dropped = notes.describe_dropped(
            survey.dropped, plan, self.labels, len(self.parts) > 1, wishes.missing
        )
        totals = sum(count.weights for count in survey.counts.values())
        if not np.all(totals):
            raise notes.label_without_rows(self.labels, totals, dropped, len(self.parts) > 1)

        frozen = _freeze(dataset, reader, survey)
        formula = plan.formula
        self.encoding = Encoding(frozen.variables, formula.terms, formula.intercept, formula.offset)
        self._reader = replace(reader, level_codes=frozen.level_codes)
        self._tickets = {
            number: ticket._replace(is_complete=number in survey.complete)
            for number, ticket in tickets.items()
        }
        self.engine: PartitionedEngine = self._engine(survey, frozen.level_tables)
        reading = notes.about_reading(dataset.head, labels, plan, frozen.merged)
        self.notes = (*dropped, *reading, *notes.filled(self.encoding))

    def _split(
        self,
        dataset: Dataset,
        reader: Reader,
        wishes: Wishes,
        tickets: dict[int, Ticket],
        counts: list[Count],
    ) -> tuple[Reader, dict[int, Ticket]]:
        if not isinstance(wishes.split, Split):
            return reader if wishes.split is None else replace(reader, parts=PARTS), tickets
        parts = shared_parts(wishes.split.shares)
        if reader.is_keyed and len(parts) > 1:
            cells = dataset.reduce(partial(_cells, reader), Cells.merged, tickets)
            self._time_edges = cells.time_edges(_STRETCHES_OF_TIME)
            return replace(
                reader, parts=tuple(parts), dealer=cells.split(wishes.split.shares, wishes.seed)
            ), tickets
        dealer, ranks = split_by_rank(counts, list(parts.values()), wishes.seed)
        ranked = zip(tickets.items(), ranks, strict=True)
        tickets = {number: ticket._replace(ranks=own) for (number, ticket), own in ranked}
        return replace(reader, parts=tuple(parts), dealer=dealer), tickets

    def _part_sizes(self, reader: Reader, sizes: Numbers) -> dict[str, int]:
        found = {part: int(size) for part, size in zip(reader.parts, sizes, strict=True) if size}
        if reader.dealer is not None and len(found) < len(sizes):
            raise empty_part(next(part for part in reader.parts if part not in found))
        if reader.dealer is None and len(sizes) > 1:
            check_training_marked(reader.split_column or "the split", found)
        return found

    def _engine(self, survey: "Survey", level_tables: Mapping[str, Floats]) -> PartitionedEngine:
        counts = {number: count for number, count in survey.counts.items() if count.rows.any()}
        drawn = joined(survey.drawn)
        rows = int(sum(count.rows.sum() for count in counts.values()))
        design = design_of(self.encoding, self._reader.values(drawn.table), rows)
        sums = np.zeros((2, len(self.labels), self.encoding.width))
        sums[:, :, 0] = sum(np.array([count.rows, count.weights]) for count in counts.values())
        for term in self.encoding.terms:
            if term.name in level_tables and len(term.variables) == 1:
                sums[:, :, term.columns] = level_tables[term.name][:, :, -term.width :]
        shares = {number: Share(self._tickets[number]) for number in counts}
        return PartitionedEngine(self._dataset, View(self._reader), shares, counts, design, drawn, sums)

    def scored(self, part: str, equations: Equations) -> Scored:
        """One pass scores every part."""
        if id(equations) not in self._cache:
            announce("Scoring")
            marking = Marking(self._dataset, partial(_mark_parts, self._reader, equations), self._tickets)
            roles = {part: {"name": part, "fitted": part == "train"} for part in self.parts}
            self._cache = {id(equations): (equations, self._gather(marking, equations, roles))}
        return self._cache[id(equations)][1][part]

    def out_of_fold(self, refit: Callable[[Engine], Equations]) -> Scored:
        fits = [refit(engine) for engine in self.engine.by_fold()]
        folded, _ = self.engine.folded()
        shares = {
            number: folded.shares.get(number, Share(ticket, (None,)))
            for number, ticket in self._tickets.items()
        }
        marking = Marking(self._dataset, partial(_mark_out_of_fold, folded.view, fits), shares)
        return self._gather(marking, fits[-1], {"train": {"name": "train", "out_of_fold": True}})["train"]

    def _gather(self, marking: Marking, equations: Equations, roles: Mapping[str, Any]) -> dict[str, Scored]:
        shared = {
            "by_time": self.setup.time is not None,
            "seed": self.setup.seed,
            "columns": self._table.column,
        }
        contexts = {part: shared | role for part, role in roles.items()}
        return gather_scored(marking, equations, contexts, self._sizes, self._time_edges)


def _first_reader(dataset: Dataset, wishes: Wishes) -> Reader:
    head, keep_missing = dataset.head, wishes.missing == "indicator"
    plan = make_plan(head, wishes)
    names_members = head.bare and keep_missing and dataset.reduce(_has_gaps, max)
    if names_members:
        plan = make_plan(named_columns(head), wishes)
    check_grouped_event(head, plan, wishes)
    column = head.find(wishes.split, "the split") if isinstance(wishes.split, str) else None
    return Reader(plan, keep_missing, wishes.seed, column, names_members)


def _has_gaps(slab: Slab) -> bool:
    matrix = slab.table.matrix(MATRIX_NAME)
    return isinstance(matrix, np.ndarray) and bool(rows_with(matrix, np.isnan).any())


def _width(dataset: Dataset, reader: Reader) -> int:
    head = dataset.head
    groups = sum(
        int(np.prod(head.shape(name)))
        for name in head.groups
        if head.bare or name in reader.plan.formula.columns
    )
    return groups + len(reader.plan.formula.requests)


class Look(NamedTuple):
    """A piece's distinct labels as they are spelt, with all their rows, and those of some weight."""

    number: int
    fingerprint: tuple[int, int]
    values: Sequence[Any]
    rows: Numbers
    count: Count


def _look_at(reader: Reader, slab: Slab) -> Look:
    piece = Partition(reader, slab, None)
    # More labels than this are refused anyway.
    values = piece.cases.labels.values[: 10 * MAX_LABELS]
    codes = np.where(piece.codes < len(values), piece.codes, -1) if len(values) > MAX_LABELS else piece.codes
    count = Count.of(codes, piece.weights, len(values))
    rows = count.rows if piece.weights is None else Count.of(codes, None, len(values)).rows
    return Look(slab.number, piece.fingerprint, values, rows, count)


def _look(
    dataset: Dataset, reader: Reader, wishes: Wishes
) -> tuple[Labels, Reader, dict[int, Ticket], list[Count]]:
    looks = list(dataset.each(partial(_look_at, reader)))
    totals: dict[Any, Floats] = {}
    for look in looks:
        for value, *sums in zip(look.values, look.rows, look.count.weights, strict=True):
            totals[value] = totals.get(value, 0) + np.array(sums, dtype=float)
    labels = settle_labels(dataset, reader.plan.response, wishes, totals)
    codes = dict(zip(totals, labels.codes.tolist(), strict=True))
    counts = []
    for look in looks:
        places = np.array([codes[value] + 1 for value in look.values], dtype=np.intp)
        rows, weights = (
            np.bincount(places, each, len(labels.values) + 1)[1:]
            for each in (look.count.rows, look.count.weights)
        )
        counts.append(Count(rows.astype(np.int64), weights, look.count.whole))
    tickets = {look.number: Ticket(look.fingerprint) for look in looks}
    return labels, replace(reader, labels=labels.values, label_codes=codes), tickets, counts


def settle_labels(
    dataset: Dataset, response: tuple[str, ...], wishes: Wishes, totals: Mapping[Any, Floats]
) -> Labels:
    """The labels, from each distinct value's rows and weight. The codes go with the values."""
    if len(response) == 2:
        return Labels(np.array([0, 1], np.int8), tuple(totals))
    name = response[0] if response else "y"
    declared = response and dataset.head.series(name).dtype == pl.Enum
    values = pl.Series(
        name, list(totals), dataset.head.series(name).dtype if declared else None, strict=False
    )
    rows, weights = np.reshape(list(totals.values()), (-1, 2)).T
    return read_counted_labels(values, rows, weights, event=wishes.event, ordered=wishes.ordered)


def _cells(reader: Reader, slab: Slab, ticket: Ticket) -> Cells:
    piece = Partition(reader, slab, ticket)
    return piece.cells(Selection(None, piece.weights))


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


def _survey(reader: Reader, rates: Floats, slab: Slab, ticket: Ticket) -> Survey:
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
    """By factor: the code of each value, the merged spellings, and (2, labels, levels) of rows and weights."""

    variables: tuple[Variable, ...]
    level_codes: dict[str, dict[Any, int]]
    merged: dict[str, tuple[tuple[str, ...], ...]]
    level_tables: dict[str, Floats]


def _freeze(dataset: Dataset, reader: Reader, survey: Survey) -> Frozen:
    variables: list[Variable] = []
    frozen = Frozen((), {}, {}, {})
    for request, summary in zip(reader.plan.formula.requests, survey.summaries, strict=True):
        if not isinstance(request, FactorRequest):
            variables.append(summary.freeze(reader.keep_missing))
            continue
        dtype = dataset.head.series(request.name).dtype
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
    np.add.at(result, (..., places), table)
    return result


def _marked(piece: Partition, logits: Floats, selection: Selection) -> Marked:
    rows = np.arange(len(piece.codes)) if selection.rows is None else selection.rows
    beside = (pick(each, selection.rows) for each in (piece.subjects, piece.subject_keys, piece.times))
    source_rows = rows // 2 if piece.cases.grouped else rows
    return Marked(
        logits, piece.codes[rows], selection.weights, source_rows, piece.cases.source.height, *beside
    )


def _mark_parts(reader: Reader, equations: Equations, slab: Slab, ticket: Ticket) -> dict[str, Marked]:
    piece = Partition(reader, slab, ticket)
    values = piece.values
    return {
        part: _marked(piece, equations.logits(values, selection.rows), selection)
        for part, selection in piece.selections.items()
    }


def _mark_out_of_fold(view: View, fits: list[Equations], slab: Slab, share: Share) -> dict[str, Marked]:
    piece, training, folds = view.open(slab, share)
    assert isinstance(piece, Partition)
    assert folds is not None
    logits, selection = held_out_logits(fits, folds, piece.values, piece.selections["train"], training)
    return {"train": _marked(piece, logits, selection)}

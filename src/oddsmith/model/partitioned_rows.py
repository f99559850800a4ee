"""From a table in pieces to its parts, its encoding and an engine: a look at the labels, then one survey."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial, reduce
from itertools import accumulate
from typing import Any

import numpy as np
import polars as pl

from oddsmith.base.arrays import Floats, Numbers
from oddsmith.base.errors import DataError
from oddsmith.base.progress import announce
from oddsmith.data.counted_labels import Spelt, settle_labels
from oddsmith.data.dealing import Cells, Count, split_by_rank
from oddsmith.data.labels import Labels
from oddsmith.data.levels import distinct_values, recode
from oddsmith.data.splits import (
    PARTS,
    Selection,
    Split,
    check_training_marked,
    empty_part,
    shared_parts,
)
from oddsmith.data.table import MATRIX_NAME
from oddsmith.decision import bins
from oddsmith.decision.bins import STRETCHES_OF_TIME
from oddsmith.design.design import Design
from oddsmith.design.encoding import Encoding
from oddsmith.design.formula import sources_of
from oddsmith.design.survey import rows_with
from oddsmith.engine.base import Engine
from oddsmith.engine.dataset import Dataset, Slab
from oddsmith.engine.partitioned import (
    PartitionedEngine,
    Share,
    View,
    design_of,
    joined,
    sample_rates,
)
from oddsmith.inference.equations import Equations
from oddsmith.inference.stretches import Result, Stretch
from oddsmith.model import notes
from oddsmith.model.memory_rows import (
    check_grouped_event,
    held_out_logits,
    kind_of,
    map_stretches,
    named_columns,
    pick,
)
from oddsmith.model.partition import Partition, Reader, Ticket
from oddsmith.model.partitioned_survey import Survey, freeze, survey_piece
from oddsmith.model.plan import Wishes, make_plan
from oddsmith.model.pooled import Marked, Marking, gather_scored, too_many_rows
from oddsmith.model.rows import FittedRows, Setup
from oddsmith.model.scored import Scored


class PartitionedRows(FittedRows):
    in_memory = False

    def __init__(self, dataset: Dataset, wishes: Wishes) -> None:
        dataset = dataset.settled(wishes.columns())
        reader = _first_reader(dataset, wishes)
        plan, self.paths = reader.plan, dataset.paths
        self.setup = Setup(
            plan.text, plan.response, plan.weights, plan.subject, plan.time, wishes.missing, wishes.seed
        )
        others = filter(None, (plan.weights, plan.subject, plan.time, reader.split_column))
        roles = [*sources_of(plan.response), *others]
        self._table, self._dataset = dataset, dataset.using([*roles, *plan.formula.columns])
        self._time_edges: Floats | None = None
        self._cache: dict[int, tuple[Equations, dict[str, Scored]]] = {}

        announce("Reading the labels")
        labels, reader, tickets, counts = _look(dataset.using(roles), reader, wishes)
        self.labels, self.kind = labels.values, kind_of(len(labels.values), plan, wishes)
        reader, tickets = self._split(dataset.using(roles), reader, wishes, tickets, counts)

        announce("Surveying the columns")
        rates = sample_rates(np.sum([count.rows for count in counts], axis=0), _width(dataset, reader))
        survey = self._dataset.reduce(partial(survey_piece, reader, rates), Survey.merged, tickets)
        self._sizes = self._part_sizes(reader, survey.sizes)
        self.parts = tuple(self._sizes)
        dropped = notes.describe_dropped(
            survey.dropped, plan, self.labels, len(self.parts) > 1, wishes.missing
        )
        totals = np.sum([count.weights for count in survey.counts.values()], axis=0)
        if not np.all(totals):
            raise notes.label_without_rows(self.labels, totals, dropped, len(self.parts) > 1)

        frozen = freeze(dataset.head, reader, survey)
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
            self._time_edges = cells.time_edges(STRETCHES_OF_TIME)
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

    def _engine(self, survey: Survey, level_tables: Mapping[str, Floats]) -> PartitionedEngine:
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

    @property
    def may_change(self) -> bool:
        return not self._dataset.is_guarded

    def check_room(self, purpose: str) -> None:
        if self.engine.rows > bins.MOST_SCORES:
            raise too_many_rows(purpose)

    def scored(self, part: str, equations: Equations) -> Scored:
        """One pass scores every part."""
        if id(equations) not in self._cache:
            announce("Scoring")
            marking = Marking(
                self._dataset, partial(_mark_parts, self._reader, equations), self._tickets, self._time_edges
            )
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
        marking = Marking(
            self._dataset, partial(_mark_out_of_fold, folded.view, fits), shares, self._time_edges
        )
        return self._gather(marking, fits[-1], {"train": {"name": "train", "out_of_fold": True}})["train"]

    def over_stretches(
        self,
        kernel: Callable[[Stretch], Result],
        merge: Callable[[Result, Result], Result],
        cluster: object = None,
    ) -> Result:
        dataset, clusters = self._dataset, None
        if cluster is not None:
            if not isinstance(cluster, str):
                raise DataError("For rows that aren't in memory, give the clusters as a column, by its name.")
            name = self._table.head.find(cluster, "the clusters")
            clusters, dataset = (name, self._table.level_codes(name)), dataset.also(name)
        heights = {number: ticket.fingerprint[0] for number, ticket in self._tickets.items()}
        firsts = dict(zip(heights, accumulate(heights.values(), initial=0), strict=False))
        places = accumulate((int(count.rows.sum()) for count in self.engine.counts.values()), initial=0)
        extras = {
            number: (self._tickets[number], firsts[number], place)
            for number, place in zip(self.engine.counts, places, strict=False)
        }
        job = partial(_over_stretches, self._reader, self.engine.design, kernel, merge, clusters)
        return dataset.reduce(job, merge, extras)

    def _gather(self, marking: Marking, equations: Equations, roles: Mapping[str, Any]) -> dict[str, Scored]:
        shared = {
            "by_time": self.setup.time is not None,
            "seed": self.setup.seed,
            "columns": self._table.column,
        }
        contexts = {part: shared | role for part, role in roles.items()}
        return gather_scored(marking, equations, contexts, self._sizes)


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


def _look_at(reader: Reader, slab: Slab) -> tuple[int, Ticket, Spelt]:
    piece = Partition(reader, slab, None)
    spelt = Spelt.of(piece.codes, piece.cases.labels.values, piece.weights)
    return slab.number, Ticket(piece.fingerprint), spelt


def _look(
    dataset: Dataset, reader: Reader, wishes: Wishes
) -> tuple[Labels, Reader, dict[int, Ticket], list[Count]]:
    numbers, tickets, pieces = zip(*dataset.map(partial(_look_at, reader)), strict=True)
    response = reader.plan.response
    if len(response) == 2:
        labels = Labels(np.zeros(0, np.int8), response[::-1])
        codes: dict[Any, int] = {response[1]: 0, response[0]: 1}
    else:
        head = dataset.head.series(response[0]) if response else pl.Series("y")
        labels, codes = settle_labels(pieces, head, event=wishes.event, ordered=wishes.ordered)
        labels = replace(labels, values=tuple(wishes.own_labels.get(each, each) for each in labels.values))
    return (
        labels,
        replace(reader, labels=labels.values, label_codes=codes),
        dict(zip(numbers, tickets, strict=True)),
        [piece.by_label(codes, len(labels.values)) for piece in pieces],
    )


def _cells(reader: Reader, slab: Slab, ticket: Ticket) -> Cells:
    piece = Partition(reader, slab, ticket)
    return piece.cells(Selection(None, piece.weights))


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


def _over_stretches(
    reader: Reader,
    design: Design,
    kernel: Callable[[Stretch], Result],
    merge: Callable[[Result, Result], Result],
    clusters: tuple[str, Mapping[Any, int]] | None,
    slab: Slab,
    where: tuple[Ticket, int, int],
) -> Result:
    ticket, first_case, first_place = where
    piece, codes = Partition(reader, slab, ticket), None
    if clusters is not None:
        own, values = distinct_values(piece.cases.table.series(clusters[0]))
        codes = recode(own, [clusters[1][value] for value in values])
    first_row = first_case // 2 if piece.cases.grouped else first_case

    def shifted(stretch: Stretch) -> Result:
        place = slice(stretch.place.start + first_place, stretch.place.stop + first_place)
        return kernel(replace(stretch, place=place, rows=stretch.rows + first_row))

    return reduce(merge, map_stretches(shifted, piece.cases, piece.values, piece.training, design, codes))

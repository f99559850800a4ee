"""From a table in pieces to its parts, its encoding and an engine: a look at the labels, then one survey."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial, reduce
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from oddsmith.base.arrays import Floats
from oddsmith.base.errors import DataError
from oddsmith.base.progress import announce
from oddsmith.columns.levels import distinct_values, recode
from oddsmith.dataset.dataset import Dataset, LoadedPartition
from oddsmith.dataset.executors import Local
from oddsmith.decision import bins
from oddsmith.engine.engine import Engine
from oddsmith.engine.partitioned import PartitionedEngine, Share, View, design_of, joined
from oddsmith.formula.encoding import Encoding
from oddsmith.formula.inner_columns import freeze_inner_columns
from oddsmith.inference.equations import Equations
from oddsmith.matrix.design import DesignMatrix
from oddsmith.matrix.source_block import Result, SourceBlock
from oddsmith.model import notes
from oddsmith.model.pooled import Marked, Marking, context_of, gather_scored, too_many_rows
from oddsmith.model.scored import Scored
from oddsmith.notes.note import Note
from oddsmith.prepare.memory_rows import held_out_logits, map_blocks
from oddsmith.prepare.partition import PartitionRows, Reader, Ticket
from oddsmith.prepare.partitioned_labels import Look, dealt, first_reader, look_at_labels
from oddsmith.prepare.partitioned_survey import Survey, freeze, survey_columns
from oddsmith.prepare.plan import FitSpec, Plan
from oddsmith.prepare.rows import FittedRows
from oddsmith.prepare.split_cases import kind_of, pick, setup_of
from oddsmith.sampling.copies import Probe, judge_copies, sampled_rows
from oddsmith.sampling.splits import Selection, Split


class PartitionedRows(FittedRows):
    in_memory = False

    def __init__(self, dataset: Dataset, spec: FitSpec) -> None:
        dataset = dataset.settled(spec.columns())
        reader = first_reader(dataset, spec)
        plan, formula = reader.plan, reader.plan.formula
        self.paths = dataset.paths
        self.on_cluster = not isinstance(dataset.executor, Local)
        self._table, self._dataset = dataset, dataset.using([*reader.roles, *formula.columns])
        self._scored: tuple[Equations, dict[str, Scored]] | None = None

        look = look_at_labels(dataset, reader, spec)
        self.labels, self.kind = look.labels.values, kind_of(len(look.labels.values), plan, spec)
        look, survey = self._survey(look, spec)
        plan = look.reader.plan
        complete = (survey.dropped.totals - survey.dropped.by_label).sum()
        self.setup = setup_of(plan, spec, complete + survey.dropped.weight)
        self._time_edges, self._sizes = look.time_edges, survey.part_sizes(look.reader)
        self.parts = tuple(self._sizes)
        dropped = self._check_dropped(survey, plan)

        frozen = freeze(dataset.head, look.reader, survey)
        variables = tuple(frozen.variables)
        inner = freeze_inner_columns(survey.inner_columns)
        self.encoding = Encoding(variables, formula.terms, formula.intercept, formula.offset, inner)
        self._reader = replace(look.reader, level_codes=frozen.level_codes)
        self._tickets = {
            number: ticket._replace(is_complete=number in survey.complete)
            for number, ticket in look.tickets.items()
        }
        self.engine: PartitionedEngine = self._engine(survey, frozen.level_tables)
        reading = notes.about_reading(dataset.head, look.labels, plan, frozen.merged)
        self.notes = (*dropped, *reading, *notes.filled(self.encoding))

    def _survey(self, look: Look, spec: FitSpec) -> tuple[Look, Survey]:
        """Deal the rows and survey them. That pass looks for copies too, and if it finds any, starts anew."""

        def deal(look: Look) -> Look:
            return dealt(look, self._table, spec.split) if isinstance(spec.split, Split) else look

        plan, first = look.reader.plan, deal(look)
        if look.reader.shares or not plan.copied_columns:
            return first, survey_columns(self._dataset, first)
        heights = [ticket.fingerprint[0] for ticket in first.tickets.values()]
        sampled, tickets = sampled_rows(sum(heights)), dict(first.tickets)
        for number, (start, stop) in zip(
            first.tickets, pairwise(accumulate(heights, initial=0)), strict=True
        ):
            if len(rows := sampled[slice(*sampled.searchsorted([start, stop]))]):
                tickets[number] = tickets[number]._replace(probed=rows - start)
        survey = survey_columns(self._dataset, first._replace(tickets=tickets))
        copies = judge_copies(Probe.joined(survey.probes), plan.copied_columns, sum(heights))
        if copies is None:
            return first, survey
        again = deal(look._replace(reader=replace(look.reader, plan=plan.with_copies(copies, spec.split))))
        return again, survey_columns(self._dataset, again) if isinstance(spec.split, Split) else survey

    def _check_dropped(self, survey: Survey, plan: Plan) -> tuple[Note, ...]:
        """The notes on incomplete rows, unless they leave a label without training rows."""
        is_split = len(self.parts) > 1
        dropped = notes.describe_dropped(survey.dropped, plan, self.labels, is_split, self.setup.missing)
        totals = np.sum([count.weights for count in survey.counts.values()], axis=0)
        if not np.all(totals):
            raise notes.label_without_rows(self.labels, totals, dropped, is_split)
        return dropped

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
        if self._scored is None or self._scored[0] is not equations:
            announce("Scoring")
            marking = Marking(
                self._dataset, partial(_mark_parts, self._reader, equations), self._tickets, self._time_edges
            )
            roles = {part: {"name": part, "fitted": part == "train"} for part in self.parts}
            self._scored = equations, self._gather(marking, equations, roles)
        return self._scored[1][part]

    def whole_table(self, equations: Equations) -> Scored:
        marking = Marking(self._dataset, partial(_mark_all, self._reader, equations), self._tickets)
        cases = sum(ticket.fingerprint[0] for ticket in self._tickets.values())
        return gather_scored(marking, equations, {"table": {}}, {"table": cases})["table"]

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

    def over_blocks(
        self,
        kernel: Callable[[SourceBlock], Result],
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
        shared = context_of(self.setup, self._table)
        contexts = {part: shared | role for part, role in roles.items()}
        return gather_scored(marking, equations, contexts, self._sizes)


def _marked(piece: PartitionRows, logits: Floats, selection: Selection) -> Marked:
    rows = np.arange(len(piece.codes)) if selection.rows is None else selection.rows
    beside = (pick(each, selection.rows) for each in (piece.subjects, piece.subject_keys, piece.times))
    source_rows = rows // 2 if piece.cases.grouped else rows
    return Marked(
        logits, piece.codes[rows], selection.weights, source_rows, piece.cases.source.height, *beside
    )


def _mark_parts(
    reader: Reader, equations: Equations, slab: LoadedPartition, ticket: Ticket
) -> dict[str, Marked]:
    piece = PartitionRows(reader, slab, ticket)
    values = piece.values
    return {
        part: _marked(piece, equations.logits(values, selection.rows), selection)
        for part, selection in piece.selections.items()
    }


def _mark_all(
    reader: Reader, equations: Equations, slab: LoadedPartition, ticket: Ticket
) -> dict[str, Marked]:
    piece = PartitionRows(reader, slab, ticket)
    labels, rows = np.zeros_like(piece.codes), np.arange(len(piece.codes))
    return {"table": Marked(equations.logits(piece.values), labels, piece.weights, rows, len(rows))}


def _mark_out_of_fold(
    view: View, fits: list[Equations], slab: LoadedPartition, share: Share
) -> dict[str, Marked]:
    piece, training, folds = view.open(slab, share)
    assert isinstance(piece, PartitionRows)
    assert folds is not None
    logits, selection = held_out_logits(fits, folds, piece.values, piece.selections["train"], training)
    return {"train": _marked(piece, logits, selection)}


def _over_stretches(
    reader: Reader,
    design: DesignMatrix,
    kernel: Callable[[SourceBlock], Result],
    merge: Callable[[Result, Result], Result],
    clusters: tuple[str, Mapping[Any, int]] | None,
    slab: LoadedPartition,
    where: tuple[Ticket, int, int],
) -> Result:
    ticket, first_case, first_place = where
    piece, codes = PartitionRows(reader, slab, ticket), None
    if clusters is not None:
        own, values = distinct_values(piece.cases.table.series(clusters[0]))
        codes = recode(own, [clusters[1][value] for value in values])
    first_row = first_case // 2 if piece.cases.grouped else first_case

    def shifted(stretch: SourceBlock) -> Result:
        place = slice(stretch.place.start + first_place, stretch.place.stop + first_place)
        return kernel(replace(stretch, place=place, rows=stretch.rows + first_row))

    return reduce(merge, map_blocks(shifted, piece.cases, piece.values, piece.training, design, codes))

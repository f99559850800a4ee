"""From a table in memory to its encoding and an engine over its training rows."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, partial, reduce
from typing import Any

import numpy as np
import polars as pl

from oddsmith.base.arrays import Floats, Integers, lowest
from oddsmith.base.errors import DataError
from oddsmith.base.threads import in_threads
from oddsmith.columns.levels import to_levels
from oddsmith.columns.matrices import is_sparse
from oddsmith.columns.table import MATRIX_NAME, Table
from oddsmith.engine.engine import Engine
from oddsmith.engine.memory import MemoryEngine, label_totals
from oddsmith.formula.encoding import Encoding
from oddsmith.formula.inner_columns import freeze_inner_columns, summarise_inner_columns
from oddsmith.formula.terms.readings import FactorReading, find_gaps, read_expression, read_request
from oddsmith.formula.values import Rows, Values, split_into_blocks
from oddsmith.inference.equations import Equations
from oddsmith.matrix.block import Block
from oddsmith.matrix.design import DesignMatrix
from oddsmith.matrix.source_block import Result, SourceBlock
from oddsmith.model import notes
from oddsmith.model.scored import Scored
from oddsmith.prepare.cases import Cases
from oddsmith.prepare.plan import FitSpec, make_plan
from oddsmith.prepare.rows import FittedRows
from oddsmith.prepare.split_cases import SplitCases, every_row, pick, score_context, without
from oddsmith.sampling.splits import Folds, Selection

_ROWS_WORTH_THREADS = 100_000


class MemoryRows(SplitCases, FittedRows):
    """Rows are split first and dropped after, so that an incomplete row still counts in its part."""

    def __init__(self, table: Table, spec: FitSpec) -> None:
        plan, keeps_missing = make_plan(table, spec), spec.missing == "indicator"
        if table.bare and keeps_missing:
            table = _named_if_incomplete(table)
            plan = plan if table.bare else make_plan(table, spec)
        super().__init__(table, plan, spec)
        cases, plan = self.cases, self.plan

        each: Any = in_threads if table.height > _ROWS_WORTH_THREADS else map
        readings = list(each(partial(read_request, cases.table), plan.formula.requests))
        offset = None if plan.formula.offset is None else read_expression(cases.table, plan.formula.offset)
        gaps = find_gaps(readings, offset, keeps_missing)
        self.training = without(self.selections["train"], list(gaps.values()))
        dropped = notes.dropped_rows(cases, plan, gaps, len(self.parts) > 1, spec.missing)
        self._check_training(dropped)

        frozen = list(each(lambda reading: reading.freeze(self.training, keeps_missing), readings))
        formula = plan.formula
        variables = tuple(variable for variable, _ in frozen)
        inner = freeze_inner_columns(summarise_inner_columns(cases.table, formula, self.training))
        self.encoding = Encoding(variables, formula.terms, formula.intercept, formula.offset, inner)
        self.values = Values(
            cases.table.height, {variable.name: column for variable, column in frozen}, offset
        )
        self.engine: MemoryEngine = self._engine()
        merged = {
            reading.request.name: reading.levels.merged
            for reading in readings
            if isinstance(reading, FactorReading)
        }
        self.notes = (
            *dropped,
            *notes.about_reading(table, cases.labels, plan, merged),
            *(notes.filled(self.encoding) if keeps_missing else ()),
        )

    def _check_training(self, dropped: tuple[Any, ...]) -> None:
        rows = self.training.rows
        totals = label_totals(
            self._codes if rows is None else self._codes[rows], self.training.weights, len(self.labels)
        )
        if not lowest(totals):
            raise notes.label_without_rows(self.labels, totals, dropped, len(self.parts) > 1)

    def _engine(self) -> MemoryEngine:
        return MemoryEngine(
            DesignMatrix.of(self.encoding, self.values, self.training.rows),
            self.values,
            self._codes,
            self.training,
            len(self.labels),
            partial(self.ties.folds, self.training),
        )

    def scored(self, part: str, equations: Equations) -> Scored:
        selection = self.selections[part]
        logits = equations.logits(self.values, selection.rows)
        return self._scored(equations, logits, selection, name=part, fitted=part == "train")

    def whole_table(self, equations: Equations) -> Scored:
        return Scored(equations, equations.logits(self.values), np.zeros_like(self._codes), self._weights, {})

    def out_of_fold(self, refit: Callable[[Engine], Equations]) -> Scored:
        folds, rows = self.engine.folds(), every_row(self.training.rows, self.values.count)
        fits = []
        for fit in folds.fit:
            inside = np.flatnonzero(fit)
            weights = None if self.training.weights is None else fit[inside]
            own_folds = partial(self.ties.folds, Selection(rows[inside], weights))
            fits.append(refit(self.engine.narrowed(inside, weights, own_folds)))
        logits, selection = held_out_logits(fits, folds, self.values, self.selections["train"], self.training)
        return self._scored(fits[-1], logits, selection, name="train", out_of_fold=True)

    def over_blocks(
        self,
        kernel: Callable[[SourceBlock], Result],
        merge: Callable[[Result, Result], Result],
        cluster: object = None,
    ) -> Result:
        clusters = None if cluster is None else to_levels(self.cases.column(cluster, "the clusters")).codes
        return reduce(
            merge, map_blocks(kernel, self.cases, self.values, self.training, self.engine.design, clusters)
        )

    def source_row(self, number: int) -> Table:
        table = self.cases.source
        if not 0 <= number < table.height:
            raise DataError(f"There is no row {number:,}. Give a number from 0 to {table.height - 1:,}.")
        if table.loaded is None:
            return Table(matrix=table.matrix(MATRIX_NAME)[number : number + 1])
        return Table(replace(table.loaded, frame=table.loaded.frame[number], damaged={}))

    def _scored(self, equations: Equations, logits: Floats, selection: Selection, **role: Any) -> Scored:
        context = score_context(self.cases, selection.rows, self.ties.subjects, self.setup)
        context |= {"times": pick(self.ties.times, selection.rows), **role}
        return Scored(equations, logits, pick(self._codes, selection.rows), selection.weights, context)


def map_blocks(
    kernel: Callable[[SourceBlock], Result],
    cases: Cases,
    values: Values,
    training: Selection,
    design: DesignMatrix,
    clusters: Integers | None,
) -> Iterator[Result]:
    numbers = cache(partial(read_expression, cases.table))
    sources = every_row(cases.source_rows(training.rows), values.count)
    clusters = pick(clusters, training.rows)
    if clusters is not None and (unknown := np.count_nonzero(clusters < 0)):
        raise DataError(
            f"The cluster is missing in {unknown:,} of the training rows. Fill it in, or leave them out."
        )

    def run(piece: tuple[slice, Rows]) -> Result:
        place, rows = piece
        own, block = values.take(rows), design.loader(values, rows)()
        batch = Block(block, cases.labels.codes[rows], pick(training.weights, place), own.offset)
        return kernel(
            SourceBlock(
                batch, own, place, sources[place], lambda each: numbers(each)[rows], pick(clusters, place)
            )
        )

    # Kernels may write a stretch out in full, or keep a number for each pair of labels.
    length = min(design.block_rows, 2**14, 2**22 // len(cases.labels.values) ** 2)
    length = length if clusters is None else min(length, 2**22 // design.encoding.width)
    return in_threads(run, split_into_blocks(training.rows, values.count, max(length, 1)))


def held_out_logits(
    fits: list[Equations], folds: Folds, values: Values, whole: Selection, training: Selection
) -> tuple[Floats, Selection]:
    """Each training row under the fit that held it out. `whole` is the training part with incomplete rows."""
    rows, every = every_row(training.rows, values.count), every_row(whole.rows, values.count)
    pieces = []
    for equations, held in zip(fits, folds.held, strict=True):
        outside = np.flatnonzero(held)
        pieces.append((rows[outside], held[outside].astype(float), equations.logits(values, rows[outside])))
    # Incomplete rows go along without a score, so that they count against a recall limit.
    dropped = np.flatnonzero(~np.isin(every, rows, assume_unique=True))
    counts = np.ones(len(dropped)) if whole.weights is None else whole.weights[dropped]
    pieces.append((every[dropped], counts, np.full((len(pieces[0][2]), len(dropped)), np.nan)))
    cases, weights, logits = (np.concatenate(each, axis=-1) for each in zip(*pieces, strict=True))
    order = np.argsort(cases, kind="stable")
    return logits[:, order], Selection(cases[order], None if whole.weights is None else weights[order])


def _named_if_incomplete(table: Table) -> Table:
    """Flags for missing values need each column on its own, so such a matrix is copied into a frame."""
    matrix = table.matrix(MATRIX_NAME)
    return table if is_sparse(matrix) or not np.isnan(matrix).any() else named_columns(table)


def named_columns(table: Table) -> Table:
    matrix = table.matrix(MATRIX_NAME)
    names = [f"{MATRIX_NAME}{number + 1}" for number in range(matrix.shape[1])]
    return table.with_frame(pl.from_numpy(matrix, names, orient="row"))

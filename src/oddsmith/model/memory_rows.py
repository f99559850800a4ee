"""From a table in memory to its parts, its encoding and an engine over its training rows."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, cached_property, partial, reduce
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from oddsmith.base.arrays import Flags, Floats, Integers
from oddsmith.base.errors import DataError, FormulaError
from oddsmith.base.threads import in_threads
from oddsmith.data.label_order import read_labels
from oddsmith.data.labels import Labels
from oddsmith.data.levels import to_levels
from oddsmith.data.splits import Folds, Selection, Split, make_folds, split_by_column, split_rows
from oddsmith.data.table import MATRIX_NAME, Table, is_sparse
from oddsmith.design.block import Batch
from oddsmith.design.design import Design, probe_rows
from oddsmith.design.encoding import Encoding
from oddsmith.design.survey import FactorReading, GroupReading, read_expression, read_request, refuse_infinite
from oddsmith.design.values import Rows, Values, stretches
from oddsmith.engine.base import Engine
from oddsmith.engine.memory import MemoryEngine, label_totals
from oddsmith.inference.equations import Equations
from oddsmith.inference.stretches import Result, Stretch
from oddsmith.model import notes
from oddsmith.model.cases import Cases, read_cases
from oddsmith.model.plan import Plan, Wishes, make_plan
from oddsmith.model.rows import FittedRows, Setup
from oddsmith.model.scored import Scored

_ROWS_WORTH_THREADS = 100_000


class SplitCases:
    """A table's labels and weights, and the rows of each part."""

    def __init__(self, table: Table, plan: Plan, wishes: Wishes) -> None:
        self.setup = setup_of(plan, wishes)
        self.paths: tuple[Path, ...] = table.paths
        self.cases = cases = _read_cases(table, plan, wishes)
        self.labels = cases.labels.values
        self.kind = kind_of(len(self.labels), plan, wishes)
        self._codes = cases.labels.codes.copy()
        self._weights = None if cases.weights is None else np.nan_to_num(cases.weights)
        self.selections = self._split(wishes)
        self.parts = tuple(self.selections)

    def _split(self, wishes: Wishes) -> dict[str, Selection]:
        codes, weights, split = self._codes, self._weights, wishes.split
        if isinstance(split, Split):
            return split_rows(
                codes, weights, split.shares, seed=wishes.seed, subjects=self.subjects, times=self.times
            )
        if split is not None:
            return split_by_column(self.cases.column(split, "the split"), codes, weights)
        return {"train": labelled_rows(codes, weights)}

    @cached_property
    def subjects(self) -> Integers | None:
        return self.cases.subjects(self.setup.subject)

    @cached_property
    def times(self) -> Floats | None:
        return read_times(self.cases.table, self.setup.time)


class MemoryRows(SplitCases, FittedRows):
    """Rows are split first and dropped after, so that an incomplete row still counts in its part."""

    def __init__(self, table: Table, wishes: Wishes) -> None:
        plan = make_plan(table, wishes)
        if table.bare and wishes.missing == "indicator":
            table = _named_if_incomplete(table)
            plan = plan if table.bare else make_plan(table, wishes)
        super().__init__(table, plan, wishes)
        cases = self.cases

        each: Any = in_threads if table.height > _ROWS_WORTH_THREADS else map
        readings = list(each(partial(read_request, cases.table), plan.formula.requests))
        offset = None if plan.formula.offset is None else read_expression(cases.table, plan.formula.offset)
        gaps = find_gaps(readings, offset, keep_missing=wishes.missing == "indicator")
        self.training = without(self.selections["train"], list(gaps.values()))
        dropped = notes.dropped_rows(cases, plan, gaps, len(self.parts) > 1, wishes.missing)
        self._check_training(dropped)

        frozen = list(
            each(lambda reading: reading.freeze(self.training, wishes.missing == "indicator"), readings)
        )
        formula = plan.formula
        self.encoding = Encoding(
            tuple(variable for variable, _ in frozen), formula.terms, formula.intercept, formula.offset
        )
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
            *notes.filled(self.encoding),
        )

    def _check_training(self, dropped: tuple[Any, ...]) -> None:
        rows = self.training.rows
        totals = label_totals(
            self._codes if rows is None else self._codes[rows], self.training.weights, len(self.labels)
        )
        if not totals.all():
            raise notes.label_without_rows(self.labels, totals, dropped, len(self.parts) > 1)

    def _engine(self) -> MemoryEngine:
        rows = self.training.rows
        count = self.values.count if rows is None else len(rows)
        design = Design(self.encoding, self.values.take(probe_rows(rows, self.values.count)), count)
        return MemoryEngine(
            design,
            self.values,
            self._codes,
            self.training,
            len(self.labels),
            partial(self._folds, self.training),
        )

    def _folds(self, selection: Selection) -> Folds:
        labels, subjects, times = (
            pick(each, selection.rows) for each in (self._codes, self.subjects, self.times)
        )
        return make_folds(labels, selection.weights, seed=self.setup.seed, subjects=subjects, times=times)

    def scored(self, part: str, equations: Equations) -> Scored:
        selection = self.selections[part]
        logits = equations.logits(self.values, selection.rows)
        return self._scored(equations, logits, selection, name=part, fitted=part == "train")

    def out_of_fold(self, refit: Callable[[Engine], Equations]) -> Scored:
        folds, rows = self.engine.folds(), _every(self.training.rows, self.values.count)
        fits = []
        for fit in folds.fit:
            inside = np.flatnonzero(fit)
            weights = None if self.training.weights is None else fit[inside]
            own_folds = partial(self._folds, Selection(rows[inside], weights))
            fits.append(refit(self.engine.narrowed(inside, weights, own_folds)))
        logits, selection = held_out_logits(fits, folds, self.values, self.selections["train"], self.training)
        return self._scored(fits[-1], logits, selection, name="train", out_of_fold=True)

    def over_stretches(
        self,
        kernel: Callable[[Stretch], Result],
        merge: Callable[[Result, Result], Result],
        cluster: object = None,
    ) -> Result:
        clusters = None if cluster is None else to_levels(self.cases.column(cluster, "the clusters")).codes
        return reduce(
            merge, map_stretches(kernel, self.cases, self.values, self.training, self.engine.design, clusters)
        )

    def source_row(self, number: int) -> Table:
        table = self.cases.source
        if not 0 <= number < table.height:
            raise DataError(f"There is no row {number:,}. Give a number from 0 to {table.height - 1:,}.")
        if table.loaded is None:
            return Table(matrix=table.matrix(MATRIX_NAME)[number : number + 1])
        return Table(replace(table.loaded, frame=table.loaded.frame[number], damaged={}))

    def _scored(self, equations: Equations, logits: Floats, selection: Selection, **role: Any) -> Scored:
        context = score_context(self.cases, selection.rows, self.subjects, self.setup)
        context |= {"times": pick(self.times, selection.rows), **role}
        return Scored(equations, logits, pick(self._codes, selection.rows), selection.weights, context)


def map_stretches(
    kernel: Callable[[Stretch], Result],
    cases: Cases,
    values: Values,
    training: Selection,
    design: Design,
    clusters: Integers | None,
) -> Iterator[Result]:
    numbers = cache(partial(read_expression, cases.table))
    sources = _every(cases.source_rows(training.rows), values.count)
    clusters = pick(clusters, training.rows)
    if clusters is not None and (unknown := np.count_nonzero(clusters < 0)):
        raise DataError(
            f"The cluster is missing in {unknown:,} of the training rows. Fill it in, or leave them out."
        )

    def run(piece: tuple[slice, Rows]) -> Result:
        place, rows = piece
        own, block = values.take(rows), design.loader(values, rows)()
        batch = Batch(block, cases.labels.codes[rows], pick(training.weights, place), own.offset)
        return kernel(
            Stretch(
                batch, own, place, sources[place], lambda each: numbers(each)[rows], pick(clusters, place)
            )
        )

    # Kernels may write a stretch out in full, or keep a number for each pair of labels.
    length = min(design.block_rows, 2**14, 2**22 // len(cases.labels.values) ** 2)
    length = length if clusters is None else min(length, 2**22 // design.encoding.width)
    return in_threads(run, stretches(training.rows, values.count, max(length, 1)))


def held_out_logits(
    fits: list[Equations], folds: Folds, values: Values, whole: Selection, training: Selection
) -> tuple[Floats, Selection]:
    """Each training row under the fit that held it out. `whole` is the training part with incomplete rows."""
    rows, every = _every(training.rows, values.count), _every(whole.rows, values.count)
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


def labelled_rows(codes: Integers, weights: Floats | None) -> Selection:
    if weights is None and codes.min() >= 0:
        return Selection(None, None)
    return without(Selection(None, weights), [codes < 0 if weights is None else (codes < 0) | (weights == 0)])


def read_times(table: Table, name: str | None) -> Floats | None:
    if name is None:
        return None
    if table.kind(name) not in ("number", "time"):
        raise DataError(
            f"{name} holds text, so it can't put the rows in time order. Name a column of dates or numbers."
        )
    return table.numbers(name, time=table.kind(name) == "time").values


def find_gaps(readings: list[Any], offset: Floats | None, keep_missing: bool) -> dict[str, Flags]:
    """The rows that each variable makes unusable."""
    gaps = {
        reading.request.name: reading.missing
        for reading in readings
        if reading.missing is not None and (isinstance(reading, GroupReading) or not keep_missing)
    }
    if offset is not None:
        refuse_infinite("The offset", np.isinf(offset))
        gaps["offset"] = np.isnan(offset)
    return gaps


def score_context(
    cases: Cases, rows: Integers | None, subjects: Integers | None, setup: Setup
) -> dict[str, Any]:
    """What Scores needs to know about where its rows came from."""
    source = cases.source
    return {
        "rows": cases.source_rows(rows),
        "table_length": source.height,
        "columns": partial(_column, source),
        "subjects": pick(subjects, rows),
        "by_time": setup.time is not None,
        "seed": setup.seed,
    }


def _column(table: Table, name: str) -> pl.Series:
    return table.series(table.find(name))


def setup_of(plan: Plan, wishes: Wishes) -> Setup:
    return Setup(plan.text, plan.response, plan.weights, plan.subject, plan.time, wishes.missing, wishes.seed)


def kind_of(labels: int, plan: Plan, wishes: Wishes) -> str:
    kind = (
        "binary"
        if labels == 2
        else "multinomial"
        if wishes.ordered is None or wishes.ordered is False
        else "ordinal"
    )
    if kind == "multinomial" and plan.formula.offset is not None:
        raise FormulaError(
            "An offset needs two labels, or ordered ones. Remove it, or give the labels' order."
        )
    if kind == "ordinal" and not plan.formula.intercept:
        raise FormulaError(
            "An ordinal model's cuts are its intercepts, so they can't be removed. Take out the - 1 or + 0."
        )
    return kind


def _read_cases(table: Table, plan: Plan, wishes: Wishes) -> Cases:
    def read(given: Any, name: str, weights: Floats | None) -> Labels:
        found = read_labels(given, name, event=wishes.event, ordered=wishes.ordered, weights=weights)
        own = wishes.own_labels
        return replace(found, values=tuple(map(own.get, found.values, found.values))) if own else found

    check_grouped_event(table, plan, wishes)
    return read_cases(table, plan.response, wishes.target, plan.weights or wishes.weights, read)


def check_grouped_event(table: Table, plan: Plan, wishes: Wishes) -> None:
    grouped = len(plan.response) == 2
    if grouped and wishes.event is not None and table.match(str(wishes.event)) != plan.response[0]:
        raise DataError(
            f"In cbind(), the first column counts the events, and that is {plan.response[0]}. "
            "Swap them, or give no event."
        )


def _named_if_incomplete(table: Table) -> Table:
    """Flags for missing values need each column on its own, so such a matrix is copied into a frame."""
    matrix = table.matrix(MATRIX_NAME)
    return table if is_sparse(matrix) or not np.isnan(matrix).any() else named_columns(table)


def named_columns(table: Table) -> Table:
    matrix = table.matrix(MATRIX_NAME)
    names = [f"{MATRIX_NAME}{number + 1}" for number in range(matrix.shape[1])]
    return table.with_frame(pl.from_numpy(matrix, names, orient="row"))


def pick(values: Any, rows: Rows | None) -> Any:
    return values if values is None or rows is None else values[rows]


def _every(rows: Integers | None, count: int) -> Integers:
    return np.arange(count) if rows is None else rows


def without(selection: Selection, gaps: list[Flags]) -> Selection:
    if not gaps or not (unusable := pick(np.logical_or.reduce(gaps), selection.rows)).any():
        return selection
    kept = np.flatnonzero(~unusable)
    return Selection(kept if selection.rows is None else selection.rows[kept], pick(selection.weights, kept))

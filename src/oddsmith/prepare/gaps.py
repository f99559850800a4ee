"""Rows whose gaps are to be imputed: as they were observed, and as an imputation completes them.

An imputation is a *donor* for each gap: the row whose value fills it. That keeps every column's type and
levels. Only a number in a long tail may have no row near enough, and then takes a value that wasn't observed.
"""

from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl

from oddsmith.base.arrays import Floats, Integers
from oddsmith.base.records import replace
from oddsmith.columns.frame_table import FrameTable
from oddsmith.columns.levels import MISSING
from oddsmith.columns.table import Table
from oddsmith.dataset.dataset import LoadedPartition, MemoryDataset
from oddsmith.engine.memory import MemoryEngine
from oddsmith.formula.terms.factor import LearnedFactor
from oddsmith.formula.terms.interface import LearnedVariable
from oddsmith.formula.terms.number import Number
from oddsmith.matrix.design import DesignMatrix
from oddsmith.prepare.notes import FilledNote
from oddsmith.prepare.partitions import Partitions
from oddsmith.prepare.prepared import Prepared
from oddsmith.sampling.assign_splits import WholeTableAssignment
from oddsmith.sampling.splits import Selection


class Filling(NamedTuple):
    """The rows that lack a column, and their donors. The `unobserved` are numbered after the table's rows."""

    gaps: Integers
    donors: Integers
    unobserved: Floats = np.zeros(0)


Donors = Mapping[str, Filling]


def as_observed(rows: Prepared) -> Prepared:
    """Rows that were prepared with flags for their gaps, with an encoding that has no flags.

    The incomplete rows are still training rows, but can't be scored. The engine is only good for its folds.
    """
    learned = rows.partitions.reader.learned
    assert learned is not None
    variables = [without_flag(each) for each in learned.variables]
    encoding = replace(
        learned.encoding,
        variables=tuple(each.variable for each in variables),
        inner_columns=tuple(map(_unfilled, learned.encoding.inner_columns)),
    )
    partitions = rows.partitions.with_encoding(replace(learned, encoding=encoding, variables=variables))
    return replace(
        rows,
        partitions=_with_table(partitions, partitions.whole().cases.source),
        encoding=encoding,
        notes=tuple(note for note in rows.notes if not isinstance(note, FilledNote)),
    )


def without_flag(learned: LearnedVariable) -> LearnedVariable:
    """A variable as its observed values alone would give it."""
    variable = learned.variable
    if isinstance(variable, Number):
        return replace(learned, variable=_unfilled(variable))
    if not isinstance(learned, LearnedFactor) or not learned.variable.flagged:
        return learned
    known = learned.variable.known
    totals = learned.totals[..., :-1]
    commonest = known[totals[1].sum(axis=0).argmax()]
    return replace(
        learned,
        variable=replace(learned.variable, levels=known, commonest=commonest, flagged=False),
        by_spelling={
            text: MISSING if code == len(known) else code for text, code in learned.by_spelling.items()
        },
        totals=totals,
    )


def _unfilled(number: Number) -> Number:
    return replace(number, filled=False, flagged=False)


def completed(rows: Prepared, donors: Donors, selection: Selection | None = None) -> Prepared:
    """The observed rows with their gaps filled, ready to be fitted: a `selection`, or all training rows."""
    table = rows.dataset.head
    if donors:
        assert isinstance(table, FrameTable), "a matrix with gaps was given columns"
        table = table.with_frame(table.frame.with_columns(filled_columns(table, donors)))
    partitions = _with_table(rows.partitions, table)
    whole = partitions.whole()
    selection = selection or whole.training
    design = DesignMatrix.of(rows.encoding, whole.values, selection.rows)
    make_folds = partial(WholeTableAssignment().folds, whole.units)
    engine = MemoryEngine(design, whole.values, whole.codes, selection, len(rows.labels), make_folds)
    return replace(rows, partitions=partitions, engine=engine)


def filled_columns(table: FrameTable, donors: Donors) -> list[pl.Series]:
    """Each incomplete column, with its donors' values in its gaps."""
    columns = []
    for name, filling in donors.items():
        sources = np.arange(table.height)
        sources[filling.gaps] = filling.donors
        cells = table.cells(name)
        if len(filling.unobserved):
            cells = pl.concat([cells, pl.Series(name, filling.unobserved).cast(cells.dtype)])
        columns.append(cells.gather(sources))
    return columns


def _with_table(partitions: Partitions, table: Table) -> Partitions:
    """The same rows, in the same parts, with the predictors to be read afresh from this table."""
    dataset = partitions.dataset
    assert isinstance(dataset, MemoryDataset)
    whole = partitions.whole()
    partition = LoadedPartition(whole.number, table, whole.partition.arrays)
    if table is not whole.cases.source:
        partition.cached("cases", lambda: replace(whole.cases, source=table, table=table))
    partition.cached("units", lambda: whole.units)
    partition.cached("selections", lambda: whole.selections)
    partition.cached("training", lambda: whole.training)
    return replace(partitions, dataset=replace(dataset, partition=partition))

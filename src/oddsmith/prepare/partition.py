"""Reads one piece of a long table for a fit, by what has been settled for them all."""

import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from oddsmith.base.arrays import Flags, Floats, Integers, Numbers
from oddsmith.base.caching import cached_property
from oddsmith.base.errors import DataError
from oddsmith.columns.levels import MISSING, UNSEEN, Levels, distinct_values, recode
from oddsmith.columns.outcome.labels import SHARES, Label, Labels, distinct_labels
from oddsmith.columns.table import MATRIX_NAME, Table
from oddsmith.dataset.dataset import LoadedPartition
from oddsmith.formula.expand import sources_of
from oddsmith.formula.requests import FactorRequest, Request
from oddsmith.formula.terms.readings import (
    FactorReading,
    NumberReading,
    Reading,
    find_gaps,
    read_expression,
    read_request,
)
from oddsmith.formula.values import Values
from oddsmith.prepare.cases import Cases, read_cases
from oddsmith.prepare.memory_rows import named_columns
from oddsmith.prepare.plan import Plan
from oddsmith.prepare.split_cases import labelled_rows, pick, read_times, without
from oddsmith.sampling.assign_splits import ByKey, Cells, Dealer, Units, subject_keys
from oddsmith.sampling.splits import Ranks, Selection, parts_by_column, select


class Ticket(NamedTuple):
    """What is known of one piece: its `fingerprint`, its `ranks` in the split, and if it has no gaps.

    `probed` are the rows that the survey samples in its search for copies.
    """

    fingerprint: tuple[int, int]
    ranks: Ranks | None = None
    is_complete: bool = False
    probed: Integers | None = None


@dataclass(frozen=True)
class Reader:
    """`label_codes` and `level_codes` map values as they are spelt; a level's None stands for missing.

    Until the labels are settled, a piece's codes count its own distinct values. So do its levels' codes.
    """

    plan: Plan
    keep_missing: bool
    seed: int
    split_column: str | None = None
    names_members: bool = False
    labels: tuple[Label, ...] = ()
    label_codes: Mapping[Any, int] | None = None
    parts: tuple[str, ...] = ("train",)
    dealer: Dealer | None = None
    level_codes: Mapping[str, Mapping[Any, int]] = field(default_factory=dict)
    shares: bool = False

    @property
    def is_keyed(self) -> bool:
        return any(each is not None for each in (self.plan.subject, self.plan.time, self.plan.copies))

    @property
    def roles(self) -> list[str]:
        """The columns that give each row its label, weight and part."""
        plan = self.plan
        others = filter(None, (plan.weights, plan.subject, plan.time, self.split_column))
        return [*sources_of(plan.response), *others, *(plan.copies.names if plan.copies else ())]

    def open(self, slab: LoadedPartition, ticket: Ticket | None) -> "PartitionRows":
        return PartitionRows(self, slab, ticket)

    def values(self, table: Table) -> Values:
        readings = [self.read(table, request) for request in self.plan.formula.requests]
        return self.values_of(table, readings, self.offset(table))

    def values_of(self, table: Table, readings: list[Reading], offset: Floats | None) -> Values:
        return Values(table.height, {each.request.name: self._column(each) for each in readings}, offset)

    def _column(self, reading: Reading) -> Any:
        if not isinstance(reading, FactorReading):
            return reading.values if isinstance(reading, NumberReading) else reading.matrix
        known = self.level_codes[reading.request.name]
        lookup = [known.get(value, UNSEEN) for value in (*reading.levels.names, None)]
        return np.array(lookup, np.int32).take(reading.levels.codes, mode="wrap")

    def read(self, table: Table, request: Request) -> Reading:
        if not isinstance(request, FactorRequest):
            return read_request(table, request)
        codes, values = distinct_values(table.series(request.name))
        blank = [isinstance(value, str) and not value.strip() for value in values]
        if any(blank):
            codes = recode(codes, [MISSING if flag else code for code, flag in enumerate(blank)])
        return FactorReading(request, Levels(codes, tuple(values), (), False))

    def offset(self, table: Table) -> Floats | None:
        offset = self.plan.formula.offset
        return None if offset is None else read_expression(table, offset)


class PartitionRows:
    """The counterpart, for one piece, of all the rows in memory."""

    def __init__(self, reader: Reader, slab: LoadedPartition, ticket: Ticket | None) -> None:
        self.reader, self.slab, self.ticket = reader, slab, ticket
        table, plan = named_columns(slab.table) if reader.names_members else slab.table, reader.plan
        weights = plan.weights or slab.arrays.get("weights")
        self.cases: Cases = read_cases(table, plan.response, slab.arrays.get("labels"), weights, self._labels)
        self.codes = self.cases.labels.codes
        self.weights = None if self.cases.weights is None else np.nan_to_num(self.cases.weights)
        if ticket is not None and ticket.fingerprint != self.fingerprint:
            raise DataError(
                "these rows, or their order, aren't those that were read at first. Fit on data that stay "
                "as they are; persist a Dask collection that shuffles or samples."
            )

    def _labels(self, given: Any, name: str, _: Floats | None) -> Labels:
        if self.reader.shares:
            return SHARES
        codes, values = distinct_labels(given, name)[:2]
        self._own_codes, known = codes, self.reader.label_codes
        if known is None:
            return Labels(codes, tuple(values))
        lookup = [known.get(value, MISSING) for value in values]
        return Labels(recode(codes, lookup, np.int8), self.reader.labels)

    @property
    def fingerprint(self) -> tuple[int, int]:
        """The rows, and a checksum of where the label changes, which doesn't depend on its coding."""
        codes = self.codes if self.cases.grouped else self._own_codes
        return len(codes), zlib.crc32(np.packbits(codes[1:] != codes[:-1]).data)

    @cached_property
    def selections(self) -> dict[str, Selection]:
        reader, nothing = self.reader, np.zeros(0, np.intp)
        if reader.dealer is not None:
            units = self.units(Selection(None, self.weights), isinstance(reader.dealer, ByKey))
            dealt = reader.dealer.weights(units, self.ticket and self.ticket.ranks)
            return {
                part: select(row > 0, None if self.weights is None else row)
                for part, row in zip(reader.parts, dealt, strict=True)
            }
        marks = reader.split_column or self.slab.arrays.get("split")
        if marks is None:
            return {"train": labelled_rows(self.codes, self.weights)}
        found = parts_by_column(self.cases.column(marks, "the split"), self.codes, self.weights)
        return {
            part: found.get(part, Selection(nothing, pick(self.weights, nothing))) for part in reader.parts
        }

    @cached_property
    def readings(self) -> list[Reading]:
        return [self.reader.read(self.cases.table, request) for request in self.reader.plan.formula.requests]

    @cached_property
    def offset(self) -> Floats | None:
        return self.reader.offset(self.cases.table)

    @cached_property
    def gaps(self) -> dict[str, Flags]:
        if self.ticket is not None and self.ticket.is_complete:
            return {}
        return find_gaps(self.readings, self.offset, self.reader.keep_missing)

    @property
    def training(self) -> Selection:
        return without(self.selections["train"], list(self.gaps.values()))

    @property
    def values(self) -> Values:
        return self.reader.values_of(self.cases.table, self.readings, self.offset)

    @cached_property
    def subjects(self) -> pl.Series | None:
        if (copies := self.reader.plan.copies) is not None:
            return copies.subjects(self.cases.table)
        name = self.reader.plan.subject
        return None if name is None else self.cases.table.series(name)

    @cached_property
    def subject_keys(self) -> Numbers | None:
        if self.reader.plan.copies is not None and self.subjects is not None:
            return subject_keys(self.subjects, self.slab.number)
        if (name := self.reader.plan.subject) is None:
            return None
        keys: Numbers = self.cases.spread(subject_keys(self.cases.source.series(name), self.slab.number))
        return keys

    @cached_property
    def times(self) -> Floats | None:
        return read_times(self.cases.table, self.reader.plan.time)

    def units(self, selection: Selection, keyed: bool) -> Units:
        keys = None if not keyed else self.subject_keys if self.times is None else self.times
        return Units(pick(self.codes, selection.rows), selection.weights, pick(keys, selection.rows))

    def cells(self, selection: Selection) -> Cells:
        beside = (pick(each, selection.rows) for each in (self.subjects, self.subject_keys, self.times))
        return Cells.of(self.units(selection, keyed=False), *beside)

    def table_of(self, rows: Integers) -> Table:
        table = self.cases.table
        if table.bare:
            return Table(matrix=table.matrix(MATRIX_NAME)[rows])
        used = table.stored(self.reader.plan.formula.columns) or table.names[:1]
        return table.with_frame(pl.DataFrame([table.series(name) for name in used])[rows])

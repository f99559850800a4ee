"""A table's labels and weights, dealt into training, validation and test rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from oddsmith.base.arrays import Flags, Floats, Integers, lowest
from oddsmith.base.caching import cached_property
from oddsmith.base.errors import DataError, FormulaError
from oddsmith.columns.outcome.labels import Labels
from oddsmith.columns.outcome.order import read_labels
from oddsmith.columns.table import Table
from oddsmith.formula.values import Rows
from oddsmith.prepare.cases import Cases, read_cases
from oddsmith.prepare.plan import FitSpec, Plan
from oddsmith.prepare.rows import Setup
from oddsmith.sampling.copies import Copies, codes_by_appearance, find_copies
from oddsmith.sampling.splits import Folds, Selection, Split, in_use, make_folds, split_by_column, split_rows


@dataclass(frozen=True)
class Ties:
    """What splits and folds must respect. An engine keeps this, and not its owner, so that no cycle holds
    a table in memory after its model has gone."""

    cases: Cases
    setup: Setup
    codes: Integers
    copies: Copies | None

    @cached_property
    def subjects(self) -> Integers | None:
        if self.copies is not None:
            unused = in_use(self.codes, self.cases.weights) < 0
            return codes_by_appearance(self.copies.subjects(self.cases.table), unused)
        return self.cases.subjects(self.setup.subject)

    @cached_property
    def times(self) -> Floats | None:
        return read_times(self.cases.table, self.setup.time)

    def folds(self, selection: Selection) -> Folds:
        labels, subjects, times = (
            pick(each, selection.rows) for each in (self.codes, self.subjects, self.times)
        )
        return make_folds(labels, selection.weights, seed=self.setup.seed, subjects=subjects, times=times)


class SplitCases:
    """A table's labels and weights, and the rows of each part."""

    def __init__(self, table: Table, plan: Plan, spec: FitSpec) -> None:
        self.paths: tuple[Path, ...] = table.paths
        self.cases = cases = _read_cases(table, plan, spec)
        rows = table.height if cases.weights is None else np.nan_to_num(cases.weights, nan=1).sum()
        self.plan = plan = plan.with_copies(copies_in(cases, plan.copied_columns), spec.split)
        self.setup = setup_of(plan, spec, rows)
        self.labels = cases.labels.values
        self.kind = kind_of(len(self.labels), plan, spec)
        self._codes = cases.labels.codes.copy()
        self.ties = Ties(cases, self.setup, self._codes, plan.copies)
        self._weights = None if cases.weights is None else np.nan_to_num(cases.weights)
        self.selections = self._split(spec)
        self.parts = tuple(self.selections)

    def _split(self, spec: FitSpec) -> dict[str, Selection]:
        codes, weights, split = self._codes, self._weights, spec.split
        if isinstance(split, Split):
            subjects, times = self.ties.subjects, self.ties.times
            return split_rows(codes, weights, split.shares, seed=spec.seed, subjects=subjects, times=times)
        if split is not None:
            return split_by_column(self.cases.column(split, "the split"), codes, weights)
        return {"train": labelled_rows(codes, weights)}


def copies_in(cases: Cases, names: Sequence[str]) -> Copies | None:
    if cases.grouped or not names:
        return None
    weights = None if cases.weights is None else np.nan_to_num(cases.weights)
    return find_copies(cases.table, names, cases.labels.codes, weights)


def subjects_in(cases: Cases, setup: Setup, columns: Sequence[str]) -> Integers | None:
    """Of new labelled rows: by the fit's column of subjects or, without one, by any copies in `columns`."""
    if (subjects := cases.subjects(setup.subject)) is not None:
        return subjects
    table = cases.table
    copies = copies_in(cases, table.names if table.bare else table.stored(columns))
    return None if copies is None else codes_by_appearance(copies.subjects(table))


def setup_of(plan: Plan, spec: FitSpec, table_rows: float) -> Setup:
    return Setup(
        plan.text,
        plan.response,
        plan.weights,
        plan.subject,
        plan.time,
        spec.missing,
        spec.seed,
        float(table_rows),
        dict(plan.na),
        plan.copies is not None,
    )


def kind_of(labels: int, plan: Plan, spec: FitSpec) -> str:
    kind = (
        "binary"
        if labels == 2
        else "multinomial"
        if spec.ordered is None or spec.ordered is False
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


def _read_cases(table: Table, plan: Plan, spec: FitSpec) -> Cases:
    def read(given: Any, name: str, weights: Floats | None) -> Labels:
        return read_labels(given, name, event=spec.event, ordered=spec.ordered, weights=weights)

    check_grouped_event(table, plan, spec)
    return read_cases(table, plan.response, spec.target, plan.weights or spec.arrays.get("weights"), read)


def check_grouped_event(table: Table, plan: Plan, spec: FitSpec) -> None:
    grouped = len(plan.response) == 2
    if grouped and spec.event is not None and table.match(str(spec.event)) != plan.response[0]:
        raise DataError(
            f"In cbind(), the first column counts the events, and that is {plan.response[0]}. "
            "Swap them, or give no event."
        )


def read_times(table: Table, name: str | None) -> Floats | None:
    if name is None:
        return None
    if table.kind(name) not in ("number", "time"):
        raise DataError(
            f"{name} holds text, so it can't put the rows in time order. Name a column of dates or numbers."
        )
    return table.numbers(name, time=table.kind(name) == "time").values


def labelled_rows(codes: Integers, weights: Floats | None) -> Selection:
    if weights is None and lowest(codes) >= 0:
        return Selection(None, None)
    return without(Selection(None, weights), [codes < 0 if weights is None else (codes < 0) | (weights == 0)])


def without(selection: Selection, gaps: list[Flags]) -> Selection:
    if not gaps or not (unusable := pick(np.logical_or.reduce(gaps), selection.rows)).any():
        return selection
    kept = np.flatnonzero(~unusable)
    return Selection(kept if selection.rows is None else selection.rows[kept], pick(selection.weights, kept))


def pick(values: Any, rows: Rows | None) -> Any:
    return values if values is None or rows is None else values[rows]


def every_row(rows: Integers | None, count: int) -> Integers:
    return np.arange(count) if rows is None else rows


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
    return table.shown(table.find(name))

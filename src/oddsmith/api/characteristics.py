"""`characteristics`: a study's "Table 1", from a table and without a model."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, Unpack

import numpy as np
import polars as pl

from oddsmith.base.arrays import Floats, Integers
from oddsmith.base.errors import DataError, FormulaError
from oddsmith.base.forks import require_polars
from oddsmith.base.keywords import checks_keywords
from oddsmith.base.output import PathLike
from oddsmith.base.records import cached_property
from oddsmith.columns.levels import to_levels
from oddsmith.columns.matrix_table import MatrixTable
from oddsmith.columns.options import ReadOptions
from oddsmith.columns.table import Table
from oddsmith.dataset.access import open_whole
from oddsmith.dataset.dataset import MemoryDataset
from oddsmith.formula.syntax import Syntax, parse
from oddsmith.formula.terms.interface import Request
from oddsmith.inference.study.characteristics import Characteristics, check_groups
from oddsmith.inference.study.tally import Tally
from oddsmith.inference.study.variable_labels import told_apart, with_given_labels
from oddsmith.notes.note import Note
from oddsmith.prepare.cases import zero_if_missing
from oddsmith.prepare.notes import IdentifiersNote, ReservedColumnsNote
from oddsmith.prepare.plan import Plan, make_plan
from oddsmith.prepare.spec import FitSpec
from oddsmith.prepare.units import design_weights
from oddsmith.prepare.weighing import weights_count
from oddsmith.sampling.domain import check_levels_left_out
from oddsmith.sampling.notes import FileWeightNote
from oddsmith.sampling.splits import Selection
from oddsmith.sampling.weights import WeightSummary, are_sampling_weights


@checks_keywords
def characteristics(
    data: Any,
    by: Any = None,
    *,
    weights: Any = None,
    medians: Collection[str] | None = None,
    variable_labels: Mapping[str, str] | None = None,
    report: PathLike | None = None,
    **reading: Unpack[ReadOptions],
) -> pl.DataFrame:
    """Describe each column, in all the rows and in each group: a study's "Table 1".

    There is a row for each number or level in each `group`, the first of which is "(all)". A level has its
    count `n` and its `share` of the known values. A number has its mean, standard deviation and quartiles.
    Both have the count that is `missing`, and the absolute standardised difference between the groups.

    Args:
        by: The column that makes the groups. A formula, such as "died ~ age + C(stage)", also says which
            columns to describe, and "~ age + sex" makes no groups. By default they are all but
            identifiers, dates and the survey's own.
        weights: As for `fit`. Under sampling weights, counts are of the sample and all else is weighted.
        medians: The numbers whose `summary` is to be "median". By default, the skewed ones.
        variable_labels: What to call columns. Those of an SPSS, Stata or SAS file are used by default.
        report: A .docx or .xlsx file to which the table is also written, laid out for a journal.
    """
    found = described(data, by, weights, variable_labels, reading)
    table = found.table(medians)
    if report is not None:
        from oddsmith.present.paper.write import write_characteristics

        write_characteristics(found, table, report, [data] if isinstance(data, str | Path) else [])
    return table


def described(
    data: Any, by: Any, weights: Any, variable_labels: Mapping[str, str] | None, reading: ReadOptions
) -> Characteristics:
    """The tallies behind `characteristics`."""
    require_polars("A table of characteristics")
    if not isinstance(by, str | int | None):
        raise DataError(f"by is a {type(by).__name__}. Give the name of a column, or a formula.")
    kind = _Ungrouped if isinstance(by, str) and by.lstrip().startswith("~") else FitSpec
    spec = kind(by, weights=weights, cluster=None if hasattr(weights, "cluster") else False)
    table = open_whole(spec.ready(data), spec.reading(reading), spec.columns())
    if isinstance(table, MatrixTable):
        raise DataError("A matrix has no column names to describe it by. Pass a data frame.")
    plan = make_plan(table, spec)
    _check_single_columns(plan)

    row_weights, is_survey = _weights(table, plan, spec)
    rows = Selection.labelled(np.zeros(table.height, np.int8), row_weights)
    name = plan.response[0] if plan.response else None
    groups: Integers = np.zeros(len(rows.row_numbers(table.height)), np.int32)
    names: tuple[str, ...] = ()
    if name is not None:
        levels = to_levels(pl.Series(rows.pick(table.labelled_series(name))))
        check_groups(name, len(levels.names))
        groups = levels.codes
        names = levels.names
    if not len(groups) and plan.design.has_domain:
        raise DataError("No row that has a weight is in the domain. Check its condition.")
    if not len(groups):
        raise DataError("No row has a weight above zero, so there is nothing to describe. Check the weights.")

    def tally(request: Request) -> Tally:
        values, levels = _values(request, table, rows)
        return Tally.of(request.name, values, groups, rows.weights, levels=levels, is_survey=is_survey)

    requests = [request for request in plan.formula.requests if _is_described(request, table)]
    sizes = Tally.of(name or "", groups, groups, rows.weights, levels=names, is_survey=is_survey)
    if not requests:
        raise DataError(
            "There is no column to describe. Name numbers or categories in a formula, as in y ~ age + sex."
        )
    columns = list(dict.fromkeys([*table.names, *(request.name for request in requests)]))
    labels = with_given_labels(table.metadata.variable_labels, variable_labels, columns)
    labels = told_apart(labels, [request.name for request in requests])
    notes = [*table.metadata.notes, *_weight_notes(plan, is_survey)]
    tallies = list(map(tally, requests))
    return Characteristics(name, names, sizes, tallies, labels, notes, plan.design, _undescribed(plan, table))


class _Ungrouped(FitSpec):
    """A formula with nothing before its tilde."""

    @cached_property
    def sides(self) -> tuple[Syntax | None, Syntax]:
        """It has only a right side."""
        return None, parse(f"y {self.target.strip()}")[1]


def _weight_notes(plan: Plan, is_survey: bool) -> list[Note]:
    """That the file's own weight was applied, if it was."""
    return [
        FileWeightNote(weight=note.weight, is_sampling=is_survey)
        for note in plan.notes
        if isinstance(note, FileWeightNote)
    ]


def _undescribed(plan: Plan, table: Table) -> dict[str, str]:
    """What each column is that the formula names, or its dot could have, and that isn't described."""
    reasons: dict[str, str] = {}
    for note in plan.notes:
        if isinstance(note, IdentifiersNote):
            reasons.update(zip(note.columns, note.kinds, strict=True))
        elif isinstance(note, ReservedColumnsNote):
            reasons.update(zip(note.columns, note.roles, strict=True))
    for request in plan.formula.requests:
        if not _is_described(request, table):
            reasons[request.name] = "date" if table.kind(request.name) == "time" else "group of numbers"
    return reasons


def _check_single_columns(plan: Plan) -> None:
    formula = plan.formula
    has_curve = any(request.is_curved for request in formula.requests)
    has_interaction = any(len(term) > 1 for term in formula.terms)
    if has_curve or has_interaction or formula.offset is not None or formula.groupings or plan.has_counts:
        raise FormulaError(
            "A table of characteristics describes single columns by one other. Leave interactions, curves, "
            "offsets, groups and cbind() out of the formula, or fit it and call model.characteristics()."
        )


def _weights(table: Table, plan: Plan, spec: FitSpec) -> tuple[Floats | None, bool]:
    """Each row's weight, which is zero outside any domain, and whether they are sampling weights."""
    dataset = MemoryDataset.of(table, spec.arrays)
    check_levels_left_out(dataset, plan.design.domain)
    weights = zero_if_missing(design_weights(dataset.partition, plan.sampling.weights, plan.design))
    if weights is None or weights_count(spec) is not None:
        return weights, plan.design.is_survey
    return weights, are_sampling_weights(WeightSummary.of(weights), plan.sampling.weights)


def _is_described(request: Request, table: Table) -> bool:
    """Dates and groups of numbers aren't, unless arithmetic or C() has made something else of them."""
    if request.name not in table.names:
        return True
    kind = table.kind(request.name)
    return kind != "group" and not (kind == "time" and request.expressions)


def _values(request: Request, table: Table, rows: Selection) -> tuple[Any, tuple[str, ...] | None]:
    """A variable in these rows, with any levels, after the checks that `fit` would make of it."""
    reading = request.read(table)
    reading.missing  # noqa: B018 - looking for missing values is what refuses infinite ones.
    reading.check_codes(table, rows)
    if request.expressions:
        return rows.pick(reading.values), None
    levels = to_levels(table.labelled_series(request.name))
    return rows.pick(levels.codes), levels.names

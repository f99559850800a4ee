"""The flow of rows from the table to the fit. Each row leaves at the first step that applies to it."""

import numpy as np
import polars as pl

from oddsmith.base.arrays import Flags
from oddsmith.base.forks import require_polars
from oddsmith.inference.study.tally import with_whole_counts
from oddsmith.model.fitted import FittedModel
from oddsmith.model.study.rows import outcome_column
from oddsmith.prepare.partitions import PartitionRows
from oddsmith.sampling.splits import Selection

TABLE = "in the table"
NO_WEIGHT = "missing weight"
ZERO_WEIGHT = "zero weight"
OUTSIDE = "outside the domain"
NO_OUTCOME = "missing outcome"
NO_PART = "in no split"
INCOMPLETE = "missing predictor"
FITTED = "fitted"

_SCHEMA = {"step": pl.String, "column": pl.String, "n": pl.Float64, "remaining": pl.Float64}

# The count at each step and, within a step, for each column.
_Counts = dict[tuple[str, str | None], float]


def flow_table(model: FittedModel) -> pl.DataFrame:
    """Each `step` at which rows left, with their count `n` and the count `remaining`.

    Under "missing predictor" comes a line for each `column` that rows lack. A row may lack several.
    """
    require_polars("The flow of rows")
    rows = model.training("The flow of rows", other_rows_serve=False).unchanged_rows()
    counts = rows.reduce(_count, _added)
    remaining = counts[TABLE, None]
    lines: list[tuple[str, str | None, float, float | None]] = [(TABLE, None, remaining, remaining)]
    weightless = OUTSIDE if rows.design.has_domain else ZERO_WEIGHT
    for step in (NO_WEIGHT, weightless, NO_OUTCOME, NO_PART, *model.parts[1:], INCOMPLETE):
        # Shares of trials leave fractions, whose sums may differ in their last digits.
        if count := round(counts.get((step, None), 0), 6):
            remaining -= count
            column = outcome_column(model) if step == NO_OUTCOME else None
            lines.append((step, column, count, remaining))
    lacking = [
        (name, count) for (step, name), count in counts.items() if step == INCOMPLETE and name and count
    ]
    lines += [(INCOMPLETE, name, count, None) for name, count in sorted(lacking, key=lambda each: -each[1])]
    lines.append((FITTED, None, counts[FITTED, None], counts[FITTED, None]))
    return with_whole_counts(pl.DataFrame(lines, _SCHEMA, orient="row"), "n", "remaining")


def _count(rows: PartitionRows) -> _Counts:
    """A frequency counts as so many rows. A survey's row counts once, and so does one without a weight."""
    design = rows.plan.design
    cases = rows.cases
    weights = np.ones(len(rows.codes)) if cases.weights is None else cases.weights
    has_no_weight = np.isnan(weights)
    sizes = np.ones(len(weights))
    if not design.is_survey:
        sizes = np.nan_to_num(weights, nan=0.5 if cases.grouped else 1)

    def size(selection: Selection) -> float:
        if selection.weights is None or design.is_survey:
            return len(selection.row_numbers(len(sizes)))
        return float(selection.weights.sum())

    parts = {part: size(selection) for part, selection in rows.selections.items()}
    fitted = size(rows.training)
    is_weighted = weights > 0
    steps = {
        TABLE: sizes.sum(),
        NO_WEIGHT: sizes[has_no_weight].sum(),
        OUTSIDE if design.has_domain else ZERO_WEIGHT: sizes[weights == 0].sum(),
        NO_OUTCOME: sizes[is_weighted & (rows.codes < 0)].sum(),
        NO_PART: sizes[is_weighted & (rows.codes >= 0)].sum() - sum(parts.values()),
        **parts,
        INCOMPLETE: parts["train"] - fitted,
        FITTED: fitted,
    }
    counts: _Counts = {(step, None): float(n) for step, n in steps.items()}
    if steps[INCOMPLETE]:
        for name, gaps in _gaps_by_column(rows).items():
            counts[INCOMPLETE, name] = parts["train"] - size(rows.selections["train"].without([gaps]))
    return counts


def _gaps_by_column(rows: PartitionRows) -> dict[str, Flags]:
    """The rows that each column makes unusable. A gap in log(age) or ns(age, 3) is one in age."""
    sources = {request.name: request.source_columns for request in rows.plan.formula.all_requests}
    gaps: dict[str, Flags] = {}
    for variable, flags in rows.reading.incomplete_rows.items():
        columns = sources.get(variable, [])
        name = columns[0] if len(columns) == 1 else variable
        gaps[name] = gaps.get(name, False) | flags
    return gaps


def _added(earlier: _Counts, later: _Counts) -> _Counts:
    return {key: earlier.get(key, 0) + later.get(key, 0) for key in earlier | later}

"""Counts the rows that are left out for missing values, and words what the user must know of them."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from msgspec import Struct

from oddsmith.base.arrays import Flags, Floats
from oddsmith.columns.levels import value_name
from oddsmith.columns.outcome.labels import Label
from oddsmith.notes.note import Note
from oddsmith.prepare.cases import Cases
from oddsmith.prepare.leak_notes import leak_notes
from oddsmith.prepare.leaks import leak_in_gaps
from oddsmith.prepare.notes import ClassLoss, IncompleteRowsNote
from oddsmith.prepare.plan import Plan
from oddsmith.sampling.counts import label_totals


class DroppedRows(Struct, frozen=True):
    """The weight that is left out, over every part. A row whose weight is missing counts as one row.

    Sampling weights don't count rows, so a survey's rows are each counted once.

    Attributes:
        table_weight: That of all the rows, whether they are left out or not.
        totals: That of each class, likewise.
        weight: That which is left out.
        by_class: The same for each class.
        by_column: The weight of the rows that lack each column.
        gaps: The same for each class, by predictor.
    """

    table_weight: float
    totals: Floats
    weight: float
    by_class: Floats
    by_column: dict[str, float]
    gaps: dict[str, Floats]

    @classmethod
    def of(cls, cases: Cases, plan: Plan, gaps: Mapping[str, Flags]) -> "DroppedRows":
        """Count one partition. `gaps` flags, by variable, the cases that it makes unusable."""
        codes = cases.labels.codes
        class_count = len(cases.labels.values)
        weights = cases.weights
        if weights is not None and plan.design.is_survey:
            weights = np.sign(weights)
        if not gaps and codes.min(initial=0) >= 0 and (weights is None or not np.isnan(weights).any()):
            totals = label_totals(codes, weights, class_count)
            return cls(float(totals.sum()), totals, 0.0, np.zeros(class_count), {}, {})

        if weights is None:
            weights = np.ones(len(codes))
        has_no_weight = np.isnan(weights)
        counts = np.nan_to_num(weights, nan=0.5 if cases.grouped else 1)
        causes = dict(gaps)
        causes[plan.response[0] if plan.response else "the label"] = (codes < 0) & ~has_no_weight
        causes[plan.sampling.weights or "the count"] = has_no_weight
        is_dropped = np.logical_or.reduce(list(causes.values()))
        is_labelled = ~has_no_weight & (codes >= 0)

        def by_class(rows: Flags) -> Floats:
            chosen = np.flatnonzero(rows & is_labelled)
            return np.bincount(codes[chosen], counts[chosen], class_count).astype(float)

        return cls(
            table_weight=float(counts.sum()),
            totals=by_class(is_labelled),
            weight=float(counts[is_dropped].sum()),
            by_class=by_class(is_dropped),
            by_column={name: float(counts[rows].sum()) for name, rows in causes.items()},
            gaps={name: by_class(rows) for name, rows in gaps.items()},
        )

    def merged(self, later: "DroppedRows") -> "DroppedRows":
        """The counts of both partitions."""
        return DroppedRows(
            table_weight=self.table_weight + later.table_weight,
            totals=self.totals + later.totals,
            weight=self.weight + later.weight,
            by_class=self.by_class + later.by_class,
            by_column=_added(self.by_column, later.by_column),
            gaps=_added(self.gaps, later.gaps),
        )

    def notes(self, plan: Plan, labels: tuple[Label, ...], is_split: bool) -> tuple[Note, ...]:
        """How many rows were left out and why, and any column whose being missing gives the label away."""
        if not self.weight:
            return ()
        places = {request.name: place for place, request in enumerate(plan.formula.requests)}
        columns = [name for name, weight in self.by_column.items() if weight]
        columns.sort(key=lambda name: (-self.by_column[name], places.get(name, len(places))))
        suspects = [leak_in_gaps(name, self.gaps[name], self.totals) for name in columns if name in self.gaps]
        leaks = [leak for leak in suspects if leak is not None]
        losses = [
            ClassLoss(value_name(label), _rounded(lost), _rounded(total))
            for label, lost, total in zip(labels, self.by_class, self.totals, strict=True)
            if total and self.by_class.any()
        ]
        groups = tuple(name for name in columns if name in plan.formula.group_columns)
        # Keeping the rows would give the model any leak.
        could_keep = not plan.keeps_missing and not leaks and len(groups) < len(columns)
        note = IncompleteRowsNote(
            columns=tuple(columns),
            rows=_rounded(self.weight),
            rows_by_column=tuple(_rounded(self.by_column[name]) for name in columns),
            by_class=tuple(losses),
            is_split=is_split,
            could_keep=could_keep,
            groups=groups,
        )
        return (note, *leak_notes(leaks))


def _added(left: dict[str, Any], right: dict[str, Any]) -> dict[str, Any]:
    return {name: left.get(name, 0) + right.get(name, 0) for name in left | right}


def _rounded(weight: float) -> float:
    """Without the last digits of a fraction, which depend on the order in which partitions were summed."""
    weight = float(weight)
    return weight if weight.is_integer() else float(f"{weight:.12g}")

"""The wording of what a user must know about a fit."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from oddsmith.base.arrays import Flags, Floats, Numbers, lowest
from oddsmith.base.errors import DataError
from oddsmith.base.words import amount, counted, listed, option
from oddsmith.columns.levels import value_name
from oddsmith.columns.outcome.labels import Label, Labels
from oddsmith.columns.table import Table
from oddsmith.formula.encoding import Encoding
from oddsmith.formula.terms.factor import Factor
from oddsmith.formula.terms.number import Number
from oddsmith.inference.screening.leaks import Leak, leak_in_gaps
from oddsmith.notes.note import Note, TextNote
from oddsmith.prepare.cases import Cases
from oddsmith.prepare.plan import Plan
from oddsmith.sampling.counts import label_totals

_PERFECTLY = "the labels of some or all rows perfectly"
# To give the labels of fewer rows than this, in a note that is mailed, would be to tell on people.
_FEWEST_TOLD = 5


class Dropped(NamedTuple):
    """The weight left out: in all, for each column and of each label, beside each label's total.

    `gaps` holds, for each predictor, each label's weight among the rows that lack it.
    """

    weight: float
    by_column: dict[str, float]
    by_label: Numbers
    totals: Numbers
    gaps: dict[str, Floats]

    def merged(self, other: "Dropped") -> "Dropped":
        return Dropped(
            self.weight + other.weight,
            _added(self.by_column, other.by_column),
            self.by_label + other.by_label,
            self.totals + other.totals,
            _added(self.gaps, other.gaps),
        )


def _added(left: dict[str, Any], right: dict[str, Any]) -> dict[str, Any]:
    return {name: left.get(name, 0) + right.get(name, 0) for name in left | right}


def dropped_rows(
    cases: Cases, plan: Plan, gaps: Mapping[str, Flags], split: bool, missing: str
) -> tuple[Note, ...]:
    if _is_whole(cases, gaps):
        return ()
    return describe_dropped(count_dropped(cases, plan, gaps), plan, cases.labels.values, split, missing)


def _is_whole(cases: Cases, gaps: Mapping[str, Flags]) -> bool:
    return not gaps and cases.weights is None and bool(lowest(cases.labels.codes) >= 0)


def count_dropped(cases: Cases, plan: Plan, gaps: Mapping[str, Flags]) -> Dropped:
    codes = cases.labels.codes
    if _is_whole(cases, gaps):
        every = label_totals(codes, None, len(cases.labels.values))
        return Dropped(0.0, {}, 0 * every, every, {})
    weights = np.ones(len(codes)) if cases.weights is None else cases.weights
    # A row whose count is missing is reported as one row.
    unweighed, counts = np.isnan(weights), np.nan_to_num(weights, nan=0.5 if cases.grouped else 1)
    causes = {**gaps, plan.response[0] if plan.response else "the label": (codes < 0) & ~unweighed}
    causes[plan.weights or "the count"] = unweighed
    by_column = {name: float(counts[rows].sum()) for name, rows in causes.items()}
    gone = np.logical_or.reduce(list(causes.values()))
    labelled = ~unweighed & (codes >= 0)

    def by_label(rows: Flags) -> Floats:
        chosen = np.flatnonzero(rows & labelled)
        return np.bincount(codes[chosen], counts[chosen], len(cases.labels.values)).astype(float)

    by_gap = {name: by_label(rows) for name, rows in gaps.items()}
    return Dropped(float(counts[gone].sum()), by_column, by_label(gone), by_label(labelled), by_gap)


def describe_dropped(
    dropped: Dropped, plan: Plan, labels: tuple[Label, ...], split: bool, missing: str
) -> tuple[Note, ...]:
    count, by_column, by_label, totals, gaps = dropped
    if not count:
        return ()
    places = {request.name: place for place, request in enumerate(plan.formula.requests)}
    columns = sorted(
        filter(by_column.get, by_column), key=lambda name: (-by_column[name], places.get(name, len(places)))
    )
    where = listed([f"{name} ({amount(by_column[name])})" for name in columns])
    message = f"{counted(count, 'row')} left out for missing values in {where}."
    leaks = [leak_in_gaps(name, gaps[name], totals.astype(float)) for name in columns if name in gaps]
    leaky = about_leaks(list(filter(None, leaks)))
    if by_label.any():
        shares = [
            f"{amount(lost)} of the {amount(total)} {_named(label)} ({lost / total:.0%})"
            for label, lost, total in zip(labels, by_label, totals, strict=True)
            if total
        ]
        message += f" That is {listed(shares[::-1] if len(shares) == 2 else shares)}."
        message += " Those in held-out parts count as unscored." if split else ""
        # Keeping the rows would give the model the leak.
        if missing == "drop" and not leaky:
            message += f" To keep them, use {option('missing', 'indicator')}."
    return (TextNote(kind="dropped_rows", columns=tuple(columns), text=message), *leaky)


def _named(label: Label) -> str:
    """A label as it reads after a count, where a bare number or "yes" wouldn't."""
    name = value_name(label)
    is_word = name[:1].isalpha() and len(name) > 1 and name.lower() not in ("yes", "no", "true", "false")
    return name if is_word else f"labelled {name}"


def about_leaks(leaks: list[Leak]) -> list[Note]:
    """One note for them all, or none."""
    if not leaks:
        return []
    percent = math.floor(1000 * min(leak.accuracy for leak in leaks) + 1e-9) / 10
    subjects = [leak.name for leak in leaks if not leak.by_gaps]
    gaps = [leak.name for leak in leaks if leak.by_gaps]
    if gaps:
        subjects = [listed(subjects)] if subjects else []
        subjects.append(f"{'whether' if subjects else 'Whether'} {listed(gaps, joiner='or')} is missing")
    share = f"{percent:g}% of the rows"
    if len(leaks) > 1:
        share = f"{'at least ' * (percent < 100)}{share}, so each"
    else:
        share += ", so it"
    subject = ", or ".join(subjects) if gaps else f"{listed(subjects, joiner='or')} alone"
    message = (
        f"{subject} gives the label of {share} is likely a leak: something that is recorded with the "
        "outcome, or after it. Unless it will be known when a row is scored, leave it out of the formula."
    )
    return [TextNote(kind="leak", columns=tuple(leak.name for leak in leaks), text=message)]


def label_without_rows(
    labels: tuple[Label, ...], totals: Floats, dropped: tuple[Note, ...], split: bool
) -> DataError:
    absent = listed(
        [value_name(label) for label, total in zip(labels, totals, strict=True) if not total], joiner="or"
    )
    remedy = (
        "Give training a larger share, or split another way." if split else "Check the labels and weights."
    )
    return DataError(
        f"No complete training row is labelled {absent}. {' '.join(map(str, dropped)) or remedy}"
    )


def about_reading(
    table: Table, labels: Labels, plan: Plan, merged: Mapping[str, tuple[tuple[str, ...], ...]]
) -> list[Note]:
    found = [*plan.notes, *labels.notes]
    if table.loaded is not None and table.loaded.notes:
        unused = set(table.names) - {*plan.formula.columns, *plan.response, plan.weights, plan.time}
        found += [
            note for note in table.loaded.notes if not (note.columns and unused.issuperset(note.columns))
        ]
    for name, groups in merged.items():
        if groups:
            spellings = listed([" = ".join(f'"{text}"' for text in group) for group in groups], most=3)
            found.append(
                TextNote(
                    kind="merged_levels",
                    columns=(name,),
                    text=f"In {name}, spellings of one level were merged: {spellings}.",
                )
            )
    return found


def filled(encoding: Encoding) -> list[Note]:
    numbers = [each.name for each in encoding.variables if isinstance(each, Number) and each.flagged]
    factors = [each.name for each in encoding.variables if isinstance(each, Factor) and each.flagged]
    if not numbers and not factors:
        return []
    ways = [f"as the training mean plus a flag in {listed(numbers)}"] * bool(numbers)
    ways += [f"as a level of their own in {listed(factors)}"] * bool(factors)
    return [
        TextNote(
            kind="filled",
            columns=(*numbers, *factors),
            text=f"Missing values were kept {'; and '.join(ways)}.",
        )
    ]


def about_estimate(fit: Any, labels: tuple[Label, ...]) -> list[Note]:
    from oddsmith.model.fitted import notes_about

    return notes_about(fit, labels)

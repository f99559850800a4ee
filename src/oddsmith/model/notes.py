"""The wording of what a user must know about a fit."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from oddsmith.base.arrays import Flags, Floats, Integers, Numbers, lowest
from oddsmith.base.errors import DataError
from oddsmith.base.words import amount, counted, listed, option
from oddsmith.columns.levels import value_name
from oddsmith.columns.outcome.labels import Label, Labels
from oddsmith.columns.table import Table
from oddsmith.engine.memory import label_totals
from oddsmith.estimators.estimate import MOST_UNPENALISED, Fit
from oddsmith.estimators.rare_levels import Shrunk
from oddsmith.formula.encoding import Encoding
from oddsmith.formula.syntax import quoted
from oddsmith.formula.terms.factor import Factor
from oddsmith.formula.terms.number import Number
from oddsmith.inference.screening.leaks import Leak, find_leaks, leak_in_gaps
from oddsmith.inference.unbounded import Unbounded
from oddsmith.notes.note import Note, TextNote
from oddsmith.prepare.cases import Cases
from oddsmith.prepare.plan import Plan
from oddsmith.solve.separation.detect import PureLevel, Separation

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


def about_estimate(estimate: Fit, labels: tuple[Label, ...]) -> list[Note]:
    problem = estimate.problem
    encoding, found = problem.engine.design.encoding, []
    if estimate.separation is not None:
        found.append(_separation(estimate, estimate.separation, labels))
    elif estimate.method != "mle":
        found.append(TextNote(kind="penalty", columns=(), text=f"Fitted by {_method(estimate)}"))
    found += about_leaks(find_leaks(estimate))
    if False in problem.kept[1:].tolist():
        found.append(_aliased(encoding, np.flatnonzero(~problem.kept[1:]) + 1))
    if problem.rank is not None and problem.rank.rotation is not None and problem.rank.weakest < 1e-5:
        weak = encoding.effects_of(np.flatnonzero(np.count_nonzero(problem.rank.rotation, axis=0) > 1))
        message = f"Very nearly a combination of other columns, so its estimate is unstable: {listed(weak)}."
        found.append(TextNote(kind="collinear", columns=tuple(weak), text=message))
    return found


def _aliased(encoding: Encoding, columns: Integers) -> Note:
    names, constant = tuple(encoding.column_names[column] for column in columns), encoding.spans[columns] == 0
    causes = ["constant"] if constant.any() else []
    causes += [] if constant.all() else ["a combination of earlier columns"]
    which = listed(names)
    if len(names) > 6:
        which = f"{len(names):,} columns of {listed(encoding.effects_of(columns), most=4)}"
    each = "it is" if len(names) == 1 else "each is"
    return TextNote(
        kind="aliased",
        columns=names,
        text=f"No estimate for {which}: {each} {' or '.join(causes)} in the training rows.",
    )


def _method(estimate: Fit) -> str:
    if estimate.penalty is None:
        return (
            "Firth's method, which always gives finite estimates. Predictions add "
            f"{round(estimate.correction, 9) + 0.0:.3g} to the intercept, "
            "so that predicted events total the observed."
        )
    chosen = " chosen by cross-validation" if estimate.trials else ""
    return (
        f"{estimate.method} with strength {estimate.penalty.strength:.4g}{chosen}. The estimates are shrunk "
        "towards zero, so they have no standard errors or p-values."
    )


def _separation(estimate: Fit, separation: Separation, labels: tuple[Label, ...]) -> Note:
    encoding = estimate.problem.engine.design.encoding
    if (unbounded := Unbounded.of(estimate)) is not None:
        return _partial_separation(estimate, separation, unbounded, labels)
    cause, columns = _cause(encoding, separation, labels)
    totals = estimate.problem.engine.totals
    remedy = "use fewer columns"
    if deciding := separation.deciding_factors(totals.sum()):
        cause, columns = f"each level of {listed(deciding)} has only one label", deciding
        remedy = f"leave out {listed(deciding, most=4)}"
    elif separation.extent == "wide":
        cause = f"{_width(estimate)}, so they can predict {_PERFECTLY}"
        remedy += ", or merge rare levels" * bool(separation.levels)
    elif separation.extent == "whole" and separation.levels:
        cause = "the columns together predict the labels of all or nearly all rows perfectly"
    elif separation.extent == "whole" and len(columns) <= 4:
        remedy += f", starting without {listed(columns, joiner='or')}"
    message = (
        f"Separation: {cause}. No maximum-likelihood estimate exists, "
        f"and the model was fitted by {_method(estimate)}"
    )
    if estimate.information is None:
        problem = estimate.problem
        if problem.family.kind == "binary" and len(problem.kept) <= min(
            MOST_UNPENALISED, problem.engine.rows
        ):
            remedy = f"use Firth's method with {option('penalty', 'firth')}, or {remedy}"
        message += f" To get those, {remedy}."
    return TextNote(kind="separation", columns=tuple(columns), text=message)


def _width(estimate: Fit) -> str:
    problem = estimate.problem
    totals = problem.engine.totals
    # A penalised fit has an equation for the reference label too.
    count = problem.free_count if problem.family.shares_slopes else problem.kept.sum() * (len(totals) - 1)
    return (
        f"there are {count:,} coefficients for {counted(totals.sum(), 'row')}, "
        f"{amount(totals.sum() - totals.max())} of them outside the commonest label"
    )


def _partial_separation(
    estimate: Fit, separation: Separation, unbounded: Unbounded, labels: tuple[Label, ...]
) -> Note:
    problem = estimate.problem
    encoding = problem.engine.design.encoding
    is_moving = unbounded.moving(problem.family.size)
    sentences: list[str] = []
    columns: list[str] = []
    if unbounded.directions:
        places = np.flatnonzero(is_moving[problem.family.layout].any(axis=0))
        places = places[places > 0]  # The intercept follows any column whose mean isn't zero.
        moving = encoding.effects_of(places)
        levels = tuple(level for level in separation.levels if level.factor not in unbounded.shrunk)
        unshrunk = separation
        if separation.levels:
            # A column that alone is unbounded, such as a flag for missing values, is the cause.
            lone = tuple(places.tolist()) if len(places) == 1 else ()
            unshrunk = Separation(levels, lone, tuple(moving))
        cause, columns = _cause(encoding, unshrunk, labels)
        references = _other_references(encoding, levels)
        if levels and set(moving) <= set(columns) and not (references or estimate.shrunk):
            whose = "its estimate is" if len(levels) == 1 else "their estimates are"
            message = f"Separation: {cause}. So {whose} unbounded on one side; no other term is affected."
            return TextNote(kind="separation", columns=tuple(columns), text=message)
        # The search stops at the first cause that it finds, and there may be others.
        others = [name for name in moving if name not in columns]
        columns += others
        opening = "In all," if others else "So"
        sentences += [
            f"{cause}. {opening} some estimates for {listed(moving)} would be infinite.",
            "A weak prior keeps those finite, and their intervals are one-sided or left out.",
            *references,
        ]
    sentences += [_shrunk(factor, separation) for factor in estimate.shrunk]
    if (problem.free & ~is_moving).any():
        sentences.append("The other estimates are by maximum likelihood.")
    return TextNote(
        kind="separation", columns=(*columns, *unbounded.shrunk), text=f"Separation: {' '.join(sentences)}"
    )


def _other_references(encoding: Encoding, levels: tuple[PureLevel, ...]) -> list[str]:
    """Against a separated reference level, no level's ratio has a limit."""
    pure = {(level.factor, level.level) for level in levels}
    factors = [each for each in encoding.variables if isinstance(each, Factor) and len(each.levels) > 2]
    names = [factor.name for factor in factors if (factor.name, factor.levels[0]) in pure]
    if not names:
        return []
    return [
        f"That includes ratios against the reference level of {listed(names, most=3)}; to compare the "
        f"other levels, name another with C({quoted(names[0])}, reference=...)."
    ]


def _shrunk(factor: Shrunk, separation: Separation) -> str:
    count = sum(level.factor == factor.name for level in separation.levels)
    return (
        f"{factor.name} has {count:,} levels in which some label never occurs. So all its levels are shrunk "
        "towards their mean, as random intercepts with a standard deviation of "
        f"{math.sqrt(factor.variance):.2g}, and have no intervals."
    )


def _cause(encoding: Encoding, separation: Separation, labels: tuple[Label, ...]) -> tuple[str, list[str]]:
    """What separates, as a clause, and its terms."""
    if levels := separation.levels:
        columns = list(dict.fromkeys(level.factor for level in levels))
        if len(levels) <= 3:
            return listed(_pure_levels(levels, labels)), columns
        largest = max(levels, key=lambda level: level.totals.sum())
        cause = f"in {len(levels):,} levels of {listed(columns)}, some label never occurs"
        if largest.totals.sum() >= _FEWEST_TOLD:
            cause += f"; for one, {_pure_level(largest, labels)}"
        return cause, columns
    if separation.columns:
        columns = encoding.effects_of(separation.columns)
        names = [encoding.column_names[column] for column in separation.columns]
        which = listed(names, most=5)
        if len(names) > max(5, len(columns)):
            which = f"{len(names):,} columns of {listed(columns, most=4)}"
        return f"{'each of ' * (len(names) > 1)}{which} predicts {_PERFECTLY}", columns
    columns = list(separation.terms)
    return f"a combination of the columns of {listed(columns)} predicts {_PERFECTLY}", columns


def _pure_levels(levels: tuple[PureLevel, ...], labels: tuple[Label, ...]) -> list[str]:
    clauses = [_pure_level(level, labels) for level in levels if level.totals.sum() >= _FEWEST_TOLD]
    if small := [f"{level.factor} = {level.level}" for level in levels if level.totals.sum() < _FEWEST_TOLD]:
        clauses.append(f"{listed(small)} {'have' if small[1:] else 'has'} too few rows to show every label")
    return clauses


def _pure_level(level: PureLevel, labels: tuple[Label, ...]) -> str:
    seen, total = np.flatnonzero(level.totals), level.totals.sum()
    if len(seen) > 1:
        absent = [value_name(label) for label, count in zip(labels, level.totals, strict=True) if not count]
        return f"no row with {level.factor} = {level.level} is labelled {listed(absent, most=3, joiner='or')}"
    return f"all {amount(total)} rows with {level.factor} = {level.level} are {value_name(labels[seen[0]])}"

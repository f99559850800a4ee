"""The wording of what a user must know about a fit."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from oddsmith.base.arrays import Flags, Floats, Integers, Numbers, lowest
from oddsmith.base.errors import DataError
from oddsmith.base.notes import Note
from oddsmith.base.words import amount, counted, listed, option
from oddsmith.data.labels import Label, Labels
from oddsmith.data.levels import value_name
from oddsmith.data.table import Table
from oddsmith.design.encoding import Encoding
from oddsmith.design.variables import Factor, Number
from oddsmith.engine.memory import label_totals
from oddsmith.model.cases import Cases
from oddsmith.model.plan import Plan
from oddsmith.solve.estimate import MOST_UNPENALISED, Estimate
from oddsmith.solve.separation import PureLevel, Separation

_PREDICTS = "predicts the labels of some or all rows perfectly"
# To give the labels of fewer rows than this, in a note that is mailed, would be to tell on people.
_FEWEST_TOLD = 5


class Dropped(NamedTuple):
    """The weight left out: in all, for each column and of each label, beside each label's total."""

    weight: float
    by_column: dict[str, float]
    by_label: Numbers
    totals: Numbers

    def merged(self, other: "Dropped") -> "Dropped":
        names = self.by_column | other.by_column
        by_column = {name: self.by_column.get(name, 0) + other.by_column.get(name, 0) for name in names}
        by_label, totals = self.by_label + other.by_label, self.totals + other.totals
        return Dropped(self.weight + other.weight, by_column, by_label, totals)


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
        return Dropped(0.0, {}, 0 * every, every)
    weights = np.ones(len(codes)) if cases.weights is None else cases.weights
    # A row whose count is missing is reported as one row.
    unweighed, counts = np.isnan(weights), np.nan_to_num(weights, nan=0.5 if cases.grouped else 1)
    causes = {**gaps, plan.response[0] if plan.response else "the label": (codes < 0) & ~unweighed}
    causes[plan.weights or "the count"] = unweighed
    by_column = {name: float(counts[rows].sum()) for name, rows in causes.items()}
    gone = np.logical_or.reduce(list(causes.values()))
    labelled = gone & ~unweighed & (codes >= 0)
    by_label = np.bincount(codes[labelled], counts[labelled], len(cases.labels.values))
    totals = np.bincount(codes[~unweighed & (codes >= 0)], counts[~unweighed & (codes >= 0)], len(by_label))
    return Dropped(float(counts[gone].sum()), by_column, by_label, totals)


def describe_dropped(
    dropped: Dropped, plan: Plan, labels: tuple[Label, ...], split: bool, missing: str
) -> tuple[Note, ...]:
    count, by_column, by_label, totals = dropped
    if not count:
        return ()
    places = {request.name: place for place, request in enumerate(plan.formula.requests)}
    columns = sorted(
        filter(by_column.get, by_column), key=lambda name: (-by_column[name], places.get(name, len(places)))
    )
    where = listed([f"{name} ({amount(by_column[name])})" for name in columns])
    message = f"{counted(count, 'row')} left out for missing values in {where}."
    if by_label.any():
        shares = [
            f"{amount(lost)} of the {amount(total)} {value_name(label)} ({lost / total:.0%})"
            for label, lost, total in zip(labels, by_label, totals, strict=True)
            if total
        ]
        message += f" That is {listed(shares[::-1] if len(shares) == 2 else shares)}."
        message += " Those in held-out parts count as unscored." if split else ""
        message += f" To keep them, use {option('missing', 'indicator')}." if missing == "drop" else ""
    return (Note("dropped_rows", tuple(columns), message),)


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
        f"No complete training row is labelled {absent}. {dropped[0].message if dropped else remedy}"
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
                Note("merged_levels", (name,), f"In {name}, spellings of one level were merged: {spellings}.")
            )
    return found


def filled(encoding: Encoding) -> list[Note]:
    numbers = [each.name for each in encoding.variables if isinstance(each, Number) and each.flagged]
    factors = [each.name for each in encoding.variables if isinstance(each, Factor) and each.flagged]
    if not numbers and not factors:
        return []
    ways = [f"as the training mean plus a flag in {listed(numbers)}"] * bool(numbers)
    ways += [f"as a level of their own in {listed(factors)}"] * bool(factors)
    return [Note("filled", (*numbers, *factors), f"Missing values were kept {'; and '.join(ways)}.")]


def about_estimate(estimate: Estimate, labels: tuple[Label, ...]) -> list[Note]:
    problem = estimate.problem
    encoding, found = problem.engine.design.encoding, []
    if estimate.separation is not None:
        found.append(_separation(estimate, estimate.separation, labels))
    elif estimate.method != "mle":
        found.append(Note("penalty", (), f"Fitted by {_method(estimate)}"))
    if False in problem.kept[1:].tolist():
        found.append(_aliased(encoding, np.flatnonzero(~problem.kept[1:]) + 1))
    if problem.rank is not None and problem.rank.rotation is not None and problem.rank.weakest < 1e-5:
        weak = encoding.effects_of(np.flatnonzero(np.count_nonzero(problem.rank.rotation, axis=0) > 1))
        message = f"Very nearly a combination of other columns, so its estimate is unstable: {listed(weak)}."
        found.append(Note("collinear", tuple(weak), message))
    return found


def _aliased(encoding: Encoding, columns: Integers) -> Note:
    names, constant = tuple(encoding.column_names[column] for column in columns), encoding.spans[columns] == 0
    causes = ["constant"] if constant.any() else []
    causes += [] if constant.all() else ["a combination of earlier columns"]
    which = listed(names)
    if len(names) > 6:
        which = f"{len(names):,} columns of {listed(encoding.effects_of(columns), most=4)}"
    each = "it is" if len(names) == 1 else "each is"
    return Note(
        "aliased", names, f"No estimate for {which}: {each} {' or '.join(causes)} in the training rows."
    )


def _method(estimate: Estimate) -> str:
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


def _separation(estimate: Estimate, separation: Separation, labels: tuple[Label, ...]) -> Note:
    encoding = estimate.problem.engine.design.encoding
    if separation.levels:
        columns = list(dict.fromkeys(level.factor for level in separation.levels))
        cause = listed([_pure_level(level, labels) for level in separation.levels[:4]])
        if len(separation.levels) > 4:
            cause = f"{len(separation.levels):,} levels of {listed(columns)} lack a label; "
            cause += f"for one, {_pure_level(separation.levels[0], labels)}"
    elif separation.columns:
        columns = encoding.effects_of(separation.columns)
        names = [encoding.column_names[column] for column in separation.columns]
        which = (
            listed(names)
            if len(names) <= 5
            else f"each of {len(names):,} columns of {listed(columns, most=4)}"
        )
        cause = f"{which} {_PREDICTS}"
    else:
        columns = list(separation.terms)
        cause = f"a combination of the columns of {listed(columns)} {_PREDICTS}"
    message = (
        f"Separation: {cause}. So no maximum-likelihood estimate exists, "
        f"and the model was fitted by {_method(estimate)}"
    )
    if estimate.information is None:
        message += f" {_ways_to_tests(estimate, columns)}"
    return Note("separation", tuple(columns), message)


def _ways_to_tests(estimate: Estimate, columns: list[str]) -> str:
    problem, terms = estimate.problem, listed(columns, most=4, joiner="or")
    factors = {each.name for each in problem.engine.design.encoding.variables if isinstance(each, Factor)}
    ways = f"leave out {terms}" + ", or merge rare levels" * (not factors.isdisjoint(columns))
    most = min(MOST_UNPENALISED, problem.engine.rows)
    if problem.likelihood.kind == "binary" and len(problem.kept) <= most:
        ways = f"use Firth's method with {option('penalty', 'firth')}, or {ways}"
    return f"To get those, {ways}."


def _pure_level(level: PureLevel, labels: tuple[Label, ...]) -> str:
    seen, total = np.flatnonzero(level.totals), level.totals.sum()
    if total < _FEWEST_TOLD:
        return f"{level.factor} = {level.level} has too few rows to show every label"
    if len(seen) > 1:
        absent = [value_name(label) for label, count in zip(labels, level.totals, strict=True) if not count]
        return f"no row with {level.factor} = {level.level} is {listed(absent, most=3, joiner='or')}"
    return f"all {amount(total)} rows with {level.factor} = {level.level} are {value_name(labels[seen[0]])}"

"""The lines that the table of effects and the forest plot share: each variable, and its levels or steps."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any

from msgspec import Struct

from oddsmith.base.records import replace
from oddsmith.inference.effects.inputs import inputs_of
from oddsmith.model.study.crude_and_adjusted import REFERENCE
from oddsmith.present.contrasts import readable_contrast
from oddsmith.present.paper.numerals import Estimate
from oddsmith.present.paper.study import Study


class Counts(Struct, frozen=True):
    """The rows of a line, those of them that have the event, and the weighted share that do."""

    n: float
    events: float | None
    event_rate: float | None


class EffectLine(Struct, frozen=True):
    """A line, indented by `depth`. One that `is_title` names the outcome of the lines that follow."""

    name: str
    depth: int = 0
    counts: Counts | None = None
    crude: Estimate | None = None
    adjusted: Estimate | None = None
    is_reference: bool = False
    is_title: bool = False


class _Change(Struct, frozen=True):
    """One change of one variable, where those that it interacts with are held `at` some values."""

    outcome: str | None
    variable: str
    is_level: bool
    at: str | None
    line: EffectLine


def effect_lines(study: Study) -> list[EffectLine]:
    """In the formula's order, for each outcome that has effects of its own."""
    changes = _adjusted_only(study) if study.crude_and_adjusted is None else _with_crude(study)
    lines = []
    for outcome, of_outcome in groupby(changes, lambda change: change.outcome):
        if outcome is not None:
            against = f" vs {study.model.equations.label_names[0]}" if study.model.link.is_logit else ""
            lines.append(EffectLine(f"{study.outcome}: {outcome}{against}", is_title=True))
        for variable, own in groupby(of_outcome, lambda change: change.variable):
            lines += _variable_lines(study, study.label(variable), list(own))
    return lines


def _with_crude(study: Study) -> Iterator[_Change]:
    assert study.crude_and_adjusted is not None
    inputs = inputs_of(study.model.equations.encoding)
    for row in study.crude_and_adjusted.iter_rows(named=True):
        column = inputs[row["variable"]]
        is_level = row["level"] is not None
        name = row["level"]
        if not is_level or (column.factor is None and column.binned is None and name == "missing"):
            name = _step_name(readable_contrast(row, column))
        line = EffectLine(name, counts=Counts(row["n"], row["events"], row["event_rate"]))
        if row["contrast"] == REFERENCE:
            line = replace(line, is_reference=True)
        else:
            line = replace(line, crude=_estimate(row, "crude"), adjusted=_estimate(row, "adjusted"))
        yield _Change(row.get("outcome"), row["variable"], is_level, row["at"], line)


def _estimate(row: Mapping[str, Any], kind: str) -> Estimate:
    return Estimate(*(row[f"{kind}_{name}"] for name in ("odds_ratio", "lower", "upper", "p_value")))


def _adjusted_only(study: Study) -> Iterator[_Change]:
    changes = study.changes
    inputs = inputs_of(study.model.equations.encoding)
    previous = None
    for row, (term, p_value) in zip(
        changes.rows(), changes.table["term", "p_value"].iter_rows(), strict=True
    ):
        level, reference = row.level, row.reference
        binned = inputs[row.variable].binned if row.variable in inputs else None
        if binned is not None and term != row.variable:
            level, reference = term[len(row.variable) + 1 : -1], binned.bin_labels()[0]
        if reference is not None and (row.label, row.variable) != previous:
            yield _Change(row.label, row.variable, True, None, EffectLine(reference, is_reference=True))
        previous = (row.label, row.variable)
        name = _step_name(row.contrast) if level is None else level
        if row.subject != row.variable:
            name = f"{row.subject}, {name}"
        line = EffectLine(name, adjusted=Estimate(row.estimate, row.lower, row.upper, p_value))
        yield _Change(row.label, row.variable, level is not None, row.at, line)


def _step_name(contrast: str) -> str:
    """Journals put the reference last: "40 vs 30" for a change from 30 to 40."""
    if contrast == "per 1":
        return "per unit"
    before, joint, after = contrast.partition(" to ")
    return f"{after} vs {before}" if joint and " vs " not in contrast else contrast


def _variable_lines(study: Study, label: str, changes: Sequence[_Change]) -> Iterator[EffectLine]:
    by_name = [list(own) for _, own in groupby(changes, lambda change: change.line.name)]
    if len(by_name) == 1 and not changes[0].is_level:
        yield from _change_lines(study, f"{label} ({changes[0].line.name})", changes, 0)
        return
    # Every step of a number is about all its rows, so those are counted once.
    shares_counts = sum(not own[0].is_level for own in by_name) > 1
    yield EffectLine(label, counts=changes[0].line.counts if shares_counts else None)
    for own in by_name:
        first, *others = _change_lines(study, own[0].line.name, own, 1)
        yield replace(first, counts=None) if shares_counts and not own[0].is_level else first
        yield from others


def _change_lines(study: Study, name: str, changes: Sequence[_Change], depth: int) -> Iterator[EffectLine]:
    """Under an interaction there is one crude ratio, and an adjusted one for each setting."""
    line = replace(changes[0].line, name=name, depth=depth)
    if changes[0].at is None:
        yield line
        return
    has_one_crude = len({change.line.crude for change in changes}) == 1
    yield replace(line, adjusted=None, crude=line.crude if has_one_crude else None)
    for change in changes:
        crude = None if has_one_crude else change.line.crude
        yield EffectLine(f"at {study.setting(change.at or '')}", depth + 1, None, crude, change.line.adjusted)

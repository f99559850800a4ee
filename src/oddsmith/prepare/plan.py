"""Settles each column's part in a fit: label, predictor, weight, subject, time or none."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from oddsmith.base.caching import cached_property
from oddsmith.base.errors import DataError, FormulaError
from oddsmith.base.words import listed, option
from oddsmith.columns.frames import check_aligned, with_index
from oddsmith.columns.identifiers import identifier_kind, names_counter, names_identifier
from oddsmith.columns.options import Codes
from oddsmith.columns.table import MATRIX_NAME, Table
from oddsmith.decision.inputs import file_weight_note
from oddsmith.formula.expand import DOT, Formula, expand, has_dot, names_in, response_columns, sources_of
from oddsmith.formula.requests import column_request
from oddsmith.formula.syntax import Node, parse, quoted
from oddsmith.notes.note import Note, TextNote
from oddsmith.sampling.copies import Copies
from oddsmith.sampling.splits import Split

_NOT_ARRAYS = str | bool | Split | None


@dataclass(frozen=True)
class FitSpec:
    """`fit`'s arguments about the rows. Labels, weights and a split may be columns' names or arrays."""

    target: Any
    event: Any = None
    ordered: Any = None
    weights: Any = None
    offset: str | None = None
    missing: str = "drop"
    split: Any = None
    seed: int = 0

    def __post_init__(self) -> None:
        if self.missing not in ("drop", "indicator"):
            raise DataError(
                f"missing is {self.missing!r:.60}. Use {option('missing', 'drop')} to leave "
                f"incomplete rows out, or {option('missing', 'indicator')} to keep them."
            )
        if self.offset is not None and not isinstance(self.offset, str):
            raise DataError(
                "offset must name a column, so that new rows can bring their own. Add it to the table."
            )
        if self.weights is True:
            raise DataError("weights is True. Name the column of weights, or give one for each row.")
        if self.split is not None:
            object.__setattr__(self, "split", _read_split(self.split))
        for role in ("target", "weights"):  # pandas numbers the columns of a table without a header.
            if type(given := getattr(self, role)) is int:
                object.__setattr__(self, role, str(given))

    @cached_property
    def trees(self) -> tuple[Node | None, Node]:
        """The formula's two sides. Labels given as an array have no left side."""
        left, right = None, DOT
        if isinstance(self.target, str):
            left, right = parse(self.target) if "~" in self.target else (Node("name", self.target), DOT)
        if self.offset is not None:
            right = Node("chain", "", (right, Node("call", "offset", (Node("name", self.offset),))), ("+",))
        return left, right

    def role_columns(self) -> list[str]:
        split = self.split
        names = [self.weights, *((split.by, split.time) if isinstance(split, Split) else (split,))]
        return [name for name in names if isinstance(name, str)]

    @cached_property
    def arrays(self) -> dict[str, Any]:
        """Whatever comes beside the table with a value for each row."""
        given = {"labels": self.target, "weights": self.weights, "split": self.split}
        return {role: each for role, each in given.items() if not isinstance(each, _NOT_ARRAYS)}

    def named(self) -> set[str]:
        left, right = self.trees
        return {*names_in(right), *names_in(left or DOT), *self.role_columns()}

    def columns(self) -> set[str] | None:
        """The columns that the fit will use, or None if that is all of them."""
        return None if has_dot(self.trees[1]) else self.named()

    def ready(self, data: Any) -> Any:
        """The data, with any level of a pandas index that is asked for by name as a column."""
        check_aligned({"data": data, **self.arrays})
        return data if isinstance(data, np.ndarray) else with_index(data, self.named())


def _read_split(split: Any) -> Any:
    """Shares become a Split; a column's name or an array of roles stays as it is."""
    if isinstance(split, str):
        return Split(split) if "/" in split and not any(map(str.isalpha, split)) else split  # type: ignore[arg-type]
    if isinstance(split, int | float):
        raise DataError(
            f"The split is {split!r}. Give a share for each part, as in {option('split', (60, 20, 20))}."
        )
    is_short = isinstance(split, tuple | list | np.ndarray) and len(split) <= 4
    return Split(split) if is_short else split


@dataclass(frozen=True)
class Plan:
    """`response` is the label's column, the two columns of grouped counts, or nothing for an array."""

    text: str
    formula: Formula
    response: tuple[str, ...]
    weights: str | None
    subject: str | None
    time: str | None
    notes: tuple[Note, ...]
    na: Mapping[str, Codes] = field(default_factory=dict)
    copies: Copies | None = None

    @property
    def copied_columns(self) -> list[str]:
        """The columns in which to look for copied rows: none if subjects are named or the rows are counts.

        Rows at different times are no copies, so a split by time never divides a set of them.
        """
        if self.subject is not None or len(self.response) == 2 or not self.formula.requests:
            return []
        return list(dict.fromkeys([*self.formula.columns, *filter(None, [self.time])]))

    def with_copies(self, copies: Copies | None, split: Any) -> "Plan":
        if copies is None:
            return self
        found = "Many rows are exact copies of others, far more than their columns' variety explains."
        if copies.by_weight:
            found = "The weights repeat rows far more often than their columns' variety explains."
        places = "splits, folds and guarantees"
        if not isinstance(split, Split | None):
            places = "folds and guarantees, but the split is yours: check that it keeps them together"
        message = f"{found} A row and its copies are one subject in {places}. Standard errors count them all."
        is_plain = copies.by_weight and split is None  # Its user knows what the weights are.
        notes = self.notes if is_plain else (*self.notes, TextNote(kind="copies", columns=(), text=message))
        return replace(self, copies=copies, notes=notes)


def make_plan(table: Table, spec: FitSpec) -> Plan:
    if table.bare:
        return _matrix_plan(table, spec)
    left, right = spec.trees
    response = () if left is None else response_columns(left, table)
    split = spec.split
    by, time = (split.by, split.time) if isinstance(split, Split) else (None, None)
    assert table.loaded is not None
    own_weight = table.loaded.weight if spec.weights is None else None
    given = {"weights": own_weight or spec.weights, "split": split, "subject": by, "time": time}
    roles = {role: table.find(name, f"the {role}") for role, name in given.items() if isinstance(name, str)}
    if clash := set(roles.values()) & set(response):
        raise DataError(
            f"{clash.pop()} is the label, so it can't also weigh or split the rows. Name another column."
        )
    named = {table.match(name) for name in names_in(right)}
    others = [name for name in table.names if name not in (*sources_of(response), *roles.values())]
    identifiers = {name: "pandas index" for name in table.loaded.index if name in others}
    identifiers |= _identifiers(table, others, every=has_dot(right) and len(response) < 2)
    notes: list[Note] = [] if own_weight is None else [file_weight_note(own_weight)]

    def dot(offsets: set[str]) -> Sequence[str]:
        reserved = {name: role for role, name in roles.items()} | dict.fromkeys(sorted(offsets), "offset")
        notes.extend(
            _left_out_notes(reserved, {name: kind for name, kind in identifiers.items() if name not in named})
        )
        return [name for name in others if name not in offsets and name not in identifiers]

    formula = expand(right, table, dot)
    used = formula.columns
    if clash := set(used) & set(response):
        raise FormulaError(f"{clash.pop()} is on both sides of the formula. Remove it from the right.")
    subject = roles.get("subject")
    repeated = [
        name for name, kind in identifiers.items() if kind == "repeated identifier" and name not in used
    ]
    if subject is None and time is None and repeated:
        subject = repeated[0]
        message = f"{subject} repeats, so it is taken to name subjects: splits and folds keep each whole."
        notes.append(TextNote(kind="subject", columns=(subject,), text=message))
    text = f"{'y' if left is None else quoted(response[0])} ~ ."
    if isinstance(spec.target, str) and "~" in spec.target:
        text = " ".join(spec.target.split())
    na = table.na_values([*sources_of(response), roles.get("weights")])
    return Plan(text, formula, response, roles.get("weights"), subject, roles.get("time"), tuple(notes), na)


def _matrix_plan(table: Table, spec: FitSpec) -> Plan:
    if isinstance(spec.target, str) or spec.role_columns() or spec.offset:
        raise DataError(
            "A matrix has no column names, so give the labels, weights and split as arrays: od.fit(X, y). "
            "For a formula, pass a data frame."
        )
    if 0 in (shape := table.matrix(MATRIX_NAME).shape):
        raise DataError(f"The matrix has shape {shape}. Give it at least one row and one column.")
    formula = Formula((column_request(table, MATRIX_NAME),), ((MATRIX_NAME,),))
    return Plan("y ~ .", formula, (), None, None, None, ())


def _identifiers(table: Table, names: list[str], every: bool) -> dict[str, str]:
    """Without `every`, only columns with a telling name are examined."""
    examined = [name for name in names if every or names_identifier(name) or names_counter(name)]
    kinds = {name: identifier_kind(table.series(name)) for name in examined}
    return {name: kind for name, kind in kinds.items() if kind is not None}


def _left_out_notes(reserved: dict[str, str], identifiers: dict[str, str]) -> list[Note]:
    notes: list[Note] = []
    if reserved:
        which = listed([f"{name} ({role})" for name, role in reserved.items()])
        notes.append(
            TextNote(kind="reserved", columns=tuple(reserved), text=f"Not used as predictors: {which}.")
        )
    if identifiers:
        which = listed([f"{name or 'the unnamed column'} ({kind})" for name, kind in identifiers.items()])
        message = f"Left out of the predictors: {which}. To use such a column, name it in the formula."
        notes.append(TextNote(kind="identifier", columns=tuple(identifiers), text=message))
    return notes

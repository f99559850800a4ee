"""The outcome as codes: which labels it has, and what its source declares about them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from msgspec import Struct

from oddsmith.base.arrays import Floats, Integers, Numbers, slices
from oddsmith.base.errors import DataError
from oddsmith.base.records import replace
from oddsmith.base.words import counted, listed
from oddsmith.columns.levels import (
    MISSING,
    UNSEEN,
    distinct_numbers,
    distinct_values,
    match_names,
    recode,
    text_levels,
    value_name,
)
from oddsmith.columns.outcome.notes import MergedSpellings, MergedSynonyms, MissingLabels, labels_with_counts
from oddsmith.columns.spellings import TRUTH, VAGUE_WORDS, level_key, missing_spellings, number_in
from oddsmith.notes.note import Note

if TYPE_CHECKING:
    from oddsmith.columns.metadata import Coding
    from oddsmith.columns.options import Code, Codes
    from oddsmith.columns.table import Table

Label = str | int | float | bool

MAX_LABELS = 100
_BLOCK = 1 << 15


class Outcome(Struct, frozen=True, eq=False):
    """A table's column of labels, with its `coding` and `unit`, and what the option `na` says of it.

    In a summary of a longer column, each value stands for as many rows as `repeats` gives. Labels that came
    as an array have `is_column` false, since `na` can't be offered for them.
    """

    values: Any
    coding: Coding | None = None
    na: Codes | None = None
    unit: str | None = None
    repeats: Numbers | None = None
    is_column: bool = True

    @classmethod
    def of(cls, table: Table, name: str) -> Outcome:
        """The column `name` of a table."""
        metadata = table.metadata
        unit = metadata.formats[name].unit if name in metadata.formats else None
        return cls(table.series(name), metadata.codings.get(name), metadata.options.na_of(name), unit)


class Labels(Struct, frozen=True):
    """`codes` index `values`, with -1 for missing. Two values are (other, event).

    A column that `are_shares` has no codes: each row is a share of events among its weight in trials.
    """

    codes: Integers
    values: tuple[Label, ...]
    notes: tuple[Note, ...] = ()
    are_shares: bool = False


SHARES = Labels(np.zeros(0, np.int8), (0, 1), are_shares=True)


class ObservedLabels(Struct, frozen=True):
    """The labels that occur in a column, in their natural order, before any is chosen as the event.

    `coding` is None unless the source declares categories or value labels. `outcome` is None for an array.
    """

    name: str
    codes: Integers
    values: list[Label]
    weights: Floats | None
    coding: Coding | None = None
    outcome: Outcome | None = None
    notes: tuple[Note, ...] = ()

    @property
    def is_categorical(self) -> bool:
        """Whether the user made the column categorical, which vouches for every label in it."""
        return self.coding is not None and not self.coding.labels

    @property
    def is_column(self) -> bool:
        """Whether the labels are a table's column, so that a message can offer the option `na`."""
        return self.outcome is not None and self.outcome.is_column

    @property
    def repeats(self) -> Numbers | None:
        """How many rows each code stands for, if they summarise a longer column."""
        return None if self.outcome is None else self.outcome.repeats

    def rows(self) -> int:
        """How many rows have a label, whatever their weights."""
        has_label = self.codes >= 0
        return int(np.count_nonzero(has_label) if self.repeats is None else self.repeats[has_label].sum())

    def stored_codes(self) -> list[Code | None]:
        """The code behind each label of a column with value labels. Otherwise, the number that it spells."""
        named = {} if self.coding is None else _codes_by_name(self.coding)
        return [
            named.get(value, number_in(value)) if isinstance(value, str) else value for value in self.values
        ]

    def counts(self) -> list[float]:
        """The total weight of each label."""
        weights = self.repeats if self.weights is None else self.weights
        counts: list[float] = np.bincount(self.codes + 1, weights, len(self.values) + 1)[1:].tolist()
        return counts

    def listing(self, places: Sequence[int] | None = None) -> str:
        """All the labels, or those in these places, each with its count."""
        if places is None:
            places = range(len(self.values))
        counts = self.counts()
        names = [value_name(self.values[place]) for place in places]
        return labels_with_counts(names, [counts[place] for place in places])

    def keeping(self, places: Sequence[int]) -> ObservedLabels:
        """These labels in this order; the rows of any other become missing."""
        lookup = [MISSING] * len(self.values)
        for code, place in enumerate(places):
            lookup[place] = code
        codes = self.codes if list(places) == list(range(len(lookup))) else recode(self.codes, lookup)
        return replace(self, codes=codes, values=[self.values[place] for place in places])

    def noting(self, note: Note) -> ObservedLabels:
        """These labels with one more note."""
        return replace(self, notes=(*self.notes, note))

    def place(self, label: object) -> int:
        """The place of one label, as `places` finds it."""
        return self.places([label])[0]

    def places(self, labels: Sequence[object]) -> list[int]:
        """The place of each label, negative if it isn't here. With value labels, a code will do too."""
        given = [value_name(label) for label in labels]
        names = [value_name(value) for value in self.values]
        places = match_names(given, names)
        if self.coding is None or not self.coding.labels:
            return places
        # A label wins over a code that is spelt alike, and a code over a meaning: 1 may be the code of "No".
        codes = [(place, code) for place, code in enumerate(self.stored_codes()) if code is not None]
        exact = {level_key(self.coding.labels.get(code, "")): place for place, code in codes}
        exact |= {level_key(value_name(code)): place for place, code in codes}
        exact |= {level_key(name): place for place, name in enumerate(names)}
        return [exact.get(level_key(text), place) for text, place in zip(given, places, strict=True)]


def _codes_by_name(coding: Coding) -> dict[str, Code]:
    from oddsmith.columns.value_labels import level_names

    codes = list(coding.labels)
    return dict(zip(level_names(codes, coding), codes, strict=True))


def known_labels(labels: Any, values: Sequence[Label], name: str, weights: Floats | None = None) -> Labels:
    """New rows' labels as places among a model's, or as shares if they are those and have `weights`."""
    codes, distinct, coding = distinct_labels(labels, name)
    names = [value_name(value) for value in values]
    found = [value_name(value) for value in distinct]
    if coding is not None and coding.labels:
        found = _in_models_terms(found, coding, names)
    places = match_names(found, names)
    unknown = [text for text, place in zip(found, places, strict=True) if place == UNSEEN]
    if not unknown:
        return Labels(recode(codes, places, np.int8), tuple(values))
    advice = "Correct or remove those rows."
    if names == ["0", "1"] and all(map(_spells_share, unknown[:100])):
        if weights is not None:
            return SHARES
        advice = "Shares need the column of trials that the model had as its weights."
    raise DataError(
        f"{name} holds {listed(unknown)}, but the model's labels are {listed(names, most=12)}. {advice}"
    )


def _in_models_terms(found: list[str], coding: Coding, names: list[str]) -> list[str]:
    """Codes as their value labels, unless the model knows none of those and so was fitted to codes."""
    named = _codes_by_name(coding)
    if all(place < 0 for place in match_names(list(named), names)):
        return found
    by_code = {value_name(code): name for name, code in named.items()}
    return [by_code.get(text, text) for text in found]


def _spells_share(text: str) -> bool:
    try:
        return 0 < float(text.replace(",", ".")) < 1
    except ValueError:
        return False


def find_labels(labels: Any, name: str, weights: Floats | None) -> ObservedLabels:
    """The labels that occur in rows of positive weight, with the spellings of each merged."""
    codes, values, coding = distinct_labels(labels, name)
    if weights is not None and len(weights) != len(codes):
        raise DataError(f"{name} has {counted(len(codes), 'row')}, but there are {len(weights):,} weights.")
    if coding is not None:
        values = [_own_value(value, coding) for value in values]
    found = ObservedLabels(
        name, codes, values, weights, coding, labels if isinstance(labels, Outcome) else None
    )
    if values and isinstance(values[0], str):
        found = _tidy_text(found)
    if weights is not None:  # A row of weight zero isn't there, and neither is a label with only such rows.
        if len(weights) and not weights.any():
            raise DataError("Every weight is zero or missing, so no row counts. Check the weights.")
        found = found.keeping([place for place, count in enumerate(found.counts()) if count > 0])
    if not found.values:
        raise DataError(f"{name} has no labels: it is empty, or missing in every row. Check the column.")
    return found


def _own_value(value: Label, coding: Coding) -> Label:
    """A category of numbers or booleans in its own type, where Polars holds it as text."""
    if not isinstance(value, str) or not (coding.own_values or coding.measure == "category"):
        return value
    own: Label | None = coding.own_values.get(value, number_in(value))
    return value if own is None else own


def distinct_labels(labels: Any, name: str) -> tuple[Integers, list[Any], Coding | None]:
    """Codes, distinct values as they are spelt, and the coding of declared categories or value labels."""
    coding = None
    if isinstance(labels, Outcome):
        coding = labels.coding
        labels = labels.values
    if isinstance(labels, list | tuple | range) and not any(isinstance(item, str) for item in labels[:1]):
        labels = _plain_array(labels)
    if not isinstance(labels, np.ndarray) or labels.dtype.kind not in "biuf" or np.ma.isMaskedArray(labels):
        from oddsmith.columns.convert.series import label_column

        labels, own_coding = label_column(labels, name)
        if coding is None:
            coding = own_coding
        elif own_coding is None:  # It is no Enum, as when a table's files order it differently.
            coding = replace(coding, is_ranked=False)
        if not isinstance(labels, np.ndarray):
            codes, values = distinct_values(labels)
            return codes, [value if isinstance(value, Label) else str(value) for value in values], coding
    if labels.ndim == 2 and labels.shape[1] == 1:
        labels = labels[:, 0]
    if labels.ndim != 1:
        raise DataError(f"{name} has the shape {labels.shape}. Give one label for each row.")
    return *(_zeros_and_ones(labels) or distinct_numbers(labels)), coding


def _plain_array(labels: Sequence[Any]) -> Any:
    try:
        array = np.asarray(labels)
    except ValueError:
        return labels
    return array if array.dtype.kind in "biuf" else labels


def _zeros_and_ones(labels: Numbers) -> tuple[Integers, list[Any]] | None:
    """Codes and values if the labels are all 0 or 1: the usual case, in one trip through memory."""
    if labels.dtype.kind == "b":
        ones = labels.copy()
    else:
        ones = np.empty(len(labels), dtype=bool)
        for rows in slices(len(labels), _BLOCK):
            block = labels[rows]
            is_one = np.equal(block, 1, out=ones[rows])
            if np.count_nonzero(is_one) != np.count_nonzero(block != 0):
                return None
    pair = np.array([0, 1], labels.dtype).tolist()
    events = np.count_nonzero(ones)
    if 0 < events < len(labels):
        return ones.view(np.int8), pair
    values = [pair[bool(events)]] if len(labels) else []
    return np.zeros(len(labels), np.int8), values


def _tidy_text(found: ObservedLabels) -> ObservedLabels:
    """One label for each meaning, and none for the words that mean missing."""
    spellings = [str(value) for value in found.values]
    if blanks := set(missing_spellings(spellings)):
        found = _without(found, [place for place, text in enumerate(spellings) if text in blanks])
    levels = text_levels(found.codes, list(map(str, found.values)), found.coding is not None, found.repeats)
    found = replace(found, codes=levels.codes, values=list(levels.names))
    for group in levels.merged:
        found = found.noting(MergedSpellings(columns=(found.name,), spellings=group))
    keys = [level_key(text) for text in levels.names]
    answers = [key for key in keys if key not in VAGUE_WORDS]
    if len(keys) > 2 and answers and all(key in TRUTH or number_in(key) is not None for key in answers):
        found = _without(found, [place for place, key in enumerate(keys) if key in VAGUE_WORDS])
        found = _merge_synonyms(found)
    return found


def _without(found: ObservedLabels, places: list[int]) -> ObservedLabels:
    """Without the labels in these places, which mean missing."""
    words = [str(found.values[place]) for place in places]
    if visible := tuple(filter(str.strip, words)):
        found = found.noting(MissingLabels(columns=(found.name,), words=visible))
    return found.keeping([place for place in range(len(found.values)) if place not in places])


def _merge_synonyms(found: ObservedLabels) -> ObservedLabels:
    """Y, yes, N and no are two labels."""
    meanings = [label_truth(value) for value in found.values]
    if len(meanings) < 3 or set(meanings) != {False, True}:
        return found
    commonest = sorted(zip(found.counts(), map(str, found.values), meanings, strict=True))
    names = {meaning: text for _, text, meaning in commonest}
    note = MergedSynonyms(
        columns=(found.name,),
        labels=tuple(map(value_name, found.values)),
        counts=tuple(map(float, found.counts())),
        false_label=names[False],
        true_label=names[True],
    )
    codes = recode(found.codes, [int(bool(meaning)) for meaning in meanings])
    return replace(found, codes=codes, values=[names[False], names[True]]).noting(note)


def label_number(value: Label) -> float | None:
    """The number that a label is or spells, if any."""
    return number_in(value) if isinstance(value, str) else value


def label_truth(value: Label) -> bool | None:
    """True for labels such as yes and 1, False for no and 0, and otherwise None."""
    if isinstance(value, str) and level_key(value) in TRUTH:
        return TRUTH[level_key(value)]
    number = label_number(value)
    return bool(number) if number in (0, 1) else None

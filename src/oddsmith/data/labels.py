"""The target column as codes: which labels there are, and whether a model could predict them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from oddsmith.base.arrays import Floats, Integers, Numbers, slices
from oddsmith.base.errors import DataError, LimitError
from oddsmith.base.frozen import Frozen, replace
from oddsmith.base.notes import Note
from oddsmith.base.words import counted, listed, spelt
from oddsmith.data.levels import (
    MISSING,
    UNSEEN,
    distinct_numbers,
    distinct_values,
    match_names,
    recode,
    text_levels,
    value_name,
)
from oddsmith.data.spellings import TRUTH, VAGUE_WORDS, level_key, missing_spellings, number_in

Label = str | int | float | bool

MAX_LABELS = 100
_BLOCK = 1 << 15


class Labels(Frozen):
    """`codes` index `values`, with -1 for missing. Two values are (other, event)."""

    codes: Integers
    values: tuple[Label, ...]
    notes: tuple[Note, ...] = ()


class Found(Frozen):
    """The labels that occur in a column, in their natural order, before any is chosen as the event."""

    name: str
    codes: Integers
    values: list[Label]
    weights: Floats | None
    declared: bool = False
    notes: tuple[Note, ...] = ()

    def counts(self) -> list[float]:
        return np.bincount(self.codes + 1, self.weights, len(self.values) + 1)[1:].tolist()  # type: ignore[no-any-return]

    def listing(self) -> str:
        pairs = zip(self.values, self.counts(), strict=True)
        return listed([f"{value_name(value)} ({counted(count, 'row')})" for value, count in pairs], most=12)

    def keeping(self, places: Sequence[int]) -> Found:
        """These labels in this order; the rows of any other become missing."""
        lookup = [MISSING] * len(self.values)
        for code, place in enumerate(places):
            lookup[place] = code
        codes = self.codes if list(places) == list(range(len(lookup))) else recode(self.codes, lookup)
        return replace(self, codes=codes, values=[self.values[place] for place in places])

    def noting(self, kind: str, message: str) -> Found:
        return replace(self, notes=(*self.notes, Note(kind, (self.name,), message)))

    def place(self, label: object) -> int:
        return match_names([value_name(label)], [value_name(value) for value in self.values])[0]


def match_labels(labels: Any, values: Sequence[Label], name: str) -> Integers:
    """Each row's place among a model's labels, with -1 for missing."""
    codes, distinct, _ = distinct_labels(labels, name)
    names = [value_name(value) for value in values]
    found = [value_name(value) for value in distinct]
    places = match_names(found, names)
    if unknown := [text for text, place in zip(found, places, strict=True) if place == UNSEEN]:
        raise DataError(
            f"{name} holds {listed(unknown)}, but the model's labels are {listed(names, most=12)}. "
            "Correct or remove those rows."
        )
    return recode(codes, places, np.int8)


def find_labels(labels: Any, name: str, weights: Floats | None) -> Found:
    codes, values, declared = distinct_labels(labels, name)
    if weights is not None and len(weights) != len(codes):
        raise DataError(f"{name} has {counted(len(codes), 'row')}, but there are {len(weights):,} weights.")
    found = Found(name, codes, values, weights, declared)
    if values and isinstance(values[0], str):
        found = _tidy_text(found)
    if weights is not None:  # A row of weight zero isn't there, and neither is a label with only such rows.
        if len(weights) and not weights.any():
            raise DataError("Every weight is zero or missing, so no row counts. Check the weights.")
        found = found.keeping([place for place, count in enumerate(found.counts()) if count > 0])
    if not found.values:
        raise DataError(f"{name} has no labels: it is empty, or missing in every row. Check the column.")
    return found


def distinct_labels(labels: Any, name: str) -> tuple[Integers, list[Any], bool]:
    """Codes, distinct values, and whether their order was declared."""
    if isinstance(labels, list | tuple | range) and not any(isinstance(item, str) for item in labels[:1]):
        labels = _plain_array(labels)
    if not isinstance(labels, np.ndarray) or labels.dtype.kind not in "biuf" or np.ma.isMaskedArray(labels):
        from oddsmith.data.frames import label_column

        labels, categories = label_column(labels, name)
        if not isinstance(labels, np.ndarray):
            codes, values = distinct_values(labels)
            if categories is not None:
                return codes, [categories[value] for value in values], True
            return codes, [value if isinstance(value, Label) else str(value) for value in values], False
    if labels.ndim == 2 and labels.shape[1] == 1:
        labels = labels[:, 0]
    if labels.ndim != 1:
        raise DataError(f"{name} has the shape {labels.shape}. Give one label for each row.")
    return *(_zeros_and_ones(labels) or distinct_numbers(labels)), False


def _plain_array(labels: Sequence[Any]) -> Any:
    try:
        array = np.asarray(labels)
    except ValueError:
        return labels
    return array if array.dtype.kind in "biuf" else labels


def _zeros_and_ones(labels: Numbers) -> tuple[Integers, list[Any]] | None:
    """The usual case, in one trip through memory."""
    if (kind := labels.dtype.kind) == "b":
        ones = labels.copy()
    else:
        ones = np.empty(len(labels), dtype=bool)
        for rows in slices(len(labels), _BLOCK):
            block = labels[rows]
            is_one = np.equal(block, 1, out=ones[rows])
            if np.count_nonzero(is_one) != np.count_nonzero(block != 0 if kind == "f" else block):
                return None
    pair = [False, True] if kind == "b" else [0.0, 1.0] if kind == "f" else [0, 1]
    events = np.count_nonzero(ones)
    if 0 < events < len(labels):
        return ones.view(np.int8), pair
    return np.zeros(len(labels), np.int8), [pair[bool(events)]] if len(labels) else []


def _tidy_text(found: Found) -> Found:
    """One label for each meaning, and none for the words that mean missing."""
    spellings = [str(value) for value in found.values]
    if blanks := set(missing_spellings(spellings)):
        found = _without(found, [place for place, text in enumerate(spellings) if text in blanks])
    levels = text_levels(found.codes, [str(value) for value in found.values], found.declared)
    found = replace(found, codes=levels.codes, values=list(levels.names))
    for group in levels.merged:
        spelt = listed([f'"{text}"' for text in group])
        found = found.noting("merged_labels", f"In {found.name}, {spelt} count as one label.")
    keys = [level_key(text) for text in levels.names]
    answers = [key for key in keys if key not in VAGUE_WORDS]
    if len(keys) > 2 and answers and all(key in TRUTH or number_in(key) is not None for key in answers):
        found = _without(found, [place for place, key in enumerate(keys) if key in VAGUE_WORDS])
        found = _merge_synonyms(found)
    return found


def _without(found: Found, places: list[int]) -> Found:
    if words := [f'"{found.values[place]}"' for place in places if str(found.values[place]).strip()]:
        found = found.noting("missing_words", f"In {found.name}, {listed(words)} is read as missing.")
    return found.keeping([place for place in range(len(found.values)) if place not in places])


def _merge_synonyms(found: Found) -> Found:
    """Y, yes, N and no are two labels."""
    meanings = [label_truth(value) for value in found.values]
    if len(meanings) < 3 or set(meanings) != {False, True}:
        return found
    commonest = sorted(zip(found.counts(), map(str, found.values), meanings, strict=True))
    names = {meaning: text for _, text, meaning in commonest}
    message = f"In {found.name}, {found.listing()} count as two labels, {names[False]} and {names[True]}."
    codes = recode(found.codes, [int(bool(meaning)) for meaning in meanings])
    return replace(found, codes=codes, values=[names[False], names[True]]).noting("merged_labels", message)


def label_number(value: Label) -> float | None:
    return number_in(value) if isinstance(value, str) else value


def label_truth(value: Label) -> bool | None:
    if isinstance(value, str) and level_key(value) in TRUTH:
        return TRUTH[level_key(value)]
    number = label_number(value)
    return bool(number) if number in (0, 1) else None


def refuse_odd_labels(found: Found, deliberate: bool) -> None:
    """Of more than two labels. They are `deliberate` if they were declared or given an order."""
    size = len(found.values)
    if not isinstance(found.values[0], str) and (size > MAX_LABELS or (not deliberate and _measures(found))):
        raise DataError(
            f"{found.name} looks continuous: it has {size:,} different values, from "
            f"{found.values[0]:g} to {found.values[-1]:g}. A logistic model predicts labels: cut it into "
            "classes, or for proportions give the counts as cbind(events, others)."
        )
    if size > MAX_LABELS:
        raise LimitError(
            f"{found.name} has {size:,} labels, and the limit is {MAX_LABELS}. "
            "Check that it is the column to predict, or merge its rare labels."
        )
    if not deliberate:
        _refuse_strays(found)


def _measures(found: Found) -> bool:
    """Whether numbers are too many, or repeat too seldom, to be classes."""
    size = len(found.values)
    if any(isinstance(value, float) and not value.is_integer() for value in found.values):
        return size > 10 or sum(found.counts()) < 3 * size
    return size > 10 and sum(found.counts()) < 5 * size


def _refuse_strays(found: Found) -> None:
    """A few odd entries beside two labels are mistakes, and would silently change the kind of model."""
    from difflib import get_close_matches

    counts = found.counts()
    first, second, *rest = sorted(range(len(counts)), key=lambda place: -counts[place])
    if sum(counts[place] for place in rest) > max(0.02 * sum(counts), min(2, counts[second] / 4)):
        return
    main = [found.values[first], found.values[second]]
    strays = [found.values[place] for place in rest]
    if isinstance(main[0], str):
        keys = [level_key(str(value)) for value in main]
        odd = {label_truth(value) for value in main} == {False, True} or all(
            level_key(str(value)) in VAGUE_WORDS
            or not any(map(str.isalnum, str(value)))
            or (get_close_matches(level_key(str(value)), keys, cutoff=0.65) and not _shares_stem(value, keys))
            for value in strays
        )
    else:  # 9 and -99 are codes for "no answer", but 2 may be the next class.
        odd = set(main) in ({0, 1}, {1, 2}) and max(map(float, main)) + 1 not in strays and 0 not in strays
    if odd:
        declare = spelt(
            "make the column categorical (an Enum in Polars), or list every label in order with ordered=",
            "list every label from lowest to highest with --ordered",
        )
        raise DataError(
            f"{found.name} has two main labels and a few stray entries: {found.listing()}. Correct or blank "
            f"the stray ones. If they are real labels, {declare}."
        )


def _shares_stem(value: Label, keys: list[str]) -> bool:
    """class_c resembles class_a no more than class_b does, so it is no misspelling."""
    return level_key(str(value))[:2] == keys[0][:2] == keys[1][:2]

"""The target column as codes: which labels there are, their order, and which is the event."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from oddsmith.base.arrays import Floats, Integers, Numbers, slices
from oddsmith.base.errors import DataError, LimitError
from oddsmith.base.notes import Note
from oddsmith.base.words import counted, listed, option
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


@dataclass(frozen=True)
class Labels:
    """`codes` index `values`, with -1 for missing. Two values are (other, event)."""

    codes: Integers
    values: tuple[Label, ...]
    notes: tuple[Note, ...] = ()


@dataclass(frozen=True)
class _Found:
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

    def keeping(self, places: Sequence[int]) -> _Found:
        """These labels in this order; the rows of any other become missing."""
        lookup = [MISSING] * len(self.values)
        for code, place in enumerate(places):
            lookup[place] = code
        codes = self.codes if list(places) == list(range(len(lookup))) else recode(self.codes, lookup)
        return replace(self, codes=codes, values=[self.values[place] for place in places])

    def noting(self, kind: str, message: str) -> _Found:
        return replace(self, notes=(*self.notes, Note(kind, (self.name,), message)))

    def place(self, label: object) -> int:
        return match_names([value_name(label)], [value_name(value) for value in self.values])[0]


def read_labels(
    labels: Any,
    name: str,
    *,
    event: Label | None = None,
    ordered: Sequence[Label] | bool | None = None,
    weights: Floats | None = None,
    binary: bool = False,
) -> Labels:
    """Labels from a series, array or list.

    `binary` asks for exactly two values: it sets an event against the rest, and accepts a sample in which
    only one of the two occurs.
    """
    found = _find(labels, name, weights)
    if weights is not None and len(weights) and not weights.any():
        raise DataError("Every weight is zero or missing, so no row counts. Check the weights.")
    if not found.values:
        raise DataError(f"{name} has no labels: it is empty, or missing in every row. Check the column.")
    if len(found.values) == 1:
        found = _complete_pair(found, event, binary)
    elif len(found.values) > 2:
        found = _order_many(found, event, ordered, binary)
    elif event is None and ordered is not None and ordered is not False:
        found = _in_order(found, ordered)
    elif _event_place(found, event) == 0:
        found = found.keeping([1, 0])
    return Labels(found.codes.astype(np.int8, copy=False), tuple(found.values), found.notes)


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


def _find(labels: Any, name: str, weights: Floats | None) -> _Found:
    codes, values, declared = distinct_labels(labels, name)
    if weights is not None and len(weights) != len(codes):
        raise DataError(f"{name} has {counted(len(codes), 'row')}, but there are {len(weights):,} weights.")
    found = _Found(name, codes, values, weights, declared)
    if values and isinstance(values[0], str):
        found = _tidy_text(found)
    if weights is not None:  # A row of weight zero isn't there, and neither is a label with only such rows.
        found = found.keeping([place for place, count in enumerate(found.counts()) if count > 0])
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
    if labels.dtype.kind == "b":
        ones = labels.copy()
    else:
        ones = np.empty(len(labels), dtype=bool)
        for rows in slices(len(labels), _BLOCK):
            block = labels[rows]
            is_one = np.equal(block, 1, out=ones[rows])
            if np.count_nonzero(is_one) != np.count_nonzero(block != 0):
                return None
    pair = np.array([0, 1], dtype=labels.dtype).tolist()
    events = np.count_nonzero(ones)
    if 0 < events < len(labels):
        return ones.view(np.int8), pair
    return np.zeros(len(labels), np.int8), [pair[bool(events)]] if len(labels) else []


def _tidy_text(found: _Found) -> _Found:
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


def _without(found: _Found, places: list[int]) -> _Found:
    if words := [f'"{found.values[place]}"' for place in places if str(found.values[place]).strip()]:
        found = found.noting("missing_words", f"In {found.name}, {listed(words)} is read as missing.")
    return found.keeping([place for place in range(len(found.values)) if place not in places])


def _merge_synonyms(found: _Found) -> _Found:
    """Y, yes, N and no are two labels."""
    meanings = [_truth(value) for value in found.values]
    if len(meanings) < 3 or set(meanings) != {False, True}:
        return found
    commonest = sorted(zip(found.counts(), map(str, found.values), meanings, strict=True))
    names = {meaning: text for _, text, meaning in commonest}
    message = f"In {found.name}, {found.listing()} count as two labels, {names[False]} and {names[True]}."
    codes = recode(found.codes, [int(bool(meaning)) for meaning in meanings])
    return replace(found, codes=codes, values=[names[False], names[True]]).noting("merged_labels", message)


def _number(value: Label) -> float | None:
    return number_in(value) if isinstance(value, str) else value


def _truth(value: Label) -> bool | None:
    if isinstance(value, str) and level_key(value) in TRUTH:
        return TRUTH[level_key(value)]
    number = _number(value)
    return bool(number) if number in (0, 1) else None


def _event_place(found: _Found, event: Label | None) -> int:
    if event is not None:
        if (place := found.place(event)) < 0:
            raise DataError(
                f"{found.name} has no label {value_name(event)}: its labels are {found.listing()}. "
                f"Name one of them: {option('event', found.values[-1])}"
            )
        return place
    first, second = map(_number, found.values)
    if first is not None and second is not None and first != second and {first, second} != {1, 2}:
        return int(second > first)
    meanings = [_truth(value) for value in found.values]
    if set(meanings) == {False, True}:
        return meanings.index(True)
    rarer = found.values[int(np.argmin(found.counts()))]
    raise DataError(
        f"{found.name} has two labels, {found.listing()}. "
        f"Say which one is the event: {option('event', rarer)}"
    )


def _complete_pair(found: _Found, event: Label | None, binary: bool) -> _Found:
    """(other, event) for a sample that holds only one of them."""
    (only,) = found.values
    is_event = _truth(only) if event is None else found.place(event) == 0
    if not binary or is_event is None:
        cause = {None: "only one label", False: "no events", True: "only events"}[is_event]
        remedy = f"Name the event: {option('event', only)}" if binary else "A model needs rows of two labels."
        raise DataError(f"{found.name} has {cause}: every row is {found.listing()}. {remedy}")
    if is_event:
        return replace(found, codes=recode(found.codes, [1]), values=[_opposite(only), only])
    if event is None or (_truth(only) is False and _truth(event)):
        event = _opposite(only)
    return replace(found, values=[only, event])


def _opposite(value: Label) -> Label:
    if not isinstance(value, str) and value in (0, 1):
        return type(value)(not value)
    pairs = {"yes": "no", "true": "false", "y": "n", "t": "f", "1": "0"}
    other = (pairs | {no: yes for yes, no in pairs.items()}).get(level_key(str(value)))
    if other is None:
        return f"not {value_name(value)}"
    return other.upper() if str(value).isupper() else other.title() if str(value).istitle() else other


def _order_many(
    found: _Found, event: Label | None, ordered: Sequence[Label] | bool | None, binary: bool
) -> _Found:
    is_ordered = ordered is not None and ordered is not False
    _refuse_measurements(found, deliberate=is_ordered or found.declared)
    if not is_ordered and not found.declared:
        _refuse_strays(found)
    if binary and event is not None:
        place = _event_place(found, event)
        codes = recode(found.codes, [int(other == place) for other in range(len(found.values))])
        chosen = found.values[place]
        message = (
            f"{found.name} has {len(found.values)} labels: {value_name(chosen)} is set against the rest."
        )
        pair = replace(found, codes=codes, values=[f"not {value_name(chosen)}", chosen])
        return pair.noting("event_against_rest", message)
    has = f"{found.name} has {len(found.values)} labels, {found.listing()}"
    if binary:
        raise DataError(f"{has}. Name one to set against the rest: {option('event', found.values[-1])}")
    if event is not None:
        raise DataError(
            f"{has}, and {option('event', event)} needs exactly two. "
            "Leave it out to model them all, or recode the column to two labels."
        )
    return _in_order(found, ordered) if ordered is not None and ordered is not False else found


def _refuse_measurements(found: _Found, deliberate: bool) -> None:
    size = len(found.values)
    numeric = not isinstance(found.values[0], str)
    if numeric and (size > MAX_LABELS or not deliberate):
        fractions = any(isinstance(value, float) and not value.is_integer() for value in found.values)
        if (
            size > MAX_LABELS
            or (size > 10 and (fractions or sum(found.counts()) < 5 * size))
            or (fractions and sum(found.counts()) < 3 * size)
        ):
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


def _refuse_strays(found: _Found) -> None:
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
        odd = {_truth(value) for value in main} == {False, True} or all(
            level_key(str(value)) in VAGUE_WORDS
            or not any(map(str.isalnum, str(value)))
            or (get_close_matches(level_key(str(value)), keys, cutoff=0.65) and not _shares_stem(value, keys))
            for value in strays
        )
    else:  # 9 and -99 are codes for "no answer", but 2 may be the next class.
        odd = set(main) in ({0, 1}, {1, 2}) and max(map(float, main)) + 1 not in strays and 0 not in strays
    if odd:
        raise DataError(
            f"{found.name} has two main labels and a few stray entries: {found.listing()}. Correct or blank "
            "the stray ones. If they are real labels, make the column categorical (an Enum in Polars)."
        )


def _shares_stem(value: Label, keys: list[str]) -> bool:
    """class_c resembles class_a no more than class_b does, so it is no misspelling."""
    return level_key(str(value))[:2] == keys[0][:2] == keys[1][:2]


def _in_order(found: _Found, ordered: Sequence[Label] | bool) -> _Found:
    if ordered is True:
        if found.declared or all(_number(value) is not None for value in found.values):
            return found
        raise DataError(
            f"The labels of {found.name} are text, so their order isn't known. "
            f"List them from lowest to highest, like {option('ordered', found.values)}"
        )
    if isinstance(ordered, str | bool) or not hasattr(ordered, "__len__"):
        raise DataError(f"ordered is {ordered!r}. Give the labels as a list, from lowest to highest.")
    given = [value_name(label) for label in ordered]
    matched = match_names(given, [value_name(value) for value in found.values])
    places = [place for place in matched if place >= 0]
    if sorted(places) != list(range(len(found.values))):
        raise DataError(
            f"The order {', '.join(given)} must name each label of {found.name} once. "
            f"They are {found.listing()}."
        )
    if absent := [text for text, place in zip(given, matched, strict=True) if place < 0]:
        message = f"No row of {found.name} is {listed(absent, joiner='or')}, so the model leaves that out."
        found = found.noting("absent_labels", message)
    return found.keeping(places)

"""Puts labels in a model's order: the other and then the event, or from lowest to highest."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from oddsmith.base.arrays import Floats
from oddsmith.base.errors import DataError
from oddsmith.base.records import replace
from oddsmith.base.words import option
from oddsmith.columns.levels import recode, value_name
from oddsmith.columns.outcome.checks import holds_shares, refuse_measurements, refuse_strays
from oddsmith.columns.outcome.labels import (
    SHARES,
    Label,
    Labels,
    ObservedLabels,
    find_labels,
    label_number,
    label_truth,
)
from oddsmith.columns.outcome.notes import AbsentLabels, EventAgainstRest, SharesOfEvents
from oddsmith.columns.spellings import level_key

Order = Sequence[Label] | bool | None


def read_labels(
    labels: Any,
    name: str,
    *,
    event: Label | None = None,
    ordered: Order = None,
    weights: Floats | None = None,
    binary: bool = False,
) -> Labels:
    """Labels from an `Outcome`, or from a series, array or list.

    `binary` asks for exactly two values: it sets an event against the rest, and accepts a sample in which
    only one of the two occurs.
    """
    found = find_labels(labels, name, weights)
    is_ordered = ordered is not None and ordered is not False
    if not is_ordered and holds_shares(found) and (event is None or len(found.values) > 2):
        return _shares(found, event, has_trials=weights is not None and not binary)
    if len(found.values) == 1:
        found = _complete_pair(found, event, binary)
    elif len(found.values) > 2:
        refuse_measurements(found, is_ordered)
        if ordered is None or isinstance(ordered, bool):  # A list names every label, and so vouches for it.
            refuse_strays(found, is_ordered)
        if binary or event is not None:
            found = _against_rest(found, event, binary)
        elif is_ordered:
            found = _in_order(found, ordered)
    elif event is None and is_ordered:
        found = _in_order(found, ordered)
    elif _event_place(found, event) == 0:
        found = found.keeping([1, 0])
    return Labels(found.codes.astype(np.int8, copy=False), tuple(found.values), found.notes)


def _shares(found: ObservedLabels, event: Label | None, has_trials: bool) -> Labels:
    """Shares of events, with the trials as weights, are binomial counts, as in R's glm."""
    if not has_trials:
        raise DataError(
            f"{found.name} looks continuous: it holds shares, from {found.values[0]:g} to "
            f"{found.values[-1]:g}. To fit shares, give their counts as cbind(events, others), or the column "
            "of trials as weights. If they are labels, make the column categorical, or give their order."
        )
    if event is not None and label_truth(event) is not True:
        raise DataError(f"{found.name} holds shares of events, so there is no event to name. Leave that out.")
    return replace(SHARES, notes=(SharesOfEvents(columns=(found.name,)),))


def _event_place(found: ObservedLabels, event: Label | None) -> int:
    """The place of the event: the one that is named, or else the larger number, the yes, or the code 1."""
    if event is not None:
        if (place := found.place(event)) < 0:
            raise DataError(
                f"{found.name} has no label {value_name(event)}: its labels are {found.listing()}. "
                f"Name one of them: {option('event', found.values[-1])}"
            )
        return place
    first, second = map(label_number, found.values)
    if first is not None and second is not None and first != second and {first, second} != {1, 2}:
        return int(second > first)
    meanings = [label_truth(value) for value in found.values]
    if set(meanings) == {False, True}:
        return meanings.index(True)
    if set(codes := found.stored_codes()) == {0, 1}:
        return codes.index(1)
    rarer = found.values[int(np.argmin(found.counts()))]
    raise DataError(
        f"{found.name} has two labels, {found.listing()}. "
        f"Say which one is the event: {option('event', rarer)}"
    )


def _complete_pair(found: ObservedLabels, event: Label | None, binary: bool) -> ObservedLabels:
    """(other, event) for a sample that holds only one of them."""
    (only,) = found.values
    is_event = label_truth(only) if event is None else found.place(event) == 0
    if not binary or is_event is None:
        cause = {None: "only one label", False: "no events", True: "only events"}[is_event]
        remedy = f"Name the event: {option('event', only)}" if binary else "A model needs rows of two labels."
        raise DataError(f"{found.name} has {cause}: every row is {found.listing()}. {remedy}")
    if is_event:
        return replace(found, codes=recode(found.codes, [1]), values=[_opposite(only), only])
    if event is None or (label_truth(only) is False and label_truth(event)):
        event = _opposite(only)
    return replace(found, values=[only, event])


def _opposite(value: Label) -> Label:
    """The other label of a pair, spelt in the same way: No for Yes."""
    if not isinstance(value, str) and value in (0, 1):
        return type(value)(not value)
    pairs = {"yes": "no", "true": "false", "y": "n", "t": "f", "1": "0"}
    other = (pairs | {no: yes for yes, no in pairs.items()}).get(level_key(str(value)))
    if other is None:
        return f"not {value_name(value)}"
    if str(value).isupper():
        return other.upper()
    return other.title() if str(value).istitle() else other


def _against_rest(found: ObservedLabels, event: Label | None, binary: bool) -> ObservedLabels:
    """Two labels from many: all the others, and the event."""
    has = f"{found.name} has {len(found.values)} labels"
    if event is None:
        example = option("event", found.values[-1])
        raise DataError(f"{has}, {found.listing()}. Name one to set against the rest: {example}")
    if not binary:
        raise DataError(
            f"{has}, {found.listing()}, and {option('event', event)} needs exactly two. "
            "Leave it out to model them all, or recode the column to two labels."
        )
    place = _event_place(found, event)
    codes = recode(found.codes, [int(other == place) for other in range(len(found.values))])
    chosen = found.values[place]
    pair = replace(found, codes=codes, values=[f"not {value_name(chosen)}", chosen])
    note = EventAgainstRest(columns=(found.name,), label_count=len(found.values), event=value_name(chosen))
    return pair.noting(note)


def _in_order(found: ObservedLabels, ordered: Order) -> ObservedLabels:
    """The labels from lowest to highest: as listed, as their source ranks them, or by value."""
    if ordered is True:
        if found.coding is not None and found.coding.is_ranked:
            return found
        numbers = [number for number in map(label_number, found.values) if number is not None]
        if len(numbers) == len(found.values):
            return found.keeping(np.argsort(numbers).tolist())
        kind = "text" if found.coding is None else "categories that aren't marked as ordered"
        raise DataError(
            f"The labels of {found.name} are {kind}, so their order isn't known: {found.listing()}. "
            f"List them from lowest to highest, as in {option('ordered', ['LOWEST', 'NEXT', 'HIGHEST'])}"
        )
    if isinstance(ordered, str | bool | None) or not hasattr(ordered, "__len__"):
        raise DataError(f"ordered is {ordered!r}. Give the labels as a list, from lowest to highest.")
    given = [value_name(label) for label in ordered]
    matched = found.places(given)
    places = [place for place in matched if place >= 0]
    if sorted(places) != list(range(len(found.values))):
        raise DataError(
            f"The order {', '.join(given)} must name each label of {found.name} once. "
            f"They are {found.listing()}."
        )
    if absent := [text for text, place in zip(given, matched, strict=True) if place < 0]:
        found = found.noting(AbsentLabels(columns=(found.name,), labels=tuple(absent)))
    return found.keeping(places)

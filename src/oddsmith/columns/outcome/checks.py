"""Refuses an outcome that would give the wrong kind of model: measurements, or labels with strays."""

import re
from collections import defaultdict
from collections.abc import Sequence

from oddsmith.base.errors import DataError, LimitError
from oddsmith.base.words import listed, option, spelt
from oddsmith.columns.outcome.labels import MAX_LABELS, Label, ObservedLabels, label_truth
from oddsmith.columns.spellings import VAGUE_WORDS, level_key

# Stops and quotes around a label, and whatever joins two of its words. Signs, as in A+ and <5, have meaning.
_PUNCTUATION = re.compile(
    r"""^[\s"'\u2018\u201c(]+|[\s"'\u2019\u201d).,;:!?]+$|(?<=[^\W\d_])[\s"'\u2019.,;:/_\u2013-]+(?=[^\W\d_])"""
)
# Past this share of the rows, a possible code for no answer is as common as a class.
_MOST_NON_ANSWERS = 0.25
# Not knowing is an answer of its own in a poll, unless it is rarer than this.
_UNDECIDED = re.compile("know|sure|can.?t|opinion")
_MOST_UNDECIDED = 0.05
_RARE = 0.02


def holds_shares(found: ObservedLabels) -> bool:
    """Whether the labels are numbers from 0 to 1, and not just those two."""
    if found.is_categorical or not isinstance(found.values[0], float):
        return False
    if found.weights is None and found.values == [0, 0.5, 1]:  # A loss, a draw and a win.
        return False
    lowest = float(found.values[0])
    highest = float(found.values[-1])
    return lowest >= 0 and highest <= 1 and not set(found.values[:3]) <= {0, 1}


def refuse_measurements(found: ObservedLabels, is_ordered: bool) -> None:
    """Refuse an outcome that looks continuous, or has more labels than the limit."""
    size = len(found.values)
    is_deliberate = is_ordered or found.is_categorical
    are_numbers = not isinstance(found.values[0], str)
    if are_numbers and (size > MAX_LABELS or (not is_deliberate and _measures(found))):
        raise DataError(
            f"{found.name} looks continuous: it has {size:,} different values, from "
            f"{found.values[0]:g} to {found.values[-1]:g}. A logistic model predicts labels: cut it into "
            "classes, or for counts and proportions write cbind(events, others)."
        )
    if size > MAX_LABELS:
        raise LimitError(
            f"{found.name} has {size:,} labels, and the limit is {MAX_LABELS}. "
            "Check that it is the column to predict, or merge its rare labels."
        )


def _measures(found: ObservedLabels) -> bool:
    """Whether numbers are too many, or repeat too seldom, to be classes."""
    size = len(found.values)
    total = sum(found.counts())
    if found.outcome is not None and found.outcome.unit == "%":
        return True
    # Counts or percentages of events in a table of groups, however heavy their weights.
    is_scattered = float(found.values[-1]) - float(found.values[0]) >= size
    if size > 4 and is_scattered and found.rows() < 1.5 * size:
        return True
    if any(isinstance(value, float) and not value.is_integer() for value in found.values):
        return size > 10 or total < 3 * size
    return size > 10 and total < 5 * size


def refuse_strays(found: ObservedLabels, is_ordered: bool) -> None:
    """Of more than two labels, refuses those that may be no answer, or another's misspelling."""
    if found.is_categorical:
        return
    if found.outcome is None or found.outcome.na != ():
        places = _labelled_non_answers(found) or _codes_for_no_answer(found) or _worded_non_answers(found)
        if places:
            raise _non_answer_error(found, places)
    if is_ordered or found.coding is not None or not isinstance(found.values[0], str):
        return
    if alike := _alike_but_for_punctuation(found.values):
        shown = listed(['"' + '" and "'.join(group) + '"' for group in alike], most=3, joiner="and also")
        raise DataError(
            f"{found.name} has stray labels that differ only in punctuation: {shown}. Spell each one way. "
            f"If they are real labels, {_how_to_declare()}."
        )
    if (places := _rare_beside_two(found)) and _are_slips(found, places):
        strays = [found.values[place] for place in places]
        raise DataError(
            f"{found.name} has two main labels and a few stray entries: {found.listing()}. Correct the "
            f"stray ones, or {_how_to_blank(found, strays)}. If they are real labels, {_how_to_declare()}."
        )


def _labelled_non_answers(found: ObservedLabels) -> list[int]:
    """The places of the codes with a value label such as "Refused"."""
    if found.coding is None:
        return []
    from oddsmith.columns.sentinels import is_non_answer

    labels = found.coding.labels
    codes = enumerate(found.stored_codes())
    return [place for place, code in codes if code is not None and is_non_answer(labels.get(code, ""))]


def _codes_for_no_answer(found: ObservedLabels) -> list[int]:
    """The places of numbers that stand apart from the classes. One with a value label is a class."""
    numbers = [code for code in found.stored_codes() if isinstance(code, int | float)]
    if len(numbers) < len(found.values) or max(numbers) - min(numbers) < len(numbers):
        return []
    from oddsmith.columns.sentinels import far_codes

    counts = found.counts()
    far = [code for code in far_codes(numbers, counts) if not 0 < code < 10]
    places = {*map(numbers.index, far), *_past_a_scale(numbers, counts), *_apart_from_pair(found, numbers)}
    named = {} if found.coding is None else found.coding.labels
    return sorted(place for place in places if numbers[place] not in named)


def _past_a_scale(numbers: Sequence[float], counts: Sequence[float]) -> list[int]:
    """Surveys code no answer as 7, 8 and 9, or as negatives, beside answers that count up from 0 or 1."""
    scale = [0] if 0 in numbers else []
    step = 1
    while step in numbers:
        scale.append(step)
        step += 1
    others = [number for number in numbers if number not in scale]
    above = [number for number in others if number > 0]
    below = [number for number in others if number < 0]
    if len(scale) < 2 or not set(others) <= {*range(-9, 0), 7, 8, 9}:
        return []
    is_symmetric = sorted(-number for number in below) == [step for step in scale if step]
    if (above and max(above) - scale[-1] < 3) or (below and (is_symmetric or max(below) == scale[0] - 1)):
        return []
    places = list(map(numbers.index, others))
    rows = sum(counts[place] for place in places)
    if rows > _MOST_NON_ANSWERS * sum(counts):
        return []
    if len(scale) > 2 and not below:
        # A count thins out towards its top, where it may well skip a value or two.
        top = counts[numbers.index(scale[-1])]
        if (top < _RARE * sum(counts) and rows <= 3 * top) or (rows < 3 and 9 not in above):
            return []
    return places


def _apart_from_pair(found: ObservedLabels, numbers: Sequence[float]) -> list[int]:
    """Beside 0 and 1, or 1 and 2, any rare number is a stray, unless the next class is among them."""
    places = _rare_beside_two(found)
    main = {number for place, number in enumerate(numbers) if place not in places}
    if main not in ({0, 1}, {1, 2}) or any(numbers[place] in (0, max(main) + 1) for place in places):
        return []
    return places


def _worded_non_answers(found: ObservedLabels) -> list[int]:
    """Beside yes and no, or any two labels, "Refused" would turn a binary model into a multinomial one."""
    if found.coding is not None or not isinstance(found.values[0], str):
        return []
    from oddsmith.columns.sentinels import is_non_answer

    places = [place for place, value in enumerate(found.values) if is_non_answer(str(value))]
    if len(found.values) - len(places) != 2:
        return []
    are_undecided = all(_UNDECIDED.search(level_key(str(found.values[place]))) for place in places)
    most = _MOST_UNDECIDED if are_undecided else _MOST_NON_ANSWERS
    counts = found.counts()
    return places if sum(counts[place] for place in places) <= most * sum(counts) else []


def _non_answer_error(found: ObservedLabels, places: list[int]) -> DataError:
    strays: list[Label] = [found.values[place] for place in places]
    if found.coding is not None:
        codes = found.stored_codes()
        strays = [code for place in places if (code := codes[place]) is not None]
    keep = f"give {option('na', {found.name: []})}" if found.is_column else _how_to_declare()
    return DataError(
        f"{found.name} has stray labels that may stand for no answer: {found.listing(places)}, beside "
        f"{found.listing([place for place in range(len(found.values)) if place not in places])}. "
        f"If they mean missing, {_how_to_blank(found, strays)}. If they are real labels, {keep}."
    )


def _how_to_blank(found: ObservedLabels, strays: Sequence[Label]) -> str:
    """The advice on how to make these labels missing."""
    if found.outcome is None or not found.is_column:
        return "make them missing, with None or NaN"
    known = [*(found.outcome.na or ()), *strays]
    plain = [int(each) if isinstance(each, float) and each.is_integer() else each for each in known]
    return f"give {option('na', {found.name: list(dict.fromkeys(plain))})}"


def _how_to_declare() -> str:
    """The advice on how to vouch for every label."""
    return spelt(
        "make the column categorical (an Enum in Polars), or list every label in order with ordered=",
        "list every label from lowest to highest with --ordered",
    )


def _alike_but_for_punctuation(values: Sequence[Label]) -> list[list[str]]:
    """The groups of labels, such as >50K and >50K., that differ only in punctuation."""
    groups = defaultdict(list)
    for value in map(str, values):
        # Levels that differ only in case have been merged, unless the case is the information.
        groups[_PUNCTUATION.sub("", level_key(value))].append(value)
    return [group for key, group in groups.items() if key and len(set(map(level_key, group))) > 1]


def _rare_beside_two(found: ObservedLabels) -> list[int]:
    """The places of all but the two commonest labels, if they have only a few rows between them."""
    counts = found.counts()
    _, second, *rest = sorted(range(len(counts)), key=lambda place: -counts[place])
    most = max(_RARE * sum(counts), min(2, counts[second] / 4))
    return sorted(rest) if sum(counts[place] for place in rest) <= most else []


def _are_slips(found: ObservedLabels, places: list[int]) -> bool:
    """Whether rare words are anything but yes and no beside those, or are vague, or are misspellings."""
    from difflib import get_close_matches

    main = [value for place, value in enumerate(found.values) if place not in places]
    if {label_truth(value) for value in main} == {False, True}:
        return True
    keys = [level_key(str(value)) for value in main]

    def is_slip(key: str) -> bool:
        # class_c resembles class_a no more than class_b does, so it is no misspelling.
        shares_stem = key[:2] == keys[0][:2] == keys[1][:2]
        is_close = bool(get_close_matches(key, keys, cutoff=0.65)) and not shares_stem
        return is_close or key in VAGUE_WORDS or not any(map(str.isalnum, key))

    return all(is_slip(level_key(str(found.values[place]))) for place in places)

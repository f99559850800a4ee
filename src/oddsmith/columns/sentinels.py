"""Codes such as 999 and -99, and labels such as "Refused", which may stand for no answer."""

import re
from collections.abc import Mapping, Sequence
from datetime import date, timedelta

import numpy as np
from msgspec import Struct

from oddsmith.base.arrays import Floats
from oddsmith.base.errors import DataError
from oddsmith.base.words import listed, option
from oddsmith.columns.metadata import Metadata
from oddsmith.columns.missing import EPOCH
from oddsmith.columns.options import Code, Codes
from oddsmith.columns.spellings import MISSING_WORDS, level_key

_NON_ANSWER = re.compile(
    r"(?:-?\d+\W+)?\W*(?:refus(?:ed|al)|declined?(?: to \w+)?|(?:do ?n.?t|do not|did ?n.?t) know"
    r"|dk|iap|inap(?:plicable)?|unknown|missing|skipped|not sure|can.?t (?:say|choose|remember)|withheld"
    r"|unsure|niu|(?:valid|legitimate) skip|(?:would )?rather not \w+"
    r"|no (?:answer|response|reply|data|information|opinion)|non.?response|prefers? not to \w+|does not apply"
    r"|not (?:applicable|answered|ascertained|asked|available|known|recorded|reported|stated|in universe))"
    r"(?: to \w+| value| data)?(?:\s*(?:[/,;(]|or ).*)?\W*"
)


def _usual_codes() -> frozenset[float]:
    """Runs of nines with the few codes below each, 77 and 88 and their like, and the small negatives."""
    codes: list[float] = [7, 8, 9, 99.9, 999.9, 9999.9, 99.99, 999.99, 9999.99, 999.25]
    for digits in range(2, 13):
        codes += [10**digits - below for below in (1, 2, 3, 4)]
        codes += [int(digit * digits) for digit in "78"]
    return frozenset([*codes, *(-code for code in codes), *range(-6, 0)])


def _rarer_codes() -> frozenset[float]:
    """Other runs of one digit, 990 to 995, round thousands, and the limits of the integer types."""
    codes: list[float] = [2**15, 2**15 - 1, 2**16 - 1, 2**31, 2**31 - 1, 2**32 - 1]
    for digits in range(3, 10):
        codes += [10**digits - below for below in (0, *range(5, 11))]
        codes += [int(digit * digits) for digit in "123456"]
    return frozenset([*codes, *(-code for code in codes)])


# These are often real values, so it takes a wider gap to suspect them.
_RARER_CODES = _rarer_codes()
_CODES = _usual_codes() | _RARER_CODES
_DAYS = frozenset(
    float((day - EPOCH).days)
    for day in (date(1, 1, 1), date(1753, 1, 1), date(1899, 12, 30), date(1900, 1, 1), date(9999, 12, 31))
)
_SHORT_SCALE = 7
_WIDE_GAP = 4
_HEAD = 4096


class EndCodes(Struct, frozen=True):
    """The `counts` of the usual codes at the two ends of a column, and the range of the other values.

    `steps` are those other values, if they are all small whole numbers. `total` counts every value.
    """

    counts: Mapping[float, float]
    low: float
    high: float
    steps: frozenset[float] | None
    total: float

    @classmethod
    def of(cls, values: Floats, weights: Floats | None, low: float, high: float, time: bool) -> "EndCodes":
        """Summarise a column that runs from `low` to `high`. It is quick unless one is a usual code."""
        usual = _DAYS if time else _CODES
        if (low in usual or high in usual) and _runs_unbroken(values[:_HEAD], low, high, usual):
            usual = frozenset()
        counts = {}
        while low in usual or high in usual:
            code = high if high in usual else low
            is_code = values == code
            counts[code] = float(np.count_nonzero(is_code) if weights is None else weights[is_code].sum())
            others = (values > low) if code == low else (values < high)
            others &= (values >= low) & (values <= high)
            low = float(values.min(where=others, initial=np.inf))
            high = float(values.max(where=others, initial=-np.inf))
        steps: frozenset[float] | None = None
        if low > high:
            steps = frozenset()
        elif 0 <= low <= high < _SHORT_SCALE and low.is_integer() and high.is_integer():
            inner = [step for step in range(int(low) + 1, int(high)) if _occurs(step, values)]
            steps = frozenset([low, *inner, high])
        return cls(counts, low, high, steps, float(len(values) if weights is None else weights.sum()))

    def merged(self, other: "EndCodes") -> "EndCodes":
        """The summary of both partitions' rows."""
        codes = {*self.counts, *other.counts}
        counts = {code: self.counts.get(code, 0) + other.counts.get(code, 0) for code in codes}
        steps = None if self.steps is None or other.steps is None else self.steps | other.steps
        low = min(self.low, other.low)
        high = max(self.high, other.high)
        return EndCodes(counts, low, high, steps, self.total + other.total)

    def far_codes(self) -> list[float]:
        """The repeated codes that lie beyond a wide gap, working outwards from the other values."""
        if not self.counts or self.low > self.high:
            return []
        low = self.low
        high = self.high
        above = sorted(code for code in self.counts if code > high)
        below = sorted((code for code in self.counts if code < low), reverse=True)
        # The nearer codes are often real values, which widen the range that the farther ones are judged by.
        far = []
        for code in sorted([*above, *below], key=lambda code: max(code - self.high, self.low - code)):
            if self._is_far(code, low, high):
                far.append(code)
            else:
                low = min(low, code)
                high = max(high, code)
        return sorted(code for code in far if self.counts[code] >= 2 and self._is_far(code, low, high))

    def _is_far(self, code: float, low: float, high: float) -> bool:
        """Whether a code lies too far from the values from `low` to `high` to be one of them."""
        gap = max(code - high, low - code)
        span = high - low
        if not span:  # Two values give the same fit however they are coded.
            return False
        if code < 0 <= low and gap >= 5:
            return True
        if code in _RARER_CODES:
            return gap > _WIDE_GAP * span and self._is_a_minority(code)
        if code in (-9, -8, -7):
            return gap > span / 2 and self._is_a_minority(code)
        if abs(code) < 10:
            return low >= 0 and self._is_off_the_scale(code, gap)
        if 0 < code < 1.4 * high:  # The years 92, 95 and 99 are data.
            return False
        return gap > span or (gap > span / 2 and self.counts[code] >= 5)

    def _is_a_minority(self, code: float) -> bool:
        """Whether a value is no accident, and yet too rare to be one of an experiment's few doses."""
        return 5 <= self.counts[code] < self.total / 10

    def _is_off_the_scale(self, code: float, gap: float) -> bool:
        """A 9 after an unbroken scale such as 1 to 5. Doses of 0, 1 and 8 in equal groups are data."""
        is_unbroken = self.steps is not None and len(self.steps) == self.high - self.low + 1
        least_gap = 3 if 9 in self.counts else 4
        fewest = min(max(5, self.total / 100), 20)  # Fewer may be the thin tail of a count.
        return is_unbroken and gap >= least_gap and fewest <= self.counts[code] < self.total / 4


def _runs_unbroken(head: Floats, low: float, high: float, usual: frozenset[float]) -> bool:
    """Whether ordinary values lead up to both ends, as in 0 to 99. That spares a pass for each code."""
    distinct = np.unique(np.append(head, (low, high)))
    # A negative code is suspect after a short gap, however wide the range.
    widest = np.where(distinct[:-1] < 0, 3, max(3, (high - low) / 20))
    return bool((np.diff(distinct) < widest).all()) and not usual.issuperset(distinct.tolist())


def _occurs(value: float, values: Floats) -> bool:
    return bool((values[:_HEAD] == value).any() or (values == value).any())


def far_codes(values: Sequence[float] | Floats, counts: Sequence[float] | Floats) -> list[float]:
    """Those of a column's distinct values that may be codes for no answer."""
    numbers = np.asarray(values, dtype=float)
    if not len(numbers):
        return []
    ends = EndCodes.of(numbers, np.asarray(counts), float(numbers.min()), float(numbers.max()), time=False)
    return ends.far_codes()


def is_non_answer(label: str) -> bool:
    """Whether a label, such as "Refused" or "Don't know", means that there is no answer."""
    key = level_key(label)
    return len(key) < 80 and (key in MISSING_WORDS - {""} or _NON_ANSWER.fullmatch(key) is not None)


def labelled_non_answers(codes: Sequence[Code], labels: Mapping[Code, str]) -> Codes:
    """Those of a numeric column's codes that are labelled as no answer.

    In any language, that includes a usual code such as 98 that has words for its label and lies apart from
    the values without one. A label with a number in it, such as "99 or older", is a limit.
    """
    plain = [float(code) for code in codes if code not in labels]
    lowest = min(plain, default=-np.inf)
    highest = max(plain, default=np.inf)

    def is_apart(code: float) -> bool:
        is_usual = code in _CODES and code not in _RARER_CODES
        return is_usual and (code > max(highest + 1, 10) or (code < min(lowest - 2, 0) and lowest >= 0))

    return tuple(
        code
        for code in codes
        if code in labels
        and (is_non_answer(labels[code]) or (is_apart(float(code)) and not re.search(r"\d", labels[code])))
    )


def ambiguous_codes(
    name: str, codes: Sequence[Code], labels: Mapping[Code, str] | None = None, beside: str = ""
) -> DataError:
    """The error that asks whether these codes mean missing. `beside` says where the other values lie."""
    plain = [int(code) if isinstance(code, float) and code.is_integer() else code for code in codes]
    shown = [f'{code} ("{labels[code]:.40}")' if labels and code in labels else str(code) for code in plain]
    means = "it means" if len(plain) == 1 else "they mean"
    are = "it is a real value" if len(plain) == 1 else "they are real values"
    return DataError(
        f"{name} holds {listed(shown)}{beside}, which may stand for no answer. If {means} missing, give "
        f"{option('na', {name: plain})}. If {are}, give {option('na', {name: []})}."
    )


def refuse_codes(metadata: Metadata, name: str, ends: EndCodes, time: bool) -> None:
    """Stop at a column of numbers with codes that may mean no answer, unless `na` says that they are real."""
    if metadata.options.na_of(name) == ():
        return
    if labelled := metadata.non_answers.get(name):
        raise ambiguous_codes(name, labelled, metadata.codings[name].labels)
    if not (codes := ends.far_codes()):
        return
    if time:
        days = [str(EPOCH + timedelta(code)) for code in codes]
        raise ambiguous_codes(name, days, beside=" again and again, far from its other dates")
    others = [ends.low, ends.high, *(code for code in ends.counts if code not in codes)]
    beside = f" again and again, far from its other values ({min(others):g} to {max(others):g})"
    raise ambiguous_codes(name, codes, beside=beside)

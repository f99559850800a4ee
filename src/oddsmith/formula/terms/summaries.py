"""What an encoding must know of a variable's training rows. Pieces' summaries merge into the whole's."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from oddsmith.base.arrays import Floats, Integers, Numbers, highest, lowest
from oddsmith.base.errors import DataError
from oddsmith.columns.levels import Levels, text_levels, value_name
from oddsmith.columns.sentinels import EndCodes
from oddsmith.columns.table import member_prefix
from oddsmith.formula.terms import number as new
from oddsmith.formula.terms.group import Group, GroupRequest
from oddsmith.formula.terms.interface import Distribution
from oddsmith.formula.terms.number import Number, NumberRequest
from oddsmith.sampling.splits import Selection

# Sums of squares of numbers beyond this, or of spans below its reciprocal, leave float64's range.
_LARGEST = 1e140


class NumberSummary(NamedTuple):
    """`total` is the weighted sum. A curve also needs the distinct values, with their weights."""

    request: NumberRequest
    flagged: bool
    low: float = np.inf
    high: float = -np.inf
    total: float = 0.0
    weight: float = 0.0
    distinct: tuple[Floats, Floats] | None = None
    whole: bool = True
    ends: EndCodes | None = None

    def merged(self, other: "NumberSummary") -> "NumberSummary":
        distinct = self.distinct or other.distinct
        if self.distinct and other.distinct:
            distinct = weigh_distinct(*map(np.concatenate, zip(self.distinct, other.distinct, strict=True)))
        low, high = min(self.low, other.low), max(self.high, other.high)
        sums = self.total + other.total, self.weight + other.weight
        flagged = self.flagged or other.flagged
        whole = self.whole and other.whole
        ends = self.ends.merged(other.ends) if self.ends and other.ends else self.ends or other.ends
        return NumberSummary(self.request, flagged, low, high, *sums, distinct, whole, ends).bounded()

    def bounded(self) -> "NumberSummary":
        if self.distinct is None or self.request.curve is None:
            return self
        few = self.request.curve.condense(Distribution(*self.distinct))
        return self._replace(distinct=(few.values, few.weights))

    def freeze(self, keep_missing: bool) -> Number:
        request, low, high = self.request, self.low, self.high
        if not self.weight:
            raise DataError(f"{request.name} is missing in every training row. Leave it out of the formula.")
        _check_size(request.name, max(high, -low), high - low)
        curve = None
        if request.curve is not None and self.distinct is not None:
            curve = new.NumberSummary(
                request, False, distribution=Distribution(*self.distinct)
            )._learn_curve()
        mean = min(max(self.total / self.weight, low), high)
        return Number(
            request.name, request.expression, low, high, mean, curve, keep_missing, self.flagged, self.whole
        )


def weigh_distinct(values: Floats, weights: Floats | None) -> tuple[Floats, Floats]:
    distinct, places = np.unique(values, return_inverse=True)
    return distinct, np.bincount(places, weights).astype(float)


@dataclass(frozen=True)
class GroupSummary:
    request: GroupRequest
    low: Floats
    high: Floats

    def merged(self, other: "GroupSummary") -> "GroupSummary":
        return GroupSummary(self.request, np.minimum(self.low, other.low), np.maximum(self.high, other.high))

    def freeze(self, keep_missing: bool) -> Group:
        request, low, high = self.request, self.low, self.high
        spans = high - low
        if max(highest(high), -lowest(low)) > _LARGEST or lowest(spans) < 1 / _LARGEST:
            sizes, prefix = np.maximum(high, -low), member_prefix(request.name, request.bare)
            for member in np.flatnonzero((sizes > _LARGEST) | ((spans > 0) & (spans < 1 / _LARGEST))):
                _check_size(f"{prefix}{member + 1}", sizes[member], spans[member])
        return Group(request.name, request.shape, tuple(low.tolist()), tuple(high.tolist()), request.bare)


@dataclass(frozen=True)
class FactorSummary:
    """For each value as it is spelt, and last for none: its `rows` in the table, and as (2, labels, values)
    its rows and weight in `training`. Which spellings are one level can be judged only from them all."""

    values: list[Any]
    rows: Numbers
    training: Floats

    @classmethod
    def of(cls, spelt: Levels, training: Selection, labels: Integers, label_count: int) -> "FactorSummary":
        values, size = list(spelt.names), len(spelt.names) + 1
        codes = np.where(spelt.codes < 0, size - 1, spelt.codes)
        cells = labels.astype(np.intp) * size + (codes if training.rows is None else codes[training.rows])
        sums = [np.bincount(cells, weights, label_count * size) for weights in (None, training.weights)]
        rows = np.bincount(codes, minlength=size)
        return cls(values, rows, np.array(sums, dtype=float).reshape(2, label_count, size))

    def merged(self, other: "FactorSummary") -> "FactorSummary":
        places = {value: place for place, value in enumerate(dict.fromkeys(self.values + other.values))}
        rows, training = np.zeros(len(places) + 1), np.zeros((*self.training.shape[:2], len(places) + 1))
        for each in (self, other):
            own = [*map(places.__getitem__, each.values), len(places)]
            rows[own] += each.rows
            training[..., own] += each.training
        return FactorSummary(list(places), rows, training)

    def levels(self, declared: list[str] | None) -> Levels:
        """The levels of the whole table. Their `codes` go with `values`."""
        rank = {value: place for place, value in enumerate(declared or ())}
        order = sorted(
            range(len(self.values)),
            key=lambda place: (rank.get(self.values[place], len(rank)), self.values[place]),
        )
        places, ordered = np.argsort(order), [self.values[place] for place in order]
        if all(isinstance(value, str) for value in ordered):
            return text_levels(places, ordered, declared is not None, self.rows[:-1])
        return Levels(places, tuple(map(value_name, ordered)), (), False)


def _check_size(name: str, largest: float, span: float) -> None:
    if largest > _LARGEST or 0 < span < 1 / _LARGEST:
        raise DataError(
            f"{name} has values of size {largest:.3g}, whose squares can't be held in floating point. "
            "Change its units, or blank the values if they stand for missing."
        )

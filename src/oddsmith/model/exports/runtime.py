"""Helpers for exported Python. Each export copies the ones that it calls, with the imports here."""

import bisect
import contextlib
import datetime
import math
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

BLANKS: list[str] = []


class _UnscoredError(Exception):
    """A row that can't be scored, and why."""


def _value(row: Mapping[str, Any], name: str) -> Any:
    if name not in row:
        raise _UnscoredError(f"the row has no {name}")
    return row[name]


def _folded(text: str) -> str:
    return unicodedata.normalize("NFC", re.sub("[\xa0\u202f]", " ", text.strip().lower()))


def _absent(name: str, value: Any, optional: bool, complaint: str) -> float:
    """NaN for a value that is missing and may be. Anything else that can't be read spoils the row."""
    if _folded(str(value)) not in BLANKS:
        raise _UnscoredError(f'{name} is "{value!s:.40}", {complaint}')
    if not optional:
        raise _UnscoredError(f"{name} is missing")
    return math.nan


def _parsed(value: Any) -> float:
    if isinstance(value, str) and ("_" in value or not value.strip().isascii()):
        return math.nan
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError):
        return math.nan


def _number(row: Mapping[str, Any], name: str, optional: bool = False) -> float:
    value = _value(row, name)
    number = _parsed(value)
    return _absent(name, value, optional, "which is not a number") if math.isnan(number) else number


def _flag(row: Mapping[str, Any], name: str, optional: bool = False) -> float:
    """A number that may also be written as true or false."""
    text = str(_value(row, name)).strip().lower()
    return float(text == "true") if text in ("true", "false") else _number(row, name, optional)


def _date(row: Mapping[str, Any], name: str, optional: bool = False) -> float:
    """Days since 1970. A moment without a time zone is in UTC."""
    value = _value(row, name)
    text = re.sub("Z$", "+00:00", str(value).strip())
    with contextlib.suppress(ValueError, OverflowError):
        moment = datetime.datetime.fromisoformat(text)
        elapsed = moment.replace(tzinfo=None) - datetime.datetime(1970, 1, 1)
        return (elapsed - (moment.utcoffset() or datetime.timedelta())) / datetime.timedelta(days=1)
    return _absent(name, value, optional, "which is not an ISO 8601 date")


def _level(row: Mapping[str, Any], name: str, readings: Sequence[Mapping[Any, int]]) -> float:
    """The place of the row's level: by its text, by that in lower case, or by the number that it spells."""
    value = _value(row, name)
    text = "" if value is None else str(value).strip()
    keys = text, _folded(text), _parsed(text)
    for step, places in enumerate(readings):
        if keys[step] in places:
            return places[keys[step]]
    return _absent(name, value, False, "a level not seen in training")


def _flattened(value: Any) -> list[Any]:
    if isinstance(value, str) or not isinstance(value, Iterable):
        return [value]
    return [number for part in value for number in _flattened(part)]


def _group(row: Mapping[str, Any], name: str, prefix: str, width: int) -> list[float]:
    names = [f"{prefix}{place + 1}" for place in range(width)]
    if row.get(name) is not None:
        values = _flattened(row[name])
        if len(values) != width:
            raise _UnscoredError(f"{name} has {len(values)} numbers, not {width}")
        row = {member: values[place] for place, member in enumerate(names)}
    return [_number(row, member) for member in names]


def _dot(values: Sequence[float], slopes: Sequence[float], centres: Sequence[float] = ()) -> float:
    return sum(
        slopes[place] * (value - centres[place] if centres else value) for place, value in enumerate(values)
    )


def _pick(table: Sequence[Any], place: float) -> Any:
    return table[int(place)]


def _search(knots: Sequence[float], value: float) -> int:
    return bisect.bisect_right(knots, value)


def _divide(top: float, bottom: float) -> float:
    return top / bottom if bottom else top * math.copysign(math.inf, bottom)


def _power(base: float, exponent: float) -> float:
    try:
        return math.pow(base, exponent)
    except (ValueError, OverflowError):
        if base < 0 and exponent % 1:
            return math.nan
        return -math.inf if base < 0 and exponent % 2 else math.inf


def _exp(value: float) -> float:
    try:
        return math.exp(value)
    except OverflowError:
        return math.inf


def _within(function: Any, value: float, edge: float = 0, at_edge: float = -math.inf) -> float:
    """A function that is defined only above an edge, where Python would raise an error."""
    return float(function(value)) if value > edge else at_edge if value == edge else math.nan


def _require(holds: bool, row: Mapping[str, Any], names: Sequence[str], complaint: str) -> float:
    if holds:
        return 0.0
    values = [f'{name} is "{row[name]!s:.40}"' if name in row else name for name in names]
    raise _UnscoredError(f"{' and '.join(values)}, {complaint}")


def _finite(value: float) -> float:
    if not math.isfinite(value):
        raise _UnscoredError("the formula has no finite answer for these values")
    return value

"""Helpers for exported Python. Each export copies the ones that it calls, with the imports here."""

import bisect
import contextlib
import datetime
import math
import numbers
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

BLANKS: list[str] = []
GROUPED = ""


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
    """A duration is a number of days."""
    if type(value) is float:
        return value
    if getattr(getattr(value, "dtype", None), "kind", "") == "m":  # NumPy's would count its own units.
        value = value.astype("timedelta64[us]").item()
    if isinstance(value, datetime.timedelta):
        return value / datetime.timedelta(days=1)
    if isinstance(value, str) and ("_" in value or not value.strip().isascii()):
        return math.nan
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError):
        return math.nan


def _without(row: Mapping[str, Any], name: str, blanks: Sequence[str]) -> Mapping[str, Any]:
    return {name: None} if _folded(str(_value(row, name))) in blanks else row


def _plain_number(row: Mapping[str, Any], name: str, layout: Mapping[str, Any]) -> Mapping[str, Any]:
    """Reads text such as 15% or $1,200 as it was written in training."""
    value = _value(row, name)
    unit = None
    number = _parsed(value)
    if isinstance(value, str) and re.search("[0-9]", value):
        before, after = (
            "|".join(map(re.escape, layout[side])) or "(?!)" for side in ("prefixes", "suffixes")
        )
        text = re.sub(r"^\((.*)\)$", r"-\1", _folded(value))
        text, unit = re.subn(rf"^(-?)(?:{before})\s*|\s*(?:{after})$", r"\1", text, count=1)
        digits = text.lstrip("+-")
        sign = text.removesuffix(digits)
        mark = digits.lstrip("0123456789")[:1]
        role = "thousands" if re.match(GROUPED, digits) else "decimal"
        if re.fullmatch("[1-9][0-9]{0,2}[.,][0-9]{3}", digits):
            role = layout["comma" if mark == "," else "point"]
        digits = (digits.replace(mark, "") if role == "thousands" else digits).replace(",", ".")
        number = _parsed(sign + digits + (layout["exponent"] if unit else ""))
        if role is None or math.isnan(number):
            raise _UnscoredError(f'{name} is "{value:.40}", which is not a number as training wrote them')
    if not unit and 0 < number < layout["least_plain"]:
        raise _UnscoredError(f'{name} is "{value}", which may be a fraction or a percent: give its % sign')
    return row if math.isnan(number) else {name: number}


def _number(row: Mapping[str, Any], name: str, optional: bool = False) -> float:
    value = _value(row, name)
    number = _parsed(value)
    return _absent(name, value, optional, "which is not a number") if math.isnan(number) else number


def _flag(row: Mapping[str, Any], name: str, optional: bool = False) -> float:
    """A number that may also be written as true or false."""
    text = str(_value(row, name)).strip().lower()
    return float(text == "true") if text in ("true", "false") else _number(row, name, optional)


def _iso_date(row: Mapping[str, Any], name: str, layout: Mapping[str, Any]) -> Mapping[str, Any]:
    """Rewrites text such as 5/3/24 9:30 in ISO 8601. A date that has two readings is left as it is."""
    pattern = "([0-9]{1,2})([-/.])([0-9]{1,2})[-/.]([0-9]{4}|[0-9]{2})([T ].*)?"
    if not (parts := re.fullmatch(pattern, str(_value(row, name)).strip())):
        return row
    day, month, year = map(int, parts.group(1, 3, 4))
    if month > 12 or (day <= 12 and layout["order"] == "month"):
        day, month = month, day
    elif day <= 12 and day != month and parts[2] != "." and layout["order"] is None:
        return row
    if len(parts[4]) == 2:
        if layout["last_year"] is None:
            return row
        year = layout["last_year"] - (layout["last_year"] - year) % 100
    clock = re.sub("^ (?=.:)", " 0", parts[5] or "")
    return {name: f"{year:04}-{month:02}-{day:02}{clock}"}


def _date(row: Mapping[str, Any], name: str, optional: bool = False) -> float:
    """Days since 1970. A moment without a time zone is in UTC."""
    value = _value(row, name)
    if isinstance(value, datetime.datetime) and value == value and value.utcoffset():
        value = value.astimezone(datetime.timezone(datetime.timedelta()))
    pattern = r"(\d{4}-\d\d-\d\d)(?:[T ](\d\d:\d\d)(?::([0-5]\d(?:\.\d+)?))? ?(?:Z|([+-])(\d\d):?(\d\d)?)?)?"
    if parts := re.fullmatch(pattern, str(value).strip(), re.ASCII):
        day, clock, seconds, sign, hours, minutes = parts.groups("")
        east = int(sign + "1") * datetime.timedelta(hours=int(hours or 0), minutes=int(minutes or 0))
        with contextlib.suppress(ValueError):
            elapsed = datetime.datetime.fromisoformat(f"{day} {clock or '00:00'}") - datetime.datetime(
                1970, 1, 1
            )
            return _parsed(elapsed + datetime.timedelta(seconds=float(seconds or 0)) - east)
    return _absent(name, value, optional, "which is not an ISO 8601 date")


def _level(row: Mapping[str, Any], name: str, readings: Sequence[Mapping[Any, int]]) -> float:
    """The place of the row's level. Text goes as it is, in lower case, or by the number that it spells."""
    value = _value(row, name)
    exact, folded, spelt, by_number = readings
    is_number = not isinstance(value, (str, bool)) and isinstance(value, (numbers.Number, datetime.timedelta))
    if is_number and abs(_parsed(value)) < 2**53:
        place = by_number.get(_parsed(value))
    else:
        text = "" if value is None else str(value).strip()
        place = exact.get(text, folded.get(_folded(text)))
        place = spelt.get(_parsed(text)) if place is None else place
    if place is not None:
        return place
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


def _refuse(row: Mapping[str, Any], names: Sequence[str], complaint: str) -> float:
    values = [f'{name} is "{row[name]!s:.40}"' if name in row else name for name in names]
    raise _UnscoredError(f"{' and '.join(values)}, {complaint}")


def _finite(value: float) -> float:
    if not math.isfinite(value):
        raise _UnscoredError("the formula has no finite answer for these values")
    return value

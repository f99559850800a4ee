"""Helpers for exported Python. Each export copies the ones that it calls, with the imports here."""

import bisect
import datetime
import math
import numbers
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

BLANKS: list[str] = []
NUMBER_PARTS = TWO_READINGS = ""
GRAMMARS: dict[str, str] = {}
DATE_PATTERNS: list[str] = []
MONTHS: list[str] = []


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


def _digits(digits: str, layout: Mapping[str, Any]) -> str:
    """As a program would write them, or "" if they have no reading or two."""
    if re.fullmatch(TWO_READINGS, digits):
        role = layout["comma" if "," in digits else "point"]
        return re.sub("[.,]", "." if role == "decimal" else "", digits) if role else ""
    for mark, grammar in GRAMMARS.items():
        if re.match(grammar, digits):
            return re.sub(f"[^-+0-9e{mark}]", "", digits).replace(mark, ".")
    return ""


def _amount(text: str, layout: Mapping[str, Any]) -> tuple[float, Any]:
    """The number in text such as 15% or ($1,200), or NaN; and its unit."""
    text = unicodedata.normalize("NFKC", text.strip().lower())
    parts = re.match(NUMBER_PARTS, text.translate(str.maketrans("\u2212\u2013\u2019\u03bc", "--'\xb5")))
    if not parts:
        return math.nan, None
    unit = parts["before"] or parts["after"]
    marks = "".join(filter(None, parts.group("open", "sign", "inner", "shut", "end")))
    sign = {"": 1, "+": 1, "-": -1, "()": -1}.get(marks, math.nan)
    exponent = layout["percent"] if unit == "%" else ""
    if exponent is None or (unit and layout["units"] and unit not in layout["units"]):
        return math.nan, unit
    return sign * _parsed(_digits(parts["digits"], layout) + exponent), unit


def _plain_number(row: Mapping[str, Any], name: str, layout: Mapping[str, Any]) -> Mapping[str, Any]:
    """A row in which text such as 15% or $1,200 has become its number."""
    value = _value(row, name)
    unit = None
    number = _parsed(value)
    if isinstance(value, str) and re.search(r"\d", value):
        number, unit = _amount(value, layout)
        if math.isnan(number):
            raise _UnscoredError(f'{name} is "{value:.40}", which is not a number as training wrote them')
    if unit != "%" and 0 < number < layout["least_plain"]:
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


def _day(parts: Mapping[str, str], layout: Mapping[str, Any]) -> datetime.date:
    """Raises a ValueError for a day that doesn't exist, or that has two readings."""
    year = int(parts["year"])
    day = int(parts.get("day", 1))
    month = int(parts["month"]) if parts["month"].isdigit() else MONTHS.index(parts["month"][:3]) + 1
    if len(parts["year"]) == 2:
        if layout["last_year"] is None:
            raise ValueError
        year = layout["last_year"] - (layout["last_year"] - year) % 100
    if "between" in parts and day != month:
        if month > 12 or (day <= 12 and layout["order"] == "month"):
            day, month = month, day
        elif day <= 12 and layout["order"] is None and parts["between"][0] != ".":
            raise ValueError
    return datetime.date(year, month, day)


def _microseconds(parts: Mapping[str, str]) -> int:
    """Since midnight in UTC. Raises a ValueError for a time that doesn't exist."""
    hour, minute, second, east, east_minutes = (
        float(parts[field] or 0) for field in ("hour", "minute", "second", "east", "east_minutes")
    )
    if hour > (12 if parts["half"] else 24) or minute > 59 or second >= 61:
        raise ValueError
    if parts["half"]:
        hour = hour % 12 + 12 * (parts["half"] == "pm")
    minutes = 60 * (hour - east) + minute - math.copysign(east_minutes, east)
    return int(minutes * 60e6 + math.floor(second * 1e6 + 1e-4))


def _date(row: Mapping[str, Any], name: str, layout: Mapping[str, Any], optional: bool = False) -> float:
    """Days since 1970. A moment without a time zone is in UTC."""
    value = _value(row, name)
    if isinstance(value, datetime.datetime) and value == value and value.utcoffset():
        value = value.astimezone(datetime.timezone(datetime.timedelta()))
    text = str(value).removesuffix(".0") if isinstance(value, float) else str(value)
    text = unicodedata.normalize("NFKC", text.strip().lower())
    for pattern in DATE_PATTERNS:
        if found := re.match(pattern, text):
            parts = found.groupdict("")
            try:
                days = (_day(parts, layout) - datetime.date(1970, 1, 1)).days
                return (days * 864e8 + _microseconds(parts)) / 864e8
            except ValueError:
                break
    return _absent(name, value, optional, "which is not a date with one reading")


def _place(value: Any, readings: Sequence[Mapping[Any, int]]) -> Any:
    """A value's level, or None. Text goes as it is, in lower case, or by the number that it spells."""
    exact, folded, spelt, by_number = readings
    is_number = not isinstance(value, (str, bool)) and isinstance(value, (numbers.Number, datetime.timedelta))
    if is_number and abs(_parsed(value)) < 2**53:
        return by_number.get(_parsed(value))
    text = "" if value is None else str(value).strip()
    place = exact.get(text, folded.get(_folded(text)))
    return spelt.get(_parsed(text)) if place is None else place


def _level(row: Mapping[str, Any], name: str, readings: Sequence[Mapping[Any, int]]) -> float:
    value = _value(row, name)
    place = _place(value, readings)
    return _absent(name, value, False, "a level not seen in training") if place is None else place


def _known_or_new(row: Mapping[str, Any], name: str, readings: Sequence[Mapping[Any, int]], new: int) -> int:
    """The place of the row's group, which is `new` if training didn't see it or the row has none."""
    place = _place(row.get(name), readings)
    return new if place is None else place


def _known_or_average(
    row: Mapping[str, Any], name: str, readings: Sequence[Mapping[Any, int]], new: int, blanks: Sequence[str]
) -> int:
    """The place of the row's level, which is `new` if training didn't see it."""
    value = _value(row, name)
    place = _place(value, readings)
    if place is None and _folded(str(value)) in blanks:
        raise _UnscoredError(f"{name} is missing")
    return new if place is None else place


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
    return math.nan if math.isnan(place) else table[int(place)]


def _search(knots: Sequence[float], value: float) -> int:
    return bisect.bisect_right(knots, value)


def _find(places: Mapping[Any, int], key: float) -> int:
    return places.get(key, len(places))


def _interpolate(knots: Sequence[float], values: Sequence[float], value: float) -> float:
    """Straight lines between the knots, and level beyond them."""
    if math.isnan(value):
        return math.nan
    after = bisect.bisect_right(knots, value)
    if after in (0, len(knots)):
        return values[max(after - 1, 0)]
    share = (value - knots[after - 1]) / (knots[after] - knots[after - 1])
    return values[after - 1] + share * (values[after] - values[after - 1])


def _steps(edges: Sequence[float], values: Sequence[float], value: float, right: bool = False) -> float:
    """The value of a number's bin, which includes its left edge or else its right."""
    search = bisect.bisect_left if right else bisect.bisect_right
    return math.nan if math.isnan(value) else values[search(edges, value)]


def _grid(table: Sequence[float], width: int, row: float, column: float) -> float:
    """Bilinear interpolation, in a table that is listed row by row."""
    if math.isnan(row + column):
        return math.nan
    sides = []
    for start in (width * math.floor(row), width * math.ceil(row)):
        left = table[start + math.floor(column)]
        sides.append(left + column % 1 * (table[start + math.ceil(column)] - left))
    return sides[0] + row % 1 * (sides[1] - sides[0])


def _ranking(names: Sequence[str], pushes: Sequence[float], count: int) -> list[Any]:
    """The names of the largest positive pushes, and then None."""
    order = sorted(range(len(names)), key=lambda place: -pushes[place])
    return [names[place] for place in order if pushes[place] > 0] + [None] * count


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
    if value > edge:
        return float(function(value))
    return at_edge if value == edge else math.nan


def _refuse(row: Mapping[str, Any], names: Sequence[str], complaint: str) -> float:
    values = [f'{name} is "{row[name]!s:.40}"' if name in row else name for name in names]
    raise _UnscoredError(f"{' and '.join(values)}, {complaint}")


def _finite(value: float) -> float:
    if not math.isfinite(value):
        raise _UnscoredError("the formula has no finite answer for these values")
    return value

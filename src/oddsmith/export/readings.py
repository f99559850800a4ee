"""How each column is read, as plain data that every target can follow.

Spellings are put to the readers that `predict` uses, so the two can't disagree. SQL may leave a rare
spelling unread that `predict` can read, but never reads it as another value.
"""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from oddsmith.columns.levels import MISSING, value_name
from oddsmith.columns.metadata import ColumnFormat
from oddsmith.columns.missing import Blanks
from oddsmith.columns.numbers import NumberFormat, Role, read_numbers
from oddsmith.columns.spellings import ABSENT_WORDS, TRUTH, level_key, number_in
from oddsmith.formula.encoding import Encoding
from oddsmith.formula.expressions import Column
from oddsmith.formula.new_rows.kinds import date_format, number_format
from oddsmith.formula.new_rows.levels import amount_places, factor_places, reads_numbers
from oddsmith.formula.terms.variables import Factor

# Whole numbers from here on may share a double, so they are matched as text.
EXACT_INTEGERS = 2**53
# A few numbers used as levels, such as doses, are also listed as people write them.
_MOST_AMOUNTS = 20
_UNIT_ALIASES = {"$": ["us$", "usd"], "€": ["eur"], "£": ["gbp"], "year": ["yrs", "yr"]}
_ANY_UNIT = NumberFormat()


@dataclass(frozen=True)
class WrittenNumber:
    """How text is read as a number.

    Its unit must be one of `units`, unless there are none. A percent gets the exponent `percent` after its
    digits, or is unread if that is None. Without its sign, a positive number below `least_plain` is unread.
    `comma` and `point` settle 1,234 and 1.234.
    """

    units: tuple[str, ...]
    percent: str | None
    least_plain: float
    comma: Role | None
    point: Role | None


@dataclass(frozen=True)
class WrittenDate:
    """How text such as 5/3/24 is read: whether "day" or "month" comes first, and in what century."""

    order: str | None
    last_year: int | None


@dataclass(frozen=True)
class Input:
    """A column of numbers or dates. An `optional` one may be missing, and a `flag` may be true or false.

    `blanks` are further texts that mean missing, in lower case. A group's member has no `written` form, and
    an `is_plain` column had only plain numbers in training.
    """

    column: str
    optional: bool = False
    flag: bool = False
    blanks: tuple[str, ...] = ()
    written: WrittenNumber | WrittenDate | None = None
    is_plain: bool = True


def column_input(encoding: Encoding, column: Column, optional: bool) -> Input:
    if column.time:
        dates = date_format(encoding, column)
        written = WrittenDate(dates.order, dates.last_year)
        return Input(column.name, optional, False, _blank_texts(dates.na), written)
    form = number_format(encoding, column)
    habits = column.habits or ColumnFormat()
    is_plain = not (habits.decimal or habits.unit or habits.formatted)
    blanks = form.na
    if is_plain:  # The plain numbers among the blanks are found by their values.
        blanks = Blanks(tuple(word for word in blanks.words if not Blanks.of((word,)).numbers))
    return Input(column.name, optional, form.flag, _blank_texts(blanks), _written(form), is_plain)


def _blank_texts(blanks: Blanks) -> tuple[str, ...]:
    return (*blanks.words, *(f"{word}.0" for word in blanks.words if word[-1:].isdigit()))


def _written(form: NumberFormat) -> WrittenNumber:
    units = []
    if form.unit is not None:
        likely = [*_UNIT_ALIASES.get(form.unit, ()), f"{form.unit}s", form.unit]
        units = readable_units(likely, "1{}", form)
    exponents = {"points": "", "fractions": "e-2", None: None}
    return WrittenNumber(tuple(units), exponents[form.percent], form.least_plain, form.comma, form.point)


def readable_units(units: Sequence[str], layout: str, form: NumberFormat = _ANY_UNIT) -> list[str]:
    """Those that `predict` reads where `layout` puts them, before or after a number."""
    values = read_numbers(pl.Series(list(map(layout.format, units)), dtype=pl.String), form).values
    return [unit for unit, value in zip(units, values, strict=True) if not np.isnan(value)]


@dataclass(frozen=True)
class Levels:
    """From a value to its level's place. A number goes by `numbers`, and text by the first that finds it:

    `exact` takes the text without surrounding spaces, `folded` takes that in lower case (a null as ""),
    and `spelt` takes the number that it spells.
    """

    factor: Factor
    exact: dict[str, int]
    folded: dict[str, int]
    spelt: dict[float, int]
    numbers: dict[float, int]

    @property
    def column(self) -> str:
        return self.factor.name

    @classmethod
    def of(cls, factor: Factor) -> "Levels":
        texts = [*factor.known, *(code for code in factor.codes if isinstance(code, str))]
        keys = Counter(map(level_key, dict.fromkeys(texts)))
        # Beyond ASCII, engines differ on lower case, so the likely spellings are listed.
        listed = [name for name in factor.known if keys[level_key(name)] > 1 or not name.isascii()]
        exact = [*(text for name in listed for text in spellings_of(name)), *texts[len(factor.known) :]]
        blanks = Blanks.of(factor.na)
        words = [*map(level_key, factor.known), *TRUTH, *sorted(ABSENT_WORDS), *_blank_texts(blanks)]
        numbers = _likely_numbers(factor, blanks)
        unusual = {f"{number:.17e}": number for number in numbers}
        return cls(
            factor,
            places_of(factor, exact),
            _written_amounts(factor) | places_of(factor, (word for word in words if keys[word] < 2)),
            {unusual[text]: place for text, place in places_of(factor, unusual).items()},
            places_of(factor, numbers),
        )


def _written_amounts(factor: Factor) -> dict[str, int]:
    """For levels that are numbers, their places by spellings such as 2,5 and 15% and $1,200."""
    if len(factor.known) > _MOST_AMOUNTS or not reads_numbers(factor):
        return {}
    texts = []
    for name in factor.known:
        number = number_in(name)
        texts += [f"{name}%", f"{number:,}", f"${number:,}", f"${number:,.2f}"]
        texts += [name.replace(".", ","), f"{number:.2f}".replace(".", ",")]
    places = amount_places(factor, pl.Series(texts), None).tolist()
    return {text: place for text, place in zip(texts, places, strict=True) if place >= 0}


def _likely_numbers(factor: Factor, blanks: Blanks) -> list[float]:
    """Any that may stand for a level, each with what a column of 32-bit floats makes of it."""
    spelt = (number_in(value_name(each)) for each in (*factor.known, *factor.codes, *blanks.numbers, 0, 1))
    numbers = [float(number) for number in spelt if number is not None and abs(number) < EXACT_INTEGERS]
    return [*numbers, *(float(np.float32(number)) for number in numbers)]


def places_of(factor: Factor, values: Iterable[Any]) -> dict[Any, int]:
    """Those of the texts or numbers that have a level, each with its place."""
    distinct = list(dict.fromkeys(values))
    found = zip(distinct, factor_places(factor, distinct), strict=True)
    return {
        value: len(factor.known) if place == MISSING else place
        for value, place in found
        if place >= 0 or (place == MISSING and factor.flagged)
    }


def spellings_of(name: str) -> list[str]:
    """A name in the usual letter cases, with its accents coded both ways."""
    cases = (name, name.lower(), name.upper(), name.title(), name.capitalize())
    return [*cases, *(unicodedata.normalize(form, name) for form in ("NFC", "NFD"))]

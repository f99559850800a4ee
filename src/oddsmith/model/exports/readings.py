"""How each column is read, as plain data that every target can follow.

Spellings are put to the readers that `predict` uses, so the two can't disagree. A target may leave a value
unread that `predict` can read, but never reads it as another.
"""

import unicodedata
from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np
import polars as pl

from oddsmith.base.frozen import Frozen
from oddsmith.data.levels import MISSING, value_name
from oddsmith.data.missing import Blanks
from oddsmith.data.numbers import NumberFormat, Role, read_numbers
from oddsmith.data.spellings import ABSENT_WORDS, TRUTH, level_key, number_in
from oddsmith.design.encoding import Encoding
from oddsmith.design.expressions import Column
from oddsmith.design.kinds import date_format, number_format
from oddsmith.design.new_levels import factor_places
from oddsmith.design.variables import Factor

# Whole numbers from here on may share a double, so they are matched as text.
EXACT_INTEGERS = 2**53
# Digits in threes, set off by one mark, and then perhaps a fraction after another.
GROUPED = (
    "[1-9][0-9]{0,2}((,[0-9]{3})+([.][0-9]*)?|([.][0-9]{3})+(,[0-9]*)?"
    "|(( [0-9]{3})+|('[0-9]{3})+)([.,][0-9]*)?)"
)
_UNIT_ALIASES = {"$": ["us$", "usd"], "€": ["eur"], "£": ["gbp"], "year": ["yrs", "yr"]}


class WrittenNumber(Frozen):
    """How training wrote a column of numbers as text.

    The unit is one of `prefixes` or `suffixes`, and a number that has it gets `exponent` after its digits.
    Without it, a positive number below `least_plain` is unread. `comma` and `point` settle 1,234 and 1.234.
    """

    prefixes: tuple[str, ...]
    suffixes: tuple[str, ...]
    exponent: str
    least_plain: float
    comma: Role | None
    point: Role | None


class WrittenDate(Frozen):
    """How training wrote dates such as 5/3/24: whether "day" or "month" comes first, and in what century."""

    order: str | None
    last_year: int | None


class Input(Frozen):
    """A column of numbers or dates. An `optional` one may be missing, and a `flag` may be true or false.

    `blanks` are further texts that mean missing, in lower case.
    """

    column: str
    optional: bool = False
    flag: bool = False
    blanks: tuple[str, ...] = ()
    written: WrittenNumber | WrittenDate | None = None


def column_input(encoding: Encoding, column: Column, optional: bool) -> Input:
    is_written = column.habits is not None and any(
        (column.habits.decimal, column.habits.unit, column.habits.dates, column.habits.last_year)
    )
    if column.time:
        dates = date_format(encoding, column)
        written = WrittenDate(dates.order, dates.last_year) if is_written else None
        return Input(column.name, optional, False, _blank_texts(dates.na), written)
    form = number_format(encoding, column)
    if is_written:
        return Input(column.name, optional, form.flag, _blank_texts(form.na), _written(form))
    # The plain numbers among the blanks are found by their values.
    words = tuple(word for word in form.na.words if not Blanks.of((word,)).numbers)
    return Input(column.name, optional, form.flag, _blank_texts(Blanks(words)))


def _blank_texts(blanks: Blanks) -> tuple[str, ...]:
    return (*blanks.words, *(f"{word}.0" for word in blanks.words if word[-1:].isdigit()))


def _written(form: NumberFormat) -> WrittenNumber:
    units = [] if form.unit is None else [*_UNIT_ALIASES.get(form.unit, ()), f"{form.unit}s", form.unit]

    def readable(layout: str) -> tuple[str, ...]:
        values = read_numbers(pl.Series(list(map(layout.format, units)), dtype=pl.String), form).values
        return tuple(unit for unit, value in zip(units, values, strict=True) if not np.isnan(value))

    exponent = "e-2" if form.unit == "%" and form.percent == "fractions" else ""
    return WrittenNumber(readable("{}1"), readable("1{}"), exponent, form.least_plain, form.comma, form.point)


class Levels(Frozen):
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
            places_of(factor, (word for word in words if keys[word] < 2)),
            {unusual[text]: place for text, place in places_of(factor, unusual).items()},
            places_of(factor, numbers),
        )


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

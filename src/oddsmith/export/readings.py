"""How each column is read, as plain data that every target can follow.

Spellings are put to the readers that `predict` uses, so the two can't disagree. SQL may leave a rare
spelling unread that `predict` can read, but never reads it as another value.
"""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import polars as pl
from msgspec import Struct

from oddsmith.columns.levels import MISSING, value_name
from oddsmith.columns.missing import NaValues
from oddsmith.columns.numbers import NumberFormat, Role, read_numbers
from oddsmith.columns.spellings import ABSENT_WORDS, TRUTH, level_key, number_in
from oddsmith.formula.new_rows.formats import StoredColumn
from oddsmith.formula.new_rows.levels import LevelMatcher

# Whole numbers from here on may share a double, so they are matched as text.
EXACT_INTEGERS = 2**53
# A few numbers used as levels, such as doses, are also listed as people write them.
_MOST_AMOUNTS = 20
_UNIT_ALIASES = {"$": ["us$", "usd"], "€": ["eur"], "£": ["gbp"], "year": ["yrs", "yr"]}
_PERCENT_EXPONENTS = {"points": "", "fractions": "e-2", None: None}
_ANY_UNIT = NumberFormat()


class WrittenNumber(Struct, frozen=True):
    """How text is read as a number.

    Attributes:
        units: Those that may stand beside the number. If there are none, any may.
        percent: The exponent that goes after a percent's digits. None leaves a percent unread.
        least_plain: A positive number below this is unread unless it has its % sign.
        comma: What the comma means in 1,234.
        point: What the point means in 1.234.
    """

    units: tuple[str, ...]
    percent: str | None
    least_plain: float
    comma: Role | None
    point: Role | None

    @classmethod
    def of(cls, form: NumberFormat) -> "WrittenNumber":
        """The same format as `predict` has, with the likely spellings of its unit listed."""
        units = []
        if form.unit is not None:
            likely = [*_UNIT_ALIASES.get(form.unit, ()), f"{form.unit}s", form.unit]
            units = readable_units(likely, "1{}", form)
        return cls(tuple(units), _PERCENT_EXPONENTS[form.percent], form.least_plain, form.comma, form.point)


def readable_units(units: Sequence[str], layout: str, form: NumberFormat = _ANY_UNIT) -> list[str]:
    """Those that `predict` reads where `layout` puts them, before or after a number."""
    values = read_numbers(pl.Series(list(map(layout.format, units)), dtype=pl.String), form).values
    return [unit for unit, value in zip(units, values, strict=True) if not np.isnan(value)]


class WrittenDate(Struct, frozen=True):
    """How text such as 5/3/24 is read: whether "day" or "month" comes first, and in what century."""

    order: str | None
    last_year: int | None


class ColumnInput(Struct, frozen=True):
    """A column of numbers or dates.

    Attributes:
        column: Its name.
        optional: Whether it may be missing.
        flag: Whether true and false stand for 1 and 0.
        blanks: Further texts that mean missing, in lower case.
        written: How its text is read. A group's member has no such form.
        is_plain: Whether training had only plain numbers.
    """

    column: str
    optional: bool = False
    flag: bool = False
    blanks: tuple[str, ...] = ()
    written: WrittenNumber | WrittenDate | None = None
    is_plain: bool = True

    @classmethod
    def of(cls, stored: StoredColumn, optional: bool) -> "ColumnInput":
        """For one of a model's columns."""
        name = stored.column.name
        if stored.column.time:
            dates = stored.date_format()
            written = WrittenDate(dates.order, dates.last_year)
            return cls(name, optional, blanks=_blank_texts(dates.na), written=written)
        form = stored.number_format()
        is_plain = not (stored.format.decimal or stored.format.unit or stored.format.formatted)
        na = form.na
        if is_plain:  # The plain numbers among the blanks are found by their values.
            na = NaValues(tuple(word for word in na.words if not NaValues.of((word,)).numbers))
        return cls(name, optional, form.flag, _blank_texts(na), WrittenNumber.of(form), is_plain)


def _blank_texts(na: NaValues) -> tuple[str, ...]:
    """The words for missing, and numbers among them as a column of floats shows them."""
    return (*na.words, *(f"{word}.0" for word in na.words if word[-1:].isdigit()))


class LevelLookup(Struct, frozen=True):
    """Tables from a value to its level's place. Text goes by the first of three that finds it.

    Attributes:
        matcher: What `predict` finds levels with.
        exact: By the text without surrounding spaces.
        folded: By that in lower case, with a null as "".
        spelt: By the number that the text spells.
        numbers: For a value that is a number, and not text.
        new: The place of any other value. Without one, such a row isn't scored.
        blank_is_new: Whether a missing value has that place too, as among a mixed model's groups.
    """

    matcher: LevelMatcher
    exact: dict[str, int]
    folded: dict[str, int]
    spelt: dict[float, int]
    numbers: dict[float, int]
    new: int | None = None
    blank_is_new: bool = False

    @property
    def column(self) -> str:
        """The column's name."""
        return self.matcher.name

    @property
    def blanks(self) -> list[str]:
        """The texts that mean missing where they aren't a level, in lower case."""
        return sorted({*ABSENT_WORDS, *_blank_texts(NaValues.of(self.matcher.na))})

    @classmethod
    def of(cls, matcher: LevelMatcher) -> "LevelLookup":
        """List the likely values, and ask the matcher for each one's level."""
        text_codes = [code for code in matcher.codes if isinstance(code, str)]
        keys = Counter(map(level_key, dict.fromkeys([*matcher.known, *text_codes])))
        # Beyond ASCII, engines differ on lower case, so the likely spellings are listed.
        listed = [name for name in matcher.known if keys[level_key(name)] > 1 or not name.isascii()]
        exact = [*(text for name in listed for text in spellings_of(name)), *text_codes]

        na = NaValues.of(matcher.na)
        words = [*map(level_key, matcher.known), *TRUTH, *sorted(ABSENT_WORDS), *_blank_texts(na)]
        words += _written_moments(matcher)
        folded = _written_amounts(matcher) | places_of(matcher, (word for word in words if keys[word] < 2))

        numbers = _likely_numbers(matcher, na)
        # No level is spelt like this, so these texts can only be matched by their value.
        by_text = {f"{number:.17e}": number for number in numbers}
        spelt = {by_text[text]: place for text, place in places_of(matcher, by_text).items()}
        return cls(matcher, places_of(matcher, exact), folded, spelt, places_of(matcher, numbers))


def _written_amounts(matcher: LevelMatcher) -> dict[str, int]:
    """For levels that are numbers, their places by spellings such as 2,5 and 15% and $1,200."""
    if len(matcher.known) > _MOST_AMOUNTS or not matcher.reads_numbers:
        return {}
    texts = []
    for name in matcher.known:
        number = number_in(name)
        texts += [f"{name}%", f"{number:,}", f"${number:,}", f"${number:,.2f}"]
        texts += [name.replace(".", ","), f"{number:.2f}".replace(".", ",")]
    places = matcher.amount_places(pl.Series(texts)).tolist()
    return {text: place for text, place in zip(texts, places, strict=True) if place >= 0}


def _written_moments(matcher: LevelMatcher) -> list[str]:
    """For levels that are dates or times, the usual ways to write them, in lower case."""
    texts = []
    for moment in matcher.by_moment:
        texts.append(moment.date().isoformat())
        texts += [moment.isoformat(mark, digits) for mark in " t" for digits in ("auto", "microseconds")]
    return texts


def _likely_numbers(matcher: LevelMatcher, na: NaValues) -> list[float]:
    """Any that may stand for a level, each with what a column of 32-bit floats makes of it."""
    spelt = (number_in(value_name(each)) for each in (*matcher.known, *matcher.codes, *na.numbers, 0, 1))
    numbers = [float(number) for number in spelt if number is not None and abs(number) < EXACT_INTEGERS]
    return [*numbers, *(float(np.float32(number)) for number in numbers)]


def places_of(matcher: LevelMatcher, values: Iterable[Any]) -> dict[Any, int]:
    """Those of the texts or numbers that have a level, each with its place."""
    distinct = list(dict.fromkeys(values))
    places = {}
    for value, place in zip(distinct, matcher.places(distinct), strict=True):
        if place >= 0:
            places[value] = place
        elif place == MISSING and matcher.flagged:
            places[value] = len(matcher.known)
    return places


def spellings_of(name: str) -> list[str]:
    """A name in the usual letter cases, with its accents coded both ways."""
    cases = (name, name.lower(), name.upper(), name.title(), name.capitalize())
    return [*cases, *(unicodedata.normalize(form, name) for form in ("NFC", "NFD"))]

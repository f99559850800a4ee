"""NaValues the values that the option `na` names."""

import re
from datetime import date, timedelta

import numpy as np
import polars as pl
from msgspec import Struct

from oddsmith.base.arrays import Floats
from oddsmith.columns.cells import MIXED, as_names
from oddsmith.columns.levels import is_text
from oddsmith.columns.metadata import Metadata
from oddsmith.columns.options import Codes
from oddsmith.columns.spellings import NO_BREAK_SPACES, level_key, number_name

EPOCH = date(1970, 1, 1)

# With a leading zero, 012 is a code in its own right and not the number 12.
_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?(e[+-]?[0-9]+)?|-?inf")


class NaValues(Struct, frozen=True):
    """Values that mean missing: as folded text, as numbers, and as days since 1970."""

    words: tuple[str, ...] = ()
    numbers: tuple[float, ...] = ()
    days: tuple[float, ...] = ()

    @classmethod
    def of(cls, codes: Codes) -> "NaValues":
        """Each code in every form that a column could hold it in."""
        if not codes:
            return cls()
        words = tuple(level_key(code if isinstance(code, str) else number_name(code)) for code in codes)
        numbers = [float(word) for word in words if _NUMBER.fullmatch(word)]
        # A column of 32-bit floats holds 99.9 as 99.9000015.
        numbers += [float(np.float32(number)) for number in numbers if abs(number) < 1e6]
        days = [day for day in map(_day, words) if day is not None]
        return cls(words, tuple(dict.fromkeys(numbers)), tuple(days))

    def from_values(self, values: Floats, time: bool = False) -> Floats:
        """Numbers, or days if `time`, with NaN in place of these values."""
        if time and self.days:
            return np.where(np.isin(np.floor(values), self.days), np.nan, values)
        if not time and self.numbers:
            return np.where(np.isin(values, self.numbers), np.nan, values)
        return values

    def from_series(self, series: pl.Series) -> pl.Series:
        """A column of any type, with null in place of these values."""
        if not self.words:
            return series
        if is_text(series) or series.dtype == MIXED:
            keys = as_names(series).str.strip_chars().str.to_lowercase().str.normalize("NFC")
            keys = keys.str.replace_many(list(NO_BREAK_SPACES), [" "])
            is_blank = keys.is_in([*self.words, *(f"{word}.0" for word in self.words)])
        elif series.dtype.is_numeric():
            is_blank = series.cast(pl.Float64).is_in(list(self.numbers))
        elif series.dtype in (pl.Date, pl.Datetime):
            is_blank = series.cast(pl.Date).is_in([EPOCH + timedelta(day) for day in self.days])
        else:
            return series
        return pl.select(pl.when(~is_blank).then(series).alias(series.name)).to_series()

    def has_text(self, text: str) -> bool:
        """Whether a cell's text is one of these values."""
        key = level_key(text)
        return key in self.words or (key.endswith(".0") and key[:-2] in self.words)


def missing_codes(metadata: Metadata, column: str) -> Codes:
    """What `na` names in a column. A value label stands for its code, and a code for its label."""
    given = metadata.options.na_of(column) or ()
    if not given or column not in metadata.codings:
        return given
    na_values = NaValues.of(given)
    labels = metadata.codings[column].labels
    # A number is always a code, even where a label spells it too.
    named = [
        code for code, label in labels.items() if na_values.has_text(label) and not _NUMBER.fullmatch(label)
    ]
    codes = [*named, *(code for code in labels if na_values.has_text(str(code)))]
    words = [labels[code] for code in codes if not _NUMBER.fullmatch(labels[code])]
    return tuple(dict.fromkeys((*given, *named, *words)))


def _day(word: str) -> float | None:
    """An ISO date as days since 1970, or None for any other word."""
    if not re.fullmatch(r"\d{4}-\d\d-\d\d", word):
        return None
    try:
        return float((date.fromisoformat(word) - EPOCH).days)
    except ValueError:
        return None

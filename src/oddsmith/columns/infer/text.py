"""Infers what a column of text holds, from all its rows: numbers, times, true and false, or levels."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date

import numpy as np
import polars as pl

from oddsmith.base.arrays import Flags
from oddsmith.base.words import counted, listed, option
from oddsmith.columns.cells import MIXED, as_text
from oddsmith.columns.frame_table import FrameTable
from oddsmith.columns.infer.identifiers import names_identifier
from oddsmith.columns.levels import distinct_values
from oddsmith.columns.metadata import ColumnFormat, Unusable
from oddsmith.columns.numbers import (
    POINT_OR_UNSURE,
    CellNumbers,
    column_mark,
    format_of,
    looks_numeric,
    read_numbers,
    spread_sample,
    text_cells,
    text_flags,
    whole_numbers,
    with_unreadable,
    word_keys,
)
from oddsmith.columns.options import Code, Codes
from oddsmith.columns.sentinels import is_non_answer
from oddsmith.columns.spellings import ABSENT_WORDS, MISSING_WORDS, level_key, missing_spellings
from oddsmith.columns.times import DateFormat, WrittenTimes, looks_like_date, narrowed_times, past_century
from oddsmith.notes.note import Note, TextNote

CODE_PATTERN = r"^\s*(?:0[0-9]+|[0-9]{19,})\s*$"

_LARGE = 20_000
_CODED_HERE = "oddsmith"
_FORMATTED = r"[0-9][\s'\u2019][0-9]|[(\u2212\u2013]"
_LIMIT = re.compile(r"\s*(?:[<>≤≥]=?\s*[0-9.,]+|[0-9.,]+\s*\+)\s*")
# A model's file holds nothing of single rows, so it remembers only the stray entries that are this common.
_FEWEST_REMEMBERED = 5
_MOST_STRAYS = 100


@dataclass(frozen=True)
class TypedColumn:
    """A column in its type. The last two are as in `Loaded`."""

    series: pl.Series
    notes: tuple[Note, ...] = ()
    format: ColumnFormat = ColumnFormat()
    level_codes: Mapping[str, Code] = field(default_factory=dict)
    non_answers: Codes = ()

    @property
    def habits(self) -> ColumnFormat:  # TRANSITIONAL
        return self.format


def column_note(kind: str, series: pl.Series, message: str) -> tuple[Note, ...]:
    return (TextNote(kind=kind, columns=(series.name,), text=message),)


def infer_text(series: pl.Series, table: FrameTable, typed_source: bool) -> TypedColumn | Unusable:
    """A text or mixed column. A sample says which kinds are worth trying, and all the rows then decide."""
    text = as_text(series)
    cells = spread_sample(text, 60).to_list()
    sample = [cell for cell in cells if level_key(cell) not in ABSENT_WORDS]
    if not sample:  # Mostly words for missing: look at the rest.
        sample = spread_sample(text.filter(~word_keys(text).is_in(list(ABSENT_WORDS))), 60).to_list()
    distinct = set(sample)
    numeric = {cell for cell in distinct if looks_numeric(cell)}
    dated = {cell for cell in distinct if looks_like_date(cell)}
    result = None
    if sum(cell in numeric for cell in sample) > 0.4 * len(sample) or len(numeric) > 0.7 * len(distinct):
        result = _as_numbers(series, text, table.metadata.decimal, typed_source)
    if result is None and sum(cell in dated for cell in sample) > 0.5 * len(sample):
        result = _as_times(series, text, table)
    if result is None and sample and set(map(level_key, distinct)) <= {"true", "false"}:
        result = _as_flags(text)
    return result or as_levels(text, few=len(set(cells)) < len(cells))


def _as_numbers(
    series: pl.Series, text: pl.Series, hint: str | None, typed_source: bool
) -> TypedColumn | Unusable | None:
    written = text_cells(series)
    if written.str.contains(CODE_PATTERN).any():
        return None
    # A number that a sheet kept as text was often typed with the other decimal mark.
    mark = column_mark(series, POINT_OR_UNSURE if hint is None and series.dtype == MIXED else hint)
    read = read_numbers(series, format_of(mark))
    unit = read.commonest_unit()
    read = read.only_in(unit)
    junk = with_unreadable(text, read.values).unreadable & ~read.unsure
    found = ~np.isnan(read.values) | read.unsure
    if not _mostly(text, found, junk):
        return None
    # Among identifiers, 15A is as good a value as 15.
    if junk.any() and (names_identifier(text.name) or _are_lettered_codes(text.filter(junk))):
        return None
    if read.unsure.any():
        return Unusable(
            "ambiguous",
            f"{text.name} holds {_first(text, read.unsure)}, whose mark may be decimal or may set off "
            "thousands",
            f"Say which mark is decimal: {option('decimal', '.')} or {option('decimal', ',')}",
        )
    fractions = unit == "%" and _plain_are_fractions(read)
    if fractions is None:
        return _two_scales(text, read)
    if fractions:
        read = read_numbers(series, replace(format_of(mark), unit=unit, percent="fractions"))
    numbers = pl.Series(read.values, nan_to_null=True)
    if (numbers.head(100) % 1 == 0).all():  # Whole numbers keep all their digits.
        whole = whole_numbers(text)
        numbers = whole if whole.null_count() == numbers.null_count() else numbers
    notes = _lost_notes(text, found, junk, "numbers")
    if unit is not None:
        notes += _unit_note(text, read.having(unit), fractions)
    elif typed_source and series.dtype != MIXED:
        message = (
            f"{text.name} holds numbers stored as text, and is read as numbers. If they are codes, write"
        )
        notes += column_note("numbers_as_text", text, f"{message} C({text.name}).")
    marked = written.filter(found)
    decimal = "," if mark == "," else "." if marked.str.contains(",", literal=True).any() else None
    grouped = mark == "," and marked.str.contains(r"[0-9]\.[0-9]{3}").any()
    formatted = marked.str.contains(_FORMATTED).any()
    na = _common_strays(text, junk)
    habits = ColumnFormat(decimal, unit, grouped=grouped, fractions=fractions, na=na, formatted=formatted)
    return TypedColumn(numbers, notes, habits)


def _plain_are_fractions(read: CellNumbers) -> bool | None:
    """Whether the plain numbers beside percents are as 0.07 is to 7%, and not as 7 is. None if they vary.

    The two scales are a hundredfold apart, so a number goes with the one on which it is within tenfold.
    """
    sizes, has_sign = np.abs(read.values), read.having("%")
    plain, percents = sizes[~has_sign & (sizes > 0)], sizes[has_sign & (sizes > 0)]
    if not len(plain) or not len(percents):
        return False
    is_fraction = plain < np.median(percents) / 10
    is_small = plain <= 1
    if is_fraction.all() and len(plain) > 2:
        return True if is_small.all() else None
    # A few small numbers are percents like the rest, if the percents are as small.
    is_doubtful = is_fraction & is_small
    if is_doubtful.mean() < 0.25:
        is_doubtful &= plain < percents.min() / 2
    return None if is_doubtful.any() else False


def _two_scales(text: pl.Series, read: CellNumbers) -> Unusable:
    has_sign = read.having("%")
    sizes = np.abs(read.values)
    plain = np.where(~has_sign & (sizes > 0), sizes, np.inf)
    small = _first(text, plain == plain.min())
    return Unusable(
        "ambiguous",
        f"{text.name} holds {_first(text, has_sign)} beside {small}, which may be a fraction or a percent",
        "Write every value with its % sign, or all of them as plain numbers on one scale.",
    )


def _unit_note(text: pl.Series, has_unit: Flags, fractions: bool) -> tuple[Note, ...]:
    if fractions:
        message = f"{text.name} holds both fractions and percents, and is read as fractions: 15% is 0.15."
    else:
        message = f"{text.name} is read as plain numbers, without the unit in {_first(text, has_unit)}."
    return column_note("units", text, message)


def _first(text: pl.Series, rows: Flags) -> str:
    return str(text[int(rows.argmax())]).strip()


def _mostly(text: pl.Series, found: Flags, junk: Flags) -> bool:
    """Whether the `junk` is stray entries among values, and not levels in a column of text."""
    good = np.count_nonzero(found)
    if not junk.any() or not good:
        return bool(good)
    strays = text.filter(junk)
    values = text.filter(found).n_unique()
    if values > 2:
        refusals = [word for word in strays.unique().head(_MOST_STRAYS) if is_non_answer(word)]
        strays = strays.filter(~strays.is_in(refusals))
    if values <= 20:
        # 0, 1, 2, 3+ is a scale, and so is 1, 2, 3, other.
        worded = int(strays.str.contains(r"[\w+<>]").sum())
        return bool(good >= 2 * len(strays) and worded <= max(min(2, good / 10), 0.002 * good))
    kinds = strays.n_unique()
    return bool(kinds <= 3 or (len(strays) <= 0.1 * good and kinds <= max(10, 0.01 * values)))


def _are_lettered_codes(strays: pl.Series) -> bool:
    """Whether they show that the numbers are codes too, as V45.81 does among diagnoses such as 250.1."""
    lettered = int(strays.str.contains(r"^\s*[A-Z]{1,2}[0-9][0-9.]*\s*$").sum())
    return lettered >= max(_FEWEST_REMEMBERED, len(strays) / 2)


def _common_strays(text: pl.Series, junk: Flags) -> Codes:
    """The entries that were read as missing, for a model to read so again."""
    if not junk.any():
        return ()
    counts = word_keys(text.filter(junk)).alias("word").value_counts().sort("word").head(_MOST_STRAYS)
    return tuple(word for word, rows in counts.rows() if rows >= _FEWEST_REMEMBERED or is_non_answer(word))


def _lost_notes(text: pl.Series, found: Flags, junk: Flags, kind: str) -> tuple[Note, ...]:
    if np.count_nonzero(found) + text.null_count() == len(text):
        return ()
    notes = missing_words_note(text.name, text.filter(~found & ~junk).drop_nulls().unique().sort().to_list())
    return (*notes, unreadable_note(text.filter(junk), kind, int(junk.sum()))) if junk.any() else notes


def unreadable_note(strays: pl.Series, kind: str, rows: int) -> Note:
    spellings = strays.unique(maintain_order=True).to_list()
    message = (
        f"{strays.name} holds {kind}, but {counted(rows, 'row')} can't be read: {_quoted(spellings)}. "
        "That counts as missing."
    )
    if any(map(_LIMIT.fullmatch, spellings)):
        message += " A limit isn't missing at random, so the slope says nothing of the values beyond it."
    return TextNote(kind="unreadable_values", columns=(strays.name,), text=message)


def missing_words_note(name: str, words: Sequence[str]) -> tuple[Note, ...]:
    """Blanks and NA go without saying."""
    unusual = sorted({word.strip() for word in words if level_key(word) not in ("", "na", "nan")})
    if not unusual:
        return ()
    return (
        TextNote(
            kind="missing_words", columns=(name,), text=f"In {name}, {_quoted(unusual)} is read as missing."
        ),
    )


def _quoted(values: Sequence[str]) -> str:
    return listed(['"' + re.sub(r"\s+", " ", value.strip())[:30] + '"' for value in values], most=4)


def _as_times(series: pl.Series, text: pl.Series, table: FrameTable) -> TypedColumn | Unusable | None:
    written = WrittenTimes(series)
    order = table.metadata.dates or written.evident_order()
    today = date.today()
    last_year = table.metadata.options.last_year
    if last_year is None and written.short_years():
        last_year = past_century(written, order, today)
    read = written.read(DateFormat(order, last_year or today.year)).without_contrary()
    junk = with_unreadable(text, read.microseconds).unreadable & ~read.unsure
    found = ~np.isnan(read.microseconds) | read.unsure
    if not found.any() or (
        np.count_nonzero(junk) > 0.1 * np.count_nonzero(found) and not _mostly(text, found, junk)
    ):
        return None
    if read.unsure.any():
        return Unusable(
            "ambiguous",
            f"{text.name} holds dates such as {_first(text, read.unsure)}, and none shows whether day or "
            "month comes first",
            f"Say which: {option('dates', 'day-first')} or {option('dates', 'month-first')}",
        )
    if last_year is None and read.short.any():
        return Unusable(
            "ambiguous",
            f"{text.name} holds dates with two-digit years, such as {_first(text, read.short)}, that run "
            "past today, so their century isn't clear",
            f"Give the last year that they may mean, such as {option('last_year', today.year + 50)}",
        )
    habits = ColumnFormat(dates=order, last_year=last_year, na=_common_strays(text, junk))
    return TypedColumn(narrowed_times(read.moments()), _lost_notes(text, found, junk, "dates"), habits)


def _as_flags(text: pl.Series) -> TypedColumn | None:
    spellings = text.drop_nulls().unique().to_list()
    blanks = [word for word in spellings if level_key(word) not in ("true", "false")]
    if any(level_key(word) not in ABSENT_WORDS for word in blanks):
        return None
    return TypedColumn(text_flags(text), missing_words_note(text.name, blanks))


def is_declared(series: pl.Series) -> bool:
    """Whether its source made it a Categorical, and not `as_levels`."""
    return isinstance(series.dtype, pl.Categorical) and series.dtype.categories.namespace() != _CODED_HERE


def as_levels(text: pl.Series, few: bool) -> TypedColumn:
    """Text without its words for missing. A long column of `few` levels is coded here, once for all."""
    if few and len(text) > _LARGE and text.dtype == pl.String:
        categories = pl.Categories.random(namespace=_CODED_HERE)
        text = text.cast(pl.Categorical(categories))
        spellings = categories.to_series()
    elif isinstance(text.dtype, pl.Categorical):
        spellings = pl.Series(distinct_values(text)[1], dtype=pl.String)
    else:
        spellings = text.unique().drop_nulls()
    if len(spellings) > 1000:
        suspects = word_keys(spellings).is_in(list(MISSING_WORDS))
        spellings = spellings.filter(suspects).append(spellings.head(1000))
    words = spellings.to_list()
    blanks = missing_spellings(words)
    notes = missing_words_note(text.name, blanks)
    if "NA" in words and "NA" not in blanks:
        message = f"In {text.name}, NA is read as a level, since the other values are codes too."
        notes += column_note("na_level", text, f"{message} If it means missing, leave those cells empty.")
    if blanks:
        text = pl.select(pl.when(~text.is_in(blanks)).then(text)).to_series()
    return TypedColumn(text, notes)

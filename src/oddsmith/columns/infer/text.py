"""Infers what a column of text holds, from all its rows: numbers, times, true and false, or levels."""

from collections.abc import Mapping
from datetime import date

import numpy as np
import polars as pl
from msgspec import Struct, field

from oddsmith.base.arrays import Flags
from oddsmith.base.records import replace
from oddsmith.base.words import option
from oddsmith.columns.cells import MIXED, as_text
from oddsmith.columns.frame_table import FrameTable
from oddsmith.columns.infer.identifiers import names_identifier
from oddsmith.columns.levels import distinct_values
from oddsmith.columns.metadata import ColumnFormat, Unusable
from oddsmith.columns.notes import (
    NaIsLevel,
    NumbersStoredAsText,
    PercentsAsFractions,
    UnitIgnored,
    UnreadableValues,
    missing_words_notes,
)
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
from oddsmith.notes.note import Note

# Digits that name something: with a leading zero, or more than a whole number can hold.
CODE_PATTERN = r"^\s*(?:0[0-9]+|[0-9]{19,})\s*$"

_MANY_ROWS = 20_000
_CODED_HERE = "oddsmith"
_FORMATTED = r"[0-9][\s'\u2019][0-9]|[(\u2212\u2013]"
# A model's file holds nothing of single rows, so it remembers only the stray entries that are this common.
_FEWEST_REMEMBERED = 5
_MOST_STRAYS = 100


class TypedColumn(Struct, frozen=True):
    """A column in its inferred type, with what was learnt of it. `Metadata` explains the last three."""

    series: pl.Series
    notes: tuple[Note, ...] = ()
    format: ColumnFormat = ColumnFormat()
    level_codes: Mapping[str, Code] = field(default_factory=dict)
    non_answers: Codes = ()


def infer_text(series: pl.Series, table: FrameTable, typed_source: bool) -> TypedColumn | Unusable:
    """Type a text or mixed column. A sample says which types are worth trying, and all the rows decide."""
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
        if table.metadata.options.names_groups(series.name) and _merges_names(text, result):
            return as_levels(text, few=False)
    if result is None and sum(cell in dated for cell in sample) > 0.5 * len(sample):
        result = _as_times(series, text, table)
    if result is None and sample and set(map(level_key, distinct)) <= {"true", "false"}:
        result = _as_flags(text)
    return result or as_levels(text, few=len(set(cells)) < len(cells))


def _merges_names(text: pl.Series, result: TypedColumn | Unusable | None) -> bool:
    """Whether different cells became one number, as 1.1 and 1.10 do, or became no number."""
    if not isinstance(result, TypedColumn):
        return result is not None
    if any(note.kind == UnreadableValues.kind for note in result.notes):
        return True
    numbers = result.series
    return text.filter(numbers.is_not_null()).str.strip_chars().n_unique() > numbers.drop_nulls().n_unique()


def _as_numbers(
    series: pl.Series, text: pl.Series, hint: str | None, typed_source: bool
) -> TypedColumn | Unusable | None:
    """The column as numbers, or None if it isn't numbers. `hint` is the table's decimal mark."""
    written = text_cells(series)
    if written.str.contains(CODE_PATTERN).any():
        return None
    # A number that a sheet kept as text was often typed with the other decimal mark.
    if hint is None and series.dtype == MIXED:
        hint = POINT_OR_UNSURE
    mark = column_mark(series, hint)
    read = read_numbers(series, format_of(mark))
    unit = read.commonest_unit()
    read = read.only_in(unit)
    unreadable = with_unreadable(text, read.values).unreadable & ~read.unsure
    found = ~np.isnan(read.values) | read.unsure
    if not _are_strays(text, found, unreadable):
        return None
    # Among identifiers, 15A is as good a value as 15.
    if unreadable.any() and (names_identifier(text.name) or _are_lettered_codes(text.filter(unreadable))):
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
    notes = _missing_notes(text, found, unreadable, "numbers")
    if fractions:
        notes += (PercentsAsFractions(columns=(text.name,)),)
    elif unit is not None:
        notes += (UnitIgnored(columns=(text.name,), example=_first(text, read.having(unit))),)
    elif typed_source and series.dtype != MIXED:
        notes += (NumbersStoredAsText(columns=(text.name,)),)
    form = _written_format(written.filter(found), mark)
    form = replace(form, unit=unit, fractions=fractions, na=_common_strays(text, unreadable))
    return TypedColumn(_whole_if_possible(read, text), notes, form)


def _whole_if_possible(read: CellNumbers, text: pl.Series) -> pl.Series:
    """The numbers as integers if they are all written so, which keeps every digit."""
    numbers = pl.Series(read.values, nan_to_null=True)
    if (numbers.head(100) % 1 == 0).all():
        whole = whole_numbers(text)
        if whole.null_count() == numbers.null_count():
            return whole
    return numbers


def _written_format(cells: pl.Series, mark: str | None) -> ColumnFormat:
    """What the cells of a column of numbers show of how it is written."""
    formatted = cells.str.contains(_FORMATTED).any()
    if mark == ",":
        return ColumnFormat(",", grouped=cells.str.contains(r"[0-9]\.[0-9]{3}").any(), formatted=formatted)
    # Only commas between thousands prove that the point is decimal.
    has_commas = cells.str.contains(",", literal=True).any()
    return ColumnFormat("." if has_commas else None, formatted=formatted)


def _plain_are_fractions(read: CellNumbers) -> bool | None:
    """Whether the plain numbers beside percents are as 0.07 is to 7%, and not as 7 is. None if they vary.

    The two scales are a hundredfold apart, so a number goes with the one on which it is within tenfold.
    """
    sizes = np.abs(read.values)
    has_sign = read.having("%")
    plain = sizes[~has_sign & (sizes > 0)]
    percents = sizes[has_sign & (sizes > 0)]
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
    """The error for a column with both 7% and a plain number that may be 0.07."""
    has_sign = read.having("%")
    sizes = np.abs(read.values)
    plain = np.where(~has_sign & (sizes > 0), sizes, np.inf)
    small = _first(text, plain == plain.min())
    return Unusable(
        "ambiguous",
        f"{text.name} holds {_first(text, has_sign)} beside {small}, which may be a fraction or a percent",
        "Write every value with its % sign, or all of them as plain numbers on one scale.",
    )


def _first(text: pl.Series, rows: Flags) -> str:
    """The first of these cells, as an example."""
    return str(text[int(rows.argmax())]).strip()


def _are_strays(text: pl.Series, found: Flags, unreadable: Flags) -> bool:
    """Whether the `unreadable` cells are stray entries among values, and not levels in a column of text."""
    good = np.count_nonzero(found)
    if not unreadable.any() or not good:
        return bool(good)
    strays = text.filter(unreadable)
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


def _common_strays(text: pl.Series, unreadable: Flags) -> Codes:
    """The entries that were read as missing, for a model to read so again."""
    if not unreadable.any():
        return ()
    counts = word_keys(text.filter(unreadable)).alias("word").value_counts().sort("word").head(_MOST_STRAYS)
    return tuple(word for word, rows in counts.rows() if rows >= _FEWEST_REMEMBERED or is_non_answer(word))


def _missing_notes(text: pl.Series, found: Flags, unreadable: Flags, kind: str) -> tuple[Note, ...]:
    """The notes on the cells that had text, and became missing."""
    if np.count_nonzero(found) + text.null_count() == len(text):
        return ()
    words = text.filter(~found & ~unreadable).drop_nulls().unique()
    notes = missing_words_notes(text.name, words.to_list())
    if unreadable.any():
        notes += (unreadable_note(text.filter(unreadable), kind, int(unreadable.sum())),)
    return notes


def unreadable_note(strays: pl.Series, kind: str, rows: int) -> Note:
    """The note on a column's stray entries, which fill so many `rows`. `kind` is "numbers" or "dates"."""
    return UnreadableValues.of(strays.name, kind, rows, strays.unique(maintain_order=True).to_list())


def _as_times(series: pl.Series, text: pl.Series, table: FrameTable) -> TypedColumn | Unusable | None:
    """The column as dates or moments, or None if it isn't those."""
    written = WrittenTimes(series)
    order = table.metadata.dates or written.evident_order()
    today = date.today()
    last_year = table.metadata.options.last_year
    if last_year is None and written.short_years():
        last_year = past_century(written, order, today)
    read = written.read(DateFormat(order, last_year or today.year)).without_contrary()
    unreadable = with_unreadable(text, read.microseconds).unreadable & ~read.unsure
    found = ~np.isnan(read.microseconds) | read.unsure
    has_many_strays = np.count_nonzero(unreadable) > 0.1 * np.count_nonzero(found)
    if not found.any() or (has_many_strays and not _are_strays(text, found, unreadable)):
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
    form = ColumnFormat(dates=order, last_year=last_year, na=_common_strays(text, unreadable))
    return TypedColumn(narrowed_times(read.moments()), _missing_notes(text, found, unreadable, "dates"), form)


def _as_flags(text: pl.Series) -> TypedColumn | None:
    """The column as booleans, or None if it has other words than true and false."""
    spellings = text.drop_nulls().unique().to_list()
    blanks = [word for word in spellings if level_key(word) not in ("true", "false")]
    if any(level_key(word) not in ABSENT_WORDS for word in blanks):
        return None
    return TypedColumn(text_flags(text), missing_words_notes(text.name, blanks))


def is_declared(series: pl.Series) -> bool:
    """Whether its source made it a Categorical, and not `as_levels`."""
    return isinstance(series.dtype, pl.Categorical) and series.dtype.categories.namespace() != _CODED_HERE


def as_levels(text: pl.Series, few: bool) -> TypedColumn:
    """Text without its words for missing. A long column of `few` levels is coded here, once for all."""
    if few and len(text) > _MANY_ROWS and text.dtype == pl.String:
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
    notes = missing_words_notes(text.name, blanks)
    if "NA" in words and "NA" not in blanks:
        notes += (NaIsLevel(columns=(text.name,)),)
    if blanks:
        text = pl.select(pl.when(~text.is_in(blanks)).then(text)).to_series()
    return TypedColumn(text, notes)

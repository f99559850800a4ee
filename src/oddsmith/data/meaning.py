"""Decides what each column means to a model: numbers, time, true or false, or levels."""

import re
from collections.abc import Collection, Sequence
from functools import partial

import numpy as np
import polars as pl
from msgspec import field

from oddsmith.base.arrays import Flags
from oddsmith.base.errors import DataError
from oddsmith.base.frozen import Frozen, replace
from oddsmith.base.notes import Note
from oddsmith.base.threads import in_threads
from oddsmith.base.words import counted, listed, option
from oddsmith.data.cells import MIXED, as_text
from oddsmith.data.groups import as_group
from oddsmith.data.identifiers import names_identifier
from oddsmith.data.levels import distinct_values
from oddsmith.data.numbers import (
    as_numbers,
    looks_numeric,
    spread,
    text_flags,
    text_numbers,
    whole_numbers,
    with_unreadable,
    word_keys,
)
from oddsmith.data.options import Habits, Loaded
from oddsmith.data.spellings import ABSENT_WORDS, MISSING_WORDS, level_key, missing_spellings
from oddsmith.data.times import looks_like_date, narrowed_times, text_times

READY = frozenset(
    {pl.Float64, pl.Float32, pl.Boolean, pl.Date, pl.Datetime, pl.Enum, pl.Array}
    | {pl.Int8, pl.Int16, pl.Int32, pl.Int64, pl.UInt8, pl.UInt16, pl.UInt32, pl.UInt64}
)
_LARGE = 20_000
CODE = r"^\s*(?:0[0-9]+|[0-9]{19,})\s*$"


class Understood(Frozen):
    """A column in its type."""

    series: pl.Series
    notes: tuple[Note, ...] = ()
    habits: Habits = field(default_factory=Habits)


def understand(table: Loaded, wanted: Collection[str] | None, typed_source: bool) -> Loaded:
    """Type the `wanted` columns (None for all). `typed_source` says that text didn't have to be text."""
    keys = None if wanted is None else {level_key(name) for name in wanted}
    columns = {series.name: series for series in table.frame.get_columns()}
    unready = [
        series
        for name, series in columns.items()
        if (type(series.dtype) not in READY or is_empty(series)) and (keys is None or level_key(name) in keys)
    ]
    if not unready:
        return table
    work = partial(_understand_column, table, typed_source)
    results = in_threads(work, unready) if table.frame.height > _LARGE else map(work, unready)
    notes, habits = table.notes, {}
    for name, result in zip([series.name for series in unready], results, strict=True):
        if isinstance(result, Note):
            if keys is not None:
                raise DataError(f"{result}. Leave it out, or fill it in.")
            notes += (replace(result, message=f"{result}, so it is left out."),)
            del columns[name]
            continue
        columns[name] = result.series.alias(name)
        notes += result.notes
        if result.habits != Habits():
            habits[name] = result.habits
    return replace(table, frame=pl.DataFrame(columns), notes=notes, habits=habits)


def is_empty(series: pl.Series) -> bool:
    if series.has_nulls():
        return series.null_count() == len(series)
    return series.dtype.is_float() and len(series) > 0 and series[0] != series[0] and series.is_nan().all()


def _note(kind: str, series: pl.Series, message: str) -> tuple[Note, ...]:
    return (Note(kind, (series.name,), message),)


def _understand_column(table: Loaded, typed_source: bool, series: pl.Series) -> Understood | Note:
    """The column in its type, or why no model could use it."""
    name, dtype = series.name, series.dtype
    if is_empty(series):
        result = Understood(series)
    elif dtype == pl.String:
        result = _understand_text(series, table, typed_source)
    elif dtype == MIXED:
        result = _understand_text(as_text(series), table, typed_source)
    elif dtype == pl.Categorical:
        result = _as_levels(series, few=True)
    elif dtype.is_numeric() or dtype == pl.Duration:
        days = _note("units", series, f"{name} is counted in days.") if dtype == pl.Duration else ()
        result = Understood(pl.Series(as_numbers(series).values, nan_to_null=True), days)
    elif dtype == pl.Time:
        result = Understood(series.cast(pl.String))
    elif dtype == pl.List and (group := as_group(series)) is not None:
        result = Understood(group)
    else:
        holds = "lists of different lengths or of text" if dtype == pl.List else f"{dtype} values"
        return Note("unusable_column", (name,), f"{name} holds {holds}")
    return Note("empty_column", (name,), f"{name} is empty") if is_empty(result.series) else result


def _understand_text(text: pl.Series, table: Loaded, typed_source: bool) -> Understood:
    cells = spread(text, 60).to_list()
    sample = [cell for cell in cells if level_key(cell) not in ABSENT_WORDS]
    if not sample:  # Mostly words for missing: look at the rest.
        sample = spread(text.filter(~word_keys(text).is_in(list(ABSENT_WORDS))), 60).to_list()
    distinct = set(sample)
    numeric = {cell for cell in distinct if looks_numeric(cell)}
    dated = {cell for cell in distinct if looks_like_date(cell)}
    result = None
    if sum(cell in numeric for cell in sample) > 0.4 * len(sample) or len(numeric) > 0.7 * len(distinct):
        result = _as_numbers(text, table.decimal, typed_source)
    if result is None and sum(cell in dated for cell in sample) > 0.5 * len(sample):
        result = _as_times(text, table.dates)
    if result is None and sample and set(map(level_key, distinct)) <= {"true", "false"}:
        result = _as_flags(text)
    return result or _as_levels(text, few=len(set(cells)) < len(cells))


def _as_numbers(text: pl.Series, decimal: str | None, typed_source: bool) -> Understood | None:
    if text.str.contains(CODE).any():
        return None
    read = text_numbers(text, decimal)
    junk = with_unreadable(text, read.values).unreadable & ~read.unsure
    found = ~np.isnan(read.values) | read.unsure
    # Among identifiers, 15A is as good a value as 15.
    if not _mostly(text, found, junk) or (junk.any() and names_identifier(text.name)):
        return None
    if read.unsure.any():
        example = text[int(read.unsure.argmax())].strip()
        raise DataError(
            f"{text.name} holds {example}, whose mark may be decimal or may set off thousands. Say which "
            f"mark is decimal: {option('decimal', '.')} or {option('decimal', ',')}"
        )
    notes = _lost_notes(text, found, junk, "numbers") + _spelling_note(text, found, read.unit, typed_source)
    numbers = pl.Series(read.values, nan_to_null=True)
    if (numbers.head(100) % 1 == 0).all():  # Whole numbers keep all their digits.
        whole = whole_numbers(text)
        numbers = whole if whole.null_count() == numbers.null_count() else numbers
    mark = "," if read.decimal == "," else "." if text.str.contains(",", literal=True).any() else None
    return Understood(numbers, notes, Habits(mark, read.unit))


def _spelling_note(text: pl.Series, found: Flags, unit: str | None, typed_source: bool) -> tuple[Note, ...]:
    if unit is not None:
        example = text.filter(found).str.strip_chars()
        example = example.filter(example.str.contains(r"[^0-9.,'eE()\s\u2212+-]"))[0]
        return _note("units", text, f"{text.name} is read as plain numbers, without the unit in {example}.")
    message = f"{text.name} holds numbers stored as text, and is read as numbers. If they are codes, write"
    return _note("numbers_as_text", text, f"{message} C({text.name}).") if typed_source else ()


def _mostly(text: pl.Series, found: Flags, junk: Flags) -> bool:
    """Whether the `junk` is stray entries among values, and not levels in a column of text."""
    good, bad = np.count_nonzero(found), np.count_nonzero(junk)
    if not bad or not good:
        return bool(good)
    strays = text.filter(junk).unique()
    values = text.filter(found).n_unique()
    if values <= 20:
        # 0, 1, 2, 3+ is a scale, and so is 1, 2, 3, other.
        worded = int(text.filter(junk).str.contains(r"[\w+<>]").sum())
        return bool(good >= 2 * bad and worded <= max(min(2, good / 10), 0.002 * good))
    if len(strays) <= 3:
        return True
    return bool(bad <= 0.1 * good and len(strays) <= max(10, 0.01 * values))


def _lost_notes(text: pl.Series, found: Flags, junk: Flags, kind: str) -> tuple[Note, ...]:
    if np.count_nonzero(found) + text.null_count() == len(text):
        return ()
    notes = missing_words_note(text.name, text.filter(~found & ~junk).drop_nulls().unique().sort().to_list())
    return (*notes, unreadable_note(text.filter(junk), kind, int(junk.sum()))) if junk.any() else notes


def unreadable_note(strays: pl.Series, kind: str, rows: int) -> Note:
    message = (
        f"{strays.name} holds {kind}, but {counted(rows, 'row')} can't be read: "
        f"{_quoted(strays.unique(maintain_order=True).to_list())}. That counts as missing."
    )
    return Note("unreadable_values", (strays.name,), message)


def missing_words_note(name: str, words: Sequence[str]) -> tuple[Note, ...]:
    """Blanks and NA go without saying."""
    unusual = sorted({word.strip() for word in words if level_key(word) not in ("", "na", "nan")})
    if not unusual:
        return ()
    return (Note("missing_words", (name,), f"In {name}, {_quoted(unusual)} is read as missing."),)


def _quoted(values: Sequence[str]) -> str:
    return listed(['"' + re.sub(r"\s+", " ", value.strip())[:30] + '"' for value in values], most=4)


def _as_times(text: pl.Series, order: str | None) -> Understood | None:
    read = text_times(text, order)
    junk = with_unreadable(text, read.microseconds).unreadable & ~read.unsure
    found = ~np.isnan(read.microseconds) | read.unsure
    if not found.any() or (
        np.count_nonzero(junk) > 0.1 * np.count_nonzero(found) and not _mostly(text, found, junk)
    ):
        return None
    if read.unsure.any():
        raise DataError(
            f"{text.name} holds dates such as {text[int(read.unsure.argmax())].strip()}, and none "
            f"shows whether day or month comes first. Say which: {option('dates', 'day-first')} or "
            f"{option('dates', 'month-first')}"
        )
    notes = _lost_notes(text, found, junk, "dates")
    return Understood(narrowed_times(read.moments()), notes, Habits(dates=read.order))


def _as_flags(text: pl.Series) -> Understood | None:
    spellings = text.drop_nulls().unique().to_list()
    blanks = [word for word in spellings if level_key(word) not in ("true", "false")]
    if any(level_key(word) not in ABSENT_WORDS for word in blanks):
        return None
    return Understood(text_flags(text), missing_words_note(text.name, blanks))


def _as_levels(text: pl.Series, few: bool) -> Understood:
    """Text without its words for missing. A long column of `few` levels is coded here, once for all."""
    if few and len(text) > _LARGE and text.dtype == pl.String:
        categories = pl.Categories.random()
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
        notes += _note("na_level", text, f"{message} If it means missing, leave those cells empty.")
    if blanks:
        text = pl.select(pl.when(~text.is_in(blanks)).then(text)).to_series()
    return Understood(text, notes)

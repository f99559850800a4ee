"""Finds the level of each new value of a factor, from the value alone and what the model stores."""

import re
from collections.abc import Sequence
from datetime import datetime
from typing import Any

import numpy as np
import polars as pl
from msgspec import Struct

from oddsmith.base.arrays import Flags, Integers
from oddsmith.base.errors import DataError
from oddsmith.base.records import cached_property, replace
from oddsmith.columns.cells import MIXED, NUMBER, as_text
from oddsmith.columns.levels import MISSING, UNSEEN, distinct_values, is_text, match_names, recode, value_name
from oddsmith.columns.metadata import Coding
from oddsmith.columns.missing import NaValues, missing_codes
from oddsmith.columns.numbers import NumberFormat, as_numbers, format_of, is_written, read_numbers, text_cells
from oddsmith.columns.options import Code, Codes
from oddsmith.columns.spellings import level_key, number_in, number_name
from oddsmith.columns.table import Table
from oddsmith.columns.value_labels import level_names
from oddsmith.formula.new_rows.problems import Problems

# Up to this many texts are matched one by one, since coding their column would take longer.
_FEW_ROWS = 64
_ISO_MOMENT = re.compile(r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d.*)?")


class LevelMatcher(Struct, frozen=True, dict=True):
    """Gives each value its *place* among a factor's levels, or MISSING or UNSEEN.

    The fields are the factor's own. `codes` are the source's codes, where the levels were value labels.
    """

    name: str
    levels: tuple[str, ...]
    flagged: bool
    codes: Codes
    na: Codes

    @property
    def known(self) -> tuple[str, ...]:
        """The levels that a value can have: all but the one for missing."""
        return self.levels[:-1] if self.flagged else self.levels

    @cached_property
    def reads_numbers(self) -> bool:
        """Whether the levels were plain numbers. Only then are the texts 12.0 and 012 the level 12."""
        return not self.codes and all(map(_is_plain_number, self.known))

    def read(
        self,
        table: Table,
        column: str,
        problems: Problems,
        may_be_new: bool = False,
        blank_is_new: bool = False,
        lacks_rare: bool = False,
    ) -> Integers:
        """The places of a table's column, once the rows without a level have been reported.

        If a level `may_be_new`, its row is scored as the average, and with `blank_is_new` so is a gap.
        `lacks_rare` says that the model left out some of training's levels.
        """
        metadata = table.metadata
        series = _cells(table, column)
        places = self._table_places(table, series)
        if self.codes and metadata.separator is not None:
            complaint = "which is one level's code and another's label: save the file with its types"
            problems.report(self._is_code_or_label(series), f'{self.name} is "', series, f'", {complaint}')
        if places.min(initial=0) >= 0:
            return places

        averaged = ", so it scores as the average level"
        complaint = (
            "a level that was rare or not seen in training" if lacks_rare else "a level not seen in training"
        )
        unseen = (f'{self.name} is "', as_text(series), f'", {complaint}')
        problems.report(places == UNSEEN, *unseen, averaged * may_be_new, fatal=not may_be_new)
        if self.flagged:
            return np.where(places == MISSING, len(self.known), places)
        problems.report(
            places == MISSING, f"{self.name} is missing", averaged * blank_is_new, fatal=not blank_is_new
        )
        return places

    def find(self, table: Table, column: str) -> Integers:
        """The places of a table's column, where MISSING and UNSEEN are no problem."""
        return self._table_places(table, _cells(table, column))

    def _table_places(self, table: Table, series: pl.Series) -> Integers:
        metadata = table.metadata
        places = self._column_places(series, metadata.codings.get(series.name))
        if places.min(initial=0) == UNSEEN and is_written(series) and self.reads_numbers:
            return np.where(places == UNSEEN, self.amount_places(series, metadata.options.decimal), places)
        return places

    def places(self, values: Sequence[Any]) -> list[int]:
        """The place of each text or number."""
        names = [value_name(value) for value in values]
        places = match_names(names, self.known, by_number=False)
        if self.codes:
            labels = set(map(level_key, self.known))
            for index, (value, name) in enumerate(zip(values, names, strict=True)):
                if _is_number(value):
                    places[index] = self._by_number.get(value, UNSEEN)
                elif level_key(name) in labels:
                    continue
                elif name.strip() in self._by_number:
                    places[index] = self._by_number[name.strip()]
                elif number_in(name) is not None:  # The text 1 is a code here, and not the label Yes.
                    places[index] = self._by_number.get(number_in(name), UNSEEN)
        elif UNSEEN in places:
            for index, (value, name) in enumerate(zip(values, names, strict=True)):
                if places[index] == UNSEEN and (self.reads_numbers or _is_number(value)):
                    places[index] = self._by_number.get(number_in(name), UNSEEN)
        if UNSEEN in places and self.by_moment:
            for index, name in enumerate(names):
                if places[index] == UNSEEN and (moment := _moment_in(name)) is not None:
                    places[index] = self.by_moment.get(moment, UNSEEN)
        if self.na:
            blanks = NaValues.of(self.na)
            for index, name in enumerate(names):
                if places[index] < 0 and blanks.has_text(name):
                    places[index] = MISSING
        return places

    def amount_places(self, texts: pl.Series, decimal: str | None = None) -> Integers:
        """Levels that were numbers may be written as numbers are: 12% or $1,200."""

        def places_in(form: NumberFormat) -> Integers:
            return self._column_places(pl.Series(read_numbers(texts, form).values))

        if decimal is not None:
            places = places_in(format_of(decimal))
        else:
            # 1,200 has two readings, and counts where just one of them is a level.
            large = places_in(NumberFormat("thousands", "thousands"))
            small = places_in(NumberFormat("decimal", "decimal"))
            disagree = (large >= 0) & (small >= 0) & (large != small)
            places = np.where(disagree, UNSEEN, np.maximum(large, small))
        return np.where(places >= 0, places, UNSEEN)

    @cached_property
    def by_moment(self) -> dict[datetime, int]:
        """The places, if the levels are distinct dates or times. A file may write those in another way."""
        places = {}
        for place, name in enumerate(self.known):
            moment = _moment_in(name)
            if moment is None or moment in places:
                return {}
            places[moment] = place
        return places

    @cached_property
    def _by_number(self) -> dict[Any, int]:
        """The place of each code or, without codes, of each number that only one level spells."""
        keys: Sequence[Any] = self.codes or [number_in(name) for name in self.known]
        places: dict[Any, int] = {}
        for place, key in enumerate(keys):
            places[key] = UNSEEN if key in places else place
        # A column of 32-bit floats gives 0.1 as 0.10000000149.
        rounded_places: dict[Any, int] = {}
        for key, place in places.items():
            if isinstance(key, float) and abs(key) < 1e38:
                rounded = float(np.float32(key))
                rounded_places[rounded] = UNSEEN if rounded in rounded_places else place
        return rounded_places | places | {None: UNSEEN}

    def _column_places(self, series: pl.Series, coding: Coding | None = None) -> Integers:
        """The place of each row. `coding` has the value labels that the column's file declares."""
        if isinstance(series.dtype, pl.Struct) and series.dtype == MIXED:
            numbers = series.struct.field(NUMBER)
            by_text = self._column_places(as_text(series))
            return np.where(numbers.is_null().to_numpy(), by_text, self._column_places(numbers))
        if coding is None and len(series) <= _FEW_ROWS and is_text(series):
            return np.array(self.places([text or "" for text in series.to_list()]), dtype=np.int32)
        if series.dtype == pl.Duration and self.reads_numbers:
            series = pl.Series(series.name, as_numbers(series).values)
        codes, values = distinct_values(series)
        if series.dtype == pl.Duration:  # The levels are times of day, such as 08:00:00.
            values = [str(value).zfill(8) for value in values]
        if coding is None or not coding.labels:
            return recode(codes, self.places(values))
        return recode(codes, self._labelled_places(values, coding))

    def _labelled_places(self, codes: Sequence[Any], coding: Coding) -> list[int]:
        """A file's label outranks its code, since two files may number the same labels differently."""
        if coding.conflict is not None:
            raise DataError(f"{coding.conflict}. Code the files alike, or score them one at a time.")
        by_code = self.places(codes)
        by_label = self._places_of_labels(coding)
        taken = {place for place in by_label.values() if place >= 0}
        if self.codes and not taken and set(self.codes) <= coding.labels.keys():
            return by_code  # Every code has other words, as in a translation.
        if not self.codes:  # Training had either the labels or the codes, without knowing which.
            as_codes = {place for place in self.places(list(coding.labels)) if place >= 0}
            if len(as_codes) > len(taken):
                return by_code
        places = []
        for code, place in zip(codes, by_code, strict=True):
            if code not in by_label:
                # The level of this code may have moved to another code in this file.
                places.append(UNSEEN if place in taken else place)
            elif place == MISSING or (place >= 0 and self._had_label(place, coding.labels[code])):
                places.append(place)
            else:
                places.append(by_label[code])
        return places

    def _places_of_labels(self, coding: Coding) -> dict[Code, int]:
        """The level that each of a file's labels names, by the label's code."""
        codes = list(coding.labels)
        by_name = replace(self, codes=())
        places = by_name.places(level_names(codes, coding))
        if not self.codes:  # Where training had only labels, two codes with one label were one level.
            plain = by_name.places(list(coding.labels.values()))
            places = [place if place >= 0 else other for place, other in zip(places, plain, strict=True)]
        return dict(zip(codes, places, strict=True))

    def _had_label(self, place: int, label: str) -> bool:
        """Whether a level had this label in training. If two codes had it, the level is like "Other (4)"."""
        if not self.codes:
            return False
        with_code = level_key(f"{label.strip()} ({value_name(self.codes[place])})")
        return level_key(self.levels[place]) in (with_code, level_key(label))

    def _is_code_or_label(self, text: pl.Series) -> Flags:
        """A text file doesn't tell a code from a label, which matters where the labels are numbers too."""
        by_code = {value_name(code): place for place, code in enumerate(self.codes)}
        clashing = [name for place, name in enumerate(self.known) if by_code.get(name, place) != place]
        return text_cells(text).str.strip_chars().is_in(clashing).fill_null(False).to_numpy()


def _cells(table: Table, column: str) -> pl.Series:
    return NaValues.of(missing_codes(table.metadata, column)).from_series(table.cells(column))


def _moment_in(name: str) -> datetime | None:
    """The date or time that a name spells in ISO's order. A date stands for its midnight."""
    text = name.strip().upper()
    try:
        return datetime.fromisoformat(text) if _ISO_MOMENT.fullmatch(text) else None
    except ValueError:
        return None


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def _is_plain_number(name: str) -> bool:
    number = number_in(name)
    return number is not None and number_name(number) == name

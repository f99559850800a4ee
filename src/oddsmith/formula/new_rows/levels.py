"""Finds the level of each new value of a factor, from the value alone and what the model stores."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl
from msgspec.structs import replace

from oddsmith.base.arrays import Flags, Integers
from oddsmith.base.errors import DataError
from oddsmith.columns.cells import MIXED, NUMBER, as_text
from oddsmith.columns.levels import MISSING, UNSEEN, distinct_values, is_text, match_names, recode, value_name
from oddsmith.columns.missing import Blanks, missing_codes
from oddsmith.columns.numbers import NumberFormat, as_numbers, format_of, is_written, read_numbers, text_cells
from oddsmith.columns.options import Code, Coding, Loaded
from oddsmith.columns.spellings import level_key, number_in, number_name
from oddsmith.columns.table import Table
from oddsmith.columns.value_labels import level_names
from oddsmith.formula.new_rows.problems import Problems
from oddsmith.formula.terms.variables import Factor

_FEW_ROWS = 64


def reads_numbers(factor: Factor) -> bool:
    """Whether its levels were plain numbers. Only then are the texts 12.0 and 012 the level 12."""
    numbers = map(number_in, factor.known)
    return not factor.codes and all(
        number is not None and number_name(number) == name
        for number, name in zip(numbers, factor.known, strict=True)
    )


def factor_places(factor: Factor, values: Sequence[Any]) -> list[int]:
    """The level of each text or number: its place, or MISSING or UNSEEN."""
    names = [value_name(value) for value in values]
    places = match_names(names, factor.known, by_number=False)
    if factor.codes:
        by_code, labels = _places_by_number(factor), set(map(level_key, factor.known))
        for index, (value, name) in enumerate(zip(values, names, strict=True)):
            if _is_number(value):
                places[index] = by_code.get(value, UNSEEN)
            elif level_key(name) not in labels and name.strip() in by_code:
                places[index] = by_code[name.strip()]
            elif level_key(name) not in labels and number_in(name) is not None:  # Not 1 for a label Yes.
                places[index] = by_code.get(number_in(name), UNSEEN)
    elif UNSEEN in places:
        by_number, spells_numbers = _places_by_number(factor), reads_numbers(factor)
        for index, (value, name) in enumerate(zip(values, names, strict=True)):
            if places[index] == UNSEEN and (spells_numbers or _is_number(value)):
                places[index] = by_number.get(number_in(name), UNSEEN)
    if not factor.na:
        return places
    blanks = Blanks.of(factor.na)
    return [
        MISSING if (place < 0 and blanks.has_text(name)) else place
        for name, place in zip(names, places, strict=True)
    ]


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def _places_by_number(factor: Factor) -> dict[Any, int]:
    """The place of each code or, without codes, of each number that only one level spells."""
    keys: Sequence[Any] = factor.codes or [number_in(name) for name in factor.known]
    places: dict[Any, int] = {}
    for place, key in enumerate(keys):
        places[key] = UNSEEN if key in places else place
    # A column of 32-bit floats gives 0.1 as 0.10000000149.
    images: dict[Any, int] = {}
    for key, place in places.items():
        if isinstance(key, float) and abs(key) < 1e38:
            image = float(np.float32(key))
            images[image] = UNSEEN if image in images else place
    return images | places | {None: UNSEEN}


def read_factor(factor: Factor, table: Table, name: str, problems: Problems) -> Integers:
    """The codes of the column `name`, once the rows without a level have been reported."""
    series, loaded = table.cells(name), table.loaded
    if loaded is not None:
        series = Blanks.of(missing_codes(loaded, name)).from_series(series)
    codes = _places(factor, series, loaded)
    if factor.codes and loaded is not None and loaded.separator is not None:
        unsure = _code_or_label(factor, series)
        complaint = "which is one level's code and another's label: save the file with its types"
        problems.report(unsure, f'{factor.name} is "', series, f'", {complaint}')
    if codes.min(initial=0) >= 0:
        return codes
    if is_written(series) and (codes == UNSEEN).any() and reads_numbers(factor):
        codes = np.where(codes == UNSEEN, amount_places(factor, series, loaded), codes)
    problems.report(
        codes == UNSEEN, f'{factor.name} is "', as_text(series), '", a level not seen in training'
    )
    if factor.flagged:
        return np.where(codes == MISSING, len(factor.known), codes)
    problems.report(codes == MISSING, f"{factor.name} is missing")
    return codes


def _places(factor: Factor, series: pl.Series, loaded: Loaded | None) -> Integers:
    if isinstance(series.dtype, pl.Struct) and series.dtype == MIXED:
        numbers = series.struct.field(NUMBER)
        by_text = _places(factor, as_text(series), None)
        return np.where(numbers.is_null().to_numpy(), by_text, _places(factor, numbers, None))
    coding = None if loaded is None else loaded.codings.get(series.name)
    if coding is None and len(series) <= _FEW_ROWS and is_text(series):
        # Coding the column would take longer.
        return np.array(factor_places(factor, [text or "" for text in series.to_list()]), dtype=np.int32)
    if series.dtype == pl.Duration and reads_numbers(factor):
        series = pl.Series(series.name, as_numbers(series).values)
    codes, values = distinct_values(series)
    if series.dtype == pl.Duration:  # The levels are times of day, such as 08:00:00.
        values = [str(value).zfill(8) for value in values]
    if coding is None or not coding.labels:
        return recode(codes, factor_places(factor, values))
    return recode(codes, _labelled_places(factor, values, coding))


def _labelled_places(factor: Factor, codes: Sequence[Any], coding: Coding) -> list[int]:
    """A file's label outranks its code, since two files may number the same labels differently."""
    if coding.conflict is not None:
        raise DataError(f"{coding.conflict}. Code the files alike, or score them one at a time.")
    by_code = factor_places(factor, codes)
    by_label = _places_of_labels(factor, coding)
    taken = {place for place in by_label.values() if place >= 0}
    if factor.codes and not taken and set(factor.codes) <= coding.labels.keys():
        return by_code  # Every code has other words, as in a translation.
    if not factor.codes:  # Training had either the labels or the codes, without knowing which.
        as_codes = {place for place in factor_places(factor, list(coding.labels)) if place >= 0}
        if len(as_codes) > len(taken):
            return by_code
    places = []
    for code, place in zip(codes, by_code, strict=True):
        if code not in by_label:
            # The level of this code may have moved to another code in this file.
            places.append(UNSEEN if place >= 0 and place in taken else place)
        elif place == MISSING or (place >= 0 and _shares_label(factor, place, coding.labels[code])):
            places.append(place)
        else:
            places.append(by_label[code])
    return places


def _places_of_labels(factor: Factor, coding: Coding) -> dict[Code, int]:
    """The level that each of a file's labels names, by the label's code."""
    codes, by_name = list(coding.labels), replace(factor, codes=())
    places = factor_places(by_name, level_names(codes, coding))
    if not factor.codes:  # Where training had only labels, two codes with one label were one level.
        plain = factor_places(by_name, list(coding.labels.values()))
        places = [place if place >= 0 else other for place, other in zip(places, plain, strict=True)]
    return dict(zip(codes, places, strict=True))


def _shares_label(factor: Factor, place: int, label: str) -> bool:
    """Whether a level had this label in training. Where two codes had it, the level is like "Other (4)"."""
    if not factor.codes:
        return False
    own = level_key(f"{label.strip()} ({value_name(factor.codes[place])})")
    return level_key(factor.levels[place]) in (own, level_key(label))


def _code_or_label(factor: Factor, text: pl.Series) -> Flags:
    """A text file doesn't tell a code from a label, which matters where the labels are numbers too."""
    by_code = {value_name(code): place for place, code in enumerate(factor.codes)}
    clashing = [name for place, name in enumerate(factor.known) if by_code.get(name, place) != place]
    return text_cells(text).str.strip_chars().is_in(clashing).fill_null(False).to_numpy()


def amount_places(factor: Factor, series: pl.Series, loaded: Loaded | None) -> Integers:
    """Levels that were numbers may be written as numbers are: 12% or $1,200."""
    if loaded is not None and loaded.given.decimal is not None:
        readings = [format_of(loaded.given.decimal)]
    else:
        readings = [NumberFormat("thousands", "thousands"), NumberFormat("decimal", "decimal")]
    numbers = (pl.Series(read_numbers(series, form).values) for form in readings)
    first, *others = (_places(factor, each, None) for each in numbers)
    for other in others:  # 1,200 has two readings, and counts where just one of them is a level.
        first = np.where((first >= 0) & (other >= 0) & (first != other), UNSEEN, np.maximum(first, other))
    return np.where(first >= 0, first, UNSEEN)

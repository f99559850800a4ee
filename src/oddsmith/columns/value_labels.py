"""Codes with value labels, as SPSS, Stata and SAS keep them: whether they are categories, and their names."""

from collections import Counter
from collections.abc import Mapping, Sequence

import polars as pl

from oddsmith.base.records import replace
from oddsmith.columns.levels import distinct_values, is_text, value_name
from oddsmith.columns.metadata import Coding
from oddsmith.columns.options import Code
from oddsmith.columns.sentinels import is_non_answer
from oddsmith.columns.spellings import level_key

_MOST_STRAY_CODES = 10
_STRAY_SHARE = 0.03


def are_categories(codes: Sequence[Code], coding: Coding) -> bool:
    """Whether the codes that occur are categories, and not a scale with a few of its points labelled."""
    if coding.measure == "category" or any(isinstance(code, str) for code in codes):
        return True
    answers = sorted(code for code in codes if not is_non_answer(coding.labels.get(code, "")))
    named = [code for code in answers if code in coding.labels]
    unnamed = len(answers) - len(named)
    if not unnamed:
        return bool(named)
    between = answers.index(named[-1]) - answers.index(named[0]) + 1 - len(named) if named else 0
    # SPSS calls short scales nominal by default, so labels at just the two ends overrule it.
    if coding.measure == "nominal" and not (len(named) == 2 and between == unnamed):
        return unnamed <= len(named) and len(named) > 1
    return unnamed < len(named) and 2 * between < len(named)


def without_strays(series: pl.Series, codes: Sequence[Code], coding: Coding) -> Sequence[Code]:
    """The numeric `codes`, less those without a label if they are only a few slips beside the labelled."""
    named = [code for code in codes if code in coding.labels]
    unnamed = [code for code in codes if code not in coding.labels]
    if len(named) < 2 or len(unnamed) > _MOST_STRAY_CODES:
        return codes
    # Values between the labelled ones are the points of a scale, however rare.
    if any(float(named[0]) < float(code) < float(named[-1]) for code in unnamed):
        return codes
    rows = series.cast(pl.Float64).is_in(list(map(float, unnamed))).sum()
    return named if rows < _STRAY_SHARE * series.count() else codes


def level_names(codes: Sequence[Code], coding: Coding) -> list[str]:
    """Each code's label, or else the code. Where two would share a name, each has its code beside it."""

    def name(code: Code) -> str:
        return coding.labels.get(code, "").strip() or value_name(code)

    # Sharing is judged by all the file's labels, so that a name doesn't depend on which rows there are.
    uses = Counter(level_key(name(code)) for code in coding.labels)

    def is_shared(code: Code) -> bool:
        return uses[level_key(name(code))] > (code in coding.labels)

    return [f"{name(code)} ({value_name(code)})" if is_shared(code) else name(code) for code in codes]


def occurring_codes(series: pl.Series) -> list[Code]:
    """The distinct codes in a column, sorted."""
    return sorted(code for code in distinct_values(series)[1] if code != "")


def labelled(series: pl.Series, coding: Coding, codes: Sequence[Code] | None = None) -> pl.Series:
    """The column as levels, in the order of the `codes`, which default to those that occur."""
    known = occurring_codes(series) if codes is None else codes
    names = dict(zip(known, level_names(known, coding), strict=True))
    places, values = distinct_values(series)
    levels = pl.Series(series.name, [*map(names.get, values), None], pl.Enum(list(names.values())))
    return levels.gather(places)


def with_labels(series: pl.Series, coding: Coding | None) -> pl.Series:
    """A column for people to read: the labels of coded categories, and any other column as it is."""
    if coding is None or not coding.labels or not holds_codes(series, coding):
        return series
    # Labelled codes count even where they don't occur, so that a few rows are judged like many.
    is_word = is_text(series)
    codes = {*occurring_codes(series), *(code for code in coding.labels if isinstance(code, str) == is_word)}
    if not are_categories(sorted(codes), coding):
        return series
    return labelled(series, coding, sorted(codes))


def holds_codes(series: pl.Series, coding: Coding | None) -> bool:
    """Whether a column holds the codes of a coding, and not yet their labels."""
    if coding is None or series.dtype == pl.Enum:
        return False
    if series.dtype.is_numeric():
        return bool(coding.labels) or coding.measure == "category"
    return is_text(series) and bool(coding.labels)


def merged_codings(by_file: Mapping[str, Mapping[str, Coding]]) -> dict[str, Coding]:
    """The codings of several files that are read as one table."""
    merged: dict[str, Coding] = {}
    sources: dict[tuple[str, Code], str] = {}
    for file, codings in by_file.items():
        for column, coding in codings.items():
            known = merged.get(column, coding)
            conflict = known.conflict
            for code, label in coding.labels.items():
                first = sources.setdefault((column, code), file)
                if level_key(known.labels.get(code, label)) != level_key(label):
                    conflict = conflict or (
                        f'In {column}, the code {value_name(code)} is "{known.labels[code]}" in {first}, '
                        f'but "{label}" in {file}'
                    )
            merged[column] = replace(known, labels={**coding.labels, **known.labels}, conflict=conflict)
    return merged

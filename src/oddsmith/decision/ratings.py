"""An ordered rating as a score, such as a radiologist's five grades from normal to abnormal."""

from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl

from oddsmith.base.arrays import Floats
from oddsmith.base.errors import DataError
from oddsmith.base.words import listed, option
from oddsmith.columns.levels import value_name
from oddsmith.columns.metadata import Coding
from oddsmith.columns.sentinels import is_non_answer
from oddsmith.columns.spellings import number_in
from oddsmith.decision.thresholds import Ratings


def read_ratings(series: pl.Series, coding: Coding) -> tuple[Floats, Ratings] | None:
    """Each row's number and the ratings' names, or None if the column is not one of ratings.

    A rating's number is its code in a labelled file, and otherwise its place in the declared order, from 1.
    """
    if not isinstance(series.dtype, pl.Enum):
        return None
    names = series.dtype.categories.to_list()
    spelled = [number_in(name) for name in names]
    if None not in spelled and (not coding.is_ranked or _rises(spelled)):
        return None  # Numbers are their own scale.
    if not coding.is_ranked:
        raise unranked(series)
    _refuse_non_answers(series, names)
    codes = {value_name(label).strip(): code for code, label in coding.labels.items()}
    numbers = [codes.get(name, number) for name, number in zip(names, spelled, strict=True)]
    if not (all(isinstance(number, int | float) for number in numbers) and _rises(numbers)):
        numbers = list(range(1, len(names) + 1))
    lookup = np.array([*numbers, np.nan], dtype=float)
    places = series.to_physical().cast(pl.Int64).fill_null(-1).to_numpy()
    return lookup[places], tuple(zip(lookup[:-1].tolist(), names, strict=True))


def _refuse_non_answers(series: pl.Series, names: list[str]) -> None:
    """Beyond the real ratings, "Refused" would count as the most extreme. Among them, "Unsure" is one."""
    answers = [place for place, name in enumerate(names) if not is_non_answer(name)] or [0]
    beyond = [name for name in (*names[: answers[0]], *names[answers[-1] + 1 :]) if (series == name).any()]
    if beyond:
        raise DataError(
            f'{series.name} has "{beyond[0]}" at one end of its ratings, and that is no rating. '
            f"Say that it means missing: {option('na', beyond)}"
        )


def unranked(series: pl.Series) -> DataError:
    """The error for categories that are given as scores, but have no order."""
    names = series.drop_nulls().cast(pl.String).unique(maintain_order=True).str.slice(0, 40).to_list()
    return DataError(
        f"{series.name} holds categories in no declared order ({listed(names)}), so they can't rank the "
        "rows. Give numbers, or declare the order: in an ordered Categorical or an Enum, or by a labelled "
        "file's codes."
    )


def _rises(numbers: list[Any]) -> bool:
    return all(below < above for below, above in pairwise(numbers))

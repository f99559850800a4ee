"""An ordered rating as a score, such as a radiologist's five grades from normal to abnormal."""

from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl

from oddsmith.base.arrays import Floats
from oddsmith.base.errors import DataError
from oddsmith.base.words import listed
from oddsmith.data.levels import value_name
from oddsmith.data.options import Coding
from oddsmith.data.spellings import number_in
from oddsmith.decision.thresholds import Ratings


def read_ratings(series: pl.Series, coding: Coding) -> tuple[Floats, Ratings] | None:
    """Each row's number and the ratings' names, or None if the column is not one of ratings.

    A rating's number is its code in a labelled file, and otherwise its place in the declared order, from 1.
    """
    if not isinstance(series.dtype, pl.Enum):
        return None
    names = series.dtype.categories.to_list()
    spelt = [number_in(name) for name in names]
    if None not in spelt and (not coding.is_ranked or _rises(spelt)):
        return None  # Numbers are their own scale.
    if not coding.is_ranked:
        raise DataError(
            f"{series.name} holds categories in no declared order ({listed(names)}), so they can't rank the "
            "rows. Make it an ordered Categorical or an Enum, lowest rating first, or give numbers."
        )
    codes = {value_name(label).strip(): code for code, label in coding.labels.items()}
    numbers = [codes.get(name, number) for name, number in zip(names, spelt, strict=True)]
    if not (all(isinstance(number, int | float) for number in numbers) and _rises(numbers)):
        numbers = list(range(1, len(names) + 1))
    lookup = np.array([*numbers, np.nan], dtype=float)
    places = series.to_physical().cast(pl.Int64).fill_null(-1).to_numpy()
    return lookup[places], tuple(zip(lookup[:-1].tolist(), names, strict=True))


def _rises(numbers: list[Any]) -> bool:
    return all(below < above for below, above in pairwise(numbers))

"""The index of a pandas frame: its named levels as columns, and checks that rows are paired rightly."""

from collections.abc import Collection, Mapping
from itertools import combinations
from typing import Any

import numpy as np
import polars as pl

from oddsmith.base.errors import DataError
from oddsmith.columns.convert.series import is_dask_frame, is_pandas, to_series
from oddsmith.columns.infer.identifiers import identifier_kind, names_identifier


def with_index(data: Any, wanted: Collection[str] | None = None) -> Any:
    """A pandas frame with the named levels of its index, or just those `wanted`, as columns."""
    if is_dask_frame(data):
        name = data.index.name
        return data.reset_index() if name in (wanted or ()) and name not in data.columns else data
    if not is_pandas(data, "DataFrame"):
        return data
    named = [name for name in data.index.names if isinstance(name, str) and name not in data.columns]
    levels = [name for name in named if wanted is None or name in wanted]
    return data.reset_index(levels) if levels else data


def repeated_index_levels(data: Any) -> set[str]:
    """The levels of a pandas frame's index that are identifiers, and repeat."""
    if not is_pandas(data, "DataFrame"):
        return set()
    named = [name for name in data.index.names if isinstance(name, str) and names_identifier(name)]
    levels = (to_series(data.index.get_level_values(name).to_series(), name) for name in named)
    return {level.name for level in levels if identifier_kind(level) == "repeated identifier"}


def check_aligned(given: Mapping[str, Any]) -> None:
    """Refuse pandas objects whose indexes disagree. Rows are paired by position here, and by index there."""
    indexed = [(role, each) for role, each in given.items() if is_pandas(each, "DataFrame", "Series")]
    for (role, each), (other_role, other) in combinations(indexed, 2):
        check_index(each.index, role, other, other_role)


def index_of(*given: Any) -> Any:
    """The first pandas index among these, if there is one."""
    return next((each.index for each in given if is_pandas(each, "DataFrame", "Series")), None)


def with_index_of(table: pl.DataFrame, data: Any) -> Any:
    """A table that has a row for each of `data`'s, as a pandas frame with any index that `data` has."""
    frame = table.to_pandas()
    if is_pandas(data, "DataFrame"):
        frame.index = data.index
    elif is_pandas(data, "Series") and len(frame) == 1 and data.name is not None:
        frame.index = [data.name]  # One row, as `frame.loc[name]` gives it.
    return frame


def check_index(index: Any, role: str, given: Any, given_role: str) -> None:
    """Refuse `given` if its index contradicts this one. An index of another type, or a reset one, can't."""
    other = index_of(given)
    if index is None or other is None or len(index) != len(other) or index.nlevels != other.nlevels:
        return
    if index.equals(other):
        return
    if other.isin(index).all() and index.isin(other).all():
        found = "the same pandas index in different orders"
    elif index.dtype == other.dtype and not _is_reset(index) and not _is_reset(other):
        found = "different pandas indexes, so they seem to be other rows"
    else:
        return
    raise DataError(
        f"The {role} and the {given_role} have {found}. To pair rows by index, reindex one like the other; "
        f"to pair them by position, give the {given_role} as .to_numpy()."
    )


def _is_reset(index: Any) -> bool:
    return np.array_equal(index, np.arange(len(index)))

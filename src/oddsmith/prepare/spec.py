"""`FitSpec`: what a fit is told about its rows, checked before any data are read."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from oddsmith.base.caching import cached_property
from oddsmith.base.errors import DataError
from oddsmith.base.words import option
from oddsmith.columns.convert.pandas_index import check_aligned, with_index
from oddsmith.dataset.access import SourceOptions, open_dataset
from oddsmith.dataset.dataset import Dataset
from oddsmith.formula.expand import DOT, has_dot, names_in
from oddsmith.formula.syntax import Syntax, parse
from oddsmith.sampling.splits import Split

_NOT_ARRAYS = str | bool | Split | None


@dataclass(frozen=True)
class FitSpec:
    """The arguments of `fit` that concern the rows. Labels, weights and a split may be names or arrays."""

    target: Any
    event: Any = None
    ordered: Any = None
    weights: Any = None
    offset: str | None = None
    missing: str = "drop"
    split: Any = None
    seed: int = 0

    def __post_init__(self) -> None:
        if self.missing not in ("drop", "indicator"):
            raise DataError(
                f"missing is {self.missing!r:.60}. Use {option('missing', 'drop')} to leave "
                f"incomplete rows out, or {option('missing', 'indicator')} to keep them."
            )
        if self.offset is not None and not isinstance(self.offset, str):
            raise DataError(
                "offset must name a column, so that new rows can bring their own. Add it to the table."
            )
        if self.weights is True:
            raise DataError("weights is True. Name the column of weights, or give one for each row.")
        object.__setattr__(self, "split", _read_split(self.split))
        object.__setattr__(self, "target", _number_as_name(self.target))
        object.__setattr__(self, "weights", _number_as_name(self.weights))

    @property
    def is_ordered(self) -> bool:
        """Whether the labels are said to have an order."""
        return self.ordered is not None and self.ordered is not False

    @property
    def has_formula(self) -> bool:
        """Whether the target is a formula, and not a column's name or the labels themselves."""
        return isinstance(self.target, str) and "~" in self.target

    @cached_property
    def sides(self) -> tuple[Syntax | None, Syntax]:
        """The formula's left and right sides. Labels that are given as an array have no left side."""
        left: Syntax | None = None
        right = DOT
        if self.has_formula:
            left, right = parse(self.target)
        elif isinstance(self.target, str):
            left = Syntax("name", self.target)
        if self.offset is not None:
            offset = Syntax("call", "offset", (Syntax("name", self.offset),))
            right = Syntax("chain", "", (right, offset), ("+",))
        return left, right

    @cached_property
    def roles(self) -> dict[str, str]:
        """By role, the columns that are named to weigh or split the rows."""
        given = {"weights": self.weights, "split": self.split}
        if isinstance(self.split, Split):
            given |= {"subject": self.split.by, "time": self.split.time}
        return {role: name for role, name in given.items() if isinstance(name, str)}

    @cached_property
    def arrays(self) -> dict[str, Any]:
        """By role, whatever comes beside the table with a value for each row."""
        given = {"labels": self.target, "weights": self.weights, "split": self.split}
        return {role: each for role, each in given.items() if not isinstance(each, _NOT_ARRAYS)}

    def columns(self) -> set[str] | None:
        """The columns that the fit will use, or None if that is all of them."""
        _, right = self.sides
        return None if has_dot(right) else self._named_columns()

    def open(self, data: Any, options: SourceOptions) -> Dataset:
        """The data as a Dataset, with the columns that the fit will use and the arrays beside them."""
        return open_dataset(self.ready(data), options, self.columns(), self.arrays)

    def ready(self, data: Any) -> Any:
        """The data, with any level of a pandas index that is asked for by name as a column."""
        check_aligned({"data": data, **self.arrays})
        return data if isinstance(data, np.ndarray) else with_index(data, self._named_columns())

    def _named_columns(self) -> set[str]:
        left, right = self.sides
        return {*names_in(right), *names_in(left or DOT), *self.roles.values()}


def _number_as_name(given: Any) -> Any:
    """Pandas numbers the columns of a table without a header."""
    return str(given) if type(given) is int else given


def _read_split(split: Any) -> Any:
    """Shares become a Split. A column's name, or an array that marks each row's part, stays as it is."""
    if isinstance(split, int | float):
        raise DataError(
            f"The split is {split!r}. Give a share for each part, as in {option('split', (60, 20, 20))}."
        )
    if isinstance(split, str):
        are_shares = "/" in split and not any(map(str.isalpha, split))
    else:
        are_shares = isinstance(split, tuple | list | np.ndarray) and len(split) <= 4
    return Split(split) if are_shares else split

"""The table of characteristics, or "Table 1": each column described in each group of rows."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import combinations
from typing import Any

import numpy as np
import polars as pl
from msgspec import Struct, field

from oddsmith.base.arrays import Floats
from oddsmith.base.errors import DataError, LimitError
from oddsmith.base.words import listed
from oddsmith.columns.names import find_column
from oddsmith.inference.study.tally import Tallied, Tally, with_whole_counts
from oddsmith.notes.note import Note
from oddsmith.sampling.design import INDEPENDENT, StudyDesign

OVERALL = "(all)"
UNGROUPED = "(missing)"
MOST_GROUPS = 30
MOST_LEVELS = 500
# A number whose skewness is larger than this, either way, is better described by its median.
MOST_SKEWNESS = 1.0

_TEXTS = ("variable", "label", "level", "group", "summary")
_FIGURES = (
    *("n", "missing", "share", "mean", "std_dev"),
    *("median", "lower_quartile", "upper_quartile", "std_difference"),
)


class Characteristics(Struct, frozen=True):
    """Some columns, tallied by groups of rows.

    Attributes:
        by: The name of the column that makes the groups, if there are any.
        groups: Their names. Rows that belong to none have the code -1.
        sizes: The tally of the groups themselves.
        variable_labels: What to call each column.
        notes: What was noticed in reading the table.
        design: How the rows were drawn.
        undescribed: The columns that were passed over, each with what it is, such as "date".
    """

    by: str | None
    groups: tuple[str, ...]
    sizes: Tally
    tallies: Sequence[Tally]
    variable_labels: Mapping[str, str]
    notes: Sequence[Note] = ()
    design: StudyDesign = INDEPENDENT
    undescribed: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        check_groups(self.by, len(self.groups))

    @property
    def is_survey(self) -> bool:
        """Whether shares and means are weighted, while counts are of the sample's rows."""
        return self.sizes.is_survey

    @property
    def columns(self) -> list[tuple[str, int | None]]:
        """The name and code of all the rows, of each group, and of any rows without a group."""
        columns: list[tuple[str, int | None]] = [(OVERALL, None)]
        columns += [(name, code) for code, name in enumerate(self.groups)]
        if self.groups and self.sizes.overall.missing:
            columns.append((UNGROUPED, -1))
        return columns

    def size(self, code: int | None) -> float:
        """The count of a group's rows, or of all."""
        rows = self.sizes.overall if code is None else self.sizes.in_group(code)
        return rows.n + rows.missing

    def table(self, medians: Collection[str] | None = None) -> pl.DataFrame:
        """A row for each number or level, in each group.

        `medians` names the numbers whose `summary` is "median". By default those are the skewed ones.
        """
        if medians is not None:
            medians = self._numbers_named([medians] if isinstance(medians, str) else medians)
        rows = [row for tally in self.tallies for row in self._rows(tally, medians)]
        schema = dict.fromkeys(_TEXTS, pl.String()) | dict.fromkeys(_FIGURES, pl.Float64())
        return with_whole_counts(pl.DataFrame(rows, schema).fill_nan(None), "n", "missing")

    def _numbers_named(self, wanted: Collection[str]) -> set[str]:
        by_name = {tally.name: tally for tally in self.tallies}
        names = {find_column(list(by_name), name, "the medians") for name in wanted}
        if counted := sorted(name for name in names if by_name[name].categories is not None):
            raise DataError(f"Levels have counts and no median. Leave {listed(counted)} out of the medians.")
        return names

    def _rows(self, tally: Tally, medians: Collection[str] | None) -> Iterator[dict[str, Any]]:
        parts = [tally.overall if code is None else tally.in_group(code) for _, code in self.columns]
        compared = [part for part in parts[1 : 1 + len(self.groups)] if part.n]
        about = {"variable": tally.name, "label": self.variable_labels.get(tally.name, tally.name)}
        names = [name for name, _ in self.columns]
        categories = tally.categories
        if not categories:
            is_skewed = abs(tally.overall.skewness) > MOST_SKEWNESS
            wants_median = is_skewed if medians is None else tally.name in medians
            difference = _mean([_of_means(*pair) for pair in combinations(compared, 2)])
            about |= {"summary": "median" if wants_median else "mean"}
            for name, part in zip(names, parts, strict=True):
                yield {**about, "group": name, "std_difference": difference, **_number_figures(part)}
            return

        check_levels(tally.name, len(categories))
        values = tally.overall.values
        pairs = combinations([part.at(values)[1] for part in compared], 2)
        difference = _mean([_of_shares(*pair) for pair in pairs])
        counted = [part.at(values) for part in parts]
        for place, level in enumerate(categories):
            for name, part, (counts, shares) in zip(names, parts, counted, strict=True):
                figures = {"n": counts[place], "share": shares[place], "missing": part.missing}
                row = {"level": level, "group": name, "summary": "count", "std_difference": difference}
                yield {**about, **row, **figures}


def check_groups(by: str | None, count: int) -> None:
    """Refuse more groups than a table could set side by side."""
    if count > MOST_GROUPS:
        raise LimitError(
            f"{by} has {count:,} values, and a table of characteristics has room for {MOST_GROUPS} groups. "
            "Merge them, or group by another column."
        )


def check_levels(name: str, count: int) -> None:
    """Refuse a factor whose levels would fill many pages."""
    if count > MOST_LEVELS:
        raise LimitError(
            f"{name} has {count:,} levels, and a study's table has room for {MOST_LEVELS}. "
            "Merge rare levels, or leave it out with a formula."
        )


def _number_figures(part: Tallied) -> dict[str, float]:
    return {
        "n": part.n,
        "missing": part.missing,
        "mean": part.mean,
        "std_dev": np.sqrt(part.variance),
        "median": part.quantile(0.5),
        "lower_quartile": part.quantile(0.25),
        "upper_quartile": part.quantile(0.75),
    }


# Standardised differences. They are absolute, and more than two groups get the mean over their pairs.


def _mean(differences: Sequence[float]) -> float:
    return float(np.mean(differences)) if differences else np.nan


def _of_means(first: Tallied, second: Tallied) -> float:
    """The difference in means over the root of the mean variance. Undefined if that is zero."""
    variance = (first.variance + second.variance) / 2
    return abs(first.mean - second.mean) / float(np.sqrt(variance)) if variance > 0 else np.nan


def _of_shares(first: Floats, second: Floats) -> float:
    """Yang and Dalton's: the Mahalanobis distance under the mean of the two multinomial covariances.

    That covariance is the one at the mean shares, less a matrix of rank one. So the distance has a closed
    form, by Sherman and Morrison's formula. Groups that share no level have none.
    """
    if not (first * second).any():
        return np.nan
    mean = (first + second) / 2
    pearson = float(np.sum((first - second)[mean > 0] ** 2 / mean[mean > 0]))
    return float(np.sqrt(pearson / (1 - pearson / 4)))

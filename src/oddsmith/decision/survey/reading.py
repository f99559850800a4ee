"""Reads the design of scores that a user brings with `od.Sampling`, for rows that are in memory."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from oddsmith.base.arrays import Flags, Floats, Integers
from oddsmith.base.errors import DataError
from oddsmith.base.words import counted
from oddsmith.columns.convert.series import to_series
from oddsmith.columns.frame_table import FrameTable
from oddsmith.columns.levels import to_levels
from oddsmith.decision.columns import as_floats, name_of
from oddsmith.decision.survey.rows import SurveyRows
from oddsmith.decision.survey.strata import refuse_lonely_strata
from oddsmith.sampling.declarations import Sampling
from oddsmith.sampling.design import StudyDesign
from oddsmith.sampling.domain import domain_columns, flagged_rows, rows_in_domain
from oddsmith.sampling.layout import RowUnits, SampleLayout, UnitCounts


@dataclass(frozen=True, eq=False)
class DesignReader:
    """Reads what a `sampling` names in a `table`, or gives as arrays, for so many `rows`."""

    sampling: Sampling
    table: FrameTable | None
    rows: int

    def in_domain(self) -> Flags:
        """Whether each row is to be analysed."""
        domain = self.sampling.domain
        if domain is None:
            return np.ones(self.rows, dtype=bool)
        if isinstance(domain, str):
            return rows_in_domain(self._table("domain", domain), domain)
        return flagged_rows(self._series(domain, "domain"))

    def clusters(self, is_used: Flags) -> Integers | None:
        """Each row's cluster, as it is named within its stratum."""
        if self.sampling.cluster is None or self.sampling.cluster is False:
            return None
        return self._levels(self.sampling.cluster, "cluster", is_used)[0]

    def survey(self, clusters: Integers | None, is_used: Flags, weight_scale: float) -> SurveyRows:
        """The design of every row. Those that aren't `is_used` still count in its layout."""
        sampling = self.sampling
        if sampling.replicates is not None:
            replicates = self._replicates(is_used) * weight_scale
            return SurveyRows(design_of(sampling, replicates.shape[1]), replicates=replicates)
        design = design_of(sampling, has_clusters=clusters is not None)
        strata = np.zeros(self.rows, dtype=np.intp)
        names: tuple[str, ...] = ("",)
        if sampling.strata is not None:
            strata, names = self._levels(sampling.strata, "strata", is_used)
        layout = self._layout(strata, names, clusters)
        refuse_lonely_strata(design, layout, np.bincount(strata[is_used], minlength=len(names)))
        return SurveyRows(design, strata, layout=layout)

    def _layout(self, strata: Integers, names: tuple[str, ...], clusters: Integers | None) -> SampleLayout:
        cluster_count = 0 if clusters is None else int(clusters.max(initial=0)) + 1
        population = self.sampling.population
        populations = None
        if isinstance(population, str) or hasattr(population, "__len__"):
            populations = as_floats(self._series(population, "population"), "population")
        elif population is not None:
            populations = np.full(self.rows, float(population))
        units = RowUnits(strata, len(names), clusters, cluster_count)
        return UnitCounts.of(0, units, populations, False).layout(names, cluster_count)

    def _levels(self, given: Any, role: str, is_used: Flags) -> tuple[Integers, tuple[str, ...]]:
        series = self._series(given, role)
        levels = to_levels(series)
        if missing := np.count_nonzero(is_used & (levels.codes < 0)):
            raise DataError(f"{series.name} is missing in {counted(missing, 'row')}. Fill it in.")
        return levels.codes, tuple(levels.names)

    def _replicates(self, is_used: Flags) -> Floats:
        given = self.sampling.replicates
        if isinstance(given, str):
            given = replicate_names(self.sampling, self._table("replicates", given))
        columns = given if isinstance(given, tuple | list) else np.asarray(given).T
        replicates = np.column_stack([as_floats(self._series(each, "replicates"), "replicates") for each in columns])
        if missing := np.count_nonzero(is_used & ~np.isfinite(replicates).all(axis=1)):
            raise DataError(f"A replicate weight is missing in {counted(missing, 'row')}. Fill it in.")
        return replicates

    def _series(self, given: Any, role: str) -> pl.Series:
        if isinstance(given, str):
            table = self._table(role, given)
            return table.series(table.find(given, role))
        series = to_series(given, name_of(given, role))
        if len(series) != self.rows:
            raise DataError(
                f"{role} has {counted(len(series), 'value')} for {counted(self.rows, 'row')}. Give one for each."
            )
        return series

    def _table(self, role: str, name: str) -> FrameTable:
        if self.table is None:
            raise DataError(f"{role} is {name!r:.60}, but there is no table. Give the values, or table=.")
        return self.table


def design_of(sampling: Sampling, replicate_count: int = 0, *, has_clusters: bool = False) -> StudyDesign:
    """As much of the record as a variance needs."""
    scales = tuple(sampling.replicate_scales or ())
    if replicate_count and len(scales) not in (0, 1, replicate_count):
        raise DataError(
            f"replicate_scales has {len(scales):,} numbers for {replicate_count:,} replicates. Give one for each."
        )
    given = {"strata": sampling.strata is not None, "cluster": has_clusters}
    facts: dict[str, Any] = {"method": sampling.method, "lonely": sampling.lonely}
    return StudyDesign(
        is_survey=True,
        strata=sampling.strata if isinstance(sampling.strata, str) else None,
        arrays=tuple(role for role, is_given in given.items() if is_given),
        replicate_count=replicate_count,
        rho=sampling.rho,
        scale=sampling.scale,
        replicate_scales=scales,
        mse=sampling.mse,
        **facts,
    )


def design_arguments(sampling: Sampling) -> dict[str, Any]:
    """The names and arrays with a value for each row, by the keyword that gave each."""
    roles = {role: getattr(sampling, role) for role in ("strata", "cluster", "population", "domain")}
    return {role: given for role, given in roles.items() if hasattr(given, "__len__")}


def design_columns(sampling: Sampling, table: FrameTable) -> list[str]:
    """The columns of the table that the design reads."""
    names = [each for each in design_arguments(sampling).values() if isinstance(each, str)]
    if isinstance(sampling.domain, str):
        names += domain_columns(sampling.domain)
    return [name for name in names if table.match(name)] + replicate_names(sampling, table)


def replicate_names(sampling: Sampling, table: FrameTable) -> list[str]:
    """The columns that are listed, or whose names start as given. There are none for a matrix."""
    given = sampling.replicates
    if not isinstance(given, str):
        return list(given) if isinstance(given, tuple) else []
    return list(replicate_columns(given, table.frame.columns))

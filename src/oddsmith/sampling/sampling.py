"""`RowRoles`: the columns that weigh the rows and tie them together, as splits and folds need them."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl
from msgspec import Struct, field

from oddsmith.base.arrays import Floats, Integers, Numbers
from oddsmith.base.errors import DataError
from oddsmith.base.records import cached_property, replace
from oddsmith.columns.convert.series import stacked, to_series
from oddsmith.columns.levels import subject_codes
from oddsmith.columns.table import Table
from oddsmith.sampling.copies import COPIES, Copies, codes_by_appearance
from oddsmith.sampling.counts import in_use
from oddsmith.sampling.design import INDEPENDENT, StudyDesign

# Rows that are too many to hold are resampled in this many periods of time.
TIME_PERIODS = 128


class RowRoles(Struct, frozen=True):
    """The columns that weigh the rows and tie them together.

    Attributes:
        weights: The column of weights. A split may divide a row whose weight is a whole frequency.
        subject: The column of subjects. Rows of one subject aren't independent, so they stay together.
        time: The column by which the past comes before the future.
        copies: Where no subject is named but rows were copied, the rule that makes each set one subject.
        seed: Of every random choice among the rows.
        design: What the weights mean, with any clusters and strata.
        subject_arrays: The roles of any arrays beside the table that say, with `subject`, who a row is.
        divides_subjects: Whether the user's split goes by time or by the column `split_by` instead. The
            subjects are then clusters that only intervals allow for.
    """

    weights: str | None = None
    subject: str | None = None
    time: str | None = None
    copies: Copies | None = None
    seed: int = 0
    design: StudyDesign = INDEPENDENT
    subject_arrays: tuple[str, ...] = ()
    divides_subjects: bool = False
    split_by: str | None = None

    @property
    def has_named_subjects(self) -> bool:
        """Whether a column or an array says which rows belong together."""
        return self.subject is not None or bool(self.subject_arrays)

    @property
    def has_subjects_or_times(self) -> bool:
        """Whether some rows must stay together, as those of one subject or of one moment do."""
        return self.has_named_subjects or self.time is not None or self.copies is not None

    @property
    def columns(self) -> list[str]:
        """The columns that it reads."""
        named = [name for name in (self.weights, self.subject, self.time, self.split_by) if name is not None]
        named += self.design.subject_within
        return named if self.copies is None else [*named, *self.copies.names]


class Units(Struct, frozen=True, eq=False, dict=True):
    """All that decides the splits and folds of one partition's cases. Each column is read when first needed.

    Attributes:
        table: The partition's rows.
        partition: Its number.
        labels: Each case's class, or -1.
        weights: Each case's weight, with zero for a missing one. None stands for ones.
        source_rows: Each case's row of the table, unless each row is one case.
        arrays: By role, what came beside the table.
    """

    sampling: RowRoles
    table: Table
    partition: int
    labels: Integers
    weights: Floats | None
    source_rows: Integers | None = None
    arrays: Mapping[str, Any] = field(default_factory=dict)

    @property
    def for_splits(self) -> "Units":
        """The same cases, whose subjects are those that splits and folds must keep whole."""
        if not self.sampling.divides_subjects:
            return self
        design = replace(self.sampling.design, subject_within=())
        roles = replace(self.sampling, subject=self.sampling.split_by, subject_arrays=(), design=design)
        return replace(self, sampling=roles)

    @property
    def subjects(self) -> pl.Series | None:
        """Each case's subject, as the table has it."""
        subjects: pl.Series | None = self._by_case(self._row_subjects)
        return subjects

    @cached_property
    def subject_codes(self) -> Integers | None:
        """The subjects numbered from 0, within this partition. A row without one is a subject by itself."""
        subjects = self._read_subjects()
        if subjects is None:
            return None
        if self.sampling.copies is not None:
            return codes_by_appearance(subjects, unused=in_use(self.labels, self.weights) < 0)
        codes: Integers = self._by_case(subject_codes(subjects))
        return codes

    @cached_property
    def subject_keys(self) -> Numbers | None:
        """A hash of each case's subject, which is the same in every partition."""
        if self._row_subjects is None:
            return None
        keys: Numbers = self._by_case(subject_keys(self._row_subjects, self.partition))
        return keys

    @cached_property
    def times(self) -> Floats | None:
        """Each case's time, as a number."""
        name = self.sampling.time
        if name is None:
            return None
        kind = self.table.kind(name)
        if kind not in ("number", "time"):
            raise DataError(
                f"{name} holds text, so it can't put the rows in time order. "
                "Name a column of dates or numbers."
            )
        times: Floats = self._by_case(self.table.numbers(name, time=kind == "time").values)
        return times

    @cached_property
    def _row_subjects(self) -> pl.Series | None:
        return self._read_subjects()

    def _read_subjects(self) -> pl.Series | None:
        if self.sampling.copies is not None:
            return self.sampling.copies.subjects(self.table)
        if not self.sampling.has_named_subjects:
            return None
        names = filter(None, (*self.sampling.design.subject_within, self.sampling.subject))
        beside = [to_series(self.arrays[role], role) for role in self.sampling.subject_arrays]
        return nested_subjects([*beside, *map(self.table.series, names)])

    def _by_case(self, values: Any) -> Any:
        if values is None or self.source_rows is None:
            return values
        return values[self.source_rows]


def nested_subjects(columns: Sequence[pl.Series]) -> pl.Series:
    """One name for each combination of these columns' values. It is missing where any of them is."""
    if len(columns) == 1:
        return columns[0]
    # A partition with gaps may hold whole numbers as floats.
    texts = [
        each.fill_nan(None).cast(pl.String).str.strip_suffix(".0") if each.dtype.is_float() else each
        for each in columns
    ]
    joined = pl.concat_str([pl.lit(text.cast(pl.String)) for text in texts], separator="\x1f")
    return pl.select(joined.alias(columns[-1].name)).to_series()


def subject_keys(subjects: pl.Series, partition: int) -> Numbers:
    """A hash of each row's subject. A row without one is a subject by itself."""
    if subjects.dtype.is_float():
        subjects = subjects.fill_nan(None)
    if not subjects.dtype.is_numeric():
        subjects = subjects.cast(pl.String)
    keys = subjects.hash().to_numpy(writable=True)
    alone = np.flatnonzero(subjects.is_null())
    keys[alone] = pl.Series(alone + (partition << 40)).hash(seed=1).to_numpy()
    return keys


def joined_subject_codes(subjects: Sequence[pl.Series]) -> Integers:
    """Codes from 0 for the `Units.subjects` of several partitions, end to end."""
    whole = stacked(subjects)
    return codes_by_appearance(whole) if whole.name == COPIES else subject_codes(whole)


def period_edges(times: Floats) -> Floats:
    """The quantiles that cut these times into TIME_PERIODS periods."""
    edges: Floats = np.nanquantile(times, np.arange(1, TIME_PERIODS) / TIME_PERIODS)
    return edges

"""A table of named columns, held as a Polars frame."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from oddsmith.base.arrays import Integers
from oddsmith.base.errors import DataError
from oddsmith.base.records import cached_property, replace
from oddsmith.base.words import option
from oddsmith.columns.matrices import Matrix, as_matrix
from oddsmith.columns.metadata import Metadata
from oddsmith.columns.missing import NaValues, missing_codes
from oddsmith.columns.names import find_column, match_column
from oddsmith.columns.options import Codes
from oddsmith.columns.table import Kind, Table, member_prefix


@dataclass(frozen=True, eq=False)
class FrameTable(Table):
    """A table held as a Polars frame. A group is a column of the type Array."""

    frame: pl.DataFrame
    metadata: Metadata = Metadata()

    members_are_terms = False

    def with_frame(self, frame: pl.DataFrame) -> "FrameTable":
        """Other rows or columns from the same source."""
        return FrameTable(frame, self.metadata)

    def with_metadata(self, **changes: Any) -> "FrameTable":
        """The same frame, with these fields of the metadata changed."""
        return FrameTable(self.frame, replace(self.metadata, **changes))

    @property
    def height(self) -> int:
        """The frame's number of rows."""
        return self.frame.height

    def estimated_bytes(self) -> int:
        """Polars' estimate of the frame's size."""
        return int(self.frame.estimated_size())

    @cached_property
    def names(self) -> list[str]:
        """The frame's columns."""
        return self.frame.columns

    @cached_property
    def _types(self) -> dict[str, pl.DataType]:
        return dict(zip(self.names, self.frame.dtypes, strict=True))

    def kind(self, name: str) -> Kind:
        """The kind that goes with the column's type. Durations are numbers."""
        dtype = self._types.get(name)
        if dtype is None:  # A group's member.
            return "number"
        if isinstance(dtype, pl.Array):
            return "group"
        if dtype.is_numeric() or isinstance(dtype, pl.Duration):
            return "number"
        return "time" if isinstance(dtype, pl.Date | pl.Datetime) else "text"

    def match(self, wanted: str) -> str | None:
        """The name itself, or the one that differs only in case or surrounding spaces."""
        if wanted in self._types or self._member(wanted):
            return wanted
        return match_column(self.names, wanted)

    def find(self, wanted: str, purpose: str = "") -> str:
        """The column's name. The error says if it was set aside, or is on another line of the file."""
        if name := self.match(wanted):
            return name
        if unusable := self.why_unusable(wanted):
            raise DataError(unusable.message)
        for group in self.groups:
            prefix = member_prefix(group, self.members_are_terms)
            if wanted.startswith(prefix) and wanted.removeprefix(prefix).isdecimal():
                raise self._no_such_member(wanted, group)
        other_names = self.metadata.other_names
        if other := match_column(list(other_names), wanted):
            line = other_names[other]
            raise DataError(
                f'There is no column "{wanted}", but line {line:,} of the file has that name. '
                f"If that line is the header, give {option('header', line)}"
            )
        return find_column(self.names, wanted, purpose)

    def match_group(self, wanted: str) -> str | None:
        """The column of that name."""
        return self.match(wanted)

    def stored_columns(self, wanted: Collection[str]) -> list[str]:
        """These columns, and the groups of these members, in the frame's order."""
        holders = {name if name in self._types else self._holder(name) for name in wanted}
        return [name for name in self.names if name in holders]

    def cells(self, name: str) -> pl.Series:
        """A column of the frame, or one member of an Array column."""
        if name in self._types:
            return self.frame.get_column(name)
        return self._member_series(name)

    def shape(self, group: str) -> tuple[int, ...]:
        """The shape of an Array column."""
        dtype = self._types[group]
        assert isinstance(dtype, pl.Array), "only a group has a shape"
        return tuple(dtype.shape)

    def matrix(self, group: str) -> Matrix:
        """An Array column as a dense matrix."""
        return as_matrix(self.frame.get_column(group).to_numpy())

    def take(self, rows: Integers | Sequence[int]) -> "FrameTable":
        """These rows, each with its problem if it is damaged."""
        taken = self.with_frame(self.frame[rows])
        damaged = self.metadata.damaged
        if not damaged:
            return taken
        return taken.with_metadata(
            damaged={place: damaged[int(row)] for place, row in enumerate(rows) if row in damaged}
        )

    def select(self, names: Collection[str]) -> "FrameTable":
        """The columns that hold these."""
        kept = self.stored_columns(names) or self.names[:1]
        return self.with_frame(pl.DataFrame([self.frame.get_column(name) for name in kept]))

    def concatenate(self, later: Sequence["FrameTable"]) -> "FrameTable":
        """The rows end to end, in types that hold them all."""
        tables = [self, *later]
        damaged: dict[int, str] = {}
        start = 0
        for table in tables:
            damaged |= {start + row: problem for row, problem in table.metadata.damaged.items()}
            start += table.height
        frame = pl.concat([table.frame for table in tables], how="vertical_relaxed", rechunk=True)
        return FrameTable(frame, replace(self.metadata, damaged=damaged))

    def has_missing_members(self) -> bool:
        """Never, since a frame's group is one term."""
        return False

    def members_as_columns(self) -> "FrameTable":
        """The table itself, since a frame's group is one term."""
        return self

    def blank_na(self, na: Mapping[str, Codes], names: Iterable[str | None] = ()) -> "FrameTable":
        """The table with null in place of these values."""
        blanked = []
        for wanted in {*na, *filter(None, names)}:
            name = self.match(wanted)
            if name not in self._types:
                continue
            codes = (*na.get(wanted, ()), *missing_codes(self.metadata, name))
            if codes:
                blanked.append(NaValues.of(codes).from_series(self.cells(name)))
        return self.with_frame(self.frame.with_columns(blanked)) if blanked else self

"""The columns to read from a partitioned table, and the types that every partition is brought to."""

from collections.abc import Collection, Mapping

import polars as pl
from msgspec import Struct, field

from oddsmith.base.errors import DataError
from oddsmith.base.records import replace
from oddsmith.columns.cells import MIXED, as_mixed, as_names
from oddsmith.columns.frame_table import FrameTable
from oddsmith.columns.groups import gather_groups
from oddsmith.columns.infer.identifiers import names_identifier
from oddsmith.columns.options import Options
from oddsmith.columns.spellings import level_key
from oddsmith.columns.table import Table
from oddsmith.dataset.column_types import Conversion
from oddsmith.io.partitions import Columns


class ReadRequest(Struct, frozen=True):
    """What a table is opened for.

    Attributes:
        wanted: The columns that were asked for, or None for all.
        raw: Whether it is for scoring, where the model and not the table says how values are read.
        once: Whether there will be just one pass, so that parsed text needn't be kept.
    """

    options: Options
    wanted: Columns
    raw: bool = False
    once: bool = False

    def needed(self, names: Collection[str], weight: str | None = None) -> list[str]:
        """Those of a table's columns that must be read.

        A file's own `weight`, and a column that may name subjects, matter to a fit of any formula.
        """
        if self.wanted is None or self.options.groups:
            return list(names)
        keys = {level_key(name) for name in (*self.wanted, weight) if name is not None}
        for key in list(keys):
            group, _, member = key.rpartition("_")
            if member.isdecimal():
                keys.add(group)
        return [
            name for name in names if level_key(name) in keys or (not self.raw and names_identifier(name))
        ]


class Schema(Struct, frozen=True):
    """Brings a partition, as it was found, to the same columns and types as every other.

    Attributes:
        dtypes: The type in which each column is stored. Null means that it is taken as it is found.
        decimal: The decimal mark to expect in text.
        conversions: From the stored type to the inferred one, for each column where they differ.
        members_as_columns: Whether a matrix is spread into columns.
    """

    dtypes: Mapping[str, pl.DataType] = field(default_factory=dict)
    options: Options = Options()
    decimal: str | None = None
    conversions: Mapping[str, Conversion] = field(default_factory=dict)
    members_as_columns: bool = False

    def conform(self, table: Table, columns: Columns) -> Table:
        """These columns of one partition, or all, in the table's types."""
        if not isinstance(table, FrameTable):
            return table.members_as_columns() if self.members_as_columns else table
        groups = self.options.groups
        found = {series.name: series for series in table.frame.get_columns()}
        names = [name for name in self.dtypes if columns is None or groups or name in columns]
        frame = pl.DataFrame([self._in_stored_type(found.get(name), name, table.height) for name in names])
        if groups:
            frame = gather_groups(frame, groups, self.decimal)
        if self.conversions:
            frame = pl.DataFrame([self._converted(series) for series in frame.get_columns()])
        metadata = replace(
            table.metadata, decimal=self.decimal, dates=self.options.dates, options=self.options
        )
        return FrameTable(frame, metadata)

    def with_column(self, name: str) -> "Schema":
        """With one column more. If it wasn't asked for at first, it is taken as it is found."""
        if name in self.dtypes or self.options.groups:
            return self
        return replace(self, dtypes={**self.dtypes, name: pl.Null()})

    def _converted(self, series: pl.Series) -> pl.Series:
        conversion = self.conversions.get(series.name)
        return series if conversion is None else conversion.apply(series)

    def _in_stored_type(self, series: pl.Series | None, name: str, height: int) -> pl.Series:
        dtype = self.dtypes[name]
        if dtype == pl.Null:
            if series is None:
                raise DataError(f"{name} wasn't kept when the file was parsed. Fit with a . in the formula.")
            return series
        if series is None or (series.dtype != dtype and series.null_count() == height):
            return pl.Series(name, dtype=dtype).extend_constant(None, height)
        if series.dtype == dtype or (series.dtype.is_float() and dtype.is_integer()):
            return series
        if dtype == MIXED:
            return as_mixed(series)
        if dtype != pl.String and contents(series.dtype) != contents(dtype):
            raise DataError(
                f"{name} holds {contents(series.dtype)} here, but {contents(dtype)} elsewhere. "
                "Give it one type."
            )
        if dtype == pl.String or dtype == pl.Categorical:
            return as_names(series).cast(dtype)
        if dtype == pl.Float64 or dtype.is_temporal():
            return series.cast(dtype)
        return series


def contents(dtype: pl.DataType) -> str:
    """What a type holds, in words. Types that hold the same can share a column."""
    if _is_text(dtype):
        return "text"
    if dtype == MIXED:
        return "both text and numbers or dates"
    if isinstance(dtype, pl.Array):
        return f"groups of shape {dtype.shape}"
    if _is_number(dtype):
        return "numbers"
    if _is_time(dtype):
        return "times"
    return f"{dtype.base_type()} values"


def common_type(dtypes: Collection[pl.DataType]) -> pl.DataType:
    """The type of a column whose partitions have these."""
    first, *others = dtypes
    if all(dtype == first for dtype in others):
        return first
    has_text = any(map(_is_text, dtypes))
    if MIXED in dtypes or (has_text and any(_is_number(dtype) or _is_time(dtype) for dtype in dtypes)):
        return MIXED
    if all(dtype.base_type() in (pl.Enum, pl.Categorical) for dtype in dtypes):
        return pl.Categorical()
    if has_text:
        return pl.String()
    if all(map(_is_time, dtypes)):
        return pl.Datetime("us")
    if all(dtype == pl.Duration for dtype in dtypes):
        return pl.Duration("us")
    if all(dtype.is_integer() for dtype in dtypes):
        return pl.Int64()
    return pl.Float64() if _is_number(first) else first


def _is_text(dtype: pl.DataType) -> bool:
    return dtype.base_type() in (pl.String, pl.Categorical, pl.Enum)


def _is_number(dtype: pl.DataType) -> bool:
    return dtype.is_numeric() or dtype == pl.Boolean


def _is_time(dtype: pl.DataType) -> bool:
    return dtype in (pl.Date, pl.Datetime)

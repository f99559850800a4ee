"""What Arrow tables and Parquet files declare, and Polars drops: categories' order, periods, the index."""

import io
import json
import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import polars as pl
from msgspec import Struct, field

from oddsmith.base.errors import DataError
from oddsmith.base.records import replace
from oddsmith.columns.frame_table import FrameTable
from oddsmith.columns.levels import distinct_values, value_name
from oddsmith.columns.metadata import Coding, Metadata

_MONTHS = ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC")
_WEEKDAYS = ("SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT")
# pandas' frequencies, under their present and former names.
_MONTHS_IN = {"Y": 12, "A": 12, "Q": 3, "M": 1}
_MICROSECONDS_IN = {"h": 3600e6, "H": 3600e6, "min": 60e6, "T": 60e6, "s": 1e6, "S": 1e6}
_MICROSECONDS_IN |= {"ms": 1e3, "L": 1e3, "us": 1, "U": 1, "ns": 1e-3, "N": 1e-3}


class StoredTypes(Struct, frozen=True):
    """What a file declares about its columns. `categories` are in their order, or None if unknown."""

    categories: Mapping[str, tuple[str, ...] | None] = field(default_factory=dict)
    codings: Mapping[str, Coding] = field(default_factory=dict)
    index: tuple[str, ...] = ()

    def table(self, frame: pl.DataFrame) -> FrameTable:
        """Any rows and columns of the file, as Polars read them, in their declared types."""
        declared = [
            as_categories(frame[name], categories)
            for name, categories in self.categories.items()
            if name in frame.columns
        ]
        frame = frame.with_columns(declared) if declared else frame
        return FrameTable(plain_columns(frame), Metadata(codings=self.codings, index=self.index))


def as_categories(series: pl.Series, categories: tuple[str, ...] | None) -> pl.Series:
    """An Enum of the `categories`, or an unordered Categorical if they aren't known or miss some value."""
    codes, values = distinct_values(series.alias("values"))
    names = [value_name(value) for value in values]
    is_declared = categories is not None and set(names) <= set(categories)
    dtype = pl.Enum(categories or ()) if is_declared else pl.Categorical()
    return pl.Series([*names, None], dtype=dtype).gather(codes).alias(series.name)


def categories_coding(categories: Iterable[Any], is_ranked: bool) -> Coding:
    """Polars' categories are text, so numbers and booleans are kept beside them."""
    own = {value_name(value): value for value in categories if isinstance(value, int | float)}
    return Coding(own_values=own, is_ranked=is_ranked)


def parquet_types(content: Path | bytes, schema: Mapping[str, pl.DataType]) -> StoredTypes:
    """From the footer, and the dictionary pages of categorical columns. `schema` is the one Polars reads."""
    categoricals, index = _pandas_metadata(pl.read_parquet_metadata(content).get("pandas"), schema)
    # Parquet stores categories of numbers as plain numbers. Only pandas' metadata tells them apart.
    numbered = [name for name in categoricals if schema[name].is_numeric()]
    found = StoredTypes(codings=dict.fromkeys(numbered, Coding(measure="category")), index=index)
    worded = [
        name
        for name, dtype in schema.items()
        if dtype == pl.Categorical or (dtype == pl.String and name in categoricals)
    ]
    if not worded:
        return found
    import pyarrow.parquet

    source = io.BytesIO(content) if isinstance(content, bytes) else content
    try:
        file = pyarrow.parquet.ParquetFile(source, read_dictionary=worded)
    except pyarrow.ArrowNotImplementedError:  # A type that only Polars writes, such as Int128.
        return found
    with file:
        ranked = _declared(file.schema_arrow, categoricals, worded)
        return _with_dictionaries(found, ranked, {name: _parquet_dictionaries(file, name) for name in ranked})


def _parquet_dictionaries(file: Any, name: str) -> list[Any]:
    """The dictionary of each row group, or none if some group was written without one."""
    place = [column.path for column in file.schema].index(name)
    dictionaries = []
    for number in range(file.num_row_groups):
        group = file.metadata.row_group(number)
        if group.num_rows:
            if not group.column(place).has_dictionary_page:
                return []
            first_row = next(file.reader.iter_batches(1, [number], [place], use_threads=False))
            dictionaries.append(first_row[0].dictionary)
    return dictionaries


def read_arrow_file(content: bytes, is_stream: bool) -> FrameTable:
    """An Arrow (Feather) file or stream."""
    try:
        frame = pl.read_ipc_stream(content) if is_stream else pl.read_ipc(content)
    except pl.exceptions.ComputeError:  # Polars refuses the -1 that pandas leaves under a missing category.
        return arrow_table(_open_arrow(content, is_stream).read_all())
    # The schema comes first, and pandas' part of it starts with the index.
    if pl.Categorical not in frame.dtypes and b'{"index_columns":' not in content[: 2**20]:
        return FrameTable(plain_columns(frame))
    import pyarrow.ipc

    try:
        fields = _open_arrow(content, is_stream).schema
    except (pyarrow.ArrowNotImplementedError, TypeError):  # Int128, or categories of pandas' intervals.
        return FrameTable(plain_columns(frame))
    places = [place for place, each in enumerate(fields) if pyarrow.types.is_dictionary(each.type)]
    if not places:
        return arrow_table(fields.empty_table(), frame)
    options = pyarrow.ipc.IpcReadOptions(included_fields=places)
    return arrow_table(_open_arrow(content, is_stream, options).read_all(), frame)


def _open_arrow(content: bytes, is_stream: bool, options: Any = None) -> Any:
    import pyarrow.ipc

    open_reader = pyarrow.ipc.open_stream if is_stream else pyarrow.ipc.open_file
    return open_reader(content, options=options)


def arrow_table(table: Any, frame: pl.DataFrame | None = None) -> FrameTable:
    """A PyArrow table or batch. Given Polars' reading as `frame`, it needs only its dictionary columns."""
    if frame is None:
        check_distinct(table.column_names)
        frame = pl.DataFrame(table)
    categoricals, index = _pandas_metadata((table.schema.metadata or {}).get(b"pandas"), frame.schema)
    flat = [name for name, dtype in frame.schema.items() if dtype != pl.Enum and not dtype.is_nested()]
    ranked = _declared(table.schema, categoricals, flat)
    chunks = {name: getattr(table[name], "chunks", [table[name]]) for name in ranked}
    dictionaries = {name: [chunk.dictionary for chunk in each] for name, each in chunks.items()}
    return _with_dictionaries(StoredTypes(index=index), ranked, dictionaries).table(frame)


def check_distinct(names: Sequence[str]) -> None:
    """Refuse two columns of one name."""
    if len(set(names)) < len(names):
        repeated = next(name for name, count in Counter(names).items() if count > 1)
        raise DataError(f'Two columns are named "{repeated}". Rename one.')


def _pandas_metadata(
    text: str | bytes | None, columns: Collection[str]
) -> tuple[dict[str, bool], tuple[str, ...]]:
    """Of these columns, the categorical ones, each with whether it is ordered, and those of the index."""
    metadata = json.loads(text) if text else {}
    categoricals = {
        name: bool((each.get("metadata") or {}).get("ordered"))
        for each in metadata.get("columns", ())
        if (name := each.get("field_name", each.get("name"))) in columns
        and each.get("pandas_type") == "categorical"
    }
    # A range is stored as a description, and has no column.
    index = [name for name in metadata.get("index_columns", ()) if isinstance(name, str) and name in columns]
    return categoricals, tuple(index)


def _declared(fields: Any, categoricals: Mapping[str, bool], names: Collection[str]) -> dict[str, bool]:
    """The dictionaries that declare categories, each with whether it ranks them.

    One that is neither marked as ordered nor from pandas is only a way to save space.
    """
    return {
        each.name: each.type.ordered or categoricals[each.name]
        for each in fields
        if each.name in names
        and hasattr(each.type, "ordered")
        and (each.type.ordered or each.name in categoricals)
    }


def _with_dictionaries(
    found: StoredTypes, ranked: Mapping[str, bool], dictionaries: Mapping[str, list[Any]]
) -> StoredTypes:
    """A column whose parts have different dictionaries declares no one order."""
    categories: dict[str, tuple[str, ...] | None] = dict.fromkeys(dictionaries)
    codings = dict(found.codings)
    for name, parts in dictionaries.items():
        if parts and all(part.equals(parts[0]) for part in parts):
            values = parts[0].drop_null().to_pylist()
            categories[name] = tuple(dict.fromkeys(map(value_name, values)))
            codings[name] = categories_coding(values, ranked[name])
    return replace(found, categories=categories, codings=codings)


def plain_columns(frame: pl.DataFrame) -> pl.DataFrame:
    """The frame with each extension type as an ordinary one."""
    if not any(isinstance(dtype, pl.BaseExtension) for dtype in frame.dtypes):
        return frame
    return pl.DataFrame([plain_column(series) for series in frame.get_columns()])


def plain_column(series: pl.Series) -> pl.Series:
    """A column of an extension type as an ordinary one. A pandas period becomes its first moment."""
    dtype = series.dtype
    if not isinstance(dtype, pl.BaseExtension):
        return series
    if dtype.ext_name() == "pandas.period":
        return _period_starts(series.ext.storage(), json.loads(dtype.ext_metadata() or "")["freq"])
    return series.ext.storage()


def _period_starts(ordinals: pl.Series, frequency: str) -> pl.Series:
    """pandas counts periods from the one that holds 1 January 1970. "Q-NOV" names the year's last month."""
    unit, _, end = re.sub("^[0-9]+", "", frequency).partition("-")
    ordinal = pl.lit(ordinals)
    if unit in _MONTHS_IN:
        month = ordinal * _MONTHS_IN[unit] + _MONTHS.index(end or "DEC") - 11
        start = pl.date(1970 + month // 12, month % 12 + 1, 1)
    elif unit == "W":
        start = (7 * ordinal - 10 + _WEEKDAYS.index(end or "SUN")).cast(pl.Date)
    elif unit == "B":
        start = ((ordinal + 3) // 5 * 7 + (ordinal + 3) % 5 - 3).cast(pl.Date)
    elif unit == "D":
        start = ordinal.cast(pl.Date)
    else:
        start = (ordinal * _MICROSECONDS_IN[unit]).cast(pl.Int64).cast(pl.Datetime("us"))
    return pl.select(start.cast(pl.Datetime("us")).alias(ordinals.name)).to_series()

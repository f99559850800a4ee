"""What Arrow tables and Parquet files declare, and Polars drops: categories' order, periods, the index."""

import io
import json
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import polars as pl
from msgspec import field

from oddsmith.base.frozen import Frozen, replace
from oddsmith.data.levels import distinct_values, is_text, value_name
from oddsmith.data.options import Coding, Loaded

_MONTHS = ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC")
_WEEKDAYS = ("SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT")
# pandas' frequencies, under their present and former names.
_MONTHS_IN = {"Y": 12, "A": 12, "Q": 3, "M": 1}
_MICROSECONDS_IN = {"h": 3600e6, "H": 3600e6, "min": 60e6, "T": 60e6, "s": 1e6, "S": 1e6}
_MICROSECONDS_IN |= {"ms": 1e3, "L": 1e3, "us": 1, "U": 1, "ns": 1e-3, "N": 1e-3}


class StoredTypes(Frozen):
    """What a file declares about its columns. `categories` are in their declared order."""

    categories: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    codings: Mapping[str, Coding] = field(default_factory=dict)
    index: tuple[str, ...] = ()

    def table(self, frame: pl.DataFrame) -> Loaded:
        """Any rows and columns of the file, as Polars read them, in their declared types."""
        declared = [
            as_enum(frame[name], categories)
            for name, categories in self.categories.items()
            if name in frame.columns
        ]
        frame = frame.with_columns(declared) if declared else frame
        return Loaded(plain_columns(frame), codings=self.codings, index=self.index)


def as_enum(series: pl.Series, categories: tuple[str, ...]) -> pl.Series:
    """Polars reads a dictionary of anything but text as plain values, which are then named as levels are."""
    if is_text(series):
        return series.cast(pl.String).cast(pl.Enum(categories))
    codes, values = distinct_values(series)
    return pl.Series(series.name, [*map(value_name, values), None], pl.Enum(categories)).gather(codes)


def categories_coding(categories: Iterable[Any], is_ranked: bool) -> Coding:
    """Polars' categories are text, so numbers and booleans are kept beside them."""
    own = {value_name(value): value for value in categories if isinstance(value, int | float)}
    return Coding(own_values=own, is_ranked=is_ranked)


def parquet_types(content: Path | bytes, schema: Mapping[str, pl.DataType]) -> StoredTypes:
    """From the footer, and the dictionary pages of categorical columns. `schema` is the one Polars reads."""
    pandas = _pandas_metadata(pl.read_parquet_metadata(content).get("pandas"))
    found = _pandas_types(pandas, schema)
    if not any(dtype == pl.Categorical for dtype in schema.values()):
        return found
    import pyarrow.parquet

    with pyarrow.parquet.ParquetFile(io.BytesIO(content) if isinstance(content, bytes) else content) as file:
        fields = _declared_fields(file.schema_arrow, pandas, schema)
        return _with_dictionaries(found, {each: _parquet_dictionaries(file, each.name) for each in fields})


def _parquet_dictionaries(file: Any, name: str) -> list[Any]:
    """The dictionary of each row group, or none if some group was written without one."""
    place = [column.path for column in file.schema].index(name)
    dictionaries = []
    for number in range(file.num_row_groups):
        group = file.metadata.row_group(number)
        if group.num_rows:
            if not group.column(place).has_dictionary_page:
                return []
            first_row = next(file.iter_batches(1, [number], [name], use_threads=False))
            dictionaries.append(first_row[0].dictionary)
    return dictionaries


def read_arrow_file(content: bytes, is_stream: bool) -> Loaded:
    """An Arrow (Feather) file or stream."""
    frame = pl.read_ipc_stream(content) if is_stream else pl.read_ipc(content)
    # The schema comes first, and pandas' part of it starts with the index.
    if pl.Categorical not in frame.dtypes and b'{"index_columns":' not in content[: 2**20]:
        return Loaded(plain_columns(frame))
    import pyarrow.ipc

    reader = pyarrow.ipc.open_stream(content) if is_stream else pyarrow.ipc.open_file(content)
    return arrow_table(reader.read_all(), frame)


def arrow_table(table: Any, frame: pl.DataFrame | None = None) -> Loaded:
    """A PyArrow table or batch. `frame` is Polars' reading of it, if that is at hand."""
    frame = pl.DataFrame(table) if frame is None else frame
    pandas = _pandas_metadata((table.schema.metadata or {}).get(b"pandas"))
    fields = _declared_fields(table.schema, pandas, frame.schema)
    dictionaries = {each: _dictionaries(table[each.name]) for each in fields}
    found = _with_dictionaries(_pandas_types(pandas, frame.schema), dictionaries)
    return found.table(frame)


def _dictionaries(column: Any) -> list[Any]:
    return [chunk.dictionary for chunk in getattr(column, "chunks", [column])]


def _pandas_metadata(text: str | bytes | None) -> dict[str, Any]:
    return json.loads(text) if text else {}


def _pandas_categoricals(pandas: Mapping[str, Any]) -> set[str]:
    columns = pandas.get("columns", ())
    return {
        each.get("field_name") or each["name"] for each in columns if each["pandas_type"] == "categorical"
    }


def _pandas_types(pandas: Mapping[str, Any], schema: Mapping[str, pl.DataType]) -> StoredTypes:
    """Parquet stores categories of numbers as plain numbers. Only pandas' metadata tells them apart."""
    numbered = [name for name in _pandas_categoricals(pandas) if name in schema and schema[name].is_numeric()]
    # A range is stored as a description, and has no column.
    index = tuple(
        name for name in pandas.get("index_columns", ()) if isinstance(name, str) and name in schema
    )
    return StoredTypes(codings=dict.fromkeys(numbered, Coding(measure="category")), index=index)


def _declared_fields(fields: Any, pandas: Mapping[str, Any], schema: Mapping[str, pl.DataType]) -> list[Any]:
    """A dictionary that is neither marked as ordered nor from pandas is only a way to save space."""
    from_pandas = _pandas_categoricals(pandas)
    return [
        each
        for each in fields
        if hasattr(each.type, "ordered")
        and (each.type.ordered or each.name in from_pandas)
        and schema.get(each.name) != pl.Enum
    ]


def _with_dictionaries(found: StoredTypes, dictionaries: Mapping[Any, list[Any]]) -> StoredTypes:
    """A column whose parts have different dictionaries declares no one order."""
    categories = {}
    codings = dict(found.codings)
    for column, parts in dictionaries.items():
        if parts and all(part.equals(parts[0]) for part in parts):
            values = parts[0].drop_null().to_pylist()
            categories[column.name] = tuple(dict.fromkeys(map(value_name, values)))
            codings[column.name] = categories_coding(values, bool(column.type.ordered))
    return replace(found, categories=categories, codings=codings)


def plain_columns(frame: pl.DataFrame) -> pl.DataFrame:
    """The frame with each extension type as an ordinary one."""
    if not any(isinstance(dtype, pl.BaseExtension) for dtype in frame.dtypes):
        return frame
    return pl.DataFrame([plain_column(series) for series in frame.get_columns()])


def plain_column(series: pl.Series) -> pl.Series:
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

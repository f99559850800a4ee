"""Cuts a Parquet file along its row groups.

Polars fetches the whole of every group that a slice touches, so a cut inside one costs both time and memory.
It doesn't tell where the groups end: that is read from the footer, which is in Thrift's compact encoding.
"""

import io
import os
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any

from oddsmith.io.files import FileSummary
from oddsmith.io.partitions import ParquetPartition, Partition
from oddsmith.io.sources import reading

# A group may be this many times the usual partition before it is divided.
_SLACK = 3

# Thrift's types.
_TRUE = 1
_FALSE = 2
_BYTE = 3
_DOUBLE = 7
_BINARY = 8
_LIST = 9
_SET = 10
_STRUCT = 12
# The number of the footer's field of row groups, and of a row group's field of rows.
_ROW_GROUPS = 4
_ROWS = 3


def cut_parquet(summary: FileSummary, usual_rows: int) -> list[Partition]:
    """Partitions of whole row groups and of about `usual_rows` rows, unless a group is far longer."""
    file = summary.file
    with reading(file.name, "Parquet"):
        groups = group_lengths(file.path) if summary.rows > usual_rows else [summary.rows]
    partitions: list[Partition] = []
    first = 0
    for run in _runs(groups, usual_rows):
        rows = sum(run)
        count = -(-rows // (_SLACK * usual_rows))
        for start, stop in pairwise(first + rows * part // count for part in range(count + 1)):
            name = f"{file.name}, past its first {start:,} rows" if start else file.name
            partitions.append(ParquetPartition(name, file, start, stop - start, max(run), summary.types))
        first += rows
    return partitions


def _runs(groups: list[int], most_rows: int) -> Iterator[list[int]]:
    """As many neighbours as have `most_rows` between them, or else one alone."""
    run: list[int] = []
    for rows in filter(None, groups):
        if run and sum(run) + rows > most_rows:
            yield run
            run = []
        run.append(rows)
    if run:
        yield run


def group_lengths(path: Path) -> list[int]:
    """The rows in each row group of a Parquet file."""
    with path.open("rb") as file:
        file.seek(-8, os.SEEK_END)
        size = int.from_bytes(file.read(4), "little")
        file.seek(-8 - size, os.SEEK_END)
        footer = io.BytesIO(file.read(size))
    return [group[_ROWS] for group in _struct(footer)[_ROW_GROUPS]]


def _struct(source: io.BytesIO, depth: int = 0) -> dict[int, Any]:
    """By the fields' numbers. What lies below a row group is dropped at once, since there is much of it."""
    fields = {}
    number = 0
    while header := source.read(1)[0]:
        step, kind = divmod(header, 16)
        number = number + step if step else _varint(source) // 2
        if kind not in (_TRUE, _FALSE):  # A flag has its value in its header.
            fields[number] = _value(source, kind, depth + 1)
    return fields if depth < 2 else {}


def _value(source: io.BytesIO, kind: int, depth: int) -> Any:
    if kind == _STRUCT:
        return _struct(source, depth)
    if kind in (_LIST, _SET):
        length, kind = divmod(source.read(1)[0], 16)
        return [_value(source, kind, depth) for _ in range(length if length < 15 else _varint(source))]
    if _BYTE < kind < _DOUBLE:
        return _varint(source) // 2  # The lowest bit is the sign, and no count is negative.
    if kind == _BINARY:  # No text, fraction or byte is needed, so each is skipped.
        return source.seek(_varint(source), os.SEEK_CUR)
    return source.seek(8 if kind == _DOUBLE else 1, os.SEEK_CUR)


def _varint(source: io.BytesIO) -> int:
    value = shift = 0
    while (byte := source.read(1)[0]) >= 128:
        value |= (byte - 128) << shift
        shift += 7
    return value | byte << shift

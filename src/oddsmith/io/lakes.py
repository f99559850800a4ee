"""Tables that keep deleted and replaced rows in their folders: Delta Lake, Iceberg and Hudi.

Delta Lake's log says which files hold the table now, so it is replayed. The others are refused.
"""

import json
import os
import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import polars as pl

from oddsmith.base.errors import DataError
from oddsmith.io.sources import reading

_DELTA_LOG = "_delta_log"
_COMMIT = re.compile(r"([0-9]{20})\.json")
_CHECKPOINT = re.compile(r"([0-9]{20})\.checkpoint(?:\.[0-9]{10}\.([0-9]{10}))?\.parquet")
# What a reader may pass over. The first two count only where they are used, which is checked.
_HARMLESS_FEATURES = {
    "deletionVectors",
    "columnMapping",
    "timestampNtz",
    "vacuumProtocolCheck",
    "variantType",
}

Action = dict[str, Any]


def current_files(paths: list[Path]) -> list[Path]:
    """Without the files that lie in a Delta Lake table's folder but are no longer part of it."""

    @cache
    def current_in(folder: Path) -> set[Path] | None:
        """The files of the table that a folder belongs to, if it belongs to one."""
        if os.path.isdir(folder / _DELTA_LOG):
            return _delta_files(folder)
        _refuse_other_formats(folder)
        return None if folder == folder.parent else current_in(folder.parent)

    resolved = cache(Path.resolve)
    kept = []
    for path in paths:
        folder = resolved(path.parent)
        current = current_in(folder)
        if current is None or folder / path.name in current:
            kept.append(path)
    return kept


def _refuse_other_formats(folder: Path) -> None:
    if os.path.isdir(folder / ".hoodie"):
        raise _unreadable(folder, "a Hudi table, whose folder keeps old rows too", "Hudi's own reader")
    if os.path.isdir(folder / "metadata") and any(folder.glob("metadata/*.metadata.json*")):
        raise _unreadable(folder, "an Iceberg table, whose folder keeps old rows too", "polars.scan_iceberg")


def _unreadable(folder: Path, what: str, reader: str) -> DataError:
    return DataError(
        f"{folder} is {what}. Read it with {reader} and give the frame, or export it as plain Parquet."
    )


def _delta_files(table: Path) -> set[Path]:
    """The current files of a Delta Lake table, by replaying its log."""
    added: dict[str, Action] = {}
    latest: Action = {"protocol": {}, "metaData": {}}
    with reading(str(table / _DELTA_LOG), "a Delta Lake log"):
        for actions in _versions(table):
            # A version that deletes some of a file's rows both removes the file and adds it, in any order.
            for action in actions:
                if action.get("remove"):
                    added.pop(unquote(action["remove"]["path"]), None)
            for action in actions:
                if action.get("add"):
                    added[unquote(action["add"]["path"])] = action["add"]
                latest |= {kind: action[kind] for kind in latest if action.get(kind)}
        feature = _unsupported_feature(latest, added)
    if feature is not None:
        raise _unreadable(table, f"a Delta Lake table with {feature}", "polars.scan_delta")
    for name in added:
        if not os.path.isfile(table / name):
            raise DataError(
                f"The Delta Lake table {table} lacks its file {name}. Copy the table again, in full."
            )
    return {table / name for name in added}


def _versions(table: Path) -> Iterator[list[Action]]:
    """The actions of the last whole checkpoint, if there is one, and then those of each later commit."""
    commits: dict[int, Path] = {}
    checkpoints: dict[tuple[int, int], list[Path]] = {}
    for path in (table / _DELTA_LOG).iterdir():
        if commit := _COMMIT.fullmatch(path.name):
            commits[int(commit[1])] = path
        elif part := _CHECKPOINT.fullmatch(path.name):
            checkpoints.setdefault((int(part[1]), int(part[2] or 1)), []).append(path)
    whole = {version: parts for (version, count), parts in checkpoints.items() if len(parts) == count}
    start = max(whole, default=-1)
    later = sorted(version for version in commits if version > start)
    if not (whole or later) or later != list(range(start + 1, start + 1 + len(later))):
        raise _unreadable(table, "a Delta Lake table whose log lacks some versions", "polars.scan_delta")
    for path in whole.get(start, []):
        actions = pl.scan_parquet(path, glob=False, hive_partitioning=False)
        yield actions.select(pl.col("^(add|protocol|metaData)$")).collect().to_dicts()
    for version in later:
        yield [json.loads(line) for line in commits[version].read_bytes().splitlines() if line.strip()]


def _unsupported_feature(latest: Action, added: dict[str, Action]) -> str | None:
    """What would make the files mean something other than what they plainly hold."""
    if any(action.get("deletionVector") for action in added.values()):
        return "rows that are only marked as deleted"
    if any(Path(name).is_absolute() or ":/" in name or ".." in Path(name).parts for name in added):
        return "files outside its folder"
    if dict(latest["metaData"].get("configuration") or {}).get("delta.columnMapping.mode", "none") != "none":
        return "columns stored under other names"
    unknown = set(latest["protocol"].get("readerFeatures") or ()) - _HARMLESS_FEATURES
    return f"the feature {min(unknown)}" if unknown else None

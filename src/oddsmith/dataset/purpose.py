"""What a table in pieces is opened for, which decides the columns to read."""

from collections.abc import Collection
from dataclasses import dataclass

from oddsmith.columns.identifiers import names_identifier
from oddsmith.columns.options import Options
from oddsmith.columns.spellings import level_key
from oddsmith.io.partitions import Columns


@dataclass(frozen=True)
class Purpose:
    """`wanted` are the columns asked for, or None for all. `raw` is for scoring, and `once` for one pass."""

    options: Options
    wanted: Columns
    raw: bool = False
    once: bool = False

    def needed(self, names: Collection[str], weight: str | None = None) -> list[str]:
        """A file's own `weight`, and a column that may name subjects, matter to a fit of any formula."""
        if self.wanted is None or self.options.groups:
            return list(names)
        keys = {level_key(name) for name in (*self.wanted, weight) if name is not None}
        keys |= {key.rpartition("_")[0] for key in keys if key.rpartition("_")[2].isdecimal()}
        return [
            name for name in names if level_key(name) in keys or (not self.raw and names_identifier(name))
        ]

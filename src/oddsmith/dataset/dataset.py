"""A table in pieces, and passes over it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

import polars as pl

from oddsmith.base.errors import DataError
from oddsmith.base.progress import announce, count_pass, unheard
from oddsmith.columns.frames import stacked
from oddsmith.columns.levels import to_levels
from oddsmith.columns.table import Table
from oddsmith.dataset.executors import Calls, Executor
from oddsmith.dataset.schema import Outline, Recipe, needs_tally, settle
from oddsmith.dataset.tallies import Tally
from oddsmith.engine.engine import Result
from oddsmith.io.partitions import Columns, Held, Partition


class LoadedPartition(NamedTuple):
    """One piece's rows. A bare matrix has its labels and the like in `arrays`."""

    number: int
    table: Table
    arrays: Mapping[str, Any]


@dataclass(frozen=True)
class Dataset:
    """`pieces` gives the pieces that hold some columns. `head` is the first rows, with every column's name.

    `columns` are those that may be needed, and `rows` is at least their length, if that is known.
    """

    executor: Executor
    pieces: Callable[[Columns], Sequence[Any]]
    head: Table
    recipe: Recipe
    columns: Columns = None
    rows: int | None = None
    paths: tuple[Path, ...] = ()
    typed_source: bool = True
    is_guarded: bool = False  # Whether its pieces notice a change to their rows.

    def __reduce__(self) -> NoReturn:
        raise DataError(
            "This reads rows that are on a Dask cluster or streamed, so it can't be pickled. "
            "Use model.save, and pickle what od.load gives back."
        )

    def using(self, columns: Columns) -> "Dataset":
        """Passes will read only these columns. A group's member stands for its group."""
        if columns is None or self.head.bare:
            return self
        return replace(self, columns=self.head.stored(columns))

    def each(
        self, function: Callable[..., Result], extras: Mapping[int, Any] | None = None
    ) -> Iterator[Result]:
        """One pass: `function(slab)` on each piece with rows, or `function(slab, extra)` on those listed."""
        results = self.executor.each(*self._job(function, extras))
        return (result for result in results if result is not None)

    def map(self, function: Callable[..., Result], extras: Mapping[int, Any] | None = None) -> list[Result]:
        """`each`, all at once, for results that are small."""
        return [result for result in self.executor.map(*self._job(function, extras)) if result is not None]

    def reduce(
        self,
        function: Callable[..., Result],
        merge: Callable[[Result, Result], Result],
        extras: Mapping[int, Any] | None = None,
    ) -> Result:
        job, calls = self._job(function, extras)
        result: Result = self.executor.reduce(job, partial(_merge_present, merge), calls)
        return result

    def _job(self, function: Callable[..., Any], extras: Mapping[int, Any] | None) -> tuple[Any, Calls]:
        count_pass()
        pieces = self.pieces(self.columns)
        calls: Calls = list(enumerate(pieces))
        if extras is not None:
            calls = [(number, pieces[number], extra) for number, extra in extras.items()]
        return partial(_on_piece, function, self.recipe, self.columns), calls

    def settled(self, wanted: Columns) -> "Dataset":
        """With each column in its type. It takes a pass only if there is text, or a likely identifier."""
        if self.head.loaded is None or isinstance(self.head, Outline):
            return self
        read = [
            series
            for series in self.head.frame.get_columns()
            if self.columns is None or series.name in self.columns
        ]
        tallies: dict[str, Tally] = {}
        if doubtful := [series.name for series in read if needs_tally(series, self.head.loaded)]:
            announce("Reading the text columns")
            tallies = self._tallies(doubtful)
        wanted = None if wanted is None else self.head.stored(wanted)
        outline, meanings = settle(self.head.loaded, tallies, wanted, self.typed_source)
        settled = replace(self, head=outline, recipe=replace(self.recipe, meanings=meanings))
        return settled.using(outline.names) if self.columns is None else settled

    def _tallies(self, names: list[str]) -> dict[str, Tally]:
        return self.using(names).reduce(
            lambda slab: {name: Tally.of(slab.table.series(name)) for name in names},
            partial(merge_by_name, Tally.merged),
        )

    def collect(self) -> Table:
        """All the rows, for data that turn out to be few."""
        tables = list(self.each(lambda slab: slab.table)) or [self.head]
        loaded = self.head.loaded
        assert loaded is not None
        damaged: dict[int, str] = {}
        start = 0
        for table in tables:
            damaged |= {start + row: problem for row, problem in (table.loaded or loaded).damaged.items()}
            start += table.height
        frame = pl.concat([table.frame for table in tables], how="vertical_relaxed", rechunk=True)
        return Table(replace(loaded, frame=frame, damaged=damaged), paths=self.paths)

    def count_rows(self) -> int:
        if self.rows is not None:
            return self.rows
        return sum(self.using(self.head.names[:1]).map(lambda slab: slab.table.height))

    def also(self, name: str) -> "Dataset":
        """With one column more. If it wasn't asked for at first, it is taken as it is found."""
        recipe = self.recipe
        if name not in recipe.schema and not recipe.groups and self.head.stored([name]) == [name]:
            recipe = replace(recipe, schema={**recipe.schema, name: pl.Null()})
        columns = None if self.columns is None else [*self.columns, *self.head.stored([name])]
        return replace(self, recipe=recipe, columns=columns)

    def column(self, name: str) -> pl.Series:
        """One whole column."""
        found = self.head.find(name)
        return stacked(self.using([]).also(found).each(lambda slab: slab.table.shown(found)))

    def level_codes(self, name: str) -> dict[Any, int]:
        """The code of each of a column's values."""
        values = self.using([]).also(name).reduce(lambda slab: slab.table.series(name).unique(), _union)
        return dict(zip(values.to_list(), to_levels(values).codes.tolist(), strict=True))


def _on_piece(
    function: Callable[..., Result],
    recipe: Recipe,
    columns: Columns,
    number: int,
    piece: Partition,
    *extra: Any,
) -> Result | None:
    table = piece.load(columns)
    if not table.height and not extra:
        return None
    try:
        with unheard():
            arrays = piece.arrays if isinstance(piece, Held) else {}
            return function(LoadedPartition(number, recipe.finish(table, columns), arrays), *extra)
    except DataError as error:
        raise DataError(f"In {piece.name}: {error}") from error


def _merge_present(merge: Callable[[Result, Result], Result], left: Any, right: Any) -> Any:
    return right if left is None else left if right is None else merge(left, right)


def merge_by_name(
    merge: Callable[[Result, Result], Result], left: dict[str, Result], right: dict[str, Result]
) -> dict[str, Result]:
    return {name: merge(left[name], right[name]) for name in left}


def _union(left: pl.Series, right: pl.Series) -> pl.Series:
    return stacked([left, right]).unique()

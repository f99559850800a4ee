"""Laplace's approximation on an engine's rows, in batches wherever the groupings allow it."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from oddsmith.base.arrays import Floats
from oddsmith.base.progress import count_pass
from oddsmith.engine.engine import Engine
from oddsmith.family.family import Family
from oddsmith.formula.groupings import Grouping
from oddsmith.prepare.groups import AllRows, GroupBatch, GroupedRows, all_rows
from oddsmith.solve.mixed.laplace.likelihood import Laplace
from oddsmith.solve.mixed.laplace.rows import BatchReducer, LaplaceRows, TermColumns, in_memory
from oddsmith.solve.mixed.marginal import ParameterLayout

_BATCH_ROWS = 2**14


def laplace_likelihood(engine: Engine, family: Family, transforms: Sequence[Floats]) -> Laplace:
    """That of the engine's random terms. Each one's columns are first multiplied by its transform."""
    terms = engine.design.encoding.random_terms
    layout = ParameterLayout(family.size, tuple(term.width for term in terms))
    return Laplace(family, layout, [term.grouping.count for term in terms], _passes(engine, transforms))


def _passes(engine: Engine, transforms: Sequence[Floats]) -> BatchReducer:
    outermost = _outermost([term.grouping for term in engine.design.encoding.random_terms])
    if outermost is None:
        over_batches = in_memory([_transformed(transforms, all_rows(engine))])
    else:
        rows = GroupedRows.of(engine, outermost, _BATCH_ROWS)
        if rows.batches is None:
            return lambda kernel, merge: rows.reduce(partial(_on_batch, transforms, kernel), merge)
        over_batches = in_memory([_transformed(transforms, batch) for batch in rows.batches])

    def counted(kernel: Callable[[LaplaceRows], Any], merge: Callable[[Any, Any], Any]) -> Any:
        count_pass()
        return over_batches(kernel, merge)

    return counted


def _outermost(groupings: Sequence[Grouping]) -> Grouping | None:
    """The grouping that the formula nests all the others in, if there is one."""
    widest = min(groupings, key=lambda each: len(each.columns))
    return widest if all(set(widest.columns) <= set(each.columns) for each in groupings) else None


def _transformed(transforms: Sequence[Floats], rows: AllRows | GroupBatch) -> LaplaceRows:
    pairs = zip(rows.terms, transforms, strict=True)
    return LaplaceRows(
        rows.block, tuple(TermColumns(term.codes, each @ term.columns) for term, each in pairs)
    )


def _on_batch(transforms: Sequence[Floats], kernel: Callable[[LaplaceRows], Any], batch: GroupBatch) -> Any:
    return kernel(_transformed(transforms, batch))

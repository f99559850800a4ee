"""The rows that Laplace's method works on: batches that share no level of any grouping."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from msgspec import Struct

from oddsmith.base.arrays import Floats, Integers
from oddsmith.base.records import cached_property
from oddsmith.family.family import Family
from oddsmith.matrix.block import Block
from oddsmith.solve.mixed.laplace.pattern import FactorPattern, find_pattern
from oddsmith.solve.mixed.laplace.row_losses import LabelledRows


class TermColumns(Struct, frozen=True):
    """One grouping's part of Z: each row's level, and the `values` (effects, rows) that its effects take."""

    codes: Integers
    values: Floats


class PresentLevels(Struct, frozen=True):
    """The `codes` of the levels that a batch has, one of the `rows` of each, and each row's place in them."""

    codes: Integers
    rows: Integers
    members: Integers

    @classmethod
    def of(cls, codes: Integers) -> "PresentLevels":
        """Found by counting, which is quicker than a sort."""
        lowest = int(codes.min())
        raised = codes.astype(np.intp) - lowest
        is_present = np.bincount(raised) > 0
        members = (np.cumsum(is_present) - 1)[raised]
        rows = np.empty(np.count_nonzero(is_present), np.intp)
        rows[members] = np.arange(len(codes))
        return cls(np.flatnonzero(is_present) + lowest, rows, members)


@dataclass
class LaplaceRows:
    """Some rows, in any order, that include every row of each of their levels.

    A batch that lasts from one pass to the next keeps its pattern, and `last_modes` to start the next from.
    """

    block: Block
    terms: tuple[TermColumns, ...]
    last_modes: Floats | None = field(default=None, init=False)
    _labelled: LabelledRows | None = field(default=None, init=False)

    def labelled(self, family: Family) -> LabelledRows:
        """The rows' losses under this family, which must be the same in every call."""
        self._labelled = self._labelled or LabelledRows(family, self.block)
        return self._labelled

    @cached_property
    def levels(self) -> list[PresentLevels]:
        """Each grouping's."""
        return [PresentLevels.of(term.codes) for term in self.terms]

    @cached_property
    def pattern(self) -> FactorPattern:
        """That of the effects' Hessian."""
        sizes = [len(term.values) for term in self.terms]
        return find_pattern([each.members for each in self.levels], sizes)

    @cached_property
    def values(self) -> Floats:
        """(rows, a row's effects): the groupings' values side by side."""
        return np.ascontiguousarray(np.vstack([term.values for term in self.terms]).T, np.float64)

    @cached_property
    def spans(self) -> list[slice]:
        """Each grouping's columns in `values`."""
        ends = np.cumsum([len(term.values) for term in self.terms])
        return [slice(end - len(term.values), end) for term, end in zip(self.terms, ends, strict=True)]


# One pass: it takes a function of a batch and a way to merge two results, and merges the batches' in order.
BatchReducer = Callable[[Callable[[LaplaceRows], Any], Callable[[Any, Any], Any]], Any]

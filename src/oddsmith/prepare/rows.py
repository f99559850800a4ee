"""What a model may ask of the rows that it was fitted to, wherever they are held."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from oddsmith.base.errors import DataError
from oddsmith.columns.options import Codes
from oddsmith.columns.outcome.labels import Label
from oddsmith.columns.table import Table
from oddsmith.engine.engine import Engine
from oddsmith.formula.encoding import Encoding
from oddsmith.inference.equations import Equations
from oddsmith.matrix.source_block import Result, SourceBlock
from oddsmith.model.scored import Scored
from oddsmith.notes.note import Note


@dataclass(frozen=True)
class Setup:
    """How a table was read for the fit, so that a labelled table can later be read the same way."""

    formula: str
    response: tuple[str, ...]
    weights: str | None = None
    subject: str | None = None
    time: str | None = None
    missing: str = "drop"
    seed: int = 0
    table_rows: float | None = None  # Or their weight, with or without a label. A file of 0.2.1 doesn't say.
    na: dict[str, Codes] = field(default_factory=dict)  # More missing values, of the label and the weights.
    copies: bool = False  # Whether copies of a row were taken as one subject.


class FittedRows(ABC):
    """`engine` sums over the complete training rows. `parts` names the splits, training first."""

    setup: Setup
    encoding: Encoding
    kind: str
    labels: tuple[Label, ...]
    notes: tuple[Note, ...]
    parts: tuple[str, ...]
    paths: tuple[Path, ...]
    engine: Engine
    index: Any = None  # Of pandas data, which a Series given later must agree with.
    in_memory = True
    on_cluster = False

    @property
    def may_change(self) -> bool:
        """Whether the rows could change without any sign but their log-likelihood."""
        return self.engine.design.borrows

    def check_room(self, purpose: str) -> None:  # noqa: B027 - rows in memory always have room.
        """Refuse a table with a line for each training row, if that would be too long to hold."""

    @abstractmethod
    def scored(self, part: str, equations: Equations) -> Scored:
        """Every labelled row of a part, the incomplete ones too."""

    @abstractmethod
    def whole_table(self, equations: Equations) -> Scored:
        """Every row that the fit was given, for its score alone: the labels are all the first."""

    @abstractmethod
    def out_of_fold(self, refit: Callable[[Engine], Equations]) -> Scored:
        """The training rows, each scored by a fit that didn't see it."""

    @abstractmethod
    def over_blocks(
        self,
        kernel: Callable[[SourceBlock], Result],
        merge: Callable[[Result, Result], Result],
        cluster: object = None,
    ) -> Result:
        """One pass over the complete training rows. `cluster` is a column's name, or an array."""

    def source_row(self, number: int) -> Table:
        raise DataError("Rows that aren't in memory can't be found by number. Give the row itself.")

"""The tables that a model file keeps in place of the rows."""

from dataclasses import dataclass, field
from pathlib import Path

import polars as pl

from oddsmith.base.arrays import Floats
from oddsmith.estimators.penalised import Trial
from oddsmith.inference.unbounded import Unbounded
from oddsmith.model.fit_intervals import Intervals
from oddsmith.model.footprint import Footprint


@dataclass(frozen=True)
class Record:
    """`confusion` goes with the threshold, so it is dropped when that changes."""

    parts: tuple[str, ...]
    losses: tuple[float, ...]
    trials: tuple[Trial, ...]
    effects: pl.DataFrame
    whole_model: pl.DataFrame
    measures: pl.DataFrame
    confusion: pl.DataFrame | None
    profile: Floats | None = None
    paths: tuple[Path, ...] = ()
    intervals: dict[str, Intervals] = field(default_factory=dict)
    footprint: Footprint | None = None
    disputed: Floats | None = None
    unbounded: Unbounded | None = None
    proportional_odds: pl.DataFrame | None = None

    def suits(self, size: int) -> bool:
        """Whether these tables can belong to a model with so many parameters."""
        directions = () if self.unbounded is None else self.unbounded.directions
        return all(0 <= place < size for direction in directions for place, _ in direction) and all(
            profile is None or profile.shape == (size, 3) for profile in (self.profile, self.disputed)
        )

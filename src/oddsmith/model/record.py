"""The tables that a model file keeps in place of the rows."""

from pathlib import Path

import polars as pl
from msgspec import field

from oddsmith.base.arrays import Floats
from oddsmith.base.frozen import Frozen
from oddsmith.model.fit_intervals import Intervals
from oddsmith.model.footprint import Footprint
from oddsmith.solve.penalised import Trial


class Record(Frozen):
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

"""The statistics of a fit that need its rows, whether the rows are at hand or not."""

import math
from abc import ABC, abstractmethod
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import accumulate
from pathlib import Path
from typing import TYPE_CHECKING, Self

import polars as pl

from oddsmith.base.arrays import Floats
from oddsmith.base.errors import LimitError
from oddsmith.decision.recalibration import Recalibration
from oddsmith.estimators.penalised import Trial
from oddsmith.inference.unbounded import Unbounded
from oddsmith.model.deciding import Policy
from oddsmith.model.fit_intervals import Intervals
from oddsmith.model.footprint import Footprint
from oddsmith.model.scored import Scored

if TYPE_CHECKING:
    from oddsmith.model.training import Training


class FitResults(ABC):
    """What a model's summary shows and its file keeps."""

    training: "Training | None"
    parts: tuple[str, ...]
    paths: tuple[Path, ...]
    losses: tuple[float, ...]
    trials: tuple[Trial, ...]
    effects: pl.DataFrame
    whole_model: pl.DataFrame
    profile: Floats | None
    disputed: Floats | None
    unbounded: Unbounded | None
    proportional_odds: pl.DataFrame | None
    marginal_effects: pl.DataFrame | None
    footprint: Footprint | None

    @abstractmethod
    def measures_after(self, recalibration: Recalibration | None) -> pl.DataFrame: ...

    @abstractmethod
    def intervals_after(self, recalibration: Recalibration | None) -> dict[str, Intervals]: ...

    @abstractmethod
    def confusion_under(self, policy: Policy) -> pl.DataFrame | None: ...

    @abstractmethod
    def has_training_rows_in(self, scored: Scored) -> bool: ...

    def for_new_decisions(self) -> Self:
        return self

    def recognises(self, scored: Scored) -> bool:
        loss = scored.loss()
        if any(math.isclose(known, loss, rel_tol=1e-11) for known in accumulate(self.losses)):
            return True
        return self.has_training_rows_in(scored)


@dataclass(frozen=True, kw_only=True)
class SavedResults(FitResults):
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
    marginal_effects: pl.DataFrame | None = None
    training: None = None

    def measures_after(self, recalibration: Recalibration | None) -> pl.DataFrame:
        return self.measures

    def intervals_after(self, recalibration: Recalibration | None) -> dict[str, Intervals]:
        return self.intervals

    def confusion_under(self, policy: Policy) -> pl.DataFrame | None:
        return self.confusion

    def has_training_rows_in(self, scored: Scored) -> bool:
        with suppress(LimitError):
            return self.footprint is not None and self.footprint.are_among(scored)
        return False

    def for_new_decisions(self) -> Self:
        return replace(self, confusion=None)

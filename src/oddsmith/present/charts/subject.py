"""A model with the labelled rows that it can be drawn on."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import polars as pl

from oddsmith.decision.scores import Scores
from oddsmith.model.model import Model
from oddsmith.model.record import Record
from oddsmith.model.scored import Scored
from oddsmith.model.training import Training
from oddsmith.present.charts.stops import Stops


@dataclass(frozen=True)
class Subject:
    """A fresh model has its splits. `data` is a further labelled table, and a loaded model's only one."""

    model: Model
    data: Any = None

    @cached_property
    def splits(self) -> dict[str, Scored]:
        """From the rows that the fit knows best to those that it knows least."""
        model = self.model
        names = list(model.parts) if isinstance(model.source, Training) else []
        if names and model.choice and "out-of-fold" in (model.choice.chosen_on or ""):
            names.insert(1, "out-of-fold")
        given = {} if self.data is None else {"data": model.scored(self.data)}
        return {name: model.scored(name) for name in names} | given

    def scores(self, label: Any = None) -> dict[str, Scores]:
        return {name: self.model.scores(scored, label=label) for name, scored in self.splits.items()}

    @cached_property
    def first_scores(self) -> Scores | None:
        """The training rows, or else `data`, as a way to their columns."""
        first = next(iter(self.splits.values()), None)
        return None if first is None else self.model.scores(first, label=self.model.labels[-1])

    def is_fitted(self, split: str) -> bool:
        return split == "train" or (split == "data" and bool(self.splits[split].context.get("fitted")))

    @cached_property
    def measures(self) -> pl.DataFrame:
        """A row for each of the fit's splits, then one for `data`."""
        tables = [self.model.measures()]
        tables += [self.model.measures(self.splits["data"])] if self.data is not None else []
        return pl.concat(tables, how="vertical_relaxed")

    @cached_property
    def confusion(self) -> pl.DataFrame | None:
        """Ends with the last split. A loaded model has none once its rule has been changed."""
        if self.splits:
            name, scored = list(self.splits.items())[-1]
            return self.model.confusion(scored).with_columns(split=pl.lit(name))
        return self.model.source.confusion if isinstance(self.model.source, Record) else None

    @cached_property
    def stops(self) -> Stops:
        """Rows that may choose a threshold lead. Test rows never do: they are only reported on."""
        splits = self.scores()
        lead = next(name for name in ("validation", "out-of-fold", "data", "train") if name in splits)
        return Stops(splits, lead, self.model.policy.threshold, saved=True)

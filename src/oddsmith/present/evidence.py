"""A model with the labelled rows that it can be judged on."""

from dataclasses import dataclass
from typing import Any

import polars as pl

from oddsmith.base.arrays import Numbers
from oddsmith.base.caching import cached_property
from oddsmith.base.errors import OddsmithError
from oddsmith.decision.measures import Counts
from oddsmith.decision.scores import Scores
from oddsmith.model.model import Model
from oddsmith.model.record import Record
from oddsmith.model.scored import Scored
from oddsmith.model.training import Training

_MOST_TO_REFIT = 2_000_000  # Rows times coefficients.


@dataclass(frozen=True)
class Evidence:
    """A fresh model has its splits. `data` is a further labelled table, and a loaded model's only one."""

    model: Model
    data: Any = None
    out_of_fold: bool = True  # Whether such scores are a split, if they chose the threshold.

    @cached_property
    def splits(self) -> dict[str, Scored]:
        """From the rows that the fit knows best to those that it knows least."""
        model = self.model
        names = list(model.parts) if isinstance(model.source, Training) else []
        if names and self.out_of_fold and model.choice and "out-of-fold" in (model.choice.chosen_on or ""):
            names.insert(1, "out-of-fold")
        given = {} if self.data is None else {"data": model.scored(self.data)}
        return {name: model.scored(name) for name in names} | given

    def out_of_fold_for_rules(self) -> Scores | None:
        """What `decide` would choose on where no split may choose, if refitting is quick."""
        if not set(self.splits) <= {"train", "test"}:
            return None
        train = self.model.scores(self.splits["train"])
        if train.pooled or len(train.values) * self.model.equations.coefficients.size > _MOST_TO_REFIT:
            return None
        try:
            return self.model.scores("out-of-fold")
        except OddsmithError:  # As with too few rows of a label to fill the folds.
            return None

    @property
    def last(self) -> str:
        """The split to report on. A model file has its counts, without its rows."""
        return (tuple(self.splits) or self.model.parts)[-1]

    def scores(self, label: Any = None) -> dict[str, Scores]:
        return {name: self.model.scores(scored, label=label) for name, scored in self.splits.items()}

    @cached_property
    def first_scores(self) -> Scores | None:
        """The training rows, or else `data`, as a way to their columns."""
        first = next(iter(self.splits.values()), None)
        return None if first is None else self.model.scores(first, label=self.model.labels[-1])

    def is_fitted(self, split: str) -> bool:
        return split == "train" or (split == "data" and bool(self.splits[split].context.get("fitted")))

    def held_out(self, split: str) -> Scored | None:
        """Its rows, if they are at hand and the fit never saw them."""
        return None if self.is_fitted(split) else self.splits.get(split)

    @property
    def counts_give_intervals(self) -> bool:
        """Wilson's interval takes the last split's rows to be held out and independent."""
        setup = self.model.setup
        return not self.is_fitted(self.last) and setup.subject is None and not setup.copies

    @cached_property
    def measures(self) -> pl.DataFrame:
        """A row for each of the fit's splits, then one for `data`."""
        tables = [self.model.measures()]
        tables += [self.model.measures(self.splits["data"])] if self.data is not None else []
        return pl.concat(tables, how="vertical_relaxed")

    @cached_property
    def confusion(self) -> pl.DataFrame | None:
        """Of the last split. A loaded model has none once its rule has been changed."""
        if self.splits:
            return self.model.confusion(self.splits[self.last])
        stored = self.model.source.confusion if isinstance(self.model.source, Record) else None
        return None if stored is None else stored.filter(split=self.last)

    @cached_property
    def cells(self) -> Numbers:
        """The same counts as (actual, decided), where a last column may be for review."""
        assert self.confusion is not None
        return self.confusion["count"].to_numpy().reshape(len(self.model.labels), -1)

    @property
    def counts(self) -> Counts:
        """With two labels. A row that goes to review raises no alarm."""
        (others, events), (fp, tp) = self.cells.sum(axis=1).tolist(), self.cells[:, 1].tolist()
        return Counts(tp, fp, events - tp, others - fp)

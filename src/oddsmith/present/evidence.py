"""A model with the labelled rows that it can be judged on."""

from collections.abc import Mapping
from typing import Any

import polars as pl
from msgspec import Struct

from oddsmith.base.arrays import Numbers
from oddsmith.base.errors import OddsmithError
from oddsmith.base.records import cached_property
from oddsmith.decision.measures import Counts
from oddsmith.decision.scores import LabelledScores
from oddsmith.model.fitted import FittedModel
from oddsmith.model.scored import Scored
from oddsmith.present.wording import rows_title

_MOST_TO_REFIT = 2_000_000  # Rows times coefficients.
_LAPLACE_WORK = 10  # A refit with random slopes or several groupings counts as so many plain ones.


class Evidence(Struct, frozen=True, dict=True):
    """What the findings about a model are drawn from.

    Attributes:
        model: A fresh one has the rows of its splits. A loaded one has only their totals.
        data: A further labelled table, which becomes the last split, named "data".
        out_of_fold: Whether out-of-fold scores are a split too, if they chose the threshold.
    """

    model: FittedModel
    data: Any = None
    out_of_fold: bool = True

    @cached_property
    def splits(self) -> dict[str, Scored]:
        """The rows at hand, from those that the fit knows best to those that it knows least."""
        model = self.model
        names = list(model.parts) if model.has_rows else []
        if names and self.out_of_fold and self.choosing_split == "out-of-fold":
            names.insert(1, "out-of-fold")
        splits = {name: model.scored(name) for name in names}
        if self.data is not None:
            splits["data"] = model.scored(self.data)
        return splits

    @property
    def choosing_split(self) -> str | None:
        """The model's own rows that chose its threshold: a split, or "out-of-fold". None if none did."""
        choice = self.model.choice
        if choice is None or choice.rows is None:
            return None
        if choice.rows.out_of_fold:
            return "out-of-fold"
        return "train" if choice.rows.fitted else choice.rows.split

    def out_of_fold_for_rules(self) -> LabelledScores | None:
        """What `decide` would choose on where no split may choose, if refitting is quick."""
        if not set(self.splits) <= {"train", "test"}:
            return None
        train = self.model.scores(self.splits["train"])
        work = len(train.values) * self.model.equations.coefficients.size
        if self.model.nodes == 1:
            work *= _LAPLACE_WORK
        if train.pooled or work > _MOST_TO_REFIT:
            return None
        try:
            return self.model.scores("out-of-fold")
        except OddsmithError:  # As with too few rows of a label to fill the folds.
            return None

    @property
    def last(self) -> str:
        """The split to report on. A model file has its counts, without its rows."""
        return (tuple(self.splits) or self.model.parts)[-1]

    @property
    def last_rows_title(self) -> str:
        """That split's rows in words, as in "the test rows"."""
        return rows_title(self.last, self.is_fitted(self.last))

    def scores(self, label: Any = None) -> dict[str, LabelledScores]:
        """Each split's scores for a label against the rest; by default for the event."""
        return {name: self.model.scores(scored, label=label) for name, scored in self.splits.items()}

    @cached_property
    def first_scores(self) -> LabelledScores | None:
        """The training rows, or else `data`, as a way to their columns."""
        first = next(iter(self.splits.values()), None)
        if first is None:
            return None
        return self.model.scores(first, label=self.model.labels[-1])

    def is_fitted(self, split: str) -> bool:
        """Whether the fit saw these rows, so that they flatter it."""
        return split == "train" or (split == "data" and self.splits[split].is_fitted)

    def held_out(self, split: str) -> Scored | None:
        """A split's rows, if they are at hand and the fit never saw them."""
        return None if self.is_fitted(split) else self.splits.get(split)

    @property
    def counts_give_intervals(self) -> bool:
        """Whether the last split's rows are held out and independent, as Wilson's interval assumes."""
        return not self.is_fitted(self.last) and self.rows_are_independent and not self.model.setup.copies

    @property
    def rows_are_independent(self) -> bool:
        """Whether the model has no subjects, clusters, sampling weights or groups."""
        setup = self.model.setup
        return setup.subject is None and setup.design.is_independent and not self.model.is_mixed

    @property
    def is_weighted(self) -> bool:
        """Whether the table of decisions holds sums of sampling weights, and not counts of rows."""
        if self.last == "data":
            return self.splits["data"].is_survey
        return self.model.setup.design.is_survey

    def new_group_shares(self, split: str) -> Mapping[str, float]:
        """For each of a mixed model's groupings, the share of a split's rows whose group is new."""
        if split in self.model.parts:
            return self.model.results.new_group_shares.get(split, {})
        return self.splits[split].new_group_shares

    @cached_property
    def measures(self) -> pl.DataFrame:
        """A row for each of the fit's splits, then one for `data`."""
        tables = [self.model.measures()]
        if self.data is not None:
            tables.append(self.model.measures(self.splits["data"]))
        return pl.concat(tables, how="vertical_relaxed")

    @property
    def unscored(self) -> float:
        """How many of the last split's rows have no score."""
        count: float = self.measures["unscored"][-1]
        imputation = self.model.imputation
        if imputation is not None and self.last == "train":  # Only the measures have those rows.
            count += imputation.rows
        return count

    @cached_property
    def confusion(self) -> pl.DataFrame | None:
        """The last split's table of decisions. A loaded model has none once its rule has been changed."""
        if self.splits:
            return self.model.confusion(self.splits[self.last])
        stored = self.model.results.confusion_under(self.model.policy)
        return None if stored is None else stored.filter(split=self.last)

    @cached_property
    def cells(self) -> Numbers:
        """The same counts as (actual, decided), where a last column may be for review."""
        assert self.confusion is not None
        return self.confusion["count"].to_numpy().reshape(len(self.model.labels), -1)

    @property
    def counts(self) -> Counts:
        """The same counts for a model with an event. A row that goes to review raises no alarm."""
        others, events = self.cells.sum(axis=1).tolist()
        fp, tp = self.cells[:, 1].tolist()
        return Counts(tp, fp, events - tp, others - fp)

    @property
    def reviewed(self) -> "Reviewed | None":
        """How many of those rows go to review. None without a review band."""
        if self.cells.shape[1] == len(self.cells):
            return None
        others, events = self.cells[:, -1].tolist()
        return Reviewed(events, others)


class Reviewed(Struct, frozen=True):
    """How many events and other rows fall in a review band, and so raise no alarm."""

    events: float
    others: float

    def as_alarms(self, counts: Counts) -> Counts:
        """The counts if these rows raised alarms too."""
        return Counts(
            counts.tp + self.events, counts.fp + self.others, counts.fn - self.events, counts.tn - self.others
        )

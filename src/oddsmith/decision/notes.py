"""The notes on a set of scores."""

from typing import ClassVar

from oddsmith.base.words import amount, counted, option
from oddsmith.notes.note import Note


class OnlyOneLabel(Note, frozen=True, kw_only=True, tag="only_one_label"):
    """The scored rows lack one of the two labels, or both. `absent` names the one that they lack."""

    kind: ClassVar[str] = "one_label"
    rows: float
    has_events: bool
    absent: str | None

    @property
    def message(self) -> str:
        """Which label is absent."""
        found = "No row has both a label and a score"
        if self.rows:
            role = "non-event" if self.has_events else "event"
            found = f"Only one label is among the {counted(self.rows, 'scored row')}: there is no {role}"
            if self.absent is not None:
                found += f" ({self.absent})"
        return f"{found}, so ranking is undefined. Use rows with both labels."


class RanksBackwards(Note, frozen=True, kw_only=True, tag="ranks_backwards"):
    """AUC is below one half. `lower` is the direction that was given, which only an `own_scale` can have."""

    kind: ClassVar[str] = "backwards"
    auc: float
    event: str
    lower: bool
    own_scale: bool

    @property
    def message(self) -> str:
        """The AUC, and how to turn the scores round."""
        side = "higher" if self.lower else "lower"
        remedy = f"say so with {option('direction', side)}" if self.own_scale else "reverse them"
        return (
            f"These scores rank backwards (AUC {self.auc:.3f}): rows labelled {self.event} tend to score "
            f"{side} than the others. Scores are never flipped: check which label is the event, or {remedy}."
        )


# Why some scores can't rank their labels.
RankingNote = OnlyOneLabel | RanksBackwards


class RowsWithoutScores(Note, frozen=True, kw_only=True, tag="rows_without_scores"):
    """Some labelled rows couldn't be scored, and so many of them are `events`."""

    kind: ClassVar[str] = "unscored"
    rows: float
    events: float

    @property
    def message(self) -> str:
        """How many there are, and how a recall limit counts them."""
        message = f"The counts leave out {counted(self.rows, 'row')} that couldn't be scored."
        if self.events:
            message += (
                f" The events among them ({amount(self.events)}) count as misses towards a recall limit."
            )
        return message


class ScoresOfFittedRows(Note, frozen=True, kw_only=True, tag="scores_of_fitted_rows"):
    """The scores are of rows that the model was fitted to."""

    kind: ClassVar[str] = "fitted_rows"

    @property
    def message(self) -> str:
        """That the figures are optimistic."""
        return "The model was fitted to these rows, so the figures flatter it."


class BinnedScores(Note, frozen=True, kw_only=True, tag="binned_scores"):
    """The scores were too many to hold. Counting them in bins moves AUC by at most `auc_error`."""

    kind: ClassVar[str] = "binned"
    bins: int
    auc_error: float

    @property
    def message(self) -> str:
        """What stays exact, and how near the rest is."""
        return (
            f"The scores are held in {counted(self.bins, 'bin')}. Counts are exact at the thresholds shown, "
            f"and AUC is within {self.auc_error:.2g} of its exact value."
        )


class RowsWithoutLabels(Note, frozen=True, kw_only=True, tag="rows_without_labels"):
    """Some rows were left out because they have no label. `columns` holds the labels' name."""

    kind: ClassVar[str] = "dropped_rows"
    rows: float

    @property
    def message(self) -> str:
        """How many there are."""
        return f"Left out because {self.columns[0]} is missing: {counted(self.rows, 'row')}."


class ReplicatesNotAtHand(Note, frozen=True, kw_only=True, tag="replicates_not_at_hand"):
    """The design's errors come from replicate weights, which these scores lack."""

    kind: ClassVar[str] = "no_intervals"

    @property
    def message(self) -> str:
        """Why there are no intervals, and how to get them."""
        return (
            "These figures have no intervals, because those come from the replicate weights. Give a table "
            f"that has their columns, and read a very large one into memory with {option('stream', False)}."
        )

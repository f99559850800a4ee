"""Labelled scores, and what is known of where they came from."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from oddsmith.base.arrays import Flags, Floats, Integers, Numbers, are_whole, running
from oddsmith.base.caching import cached_property
from oddsmith.base.errors import DataError, LimitError
from oddsmith.base.logistic import logit_of, sigmoid
from oddsmith.base.words import counted, option, spelt
from oddsmith.columns.convert.pandas_index import check_index
from oddsmith.columns.convert.series import to_series
from oddsmith.decision.measures import Counts
from oddsmith.decision.recalibration import Recalibration, finite_logits
from oddsmith.decision.sweep import Sweep, in_order, sweep_of
from oddsmith.decision.thresholds import SLACK, Axis, Ratings, Scale, Threshold
from oddsmith.notes.note import Note


class Budget(NamedTuple):
    """The table that a limit on the number of alarms is about, when that isn't the rows that choose.

    It has so many `rows`. Its `scores` are given if they are at hand; their labels are never read.
    """

    rows: float
    scores: "Sample | None" = None


@dataclass(frozen=True, eq=False, repr=False)
class Sample:
    """Every array has one item for each row, scored or not. Nothing here is checked or copied."""

    is_event: Flags
    values: Floats  # Higher is more alarming. NaN marks a row that couldn't be scored.
    _: KW_ONLY
    scale: Scale = "logit"
    lower: bool = False  # The scores given are lower in events, and `values` are their negatives.
    ratings: Ratings = ()
    labels: tuple[Any, Any] = (0, 1)  # The other label, then the event.
    weights: Numbers | None = None
    rows: Integers | None = None  # Row numbers in the source table, if not 0, 1, 2, ...
    table_length: int | None = None  # Of the source table, so that an array as long can stand for a column.
    index: Any = None  # The source table's pandas index, which a Series given later must agree with.
    columns: Callable[[str], pl.Series] | None = None  # A whole column of the source table, by name.
    subjects: Integers | None = None  # Codes from 0.
    by_time: bool = False
    times: Numbers | None = None  # Anything that sorts in time order; resamples then keep stretches whole.
    fitted: bool = False
    out_of_fold: bool = False
    name: str | None = None
    seed: int = 0
    recalibration: Recalibration | None = None
    slack: float = SLACK  # A model's logit this far below a typed threshold is tied with it.
    single_precision: bool = False
    binned_up_to: float | None = None  # The highest true score, when `values` are the lower edges of bins.
    pooled: bool = False  # Each item counts many rows, and each of `subjects` is a random group of them.
    one_each: "Callable[[str], Sample] | None" = None  # Then this draws a row from each, for a measure.
    source_notes: tuple[Note, ...] = ()
    budget: "Budget | None" = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "is_event", np.asarray(self.is_event, dtype=bool))
        object.__setattr__(self, "values", np.asarray(self.values, dtype=np.float64))

    @cached_property
    def frequencies(self) -> Numbers | None:
        """The weights, as integers if they are whole."""
        if self.weights is None:
            return None
        whole = are_whole(self.weights) and self.weights.sum(dtype=float) < 2**53
        return self.weights.astype(np.int64 if whole else np.float64, copy=False)

    @property
    def whole(self) -> bool:
        return self.frequencies is None or self.frequencies.dtype.kind == "i"

    @cached_property
    def kept(self) -> Integers | slice:
        """The rows that count: those with a score and some weight."""
        left_out = np.isnan(self.values)
        if self.frequencies is not None:
            left_out |= self.frequencies == 0
        return np.flatnonzero(~left_out) if left_out.any() else slice(None)

    @cached_property
    def kept_weights(self) -> Numbers:
        if self.frequencies is None:
            return np.ones(len(self.values), dtype=np.int64)[self.kept]
        return self.frequencies[self.kept]

    @cached_property
    def swept(self) -> Sweep:
        weights = None if self.frequencies is None else self.kept_weights
        return sweep_of(self.values[self.kept], self.is_event[self.kept], weights)

    @cached_property
    def axis(self) -> Axis:
        return Axis(
            self.scale,
            self.swept,
            self.slack,
            self.single_precision,
            self.binned_up_to,
            self.pooled,
            # A score on a scale of its own keeps its units: they can't be mistaken for a probability.
            None if self.scale == "score" else self.recalibration,
            self.lower,
            self.ratings,
        )

    @cached_property
    def ranking_auc(self) -> float:
        return self.swept.measure("auc")

    @cached_property
    def places(self) -> Integers:
        """For each kept row, how many distinct scores are higher than its own."""
        order, keys = in_order(0.0 - self.values[self.kept])
        places = np.empty(len(keys), dtype=np.intp)
        places[order] = running((keys[1:] != keys[:-1]).astype(np.intp))
        return places

    def counts_at(self, threshold: Threshold) -> Counts:
        """The four counts at one threshold, as plain numbers."""
        return self.swept.counts(self.swept.stop(threshold.cut)).each(lambda cell: cell.item())

    def weight_of(self, flags: Flags) -> float:
        total = np.count_nonzero(flags) if self.frequencies is None else self.frequencies[flags].sum()
        return int(total) if self.whole else float(total)

    @property
    def n(self) -> float:
        """The rows that have a score."""
        return self.swept.events + self.swept.others

    @cached_property
    def unscored(self) -> float:
        return self.weight_of(np.isnan(self.values))

    @cached_property
    def unscored_events(self) -> float:
        return self.weight_of(np.isnan(self.values) & self.is_event) if self.unscored else 0

    @property
    def row_numbers(self) -> Integers:
        self.require_rows("A result for each row")
        return np.arange(len(self.values)) if self.rows is None else self.rows

    def require_rows(self, purpose: str) -> None:
        if self.pooled:
            raise LimitError(
                f"{purpose} needs the rows' own scores, and these are too many, so only their counts were "
                f"kept. Give fewer rows, or read them into memory with {option('stream', False)}."
            )

    def log_odds(self, values: Floats) -> Floats:
        """Scores as the logits of the probabilities to report, so after any recalibration."""
        if self.recalibration is not None:
            return self.recalibration.logits(self.recalibration_input(values))
        if self.scale == "score":
            raise DataError(
                "These scores are on a scale of their own, and this needs probabilities. "
                + spelt(
                    "Give them as probability or logit, or call recalibrate() first.",
                    "If that is what they are, name their column with --probability or --logit.",
                )
            )
        return values if self.scale == "logit" else logit_of(values)

    def probabilities(self, values: Floats) -> Floats:
        if self.scale == "probability" and self.recalibration is None:
            return values
        return sigmoid(self.log_odds(values))  # type: ignore[no-any-return]

    def recalibration_input(self, values: Floats) -> Floats:
        """Logits, kept finite where a probability is 0 or 1. Other scales stay as they are."""
        return finite_logits(values) if self.scale == "probability" else values

    @property
    def has_probabilities(self) -> bool:
        return self.scale != "score" or self.recalibration is not None

    def column(self, source: Any, role: str) -> pl.Series:
        """One value for each row, from a column's name or from an array."""
        self.require_rows(f"A column for {role}")
        if isinstance(source, str):
            if self.columns is None:
                raise DataError(
                    f"{role} names the column {source}, but these scores came without a table. "
                    "Give the values themselves, or give scores() the table as table=."
                )
            series = self.columns(source)
        else:
            name = getattr(source, "name", None)
            series = to_series(source, name if name and isinstance(name, str) else role)
            is_own = len(series) == len(self.values)
            if self.index is not None:
                index = self.index[self.rows] if is_own and self.rows is not None else self.index
                check_index(index, "scored rows", source, f"Series for {role}")
            if is_own:
                return series
            if len(series) != self.table_length:
                rows = counted(self.table_length or len(self.values), "row")
                raise DataError(f"{role} has {counted(len(series), 'value')} for {rows}. Give one for each.")
        return series if self.rows is None else series.gather(self.rows)

"""Labelled scores, what is known of where they came from, and their sweep."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
import polars as pl
from msgspec import Struct

from oddsmith.base.arrays import Flags, Floats, Integers, Numbers, are_whole, running
from oddsmith.base.distributions import critical_value
from oddsmith.base.errors import DataError, LimitError
from oddsmith.base.logistic import logit_of, sigmoid
from oddsmith.base.records import cached_property, replace
from oddsmith.base.words import counted, option, spelt
from oddsmith.columns.convert.pandas_index import check_index
from oddsmith.columns.convert.series import to_series
from oddsmith.decision.columns import name_of
from oddsmith.decision.measures import Counts
from oddsmith.decision.recalibration import Recalibration, finite_logits
from oddsmith.decision.survey.rows import SurveyRows, SurveyUnits, units_of
from oddsmith.decision.sweep import Sweep, in_order, sweep_of
from oddsmith.decision.thresholds import SLACK, Axis, Ratings, Scale, Threshold
from oddsmith.notes.note import Note


class Budget(Struct, frozen=True):
    """The table that a limit on the number of alarms is about, when that isn't the rows that choose.

    It has so many `rows`. Its `scores` are given if they are at hand; their labels are never read.
    """

    rows: float
    scores: "Sample | None" = None


@dataclass(frozen=True, eq=False, repr=False)
class Sample:
    """A label and a score for each row. Nothing here is checked or copied.

    Every array has one item for each row, scored or not. A model's scores are the log-odds of the event,
    whatever its link, and their `scale` is "logit".
    """

    is_event: Flags
    values: Floats  # Higher is more alarming. NaN marks a row that couldn't be scored.
    _: KW_ONLY
    labels: tuple[Any, Any] = (0, 1)  # The other label, then the event.
    weights: Numbers | None = None

    # What the scores are.
    scale: Scale = "logit"
    lower: bool = False  # The scores given are lower in events, and `values` are their negatives.
    ratings: Ratings = ()
    recalibration: Recalibration | None = None
    slack: float = SLACK  # A model's logit this far below a typed threshold is tied with it.
    single_precision: bool = False

    # How the rows depend on each other.
    subjects: Integers | None = None  # Codes from 0.
    by_time: bool = False
    times: Numbers | None = None  # Anything that sorts in time order. Resamples then keep periods whole.
    seed: int = 0
    survey: SurveyRows | None = None  # With it the weights are sampling weights; without, frequencies.

    # For a mixed model.
    grouping: str | None = None  # The name of its groups.
    new_group_share: float | None = None  # Of the rows, those in a group that the fit never saw.

    # Which of a model's rows they are.
    name: str | None = None  # Of the split.
    fitted: bool = False
    out_of_fold: bool = False
    budget: Budget | None = None
    model_choice: Any = None  # The `Choice` that the model decides by, if it has made one.

    # The table that they came from.
    rows: Integers | None = None  # Their numbers there, if not 0, 1, 2, ...
    table_length: int | None = None  # So that an array as long can stand for a column.
    index: Any = None  # Its pandas index, which a Series given later must agree with.
    columns: Callable[[str], pl.Series] | None = None  # A whole column, by name.
    source_notes: tuple[Note, ...] = ()

    # For rows that were too many to hold: see `bins`.
    pooled: bool = False  # Each item counts many rows, and each of `subjects` is a random group of them.
    binned_up_to: float | None = None  # The highest true score, when `values` are the lower edges of bins.
    one_each: "Callable[[str], Sample] | None" = None  # Draws a row from each subject, for a measure.

    def __post_init__(self) -> None:
        object.__setattr__(self, "is_event", np.asarray(self.is_event, dtype=bool))
        object.__setattr__(self, "values", np.asarray(self.values, dtype=np.float64))

    # Weights and totals.

    @cached_property
    def frequencies(self) -> Numbers | None:
        """The weights, as integers if they are whole."""
        if self.weights is None:
            return None
        whole = self.survey is None and are_whole(self.weights) and self.weights.sum(dtype=float) < 2**53
        return self.weights.astype(np.int64 if whole else np.float64, copy=False)

    @property
    def whole(self) -> bool:
        """Whether every count is an integer."""
        return self.frequencies is None or self.frequencies.dtype.kind == "i"

    @property
    def row_weights(self) -> Numbers:
        """`frequencies`, with ones where there are none."""
        if self.frequencies is None:
            return np.ones(len(self.values), dtype=np.int64)
        return self.frequencies

    @cached_property
    def kept(self) -> Integers | slice:
        """The rows that count: those with a score and some weight."""
        left_out = np.isnan(self.values)
        if self.frequencies is not None:
            left_out |= self.frequencies == 0
        if not left_out.any():
            return slice(None)
        return np.flatnonzero(~left_out)

    @cached_property
    def kept_weights(self) -> Numbers:
        """The weight of each kept row."""
        return self.row_weights[self.kept]

    @property
    def event_weights(self) -> Numbers:
        """`kept_weights`, with 0 for the non-events."""
        return self.kept_weights * self.is_event[self.kept]

    @property
    def n(self) -> float:
        """The total weight of the rows that have a score."""
        return self.swept.events + self.swept.others

    @cached_property
    def unscored(self) -> float:
        """The total weight of the rows that have none."""
        return self.weight_of(np.isnan(self.values))

    @cached_property
    def unscored_events(self) -> float:
        """That of the events among them."""
        if not self.unscored:
            return 0
        return self.weight_of(np.isnan(self.values) & self.is_event)

    def weight_of(self, flags: Flags) -> float:
        """The total weight of the flagged rows."""
        total = np.count_nonzero(flags) if self.frequencies is None else self.frequencies[flags].sum()
        return int(total) if self.whole else float(total)

    @property
    def is_independent(self) -> bool:
        """Whether the counts are of independent rows, so that the usual formulas give their errors."""
        return self.subjects is None and self.survey is None

    @cached_property
    def units(self) -> SurveyUnits | None:
        """What gives design-based variances over the kept rows, if they have sampling weights."""
        if self.survey is None:
            return None
        survey = self.survey.take(self.kept)
        if survey.layout is not None and self.name in ("validation", "test"):
            # A random part of a sample varies even if the sample is the whole population.
            survey = replace(survey, layout=replace(survey.layout, fractions=None))
        subjects = None if self.subjects is None else self.subjects[self.kept]
        return units_of(survey, self.kept_weights, subjects)

    def critical_value(self, level: float) -> float:
        """How many standard errors an interval reaches on each side: Student's for a survey."""
        return critical_value(level) if self.units is None else self.units.critical_value(level)

    # The sweep.

    @cached_property
    def swept(self) -> Sweep:
        """The counts at every distinct score."""
        weights = None
        if self.frequencies is not None:
            weights = self.kept_weights
        return sweep_of(self.values[self.kept], self.is_event[self.kept], weights)

    @cached_property
    def axis(self) -> Axis:
        """What places thresholds among these scores."""
        return Axis(
            self.scale,
            self.swept,
            slack=self.slack,
            single_precision=self.single_precision,
            binned_up_to=self.binned_up_to,
            has_round_edges=self.pooled,
            # A score on a scale of its own keeps its units: they can't be mistaken for a probability.
            recalibration=None if self.scale == "score" else self.recalibration,
            lower=self.lower,
            ratings=self.ratings,
        )

    @cached_property
    def ranking_auc(self) -> float:
        """The area under the ROC curve; NaN with one label."""
        return self.swept.measure("auc")

    def counts_at(self, threshold: Threshold) -> Counts:
        """The four counts at one threshold, as plain numbers."""
        return self.swept.counts(self.swept.stop(threshold.cut)).each(lambda cell: cell.item())

    @cached_property
    def places(self) -> Integers:
        """For each kept row, how many distinct scores are higher than its own."""
        order, keys = in_order(0.0 - self.values[self.kept])
        places = np.empty(len(keys), dtype=np.intp)
        places[order] = running((keys[1:] != keys[:-1]).astype(np.intp))
        return places

    def cells_between(self, stops: Integers) -> Integers:
        """For each kept row, the gap between these rising stops that its score lies in."""
        return stops.searchsorted(self.places, side="right") - 1

    # Probabilities.

    @property
    def has_probabilities(self) -> bool:
        """Scores on a scale of their own get probabilities only from a recalibration."""
        return self.scale != "score" or self.recalibration is not None

    def probabilities(self, values: Floats) -> Floats:
        """The probabilities to report for these scores, and so after any recalibration."""
        if self.scale == "probability" and self.recalibration is None:
            return values
        probabilities: Floats = sigmoid(self.log_odds(values))
        return probabilities

    def log_odds(self, values: Floats) -> Floats:
        """The log-odds of `probabilities`."""
        if self.recalibration is not None:
            return self.recalibration.log_odds(self.recalibration_input(values))
        if self.scale == "score":
            remedy = spelt(
                "Give them as probability or logit, or call recalibrate() first.",
                "If that is what they are, name their column with --probability or --logit.",
            )
            raise DataError(
                f"These scores are on a scale of their own, and this needs probabilities. {remedy}"
            )
        return values if self.scale == "logit" else logit_of(values)

    def recalibration_input(self, values: Floats) -> Floats:
        """Probabilities as logits, kept finite at 0 and 1. Other scales stay as they are."""
        if self.scale == "probability":
            return finite_logits(values)
        return values

    # The rows themselves.

    def require_rows(self, purpose: str) -> None:
        """Stop if only the counts of the rows were kept. `purpose` is a noun."""
        if self.pooled:
            raise LimitError(
                f"{purpose} needs the rows' own scores, and these are too many, so only their counts were "
                f"kept. Give fewer rows, or read them into memory with {option('stream', False)}."
            )

    @property
    def row_numbers(self) -> Integers:
        """Each row's number in its table."""
        self.require_rows("A result for each row")
        if self.rows is None:
            return np.arange(len(self.values))
        return self.rows

    @property
    def own_index(self) -> Any:
        """These rows' part of the table's pandas index, which it must have."""
        return self.index if self.rows is None else self.index[self.rows]

    def column(self, source: Any, role: str) -> pl.Series:
        """One value for each row: from a column's name, or an array as long as these rows or their table."""
        self.require_rows(f"A column for {role}")
        if isinstance(source, str):
            if self.columns is None:
                raise DataError(
                    f"{role} names the column {source}, but these scores came without a table. "
                    "Give the values themselves, or give scores() the table as table=."
                )
            return self._own_rows(self.columns(source))

        series = to_series(source, name_of(source, role))
        is_for_these_rows = len(series) == len(self.values)
        if self.index is not None:
            index = self.own_index if is_for_these_rows else self.index
            check_index(index, "scored rows", source, f"Series for {role}")
        if is_for_these_rows:
            return series
        if len(series) != self.table_length:
            rows = counted(self.table_length or len(self.values), "row")
            raise DataError(f"{role} has {counted(len(series), 'value')} for {rows}. Give one for each.")
        return self._own_rows(series)

    def _own_rows(self, whole_column: pl.Series) -> pl.Series:
        if self.rows is None:
            return whole_column
        return whole_column.gather(self.rows)

"""A chosen threshold, as plain facts that a model file can hold."""

import math
from dataclasses import dataclass
from html import escape
from typing import Any

import numpy as np
from msgspec import Struct

from oddsmith.base.arrays import Floats, Integers
from oddsmith.base.records import replace
from oddsmith.base.words import counted, for_terminal, printable
from oddsmith.decision.measures import MEASURES, Counts
from oddsmith.decision.notes import RankingNote
from oddsmith.decision.rules.parse import Fixed, read_rule
from oddsmith.decision.rules.reasons import (
    GivenThreshold,
    Promise,
    Reason,
    ReasonContext,
    SavedPromise,
    onset,
)
from oddsmith.decision.sentences import describe_counts
from oddsmith.decision.thresholds import Axis, Scale, Threshold, range_text

# What a threshold does with a row.
UNSCORED = -1
NO_ALARM = 0
ALARM = 1
REVIEW = 2

Count = int | float | None
Bounds = tuple[float | None, float | None]


class ChoosingRows(Struct, frozen=True, kw_only=True):
    """Which rows made a choice.

    split: the model's own split, or None for a table that was given.
    fitted: whether the model that scored them was fitted to them.
    out_of_fold: whether they are the training rows, each scored by a fit that left it out.
    is_survey: whether they have sampling weights.
    """

    split: str | None = None
    fitted: bool = False
    out_of_fold: bool = False
    is_survey: bool = False

    def __str__(self) -> str:
        if self.out_of_fold:
            return "out-of-fold scores of the training rows"
        if self.fitted:
            return "the fitted rows, which flatter it"
        if not self.split:
            return "the rows given"
        return f"the {self.split} rows"


@dataclass(frozen=True, kw_only=True)
class Choice:
    """A threshold, why it was chosen, and what it did on the rows that chose it.

    An alarm is `score >= cut`. With a review band, `review_cut <= score < cut` goes to review. For scores
    that are `lower` in events those comparisons are reversed. A logit here is always the log-odds of the
    event, whatever the link of the model.
    """

    rule: str
    scale: Scale
    labels: tuple[str, str] = ("0", "1")
    lower: bool = False

    # The threshold.
    threshold: float  # A probability when the scores are logits: the one reported, after any recalibration.
    threshold_logit: float | None  # The scores' own, before any recalibration.
    cut: float  # On the scores' own scale.
    printed: str  # In few digits. Typed back as a rule, it decides alike.

    # The start of any review band, in the same four forms.
    review_threshold: float | None = None
    review_threshold_logit: float | None = None
    review_cut: float | None = None
    review_printed: str | None = None

    # What the rule was given.
    confidence: float | None = None
    prevalence: float | None = None
    among: tuple[float, ...] | None = None  # In order of rising alarms.
    budget_rows: float | None = None  # The size of the table that a model's limit on alarms is about.

    # The rows that chose, and what the alarms did there. All are None if no rows were at hand.
    rows: ChoosingRows | None = None
    tp: Count = None
    fp: Count = None
    fn: Count = None
    tn: Count = None
    unscored_events: Count = None
    review_events: Count = None  # Part of `fn`.
    review_others: Count = None  # Part of `tn`.
    cost: float | None = None  # The total under a cost rule. A gain is negative.
    # Thresholds above the first and up to the second decide these rows alike. None is no bound.
    same_range: Bounds | None = None
    same_range_logit: Bounds | None = None

    # The facts behind `reason` and `guarantee`.
    basis: Reason = GivenThreshold()
    ranking_note: RankingNote | None = None
    on_level_step: bool = False  # Whether a recalibration gives one probability to both sides of the cut.
    promise: Promise | SavedPromise | None = None

    @property
    def is_given(self) -> bool:
        """Whether the threshold was typed, and not chosen by a rule."""
        return isinstance(read_rule(self.rule), Fixed)

    def review_choice(self) -> "Choice | None":
        """This choice with the start of its review band in place of its threshold, if it has a band."""
        if self.review_threshold is None or self.review_cut is None or self.review_printed is None:
            return None
        return replace(
            self,
            threshold=self.review_threshold,
            threshold_logit=self.review_threshold_logit,
            cut=self.review_cut,
            printed=self.review_printed,
        )

    # Figures.

    @property
    def counts(self) -> Counts | None:
        """(tp, fp, fn, tn) on the rows that chose."""
        if self.tp is None:
            return None
        return Counts(self.tp, self.fp, self.fn, self.tn)

    def measure(self, name: str) -> float | None:
        """A measure of the counts, such as "f1"; None where it is undefined."""
        if self.counts is None:
            return None
        value = float(MEASURES[name](self.counts))
        return None if math.isnan(value) else value

    @property
    def recall(self) -> float | None:
        """The share of events that raise an alarm."""
        return self.measure("recall")

    @property
    def precision(self) -> float | None:
        """The share of alarms that are events."""
        return self.measure("precision")

    @property
    def fpr(self) -> float | None:
        """The share of non-events that raise an alarm."""
        return self.measure("fpr")

    @property
    def accuracy(self) -> float | None:
        """The share of rows that are decided rightly."""
        return self.measure("accuracy")

    # Sentences.

    @property
    def reason(self) -> str:
        """Why the rule took this threshold."""
        is_survey = self.rows is not None and self.rows.is_survey
        context = ReasonContext(
            read_rule(self.rule), self.printed, self.review_printed, self.lower, is_survey
        )
        sentences = [self.basis.message(context)]
        if self.ranking_note is not None:
            sentences.append(self.ranking_note.message)
        if self.on_level_step:
            sentences.append("Rows with exactly this probability are told apart by their logits.")
        return " ".join(sentences)

    @property
    def guarantee(self) -> str | None:
        """What is promised of new data, on what assumption, and what it costs in the other error."""
        if self.promise is None:
            return None
        return self.promise.message(self.counts, (self.review_events or 0) + (self.review_others or 0))

    @property
    def chosen_on(self) -> str | None:
        """The rows that chose, as a phrase."""
        return None if self.rows is None else str(self.rows)

    def heading(self) -> str:
        """The threshold and any review band, as a title."""
        heading = f"Threshold {self.printed}"
        if self.lower:
            heading += " or lower"
        if self.review_printed is not None:
            heading += f", with review {onset(self.lower)} {self.review_printed}"
        return heading

    def where(self) -> str:
        """Which rows the counts are of, to follow the rule. A model's limit on alarms is about other rows."""
        if self.rows is None:
            return ""
        if self.budget_rows is None:
            return f", on {self.rows}"
        return f", judged on {self.rows}"

    def alike(self) -> str | None:
        """The thresholds that would decide its rows in the same way, as a phrase."""
        if self.same_range is None or self.review_cut is not None or self.budget_rows is not None:
            return None
        return range_text(*self.same_range, self.lower)

    def outcome(self) -> str | None:
        """What the threshold did on the rows that chose it."""
        counts = self.counts
        if counts is None:
            return None
        alarms = describe_counts(counts, self.labels, self.unscored_events or 0)
        if self.review_events is None or self.review_others is None:
            return alarms
        return (
            f"{counted(self.review_events, 'event')} and {counted(self.review_others, 'non-event')} go to "
            f"review, which leaves {counted(counts.fn - self.review_events, 'event')} unseen. "
            f"By the alarms alone: {alarms}"
        )

    def _paragraphs(self) -> list[str]:
        first = f'{self.heading()} (rule "{self.rule}"{self.where()}).'
        if alike := self.alike():
            first += f" Any threshold {alike} decides these rows alike."
        return [text for text in (first, self.reason, self.guarantee, self.outcome()) if text]

    def __str__(self) -> str:
        return "\n".join(map(for_terminal, self._paragraphs()))

    def _repr_html_(self) -> str:
        paragraphs = "".join(f"<p>{escape(printable(text))}</p>" for text in self._paragraphs())
        # These classes stop MathJax from setting the text between two dollar signs as a formula.
        return f'<div class="tex2jax_ignore mathjax_ignore" style="max-width:60em">{paragraphs}</div>'

    def facts(self) -> dict[str, Any]:
        """What the commands' JSON shows of it."""
        return {
            "rule": self.rule,
            "threshold": self.threshold,
            "threshold_logit": self.threshold_logit,
            "cut": self.cut,
            "printed": self.printed,
            "scale": self.scale,
            "reason": self.reason,
            "tp": self.tp,
            "fp": self.fp,
            "fn": self.fn,
            "tn": self.tn,
            "unscored_events": self.unscored_events,
            "confidence": self.confidence,
            "guarantee": self.guarantee,
            "same_range": self.same_range,
            "same_range_logit": self.same_range_logit,
            "chosen_on": self.chosen_on,
            "labels": self.labels,
            "prevalence": self.prevalence,
            "cost": self.cost,
            "among": self.among,
            "review_threshold": self.review_threshold,
            "review_threshold_logit": self.review_threshold_logit,
            "review_cut": self.review_cut,
            "review_printed": self.review_printed,
            "review_events": self.review_events,
            "review_others": self.review_others,
            "lower": self.lower,
            "budget_rows": self.budget_rows,
        }


def threshold_fields(axis: Axis, threshold: Threshold, prefix: str = "") -> dict[str, Any]:
    """The four fields of a Choice that hold a threshold. The `prefix` "review_" gives those of its band."""
    return {
        f"{prefix}threshold": threshold.shown,
        f"{prefix}threshold_logit": threshold.logit,
        f"{prefix}cut": 0.0 - threshold.cut if axis.lower else threshold.cut,
        f"{prefix}printed": axis.printed(threshold),
    }


def verdicts(values: Floats, choice: Choice) -> Integers:
    """NO_ALARM, ALARM or REVIEW for each score on the choice's scale, and UNSCORED for NaN."""
    codes = (values >= choice.cut).astype(np.int8)
    if choice.review_cut is not None:
        codes[(values >= choice.review_cut) & (values < choice.cut)] = REVIEW
    codes[np.isnan(values)] = UNSCORED
    return codes

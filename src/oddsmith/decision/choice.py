"""A chosen threshold, as plain data that a model file can hold."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from oddsmith.base.arrays import Floats, Integers
from oddsmith.base.errors import RuleError
from oddsmith.base.words import counted, for_terminal
from oddsmith.decision.measures import MEASURES, Counts
from oddsmith.decision.rules import Fixed, read_rule
from oddsmith.decision.sentences import describe_counts
from oddsmith.decision.sweep import sweep_of
from oddsmith.decision.thresholds import Axis, Scale, Threshold, range_text

UNSCORED, NO_ALARM, ALARM, REVIEW = -1, 0, 1, 2

Count = int | float | None


@dataclass(frozen=True, kw_only=True)
class Choice:
    """An alarm is `score >= cut`. With a review band, `review_cut <= score < cut` goes to review.

    The counts are those of the alarms, on the rows that made the choice, and null if there were none at hand.
    """

    rule: str
    threshold: float  # A probability when the scores are logits.
    threshold_logit: float | None
    cut: float  # On the scores' own scale.
    printed: str  # The threshold in few digits; typed back as a rule, it decides alike.
    scale: Scale
    reason: str
    tp: Count = None
    fp: Count = None
    fn: Count = None
    tn: Count = None
    unscored_events: Count = None
    confidence: float | None = None
    guarantee: str | None = None
    # Thresholds above the first and up to the second decide these rows alike. Null is no bound.
    same_range: tuple[float | None, float | None] | None = None
    same_range_logit: tuple[float | None, float | None] | None = None
    chosen_on: str | None = None
    labels: tuple[str, str] = ("0", "1")
    prevalence: float | None = None
    cost: float | None = None  # The total under a cost rule; a gain is negative.
    among: tuple[float, ...] | None = None  # The thresholds that were offered, highest first.
    review_threshold: float | None = None
    review_threshold_logit: float | None = None
    review_cut: float | None = None
    review_printed: str | None = None
    review_events: Count = None  # Part of `fn`.
    review_others: Count = None  # Part of `tn`.

    @property
    def counts(self) -> Counts | None:
        return None if self.tp is None else Counts(self.tp, self.fp, self.fn, self.tn)

    def measure(self, name: str) -> float | None:
        """A measure of the counts, such as "recall"; None where it is undefined."""
        value = np.nan if self.counts is None else float(MEASURES[name](self.counts))
        return None if np.isnan(value) else value

    @property
    def recall(self) -> float | None:
        return self.measure("recall")

    @property
    def precision(self) -> float | None:
        return self.measure("precision")

    @property
    def fpr(self) -> float | None:
        return self.measure("fpr")

    @property
    def accuracy(self) -> float | None:
        return self.measure("accuracy")

    def outcome(self) -> str | None:
        """What the threshold did on the rows that chose it."""
        if (counts := self.counts) is None:
            return None
        review = ""
        if self.review_events is not None and self.review_others is not None:
            review = (
                f"{counted(self.review_events, 'event')} and {counted(self.review_others, 'non-event')} "
                f"go to review, which leaves {counted(counts.fn - self.review_events, 'event')} unseen. "
                "By the alarms alone: "
            )
        return review + describe_counts(counts, self.labels, self.unscored_events or 0)

    def __str__(self) -> str:
        review = "" if self.review_printed is None else f", with review from {self.review_printed}"
        rows = "" if self.chosen_on is None else f", on {self.chosen_on}"
        heading = f'Threshold {self.printed}{review} (rule "{self.rule}"{rows}).'
        if self.same_range and self.review_cut is None and (alike := range_text(*self.same_range)):
            heading += f" Any threshold {alike} decides these rows alike."
        lines = filter(None, [heading, self.reason, self.guarantee, self.outcome()])
        return "\n".join(map(for_terminal, lines))

    def _repr_html_(self) -> str:
        from oddsmith.present.summary import summary_html

        return summary_html(self)


def rule_text(rule: object) -> str:
    return rule.strip() if isinstance(rule, str) else str(rule)


def fixed_threshold(axis: Axis, rule: Fixed) -> Threshold:
    return axis.typed_logit(rule.number) if rule.is_logit else axis.typed(rule.number)


def threshold_fields(axis: Axis, threshold: Threshold, prefix: str = "") -> dict[str, Any]:
    return {
        f"{prefix}threshold": threshold.shown,
        f"{prefix}threshold_logit": threshold.logit,
        f"{prefix}cut": threshold.cut,
        f"{prefix}printed": axis.printed(threshold),
    }


def fixed_choice(rule: object = 0.5, *, labels: tuple[Any, Any] = (0, 1)) -> Choice:
    """The choice of a given threshold when no scores are at hand, so with null counts."""
    parsed = read_rule(rule)
    if not isinstance(parsed, Fixed):
        raise RuleError(
            f'The rule "{rule}" needs labelled rows to choose from, and there are none here. '
            "Give labelled data, or a threshold such as 0.31."
        )
    axis = Axis("logit", sweep_of(np.empty(0), np.empty(0, dtype=bool)))
    return Choice(
        rule=rule_text(rule),
        scale=axis.scale,
        reason="The threshold was given.",
        labels=(str(labels[0]), str(labels[1])),
        **threshold_fields(axis, fixed_threshold(axis, parsed)),
    )


def verdicts(values: Floats, choice: Choice) -> Integers:
    """NO_ALARM, ALARM or REVIEW for each score on the choice's scale, and UNSCORED for NaN."""
    codes = (values >= choice.cut).astype(np.int8)
    if choice.review_cut is not None:
        codes[(values >= choice.review_cut) & (values < choice.cut)] = REVIEW
    codes[np.isnan(values)] = UNSCORED
    return codes

"""A chosen threshold, as plain data that a model file can hold."""

import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from oddsmith.base.arrays import Floats, Integers
from oddsmith.base.errors import RuleError
from oddsmith.base.words import counted, for_terminal
from oddsmith.decision.measures import MEASURES, Counts
from oddsmith.decision.recalibration import Recalibration
from oddsmith.decision.rules.parse import Fixed, read_rule
from oddsmith.decision.sentences import describe_counts
from oddsmith.decision.sweep import sweep_of
from oddsmith.decision.thresholds import Axis, Scale, Threshold, number_text, range_text, roundings

UNSCORED, NO_ALARM, ALARM, REVIEW = -1, 0, 1, 2

Count = int | float | None

# A threshold as the sentences of `reasons` and `choosing` name one.
_IN_REASON = re.compile(
    r"(?:^|(?<=\. )|(?<=from ))(?:logit -?)?\d[\d.e+-]*(?= (?:has|ties|decides|keep|gives) )"
)


@dataclass(frozen=True, kw_only=True)
class Choice:
    """An alarm is `score >= cut`. With a review band, `review_cut <= score < cut` goes to review.

    For scores that are `lower` in events those comparisons are reversed: an alarm is `score <= cut`.
    The counts are those of the alarms, on the rows that made the choice, and null if there were none at hand.
    """

    rule: str
    threshold: float  # A probability when the scores are logits: the one reported, after any recalibration.
    threshold_logit: float | None  # The scores' own, before any recalibration.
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
    among: tuple[float, ...] | None = None  # The thresholds that were offered, in order of rising alarms.
    review_threshold: float | None = None
    review_threshold_logit: float | None = None
    review_cut: float | None = None
    review_printed: str | None = None
    review_events: Count = None  # Part of `fn`.
    review_others: Count = None  # Part of `tn`.
    lower: bool = False
    budget_rows: float | None = None  # The size of the table that a model's limit on alarms is about.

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

    def where(self) -> str:
        """Which rows its counts are of, to follow the rule. A model's limit on alarms is about other rows."""
        if self.chosen_on is None:
            return ""
        return f", on {self.chosen_on}" if self.budget_rows is None else f", judged on {self.chosen_on}"

    def heading(self) -> str:
        side = " or lower" if self.lower else ""
        if self.review_printed is None:
            return f"Threshold {self.printed}{side}"
        return f"Threshold {self.printed}{side}, with review {onset(self.lower)} {self.review_printed}"

    def alike(self) -> str | None:
        """The thresholds that would decide its rows in the same way, in words."""
        if self.same_range is None or self.review_cut is not None or self.budget_rows is not None:
            return None
        return range_text(*self.same_range, self.lower)

    def __str__(self) -> str:
        rows = self.where()
        heading = f'{self.heading()} (rule "{self.rule}"{rows}).'
        if alike := self.alike():
            heading += f" Any threshold {alike} decides these rows alike."
        lines = filter(None, [heading, self.reason, self.guarantee, self.outcome()])
        return "\n".join(map(for_terminal, lines))

    def _repr_html_(self) -> str:
        from oddsmith.present.summary import summary_html

        return summary_html(self)


def onset(lower: bool) -> str:
    """The word before the threshold at which alarms start."""
    return "up to" if lower else "from"


def rule_text(rule: object) -> str:
    return rule.strip() if isinstance(rule, str) else str(rule)


def fixed_threshold(axis: Axis, rule: Fixed) -> Threshold:
    return axis.typed_logit(rule.number) if rule.is_logit else axis.typed(rule.number)


def fixed_review(axis: Axis, rule: Fixed) -> Threshold | None:
    """Where a given review band starts. One of no width is none."""
    if rule.review is None:
        return None
    alarm = fixed_threshold(axis, rule)
    review = fixed_threshold(axis, rule.review)
    if review.cut > alarm.cut:
        raise RuleError(
            f"Review starts at {axis.printed(review)}, where rows already raise an alarm. Give a threshold "
            f"{'above' if axis.lower else 'below'} {axis.printed(alarm)} for it, or swap the two."
        )
    return None if review.cut == alarm.cut else review


def threshold_fields(axis: Axis, threshold: Threshold, prefix: str = "") -> dict[str, Any]:
    return {
        f"{prefix}threshold": threshold.shown,
        f"{prefix}threshold_logit": threshold.logit,
        f"{prefix}cut": 0.0 - threshold.cut if axis.lower else threshold.cut,
        f"{prefix}printed": axis.printed(threshold),
    }


def _logit_axis(recalibration: Recalibration | None, *levels: float | None) -> Axis:
    known = np.array([level for level in levels if level is not None], dtype=float)
    return Axis("logit", sweep_of(known, np.zeros(len(known), dtype=bool)), recalibration=recalibration)


def fixed_choice(
    rule: object = 0.5, *, labels: tuple[Any, Any] = (0, 1), recalibration: Recalibration | None = None
) -> Choice:
    """The choice of a given threshold when no scores are at hand, so with null counts."""
    parsed = read_rule(rule)
    if not isinstance(parsed, Fixed):
        raise RuleError(
            f'The rule "{rule}" needs labelled rows to choose from, and there are none here. '
            "Give labelled data, or a threshold such as 0.31."
        )
    axis = _logit_axis(recalibration)
    review = fixed_review(axis, parsed)
    return Choice(
        rule=rule_text(rule),
        scale=axis.scale,
        reason="The threshold was given.",
        labels=(str(labels[0]), str(labels[1])),
        **threshold_fields(axis, fixed_threshold(axis, parsed)),
        **({} if review is None else threshold_fields(axis, review, "review_")),
    )


def usual_choice(labels: tuple[Any, ...], recalibration: Recalibration | None) -> Choice:
    """A model's threshold until a rule is given: 0.5, or where a recalibration has taken that."""
    return restated(fixed_choice(0.5, labels=(labels[0], labels[1])), None, recalibration)


def restated(choice: Choice, before: Recalibration | None, after: Recalibration | None) -> Choice:
    """A model's choice, with the same decisions, on the probabilities of another recalibration."""
    if before == after:
        return choice
    old = _logit_axis(before)
    new = _logit_axis(after, *(choice.same_range_logit or ()))
    assert choice.threshold_logit is not None
    if choice.budget_rows is not None:  # Its range is that of the rows that chose, and not the whole table's.
        new = _logit_axis(after, choice.threshold_logit, choice.threshold_logit - 1e-6)
    fields = _restated_fields(new, choice.threshold_logit, choice.cut, "")
    texts = {choice.printed: fields["printed"]}
    given = f"logit {choice.threshold_logit!r}"
    if (logit := choice.review_threshold_logit) is not None and choice.review_cut is not None:
        # The next score below the band isn't known, so the printed threshold stays close.
        fields |= _restated_fields(
            _logit_axis(after, logit, logit - 1e-4), logit, choice.review_cut, "review_"
        )
        texts[str(choice.review_printed)] = fields["review_printed"]
        given += f", review logit {logit!r}"

    def moved(text: object) -> float:
        rule = read_rule(text)
        assert isinstance(rule, Fixed)
        return float(new.shown(fixed_threshold(old, rule).logit))

    if isinstance(read_rule(choice.rule), Fixed):
        fields["rule"] = given
        reason = "The threshold was set before the recalibration, which changes no decision."
    else:
        reason = _IN_REASON.sub(lambda found: texts.get(found[0]) or f"{moved(found[0]):.6g}", choice.reason)
    if new.shown(choice.cut - 1e-3) == fields["threshold"] < 1:
        reason += " Rows with exactly this probability are told apart by their logits."
    if choice.same_range_logit is not None:
        ends = (None if level is None else float(new.shown(level)) for level in choice.same_range_logit)
        fields["same_range"] = tuple(ends)
    return replace(choice, reason=reason, among=choice.among and tuple(map(moved, choice.among)), **fields)


def _restated_fields(axis: Axis, logit: float, cut: float, prefix: str) -> dict[str, Any]:
    threshold = Threshold(float(axis.shown(logit)), logit, cut)
    fields = threshold_fields(axis, threshold, prefix)
    if fields[f"{prefix}printed"].startswith("logit") and threshold.shown < 1:
        # An isotonic map from a file of 0.2.1 has level steps, and the threshold lies inside one.
        fields[f"{prefix}printed"] = number_text(next(roundings(threshold.shown)))
    return fields


def verdicts(values: Floats, choice: Choice) -> Integers:
    """NO_ALARM, ALARM or REVIEW for each score on the choice's scale, and UNSCORED for NaN."""
    codes = (values >= choice.cut).astype(np.int8)
    if choice.review_cut is not None:
        codes[(values >= choice.review_cut) & (values < choice.cut)] = REVIEW
    codes[np.isnan(values)] = UNSCORED
    return codes

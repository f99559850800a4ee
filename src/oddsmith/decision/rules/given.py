"""Thresholds that need no rows: one that is typed, and a model's own restated after a recalibration."""

from typing import Any

import numpy as np

from oddsmith.base.errors import RuleError
from oddsmith.base.records import replace
from oddsmith.decision.recalibration import Recalibration
from oddsmith.decision.rules.choice import Choice, threshold_fields
from oddsmith.decision.rules.parse import Fixed, read_rule
from oddsmith.decision.rules.reasons import GivenThreshold
from oddsmith.decision.sweep import sweep_of
from oddsmith.decision.thresholds import Axis, Threshold, number_text, roundings


def rule_text(rule: object) -> str:
    """A rule as a Choice keeps it."""
    return str(rule).strip()


def fixed_threshold(axis: Axis, rule: Fixed) -> Threshold:
    """Where a typed threshold falls among some scores."""
    if rule.is_logit:
        return axis.typed_logit(rule.number)
    return axis.typed(rule.number)


def fixed_review(axis: Axis, rule: Fixed) -> Threshold | None:
    """Where a typed review band starts. One of no width is none."""
    if rule.review is None:
        return None
    alarm = fixed_threshold(axis, rule)
    review = fixed_threshold(axis, rule.review)
    if review.cut > alarm.cut:
        side = "above" if axis.lower else "below"
        raise RuleError(
            f"Review starts at {axis.printed(review)}, where rows already raise an alarm. "
            f"Give a threshold {side} {axis.printed(alarm)} for it, or swap the two."
        )
    return None if review.cut == alarm.cut else review


def fixed_choice(
    rule: object = 0.5, *, labels: tuple[Any, Any] = (0, 1), recalibration: Recalibration | None = None
) -> Choice:
    """The Choice of a typed threshold when no scores are at hand, and so without counts."""
    parsed = read_rule(rule)
    if not isinstance(parsed, Fixed):
        raise RuleError(
            f'The rule "{rule}" needs labelled rows to choose from, and there are none here. '
            "Give labelled data, or a threshold such as 0.31."
        )
    axis = _logit_axis(recalibration)
    fields = threshold_fields(axis, fixed_threshold(axis, parsed))
    if (review := fixed_review(axis, parsed)) is not None:
        fields |= threshold_fields(axis, review, "review_")
    return Choice(rule=rule_text(rule), scale=axis.scale, labels=(str(labels[0]), str(labels[1])), **fields)


def usual_choice(labels: tuple[Any, ...], recalibration: Recalibration | None) -> Choice:
    """A model's threshold until a rule is given: 0.5, or where a recalibration has taken that."""
    return restated(fixed_choice(0.5, labels=(labels[0], labels[1])), None, recalibration)


def restated(choice: Choice, before: Recalibration | None, after: Recalibration | None) -> Choice:
    """A model's choice, with the same decisions, on the probabilities of another recalibration."""
    if before == after:
        return choice
    old_axis = _logit_axis(before)
    new_axis = _logit_axis(after)
    result = _with_thresholds_restated(choice, after)

    def new_probability(old_threshold: object) -> float:
        rule = read_rule(old_threshold)
        assert isinstance(rule, Fixed)
        return float(new_axis.shown(fixed_threshold(old_axis, rule).logit))

    def reprint(text: str) -> str:
        own = {choice.printed: result.printed, choice.review_printed: result.review_printed}
        return own.get(text) or f"{new_probability(text):.6g}"

    if choice.is_given:
        basis = GivenThreshold(before_recalibration=True)
        result = replace(result, rule=_as_logits(choice), basis=basis, ranking_note=None)
    else:
        result = replace(result, basis=choice.basis.reprinted(reprint))
    if choice.same_range_logit is not None:
        result = replace(result, same_range=new_axis.shown_range(*choice.same_range_logit))
    if choice.among is not None:
        result = replace(result, among=tuple(map(new_probability, choice.among)))
    is_level = new_axis.shown(choice.cut - 1e-3) == result.threshold < 1
    return replace(result, on_level_step=bool(is_level))


def _with_thresholds_restated(choice: Choice, recalibration: Recalibration | None) -> Choice:
    """A printed threshold is never rounded across a neighbouring score. Unknown ones are taken to be near."""
    logit = choice.threshold_logit
    assert logit is not None
    if choice.budget_rows is None:
        axis = _logit_axis(recalibration, *(choice.same_range_logit or ()))
    else:  # Its range is that of the rows that chose, and not the whole table's.
        axis = _logit_axis(recalibration, logit, logit - 1e-6)
    fields = _restated_fields(axis, logit, choice.cut, "")
    review_logit = choice.review_threshold_logit
    if review_logit is not None and choice.review_cut is not None:
        axis = _logit_axis(recalibration, review_logit, review_logit - 1e-4)
        fields |= _restated_fields(axis, review_logit, choice.review_cut, "review_")
    return replace(choice, **fields)


def _restated_fields(axis: Axis, logit: float, cut: float, prefix: str) -> dict[str, Any]:
    threshold = Threshold(float(axis.shown(logit)), logit, cut)
    if axis.short_number(threshold) is None and threshold.shown < 1:
        # An isotonic map from a file of 0.2.1 has level steps, and the threshold lies inside one.
        threshold = replace(threshold, typed=number_text(next(roundings(threshold.shown))))
    return threshold_fields(axis, threshold, prefix)


def _as_logits(choice: Choice) -> str:
    """The rule that gives a choice's thresholds under any recalibration."""
    rule = f"logit {choice.threshold_logit!r}"
    if choice.review_threshold_logit is not None:
        rule += f", review logit {choice.review_threshold_logit!r}"
    return rule


def _logit_axis(recalibration: Recalibration | None, *scores: float | None) -> Axis:
    """An axis that knows only these scores."""
    known = np.array([score for score in scores if score is not None], dtype=float)
    return Axis("logit", sweep_of(known, np.zeros(len(known), dtype=bool)), recalibration=recalibration)

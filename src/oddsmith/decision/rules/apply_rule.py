"""Turns a rule into a Choice."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from oddsmith.base.errors import RuleError
from oddsmith.base.words import counted
from oddsmith.decision.overall import ranking_note, surely_backwards
from oddsmith.decision.rules import reasons
from oddsmith.decision.rules.candidates import Candidates, Goal, meeting, pick
from oddsmith.decision.rules.choice import (
    Choice,
    fixed_review,
    fixed_threshold,
    onset,
    rule_text,
    threshold_fields,
)
from oddsmith.decision.rules.costs import spending
from oddsmith.decision.rules.guarantees import complement, goal_text, guaranteed, promise
from oddsmith.decision.rules.parse import Band, Costs, Fixed, Limit, Rule, read_rule
from oddsmith.decision.sample import Budget, Sample
from oddsmith.decision.sentences import percent
from oddsmith.decision.thresholds import Threshold


@dataclass(frozen=True)
class Found:
    threshold: Threshold
    reason: str
    cost: float | None = None
    review: Threshold | None = None
    budget_rows: float | None = None


@dataclass(frozen=True)
class Search:
    """One call's settings. `among` is in order of rising alarms; None offers every stop."""

    sample: Sample
    among: list[Threshold] | None
    prevalence: float | None

    def threshold(self, index: int) -> Threshold:
        return self.sample.axis.at_stop(index) if self.among is None else self.among[index]

    def printed(self, index: int) -> str:
        return self.sample.axis.printed(self.threshold(index))

    def candidates(self, goal: Goal) -> Candidates:
        sweep = self.sample.swept
        stops = (
            slice(None) if self.among is None else sweep.stops(np.array([each.cut for each in self.among]))
        )
        spent = spending(self.sample, goal, stops) if isinstance(goal, Costs) else None
        return Candidates(sweep.counts(stops), spent, self.prevalence, self.sample.unscored_events)


def choose(
    sample: Sample,
    rule: object,
    among: Sequence[Threshold] | None,
    confidence: float | None,
    prevalence: float | None,
) -> Choice:
    parsed = read_rule(rule)
    limits = [parsed.recall, parsed.fpr] if isinstance(parsed, Band) else [parsed]
    promised = [] if confidence is None else _promised(limits, rule, prevalence)
    offered = None if among is None else sorted(dict.fromkeys(among), key=lambda each: -each.cut)
    if isinstance(parsed, Fixed):
        if among is not None:
            raise RuleError(
                f'The rule {rule} is already a threshold. Leave out among, or use a rule like "min fn".'
            )
        threshold = fixed_threshold(sample.axis, parsed)
        found = Found(threshold, "The threshold was given.", review=fixed_review(sample.axis, parsed))
    else:
        _check_choosable(sample)
        search = Search(sample, offered, prevalence)
        risk = None if confidence is None else complement(confidence) / len(limits)
        found = _band(search, parsed, risk) if isinstance(parsed, Band) else _find(search, parsed, risk)
    choice = _record(sample, rule_text(rule), found)
    if confidence is not None:
        guarantee = f"{promise(sample, promised, confidence)}; {reasons.price(choice, parsed)}."
        choice = replace(choice, confidence=confidence, guarantee=guarantee)
    shown = None if offered is None else tuple(each.shown for each in offered)
    return replace(choice, prevalence=prevalence, among=shown)


def _promised(rules: Sequence[Rule], text: object, prevalence: float | None) -> list[Limit]:
    limits = [
        rule for rule in rules if isinstance(rule, Limit) and rule.measure in ("recall", "fpr", "precision")
    ]
    if not limits:
        raise RuleError(
            f'confidence goes with a recall, fpr or precision limit, such as "recall >= 0.9", and the rule '
            f'is "{text}". Use such a limit, or leave out confidence.'
        )
    if prevalence is not None and limits[0].measure == "precision":
        raise RuleError(
            "A precision guarantee holds at these rows' own event rate, so it can't take a prevalence. "
            'Leave one of the two out, or promise an "fpr <=" limit, which holds at any event rate.'
        )
    return limits


def _check_choosable(sample: Sample) -> None:
    note = ranking_note(sample)
    if note and (note.kind == "one_label" or surely_backwards(sample)):
        raise RuleError(f"No threshold can be chosen. {note.message}")


def _find(search: Search, goal: Goal, risk: float | None) -> Found:
    if risk is not None and isinstance(goal, Limit):
        guarantee = guaranteed(search.sample, goal, risk, search.among)
        return Found(guarantee.threshold, guarantee.basis)
    if isinstance(goal, Limit) and goal.measure == "alarms" and search.sample.budget is not None:
        return _within_budget(search, goal, search.sample.budget)
    if isinstance(goal, Costs):
        _check_costs(goal)
    candidates = search.candidates(goal)
    best = pick(goal, candidates)
    if best is None:
        raise reasons.unmet(search, goal, candidates)
    cost = float(candidates.field_spending().total[best.index]) if isinstance(goal, Costs) else None
    return Found(search.threshold(best.index), reasons.why_best(search, goal, candidates, best, cost), cost)


def _within_budget(search: Search, limit: Limit, budget: Budget) -> Found:
    """A count of alarms is about the whole table that a model was given, however its rows were split."""
    sample = search.sample
    share = min(limit.bound / budget.rows, 1.0)
    part = "more than all" if limit.bound > budget.rows else percent(share)
    meaning = (
        f"The limit of {counted(limit.bound, 'alarm')} is {part} of the "
        f"{counted(budget.rows, 'row')} that the model was given"
    )
    if budget.scores is None or search.prevalence is not None:
        # Rows without a score raise no alarm, here or there, so they count towards the share.
        bound = round(share * (sample.n + sample.unscored), 6)
        here = Limit("alarms", math.floor(bound) if sample.whole and search.prevalence is None else bound)
        found = _find(replace(search, sample=replace(sample, budget=None)), here, None)
        reason = f"{meaning}, and that share is applied to these rows. {found.reason}"
        return Found(found.threshold, reason, budget_rows=budget.rows)
    table = Search(budget.scores, search.among, None)
    candidates = table.candidates(limit)
    eligible = meeting(limit, candidates)
    if not len(eligible):
        raise reasons.unmet(table, limit, candidates)
    index = int(eligible[-1])
    printed = table.printed(index)
    alarms = counted(candidates.counts.alarms[index], "alarm")
    reason = f"{meaning}. {printed} has the most alarms within it: {alarms} when the model scores those rows."
    return Found(replace(table.threshold(index), typed=printed), reason, budget_rows=budget.rows)


def _check_costs(costs: Costs) -> None:
    tp, fp, fn, tn = (price.factor for price in costs.prices)
    if not costs.per_row and fn <= tp and fp <= tn:
        raise RuleError(
            "Under these amounts no mistake is worse than the right answer, so there is nothing to choose. "
            'Give what mistakes cost, as in "cost fn=10 fp=1", or what they lose, as in "gain tp=10 fp=-1".'
        )


def _band(search: Search, band: Band, risk: float | None) -> Found:
    lower, upper = _find(search, band.recall, risk).threshold, _find(search, band.fpr, risk).threshold
    halves = "" if risk is None else " Each limit has half of the allowed risk."
    caution = f" {reasons.caution(band.recall)}" if risk is None else ""
    if lower.cut >= upper.cut:
        return Found(upper, f"One threshold meets both limits, so nothing needs review.{halves}{caution}")
    printed = search.sample.axis.printed
    start = onset(search.sample.lower)
    reason = (
        f"Alarms {start} {printed(upper)} keep {goal_text(band.fpr)}, and review {start} {printed(lower)} "
        f"gives {goal_text(band.recall)}.{halves}{caution}"
    )
    return Found(upper, reason, review=lower)


def _record(sample: Sample, rule: str, found: Found) -> Choice:
    axis, sweep = sample.axis, sample.swept
    stop = sweep.stop(found.threshold.cut)
    counts = sweep.counts(stop).each(lambda cell: cell.item())
    above, up_to = axis.same_range(stop)
    shown = [None if level is None else float(axis.shown(level)) for level in (above, up_to)]
    if sample.lower:
        shown.reverse()
    review: dict[str, Any] = {}
    if found.review is not None:
        wider = sweep.counts(sweep.stop(found.review.cut))
        review = threshold_fields(axis, found.review, "review_")
        review |= {"review_events": wider.tp.item() - counts.tp, "review_others": wider.fp.item() - counts.fp}
    note = ranking_note(sample)
    return Choice(
        rule=rule,
        scale=sample.scale,
        reason=found.reason + (f" {note.message}" if note else ""),
        unscored_events=sample.unscored_events,
        same_range=(shown[0], shown[1]),
        same_range_logit=(above, up_to) if sample.scale == "logit" else None,
        chosen_on=reasons.rows_text(sample),
        labels=(str(sample.labels[0]), str(sample.labels[1])),
        cost=found.cost,
        lower=sample.lower,
        budget_rows=found.budget_rows,
        **counts._asdict(),
        **threshold_fields(axis, found.threshold),
        **review,
    )

"""Applies a rule to labelled scores, and records the result as a Choice."""

import math
from collections.abc import Sequence

import numpy as np
from msgspec import Struct

from oddsmith.base.errors import RuleError
from oddsmith.base.records import replace
from oddsmith.base.words import amount
from oddsmith.decision.measures import MEASURES
from oddsmith.decision.notes import OnlyOneLabel
from oddsmith.decision.overall import ranking_note, surely_backwards
from oddsmith.decision.rules.candidates import Candidates, Goal, Winner, best_candidate, within_limit
from oddsmith.decision.rules.choice import Choice, ChoosingRows, threshold_fields
from oddsmith.decision.rules.costs import cell_costs
from oddsmith.decision.rules.given import fixed_review, fixed_threshold, rule_text
from oddsmith.decision.rules.guarantees import guaranteed_threshold, risk_of_each, unscored_out_of_reach
from oddsmith.decision.rules.parse import Band, Costs, Fixed, Highest, Limit, Rule, limits_of, read_rule
from oddsmith.decision.rules.reasons import (
    AlarmsAsShare,
    AlarmsInTable,
    BestCandidate,
    BothLimits,
    GivenThreshold,
    Promise,
    Reason,
    Rival,
    limit_text,
)
from oddsmith.decision.sample import Budget, Sample
from oddsmith.decision.sentences import percent
from oddsmith.decision.thresholds import Threshold, cuts_of


def choose(
    sample: Sample,
    rule: object,
    among: Sequence[Threshold] | None,
    confidence: float | None,
    prevalence: float | None,
) -> Choice:
    """The threshold that best meets a rule, among those offered or else among all the distinct scores."""
    parsed = read_rule(rule)
    promise = None
    risk = None
    if confidence is not None:
        promise = _promise(sample, parsed, rule, confidence, prevalence)
        risk = risk_of_each(parsed, confidence)
    offered = None
    if among is not None:
        offered = sorted(dict.fromkeys(among), key=lambda each: -each.cut)

    if isinstance(parsed, Fixed):
        if among is not None:
            raise RuleError(
                f'The rule {rule} is already a threshold. Leave out among, or use a rule like "min fn".'
            )
        threshold = fixed_threshold(sample.axis, parsed)
        found = FoundThreshold(threshold, GivenThreshold(), review=fixed_review(sample.axis, parsed))
    else:
        _check_ranking(sample)
        found = ThresholdSearch(sample, offered, prevalence, risk).find(parsed)

    return replace(
        _record(sample, rule_text(rule), found),
        confidence=confidence,
        promise=promise,
        prevalence=prevalence,
        among=None if offered is None else tuple(each.shown for each in offered),
    )


class FoundThreshold(Struct, frozen=True):
    """What a search found, and why. The other fields are as in a Choice."""

    threshold: Threshold
    reason: Reason
    review: Threshold | None = None
    cost: float | None = None
    budget_rows: float | None = None


class ThresholdSearch(Struct, frozen=True):
    """A search among candidate thresholds.

    among: the candidates in order of rising alarms, or None for every stop of the sweep.
    risk: the chance that a limit may fail on new data, if it is to be guaranteed.
    """

    sample: Sample
    among: list[Threshold] | None
    prevalence: float | None = None
    risk: float | None = None

    def find(self, rule: Goal | Band) -> FoundThreshold:
        """The threshold for any rule that isn't a number."""
        if isinstance(rule, Band):
            return self._band(rule)
        if isinstance(rule, Limit) and self.risk is not None:
            guaranteed = guaranteed_threshold(self.sample, rule, self.risk, self.among)
            return FoundThreshold(guaranteed.threshold, guaranteed.reason)
        budget = self.sample.budget
        if isinstance(rule, Limit) and rule.measure == "alarms" and budget is not None:
            if budget.scores is None or self.prevalence is not None:
                return self._alarms_as_share(rule, budget)
            return ThresholdSearch(budget.scores, self.among)._alarms_in_table(rule, budget)
        if isinstance(rule, Costs):
            _check_costs(rule)
        return self._best(rule)

    def _band(self, band: Band) -> FoundThreshold:
        review = self.find(band.recall).threshold
        alarm = self.find(band.fpr).threshold
        reason = BothLimits(guaranteed=self.risk is not None)
        if review.cut >= alarm.cut:
            return FoundThreshold(alarm, reason)
        return FoundThreshold(alarm, reason, review=review)

    def _best(self, goal: Goal) -> FoundThreshold:
        candidates = self._candidates(goal)
        winner = best_candidate(goal, candidates)
        if winner is None:
            raise self._unmet(goal, candidates)
        value = candidates.optimised_value(goal, winner.index)
        reason = BestCandidate(
            value=value,
            unscored_events=candidates.unscored_events,
            offered=None if self.among is None else len(self.among),
            prevalence=self.prevalence,
            rival=self._nearest_rival(candidates, winner),
        )
        cost = value if isinstance(goal, Costs) else None
        return FoundThreshold(self._threshold(winner.index), reason, cost=cost)

    def _nearest_rival(self, candidates: Candidates, winner: Winner) -> Rival | None:
        rivals = winner.tied[winner.tied != winner.index]
        if not len(rivals):
            return None
        rival = int(rivals[np.abs(rivals - winner.index).argmin()])
        counts = candidates.counts
        return Rival(
            printed=self._printed(rival),
            more_misses=float(counts.fn[rival] - counts.fn[winner.index]),
            more_false_alarms=float(counts.fp[rival] - counts.fp[winner.index]),
        )

    def _alarms_in_table(self, limit: Limit, budget: Budget) -> FoundThreshold:
        """The lowest threshold that keeps a model's whole table within a count. No label is read."""
        candidates = self._candidates(limit)
        eligible = within_limit(limit, candidates)
        if not len(eligible):
            raise self._unmet(limit, candidates)
        index = int(eligible[-1])
        # It is printed among the table's scores, since it must not be rounded across one of those.
        threshold = replace(self._threshold(index), typed=self._printed(index))
        reason = AlarmsInTable(rows=budget.rows, alarms=float(candidates.counts.alarms[index]))
        return FoundThreshold(threshold, reason, budget_rows=budget.rows)

    def _alarms_as_share(self, limit: Limit, budget: Budget) -> FoundThreshold:
        """The threshold that raises alarms on the same share of these rows as the limit is of the table."""
        sample = self.sample
        share = min(limit.bound / budget.rows, 1.0)
        # Rows without a score raise no alarm, here or there, so they count towards the share.
        bound = round(share * (sample.n + sample.unscored), 6)
        if sample.whole and self.prevalence is None:
            bound = math.floor(bound)
        found = self._best(Limit("alarms", bound))
        assert isinstance(found.reason, BestCandidate)
        reason = AlarmsAsShare(rows=budget.rows, bound=bound, best=found.reason)
        return FoundThreshold(found.threshold, reason, budget_rows=budget.rows)

    def _candidates(self, goal: Goal) -> Candidates:
        sweep = self.sample.swept
        stops = slice(None) if self.among is None else sweep.stops(cuts_of(self.among))
        costs = None
        if isinstance(goal, Costs):
            costs = cell_costs(self.sample, goal, stops)
        return Candidates(sweep.counts(stops), costs, self.prevalence, self.sample.unscored_events)

    def _threshold(self, index: int) -> Threshold:
        if self.among is None:
            return self.sample.axis.at_stop(index)
        return self.among[index]

    def _printed(self, index: int) -> str:
        return self.sample.axis.printed(self._threshold(index))

    def _unmet(self, goal: Goal, candidates: Candidates) -> RuleError:
        """The error for a rule that no candidate meets, with the best value in reach."""
        sample = self.sample
        which = "No threshold" if self.among is None else "None of the thresholds given"
        if isinstance(goal, Highest):
            return RuleError(
                f"{which} divides these rows into alarms and others, so {MEASURES[goal.measure].title} is "
                "undefined. Use another rule, or scores that differ."
            )
        assert isinstance(goal, Limit)
        events = sample.swept.events + sample.unscored_events
        if goal.measure == "recall" and sample.swept.events / events < goal.bound:
            return unscored_out_of_reach(sample.unscored_events, events, limit_text(goal))
        values = candidates.values(goal.measure)
        if np.isnan(values).all():
            return RuleError(f"{which} raises an alarm, so precision is undefined. Give milder thresholds.")
        find_best = np.nanargmax if goal.is_floor else np.nanargmin
        index = int(find_best(values))
        best = amount(values[index]) if goal.measure == "alarms" else percent(values[index])
        note = ranking_note(sample)
        remedy = "Ease the limit." if note is None else note.message
        return RuleError(
            f"{which} gives {limit_text(goal)} on these rows: the best is {best}, at {self._printed(index)}. "
            f"{remedy}"
        )


def _promise(
    sample: Sample, rule: Rule, text: object, confidence: float, prevalence: float | None
) -> Promise:
    limits = limits_of(rule)
    if not (limits and limits[0].can_be_guaranteed):
        raise RuleError(
            f'confidence goes with a recall, fpr or precision limit, such as "recall >= 0.9", and the rule '
            f'is "{text}". Use such a limit, or leave out confidence.'
        )
    if prevalence is not None and limits[0].measure == "precision":
        raise RuleError(
            "A precision guarantee holds at these rows' own event rate, so it can't take a prevalence. "
            'Leave one of the two out, or promise an "fpr <=" limit, which holds at any event rate.'
        )
    return Promise(
        confidence=confidence,
        limits=limits,
        by_subject=sample.subjects is not None,
        by_time=sample.by_time,
        known_held_out=sample.name is not None,
        grouping=sample.grouping,
        new_group_share=sample.new_group_share,
    )


def _check_ranking(sample: Sample) -> None:
    note = ranking_note(sample)
    if note is not None and (isinstance(note, OnlyOneLabel) or surely_backwards(sample)):
        raise RuleError(f"No threshold can be chosen. {note.message}")


def _check_costs(costs: Costs) -> None:
    each = costs.prices.each(lambda price: price.factor)
    if not costs.per_row and each.fn <= each.tp and each.fp <= each.tn:
        raise RuleError(
            "Under these amounts no mistake is worse than the right answer, so there is nothing to choose. "
            'Give what mistakes cost, as in "cost fn=10 fp=1", or what they lose, as in "gain tp=10 fp=-1".'
        )


def _record(sample: Sample, rule: str, found: FoundThreshold) -> Choice:
    """The Choice of a threshold, with what it does on these rows."""
    axis = sample.axis
    counts = sample.counts_at(found.threshold)
    same_range = axis.same_range(sample.swept.stop(found.threshold.cut))
    choice = Choice(
        rule=rule,
        scale=sample.scale,
        labels=(str(sample.labels[0]), str(sample.labels[1])),
        lower=sample.lower,
        **threshold_fields(axis, found.threshold),
        budget_rows=found.budget_rows,
        rows=ChoosingRows(
            split=sample.name,
            fitted=sample.fitted,
            out_of_fold=sample.out_of_fold,
            is_survey=sample.survey is not None,
        ),
        **counts._asdict(),
        unscored_events=sample.unscored_events,
        cost=found.cost,
        same_range=axis.shown_range(*same_range),
        same_range_logit=same_range if sample.scale == "logit" else None,
        basis=found.reason,
        ranking_note=ranking_note(sample),
    )
    if found.review is None:
        return choice
    with_review = sample.counts_at(found.review)
    return replace(
        choice,
        **threshold_fields(axis, found.review, "review_"),
        review_events=with_review.tp - counts.tp,
        review_others=with_review.fp - counts.fp,
    )

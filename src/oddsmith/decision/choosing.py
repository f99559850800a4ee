"""Turns a rule into a Choice, with its reason."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from oddsmith.base.errors import RuleError
from oddsmith.base.words import amount, counted, option
from oddsmith.decision.choice import Choice, fixed_threshold, rule_text, threshold_fields
from oddsmith.decision.costs import spending
from oddsmith.decision.guarantees import complement, goal_text, guaranteed, promise
from oddsmith.decision.measures import MEASURES, Counts
from oddsmith.decision.overall import ranking_note, surely_backwards
from oddsmith.decision.picking import Candidates, Goal, Pick, pick
from oddsmith.decision.rules import Band, Costs, Fewest, Fixed, Highest, Limit, Rule, read_rule
from oddsmith.decision.sample import Sample
from oddsmith.decision.sentences import more, percent, stated, unscored_out_of_reach
from oddsmith.decision.thresholds import Threshold

_ERRORS = {"fn": ("miss", "misses"), "fp": ("false alarm", "false alarms")}


@dataclass(frozen=True)
class Found:
    threshold: Threshold
    reason: str
    cost: float | None = None
    review: Threshold | None = None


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
        found = Found(fixed_threshold(sample.axis, parsed), "The threshold was given.")
    else:
        _check_choosable(sample)
        search = Search(sample, offered, prevalence)
        risk = None if confidence is None else complement(confidence) / len(limits)
        found = _band(search, parsed, risk) if isinstance(parsed, Band) else _find(search, parsed, risk)
    choice = _record(sample, rule_text(rule), found)
    return replace(
        choice,
        confidence=confidence,
        guarantee=None
        if confidence is None
        else f"{promise(sample, promised, confidence)}; {_price(choice, parsed)}.",
        prevalence=prevalence,
        among=None if offered is None else tuple(each.shown for each in offered),
    )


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
    if isinstance(goal, Costs):
        _check_costs(goal)
    candidates = search.candidates(goal)
    best = pick(goal, candidates)
    if best is None:
        raise _unmet(search, goal, candidates)
    cost = float(candidates.field_spending().total[best.index]) if isinstance(goal, Costs) else None
    sentences = [
        f"{search.printed(best.index)} {_merit(goal, candidates, best.index, cost)}"
        + ("" if search.among is None else f", of the {counted(len(search.among), 'threshold')} given")
        + ("" if search.prevalence is None else f", at a prevalence of {stated(search.prevalence)}")
        + ".",
        _tie(search, goal, candidates.counts, best),
        _caution(goal),
    ]
    return Found(search.threshold(best.index), " ".join(filter(None, sentences)), cost)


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
    caution = f" {_caution(band.recall)}" if risk is None else ""
    if lower.cut >= upper.cut:
        return Found(upper, f"One threshold meets both limits, so nothing needs review.{halves}{caution}")
    printed = search.sample.axis.printed
    reason = (
        f"Alarms from {printed(upper)} keep {goal_text(band.fpr)}, and review from {printed(lower)} "
        f"gives {goal_text(band.recall)}.{halves}{caution}"
    )
    return Found(upper, reason, review=lower)


def _limit_text(limit: Limit) -> str:
    if limit.measure == "alarm_rate":
        return f"alarms on at most {stated(limit.bound)} of rows"
    return f"at most {counted(limit.bound, 'alarm')}" if limit.measure == "alarms" else goal_text(limit)


def _merit(goal: Goal, candidates: Candidates, index: int, cost: float | None) -> str:
    counts = candidates.counts.each(lambda cell: cell[index : index + 1])
    if isinstance(goal, Fewest):
        return f"has the fewest {_ERRORS[goal.cell][1]} ({amount(getattr(counts, goal.cell)[0])})"
    if isinstance(goal, Highest):
        value = replace(candidates, counts=counts).values(goal.measure)[0]
        return f"has the highest {MEASURES[goal.measure].title} ({value:.4g})"
    if isinstance(goal, Costs):
        total = 0.0 - (cost or 0) if goal.as_gain else cost or 0
        return f"has the {'highest gain' if goal.as_gain else 'lowest cost'} ({total:,.10g} in all)"
    if goal.measure != "recall":
        return f"has the fewest misses ({amount(counts.fn[0])}) with {_limit_text(goal)}"
    unscored = candidates.unscored_events
    counting = f", counting {counted(unscored, 'unscored event')} as missed" if unscored else ""
    return f"has the fewest false alarms ({amount(counts.fp[0])}) with {_limit_text(goal)}{counting}"


def _tie(search: Search, goal: Goal, counts: Counts, best: Pick) -> str | None:
    """How the nearest rival lost."""
    rivals = best.tied[best.tied != best.index]
    if not len(rivals):
        return None
    rival = int(rivals[np.abs(rivals - best.index).argmin()])
    fn, fp = (cell[rival] - cell[best.index] for cell in (counts.fn, counts.fp))
    if not fn and not fp:
        return f"{search.printed(rival)} decides every row alike."
    if isinstance(goal, Highest | Costs):
        subject = (
            MEASURES[goal.measure].title if isinstance(goal, Highest) else "gain" if goal.as_gain else "cost"
        )
    else:
        subject = "false alarms" if fn else "misses"
    loss = more(fn, *_ERRORS["fn"]) if fn > 0 else more(fp, *_ERRORS["fp"])
    return f"{search.printed(rival)} ties on {subject} and has {loss}."


def _caution(goal: Goal) -> str | None:
    if isinstance(goal, Fewest):
        limit = "recall >= 0.95" if goal.cell == "fn" else "fpr <= 0.05"
        return (
            f"Having few {_ERRORS[goal.cell][1]} here, or none, promises nothing about new data: for a "
            f'promise, use "{limit}" with {option("confidence", 0.95)}.'
        )
    if isinstance(goal, Limit) and goal.measure in ("recall", "fpr", "precision"):
        return (
            f"That holds on these rows only: for a promise about new data, add {option('confidence', 0.95)}."
        )
    return None


def _unmet(search: Search, goal: Goal, candidates: Candidates) -> RuleError:
    sample = search.sample
    which = "No threshold" if search.among is None else "None of the thresholds given"
    if not isinstance(goal, Limit):
        assert isinstance(goal, Highest)
        return RuleError(
            f"{which} divides these rows into alarms and others, so {MEASURES[goal.measure].title} is "
            "undefined. Use another rule, or scores that differ."
        )
    events = sample.swept.events + sample.unscored_events
    if goal.measure == "recall" and sample.swept.events / events < goal.bound:
        return RuleError(unscored_out_of_reach(sample.unscored_events, events, goal_text(goal)))
    values = candidates.values(goal.measure)
    if np.isnan(values).all():
        return RuleError(f"{which} raises an alarm, so precision is undefined. Give lower thresholds.")
    index = int(np.nanargmax(values) if goal.is_floor else np.nanargmin(values))
    value = amount(values[index]) if goal.measure == "alarms" else percent(values[index])
    note = ranking_note(sample)
    return RuleError(
        f"{which} gives {_limit_text(goal)} on these rows: the best is {value}, at {search.printed(index)}. "
        + (note.message if note else "Ease the limit.")
    )


def _price(choice: Choice, rule: Rule) -> str:
    """What a guarantee costs in the other error."""
    counts = choice.counts
    assert counts is not None
    if isinstance(rule, Band):
        reviewed = (choice.review_events or 0) + (choice.review_others or 0)
        return f"the cost here is {counted(reviewed, 'row')} to review ({percent(reviewed / counts.total)})"
    if isinstance(rule, Limit) and rule.measure == "recall":
        share = percent(counts.fp / counts.others)
        return f"the cost here is {counted(counts.fp, 'false alarm')} ({share} of non-events)"
    share = percent(counts.fn / counts.events)
    return f"the cost here is {counted(counts.fn, 'miss', 'misses')} ({share} of events)"


def rows_text(sample: Sample) -> str:
    if sample.out_of_fold:
        return "out-of-fold scores of the training rows"
    if sample.fitted:
        return "the fitted rows, which flatter it"
    return f"the {sample.name} rows" if sample.name else "the rows given"


def _record(sample: Sample, rule: str, found: Found) -> Choice:
    axis, sweep = sample.axis, sample.swept
    stop = sweep.stop(found.threshold.cut)
    counts = sweep.counts(stop).each(lambda cell: cell.item())
    above, up_to = axis.same_range(stop)
    shown = [None if level is None else float(axis.shown(level)) for level in (above, up_to)]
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
        chosen_on=rows_text(sample),
        labels=(str(sample.labels[0]), str(sample.labels[1])),
        cost=found.cost,
        **counts._asdict(),
        **threshold_fields(axis, found.threshold),
        **review,
    )

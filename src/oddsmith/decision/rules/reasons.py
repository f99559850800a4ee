"""Why a rule chose its threshold, or why it couldn't, in sentences."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from oddsmith.base.errors import RuleError
from oddsmith.base.words import amount, counted, option
from oddsmith.decision.measures import MEASURES, Counts
from oddsmith.decision.overall import ranking_note
from oddsmith.decision.rules.candidates import Candidates, Goal, Pick
from oddsmith.decision.rules.choice import Choice
from oddsmith.decision.rules.guarantees import goal_text
from oddsmith.decision.rules.parse import Band, Costs, Fewest, Highest, Limit, Rule
from oddsmith.decision.sample import Sample
from oddsmith.decision.sentences import more, percent, stated, unscored_out_of_reach

if TYPE_CHECKING:
    from oddsmith.decision.rules.apply_rule import Search

_ERRORS = {"fn": ("miss", "misses"), "fp": ("false alarm", "false alarms")}


def why_best(search: "Search", goal: Goal, candidates: Candidates, best: Pick, cost: float | None) -> str:
    merit = f"{search.printed(best.index)} {_merit(goal, candidates, best.index, cost)}"
    if search.among is not None:
        merit += f", of the {counted(len(search.among), 'threshold')} given"
    if search.prevalence is not None:
        merit += f", at a prevalence of {stated(search.prevalence)}"
    return " ".join(filter(None, [f"{merit}.", _tie(search, goal, candidates.counts, best), caution(goal)]))


def _limit_text(limit: Limit) -> str:
    if limit.measure == "alarm_rate":
        return f"alarms on at most {stated(limit.bound)} of rows"
    return f"at most {counted(limit.bound, 'alarm')}" if limit.measure == "alarms" else goal_text(limit)


def _total_text(total: float) -> str:
    """Two decimals at most, unless the amounts are so small that those would hide it."""
    return f"{round(total, 2):,.12g}" if abs(total) >= 1 else f"{total:.3g}"


def _merit(goal: Goal, candidates: Candidates, index: int, cost: float | None) -> str:
    counts = candidates.counts.each(lambda cell: cell[index : index + 1])
    if isinstance(goal, Fewest):
        return f"has the fewest {_ERRORS[goal.cell][1]} ({amount(getattr(counts, goal.cell)[0])})"
    if isinstance(goal, Highest):
        value = replace(candidates, counts=counts).values(goal.measure)[0]
        return f"has the highest {MEASURES[goal.measure].title} ({value:.4g})"
    if isinstance(goal, Costs):
        total = 0.0 - (cost or 0) if goal.as_gain else cost or 0
        return f"has the {'highest gain' if goal.as_gain else 'lowest cost'} ({_total_text(total)} in all)"
    if goal.measure != "recall":
        return f"has the fewest misses ({amount(counts.fn[0])}) with {_limit_text(goal)}"
    unscored = candidates.unscored_events
    counting = f", counting {counted(unscored, 'unscored event')} as missed" if unscored else ""
    return f"has the fewest false alarms ({amount(counts.fp[0])}) with {_limit_text(goal)}{counting}"


def _tie(search: "Search", goal: Goal, counts: Counts, best: Pick) -> str | None:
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


def caution(goal: Goal) -> str | None:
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


def unmet(search: "Search", goal: Goal, candidates: Candidates) -> RuleError:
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
        return RuleError(f"{which} raises an alarm, so precision is undefined. Give milder thresholds.")
    index = int(np.nanargmax(values) if goal.is_floor else np.nanargmin(values))
    value = amount(values[index]) if goal.measure == "alarms" else percent(values[index])
    note = ranking_note(sample)
    return RuleError(
        f"{which} gives {_limit_text(goal)} on these rows: the best is {value}, at {search.printed(index)}. "
        + (note.message if note else "Ease the limit.")
    )


def price(choice: Choice, rule: Rule) -> str:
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

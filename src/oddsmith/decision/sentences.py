"""Counts and their meaning, in plain sentences."""

import math
from decimal import Decimal
from typing import Any

from oddsmith.base.words import amount, counted
from oddsmith.decision.measures import MEASURES, Counts, baseline_accuracy


def percent(share: float) -> str:
    """A measured share, never rounded to 0% or 100% unless it is."""
    gap = min(share, 1 - share)
    decimals = 1
    if 0 < gap < 0.001:
        decimals = 1 - math.floor(math.log10(100 * gap))
    return f"{100 * share:.{decimals}f}".rstrip("0").removesuffix(".") + "%"


def stated(share: float) -> str:
    """A share that the user gave, with all its digits."""
    return f"{Decimal(repr(share)).scaleb(2):f}%"


def misses_sentence(counts: Counts) -> str:
    """How many events were caught and missed."""
    events = counted(counts.events, "event")
    if not counts.events:
        return "There are no events here, so recall is undefined."
    if counts.events == 1 and not (counts.tp and counts.fn):
        return f"The one event was {'caught' if counts.tp else 'missed'}."
    if not counts.tp:
        return f"Of {events}, all {amount(counts.fn)} were missed."
    if not counts.fn:
        return f"Of {events}, all {amount(counts.tp)} were caught and none was missed."
    return (
        f"Of {events}, {_were(counts.tp)} caught ({percent(MEASURES['recall'](counts))}) "
        f"and {_were(counts.fn)} missed."
    )


def _were(count: float) -> str:
    return counted(count, "was", "were")


def false_alarms_sentence(counts: Counts) -> str:
    """How many non-events raised an alarm."""
    if not counts.others:
        return "There are no non-events here, so the false-alarm rate is undefined."
    others = counted(counts.others, "non-event")
    if not counts.fp:
        return f"Of {others}, none raised a false alarm."
    return f"Of {others}, {amount(counts.fp)} raised a false alarm ({percent(MEASURES['fpr'](counts))})."


def accuracy_sentence(counts: Counts, labels: tuple[Any, Any]) -> str:
    """The accuracy, beside that of always answering the commoner label."""
    commoner = labels[int(counts.events > counts.others)]
    return (
        f"Accuracy is {percent(MEASURES['accuracy'](counts))}; always answering {commoner} "
        f"gives {percent(baseline_accuracy(counts))}."
    )


def describe_counts(counts: Counts, labels: tuple[Any, Any] = (0, 1), unscored_events: float = 0) -> str:
    """What a threshold catches, misses and falsely flags, and its accuracy beside the do-nothing answer's."""
    if not counts.total:
        return "No row has a score."
    sentences = [misses_sentence(counts), false_alarms_sentence(counts), accuracy_sentence(counts, labels)]
    if unscored_events:
        recall = percent(MEASURES["recall"](counts._replace(fn=counts.fn + unscored_events)))
        unscored = f"{counted(unscored_events, 'more event')} couldn't be scored"
        sentences.insert(1, f"But {unscored}, so that {recall} of all events were caught.")
    return " ".join(sentences)

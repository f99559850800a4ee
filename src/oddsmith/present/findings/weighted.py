"""A survey's decisions, as shares. Its sums of weights count neither the sample nor the population."""

from collections.abc import Callable

from oddsmith.base.words import amount
from oddsmith.decision.measures import MEASURES, Counts, divide
from oddsmith.decision.sentences import false_alarms_sentence, misses_sentence, percent
from oddsmith.present.numerals import rate

SHARES_TITLE = "Weighted share of all"
SHARES_REMARK = "Each cell of the matrix is a weighted share of all the rows."


def cell_writer(total: float, is_weighted: bool) -> Callable[[float], str]:
    """How a cell of a table of decisions is written: as a count, or as a percent of the `total` weight."""
    if not is_weighted:
        return amount
    return lambda weight: rate(float(divide(weight, total)))


def weighted_outcome(counts: Counts) -> str:
    """The weighted shares of the events that were caught, and of the other rows that raised an alarm."""
    misses = misses_sentence(counts)
    if counts.events:
        misses = f"A weighted {percent(MEASURES['recall'](counts))} of the events were caught."
    alarms = false_alarms_sentence(counts)
    if counts.others:
        alarms = f"Of the non-events, {percent(MEASURES['fpr'](counts))} raised a false alarm."
    return f"{misses} {alarms}"


def unscored_share(counts: Counts, unscored_events: float) -> str:
    """A sentence on the events that have no score, if there are any."""
    if not unscored_events:
        return ""
    events = counts.events + unscored_events
    return (
        f"But {percent(unscored_events / events)} of all events couldn't be scored, so that "
        f"{percent(counts.tp / events)} of all were caught."
    )

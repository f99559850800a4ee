"""Part 4: a model that always answers 0, and what its accuracy hides."""

from random import Random

from msgspec import Struct

from oddsmith.decision.read_scores import read_scores
from oddsmith.present.worksheet.blanks import Blank, Mistake, pick_one
from oddsmith.present.worksheet.counting import Row, count_blanks, counts_at
from oddsmith.present.worksheet.exercise import USUAL_THRESHOLD, Exercise

ROWS = 100


class Baseline(Struct, frozen=True):
    """The part's labels, counts and blanks."""

    labels: list[int]
    counts: Row
    rival: Row  # A model with the same accuracy, whose errors are all false alarms.
    count_blanks: list[Blank]
    blanks: list[Blank]


def baseline(exercise: Exercise) -> Baseline:
    """Count the errors of a model that never raises an alarm, on the exercise's rare events."""
    events = exercise.rare_events
    labels = [1] * events + [0] * (ROWS - events)

    def alarms_on_first(alarms: int) -> Row:
        answers = [1.0] * alarms + [0.0] * (ROWS - alarms)
        return counts_at(read_scores(labels, probability=answers), USUAL_THRESHOLD)

    counts = alarms_on_first(0)
    slipped = {
        "That fits a model that always answers 1. This one never raises an alarm.": alarms_on_first(ROWS)
    }
    random = Random(events)
    return Baseline(
        sorted(labels, key=lambda _: random.random()),
        counts,
        alarms_on_first(2 * events),
        count_blanks("zero", "for this model", counts, slipped),
        [_recall_blank(counts), _meaning_blank()],
    )


def _recall_blank(counts: Row) -> Blank:
    return Blank(
        "zero-recall",
        "share",
        "What share of the events does it catch? This is its recall.",
        [counts["recall"]],
        "Divide the events that raised an alarm (TP) by all the events (TP + FN).",
        [
            Mistake(counts["accuracy"], "That is the accuracy, over all samples. Look at the events alone."),
            Mistake(1 - counts["accuracy"], "That is how common events are. How many raise an alarm?"),
            Mistake(1 - counts["recall"], "That is the share of events that it misses."),
        ],
    )


def _meaning_blank() -> Blank:
    return pick_one(
        "zero-meaning",
        "Why does this model's accuracy say nothing about its misses?",
        {
            f"{ROWS} samples are too few to measure accuracy": (
                "Try it with a thousand times the samples and the events. Does anything change?"
            ),
            "Accuracy leaves misses out of the count": (
                "Each miss does lower the accuracy. How far can it fall when events are this rare?"
            ),
            "The many easy 0s outweigh the few events": None,
            "Its false alarms cancel out its misses": "Look at FP. Does this model ever raise an alarm?",
        },
    )

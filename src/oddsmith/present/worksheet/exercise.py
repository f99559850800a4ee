"""The numbers of one worksheet: the standard ones, a teacher's own, or a seeded variant."""

import hashlib
import math
from collections.abc import Sized
from random import Random
from string import ascii_uppercase
from typing import Any

from msgspec import Struct
from msgspec.structs import astuple

from oddsmith.base.arguments import whole_number
from oddsmith.base.errors import DataError, LimitError
from oddsmith.base.logistic import sigmoid
from oddsmith.base.records import cached_property
from oddsmith.base.words import counted, listed, option
from oddsmith.decision.columns import as_numbers_array
from oddsmith.decision.read_scores import read_scores
from oddsmith.decision.scores import LabelledScores
from oddsmith.decision.thresholds import number_text

USUAL_THRESHOLD = 0.5
MOST = {"logits": 20, "labels": 20, "thresholds": 5}
LARGEST_LOGIT = 20  # Beyond this, a calculator shows every probability as 0 or 1.


class Exercise(Struct, frozen=True, dict=True):
    """The numbers that a worksheet asks about. The defaults are the standard exercise."""

    logits: tuple[float, ...] = (-2, -0.5, 0, 0.5, 2)
    labels: tuple[int, ...] = (0, 0, 1, 1, 1)
    thresholds: tuple[float, ...] = (0.3, 0.5, 0.7)  # Rising.
    curve_logit: float = 0.2  # Where the learner works out the curve by hand.
    rare_events: int = 10  # Among the 100 labels of the model that always answers 0.
    seed: int | None = None

    @cached_property
    def scores(self) -> LabelledScores:
        """The logits with their labels."""
        return read_scores(self.labels, logit=[float(logit) for logit in self.logits])

    @property
    def names(self) -> str:
        """A letter for each sample, since a number could be taken for a label."""
        return ascii_uppercase[: len(self.logits)]

    @property
    def fingerprint(self) -> str:
        """Keeps each variant's saved answers apart, and matches a sheet to its key."""
        numbers = [[float(number) for number in row] for row in (self.logits, self.labels, self.thresholds)]
        return hashlib.sha256(repr([numbers, astuple(self)[3:]]).encode()).hexdigest()[:8]


STANDARD = Exercise()


def make_exercise(logits: Any, labels: Any, thresholds: Any, seed: Any) -> Exercise:
    """The exercise that `worksheet`'s arguments describe, checked."""
    given = {"logits": logits, "labels": labels, "thresholds": thresholds}
    own = [name for name, values in given.items() if values is not None]
    if seed is not None:
        if own:
            raise DataError(
                f"{option('seed', seed)} draws its own numbers, so it can't go with {listed(own)}. "
                "Leave out one or the other."
            )
        return variant(whole_number(seed, "seed", 0, 2**64))
    numbers = {
        name: _numbers(given[name], name) if name in own else getattr(STANDARD, name) for name in given
    }
    _check_samples(numbers["logits"], numbers["labels"])
    _check_thresholds(numbers["thresholds"])
    return Exercise(
        numbers["logits"], tuple(map(int, numbers["labels"])), tuple(sorted(numbers["thresholds"]))
    )


def _numbers(values: Any, name: str) -> tuple[float, ...]:
    example = option(name, list(getattr(STANDARD, name)))
    if not isinstance(values, Sized) or isinstance(values, str | bytes | set | dict) or _is_scalar(values):
        raise DataError(f"{name} is {values!r:.60}. Give a list of numbers, such as {example}.")
    if len(values) > MOST[name]:
        raise LimitError(
            f"{name} has {len(values):,} values, and a worksheet takes at most {MOST[name]}. Give fewer."
        )
    if len(values) < 2:
        raise DataError(f"{name} has {counted(len(values), 'value')}. Give at least two, such as {example}.")
    # Through text, a float32 0.7 stays 0.7. Adding 0 drops the sign of -0.
    numbers = tuple(float(str(number + 0)) for number in as_numbers_array(values, name))
    if any(map(math.isnan, numbers)):
        raise DataError(f"{name} has a missing value. Give a number in every place, such as {example}.")
    return numbers


def _is_scalar(values: object) -> bool:
    return getattr(values, "ndim", 1) == 0


def _check_samples(logits: tuple[float, ...], labels: tuple[float, ...]) -> None:
    if len(logits) != len(labels):
        raise DataError(
            f"There are {len(logits)} logits and {len(labels)} labels. Give one label for each logit."
        )
    if abs(largest := max(logits, key=abs)) > LARGEST_LOGIT:
        raise LimitError(f"logits holds {largest:g}. Give logits from -{LARGEST_LOGIT} to {LARGEST_LOGIT}.")
    if others := [label for label in labels if label not in (0, 1)]:
        raise DataError(f"labels holds {others[0]:g}. Give 1 for an event and 0 for any other sample.")
    if len(set(labels)) == 1:
        raise DataError(
            f"Every label is {labels[0]:g}, so there is no threshold to choose. Give both 0s and 1s."
        )


def _check_thresholds(thresholds: tuple[float, ...]) -> None:
    for threshold in thresholds:
        if not 0 < threshold < 1:
            raise DataError(f"thresholds holds {threshold:g}. Give probabilities above 0 and below 1.")
        if thresholds.count(threshold) > 1:
            raise DataError(f"thresholds holds {number_text(threshold)} more than once. Give each one once.")


def variant(seed: int) -> Exercise:
    """Fresh numbers that teach what the standard ones do."""
    random = Random(seed)
    # The lowest threshold can't win a tie on misses. Each of the others is the answer equally often.
    best = 1 + int(3 * random.random())
    while not _teaches(exercise := _draw(random, seed), best):
        pass
    return exercise


def _draw(random: Random, seed: int) -> Exercise:
    def some(choices: Any, count: int) -> list[Any]:
        # Python keeps only random() the same from version to version, and a seed must keep its sheet.
        return sorted(choices, key=lambda _: random.random())[:count]

    # A logit of 0 is the only round one that lands exactly on a round threshold.
    logits = sorted([0.0, *some([tenths / 10 for tenths in range(-25, 26) if tenths], 5)])
    return Exercise(
        logits=tuple(logits),
        labels=tuple(int(random.random() < sigmoid(1.5 * logit)) for logit in logits),
        thresholds=tuple(sorted([USUAL_THRESHOLD, *some([0.2, 0.25, 0.3, 0.4, 0.6, 0.7, 0.75, 0.8], 3)])),
        curve_logit=some([0.1, 0.15, 0.2, 0.25, 0.3, 0.4], 1)[0],
        rare_events=some(range(3, 16), 1)[0],
        seed=seed,
    )


def _teaches(exercise: Exercise, best: int) -> bool:
    """Thresholds tie on misses, false alarms single out the `best`, and rounding decides nothing."""
    if not 2 <= sum(exercise.labels) <= len(exercise.labels) - 2:
        return False
    counts = [exercise.scores.counts(threshold) for threshold in exercise.thresholds]
    finalists = [each for each in counts if each.fn == counts[0].fn]
    if len(finalists) != best + 1 or finalists[-1].fp == finalists[-2].fp:
        return False
    gaps = [abs(p - threshold) for p in exercise.scores.probability for threshold in exercise.thresholds]
    is_clear = all(gap == 0 or gap > 0.01 for gap in gaps)
    ranks_well = (exercise.scores.auc or 0) > 0.6
    return is_clear and ranks_well

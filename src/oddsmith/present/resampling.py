"""Intervals by resampling, at a size that keeps a summary or a report prompt."""

from collections.abc import Sequence

from oddsmith.base.progress import announce
from oddsmith.decision.rules.choice import Choice
from oddsmith.decision.scores import Scores
from oddsmith.decision.uncertainty.bootstrap import POOLED_CELLS
from oddsmith.present.numerals import between, significant
from oddsmith.present.wording import is_given

Interval = tuple[float | None, float | None]


def resampled(scores: Scores, names: Sequence[str], threshold: Choice | None = None) -> dict[str, Interval]:
    announce("Resampling for intervals")
    table = scores.bootstrap(*names, threshold=threshold, most=POOLED_CELLS)
    return {name: (lower, upper) for name, lower, upper in table["measure", "lower", "upper"].iter_rows()}


def threshold_spread(choice: Choice, scores: Scores) -> str:
    """What other samples would choose, or "". A rule can be run again only on the rows that it chose on."""
    if is_given(choice) or choice.budget_rows is not None:
        return ""
    if choice.scale != scores.scale or scores.counts(choice) != choice.counts:
        return ""
    lower, upper = resampled(scores, ["threshold"], choice)["threshold"]
    return "" if lower == upper else between(lower, upper, significant)

"""What `threshold` and `evaluate` share: the tables of a set of scores, and its counts at --at and --per."""

from argparse import Namespace
from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import polars as pl

from oddsmith.base.errors import DataError
from oddsmith.decision.rules.choice import Choice
from oddsmith.decision.rules.parse import Costs, read_rule
from oddsmith.decision.scores import Scores


def score_tables(scores: Scores, options: Namespace, choice: Choice | None) -> dict[str, pl.DataFrame]:
    """Tables that need thresholds take those of --at, or else the choice."""
    at: Sequence[Any] = options.at or ([] if choice is None else [choice])
    prevalence = options.prevalence
    calls: dict[str, Callable[[], pl.DataFrame]] = {
        "at": lambda: scores.at(*at, by=options.per, prevalence=prevalence),
        "sweep": lambda: scores.sweep(most=options.points),
        "decisions": lambda: scores.decisions(*at),
        "changes": lambda: _changes(scores, options.at or (), choice),
        "roc": lambda: scores.roc(most=options.points),
        "precision_recall": lambda: scores.precision_recall(most=options.points),
        "lift": lambda: scores.lift(bins=options.bins),
        "calibration": lambda: scores.calibration(options.bins),
        "calibration_line": scores.calibration_line,
        "costs": lambda: scores.costs(
            _cost_rule(options, choice), at=options.at, prevalence=prevalence, most=options.points
        ),
        "net_benefit": lambda: scores.net_benefit(prevalence=prevalence),
        "intervals": lambda: scores.intervals(main_threshold(scores, options, choice), prevalence=prevalence),
    }
    names = [*options.show, *["costs"] * bool(options.costs and options.output is None)]
    return {name: calls[name]() for name in dict.fromkeys(names)}


def main_threshold(scores: Scores, options: Namespace, choice: Choice | None) -> Any:
    """The choice, or else the first of --at, or else 0.5 where that means something."""
    return choice or (options.at[0] if options.at else None if scores.scale == "score" else 0.5)


def counted_facts(scores: Scores, options: Namespace, threshold: Any) -> dict[str, Any]:
    at = partial(scores.at, prevalence=options.prevalence)
    return {
        "notes": scores.notes,
        "at": None if threshold is None else at(*options.at or [threshold]),
        "groups": options.per and at(threshold, by=options.per),
    }


def _changes(scores: Scores, at: Sequence[Any], choice: Choice | None) -> pl.DataFrame:
    thresholds = [choice, *at] if len(at) == 1 and choice is not None else at
    if len(thresholds) < 2:
        raise DataError("The table of changes compares two thresholds. Give them: --at 0.3,0.5")
    return pl.concat(
        scores.changes(before, after).with_columns(
            threshold_before=pl.lit(scores.threshold(before).shown),
            threshold_after=pl.lit(scores.threshold(after).shown),
        )
        for before, after in pairwise(thresholds)
    )


def given_costs(options: Namespace) -> str:
    """--costs as a rule."""
    is_whole = options.costs.strip().lower().startswith(("cost", "gain"))
    return str(options.costs if is_whole else f"cost {options.costs}")


def _cost_rule(options: Namespace, choice: Choice | None) -> str:
    if options.costs is not None:
        return given_costs(options)
    if choice is None or not isinstance(read_rule(choice.rule), Costs):
        raise DataError('The table of costs needs the cost of each error. Give them: --costs "fn=10 fp=1"')
    return choice.rule

"""Reads the labels and scores that a user brings, from arrays or from a table of any size."""

from typing import Any, Unpack

from oddsmith.base.errors import DataError
from oddsmith.base.keywords import checks_keywords
from oddsmith.base.words import spelt
from oddsmith.columns.convert.pandas_index import check_aligned, index_of
from oddsmith.dataset.access import SourceOptions, is_source
from oddsmith.decision.inputs import ScoreReading, read_rows
from oddsmith.decision.scores import LabelledScores


@checks_keywords
def read_scores(
    labels: Any,
    *unnamed: Any,
    logit: Any = None,
    probability: Any = None,
    score: Any = None,
    direction: str = "higher",
    event: Any = None,
    weights: Any = None,
    by: Any = None,
    time: Any = None,
    table: Any = None,
    seed: int = 0,
    **options: Unpack[SourceOptions],
) -> LabelledScores:
    """Labels, with one of `logit`, `probability` or `score`, which is on any scale or an ordered rating.

    `direction="lower"` says that a `score` is lower in events, so that an alarm is `score <= threshold`.
    `weights` are frequencies; an SPSS file's own are used unless they are given, or False.
    `by` names each row's subject and `time` puts the rows in order, for guarantees
    and intervals. With a `table`, any of these may be a column's name, here and in later calls. A table
    may be a path, a LazyFrame or a Dask DataFrame, with the `options` of `fit` for reading and streaming.

    >>> read_scores([0, 0, 1, 1, 1], logit=[-2, -0.5, 0, 0.5, 2]).choose("min fn", among=[0.3, 0.5, 0.7]).threshold
    0.5
    """
    if unnamed:
        raise DataError(
            "The scores were given without their scale. Name it: scores(labels, probability=...), "
            "logit=..., or score=... for any other scale."
        )
    scales = {"logit": logit, "probability": probability, "score": score}
    reading = ScoreReading(event, seed, _is_lower(direction, score), file_weight=weights is None)
    others = {"weights": None if weights is False else weights, "by": by, "time": time}
    given = {"table": table, "labels": labels, **scales, **others}
    check_aligned(given)
    index = index_of(*given.values())
    if options or is_source(table):
        from oddsmith.decision.table_scores import table_fields

        return LabelledScores(**table_fields(table, options, labels, scales, others, reading), index=index)
    return LabelledScores(**read_rows(labels, scales, others, table, reading), index=index)


def _is_lower(direction: object, score: object) -> bool:
    if not isinstance(direction, str) or direction not in ("higher", "lower"):
        raise DataError(f'direction is {direction!r:.60}. Say whether events score "higher" or "lower".')
    if direction == "lower" and score is None:
        raise DataError(
            "A probability or a logit is the event's, so it is higher in events. Name the other label as "
            f"the event, or give the numbers as {spelt('score=', '--score')}."
        )
    return direction == "lower"

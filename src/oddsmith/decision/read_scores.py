"""Reads the labels and scores that a user brings, from arrays or from a table of any size."""

from collections.abc import Collection
from typing import Any, Unpack

from oddsmith.base.errors import DataError
from oddsmith.base.records import replace
from oddsmith.base.words import listed, spelt
from oddsmith.columns.convert.frames import load_frame
from oddsmith.columns.convert.pandas_index import check_aligned, index_of, with_index
from oddsmith.columns.frame_table import FrameTable
from oddsmith.dataset.access import SourceOptions, is_source, open_dataset
from oddsmith.dataset.dataset import Dataset, MemoryDataset
from oddsmith.decision import bins
from oddsmith.decision.inputs import ScoreRequest, keyword, read_rows
from oddsmith.decision.scores import LabelledScores
from oddsmith.decision.survey.reading import design_arguments
from oddsmith.decision.thresholds import Scale
from oddsmith.sampling.notes import FileWeightNote


def read_scores(
    labels: Any,
    *,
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
    """The work of `od.scores`, which documents the arguments."""
    lower = _is_lower(direction, score)
    scales: dict[Scale, Any] = {"logit": logit, "probability": probability, "score": score}
    scale = _one_scale(scales)
    request = ScoreRequest(
        labels,
        scales[scale],
        by=by,
        time=time,
        scale=scale,
        lower=lower,
        event=event,
        seed=seed,
    ).with_weights(weights)
    given = {"table": table, **request.by_role()}
    if request.sampling is not None:
        given |= design_arguments(request.sampling)
    check_aligned(given)
    if table is None and options:
        raise DataError(f"{listed(list(options))} goes with a table. Give one as table=, or leave that out.")
    if table is None:
        scores = read_rows(request, None)
    elif options or is_source(table):
        source = open_scores(table, options, request.by_role().values(), every=_reads_design(request))
        scores = _read_source(request, source, use_file_weight=weights is None)
    else:
        scores = read_rows(request, load_frame(with_index(table)))
    index = index_of(*given.values())
    if index is None:
        return scores
    return replace(scores, index=index)


def open_scores(table: Any, options: SourceOptions, given: Collection[Any], every: bool = False) -> Dataset:
    """The table, in memory unless its rows are too many. `given` are names of columns, or arrays.

    Only those columns are read, unless `every` is set.
    """
    names = None
    if not every:
        names = [each for each in given if isinstance(each, str)]
    arrays = [each for each in given if not isinstance(each, str | None)]
    source = open_dataset(table, options, names, {"values": arrays[0]} if arrays else None)
    source = source.with_inferred_types(names)
    if source.in_memory or source.count_rows() > bins.MOST_SCORES:
        return source
    return MemoryDataset.of(source.collect())


def _read_source(request: ScoreRequest, source: Dataset, use_file_weight: bool) -> LabelledScores:
    """The scores in a table that oddsmith has read itself, with its notes on the columns that are used."""
    head = source.head
    file_weight = None
    if use_file_weight:
        file_weight = head.metadata.weight
    if file_weight is not None:
        request = replace(request, weights=file_weight)
    named = [each for each in request.by_role().values() if isinstance(each, str)]
    if request.sampling is not None:
        named += filter(head.match, request.sampling.named_columns)
    used = head.stored_columns(named)
    if source.in_memory:
        scores = read_rows(request, head if isinstance(head, FrameTable) else None)
    else:
        from oddsmith.decision.pooling import read_pooled

        scores = read_pooled(replace(request, labels=head.find(request.labels, "labels")), source.using(used))
    notes = [note for note in head.metadata.notes if not note.columns or set(used).intersection(note.columns)]
    if file_weight is not None:
        notes.append(FileWeightNote(weight=file_weight))
    return replace(scores, source_notes=(*notes, *scores.source_notes))


def _reads_design(request: ScoreRequest) -> bool:
    """A design may name its columns by a prefix or in a condition, so the table is then opened whole."""
    sampling = request.sampling
    return sampling is not None and (sampling.has_replicate_prefix or bool(sampling.named_columns))


def _one_scale(scales: dict[Scale, Any]) -> Scale:
    given = [scale for scale, values in scales.items() if values is not None]
    if len(given) != 1:
        found = f"{listed(given)} were given" if given else "No scores were given"
        raise DataError(f"{found}. Give exactly one of {listed(list(map(keyword, scales)), joiner='or')}.")
    return given[0]


def _is_lower(direction: object, score: object) -> bool:
    if not isinstance(direction, str) or direction not in ("higher", "lower"):
        raise DataError(f'direction is {direction!r:.60}. Say whether events score "higher" or "lower".')
    if direction == "lower" and score is None:
        raise DataError(
            "A probability or a logit is the event's, so it is higher in events. Name the other label as "
            f"the event, or give the numbers as {spelt('score=', '--score')}."
        )
    return direction == "lower"

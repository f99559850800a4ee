"""Scores from a table in pieces: gathered while they fit, and otherwise summed where they lie."""

from collections.abc import Callable, Hashable, Mapping
from copy import copy
from dataclasses import dataclass, field
from functools import cache, partial
from operator import add
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from oddsmith.base.arrays import Flags, Floats, Integers, Numbers
from oddsmith.base.errors import LimitError
from oddsmith.base.words import option
from oddsmith.columns.convert.series import stacked
from oddsmith.columns.levels import subject_codes
from oddsmith.dataset.dataset import Dataset, LoadedPartition, merge_by_name
from oddsmith.decision import bins
from oddsmith.decision.bins import Bins, OneEach, groups_of
from oddsmith.decision.sample import Sample
from oddsmith.decision.scores import LabelledScores
from oddsmith.engine.engine import Result, add_up
from oddsmith.inference.equations import Equations
from oddsmith.model.scored import Scored, Sums
from oddsmith.prepare.rows import Setup
from oddsmith.sampling.copies import COPIES, codes_by_appearance


class Marked(NamedTuple):
    """One piece's labelled rows with their logits. `rows` count within the piece, which has `height`."""

    logits: Floats
    labels: Integers
    weights: Floats | None
    rows: Integers
    height: int
    subjects: pl.Series | None = None
    subject_keys: Numbers | None = None
    times: Floats | None = None
    unlabelled: int = 0

    def scored(self, equations: Equations) -> Scored:
        return Scored(equations, self.logits, self.labels, self.weights, {})


@dataclass(frozen=True)
class Marking:
    """`mark` scores a piece's parts. Each pass serves all the parts, and what it finds is remembered."""

    dataset: Dataset
    mark: Callable[..., Mapping[str, Marked]]
    extras: Mapping[int, Any] | None = None
    time_edges: Floats | None = None
    found: dict[Hashable, dict[str, Any]] = field(default_factory=dict)

    def over(
        self, functions: Mapping[str, Callable[[int, Marked], Any]], merge: Callable[[Any, Any], Any]
    ) -> dict[str, Any]:
        """Each function is given its own part of each piece, and the piece's number."""
        job = partial(_apply, self.mark, functions)
        return self.dataset.reduce(job, partial(merge_by_name, merge), self.extras)


def _apply(
    mark: Callable[..., Mapping[str, Marked]],
    functions: Mapping[str, Any],
    slab: LoadedPartition,
    *extra: Any,
) -> dict[str, Any]:
    marked = mark(slab, *extra)
    return {part: function(slab.number, marked[part]) for part, function in functions.items()}


class Pool(NamedTuple):
    """`bins` sets each label against the rest. `groups_are` the subjects or stretches of time in them."""

    sums: Sums
    bins: dict[int, Bins]
    groups_are: str | None
    unlabelled: int

    @classmethod
    def of(cls, equations: Equations, time_edges: Floats | None, _: int, marked: Marked) -> "Pool":
        scored, count = marked.scored(equations), len(equations.labels)
        groups, groups_are = groups_of(marked.subject_keys, marked.times, time_edges)
        by_label = {label: Bins.of(scored.scores(label), groups) for label in range(count == 2, count)}
        return cls(scored.sums(None), by_label, groups_are, marked.unlabelled)

    def __add__(self, later: Any) -> "Pool":
        by_label = {label: each.merged(later.bins[label]) for label, each in self.bins.items()}
        return Pool(
            Sums(*add_up(self.sums, later.sums)),
            by_label,
            self.groups_are,
            self.unlabelled + later.unlabelled,
        )


def context_of(setup: Setup, dataset: Dataset) -> dict[str, Any]:
    """What Scores needs to know about where its rows came from."""
    return {"by_time": setup.time is not None, "seed": setup.seed, "columns": dataset.column}


def gather_scored(
    marking: Marking,
    equations: Equations,
    contexts: Mapping[str, Mapping[str, Any]],
    sizes: Mapping[str, int],
    remark: Callable[[int, int], dict[str, Any]] = lambda rows, unlabelled: {},
) -> dict[str, Scored]:
    """One pass. `remark` turns the counts of rows with and without a label into more context."""
    most = bins.MOST_SCORES // len(equations.coefficients)
    pool = partial(Pool.of, equations, marking.time_edges)
    functions = {part: _listed if sizes[part] <= most else pool for part in contexts}
    found = marking.over(functions, add)
    pooled = [part for part in found if isinstance(found[part], Pool)]
    scored: dict[str, Scored] = {}
    for part, context in contexts.items():
        own = found[part]
        if part in pooled:
            extra = remark(own.sums.totals.sum() + own.sums.unscored, own.unlabelled)
            scored[part] = Pooled(equations, {**context, **extra}, own, marking, part, pooled)
        else:
            extra = remark(sum(len(each.rows) for each in own), sum(each.unlabelled for each in own))
            scored[part] = _joined(equations, own, {**context, **extra})
    return scored


def _listed(_: int, marked: Marked) -> list[Marked]:
    return [marked._replace(subject_keys=None)]


def _joined(equations: Equations, pieces: list[Marked], context: dict[str, Any]) -> Scored:
    def join(name: str) -> Any:
        parts = [getattr(piece, name) for piece in pieces]
        return None if parts[0] is None else np.concatenate(parts, axis=-1)

    ends = np.cumsum([piece.height for piece in pieces])
    rows = [piece.rows + (end - piece.height) for piece, end in zip(pieces, ends, strict=True)]
    context |= {"rows": np.concatenate(rows), "table_length": int(ends[-1]), "times": join("times")}
    if ends[-1] > 4 * bins.MOST_SCORES:  # The part is small enough to hold, but a whole column isn't.
        context["columns"] = None
    if subjects := [piece.subjects for piece in pieces if piece.subjects is not None]:
        codes_of = codes_by_appearance if subjects[0].name == COPIES else subject_codes
        context["subjects"] = codes_of(stacked(subjects))
    return Scored(equations, join("logits"), join("labels"), join("weights"), context)


def too_many_rows(purpose: str) -> LimitError:
    return LimitError(
        f"{purpose} needs a figure for each row, and past {bins.MOST_SCORES:,} rows a table in pieces keeps "
        f"only sums. Give it a part of the rows, or read them into memory with {option('stream', False)}."
    )


class Pooled(Scored):
    """Too many rows to hold. Every sum is exact, and takes a pass; the ranking is held in bins."""

    pool: Pool
    marking: Marking
    part: str
    others: list[str]

    def __init__(
        self,
        equations: Equations,
        context: Mapping[str, Any],
        pool: Pool,
        marking: Marking,
        part: str,
        others: list[str],
    ) -> None:
        context = {name: value for name, value in context.items() if name != "columns"}
        vars(self).update(
            equations=equations, context=context, pool=pool, marking=marking, part=part, others=others
        )

    def __repr__(self) -> str:
        return f"<Pooled scores of {self.part}>"

    def __getattr__(self, name: str) -> Any:
        if name not in ("logits", "labels", "weights"):
            raise AttributeError(name)
        raise too_many_rows("This")

    def about(self, **context: Any) -> "Pooled":
        other = copy(self)
        vars(other)["context"] = {**self.context, **context}
        return other

    def summed(self, function: Callable[[Scored], Result], key: Hashable = None) -> Result:
        found = self.marking.found
        if key is None or key not in found:
            job = partial(_on_scored, self.equations, function)
            found[key] = self.marking.over(
                dict.fromkeys([self.part] if key is None else self.others, job), add_up
            )
        result: Result = found[key][self.part]
        return result

    def sums(self, recalibration: Any) -> Sums:
        if recalibration is None:
            return self.pool.sums
        return Sums(*self.summed(partial(Scored.sums, recalibration=recalibration)))

    def loss(self) -> float:
        return float(self.pool.sums.losses[0])

    def scores(self, label: int = 1) -> LabelledScores:
        if label not in self.pool.bins:
            self.pool.bins[label] = self._binned(partial(Scored.scores, label=label))
        fields = self.pool.bins[label].fields(self.pool.groups_are)
        if self.pool.groups_are == "subjects":
            fields["one_each"] = cache(partial(self._one_each, label))
        return LabelledScores(**fields, labels=self.against_rest(label), **self.context)

    def rescored(self, function: Callable[[Scored], tuple[Flags, Floats]]) -> LabelledScores:
        found = self._binned(partial(Scored.rescored, function=function))
        return LabelledScores(**found.fields(self.pool.groups_are), **self.context)

    def _binned(self, scores_of: Callable[[Scored], LabelledScores]) -> Bins:
        job = partial(_bins, self.equations, scores_of, self.marking.time_edges)
        found: Bins = self.marking.over({self.part: job}, Bins.merged)[self.part]
        return found

    def _one_each(self, label: int, measure: str) -> Sample:
        job = partial(_one_each, self.equations, label, measure, self.context.get("seed", 0))
        drawn: OneEach = self.marking.over({self.part: job}, OneEach.merged)[self.part]
        return drawn.sample(self.pool.bins[label])


def _bins(
    equations: Equations,
    scores_of: Callable[[Scored], LabelledScores],
    time_edges: Floats | None,
    _: int,
    marked: Marked,
) -> Bins:
    groups = groups_of(marked.subject_keys, marked.times, time_edges)[0]
    return Bins.of(scores_of(marked.scored(equations)), groups)


def _on_scored(equations: Equations, function: Callable[[Scored], Result], _: int, marked: Marked) -> Result:
    return function(marked.scored(equations))


def _one_each(
    equations: Equations, label: int, measure: str, seed: int, number: int, marked: Marked
) -> OneEach:
    assert marked.subject_keys is not None
    return OneEach.of(marked.scored(equations).scores(label), marked.subject_keys, measure, [seed, number])

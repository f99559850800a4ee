"""Scored rows that are too many to hold. Sums over them are exact, and their ranking is kept in bins."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, Self

from msgspec import Struct, field

from oddsmith.base.arrays import Flags, Floats
from oddsmith.base.errors import LimitError
from oddsmith.base.words import option
from oddsmith.decision import bins
from oddsmith.decision.bins import Bins, OneEach, groups_of
from oddsmith.decision.recalibration import Recalibration
from oddsmith.decision.sample import Sample
from oddsmith.decision.scores import LabelledScores
from oddsmith.engine.engine import add_up
from oddsmith.inference.equations import Equations
from oddsmith.model.passes import RowCounts, ScoredPartition, ScoringPass
from oddsmith.model.scored import LossSums, Scored, ScoredRows, Total


def too_many_rows(purpose: str) -> LimitError:
    """The error for asking pooled rows for a figure of each."""
    return LimitError(
        f"{purpose} needs a figure for each row, and past {bins.MOST_SCORES:,} rows a table in pieces keeps "
        f"only sums. Give it a part of the rows, or read them into memory with {option('stream', False)}."
    )


class Pool(Struct, frozen=True):
    """What the first pass keeps of a part's rows.

    Attributes:
        sums: their losses.
        bins: for each label, its log-odds against the rest.
        groups_are: what the groups within the bins stand for, "subjects" or "times".
        counts: of the rows without a label, and of those in new groups.
    """

    sums: LossSums
    bins: dict[int, Bins]
    groups_are: str | None
    counts: RowCounts

    @classmethod
    def of(cls, equations: Equations, time_edges: Floats | None, partition: ScoredPartition) -> Self:
        """The pool of one partition."""
        rows = partition.scored(equations)
        groups, groups_are = groups_of(partition.unit_keys, partition.times, time_edges)
        binned = {label: Bins.of(rows.scores(label), groups) for label in equations.family.reported_labels}
        return cls(rows.sums(None), binned, groups_are, partition.counts)

    def __add__(self, later: "Pool") -> "Pool":
        binned = {label: own.merged(later.bins[label]) for label, own in self.bins.items()}
        return Pool(self.sums + later.sums, binned, self.groups_are, self.counts + later.counts)


class PooledParts(Struct, frozen=True):
    """The parts of one table that are pooled. A sum that one needs is taken for all, in the same pass."""

    scoring: ScoringPass
    names: tuple[str, ...]
    known_sums: dict[Hashable, dict[str, Any]] = field(default_factory=dict)


@dataclass(frozen=True, eq=False, repr=False)
class PooledRows(Scored):
    """One `part` of the `parts`. Whatever its `pool` doesn't hold takes another pass over the table."""

    pool: Pool
    parts: PooledParts
    part: str

    @property
    def rows(self) -> ScoredRows:
        """They aren't held."""
        raise too_many_rows("This")

    def summed(self, function: Callable[[ScoredRows], Total], key: Hashable = None) -> Total:
        """The function's total over the partitions. A total that has a `key` is remembered."""
        job = partial(_on_rows, self.equations, function)
        if key is None:
            total: Total = self._run(job, add_up)
            return total
        known = self.parts.known_sums
        if key not in known:
            known[key] = self.parts.scoring.run(dict.fromkeys(self.parts.names, job), add_up)
        total = known[key][self.part]
        return total

    def sums(self, recalibration: Recalibration | None) -> LossSums:
        """The losses of the probabilities, after any recalibration."""
        if recalibration is None:
            return self.pool.sums
        sums = partial(ScoredRows.sums, recalibration=recalibration)
        return self._run(partial(_on_rows, self.equations, sums), LossSums.__add__)

    def loss(self) -> float:
        """The negative log-likelihood of the rows that have a score."""
        return float(self.pool.sums.log)

    def is_all_unscored(self) -> bool:
        """Whether there are rows, and none of them has a score."""
        return bool(self.pool.sums.unscored and not self.pool.sums.totals.any())

    def scores(self, label: int = 1) -> LabelledScores:
        """The log-odds of one label against the rest, in bins."""
        if label not in self.pool.bins:
            self.pool.bins[label] = self._binned(partial(ScoredRows.scores, label=label))
        fields = self.pool.bins[label].fields(self.pool.groups_are)
        if self.pool.groups_are == "subjects":
            fields["one_each"] = cache(partial(self._one_row_of_each_subject, label))
        return LabelledScores(**fields, labels=self.against_rest(label), **self.context)

    def rescored(self, function: Callable[[ScoredRows], tuple[Flags, Floats]]) -> LabelledScores:
        """Scores of the same rows in bins, with the events and the log-odds that `function` gives."""
        binned = self._binned(partial(ScoredRows.rescored, function=function))
        return LabelledScores(**binned.fields(self.pool.groups_are), **self.context)

    def _binned(self, scores_of: Callable[[ScoredRows], LabelledScores]) -> Bins:
        job = partial(_bin_partition, self.equations, scores_of, self.parts.scoring.time_edges)
        return self._run(job, Bins.merged)

    def _one_row_of_each_subject(self, label: int, measure: str) -> Sample:
        job = partial(_draw_from_subjects, self.equations, label, measure, self.context.get("seed", 0))
        return self._run(job, OneEach.merged).sample(self.pool.bins[label])

    def _run(self, job: Callable[[ScoredPartition], Total], merge: Callable[[Total, Total], Total]) -> Total:
        return self.parts.scoring.run({self.part: job}, merge)[self.part]


# These run on workers, so they are given the equations and not the rows that refer to the table.


def _on_rows(
    equations: Equations, function: Callable[[ScoredRows], Total], partition: ScoredPartition
) -> Total:
    return function(partition.scored(equations))


def _bin_partition(
    equations: Equations,
    scores_of: Callable[[ScoredRows], LabelledScores],
    time_edges: Floats | None,
    partition: ScoredPartition,
) -> Bins:
    groups, _ = groups_of(partition.unit_keys, partition.times, time_edges)
    return Bins.of(scores_of(partition.scored(equations)), groups)


def _draw_from_subjects(
    equations: Equations, label: int, measure: str, seed: int, partition: ScoredPartition
) -> OneEach:
    assert partition.subject_keys is not None
    scores = partition.scored(equations).scores(label)
    return OneEach.of(scores, partition.subject_keys, measure, [seed, partition.number])

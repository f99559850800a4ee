"""Gives each row the part and the fold that it would get in the whole table, however that is partitioned.

A partition needs to know little of the others. For a stratified split it needs its ranks within each class.
For a split by subject or time it needs a look-up, which is worked out from the totals of those groups.

A survey's rows are shared out as if they had no weights, so that each stays whole whatever their scale.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from msgspec import Struct

from oddsmith.base.arrays import Flags, Floats, Integers, Numbers
from oddsmith.base.errors import DataError
from oddsmith.base.records import cached_property
from oddsmith.columns.levels import subject_codes
from oddsmith.sampling.counts import ClassCounts, in_use
from oddsmith.sampling.folds import Folds, make_folds, weighted
from oddsmith.sampling.ranks import Ranks, check_divisible
from oddsmith.sampling.sampling import Units, period_edges
from oddsmith.sampling.splits import Selection, check_seed, shared_parts, split_rows


class Assignment(ABC):
    """The rule that gives one partition's rows their parts, or their folds."""

    @abstractmethod
    def split(self, units: Units, shares: Sequence[float]) -> dict[str, Selection]:
        """The partition's rows in each part that has a share."""

    @abstractmethod
    def folds(self, units: Units, selection: Selection) -> Folds:
        """The folds of the partition's selected rows."""


class WholeTableAssignment(Assignment):
    """For a partition that is the whole table, and so needs to know nothing more."""

    def split(self, units: Units, shares: Sequence[float]) -> dict[str, Selection]:
        """The partition's rows in each part that has a share."""
        is_survey = units.sampling.design.is_survey
        parts = split_rows(
            in_use(units.labels, units.weights) if is_survey else units.labels,
            None if is_survey else units.weights,
            shares,
            seed=units.sampling.seed,
            subjects=units.for_splits.subject_codes,
            times=units.times,
            ranks=self._ranks(units.partition),
        )
        if not is_survey:
            return parts
        return {name: Selection(part.rows, part.pick(units.weights)) for name, part in parts.items()}

    def folds(self, units: Units, selection: Selection) -> Folds:
        """The folds of the partition's selected rows."""
        is_survey = units.sampling.design.is_survey
        labels = selection.pick(units.labels)
        folds = make_folds(
            in_use(labels, selection.weights) if is_survey else labels,
            None if is_survey else selection.weights,
            seed=units.sampling.seed,
            subjects=selection.pick(units.for_splits.subject_codes),
            times=selection.pick(units.times),
            ranks=self._ranks(units.partition),
        )
        if not is_survey or selection.weights is None:
            return folds
        return Folds(folds.fit * selection.weights, folds.held * selection.weights)

    def _ranks(self, partition: int) -> Ranks | None:
        return None


@dataclass(frozen=True, eq=False)
class RankAssignment(WholeTableAssignment):
    """For independent rows: the same rule, with ranks that start where the earlier partitions' end.

    `first` is shaped (partitions, classes).
    """

    first: Integers
    totals: Integers
    are_frequencies: bool

    @classmethod
    def of(cls, counts: Mapping[int, ClassCounts], seed: int) -> "RankAssignment":
        """From the counts of the rows to be assigned, by partition."""
        check_seed(seed)
        are_frequencies = all(count.are_frequencies for count in counts.values())
        sizes = np.array([count.weights if are_frequencies else count.rows for count in counts.values()])
        check_divisible(sizes.sum())
        by_number = np.zeros((max(counts) + 1, sizes.shape[1]), dtype=np.int64)
        by_number[list(counts)] = sizes
        ends = by_number.cumsum(axis=0)
        return cls(ends - by_number, ends[-1], are_frequencies)

    def _ranks(self, partition: int) -> Ranks:
        return Ranks(self.first[partition], self.totals, self.are_frequencies)


@dataclass(frozen=True, eq=False)
class GroupAssignment(Assignment):
    """For subjects or times: a table of groups against `set_count` sets of rows, packed into bits.

    The sets are the parts of a split, or else the rows that each fold fits and then those that each holds
    out. `keys` are the subjects' hashes or, `by_time`, the times at which the sets change.
    """

    keys: Numbers
    bits: Numbers
    set_count: int
    by_time: bool

    def split(self, units: Units, shares: Sequence[float]) -> dict[str, Selection]:
        """The partition's rows in each part that has a share."""
        chosen = self._look_up(units, Selection(None, units.weights))
        parts = zip(shared_parts(shares), chosen, strict=True)
        return {name: Selection.where(flags, units.weights) for name, flags in parts}

    def folds(self, units: Units, selection: Selection) -> Folds:
        """The folds of the partition's selected rows."""
        fit, held = np.split(weighted(self._look_up(units, selection), selection.weights), 2)
        return Folds(fit, held)

    def _look_up(self, units: Units, selection: Selection) -> Flags:
        """Shaped (sets, rows): whether each selected row is in each set."""
        keys = selection.pick(units.times if self.by_time else units.for_splits.subject_keys)
        used = in_use(selection.pick(units.labels), selection.weights) >= 0
        places = (self.keys.searchsorted(keys, side="right") - 1).clip(min=0)
        if not self.by_time and (self.keys[places] != keys)[used].any():
            raise DataError("The subjects aren't those that were there at first. Fit on rows that stay put.")
        chosen: Flags = np.unpackbits(self.bits[:, places], axis=0, count=self.set_count).view(bool)
        return chosen & used


class GroupTotals(Struct, frozen=True, dict=True):
    """The weight of each class for each subject and time, which is all that their assignment depends on.

    `frame` has the columns label and weight and, where they apply, subject, hash and time. Merging is cheap
    because repeats are summed only when it has doubled since it had `summed_height` rows.
    """

    frame: pl.DataFrame
    summed_height: int

    @classmethod
    def of(cls, units: Units, selection: Selection) -> "GroupTotals":
        """The totals of one partition's selected rows."""
        units = units.for_splits
        labels = selection.pick(units.labels)
        weights = None if units.sampling.design.is_survey else selection.weights
        columns = {
            "label": labels,
            "subject": selection.pick(units.subjects) if units.sampling.has_named_subjects else None,
            "hash": selection.pick(units.subject_keys),
            "time": selection.pick(units.times),
            "weight": np.ones(len(labels)) if weights is None else weights,
        }
        frame = pl.DataFrame({name: values for name, values in columns.items() if values is not None})
        return cls._summed(frame.filter(in_use(labels, selection.weights) >= 0))

    @classmethod
    def _summed(cls, frame: pl.DataFrame) -> "GroupTotals":
        summed = frame.group_by(pl.exclude("weight"), maintain_order=True).agg(pl.sum("weight"))
        return cls(summed, summed.height)

    def merged(self, later: "GroupTotals") -> "GroupTotals":
        """The totals of both partitions."""
        both = pl.concat([self.frame, later.frame], how="vertical_relaxed")
        if both.height > 2 * self.summed_height:
            return self._summed(both)
        return GroupTotals(both, self.summed_height)

    def assign_splits(self, shares: Sequence[float], seed: int) -> GroupAssignment:
        """Split the totals as if they were the rows."""
        parts = split_rows(
            self._labels, self._weights, shares, seed=seed, subjects=self._subjects, times=self._times
        )
        chosen = np.zeros((len(parts), self.frame.height), dtype=bool)
        for place, part in enumerate(parts.values()):
            chosen[place, part.rows] = True
        return self._assignment(chosen)

    def assign_folds(self, seed: int) -> GroupAssignment:
        """Make folds of the totals as if they were the rows."""
        folds = make_folds(self._labels, self._weights, seed=seed, subjects=self._subjects, times=self._times)
        return self._assignment(np.concatenate([folds.fit > 0, folds.held > 0]))

    def time_edges(self) -> Floats | None:
        """The edges of the periods of time, if there are times."""
        return None if self._times is None else period_edges(self._times)

    @property
    def _labels(self) -> Integers:
        return self.frame["label"].to_numpy()

    @property
    def _weights(self) -> Floats:
        return self.frame["weight"].to_numpy()

    @cached_property
    def _times(self) -> Floats | None:
        return self.frame["time"].to_numpy() if "time" in self.frame.columns else None

    @property
    def _subjects(self) -> Integers | None:
        if "hash" not in self.frame.columns:
            return None
        subjects = self.frame.unique("hash", keep="first", maintain_order=True)
        if "subject" in subjects.columns:
            codes = subject_codes(subjects["subject"])
        else:  # Sets of copies have no names to sort by, and go in the order in which they appear.
            codes = np.arange(subjects.height)
        return self.frame["hash"].replace_strict(subjects["hash"], codes).to_numpy()

    def _assignment(self, chosen: Flags) -> GroupAssignment:
        """`chosen` is shaped (sets, rows of the frame)."""
        by_time = self._times is not None
        keys, firsts = np.unique(self.frame["time" if by_time else "hash"].to_numpy(), return_index=True)
        bits = np.packbits(chosen[:, firsts], axis=0)
        if by_time:
            changes = np.append(True, (bits[:, 1:] != bits[:, :-1]).any(axis=0))
            keys = keys[changes]
            bits = bits[:, changes]
        return GroupAssignment(keys, bits, len(chosen), by_time)

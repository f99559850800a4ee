"""Splits and folds for a table in pieces. Each row gets the role that it would get in the whole table."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from oddsmith.base.arrays import Floats, Integers, Numbers, are_whole
from oddsmith.base.errors import DataError
from oddsmith.columns.levels import subject_codes
from oddsmith.sampling.copies import COPIES
from oddsmith.sampling.splits import (
    Ranks,
    check_divisible,
    check_seed,
    deal_by_rank,
    fold_count,
    in_use,
    make_folds,
    split_rows,
    weighted,
)


@dataclass(frozen=True)
class Count:
    """A piece's rows and weight under each label."""

    rows: Numbers
    weights: Numbers
    whole: bool

    @classmethod
    def of(cls, labels: Integers, weights: Floats | None, label_count: int) -> "Count":
        places = in_use(labels, weights).astype(np.intp) + 1
        rows = np.bincount(places, minlength=label_count + 1)[1:]
        if weights is None:
            return cls(rows, rows.astype(float), True)
        return cls(rows, np.bincount(places, weights, label_count + 1)[1:], are_whole(weights))


@dataclass(frozen=True)
class Units:
    """What decides the roles of some rows. `keys` stand for their subjects or times, if those matter."""

    labels: Integers
    weights: Floats | None
    keys: Numbers | None = None


@dataclass(frozen=True)
class ByRank:
    """Deals each label's ranks. With `divides`, a row of whole weight takes that many ranks."""

    shares: Sequence[float]
    seed: int
    stream: int
    divides: bool
    lone_labels: Sequence[int] = ()

    @property
    def roles(self) -> int:
        return len(self.shares) * (1 + self.stream)

    def weights(self, units: Units, ranks: Ranks | None) -> Numbers:
        """(roles, rows). The roles of folds are those that each fits, then those that each holds out."""
        labels, weights = in_use(units.labels, units.weights), units.weights
        if len(self.shares) == 1:
            return weighted(labels[None] >= 0, weights)
        dealt = deal_by_rank(labels, weights, self.shares, self.seed, self.stream, self.divides, ranks)
        if not self.stream:
            return dealt
        dealt[:, np.isin(labels, self.lone_labels)] = 0
        return np.concatenate([weighted(labels >= 0, weights) - dealt, dealt])


def split_by_rank(counts: Sequence[Count], shares: Sequence[float], seed: int) -> tuple[ByRank, list[Ranks]]:
    divides, _, ranks = _ranks(counts, seed)
    return ByRank(shares, seed, 0, divides), ranks


def fold_by_rank(counts: Sequence[Count], seed: int) -> tuple[ByRank, list[Ranks]]:
    divides, totals, ranks = _ranks(counts, seed)
    folds = fold_count(totals, "rows")
    return ByRank([1 / folds] * folds, seed, 1, divides, np.flatnonzero(totals == 1).tolist()), ranks


def _ranks(counts: Sequence[Count], seed: int) -> tuple[bool, Integers, list[Ranks]]:
    check_seed(seed)
    divides = all(count.whole for count in counts)
    units = np.array([count.weights if divides else count.rows for count in counts])
    check_divisible(units.sum())
    ends = units.astype(np.int64).cumsum(axis=0)
    starts = (ends - units.astype(np.int64)).tolist()
    return divides, ends[-1], [list(zip(row, ends[-1].tolist(), strict=True)) for row in starts]


@dataclass(frozen=True)
class ByKey:
    """Each subject's roles, or those of the times from each key on, as (roles, keys) of packed bits."""

    keys: Numbers
    patterns: Numbers
    roles: int
    by_time: bool

    def weights(self, units: Units, ranks: Ranks | None) -> Numbers:
        assert units.keys is not None
        used = in_use(units.labels, units.weights) >= 0
        places = (self.keys.searchsorted(units.keys, side="right") - 1).clip(min=0)
        if not self.by_time and (self.keys[places] != units.keys)[used].any():
            raise DataError("The subjects aren't those that were there at first. Fit on rows that stay put.")
        chosen = np.unpackbits(self.patterns[:, places], axis=0, count=self.roles).view(bool)
        return weighted(chosen & used, units.weights)


def subject_keys(subjects: pl.Series, piece: int) -> Numbers:
    """A hash of each row's subject. A row without one is a subject by itself."""
    if subjects.dtype.is_float():
        subjects = subjects.fill_nan(None)
    keys = (
        (subjects if subjects.dtype.is_numeric() else subjects.cast(pl.String)).hash().to_numpy(writable=True)
    )
    alone = np.flatnonzero(subjects.is_null())
    keys[alone] = pl.Series(alone + (piece << 40)).hash(seed=1).to_numpy()
    return keys


@dataclass(frozen=True)
class Cells:
    """The weight of each label for each subject and time: all that their splits and folds depend on."""

    frame: pl.DataFrame
    pooled_height: int

    @classmethod
    def of(
        cls, units: Units, subjects: pl.Series | None, hashes: Numbers | None, times: Floats | None
    ) -> "Cells":
        weights = np.ones(len(units.labels)) if units.weights is None else units.weights
        columns = {
            "label": units.labels,
            "subject": None if subjects is None or subjects.name == COPIES else subjects,
            "hash": hashes,
            "time": times,
            "weight": weights,
        }
        frame = pl.DataFrame({name: values for name, values in columns.items() if values is not None})
        return cls._pooled(frame.filter(in_use(units.labels, units.weights) >= 0))

    @classmethod
    def _pooled(cls, frame: pl.DataFrame) -> "Cells":
        pooled = frame.group_by(pl.exclude("weight"), maintain_order=True).agg(pl.sum("weight"))
        return cls(pooled, pooled.height)

    def merged(self, later: "Cells") -> "Cells":
        both = pl.concat([self.frame, later.frame], how="vertical_relaxed")
        return self._pooled(both) if both.height > 2 * self.pooled_height else Cells(both, self.pooled_height)

    def split(self, shares: Sequence[float], seed: int) -> ByKey:
        labels, weights, subjects, times = self._arrays()
        parts = split_rows(labels, weights, shares, seed=seed, subjects=subjects, times=times)
        chosen = np.zeros((len(parts), len(labels)), dtype=bool)
        for role, part in enumerate(parts.values()):
            chosen[role, part.rows] = True
        return self._lookup(chosen)

    def folds(self, seed: int) -> ByKey:
        labels, weights, subjects, times = self._arrays()
        folds = make_folds(labels, weights, seed=seed, subjects=subjects, times=times)
        return self._lookup(np.concatenate([folds.fit > 0, folds.held > 0]))

    def time_edges(self, count: int) -> Floats | None:
        if "time" not in self.frame.columns:
            return None
        edges: Floats = np.nanquantile(self.frame["time"].to_numpy(), np.arange(1, count) / count)
        return edges

    def _arrays(self) -> tuple[Integers, Floats, Integers | None, Floats | None]:
        frame, subjects = self.frame, None
        if "hash" in frame.columns:
            owners = frame.unique("hash", keep="first", maintain_order=True)
            # Sets of copies have no names to sort by, and go in the order in which they appear.
            codes = (
                subject_codes(owners["subject"]) if "subject" in frame.columns else np.arange(owners.height)
            )
            subjects = frame["hash"].replace_strict(owners["hash"], codes).to_numpy()
        times = frame["time"].to_numpy() if "time" in frame.columns else None
        return frame["label"].to_numpy(), frame["weight"].to_numpy(), subjects, times

    def _lookup(self, chosen: Numbers) -> ByKey:
        by_time = "time" in self.frame.columns
        keys, firsts = np.unique(self.frame["time" if by_time else "hash"].to_numpy(), return_index=True)
        patterns = np.packbits(chosen[:, firsts], axis=0)
        if by_time:
            changes = np.append(True, (patterns[:, 1:] != patterns[:, :-1]).any(axis=0))
            keys, patterns = keys[changes], patterns[:, changes]
        return ByKey(keys, patterns, len(chosen), by_time)


Dealer = ByRank | ByKey

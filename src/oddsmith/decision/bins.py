"""Scores that are too many to hold, counted in bins.

A bin is a float with its last bits cleared, so bins suit any scale, and those of two partitions always nest.
They are as fine as their number allows, and the same however the rows were divided. Round thresholds are
edges too.
"""

from typing import Any

import numpy as np
import polars as pl
from msgspec import Struct

from oddsmith.base.arrays import Floats, Integers, Numbers
from oddsmith.base.records import replace
from oddsmith.decision.sample import Sample
from oddsmith.decision.thresholds import SLACK, Scale, round_edges

MOST_SCORES = 2**22  # With more rows than this, a table in partitions keeps only bins.
MOST_BINS = 2**16
# Subjects are pooled at random into groups. Their intervals then rest on how the groups differ.
_SUBJECT_GROUPS = 64
_MOST_GROUPED_BINS = 2**13
_MOST_SUBJECTS = 2**21


class Bins(Struct, frozen=True):
    """The total weight of each label in each bin.

    cells: the columns value (the bin's lower edge), event and weight, and perhaps group.
    shift: how many of each score's last bits are cleared. With none, the values are exact.
    highest: the highest true score.
    is_survey: whether the weights are sampling weights. There are then always groups, of clusters or of rows,
        and intervals rest on how those differ. That ignores any strata, which can only widen them.
    """

    cells: pl.DataFrame
    scale: Scale
    shift: int
    highest: float
    is_survey: bool = False

    @classmethod
    def of(cls, sample: Sample, groups: Integers | None) -> "Bins":
        """The bins of one partition's scores. Any `groups` are counted apart."""
        values = sample.values
        columns = {
            "value": values + 0.0,  # Without negative zeros.
            "event": sample.is_event,
            "weight": sample.row_weights.astype(float),
        }
        is_survey = sample.survey is not None
        if groups is None and is_survey:
            groups = np.random.default_rng(sample.seed).integers(
                _SUBJECT_GROUPS, size=len(values), dtype=np.int16
            )
        if groups is not None:
            columns["group"] = groups
        cells = pl.DataFrame(columns)[np.argsort(values)]  # In order, they find their edges much sooner.
        highest = float(np.fmax.reduce(values, initial=-np.inf))
        return cls(cells, sample.scale, 0, highest, is_survey)._few_enough()

    def merged(self, later: "Bins") -> "Bins":
        """The bins of the rows of both."""
        shift = max(self.shift, later.shift)
        cells = pl.concat([self._coarsened(shift).cells, later._coarsened(shift).cells])
        return replace(self, cells=cells, shift=shift, highest=max(self.highest, later.highest))._few_enough()

    def _few_enough(self) -> "Bins":
        """With the least shift that keeps the bins few enough, and with equal cells added up."""
        most = _MOST_GROUPED_BINS if "group" in self.cells.columns else MOST_BINS
        keys = np.sort(_keys(self.cells["value"].drop_nans().to_numpy()))
        # Neighbours stay apart if they differ in a bit that isn't cleared.
        differences = (keys[1:] ^ keys[:-1]).view(np.uint64)
        shift = self.shift
        if np.count_nonzero(differences) >= most:
            shift = max(shift, int(np.partition(differences, -most)[-most]).bit_length())
        coarse = self._coarsened(shift)
        cells = coarse.cells.group_by(pl.exclude("weight"), maintain_order=True).agg(pl.sum("weight"))
        return replace(coarse, cells=cells.select(self.cells.columns))

    def _coarsened(self, shift: int) -> "Bins":
        if shift == self.shift:
            return self
        coarse = replace(self, shift=shift)
        values = self.cells["value"].to_numpy()
        edges = coarse._edges(values) if self.shift else coarse.edges_of(values)
        return replace(coarse, cells=self.cells.with_columns(value=edges))

    def edges_of(self, scores: Floats) -> Floats:
        """Each score's bin. The cut for a logit lies just below it, and so does the start of its bin."""
        if self.shift:
            return self._edges(scores + self._slack)
        return scores

    @property
    def _slack(self) -> float:
        return SLACK if self.scale == "logit" else 0.0

    def _edges(self, values: Floats) -> Floats:
        """Each value with its last bits cleared, or the round edge below it if that is nearer."""
        keys = _keys(values) >> self.shift << self.shift
        cleared = np.copysign(np.abs(keys).view(np.float64), keys)
        rounds = round_edges(self.scale)
        edges = np.maximum(cleared, rounds[rounds.searchsorted(values, side="right") - 1])
        return np.where(np.isnan(values), np.nan, edges)

    def fields(self, groups_are: str | None) -> dict[str, Any]:
        """The fields of a Sample with an item for each cell. Any `groups_are` "subjects" or "times"."""
        cells = self.cells.sort(pl.exclude("weight"))
        fields = {
            "is_event": cells["event"].to_numpy(),
            "values": cells["value"].to_numpy(),
            "weights": cells["weight"].to_numpy(),
            "scale": self.scale,
            "binned_up_to": self.highest + self._slack if self.shift else None,
            "pooled": True,
        }
        if self.is_survey:
            groups_are = "subjects"
        if groups_are is not None:
            fields[groups_are] = cells["group"].to_numpy()
        return fields


def groups_of(
    subject_keys: Numbers | None, times: Floats | None, time_edges: Floats | None
) -> tuple[Integers | None, str | None]:
    """Each row's group, and what the groups stand for."""
    if subject_keys is not None:
        return (subject_keys % _SUBJECT_GROUPS).astype(np.int16), "subjects"
    if times is not None and time_edges is not None:
        return time_edges.searchsorted(times).astype(np.int16), "times"
    return None, None


def _keys(values: Floats) -> Integers:
    """Whole numbers in the order of the floats."""
    sizes = np.abs(values).view(np.int64)
    return np.where(values < 0, -sizes, sizes)


class OneEach(Struct, frozen=True):
    """For a guarantee, a row drawn at random from each subject; of very many, from a random share."""

    rows: pl.DataFrame

    @classmethod
    def of(cls, sample: Sample, keys: Numbers, measure: str, seed: list[int]) -> "OneEach":
        """`keys` are hashes of the subjects. The least of exponential draws picks a row by its weight."""
        draws = np.random.default_rng(seed).exponential(size=len(keys))
        usable = ~np.isnan(sample.values) | (measure == "recall")
        if sample.weights is not None:
            draws /= np.maximum(sample.weights, 1e-300)
            usable &= sample.weights > 0
        columns = {
            "subject": keys,
            "side": sample.is_event & (measure != "precision"),  # A subject gives one row for each side.
            "draw": draws,
            "event": sample.is_event,
            "value": sample.values,
        }
        return cls._winners(pl.DataFrame(columns).filter(usable))

    @classmethod
    def _winners(cls, rows: pl.DataFrame) -> "OneEach":
        winners = rows.filter(pl.col("draw") == pl.min("draw").over("subject", "side"))
        if winners.height > _MOST_SUBJECTS:
            # Each side is thinned by itself, so that rare events are all kept.
            sides = winners.partition_by("side")
            winners = pl.concat([side.bottom_k(_MOST_SUBJECTS // len(sides), by="subject") for side in sides])
        return cls(winners)

    def merged(self, later: "OneEach") -> "OneEach":
        """The draw from the rows of both."""
        return self._winners(pl.concat([self.rows, later.rows]))

    def sample(self, bins: Bins) -> Sample:
        """The rows that were drawn, each with the edge of its bin for a score."""
        values = bins.edges_of(self.rows["value"].to_numpy())
        return Sample(self.rows["event"].to_numpy(), values, scale=bins.scale)

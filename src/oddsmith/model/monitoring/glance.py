"""A quick look for plain drift in a sample of the rows that are being scored."""

import numpy as np

from oddsmith.columns.table import Table
from oddsmith.formula.scoring_rows import NewRows
from oddsmith.model.fitted import FittedModel
from oddsmith.model.monitoring.drift import Drift
from oddsmith.model.monitoring.monitor import baseline_of
from oddsmith.model.monitoring.watched import watched_columns

_SAMPLED = 1_000
# Far stricter than monitoring, since nobody asked.
_ALPHA = 1e-6
_LEAST_GAP = 0.15


def glance_sample(table: Table) -> Table:
    """Up to a thousand rows of a partition, at random."""
    if table.height <= _SAMPLED:
        return table
    return table.take(np.sort(np.random.default_rng(0).choice(table.height, _SAMPLED, replace=False)))


class Glance:
    """Adds up the columns' histograms over the samples of a table's partitions."""

    def __init__(self, model: FittedModel) -> None:
        self._encoding = model.equations.encoding
        self._baseline = baseline_of(model)
        self._watched = {each.name: each for each in watched_columns(self._encoding)}
        self._counts = [np.zeros(each.cell_count) for each in self._baseline.columns]
        self._variance = 0.0
        self._weights = model.setup.weights

    def add(self, sample: Table, rows: int) -> None:
        """Count the sample of a partition that has so many `rows`. Rows with weights aren't looked at."""
        if not (self._counts and rows) or (self._weights and sample.match(self._weights)):
            return
        values = NewRows(self._encoding, sample).values
        weight = rows / sample.height
        self._variance += weight * rows
        for histogram, counts in zip(self._baseline.columns, self._counts, strict=True):
            cells = histogram.cells(self._watched[histogram.name].read(values))
            counts += weight * np.bincount(cells, minlength=len(counts))

    def plainly_drifted(self) -> list[str]:
        """The columns that have, from the one that moves the predictions most."""
        if not self._variance:
            return []
        moves = {}
        for histogram, counts in zip(self._baseline.columns, self._counts, strict=True):
            size = np.array([counts.sum() ** 2 / self._variance])
            drift = Drift.of(histogram, counts[None], size, self._baseline.cluster_size)
            watched = self._watched[histogram.name]
            if drift.p_value[0] < _ALPHA and drift.gap[0] >= _LEAST_GAP and not watched.is_date:
                moves[watched.column] = drift.move[0]
        return sorted(moves, key=moves.__getitem__, reverse=True)

"""A model's bins as a table."""

import numpy as np
import polars as pl

from oddsmith.base.arrays import are_whole
from oddsmith.base.errors import FitError
from oddsmith.base.tables import frame
from oddsmith.model.fitted import FittedModel


def scorecard(model: FittedModel) -> pl.DataFrame:
    """A row for each bin in which a row can be scored. Points are null until the model has been rounded."""
    encoding = model.equations.encoding
    if not encoding.binned:
        raise FitError(
            f"A scorecard shows bins, and {model.formula:.80} has none. Write bins(age), or bins(.)."
        )
    if model.event is None:
        raise FitError(
            f"A scorecard weighs the evidence between two labels, and this model has {len(model.labels)}. "
            "Its odds ratios compare the bins."
        )
    binnings = [variable.binning for variable in encoding.binned]
    labels = [label for variable in encoding.binned for label in variable.bin_labels()]
    counts = np.concatenate([binning.counts for binning in binnings])
    events = np.concatenate([binning.events for binning in binnings])
    points: list[int | None] = [None] * len(labels)
    if encoding.points is not None:
        points = [int(score) for binning in binnings for score in binning.scores]
    table = frame(
        {
            "term": pl.Series([variable.name for variable in encoding.binned for _ in range(variable.size)]),
            "bin": pl.Series(labels, dtype=pl.String),
            "count": counts.astype(np.int64) if counts.max() < 2**53 and are_whole(counts) else counts,
            "event_rate": events / np.where(counts > 0, counts, np.nan),
            "woe": np.concatenate([binning.evidence for binning in binnings]),
            "points": pl.Series(points, dtype=pl.Int64),
            "information_value": np.concatenate([binning.information for binning in binnings]),
        }
    )
    return table[[place for place, label in enumerate(labels) if label is not None]]

"""The calibration chart: the observed share of events against the predicted, in bins of rows."""

from collections.abc import Mapping

import polars as pl

from oddsmith.decision.scores import LabelledScores
from oddsmith.decision.uncertainty.rates import wilson
from oddsmith.present.charts.style import DOT, by_split, chart, diagonal, layer, share, tooltip
from oddsmith.present.rounding import round_step, widened
from oddsmith.present.sections import Spec

_ROWS_A_BIN = 5
_FINE_BINS = 5_000


def calibration(splits: Mapping[str, LabelledScores], bins: int = 10) -> Spec:
    """A line for each split, with intervals on the last. No bin is so small that it stands for one row."""
    names = list(splits)
    tables = [_bins_of_equal_size(scores, bins) for scores in splits.values()]
    remark = ""
    if _is_crowded(tables[-1], bins) and all(scores.is_independent for scores in splits.values()):
        tables = [_bins_of_equal_events(scores, bins) for scores in splits.values()]
        remark = "Events are rare, so the bins are equal in their expected events."
    tables = [table.with_columns(split=pl.lit(name)) for table, name in zip(tables, names, strict=True)]
    every_split = pl.concat(tables, how="vertical_relaxed")
    largest = every_split.select(pl.max_horizontal("predicted", "upper").max()).item() or 1
    _, top = widened(0, largest, round_step(largest / 4))
    top = min(top, 1)
    x = share("predicted", "Predicted", top)
    y = share("observed", "Observed", top)
    details = tooltip(split=None, n=",~f", predicted=".3~%", observed=".3~%", lower=".3~%", upper=".3~%")
    interval = {"x": x, "y": y | {"field": "lower"}, "y2": {"field": "upper"}} | by_split(names, "color")
    layers = [
        diagonal(x, y, top),
        layer("rule", interval, data="last", opacity=0.45, size=1.5),
        layer("line", {"x": x, "y": y} | by_split(names, "color", "strokeDash"), strokeWidth=1.2),
        layer("point", {"x": x, "y": y, "tooltip": details} | by_split(names, "color", "shape"), **DOT),
    ]
    description = "Calibration: the observed share of events against the predicted, in bins of rows."
    return chart(description, layers, {"bins": every_split, "last": tables[-1]}, width=300, remark=remark)


def _is_crowded(table: pl.DataFrame, bins: int) -> bool:
    """Whether the last of the bins holds over two thirds of the expected events."""
    expected = table["n"] * table["predicted"]
    return bool(bins > 3 and len(table) == bins and expected[-1] > 2 * expected[:-1].sum())


def _bins_of_equal_size(scores: LabelledScores, bins: int) -> pl.DataFrame:
    table = scores.calibration(int(max(min(bins, scores.n // (2 * _ROWS_A_BIN)), 1)))
    table = table.filter(pl.col("n") >= min(_ROWS_A_BIN, scores.n))
    return table.select("n", "predicted", "observed", "lower", "upper")


def _bins_of_equal_events(scores: LabelledScores, bins: int) -> pl.DataFrame:
    """Merge fine bins of equal size into bins that expect equally many events."""
    rows = pl.col("n")
    expected = rows * pl.col("predicted")
    share_before = (expected.cum_sum() - expected) / expected.sum()
    table = (
        _bins_of_equal_size(scores, _FINE_BINS)
        .group_by((bins * share_before).floor().alias("bin"), maintain_order=True)
        .agg(rows.sum(), (pl.col("predicted", "observed") * rows).sum() / rows.sum())
        .drop("bin")
    )
    lower, upper = wilson(table["observed"].to_numpy(), table["n"].to_numpy(), 0.95)
    return table.with_columns(lower=lower, upper=upper)

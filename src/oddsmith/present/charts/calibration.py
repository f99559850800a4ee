"""The charts of probabilities taken at their word: the calibration chart and the decision curve."""

from collections.abc import Mapping

import numpy as np
import polars as pl

from oddsmith.columns.round_numbers import round_step, widened
from oddsmith.decision.scores import LabelledScores
from oddsmith.decision.uncertainty.rates import wilson
from oddsmith.present.charts.style import (
    DOT,
    by_name,
    by_split,
    chart,
    diagonal,
    layer,
    number,
    share,
    split_look,
    tooltip,
)
from oddsmith.present.colours import EVENT, FAINT, INK, MUTED
from oddsmith.present.sections import Spec

_ROWS_A_BIN = 5
_FINE_BINS = 5_000
_POINTS = 50


def calibration(splits: Mapping[str, LabelledScores], bins: int = 10) -> Spec:
    """Each split's smooth curve over its bins, with a band on the last. No bin stands for just one row.

    Where the last split has no curve, its bins have intervals instead.
    """
    names = list(splits)
    tables = [_bins_of_equal_size(scores, bins) for scores in splits.values()]
    remark = ""
    if _is_crowded(tables[-1], bins) and all(scores.is_independent for scores in splits.values()):
        tables = [_bins_of_equal_events(scores, bins) for scores in splits.values()]
        remark = "Events are rare, so the bins are equal in their expected events."
    tables = [table.with_columns(split=pl.lit(name)) for table, name in zip(tables, names, strict=True)]
    every_split = pl.concat(tables, how="vertical_relaxed")
    curves = [
        scores.calibration_curve(_POINTS).select(pl.all().round_sig_figs(3), split=pl.lit(name))
        for name, scores in splits.items()
    ]
    largest = every_split.select(pl.max_horizontal("predicted", "upper").max()).item() or 1
    _, top = widened(0, largest, round_step(largest / 4))
    top = min(top, 1)
    x = share("predicted", "Predicted", top)
    y = share("observed", "Observed", top)
    details = tooltip(split=None, n=",~f", predicted=".3~%", observed=".3~%", lower=".3~%", upper=".3~%")
    interval = {"x": x, "y": y | {"field": "lower"}, "y2": {"field": "upper"}}
    if len(curves[-1]):
        colour = split_look(names[-1]).colour if len(names) > 1 else INK
        limits = layer("area", interval, data="band", color=colour, opacity=0.14, clip=True)
    else:
        limits = layer("rule", interval | by_split(names, "color"), data="last", opacity=0.45, size=1.5)
    line = {"x": x, "y": y} | by_split(names, "color", "strokeDash")
    layers = [
        diagonal(x, y, top),
        limits,
        layer("line", line, data="smooth", strokeWidth=1.5, clip=True),
        layer("point", {"x": x, "y": y, "tooltip": details} | by_split(names, "color", "shape"), **DOT),
    ]
    description = "Calibration: the observed share of events against the predicted, smoothed and in bins."
    smooth = pl.concat(curves).drop("lower", "upper")
    drawn = {"bins": every_split, "last": tables[-1], "smooth": smooth, "band": curves[-1].drop("split")}
    return chart(description, layers, drawn, width=300, remark=remark)


def decision_curve(scores: LabelledScores, prevalence: float | None = None) -> Spec:
    """The net benefit of alarms by the scores, on every row and on none, at each threshold.

    The thresholds run as far as the scores are of any use, and at least past the share of events.
    """
    events = scores.swept.events / scores.n if prevalence is None else prevalence
    trial = scores.net_benefit(np.geomspace(min(events or 1, 0.01) / 10, 0.99, 200), prevalence=prevalence)
    useful = trial.filter(pl.col("net_benefit") > events / 50)["threshold"]
    reach = max(*useful[-1:], 2 * events, 1e-6)
    top = min(widened(0, reach, round_step(reach / 4))[1], 1)
    table = scores.net_benefit(np.linspace(0, top, _POINTS + 1)[1:-1], prevalence=prevalence)
    names = {"net_benefit": "Model", "alarm_all": "Flag all", "alarm_none": "Flag none"}
    lines = table.rename(names).unpivot(index="threshold", variable_name="policy", value_name="benefit")
    highest = events or 1
    place = {
        "x": share("threshold", "Threshold probability", top),
        "y": number("benefit", "Net benefit", domain=[-highest / 8, 1.05 * highest], nice=False),
    }
    look = by_name("policy", list(names.values()), [EVENT, FAINT, MUTED])
    look["color"]["legend"]["symbolType"] = "stroke"
    layers = [layer("line", place | look, strokeWidth=1.6, clip=True)]
    description = "Decision curve: the net benefit of acting on the model, on all rows or on none."
    rounded = lines.with_columns(pl.col("threshold", "benefit").round_sig_figs(4))
    return chart(description, layers, {"benefits": rounded}, width=300)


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

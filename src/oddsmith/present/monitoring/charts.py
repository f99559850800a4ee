"""The charts of monitoring: rates by period, the evidence against a guarantee, and histograms."""

import numpy as np
import polars as pl

from oddsmith.columns.round_numbers import round_step, widened
from oddsmith.model.monitoring import tables
from oddsmith.model.monitoring.drift import Drift
from oddsmith.model.monitoring.guarantee import SequentialTest
from oddsmith.model.monitoring.monitor import Monitoring
from oddsmith.model.monitoring.rates import Rate
from oddsmith.present.charts.style import DOT, by_name, chart, diagonal, guide, layer, number, share, tooltip
from oddsmith.present.colours import EVENT, FAINT, INK, OTHER
from oddsmith.present.monitoring.findings import period_names, title_of
from oddsmith.present.sections import Spec

_MOST_POINTS = 400
_MOST_EVIDENCE = 1e6
_DIAMOND: Spec = DOT | {"size": 90, "shape": "diamond"}
_DASHED: Spec = {"strokeDash": [4, 3], "strokeWidth": 1.2}


def _in_order(field: str, title: str | None, **axis: object) -> Spec:
    return {"field": field, "type": "ordinal", "sort": None, "title": title, "axis": axis}


def rate_by_period(found: Monitoring, rate: Rate) -> Spec:
    """A rate with its intervals. The dashed line is the guaranteed limit, or else what was expected."""
    table = tables.rate_table(found, [rate], by_period=True).with_columns(
        period=pl.Series(period_names(found))
    )
    for test in found.tests:
        if test.limit.measure == rate.name:
            table = table.with_columns(expected=test.limit.bound)
    x = _in_order("period", None, labelAngle=-45, labelOverlap="parity", labelSeparation=4)
    y = number("rate", title_of(rate), axis={"format": "~%"}, zero=rate.worse >= 0)
    place = {"x": x, "y": y}
    details = tooltip(period=None, n=",~f", rate=".3~%", expected=".3~%")
    layers = [
        layer("line", place | {"y": y | {"field": "expected"}}, color=FAINT, **_DASHED),
        layer(
            "rule", {"x": x, "y": y | {"field": "lower"}, "y2": {"field": "upper"}}, color=INK, opacity=0.4
        ),
        layer("point", place | {"tooltip": details}, color=INK, **DOT),
        layer("point", place, only="datum.drifted", color=EVENT, **_DIAMOND),
    ]
    drawn = table.select("period", "n", "rate", "lower", "upper", "expected", "drifted")
    return chart(f"{title_of(rate)} in each {found.period_name}.", layers, {"rates": drawn}, height=200)


def evidence(found: Monitoring, test: SequentialTest) -> Spec:
    """The wealth of the bets against a limit, and the line at which the limit is rejected."""
    looks = np.unique(np.linspace(0, len(test.times) - 1, _MOST_POINTS).astype(np.intp))
    assert found.counting.clock is not None
    x = number("time", None, zero=False, nice=False)
    times = test.times[looks]
    if found.counting.clock.is_date:
        x = {"field": "time", "type": "temporal", "title": None, "scale": {"type": "utc"}}
        times = times * 86_400_000
    wealth = np.exp(test.log_wealth[looks].clip(max=np.log(_MOST_EVIDENCE)))
    line = 1 / found.limit_alpha
    axis = {"values": [0.01, 1, 100, 1e4, 1e6], "format": ",~f"}
    y = number("evidence", "Evidence against it", axis=axis, type="log", domainMin=0.01)
    layers = [
        guide("rule", {"y": y}, {"evidence": line}, color=EVENT, **_DASHED),
        layer("line", {"x": x, "y": y}, color=INK, strokeWidth=1.6, interpolate="step-after"),
    ]
    table = pl.DataFrame({"time": times, "evidence": wealth.clip(min=0.01)})
    return chart("The evidence against the guarantee, over time.", layers, {"evidence": table}, height=200)


def histograms(names: list[str], drift: Drift, place: int, before: str) -> Spec:
    """The share of rows in each cell, in the rows called `before` and in one batch.

    Cells that both lack are left out, and cells of one name are added together.
    """
    table = pl.DataFrame({"cell": names, before: drift.histogram.shares, "Now": drift.shares[place]})
    table = table.filter(pl.col(before) + pl.col("Now") > 0).group_by("cell", maintain_order=True).sum()
    bars = table.unpivot(index="cell", variable_name="rows", value_name="share")
    look = {
        "y": _in_order("cell", None, labelLimit=130),
        "yOffset": {"field": "rows", "sort": None},
        "x": number("share", None, axis={"format": "~%", "tickCount": 4}),
        "tooltip": tooltip(cell=None, rows=None, share=".3~%"),
    }
    layers = [layer("bar", look | by_name("rows", [before, "Now"], [FAINT, OTHER]))]
    description = "The share of rows in each bin or level, before and now."
    return chart(description, layers, {"bars": bars}, height=max(18 * len(table), 70), width=260)


def calibration(found: Monitoring) -> Spec:
    """The observed share of events against the predicted, in bins."""
    table = tables.calibration_table(found).filter(pl.col("n") >= 5)
    largest = table.select(pl.max_horizontal("predicted", "upper").max()).item() or 1
    top = min(widened(0, largest, round_step(largest / 4))[1], 1)
    x = share("predicted", "Predicted", top)
    y = share("observed", "Observed", top)
    layers = [
        diagonal(x, y, top),
        layer(
            "rule", {"x": x, "y": y | {"field": "lower"}, "y2": {"field": "upper"}}, color=INK, opacity=0.4
        ),
        layer("point", {"x": x, "y": y}, color=INK, **DOT),
    ]
    return chart("Calibration in the labelled rows.", layers, {"bins": table}, width=300)

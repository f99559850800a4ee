"""How one threshold treats each group of rows, and how the groups compare."""

from typing import Any

import numpy as np
import polars as pl

from oddsmith.base.arrays import Floats
from oddsmith.base.errors import DataError, LimitError
from oddsmith.base.records import replace
from oddsmith.base.tables import frame
from oddsmith.base.words import listed
from oddsmith.columns.levels import value_name
from oddsmith.decision.calibration import line_table
from oddsmith.decision.columns import group_codes
from oddsmith.decision.measures import divide, inner
from oddsmith.decision.sample import Sample
from oddsmith.decision.tables import at_table
from oddsmith.decision.thresholds import Threshold
from oddsmith.decision.uncertainty.ranking import auc_interval
from oddsmith.decision.uncertainty.rates import ratio_limits

MOST_GROUPS = 200
COMPARED = ("alarm_rate", "recall", "fpr", "precision")


def group_table(sample: Sample, by: Any, threshold: Threshold, reference: Any, level: float) -> pl.DataFrame:
    """A row for each group: its rates and their ratios to the `reference`'s, its AUC and its calibration.

    The reference is the largest group, unless one is named.
    """
    codes, values = group_codes(sample.column(by, "by").gather(np.arange(len(sample.values))[sample.kept]))
    if len(values) > MOST_GROUPS:
        raise LimitError(
            f"That column has {len(values):,} values, and the limit is {MOST_GROUPS}. Put them in bands."
        )
    rates = at_table(sample, [threshold], by, None, level)
    tp, fp, fn, tn = (rates[name].to_numpy() for name in ("tp", "fp", "fn", "tn"))
    sizes = tp + fp + fn + tn
    base = int(sizes.argmax()) if reference is None else _place_of(reference, values)
    is_reference = np.arange(len(values)) == base
    columns: dict[str, Any] = {
        "group": values,
        "n": sizes,
        "events": tp + fn,
        "threshold": rates["threshold"],
    }
    ratios: dict[str, Any] = {"is_reference": is_reference}
    for name in COMPARED:
        names = (name, f"{name}_lower", f"{name}_upper")
        figures = rates.select(names).to_numpy().T
        columns |= dict(zip(names, figures, strict=True))
        lower, upper = np.where(is_reference, np.nan, ratio_limits(figures, figures[:, base]))
        ratio = divide(figures[0], figures[0, base] or np.nan)
        ratios |= {f"{name}_ratio": ratio, f"{name}_ratio_lower": lower, f"{name}_ratio_upper": upper}

    by_group = [_quality(_only(sample, codes == code), level) for code in range(len(values))]
    columns |= {name: np.array([each[name] for each in by_group], dtype=float) for name in by_group[0]}
    return frame(columns | ratios)


def _place_of(reference: Any, values: pl.Series) -> int:
    names = [None if each is None else value_name(each) for each in values]
    if value_name(reference) not in names:
        known = listed([name for name in names if name is not None], joiner="or")
        raise DataError(f"The reference is {reference!r:.60}, which isn't one of the groups. Give {known}.")
    return names.index(value_name(reference))


def _only(sample: Sample, chosen: Any) -> Sample:
    """The other kept rows lose their scores, so that a survey's strata and clusters all still count."""
    values = np.full(len(sample.values), np.nan)
    values[sample.kept] = np.where(chosen, sample.values[sample.kept], np.nan)
    return replace(sample, values=values)


def _quality(group: Sample, level: float) -> dict[str, float | None]:
    figures: dict[str, Any] = {"auc": group.ranking_auc}
    figures["auc_lower"], figures["auc_upper"] = auc_interval(group, level)
    if not group.has_probabilities:
        return figures
    probabilities: Floats = group.probabilities(group.values[group.kept])
    figures["predicted"] = inner(probabilities, group.kept_weights) / group.n
    figures["observed"] = group.swept.events / group.n
    for name, estimate, _, lower, upper in line_table(group, level).head(2).rows():
        named = f"calibration_{name}"
        figures |= {named: estimate, f"{named}_lower": lower, f"{named}_upper": upper}
    return figures

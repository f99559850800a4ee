"""How the threshold treats each group of rows."""

from collections.abc import Callable
from typing import Any

import polars as pl

from oddsmith.base.words import amount, counted
from oddsmith.decision.scores import LabelledScores
from oddsmith.present.numerals import decimals, rate, ratio, shortened, with_interval
from oddsmith.present.sections import Grid, Section
from oddsmith.present.wording import label_text

_MOST_GROUPS = 30
_FEWEST_ROWS = 5  # A smaller group would show single rows.
_RATES = {"alarm_rate": "Alarm rate", "recall": "Recall", "fpr": "False alarms"}


def group_sections(scores: LabelledScores, by: Any, threshold: Any, with_rows: bool = True) -> list[Section]:
    """Each group's rates, their ratios to the largest group's, and its AUC and calibration."""
    return sections_of_groups(scores.groups(by, threshold), by, with_rows)


def sections_of_groups(table: pl.DataFrame, by: Any, with_rows: bool = True) -> list[Section]:
    """The same from the table of `groups`."""
    has_probabilities = "predicted" in table.columns
    name = shortened(by, 30) if isinstance(by, str) else "group"
    large = table.filter(pl.col("n") >= (0 if with_rows else _FEWEST_ROWS))
    rows = large.filter(pl.col("n").rank("ordinal", descending=True) <= _MOST_GROUPS).to_dicts()
    rest = f"Not shown: {counted(len(table) - len(rows), 'smaller group')}." if len(rows) < len(table) else ""

    def grid(titles: list[str], cells: Callable[[dict[str, Any]], list[str]]) -> Grid:
        lines = [[_group_name(row), *cells(row)] for row in rows]
        return Grid((name, *titles), lines, "<" + ">" * len(titles))

    def rates(row: dict[str, Any]) -> list[str]:
        return [amount(round(row["n"])), *(_estimate(row, each, rate) for each in _RATES)]

    def ratios(row: dict[str, Any]) -> list[str]:
        return [
            "reference" if row["is_reference"] else _estimate(row, f"{each}_ratio", ratio) for each in _RATES
        ]

    def quality(row: dict[str, Any]) -> list[str]:
        cells = [_estimate(row, "auc", decimals)]
        if has_probabilities:
            slope = _estimate(row, "calibration_slope", lambda value: decimals(value, 2))
            cells += [rate(row["predicted"]), rate(row["observed"]), slope]
        return cells

    caution = (
        "Where groups differ in their shares of events, a calibrated model can't give them all the same "
        "recall and the same false-alarm rate. Which gap matters depends on the use."
    )
    titles = ["AUC", "Predicted", "Observed", "Calibration slope"][: 4 if has_probabilities else 1]
    return [
        Section(
            f"Rates by {name}",
            [grid(["Rows", *_RATES.values()], rates), "With 95% intervals.", rest],
            wide=True,
        ),
        Section("Ratios to the largest group", [grid(list(_RATES.values()), ratios), caution], wide=True),
        Section(f"Ranking and calibration by {name}", [grid(titles, quality)], wide=True),
    ]


def _group_name(row: dict[str, Any]) -> str:
    return "(missing)" if row["group"] is None else label_text(row["group"])


def _estimate(row: dict[str, Any], name: str, form: Callable[[float | None], str]) -> str:
    return with_interval(row[name], row[f"{name}_lower"], row[f"{name}_upper"], form)

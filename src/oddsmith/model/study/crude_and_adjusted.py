"""Each column's odds ratios, alone and adjusted for the others, with the counts of its levels."""

from collections.abc import Iterator, Mapping
from itertools import groupby
from typing import Any

import polars as pl
from msgspec import Struct

from oddsmith.base.arguments import share
from oddsmith.columns.names import match_column
from oddsmith.estimators.abilities import Ability
from oddsmith.inference.effects.inputs import Input
from oddsmith.inference.effects.odds_ratios import require_odds_ratios
from oddsmith.inference.effects.steps import Step
from oddsmith.inference.study.tally import Tally, with_whole_counts
from oddsmith.inference.wald import USUAL_LEVEL
from oddsmith.model import statistics
from oddsmith.model.fitted import FittedModel
from oddsmith.model.study.crude_fits import crude_models
from oddsmith.model.study.ratios import adjusted_ratios, is_indicator
from oddsmith.model.study.rows import labels_of, predictors, rows_with_columns, tally_columns

REFERENCE = "reference"

_PURPOSE = "A table of crude and adjusted odds ratios"
_FIGURES = ("odds_ratio", "lower", "upper", "p_value")
_SCHEMA = {
    **dict.fromkeys(("outcome", "variable", "label", "term", "level", "contrast", "at"), pl.String()),
    **dict.fromkeys(("n", "events", "event_rate"), pl.Float64()),
    **{f"{kind}_{name}": pl.Float64() for kind in ("crude", "adjusted") for name in _FIGURES},
    "step": pl.Float64(),
    "crude_method": pl.String(),
    "crude_interval": pl.String(),
}
# What a paper needs to word the table, and the table itself doesn't show.
FACTS = ("step", "crude_method", "crude_interval")

# A row of `odds_ratios`.
_Ratio = Mapping[str, Any]
# Its outcome, term and contrast.
_Change = tuple[str | None, str, str]


def crude_and_adjusted(
    model: FittedModel,
    steps: Mapping[str, Step] | Step | None = None,
    *,
    interval: str | None = None,
    level: float = USUAL_LEVEL,
    variable_labels: Mapping[str, str] | None = None,
    with_facts: bool = False,
) -> pl.DataFrame:
    """`Model.crude_and_adjusted` describes the table.

    with_facts: adds each row's `step`, and the method and the kind of interval of its crude fit.
    """
    require_odds_ratios(model.link)
    model.abilities.require(Ability.STANDARD_ERRORS, _PURPOSE)
    level = share(level, "level", USUAL_LEVEL)
    rows = rows_with_columns(model, _PURPOSE)
    labels = labels_of(model, variable_labels)
    columns = predictors(model)
    adjusted = adjusted_ratios(model, steps, interval, level)
    _, *tallies = tally_columns(rows, columns)

    lines: list[dict[str, Any]] = []
    for column, tally, crude in zip(columns, tallies, crude_models(model, rows, columns), strict=True):
        own = adjusted.filter(variable=column.name).to_dicts()
        if column.binned is not None and own[0]["term"] != column.name:  # A step may cross several bins.
            tally = tally.in_bins(
                column.binned.binning.edges, tuple(map(str, column.binned.bin_labels()[:-1]))
            )
        about = {"variable": column.name, "label": labels.get(column.name, column.name)}
        crude_ratios: list[_Ratio] = []
        if crude is not None and crude.abilities.has(Ability.STANDARD_ERRORS):
            crude_ratios = _crude_ratios(crude, column, steps, interval, level)
            about["crude_method"] = crude.method
            about["crude_interval"] = interval or statistics.default_interval(crude)
        lines += [about | line for line in _Column(model, column, tally).lines(own, crude_ratios)]

    table = with_whole_counts(pl.DataFrame(lines, _SCHEMA).fill_nan(None), "n", "events")
    if outcomes := model.family.slope_names(model.equations.label_names):
        table = table.sort(pl.col("outcome").cast(pl.Enum(outcomes)), maintain_order=True)
    else:
        table = table.drop("outcome")
    return table if with_facts else table.drop(FACTS)


def _crude_ratios(
    crude: FittedModel, column: Input, steps: Any, interval: str | None, level: float
) -> list[_Ratio]:
    if isinstance(steps, Mapping):
        steps = {name: step for name, step in steps.items() if match_column([column.name], name)}
    table = statistics.odds_ratios(
        crude, steps, only=column.name, interval=interval, level=level, with_facts=True
    )
    return list(table.iter_rows(named=True))


class _Column(Struct, frozen=True):
    """The lines of one column."""

    model: FittedModel
    column: Input
    tally: Tally

    def lines(self, adjusted: list[dict[str, Any]], crude: list[_Ratio]) -> Iterator[dict[str, Any]]:
        """For each outcome that has ratios of its own: any reference level, and then each change."""
        by_change: dict[_Change, list[_Ratio]] = {}
        for each in crude:
            by_change.setdefault(_change(each), []).append(each)
        for outcome, group in groupby(adjusted, lambda ratio: ratio.get("level")):
            ratios = list(group)
            levels = self._levels(ratios[0])
            if levels:
                ones = {"crude_odds_ratio": 1.0, "adjusted_odds_ratio": 1.0}
                line = {"outcome": outcome, "term": f"{self.column.name}[{levels[0]}]", "contrast": REFERENCE}
                yield line | {"level": levels[0]} | ones | self._counts(outcome, 0)
            for ratio in ratios:
                level, code = self._level(ratio, levels)
                line = {name: ratio[name] for name in ("term", "contrast", "at", "step")}
                line |= {"outcome": outcome, "level": level}
                line |= {f"adjusted_{name}": ratio[name] for name in _FIGURES}
                if (match := _matching(ratio, by_change)) is not None:
                    line |= {f"crude_{name}": match[name] for name in _FIGURES}
                yield line | self._counts(outcome, code)

    def _levels(self, ratio: _Ratio) -> tuple[str, ...]:
        """The known ones. A column of zeros and ones has them too, if its ratio is for that change."""
        if self.tally.levels is not None:
            return self.tally.levels
        is_unit_step = ratio["step"] == 1 or ratio["contrast"] == "0 to 1"
        return ("0", "1") if is_indicator(self.column) and is_unit_step else ()

    def _level(self, ratio: _Ratio, levels: tuple[str, ...]) -> tuple[str | None, int | None]:
        """The level that a ratio is for, with its code: -1 for missing, and None for all known values."""
        name = ratio["term"][len(self.column.name) + 1 : -1]
        if ratio["term"] != self.column.name:
            return name, levels.index(name) if name in levels else -1
        return ("1", 1) if levels else (None, None)

    def _counts(self, outcome: str | None, code: int | None) -> dict[str, float]:
        """The rows at a level, and those of them that have the event. An ordinal outcome has none."""
        cells = self.tally.cells
        value = pl.col("value")
        if code is not None:
            cells = cells.filter(value.is_null() if code < 0 else value == code)
        else:
            cells = cells.filter(value.is_not_null())
        counts = {"n": float(cells["count"].sum())}
        event = (
            self.model.family.event if outcome is None else self.model.equations.label_names.index(outcome)
        )
        if event is None or cells.is_empty():
            return counts
        events = cells.filter(group=event)
        rate = float(events["weight"].sum()) / float(cells["weight"].sum())
        return counts | {"events": float(events["count"].sum()), "event_rate": rate}


def _change(ratio: _Ratio) -> _Change:
    return ratio.get("level"), ratio["term"], ratio["contrast"]


def _matching(adjusted: _Ratio, crude: Mapping[_Change, list[_Ratio]]) -> _Ratio | None:
    """The crude ratio of the same change. It holds no column that the change only interacts with."""
    same = crude.get(_change(adjusted), [])
    if len(same) == 1:
        return same[0]
    return next((each for each in same if each["at"] == adjusted["at"]), None)

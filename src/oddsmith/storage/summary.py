"""A model's results as its file holds them. A table's row is an object, so that each field is checked."""

import math
from collections.abc import Container
from pathlib import Path
from typing import Annotated, Any, Literal, Self, cast, get_type_hints

import numpy as np
import polars as pl
from msgspec import Meta, Struct
from msgspec.structs import asdict

from oddsmith.base.arrays import Floats
from oddsmith.columns.outcome.labels import Label
from oddsmith.estimators.cross_validation import Trial
from oddsmith.estimators.mixed.record import VarianceEstimate
from oddsmith.inference.effects.average_row import AverageRow
from oddsmith.inference.unbounded import Unbounded
from oddsmith.model.fit_intervals import Intervals
from oddsmith.model.footprint import Footprint
from oddsmith.model.monitoring.histograms import Baseline
from oddsmith.model.results import SavedResults
from oddsmith.solve.additive.missed import Missed

_Count = Annotated[int, Meta(ge=0, le=2**62)] | Annotated[float, Meta(ge=0)]
_Freedom = Annotated[int, Meta(ge=0, le=2**62)]
_Share = Annotated[float, Meta(ge=0, le=1)] | None
_WaldFreedom = Annotated[float, Meta(gt=0)] | None
# JSON has no number for infinity.
_Figure = float | Literal["inf", "-inf"] | None
# For each parameter that was profiled: its test's signed root, and its distances to its two limits.
_Profiles = list[tuple[_Figure, _Figure, _Figure]]
_Split = Literal["train", "validation", "test"]

# A column of these types keeps its type when all its values are null. Any other takes that of its values.
_COLUMN_TYPES: dict[Any, type[pl.DataType]] = {
    float: pl.Float64,
    _Figure: pl.Float64,
    _Share: pl.Float64,
    _WaldFreedom: pl.Float64,
    str: pl.String,
    str | None: pl.String,
    _Freedom: pl.Int64,
    _Freedom | None: pl.Int64,
}


class _Row(Struct, forbid_unknown_fields=True, omit_defaults=True):
    """A row of a table, whose fields are the table's columns in order."""

    @classmethod
    def rows_of(cls, table: pl.DataFrame) -> list[Self]:
        """The table's rows, ready to be written."""
        return [
            cls(**{name: _stored_figure(value) for name, value in row.items()})
            for row in table.iter_rows(named=True)
        ]

    @classmethod
    def table_of(cls, rows: list[Self], absent: Container[str] = ()) -> pl.DataFrame:
        """The table that has these rows, and no column for the `absent` fields."""
        columns = []
        for name, hint in get_type_hints(cls, include_extras=True).items():
            values = [getattr(row, name) for row in rows]
            dtype = _COLUMN_TYPES.get(hint)
            if dtype is pl.Float64:
                columns.append(pl.Series(name, np.array(values, dtype=float), nan_to_null=True))
            else:
                columns.append(pl.Series(name, values, dtype, strict=False))
        return pl.DataFrame([column for column in columns if column.name not in absent])


class _TermTest(_Row, kw_only=True):
    term: str
    edf: _Figure = None
    df: _Freedom | None
    statistic: _Figure = None
    p_value: _Share = None
    importance: _Figure = None
    denominator_df: _WaldFreedom = None


class _WholeModel(_Row):
    log_likelihood: float
    null_log_likelihood: float
    statistic: _Figure
    df: _Freedom | None
    p_value: _Share
    aicc: _Figure
    bic: _Figure
    n: _Count
    denominator_df: _WaldFreedom = None
    edf: _Figure = None


class _ScoreTest(_Row):
    statistic: float
    df: _Freedom
    p_value: _Share


class _Measures(_Row):
    split: _Split
    n: _Count
    unscored: _Count
    entropy_r2: _Figure
    generalized_r2: _Figure
    mean_log_loss: _Figure
    rase: _Figure
    mean_abs_deviation: _Figure
    misclassification: _Figure
    baseline_misclassification: _Figure
    auc: _Figure


class _ConfusionCell(_Row):
    split: _Split
    actual: Label
    predicted: Label
    count: _Count


class _MarginalEffect(_Row, kw_only=True):
    level: str | None = None
    term: str
    contrast: str
    estimate: _Figure = None
    std_error: _Figure = None
    statistic: _Figure = None
    p_value: _Share = None
    lower: _Figure = None
    upper: _Figure = None


class _Inflation(_Row):
    term: str
    df: _Freedom
    vif: _Figure
    std_error_factor: _Figure


class _Variance(_Row, kw_only=True):
    group: str
    term: str
    other: str | None = None
    kind: Literal["std_dev", "correlation", "intraclass"]
    estimate: _Figure
    lower: _Figure
    upper: _Figure
    method: Literal["profile", "wald"]

    @classmethod
    def of(cls, variance: VarianceEstimate) -> Self:
        """The estimate, ready to be written."""
        return cls(**{name: _stored_figure(value) for name, value in asdict(variance).items()})

    def variance(self) -> VarianceEstimate:
        """The estimate, with NaN for null."""
        estimate, lower, upper = np.array([self.estimate, self.lower, self.upper], dtype=float).tolist()
        return VarianceEstimate(
            self.group, self.term, self.kind, estimate, lower, upper, other=self.other, method=self.method
        )


class StoredSummary(Struct, forbid_unknown_fields=True, omit_defaults=True, kw_only=True):
    """The fields of `SavedResults`, in JSON's types."""

    whole_model: _WholeModel
    measures: list[_Measures]
    losses: tuple[_Figure, ...]
    confusion: list[_ConfusionCell] | None = None
    rates: dict[str, float | None] | None = None
    effects: list[_TermTest]
    marginal_effects: list[_MarginalEffect] | None = None
    trials: tuple[Trial, ...] = ()
    profile: _Profiles | None = None
    intervals: dict[str, Intervals] = {}
    footprint: Footprint | None = None
    disputed: _Profiles | None = None
    unbounded: Unbounded | None = None
    proportional_odds: _ScoreTest | None = None
    missed: Missed | None = None
    inflation: list[_Inflation] | None = None
    variances: tuple[_Variance, ...] = ()
    nodes: Annotated[int, Meta(ge=1)] | None = None
    new_group_shares: dict[str, dict[str, Annotated[float, Meta(ge=0, le=1)]]] = {}
    baseline: Baseline | None = None
    # Where there are measures, they name the splits.
    parts: tuple[_Split, ...] = ()
    average_row: AverageRow | None = None

    @classmethod
    def of(cls, results: SavedResults) -> Self:
        """The results, ready to be written."""
        summary = cls(
            whole_model=_WholeModel.rows_of(results.whole_model)[0],
            measures=_Measures.rows_of(results.measures),
            losses=tuple(map(_stored_figure, results.losses)),
            effects=_TermTest.rows_of(results.effects),
            rates=results.rates,
            trials=results.trials,
            profile=_stored_profiles(results.profile),
            intervals=results.intervals,
            footprint=results.footprint,
            disputed=_stored_profiles(results.disputed),
            unbounded=results.unbounded,
            missed=results.missed,
            variances=tuple(map(_Variance.of, results.variances)),
            nodes=results.nodes,
            baseline=results.baseline,
            new_group_shares=results.new_group_shares,
            average_row=results.average_row,
            parts=cast(Any, results.parts) if results.measures.is_empty() else (),
        )
        if results.confusion is not None:
            summary.confusion = _ConfusionCell.rows_of(results.confusion)
        if results.marginal_effects is not None:
            summary.marginal_effects = _MarginalEffect.rows_of(results.marginal_effects)
        if results.proportional_odds is not None:
            summary.proportional_odds = _ScoreTest.rows_of(results.proportional_odds)[0]
        if results.inflation is not None:
            summary.inflation = _Inflation.rows_of(results.inflation)
        return summary

    def results(self, path: Path, *, has_wald_tests: bool) -> SavedResults:
        """The results of the model in the file at `path`."""
        parts = tuple(row.split for row in self.measures) or self.parts
        if parts[:1] != ("train",) or not len(set(parts)) == len(parts) == len(self.losses):
            raise ValueError("its measures don't match its splits")
        whole = self.whole_model
        if whole.statistic is not None and None in (whole.df, whole.p_value):
            raise ValueError("its whole-model test is incomplete")

        tests: list[_WholeModel | _TermTest] = [whole, *self.effects]
        for test in tests:
            if test.statistic is not None and test.df is None:
                raise ValueError("a term's test is incomplete")
            if test.statistic is not None and (test.denominator_df is not None) != has_wald_tests:
                raise ValueError("its tests don't match its design")
        # Only Wald's F tests have a denominator.
        absent = [] if has_wald_tests else ["denominator_df"]
        if whole.edf is None:
            absent.append("edf")

        confusion = None
        if self.confusion is not None:
            confusion = _ConfusionCell.table_of(self.confusion)
        proportional_odds = None
        if self.proportional_odds is not None:
            proportional_odds = _ScoreTest.table_of([self.proportional_odds])
        return SavedResults(
            parts=parts,
            paths=(path,),
            whole_model=_WholeModel.table_of([whole], absent),
            measures=_Measures.table_of(self.measures),
            losses=tuple(float(loss or 0) for loss in self.losses),
            confusion=confusion,
            effects=_TermTest.table_of(self.effects, absent),
            marginal_effects=self._marginal_effects(),
            rates=self.rates,
            trials=self.trials,
            profile=_profiles(self.profile),
            intervals=self.intervals,
            footprint=self.footprint,
            disputed=_profiles(self.disputed),
            unbounded=self.unbounded,
            proportional_odds=proportional_odds,
            missed=self.missed,
            inflation=None if self.inflation is None else _Inflation.table_of(self.inflation),
            variances=tuple(each.variance() for each in self.variances),
            nodes=self.nodes,
            baseline=self.baseline,
            new_group_shares=self.new_group_shares,
            average_row=self.average_row,
        )

    def _marginal_effects(self) -> pl.DataFrame | None:
        """The table has the column `level` only if it has a row for each of several labels."""
        if self.marginal_effects is None:
            return None
        table = _MarginalEffect.table_of(self.marginal_effects)
        return table if table["level"].count() else table.drop("level")


def _stored_figure(value: Any) -> Any:
    if isinstance(value, float) and math.isinf(value):
        return str(value)
    return value


def _stored_profiles(profiles: Floats | None) -> Any:
    if profiles is None:
        return None
    return [tuple(map(_stored_figure, row)) for row in profiles.tolist()]


def _profiles(stored: _Profiles | None) -> Floats | None:
    return None if stored is None else np.array(stored, dtype=float)

"""A model's summary tables as the file holds them: a row is an object, so that each field is checked."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, get_type_hints

import numpy as np
import polars as pl
from msgspec import Meta, Struct

from oddsmith.base.arrays import Floats
from oddsmith.estimators.penalised import Trial
from oddsmith.inference.unbounded import Unbounded
from oddsmith.model.fit_intervals import Intervals
from oddsmith.model.footprint import Footprint
from oddsmith.model.results import SavedResults

if TYPE_CHECKING:
    from oddsmith.model.fitted import FittedModel

Count = Annotated[int, Meta(ge=0, le=2**62)] | Annotated[float, Meta(ge=0)]
Freedom = Annotated[int, Meta(ge=0, le=2**62)]
Share = Annotated[float, Meta(ge=0, le=1)] | None
# JSON has no number for infinity.
Figure = float | Literal["inf", "-inf"] | None
# For each parameter that was profiled: its test's signed root, and its distances to its two limits.
Profiles = list[tuple[Figure, Figure, Figure]]
Part = Literal["train", "validation", "test"]
Label = str | bool | int | float


class _Row(Struct, forbid_unknown_fields=True, omit_defaults=True):
    pass


class _Effect(_Row):
    term: str
    df: Freedom
    statistic: Figure = None
    p_value: Share = None
    importance: Figure = None


class _WholeModel(_Row):
    log_likelihood: float
    null_log_likelihood: float
    statistic: Figure
    df: Freedom | None
    p_value: Share
    aicc: Figure
    bic: Figure
    n: Count


class _Test(_Row):
    statistic: float
    df: Freedom
    p_value: Share


class _Measures(_Row):
    split: Part
    n: Count
    unscored: Count
    entropy_r2: Figure
    generalized_r2: Figure
    mean_log_loss: Figure
    rase: Figure
    mean_abs_deviation: Figure
    misclassification: Figure
    baseline_misclassification: Figure
    auc: Figure


class _Cell(_Row):
    split: Part
    actual: Label
    predicted: Label
    count: Count


class Summary(Struct, forbid_unknown_fields=True):
    whole_model: _WholeModel
    measures: list[_Measures]
    losses: tuple[Figure, ...]
    confusion: list[_Cell] | None
    effects: list[_Effect]
    trials: tuple[Trial, ...]
    profile: Profiles | None = None
    intervals: dict[str, Intervals] = {}
    footprint: Footprint | None = None
    disputed: Profiles | None = None
    unbounded: Unbounded | None = None
    proportional_odds: _Test | None = None


def summarise(model: "FittedModel") -> Summary:
    test = model.source.proportional_odds
    forgotten = isinstance(model.source, SavedResults) and model.source.confusion is None
    return Summary(
        _rows(model.whole_model(), _WholeModel)[0],
        _rows(model.measures(), _Measures),
        tuple(map(_stored, model.source.losses)),
        None if forgotten else _rows(model.confusion(), _Cell),
        _rows(model.effects(), _Effect),
        model.source.trials,
        _stored_profiles(model.source.profile),
        model.held_out_intervals,
        model.source.footprint,
        _stored_profiles(model.source.disputed),
        model.source.unbounded,
        None if test is None else _rows(test, _Test)[0],
    )


def restore_record(summary: Summary, path: Path) -> SavedResults:
    parts = tuple(row.split for row in summary.measures)
    if parts[:1] != ("train",) or not len(set(parts)) == len(parts) == len(summary.losses):
        raise ValueError("its measures don't match its splits")
    whole = summary.whole_model
    if whole.statistic is not None and None in (whole.df, whole.p_value):
        raise ValueError("its whole-model test is incomplete")
    return SavedResults(
        parts=parts,
        losses=tuple(float(loss or 0) for loss in summary.losses),
        trials=summary.trials,
        effects=_table(summary.effects, _Effect),
        whole_model=_table([summary.whole_model], _WholeModel),
        measures=_table(summary.measures, _Measures),
        confusion=None if summary.confusion is None else _table(summary.confusion, _Cell),
        profile=None if summary.profile is None else np.array(summary.profile, dtype=float),
        paths=(path,),
        intervals=summary.intervals,
        footprint=summary.footprint,
        disputed=None if summary.disputed is None else np.array(summary.disputed, dtype=float),
        unbounded=summary.unbounded,
        proportional_odds=None
        if summary.proportional_odds is None
        else _table([summary.proportional_odds], _Test),
    )


def _stored(value: Any) -> Any:
    return str(value) if isinstance(value, float) and math.isinf(value) else value


def _stored_profiles(profiles: Floats | None) -> Any:
    return None if profiles is None else [tuple(map(_stored, row)) for row in profiles.tolist()]


def _rows(table: pl.DataFrame, kind: Any) -> Any:
    columns = [list(map(_stored, table[name].to_list())) for name in kind.__struct_fields__]
    return list(map(kind, *columns))


def _table(rows: list[Any], kind: Any) -> pl.DataFrame:
    """Figures and text keep their type when all are null. Counts and labels take that of their values."""
    columns = []
    for name, hint in get_type_hints(kind, include_extras=True).items():
        values = [getattr(row, name) for row in rows]
        if hint in (Figure, Share, float):
            columns.append(pl.Series(name, np.array(values, dtype=float), nan_to_null=True))
        else:
            dtype = pl.String if hint is str else pl.Int64 if hint in (Freedom, Freedom | None) else None
            columns.append(pl.Series(name, values, dtype, strict=False))
    return pl.DataFrame(columns)

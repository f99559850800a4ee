"""A model's summary tables as the file holds them: a row is an object, so that each field is checked."""

from typing import TYPE_CHECKING, Any, get_args, get_type_hints

import msgspec
import numpy as np
import polars as pl
from msgspec import Struct

from oddsmith.model.record import Record
from oddsmith.solve.penalised import Trial

if TYPE_CHECKING:
    from oddsmith.model.model import Model

Count = int | float
Figure = float | None
Label = str | bool | int | float


class _Effect(Struct):
    term: str
    df: int
    statistic: Figure
    p_value: Figure
    importance: Figure


class _WholeModel(Struct):
    log_likelihood: float
    null_log_likelihood: float
    statistic: Figure
    df: int | None
    p_value: Figure
    aicc: Figure
    bic: Figure
    n: Count


class _Measures(Struct):
    split: str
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


class _Cell(Struct):
    split: str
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
    # For each parameter of a Firth fit: its test's signed root, and its distances to its two limits.
    profile: list[tuple[Figure, Figure, Figure]] | None = None


def summarise(model: "Model") -> Summary:
    forgotten = isinstance(model.source, Record) and model.source.confusion is None
    return Summary(
        _rows(model.whole_model(), _WholeModel)[0],
        _rows(model.measures(), _Measures),
        model.source.losses,
        None if forgotten else _rows(model.confusion(), _Cell),
        _rows(model.effects(), _Effect),
        model.source.trials,
        None if model.source.profile is None else model.source.profile.tolist(),
    )


def restore_record(summary: Summary) -> Record:
    parts = tuple(row.split for row in summary.measures)
    if parts[:1] != ("train",) or len(parts) != len(summary.losses):
        raise ValueError("its measures don't match its splits")
    return Record(
        parts,
        tuple(float("inf") if loss is None else loss for loss in summary.losses),
        summary.trials,
        _table(summary.effects, _Effect),
        _table([summary.whole_model], _WholeModel),
        _table(summary.measures, _Measures),
        None if summary.confusion is None else _table(summary.confusion, _Cell),
        None if summary.profile is None else np.array(summary.profile, dtype=float),
    )


def _rows(table: pl.DataFrame, kind: Any) -> Any:
    return [kind(**row) for row in table.iter_rows(named=True)]


def _table(rows: list[Any], kind: Any) -> pl.DataFrame:
    """A column that allows one type has it even when all null; the others take that of their values."""
    columns = []
    for name, hint in get_type_hints(kind).items():
        types = [each for each in get_args(hint) or (hint,) if each is not type(None)]
        values = [msgspec.to_builtins(getattr(row, name)) for row in rows]
        columns.append(pl.Series(name, values, dtype=types[0] if len(types) == 1 else None, strict=False))
    return pl.DataFrame(columns)

"""The model file: readable JSON, checked against a schema on the way in. Nothing in it is ever run.

These structures, and those that they hold, are the format. A change that would stop an older file from
opening needs a new version and a migration; tests/model/saved keeps a file of each version.
"""

import os
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any, Literal, cast

import msgspec
import numpy as np
import polars as pl
from msgspec import Struct

from oddsmith.base.arrays import Floats
from oddsmith.base.errors import LimitError, ModelFileError, OddsmithError
from oddsmith.base.file_kinds import MODEL
from oddsmith.base.output import PathLike, check_destination, writing
from oddsmith.base.version import __version__
from oddsmith.columns.levels import match_names, value_name
from oddsmith.decision.recalibration import Recalibration
from oddsmith.decision.rules.choice import Choice, restated
from oddsmith.decision.rules.cost_matrix import CostMatrix
from oddsmith.estimators.stepwise import Move
from oddsmith.formula.encoding import Encoding
from oddsmith.formula.expressions import Expression
from oddsmith.formula.terms.variables import Number, Variable
from oddsmith.inference.equations import Equations, family_of
from oddsmith.inference.estimability import Dependency
from oddsmith.model.fitted import FittedModel
from oddsmith.model.results import SavedResults
from oddsmith.notes.note import TextNote
from oddsmith.prepare.rows import Setup
from oddsmith.solve.penalised.penalties import ElasticNet
from oddsmith.storage.agreement import ContradictionError, check_agreement, check_shown_threshold
from oddsmith.storage.checks import check_decisions, check_encoding, check_equations, check_labels, require
from oddsmith.storage.empty_cells import empty_cells
from oddsmith.storage.tables import Summary, restore_record, summarise
from oddsmith.storage.text import checksum, laid_out

FORMAT = "oddsmith model"
VERSION = 2
LARGEST_FILE = 2**31
_MOST_SPELT_OUT = 300
_REMEDY = (
    "Restore it from a copy. To change a threshold, use decide and save again; for anything else, fit again."
)
_EDITED = TextNote(
    kind="edited",
    columns=(),
    text="The model's file had no checksum, so it may have been edited. Its tables and any guarantee "
    "describe the model as it was first saved.",
)
# What the contents of a file can make the schema, the checks or a constructor raise.
_FAULTS = (
    OddsmithError,
    ValueError,
    TypeError,
    LookupError,
    OverflowError,
    RecursionError,
    pl.exceptions.PolarsError,
)


class _Note(Struct):
    kind: str
    columns: tuple[str, ...]
    message: str


class _Header(Struct):
    format: str = ""
    version: int = 0


class _Encoding(Struct, forbid_unknown_fields=True):
    variables: tuple[Variable, ...]
    terms: tuple[tuple[str, ...], ...]
    intercept: bool
    offset: Expression | None
    inner_columns: tuple[Number, ...] = ()


class _File(Struct, forbid_unknown_fields=True, kw_only=True):
    """`coefficients` gives each column's name, and its number in each equation; null is aliased.

    Each row of `covariance` stops at the diagonal. A large one has them as little-endian doubles in base64.
    """

    format: str
    version: int
    written_by: str
    checksum: str | None = None
    kind: Literal["binary", "multinomial", "ordinal"]
    method: Literal["mle", "firth", "ridge", "lasso", "elastic-net"]
    labels: tuple[str | bool | int | float, ...]
    setup: Setup
    penalty: ElasticNet | None
    choice: Choice | None
    recalibration: Recalibration | None
    costs: CostMatrix | None = None
    selection: tuple[Move, ...] = ()
    notes: tuple[_Note, ...]
    coefficients: list[tuple[str, list[float | None]]]
    centres: dict[int, float]
    intercept_correction: float
    dependencies: tuple[Dependency, ...] = ()
    encoding: _Encoding
    summary: Summary
    covariance: list[list[float] | bytes] | None


def save(model: FittedModel, path: PathLike) -> None:
    """A loaded model may replace its own file, but no model may replace the data that it was fitted to."""
    inputs = () if isinstance(model.source, SavedResults) else model.inputs
    check_destination(path, inputs, MODEL)
    content = msgspec.to_builtins(_file(model), enc_hook=_plain)
    content["checksum"] = checksum(msgspec.json.encode(content))
    with writing(path, inputs, MODEL) as scratch:
        scratch.write_bytes(laid_out(content) + b"\n")


def _file(model: FittedModel) -> _File:
    equations, encoding = model.equations, model.equations.encoding
    coefficients = equations.parameters[equations.family.layout].T.astype(object)
    coefficients[~equations.kept] = None
    centred = np.flatnonzero(equations.centres)
    return _File(
        format=FORMAT,
        version=VERSION,
        written_by=f"oddsmith {__version__}",
        kind=cast(Any, model.kind),
        method=cast(Any, model.method),
        labels=model.labels,
        setup=model.setup,
        penalty=model.penalty and _plain_penalty(model.penalty),
        choice=model.choice,
        recalibration=model.recalibration,
        costs=model.costs,
        selection=model.selection,
        notes=tuple(_Note(**note.without_cells().facts()) for note in model.notes),
        coefficients=list(zip(encoding.column_names, coefficients.tolist(), strict=True)),
        centres=dict(zip(centred.tolist(), equations.centres[centred].tolist(), strict=True)),
        intercept_correction=equations.correction,
        dependencies=equations.dependencies,
        encoding=_Encoding(
            encoding.variables,
            encoding.term_names,
            encoding.intercept,
            encoding.offset,
            encoding.inner_columns,
        ),
        summary=summarise(model),
        covariance=None if equations.covariance is None else _triangle(equations.covariance),
    )


def _plain_penalty(penalty: ElasticNet) -> ElasticNet:
    """Whatever kinds of number its user gave."""
    return ElasticNet(float(penalty.strength or 0), float(penalty.mix), penalty.standardize)


def _triangle(covariance: Floats) -> list[list[float] | bytes]:
    rows = (row[: index + 1] for index, row in enumerate(covariance))
    return [
        row.tolist() if len(covariance) <= _MOST_SPELT_OUT else row.astype("<f8").tobytes() for row in rows
    ]


def _plain(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    raise NotImplementedError(f"{type(value).__name__} has no place in a model file")


def load(path: PathLike) -> FittedModel:
    """Open a saved model. It predicts the same bits as the one that was saved."""
    if not isinstance(path, str | os.PathLike):
        raise ModelFileError(f"load was given a {type(path).__name__}. Give the path of a model file.")
    text = _read(place := Path(path).expanduser())
    try:
        _check_header(msgspec.json.decode(text, type=_Header), path)
        file = msgspec.json.decode(text, type=_File)
        if file.checksum is not None and file.checksum != checksum(text):
            raise ModelFileError(
                f"{path} is damaged, or was edited: its checksum no longer matches. {_REMEDY}"
            )
        model = _model(file, place.resolve())
        if file.checksum is None:
            check_agreement(model, None if file.version == 1 else model.recalibration)
            model = replace(model, notes=tuple(dict.fromkeys((*model.notes, _EDITED))))
        else:
            check_shown_threshold(model)
        return _from_version_1(model) if file.version == 1 else model
    except ContradictionError as error:
        raise ModelFileError(f"{path} was edited, and contradicts itself: {error}. {_REMEDY}") from None
    except ModelFileError:
        raise
    except _FAULTS as error:
        raise ModelFileError(
            f"{path} is damaged, or is not a model file ({str(error)[:200]}). "
            "Restore it from a copy, or save the model again."
        ) from None


def _from_version_1(model: FittedModel) -> FittedModel:
    """That version stored no dependencies, and stated thresholds as they were before any recalibration."""
    equations = replace(model.equations, dependencies=empty_cells(model.equations))
    choice = None if model.choice is None else restated(model.choice, None, model.recalibration)
    return replace(model, equations=equations, choice=choice)


def _check_header(header: _Header, path: PathLike) -> None:
    if header.format != FORMAT:
        raise ModelFileError(f"{path} is JSON, but not an oddsmith model. Give a file that save wrote.")
    if header.version > VERSION:
        raise ModelFileError(
            f"{path} has format version {header.version}, and this oddsmith ({__version__}) reads up to "
            f"{VERSION}. It comes from a newer version: upgrade oddsmith to open it."
        )
    require(header.version >= 1, "version")


def _read(path: Path) -> str:
    try:
        if (size := path.stat().st_size) > LARGEST_FILE:
            raise LimitError(
                f"{path} has {size:,} bytes, and a model file has at most {LARGEST_FILE:,}. Check the path."
            )
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise ModelFileError(f"Can't read the model {path}: {error.strerror}. Check the path.") from None
    except UnicodeDecodeError:
        raise ModelFileError(
            f"{path} is not UTF-8 text, so it is not a model file as saved. Check the path."
        ) from None


def _model(file: _File, path: Path) -> FittedModel:
    equations = _equations(file)
    record = restore_record(file.summary, path)
    require(record.suits(equations.family.size), "profile limits")
    require(
        record.effects["term"].to_list() == [effect.name for effect in equations.encoding.effects], "effects"
    )
    model = FittedModel(
        equations,
        file.method,
        file.setup,
        tuple(TextNote(kind=note.kind, columns=note.columns, text=note.message) for note in file.notes),
        file.penalty,
        record,
        file.choice,
        file.recalibration,
        file.costs,
        file.selection,
    )
    check_decisions(model)
    if record.confusion is None:
        return model
    return replace(model, results=replace(record, confusion=_confusion(record.confusion, model)))


def _confusion(stored: pl.DataFrame, model: FittedModel) -> pl.DataFrame:
    """Beside a review band, version 1 named the actual labels "0.0" and "false", not "0" and "False"."""
    decisions = model.policy.decisions
    names = list(map(value_name, decisions))
    cells = list(product(model.parts, range(len(model.labels)), range(len(names))))
    actual, decided = (
        match_names(list(map(value_name, stored[side])), names) for side in ("actual", "predicted")
    )
    require(list(zip(stored["split"], actual, decided, strict=True)) == cells, "confusion matrix")
    return stored.clone().replace_column(1, decisions.gather(actual).alias("actual"))


def _equations(file: _File) -> Equations:
    stored = file.encoding
    encoding = Encoding(stored.variables, stored.terms, stored.intercept, stored.offset, stored.inner_columns)
    check_encoding(encoding)
    check_labels(file.labels, file.kind)
    coefficients = np.array([values for _, values in file.coefficients], dtype=float).T
    require(coefficients.shape == (len(file.labels) - 1, encoding.width), "coefficients")
    require(encoding.column_names == [name for name, _ in file.coefficients], "column names")
    family = family_of(file.kind, encoding.width, len(file.labels))
    parameters, centres, kept = (
        np.zeros(family.size),
        np.zeros(encoding.width),
        ~np.isnan(coefficients[0]),
    )
    parameters[family.layout] = np.nan_to_num(coefficients)
    # An ordinal model's equations must share their slopes, and all must agree on what is aliased.
    rebuilt = np.where(kept, parameters[family.layout], np.nan)
    require(np.array_equal(rebuilt, coefficients, equal_nan=True), "coefficients")
    require(all(0 <= column < encoding.width for column in file.centres), "centres")
    centres[list(file.centres)] = list(file.centres.values())
    covariance = None if file.covariance is None else _square(file.covariance, family.size)
    equations = Equations(
        encoding,
        family,
        file.labels,
        parameters,
        centres,
        kept,
        covariance,
        file.intercept_correction,
        file.dependencies,
    )
    check_equations(equations)
    return equations


def _square(triangle: list[list[float] | bytes], size: int) -> Floats:
    rows = [np.frombuffer(row, "<f8") if isinstance(row, bytes) else row for row in triangle]
    require(list(map(len, rows)) == list(range(1, size + 1)), "covariance")
    covariance = np.empty((size, size))
    for index, row in enumerate(rows):
        covariance[index, : index + 1] = covariance[: index + 1, index] = row
    return covariance

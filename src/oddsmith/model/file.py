"""The model file: readable JSON, checked against a schema on the way in. Nothing in it is ever run.

These structures, and those that they hold, are the format. A change that would stop an older file from
opening needs a new version and a migration; tests/model/saved keeps a file of each version.
"""

import math
from pathlib import Path
from typing import Any, Literal

import msgspec
import numpy as np
import polars as pl
from msgspec import Struct

from oddsmith import __version__
from oddsmith.base.errors import LimitError, ModelFileError, OddsmithError
from oddsmith.base.notes import Note
from oddsmith.base.output import PathLike, writing
from oddsmith.decision.choice import Choice
from oddsmith.decision.cost_matrix import LARGEST_COST, CostMatrix
from oddsmith.decision.recalibration import Recalibration
from oddsmith.design.encoding import Encoding
from oddsmith.design.expressions import Expression
from oddsmith.design.variables import Variable
from oddsmith.inference.equations import Equations, likelihood_of
from oddsmith.inference.stepwise import Move
from oddsmith.model.model import Model
from oddsmith.model.record import Record
from oddsmith.model.rows import Setup
from oddsmith.model.stored_tables import Summary, restore_record, summarise
from oddsmith.solve.penalties import ElasticNet

FORMAT = "oddsmith model"
VERSION = 1
LARGEST_FILE = 2**31


class _Header(Struct):
    format: str = ""
    version: int = 0


class _Encoding(Struct, forbid_unknown_fields=True):
    variables: tuple[Variable, ...]
    terms: tuple[tuple[str, ...], ...]
    intercept: bool
    offset: Expression | None


class _File(Struct, forbid_unknown_fields=True, kw_only=True):
    """`coefficients` has a list for each equation, with a number for each of `columns`; null is aliased.

    Each row of `covariance` stops at the diagonal.
    """

    format: str
    version: int
    written_by: str
    kind: Literal["binary", "multinomial", "ordinal"]
    method: Literal["mle", "firth", "ridge", "lasso", "elastic-net"]
    labels: tuple[str | bool | int | float, ...]
    setup: Setup
    penalty: ElasticNet | None
    choice: Choice | None
    recalibration: Recalibration | None
    costs: CostMatrix | None = None
    selection: tuple[Move, ...] = ()
    notes: tuple[Note, ...]
    encoding: _Encoding
    columns: list[str]
    coefficients: list[list[float | None]]
    centres: dict[int, float]
    intercept_correction: float
    summary: Summary
    covariance: list[list[float]] | None


def save(model: Model, path: PathLike) -> None:
    equations, encoding = model.equations, model.equations.encoding
    coefficients = equations.parameters[equations.likelihood.layout].astype(object)
    coefficients[:, ~equations.kept] = None
    covariance = equations.covariance
    kind: Any = model.kind
    method: Any = model.method
    file = _File(
        format=FORMAT,
        version=VERSION,
        written_by=f"oddsmith {__version__}",
        kind=kind,
        method=method,
        labels=model.labels,
        setup=model.setup,
        penalty=model.penalty,
        choice=model.choice,
        recalibration=model.recalibration,
        costs=model.costs,
        selection=model.selection,
        notes=model.notes,
        encoding=_Encoding(encoding.variables, encoding.term_names, encoding.intercept, encoding.offset),
        columns=encoding.column_names,
        coefficients=coefficients.tolist(),
        centres={
            int(column): float(equations.centres[column]) for column in np.flatnonzero(equations.centres)
        },
        intercept_correction=equations.correction,
        summary=summarise(model),
        covariance=None,
    )
    text = msgspec.json.format(msgspec.json.encode(file, enc_hook=_plain), indent=1)
    if covariance is not None:
        # A line for each row: a line for each number would bury the rest of the file.
        rows = (msgspec.json.encode(row[: index + 1].tolist()) for index, row in enumerate(covariance))
        text = text.removesuffix(b"null\n}") + b"[\n  " + b",\n  ".join(rows) + b"\n ]\n}"
    with writing(path, model.inputs) as scratch:
        scratch.write_bytes(text + b"\n")


def _plain(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    raise NotImplementedError(f"{type(value).__name__} has no place in a model file")


def load(path: PathLike) -> Model:
    """Open a saved model. It predicts the same bits as the one that was saved."""
    text = _read(Path(path).expanduser())
    try:
        header = msgspec.json.decode(text, type=_Header)
        if header.format != FORMAT:
            raise ModelFileError(f"{path} is JSON, but not an oddsmith model. Give a file that save wrote.")
        if header.version > VERSION:
            raise ModelFileError(
                f"{path} has format version {header.version}, and this oddsmith ({__version__}) reads up to "
                f"{VERSION}. Upgrade oddsmith to open it."
            )
        return _model(msgspec.json.decode(text, type=_File))
    except ModelFileError:
        raise
    except (
        OddsmithError,
        ValueError,
        TypeError,
        LookupError,
        OverflowError,
        RecursionError,
        pl.exceptions.PolarsError,
    ) as error:
        raise ModelFileError(
            f"{path} is damaged, or is not a model file ({str(error)[:200]}). Restore it from a copy, or save the model again."
        ) from None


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


def _model(file: _File) -> Model:
    stored, labels = file.encoding, file.labels
    encoding = Encoding(stored.variables, stored.terms, stored.intercept, stored.offset)
    _require(len(set(labels)) == len(labels) >= 2 and (len(labels) == 2) == (file.kind == "binary"), "labels")
    _require(
        all(stored.terms)
        and {name for term in stored.terms for name in term} == {each.name for each in stored.variables},
        "terms",
    )
    _require(encoding.width == len(file.columns) and encoding.column_names == file.columns, "columns")
    _require(file.choice is None or (file.kind == "binary" and file.choice.scale == "logit"), "threshold")
    likelihood = likelihood_of(file.kind, encoding.width, len(labels))
    coefficients = np.array(file.coefficients, dtype=float)
    _require(coefficients.shape == likelihood.layout.shape, "coefficients")
    parameters, centres = np.zeros(likelihood.size), np.zeros(encoding.width)
    parameters[likelihood.layout] = np.nan_to_num(coefficients)
    centres[list(file.centres)] = list(file.centres.values())
    kept = ~np.isnan(coefficients[0])
    _require(
        np.array_equal(np.where(kept, parameters[likelihood.layout], np.nan), coefficients, equal_nan=True),
        "equations",
    )
    covariance = None
    if file.covariance is not None:
        _require(list(map(len, file.covariance)) == list(range(1, likelihood.size + 1)), "covariance")
        covariance = np.zeros((likelihood.size,) * 2)
        for index, row in enumerate(file.covariance):
            covariance[index, : index + 1] = covariance[: index + 1, index] = row
        _require(bool((covariance.diagonal()[likelihood.layout[:, kept]] > 0).all()), "variances")
    _require(math.isfinite(file.intercept_correction), "correction")
    equations = Equations(
        encoding, likelihood, labels, parameters, centres, kept, covariance, file.intercept_correction
    )
    record: Record = restore_record(file.summary)
    _require(record.profile is None or record.profile.shape == (likelihood.size, 3), "profile limits")
    if file.costs is not None:
        square = list(map(len, file.costs)) == [len(labels)] * len(labels)
        _require(square and file.kind != "binary" and np.abs(file.costs).max() <= LARGEST_COST, "costs")
    return Model(
        equations,
        file.method,
        file.setup,
        file.notes,
        file.penalty,
        record,
        file.choice,
        file.recalibration,
        file.costs,
        file.selection,
    )


def _require(holds: bool, part: str) -> None:
    if not holds:
        raise ValueError(f"its {part} don't agree with the rest")

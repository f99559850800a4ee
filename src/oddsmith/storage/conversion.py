"""From a fitted model to the structures of its file, and back."""

from itertools import product
from pathlib import Path
from typing import Any, cast

import numpy as np
import polars as pl

from oddsmith.base.records import replace
from oddsmith.base.version import __version__
from oddsmith.columns.levels import match_names, value_name
from oddsmith.estimators.covariance import Covariance
from oddsmith.family.choose import family_of, link_named
from oddsmith.formula.encoding import Encoding
from oddsmith.inference.equations import Equations
from oddsmith.model.fitted import FittedModel
from oddsmith.solve.penalised.penalties import ElasticNet
from oddsmith.storage.checks import (
    check_encoding,
    check_equations,
    check_labels,
    check_model,
    check_results,
    require,
)
from oddsmith.storage.covariance import StoredErrors, compressed, decompressed
from oddsmith.storage.random_effects import random_effects_of, stored_effects
from oddsmith.storage.schema import FORMAT, VERSION, ModelFile, StoredEncoding, StoredEstimator, StoredFamily
from oddsmith.storage.summary import StoredSummary

# A covariance of more parameters than this is packed, since its digits would take three times the room.
_MOST_WRITTEN_IN_DIGITS = 300


def file_of(model: FittedModel) -> ModelFile:
    """What the model's file holds, but for its checksum. No row's values are among it."""
    equations = model.equations
    encoding = equations.encoding
    coefficients = equations.parameters[equations.family.layout].T.astype(object)
    coefficients[~equations.kept] = None
    return ModelFile(
        format=FORMAT,
        version=VERSION,
        written_by=f"oddsmith {__version__}",
        checksum="",
        family=StoredFamily(kind=model.family.kind, link=model.link.name, labels=model.labels),
        estimator=StoredEstimator(
            method=model.method, penalty=_plain_penalty(model.penalty), selection=model.selection
        ),
        setup=model.setup,
        choice=model.choice,
        recalibration=model.recalibration,
        costs=model.costs,
        notes=tuple(note.without_cells() for note in model.notes),
        coefficients=list(zip(encoding.column_names, coefficients.tolist(), strict=True)),
        centres={column: centre for column, centre in enumerate(equations.centres.tolist()) if centre},
        intercept_correction=equations.correction,
        dependencies=equations.dependencies,
        encoding=StoredEncoding(
            variables=cast(Any, encoding.variables),
            terms=encoding.term_names,
            intercept=encoding.intercept,
            offset=encoding.offset,
            inner_columns=encoding.inner_columns,
            random_terms=encoding.random_terms,
            strata=encoding.strata,
            points=encoding.points,
            pairs=encoding.pairs,
            most_pairs=encoding.most_pairs,
            repeats=encoding.repeats,
        ),
        summary=StoredSummary.of(model.saved_results()),
        covariance=_lower_triangle(equations),
        errors=StoredErrors.of(equations.covariance),
        random_effects=stored_effects(equations.random),
    )


def _plain_penalty(penalty: ElasticNet | None) -> ElasticNet | None:
    """The penalty in floats, whatever kinds of number its user gave."""
    if penalty is None:
        return None
    return ElasticNet(float(penalty.strength or 0), float(penalty.mix), penalty.standardize)


def _lower_triangle(equations: Equations) -> list[list[float] | bytes] | bytes | None:
    covariance = equations.covariance
    if covariance is None:
        return None
    if equations.encoding.is_additive:
        return compressed(covariance.matrix)
    rows = [row[: index + 1] for index, row in enumerate(covariance.matrix)]
    if len(rows) <= _MOST_WRITTEN_IN_DIGITS:
        return [row.tolist() for row in rows]
    return [row.astype("<f8").tobytes() for row in rows]


def model_of(file: ModelFile, path: Path) -> FittedModel:
    """The model in the file at `path`. Raises a `ValueError` if its parts can't belong together."""
    equations = _equations(file)
    is_pooled = file.errors is not None and file.errors.between is not None
    results = file.summary.results(path, has_wald_tests=is_pooled or not file.setup.design.is_independent)
    check_results(results, equations)
    model = FittedModel(
        equations=equations,
        method=file.estimator.method,
        setup=file.setup,
        notes=file.notes,
        penalty=file.estimator.penalty,
        results=results,
        choice=file.choice,
        recalibration=file.recalibration,
        costs=file.costs,
        selection=file.estimator.selection,
    )
    check_model(model)
    if results.confusion is None:
        return model
    return replace(model, results=replace(results, confusion=_confusion(results.confusion, model)))


def _equations(file: ModelFile) -> Equations:
    stored = file.encoding
    encoding = Encoding(
        variables=stored.variables,
        term_names=stored.terms,
        intercept=stored.intercept,
        offset=stored.offset,
        inner_columns=stored.inner_columns,
        random_terms=stored.random_terms,
        strata=stored.strata,
        points=stored.points,
        pairs=stored.pairs,
        most_pairs=stored.most_pairs,
        repeats=stored.repeats,
    )
    check_encoding(encoding)
    labels = file.family.labels
    check_labels(labels, file.family.kind)

    # Null becomes NaN.
    coefficients = np.array([values for _, values in file.coefficients], dtype=float).T
    require(coefficients.shape == (len(labels) - 1, encoding.width), "coefficients")
    require(encoding.column_names == [name for name, _ in file.coefficients], "column names")
    family = family_of(file.family.kind, encoding.width, len(labels), link_named(file.family.link))
    kept = ~np.isnan(coefficients[0])
    parameters = np.zeros(family.size)
    parameters[family.layout] = np.nan_to_num(coefficients)
    # Equations that share a parameter must give it one value, and all must agree on what is aliased.
    rebuilt = np.where(kept, parameters[family.layout], np.nan)
    require(np.array_equal(rebuilt, coefficients, equal_nan=True), "coefficients")

    require(all(0 <= column < encoding.width for column in file.centres), "centres")
    centres = np.zeros(encoding.width)
    centres[list(file.centres)] = list(file.centres.values())

    covariance = _covariance(file.covariance, family.size)
    equations = Equations(
        encoding=encoding,
        family=family,
        labels=labels,
        parameters=parameters,
        centres=centres,
        kept=kept,
        covariance=covariance if file.errors is None else file.errors.applied_to(covariance),
        correction=file.intercept_correction,
        dependencies=file.dependencies,
        random=random_effects_of(file.random_effects, encoding),
    )
    check_equations(equations)
    return equations


def _covariance(triangle: list[list[float] | bytes] | bytes | None, size: int) -> Covariance | None:
    """The symmetric matrix that has this lower triangle."""
    if triangle is None:
        return None
    if isinstance(triangle, bytes):
        return Covariance(decompressed(triangle, size))
    rows = [np.frombuffer(row, "<f8") if isinstance(row, bytes) else row for row in triangle]
    require(list(map(len, rows)) == list(range(1, size + 1)), "covariance")
    matrix = np.empty((size, size))
    for index, row in enumerate(rows):
        matrix[index, : index + 1] = row
        matrix[: index + 1, index] = row
    return Covariance(matrix)


def _confusion(stored: pl.DataFrame, model: FittedModel) -> pl.DataFrame:
    """The stored confusion table, if it has each cell in order, with labels as the model spells them."""
    decisions = model.policy.decisions
    names = list(map(value_name, decisions))
    actual = match_names(list(map(value_name, stored["actual"])), names)
    decided = match_names(list(map(value_name, stored["predicted"])), names)
    cells = list(product(model.parts, range(len(model.labels)), range(len(names))))
    require(list(zip(stored["split"], actual, decided, strict=True)) == cells, "confusion matrix")
    return stored.clone().replace_column(1, decisions.gather(actual).alias("actual"))

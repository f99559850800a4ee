"""Crude fits: a model of each column alone, on the rows of the full model and by its method.

A model of one column needs only that column's distinct values, with their weight under each label. So one
pass serves every crude fit, and each is then made to a short table. Clusters, surveys, random effects and
matched sets tell rows apart, so those fits go back to the rows themselves.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NoReturn

import numpy as np
import polars as pl

from oddsmith.base.errors import FitError
from oddsmith.base.progress import announce, unheard
from oddsmith.base.records import replace
from oddsmith.engine.engine import Engine, LoadedRows
from oddsmith.engine.memory import MemoryEngine
from oddsmith.estimators.abilities import Ability
from oddsmith.estimators.additive.estimator import Additive
from oddsmith.estimators.fit import Estimator, threads_for
from oddsmith.estimators.maximum_likelihood import MaximumLikelihood
from oddsmith.family.family import Family
from oddsmith.formula.encoding import Encoding
from oddsmith.formula.values import Values
from oddsmith.inference.design_errors import suited_to_design, with_design_errors
from oddsmith.inference.effects.inputs import Input
from oddsmith.inference.equations import Equations
from oddsmith.inference.study.tally import collapsed
from oddsmith.matrix.design import DesignMatrix
from oddsmith.model.fitted import FittedModel
from oddsmith.model.training import Training
from oddsmith.prepare.prepared import Prepared
from oddsmith.sampling.splits import Selection

# Streamed rows may all be distinct, so no more than this many of their numbers are gathered.
_MOST_GATHERED = 20_000_000


def crude_models(
    model: FittedModel, rows: Prepared, columns: Sequence[Input]
) -> Iterator[FittedModel | None]:
    """The model of each column alone, with the full one's offset and groups. None if it has no fit."""
    training = model.training("A crude fit")
    if model.imputation is not None:
        yield from _pooled_crude_models(training, columns)
        return
    estimator = training.estimate().estimator
    encodings = [alone(model.equations.encoding, column) for column in columns]
    for column, engine in zip(columns, _engines(rows, encodings), strict=True):
        announce(f"Fitting {column.name} alone")
        encoding = engine.design.encoding
        family = model.family.with_width(encoding.width)
        own_rows = replace(
            rows, encoding=encoding, engine=engine, part_sizes={"train": rows.part_sizes["train"]}
        )
        try:
            with unheard(), threads_for(engine):
                fit = _suited(estimator, own_rows, family).fit(engine, family)
                equations, _ = with_design_errors(Equations.of(fit, family, rows.labels), fit, own_rows)
        except FitError:  # As when the rows were matched on this column.
            yield None
        else:
            yield FittedModel(
                equations, fit.method, rows.setup, (), fit.penalty, Training(own_rows, fit, equations)
            )


def _pooled_crude_models(training: Training, columns: Sequence[Input]) -> Iterator[FittedModel | None]:
    """Each column alone in every completed table, pooled. None if its fits can't be."""
    from oddsmith.model.imputed.fitting import completed_models, pooled_model
    from oddsmith.model.imputed.pooling import CompletedFit

    firsts: dict[int, FittedModel] = {}
    fits: list[list[CompletedFit]] = [[] for _ in columns]
    tables = 0
    for model in completed_models(training):
        tables += 1
        for place, crude in enumerate(crude_models(model, model.training("A crude fit").rows, columns)):
            if crude is not None and crude.abilities.has(Ability.STANDARD_ERRORS):
                firsts.setdefault(place, crude)
                fits[place].append(CompletedFit.of(crude.training("A crude fit").estimate(), crude.equations))
    for place, own in enumerate(fits):
        yield pooled_model(firsts[place], own) if len(own) == tables else None


def _suited(estimator: Estimator, rows: Prepared, family: Family) -> Estimator:
    """A curve alone has a smoothness of its own, and a plain term beside curves needs none."""
    if not isinstance(estimator, Additive):
        return estimator
    return suited_to_design(Additive(), rows, family) if rows.encoding.is_additive else MaximumLikelihood()


def alone(encoding: Encoding, column: Input) -> Encoding:
    """The encoding with an intercept, and with a main effect of each variable that reads this column."""
    variables = tuple(variable for variable in encoding.variables if column.name in variable.input_columns)
    terms = tuple((variable.name,) for variable in variables)
    return replace(
        encoding, variables=variables, term_names=terms, intercept=True, pairs=(), most_pairs=0, repeats=()
    )


def _engines(rows: Prepared, encodings: Sequence[Encoding]) -> Iterator[Engine]:
    engine = rows.engine
    full = rows.encoding
    numbers = sum(len(encoding.numbers) + (encoding.offset is not None) for encoding in encodings)
    has_room = engine.in_memory or engine.rows * numbers <= _MOST_GATHERED
    if not (rows.design.is_independent and has_room) or full.random_terms or full.strata:
        return map(engine.restricted, encodings)
    names = [[variable.name for variable in encoding.variables] for encoding in encodings]
    tables = engine.reduce_loaded(partial(_distinct_rows, names), _merged)
    return map(partial(_engine_over, len(engine.totals)), encodings, tables)


def _distinct_rows(variables: Sequence[Sequence[str]], rows: LoadedRows) -> list[pl.DataFrame]:
    """For each model, the distinct rows of its variables, which are named by their places."""
    pick = rows.selection.pick
    labels = pick(rows.labels)
    weights = np.ones(len(labels)) if rows.selection.weights is None else rows.selection.weights
    shared = {"label": labels, "weight": weights.astype(float)}
    if rows.values.offset is not None:
        shared["offset"] = pick(rows.values.offset)
    tables = []
    for names in variables:
        own = {str(place): pick(rows.values.columns[name]) for place, name in enumerate(names)}
        tables.append(collapsed(pl.DataFrame(shared | own), ["weight"]))
    return tables


def _merged(earlier: list[pl.DataFrame], later: list[pl.DataFrame]) -> list[pl.DataFrame]:
    pairs = zip(earlier, later, strict=True)
    return [collapsed(pl.concat(pair, how="vertical_relaxed"), ["weight"]) for pair in pairs]


def _engine_over(label_count: int, encoding: Encoding, table: pl.DataFrame) -> Engine:
    arrays = {name: table[name].to_numpy(writable=True) for name in table.columns}
    columns = {variable.name: arrays[str(place)] for place, variable in enumerate(encoding.variables)}
    values = Values(table.height, columns, arrays.get("offset"))
    rows = Selection(None, arrays["weight"])
    design = DesignMatrix.of(encoding, values, None)
    make_folds = partial(_no_folds, encoding)
    return MemoryEngine(design, values, arrays["label"], rows, label_count, make_folds)


def _no_folds(encoding: Encoding, rows: Selection) -> NoReturn:
    """Only a fallback to ridge asks for folds, and that would give no intervals."""
    raise FitError(f"{encoding.variables[0].name} alone separates the labels, and has no crude estimate.")

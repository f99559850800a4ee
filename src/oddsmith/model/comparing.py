"""`compare`: the likelihood-ratio test of two nested models, or the paired tests of two sets of scores."""

import math
from typing import Any

import numpy as np
import polars as pl

from oddsmith.base.arrays import Floats
from oddsmith.base.errors import DataError, FitError
from oddsmith.base.words import amount, listed, spelt
from oddsmith.decision.scores import Scores
from oddsmith.decision.uncertainty.compare import compare_scores
from oddsmith.engine.engine import add_up
from oddsmith.formula.terms.variables import Factor, Number, Variable
from oddsmith.inference.goodness_of_fit import chi_square_table, fingerprinting
from oddsmith.matrix.source_block import SourceBlock
from oddsmith.model.fitted import FittedModel
from oddsmith.model.statistics import shrunk_factors
from oddsmith.model.training import Training


def _otherwise() -> str:
    way = spelt('od.compare(a.scores("test"), b.scores("test"))', "oddsmith threshold, with --compare")
    return f"Compare their scores on held-out rows: {way}."


def compare(a: FittedModel | Scores, b: FittedModel | Scores, **options: Any) -> pl.DataFrame:
    """Test whether the larger of two nested models fits better, in either order.

    For two Scores: DeLong's test of AUC and McNemar's tests, with the options `thresholds` and `level`.
    """
    if isinstance(a, Scores) and isinstance(b, Scores):
        return compare_scores(a, b, **options)
    if not (isinstance(a, FittedModel) and isinstance(b, FittedModel)):
        raise DataError(
            f"compare was given a {type(a).__name__} and a {type(b).__name__}. Give two Models or two Scores."
        )
    if options:
        raise DataError(f"{next(iter(options))} goes with two Scores, and these are Models. Leave it out.")
    return _likelihood_ratio(*sorted((a, b), key=_size))


def _likelihood_ratio(smaller: FittedModel, larger: FittedModel) -> pl.DataFrame:
    for model in (smaller, larger):
        if model.method != "mle" or model.selection:
            how = "chosen stepwise" if model.selection else f"fitted by {model.method}"
            raise FitError(
                f"{model.formula} was {how}, so its likelihood ratio has no p-value. {_otherwise()}"
            )
    _check_same_shrinkage(smaller, larger)
    low, high = (model.whole_model().row(0, named=True) for model in (smaller, larger))
    _check_same_rows(smaller, larger, low, high)
    if not (_has_terms_of(larger, smaller) or _spans(larger, smaller)):
        raise FitError(
            f"{smaller.formula} is not nested in {larger.formula}, so there is no test. {_otherwise()}"
        )
    figures = {
        f"{side}_{name}": math.nan if row[name] is None else row[name]
        for name in ("log_likelihood", "aicc", "bic")
        for side, row in (("smaller", low), ("larger", high))
    }
    statistic = max(2 * (high["log_likelihood"] - low["log_likelihood"]), 0.0)
    table = chi_square_table(statistic, _size(larger) - _size(smaller), **figures)
    return table.select(
        pl.lit(smaller.formula).alias("smaller"), pl.lit(larger.formula).alias("larger"), pl.all()
    )


def _size(model: FittedModel) -> int:
    """The parameters. A factor whose levels were shrunk counts as one, as in the whole model's test."""
    intercepts = (len(model.labels) - 1) * model.equations.encoding.intercept
    return int(model.whole_model()["df"][0] or 0) + intercepts


def _check_same_shrinkage(smaller: FittedModel, larger: FittedModel) -> None:
    """A likelihood with a factor's levels integrated out can't be set against one that estimates each."""
    for one, other in ((smaller, larger), (larger, smaller)):
        free = {variable.name for variable in other.equations.encoding.variables} - {*shrunk_factors(other)}
        if names := [name for name in shrunk_factors(one) if name in free]:
            raise FitError(
                f"The levels of {listed(names)} were shrunk in {one.formula} but not in {other.formula}, "
                f"so there is no test. {_otherwise()}"
            )


def _check_same_rows(
    smaller: FittedModel, larger: FittedModel, low: dict[str, Any], high: dict[str, Any]
) -> None:
    if (smaller.kind, smaller.labels) != (larger.kind, larger.labels):
        raise FitError(f"The models differ in their kind, their labels or their event. {_otherwise()}")
    encodings = smaller.equations.encoding, larger.equations.encoding
    same_null = len({(each.intercept, each.offset) for each in encodings}) == 1
    variables = {variable.name: variable for variable in encodings[1].variables}
    shared = [(each, variables[each.name]) for each in encodings[0].variables if each.name in variables]
    if not math.isclose(low["n"], high["n"], rel_tol=1e-12):
        found = f"{smaller.formula} has {amount(low['n'])} and {larger.formula} has {amount(high['n'])}"
    elif same_null and not math.isclose(
        low["null_log_likelihood"], high["null_log_likelihood"], rel_tol=1e-9
    ):
        found = "their labels differ"
    elif differing := [one.name for one, other in shared if _differ(one, other)]:
        found = f"their values of {differing[0]} differ"
    elif not _same_loss(smaller, larger):
        found = "their rows differ"
    else:
        return
    raise DataError(
        f"A likelihood-ratio test needs both models fitted to the same rows, but {found}. Use the same split "
        "and seed, and drop the rows that miss a value in either model before fitting both."
    )


def _differ(one: Variable, other: Variable) -> bool:
    if isinstance(one, Number) and isinstance(other, Number):
        slack = 1e-9 * (one.high - one.low) + 1e-13 * abs(one.mean)
        return (one.low, one.high) != (other.low, other.high) or abs(one.mean - other.mean) > slack
    if isinstance(one, Factor) and isinstance(other, Factor):
        return set(one.levels) != set(other.levels)
    return type(one) is type(other) and one != other


def _shares_variables(larger: FittedModel, smaller: FittedModel) -> bool:
    """Whether the smaller model can read the larger one's values."""

    def codings(model: FittedModel) -> set[Any]:
        variables = model.equations.encoding.variables
        return {(each.name, type(each), getattr(each, "levels", None)) for each in variables}

    same_offset = larger.equations.encoding.offset == smaller.equations.encoding.offset
    return same_offset and codings(smaller) <= codings(larger)


def _same_loss(smaller: FittedModel, larger: FittedModel) -> bool:
    """On the larger model's rows, in whatever order, the smaller must have the loss of its own fit."""
    if not (isinstance(larger.source, Training) and _shares_variables(larger, smaller)):
        return True
    return math.isclose(
        larger.source.fitted_by(smaller.equations).loss(), smaller.source.losses[0], rel_tol=1e-8
    )


def _has_terms_of(larger: FittedModel, smaller: FittedModel) -> bool:
    def columns(model: FittedModel) -> set[frozenset[str]]:
        encoding = model.equations.encoding
        return {frozenset(name.split(":")) for name in encoding.column_names[not encoding.intercept :]}

    return _shares_variables(larger, smaller) and columns(smaller) <= columns(larger)


def _spans(larger: FittedModel, smaller: FittedModel) -> bool:
    """Whether the larger model's columns can match an arbitrary logit of the smaller, as poly(x, 2) can x."""
    inner, outer = (model.training("Telling whether these are nested") for model in (smaller, larger))
    probe = fingerprinting(smaller.equations, inner.estimate().problem.engine.design)
    scored, rank = inner.fitted_by(probe), outer.estimate().problem.rank
    assert rank is not None
    if not np.array_equal(scored.labels, outer.scored("train").usable.labels):
        raise DataError("The models' rows differ, or are in another order. Fit both to one table.")
    whitener, rows = rank.whitener, outer.unchanged_rows()

    def residuals(slopes: Floats) -> tuple[Floats, Floats, float]:
        def sums(stretch: SourceBlock) -> tuple[Floats, Floats, float]:
            block, counts, offset = stretch.batch.matrix, stretch.batch.counts(), stretch.batch.offset
            left = (
                scored.logits[0, stretch.place]
                - block.times(slopes[None])[0]
                - (0 if offset is None else offset)
            )
            return block.transposed_times((left * counts)[None])[0], block.gram(counts), left**2 @ counts

        found: tuple[Floats, Floats, float] = rows.over_blocks(sums, add_up)
        return found

    # The rank's whitener may be a sample's, so it only scales the least-squares problem.
    products, gram, total = residuals(np.zeros(len(whitener)))
    inverse = whitener.T @ np.linalg.pinv(whitener @ gram @ whitener.T, hermitian=True) @ whitener
    return bool(residuals(inverse @ products)[2] <= 1e-12 * total)

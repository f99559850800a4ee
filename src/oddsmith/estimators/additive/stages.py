"""The stages of an additive fit: where each starts, on how many rows, and how far it goes."""

import math
from collections.abc import Mapping
from functools import partial

import numpy as np

from oddsmith.base.arrays import Flags, Floats, Integers
from oddsmith.base.errors import LimitError
from oddsmith.base.records import replace
from oddsmith.engine.engine import Engine
from oddsmith.family.family import Family
from oddsmith.formula.encoding import Encoding, Term
from oddsmith.formula.smooth.axes import KnotAxis
from oddsmith.matrix.block import Block
from oddsmith.solve.additive.coordinates import Coordinates
from oddsmith.solve.additive.posterior import Posterior
from oddsmith.solve.additive.search import Precision, Smoothed, Smoother, Start, smooth
from oddsmith.solve.problem import Problem
from oddsmith.solve.rank import find_rank
from oddsmith.solve.separation import detect
from oddsmith.solve.separation.detect import Separation
from oddsmith.solve.separation.prior import weak_prior
from oddsmith.solve.starting import draw_sample

# By the names of a term's variables: how many times clusters or sampling weights raise its noise.
DesignEffects = Mapping[tuple[str, ...], float]

MOST_PARAMETERS = 8000
# How much a term is first expected to vary.
_FIRST_SPREAD = 0.12
# The strengths' logarithms for a curve that was given more knots. If it started stiff, it could stay so.
_ROUGH_START = (0.0, -3.0)

_USUAL = Precision(gain=0.01, decrement=1e-9, drift=0.03, updates=2)
_DRAFT = Precision(gain=0.2, decrement=1e-3, drift=0.2, updates=2)
# Where a pass costs more than the algebra between passes.
_TALL = Precision(gain=0.3, decrement=1e-7, drift=0.1, updates=3, firm=0.1)
_TALL_DRAFT = Precision(gain=3.0, decrement=5e-3, drift=0.4, updates=2, firm=0.1)
_STEERED = Precision(gain=1.0, decrement=2e-4, drift=math.inf, updates=3, firm=0.05)
_STIFF = Precision(gain=math.inf, decrement=1e-4, drift=0.1, updates=0)
_FEWEST_TALL = 20_000
_FEWEST_SAMPLED = 100_000
# A draft of fewer rows takes a sample's Hessians too, if those of all rows need so many products.
_MOST_PRODUCTS = 3e8
_SAMPLE_ROWS = 15_000
_SAMPLE_ROWS_EACH = 15
# A standard error this large, over its column's usual step, may be that of an estimate which is running away.
_DOUBTFUL_ERROR = 10.0


def set_up(
    engine: Engine,
    family: Family,
    design_effects: DesignEffects,
    earlier: Coordinates | None = None,
    pair_inflation: float = 1.0,
) -> Smoother:
    """The problem of these rows, without any plain column that is aliased.

    `pair_inflation` multiplies the noise of the pairs that were searched for, to allow for the search.
    """
    encoding = engine.design.encoding
    family = family.with_width(encoding.width)
    if family.size > MOST_PARAMETERS:
        raise LimitError(
            f"The model has {family.size:,} coefficients, and with s() terms the limit is "
            f"{MOST_PARAMETERS:,}. A curve has about 30 in each equation. Give fewer columns a curve."
        )
    problem = Problem.of(engine, family)
    is_penalised = _penalised_columns(encoding)
    if (problem.kept & ~is_penalised)[1:].any():
        rank = find_rank(engine, problem.kept & ~is_penalised, draw_sample(engine))
        problem = replace(problem, kept=rank.kept | is_penalised, rank=rank)

    coordinates = Coordinates.of(encoding.terms, family, earlier)
    inflations = np.array([_inflation(own.term, design_effects, pair_inflation) for own in coordinates.terms])
    return Smoother(problem, coordinates, inflations[coordinates.owners])


def _penalised_columns(encoding: Encoding) -> Flags:
    columns = np.zeros(encoding.width, dtype=bool)
    for term in encoding.terms:
        columns[term.columns] = bool(term.axes)
    return columns


def design_effect(term: Term, design_effects: DesignEffects) -> float:
    """A pair can take the shape of either variable's own term, so a new one gets the higher of theirs."""
    names = tuple(variable.name for variable in term.variables)
    return design_effects.get(names) or max(design_effects.get((name,), 1.0) for name in names)


def _inflation(term: Term, design_effects: DesignEffects, pair_inflation: float) -> float:
    """How many times noisier a term is than the likelihood makes out."""
    is_found_pair = term.is_searched and not term.has_repeats
    return design_effect(term, design_effects) * (pair_inflation if is_found_pair else 1.0)


def fit(smoother: Smoother, earlier: Smoothed | None = None, *, is_draft: bool = False) -> Smoothed:
    """From an `earlier` fit of some of the same terms, if there is one. A draft only has to judge pairs."""
    start = _first_start(smoother) if earlier is None else _start_from(smoother, earlier)
    rows = smoother.problem.engine.rows
    if rows < _FEWEST_TALL:
        return smooth(smoother, start, _DRAFT if is_draft else _USUAL)
    if rows < _FEWEST_SAMPLED and not (is_draft and _hessian_products(smoother) > _MOST_PRODUCTS):
        return smooth(smoother, start, _TALL_DRAFT if is_draft else _TALL)
    if start.hessian is None:
        steered = _steered(smoother, start)
        if is_draft:
            return steered
        start = Start(steered.parameters, steered.log_strengths)
    # The last fit takes the Hessian of all rows, usually just once.
    return smooth(smoother, replace(start, hessian=None), _TALL)


def _hessian_products(smoother: Smoother) -> int:
    """A row fills about two columns of a curve, and four of a pair."""
    filled = sum(2 * len(own.term.axes) for own in smoother.coordinates.terms)
    return smoother.problem.engine.rows * filled * filled


def _steered(smoother: Smoother, start: Start) -> Smoothed:
    """Fit a sample, and go on from there with its Hessian and the gradients of all rows."""
    sampled = smooth(_on_sample(smoother), start, _TALL_DRAFT)
    start = Start(
        sampled.parameters, sampled.log_strengths, sampled.quadratic.loss_hessian, sampled.parameters
    )
    return smooth(smoother, start, _STEERED)


def fit_stiffly(smoother: Smoother) -> Smoothed:
    """At the first strengths."""
    return smooth(smoother, _first_start(smoother), _STIFF)


def _first_start(smoother: Smoother) -> Start:
    problem = smoother.problem
    log_strength = -2 * math.log(_FIRST_SPREAD / problem.log_odds_per_unit)
    log_strengths = np.full(len(smoother.inflations), log_strength)
    for place, own in enumerate(smoother.coordinates.terms):
        if any(isinstance(axis, KnotAxis) and axis.curve.is_fine for axis in own.term.axes):
            log_strengths[smoother.coordinates.owners == place] = _ROUGH_START
    return Start(problem.first_point, log_strengths)


def _start_from(smoother: Smoother, earlier: Smoothed) -> Start:
    """Terms go on from where they were, and new ones start at zero. Without any, the Hessian serves again."""
    before = earlier.smoother.coordinates
    log_strengths = _first_start(smoother).log_strengths
    axes = [own.term.axes for own in before.terms]
    for place, own in enumerate(smoother.coordinates.terms):
        if own.term.axes in axes:
            known = earlier.log_strengths[before.owners == axes.index(own.term.axes)]
            log_strengths[smoother.coordinates.owners == place] = known
        elif own.term.is_searched:
            log_strengths[smoother.coordinates.owners == place] = np.nan

    places = _earlier_places(smoother.problem, earlier.smoother.problem)
    parameters = np.where(places < 0, 0.0, earlier.parameters[places])
    if (places < 0).any():
        _carry_refined_curves(smoother, earlier, parameters)
        return Start(parameters, log_strengths)
    hessian = earlier.quadratic.loss_hessian[np.ix_(places, places)]
    hessian_parameters = before.to_parameters(earlier.quadratic.hessian_point)[places]
    return Start(parameters, log_strengths, hessian, hessian_parameters)


def _carry_refined_curves(smoother: Smoother, earlier: Smoothed, parameters: Floats) -> None:
    """Give a curve that has more knots than before the heights that it had there."""
    before = {own.term.name: own for own in earlier.smoother.coordinates.terms}
    for own in smoother.coordinates.terms:
        old = before.get(own.term.name)
        if old is None or old.term.width == own.term.width:
            continue
        (axis,), (old_axis,) = own.term.axes, old.term.axes
        assert isinstance(axis, KnotAxis)
        assert isinstance(old_axis, KnotAxis)
        values = np.append(axis.curve.knots, np.nan)[: axis.width]
        codes, fractions = old_axis.locate(values)
        assert fractions is not None
        heights = earlier.parameters[old.places].reshape(-1, old_axis.width)
        parameters[own.places] = (
            heights[:, codes] * (1 - fractions) + heights[:, codes + 1] * fractions
        ).ravel()


def _earlier_places(problem: Problem, earlier: Problem) -> Integers:
    """Each parameter's place among those of the earlier problem, or -1."""
    columns = {(term.name, term.width): term.columns for term in earlier.engine.design.encoding.terms}
    layout = problem.family.layout
    places = np.full(problem.family.size, -1)
    places[layout[:, 0]] = earlier.family.layout[:, 0]
    for term in problem.engine.design.encoding.terms:
        if (term.name, term.width) in columns:
            places[layout[:, term.columns]] = earlier.family.layout[:, columns[term.name, term.width]]
    return places


def _on_sample(smoother: Smoother) -> Smoother:
    """A sample's weights stand for all rows. Scaled back, they leave its curves as smooth as it warrants."""
    problem = smoother.problem
    rows = max(_SAMPLE_ROWS, _SAMPLE_ROWS_EACH * problem.engine.design.encoding.width)
    sample = problem.engine.sample(min(rows, problem.engine.rows // 3))
    residuals = 1 - sample.totals / sample.totals.sum()
    information, variance = sample.reduce(partial(_score_squares, residuals))
    return replace(smoother, problem=replace(problem, engine=sample), scale=information / variance)


def _score_squares(residuals: Floats, block: Block) -> tuple[float, float]:
    squares = residuals[block.labels] ** 2 * block.counts()
    return float(squares.sum()), float(squares @ block.counts())


def hold_finite(found: Smoothed) -> tuple[Smoothed, Separation | None]:
    """The same fit, unless plain terms separate the labels. Those then get a weak prior."""
    smoother = found.smoother
    problem = smoother.problem
    encoding = problem.engine.design.encoding
    is_plain = problem.kept & ~_penalised_columns(encoding)
    is_plain[0] = False
    if not is_plain.any():
        return found, None
    # The search's own inverse may be that of an earlier Hessian.
    variances = Posterior.of(found.quadratic.hessian, found.posterior.penalty, problem.free).variances
    errors = np.sqrt(variances[problem.family.layout].max(axis=0))
    # An error of zero is that of a column whose information has vanished.
    is_doubtful = (errors * problem.engine.design.scales > _DOUBTFUL_ERROR) | (errors == 0)
    is_doubtful &= is_plain
    if not is_doubtful.any():
        return found, None

    suspects = np.zeros_like(is_plain)
    for effect in encoding.effects:
        suspects[effect.columns] = is_plain[effect.columns] & is_doubtful[effect.columns].any()
    allowed = problem.per_parameter(suspects | (np.arange(len(suspects)) == 0))
    if not (detect.by_levels(problem) or detect.by_linear_program(problem, allowed)):
        return found, None
    wanted = problem.per_parameter(suspects)
    held = replace(smoother, prior=weak_prior(problem, suspects) * np.outer(wanted, wanted))
    return fit(held), Separation(terms=tuple(encoding.effects_of(np.flatnonzero(suspects))))

"""From a binned model to a card: the model that whole points define.

Each term gets an equal share of the intercept, so that a row's points are one figure from each term, added up
(Siddiqi, 2006).
"""

from numbers import Real

import numpy as np
from msgspec import Struct

from oddsmith.base.arrays import Floats
from oddsmith.base.errors import DataError, FitError
from oddsmith.base.records import cached_property, replace
from oddsmith.base.words import listed, spelt
from oddsmith.decision.recalibration import Recalibration
from oddsmith.engine.engine import Engine
from oddsmith.estimators.bins.learning import learn_bins
from oddsmith.estimators.fit import Fit, threads_for
from oddsmith.formula.bins.binning import LARGEST_SCORE, Binning
from oddsmith.formula.bins.points import PointScale
from oddsmith.formula.bins.variables import BinnedFactor, BinnedVariable
from oddsmith.formula.encoding import Encoding, Term
from oddsmith.inference.equations import Equations
from oddsmith.model.fitted import FittedModel
from oddsmith.model.scored import Scored
from oddsmith.model.scoring import score_out_of_fold
from oddsmith.model.training import Training
from oddsmith.solve.objective import Objective
from oddsmith.solve.problem import Problem

_PURPOSE = "A card of points"
_LARGEST_SETTING = 1e6


def to_points(model: FittedModel, base: float, odds: float, double: float) -> FittedModel:
    """The card of a model whose terms are all bins or factors. That of a card is made from its fit."""
    scale = _scale(base, odds, double)
    if model.choice is not None:
        raise FitError(
            "Rounding to points moves the scores, so the model's threshold would no longer follow its rule. "
            "Call to_points first, and then decide."
        )
    if isinstance(model.results, CardTraining):
        model = model.results.unrounded
    _check_model(model)
    training = model.training(_PURPOSE, other_rows_serve=False)
    with threads_for(training.rows.engine):
        rounding = Rounding(scale, _plain_factors(training.candidates()), model.recalibration)
        equations = rounding.card(model.equations)
        fit = _fit_of(equations, training)
        results = CardTraining(model, rounding, fit, equations)
    return replace(model, equations=equations, results=results, recalibration=None)


def _scale(base: float, odds: float, double: float) -> PointScale:
    def setting(value: float, name: str, least: float, example: int) -> float:
        is_number = isinstance(value, Real) and not isinstance(value, bool)
        if not (is_number and least <= value <= _LARGEST_SETTING):
            raise DataError(
                f"{name} is {value!r:.40}. Give a number from {least:,.7g} to {_LARGEST_SETTING:,.0f}, "
                f"such as {example}."
            )
        return float(value)

    return PointScale(
        setting(base, "base", -_LARGEST_SETTING, 600),
        setting(odds, "odds", 1e-6, 50),
        setting(double, "double", 1, 20),
    )


def _check_model(model: FittedModel) -> None:
    encoding = model.equations.encoding
    if model.event is None:
        raise FitError(
            f"{_PURPOSE} is for two labels, and this model has {len(model.labels)}. Merge them into two."
        )
    if not model.link.is_logit:
        raise FitError(
            f"{_PURPOSE} adds up log-odds, and this model's link is {model.link.name}. Use the logit."
        )
    if model.is_mixed or model.is_conditional or encoding.offset is not None:
        raise FitError(
            f"{_PURPOSE} has no place for groups' effects or an offset. Fit the model without them."
        )
    if others := [term.name for term in encoding.terms if not (term.binned or term.factor)]:
        raise FitError(
            f"{_PURPOSE} gives points to bins and to levels, and there are none in {listed(others)}. "
            "Put each column in bins(), or write bins(.) for all."
        )
    if not model.equations.coefficients[0, 1:].any():
        raise FitError(
            "No term of this model tells the labels apart, so it has no points to give. Add others."
        )
    if checks := model.equations.estimability.checks:
        raise FitError(
            f"{_PURPOSE} gives each bin its own, and the training rows can't tell those of "
            f"{listed(checks[0].names)} apart. Leave one of them out."
        )
    if model.recalibration is not None and model.recalibration.method != "logistic":
        way = spelt('recalibrate("logistic")', "--recalibrate logistic")
        raise FitError(
            f"{_PURPOSE} is a straight line in the log-odds, and this recalibration isn't. Use {way}."
        )


def _plain_factors(engine: Engine) -> dict[str, BinnedVariable]:
    """The factors outside `bins()`, with a bin for each level."""
    terms = engine.design.encoding.terms
    factors = [BinnedFactor.of(term.factor, Binning(given=True)) for term in terms if term.factor]
    return {factor.name: factor for factor in learn_bins(engine, factors)} if factors else {}


class Rounding(Struct, frozen=True):
    """How a fit's equations become a card's. A logistic `recalibration` goes into the points."""

    scale: PointScale
    plain_factors: dict[str, BinnedVariable]
    recalibration: Recalibration | None

    def card(self, equations: Equations) -> Equations:
        """Each term has one column, of points, and all have the scale's slope."""
        scale = self.scale
        line = self.recalibration
        shift, stretch = (0.0, 1.0) if line is None else (line.intercept, line.slope)
        coefficients = stretch * equations.coefficients[0]
        constant = shift + coefficients[0] - coefficients @ equations.centres

        effects: list[tuple[BinnedVariable, Floats]] = []
        for term in equations.encoding.terms:
            variable, by_bin, neutral = self._effects(term, coefficients[term.columns])
            constant += neutral
            # A term that can leave a row unscored stays, so that the card scores the rows that the fit did.
            if np.ptp(by_bin) or not variable.filled:
                effects.append((variable, by_bin - neutral))
        if not effects:  # A fold may find nothing, and its intercept still needs a term to hold it.
            effects.append((variable, by_bin - neutral))

        share = (scale.even - constant / scale.step) / len(effects)
        variables = [_with_points(variable, np.rint(share - own / scale.step)) for variable, own in effects]
        encoding = Encoding(tuple(variables), tuple((each.name,) for each in variables), points=scale)
        return Equations(
            encoding=encoding,
            family=equations.family.with_width(encoding.width),
            labels=equations.labels,
            parameters=scale.coefficients(len(variables)),
            centres=np.zeros(encoding.width),
            kept=np.ones(encoding.width, dtype=bool),
        )

    def _effects(self, term: Term, slopes: Floats) -> tuple[BinnedVariable, Floats, float]:
        """The term's variable, each bin's part of the log-odds, and the part that stands for no evidence."""
        if term.factor is None:
            assert term.binned is not None
            variable = term.binned
            by_bin = variable.bin_columns() @ slopes
        else:
            variable = self.plain_factors[term.factor.name]
            by_level = term.factor.coding(term.every_level[0]) @ slopes
            by_bin = np.array([*by_level[: len(term.factor.known)], by_level[-1], by_level[-1]])
        if not variable.binning.given:
            return variable, by_bin, 0.0
        return variable, by_bin, float(np.average(by_bin, weights=variable.binning.counts))


def _with_points(variable: BinnedVariable, points: Floats) -> BinnedVariable:
    if not np.abs(points).max() <= LARGEST_SCORE:
        raise FitError(f"{variable.name} would get over {LARGEST_SCORE:,.0f} points. Give a lower double.")
    return replace(variable, binning=replace(variable.binning, scores=tuple((points + 0.0).tolist())))


def _fit_of(card: Equations, training: Training) -> Fit:
    """The card on the training rows, for the measures that are worked out from a fit."""
    unrounded = training.estimate()
    engine = training.unchanged_rows().engine.restricted(card.encoding)
    problem = Problem(engine, card.family, card.kept)
    parameters = card.recentred(engine.design.centres).parameters
    loss = problem.loss(parameters)
    objective = Objective(problem)
    return Fit(
        unrounded.estimator,
        objective,
        parameters,
        loss,
        loss,
        penalty=unrounded.penalty,
        trials=unrounded.trials,
    )


class CardTraining(Training):
    """Each fold and each resample repeats the `unrounded` fit, with its bins, and rounds it afresh."""

    def __init__(self, unrounded: FittedModel, rounding: Rounding, fit: Fit, equations: Equations) -> None:
        self.unrounded = unrounded
        self._before = unrounded.training(_PURPOSE)
        self._rounding = rounding
        rows = replace(self._before.rows, encoding=equations.encoding, engine=fit.problem.engine)
        super().__init__(rows, fit, equations)

    @cached_property
    def _out_of_fold(self) -> Scored:
        rows = replace(self._before.unchanged_rows(), engine=self.candidates())
        return replace(score_out_of_fold(rows, self.repeat_fit), equations=self._equations)

    def candidates(self) -> Engine:
        """The rows with the terms that the card left out too."""
        return self._before.candidates()

    def repeat_fit(self, engine: Engine) -> Equations:
        """The fit, and then the rounding."""
        return self._rounding.card(self._before.repeat_fit(engine))

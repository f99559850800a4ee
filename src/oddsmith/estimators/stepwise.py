"""Stepwise selection of whole terms. The candidates for a step are refitted together, in shared passes."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import polars as pl
from msgspec import Struct
from msgspec.structs import asdict

from oddsmith.base.arrays import Flags
from oddsmith.base.errors import DataError, FitError, LimitError
from oddsmith.base.progress import announce
from oddsmith.base.records import replace
from oddsmith.base.words import option
from oddsmith.engine.engine import Engine
from oddsmith.estimators.abilities import Abilities, Ability
from oddsmith.estimators.criteria import Move, information_criteria
from oddsmith.estimators.fit import Estimator, Fit
from oddsmith.estimators.maximum_likelihood import MaximumLikelihood
from oddsmith.estimators.refits import fit_without
from oddsmith.family.family import Family
from oddsmith.formula.encoding import Encoding
from oddsmith.solve.objective import Objective

MOST_STEPWISE_TERMS = 200
_TIED = 1e-6

_CRITERIA: dict[str, Callable[[Move], float | None]] = {
    "aicc": lambda move: move.aicc,
    "bic": lambda move: move.bic,
}
# Where a search in each direction may start. The first is the default.
_STARTS = {"both": ("full", "empty"), "forward": ("empty",), "backward": ("full",)}

# A model, as the places of its terms among the full model's effects.
Chosen = frozenset[int]


class ChosenTerms(Struct, frozen=True):
    """Where a search ended, and the steps that led there."""

    places: Chosen
    steps: tuple[Move, ...]


@dataclass(frozen=True)
class Stepwise(Estimator):
    """Adds or drops one term at a time while that lowers the `criterion`, and fits the terms that are left.

    Attributes:
        criterion: "aicc" or "bic".
        direction: "both", "forward" or "backward".
        start: "full" or "empty". Only a forward search starts empty, unless one is asked to.
        base: the estimator of the full model, and of the chosen one.
    """

    criterion: str = "aicc"
    direction: str = "both"
    start: str | None = None
    base: Estimator = MaximumLikelihood()

    def __post_init__(self) -> None:
        _check_choice("criterion", self.criterion, tuple(_CRITERIA))
        _check_choice("direction", self.direction, tuple(_STARTS))
        if self.start:
            _check_choice("start", self.start, _STARTS[self.direction])

    @property
    def name(self) -> str:
        """That of the estimator which fits the terms."""
        return self.base.name

    @property
    def abilities(self) -> Abilities:
        """The same rows choose the terms and fit them, so no test is valid."""
        return self.base.abilities.after_stepwise()

    def estimate(self, engine: Engine, family: Family) -> Fit:
        """Fit the full model, search among its terms, and fit the chosen ones."""
        full = self.base.estimate(engine, family)
        full.abilities.require(Ability.STEPWISE, "Stepwise selection")
        return self.fit_chosen(engine, family, self.search(full))

    def search(self, full: Fit) -> ChosenTerms:
        """Take the best single step until none lowers the criterion.

        Near ties can't lead the search round in a circle, because it never returns to a model.
        """
        encoding = full.problem.engine.design.encoding
        _check_scope(encoding)
        models = _SmallerModels(full)
        every = range(len(encoding.effects))
        starts_full = (self.start or _STARTS[self.direction][0]) == "full"
        chosen = frozenset(every if starts_full else ())
        steps = models.fit([chosen])
        visited = {chosen}
        while True:
            announce(f"Choosing terms: step {len(steps)}")
            places = [
                place
                for place in every
                if chosen ^ {place} not in visited and self._may_change(encoding, chosen, place)
            ]
            # Ties, as between aliased terms, go to dropping the last or adding the first.
            places.sort(key=lambda place: -place - 1 if place in chosen else place)
            best = steps[-1]
            taken = None
            for place, move in zip(places, models.fit([chosen ^ {place} for place in places]), strict=True):
                if self._is_better(move, best):
                    best = move
                    taken = place
            if taken is None:
                return ChosenTerms(chosen, tuple(steps))
            term = encoding.effects[taken].name
            steps.append(replace(best, action="drop" if taken in chosen else "add", term=term))
            chosen ^= {taken}
            visited.add(chosen)

    def fit_chosen(self, engine: Engine, family: Family, chosen: ChosenTerms) -> Fit:
        """Fit the chosen terms to the full model's rows."""
        encoding = engine.design.encoding
        if encoding.matrix is None:
            narrowed = _with_terms(encoding, chosen.places)
        else:
            # New rows will have all of a matrix's columns, so those left out stay, and pass for constants.
            members = _columns_of(encoding, chosen.places)[1:]
            narrowed = replace(encoding, variables=(encoding.matrix.with_members(members),))
        fit = self.base.fit(engine.restricted(narrowed), family.with_width(narrowed.width))
        if encoding.matrix is not None and fit.abilities.is_penalised:
            raise FitError(f"The chosen columns separate the labels. Fit with {option('penalty', 'lasso')}.")
        return replace(fit, steps=chosen.steps)

    def _is_better(self, move: Move, other: Move) -> bool:
        """Where the criteria are equal or undefined, the smaller model is the better."""
        criterion = _CRITERIA[self.criterion]
        new = criterion(move) or math.inf
        old = criterion(other) or math.inf
        if abs(new - old) > _TIED:
            return new < old
        return (move.parameters, move.terms) < (other.parameters, other.terms)

    def _may_change(self, encoding: Encoding, chosen: Chosen, place: int) -> bool:
        """Whether this term may be added or dropped. An interaction needs all the terms within it."""
        is_drop = place in chosen
        if self.direction == ("forward" if is_drop else "backward"):
            return False
        effects = encoding.effects
        own = effects[place].variables
        if is_drop and any(own < effects[other].variables for other in chosen):
            return False
        if any(effect.variables < own and other not in chosen for other, effect in enumerate(effects)):
            return False
        has_interactions = any(len(effect.variables) != 1 for effect in effects)
        return not has_interactions or _is_coded_alike(encoding, chosen ^ {place})


class _SmallerModels:
    """The likelihoods of models with some of the terms. Under separation, the limits that they approach."""

    def __init__(self, full: Fit) -> None:
        # The criteria need plain likelihoods, so Firth's estimate is only a start, and may hide separation.
        self._may_be_separated = not full.abilities.maximises_likelihood
        if self._may_be_separated:
            full = replace(
                full, estimator=MaximumLikelihood(), objective=Objective(full.problem), value=full.loss
            )
        self._full = full
        self._known: dict[Chosen, Move] = {}

    def fit(self, models: list[Chosen]) -> list[Move]:
        """Each model's likelihood and criteria, as if a search started there."""
        engine = self._full.problem.engine
        new = [model for model in models if model not in self._known]
        omissions = [~_columns_of(engine.design.encoding, model) for model in new]
        for model, reduced in zip(
            new, fit_without(self._full, omissions, self._may_be_separated), strict=True
        ):
            if math.isnan(reduced.value):
                raise FitError(
                    "Stepwise selection stopped at a smaller model whose fit didn't converge. "
                    "Look for extreme values or near copies among the columns, and leave those out."
                )
            aicc, bic = information_criteria(reduced.value, reduced.size, float(engine.totals.sum()))
            self._known[model] = Move(
                action="start",
                term=None,
                terms=len(model),
                parameters=reduced.size,
                log_likelihood=-reduced.value,
                aicc=None if math.isnan(aicc) else aicc,
                bic=bic,
            )
        return [self._known[model] for model in models]


def steps_table(steps: tuple[Move, ...]) -> pl.DataFrame:
    """A row for each step of a search, numbered from its start."""
    types = {"term": pl.String, "aicc": pl.Float64}
    table = pl.DataFrame([asdict(move) for move in steps], schema_overrides=types)
    return table.select(pl.int_range(pl.len()).alias("step"), pl.all())


def _check_choice(name: str, given: object, choices: tuple[str, ...]) -> None:
    if given not in choices:
        raise DataError(
            f"{name} is {given!r:.60}. Use {' or '.join(option(name, each) for each in choices)}."
        )


def _check_scope(encoding: Encoding) -> None:
    if not encoding.intercept:
        raise FitError("Stepwise selection needs an intercept. Take the - 1 or + 0 out of the formula.")
    if len(encoding.effects) > MOST_STEPWISE_TERMS:
        raise LimitError(
            f"The model has {len(encoding.effects):,} terms, and the limit for stepwise selection is "
            f"{MOST_STEPWISE_TERMS}. Use {option('penalty', 'lasso')}, or screen the columns first."
        )


def _columns_of(encoding: Encoding, chosen: Chosen) -> Flags:
    columns: Flags = np.arange(encoding.width) == 0
    for place in chosen:
        columns[encoding.effects[place].columns] = True
    return columns


def _with_terms(encoding: Encoding, chosen: Chosen) -> Encoding:
    terms = tuple(encoding.term_names[place] for place in sorted(chosen))
    used = {name for term in terms for name in term}
    variables = tuple(each for each in encoding.variables if each.name in used)
    return replace(encoding, variables=variables, term_names=terms)


def _is_coded_alike(encoding: Encoding, chosen: Chosen) -> bool:
    """In a:b + a:c the first stands in for a. Without it the second would need more columns."""
    codings = [term.every_level for term in _with_terms(encoding, chosen).terms]
    return codings == [encoding.terms[place].every_level for place in sorted(chosen)]

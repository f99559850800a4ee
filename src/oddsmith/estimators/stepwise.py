"""Stepwise search over whole terms. The candidates for a step are refitted together, in shared passes."""

import math
from dataclasses import asdict, dataclass, replace
from typing import Literal

import numpy as np
import polars as pl

from oddsmith.base.arrays import Flags
from oddsmith.base.errors import DataError, FitError, LimitError
from oddsmith.base.progress import announce
from oddsmith.base.words import option
from oddsmith.estimators.estimate import Fit
from oddsmith.estimators.refits import fit_without
from oddsmith.formula.encoding import Encoding
from oddsmith.inference.term_tests import information_criteria
from oddsmith.solve.objective import Objective

MOST_STEPWISE_TERMS = 200
_TIED = 1e-6

# A model, as the places of its terms among the full model's effects.
Chosen = frozenset[int]


@dataclass(frozen=True)
class Move:
    """A step of the search, and the model that it led to."""

    action: Literal["start", "add", "drop"]
    term: str | None
    terms: int
    parameters: int
    log_likelihood: float
    aicc: float | None
    bic: float


@dataclass(frozen=True)
class Search:
    """`start` is "full" or "empty". Only a forward search starts empty, unless one is asked to."""

    criterion: str = "aicc"
    direction: str = "both"
    start: str | None = None

    def __post_init__(self) -> None:
        starts = {"forward": ("empty",), "backward": ("full",)}.get(self.direction, ("full", "empty"))
        object.__setattr__(self, "start", self.start or starts[0])
        allowed = {
            "criterion": ("aicc", "bic"),
            "direction": ("both", "forward", "backward"),
            "start": starts,
        }
        for name, values in allowed.items():
            if (given := getattr(self, name)) not in values:
                raise DataError(
                    f"{name} is {given!r:.60}. Use {' or '.join(option(name, each) for each in values)}."
                )

    def run(self, estimate: Fit) -> tuple[Chosen, tuple[Move, ...]]:
        """Take the best single move until none lowers the criterion. Near ties can't lead it round in a
        circle, because it never returns to a model."""
        encoding = estimate.problem.engine.design.encoding
        _check_scope(encoding)
        fits = _Fits(estimate)
        chosen = frozenset(range(len(encoding.effects) if self.start == "full" else 0))
        path, visited = fits.of([chosen]), {chosen}
        while True:
            announce(f"Choosing terms: step {len(path)}")
            places = [place for place in range(len(encoding.effects)) if chosen ^ {place} not in visited]
            places = [place for place in places if self._allows(encoding, chosen, place)]
            # Ties, as between aliased terms, go to dropping the last or adding the first.
            places.sort(key=lambda place: -place - 1 if place in chosen else place)
            best, taken = path[-1], None
            for place, move in zip(places, fits.of([chosen ^ {place} for place in places]), strict=True):
                if self._is_better(move, best):
                    best, taken = move, place
            if taken is None:
                return chosen, tuple(path)
            name = encoding.effects[taken].name
            path.append(replace(best, action="drop" if taken in chosen else "add", term=name))
            chosen ^= {taken}
            visited.add(chosen)

    def _is_better(self, move: Move, other: Move) -> bool:
        """Where the criteria are equal or undefined, the smaller model is the better."""
        new, old = (getattr(each, self.criterion) or math.inf for each in (move, other))
        if abs(new - old) > _TIED:
            return bool(new < old)
        return (move.parameters, move.terms) < (other.parameters, other.terms)

    def _allows(self, encoding: Encoding, chosen: Chosen, place: int) -> bool:
        if self.direction == ("forward" if place in chosen else "backward"):
            return False
        effects, own = encoding.effects, encoding.effects[place].variables
        if place in chosen and any(own < effects[other].variables for other in chosen):
            return False
        if any(effect.variables < own and other not in chosen for other, effect in enumerate(effects)):
            return False
        return all(len(effect.variables) == 1 for effect in effects) or _coded_alike(
            encoding, chosen ^ {place}
        )


class _Fits:
    """The smaller models' likelihoods. Under separation these are the limits that they approach."""

    def __init__(self, estimate: Fit) -> None:
        self.separated = estimate.method == "firth"
        self.full = estimate
        if self.separated:
            plain = Objective(estimate.problem)
            self.full = replace(estimate, method="mle", objective=plain, value=estimate.loss)
        self.known: dict[Chosen, Move] = {}

    def of(self, models: list[Chosen]) -> list[Move]:
        engine = self.full.problem.engine
        new = [model for model in models if model not in self.known]
        omissions = [~columns_of(engine.design.encoding, model) for model in new]
        for model, fit in zip(new, fit_without(self.full, omissions, self.separated), strict=True):
            if math.isnan(fit.value):
                raise FitError(
                    "Stepwise selection stopped at a smaller model whose fit didn't converge. "
                    "Look for extreme values or near copies among the columns, and leave those out."
                )
            aicc, bic = information_criteria(fit.value, fit.size, float(engine.totals.sum()))
            criteria = None if math.isnan(aicc) else aicc, bic
            self.known[model] = Move("start", None, len(model), fit.size, -fit.value, *criteria)
        return [self.known[model] for model in models]


def _check_scope(encoding: Encoding) -> None:
    if not encoding.intercept:
        raise FitError("Stepwise selection needs an intercept. Take the - 1 or + 0 out of the formula.")
    if len(encoding.effects) > MOST_STEPWISE_TERMS:
        raise LimitError(
            f"The model has {len(encoding.effects):,} terms, and the limit for stepwise selection is "
            f"{MOST_STEPWISE_TERMS}. Use {option('penalty', 'lasso')}, or screen the columns first."
        )


def columns_of(encoding: Encoding, chosen: Chosen) -> Flags:
    columns: Flags = np.arange(encoding.width) == 0
    for place in chosen:
        columns[encoding.effects[place].columns] = True
    return columns


def with_terms(encoding: Encoding, chosen: Chosen) -> Encoding:
    terms = tuple(encoding.term_names[place] for place in sorted(chosen))
    used = {name for term in terms for name in term}
    return replace(
        encoding, variables=tuple(each for each in encoding.variables if each.name in used), term_names=terms
    )


def _coded_alike(encoding: Encoding, chosen: Chosen) -> bool:
    """In a:b + a:c the first stands in for a. Without it the second would need more columns."""
    codings = [term.every_level for term in with_terms(encoding, chosen).terms]
    return codings == [encoding.terms[place].every_level for place in sorted(chosen)]


def steps_table(path: tuple[Move, ...]) -> pl.DataFrame:
    types = {"term": pl.String, "aicc": pl.Float64}
    table = pl.DataFrame([asdict(move) for move in path], schema_overrides=types)
    return table.select(pl.int_range(pl.len()).alias("step"), pl.all())

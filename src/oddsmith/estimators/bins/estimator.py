"""Fits a model whose bins are searched for. The search is part of the fit, so every fold repeats it."""

from dataclasses import dataclass

import numpy as np

from oddsmith.base.errors import DataError, FitError
from oddsmith.base.progress import announce
from oddsmith.base.records import replace
from oddsmith.engine.engine import Engine
from oddsmith.estimators.abilities import Abilities
from oddsmith.estimators.bins.learning import learn_bins
from oddsmith.estimators.fit import Estimator, Fit
from oddsmith.family.family import Family
from oddsmith.formula.bins.variables import BinnedVariable
from oddsmith.formula.encoding import Encoding


@dataclass(frozen=True)
class Binned(Estimator):
    """Finds the bins, and lets `base` fit one slope to each term's weights of evidence."""

    base: Estimator

    @property
    def name(self) -> str:
        """The base's."""
        return self.base.name

    @property
    def title(self) -> str:
        """The base's."""
        return self.base.title

    @property
    def abilities(self) -> Abilities:
        """The base's. A fit takes away what its bins rule out."""
        return self.base.abilities

    def with_base(self, base: Estimator) -> Estimator:
        """The same search, before another estimator."""
        return Binned(self.base.with_base(base))

    def estimate(self, engine: Engine, family: Family) -> Fit:
        """A term that repeats others, or would reward its riskier bins, is left out, and the rest refit."""
        encoding = engine.design.encoding
        _check_searchable(encoding, family)
        announce("Finding bins")
        changed = learn_bins(engine, encoding.searched_bins)
        while True:
            encoding = encoding.with_variables(changed)
            fit = self.base.estimate(engine.restricted(encoding), family)
            changed = [_left_out(variable) for variable in _unwanted(fit)]
            if not changed:
                return replace(fit, estimator=Binned(fit.estimator))


def with_given_bins_counted(engine: Engine) -> Engine:
    """The same rows, with the training counts of the bins whose edges the formula gives."""
    encoding = engine.design.encoding
    counted = learn_bins(engine, encoding.given_bins)
    for variable in counted:
        for label, count in zip(variable.bin_labels()[:-1], variable.binning.counts, strict=False):
            if not count:
                raise DataError(f"No training row has {variable.name} {label}. Remove an edge of that bin.")
    return engine.restricted(encoding.with_variables(counted))


def _check_searchable(encoding: Encoding, family: Family) -> None:
    name = encoding.searched_bins[0].formula_text
    remedy = "Give the edges, as in bins(age, edges=[25, 40]), and write factors alone."
    if family.event is None:
        raise FitError(
            f"{name} looks for bins that tell two labels apart, and here are {family.labels}. {remedy}"
        )
    if encoding.random_terms or encoding.strata:
        raise FitError(f"{name} looks for bins in rows that stand alone, and these are in groups. {remedy}")


def _unwanted(fit: Fit) -> list[BinnedVariable]:
    """Evidence is higher in safer bins, so its slope must be negative."""
    problem = fit.problem
    (layout,) = problem.family.layout
    by_column = {
        term.columns.start: term.binned
        for term in problem.engine.design.encoding.terms
        if term.binned is not None and any(term.binned.binning.scores)
    }
    aliased = [column for column in by_column if not problem.kept[column]]
    by_parameter = {int(layout[column]): each for column, each in by_column.items() if column not in aliased}
    return [by_column[column] for column in aliased] + [
        by_parameter[each] for each in _rising(fit, list(by_parameter))
    ]


def _rising(fit: Fit, places: list[int]) -> list[int]:
    """Those of these parameters to hold at zero, so that none of the rest is positive.

    They go one at a time, the clearest first. The covariance says where the others move without a refit.
    """
    estimates = fit.parameters[places]
    if fit.information is None:
        return [place for place, estimate in zip(places, estimates, strict=True) if estimate > 0]
    root = fit.information.whitener[:, places]
    covariance = root.T @ root
    held: list[int] = []
    while len(rising := np.flatnonzero(estimates > 0)):
        worst = int(rising[np.argmax(estimates[rising] ** 2 / covariance.diagonal()[rising])])
        moves = covariance[worst] / covariance[worst, worst]
        estimates = estimates - moves * estimates[worst]
        covariance = covariance - np.outer(moves, covariance[worst])
        held.append(worst)
        estimates[held] = 0.0
    return [places[each] for each in held]


def _left_out(variable: BinnedVariable) -> BinnedVariable:
    return replace(variable, binning=replace(variable.binning, scores=(0.0,) * variable.size))

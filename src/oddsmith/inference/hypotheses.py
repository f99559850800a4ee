"""The hypotheses that Wald's method tests: that a term has no effect, or that none has."""

import numpy as np
from msgspec import Struct

from oddsmith.base.arrays import Flags, Floats, Integers
from oddsmith.estimators.fit import Fit


class Hypothesis(Struct, frozen=True):
    """That some parameters are zero, once those of the terms that contain theirs are allowed for.

    Attributes:
        parameters: the places of those that are tested, in order.
        relatives: the places of those that are allowed for.
        allowances: (parameters, relatives): the multiples of the relatives that are taken off each.
        size: the number of parameters in the model.
    """

    parameters: tuple[int, ...]
    relatives: Integers
    allowances: Floats
    size: int

    @classmethod
    def of(cls, parameters: Integers, size: int) -> "Hypothesis":
        """That these parameters are zero, whatever the others are."""
        return cls(tuple(parameters.tolist()), np.empty(0, np.intp), np.empty((len(parameters), 0)), size)

    @property
    def places(self) -> Integers:
        """Every parameter that it involves."""
        return np.concatenate([np.array(self.parameters, dtype=np.intp), self.relatives])

    def applied_to(self, values: Floats) -> Floats:
        """The contrasts of these values, which have the parameters along their first axis."""
        return np.asarray(values[list(self.parameters)] - self.allowances @ values[self.relatives])

    @property
    def contrasts(self) -> Floats:
        """Written out, with a weight for every parameter."""
        result = np.zeros((len(self.parameters), self.size))
        result[np.arange(len(result)), list(self.parameters)] = 1
        result[:, self.relatives] = -self.allowances
        return result


def term_hypotheses(fit: Fit, covariance: Floats) -> list[Hypothesis]:
    """Type II, for each of the formula's effects.

    A term that lies in an interaction is tested by the part of its estimates that is uncorrelated with the
    interaction's, under this `covariance`. That doesn't depend on reference levels or on where zero lies.
    """
    effects = fit.problem.engine.design.encoding.effects
    interactions = [effect for effect in effects if len(effect.variables) > 1]
    hypotheses = []
    for effect in effects:
        own = _slopes_in(fit, [effect.columns])
        containing = [other.columns for other in interactions if effect.variables < other.variables]
        if not containing:
            hypotheses.append(Hypothesis.of(own, len(covariance)))
            continue
        relatives = _slopes_in(fit, containing)
        scales = np.sqrt(covariance.diagonal()[relatives]).clip(min=1e-300)
        correlations = covariance[np.ix_(relatives, relatives)] / np.outer(scales, scales)
        inverse = np.linalg.pinv(correlations, 1e-12, hermitian=True) / np.outer(scales, scales)
        allowances = covariance[np.ix_(own, relatives)] @ inverse
        hypotheses.append(Hypothesis(tuple(own.tolist()), relatives, allowances, len(covariance)))
    return hypotheses


def whole_model_hypothesis(fit: Fit) -> Hypothesis:
    """That every slope is zero."""
    return Hypothesis.of(_slopes_in(fit, [slice(1, None)]), fit.problem.family.size)


def _slopes_in(fit: Fit, columns: list[slice]) -> Integers:
    """The estimated parameters of these columns, in order."""
    layout = fit.problem.family.layout
    kept: Flags = fit.problem.kept
    return np.unique(np.concatenate([layout[:, each][:, kept[each]].ravel() for each in columns]))

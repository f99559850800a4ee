"""What inference needs of a finished search: the information, and each term's degrees of freedom."""

import numpy as np

from oddsmith.base.arrays import Floats
from oddsmith.estimators.additive.record import SmoothedTerm, Smoothing
from oddsmith.estimators.additive.stages import DesignEffects, design_effect
from oddsmith.solve.additive.posterior import whiten_with
from oddsmith.solve.additive.search import Smoothed
from oddsmith.solve.curvature import FactoredHessian
from oddsmith.solve.objective import Objective


def sum_up(found: Smoothed, design_effects: DesignEffects) -> tuple[Objective, FactoredHessian, Smoothing]:
    """The objective at the final strengths, its Hessian H + S, and the record of the smoothing."""
    smoother = found.smoother
    coordinates = smoother.coordinates
    free = smoother.problem.free
    strengths = np.exp(found.log_strengths)
    penalty = found.posterior.penalty

    # The factorisation keeps its digits in the coordinates where the penalties are diagonal.
    hessian = found.quadratic.hessian.copy()
    hessian[~free] = 0
    hessian[:, ~free] = 0
    whitener = whiten_with(hessian, penalty)
    freedoms = _freedoms(found, whitener)
    edf = freedoms.diagonal().copy()
    reference = 2 * edf - np.einsum("ij,ji->i", freedoms, freedoms)

    prior = np.zeros_like(whitener) if smoother.prior is None else smoother.prior.copy()
    terms = []
    for place, own in enumerate(coordinates.terms):
        own_strengths = strengths[coordinates.owners == place]
        places = np.arange(len(edf))[own.places]
        prior[np.ix_(places, places)] = own.penalty(own_strengths)
        term = SmoothedTerm(
            name=own.term.name,
            columns=own.term.columns,
            strengths=tuple(own_strengths.tolist()),
            edf=max(float(edf[places].sum()), 0.0),
            reference_df=max(float(reference[places].sum()), 0.0),
            is_held=bool(found.binding[:, places].any()),
            design_effect=design_effect(own.term, design_effects),
        )
        terms.append(term)
    information = FactoredHessian(coordinates.to_parameters(whitener.T).T, exact=True)
    smoothing = Smoothing(tuple(terms), edf, found.quadratic.loss_hessian)
    return Objective(smoother.problem, prior=prior), information, smoothing


def _freedoms(found: Smoothed, whitener: Floats) -> Floats:
    """F = (H + S)⁻¹H, which is the identity less (H + S)⁻¹S. A binding constraint takes its part away."""
    freedoms: Floats = whitener.T @ whitener
    freedoms *= -found.posterior.penalty
    np.fill_diagonal(freedoms, freedoms.diagonal() + (whitener.diagonal() != 0))
    if len(found.binding):
        blocked, _ = np.linalg.qr(whitener @ found.binding.T)
        moves = blocked.T @ whitener
        freedoms -= moves.T @ (moves @ found.quadratic.hessian)
    return freedoms

"""What inference needs of a finished search: the information, and each term's degrees of freedom."""

import numpy as np

from oddsmith.base.arrays import Floats
from oddsmith.estimators.additive.record import SmoothedTerm, Smoothing
from oddsmith.estimators.additive.stages import DesignEffects, design_effect
from oddsmith.solve.additive.doubt import whitened_doubt
from oddsmith.solve.additive.evidence import exact_whitener
from oddsmith.solve.additive.search import Smoothed
from oddsmith.solve.curvature import FactoredHessian
from oddsmith.solve.objective import Objective


def sum_up(found: Smoothed, design_effects: DesignEffects) -> tuple[Objective, FactoredHessian, Smoothing]:
    """The objective at the final strengths, its Hessian H + S, and the record of the smoothing."""
    smoother = found.smoother
    coordinates = smoother.coordinates
    whitener = exact_whitener(found)
    information = FactoredHessian(coordinates.to_parameters(whitener.T).T, exact=True)
    by_term = [
        np.exp(found.log_strengths[coordinates.owners == place]) for place in np.unique(coordinates.owners)
    ]

    # F = (H + S)⁻¹H is the identity less (H + S)⁻¹S, and S has a block for each term. This is its transpose.
    prior = np.zeros((coordinates.size,) * 2) if smoother.prior is None else smoother.prior.copy()
    freedoms = np.zeros_like(prior)
    for own, strengths in zip(coordinates.terms, by_term, strict=True):
        penalty = own.penalty(strengths)
        prior[own.block] = penalty
        freedoms[own.places] = -penalty @ information.inverse[own.places]
    np.fill_diagonal(freedoms, freedoms.diagonal() + smoother.problem.free)
    if len(found.binding):
        freedoms -= _taken_by_constraints(found, information)
    edf = freedoms.diagonal().copy()
    reference = 2 * edf - np.einsum("ij,ji->i", freedoms, freedoms)

    terms = tuple(
        SmoothedTerm(
            name=own.term.name,
            columns=own.term.columns,
            strengths=tuple(strengths.tolist()),
            edf=max(float(edf[own.places].sum()), 0.0),
            reference_df=max(float(reference[own.places].sum()), 0.0),
            is_held=bool(found.binding[:, own.places].any()),
            design_effect=design_effect(own.term, design_effects),
        )
        for own, strengths in zip(coordinates.terms, by_term, strict=True)
    )
    doubt = whitened_doubt(found, whitener, [term.design_effect for term in terms])
    smoothing = Smoothing(terms, edf, found.quadratic.loss_hessian, information.whitener.T @ doubt)
    return Objective(smoother.problem, prior=prior), information, smoothing


def _taken_by_constraints(found: Smoothed, information: FactoredHessian) -> Floats:
    """A piece that is held level isn't free to follow the rows."""
    blocked, _ = np.linalg.qr(information.whitener @ found.binding.T)
    moves = blocked.T @ information.whitener
    return np.asarray(found.quadratic.loss_hessian @ moves.T @ moves)

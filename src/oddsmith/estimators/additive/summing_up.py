"""What inference needs of a finished search: the information, and each term's degrees of freedom."""

import numpy as np

from oddsmith.base.arrays import Floats
from oddsmith.estimators.additive.record import SmoothedTerm, Smoothing
from oddsmith.estimators.additive.stages import DesignEffects, design_effect
from oddsmith.solve.additive.doubt import doubt_root
from oddsmith.solve.additive.evidence import exact_whitener
from oddsmith.solve.additive.search import Smoothed
from oddsmith.solve.curvature import FactoredHessian
from oddsmith.solve.objective import Objective


def sum_up(found: Smoothed, design_effects: DesignEffects) -> tuple[Objective, FactoredHessian, Smoothing]:
    """The objective at the final strengths, its Hessian H + S, and the record of the smoothing."""
    smoother = found.smoother
    coordinates = smoother.coordinates
    whitener = exact_whitener(found)
    information = FactoredHessian(coordinates.to_parameters(whitener, axis=1), exact=True)
    by_term = [
        np.exp(found.log_strengths[coordinates.owners == place]) for place in np.unique(coordinates.owners)
    ]

    # F = (H + S)⁻¹H is the identity less (H + S)⁻¹S, and S has a block for each term.
    prior = np.zeros((coordinates.size,) * 2) if smoother.prior is None else smoother.prior.copy()
    edf = smoother.problem.free.astype(float)
    for own, strengths in zip(coordinates.terms, by_term, strict=True):
        prior[own.block] = own.penalty(strengths)
        edf[own.places] -= np.vecdot(prior[own.block], information.inverse[own.block])
    if len(found.binding):
        edf -= _taken_by_constraints(found, information)

    terms = tuple(
        SmoothedTerm(
            name=own.term.name,
            columns=own.term.columns,
            strengths=tuple(strengths.tolist()),
            edf=max(float(edf[own.places].sum()), 0.0),
            is_held=bool(found.binding[:, own.places].any()),
            design_effect=design_effect(own.term, design_effects),
        )
        for own, strengths in zip(coordinates.terms, by_term, strict=True)
    )
    doubt = doubt_root(found, whitener, [term.design_effect for term in terms])
    smoothing = Smoothing(terms, edf, found.quadratic.loss_hessian, doubt)
    return Objective(smoother.problem, prior=prior), information, smoothing


def _taken_by_constraints(found: Smoothed, information: FactoredHessian) -> Floats:
    """A piece that is held level isn't free to follow the rows."""
    blocked, _ = np.linalg.qr(information.whitener @ found.binding.T)
    moves = blocked.T @ information.whitener
    return np.asarray(np.vecdot(found.quadratic.loss_hessian @ moves.T, moves.T))

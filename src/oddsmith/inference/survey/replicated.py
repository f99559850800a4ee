"""The variance from replicate weights: the model is fitted again under each, and the estimates compared.

The refits go by Newton's method from the full estimate, and share their passes over the rows. If any has no
maximum, as when a replicate drops a rare level's only events, or if the fit itself isn't a plain one, each
replicate takes just one step with the full sample's information. That agrees to first order, and always
exists (Hu and Kalbfleisch, 2000).
"""

from functools import partial

import numpy as np

from oddsmith.base.arrays import Floats, Integers
from oddsmith.base.errors import DataError
from oddsmith.base.progress import announce
from oddsmith.decision.survey.replicates import ReplicateSums, Replication
from oddsmith.engine.engine import add_up
from oddsmith.estimators.fit import Fit
from oddsmith.family.family import Family
from oddsmith.inference.survey.notes import OneStepReplicatesNote
from oddsmith.inference.survey.variance import WhitenedVariance
from oddsmith.matrix.block import Block
from oddsmith.matrix.source_block import SourceBlock
from oddsmith.prepare.prepared import Prepared

_MOST_PASSES = 20
# Newton's method converges quadratically, so after a step this small the next would be lost in rounding.
_LAST_STEP = 1e-5
# A replicate with under this share of the full sample's information in some direction has no maximum.
_LEAST_INFORMATION = 1e-5
_MOST_HESSIAN_CELLS = 2**23


def replicated_variance(fit: Fit, rows: Prepared) -> WhitenedVariance:
    """From the replicates' estimates, as whitened moves from the full sample's."""
    assert fit.information is not None
    announce("Fitting the replicates")
    family = fit.problem.family
    sums, gradients = rows.over_blocks(partial(_first_sums, family, fit.parameters), add_up)
    replication = Replication.of(rows.design, sums)
    if replication.df < 1:
        raise DataError(
            "The replicate weights are all in proportion in these rows, so they give no variance. "
            "Check their columns, or use more of the sample."
        )
    whitener = fit.information.whitener
    objective = fit.objective
    moves = None
    if fit.abilities.maximises_likelihood and objective.prior is None and objective.pinned is None:
        moves = _refitted_moves(fit, rows, len(gradients) - 1)
    notes = (OneStepReplicatesNote(),) if moves is None else ()
    if moves is None:
        moves = (gradients[0] - gradients[1:]) @ whitener.T
    deviations = replication.deviations(moves, 0.0)
    return WhitenedVariance(deviations.T @ deviations, replication.df, notes=notes)


def _first_sums(family: Family, parameters: Floats, source: SourceBlock) -> tuple[ReplicateSums, Floats]:
    """With the loss's gradient under the sample's own weights, and then under each replicate's."""
    block = source.block
    replicates = source.replicate_weights()
    weights = np.vstack([block.counts(), replicates.T])
    by_row = family.label_gradients(family.linear_predictors(block, parameters), block.labels)
    gradients = np.zeros((len(weights), family.size))
    for places, own in zip(family.layout, by_row, strict=True):
        gradients[:, places] -= block.matrix.transposed_times(weights * own)
    return ReplicateSums.of(block.counts(), replicates), gradients


def _refitted_moves(fit: Fit, rows: Prepared, count: int) -> Floats | None:
    """(replicates, parameters), or None if any replicate has no maximum."""
    together = max(_MOST_HESSIAN_CELLS // fit.problem.family.size**2, 1)
    moves = []
    for first in range(0, count, together):
        found = _newton(fit, rows, np.arange(first, min(first + together, count)))
        if found is None:
            return None
        moves.append(found)
    return np.concatenate(moves)


def _newton(fit: Fit, rows: Prepared, replicates: Integers) -> Floats | None:
    """The moves of some replicates. A step that raises its loss is halved."""
    assert fit.information is not None
    family = fit.problem.family
    is_free = np.asarray(fit.information.whitener.any(axis=1))
    whitener = fit.information.whitener[is_free]
    moves = np.zeros((len(replicates), len(whitener)))
    steps = np.zeros_like(moves)
    best = np.full(len(replicates), np.inf)
    active = np.arange(len(replicates))
    for _ in range(_MOST_PASSES):
        points = fit.parameters + (moves + steps)[active] @ whitener
        losses, gradients, hessians = rows.over_blocks(
            partial(_sums, family, replicates[active], points), add_up
        )
        has_fallen = losses <= best[active] + 1e-10 * np.abs(losses)
        steps[active[~has_fallen]] /= 2
        moved = active[has_fallen]
        best[moved] = losses[has_fallen]
        moves[moved] += steps[moved]
        information = whitener @ hessians[has_fallen] @ whitener.T
        if (np.linalg.eigvalsh(information) < _LEAST_INFORMATION).any():
            return None
        steps[moved] = -np.linalg.solve(information, whitener @ gradients[has_fallen, :, None])[..., 0]
        active = active[~has_fallen | (np.abs(steps[active]).max(axis=1, initial=0) > _LAST_STEP)]
        if not len(active):
            every = np.zeros((len(replicates), len(is_free)))
            every[:, is_free] = moves + steps
            return every
    return None


def _sums(
    family: Family, replicates: Integers, points: Floats, source: SourceBlock
) -> tuple[Floats, Floats, Floats]:
    """Each replicate's loss, gradient and Hessian at its own point."""
    weights = np.ascontiguousarray(source.replicate_weights().T[replicates])
    found = [_expansion(family, source.block, *each) for each in zip(points, weights, strict=True)]
    losses, gradients, hessians = zip(*found, strict=True)
    return np.array(losses), np.array(gradients), np.array(hessians)


def _expansion(family: Family, block: Block, point: Floats, weights: Floats) -> tuple[float, Floats, Floats]:
    """Calibration makes some replicate weights negative. X'WX takes roots, so those are summed apart."""
    if not family.are_valid(point):
        return np.nan, np.zeros(family.size), np.zeros((family.size, family.size))
    gram = block.matrix.gram
    if weights.min() >= 0:
        return family.loss_gradient_hessian(block, point, weights, gram)
    above = family.loss_gradient_hessian(block, point, weights.clip(min=0), gram)
    below = family.loss_gradient_hessian(block, point, (-weights).clip(min=0), gram)
    return above[0] - below[0], above[1] - below[1], above[2] - below[2]

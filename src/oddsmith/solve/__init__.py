"""From sums over rows to estimates: rank, Newton's method, penalties and separation. Start at `newton.py`.

A few words recur:

    loss       the negative log-likelihood. An objective's value is that plus any penalty.
    decrement  g'H⁻¹g, which is twice the fall that a Newton step promises.
    distance   the root of the decrement over the loss: about a linear predictor's typical move.
    reach      the most that a step moves any linear predictor.
    guide      a Hessian borrowed from a like problem, to steer the first steps.
    whitener   the inverse W of a Cholesky factor of H, so that W'W is H⁻¹.
    anchors    the columns whose rows of the Hessian a preconditioner keeps.
"""

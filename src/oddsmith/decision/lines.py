"""The logistic regression of the labels on the scores' own logits."""

from typing import NamedTuple

import numpy as np

from oddsmith.base.arrays import Floats, Numbers
from oddsmith.base.threads import own_threads
from oddsmith.decision.measures import inner
from oddsmith.sampling.splits import Selection


class Line(NamedTuple):
    estimates: Floats  # The intercept, then the slope if it was fitted.
    covariance: Floats


def certain_where_right(logits: Floats, events: Numbers, others: Numbers) -> Floats:
    """Probabilities of 0 and 1 that were right say nothing of the line, so a far finite logit stands in."""
    right = np.isinf(logits) & (np.where(logits > 0, others, events) == 0)
    return np.where(right, np.copysign(100.0, logits), logits)


def logistic_line(logits: Floats, events: Numbers, others: Numbers, *, slope: bool = True) -> Line | None:
    """From each label's weight at each logit, with the slope free or held at 1. None without an estimate."""
    of_events, of_others = logits[events > 0], logits[others > 0]
    if not (len(of_events) and len(of_others) and np.isfinite(logits).all()):
        return None
    if slope and (of_events.min() >= of_others.max() or of_others.min() >= of_events.max()):
        return None
    values = np.concatenate([of_others, of_events])
    labels = (np.arange(len(values)) >= len(of_others)).astype(np.int8)
    weights = np.concatenate([others[others > 0], events[events > 0]], dtype=float)
    if slope:
        size = np.abs(values).max()  # Scores on a scale of their own may be too large to square.
        line, units = _fit(values / size, None, labels, weights), np.array([1, size])
        return line and Line(line.estimates / units, line.covariance / units / units[:, None])
    centre = inner(weights, values) / weights.sum()
    line = _fit(np.zeros(len(values)), values - centre, labels, weights)
    return line and Line(line.estimates[:1] - centre, line.covariance[:1, :1])


@own_threads()
def _fit(column: Floats, offset: Floats | None, labels: Numbers, weights: Floats) -> Line | None:
    """The solver is imported here, so that scores which need no line don't wait for it."""
    from oddsmith.engine.matrix import matrix_engine
    from oddsmith.family.binary import Binary
    from oddsmith.solve.curvature import Factored
    from oddsmith.solve.newton import Goal, minimise
    from oddsmith.solve.objective import Objective
    from oddsmith.solve.problem import Problem

    engine = matrix_engine(column[:, None], labels, Selection(None, weights), 2, offset=offset)
    problem = Problem(engine, Binary(2), np.array([True, offset is None]))
    solution = problem.run(minimise(Objective(problem), problem.null_point, Goal(1e-8, 1e-6, exact=True)))
    if not (solution.converged and isinstance(solution.curvature, Factored)):
        return None
    uncentring = np.array([[1, -engine.design.centres[1]], [0, 1]])
    return Line(uncentring @ solution.parameters, uncentring @ solution.curvature.inverse @ uncentring.T)

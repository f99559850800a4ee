"""The logistic regression of the labels on the scores' own logits, which judges and corrects calibration.

Each fit takes the weight of the events, and of the others, at each distinct logit.
"""

import numpy as np
from msgspec import Struct

from oddsmith.base.arrays import Floats, Numbers
from oddsmith.base.threads import own_threads
from oddsmith.decision.measures import inner
from oddsmith.sampling.splits import Selection


class LogisticLine(Struct, frozen=True):
    """`estimates` has the intercept, and then any slopes that were fitted."""

    estimates: Floats
    covariance: Floats

    @property
    def intercept(self) -> float:
        """The fitted log-odds where the logit is 0."""
        return float(self.estimates[0])

    @property
    def slope(self) -> float:
        """It is 1 unless it was fitted."""
        if len(self.estimates) > 1:
            return float(self.estimates[1])
        return 1.0


def fit_line(logits: Floats, events: Numbers, others: Numbers) -> LogisticLine | None:
    """The intercept and the slope, or None if they have no finite estimate."""
    if not _can_be_fitted(logits, events, others):
        return None
    of_events = logits[events > 0]
    of_others = logits[others > 0]
    if of_events.min() >= of_others.max() or of_others.min() >= of_events.max():
        return None  # The labels are separated.
    column = _by_label(logits, events, others)
    size = np.abs(column).max()  # Scores on a scale of their own may be too large to square.
    line = _maximise_likelihood(column[:, None] / size, None, events, others)
    if line is None:
        return None
    units = np.array([1, size])
    return LogisticLine(line.estimates / units, line.covariance / units / units[:, None])


def fit_intercept(logits: Floats, events: Numbers, others: Numbers) -> LogisticLine | None:
    """The intercept with the logits as an offset, or None if it has no finite estimate."""
    if not _can_be_fitted(logits, events, others):
        return None
    offset = _by_label(logits, events, others)
    weights = _weights(events, others)
    centre = inner(weights, offset) / weights.sum()
    line = _maximise_likelihood(np.zeros((len(offset), 1)), offset - centre, events, others)
    if line is None:
        return None
    return LogisticLine(line.estimates[:1] - centre, line.covariance[:1, :1])


def fit_basis(basis: Floats, events: Numbers, others: Numbers) -> LogisticLine | None:
    """The intercept and a slope for each column of a basis in the logits. None if the fit fails."""
    return _maximise_likelihood(_by_label(basis, events, others), None, events, others)


def _can_be_fitted(logits: Floats, events: Numbers, others: Numbers) -> bool:
    return bool(events.any() and others.any() and np.isfinite(logits).all())


def _by_label(logits: Floats, events: Numbers, others: Numbers) -> Floats:
    """The rows to fit: each logit that a non-event has, and then each that an event has."""
    return np.concatenate([logits[others > 0], logits[events > 0]])


def _weights(events: Numbers, others: Numbers) -> Floats:
    """Those of the rows of `_by_label`."""
    return np.concatenate([others[others > 0], events[events > 0]], dtype=float)


@own_threads()
def _maximise_likelihood(
    columns: Floats, offset: Floats | None, events: Numbers, others: Numbers
) -> LogisticLine | None:
    """By Newton's method: on the columns, or with an offset on the intercept alone."""
    # Imported here, so that scores which need no line don't wait for the solver.
    from oddsmith.engine.memory import matrix_engine
    from oddsmith.family.binary import Binary
    from oddsmith.solve.curvature import FactoredHessian
    from oddsmith.solve.newton import Goal, minimise
    from oddsmith.solve.objective import Objective
    from oddsmith.solve.problem import Problem

    labels = (np.arange(len(columns)) >= np.count_nonzero(others > 0)).astype(np.int8)
    weights = _weights(events, others)
    engine = matrix_engine(columns, labels, Selection(None, weights), 2, offset=offset)
    width = columns.shape[1] + 1
    problem = Problem(engine, Binary(width), (np.arange(width) == 0) | (offset is None))
    solution = problem.run(minimise(Objective(problem), problem.null_point, Goal(1e-8, 1e-6, exact=True)))
    if not (solution.converged and isinstance(solution.curvature, FactoredHessian)):
        return None
    # The solver works on centred columns.
    uncentring = np.eye(width)
    uncentring[0, 1:] = -engine.design.centres[1:]
    return LogisticLine(
        uncentring @ solution.parameters, uncentring @ solution.curvature.inverse @ uncentring.T
    )

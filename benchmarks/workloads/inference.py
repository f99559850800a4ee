"""Effect tests, profile intervals and screening, against refits in statsmodels.

Each peer is a loop of like fits and takes up to minutes, so it is timed on the share of it that the
title gives. The target is scaled to match: taking twice as long over a tenth of the job is 20x.
"""

import numpy as np

import oddsmith as od
from benchmarks import fashion, synthetic
from benchmarks.harness import Contest, Peer, workload
from oddsmith.api.model import fitted_of
from oddsmith.base.records import replace
from oddsmith.model.training import Training

ROWS, TERMS = 100_000, 30
CRITICAL = 1.959963984540054


def logit(labels, columns, start=None, offset=None):
    import statsmodels.api as sm

    return sm.Logit(labels, columns, offset=offset, check_rank=False).fit(start, disp=0)


def with_intercept(matrix):
    return np.column_stack([np.ones(len(matrix)), matrix])


def refitted(model, call):
    """A model keeps its tables, so each timed call gets one that has none yet."""
    fitted = fitted_of(model)
    results = fitted.results

    def fresh():
        return od.Model(replace(fitted, results=Training(results.rows, results.estimate(), fitted.equations)))

    return lambda: call(fresh())


@workload("effects", "All 30 effect tests, 100k rows; the peer does 3", target=2)
def effects():
    matrix, labels = synthetic.binary(ROWS, TERMS)
    model, columns = od.fit(matrix, labels), with_intercept(matrix)
    estimates = model.coefficients()["estimate"].to_numpy()

    def peer():
        return [
            logit(labels, np.delete(columns, term, 1), np.delete(estimates, term)).llf for term in (5, 15, 25)
        ]

    return Contest(refitted(model, od.Model.effects), [Peer("statsmodels", peer, needs="statsmodels")])


@workload("profile", "All 31 profile intervals, 100k rows; the peer does 1", target=0.65)
def profile():
    matrix, labels = synthetic.binary(ROWS, TERMS)
    model, columns = od.fit(matrix, labels), with_intercept(matrix)
    estimates, errors = model.coefficients()["estimate", "std_error"].to_numpy().T
    peak, term = model.whole_model()["log_likelihood"][0], 15

    def limit(distance):
        """Two refits from warm starts, each followed by a secant step from the peak."""
        others, start = np.delete(columns, term, 1), np.delete(estimates, term)
        for _ in range(2):
            fit = logit(labels, others, start, (estimates[term] + distance) * columns[:, term])
            start, distance = fit.params, distance * CRITICAL / np.sqrt(2 * (peak - fit.llf))
        return estimates[term] + distance

    def peer():
        return [limit(side * CRITICAL * errors[term]) for side in (-1, 1)]

    return Contest(lambda: model.coefficients("profile"), [Peer("statsmodels", peer, needs="statsmodels")])


def screen_contest(matrix, labels):
    """The peer fits every eighth column."""

    def peer():
        fits = (logit(labels, with_intercept(column)) for column in matrix.T[3::8])
        return [(fit.llf, fit.bse, np.mean((fit.fittedvalues >= 0) != labels)) for fit in fits]

    return Contest(lambda: od.screen(matrix, labels), [Peer("statsmodels", peer, needs="statsmodels")])


@workload("screen", "Screening 784 pixels, 12k rows; the peer does 98", target=2.5)
def screen():
    return screen_contest(*fashion.shirts())


@workload("screen-numbers", "Screening 784 continuous columns, 12k rows; the peer does 98", target=2.5)
def screen_numbers():
    return screen_contest(*synthetic.binary(12_000, 784))

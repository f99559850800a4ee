"""Probit and complementary log-log fits, with standard errors.

Each contender returns the intercept and then the slopes, unless a workload says otherwise.
"""

from functools import partial

import numpy as np
from scipy.special import log_ndtr, ndtr

import oddsmith as od
from benchmarks import synthetic
from benchmarks.harness import TOLERANCES, Accuracy, Contest, Peer, workload
from benchmarks.workloads.fitting import estimates, statsmodels


def with_intercept(matrix):
    return np.column_stack([np.ones(len(matrix)), matrix])


def draw(probabilities):
    return (np.random.default_rng(1).random(len(probabilities)) < probabilities).astype(np.int64)


def probit(rows, columns):
    matrix, signal = synthetic.matrix_and_signal(rows, columns, seed=21)
    labels = draw(ndtr(signal[:, 0] - 0.6))

    def model():
        from statsmodels.api import Probit

        return Probit(labels, with_intercept(matrix), check_rank=False)

    def objective(fitted):
        return -log_ndtr((2 * labels - 1) * (fitted[0] + matrix @ fitted[1:])).sum()

    return Contest(
        lambda: estimates(matrix, labels, link="probit"),
        [Peer("statsmodels", partial(statsmodels, model), "statsmodels", TOLERANCES)],
        Accuracy(objective, lambda: objective(statsmodels(model, 1e-12))),
    )


@workload("probit", "Probit: 1M x 30, with standard errors")
def tall_probit():
    return probit(1_000_000, 30)


@workload("probit-small", "Probit: 1,000 x 10, with standard errors")
def small_probit():
    return probit(1_000, 10)


@workload("cloglog", "Complementary log-log: 500k x 30, with standard errors")
def cloglog():
    matrix, signal = synthetic.matrix_and_signal(500_000, 30, seed=22)
    labels = draw(-np.expm1(-np.exp(0.7 * signal[:, 0] - 1.5)))

    def model():
        import statsmodels.api as sm

        return sm.GLM(labels, with_intercept(matrix), sm.families.Binomial(sm.families.links.CLogLog()))

    def glum(tolerance):
        from glum import GeneralizedLinearRegressor

        fit = GeneralizedLinearRegressor(family="binomial", link="cloglog", alpha=0, gradient_tol=tolerance)
        fit.fit(matrix, labels)
        fit.std_errors(matrix, labels, robust=False, dispersion=1)
        return np.r_[fit.intercept_, fit.coef_]

    def objective(fitted):
        hazards = np.exp(fitted[0] + matrix @ fitted[1:])
        return np.where(labels == 1, -np.log(-np.expm1(-hazards)), hazards).sum()

    return Contest(
        lambda: estimates(matrix, labels, link="cloglog"),
        [
            Peer("statsmodels", partial(statsmodels, model), "statsmodels", TOLERANCES),
            Peer("glum", glum, "glum", TOLERANCES),
        ],
        Accuracy(objective, lambda: objective(statsmodels(model, 1e-12))),
    )


@workload("probit-ordinal", "Ordinal probit: 50k x 10, 5 labels, with standard errors")
def ordinal_probit():
    """Each contender returns its loss."""
    matrix, signal = synthetic.matrix_and_signal(50_000, 10, seed=23)
    labels = np.digitize(signal[:, 0] + np.random.default_rng(23).normal(size=50_000), [-1.5, -0.4, 0.4, 1.5])

    def ours():
        model = od.fit(matrix, labels, ordered=True, link="probit")
        model.coefficients()
        return -model.whole_model()["log_likelihood"][0]

    def peer(tolerance):
        from statsmodels.miscmodels.ordinal_model import OrderedModel

        standard = (matrix - matrix.mean(axis=0)) / matrix.std(axis=0)
        result = OrderedModel(labels, standard, distr="probit").fit(method="bfgs", gtol=tolerance, disp=False)
        return -result.llf

    peers = [Peer("statsmodels on standardised columns", peer, "statsmodels", TOLERANCES)]
    return Contest(ours, peers, Accuracy(float, lambda: peer(1e-8)))

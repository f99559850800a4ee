"""Fits. Unless a workload says otherwise, each contender returns the intercept and then the slopes."""

from functools import partial

import numpy as np
from scipy.special import logsumexp

import oddsmith as od
from benchmarks import synthetic
from benchmarks.harness import TOLERANCES, Accuracy, Contest, Peer, workload


def log_loss(logit, labels):
    return np.logaddexp(0, np.where(labels == 1, -logit, logit)).sum()


def estimates(*arguments, **options):
    """A column that never varies has no estimate, and adds nothing."""
    return np.nan_to_num(od.fit(*arguments, **options).coefficients()["estimate"].to_numpy())


def scikit_learn(matrix, labels, solver, tolerance, *, ridge=0, standardise=False):
    from sklearn.linear_model import LogisticRegression

    centre, scale = 0.0, 1.0
    if standardise:
        centre, scale = matrix.mean(axis=0), matrix.std(axis=0)
        matrix = matrix - centre
        matrix /= scale
    model = LogisticRegression(
        C=1 / ridge if ridge else np.inf, solver=solver, tol=tolerance, max_iter=10_000
    )
    slopes = model.fit(matrix, labels).coef_ / scale
    return np.column_stack([model.intercept_ - (slopes * centre).sum(axis=1), slopes]).squeeze()


def scikit_learn_peer(matrix, labels, solver, **options):
    name = f"scikit-learn {solver}" + (" on standardised columns" if options.get("standardise") else "")
    return Peer(name, partial(scikit_learn, matrix, labels, solver, **options), "sklearn", TOLERANCES)


def glum(table, labels, tolerance, *, errors=True):
    from glum import GeneralizedLinearRegressor

    model = GeneralizedLinearRegressor(family="binomial", alpha=0, drop_first=True, gradient_tol=tolerance)
    model.fit(table, labels)
    if errors:
        model.std_errors(table, labels, robust=False, dispersion=1)
    return np.r_[model.intercept_, model.coef_]


def statsmodels(model, tolerance):
    result = model().fit(disp=False, tol=tolerance)
    return np.array([result.params, result.bse])[0]


def binary_accuracy(matrix, labels, *, ridge=0, solver="newton-cholesky"):
    def objective(fitted):
        return log_loss(fitted[0] + matrix @ fitted[1:], labels) + ridge / 2 * fitted[1:] @ fitted[1:]

    return Accuracy(objective, lambda: objective(scikit_learn(matrix, labels, solver, 1e-11, ridge=ridge)))


def dense(rows, columns, seed=0):
    """scikit-learn gives no standard errors, so it does less work than oddsmith here."""
    matrix, labels = synthetic.binary(rows, columns, seed=seed)
    peers = [
        scikit_learn_peer(matrix, labels, "newton-cholesky"),
        scikit_learn_peer(matrix, labels, "lbfgs", standardise=True),
    ]
    return Contest(lambda: estimates(matrix, labels), peers, binary_accuracy(matrix, labels))


TALL = {"2M x 30": (2_000_000, 30, 0), "800k x 50": (800_000, 50, 21), "3M x 12": (3_000_000, 12, 22)}
MIDDLING = {
    "2,000 x 20": (2_000, 20, 23),
    "2,000 x 100": (2_000, 100, 11),
    "5,000 x 10": (5_000, 10, 24),
    "10,000 x 50": (10_000, 50, 25),
    "20,000 x 15": (20_000, 15, 26),
}
CATEGORIES = {
    "1M rows, 10 numbers, 497 levels": (1_000_000, 10, (2, 5, 20, 70, 400), 0),
    "300k, 4, 162": (300_000, 4, (12, 150), 27),
    "500k, 20, 80": (500_000, 20, (3, 4, 6, 12, 25, 30), 28),
}
MULTINOMIAL = {
    "200k x 50, 6 labels": (200_000, 50, 6, 0),
    "400k x 20, 3": (400_000, 20, 3, 29),
    "80k x 30, 10": (80_000, 30, 10, 30),
}

workload("tall", "Tall", target=10, shapes=TALL)(dense)
workload("middling", "Fits of 2,000 to 20,000 rows", shapes=MIDDLING)(dense)


@workload("medium", "Medium: 200k x 200, with standard errors", target=5)
def medium():
    return dense(200_000, 200)


@workload("categories", "Categories, from pandas", target=8, shapes=CATEGORIES)
def categories(rows, numbers, level_counts, seed):
    table = synthetic.frame(rows, numbers, level_counts, seed=seed)
    predictors, labels = table.drop(columns="y"), table["y"].to_numpy()

    def objective(fitted):
        used = 1 + numbers
        logit = fitted[0] + predictors.select_dtypes("number").to_numpy() @ fitted[1:used]
        for _, factor in predictors.select_dtypes("category").items():
            count = len(factor.cat.categories) - 1
            logit += np.r_[0, fitted[used : used + count]][factor.cat.codes]
            used += count
        return log_loss(logit, labels)

    return Contest(
        lambda: estimates(table, "y ~ ."),
        [Peer("glum", partial(glum, predictors, labels), "glum", TOLERANCES)],
        Accuracy(objective, lambda: objective(glum(predictors, labels, 1e-9, errors=False))),
    )


@workload("multinomial", "Multinomial", target=12, shapes=MULTINOMIAL)
def multinomial(rows, columns, label_count, seed):
    """No standard errors on either side: oddsmith returns its loss, and the peer its coefficients."""
    matrix, labels = synthetic.multinomial(rows, columns, label_count, seed=seed)

    def objective(fitted):
        if np.isscalar(fitted):
            return fitted
        logits = fitted[:, 0] + matrix @ fitted[:, 1:].T
        return (logsumexp(logits, axis=1) - logits[np.arange(len(labels)), labels]).sum()

    return Contest(
        lambda: -od.fit(matrix, labels).whole_model()["log_likelihood"][0],
        [scikit_learn_peer(matrix, labels, "lbfgs", standardise=True)],
        Accuracy(
            objective, lambda: objective(scikit_learn(matrix, labels, "lbfgs", 1e-10, standardise=True))
        ),
    )


@workload("small-arrays", "Small: 1,000 x 10 from arrays, with standard errors (under 1 ms)", target=1)
def small_arrays():
    matrix, labels = synthetic.binary(1000, 10)

    def model():
        from statsmodels.api import Logit

        return Logit(labels, np.column_stack([np.ones(len(labels)), matrix]))

    peer = Peer("statsmodels", partial(statsmodels, model), "statsmodels", TOLERANCES)
    return Contest(lambda: estimates(matrix, labels), [peer], binary_accuracy(matrix, labels))


@workload("small-formula", "Small: 1,000 x 10 from a formula, with standard errors", target=2)
def small_formula():
    table = synthetic.frame(1000, 10)
    predictors = table.drop(columns="y")
    formula = "y ~ " + " + ".join(predictors.columns)

    def model():
        from statsmodels.formula.api import logit

        return logit(formula, table)

    peer = Peer("statsmodels", partial(statsmodels, model), "statsmodels", TOLERANCES)
    accuracy = binary_accuracy(predictors.to_numpy(), table["y"].to_numpy())
    return Contest(lambda: estimates(table, formula), [peer], accuracy)

"""A plain, slow logistic regression and a plain test of separation, to check against."""

import numpy as np
from scipy.optimize import linprog


def with_intercept(matrix):
    return np.column_stack([np.ones(len(matrix)), matrix])


def textbook_fit(matrix, labels, weights=None):
    """Estimates and standard errors by reweighted least squares, with QR on standardised columns."""
    matrix = np.asarray(matrix, dtype=np.longdouble)
    weights = np.ones(len(labels)) if weights is None else weights
    centre, scale = np.median(matrix, axis=0), matrix.std(axis=0)
    design, signs = with_intercept(((matrix - centre) / scale).astype(float)), 2.0 * labels - 1

    def loss(estimates):
        return weights @ np.logaddexp(0, -signs * (design @ estimates))

    estimates = np.zeros(design.shape[1])
    for _ in range(60):
        margins = signs * (design @ estimates)
        wrong, right = np.exp(-np.logaddexp(0, margins)), np.exp(-np.logaddexp(0, -margins))
        inverse = np.linalg.inv(np.linalg.qr(design * np.sqrt(weights * wrong * right)[:, None], mode="r"))
        step = inverse @ (inverse.T @ (design.T @ (weights * signs * wrong)))
        if np.abs(design @ step / (1 + np.abs(margins))).max() < 1e-9:
            estimates += step
            break
        while loss(estimates + step) > loss(estimates) * (1 + 1e-12):
            step /= 2
        estimates += step
    back = np.diag(np.r_[1, 1 / scale])
    back[0, 1:] = -centre / scale
    return (back @ estimates).astype(float), np.sqrt(((back @ inverse) ** 2).sum(axis=1)).astype(float)


def is_separated(matrix, labels):
    """Albert and Anderson's condition, for small tables of small whole numbers."""
    rows = with_intercept(matrix) * (2.0 * labels - 1)[:, None]
    return -linprog(-rows.sum(axis=0), A_ub=-rows, b_ub=np.zeros(len(rows)), bounds=(-1, 1)).fun > 1e-7


def simulate(seed, rows, columns, intercept=-0.5):
    random = np.random.default_rng(seed)
    matrix = random.normal(size=(rows, columns)) + 0.6 * random.normal(size=(rows, 1))
    logits = intercept + matrix @ random.normal(size=columns) / np.sqrt(columns)
    return matrix, (random.logistic(size=rows) < logits).astype(int)

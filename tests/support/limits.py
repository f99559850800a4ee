"""The highest log-likelihood that a model can approach, by a general optimiser on a plain formula."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logsumexp


def best_log_likelihood(design, labels, ordered=False, held=None):
    """`design` has no intercept. `held` is a column, an equation, and the value to keep that slope at."""
    count = labels.max() + 1
    shape = (design.shape[1], 1 if ordered else count - 1)
    chosen = np.eye(count)[labels]

    def loss(parameters):
        intercepts, slopes = parameters[: count - 1], parameters[count - 1 :].reshape(shape).copy()
        if held is not None:
            slopes[held[:2]] = held[2]
        value, by_intercept, by_logit = (_ordinal if ordered else _nominal)(
            intercepts, design @ slopes, chosen
        )
        gradient = design.T @ by_logit
        if held is not None:
            gradient[held[:2]] = 0
        return value, np.concatenate([by_intercept, gradient.ravel()])

    start = np.zeros(count - 1 + np.prod(shape))
    return -minimize(loss, start, jac=True, method="BFGS", options={"gtol": 1e-8}).fun


def _nominal(intercepts, sums, chosen):
    logits = np.column_stack([np.zeros(len(sums)), sums + intercepts])
    logs = logits - logsumexp(logits, axis=1, keepdims=True)
    residuals = (np.exp(logs) - chosen)[:, 1:]
    return -(logs * chosen).sum(), residuals.sum(axis=0), residuals


def _ordinal(steps, sums, chosen):
    """The cuts are the first step and then exponentials, which keeps them in order."""
    sizes = np.concatenate([[1], np.exp(steps[1:])])
    below = expit(np.cumsum([steps[0], *sizes[1:]]) - sums)
    own = (np.diff(below, axis=1, prepend=0, append=1) * chosen).sum(axis=1, keepdims=True).clip(min=1e-300)
    by_cut = np.diff(chosen, axis=1) * below * (1 - below) / own
    by_step = np.cumsum(by_cut.sum(axis=0)[::-1])[::-1] * sizes
    return -np.log(own).sum(), by_step, -by_cut.sum(axis=1, keepdims=True)

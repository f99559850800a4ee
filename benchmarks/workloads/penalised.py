"""Penalised fits, paths and the choice of strength."""

from functools import partial

import numpy as np
from scipy.special import logsumexp

import oddsmith as od
from benchmarks import fashion, synthetic
from benchmarks.harness import TOLERANCES, Accuracy, Contest, Peer, workload
from benchmarks.workloads.fitting import binary_accuracy, estimates, log_loss, scikit_learn, scikit_learn_peer

RIDGE_1 = od.Ridge(1, standardize=False)
PIXELS = {
    "shirts and T-shirts": (fashion.SHIRT, fashion.T_SHIRT),
    "coats and pullovers": (fashion.COAT, fashion.PULLOVER),
    "sandals and sneakers": (fashion.SANDAL, fashion.SNEAKER),
}
SPARSE = {
    "100k x 100k, 60 draws a row": (100_000, 100_000, 60, 0),
    "200k x 20k, 20": (200_000, 20_000, 20, 31),
    "40k x 300k, 100": (40_000, 300_000, 100, 32),
}
TEN_LABELS = {"10k images": (0, 10_000), "5,000 others": (20_000, 25_000), "2,500 others": (40_000, 42_500)}
RARE_LEVELS = {
    "1M rows, 0.3% events": (1_000_000, 0.01, 0),
    "400k, 1%": (400_000, 0.03, 33),
    "200k, 3%": (200_000, 0.1, 34),
}


def ridge_contest(matrix, labels):
    return Contest(
        lambda: estimates(matrix, labels, penalty=RIDGE_1),
        [scikit_learn_peer(matrix, labels, "newton-cg", ridge=1)],
        binary_accuracy(matrix, labels, ridge=1, solver="newton-cg"),
    )


@workload("pixels", "Pixels: 12k x 784, ridge", target=8, shapes=PIXELS)
def pixels(event, other):
    return ridge_contest(*fashion.two_kinds(event, other))


@workload("sparse", "Sparse, ridge", target=20, shapes=SPARSE)
def sparse(rows, columns, draws, seed):
    return ridge_contest(*synthetic.sparse(rows, columns, draws, seed=seed))


@workload("lasso-path", "Lasso path: pixels, 100 strengths down to 1%", target=2)
def lasso_path():
    """Each contender returns intercepts and slopes in raw units, and must be accurate at every strength.

    adelie is handed the columns standardised and in Fortran order, off the clock.
    """
    matrix, labels = fashion.shirts()
    centre, scale = matrix.mean(axis=0), matrix.std(axis=0)
    standard = np.asfortranarray((matrix - centre) / scale)
    strengths = np.abs(standard.T @ (labels - labels.mean())).max() * np.geomspace(1, 0.01, 100)

    def ours():
        path = od.path(matrix, labels, penalty="lasso", count=100, smallest=0.01)
        return path.intercepts, path.estimates

    def adelie(tolerance):
        from adelie import glm, grpnet

        options = {"tol": tolerance, "irls_tol": tolerance, "early_exit": False, "progress_bar": False}
        state = grpnet(standard, glm.binomial(labels * 1.0), lmda_path=strengths / len(labels), **options)
        slopes = state.betas.toarray() / scale
        return state.intercepts - slopes @ centre, slopes

    def objective(fitted):
        intercepts, slopes = fitted
        losses = [log_loss(logit, labels) for logit in intercepts[:, None] + slopes @ matrix.T]
        return losses + strengths * (np.abs(slopes) @ scale)

    def optimum():
        # From a peer that is always installed, and so that adelie isn't its own judge.
        from glum import GeneralizedLinearRegressor

        model = GeneralizedLinearRegressor(
            family="binomial",
            l1_ratio=1,
            alphas=list(strengths / len(labels)),
            alpha_search=True,
            gradient_tol=1e-9,
        ).fit(standard, labels)
        slopes = model.coef_path_ / scale
        return objective((model.intercept_path_ - slopes @ centre, slopes))

    peers = [
        Peer("adelie", adelie, "adelie", TOLERANCES[7:]),
        Peer("adelie at its default tolerance", partial(adelie, 1e-7), "adelie"),
    ]
    return Contest(ours, peers, Accuracy(objective, optimum))


@workload("wide", "Wide: 500 x 20k standardised columns, ridge 1")
def wide():
    matrix, labels = synthetic.binary(500, 20_000)
    matrix = (matrix - matrix.mean(axis=0)) / matrix.std(axis=0)
    contest = ridge_contest(matrix, labels)
    peers = [*contest.peers, scikit_learn_peer(matrix, labels, "lbfgs", ridge=1)]
    return Contest(contest.ours, peers, contest.accuracy)


@workload("ten-labels", "Ten labels on pixels, ridge", target=4, shapes=TEN_LABELS)
def ten_labels(start, stop):
    matrix, labels = (each[start:stop] for each in fashion.training_images())
    matrix = matrix / 255

    def ours():
        against_first = estimates(matrix, labels, penalty=RIDGE_1).reshape(9, -1)
        return np.vstack([np.zeros(785), against_first]) - against_first.sum(axis=0) / 10

    def objective(fitted):
        logits = fitted[:, 0] + matrix @ fitted[:, 1:].T
        loss = (logsumexp(logits, axis=1) - logits[np.arange(len(labels)), labels]).sum()
        return loss + (fitted[:, 1:] ** 2).sum() / 2

    return Contest(
        ours,
        [scikit_learn_peer(matrix, labels, "newton-cg", ridge=1)],
        Accuracy(objective, lambda: objective(scikit_learn(matrix, labels, "newton-cg", 1e-9, ridge=1))),
    )


def tuned_by_scikit_learn(matrix, labels, solver):
    from sklearn.linear_model import LogisticRegressionCV

    model = LogisticRegressionCV(cv=5, l1_ratios=(0,), scoring="neg_log_loss", solver=solver, max_iter=1000)
    return model.fit(matrix, labels)


def tuning_peers(matrix, labels, *solvers):
    """Each side tries its own strengths at its default tolerance, so no common optimum judges them."""
    return [
        Peer(
            f"LogisticRegressionCV {solver}",
            partial(tuned_by_scikit_learn, matrix, labels, solver),
            "sklearn",
        )
        for solver in solvers
    ]


@workload("strength", "Choice of ridge strength by 5 folds: pixels", target=5)
def strength():
    matrix, labels = fashion.shirts()
    penalty = od.Ridge(standardize=False)
    return Contest(lambda: od.fit(matrix, labels, penalty=penalty), tuning_peers(matrix, labels, "newton-cg"))


@workload("strength-tall", "Choice of ridge strength by 5 folds: 30k x 50, standardised", target=5)
def strength_tall():
    matrix, labels = synthetic.binary(30_000, 50)
    matrix = (matrix - matrix.mean(axis=0)) / matrix.std(axis=0)
    peers = tuning_peers(matrix, labels, "newton-cholesky", "lbfgs")
    return Contest(lambda: od.fit(matrix, labels, penalty="ridge"), peers)


@workload("rare-levels", "5,000 levels, many without events, tuned ridge", target=4, shapes=RARE_LEVELS)
def rare_levels(row_count, events_kept, seed):
    """The peer is handed a sparse matrix of standardised numbers and indicators, off the clock."""
    from scipy.sparse import csr_array, hstack

    table = synthetic.frame(row_count, 5, (5000,), seed=seed)
    table["y"] *= np.random.default_rng(3).random(len(table)) < events_kept
    numbers, rows = table.select_dtypes("float").to_numpy(), np.arange(len(table))
    indicators = csr_array((np.ones(len(table)), (rows, table["f1"].cat.codes)))
    matrix = hstack([(numbers - numbers.mean(axis=0)) / numbers.std(axis=0), indicators], format="csr")
    return Contest(lambda: od.fit(table, "y ~ ."), tuning_peers(matrix, table["y"].to_numpy(), "lbfgs"))

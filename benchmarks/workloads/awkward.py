"""Inputs that are hard on a solver, or just held differently."""

from functools import partial

import numpy as np

import oddsmith as od
from benchmarks import synthetic
from benchmarks.harness import TOLERANCES, Accuracy, Contest, Peer, workload
from benchmarks.workloads.fitting import binary_accuracy, estimates, glum, log_loss, scikit_learn


def matrix_contest(matrix, labels):
    """scikit-learn is given float64: in float32 it never gets close enough to the optimum."""

    def peer(tolerance):
        return scikit_learn(np.asarray(matrix, dtype=float), labels, "newton-cholesky", tolerance)

    peers = [Peer("scikit-learn newton-cholesky", peer, "sklearn", TOLERANCES)]
    return Contest(lambda: estimates(matrix, labels), peers, binary_accuracy(matrix.astype(float), labels))


@workload("awkward-rare", "Events at 1 in 10,000: 2M x 15")
def rare_events():
    return matrix_contest(*synthetic.binary(2_000_000, 15, intercept=-10.3, seed=1))


@workload("awkward-sorted", "Rows sorted by label: 700k x 40")
def sorted_rows():
    matrix, labels = synthetic.binary(700_000, 40, seed=2)
    order = np.argsort(labels, kind="stable")
    return matrix_contest(matrix[order], labels[order])


@workload("awkward-tails", "Heavy tails (t with 2 degrees of freedom): 700k x 25")
def heavy_tails():
    random = np.random.default_rng(3)
    matrix = random.standard_t(2, (700_000, 25))
    return matrix_contest(matrix, synthetic.labels(matrix @ random.normal(0, 0.15, 25) - 1))


@workload("awkward-dependent", "Nearly dependent columns (to 1e-4): 500k x 30")
def nearly_dependent():
    matrix, labels = synthetic.binary(500_000, 30, seed=4)
    total = matrix[:, :3] / matrix[:, :3].std(axis=0) @ [1, 1, -1]
    matrix[:, -1] = total + 1e-4 * np.random.default_rng(4).normal(size=len(labels))
    return matrix_contest(matrix, labels)


@workload("awkward-float32", "Float32: 1M x 40")
def float32():
    return matrix_contest(*synthetic.binary(1_000_000, 40, dtype=np.float32, seed=5))


@workload("awkward-fortran", "Fortran order: 1M x 40")
def fortran():
    return matrix_contest(*synthetic.binary(1_000_000, 40, order="F", seed=6))


@workload("awkward-middling", "A middling table: 30k x 20")
def middling():
    return matrix_contest(*synthetic.binary(30_000, 20, seed=7))


def glum_formula(table, formula, tolerance):
    from glum import GeneralizedLinearRegressor

    model = GeneralizedLinearRegressor(
        family="binomial", alpha=0, drop_first=True, formula=formula, gradient_tol=tolerance
    ).fit(table)
    model.std_errors(table, table["y"], robust=False, dispersion=1)
    return model


def formula_contest(table, formula):
    """The two sides name their columns differently, so each is judged by its own log-likelihood."""

    def ours():
        model = od.fit(table, formula)
        model.coefficients()
        return model

    def objective(model):
        if isinstance(model, od.Model):
            return -model.whole_model()["log_likelihood"][0]
        return log_loss(model.linear_predictor(table), table["y"].to_numpy())

    peer = Peer("glum", partial(glum_formula, table, formula), "glum", TOLERANCES)
    return Contest(ours, [peer], Accuracy(objective, lambda: objective(peer.call(1e-9))))


@workload("awkward-strings", "pandas strings: 500k rows, 5 numbers, 3 factors")
def strings():
    table = synthetic.frame(500_000, 5, (4, 30, 120), seed=8).astype(dict.fromkeys(["f1", "f2", "f3"], "str"))
    return formula_contest(table, "y ~ " + " + ".join(table.columns[:-1]))


@workload("awkward-interactions", "Interactions: 300k rows, two factors and four numbers")
def interactions():
    return formula_contest(
        synthetic.frame(300_000, 4, (6, 20), seed=9), "y ~ f1 * f2 + f2 * (x1 + x2) + x3 * x4 + x1:x3 + x2:x4"
    )


@workload("awkward-empty-level", "A level without events: 1M rows, 10 numbers, 50 levels")
def empty_level():
    """The peer doesn't notice, and stops at a large estimate with a meaningless error: it does less work."""
    table = synthetic.frame(1_000_000, 10, (50,), seed=10)
    table.loc[table["f1"] == table["f1"].cat.categories[-1], "y"] = 0
    peer = Peer("glum", partial(glum, table.drop(columns="y"), table["y"].to_numpy(), 1e-4), "glum")
    return Contest(lambda: estimates(table, "y ~ ."), [peer])


@workload("awkward-ordinal", "Ordinal: 20k x 10, 5 labels, with standard errors")
def ordinal():
    matrix, signal = synthetic.matrix_and_signal(20_000, 10, seed=11)
    labels = np.digitize(signal[:, 0] + np.random.default_rng(11).logistic(size=20_000), [-2, -0.5, 0.5, 2])

    def ours():
        model = od.fit(matrix, labels, ordered=True)
        model.coefficients()
        return -model.whole_model()["log_likelihood"][0]

    def statsmodels(tolerance):
        from statsmodels.miscmodels.ordinal_model import OrderedModel

        standard = (matrix - matrix.mean(axis=0)) / matrix.std(axis=0)
        result = OrderedModel(labels, standard, distr="logit").fit(method="bfgs", gtol=tolerance, disp=False)
        return -result.llf

    peer = Peer("statsmodels on standardised columns", statsmodels, "statsmodels", TOLERANCES)
    return Contest(ours, [peer], Accuracy(float, lambda: statsmodels(1e-8)))


@workload("awkward-split", "Split 60/20/20, with held-out rows scored: 700k x 60")
def split_rows():
    """Each side draws its own rows, so there is no common optimum. The peer gets a loose tolerance."""
    matrix, labels = synthetic.binary(700_000, 60, seed=8)

    def peer():
        from sklearn.model_selection import train_test_split

        fitted, held, own, _ = train_test_split(
            matrix, labels, train_size=0.6, stratify=labels, random_state=0
        )
        coefficients = scikit_learn(fitted, own, "newton-cholesky", 1e-2)
        return coefficients[0] + held @ coefficients[1:]

    return Contest(
        lambda: estimates(matrix, labels, split=(0.6, 0.2, 0.2)),
        [Peer("scikit-learn newton-cholesky", peer, "sklearn")],
    )

"""Predicting one row and ten million, from arrays and from frames."""

import numpy as np
import polars as pl

import oddsmith as od
from benchmarks.harness import Contest, Peer, workload

NUMBERS = [f"x{number}" for number in range(1, 7)]
FACTORS = {"region": 8, "product": 40}
BATCHES = {
    "30k x 10": (30_000, 10),
    "100k x 60": (100_000, 60),
    "300k x 20": (300_000, 20),
    "2M x 5": (2_000_000, 5),
    "10M x 10": (10_000_000, 10),
}


def arrays(rows, columns=10):
    generator = np.random.default_rng(0)
    scales = np.logspace(-1, 2, columns)
    matrix = generator.normal(3, size=(rows, columns))
    labels = matrix[:20_000, 0] - 3 + generator.logistic(size=min(rows, 20_000)) > 0
    matrix *= scales
    return matrix, labels


def table(rows):
    matrix, labels = arrays(rows, len(NUMBERS))
    generator = np.random.default_rng(1)
    factors = [
        pl.Series(name, [f"{name} {level}" for level in range(count)]).gather(
            generator.integers(count, size=rows)
        )
        for name, count in FACTORS.items()
    ]
    return pl.from_numpy(matrix, NUMBERS, orient="row").hstack(factors), labels


def with_labels(probabilities):
    return probabilities, np.asarray(probabilities) >= 0.5


def from_arrays(rows, columns=10):
    from sklearn.linear_model import LogisticRegression

    matrix, labels = arrays(max(rows, 20_000), columns)
    model = od.fit(matrix[:20_000], labels)
    peer = LogisticRegression(solver="newton-cholesky").fit(matrix[:20_000], labels)
    new = matrix[:rows]
    return Contest(
        ours=lambda: model.predict(new),
        peers=[Peer("scikit-learn", lambda: with_labels(peer.predict_proba(new)[:, 1]), needs="sklearn")],
    )


def from_frames(rows):
    from sklearn.compose import make_column_transformer
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder

    frame, labels = table(max(rows, 20_000))
    training = frame.head(20_000).with_columns(y=labels.astype(int))
    model, new = od.fit(training, "y"), frame.head(rows).to_pandas()
    encoder = make_column_transformer((OneHotEncoder(), list(FACTORS)), ("passthrough", NUMBERS))
    pipeline = make_pipeline(encoder, LogisticRegression(solver="newton-cholesky"))
    pipeline.fit(training.drop("y").to_pandas(), labels)
    peers = [
        Peer("scikit-learn pipeline", lambda: with_labels(pipeline.predict_proba(new)[:, 1]), needs="sklearn")
    ]
    if rows == 1:  # On ten million rows its dense matrix alone is 4 GB.
        from statsmodels.formula.api import logit

        fitted = logit("y ~ " + " + ".join([*NUMBERS, *FACTORS]), training.to_pandas()).fit(disp=0)
        peers.append(
            Peer("statsmodels formula", lambda: with_labels(fitted.predict(new)), needs="statsmodels")
        )
    return Contest(ours=lambda: model.predict(new), peers=peers)


@workload("predict-row", "Predict one row of an array, 10 columns")
def one_array_row():
    return from_arrays(1)


workload("predict-array", "Predictions from an array", shapes=BATCHES)(from_arrays)


@workload("predict-reasons", "Predict 1M x 10 with four reasons, from an array")
def with_reasons():
    from sklearn.linear_model import LogisticRegression

    matrix, labels = arrays(1_000_000)
    model = od.fit(matrix[:20_000], labels)
    peer = LogisticRegression(solver="newton-cholesky").fit(matrix[:20_000], labels)
    means = matrix[:20_000].mean(axis=0)
    names = np.array([f"x{number}" for number in range(1, 11)] + [None])

    def by_sorting():
        pushes = (matrix - means) * peer.coef_
        places = np.argsort(-pushes, axis=1)[:, :4]
        places[np.take_along_axis(pushes, places, axis=1) <= 0] = -1
        return with_labels(peer.predict_proba(matrix)[:, 1]), names[places]

    return Contest(
        ours=lambda: model.predict(matrix, reasons=4),
        peers=[Peer("scikit-learn and NumPy", by_sorting, needs="sklearn")],
    )


@workload("predict-frame-row", "Predict one row of a pandas frame, 6 numbers and 2 factors")
def one_frame_row():
    return from_frames(1)


@workload("predict-frame", "Predict 10M rows of a pandas frame, 6 numbers and 2 factors")
def tall_frame():
    return from_frames(10_000_000)

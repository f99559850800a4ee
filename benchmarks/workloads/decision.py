"""Counts at every threshold, AUC and the bootstrap, from raw labels and scores."""

import numpy as np

import oddsmith as od
from benchmarks.harness import Contest, Peer, workload


def sample(rows, event_rate=0.3):
    generator = np.random.default_rng(0)
    labels = generator.random(rows) < event_rate
    return labels, 1 / (1 + np.exp(1 - generator.normal(size=rows) - 1.5 * labels))


def rapidstats():
    import rapidstats

    return rapidstats


def sklearn_metrics():
    import sklearn.metrics

    return sklearn.metrics


@workload("sweep", "Counts at every threshold, 10M scores", target=3)
def sweep():
    labels, values = sample(10_000_000)
    return Contest(
        ours=lambda: od.scores(labels, probability=values).sweep(),
        peers=[
            # Only the four counts, although the sweep also gives four rates.
            Peer(
                "rapidstats",
                lambda: rapidstats().metrics.confusion_matrix_at_thresholds(
                    labels, values, metrics=["tp", "fp", "fn", "tn"]
                ),
                needs="rapidstats",
            ),
            Peer(
                "scikit-learn",
                lambda: sklearn_metrics().confusion_matrix_at_thresholds(labels, values),
                needs="sklearn",
            ),
        ],
    )


@workload("auc", "AUC, 10M scores", target=3)
def auc():
    labels, values = sample(10_000_000)
    return Contest(
        ours=lambda: od.scores(labels, probability=values).auc,
        peers=[
            Peer("rapidstats", lambda: rapidstats().metrics.roc_auc(labels, values), needs="rapidstats"),
            Peer("scikit-learn", lambda: sklearn_metrics().roc_auc_score(labels, values), needs="sklearn"),
        ],
    )


@workload("bootstrap", "1,000 bootstrap resamples of average precision, 100k scores", target=20)
def bootstrap():
    labels, values = sample(100_000)

    def peer(sampling):
        resampler = rapidstats().Bootstrap(1_000, seed=0, sampling_method=sampling)
        return resampler.average_precision(labels, values)

    return Contest(
        ours=lambda: od.scores(labels, probability=values).bootstrap("average_precision", resamples=1_000),
        peers=[Peer("rapidstats", lambda: peer("multinomial"), needs="rapidstats")],
    )

"""Monitoring a file, beside Evidently's drift report and beside our own predictions."""

import polars as pl

import oddsmith as od
from benchmarks import synthetic
from benchmarks.harness import SEARCHES, Contest, Peer, figure, race, workload

TRAINING_ROWS = 50_000


def model_and_file(rows, suffix):
    """A loaded model with a guarantee, its training rows, and a later file with labels."""
    table = pl.from_pandas(synthetic.frame(TRAINING_ROWS + rows, 20, (5, 12)))
    training = table.head(TRAINING_ROWS)
    SEARCHES.mkdir(parents=True, exist_ok=True)
    model = od.fit(training, "y", split=(60, 40)).decide("recall >= 0.9", confidence=0.95)
    model.save(SEARCHES / "monitored.json")
    path = SEARCHES / f"monitored-{rows}.{suffix}"
    later = table.tail(rows).with_columns(pl.col(pl.Float64).round_sig_figs(6))
    getattr(later, f"write_{suffix}")(path)
    return od.load(SEARCHES / "monitored.json"), training, path


def contest(rows):
    model, training, path = model_and_file(rows, "parquet")
    reference = training.to_pandas()

    def evidently():
        import pandas as pd
        from evidently import Report
        from evidently.presets import DataDriftPreset

        return Report([DataDriftPreset()]).run(pd.read_parquet(path), reference).dict()

    return Contest(lambda: model.monitor(path).drift(), [Peer("Evidently", evidently, "evidently")])


@workload("monitor", "Monitor 1M x 22, from Parquet", target=10)
def large():
    return contest(1_000_000)


@workload("monitor-small", "Monitor 2,000 x 22, from Parquet", target=10)
def small():
    return contest(2_000)


@figure("monitor-predict", "Monitoring's time over predicting's", target="1.5x")
def beside_predicting():
    cells = []
    for rows, suffix in ((1_000_000, "csv"), (1_000_000, "parquet"), (20_000, "csv")):
        model, _, path = model_and_file(rows, suffix)
        calls = {"monitor": lambda: model.monitor(path).ok, "predict": lambda: model.predict(path)}  # noqa: B023
        monitoring, predicting = (each.seconds for each in race(calls))
        cells.append(f"{rows:,} rows of {suffix}: {monitoring / predicting:.2f}x")
    return "; ".join(cells)

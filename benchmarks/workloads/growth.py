"""Time and memory at ten times the rows."""

import statistics
import time
import tracemalloc
from functools import partial

import oddsmith as od
from benchmarks import synthetic
from benchmarks.harness import figure


def cost(job):
    """Median seconds, and the peak of what NumPy and Python allocate."""
    job()
    seconds = []
    for _ in range(3):
        start = time.perf_counter()
        job()
        seconds.append(time.perf_counter() - start)
    tracemalloc.start()
    job()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return statistics.median(seconds), peak


def growth(set_up, rows):
    (seconds, peak), (more_seconds, higher_peak) = (cost(set_up(count)) for count in (rows, 10 * rows))
    return f"{more_seconds / seconds:.1f}x the time, {higher_peak / peak:.1f}x the memory"


def matrix_fit(rows):
    return partial(od.fit, *synthetic.binary(rows, 30))


def frame_fit(rows):
    return partial(od.fit, synthetic.frame(rows, 10, (5, 200)), "y")


def multinomial_fit(rows):
    return partial(od.fit, *synthetic.multinomial(rows, 20, 4))


def sparse_fit(rows):
    return partial(od.fit, *synthetic.sparse(rows, 20_000, 30), penalty=od.Ridge(1, standardize=False))


def guaranteed_threshold(rows):
    matrix, labels = synthetic.binary(rows, 1)
    return lambda: od.scores(labels, score=matrix[:, 0] + labels).choose("recall >= 0.9", confidence=0.95)


def prediction(rows):
    table = synthetic.frame(rows, 6, (5, 50))
    return partial(od.fit(table.head(50_000), "y").predict, table)


for job, size in (
    (matrix_fit, 500_000),
    (frame_fit, 300_000),
    (multinomial_fit, 200_000),
    (sparse_fit, 50_000),
    (guaranteed_threshold, 1_000_000),
    (prediction, 1_000_000),
):
    title = f"Ten times the rows: {job.__name__.replace('_', ' ')}, from {size:,}"
    figure(f"growth-{job.__name__.replace('_', '-')}", title, target="about 10x")(partial(growth, job, size))

"""Streaming and Dask. The streaming figures write 9 GB of Parquet under build/, and remove it afterwards."""

import multiprocessing
import os
import shutil
import time
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
import polars as pl

import oddsmith as od
from benchmarks import synthetic
from benchmarks.harness import LEFT_RUNNING, TOLERANCES, Contest, Peer, figure, workload
from benchmarks.memory import STATUS, resident_bytes
from benchmarks.workloads.fitting import binary_accuracy, estimates
from oddsmith.base.progress import listening

COLUMNS, ROWS_A_FILE = 20, 1_000_000
FOLDER = Path(__file__).parents[2] / "build" / "scale"
NETWORK = Path("/proc/net/dev")
CLUSTER_ROWS, CLUSTER_BLOCKS = 5_000_000, 20


def write_files(folder, count):
    """Every file has the same columns and slopes, and its own rows."""
    folder.mkdir(parents=True, exist_ok=True)
    for number in range(count):
        matrix, signal = synthetic.matrix_and_signal(ROWS_A_FILE, COLUMNS, order="F", batch=number)
        table = pl.from_numpy(matrix).with_columns(y=synthetic.labels(1.5 * signal[:, 0] - 3, number))
        table.write_parquet(folder / f"part-{number}.parquet", compression="snappy")


def leave_cache(folder):
    """Both sizes start on disk: otherwise only the smaller would still be in the system's cache."""
    os.sync()
    for path in folder.iterdir():
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def streamed_fit(folder):
    """With default options, and with the process's peak memory from its very start."""
    heard, start = [], time.perf_counter()
    with listening(heard.append):
        od.fit(folder, "y").coefficients()
    return heard.count(None), time.perf_counter() - start, resident_bytes("VmHWM")


def cold_fit(folder):
    leave_cache(folder)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(streamed_fit, folder).result()


@cache
def streamed(files):
    folder = FOLDER / str(files)
    try:
        write_files(folder, files)
        passes, seconds, peak = np.median([cold_fit(folder) for _ in range(3)], axis=0)
        return int(passes), seconds, peak
    finally:
        shutil.rmtree(folder, ignore_errors=True)


@figure("stream-50m", "Streamed fit: 50M x 20 of Parquet", target="at most 8 passes and 1.5 GB")
def long_stream():
    if not STATUS.exists():
        return "needs Linux"
    passes, seconds, peak = streamed(50)
    return f"{passes} passes, {peak / 1e9:.2f} GB, {seconds:.1f} s"


@figure("stream-growth", "Streamed fit: 50M rows against 5M", target="at most 11x the time, no more memory")
def growth():
    if not STATUS.exists():
        return "needs Linux"
    (_, short, small), (_, long, large) = streamed(5), streamed(50)
    memory = f"{large / small:.2f}x the memory ({small / 1e9:.2f} GB)"
    return f"{long / short:.1f}x the time ({short:.1f} s), {memory}"


@cache
def cluster():
    from distributed import Client, LocalCluster

    # Dask sets its workers' allocator and thread options in our own environment, where they would stay.
    LEFT_RUNNING.enter_context(patch.dict(os.environ))
    LEFT_RUNNING.callback(cluster.cache_clear)
    workers = LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
    )
    return LEFT_RUNNING.enter_context(Client(LEFT_RUNNING.enter_context(workers)))


def on_workers(values):
    import dask
    import dask.array as da

    blocks = np.array_split(values, CLUSTER_BLOCKS)
    futures = [
        cluster().scatter(block, workers=worker) for block, worker in zip(blocks, in_turn(), strict=False)
    ]
    arrays = [
        da.from_delayed(dask.delayed(future), block.shape, block.dtype)
        for future, block in zip(futures, blocks, strict=True)
    ]
    return da.concatenate(arrays).persist()


def in_turn():
    return sorted(cluster().nthreads()) * CLUSTER_BLOCKS


def dask_glm(solver, matrix, labels, tolerance):
    """`matrix` has its column of ones already. The solvers standardise it themselves, and give no errors."""
    from dask_glm import algorithms

    return getattr(algorithms, solver)(matrix, labels, tol=tolerance)


@workload("dask", "Dask: 5M x 20 on two worker processes, with standard errors", target=3)
def dask_fit():
    matrix, labels = synthetic.binary(CLUSTER_ROWS, COLUMNS)
    ours, with_ones = on_workers(matrix), on_workers(np.column_stack([np.ones(len(matrix)), matrix]))
    beside = on_workers(labels)
    # Its second-order solvers. Gradient descent is far slower, and the other two are meant for penalties.
    peers = [
        Peer(f"dask-glm {solver}", partial(dask_glm, solver, with_ones, beside), "dask_glm", TOLERANCES)
        for solver in ("newton", "lbfgs")
    ]
    return Contest(lambda: estimates(ours, beside), peers, binary_accuracy(matrix, labels))


def bytes_received():
    """By the loopback interface, which carries all of a local cluster's traffic."""
    lines = NETWORK.read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.strip().startswith("lo:"))


@figure("dask-bytes", "Dask: traffic in one Newton pass over 200 partitions x 20 columns", target="sums only")
def traffic():
    import dask.array as da

    if not NETWORK.exists():
        return "needs Linux"
    cluster()
    random, partitions = da.random.default_rng(0), 200
    matrix = random.normal(size=(partitions * 10_000, COLUMNS), chunks=(10_000, COLUMNS)).persist()
    labels = (random.logistic(size=len(matrix), chunks=10_000) < matrix[:, 0]).persist()
    marks = []
    with listening(lambda stage: stage or marks.append((bytes_received(), time.perf_counter()))):
        od.fit(matrix, labels)
    (sample, _), *passes = np.diff(marks[1:], axis=0)
    # Now and then Dask also moves a partition, to balance its workers.
    sent, seconds = np.min(passes, axis=0)
    each = f"{sent / partitions / 1e3:.1f} kB and {1e3 * seconds / partitions:.1f} ms a partition"
    return f"{sent / 1e6:.1f} MB: {each}; {sample / 1e6:.0f} MB in the pass that draws the sample"

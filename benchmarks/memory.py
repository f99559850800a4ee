"""The memory that a fit adds, as a share of its matrix. Each figure comes from a fresh process."""

import multiprocessing
import re
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np

import oddsmith as od
from benchmarks import synthetic
from benchmarks.harness import figure

ROWS, WARM_UP_ROWS = 1_000_000, 100_000
COLUMNS = {"float64": 50, "float32": 100, "uint8": 200}
STATUS = Path("/proc/self/status")


def resident_bytes(field):
    return 1024 * int(re.search(rf"{field}:\s+(\d+)", STATUS.read_text())[1])


def added_memory(dtype, order):
    matrix, labels = synthetic.binary(ROWS, COLUMNS[dtype], dtype=dtype, order=order)
    # Imports and compiled code cost the same at any size, so they are paid first.
    od.fit(np.array(matrix[:WARM_UP_ROWS], order=order), labels[:WARM_UP_ROWS]).coefficients()
    Path("/proc/self/clear_refs").write_text("5")  # Resets this process's recorded peak.
    before = resident_bytes("VmRSS")
    od.fit(matrix, labels).coefficients()
    added = resident_bytes("VmHWM") - before
    return f"{added / matrix.nbytes:.0%} ({added / 1e6:.0f} of {matrix.nbytes / 1e6:.0f} MB)"


def in_fresh_process(dtype, order):
    if not STATUS.exists():
        return "needs Linux"
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(added_memory, dtype, order).result()


for dtype, columns in COLUMNS.items():
    for order, layout in {"C": "C", "F": "Fortran"}.items():
        title = f"Memory added by a fit: 1M x {columns}, {dtype}, {layout} order"
        register = figure(f"memory-{dtype}-{layout.lower()}", title, target="at most 25%")
        register(partial(in_fresh_process, dtype, order))

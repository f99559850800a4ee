"""Keeps a run of thousands of tests, on several processes, from wasting the cores."""

import gc
import os

# An idle BLAS thread spins for 2 to this power cycles, which by default takes a core from another process.
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "12")


def pytest_collection_finish():
    """The tests and the libraries stay to the end, so collections of garbage needn't visit them."""
    gc.freeze()
    gc.set_threshold(20_000)

import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy  # noqa: F401 - it loads the BLAS.
import pytest
from threadpoolctl import threadpool_info

from oddsmith.base.threads import in_threads, own_threads, thread_count


@pytest.fixture(autouse=True)
def three_threads(monkeypatch):
    monkeypatch.setenv("ODDSMITH_THREADS", "3")


def test_each_task_runs_once_and_results_keep_their_order():
    runs = []

    def square(number):
        time.sleep(0.002 * (number % 3))
        runs.append((number, threading.get_ident(), thread_count()))
        return number**2

    assert list(in_threads(square, range(40))) == [number**2 for number in range(40)]
    numbers, threads, allowed = zip(*runs, strict=True)
    assert sorted(numbers) == list(range(40))
    assert 1 < len(set(threads)) <= 3
    assert set(allowed) == {1}
    assert thread_count() == 3


def test_the_error_is_the_first_tasks_and_stops_the_rest():
    started = []

    def fail(number):
        started.append(number)
        time.sleep(0.05 * (number == 0))
        raise ValueError(f"task {number}")

    with pytest.raises(ValueError, match="task 0"):
        list(in_threads(fail, range(100)))
    assert len(started) <= 7


def test_threads_last_through_many_passes_and_then_end():
    def worker(_):
        time.sleep(0.002)
        return threading.current_thread()

    with own_threads():
        seen = {thread for _ in range(5) for thread in in_threads(worker, range(9))}
    helpers = seen - {threading.current_thread()}
    assert 1 <= len(helpers) <= 2
    assert not any(thread.is_alive() for thread in helpers)


def test_no_task_outlives_an_error_on_lasting_threads():
    running = set()

    def fail_first(number):
        running.add(number)
        time.sleep(0.05 if number else 0.01)
        running.remove(number)
        return 1 / number

    with own_threads():
        with pytest.raises(ZeroDivisionError):
            list(in_threads(fail_first, range(9)))
        assert not running


def blas_threads():
    return {each["num_threads"] for each in threadpool_info() if "numpy" in each["filepath"]}


def test_blas_is_held_from_any_thread_and_restored_by_the_last_to_leave():
    first, second = own_threads(), own_threads()
    with ThreadPoolExecutor(1) as one, ThreadPoolExecutor(1) as other:
        before = blas_threads()
        with own_threads():
            pass
        one.submit(first.__enter__).result()
        held = blas_threads()
        other.submit(second.__enter__).result()
        one.submit(first.__exit__, None, None, None).result()
        still_held = blas_threads()
        other.submit(second.__exit__, None, None, None).result()
        after = blas_threads()
    if before <= {1}:
        pytest.skip("NumPy's BLAS has one thread anyway")
    assert (held, still_held, after) == ({1}, {1}, before)


LATE_SCIPY = """
import numpy
from threadpoolctl import threadpool_info
from oddsmith.base.threads import own_threads, scipy_linalg

def counts():
    print(sorted(each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"))

with own_threads():
    scipy_linalg()
    counts()
counts()
with own_threads():
    counts()
"""


def test_scipys_blas_is_held_although_it_loads_late():
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "2"}
    printed = subprocess.check_output([sys.executable, "-c", LATE_SCIPY], env=environment, text=True)
    during, between, again = printed.splitlines()
    if between != "[2, 2]":
        assert "1" not in between or len(os.sched_getaffinity(0)) == 1
        pytest.skip("NumPy and SciPy don't each have a BLAS of several threads here")
    assert during == again == "[1, 1]"

import threading
import time

import pytest

from oddsmith.base.threads import in_threads, thread_count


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

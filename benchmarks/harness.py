"""Time oddsmith beside its peers: one run, the same data and cores, public calls, medians.

A module in the folder `workloads` registers its workloads, and `python -m benchmarks` finds them:

    @workload("auc", "AUC, 10M scores", target=3)
    def auc():
        labels, scores = ...  # set-up is not timed
        return Contest(
            ours=lambda: od.scores(labels, score=scores).auc,
            peers=[Peer("rapidstats", lambda: rapidstats_auc(labels, scores), needs="rapidstats")],
        )

With `shapes`, the set-up is called with each one's arguments, and the row gives the median and worst ratios.
Import a peer inside its call, so that one that isn't installed is reported and breaks nothing.
"""

import gc
import importlib.metadata
import importlib.util
import json
import re
import statistics
import time
import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

ALLOWED_GAP = 1e-8
TOLERANCES = tuple(10.0**-power for power in range(15))
SECONDS_A_CONTENDER = 1.0
# BLAS threads spin for a while after a call, and would take cores from the next contender.
SETTLING_SECONDS = 0.15
FEWEST_REPEATS, MOST_REPEATS = 3, 200
SEARCHES = Path(__file__).parent.parent / "build" / "benchmarks"


class MissingInputError(Exception):
    """Raised by a set-up whose data isn't on this machine."""


@dataclass(frozen=True)
class Peer:
    """Another tool's way to do the job. `needs` is the module that it imports.

    With `tolerances` (loosest first), `call` takes one, and gets the loosest that is accurate enough.
    """

    name: str
    call: Callable
    needs: str | None = None
    tolerances: Sequence[float] = ()


@dataclass(frozen=True)
class Accuracy:
    """`objective` judges what a contender returns; `optimum` finds its least value (or values, on a path)."""

    objective: Callable
    optimum: Callable


@dataclass(frozen=True)
class Contest:
    """Where contenders fit different models, `judge` says in a few words how good each one's is."""

    ours: Callable
    peers: Sequence[Peer]
    accuracy: Accuracy | None = None
    judge: Callable | None = None


@dataclass(frozen=True)
class Workload:
    """`set_ups` has one for each shape, by its description, which is empty if there is only one."""

    name: str
    title: str
    target: float
    set_ups: Mapping[str, Callable[[], Contest]]


@dataclass(frozen=True)
class Figure:
    """Something measured that isn't a race, such as memory.

    `measure` returns the text of its cell, or those of several `columns`, which then have no target.
    """

    name: str
    title: str
    target: str | None
    measure: Callable[[], str | tuple[str, ...]]
    columns: tuple[str, ...]

    def cells(self):
        measured = self.measure()
        return (self.title, *measured) if self.target is None else (self.title, measured, self.target)


@dataclass(frozen=True)
class Timing:
    """A contender's median time, or why it has none that counts."""

    name: str
    seconds: float | None = None
    problem: str | None = None
    quality: str | None = None


WORKLOADS: list[Workload] = []
FIGURES: list[Figure] = []
# What a job leaves running, to be stopped before the next is timed.
LEFT_RUNNING = ExitStack()


def workload(name, title, *, target=2, shapes=None):
    """Register a set-up. `target` is the fastest peer's time over oddsmith's."""

    def register(set_up):
        set_ups = {shape: partial(set_up, *arguments) for shape, arguments in (shapes or {"": ()}).items()}
        WORKLOADS.append(Workload(name, title, target, set_ups))
        return set_up

    return register


def figure(name, title, *, target=None, columns=("Measure", "oddsmith", "Target")):
    def register(measure):
        FIGURES.append(Figure(name, title, target, measure, columns))
        return measure

    return register


def relative_gap(objective, optimum):
    """Unsigned, so that an optimum remembered from other data fails the check and can't pass it."""
    return float(np.max(np.abs(np.asarray(objective) / optimum - 1)))


def loosest_tolerance(call, gap, tolerances=TOLERANCES):
    """The first tolerance at which `call` comes close enough to the optimum, or None."""
    return next((tolerance for tolerance in tolerances if gap(call(tolerance)) <= ALLOWED_GAP), None)


def remembered(key, search):
    """A search's answer, kept on disk: finding optima and tolerances takes far longer than timing."""
    path = SEARCHES / f"{key}.json"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(np.asarray(search()).tolist()))
    return json.loads(path.read_text())


def version(module):
    try:
        return importlib.metadata.version({"sklearn": "scikit-learn"}.get(module, module))
    except importlib.metadata.PackageNotFoundError:
        return "missing"


def timed(call):
    start = time.perf_counter()
    result = call()
    return time.perf_counter() - start, result


def race(calls, gap=None, repeats=None, judge=None):
    """Warm each call up, then time them in turns, so that a drift in the machine's speed hits all alike."""
    samples, rounds, problems, qualities = {}, {}, {}, {}
    for name, call in calls.items():
        _, result = timed(call)
        if gap and not (distance := gap(result)) <= ALLOWED_GAP:
            problems[name] = f"{distance:.0e} from the optimum"
        qualities[name] = judge(result) if judge else None
        samples[name] = []
    del result
    gc.collect()
    for turn in range(repeats or MOST_REPEATS):
        for name, call in calls.items():
            if turn < rounds.get(name, 1):
                if min(samples[name], default=1) > 0.02:
                    time.sleep(SETTLING_SECONDS)
                samples[name].append(timed(call)[0])
                rounds[name] = repeats or affordable_repeats(min(samples[name]))
    return [
        Timing(name, statistics.median(samples[name]), problems.get(name), qualities[name]) for name in calls
    ]


def affordable_repeats(seconds):
    if seconds > 2.5 * SECONDS_A_CONTENDER:
        return 1
    return max(FEWEST_REPEATS, int(SECONDS_A_CONTENDER / seconds))


def enter(peer, key, gap):
    """A peer's name and call, ready to race; or a Timing that says why it can't."""
    if peer.needs and importlib.util.find_spec(peer.needs) is None:
        return Timing(peer.name, problem="missing")
    if not peer.tolerances:
        return peer.name, peer.call
    tolerance = remembered(
        f"{key}-{peer.name}-{version(peer.needs) if peer.needs else ''}",
        lambda: loosest_tolerance(peer.call, gap, peer.tolerances),
    )
    if tolerance is None:
        return Timing(peer.name, problem="never reaches the optimum")
    return f"{peer.name} (tol {tolerance:.0e})", lambda: peer.call(tolerance)


def run(job, shape, *, ours=True, peers=True, repeats=None):
    """Timings for one shape of a workload. oddsmith's, when asked for, comes first."""
    key = "-".join([job.name, *re.findall(r"\w+", shape)])
    try:
        contest = job.set_ups[shape]()
    except MissingInputError as error:
        return [Timing("oddsmith", problem=str(error))]
    with warnings.catch_warnings():
        # Peers warn about loose tolerances; the accuracy check is the judge of those.
        warnings.simplefilter("ignore")
        gap = gap_function(key, contest.accuracy)
        entries = [enter(peer, key, gap) for peer in contest.peers] if peers else []
        absent = [entry for entry in entries if isinstance(entry, Timing)]
        calls = {"oddsmith": contest.ours} if ours else {}
        calls.update(entry for entry in entries if not isinstance(entry, Timing))
        return (race(calls, gap, repeats, contest.judge) if calls else []) + absent


def gap_function(key, accuracy):
    if accuracy is None:
        return None
    optimum = np.asarray(remembered(f"{key}-optimum", accuracy.optimum))
    return lambda result: relative_gap(accuracy.objective(result), optimum)

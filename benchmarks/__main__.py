"""Run the benchmarks and print a Markdown table."""

import argparse
import importlib
import os
import pkgutil
import platform
import shutil
import sys
from fnmatch import fnmatch
from pathlib import Path

from benchmarks import harness

LIBRARIES = [
    "oddsmith",
    "numpy",
    "scipy",
    "numba",
    "polars",
    "sklearn",
    "statsmodels",
    "glum",
    "rapidstats",
    "adelie",
    "gpboost",
    "svy",
    "lightgbm",
    "interpret-core",
]


def options():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("patterns", nargs="*", default=["*"], help="workload names, such as tall or 'small*'")
    parser.add_argument("--only", choices=["oddsmith", "peers"], help="time one side")
    parser.add_argument("--repeats", type=int, help="timed calls each (default: fewer for slow calls)")
    parser.add_argument("--list", action="store_true", help="name the workloads and stop")
    parser.add_argument("--fresh", action="store_true", help="search again for optima and peers' tolerances")
    return parser.parse_args()


def discover():
    for module in pkgutil.iter_modules([str(Path(__file__).parent / "workloads")]):
        importlib.import_module(f"benchmarks.workloads.{module.name}")
    importlib.import_module("benchmarks.memory")


def machine():
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    versions = ", ".join(f"{name} {harness.version(name)}" for name in LIBRARIES)
    return (
        f"{next(names, platform.machine())}, {cores} cores, {platform.system()}, "
        f"Python {platform.python_version()}.\n{versions}.\n"
    )


def duration(timing):
    parts = []
    if timing.seconds is not None:
        parts.append(f"{timing.seconds * 1000:.3g} ms" if timing.seconds < 0.1 else f"{timing.seconds:.3g} s")
    parts += [f"({remark})" for remark in (timing.quality, timing.problem) if remark]
    return " ".join(parts)


def cells(job, timings):
    ours = next((timing for timing in timings if timing.name == "oddsmith"), None)
    peers = [timing for timing in timings if timing is not ours]
    peers.sort(key=lambda timing: (timing.problem is not None, timing.seconds or 0))
    described = [f"{peer.name} {duration(peer)}" for peer in peers]
    ratio = ""
    if ours and peers and not ours.problem and not peers[0].problem:
        gain = peers[0].seconds / ours.seconds
        ratio = f"{gain:.1f}x" + ("" if gain >= job.target else " (short)")
    fastest, others = "".join(described[:1]), "; ".join(described[1:])
    return job.title, duration(ours) if ours else "", fastest, ratio, f"{job.target:g}x", others


def print_row(*row):
    print("| " + " | ".join(row) + " |", flush=True)


def print_header(*names):
    print()
    print_row(*names)
    print_row(*["---"] * len(names))


def main():
    asked = options()
    discover()

    def chosen(jobs):
        return [job for job in jobs if any(fnmatch(job.name, pattern) for pattern in asked.patterns)]

    workloads, figures = chosen(harness.WORKLOADS), chosen(harness.FIGURES)
    if not workloads and not figures:
        sys.exit(f"No workload matches {' '.join(asked.patterns)}. See their names with --list.")
    if asked.list:
        print("\n".join(f"{job.name:24}{job.title}" for job in workloads + figures))
        return
    if asked.fresh:
        shutil.rmtree(harness.SEARCHES, ignore_errors=True)
    print(machine(), end="")
    sides = {"ours": asked.only != "peers", "peers": asked.only != "oddsmith"}
    if workloads:
        print_header("Workload", "oddsmith", "Fastest peer", "Ratio", "Target", "Other peers")
        for job in workloads:
          for shape in job.set_ups:
            with harness.LEFT_RUNNING:
                import time; t=time.time()
                print_row(shape, *cells(job, harness.run(job, shape, repeats=asked.repeats, **sides)), str(round(time.time()-t)))
    if figures and sides["ours"]:
        print_header("Measure", "oddsmith", "Target")
        for job in figures:
            with harness.LEFT_RUNNING:
                print_row(job.title, job.measure(), job.target)


if __name__ == "__main__":
    main()

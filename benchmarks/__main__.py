"""Run the benchmarks and print Markdown tables."""

import argparse
import importlib
import os
import pkgutil
import platform
import shutil
import sys
from fnmatch import fnmatch
from pathlib import Path

from benchmarks import harness, tables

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
    parser.add_argument(
        "patterns", nargs="*", default=["*"], help="workloads or tables: tall, 'small*', standing"
    )
    purpose = parser.add_mutually_exclusive_group()
    purpose.add_argument("--only", choices=["oddsmith", "peers"], help="time one side")
    purpose.add_argument("--publish", action="store_true", help="write the rows into docs/benchmarks.md")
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


def race(job, asked, columns):
    """A workload's row. Every shape and peer goes to standard error, so that the table can be copied."""
    sides = {"ours": asked.only != "peers", "peers": asked.only != "oddsmith"}
    outcomes = []
    for shape in job.set_ups:
        with harness.LEFT_RUNNING:
            outcome = tables.Outcome(harness.run(job, shape, repeats=asked.repeats, **sides))
        details = [job.name, shape, tables.ratio_text(outcome.ratio, job.target), *outcome.times()]
        print("    " + "; ".join(filter(None, details)), file=sys.stderr)
        outcomes.append(outcome)
    return tables.workload_row(job, outcomes, columns)


def rows(table, jobs, asked):
    """The columns and the cells of each job's row."""
    columns = tables.SEVERAL_SHAPES if table == "standing" else tables.ONE_SHAPE
    for job in jobs:
        if isinstance(job, harness.Workload):
            yield columns, race(job, asked, columns)
        elif asked.only != "peers":
            with harness.LEFT_RUNNING:
                yield job.columns, job.cells()


def print_table(table, jobs, asked):
    header = None
    for columns, cells in rows(table, jobs, asked):
        if columns != header:
            header = columns
            print("", tables.line(columns), tables.line(["---"] * len(columns)), sep="\n")
        print(tables.line(cells), flush=True)
        if asked.publish and not tables.publish(cells):
            print(f"    {tables.PAGE.name} has no such row yet.", file=sys.stderr)


def main():
    asked = options()
    discover()
    jobs = [
        job
        for job in harness.WORKLOADS + harness.FIGURES
        if any(fnmatch(job.name, each) or each == tables.table_of(job) for each in asked.patterns)
    ]
    if not jobs:
        sys.exit(f"No workload matches {' '.join(asked.patterns)}. See their names with --list.")
    if asked.list:
        print("\n".join(f"{tables.table_of(job):12}{job.name:30}{job.title}" for job in jobs))
        return
    if asked.fresh:
        shutil.rmtree(harness.SEARCHES, ignore_errors=True)
    print(machine(), end="")
    for table in tables.TABLES:
        print_table(table, [job for job in jobs if tables.table_of(job) == table], asked)


if __name__ == "__main__":
    main()

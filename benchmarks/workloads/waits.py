"""What a user waits for: each command and kind of model, from the call to the summary or the page."""

import os
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from functools import cache, partial

import numpy as np
import polars as pl

import oddsmith as od
from benchmarks import synthetic
from benchmarks.harness import SEARCHES, figure, timed
from benchmarks.workloads.commands import command

SMALL_ROWS, LARGE_ROWS = 2_000, 200_000
SET_ROWS = 10
COLUMNS = ("Job", "Small", "First run", "Busy", "Large", "First run", "Busy")
TERMS = " + ".join([*(f"x{number}" for number in range(1, 11)), "f1", "f2"])
PLAIN = f"y ~ {TERMS}"
GUARANTEE = ("--split", "60/20/20", "--rule", "recall >= 0.9", "--confidence", "0.95")
SURVEY = ("--sampling", "weight", "--strata", "stratum", "--cluster", "unit")

# By name: the title, and the command's words. Each finds the files as {data}, {model} and in {folder}.
JOBS = {
    "fit": ("`fit`", "fit", "{data}", PLAIN),
    "report": (
        "`fit`, a guarantee and a report",
        "fit",
        "{data}",
        PLAIN,
        *GUARANTEE,
        "--report",
        "{folder}/fit.html",
    ),
    "paper": ("`fit`, a paper in Word", "fit", "{data}", PLAIN, "--report", "{folder}/fit.docx"),
    "lasso": ("`fit`, tuned lasso", "fit", "{data}", PLAIN, "--penalty", "lasso"),
    "multinomial": ("`fit`, multinomial", "fit", "{data}", f"grade ~ {TERMS}"),
    "survey": ("`fit`, a survey", "fit", "{data}", PLAIN, *SURVEY),
    "mixed": ("`fit`, a random intercept", "fit", "{data}", f"{PLAIN} + (1 | set)"),
    "crossed": ("`fit`, crossed intercepts", "fit", "{data}", f"{PLAIN} + (1 | set) + (1 | unit)"),
    "conditional": ("`fit`, matched sets", "fit", "{data}", f"{PLAIN} + strata(set)"),
    "curves": ("`fit`, curves and pairs", "fit", "{predictors}", "y ~ s(.) + pairs()"),
    "scorecard": ("`fit`, a scorecard", "fit", "{predictors}", "y ~ bins(.)", "--points"),
    "impute": ("`fit`, 20 imputations", "fit", "{data}", f"{PLAIN} + gappy", "--missing", "impute"),
    "validate": ("`analyse`, 200 bootstrap refits", "analyse", "{data}", PLAIN, "--validate"),
    "analyse": ("`analyse`, profile intervals", "analyse", "{data}", PLAIN, "--interval", "profile"),
    "threshold": (
        "`threshold`",
        "threshold",
        "{data}",
        "--label",
        "y",
        "--score",
        "score",
        "--rule",
        "max f1",
    ),
    "decide": ("`decide`", "decide", "{model}", "--data", "{data}", "--rule", "recall >= 0.8"),
    "predict": ("`predict`", "predict", "{model}", "{data}", "--output", "{folder}/scored.csv"),
    "evaluate": ("`evaluate`", "evaluate", "{model}", "{data}"),
    "monitor": (
        "`monitor`, with its report",
        "monitor",
        "{model}",
        "{data}",
        "--report",
        "{folder}/drift.html",
    ),
    "describe": ("`describe`", "describe", "{data}"),
    "characteristics": ("`characteristics`", "characteristics", "{predictors}", "y"),
    "screen": ("`screen`", "screen", "{predictors}", "y"),
    "show": ("`show`", "show", "{model}"),
    "export": ("`export`, as SQL", "export", "{model}", "--to", "sql"),
    "worksheet": ("`worksheet`", "worksheet", "--output", "{folder}/worksheet.html"),
}


@cache
def files(rows):
    """Ten numbers, two factors and a label; the same with what designs need; and a model of them."""
    predictors = pl.from_pandas(synthetic.frame(rows, 10, (5, 12), seed=40))
    predictors = predictors.with_columns(pl.col(pl.Float64).round_sig_figs(6))
    random = np.random.default_rng(40)
    units = random.integers(200, size=rows)
    labels = predictors["y"].to_numpy()
    # Rows that are sorted by a noisy copy of their label make sets whose rates differ.
    sets = (labels + random.normal(0, 1.5, rows)).argsort().argsort() // SET_ROWS
    data = predictors.with_columns(
        set=sets,
        score=random.normal(labels).round(6),
        unit=units,
        stratum=units % 50,
        weight=random.lognormal(5, 0.7, rows).round(2),
        grade=np.array(list("abcd"))[labels + random.integers(3, size=rows)],
        gappy=np.where(random.random(rows) < 0.15, np.nan, random.normal(labels).round(3)),
    ).fill_nan(None)

    SEARCHES.mkdir(parents=True, exist_ok=True)
    names = {"data": "data.csv", "predictors": "predictors.csv", "model": "model.json"}
    paths = {key: SEARCHES / f"waits-{rows}-{name}" for key, name in names.items()}
    data.write_csv(paths["data"])
    predictors.write_csv(paths["predictors"])
    od.fit(paths["data"], PLAIN, split=(60, 40)).decide("recall >= 0.9").save(paths["model"])
    return paths


@contextmanager
def busy_process():
    """One that keeps a core busy."""
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as process:
        try:
            yield
        finally:
            process.kill()


def waits(words, rows):
    """The usual time, the first run's, and that beside a busy process. Each job starts with empty caches."""
    with tempfile.TemporaryDirectory() as folder:
        caches = dict.fromkeys(["NUMBA_CACHE_DIR", "XDG_CACHE_HOME"], os.path.join(folder, "caches"))
        call = command(
            "-m", "oddsmith", *(word.format(folder=folder, **files(rows)) for word in words), **caches
        )
        first, _ = timed(call)
        usual, _ = timed(call)
        with busy_process():
            busy, _ = timed(call)
    return usual, first, busy


def measure(words):
    command("-m", "compileall", "-q", *od.__path__)()  # As an installer does.
    return tuple(f"{seconds:.1f} s" for rows in (SMALL_ROWS, LARGE_ROWS) for seconds in waits(words, rows))


for name, (title, *words) in JOBS.items():
    figure(f"wait-{name}", title, columns=COLUMNS)(partial(measure, words))

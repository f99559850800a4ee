"""The time from a click in the app until its results are drawn, beside the command that writes a report."""

import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.harness import MissingInputError, figure

CREDIT = Path(__file__).parents[2] / "examples" / "credit.csv"
PROGRAM = [sys.executable, "-m", "oddsmith"]

# Seconds until the server has answered all that the click asked, and every chart is drawn.
CLICK = """async key => {
    const results = document.getElementById("results");
    const start = performance.now();
    document.querySelector(`[data-key="${key}"]`).click();
    do await new Promise(resume => setTimeout(resume, 2));
    while ("busy" in document.body.dataset || (results.children.length && !("drawn" in results.dataset)));
    await new Promise(resume => requestAnimationFrame(() => setTimeout(resume)));
    return (performance.now() - start) / 1000;
}"""
# Each of these clicks leaves a model that hasn't been fitted before.
UNTICKED = ("Expenses", "Debt", "Time", "Age", "Marital")


@contextmanager
def opened(path):
    """A function that clicks in the app, which has this table open; and the seconds that opening took."""
    if not (chromium := shutil.which("chromium")):
        raise MissingInputError("chromium is not installed")
    from playwright.sync_api import sync_playwright

    command = [*PROGRAM, "app", str(path), "--no-browser"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with sync_playwright() as playwright, subprocess.Popen(command, text=True, **pipes) as server:
        try:
            page = playwright.chromium.launch(executable_path=chromium).new_page()
            address = server.stdout.readline().strip()
            start = time.perf_counter()
            page.goto(address)
            page.wait_for_selector(".columns", timeout=120_000)
            yield (lambda key: page.evaluate(CLICK, key)), time.perf_counter() - start
            assert not page.inner_text("#notice")
        finally:
            server.terminate()


def command_seconds(folder):
    options = ["--event", "bad", "--missing", "indicator", "--split", "60/20/20", "--report", "credit.html"]
    start = time.perf_counter()
    subprocess.run([*PROGRAM, "fit", CREDIT, "Status", *options], cwd=folder, capture_output=True, check=True)
    return time.perf_counter() - start


@figure("app-click", "A click in the app on credit.csv, against fit --report", target="a fifth")
def small():
    with tempfile.TemporaryDirectory() as folder:
        command = statistics.median(command_seconds(folder) for _ in range(3))
    with opened(CREDIT) as (click, _):
        for key in ("outcome Status", "event bad", "invited"):
            click(key)
        seconds = statistics.median(click(f"predictor {name}") for name in UNTICKED)
    return f"{seconds:.2f} s against {command:.2f} s: {seconds / command:.2f} of it"


@figure("app-million", "The app on 1M x 14", target="usable")
def large():
    rows = 1_000_000
    noise = np.random.default_rng(0).normal(size=rows).round(3)
    table = pl.read_csv(CREDIT).sample(rows, with_replacement=True, seed=0)
    with tempfile.TemporaryDirectory() as folder:
        table.with_columns(pl.col("Amount") + noise).write_csv(path := Path(folder) / "million.csv")
        with opened(path) as (click, opening):
            times = {"opening": opening, "ranking": click("outcome Status") + click("event bad")}
            times["one predictor"] = click("predictor Seniority")
            click("all")
            times["a click among 13"] = statistics.median(click(f"predictor {name}") for name in UNTICKED[:3])
            click("step threshold")
            times["a rule"] = click("rule recall")
    return "; ".join(f"{name} {seconds:.1f} s" for name, seconds in times.items())

"""The report's size, the time to write it, and the time that its page takes to follow a drag."""

import shutil
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
from scipy import sparse

import oddsmith as od
from benchmarks.harness import MissingInputError, figure

TARGET = "under 2 s and 3 MB"
SPLIT = (0.6, 0.2, 0.2)
# Each move of the threshold, until all five charts have been laid out again.
DRAG = """async () => {
  const slider = document.getElementById("slider");
  const frame = () => new Promise(requestAnimationFrame), times = [];
  slider.scrollIntoView();
  for (let move = 0; move < 120; move++) {
    const start = performance.now();
    slider.dispatchEvent(new KeyboardEvent("keydown", { key: move % 40 < 20 ? "PageUp" : "PageDown" }));
    await frame();
    times.push(performance.now() - start);
  }
  return times;
}"""


def sample(rows):
    generator = np.random.default_rng(0)
    x = generator.normal(size=(rows, 3))
    return x, x @ [1, -0.5, 0.2] - 1 + generator.logistic(size=rows) > 0


def decided(rows):
    return od.fit(*sample(rows), split=SPLIT).decide("recall >= 0.9", confidence=0.95)


def written(model):
    """The first report also works out the statistics that a model keeps. Each one resamples afresh."""
    with tempfile.TemporaryDirectory() as folder:
        path, times = Path(folder) / "report.html", []
        for _ in range(2):
            start = time.perf_counter()
            model.report(path)
            times.append(time.perf_counter() - start)
        return f"{times[1]:.2f} s ({times[0]:.2f} s the first time), {path.stat().st_size / 1e6:.2f} MB"


@figure("report-small", "Report, 1,000 rows", target=TARGET)
def small():
    return written(decided(1_000))


@figure("report-tall", "Report, 10M rows", target=TARGET)
def tall():
    return written(decided(10_000_000))


@figure("report-levels", "Report, 200k rows and 5,000 levels", target=TARGET)
def levels():
    x, labels = sample(200_000)
    table = pl.DataFrame(
        {"y": labels, "x": x[:, 0], "site": [f"site {row % 5_000}" for row in range(len(x))]}
    )
    return written(od.fit(table, "y ~ x + site", penalty=od.Ridge(100), split=SPLIT))


@figure("report-wide", "Report, 20k rows and 100,000 sparse columns", target=TARGET)
def wide():
    matrix = sparse.random_array((20_000, 100_000), density=5e-4, rng=0, format="csr")
    return written(od.fit(matrix, sample(20_000)[1], penalty=od.Ridge(10, standardize=False), split=SPLIT))


@figure("report-drag", "A move of the report's threshold, in Chromium", target="one frame, 17 ms")
def drag():
    if not (chromium := shutil.which("chromium")):
        raise MissingInputError("chromium is not installed")
    from playwright.sync_api import sync_playwright

    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        decided(100_000).report(path := Path(folder) / "report.html")
        page = playwright.chromium.launch(executable_path=chromium).new_page()
        page.goto(path.as_uri())
        page.wait_for_selector("body[data-drawn]")
        times = page.evaluate(DRAG)
    return (
        f"{statistics.median(times):.0f} ms (9 in 10 within {statistics.quantiles(times, n=10)[-1]:.0f} ms)"
    )

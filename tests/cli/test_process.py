"""The program as a process: its imports, pipes, signals and progress."""

import signal
import subprocess
import sys
import time

from oddsmith.base.progress import announce, count_pass
from oddsmith.cli import progress

PROGRAM = [sys.executable, "-m", "oddsmith"]
FIT = "fit credit.csv Status --event bad"
STALLED = """
import signal, time
from oddsmith.base.progress import announce
from oddsmith.cli import main
from oddsmith.cli.commands import fit
signal.signal(signal.SIGINT, signal.default_int_handler)  # A job in the background starts without it.
fit.fit = lambda *arguments, **keywords: (announce("Stalling"), time.sleep(60))
main()
"""


def imported_by(line):
    words = [sys.executable, "-X", "importtime", *PROGRAM[1:], *line.split()]
    report = subprocess.run(words, capture_output=True, text=True, check=True).stderr
    return {row.rpartition("|")[2].strip().partition(".")[0] for row in report.splitlines()}


def test_only_what_is_needed_is_imported(folder):
    assert imported_by("fit --help") & {"argparse", "numpy", "polars"} == {"argparse"}
    assert imported_by(FIT) & {"numpy", "numba", "scipy", "pandas", "altair", "jinja2"} == {"numpy"}


def test_a_closed_pipe_is_quiet(folder):
    words = [*PROGRAM, "predict", "credit.json", "credit.csv", "--quiet"]
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)


def test_ctrl_c_stops_a_command_that_has_shown_progress(folder):
    words = [sys.executable, "-c", STALLED, *FIT.split(), "--save", "new.json"]
    with subprocess.Popen(words, stderr=subprocess.PIPE, text=True) as process:
        assert process.stderr.readline().startswith("Stalling")
        process.send_signal(signal.SIGINT)
        assert (process.stderr.read(), process.wait()) == ("Stopped.\n", 130)
    assert not (folder / "new.json").exists()


def test_progress_shows_only_on_long_work(monkeypatch, capsys):
    with progress.showing_progress():
        announce("Brief")
    monkeypatch.setattr(progress, "PATIENCE", 0)
    with progress.showing_progress():
        announce("Fitting")
        count_pass()
        count_pass()
        seen, deadline = "", time.monotonic() + 20
        while not seen and time.monotonic() < deadline:
            time.sleep(0.05)
            seen = capsys.readouterr().err
    assert seen.startswith("Fitting, 2 passes (")
    assert "\r" not in seen

"""R as a peer. It is started, and reads its table, in the warm-up, so only the call itself is timed."""

import shutil
import subprocess
import tempfile
from functools import cache
from pathlib import Path

from benchmarks.harness import LEFT_RUNNING, Peer

SESSION = """
suppressPackageStartupMessages(library({package}))
table <- read.csv(commandArgs(TRUE)[1], stringsAsFactors = TRUE, na.strings = "")
requests <- file("stdin", "r")
while (length(readLines(requests, 1))) {{
  cat(format({{{code}}}, digits = 17), "\\n")
  flush(stdout())
}}
"""


def has_package(package):
    if shutil.which("Rscript") is None:
        return False
    check = ["Rscript", "-e", f"library({package})"]
    return subprocess.run(check, capture_output=True, check=False).returncode == 0


def r_peer(name, package, table, code):
    """A peer that runs `code`, which finds the frame as `table`, prints nothing and gives one number."""

    @cache
    def session():
        folder = Path(LEFT_RUNNING.enter_context(tempfile.TemporaryDirectory()))
        table.write_csv(folder / "table.csv")
        (folder / "session.R").write_text(SESSION.format(package=package, code=code))
        command = ["Rscript", folder / "session.R", folder / "table.csv"]
        process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        return LEFT_RUNNING.enter_context(process)

    def call():
        print(file=session().stdin, flush=True)
        return float(session().stdout.readline())

    # No Python module has that name, so the peer is reported as missing.
    return Peer(name, call, needs=None if has_package(package) else "Rscript")

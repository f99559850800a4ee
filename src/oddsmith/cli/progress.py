"""Says on standard error what long work is doing."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from oddsmith.base.progress import listening
from oddsmith.base.words import counted, printable
from oddsmith.present.terminal import terminal_width

# In seconds: the wait before anything is said, between drawings, and between lines of a log.
PATIENCE = 1.0
_TICK = 0.2
_REMINDER = 15.0


class _Progress:
    """A thread draws, since one pass or one read can take long. The clock starts with the first stage."""

    def __init__(self) -> None:
        self.stage = ""
        self.passes = 0
        self.started: float | None = None
        self.finished = threading.Event()

    def hear(self, stage: str | None) -> None:
        """Take the name of a new stage, or None for another pass over the rows."""
        self.started = self.started or time.monotonic()
        if stage is None:
            self.passes += 1
        else:
            self.stage = stage

    def draw(self) -> None:
        """Until the work ends, redraw one line in a terminal, or add a line now and then to a log."""
        is_terminal = sys.stderr.isatty()
        said = None
        said_at = 0.0
        while not self.finished.wait(_TICK):
            if self.started is None or (elapsed := time.monotonic() - self.started) < PATIENCE:
                continue
            stage = self.stage
            line = printable(stage or "Working")
            if self.passes:
                line += f", {counted(self.passes, 'pass', 'passes')}"
            line += f" ({elapsed:.0f} s)"
            if is_terminal:
                _write("\r" + line.ljust(terminal_width())[: terminal_width() - 1])
            elif stage != said or elapsed - said_at >= _REMINDER:
                _write(line + "\n")
                said_at = elapsed
            said = stage
        if is_terminal and said is not None:
            _write("\r" + " " * (terminal_width() - 1) + "\r")


def _write(text: str) -> None:
    with suppress(OSError):
        print(text, end="", file=sys.stderr, flush=True)


@contextmanager
def showing_progress(*, quiet: bool = False) -> Iterator[None]:
    """Show the progress of whatever runs in the block."""
    if quiet or sys.stderr is None:
        yield
        return
    progress = _Progress()
    drawing = threading.Thread(target=progress.draw, daemon=True)
    drawing.start()
    try:
        with listening(progress.hear):
            yield
    finally:
        progress.finished.set()
        drawing.join()

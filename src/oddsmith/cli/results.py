"""What a command gives back, and how it reaches the terminal or a pipe."""

import os
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress

from msgspec import Struct

from oddsmith.base.output import write_standard_output
from oddsmith.base.words import printable
from oddsmith.present.sections import Section
from oddsmith.present.terminal import as_text


class Result(Struct, frozen=True):
    """Sections to lay out, finished bytes, or a call that writes. Remarks go to standard error.

    `status` is the exit status.
    """

    output: Sequence[Section] | bytes | Callable[[], None]
    remarks: Sequence[str] = ()
    status: int = 0


def emit(result: Result) -> None:
    """Print a result and its remarks."""
    if callable(result.output):
        result.output()
    elif isinstance(result.output, bytes):
        write_standard_output(result.output)
    elif result.output:
        say(as_text(result.output, bold=_shows_bold()))
    for remark in result.remarks:
        tell(remark)


def say(text: str) -> None:
    """Print on standard output, whole or with an error."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    lines = f"{text}\n".replace("\n", os.linesep)
    write_standard_output(lines.encode(encoding, "backslashreplace"))


def tell(message: str) -> None:
    """Print on standard error. If that is closed or full, the exit status must still come through."""
    if sys.stderr is not None:
        with suppress(OSError):
            print("\n".join(map(printable, message.split("\n"))), file=sys.stderr, flush=True)


def _shows_bold() -> bool:
    understood = os.environ.get("TERM", "dumb") != "dumb" or "WT_SESSION" in os.environ
    return sys.stdout is not None and sys.stdout.isatty() and understood and not os.environ.get("NO_COLOR")

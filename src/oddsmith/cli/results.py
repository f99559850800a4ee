"""What a command gives back, and how it reaches the terminal or a pipe."""

import os
import sys
from collections.abc import Callable, Sequence
from typing import NamedTuple

from oddsmith.base.words import printable
from oddsmith.present.sections import Section, as_text


class Result(NamedTuple):
    """Sections to lay out, finished bytes, or a call that writes. Remarks go to standard error."""

    output: Sequence[Section] | bytes | Callable[[], None]
    remarks: Sequence[str] = ()


def emit(result: Result) -> None:
    if callable(result.output):
        result.output()
    elif isinstance(result.output, bytes):
        sys.stdout.flush()
        sys.stdout.buffer.write(result.output)
    elif result.output:
        print(as_text(result.output, bold=_shows_bold()))
    sys.stdout.flush()
    for remark in result.remarks:
        tell(remark)


def tell(message: str) -> None:
    print("\n".join(map(printable, message.split("\n"))), file=sys.stderr, flush=True)


def _shows_bold() -> bool:
    understood = os.environ.get("TERM", "dumb") != "dumb" or "WT_SESSION" in os.environ
    return sys.stdout.isatty() and understood and not os.environ.get("NO_COLOR")

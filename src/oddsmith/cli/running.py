"""Runs one command: results to standard output, progress and errors to standard error."""

import gc
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

from oddsmith.base.errors import OddsmithError
from oddsmith.base.words import on_command_line
from oddsmith.cli.parser import parse
from oddsmith.cli.progress import showing_progress
from oddsmith.cli.results import Result, emit, tell

# Exit statuses.
OUT_OF_MEMORY = 1
MISTAKE = 2
INTERRUPTED = 130
CLOSED_PIPE = 141

_OBJECTS_BETWEEN_COLLECTIONS = 200_000


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    """The `oddsmith` command."""
    # Imports make many objects and no garbage, so Python's usual collections would only delay the start.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    status = run(sys.argv[1:] if arguments is None else arguments)
    _drop_unwritten()
    gc.freeze()  # Spares the last collection, which takes longer than a small fit.
    sys.exit(status)


def _drop_unwritten() -> None:
    """Python flushes both streams as it exits, and would complain again of a full disk or a closed pipe."""
    for stream in filter(None, (sys.stdout, sys.stderr)):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def run(arguments: Sequence[str]) -> int:
    """The exit status of one command line."""
    token = on_command_line.set(True)
    try:
        return _run(arguments)
    except OddsmithError as error:
        tell("\n".join([f"Error: {error}", *getattr(error, "__notes__", ())]))
        return MISTAKE
    except MemoryError:
        tell("Error: This needs more memory than is free. Use fewer rows or columns.")
        return OUT_OF_MEMORY
    except KeyboardInterrupt:
        tell("Stopped.")
        return INTERRUPTED
    except BrokenPipeError:
        return CLOSED_PIPE
    finally:
        on_command_line.reset(token)


def _run(arguments: Sequence[str]) -> int:
    options = parse(arguments)
    with showing_progress(quiet=options.quiet):
        result: Result = import_module(f"oddsmith.cli.commands.{options.command}").run(options)
    emit(result)
    return result.status

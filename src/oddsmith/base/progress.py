"""Lets long work say what it is doing, without knowing who listens."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar

Listener = Callable[[str | None], None]

_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)


def announce(stage: str) -> None:
    """Name the work that starts now, such as "Reading credit.csv"."""
    if listener := _listener.get():
        listener(stage)


def count_pass() -> None:
    """Say that another pass over the rows starts."""
    if listener := _listener.get():
        listener(None)


def unheard() -> AbstractContextManager[None]:
    """For work on a part of the rows, whose passes aren't passes over the data."""
    return listening(lambda _: None)


@contextmanager
def listening(listener: Listener) -> Iterator[None]:
    """Call `listener` with each stage's name, and with None for each pass over the rows."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)

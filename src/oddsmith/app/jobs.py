"""Runs long work on one thread beside the server, tells of its progress, and stops it when nobody waits."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import msgspec

from oddsmith.app.questions import Questions
from oddsmith.base.errors import OddsmithError
from oddsmith.base.progress import listening

_SECONDS_BETWEEN_NEWS = 0.2


class Cancelled(BaseException):
    """Like KeyboardInterrupt, it passes through whatever catches errors."""


class _Job:
    """Hears the library's progress. That is also where it can be stopped: at each stage and each pass."""

    def __init__(self) -> None:
        self.stage = "Waiting for earlier work"
        self.passes = 0
        self.is_wanted = True

    def hear(self, stage: str | None) -> None:
        if not self.is_wanted:
            raise Cancelled
        if stage is None:
            self.passes += 1
        elif stage != self.stage:
            self.stage = stage
            self.passes = 0


class Worker:
    """Takes jobs in turn, since each may use every core."""

    def __init__(self, questions: Questions) -> None:
        self._questions = questions
        self._thread = ThreadPoolExecutor(1, "oddsmith-app")

    async def lines(self, work: Callable[[], Any]) -> AsyncIterator[bytes]:
        """Lines of JSON: any number with a `stage`, and then one with the `result` or an `error`."""
        job = _Job()
        outcome = asyncio.get_running_loop().run_in_executor(self._thread, self._run, job, work)
        try:
            while not (await asyncio.wait([outcome], timeout=_SECONDS_BETWEEN_NEWS))[0]:
                yield _line(stage=job.stage, passes=job.passes)
            yield outcome.result()
        finally:  # This is reached early when the page drops its request.
            job.is_wanted = False

    def _run(self, job: _Job, work: Callable[[], Any]) -> bytes:
        try:
            with listening(job.hear):
                job.hear("Working")
                return _line(result=work())
        except Cancelled:
            return b""
        except OddsmithError as error:
            return _line(error=str(error), buttons=self._questions.ways_out(error))
        except MemoryError:
            return _line(error="This needs more memory than is free. Use fewer rows or columns.")
        except Exception as error:
            logging.getLogger(__name__).exception("A request failed")
            return _line(error=f"This is a fault in oddsmith: {error!r:.200}. The terminal has the details.")


def _line(**fields: Any) -> bytes:
    return msgspec.json.encode(fields) + b"\n"

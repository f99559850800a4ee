"""Runs many computations side by side, so that each pass over the rows serves them all.

A computation is a generator. Whenever it needs a sum over the rows it yields a request, and is sent the sum.
"""

from collections.abc import Generator, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from oddsmith.base.arrays import Floats
from oddsmith.engine.engine import Engine, Kernel
from oddsmith.family.family import Family
from oddsmith.matrix.block import Block

Result = TypeVar("Result")

# Bounds on the logits of one block, and on the Hessians of one pass.
_MOST_EQUATIONS = 64
_MOST_CELLS = 2**24


class Slope(NamedTuple):
    """Asks for the loss and gradient, on all rows or on those that a fold fits.

    These are answered together, by matrix products that cost little more than one.
    """

    parameters: Floats
    fold: int | None = None


Task = Generator[Slope | Kernel[Any], Any, Result]


def run(engine: Engine, family: Family, task: Task[Result]) -> Result:
    reply = None
    while True:
        try:
            request = task.send(reply)
        except StopIteration as finished:
            result: Result = finished.value
            return result
        reply = (
            _answer(engine, family, {0: request})[0] if isinstance(request, Slope) else engine.reduce(request)
        )


def run_together(engine: Engine, family: Family, tasks: Sequence[Task[Result]]) -> list[Result]:
    results: dict[int, Result] = {}
    room = max(min(_MOST_EQUATIONS // len(family.layout), max(_MOST_CELLS // family.size**2, 5)), 1)
    waiting = list(reversed(range(len(tasks))))
    replies: dict[int, Any] = {}
    while replies or waiting:
        while waiting and len(replies) < room:
            replies[waiting.pop()] = None
        requests = {}
        for index, reply in replies.items():
            try:
                requests[index] = tasks[index].send(reply)
            except StopIteration as finished:
                results[index] = finished.value
        replies = _answer(engine, family, requests) if requests else {}
    return [results[index] for index in range(len(tasks))]


def _answer(engine: Engine, family: Family, requests: dict[int, Any]) -> dict[int, Any]:
    slopes = {index: request for index, request in requests.items() if isinstance(request, Slope)}
    kernels = {index: request for index, request in requests.items() if index not in slopes}
    if slopes:
        points = np.array([slope.parameters for slope in slopes.values()])
        folds = [slope.fold for slope in slopes.values()]

        def all_slopes(batch: Block) -> tuple[Floats, Floats]:
            return family.loss_and_gradient(
                batch, points, batch.weights if folds[0] is None else batch.folds[0, folds]
            )

        kernels[-1] = all_slopes
    sums = engine.reduce(lambda batch: tuple(kernel(batch) for kernel in kernels.values()))
    replies = dict(zip(kernels, sums, strict=True))
    if slopes:
        replies.update(zip(slopes, zip(*replies.pop(-1), strict=True), strict=True))
    return replies

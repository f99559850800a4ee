"""Runs many computations side by side, so that each pass over the rows serves them all.

A computation is a generator, called a task. Whenever it needs a sum over the rows it yields a request, and is
sent the sum. A request is a `GradientRequest`, or any function of a block.
"""

from collections.abc import Generator, Sequence
from functools import partial
from typing import Any, TypeVar

import numpy as np
from msgspec import Struct

from oddsmith.base.arrays import Floats
from oddsmith.engine.engine import Engine, Kernel
from oddsmith.family.family import Family
from oddsmith.matrix.block import Block

Result = TypeVar("Result")

# Bounds on the linear predictors of one block, and on the Hessians of one pass.
_MOST_EQUATIONS = 64
_MOST_CELLS = 2**24
_HESSIANS_ALWAYS_ALLOWED = 5


class GradientRequest(Struct, frozen=True):
    """Asks for the loss and gradient, on all rows or on those that a fold fits.

    These are answered together, by matrix products that cost little more than one.
    """

    parameters: Floats
    fold: int | None = None


Task = Generator[GradientRequest | Kernel[Any], Any, Result]


def run(engine: Engine, family: Family, task: Task[Result]) -> Result:
    """Answer a task's requests until it returns."""
    reply = None
    while True:
        try:
            request = task.send(reply)
        except StopIteration as finished:
            result: Result = finished.value
            return result
        if isinstance(request, GradientRequest):
            losses, gradients = engine.reduce(_gradient_kernel(family, [request]))
            reply = (losses[0], gradients[0])
        else:
            reply = engine.reduce(request)


def run_together(engine: Engine, family: Family, tasks: Sequence[Task[Result]]) -> list[Result]:
    """Each task's result. As many run at once as memory allows, and one that ends makes room for the next."""
    most_hessians = max(_MOST_CELLS // family.size**2, _HESSIANS_ALWAYS_ALLOWED)
    room = max(min(_MOST_EQUATIONS // len(family.layout), most_hessians), 1)
    waiting = list(reversed(range(len(tasks))))
    replies: dict[int, Any] = {}
    results: dict[int, Result] = {}
    while replies or waiting:
        while waiting and len(replies) < room:
            replies[waiting.pop()] = None
        requests = {}
        for place, reply in replies.items():
            try:
                requests[place] = tasks[place].send(reply)
            except StopIteration as finished:
                results[place] = finished.value
        replies = _answer(engine, family, requests) if requests else {}
    return [results[place] for place in range(len(tasks))]


def _answer(engine: Engine, family: Family, requests: dict[int, Any]) -> dict[int, Any]:
    """Every task's sum, from one pass."""
    for_gradients = {place: each for place, each in requests.items() if isinstance(each, GradientRequest)}
    others = {place: each for place, each in requests.items() if place not in for_gradients}
    kernels = list(others.values())
    if for_gradients:
        kernels.append(_gradient_kernel(family, list(for_gradients.values())))
    sums = engine.reduce(lambda block: tuple(kernel(block) for kernel in kernels))

    replies = dict(zip(others, sums[: len(others)], strict=True))
    if for_gradients:
        losses, gradients = sums[-1]
        for place, loss, gradient in zip(for_gradients, losses, gradients, strict=True):
            replies[place] = (loss, gradient)
    return replies


def _gradient_kernel(family: Family, requests: list[GradientRequest]) -> Kernel[tuple[Floats, Floats]]:
    points = np.array([request.parameters for request in requests])
    folds = [request.fold for request in requests if request.fold is not None]
    return partial(_losses_and_gradients, family, points, folds)


def _losses_and_gradients(
    family: Family, points: Floats, folds: list[int], block: Block
) -> tuple[Floats, Floats]:
    weights = block.folds[0, folds] if folds else block.weights
    return family.loss_and_gradient(block, points, weights)

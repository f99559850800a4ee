"""Scores the rows that a model was fitted to: each split, the whole table, and out of fold."""

from collections.abc import Callable, Sequence
from typing import Any

from oddsmith.engine.engine import Engine
from oddsmith.inference.equations import Equations
from oddsmith.model.scored import Scored


def score_parts(prepared: Any, equations: Equations, parts: Sequence[str]) -> dict[str, Scored]:
    """Every labelled row of these splits, the incomplete ones too, in one pass."""
    return {part: prepared.scored(part, equations) for part in parts}


def score_whole_table(prepared: Any, equations: Equations) -> Scored:
    """Every row that the fit was given, for its score alone: all have the first label."""
    return prepared.whole_table(equations)


def score_out_of_fold(prepared: Any, refit: Callable[[Engine], Equations]) -> Scored:
    """The training rows, each scored by a fit that didn't see it."""
    return prepared.out_of_fold(refit)


def require_room_for_rows(prepared: Any, purpose: str) -> None:
    """Refuse a table with a line for each training row, if that would be too long to hold."""
    prepared.check_room(purpose)

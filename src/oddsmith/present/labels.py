"""Tables of a model's decisions among more than two labels, on its last split."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from oddsmith.base.words import amount
from oddsmith.columns.levels import value_name
from oddsmith.decision.measures import divide
from oddsmith.decision.uncertainty.ranking import auc_interval
from oddsmith.decision.uncertainty.rates import wilson
from oddsmith.model.scored import Scored
from oddsmith.present.evidence import Evidence
from oddsmith.present.numerals import decimals, rate, shortened_apart, with_interval
from oddsmith.present.sections import Grid
from oddsmith.present.wording import cut_to

MOST_LABELS = 12
_LONGEST_IN_A_TABLE = 40
_ROOM_FOR_HEADS = 60


def commonest(evidence: Evidence, most: int = MOST_LABELS) -> list[int]:
    """The places of the labels with most rows, in the labels' order."""
    return sorted(np.argsort(-evidence.cells.sum(axis=1), kind="stable")[:most].tolist())


def cut_short(evidence: Evidence) -> str:
    return cut_to(MOST_LABELS, len(evidence.model.labels), "label", "commonest")


def square(labels: Sequence[Any], cells: Any, form: Callable[[Any], str] = amount) -> Grid:
    """Long names don't fit over the columns, which are then numbered like the rows."""
    names = heads = shortened_apart(list(map(value_name, labels)), _LONGEST_IN_A_TABLE)
    if sum(map(len, names)) > _ROOM_FOR_HEADS:
        heads = [f"({number})" for number in range(1, len(names) + 1)]
        names = [f"{head} {name}" for head, name in zip(heads, names, strict=True)]
    rows = [[name, *map(form, row)] for name, row in zip(names, cells, strict=True)]
    return Grid(["Actual \\ decided", *heads], rows, "<" + ">" * len(names))


def matrix_grid(evidence: Evidence) -> Grid:
    places = commonest(evidence)
    return square([evidence.model.labels[place] for place in places], evidence.cells[np.ix_(places, places)])


def label_grid(
    evidence: Evidence, rows: Scored | None, most: int = MOST_LABELS, longest: int = _LONGEST_IN_A_TABLE
) -> Grid:
    """Each label's recall and precision and, given the split's `rows`, its AUC against the rest."""
    names = shortened_apart(list(map(value_name, evidence.model.labels)), longest)
    lines = [[names[place], *_label_figures(evidence, place, rows)] for place in commonest(evidence, most)]
    header = ["Label", "Rows", "Recall", "Precision", "AUC"][: len(lines[0])]
    return Grid(header, lines, "<>>>>"[: len(header)])


def _label_figures(evidence: Evidence, place: int, rows: Scored | None) -> list[str]:
    right, actual = evidence.cells[place, place], evidence.cells[place].sum()
    line = [
        amount(actual),
        share_right(evidence, right, actual, lambda labels, _: labels == place),
        share_right(evidence, right, evidence.cells[:, place].sum(), lambda _, decided: decided == place),
    ]
    if rows is not None:
        scores = rows.scores(place)
        lower, upper = (None, None) if evidence.is_fitted(evidence.last) else auc_interval(scores, 0.95)
        line.append(with_interval(scores.auc, lower, upper, decimals))
    return line


def share_right(evidence: Evidence, right: float, total: float, among: Callable[[Any, Any], Any]) -> str:
    """With its interval, on held-out rows. `among` picks the `total` from the rows' labels and decisions."""

    def rightness(scored: Scored) -> tuple[Any, Any]:
        decided = evidence.model.policy.decide(scored.logits)
        values = np.where(decided < 0, np.nan, np.where(decided == scored.labels, 1.0, -1.0))
        return among(scored.labels, decided), values

    lower = upper = None
    if evidence.counts_give_intervals:
        lower, upper = wilson(divide(right, total), total, 0.95)
    elif (rows := evidence.held_out(evidence.last)) is not None:
        lower, upper = rows.rescored(rightness).at(0.5)["recall_lower", "recall_upper"].row(0)
    return with_interval(divide(right, total), lower, upper, rate)

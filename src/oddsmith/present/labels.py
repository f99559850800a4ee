"""Tables of a model's decisions among more than two labels, on its last split."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from oddsmith.base.words import amount
from oddsmith.decision.intervals import auc_interval, wilson
from oddsmith.decision.measures import divide
from oddsmith.model.scored import Scored
from oddsmith.present.evidence import Evidence
from oddsmith.present.numerals import decimals, rate, with_interval
from oddsmith.present.sections import Grid
from oddsmith.present.wording import label_text

MOST_LABELS = 12


def commonest(evidence: Evidence, most: int = MOST_LABELS) -> list[int]:
    """The places of the labels with most rows, in the labels' order."""
    return sorted(np.argsort(-evidence.cells.sum(axis=1), kind="stable")[:most].tolist())


def cut_short(evidence: Evidence, most: int = MOST_LABELS) -> str:
    count = len(evidence.model.labels)
    return f"These are the commonest {most} of {count:,} labels." * (count > most)


def square(labels: Sequence[Any], cells: Any, form: Callable[[Any], str] = amount) -> Grid:
    names = list(map(label_text, labels))
    rows = [[name, *map(form, row)] for name, row in zip(names, cells, strict=True)]
    return Grid(["Actual \\ decided", *names], rows, "<" + ">" * len(names))


def matrix_grid(evidence: Evidence, most: int = MOST_LABELS) -> Grid:
    places = commonest(evidence, most)
    return square([evidence.model.labels[place] for place in places], evidence.cells[np.ix_(places, places)])


def label_grid(evidence: Evidence, rows: Scored | None) -> Grid:
    """Each label's recall and precision and, given the split's `rows`, its AUC against the rest."""
    lines = [_label_line(evidence, place, rows) for place in commonest(evidence)]
    header = ["Label", "Rows", "Recall", "Precision", "AUC"][: len(lines[0])]
    return Grid(header, lines, "<>>>>"[: len(header)])


def _label_line(evidence: Evidence, place: int, rows: Scored | None) -> list[str]:
    right, actual = evidence.cells[place, place], evidence.cells[place].sum()
    line = [
        label_text(evidence.model.labels[place]),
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

"""The report's panels for more than two labels."""

from typing import Any

import numpy as np
import polars as pl

from oddsmith.base.words import amount
from oddsmith.decision.intervals import auc_interval, wilson
from oddsmith.decision.measures import divide
from oddsmith.model.model import Model
from oddsmith.present.charts import thresholds
from oddsmith.present.charts.subject import Subject
from oddsmith.present.numerals import decimals, rate, with_interval
from oddsmith.present.report.answer import last_matrix
from oddsmith.present.report.panels import Panel, rows_title
from oddsmith.present.sections import Grid
from oddsmith.present.summary_scores import label_text

MOST_LABELS = 12
_MOST_IN_A_MATRIX = 30


def label_panels(subject: Subject) -> list[Panel]:
    """With more than two labels: the matrix, then each label against the rest. Of many, the commonest."""
    model = subject.model
    if model.kind == "binary" or subject.confusion is None:
        return []
    split, cells = last_matrix(subject.confusion, len(model.labels))
    commonest = np.argsort(-cells.sum(axis=1), kind="stable")
    places = sorted(commonest[:MOST_LABELS].tolist())
    where = f"On {rows_title(split, subject.is_fitted(split))}."
    splits = {place: subject.scores(model.labels[place]) for place in places} if subject.splits else {}
    kept = np.isin(np.arange(len(cells)), commonest[:_MOST_IN_A_MATRIX])
    matrix = subject.confusion.filter(pl.col("split") == split).filter(np.outer(kept, kept).ravel())

    def some(shown: int) -> str:
        return f" These are the commonest {shown} of {len(cells):,} labels." * (len(cells) > shown)

    by_label = Grid(
        ["Label", "Rows", "Recall", "Precision", *["AUC"] * bool(splits)],
        [_label_line(subject, cells, place, splits.get(place, {}).get(split)) for place in places],
        "<>>>" + ">" * bool(splits),
    )
    shading = " The shade is the share of the actual label's rows."
    panels = [
        Panel("Confusion matrix", where + shading + some(int(kept.sum())), thresholds.confusion(matrix)),
        Panel("Each label", f"{where} In brackets are 95% intervals.{some(MOST_LABELS)}", table=by_label),
    ]
    if splits:
        for title, caption, draw in (
            (
                "Each label against the rest",
                "ROC curves: the nearer to the top left, the better.",
                thresholds.label_roc,
            ),
            (
                "Calibration",
                "Points on the diagonal mean that a probability can be taken at its word.",
                thresholds.calibration,
            ),
        ):
            charts = [(label_text(model.labels[place]), draw(scores)) for place, scores in splits.items()]
            panels.append(Panel(title, caption, multiples=charts, key=list(subject.splits), wide=True))
    return [*panels, _matrix_table(model, cells[kept][:, kept], np.flatnonzero(kept), where)]


def _matrix_table(model: Model, cells: Any, places: Any, where: str) -> Panel:
    """The matrix again, for screen readers and for copying."""
    names = [label_text(model.labels[place]) for place in places]
    rows = [[name, *map(amount, counts)] for name, counts in zip(names, cells, strict=True)]
    grid = Grid(["Actual \\ predicted", *names], rows, "<" + ">" * len(names))
    return Panel("The matrix as a table", where, table=grid, wide=True, folded=True)


def _label_line(subject: Subject, cells: Any, place: int, scores: Any) -> list[str]:
    # Counts alone give no interval for rows that share a subject.
    independent = subject.model.setup.subject is None

    def share(trials: float) -> str:
        value = divide(cells[place, place], trials)
        lower, upper = wilson(value, trials, 0.95) if independent else (None, None)
        return with_interval(value, lower, upper, rate)

    line = [label_text(subject.model.labels[place]), amount(cells[place].sum())]
    line += [share(cells[place].sum()), share(cells[:, place].sum())]
    if scores is not None:
        line.append(with_interval(scores.auc, *auc_interval(scores, 0.95), decimals))
    return line

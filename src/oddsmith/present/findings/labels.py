"""A model's decisions among labels of which none is the event, on its last split."""

from collections.abc import Callable
from typing import Any

import numpy as np

from oddsmith.base.arrays import Flags, Floats, Integers
from oddsmith.base.words import counted
from oddsmith.columns.levels import value_name
from oddsmith.decision.measures import divide
from oddsmith.decision.uncertainty.ranking import auc_interval
from oddsmith.decision.uncertainty.rates import wilson
from oddsmith.model.scored import Scored, ScoredRows
from oddsmith.present.confusion import MOST_IN_A_MATRIX, commonest_labels, commonest_remark, confusion_matrix
from oddsmith.present.evidence import Evidence
from oddsmith.present.findings.cautions import rows_left_out
from oddsmith.present.findings.weighted import SHARES_REMARK, cell_writer
from oddsmith.present.numerals import LONGEST_NAME, decimals, rate, shortened_apart, with_interval
from oddsmith.present.sections import Content, Grid, Section
from oddsmith.present.wording import label_text

MOST_IN_BRIEF = 12
_LONGEST_IN_BRIEF = 40
MOST_SIDE_BY_SIDE = 6  # A matrix of more labels needs the whole width of a page.


def label_decisions(evidence: Evidence) -> list[Content]:
    """In brief: the matrix, each label's figures, and the accuracy."""
    assert evidence.confusion is not None
    return [
        confusion_matrix(evidence.confusion, MOST_IN_BRIEF, _LONGEST_IN_BRIEF, _cell(evidence)),
        _label_grid(evidence, evidence.held_out(evidence.last), MOST_IN_BRIEF, _LONGEST_IN_BRIEF),
        commonest_remark(len(evidence.model.labels), MOST_IN_BRIEF),
        SHARES_REMARK if evidence.is_weighted else "",
        f"Accuracy is {accuracy_text(evidence)}.",
        rows_left_out(evidence.last, evidence.unscored),
    ]


def label_sections(evidence: Evidence) -> list[Section]:
    """In full: the matrix, and then each label's figures."""
    assert evidence.confusion is not None
    count = len(evidence.model.labels)
    where = f"On {evidence.last_rows_title}."
    remark = commonest_remark(count, MOST_IN_A_MATRIX)
    brackets = "" if evidence.is_fitted(evidence.last) else "In brackets are 95% intervals."
    grid = _label_grid(evidence, evidence.splits.get(evidence.last), MOST_IN_A_MATRIX, LONGEST_NAME)
    wide = count > MOST_SIDE_BY_SIDE
    shares = SHARES_REMARK if evidence.is_weighted else ""
    matrix = confusion_matrix(evidence.confusion, MOST_IN_A_MATRIX, cell=_cell(evidence))
    return [
        Section("Confusion matrix", [where, shares, remark, matrix], wide=wide),
        Section("Each label", [where, brackets, remark, grid], wide=wide),
    ]


def accuracy_text(evidence: Evidence) -> str:
    """What follows "accuracy is": the share decided rightly, beside that of always giving one answer."""
    totals = evidence.cells.sum(axis=1)
    total = totals.sum()
    right = np.trace(evidence.cells)
    accuracy = _share_right(evidence, right, total, lambda labels, _: labels >= 0)
    commonest = label_text(evidence.model.labels[totals.argmax()])
    if not evidence.is_weighted:
        accuracy += f", with {counted(total - right, 'row')} wrong"
    return f"{accuracy}; always answering {commonest} gives {rate(divide(totals.max(), total))}"


def _cell(evidence: Evidence) -> Callable[[float], str]:
    return cell_writer(evidence.cells.sum(), evidence.is_weighted)


def _label_grid(evidence: Evidence, rows: Scored | None, most: int, longest: int) -> Grid:
    """Each label's recall and precision and, given the split's `rows`, its AUC against the rest."""
    names = shortened_apart(list(map(value_name, evidence.model.labels)), longest)
    header = ["Label", "Share" if evidence.is_weighted else "Rows", "Recall", "Precision"]
    if rows is not None:
        header.append("AUC")
    places = commonest_labels(evidence.cells, most)
    lines = [[names[place], *_label_figures(evidence, place, rows)] for place in places]
    return Grid(header, lines, "<" + ">" * (len(header) - 1))


def _label_figures(evidence: Evidence, place: int, rows: Scored | None) -> list[str]:
    right = evidence.cells[place, place]
    actual = evidence.cells[place].sum()
    decided = evidence.cells[:, place].sum()
    figures = [
        _cell(evidence)(actual),
        _share_right(evidence, right, actual, lambda labels, _: labels == place),
        _share_right(evidence, right, decided, lambda _, decisions: decisions == place),
    ]
    if rows is not None:
        scores = rows.scores(place)
        lower = upper = None
        if not evidence.is_fitted(evidence.last):
            lower, upper = auc_interval(scores, 0.95)
        figures.append(with_interval(scores.auc, lower, upper, decimals))
    return figures


def _share_right(
    evidence: Evidence, right: float, total: float, among: Callable[[Integers, Integers], Any]
) -> str:
    """A share, with its interval on held-out rows. `among` picks the `total` by label and decision."""

    def as_scores(scored: ScoredRows) -> tuple[Flags, Floats]:
        """Scores whose recall at 0.5 is this share, so that its interval allows for subjects and copies."""
        decisions = evidence.model.policy.decide(scored.linear_predictors)
        log_odds = np.where(decisions == scored.labels, 1.0, -1.0)
        log_odds[decisions < 0] = np.nan
        return among(scored.labels, decisions), log_odds

    share = divide(right, total)
    rows = evidence.held_out(evidence.last)
    lower = upper = None
    if evidence.counts_give_intervals:
        lower, upper = wilson(share, total, 0.95)
    elif rows is not None:
        lower, upper = rows.rescored(as_scores).at(0.5)["recall_lower", "recall_upper"].row(0)
    return with_interval(share, lower, upper, rate)

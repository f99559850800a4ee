"""How well a model does on labelled rows: the fit of its probabilities, and its decisions."""

import numpy as np
import polars as pl

from oddsmith.base.words import counted, spelt
from oddsmith.decision.measures import divide
from oddsmith.decision.uncertainty.rates import rate_columns
from oddsmith.model.fit_intervals import Intervals, fit_intervals
from oddsmith.present.cautions import beyond_guarantee
from oddsmith.present.evidence import Evidence
from oddsmith.present.labels import cut_short, label_grid, matrix_grid, share_right
from oddsmith.present.numerals import decimals, rate, with_interval
from oddsmith.present.sections import Block, Grid, Section
from oddsmith.present.summary.scores import ALARMS_ALONE, matrix, outcome_blocks
from oddsmith.present.wording import label_text, rows_title, title_of


def fit_section(evidence: Evidence, measures: pl.DataFrame) -> Section:
    """`measures` has a row for each split to show."""
    model, splits = evidence.model, measures["split"].to_list()
    intervals = _intervals(evidence)
    # With more labels each has its own AUC, which stands beside its recall.
    has_auc = model.kind == "binary" or evidence.held_out(evidence.last) is None
    names = [*["auc"] * has_auc, "log_loss", "generalized_r2"]

    def cell(split: str, name: str, value: float | None) -> str:
        lower, upper = intervals.get(split, {}).get(name, (None, None))
        return with_interval(value, lower, upper, decimals)

    columns = measures.rename({"mean_log_loss": "log_loss"})
    lines = [[title_of(name), *map(cell, splits, [name] * len(splits), columns[name])] for name in names]
    header = ["", *("Fitted rows" if evidence.is_fitted(split) else title_of(split) for split in splits)]
    grid = Grid(header, lines, "<" * len(header))
    if intervals:
        return Section("Fit, with 95% intervals on held-out rows", [grid])
    way = spelt("print(model.scores(data))", "oddsmith evaluate")
    lack = f"This model file has no intervals, and no rows to resample. Use {way}."
    return Section("Fit", [grid, None if all(map(evidence.is_fitted, splits)) else lack])


def _intervals(evidence: Evidence) -> dict[str, Intervals]:
    if evidence.data is None:
        return evidence.model.held_out_intervals
    rows = evidence.held_out("data")
    return {} if rows is None else {"data": fit_intervals(rows, evidence.model.recalibration)}


def decisions_section(evidence: Evidence, prevalence: float | None = None) -> Section:
    model, split = evidence.model, evidence.last
    title = (
        f"Decisions at threshold {model.policy.threshold.printed}" if model.kind == "binary" else "Decisions"
    )
    if evidence.confusion is None:
        way = spelt("model.confusion(data)", "oddsmith evaluate")
        return Section(title, [f"The model file has no rows to count. For the counts, use {way}."])
    where = (
        "the fitted rows, which flatter the model" if evidence.is_fitted(split) else rows_title(split, False)
    )
    blocks = _two_labels(evidence, prevalence) if model.kind == "binary" else _many_labels(evidence)
    return Section(f"{title} on {where}", blocks)


def _two_labels(evidence: Evidence, prevalence: float | None) -> list[Block | None]:
    model, counts, unscored_events = evidence.model, evidence.counts, 0.0
    if (rows := evidence.held_out(evidence.last)) is not None:
        scores, choice = model.scores(rows), model.policy.threshold
        figures = scores.at(choice, prevalence=prevalence or choice.prevalence).row(0, named=True)
        unscored_events = scores.unscored_events
    else:
        figures = {
            name: float(value)
            for name, value in rate_columns(counts, {}, 0.95, None).items()
            if evidence.counts_give_intervals or not name.endswith(("lower", "upper"))
        }
    review = evidence.cells[::-1, 2:].ravel().tolist()
    return [
        matrix(counts, model.labels, review),
        ALARMS_ALONE if review else None,
        *outcome_blocks(counts, model.labels, figures, unscored_events),
        beyond_guarantee(model.policy.threshold, figures),
        None if unscored_events else _unscored(evidence),
    ]


def _many_labels(evidence: Evidence) -> list[Block | None]:
    totals, right = evidence.cells.sum(axis=1), np.trace(evidence.cells)
    accuracy = share_right(evidence, right, total := totals.sum(), lambda labels, _: labels >= 0)
    return [
        matrix_grid(evidence),
        label_grid(evidence, evidence.held_out(evidence.last)),
        cut_short(evidence),
        f"Accuracy is {accuracy}, with {counted(total - right, 'row')} wrong; always answering "
        f"{label_text(evidence.model.labels[totals.argmax()])} gives {rate(divide(totals.max(), total))}.",
        _unscored(evidence),
    ]


def _unscored(evidence: Evidence) -> str | None:
    count = evidence.measures["unscored"][-1]
    why = "with missing values" if evidence.last == "train" else "that couldn't be scored"
    return f"These figures leave out {counted(count, 'row')} {why}." if count else None

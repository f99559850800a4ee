"""How well a model does on labelled rows: the fit of its probabilities, and its decisions."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from oddsmith.base.words import amount, counted, on_command_line
from oddsmith.data.levels import value_name
from oddsmith.decision.intervals import auc_interval, rate_columns, wilson
from oddsmith.decision.measures import Counts, divide
from oddsmith.decision.scores import Scores
from oddsmith.model.fit_intervals import fit_intervals
from oddsmith.model.model import Model
from oddsmith.model.scored import Scored
from oddsmith.present.numerals import decimals, rate, shortened, with_interval
from oddsmith.present.sections import Block, Grid, Section
from oddsmith.present.summary_scores import TITLES, Interval, label_text, matrix, outcome_blocks

MOST_LABELS = 12


@dataclass(frozen=True)
class Evidence:
    """A model's tables on some splits. `rows` has those that the fit never saw, where they are at hand."""

    model: Model
    measures: pl.DataFrame
    confusion: pl.DataFrame | None
    rows: Mapping[str, Scored]
    fitted: str | None
    prevalence: float | None = None

    @property
    def last(self) -> str:
        return str(self.measures["split"][-1])

    @property
    def last_title(self) -> str:
        if self.last == self.fitted:
            return "the fitted rows, which flatter the model"
        return "these rows" if self.last == "data" else f"the {self.last} rows"


def fit_section(evidence: Evidence) -> Section:
    parts = evidence.measures.to_dicts()
    names = {"auc": "auc", "log_loss": "mean_log_loss", "generalized_r2": "generalized_r2"}
    model = evidence.model
    if evidence.last == "data":
        intervals = {
            part: fit_intervals(scored, model.recalibration) for part, scored in evidence.rows.items()
        }
    else:
        intervals = model.held_out_intervals
    # With more labels each has its own AUC, which stands beside its recall.
    if model.kind != "binary" and evidence.rows:
        del names["auc"]

    def cell(part: Mapping[str, Any], name: str) -> str:
        return with_interval(
            part[names[name]], *intervals.get(part["split"], {}).get(name, (None, None)), decimals
        )

    titles = ["fitted rows" if part["split"] == evidence.fitted else part["split"] for part in parts]
    rows = [[TITLES[name], *(cell(part, name) for part in parts)] for name in names]
    grid = Grid(
        ["", *(title.replace("data", "these rows").capitalize() for title in titles)],
        rows,
        "<" * (len(parts) + 1),
    )
    if intervals:
        return Section("Fit, with 95% intervals on held-out rows", [grid])
    if any(part["split"] != evidence.fitted for part in parts):
        way = "oddsmith evaluate" if on_command_line.get() else "print(model.scores(data))"
        return Section(
            "Fit", [grid, f"This model file has no intervals, and no rows to resample. Use {way}."]
        )
    return Section("Fit", [grid])


def decisions_section(evidence: Evidence) -> Section:
    model = evidence.model
    at = f" at threshold {model.policy.threshold.printed}" if model.kind == "binary" else ""
    if evidence.confusion is None:
        way = "oddsmith evaluate" if on_command_line.get() else "model.confusion(data)"
        return Section(f"Decisions{at}", [f"The model file has no rows to count. For the counts, use {way}."])
    cells = evidence.confusion.filter(pl.col("split") == evidence.last)["count"].to_numpy()
    counts = cells.reshape(len(model.labels), -1)
    blocks = _two_labels(evidence, counts) if model.kind == "binary" else _many_labels(evidence, counts)
    return Section(f"Decisions{at} on {evidence.last_title}", blocks)


def _two_labels(evidence: Evidence, cells: Any) -> list[Block | None]:
    model = evidence.model
    (tn, fp, *others_reviewed), (fn, tp, *events_reviewed) = cells.tolist()
    grid = matrix(Counts(tp, fp, fn, tn), model.labels, [*events_reviewed, *others_reviewed])
    counts = Counts(tp, fp, fn + sum(events_reviewed), tn + sum(others_reviewed))
    prevalence = evidence.prevalence or model.policy.threshold.prevalence
    scores: Scores | None = None
    if evidence.last in evidence.rows:
        scores = model.scores(evidence.rows[evidence.last])
        figures = scores.at(model.policy.threshold, prevalence=prevalence).row(0, named=True)
    else:
        figures = {name: float(value) for name, value in rate_columns(counts, {}, 0.95, None).items()}
        if not _counts_give_intervals(evidence):
            figures = {
                name: value for name, value in figures.items() if not name.endswith(("lower", "upper"))
            }
    alone = "The figures below count the alarms alone." if events_reviewed else None
    return [
        grid,
        alone,
        *outcome_blocks(counts, model.labels, figures, scores.unscored_events if scores else 0),
        _unscored(evidence, scores),
    ]


def _counts_give_intervals(evidence: Evidence) -> bool:
    """Wilson's interval takes the rows to be held out and independent."""
    return evidence.last != evidence.fitted and evidence.model.setup.subject is None


def _unscored(evidence: Evidence, scores: Scores | None) -> str | None:
    count = evidence.measures["unscored"][-1]
    if not count or (scores is not None and scores.unscored_events):
        return None
    why = "with missing values" if evidence.last == "train" else "that couldn't be scored"
    return f"These figures leave out {counted(count, 'row')} {why}."


def _many_labels(evidence: Evidence, cells: Any) -> list[Block | None]:
    labels, totals = evidence.model.labels, cells.sum(axis=1)
    places = np.sort(np.argsort(-totals, kind="stable")[:MOST_LABELS]).tolist()
    names = [shortened(value_name(labels[place]), 20) for place in places]
    rows = [[name, *map(amount, cells[place, places])] for name, place in zip(names, places, strict=True)]
    grid = Grid(["Actual \\ decided", *names], rows, "<" + ">" * len(places))
    by_label = [
        [name, *_label_figures(evidence, cells, place)] for name, place in zip(names, places, strict=True)
    ]
    header = ["Label", "Recall", "Precision", "AUC"][: len(by_label[0])]
    right, total = np.trace(cells[:, : len(labels)]), totals.sum()
    accuracy = with_interval(divide(right, total), *_accuracy_interval(evidence, right, total), rate)
    sentence = (
        f"Accuracy is {accuracy}, with {counted(total - right, 'row')} wrong; always answering "
        f"{label_text(labels[totals.argmax()])} gives {rate(divide(totals.max(), total))}."
    )
    cut = f"Only the {MOST_LABELS} commonest of {len(labels):,} labels are shown." * (
        len(labels) > MOST_LABELS
    )
    return [grid, Grid(header, by_label, "<" * len(header)), sentence, cut, _unscored(evidence, None)]


def _share_interval(evidence: Evidence, hits: float, trials: float, among: Any) -> Interval:
    """For the share of right decisions among some rows. `among` picks those from the labels and decisions."""
    if evidence.last not in evidence.rows or evidence.model.setup.subject is None:
        known = trials and evidence.last != evidence.fitted and evidence.model.setup.subject is None
        return wilson(hits / trials, trials, 0.95) if known else (None, None)
    decide = evidence.model.policy.decide

    def rightness(scored: Scored) -> tuple[Any, Any]:
        decided = decide(scored.logits)
        values = np.where(decided < 0, np.nan, np.where(decided == scored.labels, 1.0, -1.0))
        return among(scored.labels, decided), values

    scores = evidence.rows[evidence.last].rescored(rightness)
    lower, upper = scores.at(0.5)["recall_lower", "recall_upper"].row(0)
    return lower, upper


def _accuracy_interval(evidence: Evidence, right: float, total: float) -> Interval:
    return _share_interval(evidence, right, total, lambda labels, _: labels >= 0)


def _label_figures(evidence: Evidence, cells: Any, place: int) -> list[str]:
    right, actual, decided = cells[place, place], cells[place].sum(), cells[:, place].sum()
    recall = _share_interval(evidence, right, actual, lambda labels, _: labels == place)
    precision = _share_interval(evidence, right, decided, lambda _, decisions: decisions == place)
    figures = [
        with_interval(divide(right, actual), *recall, rate),
        with_interval(divide(right, decided), *precision, rate),
    ]
    if evidence.last in evidence.rows:
        scores = evidence.rows[evidence.last].scores(place)
        figures.append(with_interval(scores.auc, *auc_interval(scores, 0.95), decimals))
    return figures

"""How well the scores rank, and how far their probabilities can be trusted."""

from collections.abc import Mapping

from oddsmith.base.progress import announce
from oddsmith.decision.bootstrap import POOLED_CELLS
from oddsmith.decision.measures import MEASURES
from oddsmith.decision.rules import Fixed, read_rule
from oddsmith.decision.scores import Scores
from oddsmith.present.charts import thresholds
from oddsmith.present.charts.stops import Stops
from oddsmith.present.numerals import between, decimals, significant
from oddsmith.present.report.panels import Panel, rows_title, without_intervals
from oddsmith.present.sections import Grid

_TITLES = {
    "auc": "AUC",
    "average_precision": "Average precision",
    "ks": "Kolmogorov-Smirnov",
    "log_loss": "Log loss",
    "brier": "Brier score",
    "entropy_r2": "Entropy R²",
    "generalized_r2": "Generalized R²",
    "rase": "Root average squared error",
    "mean_abs_deviation": "Mean absolute deviation",
    "f1": "F1",
    "mcc": "Matthews correlation",
    "balanced_accuracy": "Balanced accuracy",
}


def measure_title(name: str) -> str:
    return _TITLES.get(name.replace("mean_log", "log"), name.replace("_", " ").capitalize())


def score_panels(stops: Stops) -> list[Panel]:
    panels = [calibration_panel(stops.splits), intervals_panel(stops)]
    return [panel for panel in panels if panel]


def calibration_panel(splits: Mapping[str, Scores]) -> Panel | None:
    splits = {name: scores for name, scores in splits.items() if scores.has_probabilities and scores.n}
    if not splits:
        return None
    caption = (
        "Points on the diagonal mean that a probability can be taken at its word. Bars are 95% intervals."
    )
    return Panel("Calibration", caption, thresholds.calibration(splits), key=list(splits))


def intervals_panel(stops: Stops) -> Panel | None:
    """The last split's figures, and the threshold's own interval from the rows that chose it."""
    split, scores = list(stops.splits.items())[-1]
    if without_intervals(scores):
        return None
    announce("Resampling for intervals")
    # As a number: a rule is run again only on the rows that chose it, below.
    table = scores.intervals(stops.texts[stops.chosen], prevalence=stops.choice.prevalence)
    found = {row["measure"]: row for row in table.drop_nulls("estimate").iter_rows(named=True)}
    rows = [
        [
            title + " at the threshold" * (name in MEASURES),
            decimals(row["estimate"]),
            between(row["lower"], row["upper"], decimals),
        ]
        for name, title in _TITLES.items()
        if (row := found.get(name))
    ]
    choice, chooser = stops.choice, stops.scores
    if (
        not isinstance(read_rule(choice.rule), Fixed)
        and chooser.counts(choice) == choice.counts
        and _can_rerun(stops)
    ):
        spread = chooser.bootstrap("threshold", threshold=choice, most=POOLED_CELLS).row(0, named=True)
        ends = between(spread["lower"], spread["upper"], lambda value: significant(value, 3))
        rows.append(["The threshold, as its rule chooses it", choice.printed, ends])
    caption = f"On {rows_title(split, False)}. The intervals allow for the luck of which rows these were."
    return Panel(
        "How sure are the figures?", caption, table=Grid(["", "Estimate", "95% interval"], rows, "<>>")
    )


def _can_rerun(stops: Stops) -> bool:
    return stops.choice.scale == stops.scores.scale and not without_intervals(stops.scores)

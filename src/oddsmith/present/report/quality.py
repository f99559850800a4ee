"""How well the scores rank, and how far their probabilities can be trusted."""

from functools import partial

from oddsmith.base.progress import announce
from oddsmith.decision.measures import MEASURES
from oddsmith.decision.scores import Scores
from oddsmith.decision.sentences import stated
from oddsmith.present.charts import thresholds
from oddsmith.present.charts.stops import Stops
from oddsmith.present.numerals import UNDEFINED, between, decimals
from oddsmith.present.report.panels import Panel
from oddsmith.present.resampling import threshold_spread
from oddsmith.present.sections import Grid
from oddsmith.present.wording import rows_title, title_of

ON_THE_DIAGONAL = "Points on the diagonal mean that a probability can be taken at its word."
_FIGURES = (
    *("auc", "average_precision", "ks", "log_loss", "brier", "entropy_r2", "generalized_r2", "rase"),
    *("mean_abs_deviation", "f1", "mcc", "balanced_accuracy"),
)


def score_panels(stops: Stops) -> list[Panel]:
    return list(filter(None, [calibration_panel(stops), intervals_panel(stops)]))


def calibration_panel(stops: Stops) -> Panel | None:
    splits = {name: scores for name, scores in stops.splits.items() if scores.has_probabilities and scores.n}
    if not splits:
        return None
    caption = f"{ON_THE_DIAGONAL} Bars are 95% intervals."
    return Panel("Calibration", caption, thresholds.calibration(splits), key=list(splits))


def intervals_panel(stops: Stops) -> Panel | None:
    """The last split's figures, and the threshold's own interval from the rows that chose it."""
    split, scores = stops.last
    choice = stops.choice
    if not _has_intervals(scores):
        return None
    announce("Resampling for intervals")
    # As a number: a rule is run again only on the rows that chose it, below.
    table = scores.intervals(stops.texts[stops.chosen], prevalence=stops.prevalence).drop_nulls("estimate")
    found = {
        name: _cells(*rest) for name, *rest in table["measure", "estimate", "lower", "upper"].iter_rows()
    }
    at = f" at {choice.printed}"
    if stops.prevalence is not None:
        at += f", where {stated(stops.prevalence)} are events"
    rows = [[title_of(name) + at * (name in MEASURES), *found[name]] for name in _FIGURES if name in found]
    if _has_intervals(stops.scores) and (spread := threshold_spread(choice, stops.scores)):
        rows.append(["The report's threshold, as its rule chooses it", choice.printed, spread])
    caption = f"On {rows_title(split, False)}. The intervals allow for the luck of which rows these were."
    grid = Grid(["", "Estimate", "95% interval"], rows, "<>>")
    return Panel("How sure are the figures?", caption, table=grid)


def _cells(estimate: float, lower: float | None, upper: float | None) -> list[str]:
    """In three decimals, or in up to six where that is what tells the limits apart."""
    apart = (places for places in range(3, 7) if decimals(lower, places) != decimals(upper, places))
    form = partial(decimals, places=next(apart, 3))
    return [form(estimate), between(lower, upper, form) or UNDEFINED]


def _has_intervals(scores: Scores) -> bool:
    """One on fitted rows would be for a figure that flatters the model."""
    return not scores.fitted and bool(scores.swept.events and scores.swept.others)

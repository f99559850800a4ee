"""How far scores can be trusted: their calibration, each label's ROC curve, and the figures' intervals."""

from oddsmith.base.progress import announce
from oddsmith.columns.levels import value_name
from oddsmith.decision.measures import MEASURES
from oddsmith.decision.scores import LabelledScores
from oddsmith.decision.sentences import stated
from oddsmith.present.charts.calibration import calibration, decision_curve
from oddsmith.present.charts.stops import Stops
from oddsmith.present.charts.thresholds import label_roc
from oddsmith.present.confusion import commonest_labels, commonest_remark
from oddsmith.present.evidence import Evidence
from oddsmith.present.findings.fit import estimate_line, estimates_grid
from oddsmith.present.findings.labels import MOST_IN_BRIEF
from oddsmith.present.findings.threshold import threshold_interval
from oddsmith.present.numerals import shortened_apart
from oddsmith.present.sections import Plot, Section, SmallPlots
from oddsmith.present.wording import rows_title, title_of

_ON_THE_DIAGONAL = "Points on the diagonal mean that a probability can be taken at its word."
_SMOOTHED = "Each point is a bin of rows. The curves are smoothed, and limits are at 95%."
_FIGURES = (
    *("auc", "average_precision", "ks", "log_loss", "brier", "entropy_r2", "generalized_r2", "rase"),
    *("mean_abs_deviation", "f1", "mcc", "balanced_accuracy"),
)


def calibration_section(stops: Stops) -> Section | None:
    """Observed against predicted shares of events, in each split whose scores are probabilities."""
    splits = {name: scores for name, scores in stops.splits.items() if scores.has_probabilities and scores.n}
    if not splits:
        return None
    plot = Plot(calibration(splits), list(splits))
    shrunk = ""
    if any(scores.fitted and scores.grouping for scores in splits.values()):
        shrunk = "Fitted rows needn't lie on it, since their groups' effects came from their own labels."
    return Section("Calibration", [_ON_THE_DIAGONAL, shrunk, _SMOOTHED, plot])


def decision_curve_section(stops: Stops) -> Section | None:
    """The net benefit of acting on the reported split's probabilities."""
    scores = stops.splits[stops.reported]
    if not (scores.has_probabilities and scores.swept.events and scores.swept.others):
        return None
    caption = (
        f"On {rows_title(stops.reported, fitted=scores.fitted)}. Net benefit is the events caught per row, "
        "less the false alarms at the odds of the threshold. The model helps where its line is the highest."
    )
    return Section("Decision curve", [caption, Plot(decision_curve(scores, stops.prevalence))])


def label_curve_sections(evidence: Evidence) -> list[Section]:
    """The ROC curve and the calibration of each label against the rest. Of many labels, the commonest."""
    if not evidence.splits:
        return []
    labels = evidence.model.labels
    names = shortened_apart(list(map(value_name, labels)))
    rocs = []
    calibrations = []
    for place in commonest_labels(evidence.cells, MOST_IN_BRIEF):
        scores = evidence.scores(labels[place])
        rocs.append((names[place], label_roc(scores)))
        calibrations.append((names[place], calibration(scores)))
    splits = list(evidence.splits)
    remark = commonest_remark(len(labels), MOST_IN_BRIEF)
    caption = "ROC curves: the nearer to the top left, the better."
    return [
        Section("Each label against the rest", [caption, remark, SmallPlots(rocs, splits)], wide=True),
        Section("Calibration", [_ON_THE_DIAGONAL, remark, SmallPlots(calibrations, splits)], wide=True),
    ]


def intervals_section(stops: Stops) -> Section | None:
    """The reported split's figures, and the threshold's own interval from the rows that chose it."""
    scores = stops.splits[stops.reported]
    choice = stops.choice
    if not _has_intervals(scores):
        return None
    announce("Resampling for intervals")
    # As a number: a rule is run again only on the rows that chose it, below.
    table = scores.intervals(stops.texts[stops.chosen], prevalence=stops.prevalence).drop_nulls("estimate")
    found = {row["measure"]: row for row in table.iter_rows(named=True)}
    at_threshold = f" at {choice.printed}"
    if stops.prevalence is not None:
        at_threshold += f", where {stated(stops.prevalence)} are events"
    lines = []
    for name in _FIGURES:
        if name in found:
            title = title_of(name)
            if name in MEASURES:  # These depend on the threshold.
                title += at_threshold
            lines.append(
                estimate_line(title, found[name]["estimate"], found[name]["lower"], found[name]["upper"])
            )
    if _has_intervals(stops.scores) and (interval := threshold_interval(choice, stops.scores)):
        lines.append(["The report's threshold, as its rule chooses it", choice.printed, interval])
    where = rows_title(stops.reported, fitted=False)
    caption = f"On {where}. The intervals allow for the luck of which rows these were."
    return Section("How sure are the figures?", [caption, estimates_grid(lines)])


def _has_intervals(scores: LabelledScores) -> bool:
    """An interval on fitted rows would be for a figure that flatters the model."""
    return not scores.fitted and bool(scores.swept.events and scores.swept.others)

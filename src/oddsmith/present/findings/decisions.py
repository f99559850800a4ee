"""What a threshold does to labelled rows: the counts, and the rates with their intervals."""

from collections.abc import Mapping, Sequence
from typing import Any

from oddsmith.base.words import amount, counted, spelt
from oddsmith.decision.measures import Counts
from oddsmith.decision.rules.choice import Choice
from oddsmith.decision.scores import LabelledScores
from oddsmith.decision.sentences import accuracy_sentence, describe_counts, stated
from oddsmith.decision.uncertainty.rates import rate_columns
from oddsmith.present.evidence import Evidence, Reviewed
from oddsmith.present.findings.cautions import beyond_guarantee, rows_left_out
from oddsmith.present.findings.fit import estimates_grid
from oddsmith.present.findings.labels import label_decisions
from oddsmith.present.findings.weighted import SHARES_TITLE, cell_writer, unscored_share, weighted_outcome
from oddsmith.present.numerals import between, rate, shortened, with_interval
from oddsmith.present.sections import Content, Grid, Section
from oddsmith.present.wording import RATES, label_pair, label_text, sentences

_MOST_GROUPS = 40

# A row of `Scores.at`: the counts and the rates at one threshold, with the rates' limits.
Figures = Mapping[str, Any]


def model_decisions_section(evidence: Evidence, prevalence: float | None = None) -> Section:
    """A model's decisions on its last split, by its threshold if it has one."""
    choice = evidence.model.policy.threshold
    title = "Decisions" if choice is None else f"Decisions at threshold {choice.printed}"
    if evidence.confusion is None:
        way = spelt("model.confusion(data)", "oddsmith evaluate")
        return Section(title, [f"The model file has no rows to count. For the counts, use {way}."])
    if evidence.is_fitted(evidence.last):
        title += " on the fitted rows, which flatter the model"
    else:
        title += f" on {evidence.last_rows_title}"
    if choice is None:
        return Section(title, label_decisions(evidence))
    return Section(title, _threshold_decisions(evidence, choice, prevalence))


def _threshold_decisions(evidence: Evidence, choice: Choice, prevalence: float | None) -> list[Content]:
    model = evidence.model
    rows = evidence.held_out(evidence.last)
    if rows is None:
        stored = None if evidence.splits else model.results.rates_under(model.policy)
        figures = stored or _figures_from_counts(evidence)
        unscored_events = figures.get("unscored_events") or 0.0
    else:
        scores = model.scores(rows)
        figures = scores.at(choice, prevalence=prevalence or choice.prevalence).row(0, named=True)
        unscored_events = scores.unscored_events
    contents = _outcome(
        evidence.counts, evidence.reviewed, model.labels, figures, unscored_events, evidence.is_weighted
    )
    contents.append(beyond_guarantee(choice, figures))
    if not unscored_events:  # Otherwise the outcome has told of them.
        contents.append(rows_left_out(evidence.last, evidence.unscored))
    return contents


def _figures_from_counts(evidence: Evidence) -> Figures:
    """The rates where there are only counts, with Wilson's limits if those would hold."""
    return {
        name: float(value)
        for name, value in rate_columns(evidence.counts, {}, 0.95, None).items()
        if evidence.counts_give_intervals or not name.endswith(("lower", "upper"))
    }


def score_decisions_section(scores: LabelledScores, threshold: Any, prevalence: float | None) -> Section:
    """The decisions on some scores at a number, a rating or a Choice."""
    figures = scores.at(threshold, prevalence=prevalence).row(0, named=True)
    counts = scores.counts(threshold)
    reviewed = None
    start = scores.review_threshold(threshold)
    if start is not None:
        seen = scores.swept.counts(scores.swept.stop(start.cut))
        reviewed = Reviewed(float(seen.tp - counts.tp), float(seen.fp - counts.fp))
    is_weighted = scores.survey is not None
    contents = _outcome(counts, reviewed, scores.labels, figures, scores.unscored_events, is_weighted)
    return Section(f"Decisions at threshold {_printed(scores, threshold)}", contents)


def _outcome(
    counts: Counts,
    reviewed: Reviewed | None,
    labels: Sequence[Any],
    figures: Figures,
    unscored_events: float,
    is_weighted: bool,
) -> list[Content]:
    """The counts, the rates with their intervals, and then both in sentences. A survey gets shares."""
    rates = []
    for name, words in RATES.items():
        interval = between(figures.get(f"{name}_lower"), figures.get(f"{name}_upper"), rate)
        rates.append([f"{words.title} ({words.meaning})", rate(figures[name]), interval])
    text = describe_counts(counts, label_pair(labels), unscored_events)
    if is_weighted and counts.total:
        text = sentences(
            weighted_outcome(counts),
            unscored_share(counts, unscored_events),
            accuracy_sentence(counts, label_pair(labels)),
        )
    return [
        _counts_grid(counts, reviewed, labels, is_weighted),
        "The figures below count the alarms alone." if reviewed else "",
        estimates_grid(rates),
        _prevalence_remark(figures),
        text,
    ]


def _counts_grid(counts: Counts, reviewed: Reviewed | None, labels: Sequence[Any], is_weighted: bool) -> Grid:
    """The confusion matrix, events first. Rows that go to review have a column of their own."""
    other, event = label_pair(labels)
    cell = cell_writer(counts.total, is_weighted)
    if reviewed is not None:
        seen = reviewed.as_alarms(counts)
        counts = Counts(counts.tp, counts.fp, seen.fn, seen.tn)
    width = max(len(cell(count)) for count in counts)
    tp, fp, fn, tn = (cell(count).rjust(width) for count in counts)
    header = ["", f"Decided {event}", f"Decided {other}"]
    if is_weighted:  # "80% caught" would read as the recall.
        header[0] = SHARES_TITLE
        events = [f"Actually {event}", f"{tp} (caught)", f"{fn} (missed)"]
        others = [f"Actually {other}", f"{fp} (false alarms)", f"{tn} (cleared)"]
    else:
        false_alarms = "false alarm" if counts.fp == 1 else "false alarms"
        events = [f"Actually {event}", f"{tp} caught", f"{fn} missed"]
        others = [f"Actually {other}", f"{fp} {false_alarms}", f"{tn} cleared"]
    if reviewed is None:
        return Grid(header, [events, others], "<<<")
    rows = [[*events, cell(reviewed.events)], [*others, cell(reviewed.others)]]
    return Grid([*header, "To review"], rows, "<<<>")


def _prevalence_remark(figures: Figures) -> str:
    if figures.get("prevalence") is None:
        return ""
    return (
        f"Precision and accuracy are restated above for a field where {stated(figures['prevalence'])} of "
        f"rows are events, so that always answering the commoner label gives "
        f"{rate(figures['baseline_accuracy'])}. The counts are those of these rows."
    )


def thresholds_section(scores: LabelledScores, at: Sequence[Any], prevalence: float | None) -> Section:
    """The counts and rates at several thresholds."""
    rows = scores.at(*at, prevalence=prevalence).to_dicts()
    names = [_printed(scores, each) for each in at]
    return Section("At each threshold", _side_by_side("Threshold", names, rows))


def groups_section(
    scores: LabelledScores, threshold: Any, by: str, prevalence: float | None = None
) -> Section:
    """The counts and rates at one threshold, for each value of the column `by`."""
    table = scores.at(threshold, by=by, prevalence=prevalence)
    shown = table.head(_MOST_GROUPS)
    names = ["(missing)" if value is None else label_text(value) for value in shown.to_series()]
    contents = _side_by_side(shortened(by, 30), names, shown.to_dicts())
    if table.height > shown.height:
        rest = counted(table.height - shown.height, "more group")
        contents.append(f"Not shown: {rest}. --json has them all.")
    return Section(f"By {by}, at threshold {_printed(scores, threshold)}", contents)


def _side_by_side(key: str, names: Sequence[str], rows: Sequence[Figures]) -> list[Content]:
    """A table of counts and one of rates, each with a line for every name."""

    def in_percent(share: float | None) -> str:
        return rate(share).removesuffix("%")

    def estimate(row: Figures, name: str) -> str:
        return with_interval(row[name], row[f"{name}_lower"], row[f"{name}_upper"], in_percent)

    counts = []
    rates = []
    for name, row in zip(names, rows, strict=True):
        cells = [amount(row[cell]) for cell in Counts._fields]
        counts.append([name, *cells, estimate(row, "accuracy"), in_percent(row["baseline_accuracy"])])
        rates.append([name, *(estimate(row, each) for each in ("recall", "precision", "fpr"))])
    return [
        Grid((key, "TP", "FP", "FN", "TN", "Accuracy %", "Baseline %"), counts, "<>>>><>"),
        Grid((key, "Recall %", "Precision %", "False alarms %"), rates, "<<<<"),
        "TP are events caught, FP false alarms and FN events missed. The baseline is the accuracy of always "
        "answering the commoner label. In brackets are 95% intervals.",
        _prevalence_remark(rows[0]) if rows else "",
    ]


def _printed(scores: LabelledScores, threshold: Any) -> str:
    if isinstance(threshold, Choice):
        return threshold.printed
    return scores.axis.printed(scores.threshold(threshold))

"""The sections about scores and thresholds. A binary model's summary uses them too."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from oddsmith.base.words import amount, counted, listed
from oddsmith.decision.measures import Counts
from oddsmith.decision.rules.choice import Choice
from oddsmith.decision.scores import Scores
from oddsmith.decision.sentences import describe_counts, stated
from oddsmith.decision.thresholds import number_text
from oddsmith.notes.note import Note
from oddsmith.present.numerals import between, decimals, rate, shortened, with_interval
from oddsmith.present.resampling import resampled, threshold_spread
from oddsmith.present.sections import Block, Grid, Points, Section
from oddsmith.present.wording import (
    RATES,
    SCALES,
    is_given,
    label_pair,
    label_text,
    title_of,
    with_confidence,
)

MOST_GROUPS = 40
ALARMS_ALONE = "The figures below count the alarms alone."


def scores_sections(
    scores: Scores, choice: Choice | None = None, at: Sequence[Any] = (), prevalence: float | None = None
) -> list[Section]:
    """The decisions are those of the choice, or else of a lone threshold in `at`, or else of 0.5."""
    sections = [_heading(scores), *notes_section(scores.notes), _ranking(scores)]
    if len(at) > 1 or (at and choice):
        sections.append(thresholds_section(scores, at, prevalence))
    if choice is not None:
        sections.append(choice_section(choice, scores, outcome=choice.review_cut is not None))
    if choice is not None or len(at) == 1 or not (at or scores.scale == "score"):
        threshold = choice or (at[0] if at else 0.5)
        figures = scores.at(threshold, prevalence=prevalence).row(0, named=True)
        counts = scores.counts(threshold)
        review = []
        if (start := scores.review_threshold(threshold)) is not None:
            wider = scores.swept.counts(scores.swept.stop(start.cut))
            review = [float(wider.tp - counts.tp), float(wider.fp - counts.fp)]
        blocks = [
            matrix(counts, scores.labels, review),
            ALARMS_ALONE if review else None,
            *outcome_blocks(counts, scores.labels, figures, scores.unscored_events),
        ]
        sections.append(Section(f"Decisions at threshold {printed(scores, threshold)}", blocks))
    return sections


def printed(scores: Scores, threshold: Any) -> str:
    if isinstance(threshold, Choice):
        return threshold.printed
    return scores.axis.printed(scores.threshold(threshold))


def notes_section(notes: Iterable[Note]) -> list[Section]:
    items = [("", note.message) for note in notes]
    return [Section("Notes", [Points(items)])] if items else []


def _heading(scores: Scores) -> Section:
    other, event = label_pair(scores.labels)
    source = " out of fold" if scores.out_of_fold else f" of the {scores.name} rows" if scores.name else ""
    rows = f"{amount(scores.n)}, of which {counted(scores.swept.events, 'is an event', 'are events')}"
    facts = [("Event", f"{event}, against {other}"), ("Rows", rows)]
    if scores.ratings:
        names = [f"{number_text(number)} {label_text(name)}" for number, name in scores.ratings]
        facts.append(("Ratings", listed(names, most=12)))
    if scores.lower:
        facts.append(("Alarms", "at or below the threshold, since events score lower"))
    if scores.subjects is not None:
        facts.append(("Subjects", "Intervals and guarantees allow for a subject's rows being alike."))
    return Section(f"Scores{source} ({SCALES[scores.scale]})", [Points(facts)])


def _ranking(scores: Scores) -> Section:
    figures = scores.measures().row(0, named=True)
    names = ["average_precision", "ks", *(["log_loss", "brier"] if scores.has_probabilities else [])]
    intervals = {"auc": (figures["auc_lower"], figures["auc_upper"]), **resampled(scores, names)}
    rows = [
        (title_of(name), decimals(figures[name]), between(*ends, decimals))
        for name, ends in intervals.items()
    ]
    return Section("Over all thresholds", [_estimates(rows)])


def choice_section(choice: Choice, chosen_on: Scores | None = None, *, outcome: bool = True) -> Section:
    """With the scores that made the choice, the threshold gets an interval."""
    rule = choice.rule + with_confidence(choice) + choice.where()
    alike = None if chosen_on is not None and chosen_on.ratings else choice.alike()
    leeway = [f"Any threshold {alike} decides those rows alike."] if alike else []
    if chosen_on is not None and (spread := threshold_spread(choice, chosen_on)):
        leeway.append(f"Other such samples would choose {spread} (95% interval).")
    facts = {
        "Rule": None if is_given(choice) else rule,
        "Reason": choice.reason,
        "Guarantee": choice.guarantee,
        "Outcome": choice.outcome() if outcome else None,
        "Leeway": " ".join(leeway),
    }
    points = Points([(label, text) for label, text in facts.items() if text])
    return Section(choice.heading(), [points])


def matrix(counts: Counts, labels: Sequence[Any], review: Sequence[float] = ()) -> Grid:
    """Events first. `review` is how many of the misses, and of the cleared, go to review instead."""
    (other, event), (events, others) = label_pair(labels), review or (0, 0)
    shown = counts._replace(fn=counts.fn - events, tn=counts.tn - others)
    tp, fp, fn, tn = (amount(count).rjust(max(len(amount(each)) for each in shown)) for count in shown)
    lines = [
        ["", f"Decided {event}", f"Decided {other}", "To review"],
        [f"Actually {event}", f"{tp} caught", f"{fn} missed", amount(events)],
        [
            f"Actually {other}",
            f"{fp} false alarm{'' if shown.fp == 1 else 's'}",
            f"{tn} cleared",
            amount(others),
        ],
    ]
    return _grid(lines, "<<<>" if review else "<<<")


def outcome_blocks(
    counts: Counts, labels: Sequence[Any], figures: Mapping[str, Any], unscored_events: float
) -> list[Block | None]:
    """The rates with their intervals, then the misses, and the accuracy beside the commoner label's."""
    rows = []
    for name, (title, meaning) in RATES.items():
        interval = between(figures.get(f"{name}_lower"), figures.get(f"{name}_upper"), rate)
        rows.append((f"{title} ({meaning})", rate(figures[name]), interval))
    return [
        _estimates(rows),
        _restated(figures),
        describe_counts(counts, label_pair(labels), unscored_events),
    ]


def _restated(figures: Mapping[str, Any]) -> str | None:
    if figures.get("prevalence") is None:
        return None
    return (
        f"Precision and accuracy are restated above for a field where {stated(figures['prevalence'])} of "
        f"rows are events, so that always answering the commoner label gives "
        f"{rate(figures['baseline_accuracy'])}. The counts are those of these rows."
    )


def _estimates(rows: Sequence[tuple[str, str, str]]) -> Grid:
    """Each measure's title, value and interval. Without any interval there is no column for them."""
    align = "<><" if any(interval for _, _, interval in rows) else "<>"
    return _grid([("Measure", "Estimate", "95% interval"), *rows], align)


def _grid(lines: Sequence[Sequence[str]], align: str) -> Grid:
    """A header and rows, with only the columns that `align` reaches."""
    header, *rows = (line[: len(align)] for line in lines)
    return Grid(header, rows, align)


def _counts_blocks(key: str, names: Sequence[str], rows: Sequence[Mapping[str, Any]]) -> list[Block | None]:
    def in_percent(share: float | None) -> str:
        return rate(share).removesuffix("%")

    def estimate(row: Mapping[str, Any], name: str) -> str:
        return with_interval(row[name], row[f"{name}_lower"], row[f"{name}_upper"], in_percent)

    counts, rates = [], []
    for name, row in zip(names, rows, strict=True):
        cells = [amount(row[cell]) for cell in Counts._fields]
        counts.append([name, *cells, estimate(row, "accuracy"), in_percent(row["baseline_accuracy"])])
        rates.append([name, *(estimate(row, each) for each in ("recall", "precision", "fpr"))])
    return [
        Grid((key, "TP", "FP", "FN", "TN", "Accuracy %", "Baseline %"), counts, "<>>>><>"),
        Grid((key, "Recall %", "Precision %", "False alarms %"), rates, "<<<<"),
        "TP are events caught, FP false alarms and FN events missed. The baseline is the accuracy of always "
        "answering the commoner label. In brackets are 95% intervals.",
        _restated(rows[0]) if rows else None,
    ]


def thresholds_section(scores: Scores, at: Sequence[Any], prevalence: float | None) -> Section:
    rows = scores.at(*at, prevalence=prevalence).to_dicts()
    names = [printed(scores, each) for each in at]
    return Section("At each threshold", _counts_blocks("Threshold", names, rows))


def groups_section(scores: Scores, threshold: Any, by: str, prevalence: float | None = None) -> Section:
    table = scores.at(threshold, by=by, prevalence=prevalence)
    shown = table.head(MOST_GROUPS)
    names = ["(missing)" if value is None else label_text(value) for value in shown.to_series()]
    blocks = _counts_blocks(shortened(by, 30), names, shown.to_dicts())
    if rest := table.height - shown.height:
        blocks.append(f"Not shown: {counted(rest, 'more group')}. --json has them all.")
    return Section(f"By {by}, at threshold {printed(scores, threshold)}", blocks)

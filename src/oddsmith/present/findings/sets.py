"""A conditional model's matched sets. It has odds ratios and tests, but no probabilities to judge."""

from oddsmith.base.words import amount, counted
from oddsmith.estimators.conditional.notes import MatchedSetsNote
from oddsmith.model.fitted import FittedModel
from oddsmith.present.changes import Changes
from oddsmith.present.families import odds_of
from oddsmith.present.numerals import between, shortened
from oddsmith.present.sections import Card, Fact
from oddsmith.present.wording import label_pair, size_range


def _counts(model: FittedModel) -> MatchedSetsNote:
    """Every conditional model has this note, and its file keeps it."""
    return next(note for note in model.notes if isinstance(note, MatchedSetsNote))


def set_facts(model: FittedModel) -> list[Fact]:
    """The sets that have both labels, and their rows. A note tells of any others."""
    counts = _counts(model)
    name = shortened(":".join(counts.columns), 60)
    rows = f"{amount(counts.rows)} in those sets, of which {counted(counts.cases, 'is a case', 'are cases')}"
    if model.setup.weights:
        rows += f", counting by {model.setup.weights}"
    return [
        Fact("Sets", f"{counts.sets:,} by {name}, of {size_range(counts.smallest, counts.largest)} each"),
        Fact("Rows", rows),
    ]


def set_cards(model: FittedModel) -> list[Card]:
    """The same counts, to take in at a glance."""
    counts = _counts(model)
    other, event = label_pair(model.labels)
    return [
        Card("Matched sets", amount(counts.sets), "with both labels"),
        Card("Cases", amount(counts.cases), f"labelled {event}"),
        Card("Controls", amount(counts.rows - counts.cases), f"labelled {other}"),
    ]


def sets_headline(changes: Changes) -> str:
    """The clearest odds ratio of the strongest column. The `changes` are in order of importance."""
    known = changes.known()
    if known.table.is_empty():
        return "The matched sets determine no odds ratio."
    (row,) = known.of_columns([known.table["variable"][0]]).clearest(1).rows()
    text = (
        f"Within a matched set, the odds ratio of {odds_of(changes.model)} for {shortened(row.in_full, 120)} "
        f"is {changes.text(row.estimate)}"
    )
    interval = between(row.lower, row.upper, changes.text)
    return f"{text} (95% interval {interval})." if interval else f"{text}."

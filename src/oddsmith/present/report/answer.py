"""The report's opening: the answer in plain sentences."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from oddsmith.base.arrays import Numbers
from oddsmith.base.frozen import Frozen, replace
from oddsmith.base.notes import Note
from oddsmith.base.words import amount, counted, listed
from oddsmith.decision.choice import Choice
from oddsmith.decision.measures import MEASURES, Counts, baseline_accuracy
from oddsmith.decision.sentences import describe_counts, percent, stated
from oddsmith.model.model import Model
from oddsmith.present.cautions import beyond_guarantee
from oddsmith.present.charts.stops import Stops
from oddsmith.present.evidence import Evidence
from oddsmith.present.numerals import shortened
from oddsmith.present.wording import (
    KINDS,
    METHODS,
    SCALES,
    is_given,
    label_pair,
    label_text,
    rows_title,
    title_of,
    with_confidence,
)

_SEEN = "The model has seen these rows, so expect it to do less well on new ones."
_MOST_NOTES = 40
_URGENT = ("separation", "backwards", "one_label")


class Card(Frozen):
    title: str
    figure: str
    detail: str
    tone: str = ""


class Answer(Frozen):
    """`facts` are headings with their sentences. `warnings` are notes that bear on all the rest."""

    title: str
    byline: str
    headline: str = ""
    cards: Sequence[Card] = ()
    facts: Sequence[tuple[str, str]] = ()
    formula: str = ""
    warnings: Sequence[str] = ()
    notes: Sequence[str] = ()


class _Outcome(NamedTuple):
    """What a threshold does on some rows. `remarks` are sentences to follow the counts."""

    where: str
    counts: Counts
    unscored_events: float = 0
    remarks: Sequence[str] = ()


def scores_answer(stops: Stops, rows: bool) -> Answer:
    scores = stops.scores
    answer = Answer(
        f"A threshold for {label_text(scores.labels[1])}",
        f"Scores of {counted(scores.n, 'row')} ({SCALES[scores.scale]})",
    )
    answer = _two_labels(answer, stops.choice, scores.labels, "the alarm", _on_rows(stops))
    return _with_notes(answer, scores.notes, rows)


def model_answer(evidence: Evidence, stops: Stops | None, rows: bool) -> Answer:
    model, notes = evidence.model, list(evidence.model.notes)
    if model.kind != "binary":
        return _with_notes(_many_labels(_heading(model), evidence), notes, rows)
    if stops is not None:
        split, reported = stops.last
        notes += [
            replace(note, message=f"{title_of(split)}: {note.message}")
            for note in reported.notes
            if note.kind != "fitted_rows" and (note.kind != "unscored" or split != "train")
        ]
    outcome = _from_the_file(evidence) if stops is None else _on_rows(stops)
    answer = _two_labels(_heading(model), model.policy.threshold, model.labels, "the model", outcome)
    return _with_notes(answer, notes, rows)


def _heading(model: Model) -> Answer:
    response = shortened(model.setup.response[0], 60) if len(model.setup.response) == 1 else "the label"
    sizes = [f"{amount(n)} {split}" for split, n in model.measures()["split", "n"].iter_rows()]
    return Answer(
        f"Predicting {response}" + f": {label_text(model.event)}" * (model.kind == "binary"),
        f"{KINDS[model.kind]} regression by {METHODS.get(model.method, model.method)} · "
        f"{listed(sizes).replace('train', 'training')} rows",
        formula=shortened(model.formula, 400),
    )


def _with_notes(answer: Answer, notes: Iterable[Note], rows: bool) -> Answer:
    texts = {shortened((note if rows else note.without_cells()).message, 1_000): note.kind for note in notes}
    others = [text for text, kind in texts.items() if kind not in _URGENT]
    if len(others) > _MOST_NOTES:
        others[_MOST_NOTES:] = [f"And {counted(len(others) - _MOST_NOTES, 'more note')}."]
    return replace(answer, warnings=[text for text, kind in texts.items() if kind in _URGENT], notes=others)


def _on_rows(stops: Stops) -> _Outcome:
    (split, scores), choice = stops.last, stops.choice
    counts, remarks = scores.counts(choice), []
    if scores.fitted:
        remarks.append(_SEEN)
    elif counts == choice.counts and not is_given(choice):
        remarks.append("The threshold was chosen on these same rows, so the figures are a little optimistic.")
    figures = stops.tables[split].row(stops.chosen, named=True)
    if not scores.fitted and (caution := beyond_guarantee(choice, figures)):
        remarks.append(caution)
    if choice.prevalence is not None and (precision := figures["precision"]) is not None:
        field = stated(choice.prevalence)
        remarks.append(f"Where {field} of rows are events, {percent(precision)} of alarms would be right.")
    return _Outcome(rows_title(split, scores.fitted), counts, scores.unscored_events, remarks)


def _from_the_file(evidence: Evidence) -> _Outcome | None:
    """A model file holds the counts at its threshold, unless that was changed after loading."""
    choice, split = evidence.model.policy.threshold, evidence.last
    if evidence.confusion is not None:
        left_out = evidence.measures["unscored"][-1]
        remarks = [f"Not counted: {counted(left_out, 'row')} without a score."] * bool(left_out)
        return _Outcome(rows_title(split, evidence.is_fitted(split)), evidence.counts, 0, remarks)
    if choice.counts is None:
        return None
    return _Outcome(choice.chosen_on or "the rows given", choice.counts, choice.unscored_events or 0)


def _two_labels(
    answer: Answer, choice: Choice, labels: Sequence[Any], actor: str, outcome: _Outcome | None
) -> Answer:
    other, event = names = label_pair(labels)
    what = "score" if choice.scale == "score" else "probability"
    meaning = f"A row labelled {event}, as against {other}. A {what} from the threshold up raises an alarm."
    facts = [("The event", meaning), ("The threshold", _why(choice))]
    facts += [("The guarantee", choice.guarantee)] if choice.guarantee else []
    if outcome is None:
        headline = f"The model raises an alarm from a {what} of {choice.printed}."
        return replace(answer, headline=headline, facts=facts)
    where, counts, unscored_events, remarks = outcome
    deed = f"flags {amount(counts.alarms)} of"
    if counts.events and counts.others:
        deed = (
            f"catches {percent(counts.tp / (counts.events + unscored_events))} of the rows labelled {event} "
            f"and falsely flags {percent(MEASURES['fpr'](counts))} of the rest, on"
        )
    text = " ".join([describe_counts(counts, names, unscored_events), *remarks])
    facts.append(("The outcome", f"On {where}: {text[:1].lower()}{text[1:]}"))
    headline = f"At a threshold of {choice.printed}, {actor} {deed} {where}."
    return replace(answer, headline=headline, cards=_cards(counts, names, unscored_events), facts=facts)


def _why(choice: Choice) -> str:
    if is_given(choice):
        usual = choice.scale != "score" and choice.threshold == 0.5
        origin = "where the event becomes the likelier label" if usual else "as given"
        return f"{choice.printed}, {origin}. No rule chose it."
    rule = f"the rule “{choice.rule}”{with_confidence(choice)}"
    text = f"{choice.printed}, from {rule}, on {choice.chosen_on}. {choice.reason}"
    if choice.review_printed is not None:
        text += f" Rows from {choice.review_printed} up to it go to review; these counts are of alarms alone."
    return text


def _cards(counts: Counts, labels: tuple[str, str], unscored_events: float) -> list[Card]:
    if not counts.total:
        return []
    events = f"of {amount(counts.events + unscored_events)} labelled {labels[1]}"
    unscored = f", with {amount(unscored_events)} that had no score" * bool(unscored_events)
    commoner = labels[int(counts.events > counts.others)]
    return [
        Card("Caught", amount(counts.tp), events, "tp"),
        Card("Missed", amount(counts.fn + unscored_events), events + unscored, "fn"),
        Card("False alarms", amount(counts.fp), f"of {amount(counts.others)} labelled {labels[0]}", "fp"),
        _accuracy_card(MEASURES["accuracy"](counts), commoner, baseline_accuracy(counts)),
    ]


def _accuracy_card(accuracy: float, commonest: str, baseline: float) -> Card:
    return Card("Accuracy", percent(accuracy), f"{percent(baseline)} by always answering {commonest}")


def _many_labels(answer: Answer, evidence: Evidence) -> Answer:
    model, names = evidence.model, list(map(label_text, evidence.model.labels))
    order = "In order: " if model.kind == "ordinal" else ""
    way = "the label with the lowest expected cost" if model.costs else "its most probable label"
    facts = [("The labels", f"{order}{listed(names, most=12)}."), ("The decision", f"Each row gets {way}.")]
    if evidence.confusion is None or not (total := evidence.cells.sum()):
        return replace(answer, headline=f"The model tells {len(names):,} labels apart.", facts=facts)
    totals, is_fitted = evidence.cells.sum(axis=1), evidence.is_fitted(evidence.last)
    accuracy, commonest, baseline = (
        np.trace(evidence.cells) / total,
        names[totals.argmax()],
        totals.max() / total,
    )
    headline = (
        f"The model gives the right label to {percent(accuracy)} of {rows_title(evidence.last, is_fitted)}. "
        f"Always answering {commonest} would get {percent(baseline)}."
    )
    if unscored := evidence.measures["unscored"][-1]:
        facts.append(("Left out", f"Another {counted(unscored, 'row')} couldn't be scored."))
    facts += [("The outcome", _SEEN)] * is_fitted
    cards = [*_label_cards(evidence.cells, names), _accuracy_card(accuracy, commonest, baseline)]
    return replace(answer, headline=headline, cards=cards, facts=facts)


def _label_cards(cells: Numbers, names: Sequence[str]) -> Iterator[Card]:
    errors, rows = cells - np.diag(cells.diagonal()), f"of {counted(cells.sum(), 'row')}"
    yield Card("Right", amount(np.trace(cells)), rows, "tn")
    yield Card("Wrong", amount(errors.sum()), rows, "fn")
    if errors.any():
        actual, decided = divmod(errors.argmax(), len(names))
        yield Card(
            "Commonest error", amount(errors.max()), f"{names[actual]} taken for {names[decided]}", "fn"
        )

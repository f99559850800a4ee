"""The report's opening: the answer in plain sentences."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from oddsmith.base.notes import Note
from oddsmith.base.words import amount, counted, listed
from oddsmith.decision.choice import Choice
from oddsmith.decision.measures import MEASURES, Counts, baseline_accuracy
from oddsmith.decision.rules import Fixed, read_rule
from oddsmith.decision.sentences import describe_counts, percent, stated
from oddsmith.model.model import Model
from oddsmith.model.record import Record
from oddsmith.present.charts.stops import Stops
from oddsmith.present.charts.subject import Subject
from oddsmith.present.numerals import shortened
from oddsmith.present.report.panels import rows_title, split_title
from oddsmith.present.summary_scores import label_text

_KINDS = {"binary": "Logistic", "multinomial": "Multinomial logistic", "ordinal": "Ordinal logistic"}
_METHODS = {"mle": "maximum likelihood", "firth": "Firth's method"}
_SEEN = "The model has seen these rows, so expect it to do less well on new ones."
_MOST_NOTES = 40
_URGENT = ("separation", "backwards", "one_label")


@dataclass(frozen=True)
class Card:
    title: str
    figure: str
    detail: str
    tone: str = ""


@dataclass(frozen=True)
class Answer:
    """`facts` are headings with their sentences. `warnings` are notes that bear on all the rest."""

    title: str
    byline: str
    headline: str
    cards: Sequence[Card] = ()
    facts: Sequence[tuple[str, str]] = ()
    formula: str = ""
    warnings: Sequence[str] = ()
    notes: Sequence[str] = ()


def scores_answer(stops: Stops, rows: bool) -> Answer:
    scores = stops.scores
    scale = {"logit": "Logits", "probability": "Probabilities", "score": "Scores"}[scores.scale]
    answer = Answer(
        f"A threshold for {label_text(scores.labels[1])}", f"{scale} of {counted(scores.n, 'row')}", ""
    )
    return _with_notes(_on_rows(answer, stops, "the alarm"), scores.notes, rows)


def model_answer(subject: Subject, rows: bool) -> Answer:
    model, sizes = subject.model, subject.model.measures()["split", "n"].iter_rows()
    response = model.setup.response[0] if len(model.setup.response) == 1 else None
    title = f"Predicting {shortened(response, 60) if response else 'the label'}"
    method = _METHODS.get(model.method, model.method)
    answer = Answer(
        title + f": {label_text(model.event)}" * (model.kind == "binary"),
        f"{_KINDS[model.kind]} regression by {method} · "
        + listed([f"{amount(n)} {split.replace('train', 'training')}" for split, n in sizes])
        + " rows",
        "",
        formula=shortened(model.formula, 400),
    )
    notes = list(model.notes)
    if model.kind != "binary":
        answer = _many_labels(answer, subject)
    elif subject.splits:
        answer = _on_rows(answer, subject.stops, "the model")
        split, reported = list(subject.stops.splits.items())[-1]
        notes += [
            replace(note, message=f"{split_title(split)}: {note.message}")
            for note in reported.notes
            if note.kind != "fitted_rows" and (note.kind != "unscored" or split != "train")
        ]
    else:
        answer = _from_the_file(answer, model)
    return _with_notes(answer, notes, rows)


def _with_notes(answer: Answer, notes: Iterable[Note], rows: bool) -> Answer:
    texts = {shortened((note if rows else note.without_cells()).message, 1_000): note.kind for note in notes}
    others = [text for text, kind in texts.items() if kind not in _URGENT]
    if len(others) > _MOST_NOTES:
        others[_MOST_NOTES:] = [f"And {counted(len(others) - _MOST_NOTES, 'more note')}."]
    return replace(answer, warnings=[text for text, kind in texts.items() if kind in _URGENT], notes=others)


def _on_rows(answer: Answer, stops: Stops, actor: str) -> Answer:
    split, scores = list(stops.splits.items())[-1]
    choice, counts = stops.choice, scores.counts(stops.choice)
    where = rows_title(split, scores.fitted)
    sentences = [describe_counts(counts, _labels(scores.labels), scores.unscored_events)]
    if scores.fitted:
        sentences.append(_SEEN)
    elif counts == choice.counts and not isinstance(read_rule(choice.rule), Fixed):
        sentences.append(
            "The threshold was chosen on these same rows, so the figures are a little optimistic."
        )
    figures = stops.tables[split].row(stops.chosen, named=True)
    if choice.prevalence is not None and figures["precision"] is not None:
        field, right = stated(choice.prevalence), percent(figures["precision"])
        sentences.append(f"Where {field} of rows are events, {right} of alarms would be right.")
    return _two_labels(
        answer, choice, scores.labels, actor, (where, counts, " ".join(sentences)), scores.unscored_events
    )


def _from_the_file(answer: Answer, model: Model) -> Answer:
    """A model file holds the counts at its threshold, unless that was changed after loading."""
    assert isinstance(model.source, Record)
    choice, outcome, unscored = model.policy.threshold, None, 0.0
    if model.source.confusion is not None:
        split, cells = last_matrix(model.confusion(), 2)
        counts = Counts(cells[1, 1], cells[0, 1], cells[1].sum() - cells[1, 1], cells[0].sum() - cells[0, 1])
        outcome = (
            rows_title(split, split == "train"),
            counts,
            describe_counts(counts, _labels(model.labels)),
        )
        if left_out := model.measures()["unscored"][-1]:
            outcome = (*outcome[:2], f"{outcome[2]} Not counted: {counted(left_out, 'row')} without a score.")
    elif choice.counts is not None:
        outcome = (choice.chosen_on or "the rows given", choice.counts, choice.outcome() or "")
        unscored = choice.unscored_events or 0
    return _two_labels(answer, choice, model.labels, "the model", outcome, unscored)


def _labels(labels: Sequence[Any]) -> tuple[str, str]:
    return label_text(labels[0]), label_text(labels[1])


def _two_labels(
    answer: Answer,
    choice: Choice,
    labels: Sequence[Any],
    actor: str,
    outcome: tuple[str, Counts, str] | None,
    unscored_events: float,
) -> Answer:
    """`outcome` is which rows were counted, their counts, and those in sentences."""
    other, event = _labels(labels)
    what = "score" if choice.scale == "score" else "probability"
    facts = [
        (
            "The event",
            f"A row labelled {event}, as against {other}. A {what} from the threshold up raises an alarm.",
        ),
        ("The threshold", _why(choice)),
        *([("The guarantee", choice.guarantee)] if choice.guarantee else []),
    ]
    if outcome is None:
        return replace(
            answer, headline=f"The model raises an alarm from a {what} of {choice.printed}.", facts=facts
        )
    where, counts, sentences = outcome
    headline = f"At a threshold of {choice.printed}, {actor} flags {amount(counts.alarms)} of {where}."
    if counts.events and counts.others:
        caught = percent(counts.tp / (counts.events + unscored_events))
        headline = (
            f"At a threshold of {choice.printed}, {actor} catches {caught} of the rows labelled {event} and "
            f"falsely flags {percent(MEASURES['fpr'](counts))} of the rest, on {where}."
        )
    facts.append(("The outcome", f"On {where}: {sentences[:1].lower()}{sentences[1:]}"))
    return replace(
        answer, headline=headline, cards=_cards(counts, (other, event), unscored_events), facts=facts
    )


def _why(choice: Choice) -> str:
    if isinstance(read_rule(choice.rule), Fixed):
        usual = choice.scale != "score" and choice.threshold == 0.5
        origin = "where the event becomes the likelier label" if usual else "as given"
        return f"{choice.printed}, {origin}. No rule chose it."
    confidence = "" if choice.confidence is None else f" with {stated(choice.confidence)} confidence"
    text = (
        f"{choice.printed}, from the rule “{choice.rule}”{confidence}, on {choice.chosen_on}. {choice.reason}"
    )
    if choice.review_printed is not None:
        text += f" Rows from {choice.review_printed} up to it go to review; these counts are of alarms alone."
    return text


def _cards(counts: Counts, labels: tuple[str, str], unscored_events: float) -> list[Card]:
    if not counts.total:
        return []
    events = f"of {amount(counts.events + unscored_events)} labelled {labels[1]}"
    unscored = f", with {amount(unscored_events)} that had no score" * bool(unscored_events)
    return [
        Card("Caught", amount(counts.tp), events, "tp"),
        Card("Missed", amount(counts.fn + unscored_events), events + unscored, "fn"),
        Card("False alarms", amount(counts.fp), f"of {amount(counts.others)} labelled {labels[0]}", "fp"),
        _accuracy_card(
            MEASURES["accuracy"](counts),
            labels[int(counts.events > counts.others)],
            baseline_accuracy(counts),
        ),
    ]


def _accuracy_card(accuracy: float, commonest: str, baseline: float) -> Card:
    return Card("Accuracy", percent(accuracy), f"{percent(baseline)} by always answering {commonest}")


def last_matrix(confusion: pl.DataFrame, labels: int) -> tuple[str, Any]:
    """The last split's name, and its counts as (actual, decided)."""
    split = confusion["split"][-1]
    return split, confusion.filter(pl.col("split") == split)["count"].to_numpy().reshape(labels, -1)


def _many_labels(answer: Answer, subject: Subject) -> Answer:
    model, names = subject.model, list(map(label_text, subject.model.labels))
    order = "In order: " if model.kind == "ordinal" else ""
    way = "the label with the lowest expected cost" if model.costs else "its most probable label"
    facts = [("The labels", f"{order}{listed(names, most=12)}."), ("The decision", f"Each row gets {way}.")]
    if subject.confusion is None or not subject.confusion["count"].sum():
        return replace(answer, headline=f"The model tells {len(names):,} labels apart.", facts=facts)
    split, cells = last_matrix(subject.confusion, len(names))
    totals, right = cells.sum(axis=1), np.trace(cells)
    total, commonest, where = (
        totals.sum() or 1,
        names[totals.argmax()],
        rows_title(split, subject.is_fitted(split)),
    )
    headline = (
        f"The model gives the right label to {percent(right / total)} of {where}. "
        f"Always answering {commonest} would get {percent(totals.max() / total)}."
    )
    errors = cells - np.diag(cells.diagonal())
    actual, decided = divmod(int(errors.argmax()), len(names))
    cards = [
        Card("Right", amount(right), f"of {counted(total, 'row')}", "tn"),
        Card("Wrong", amount(total - right), f"of {counted(total, 'row')}", "fn"),
        _accuracy_card(right / total, commonest, totals.max() / total),
    ]
    if errors.any():
        cards.insert(
            2,
            Card(
                "Commonest error", amount(errors.max()), f"{names[actual]} taken for {names[decided]}", "fn"
            ),
        )
    if unscored := subject.measures.row(-1, named=True)["unscored"]:
        facts.append(("Left out", f"Another {counted(unscored, 'row')} couldn't be scored."))
    if subject.is_fitted(split):
        facts.append(("The outcome", _SEEN))
    return replace(answer, headline=headline, cards=cards, facts=facts)

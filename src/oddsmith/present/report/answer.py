"""The report's opening: the answer in plain sentences."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from oddsmith.base.arrays import Numbers
from oddsmith.base.words import amount, counted, listed
from oddsmith.model.model import Model
from oddsmith.notes.note import Note, TextNote
from oddsmith.present.charts.ruler import event_name
from oddsmith.present.charts.stops import Stops
from oddsmith.present.evidence import Evidence
from oddsmith.present.numerals import rate, shortened
from oddsmith.present.report.outcome import Decision, decision_in_file, decision_on_rows
from oddsmith.present.urgency import urgent_notes
from oddsmith.present.wording import KINDS, METHODS, SCALES, label_text, rows_title, title_of

_MOST_NOTES = 40
_URGENT = ("backwards", "one_label")


@dataclass(frozen=True)
class Card:
    title: str
    figure: str
    detail: str
    tone: str = ""


@dataclass(frozen=True)
class Answer:
    """`facts` are headings with their sentences. `warnings` are notes that bear on all the rest.

    Two labels have a `decision` in place of the headline, cards and facts.
    """

    title: str
    byline: str
    headline: str = ""
    cards: Sequence[Card] = ()
    facts: Sequence[tuple[str, str]] = ()
    is_fitted: bool = False
    decision: Decision | None = None
    formula: str = ""
    warnings: Sequence[str] = ()
    notes: Sequence[str] = ()


def scores_answer(stops: Stops, rows: bool, columns: tuple[str, str] | None) -> Answer:
    """`columns` name the labels and the scores, where those came from a table."""
    scores = stops.scores
    title = f"A threshold for {event_name(scores)}"
    if columns is not None:
        label, score = (shortened(name, 60) for name in columns)
        title = f"A threshold on {score} for {label}: {label_text(scores.labels[1])}"
    answer = Answer(
        title,
        f"Scores of {counted(scores.n, 'row')} ({SCALES[scores.scale]})",
        decision=decision_on_rows(stops, "the alarm"),
    )
    return _with_notes(answer, scores.notes, rows)


def model_answer(evidence: Evidence, stops: Stops | None, rows: bool) -> Answer:
    model = evidence.model
    notes = list(model.notes)
    if model.kind != "binary":
        answer = _many_labels(_heading(model), evidence)
    elif stops is None:
        answer = replace(_heading(model), decision=decision_in_file(evidence))
    else:
        own = model.policy.threshold
        remark = "" if stops.choice is own else f"The saved model decides at {own.printed}."
        answer = replace(_heading(model), decision=decision_on_rows(stops, "the model", remark))
        split, reported = stops.last
        notes += [
            TextNote(kind=note.kind, columns=note.columns, text=f"{title_of(split)}: {note.message}")
            for note in reported.notes
            if note.kind not in ("fitted_rows", "unscored")  # The outcome says both.
        ]
    return _with_notes(answer, notes, rows, urgent_notes(model))


def _heading(model: Model) -> Answer:
    response = shortened(model.setup.response[0], 60) if len(model.setup.response) == 1 else "the label"
    sizes = [f"{amount(n)} {split}" for split, n in model.measures()["split", "n"].iter_rows()]
    return Answer(
        f"Predicting {response}" + f": {label_text(model.event)}" * (model.kind == "binary"),
        f"{KINDS[model.kind]} regression by {METHODS.get(model.method, model.method)} · "
        f"{listed(sizes).replace('train', 'training')} rows",
        formula=shortened(model.formula, 400),
    )


def _with_notes(answer: Answer, notes: Sequence[Note], rows: bool, urgent: Sequence[Note] = ()) -> Answer:
    def texts(some: Iterable[Note]) -> list[str]:
        messages = ((note if rows else note.without_cells()).message for note in some)
        return list(dict.fromkeys(shortened(message, 1_000) for message in messages))

    urgent = [*urgent, *(note for note in notes if note.kind in _URGENT)]
    others = texts(note for note in notes if note not in urgent)
    if len(others) > _MOST_NOTES:
        others[_MOST_NOTES:] = [f"And {counted(len(others) - _MOST_NOTES, 'more note')}."]
    return replace(answer, warnings=texts(urgent), notes=others)


def _many_labels(answer: Answer, evidence: Evidence) -> Answer:
    model, names = evidence.model, list(map(label_text, evidence.model.labels))
    order = "In order: " if model.kind == "ordinal" else ""
    way = "the label with the lowest expected cost" if model.costs else "its most probable label"
    facts = [("The labels", f"{order}{listed(names, most=12)}."), ("The decision", f"Each row gets {way}.")]
    if evidence.confusion is None or not (total := evidence.cells.sum()):
        return replace(answer, headline=f"The model tells {len(names):,} labels apart.", facts=facts)
    totals = evidence.cells.sum(axis=1)
    is_fitted = evidence.is_fitted(evidence.last)
    accuracy = np.trace(evidence.cells) / total
    commonest = names[totals.argmax()]
    baseline = totals.max() / total
    headline = (
        f"The model gives the right label to {rate(accuracy)} of {rows_title(evidence.last, is_fitted)}. "
        f"Always answering {commonest} would get {rate(baseline)}."
    )
    if unscored := evidence.measures["unscored"][-1]:
        facts.append(("Left out", f"Another {counted(unscored, 'row')} couldn't be scored."))
    cards = list(_label_cards(evidence.cells, names))
    cards.append(Card("Accuracy", rate(accuracy), f"{rate(baseline)} by always answering {commonest}"))
    return replace(answer, headline=headline, cards=cards, facts=facts, is_fitted=is_fitted)


def _label_cards(cells: Numbers, names: Sequence[str]) -> Iterator[Card]:
    errors, rows = cells - np.diag(cells.diagonal()), f"of {counted(cells.sum(), 'row')}"
    yield Card("Right", amount(np.trace(cells)), rows, "tn")
    yield Card("Wrong", amount(errors.sum()), rows, "fn")
    if errors.any():
        actual, decided = divmod(errors.argmax(), len(names))
        yield Card(
            "Commonest error", amount(errors.max()), f"{names[actual]} taken for {names[decided]}", "fn"
        )

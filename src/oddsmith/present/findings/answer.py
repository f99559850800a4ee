"""The opening of the findings: the answer in plain sentences, and the notes that qualify it."""

from collections.abc import Iterable, Sequence

import numpy as np
from msgspec import Struct

from oddsmith.base.arrays import Numbers
from oddsmith.base.records import replace
from oddsmith.base.words import amount, counted
from oddsmith.model.fitted import FittedModel
from oddsmith.notes.note import Note
from oddsmith.present.changes import Changes
from oddsmith.present.charts.stops import Stops
from oddsmith.present.evidence import Evidence
from oddsmith.present.families import model_title
from oddsmith.present.findings import overview, sets
from oddsmith.present.findings.cautions import rows_left_out, untold_notes, urgent_notes
from oddsmith.present.findings.fit import whole_model_sentence
from oddsmith.present.findings.groups import scored_groups_text
from oddsmith.present.findings.labels import accuracy_text
from oddsmith.present.findings.outcome import FITTED_CAUTION, ThresholdAnswer
from oddsmith.present.findings.threshold import BY_LEAST_COST
from oddsmith.present.numerals import rate, shortened
from oddsmith.present.sections import Card, Fact, Text
from oddsmith.present.wording import event_name, label_text, title_of

_MOST_NOTES = 40
# The kinds of note about scores that put the whole answer in doubt.
_URGENT_KINDS = ("backwards", "one_label")
# The answer tells these in its own words.
_TOLD_KINDS = ("fitted_rows", "unscored")


class Answer(Struct, frozen=True):
    """All that a reader in a hurry needs.

    Attributes:
        byline: What was fitted or scored, to stand under the title with any `formula`.
        warnings: The notes that bear on all the rest.
        left_out: A sentence on any rows that the cards don't count.
        split: The rows that its figures are about, if those can change with the threshold.
    """

    title: str
    byline: str
    formula: str = ""
    headline: Text = ""
    warnings: Sequence[str] = ()
    cards: Sequence[Card] = ()
    left_out: str = ""
    facts: Sequence[Fact] = ()
    notes: Sequence[str] = ()
    split: str | None = None


def scores_answer(stops: Stops, with_rows: bool, columns: tuple[str, str] | None) -> Answer:
    """The answer for some scores. `columns` name the labels and the scores, if those came from a table."""
    scores = stops.scores
    title = f"A threshold for {event_name(scores)}"
    if columns is not None:
        label, score = (shortened(name, 60) for name in columns)
        title = f"A threshold on {score} for {label}: {label_text(scores.labels[1])}"
    facts = [
        overview.event_fact(scores),
        overview.score_rows_fact(scores),
        *overview.score_design_facts(scores),
    ]
    answer = Answer(title, overview.scores_title(scores), facts=facts)
    answer = _with_threshold(answer, ThresholdAnswer.on_rows(stops, "the alarm"))
    return _with_fewer_notes(_with_notes(answer, scores.notes, with_rows))


def model_answer(evidence: Evidence, stops: Stops | None, with_rows: bool) -> Answer:
    """The answer for a model. It has `stops` if it has a threshold and there are rows to move that over."""
    model = evidence.model
    facts = [
        overview.rows_fact(model, evidence.measures),
        *overview.dependence_facts(model),
        *overview.recalibration_facts(model),
    ]
    if groups := scored_groups_text(evidence, evidence.last if stops is None else stops.reported):
        facts.append(Fact("Scoring", groups))
    answer = _about(model, "Predicting", facts, with_rows)
    choice = model.policy.threshold
    if choice is None:
        answer = _with_labels(answer, evidence)
    elif stops is None:
        answer = _with_threshold(answer, ThresholdAnswer.in_file(evidence, choice))
    else:
        remark = "" if stops.choice is choice else f"The saved model decides at {choice.printed}."
        answer = _with_threshold(answer, ThresholdAnswer.on_rows(stops, "the model", remark))
        notes = [note for note in stops.splits[stops.reported].notes if note.kind not in _TOLD_KINDS]
        answer = _with_notes(answer, notes, with_rows, about=f"{title_of(stops.reported)}: ")
    return _with_fewer_notes(answer)


def conditional_answer(changes: Changes, with_rows: bool) -> Answer:
    """The answer for a conditional model, whose odds ratios are in order of importance."""
    model = changes.model
    facts = [*sets.set_facts(model), Fact("Test", whole_model_sentence(model, "AICc", "BIC"))]
    answer = _about(model, "The odds of", facts, with_rows)
    return _with_fewer_notes(
        replace(answer, headline=sets.sets_headline(changes), cards=sets.set_cards(model))
    )


def _about(model: FittedModel, start: str, facts: Sequence[Fact], with_rows: bool) -> Answer:
    """What was fitted, with further `facts` and its notes, under a title with this `start`."""
    response = model.setup.response
    outcome = shortened(response[0], 60) if len(response) == 1 else "the label"
    title = f"{start} {outcome}"
    if model.event is not None:
        title += f": {label_text(model.event)}"
    answer = Answer(
        title,
        f"{model_title(model)}, by {overview.method_name(model)}",
        overview.formula_text(model),
        facts=[overview.labels_fact(model), *facts],
    )
    return _with_notes(answer, untold_notes(model), with_rows, urgent=urgent_notes(model))


def _with_threshold(answer: Answer, threshold: ThresholdAnswer) -> Answer:
    return replace(
        answer,
        headline=threshold.headline(),
        cards=threshold.cards(),
        left_out=threshold.left_out(),
        facts=[*answer.facts, *threshold.facts()],
        split=None if threshold.rows is None else threshold.rows.split,
    )


def _with_labels(answer: Answer, evidence: Evidence) -> Answer:
    """With the decisions among labels of which none is the event."""
    model = evidence.model
    way = BY_LEAST_COST if model.costs else "Each row gets its most probable label."
    facts = [*answer.facts, Fact("Decision", way)]
    if evidence.confusion is None or not evidence.cells.sum():
        return replace(answer, headline=f"The model tells {len(model.labels):,} labels apart.", facts=facts)
    if evidence.is_fitted(evidence.last):
        facts.append(FITTED_CAUTION)
    return replace(
        answer,
        headline=f"On {evidence.last_rows_title}, the model's accuracy is {accuracy_text(evidence)}.",
        cards=_label_cards(evidence.cells, list(map(label_text, model.labels))),
        left_out=rows_left_out(evidence.last, evidence.unscored),
        facts=facts,
    )


def _label_cards(cells: Numbers, names: Sequence[str]) -> list[Card]:
    totals = cells.sum(axis=1)
    total = totals.sum()
    errors = cells - np.diag(cells.diagonal())
    of_rows = f"of {counted(total, 'row')}"
    cards = [
        Card("Right", amount(np.trace(cells)), of_rows, "tn"),
        Card("Wrong", amount(errors.sum()), of_rows, "fn"),
    ]
    if errors.any():
        actual, decided = divmod(errors.argmax(), len(names))
        mistake = f"{names[actual]} taken for {names[decided]}"
        cards.append(Card("Commonest error", amount(errors.max()), mistake, "fn"))
    baseline = f"{rate(totals.max() / total)} by always answering {names[totals.argmax()]}"
    return [*cards, Card("Accuracy", rate(np.trace(cells) / total), baseline)]


def _with_notes(
    answer: Answer, notes: Sequence[Note], with_rows: bool, urgent: Sequence[Note] = (), about: str = ""
) -> Answer:
    """With more warnings and notes, each after the words `about`. They quote cells only `with_rows`."""

    def added(texts: Sequence[str], more: Iterable[Note]) -> list[str]:
        if not with_rows:
            more = [note.without_cells() for note in more]
        messages = [shortened(about + note.message, 1_000) for note in more]
        return list(dict.fromkeys([*texts, *messages]))

    urgent = [*urgent, *(note for note in notes if note.kind in _URGENT_KINDS)]
    others = added(answer.notes, (note for note in notes if note not in urgent))
    return replace(answer, warnings=added(answer.warnings, urgent), notes=others)


def _with_fewer_notes(answer: Answer) -> Answer:
    """With no more notes than anyone would read."""
    surplus = len(answer.notes) - _MOST_NOTES
    if surplus <= 0:
        return answer
    return replace(answer, notes=[*answer.notes[:_MOST_NOTES], f"And {counted(surplus, 'more note')}."])

"""A model's summary: what was fitted, what to know about it, its terms, and how well it does."""

from collections.abc import Iterator, Mapping

import polars as pl

from oddsmith.base.words import amount, listed
from oddsmith.decision.sentences import false_alarms_sentence, misses_sentence
from oddsmith.inference.effects.odds_ratios import Step
from oddsmith.model.model import Model
from oddsmith.model.scored import Scored
from oddsmith.model.statistics import shrunk_factors
from oddsmith.notes.note import Note
from oddsmith.present.evidence import Evidence
from oddsmith.present.labels import square
from oddsmith.present.numerals import shortened, significant
from oddsmith.present.sections import Points, Section
from oddsmith.present.summary.performance import decisions_section, fit_section
from oddsmith.present.summary.scores import choice_section, notes_section
from oddsmith.present.summary.terms import terms_section
from oddsmith.present.urgency import urgent_notes
from oddsmith.present.wording import KINDS, METHODS, is_given, label_text, rows_title, with_confidence


def model_sections(
    model: Model, steps: Mapping[str, Step] | None = None, interval: str | None = None
) -> list[Section]:
    """`steps` and `interval` go to the odds ratios."""
    evidence = Evidence(model, out_of_fold=False)
    urgent = urgent_notes(model)
    return [
        *map(_banner, urgent),
        _heading(model, _rows(model, evidence.measures), *_methods(model), *_answer(evidence)),
        *notes_section(note for note in model.notes if note not in urgent and note.kind != "penalty"),
        terms_section(model, steps, interval),
        fit_section(evidence, evidence.measures),
        *_threshold(evidence),
        decisions_section(evidence),
    ]


def evaluation_sections(model: Model, scored: Scored, prevalence: float | None = None) -> list[Section]:
    """The model on a labelled table."""
    evidence = Evidence(model, scored)
    measures = evidence.measures.tail(1)
    notes = model.scores(scored).notes if model.kind == "binary" else scored.context.get("source_notes", ())
    return [
        _heading(model, _rows(model, measures)),
        *notes_section(notes),
        fit_section(evidence, measures),
        decisions_section(evidence, prevalence),
    ]


def _banner(note: Note) -> Section:
    if note.kind == "leak":
        return Section("Likely leak", [note.message])
    text = note.message.removeprefix("Separation: ")
    # A column's name keeps its own letter case.
    return Section("Separation", [text if text.startswith(note.columns) else text[:1].upper() + text[1:]])


def _heading(model: Model, *facts: tuple[str, str]) -> Section:
    title = f"{KINDS[model.kind]} model: {shortened(model.formula, 300)}"
    return Section(title, [Points([_labels(model), *facts])])


def _methods(model: Model) -> Iterator[tuple[str, str]]:
    plain = METHODS.get(model.method, model.method)
    if shrunk := shrunk_factors(model):
        plain += f", with the levels of {listed(shrunk)} shrunk"
    yield "Method", next((note.message for note in model.notes if note.kind == "penalty"), plain)
    if model.recalibration is not None:
        yield "Probabilities", f"recalibrated ({model.recalibration.method}); thresholds are on this scale"


def _answer(evidence: Evidence) -> Iterator[tuple[str, str]]:
    """A chosen threshold and what it does, in brief. The summary ends with both in full."""
    choice = evidence.model.choice
    if choice is None:
        return
    rule = "" if is_given(choice) else f", for {choice.rule}{with_confidence(choice)}"
    yield "Threshold", choice.heading().removeprefix("Threshold ") + rule
    if evidence.confusion is not None:
        counts = evidence.counts
        rows = rows_title(evidence.last, evidence.is_fitted(evidence.last))
        misses = misses_sentence(counts)
        if choice.review_cut is not None:
            rows += " and by the alarms alone"
        yield "Outcome", f"On {rows}, {misses[:1].lower()}{misses[1:]} {false_alarms_sentence(counts)}"


def _labels(model: Model) -> tuple[str, str]:
    names = list(map(label_text, model.labels))
    if model.kind == "binary":
        return "Event", f"{names[1]}, against {names[0]}"
    if model.kind == "ordinal":
        return "Labels", " < ".join(names if len(names) <= 12 else [*names[:6], "...", *names[-5:]])
    return "Labels", listed([f"{names[0]} (the reference)", *names[1:]], most=12)


def _rows(model: Model, measures: pl.DataFrame) -> tuple[str, str]:
    parts = []
    for split, n, unscored in measures["split", "n", "unscored"].iter_rows():
        role = {"train": "used in the fit", "data": "scored"}.get(split, split)
        gone = "left out" if split == "train" else "unscored"
        parts.append(f"{amount(n)} {role}" + f" ({amount(unscored)} {gone})" * bool(unscored))
    if model.setup.weights:
        parts.append(f"counting by {model.setup.weights}")
    return "Rows", ", ".join(parts)


def costs_section(model: Model) -> list[Section]:
    if model.costs is None:
        return []
    grid = square(model.labels, model.costs, significant)
    return [Section("Costs", ["Each row gets the decision with the least expected cost.", grid])]


def _threshold(evidence: Evidence) -> list[Section]:
    model = evidence.model
    if model.choice is None:
        return costs_section(model)
    chosen_on = model.choice.chosen_on or ""
    chooser = next((part for part in ("out-of-fold", *model.parts[1:]) if part in chosen_on), None)
    scores = model.scores(chooser) if chooser and evidence.splits else None
    # Where the last split made the choice, its decisions follow in full.
    last = "fitted" if evidence.last == "train" else evidence.last
    is_repeated = evidence.confusion is not None and chosen_on.startswith(f"the {last} rows")
    return [choice_section(model.choice, scores, outcome=not is_repeated)]

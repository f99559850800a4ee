"""What was fitted or scored: the kind of model, its labels, its rows and its method."""

from collections.abc import Sequence

import polars as pl

from oddsmith.base.words import amount, counted, listed
from oddsmith.decision.scores import LabelledScores
from oddsmith.decision.thresholds import number_text
from oddsmith.estimators.choose import ESTIMATORS
from oddsmith.model.fitted import FittedModel
from oddsmith.present.families import display_of, event_against_other, model_title
from oddsmith.present.findings.design import design_facts
from oddsmith.present.findings.groups import group_facts
from oddsmith.present.findings.imputation import imputation_facts
from oddsmith.present.numerals import rate, shortened
from oddsmith.present.sections import Fact, FactList, Section
from oddsmith.present.wording import label_pair, label_text

_SCALES = {"logit": "logits", "probability": "probabilities", "score": "on a scale of their own"}
_ROLES = {"train": "used in the fit", "data": "scored"}


def model_section(model: FittedModel, facts: Sequence[Fact]) -> Section:
    """The kind of model and its formula, over its labels and some further facts."""
    return Section(f"{model_title(model)}: {formula_text(model)}", [FactList([labels_fact(model), *facts])])


def formula_text(model: FittedModel) -> str:
    """The formula, shortened if it would fill several lines."""
    return shortened(model.formula, 300)


def labels_fact(model: FittedModel) -> Fact:
    """The model's labels, with any event, order or reference."""
    display = display_of(model)
    return Fact(display.labels_title, display.list_labels(list(map(label_text, model.labels))))


def rows_fact(model: FittedModel, measures: pl.DataFrame) -> Fact:
    """How many rows each split of `measures` has, and how many it lost."""
    parts = []
    for split, n, unscored in measures["split", "n", "unscored"].iter_rows():
        part = f"{amount(n)} {_ROLES.get(split, split)}"
        if unscored:
            fate = "left out" if split == "train" else "unscored"
            part += f" ({amount(unscored)} {fate})"
        parts.append(part)
    if model.setup.weights and not model.setup.design.is_survey:
        parts.append(f"counting by {model.setup.weights}")
    return Fact("Rows", ", ".join(parts))


def dependence_facts(model: FittedModel) -> list[Fact]:
    """Any clusters, survey, groups or imputation, and how the errors allow for them."""
    return [*design_facts(model), *group_facts(model), *imputation_facts(model)]


def method_name(model: FittedModel) -> str:
    """How the model was fitted, in a few words."""
    name = ESTIMATORS[model.method].title
    if model.setup.design.is_survey:
        name = f"survey-weighted {name}" if name.islower() else f"{name}, survey-weighted"
    if model.nodes == 1:
        name += ", with Laplace's approximation"
    elif model.nodes:
        name += f", with adaptive quadrature at {model.nodes} nodes"
    if model.abilities.shrunk:
        name += f", with the levels of {listed(model.abilities.shrunk)} shrunk"
    return name


def method_facts(model: FittedModel) -> list[Fact]:
    """How the model was fitted, and any recalibration. A penalty's note also gives its strength."""
    method = next((note.message for note in model.notes if note.kind == "penalty"), method_name(model))
    return [Fact("Method", method), *recalibration_facts(model)]


def recalibration_facts(model: FittedModel) -> list[Fact]:
    """That the probabilities were recalibrated, if they were."""
    if model.recalibration is None:
        return []
    text = f"recalibrated ({model.recalibration.method}); thresholds are on this scale"
    return [Fact("Probabilities", text)]


def scores_section(scores: LabelledScores) -> Section:
    """Which scores these are, over their event, their rows and how to read them."""
    facts = [event_fact(scores), score_rows_fact(scores)]
    if scores.ratings:
        names = [f"{number_text(number)} {label_text(name)}" for number, name in scores.ratings]
        facts.append(Fact("Ratings", listed(names, most=12)))
    if scores.lower:
        facts.append(Fact("Alarms", "at or below the threshold, since events score lower"))
    return Section(scores_title(scores), [FactList([*facts, *score_design_facts(scores)])])


def score_design_facts(scores: LabelledScores) -> list[Fact]:
    """What the scores' intervals allow for, if their rows aren't independent."""
    if scores.survey is not None:
        text = "Sampling weights. Every count and rate is weighted, and intervals allow for the design."
        return [Fact("Weights", text)]
    if scores.subjects is not None:
        return [Fact("Subjects", "Intervals and guarantees allow for a subject's rows being alike.")]
    return []


def scores_title(scores: LabelledScores) -> str:
    """As in "Scores of the test rows (logits)"."""
    source = ""
    if scores.out_of_fold:
        source = " out of fold"
    elif scores.name:
        source = f" of the {scores.name} rows"
    return f"Scores{source} ({_SCALES[scores.scale]})"


def event_fact(scores: LabelledScores) -> Fact:
    """Which of the scores' two labels is the event."""
    return Fact("Event", event_against_other(label_pair(scores.labels)))


def score_rows_fact(scores: LabelledScores) -> Fact:
    """How many rows have scores, and how many of them are events."""
    if scores.survey is not None:
        # Sums of sampling weights count nobody.
        share = rate(scores.swept.events / scores.n)
        return Fact("Rows", f"{len(scores.kept_weights):,}, of which a weighted {share} are events")
    events = counted(scores.swept.events, "is an event", "are events")
    return Fact("Rows", f"{amount(scores.n)}, of which {events}")

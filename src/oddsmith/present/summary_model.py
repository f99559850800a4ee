"""A model's summary: what was fitted, what to know about it, its terms, and how well it does."""

from collections.abc import Mapping

from oddsmith.base.words import amount, listed
from oddsmith.inference.odds import Step
from oddsmith.model.model import Model
from oddsmith.model.record import Record
from oddsmith.model.scored import Scored
from oddsmith.present.numerals import shortened, significant
from oddsmith.present.sections import Grid, Points, Section
from oddsmith.present.summary_performance import Evidence, decisions_section, fit_section
from oddsmith.present.summary_scores import choice_section, label_text, notes_section
from oddsmith.present.summary_terms import terms_section

_METHODS = {"mle": "maximum likelihood", "firth": "Firth's penalised likelihood"}
_KINDS = {"binary": "Logistic model", "multinomial": "Multinomial model", "ordinal": "Ordinal model"}


def has_confusion(model: Model) -> bool:
    return not (isinstance(model.source, Record) and model.source.confusion is None)


def model_sections(
    model: Model, steps: Mapping[str, Step] | None = None, interval: str | None = None
) -> list[Section]:
    """`steps` and `interval` go to the odds ratios."""
    held_out = () if isinstance(model.source, Record) else model.parts[1:]
    evidence = Evidence(
        model,
        model.measures(),
        model.confusion() if has_confusion(model) else None,
        {part: model.scored(part) for part in held_out},
        fitted="train",
    )
    urgent = [note for note in model.notes if note.kind == "separation"]
    return [
        *(Section("Separation", [_sentence(note.message.removeprefix("Separation: "))]) for note in urgent),
        _heading(model, evidence),
        *notes_section(note for note in model.notes if note.kind not in ("separation", "penalty")),
        terms_section(model, steps, interval),
        fit_section(evidence),
        *_threshold(evidence),
        decisions_section(evidence),
    ]


def evaluation_sections(model: Model, scored: Scored, prevalence: float | None = None) -> list[Section]:
    """The model on a labelled table."""
    fitted = bool(scored.context.get("fitted"))
    rows = {} if fitted else {"data": scored}
    evidence = Evidence(
        model, model.measures(scored), model.confusion(scored), rows, "data" if fitted else None, prevalence
    )
    facts = [_labels(model), ("Rows", _rows(evidence, {"data": "scored"}))]
    notes = model.scores(scored).notes if model.kind == "binary" else scored.context.get("source_notes", ())
    return [
        Section(_title(model), [Points(facts)]),
        *notes_section(notes),
        fit_section(evidence),
        decisions_section(evidence),
    ]


def _sentence(text: str) -> str:
    return text[:1].upper() + text[1:]


def _title(model: Model) -> str:
    return f"{_KINDS[model.kind]}: {shortened(model.formula, 300)}"


def _heading(model: Model, evidence: Evidence) -> Section:
    method = next((note.message for note in model.notes if note.kind == "penalty"), None)
    facts = [
        _labels(model),
        ("Rows", _rows(evidence, {"train": "used in the fit"})),
        ("Method", method or _METHODS.get(model.method, model.method)),
    ]
    if model.recalibration is not None:
        facts.append(
            ("Probabilities", f"recalibrated ({model.recalibration.method}); decisions are unchanged")
        )
    return Section(_title(model), [Points(facts)])


def _labels(model: Model) -> tuple[str, str]:
    names = list(map(label_text, model.labels))
    if model.kind == "binary":
        return "Event", f"{names[1]}, against {names[0]}"
    if model.kind == "ordinal":
        return "Labels", " < ".join(names if len(names) <= 12 else [*names[:6], "...", *names[-5:]])
    return "Labels", listed([f"{names[0]} (the reference)", *names[1:]], most=12)


def _rows(evidence: Evidence, words: Mapping[str, str]) -> str:
    parts = []
    for part, n, unscored in evidence.measures["split", "n", "unscored"].iter_rows():
        gone = "left out" if part == "train" else "unscored"
        parts.append(
            f"{amount(n)} {words.get(part, part)}" + f" ({amount(unscored)} {gone})" * bool(unscored)
        )
    weights = evidence.model.setup.weights
    return ", ".join(parts) + (f", counting by {weights}" if weights and "train" in words else "")


def costs_section(model: Model) -> list[Section]:
    if model.costs is None:
        return []
    names = list(map(label_text, model.labels))
    rows = [[name, *map(significant, costs)] for name, costs in zip(names, model.costs, strict=True)]
    grid = Grid(["Actual \\ decided", *names], rows, "<" + ">" * len(names))
    return [Section("Costs", ["Each row gets the decision with the least expected cost.", grid])]


def _threshold(evidence: Evidence) -> list[Section]:
    model = evidence.model
    if model.choice is None:
        return costs_section(model)
    chosen_on, scores = model.choice.chosen_on or "", None
    if not isinstance(model.source, Record):
        part = next((part for part in ("out-of-fold", *model.parts[1:]) if part in chosen_on), None)
        scores = None if part is None else model.scores(part)
    # Where the last split made the choice, its decisions follow in full.
    last = "fitted" if evidence.last == evidence.fitted else evidence.last
    is_repeated = evidence.confusion is not None and chosen_on.startswith(f"the {last} rows")
    return [choice_section(model.choice, scores, outcome=not is_repeated)]

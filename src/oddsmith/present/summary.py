"""The findings that `print`, a notebook and the commands show, in their order. They need no charts."""

from collections.abc import Mapping, Sequence
from typing import Any

from oddsmith.base.forks import require_polars
from oddsmith.decision.rules.choice import Choice
from oddsmith.decision.scores import LabelledScores
from oddsmith.inference.effects.steps import Step
from oddsmith.model.fitted import FittedModel
from oddsmith.model.scored import Scored
from oddsmith.present.evidence import Evidence
from oddsmith.present.findings import (
    cautions,
    decisions,
    fit,
    groups,
    overview,
    scorecard,
    sets,
    terms,
    threshold,
)
from oddsmith.present.findings.additive import shapes
from oddsmith.present.sections import Fact, Section
from oddsmith.present.terminal import terminal_width


def model_summary(
    model: FittedModel, steps: Mapping[str, Step] | None = None, interval: str | None = None
) -> list[Section]:
    """What was fitted, what to know about it, its terms, and how well it does.

    `steps` and `interval` go to the odds ratios.
    """
    require_polars("A summary")
    if model.is_conditional:
        return _opening(model, [*sets.set_facts(model), *overview.method_facts(model)], steps, interval)
    evidence = Evidence(model, out_of_fold=False)
    facts = [
        overview.rows_fact(model, evidence.measures),
        *overview.method_facts(model),
        *overview.dependence_facts(model),
        *scorecard.points_facts(model),
        *threshold.threshold_facts(evidence),
    ]
    return [
        *_opening(model, facts, steps, interval),
        *groups.variance_sections(model),
        fit.brief_fit_section(evidence, evidence.measures),
        *threshold.rule_section(evidence),
        decisions.model_decisions_section(evidence),
        *cautions.missed_section(model),
    ]


def _opening(
    model: FittedModel, facts: Sequence[Fact], steps: Mapping[str, Step] | None, interval: str | None
) -> list[Section]:
    """The model with some `facts`, its notes and its terms. None of that needs probabilities."""
    # A term's name gets half of any room beyond the usual 80 characters.
    longest_name = 26 + max(terminal_width() - 80, 0) // 2
    leading = []
    encoding = model.equations.encoding
    if encoding.is_additive:
        leading.append(shapes.brief_shapes_section(model, longest_name))
    is_all_curves = encoding.is_additive and all(term.axes for term in encoding.terms)
    if steps or not (is_all_curves or scorecard.is_all_scorecard(encoding)):
        leading.append(terms.leading_terms_section(model, steps, interval, longest_name))
    return [
        *map(cautions.warning_section, cautions.urgent_notes(model)),
        overview.model_section(model, facts),
        *cautions.notes_section(cautions.ordinary_notes(model)),
        *leading,
        *scorecard.scorecard_sections(model, in_full=False),
    ]


def evaluation_summary(model: FittedModel, scored: Scored, prevalence: float | None = None) -> list[Section]:
    """How well a model does on a labelled table."""
    evidence = Evidence(model, scored)
    measures = evidence.measures.tail(1)
    facts = [overview.rows_fact(model, measures)]
    if not evidence.rows_are_independent:
        facts += overview.score_design_facts(model.scores(scored, label=model.labels[-1]))
    notes = scored.source_notes
    if model.event is not None:  # The event's scores add notes of their own to those.
        notes = model.scores(scored).notes
    return [
        overview.model_section(model, facts),
        *cautions.notes_section(notes),
        fit.brief_fit_section(evidence, measures),
        decisions.model_decisions_section(evidence, prevalence),
    ]


def scores_summary(
    scores: LabelledScores,
    choice: Choice | None = None,
    at: Sequence[Any] = (),
    prevalence: float | None = None,
) -> list[Section]:
    """How well some scores rank, and what thresholds do to them.

    The decisions that are given in full are those of the choice, or else of a lone threshold in `at`, or else
    of 0.5. Scores on a scale of their own have no 0.5.
    """
    require_polars("A summary")
    sections = [
        overview.scores_section(scores),
        *cautions.notes_section(scores.notes),
        fit.ranking_section(scores),
    ]
    if len(at) > 1 or (at and choice):
        sections.append(decisions.thresholds_section(scores, at, prevalence))
    if choice is not None:
        sections.append(threshold.choice_section(choice, scores, outcome=choice.review_cut is not None))
        sections.append(decisions.score_decisions_section(scores, choice, prevalence))
    elif len(at) == 1:
        sections.append(decisions.score_decisions_section(scores, at[0], prevalence))
    elif not at and scores.scale != "score":
        sections.append(decisions.score_decisions_section(scores, 0.5, prevalence))
    return sections

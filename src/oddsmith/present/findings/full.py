"""All the findings about a model or a set of scores, in reading order, for a document to lay out."""

from collections.abc import Sequence

import polars as pl
from msgspec import Struct

from oddsmith.model.fitted import FittedModel
from oddsmith.present.changes import Changes, changes_of
from oddsmith.present.charts.stops import Stops
from oddsmith.present.evidence import Evidence
from oddsmith.present.findings import cautions, fit, groups, labels, plots, quality, scorecard, terms
from oddsmith.present.findings.additive import shapes
from oddsmith.present.findings.answer import Answer, conditional_answer, model_answer, scores_answer
from oddsmith.present.findings.threshold import costs_section
from oddsmith.present.ranking import ranked_effects
from oddsmith.present.sections import Section


class Findings(Struct, frozen=True):
    """The answer, and then chapters of sections. A chapter that doesn't apply is empty.

    Attributes:
        labels: The decisions of a model without an event.
        groups: How the threshold treats each group of rows, if that was asked for.
        scores: The quality of scores that came without their model.
        model: A model's terms and its fit.
        images: Pictures of a model on images.
        has_rows: Whether single rows, and cells that notes quote, may be among them.
        decides: Whether there are decisions to explore, given labelled rows.
    """

    answer: Answer
    has_rows: bool
    labels: Sequence[Section] = ()
    groups: Sequence[Section] = ()
    scores: Sequence[Section] = ()
    model: Sequence[Section] = ()
    images: Sequence[Section] = ()
    decides: bool = True


def model_findings(evidence: Evidence, stops: Stops | None, with_rows: bool) -> Findings:
    """The findings about a model. It has `stops` if it has a threshold and rows to move that over."""
    return Findings(
        model_answer(evidence, stops, with_rows),
        with_rows,
        labels=labels_chapter(evidence),
        model=_model_chapter(evidence, stops, with_rows),
        images=plots.image_sections(evidence, with_rows),
    )


def conditional_findings(model: FittedModel, with_rows: bool) -> Findings:
    """The findings about a conditional model, which has no probabilities and decides nothing."""
    effects = ranked_effects(model)
    changes = changes_of(model).by_importance()
    sections = [
        plots.importance_section(model, effects),
        plots.forest_section(changes),
        *table_sections(effects, changes),
    ]
    answer = conditional_answer(changes, with_rows)
    return Findings(answer, with_rows, model=list(filter(None, sections)), decides=False)


def scores_findings(stops: Stops, with_rows: bool, columns: tuple[str, str] | None) -> Findings:
    """The findings about some scores. `columns` name the labels and the scores, if they have names."""
    return Findings(scores_answer(stops, with_rows, columns), with_rows, scores=_scores_chapter(stops))


def labels_chapter(evidence: Evidence) -> list[Section]:
    """The decisions of a model without an event. Any other has none."""
    if evidence.model.event is not None or evidence.confusion is None:
        return []
    return [
        *labels.label_sections(evidence),
        *costs_section(evidence.model),
        *quality.label_curve_sections(evidence),
    ]


def _scores_chapter(stops: Stops) -> list[Section]:
    sections = [quality.calibration_section, quality.decision_curve_section, quality.intervals_section]
    return list(filter(None, [section(stops) for section in sections]))


def _model_chapter(evidence: Evidence, stops: Stops | None, with_rows: bool) -> list[Section]:
    model = evidence.model
    effects = ranked_effects(model)
    changes = ranked_changes(model)
    return [
        *effect_sections(evidence, effects, changes, with_rows),
        *check_sections(evidence, stops),
        *table_sections(effects, changes),
    ]


def ranked_changes(model: FittedModel) -> Changes:
    """The changes that a document shows, in order of importance. Curves are drawn instead."""
    only = shapes.plain_columns(model) if model.equations.encoding.is_additive else None
    return changes_of(model, only).by_importance()


def effect_sections(
    evidence: Evidence, effects: pl.DataFrame, changes: Changes, with_rows: bool
) -> list[Section]:
    """What each term does, mostly in charts. `effects` and `changes` are in order of importance."""
    model = evidence.model
    is_additive = model.equations.encoding.is_additive
    fitted_curve = plots.fitted_curve_section(evidence)
    curves = shapes.shape_sections(model) if is_additive else []
    sections = [
        fitted_curve,
        *curves,
        plots.importance_section(model, effects),
        plots.evidence_section(model),
    ]
    if not scorecard.is_all_scorecard(model.equations.encoding):
        sections.append(plots.forest_section(changes))
    sections += scorecard.scorecard_sections(model, in_full=True)
    if fitted_curve is None and not is_additive:
        sections += plots.curve_sections(evidence)
    sections += [*groups.variance_sections(model), *groups.group_effect_sections(model, with_rows)]
    sections += plots.penalty_sections(model)
    return list(filter(None, sections))


def check_sections(evidence: Evidence, stops: Stops | None) -> list[Section]:
    """How well the model fits, and what it has missed."""
    sections: list[Section | None]
    if stops is None:
        sections = [fit.fit_section(evidence)]
    else:
        sections = [
            quality.calibration_section(stops),
            quality.decision_curve_section(stops),
            fit.fit_section(evidence),
            quality.intervals_section(stops),
        ]
    sections += cautions.missed_section(evidence.model)
    return list(filter(None, sections))


def table_sections(effects: pl.DataFrame, changes: Changes) -> list[Section]:
    """The estimates and tests in full."""
    is_card = changes.model.equations.encoding.points is not None
    sections = [
        # Every slope of a card is the same: the worth of one point.
        None if is_card else terms.coefficients_section(changes.model),
        terms.term_table_section(changes.model, effects),
        terms.change_table_section(changes),
    ]
    return list(filter(None, sections))

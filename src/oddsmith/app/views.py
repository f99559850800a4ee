"""Each screen's results: some of the report's own sections, in the report's own templates."""

from collections.abc import Mapping, Sequence
from functools import cache
from importlib.resources import files
from typing import Any

import polars as pl
from jinja2 import Template

from oddsmith.api.model import Model
from oddsmith.app.analysis import Analysis
from oddsmith.app.batches import monitored, scored
from oddsmith.app.formulas import has_predictors
from oddsmith.app.requests import Screen
from oddsmith.app.tables import frame_section, requested_section
from oddsmith.app.workspace import Workspace
from oddsmith.base.errors import OddsmithError
from oddsmith.base.progress import announce
from oddsmith.base.records import replace
from oddsmith.estimators.abilities import Ability
from oddsmith.model.fitted import FittedModel
from oddsmith.present.charts.stops import Stops
from oddsmith.present.evidence import Evidence
from oddsmith.present.findings import full, plots
from oddsmith.present.findings.answer import Answer, model_answer
from oddsmith.present.findings.by_group import group_sections
from oddsmith.present.findings.cautions import missed_section
from oddsmith.present.findings.labels import label_sections
from oddsmith.present.findings.threshold import lines_text, threshold_text
from oddsmith.present.monitoring.page import monitoring_chapters
from oddsmith.present.numerals import grid_of
from oddsmith.present.ranking import ranked_effects
from oddsmith.present.report.command import OfferedCommand
from oddsmith.present.report.explorer import explorer
from oddsmith.present.report.page import lay_out, report_templates
from oddsmith.present.report.profiler import profiler
from oddsmith.present.report.write import ReportRequest
from oddsmith.present.sections import Section
from oddsmith.present.side_by_side import comparison_sections, main_measures

View = dict[str, Any]


def view(workspace: Workspace, analysis: Analysis, screen: Screen) -> View:
    """The `html` of a screen, and what the page's controls must know of its model."""
    if screen.step == "model" and screen.tab == "compare":
        return _comparison(workspace, analysis)
    whole = workspace.model(analysis, analysis.model)
    model = workspace.shown(analysis, analysis.model)
    announce("Working out the results")
    if screen.step == "use" and screen.file is None:
        shown = _final_answer(model)
    elif screen.step == "use" and screen.tab == "monitor":
        shown = _monitoring(workspace, workspace.uncovered(analysis, "Monitoring"), screen)
    elif screen.step == "use":
        shown = _scores(workspace, whole, screen)
    elif screen.step == "threshold":
        shown = _threshold(model, screen)
    elif screen.tab == "tables":
        shown = (
            _tables(model) if screen.table is None else _laid_out([requested_section(whole, screen.table)])
        )
    else:
        shown = {"checks": _checks, "profiler": _what_if}.get(screen.tab, _summary)(model)
    threshold = model.policy.threshold if model.abilities.has(Ability.PROBABILITIES) else None
    return shown | {"parts": whole.parts, "threshold": threshold and threshold_text(threshold)}


def _laid_out(sections: Sequence[Section | None] = (), data: Mapping[str, Any] = {}, **parts: Any) -> View:
    nothing = dict.fromkeys(("answer", "details", "advice", "measures", "explorer", "profiler"))
    shown = list(filter(None, sections))
    return {"html": lay_out(_template(), {"lines": "", **data}, sections=shown, **nothing | parts)}


@cache
def _template() -> Template:
    return report_templates().from_string((files(__package__) / "templates/view.html").read_text("utf-8"))


def _divided(answer: Answer) -> dict[str, Any]:
    """Its figures, warnings and guarantee go above the charts, and its other facts below."""
    urgent = [fact for fact in answer.facts if fact.anchor == "guarantee"]
    others = [fact for fact in answer.facts if fact not in urgent]
    details = Answer("", answer.byline, facts=others, notes=answer.notes, split=answer.split)
    return {"answer": replace(answer, facts=urgent, notes=()), "details": details}


def _stops(evidence: Evidence) -> Stops | None:
    choice = evidence.model.policy.threshold
    return None if choice is None else Stops.of_model(evidence, choice)


def _summary(model: FittedModel) -> View:
    if model.is_conditional:
        findings = full.conditional_findings(model, with_rows=True)
        return _laid_out([each for each in findings.model if not each.folded], **_divided(findings.answer))
    evidence = Evidence(model)
    changes = full.ranked_changes(model)
    sections = full.effect_sections(evidence, ranked_effects(model), changes, with_rows=True)
    if pictures := plots.image_sections(evidence, with_rows=True):
        # A lone pixel's curve comes first, beside the confusion matrix.
        leading = (
            [] if model.equations.encoding.groups else [replace(each, wide=False) for each in sections[:1]]
        )
        sections = [*leading, *label_sections(evidence)[:1], *pictures, *sections[len(leading) :]]
    answer = model_answer(evidence, _stops(evidence), with_rows=True)
    advice = [{"title": each.title, "words": each.contents[0]} for each in missed_section(model)]
    shown = _laid_out(sections, measures=main_measures(evidence), advice=advice, **_divided(answer))
    return shown | {"missed": model.results.missed}


def _checks(model: FittedModel) -> View:
    model.abilities.require(Ability.PROBABILITIES, "A check of the probabilities")
    evidence = Evidence(model)
    return _laid_out([*full.check_sections(evidence, _stops(evidence)), *full.labels_chapter(evidence)])


def _tables(model: FittedModel) -> View:
    sections = full.table_sections(ranked_effects(model), full.ranked_changes(model))
    return _laid_out([replace(each, folded=False, wide=True) for each in sections])


def _what_if(model: FittedModel) -> View:
    model.abilities.require(Ability.PROBABILITIES, "What if?")
    made = profiler(Evidence(model))
    if made is None:
        return _laid_out([Section("", ["This model has no predictors that can be set one by one."])])
    choice = model.policy.threshold
    data = {"profiler": made.data, "lines": "" if choice is None else lines_text(choice)}
    return _laid_out(data=data, profiler=made) | {"scorer": made.scorer}


def _threshold(model: FittedModel, screen: Screen) -> View:
    model.abilities.require(Ability.PROBABILITIES, "A decision")
    evidence = Evidence(model)
    stops = _stops(evidence)
    answer = model_answer(evidence, stops, with_rows=True)
    if stops is None:
        return _laid_out(full.labels_chapter(evidence), **_divided(answer))
    made = explorer(stops, ReportRequest().prices(stops), OfferedCommand("", words=()), False, model)
    sections = []
    if screen.per is not None:
        sections = group_sections(stops.splits[stops.reported], screen.per, stops.choice)
    lines = lines_text(stops.choice)
    data = {"explorer": made.data, "lines": lines}
    return _laid_out(sections, data, explorer=made, page={"lines": lines}, **_divided(answer))


def _comparison(workspace: Workspace, analysis: Analysis) -> View:
    """Test rows have no part in it, since it is there to choose by."""
    models = {}
    failures = []
    for candidate in filter(has_predictors, analysis.models):
        try:
            models[candidate.name] = workspace.shown(analysis, candidate).without_test_rows()
        except OddsmithError as error:
            failures.append(Section(candidate.name, [str(error)], wide=True))
    announce("Comparing the models")
    return _laid_out([*comparison_sections(models), *failures])


def _final_answer(model: FittedModel) -> View:
    if model.is_conditional:
        return _laid_out()
    evidence = Evidence(model)
    return _laid_out(answer=_divided(model_answer(evidence, _stops(evidence), with_rows=True))["answer"])


def _monitoring(workspace: Workspace, model: Model, screen: Screen) -> View:
    chapters = monitoring_chapters(monitored(workspace, model, screen))
    return _laid_out([section for sections in chapters.values() for section in sections])


def _scores(workspace: Workspace, model: Model, screen: Screen) -> View:
    rows, predictions, _ = scored(workspace, model, screen)
    decisions = (
        predictions["decision"].cast(pl.String).fill_null("not scored").value_counts(sort=True, name="n")
    )
    both = pl.concat([predictions, rows.drop(predictions.columns, strict=False)], how="horizontal")
    both = both.select(series.name for series in both[:, :40] if not series.dtype.is_nested())
    sections = [Section("Decisions", [grid_of(decisions)]), frame_section("Scores", both)]
    return _laid_out(sections) | {"columns": rows.columns}

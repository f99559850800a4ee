"""`oddsmith evaluate`."""

from argparse import Namespace
from typing import Any

from oddsmith.base.progress import announce
from oddsmith.cli.files import check_outputs, open_data, source_options
from oddsmith.cli.models import model_facts
from oddsmith.cli.results import Result
from oddsmith.cli.score_tables import score_tables
from oddsmith.cli.tables import answer
from oddsmith.model.file import load
from oddsmith.model.new_data import open_new
from oddsmith.present.sections import Section
from oddsmith.present.summary_model import evaluation_sections
from oddsmith.present.summary_scores import groups_section, thresholds_section


def run(options: Namespace) -> Result:
    check_outputs(options)
    model = load(options.model)
    table = open_new(model.equations, open_data(options), source_options(options))
    announce("Scoring")
    scored = model.scored(table, options.label)
    choice = model.policy.threshold if model.kind == "binary" else None
    if options.prevalence is None and choice is not None:
        options.prevalence = choice.prevalence
    needs_scores = choice is not None or any(
        (options.show, options.per, options.at, options.costs, options.event)
    )
    scores = model.scores(scored, label=options.event) if needs_scores else None
    if scores is not None and scores.labels[1] != model.event:
        choice = None  # The model's threshold is for its own event.
    threshold = choice or 0.5
    tables = {} if scores is None else score_tables(scores, options, choice)
    remarks = []
    if options.report is not None:
        from oddsmith.present.report import write_report

        announce("Writing the report")
        write_report(model, options.report, rows=options.report_rows, data=scored, saved_as=options.model)
        remarks.append(f"Wrote the report to {options.report}.")

    def summary() -> list[Section]:
        sections = evaluation_sections(model, scored, options.prevalence)
        if scores is not None and options.at:
            sections.append(thresholds_section(scores, options.at, options.prevalence))
        if scores is not None and options.per is not None:
            sections.append(groups_section(scores, threshold, options.per, options.prevalence))
        return sections

    def facts() -> dict[str, Any]:
        found = model_facts(model) | {
            "notes": scored.context.get("source_notes", ()),
            "measures": model.measures(scored),
            "confusion": model.confusion(scored),
        }
        if scores is None:
            return found
        return found | {
            "notes": scores.notes,
            "at": scores.at(*options.at or [threshold], prevalence=options.prevalence),
            "intervals": scores.intervals(threshold, prevalence=options.prevalence),
            "groups": options.per and scores.at(threshold, by=options.per, prevalence=options.prevalence),
        }

    return answer(options, summary, facts, tables, remarks)

"""`oddsmith evaluate`."""

from argparse import Namespace
from typing import Any

from oddsmith.base.progress import announce
from oddsmith.cli.files import check_outputs, open_data, source_options
from oddsmith.cli.models import model_facts, write_outputs
from oddsmith.cli.results import Result
from oddsmith.cli.score_tables import counted_facts, score_tables
from oddsmith.cli.tables import answer
from oddsmith.model.fitted import FittedModel
from oddsmith.model.new_data import open_new
from oddsmith.model.scored import Scored
from oddsmith.present.sections import Section
from oddsmith.present.summary.model import evaluation_sections
from oddsmith.present.summary.scores import groups_section, thresholds_section
from oddsmith.storage.file import load


def run(options: Namespace) -> Result:
    check_outputs(options)
    model = load(options.model)
    table = open_new(model.equations, open_data(options), source_options(options))
    announce("Scoring")
    scored = model.scored(table, options.label)
    if model.kind == "binary" or any((options.show, options.per, options.at, options.costs, options.event)):
        return _one_against_the_rest(model, scored, options)
    remarks = write_outputs(model, options, scored)
    return answer(
        options, lambda: evaluation_sections(model, scored), lambda: _facts(model, scored), {}, remarks
    )


def _facts(model: FittedModel, scored: Scored) -> dict[str, Any]:
    tables = {"measures": model.measures(scored), "confusion": model.confusion(scored)}
    return {**model_facts(model), "notes": scored.context.get("source_notes", ()), **tables}


def _one_against_the_rest(model: FittedModel, scored: Scored, options: Namespace) -> Result:
    scores = model.scores(scored, label=options.event)
    # The model's threshold is for its own event.
    choice = model.policy.threshold if scores.labels[1] == model.event else None
    if options.prevalence is None and choice is not None:
        options.prevalence = choice.prevalence
    threshold, prevalence = choice or 0.5, options.prevalence

    def summary() -> list[Section]:
        sections = evaluation_sections(model, scored, prevalence)
        if options.at:
            sections.append(thresholds_section(scores, options.at, prevalence))
        if options.per is not None:
            sections.append(groups_section(scores, threshold, options.per, prevalence))
        return sections

    def facts() -> dict[str, Any]:
        intervals = scores.intervals(threshold, prevalence=prevalence)
        return {**_facts(model, scored), **counted_facts(scores, options, threshold), "intervals": intervals}

    tables = score_tables(scores, options, choice)
    # The report is about the model's own event, so it takes no setting that was meant for another label.
    for_another = {} if choice else dict.fromkeys(("at", "prevalence", "costs"))
    remarks = write_outputs(model, Namespace(**vars(options) | for_another), scored)
    return answer(options, summary, facts, tables, remarks)

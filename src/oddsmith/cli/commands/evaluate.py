"""`oddsmith evaluate`."""

from argparse import Namespace
from typing import Any

from oddsmith.api.model import Model
from oddsmith.base.progress import announce
from oddsmith.cli.answers import answer
from oddsmith.cli.files import check_outputs, open_data, source_options
from oddsmith.cli.models import model_facts, write_outputs
from oddsmith.cli.results import Result
from oddsmith.cli.tables import Counting
from oddsmith.model.fitted import FittedModel
from oddsmith.model.new_data import open_new
from oddsmith.model.scored import Scored
from oddsmith.present.findings.decisions import groups_section, thresholds_section
from oddsmith.present.sections import Section
from oddsmith.present.summary import evaluation_summary
from oddsmith.storage.file import load


def run(options: Namespace) -> Result:
    """Score labelled rows with a saved model, and judge its probabilities and its decisions."""
    check_outputs(options)
    fitted = load(options.model)
    table = open_new(fitted.equations, open_data(options), source_options(options))
    announce("Scoring")
    scored = fitted.scored(table, options.label)
    asks_about_one_label = any((options.show, options.per, options.at, options.costs, options.event))
    if fitted.event is not None or asks_about_one_label:
        return _one_against_the_rest(fitted, scored, options)
    remarks = write_outputs(Model(fitted), options, scored)
    return answer(
        options, lambda: evaluation_summary(fitted, scored), lambda: _facts(fitted, scored), remarks=remarks
    )


def _facts(fitted: FittedModel, scored: Scored) -> dict[str, Any]:
    return {
        **model_facts(Model(fitted)),
        "notes": scored.context.get("source_notes", ()),
        "measures": fitted.measures(scored),
        "confusion": fitted.confusion(scored),
    }


def _one_against_the_rest(fitted: FittedModel, scored: Scored, options: Namespace) -> Result:
    """The evaluation with counts at thresholds, which are about one label: the event, or that of --event."""
    scores = fitted.scores(scored, label=options.event)
    # The model's threshold is for its own event.
    choice = fitted.policy.threshold if scores.labels[1] == fitted.event else None
    if options.prevalence is None and choice is not None:
        options.prevalence = choice.prevalence
    threshold = choice or 0.5
    prevalence = options.prevalence
    counting = Counting(scores, choice, options)

    def summary() -> list[Section]:
        sections = evaluation_summary(fitted, scored, prevalence)
        if options.at:
            sections.append(thresholds_section(scores, options.at, prevalence))
        if options.per is not None:
            sections.append(groups_section(scores, threshold, options.per, prevalence))
        return sections

    def facts() -> dict[str, Any]:
        intervals = scores.intervals(threshold, prevalence=prevalence)
        return {**_facts(fitted, scored), **counting.facts(threshold), "intervals": intervals}

    tables = counting.tables()
    for_report = options
    if choice is None:
        # The report is about the model's own event, so it takes no setting that was meant for another label.
        for_report = Namespace(**vars(options) | dict.fromkeys(("at", "prevalence", "costs")))
    remarks = write_outputs(Model(fitted), for_report, scored)
    return answer(options, summary, facts, tables, remarks)

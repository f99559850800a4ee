"""`oddsmith decide`."""

from argparse import Namespace
from typing import Any

from oddsmith.api.model import Model
from oddsmith.base.errors import RuleError
from oddsmith.base.records import replace
from oddsmith.cli.answers import answer
from oddsmith.cli.files import check_outputs, open_data, source_options
from oddsmith.cli.models import model_facts, write_outputs
from oddsmith.cli.results import Result
from oddsmith.cli.rules import check_rule, parsed_rule, rule_keywords
from oddsmith.decision.rules.choice import Choice
from oddsmith.decision.rules.parse import Band, Fixed, Limit, read_rule
from oddsmith.model.choosing import is_in_points
from oddsmith.model.fitted import FittedModel
from oddsmith.present.findings.cautions import notes_section
from oddsmith.present.findings.threshold import choice_section, costs_section
from oddsmith.present.sections import Section
from oddsmith.storage.file import load


def run(options: Namespace) -> Result:
    """Apply a rule to a saved model, on labelled rows if there are any."""
    check_outputs(options)
    check_rule(options)
    fitted = load(options.model)
    scores = None
    if options.data is None:
        decided = _without_rows(fitted, options)
    else:
        scored = fitted.scored(open_data(options), **source_options(options))
        decided = fitted.decide(options.rule, data=scored, **rule_keywords(options))
        if decided.choice is not None:
            scores = decided.scores(scored)
    notes = () if scores is None else scores.notes
    remarks = write_outputs(Model(decided), options)
    if not remarks:
        remarks = ["Nothing was saved. To keep these decisions, add --save FILE."]

    def summary() -> list[Section]:
        if decided.choice is None:
            return costs_section(decided)
        return [*notes_section(notes), choice_section(decided.choice, scores)]

    def facts() -> dict[str, Any]:
        return {**model_facts(Model(decided)), "notes": notes}

    return answer(options, summary, facts, remarks=remarks)


def _without_rows(fitted: FittedModel, options: Namespace) -> FittedModel:
    """A number needs no rows. Nor do a matrix of costs, or the rule that made the file's own choice."""
    is_given = is_in_points(options.rule) or isinstance(parsed_rule(options), Fixed)
    if is_given or fitted.event is None:
        return fitted.decide(options.rule, **rule_keywords(options))
    if fitted.choice is not None and _repeats(fitted.choice, options):
        return fitted.with_choice(replace(fitted.choice, prevalence=options.prevalence))
    raise RuleError(
        f'The rule "{options.rule}" needs labelled rows to choose from, and a model file holds none. '
        "Give some that the fit never saw with --data labelled.csv, or a number such as --rule 0.31."
    )


def _repeats(choice: Choice, options: Namespace) -> bool:
    """Whether the options would make this choice again. Limits on recall and fpr ignore the prevalence."""
    rule = read_rule(choice.rule)
    ignores_prevalence = isinstance(rule, Band) or (
        isinstance(rule, Limit) and rule.measure in ("recall", "fpr")
    )
    return (
        options.rule.strip() == choice.rule
        and options.confidence == choice.confidence
        and set(options.among or ()) == set(choice.among or ())
        and (options.prevalence == choice.prevalence or ignores_prevalence)
    )

"""`oddsmith decide`."""

from argparse import Namespace

from oddsmith.base.errors import RuleError
from oddsmith.cli.files import check_outputs, open_data, source_options
from oddsmith.cli.models import model_facts, write_outputs
from oddsmith.cli.results import Result
from oddsmith.cli.rules import check_rule, rule_keywords
from oddsmith.cli.tables import answer
from oddsmith.decision.cost_matrix import is_cost_matrix
from oddsmith.decision.rules import Fixed, read_rule
from oddsmith.model.file import load
from oddsmith.present.sections import Section
from oddsmith.present.summary.model import costs_section
from oddsmith.present.summary.scores import choice_section, notes_section


def run(options: Namespace) -> Result:
    check_outputs(options)
    check_rule(options)
    model, scored = load(options.model), None
    if options.data is not None:
        scored = model.scored(open_data(options), **source_options(options))
    elif model.kind == "binary" and (
        is_cost_matrix(options.rule) or not isinstance(read_rule(options.rule), Fixed)
    ):
        raise RuleError(
            f'The rule "{options.rule}" needs labelled rows to choose from, and a model file holds none. '
            "Give some that the fit never saw with --data labelled.csv, or a number such as --rule 0.31."
        )
    decided = model.decide(options.rule, data=scored, **rule_keywords(options))
    scores = None if scored is None else decided.scores(scored)
    notes = () if scores is None else scores.notes
    remarks = write_outputs(decided, options) or [
        "Nothing was saved. To keep these decisions, add --save FILE."
    ]

    def summary() -> list[Section]:
        if decided.choice is None:
            return costs_section(decided)
        return [*notes_section(notes), choice_section(decided.choice, scores)]

    return answer(options, summary, lambda: {**model_facts(decided), "notes": notes}, remarks=remarks)

"""The options that go with --rule."""

from argparse import Namespace
from typing import Any

from oddsmith.base.arguments import share
from oddsmith.base.errors import RuleError
from oddsmith.base.words import option
from oddsmith.cli.files import given
from oddsmith.decision.rules.cost_matrix import is_cost_matrix
from oddsmith.decision.rules.parse import Band, Limit, Rule, read_rule
from oddsmith.model.choosing import is_in_points


def rule_keywords(options: Namespace) -> dict[str, Any]:
    """The keywords of `decide` and `choose`."""
    return {"confidence": options.confidence, "among": options.among, "prevalence": options.prevalence}


def parsed_rule(options: Namespace) -> Rule | None:
    """None for what only the data can check: a cost matrix's labels, a card's points, or a rating."""
    if is_cost_matrix(options.rule) or is_in_points(options.rule):
        return None
    try:
        return read_rule(options.rule)
    except RuleError:
        if getattr(options, "score", None) is None or options.confidence is not None:
            raise
        return None


def check_rule(
    options: Namespace, needing_a_rule: tuple[str, ...] = ("confidence", "among", "prevalence")
) -> None:
    """Find the mistakes that need no data, before any is read."""
    if options.prevalence is not None:
        share(options.prevalence, "prevalence", 0.02)
    if options.rule is None:
        for name, value in given(options, *needing_a_rule).items():
            raise RuleError(f'{option(name, value)} goes with a rule. Add one: --rule "recall >= 0.9"')
        return
    rule = parsed_rule(options)
    if options.confidence is not None:
        share(options.confidence, "confidence", 0.95)
        if not isinstance(rule, Limit | Band):
            raise RuleError(
                f'A confidence needs a limit on recall, fpr or precision, not "{options.rule}". '
                "Leave --confidence out, or give such a limit."
            )

"""`oddsmith threshold`."""

from argparse import Namespace
from collections.abc import Callable
from typing import Any

import polars as pl

from oddsmith.base.errors import DataError
from oddsmith.base.progress import announce
from oddsmith.cli.answers import answer
from oddsmith.cli.design import design_keywords
from oddsmith.cli.files import check_outputs, given, source_options
from oddsmith.cli.reports import report_scores
from oddsmith.cli.results import Result
from oddsmith.cli.rules import check_rule, parsed_rule, rule_keywords
from oddsmith.cli.tables import Counting
from oddsmith.decision.read_scores import open_scores, read_scores
from oddsmith.decision.rules.choice import Choice
from oddsmith.decision.rules.parse import Fixed
from oddsmith.decision.scores import LabelledScores
from oddsmith.present.findings.decisions import groups_section
from oddsmith.present.numerals import grid_of
from oddsmith.present.sections import Section
from oddsmith.present.summary import scores_summary
from oddsmith.sampling.declarations import Sampling


def run(options: Namespace) -> Result:
    """Judge a column of scores against a column of labels, and apply any rule."""
    check_outputs(options)
    check_rule(options, ("confidence", "among"))
    ((scale, column),) = given(options, "logit", "probability", "score").items()
    scores_in = _reader(options, scale, column)
    found = scores_in(column)
    announce("Counting")
    choice = _choose(found, options)
    counting = Counting(found, choice, options)
    threshold = counting.main_threshold
    if options.per is not None and threshold is None:
        raise DataError("--per counts the decisions at a threshold. Give one with --at or --rule.")
    tables = counting.tables()
    compared = None
    if options.compare:
        compared = _comparison(found, scores_in(options.compare), options, threshold)

    def summary() -> list[Section]:
        sections = scores_summary(found, choice, options.at or (), options.prevalence)
        if options.per is not None:
            sections.append(groups_section(found, threshold, options.per, options.prevalence))
        if compared is not None:
            title = f"Paired comparison: a is {column}, b is {options.compare}"
            sections.append(Section(title, [grid_of(compared)]))
        return sections

    def facts() -> dict[str, Any]:
        about = {"labels": found.labels, "event": found.labels[1], "measures": found.measures()}
        return {**about, **counting.facts(threshold), "choice": choice, "compare": compared}

    return answer(options, summary, facts, tables, report_scores(found, options, threshold))


def _reader(options: Namespace, scale: str, column: str) -> Callable[[str], LabelledScores]:
    """Read the table once, and return a call that gives the scores in any of its columns."""
    design = design_keywords(options)
    if design.get("cluster") and options.by:
        raise DataError("--cluster and --by both name the rows that belong together. Leave one out.")
    subject = options.by or design.get("cluster") or None
    roles = {"weights": design["weights"], "by": subject, "time": options.time}
    columns = (options.label, column, *roles.values(), options.frequency, options.per, options.compare)
    # Costs and surveys may name any column.
    reads_any = "cost" in (options.rule or "") or options.costs or isinstance(design["weights"], Sampling)
    named = [each for each in columns if isinstance(each, str)]
    table = open_scores(options.data, source_options(options), named, every=bool(reads_any))

    def scores_in(name: str) -> LabelledScores:
        columns: dict[str, Any] = {scale: name, "direction": options.direction, **roles}
        return read_scores(options.label, event=options.event, table=table, seed=options.seed, **columns)

    return scores_in


def _choose(found: LabelledScores, options: Namespace) -> Choice | None:
    """A rule chooses among the thresholds of --at, unless it is itself a number."""
    if options.rule is None:
        return None
    keywords = rule_keywords(options)
    if keywords["among"] is None and not isinstance(parsed_rule(options), Fixed | None):
        keywords["among"] = options.at
    return found.choose(options.rule, **keywords)


def _comparison(
    found: LabelledScores, other: LabelledScores, options: Namespace, threshold: Any
) -> pl.DataFrame:
    """Each model gets the threshold that the rule chooses for it."""
    pair = None if threshold is None else (threshold, _choose(other, options) or threshold)
    return found.compare(other, thresholds=pair)

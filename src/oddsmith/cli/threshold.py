"""`oddsmith threshold`."""

from argparse import Namespace
from dataclasses import replace
from typing import Any

import polars as pl

from oddsmith.base.errors import DataError
from oddsmith.base.progress import announce
from oddsmith.cli.files import check_outputs, source_options
from oddsmith.cli.results import Result
from oddsmith.cli.rules import check_rule, rule_keywords
from oddsmith.cli.score_tables import main_threshold, score_tables
from oddsmith.cli.tables import answer, table_section
from oddsmith.decision.choice import Choice
from oddsmith.decision.rules import Fixed, read_rule
from oddsmith.decision.scores import Scores, scores
from oddsmith.decision.table_scores import open_scores
from oddsmith.present.sections import Section
from oddsmith.present.summary_scores import groups_section, scores_sections


def run(options: Namespace) -> Result:
    check_outputs(options)
    check_rule(options, ("confidence", "among"))
    scale = next(name for name in ("logit", "probability", "score") if getattr(options, name) is not None)
    named = [options.label, getattr(options, scale), options.weights, options.by, options.time]
    # Costs may name any column.
    costs = "cost" in (options.rule or "") or options.costs
    table = open_scores(
        options.data, source_options(options), [*named, options.per, options.compare], every=bool(costs)
    )
    found = _scores(table, options, scale, getattr(options, scale))
    announce("Counting")
    choice = _choose(found, options)
    threshold = main_threshold(found, options, choice)
    if options.per is not None and threshold is None:
        raise DataError("--per counts the decisions at a threshold. Give one with --at or --rule.")
    tables = score_tables(found, options, choice)
    compared = _comparison(found, table, options, scale, threshold)
    remarks = []
    if options.report is not None:
        announce("Writing the report")
        found.report(options.report, threshold, rows=options.report_rows)
        remarks.append(f"Wrote the report to {options.report}.")

    def summary() -> list[Section]:
        sections = scores_sections(found, choice, options.at or (), options.prevalence)
        if options.per is not None:
            sections.append(groups_section(found, threshold, options.per, options.prevalence))
        if compared is not None:
            title = f"Paired comparison: a is {getattr(options, scale)}, b is {options.compare}"
            sections.append(replace(table_section("compare", compared), title=title))
        return sections

    def facts() -> dict[str, Any]:
        at = options.at or [threshold]
        return {
            "labels": found.labels,
            "event": found.labels[1],
            "notes": found.notes,
            "measures": found.measures(),
            "at": None if threshold is None else found.at(*at, prevalence=options.prevalence),
            "choice": choice,
            "groups": options.per and found.at(threshold, by=options.per, prevalence=options.prevalence),
            "compare": compared,
        }

    return answer(options, summary, facts, tables, remarks)


def _scores(table: Any, options: Namespace, scale: str, column: str) -> Scores:
    roles = {"weights": options.weights, "by": options.by, "time": options.time, scale: column}
    return scores(options.label, event=options.event, table=table, seed=options.seed, **roles)


def _choose(found: Scores, options: Namespace) -> Choice | None:
    """A rule chooses among the thresholds of --at, unless it is itself a number."""
    if options.rule is None:
        return None
    keywords = rule_keywords(options)
    if keywords["among"] is None and not isinstance(read_rule(options.rule), Fixed):
        keywords["among"] = options.at
    return found.choose(options.rule, **keywords)


def _comparison(
    found: Scores, table: Any, options: Namespace, scale: str, threshold: Any
) -> pl.DataFrame | None:
    """Each model gets the threshold that the rule chooses for it."""
    if options.compare is None:
        return None
    other = _scores(table, options, scale, options.compare)
    pair = None if threshold is None else (threshold, _choose(other, options) or threshold)
    return found.compare(other, thresholds=pair)

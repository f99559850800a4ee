"""Acts on --report, so that the page opens at the command's figures and can offer the command again."""

from argparse import Namespace
from typing import TYPE_CHECKING, Any

from oddsmith.base.errors import DataError
from oddsmith.base.progress import announce
from oddsmith.cli.files import given
from oddsmith.cli.tables import given_costs
from oddsmith.decision.scores import LabelledScores
from oddsmith.inference.wald import USUAL_LEVEL
from oddsmith.model.fitted import FittedModel
from oddsmith.model.study.options import PaperOptions

if TYPE_CHECKING:
    from oddsmith.present.report.write import ReportRequest

# The page gives the threshold and the file to save. What else was written shouldn't be written again.
_NOT_REPEATED = (
    *("--rule", "--confidence", "--among", "--prevalence", "--at", "--save"),
    *("--report", "--show", "--output", "-o"),
)


def report_model(model: FittedModel, options: Namespace, data: Any = None) -> list[str]:
    """Write a model's report if one was asked for, and say so."""
    if getattr(options, "report", None) is None:
        return []
    announce("Writing the report")
    from oddsmith.present.paper.request import wants_paper

    if wants_paper(options.report, options.report_rows, {}):
        from oddsmith.present.paper.write import write_paper

        write_paper(model, options.report, data, _paper_options(options))
        return [f"Wrote the report to {options.report}."]
    from oddsmith.present.report.write import write_report

    file = next(iter(given(options, "save", "model").values()), None)
    write_report(
        model, options.report, rows=options.report_rows, data=data, saved_as=file, request=_request(options)
    )
    return [f"Wrote the report to {options.report}."]


def _paper_options(options: Namespace) -> PaperOptions:
    """Those that this command has. A paper's intervals are always the fit's own, at 95%."""
    found = vars(options)
    if found.get("errors") or found.get("level", USUAL_LEVEL) != USUAL_LEVEL:
        raise DataError(
            "A report for Word or Excel has the fit's own errors and 95% intervals. "
            "Leave out --errors and --level, or write that table with --show and --output."
        )
    return PaperOptions(
        variable_labels=dict(found.get("variable_label", ())),
        by=found.get("characteristics_by"),
        medians=found.get("medians"),
        steps=dict(found.get("step", ())),
        interval=found.get("interval"),
        risks=dict(found.get("risks") or ()),
        validate=found.get("validate"),
    )


def report_scores(scores: LabelledScores, options: Namespace, threshold: Any) -> list[str]:
    """The same for the report of a set of scores."""
    if options.report is None:
        return []
    announce("Writing the report")
    from oddsmith.present.report.write import write_scores_report

    write_scores_report(
        scores, options.report, threshold, rows=options.report_rows, request=_request(options)
    )
    return [f"Wrote the report to {options.report}."]


def _request(options: Namespace) -> "ReportRequest":
    """What the page needs to repeat this command."""
    from oddsmith.present.report.command import path_argument
    from oddsmith.present.report.write import ReportRequest

    paths = {path: path_argument(path) for path in given(options, "data", "labels").values()}
    paths |= {f"--labels={path}": f"--labels={short}" for path, short in paths.items()}
    words = [paths.get(word, word) for word in _repeated(options.arguments)]
    score = next(iter(given(options, "logit", "probability", "score").values()), None)
    return ReportRequest(
        words=["oddsmith", options.command, *words],
        columns=None if score is None else (options.label, score),
        at=getattr(options, "at", None) or (),
        per=getattr(options, "per", None),
        prevalence=getattr(options, "prevalence", None),
        costs=given_costs(options) if getattr(options, "costs", None) else None,
    )


def _repeated(arguments: list[str]) -> list[str]:
    """The command's words, less the options that the page gives anew."""
    kept = []
    words = iter(arguments)
    for word in words:
        if word in _NOT_REPEATED:
            next(words, None)
        elif word != "--report-rows" and word.partition("=")[0] not in _NOT_REPEATED and word[:2] != "-o":
            kept.append(word)
    return kept

"""Writes the report of a model or of some scores."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from msgspec import Struct

from oddsmith.base.errors import DataError
from oddsmith.base.forks import require_polars
from oddsmith.base.output import PathLike, write_text
from oddsmith.base.records import replace
from oddsmith.decision.rules.parse import read_costs
from oddsmith.decision.scores import LabelledScores
from oddsmith.estimators.abilities import Ability
from oddsmith.model.fitted import FittedModel
from oddsmith.present.charts.prices import Prices
from oddsmith.present.charts.stops import Stops, card_for
from oddsmith.present.evidence import Evidence
from oddsmith.present.findings.by_group import group_sections
from oddsmith.present.findings.full import Findings, conditional_findings, model_findings, scores_findings
from oddsmith.present.findings.threshold import lines_text
from oddsmith.present.pages import check_page_destination
from oddsmith.present.report.command import model_command, scores_command
from oddsmith.present.report.explorer import explorer
from oddsmith.present.report.page import ReportPage, render
from oddsmith.present.report.profiler import profiler


class ReportRequest(Struct, frozen=True):
    """What a command asked for, so that the page opens at its figures.

    Attributes:
        words: The command line that would run it again.
        at: Thresholds that the explorer must be able to stop at.
        per: A column, whose groups are to be compared.
        columns: The names of the labels' column and of the scores'.
    """

    words: Sequence[str] = ()
    at: Sequence[Any] = ()
    prevalence: float | None = None
    costs: str | None = None
    per: Any = None
    columns: tuple[str, str] | None = None

    def applied(self, stops: Stops) -> Stops:
        """The stops with its thresholds and its prevalence."""
        return replace(stops, prevalence=self.prevalence or stops.prevalence, also=self.at)

    def with_groups(self, findings: Findings, stops: Stops | None) -> Findings:
        """The findings, with those about any groups in the reported rows."""
        if self.per is None:
            return findings
        if stops is None:
            raise DataError("Comparing groups needs a model of two classes, and labelled rows. Give both.")
        scores = stops.splits[stops.reported]
        return replace(findings, groups=group_sections(scores, self.per, stops.choice, findings.has_rows))

    def prices(self, stops: Stops) -> Prices:
        """Its costs, or else those of the rule."""
        if self.costs is None:
            return Prices.of(stops.choice, stops.scores)
        return Prices.given(read_costs(self.costs, {}), stops.scores)


_FROM_PYTHON = ReportRequest()


def write_report(
    model: FittedModel,
    path: PathLike,
    *,
    rows: bool,
    data: Any,
    saved_as: PathLike | None,
    request: ReportRequest = _FROM_PYTHON,
) -> None:
    """Write a model's report, with any labelled `data` as its last split. `saved_as` is the model's file."""
    require_polars("A report")
    inputs: list[PathLike] = list(model.inputs)
    if isinstance(data, str | Path):
        inputs.append(data)
    check_page_destination(path, inputs)
    if data is not None or request.at or request.per is not None:
        model.abilities.require(Ability.PROBABILITIES, "A report on a table's decisions")
    if model.is_conditional:
        page = ReportPage(conditional_findings(model, rows), "", None)
        write_text(path, render(page), inputs)
        return
    evidence = Evidence(model, data)
    choice = model.policy.threshold
    stops = explored = None
    if choice is not None and evidence.splits:
        if request.at:
            choice = model.decide(request.at[0]).choice
            assert choice is not None
        stops = request.applied(Stops.of_model(evidence, choice, for_rules=True))
        command = model_command(model, saved_as, request.words, path)
        explored = explorer(stops, request.prices(stops), command, rows, model)
    findings = request.with_groups(model_findings(evidence, stops, rows), stops)
    lines = "" if choice is None else lines_text(choice, card_for(model, choice))
    page = ReportPage(findings, lines, explored, profiler(evidence))
    write_text(path, render(page), inputs)


def write_scores_report(
    scores: LabelledScores,
    path: PathLike,
    threshold: Any = None,
    *,
    rows: bool = False,
    request: ReportRequest = _FROM_PYTHON,
) -> None:
    """Write the report of some scores. `threshold` is a number, a rule or a Choice."""
    require_polars("A report")
    check_page_destination(path)
    stops = request.applied(Stops.of(scores, threshold))
    explored = explorer(stops, request.prices(stops), scores_command(request.words), rows)
    findings = request.with_groups(scores_findings(stops, rows, request.columns), stops)
    write_text(path, render(ReportPage(findings, lines_text(stops.choice), explored)))

"""The interactive report: one HTML file that opens offline and asks for nothing."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from oddsmith.base.forks import require_polars
from oddsmith.base.output import PathLike, write_text
from oddsmith.decision.rules.parse import read_costs
from oddsmith.decision.scores import Scores
from oddsmith.model.model import Model
from oddsmith.present.charts.prices import Prices
from oddsmith.present.charts.stops import Stops
from oddsmith.present.evidence import Evidence
from oddsmith.present.pages import check_page_destination
from oddsmith.present.report.answer import model_answer, scores_answer
from oddsmith.present.report.command import model_command, scores_command
from oddsmith.present.report.explorer import explorer
from oddsmith.present.report.image_part import image_panels
from oddsmith.present.report.label_part import label_panels
from oddsmith.present.report.model_part import model_panels
from oddsmith.present.report.page import Page, render
from oddsmith.present.report.profiler import profiler
from oddsmith.present.report.quality import score_panels


@dataclass(frozen=True)
class Request:
    """What a command asked for, so that the page opens at its figures. `words` would run it again."""

    words: Sequence[str] = ()
    at: Sequence[Any] = ()
    prevalence: float | None = None
    costs: str | None = None
    columns: tuple[str, str] | None = None  # Those of the labels and of the scores.

    def applied(self, stops: Stops) -> Stops:
        return replace(stops, prevalence=self.prevalence or stops.prevalence, also=self.at)

    def prices(self, stops: Stops) -> Prices:
        if self.costs is None:
            return Prices.of(stops.choice, stops.scores)
        return Prices.given(read_costs(self.costs, {}), stops.scores)


_FROM_PYTHON = Request()


def write_report(
    model: Model,
    path: PathLike,
    *,
    rows: bool,
    data: Any,
    saved_as: PathLike | None,
    request: Request = _FROM_PYTHON,
) -> None:
    require_polars("A report")
    inputs = (*model.inputs, *([data] if isinstance(data, str | Path) else []))
    check_page_destination(path, inputs)
    evidence = Evidence(model, data)
    stops = None
    explored = None
    if model.kind == "binary" and evidence.splits:
        stops = request.applied(Stops.of_model(evidence, for_rules=True))
        if request.at:
            stops = replace(stops, choice=model.decide(request.at[0]).policy.threshold)
        command = model_command(model, saved_as, request.words, path)
        explored = explorer(stops, request.prices(stops), command, rows, model)
    page = Page(
        answer=model_answer(evidence, stops, rows),
        explorer=explored,
        labels=label_panels(evidence),
        model=model_panels(evidence, stops),
        profiler=profiler(evidence),
        images=image_panels(evidence, rows),
        has_rows=rows,
    )
    write_text(path, render(page), inputs)


def write_scores_report(
    scores: Scores,
    path: PathLike,
    threshold: Any = None,
    *,
    rows: bool = False,
    request: Request = _FROM_PYTHON,
) -> None:
    """`threshold` is a number, a rule or a Choice."""
    require_polars("A report")
    check_page_destination(path)
    stops = request.applied(Stops.of(scores, threshold))
    explored = explorer(stops, request.prices(stops), scores_command(request.words), rows)
    answer = scores_answer(stops, rows, request.columns)
    page = Page(answer, explored, scores=score_panels(stops), has_rows=rows)
    write_text(path, render(page))

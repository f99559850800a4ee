"""The interactive report: one HTML file that opens offline and asks for nothing."""

from pathlib import Path
from typing import Any

from oddsmith.base.forks import require_polars
from oddsmith.base.output import PathLike, write_text
from oddsmith.decision.scores import Scores
from oddsmith.model.model import Model
from oddsmith.model.record import Record
from oddsmith.present.charts.stops import Stops
from oddsmith.present.evidence import Evidence
from oddsmith.present.pages import check_page_destination
from oddsmith.present.report.answer import model_answer, scores_answer
from oddsmith.present.report.explorer import explorer
from oddsmith.present.report.image_part import image_panels
from oddsmith.present.report.label_part import label_panels
from oddsmith.present.report.model_part import model_panels
from oddsmith.present.report.page import Page, render
from oddsmith.present.report.profiler import profiler
from oddsmith.present.report.quality import score_panels


def write_report(model: Model, path: PathLike, *, rows: bool, data: Any, saved_as: PathLike | None) -> None:
    require_polars("A report")
    inputs = (*model.inputs, *([data] if isinstance(data, str | Path) else []))
    check_page_destination(path, inputs)
    if saved_as is None and isinstance(model.source, Record):
        saved_as = next((each for each in model.inputs if each.suffix == ".json"), None)
    evidence = Evidence(model, data)
    stops = Stops.of_model(evidence) if model.kind == "binary" and evidence.splits else None
    page = Page(
        answer=model_answer(evidence, stops, rows),
        explorer=explorer(stops, rows, model, saved_as) if stops else None,
        labels=label_panels(evidence),
        model=model_panels(evidence, stops),
        profiler=profiler(evidence),
        images=image_panels(evidence, rows),
        has_rows=rows,
    )
    write_text(path, render(page), inputs)


def write_scores_report(scores: Scores, path: PathLike, threshold: Any = None, *, rows: bool = False) -> None:
    """`threshold` is a number, a rule or a Choice."""
    require_polars("A report")
    check_page_destination(path)
    stops = Stops.of(scores, threshold)
    page = Page(scores_answer(stops, rows), explorer(stops, rows), scores=score_panels(stops), has_rows=rows)
    write_text(path, render(page))

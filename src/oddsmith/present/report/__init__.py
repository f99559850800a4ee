"""The interactive report: one HTML file that opens offline and asks for nothing."""

from pathlib import Path
from typing import Any

from oddsmith.base.forks import require_polars
from oddsmith.base.output import PathLike, write_text
from oddsmith.decision.scores import Scores
from oddsmith.model.model import Model
from oddsmith.present.charts.stops import Stops
from oddsmith.present.charts.subject import Subject
from oddsmith.present.pages import check_page_destination
from oddsmith.present.report.answer import model_answer, scores_answer
from oddsmith.present.report.explorer import explorer
from oddsmith.present.report.label_part import label_panels
from oddsmith.present.report.model_part import image_panels, model_panels
from oddsmith.present.report.page import Page, render
from oddsmith.present.report.profiler import profiler
from oddsmith.present.report.quality import score_panels


def write_report(
    model: Model, path: PathLike, *, rows: bool = False, data: Any = None, saved_as: PathLike | None = None
) -> None:
    """`saved_as` is the model's file, for the command on the page; by default, named like the page."""
    require_polars("A report")
    inputs = (*model.inputs, *([data] if isinstance(data, str | Path) else []))
    destination = check_page_destination(path, inputs)
    subject = Subject(model, data)
    has_explorer = model.kind == "binary" and bool(subject.splits)
    page = Page(
        answer=model_answer(subject, rows),
        explorer=explorer(subject.stops, rows, model, Path(saved_as or f"{destination.stem}.json").name)
        if has_explorer
        else None,
        labels=label_panels(subject),
        model=model_panels(subject),
        profiler=profiler(subject),
        images=image_panels(subject, rows),
        has_rows=rows,
    )
    write_text(path, render(page), inputs)


def write_scores_report(scores: Scores, path: PathLike, threshold: Any = None, *, rows: bool = False) -> None:
    """`threshold` is a number, a rule or a Choice."""
    require_polars("A report")
    check_page_destination(path)
    stops = Stops.of(scores, threshold)
    page = Page(
        answer=scores_answer(stops, rows),
        explorer=explorer(stops, rows),
        scores=score_panels(stops),
        has_rows=rows,
    )
    write_text(path, render(page))

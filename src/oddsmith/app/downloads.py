"""Writes what the user asks to take away, into a scratch file that the browser then fetches."""

from pathlib import Path

from oddsmith.api.model import Model
from oddsmith.api.monitor import Monitor
from oddsmith.app.analysis import Analysis, saved_text
from oddsmith.app.batches import monitored, scored
from oddsmith.app.requests import Screen
from oddsmith.app.workspace import Workspace
from oddsmith.base.errors import DataError
from oddsmith.base.progress import announce
from oddsmith.io.writing import free_names, write_tables

_ENDINGS = {
    "analysis": "-analysis.json",
    "report": "-report.html",
    "word": "-paper.docx",
    "excel": "-tables.xlsx",
    "model": "-model.json",
    "sql": "-model.sql",
    "python": "_model.py",
    "javascript": "-model.js",
    "onnx": "-model.onnx",
    "scores": "-scores.csv",
    "scores_excel": "-scores.xlsx",
    "monitoring": "-monitoring.html",
}
_SCORES = ("scores", "scores_excel")
_WITH_TEST_FIGURES = {
    "report": "The report",
    "word": "The Word document",
    "excel": "The Excel workbook",
    "monitoring": "Monitoring",
}


def write_download(workspace: Workspace, analysis: Analysis, screen: Screen) -> Path:
    """The file that `screen.download` names. An export to SQL is followed by its dialect: "sql spark"."""
    kind, _, dialect = (screen.download or "").partition(" ")
    if kind not in _ENDINGS:
        raise DataError(f"There is no download {kind!r:.60}. Pick one from the page.")
    named_after = screen.file if kind in (*_SCORES, "monitoring") else analysis.source.file
    path = workspace.files.new_path(Path(named_after or "").name.partition(".")[0][:40] + _ENDINGS[kind])
    if kind == "analysis":
        path.write_bytes(saved_text(analysis))
        return path
    with workspace.questions.asking():
        if kind in _WITH_TEST_FIGURES:
            model = workspace.uncovered(analysis, _WITH_TEST_FIGURES[kind])
        else:
            model = workspace.model(analysis, analysis.model)
    announce(f"Writing {path.name}")
    if kind in _SCORES:
        rows, predictions, source = scored(workspace, model, screen)
        predictions.columns = free_names(predictions.columns, rows.columns)
        write_tables([rows.hstack(predictions) if rows.width else predictions], path, like=source)
    elif kind == "monitoring":
        Monitor(monitored(workspace, model, screen)).report(path)
    else:
        _write_model(model, kind, dialect, path, screen)
    return path


def _write_model(model: Model, kind: str, dialect: str, path: Path, screen: Screen) -> None:
    if kind == "report":
        model.report(path, per=screen.per)
    elif kind in ("word", "excel"):
        model.report(path, validate=True if screen.validates else None)
    elif kind == "model":
        model.save(path)
    elif dialect:
        model.export(kind, path, dialect=dialect)
    else:
        model.export(kind, path)

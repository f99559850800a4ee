"""Scores or monitors a file of new rows."""

from typing import Any, NamedTuple

import polars as pl

from oddsmith.api.model import Model, fitted_of
from oddsmith.app.recipe import keywords, reading_arguments
from oddsmith.app.requests import Screen
from oddsmith.app.workspace import Workspace
from oddsmith.base.progress import announce
from oddsmith.columns.frame_table import FrameTable
from oddsmith.io.images.table import images
from oddsmith.io.reading import load_raw
from oddsmith.model.monitoring.monitor import Monitoring, monitor


class ScoredFile(NamedTuple):
    """A file's own columns as they were written, their predictions, and the table that was read."""

    rows: pl.DataFrame
    predictions: pl.DataFrame
    source: FrameTable


def scored(workspace: Workspace, model: Model, screen: Screen) -> ScoredFile:
    """Score the file on screen."""
    data, reading = _opened(workspace, screen)
    table = load_raw(data, **reading)
    announce("Scoring")
    predictions = model.predict(table, reasons=screen.reasons)
    hidden = ["pixel"] if isinstance(data, pl.DataFrame) else []
    rows = pl.DataFrame([table.labelled_series(name) for name in table.names if name not in hidden])
    return ScoredFile(rows, predictions, table)


def monitored(workspace: Workspace, model: Model, screen: Screen) -> Monitoring:
    """Whether the rows are like the training rows."""
    data, reading = _opened(workspace, screen)
    return monitor(fitted_of(model), data, None, screen.time, reading)


def _opened(workspace: Workspace, screen: Screen) -> tuple[Any, Any]:
    held = workspace.files.batch(screen.file or "")
    if held.is_images:
        return images(held.path), {}
    return held.path, keywords(reading_arguments(screen.reading))

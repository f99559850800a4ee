"""What the page's controls are made from: the table's columns, and how much each tells of the outcome."""

from contextlib import suppress
from typing import Any

import numpy as np
import polars as pl

from oddsmith.api.screen import screen
from oddsmith.app.analysis import Analysis
from oddsmith.app.recipe import keywords, row_arguments
from oddsmith.app.workspace import Workspace
from oddsmith.base.errors import DataError
from oddsmith.base.progress import announce
from oddsmith.columns.frame_table import FrameTable
from oddsmith.columns.levels import is_text, to_levels, value_name
from oddsmith.columns.outcome.order import read_labels
from oddsmith.formula.syntax import quoted
from oddsmith.io.describe import describe_table
from oddsmith.io.notes import OtherSheets
from oddsmith.prepare.spec import FitSpec
from oddsmith.prepare.steps import split_table
from oddsmith.present.charts.pictures import MOST_PICTURES, is_image, pictures_of
from oddsmith.present.numerals import shortened

_MOST_LEVELS = 100
_BARS = 24
_FIRST_ROWS = 50
_FIRST_COLUMNS = 100
_SAMPLES = 8
_BEST_MEMBERS = 8


def table_summary(workspace: Workspace, analysis: Analysis) -> dict[str, Any]:
    """The table's size, columns, notes and first rows."""
    source = analysis.source
    return workspace.summaries.get(workspace.key(source), lambda: _summary(workspace, analysis))


def _summary(workspace: Workspace, analysis: Analysis) -> dict[str, Any]:
    table = workspace.table(analysis.source)
    frame = table.frame
    announce("Describing the columns")
    columns = describe_table(table).to_dicts()
    for column in columns:
        column["buttons"] = workspace.questions.buttons(column["note"] or "")
        if column["column"] in frame.columns and column["kind"] != "group":
            column |= _distribution(frame[column["column"]], column["distinct"])
    sheets = [note for note in table.metadata.notes if isinstance(note, OtherSheets)]
    notes = [note.message for note in table.metadata.notes if not (note.columns or note in sheets)]
    first = frame.head(_FIRST_ROWS).select(frame.columns[:_FIRST_COLUMNS])
    first = first.select(series.name for series in first if not series.dtype.is_nested())
    return {
        "rows": frame.height,
        "columns": columns,
        "notes": [{"message": text, "buttons": workspace.questions.buttons(text)} for text in notes],
        "sheets": {"read": sheets[0].source, "others": sheets[0].visible} if sheets else None,
        "first": {"header": first.columns, "rows": [list(map(_cell, row)) for row in first.iter_rows()]},
        "images": _images(table) if workspace.files.source(analysis.source.file).is_images else None,
    }


def _cell(value: object) -> str | None:
    return None if value is None else shortened(value_name(value), 60)


def _distribution(series: pl.Series, distinct: int) -> dict[str, Any]:
    """The heights of its `bars`, and its `levels` with their counts if they are few."""
    found: dict[str, Any] = {"levels": None, "bars": []}
    if distinct <= _MOST_LEVELS:
        levels = to_levels(series)
        counts = np.bincount(levels.codes[levels.codes >= 0], minlength=len(levels.names)).tolist()
        found = {"levels": list(zip(levels.names, counts, strict=True)), "bars": counts[:_BARS]}
        if distinct == 2:
            with suppress(DataError):  # Then the user is asked.
                found["event"] = value_name(read_labels(series.drop_nulls(), series.name).values[1])
    if not is_text(series) and distinct > _BARS:
        values = series.to_physical().cast(pl.Float64).to_numpy()
        values = values[np.isfinite(values)]
        with suppress(ValueError):  # The range is too narrow or too wide to divide.
            found["bars"] = np.histogram(values, _BARS)[0].tolist()
    return found


def _images(table: FrameTable) -> dict[str, Any]:
    """The first few images of each label."""
    frame = table.frame
    shape = _shape(frame)
    groups = [("", frame.height, np.arange(frame.height))]
    if "label" in frame.columns:
        levels = to_levels(frame["label"])
        places = [np.flatnonzero(levels.codes == code) for code in range(len(levels.names))[:_MOST_LEVELS]]
        groups = [(name, len(rows), rows) for name, rows in zip(levels.names, places, strict=False)]
    labels = []
    for name, count, rows in groups:
        pixels = frame["pixel"].gather(rows[:_SAMPLES]).to_numpy()
        pictures = pictures_of(pixels, [name] * len(pixels)) if is_image(shape) else []
        labels.append({"name": name, "count": count, "pictures": pictures})
    return {"shape": shape, "labels": labels, "has_labels": "label" in frame.columns}


def _shape(frame: pl.DataFrame) -> tuple[int, ...]:
    dtype = frame["pixel"].dtype
    assert isinstance(dtype, pl.Array)
    return tuple(dtype.shape)


def ranking(workspace: Workspace, analysis: Analysis) -> dict[str, Any]:
    """Each column's strength alone, in the training rows. Images have their mean of each label too."""
    given = keywords(row_arguments(analysis))
    formula = f"{quoted(analysis.outcome or '')} ~ ."
    table = workspace.table(analysis.source, FitSpec(formula, **given))
    means = []
    if workspace.files.source(analysis.source.file).is_images:
        means = _mean_images(table, FitSpec(formula, **given))
    # A column with an open question would stop the ranking of all the others.
    summary = table_summary(workspace, analysis)
    open_questions = [each["column"] for each in summary["columns"] if each["buttons"]]
    formula += "".join(f" - {quoted(name)}" for name in open_questions if name != analysis.outcome)
    categories = [name for name in analysis.categories if name != analysis.outcome and name in table.names]
    formula += "".join(f" + C({quoted(name)})" for name in categories)
    ranked = screen(table, formula, **given).select("term", "entropy_r2", "problem")
    is_column = pl.col("term").is_in(table.names)
    return {
        "terms": ranked.filter(is_column | ((~is_column).cum_sum() <= _BEST_MEMBERS)).to_dicts(),
        "means": means,
    }


def _mean_images(table: FrameTable, spec: FitSpec) -> list[Any]:
    """Of the training rows alone, since they are there to choose a pixel by."""
    if not is_image(_shape(table.frame)):
        return []
    rows = split_table(table, spec)
    training = rows.selections["train"]
    codes = training.pick(rows.codes)
    pixels = training.pick(rows.cases.table.frame["pixel"].to_numpy())  # type: ignore[attr-defined]
    present = np.unique(codes)[:MOST_PICTURES]
    means = np.array([pixels[codes == code].mean(axis=0) for code in present])
    return pictures_of(means, [f"Mean of {value_name(rows.labels[code])}" for code in present])

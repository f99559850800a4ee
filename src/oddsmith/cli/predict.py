"""`oddsmith predict`."""

from argparse import Namespace
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import polars as pl

from oddsmith.base.progress import announce
from oddsmith.base.words import counted, listed
from oddsmith.cli.files import are_images, check_outputs, open_data, reading_options
from oddsmith.cli.results import Result
from oddsmith.cli.tables import as_json
from oddsmith.data.groups import gather_groups
from oddsmith.data.reading import load_raw
from oddsmith.data.table import Table
from oddsmith.data.writing import write_table
from oddsmith.model.file import load


def run(options: Namespace) -> Result:
    if options.output == "-":
        options.output = None
    check_outputs(options)
    model, reading = load(options.model), reading_options(options)
    groups = reading.pop("groups")
    written = load_raw(open_data(options), **reading)
    announce("Scoring")
    grouped = replace(written, frame=gather_groups(written.frame, groups or {}, written.decimal))
    predictions = model.predict(Table(grouped))

    kept = written.frame.drop("pixel") if are_images(options) else written.frame
    names = _free_names(predictions.columns, kept.columns)
    table = pl.DataFrame(
        [*kept, *(series.alias(name) for series, name in zip(predictions, names, strict=True))]
    )
    counts = _counts(predictions)
    remarks = [note.message for note in written.notes]
    if names != predictions.columns:
        remarks.append(f"The input has a column of the same name, so the new ones are {listed(names)}.")
    if options.output is not None:
        announce(f"Writing {options.output}")
        write_table(table, options.output)
        remarks.append(f"Wrote {options.output}.")
    remarks.append(_tally(predictions, **counts))

    if options.json:
        rows = {"predict": table} if options.output is None else {}
        return Result(as_json({**rows, **counts, "notes": written.notes}), remarks)
    return Result(partial(write_table, table, None) if options.output is None else (), remarks)


def _free_names(wanted: Sequence[str], taken: Sequence[str]) -> list[str]:
    """The new columns' names, all with one prefix if any of them is in use."""
    used, names = {name.strip().casefold() for name in taken}, list(wanted)
    while used.intersection(map(str.casefold, names)):
        names = [f"new_{name}" for name in names]
    return names


def _counts(predictions: pl.DataFrame) -> dict[str, int]:
    return {
        "rows": predictions.height,
        "problems": predictions["problem"].count(),
        "unscored": predictions["probability"].null_count(),
    }


def _tally(predictions: pl.DataFrame, rows: int, problems: int, unscored: int) -> str:
    if not problems:
        return f"{counted(rows, 'row')}, 0 problems."
    first = predictions["problem"].is_not_null().arg_max() or 0
    return (
        f"The first problem is in data row {first + 1:,}: {predictions['problem'][first]}\n"
        f"{counted(rows, 'row')}, {counted(problems, 'problem')}: {unscored:,} not scored, "
        f"{problems - unscored:,} scored but flagged."
    )

"""`oddsmith predict`."""

from argparse import Namespace
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import NamedTuple

import polars as pl

from oddsmith.base.progress import announce
from oddsmith.base.words import counted, listed
from oddsmith.cli.files import are_images, check_outputs, open_data, source_options
from oddsmith.cli.results import Result
from oddsmith.cli.tables import as_json
from oddsmith.columns.groups import gather_groups
from oddsmith.columns.numbers import cell_numbers
from oddsmith.columns.options import Groups
from oddsmith.columns.table import FrameTable, Table
from oddsmith.io.writing import SCORED_ROWS, write_tables
from oddsmith.model.new_data import each_table, open_new
from oddsmith.notes.note import Note
from oddsmith.storage.file import load


class _Scored(NamedTuple):
    kept: pl.DataFrame
    predictions: pl.DataFrame
    written: FrameTable


@dataclass
class _Tally:
    """What the pieces have shown so far."""

    rows: int = 0
    problems: int = 0
    unscored: int = 0
    first_problem: str = ""
    notes: tuple[Note, ...] = ()
    renamed: tuple[str, ...] = ()

    def add(self, scored: _Scored) -> pl.DataFrame:
        problems = scored.predictions["problem"]
        if problems.count() and not self.problems:
            first = problems.is_not_null().arg_max() or 0
            self.first_problem = f"data row {self.rows + first + 1:,}: {problems[first]}"
        self.rows += len(problems)
        self.problems += problems.count()
        self.unscored += scored.predictions["probability"].null_count()
        self.notes = tuple(dict.fromkeys(self.notes + scored.written.notes))
        names = _free_names(scored.predictions.columns, scored.kept.columns)
        self.renamed = () if names == scored.predictions.columns else tuple(names)
        renamed = (series.alias(name) for series, name in zip(scored.predictions, names, strict=True))
        return pl.DataFrame([*scored.kept, *renamed])

    def remarks(self, output: str | None) -> list[str]:
        remarks = [note.message for note in self.notes]
        if self.renamed:
            remarks.append(
                f"The input has a column of the same name, so the new ones are {listed(self.renamed)}."
            )
        if output is not None:
            remarks.append(f"Wrote {output}.")
        counts = f"{counted(self.rows, 'row')}, {counted(self.problems, 'problem')}"
        if not self.problems:
            return [*remarks, f"{counts}."]
        counts += f": {self.unscored:,} not scored, {self.problems - self.unscored:,} scored but flagged."
        return [*remarks, f"The first problem is in {self.first_problem}", counts]


def run(options: Namespace) -> Result:
    if options.output == "-":
        options.output = None
    check_outputs(options, SCORED_ROWS)
    model, reading = load(options.model), source_options(options)
    groups = reading.pop("groups")
    source = open_new(model.equations, open_data(options), reading, once=True)
    announce("Scoring")
    score = partial(_score, model.predictor(options.interval), groups or {}, ["pixel"] * are_images(options))
    tally, remarks = _Tally(), list[str]()
    pieces = each_table(score, source)
    # The first piece is scored now, so that a mistake is reported before anything is printed.
    first = next(pieces)
    tables = map(tally.add, chain([first], pieces))

    def write() -> None:
        write_tables(tables, options.output, like=first.written, kind=SCORED_ROWS)
        remarks.extend(tally.remarks(options.output))

    if options.output is None and not options.json:
        return Result(write, remarks)
    rows = {}
    if options.output is None:
        rows["predict"] = pl.concat(tables, how="vertical_relaxed")
        remarks.extend(tally.remarks(None))
    else:
        write()
    counts = {name: getattr(tally, name) for name in ("rows", "problems", "unscored", "notes")}
    return Result(as_json(rows | counts) if options.json else (), remarks)


def _score(
    predict: Callable[[Table], pl.DataFrame], groups: Groups, hidden: list[str], table: Table
) -> _Scored:
    written = table.loaded
    assert written is not None
    grouped = table.with_frame(gather_groups(written.frame, groups, written.given.decimal, cell_numbers))
    kept = pl.DataFrame([table.shown(name) for name in table.names if name not in hidden])
    return _Scored(kept, predict(grouped), written)


def _free_names(wanted: Sequence[str], taken: Sequence[str]) -> list[str]:
    """The new columns' names, all with one prefix if any of them is in use."""
    used, names = {name.strip().casefold() for name in taken}, list(wanted)
    while used.intersection(map(str.casefold, names)):
        names = [f"new_{name}" for name in names]
    return names

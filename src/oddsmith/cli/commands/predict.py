"""`oddsmith predict`."""

from argparse import Namespace
from collections.abc import Callable
from functools import partial
from itertools import chain

import polars as pl
from msgspec import Struct

from oddsmith.base.progress import announce
from oddsmith.base.records import replace
from oddsmith.base.words import counted, listed
from oddsmith.cli.answers import as_json
from oddsmith.cli.files import are_images, check_outputs, open_data, source_options
from oddsmith.cli.results import Result
from oddsmith.columns.frame_table import FrameTable
from oddsmith.columns.groups import gather_groups
from oddsmith.columns.numbers import cell_numbers
from oddsmith.columns.options import Groups
from oddsmith.columns.table import Table
from oddsmith.io.writing import SCORED_ROWS, free_names, write_tables
from oddsmith.model import predicting
from oddsmith.model.monitoring.glance import Glance, glance_sample
from oddsmith.model.new_data import each_table, open_new, within_budget
from oddsmith.notes.note import Note
from oddsmith.storage.file import load


class _ScoredPartition(Struct, frozen=True):
    """The input's columns to repeat, the predictions, and the table whose format the output follows.

    `sample` has some of its rows as the model reads them, to be checked for drift.
    """

    kept: pl.DataFrame
    predictions: pl.DataFrame
    written: FrameTable
    sample: Table


class _Tally(Struct):
    """What the partitions have shown so far."""

    glance: Glance
    rows: int = 0
    problems: int = 0
    unscored: int = 0
    first_problem: str = ""
    notes: tuple[Note, ...] = ()
    renamed: tuple[str, ...] = ()

    def add(self, scored: _ScoredPartition) -> pl.DataFrame:
        """Count a partition, and return its rows as they are to be written."""
        problems = scored.predictions["problem"]
        if problems.count() and not self.problems:
            first = problems.is_not_null().arg_max() or 0
            self.first_problem = f"data row {self.rows + first + 1:,}: {problems[first]}"
        self.glance.add(scored.sample, len(problems))
        self.rows += len(problems)
        self.problems += problems.count()
        self.unscored += scored.predictions["probability"].null_count()
        self.notes = tuple(dict.fromkeys(self.notes + scored.written.metadata.notes))
        names = free_names(scored.predictions.columns, scored.kept.columns)
        self.renamed = () if names == scored.predictions.columns else tuple(names)
        renamed = (series.alias(name) for series, name in zip(scored.predictions, names, strict=True))
        return pl.DataFrame([*scored.kept, *renamed])

    def remarks(self, output: str | None) -> list[str]:
        """What standard error says at the end."""
        remarks = [note.message for note in self.notes]
        if self.renamed:
            remarks.append(
                f"The input has a column of the same name, so the new ones are {listed(self.renamed)}."
            )
        if drifted := self.glance.plainly_drifted():
            remarks.append(
                f"These rows are unlike the training rows in {listed(drifted, most=3)}, so the threshold may "
                "not hold. For details: oddsmith monitor MODEL DATA"
            )
        if output is not None:
            remarks.append(f"Wrote {output}.")
        counts = f"{counted(self.rows, 'row')}, {counted(self.problems, 'problem')}"
        if not self.problems:
            return [*remarks, f"{counts}."]
        counts += f": {self.unscored:,} not scored, {self.problems - self.unscored:,} scored but flagged."
        return [*remarks, f"The first problem is in {self.first_problem}", counts]


def run(options: Namespace) -> Result:
    """Score a table one partition at a time, and write each row with its prediction."""
    if options.output == "-":
        options.output = None
    check_outputs(options, SCORED_ROWS)
    fitted = load(options.model)
    budget = predicting.scoring_budget(fitted, options.top)
    predictor = predicting.predictor(fitted, options.interval, options.reasons, for_budget=budget is not None)
    reading = source_options(options)
    groups = reading.pop("groups") or {}
    source = open_new(fitted.equations, open_data(options), reading, once=budget is None)
    announce("Scoring")
    hidden = ["pixel"] if are_images(options) else []
    if budget is None:
        partitions = each_table(partial(_score, predictor, groups, hidden), source)
    else:
        first_pass = each_table(
            partial(_predict, predicting.predictor(fitted, for_budget=True), groups), source
        )
        decide = within_budget(fitted.equations, budget, first_pass, source.count_rows)
        undecided = each_table(partial(_score, predictor, groups, hidden), source)
        partitions = (replace(each, predictions=decide(each.predictions)) for each in undecided)
    # The first is scored now, so that a mistake is reported before anything is printed.
    first = next(partitions)
    tally = _Tally(Glance(fitted))
    tables = map(tally.add, chain([first], partitions))
    remarks: list[str] = []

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
) -> _ScoredPartition:
    assert isinstance(table, FrameTable)
    kept = pl.DataFrame([table.labelled_series(name) for name in table.names if name not in hidden])
    grouped = _grouped(groups, table)
    return _ScoredPartition(kept, predict(grouped), table, glance_sample(grouped))


def _predict(predict: Callable[[Table], pl.DataFrame], groups: Groups, table: Table) -> pl.DataFrame:
    return predict(_grouped(groups, table))


def _grouped(groups: Groups, table: Table) -> Table:
    assert isinstance(table, FrameTable)
    decimal = table.metadata.options.decimal
    return table.with_frame(gather_groups(table.frame, groups, decimal, cell_numbers))

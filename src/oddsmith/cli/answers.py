"""A command's answer: its summary and the tables that were asked for, as text or as one JSON object."""

from argparse import Namespace
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import msgspec
import numpy as np
import polars as pl

from oddsmith.base.records import replace
from oddsmith.base.words import counted
from oddsmith.cli.results import Result
from oddsmith.cli.tables import title_of
from oddsmith.io.writing import write_table
from oddsmith.present.findings.by_group import sections_of_groups
from oddsmith.present.numerals import grid_of
from oddsmith.present.sections import Section

MOST_LINES = 2_000

# Columns of text, and how each opens when it is printed as a sentence.
_SENTENCE_COLUMNS = {"smaller": "Smaller: ", "larger": "Larger: ", "at": "Held at ", "problem": "Note: "}
# Columns that repeat others, and would only widen a printed table.
_UNPRINTED = {
    "characteristics": ("label",),
    "crude_and_adjusted": ("variable", "label", "level", "event_rate"),
}


def answer(
    options: Namespace,
    summary: Callable[[], Sequence[Section]],
    facts: Callable[[], Mapping[str, Any]],
    tables: Mapping[str, pl.DataFrame] | None = None,
    remarks: Sequence[str] = (),
) -> Result:
    """Only one of `summary` and `facts` is called. With --output, the one table goes to that file."""
    tables = dict(tables or {})
    if getattr(options, "output", None) is not None and tables:
        name, table = tables.popitem()
        write_table(table, options.output)
        remarks = [*remarks, f"Wrote {counted(table.height, 'row')} of {name} to {options.output}."]
    if options.json:
        return Result(as_json({**facts(), **tables}), remarks)
    sections = list(summary())
    for name, table in tables.items():
        if name == "compare_groups":
            sections += _compared_groups(table, options.per)
        else:
            sections.append(table_section(name, table))
    return Result(sections, remarks)


def _compared_groups(table: pl.DataFrame, by: str) -> list[Section]:
    """As the report has them, since the table itself is far too wide to read."""
    rates, ratios, quality = sections_of_groups(table, by)
    remark = "For every figure of every group, add --output FILE or --json."
    return [
        replace(rates, title=title_of("compare_groups")),
        ratios,
        replace(quality, contents=[*quality.contents, remark]),
    ]


def table_section(name: str, table: pl.DataFrame) -> Section:
    """A table, up to `MOST_LINES` of it. What every row says alike becomes a sentence below it."""
    if table.is_empty():
        return Section(title_of(name), ["There are no rows."])
    table = table.drop(_UNPRINTED.get(name, ()))
    sentences = []
    if table.height > MOST_LINES:
        shown = f"The first {MOST_LINES:,} of {table.height:,} rows."
        sentences.append(f"{shown} For all of them, add --output FILE or --json.")
    for column, opening in _SENTENCE_COLUMNS.items():
        if name != "predict" and column in table.columns and table[column].n_unique() == 1:
            if text := table[column][0]:
                sentences.append(f"{opening}{text.removesuffix('.')}.")
            table = table.drop(column)
    return Section(title_of(name), [grid_of(table.head(MOST_LINES)), *sentences])


def as_json(facts: Mapping[str, Any]) -> bytes:
    """Strict JSON in UTF-8: a table is a list of rows, and NaN and infinity are null."""
    if "notes" in facts:
        facts = {**facts, "notes": [note.facts() for note in facts["notes"]]}
    return msgspec.json.encode(facts, enc_hook=_plain) + b"\n"


def _plain(value: object) -> object:
    if isinstance(value, pl.DataFrame):
        return msgspec.Raw(value.write_json())
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    raise NotImplementedError(f"{type(value).__name__} has no form in JSON")

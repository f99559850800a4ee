"""TRANSITIONAL: goes when screen and new_data have followed."""

# mypy: ignore-errors
from functools import partial

from oddsmith.family.choose import family_class
from oddsmith.prepare.steps import split_table


class SplitCases:
    def __init__(self, table, plan, spec):
        rows = split_table(table, spec)
        self.cases, self.labels = rows.cases, rows.labels
        self.selections = {k: v for k, v in rows.selections.items() if v.rows is None or len(v.rows)}
        self.parts = tuple(self.selections)
        self.kind = family_class(len(rows.labels), rows.is_ordered).kind


def score_context(cases, rows, subjects, setup):
    return {
        "rows": cases.source_rows(rows),
        "table_length": cases.source.height,
        "columns": partial(_column, cases.source),
        "subjects": subjects if subjects is None or rows is None else subjects[rows],
        "by_time": setup.time is not None,
        "seed": setup.seed,
    }


def _column(table, name):
    return table.labelled_series(table.find(name))

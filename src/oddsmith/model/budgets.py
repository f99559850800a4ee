"""Gives a limit such as "alarms <= 200" its table: the one that the model was given, whatever the split."""

from dataclasses import replace
from typing import TYPE_CHECKING

from oddsmith.decision.rules.parse import Limit, read_rule
from oddsmith.decision.sample import Budget
from oddsmith.decision.scores import LabelledScores
from oddsmith.model.results import SavedResults

if TYPE_CHECKING:
    from oddsmith.model.fitted import FittedModel


def with_budget(
    model: "FittedModel", scores: LabelledScores, rule: object, *, own_rows: bool
) -> LabelledScores:
    """The scores to choose on. If they are the model's `own_rows`, the whole table's alarms are counted.

    Counting alarms needs no labels, so it is exact, and tells the rule nothing about the test rows' labels.
    Other rows get the limit as a share.
    """
    limit = read_rule(rule)
    if not (isinstance(limit, Limit) and limit.measure == "alarms"):
        return scores
    source = model.source
    if own_rows and not isinstance(source, SavedResults):
        table = source.unchanged_rows().whole_table(model.equations).scores()
        table = replace(table, recalibration=model.recalibration)
        return replace(scores, budget=Budget(table.n + table.unscored, table))
    rows = model.setup.table_rows
    if rows is None:  # A file of 0.2.1 knows only of the rows that had a label.
        measures = model.measures()
        rows = float(measures["n"].sum()) + float(measures["unscored"].sum())
    return replace(scores, budget=Budget(rows))

"""The training range and mean of the columns that a formula reads inside arithmetic, as in log(age)."""

from collections.abc import Iterable
from contextlib import suppress

import numpy as np

from oddsmith.base.errors import DataError
from oddsmith.columns.table import Table
from oddsmith.formula.expand import Formula
from oddsmith.formula.expressions import columns_in, read_expression
from oddsmith.formula.terms.number import Number, NumberRequest
from oddsmith.formula.terms.readings import NumberReading
from oddsmith.formula.terms.summaries import NumberSummary
from oddsmith.sampling.splits import Selection


def summarise_inner_columns(table: Table, formula: Formula, training: Selection) -> list[NumberSummary]:
    """A column may also be a variable by itself and be summed up here, since stepwise may drop that one."""
    expressions = [each.expression for each in formula.requests if isinstance(each, NumberRequest)]
    inner = [column for each in expressions for column in columns_in(each) if column is not each]
    if formula.offset is not None:
        inner += columns_in(formula.offset)
    summaries = []
    for column in dict.fromkeys(inner):
        values = read_expression(table, column)
        finite = np.where(np.isinf(values), np.nan, values)  # I(1 / x) can use an infinite x.
        summaries.append(NumberReading(NumberRequest(column.name, column), finite).summary(training))
    return summaries


def freeze_inner_columns(summaries: Iterable[NumberSummary]) -> tuple[Number, ...]:
    numbers = []
    for summary in summaries:
        with suppress(DataError):  # Values too large to be a variable can still go inside a logarithm.
            numbers.append(summary.freeze(summary.flagged))
    return tuple(numbers)

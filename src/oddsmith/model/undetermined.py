"""The `problem` of a row whose linear predictor the training rows don't determine."""

import numpy as np
import polars as pl

from oddsmith.base.arrays import Flags, Integers
from oddsmith.formula.encoding import Encoding
from oddsmith.formula.new_rows.problems import Problems
from oddsmith.formula.values import Values
from oddsmith.inference.equations import Equations
from oddsmith.inference.estimability import Check

# The most variables whose values a problem shows.
MOST_NAMED = 6


def complaint(encoding: Encoding, check: Check) -> str:
    """The words that follow the values of a row that fails this check."""
    subject = "a level" if len(check.names) <= 1 else "a combination"
    if check.lone:
        return f"{subject} that had only one row in training"
    if {factor.name for factor in encoding.factors}.issuperset(check.names):
        return f"{subject} not seen in training"
    return "a combination whose effect the training rows don't determine"


def report_undetermined(equations: Equations, values: Values, unscored: Flags, problems: Problems) -> None:
    """Name the combination at fault in those of the `unscored` rows that fail a check of estimability."""
    checks = equations.estimability.checks
    if not checks or not unscored.any():
        return
    rows = np.flatnonzero(unscored)
    failed = equations.failed_checks(values.take(rows))
    for place in np.unique(failed[failed >= 0]):
        check = checks[place]
        failing = rows[failed == place]
        is_failing = np.zeros(values.count, dtype=bool)
        is_failing[failing] = True
        phrases: list[str | pl.Series] = []
        for name in check.names[:MOST_NAMED]:
            texts = pl.Series([None], dtype=pl.String).new_from_index(0, values.count)
            texts = texts.scatter(failing, _as_text(equations.encoding, name, values, failing))
            phrases += [f"{name} is ", texts, " and "]
        phrases[-1] = " and so on, " if len(check.names) > MOST_NAMED else ", "
        problems.report(is_failing, *phrases, complaint(equations.encoding, check))


def _as_text(encoding: Encoding, name: str, values: Values, rows: Integers) -> pl.Series:
    """Some rows' values of a variable, or of a group's member."""
    variable = encoding.variable(name)
    if variable is not None:
        return variable.as_text(values.columns[name][rows])
    column = encoding.column_names.index(name)
    group, members = next(each for each in encoding.groups if each[1].start <= column < each[1].stop)
    return group.member_as_text(values.columns[group.name][rows], column - members.start)

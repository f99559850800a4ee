"""The `problem` of a row whose logit the training rows don't determine."""

import numpy as np
import polars as pl

from oddsmith.base.arrays import Flags, Integers
from oddsmith.columns.matrices import is_sparse
from oddsmith.formula.encoding import Encoding
from oddsmith.formula.expressions import Column
from oddsmith.formula.new_rows.problems import Partition, Problems
from oddsmith.formula.terms.variables import Factor, Number
from oddsmith.formula.values import Values
from oddsmith.inference.equations import Equations
from oddsmith.inference.estimability import Check

MOST_NAMED = 6


def complaint(encoding: Encoding, check: Check) -> str:
    """What follows the values of a row that fails this check."""
    if check.lone:
        return f"a {'combination' if check.names[1:] else 'level'} that had only one row in training"
    factors = {variable.name for variable in encoding.variables if isinstance(variable, Factor)}
    if factors.issuperset(check.names):
        return "a combination not seen in training" if check.names[1:] else "a level not seen in training"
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
        own = rows[failed == place]
        chosen = np.zeros(values.count, dtype=bool)
        chosen[own] = True
        pieces: list[Partition] = []
        for name in check.names[:MOST_NAMED]:
            shown = _shown(equations.encoding, name, values, own)
            pieces += [
                f"{name} is ",
                pl.Series([None], dtype=pl.String).new_from_index(0, values.count).scatter(own, shown),
            ]
            pieces.append(" and ")
        pieces[-1] = " and so on, " if check.names[MOST_NAMED:] else ", "
        problems.report(chosen, *pieces, complaint(equations.encoding, check))


def _shown(encoding: Encoding, name: str, values: Values, rows: Integers) -> pl.Series:
    """The values of a variable or of a group's member, as text."""
    variable = next((each for each in encoding.variables if each.name == name), None)
    if isinstance(variable, Factor):
        levels = [f'"{level:.38}"' for level in variable.levels]
        if variable.flagged:
            levels[-1] = "missing"
        return pl.Series(levels).gather(values.columns[name][rows])
    if isinstance(variable, Number):
        numbers = values.columns[name][rows]
    else:
        column = encoding.column_names.index(name)
        group, members = next(each for each in encoding.groups if each[1].start <= column < each[1].stop)
        member = values.columns[group.name][rows][:, [column - members.start]]
        numbers = np.ravel(member.toarray() if is_sparse(member) else member)
    series = pl.Series(numbers, dtype=pl.Float64, nan_to_null=True)
    if isinstance(variable, Number) and isinstance(variable.expression, Column) and variable.expression.time:
        series = series.floor().cast(pl.Int32, strict=False).cast(pl.Date)
    return series.cast(pl.String).str.strip_suffix(".0").fill_null("missing")

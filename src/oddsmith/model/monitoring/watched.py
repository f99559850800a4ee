"""The columns of a model that are monitored, and their values in some rows."""

import numpy as np
from msgspec import Struct

from oddsmith.base.arrays import Flags, Numbers
from oddsmith.columns.levels import MISSING
from oddsmith.formula.encoding import Encoding
from oddsmith.formula.terms.factor import Factor
from oddsmith.formula.terms.interface import Variable
from oddsmith.formula.terms.number import Number
from oddsmith.formula.values import Values
from oddsmith.model.monitoring.histograms import Baseline

# A wider matrix, like a picture, is monitored by its score alone.
MOST_MEMBERS = 200


class Watched(Struct, frozen=True):
    """A `variable` that stands for a `column` of the table. In a matrix it is one `member`."""

    column: str
    variable: Variable
    member: int | None = None

    @property
    def name(self) -> str:
        """That of its histogram."""
        return self.variable.name if self.member is None else self.column

    @property
    def is_date(self) -> bool:
        """Whether it is a column of dates, which move on with time."""
        return isinstance(self.variable, Number) and self.variable.is_time

    def is_far(self, values: Numbers) -> Flags:
        """Whether each of a number's values is more than the training range's width outside that range."""
        number = self.variable
        if not isinstance(number, Number) or self.is_date or number.low == number.high:
            return np.zeros(len(values), dtype=bool)
        span = number.high - number.low
        return np.asarray((values < number.low - span) | (values > number.high + span))

    def read(self, values: Values) -> Numbers:
        """Its numbers, or its levels' codes, with MISSING for every gap."""
        found = values.columns[self.variable.name]
        if self.member is not None:
            column = found[:, self.member]
            return np.ascontiguousarray(column) if isinstance(found, np.ndarray) else column.toarray().ravel()
        if isinstance(self.variable, Factor) and self.variable.flagged:
            return np.where(found == len(self.variable.known), MISSING, found)
        return np.asarray(found)


def watched_columns(encoding: Encoding) -> list[Watched]:
    """Each column once: as it stands if the model uses it so, or else by the first variable made of it."""
    by_column: dict[str, Watched] = {}
    derived = [each for each in encoding.numbers if each.column is None]
    for variable in [*(each for each in encoding.variables if each not in derived), *derived]:
        if isinstance(variable, Number | Factor):
            sources = variable.source_columns
            column = sources[0] if len(sources) == 1 else variable.name
            by_column.setdefault(column, Watched(column, variable))
    matrix = encoding.matrix
    if matrix is not None and matrix.width <= MOST_MEMBERS:
        by_column |= {name: Watched(name, matrix, place) for place, name in enumerate(matrix.column_names())}
    return list(by_column.values())


def is_sound_baseline(baseline: Baseline, encoding: Encoding) -> bool:
    """Whether each histogram could be of one of this model's columns. A model file may have been edited."""
    variables = {each.name: each.variable for each in watched_columns(encoding)}
    for histogram in baseline.columns:
        variable = variables.get(histogram.name)
        if variable is None or not histogram.is_sound() or not histogram.effects:
            return False
        if isinstance(variable, Factor) != (histogram.levels is not None):
            return False
        if isinstance(variable, Factor) and max(histogram.levels or [0]) >= len(variable.levels):
            return False
    score = baseline.score
    return score is None or (score.is_sound() and score.levels is None and bool(score.edges))

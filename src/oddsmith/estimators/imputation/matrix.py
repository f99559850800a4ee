"""The columns that an imputation's regressions share, kept up to date as its gaps are filled."""

from collections.abc import Sequence
from copy import copy

import numpy as np

from oddsmith.base.arrays import Flags, Floats, Integers
from oddsmith.base.errors import DataError
from oddsmith.estimators.imputation.gaps import IncompleteColumn, ObservedRows, reads
from oddsmith.formula.encoding import Term
from oddsmith.formula.expressions import Column
from oddsmith.formula.values import Values

_MOST_FIRST_DRAWS = 100
# A standardised column that differs from its clusters' means by less than this is constant within them.
_CONSTANT = 1e-8


class CompletedMatrix:
    """One chain's current table, as a design matrix whose numbers are standardised.

    With clusters, further columns follow the encoding's. The outcome, and each column that varies within
    clusters, has its mean over the cluster's other rows. That keeps the imputed values of a cluster as alike
    as its observed ones.

    Attributes:
        donors: by incomplete column, the row whose value each row has. Without a gap, that is the row itself.
        columns: (columns, rows), the intercept first.
        is_level: the columns that mark a factor's levels.
    """

    def __init__(self, rows: ObservedRows, donors: dict[str, Integers]) -> None:
        self.rows = rows
        self.donors = donors
        encoding = rows.encoding
        self._terms = {
            name: [term for term in encoding.terms if reads(term.variables, name)] for name in donors
        }
        own = self._encoded(encoding.terms, np.arange(rows.count))
        self.is_level = np.zeros(len(own), dtype=bool)
        for term in encoding.terms:
            self.is_level[term.columns] = term.only_factors
        self._centres, self._scales = _standardisation(own)
        self._scales[self.is_level] = 1
        self.columns = (own - self._centres[:, None]) / self._scales[:, None]
        self.columns[0] = 1

        self._averaged = np.zeros(0, np.intp)
        if rows.units is not None:
            outcomes = (rows.labels == np.arange(1, rows.family.labels)[:, None]).astype(float)
            self._append(self._others_means(outcomes[self._vary_within(outcomes)]))
            alone = [term.columns for term in encoding.terms if len(term.variables) == 1]
            places = np.concatenate([np.arange(each.start, each.stop) for each in alone])
            self._averaged = places[self._vary_within(self.columns[places])]
            self._append(self.columns[self._averaged])
            self.refresh_cluster_means()

    @classmethod
    def at_random(cls, rows: ObservedRows, random: np.random.Generator) -> "CompletedMatrix":
        """With each gap filled from a row that is drawn at random."""
        return cls(rows, random_donors(rows, random))

    def restarted(self, random: np.random.Generator) -> "CompletedMatrix":
        """The same columns and scales, with other random donors."""
        other = copy(self)
        other.columns = self.columns.copy()
        other.donors = random_donors(self.rows, random)
        for column in self.rows.incomplete:
            other._write(column)
        return other

    def own_places(self, name: str) -> Integers:
        """The columns that are made from this one."""
        return np.concatenate(
            [np.arange(term.columns.start, term.columns.stop) for term in self._terms[name]]
        )

    def other_places(self, name: str) -> Integers:
        """The rest, which can predict it."""
        return np.delete(np.arange(len(self.columns)), self.own_places(name))

    def fill(self, column: IncompleteColumn, donors: Integers) -> None:
        """Give the column's gaps these donors."""
        every = self.donors[column.name]
        every[column.gaps] = donors
        if column.leaders is not None:
            every[column.gaps] = every[column.leaders]
        self._write(column)

    def _write(self, column: IncompleteColumn) -> None:
        places = self.own_places(column.name)
        written = self._encoded(self._terms[column.name], column.gaps)[places]
        standardised = (written - self._centres[places, None]) / self._scales[places, None]
        self.columns[np.ix_(places, column.gaps)] = standardised

    def _encoded(self, terms: Sequence[Term], rows: Integers) -> Floats:
        """(columns, rows), with zeros in the columns of other terms."""
        encoding = self.rows.encoding
        result = np.zeros((encoding.width, len(rows)))
        across = np.arange(len(rows))
        for slot in encoding.slots(values_in(self.rows, terms, rows, self.donors), terms):
            places, numbers = slot.entries()
            result[places, across] = numbers
        return result

    def products(self, coefficients: Floats, column: IncompleteColumn, candidates: Integers) -> Floats:
        """(equations, candidates, gaps): X b in each gap's row, were it to take each candidate's value.

        The first candidate must be the current donor.
        """
        encoding = self.rows.encoding
        terms = self._terms[column.name]
        rows = np.tile(column.gaps, len(candidates))
        values = values_in(self.rows, terms, rows, self.donors, (column.name, candidates.ravel()))
        slopes = coefficients[:, : encoding.width] / self._scales
        parts = np.zeros((len(coefficients), len(rows)))
        for slot in encoding.slots(values, terms):
            places, numbers = slot.entries()
            parts += slopes[:, np.atleast_1d(places)] * numbers
        parts = parts.reshape(len(coefficients), *candidates.shape)
        current = coefficients @ self.columns[:, column.gaps]
        return np.asarray(current[:, None] + parts - parts[:, :1])

    # The means of clusters.

    def refresh_cluster_means(self) -> None:
        """Bring the last columns up to date with the imputed values."""
        if count := len(self._averaged):
            self.columns[-count:] = self._others_means(self.columns[self._averaged])

    def _append(self, columns: Floats) -> None:
        centres, scales = _standardisation(columns)
        self.columns = np.vstack([self.columns, (columns - centres[:, None]) / scales[:, None]])
        self.is_level = np.append(self.is_level, np.zeros(len(columns), dtype=bool))

    def _cluster_sums(self, columns: Floats) -> tuple[Floats, Integers]:
        """For each row, its cluster's sums and size."""
        units = self.rows.units
        assert units is not None
        sums = np.reshape([np.bincount(units, column)[units] for column in columns], columns.shape)
        return sums.astype(float), np.bincount(units)[units]

    def _vary_within(self, columns: Floats) -> Flags:
        sums, sizes = self._cluster_sums(columns)
        return np.asarray(np.abs(columns - sums / sizes).max(axis=1) > _CONSTANT)

    def _others_means(self, columns: Floats) -> Floats:
        """About the overall mean, and shrunk towards it as if each cluster had one more row there."""
        centred = columns - columns.mean(axis=1, keepdims=True)
        sums, sizes = self._cluster_sums(centred)
        return np.asarray((sums - centred) / sizes)


def _standardisation(columns: Floats) -> tuple[Floats, Floats]:
    """Each column's mean and standard deviation. A constant's rounding errors aren't magnified."""
    centres = columns.mean(axis=1)
    deviations = columns.std(axis=1)
    return centres, np.where(deviations > 1e-13 * np.abs(centres), deviations, np.maximum(np.abs(centres), 1))


def values_in(
    observed: ObservedRows,
    terms: Sequence[Term],
    rows: Integers,
    donors: dict[str, Integers],
    trial: tuple[str, Integers] | None = None,
) -> Values:
    """The values of these terms' variables in some rows. A `trial` gives one column other donors there."""

    def sources(name: str) -> Integers:
        if trial is not None and name == trial[0]:
            return trial[1]
        return donors[name][rows] if name in donors else rows

    def numbers(column: Column) -> Floats:
        return observed.donor_numbers[column.name][sources(column.name)]

    variables = {variable.name: variable for term in terms for variable in term.variables}
    codes = {name: observed.codes[name][sources(name)] for name in variables if name in observed.codes}
    return Values(len(rows), {name: each.values_at(numbers, codes) for name, each in variables.items()})


def random_donors(rows: ObservedRows, random: np.random.Generator) -> dict[str, Integers]:
    """Observed rows, at random. They are drawn again where arithmetic such as log(a - b) has no answer."""
    everything = np.arange(rows.count)
    donors: dict[str, Integers] = {column.name: everything.copy() for column in rows.incomplete}
    mixing = [
        term for term in rows.encoding.terms if any(len(each.source_columns) > 1 for each in term.numbers)
    ]
    is_wanted = np.ones(rows.count, dtype=bool)
    for _ in range(_MOST_FIRST_DRAWS):
        for column in rows.incomplete:
            every = donors[column.name]
            gaps = column.gaps[is_wanted[column.gaps]]
            every[gaps] = random.choice(np.flatnonzero(column.ranks >= 0), len(gaps))
            if column.leaders is not None:
                every[column.gaps] = every[column.leaders]
        values = values_in(rows, mixing, everything, donors).columns
        undefined = {name: ~np.isfinite(each) for name, each in values.items() if not np.isfinite(each).all()}
        if not undefined:
            return donors
        is_wanted = np.logical_or.reduce(list(undefined.values()))
    raise DataError(
        f"{next(iter(undefined))} is undefined in some incomplete rows, whichever observed values fill their "
        "gaps. Compute it as a column before fitting, so that it is imputed itself."
    )

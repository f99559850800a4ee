"""Tells sampling weights from frequencies, where the user hasn't said which they are.

Mistaking one for the other leaves the estimates alone, but can make their errors a hundred times too small.
"""

import numpy as np
from msgspec import Struct

from oddsmith.base.arrays import Floats, are_whole
from oddsmith.base.errors import DataError
from oddsmith.base.words import spelt
from oddsmith.columns.infer.identifiers import name_words

# Whole weights could be a survey's if this many rows have a mean above this.
_MANY_ROWS = 200
_LARGE_MEAN = 50

_FREQUENCY_WORDS = frozenset({"freq", "freqs", "frequency", "frequencies", "fweight", "fweights", "fw"})
_WEIGHT_WORDS = frozenset({"weight", "weights", "wt", "wts", "wgt", "wght"})
_COUNT_WORDS = frozenset(
    {"n", "count", "counts", "cnt", "num", "number", "total", "totals", "size", "trials", "cases", "times"}
    | {"obs", "nobs", "observations", "rows", "records", "repeats", "copies", "occurrences", "tally"}
    | {"people", "persons", "patients", "subjects", "customers", "users", "visits", "impressions"}
)


class WeightSummary(Struct, frozen=True):
    """The `rows` that have any weight, their `total`, and whether each weight is whole."""

    rows: int
    total: float
    are_whole: bool

    @classmethod
    def of(cls, weights: Floats) -> "WeightSummary":
        """The summary of one partition. A missing weight is passed over."""
        present = weights[weights > 0]
        return cls(len(present), float(present.sum(dtype=np.float64)), are_whole(present))

    def merged(self, later: "WeightSummary") -> "WeightSummary":
        """The summary of both partitions."""
        are_all_whole = self.are_whole and later.are_whole
        return WeightSummary(self.rows + later.rows, self.total + later.total, are_all_whole)

    @property
    def mean(self) -> float:
        """The mean of the weights above zero, or 1 if there are none."""
        return self.total / self.rows if self.rows else 1.0


def are_sampling_weights(summary: WeightSummary, name: str | None) -> bool:
    """Fractional weights are sampling weights, and whole ones are frequencies unless they could be either.

    `name` is that of their column, if they have one.

    Raises:
        DataError: If hundreds of rows have large whole weights, and their name doesn't say that they count.
    """
    if not summary.are_whole:
        return True
    if summary.rows < _MANY_ROWS or summary.mean <= _LARGE_MEAN or names_count(name or ""):
        return False
    given = "weights" if name is None else f'"{name}"'
    as_counts = spelt(f"weights=od.Frequency({given})", f"--frequency {name}")
    as_survey = spelt(f"weights=od.Sampling({given})", f"--sampling {name}")
    subject = "The weights" if name is None else f"The weights in {name}"
    raise DataError(
        f"{subject} are whole numbers, with a mean of {summary.mean:,.0f} over {summary.rows:,} rows. They "
        "could be counts or a survey's weights, and the standard errors would differ greatly. If each row "
        f"was seen that many times, give {as_counts}. If it stands for that many in a population, give "
        f"{as_survey}, with any strata and clusters."
    )


def names_count(name: str) -> bool:
    """Whether a name, such as n or row_count, says that its column counts."""
    words = set(name_words(name).split())
    return bool(words & _FREQUENCY_WORDS or (words & _COUNT_WORDS and not words & _WEIGHT_WORDS))

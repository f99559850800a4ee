"""The variance of a total over units that were drawn independently within strata.

A unit is a cluster, or a row if there are no clusters. Stratum h has n units, which are a fraction f of its
population, and adds (1 - f) n / (n - 1) times the sum of its units' squared distances from their mean
(Binder, 1983). A unit without rows, such as one outside a domain, has a total of zero and still counts.
"""

from typing import Any

import numpy as np
from msgspec import Struct

from oddsmith.base.arrays import Flags, Floats, Integers
from oddsmith.base.errors import DataError
from oddsmith.base.words import listed, spelt
from oddsmith.decision.measures import divide
from oddsmith.sampling.design import StudyDesign
from oddsmith.sampling.layout import SampleLayout

# Weights are too uneven for the usual degrees of freedom if they leave fewer than both of these.
_AMPLE_DF = 100
_AMPLE_SHARE = 1 / 3


class Strata(Struct, frozen=True):
    """The variance is the units' squared totals times `of_units`, less the strata's times `of_sums`.

    Each array has an item for each stratum.

    Attributes:
        sizes: the units that were drawn.
        present: how many of them have rows here.
    """

    sizes: Integers
    present: Integers
    of_units: Floats
    of_sums: Floats

    @classmethod
    def of(cls, sizes: Integers, present: Integers, fractions: Floats | None, lonely: str) -> "Strata":
        """`lonely` says what a stratum with one unit adds, in the words of `od.Sampling`."""
        unsampled = np.ones(len(sizes)) if fractions is None else 1 - fractions
        is_lonely = _are_lonely(sizes, present, fractions)
        of_sums = np.where(sizes > 1, unsampled / np.maximum(sizes - 1, 1), 0.0)
        if lonely == "average" and (others := np.count_nonzero((present > 0) & ~is_lonely)):
            of_sums = of_sums * np.count_nonzero(present) / others
        of_units: Floats = of_sums * sizes.astype(float)
        if lonely not in ("average", "certainty", "remove"):
            # Measured from the mean of all units, which is zero for scores and residuals.
            of_units = np.where(is_lonely, unsampled, of_units)
        return cls(sizes, present, of_units, of_sums)

    @property
    def design_df(self) -> int:
        """The units less the strata, among those that have rows here."""
        return int(self.present.sum() - np.count_nonzero(self.present))

    @property
    def rank(self) -> int:
        """How many independent terms the variance has. A stratum that is only partly here loses none."""
        terms = np.minimum(self.present, np.maximum(self.sizes - 1, 1))[self.of_units > 0]
        # The totals add up to zero.
        return int(min(terms.sum(), self.present.sum() - 1))


def df_of_weights(totals: Any, squares: Any, units: Any) -> Any:
    """Satterthwaite's degrees of freedom for a weighted mean's variance, or infinity if they are ample.

    Each of so many `units` has a part of that variance, as its squared weights do. `totals` and `squares`
    sum those parts and their squares. Where a few heavy units make most of it, the usual degrees of freedom
    would make noise significant up to three times as often as it should be.
    """
    df = divide(totals**2, squares)
    return np.where(df < np.minimum(_AMPLE_DF, _AMPLE_SHARE * units), df, np.inf)


def refuse_lonely_strata(design: StudyDesign, layout: SampleLayout, present: Integers) -> None:
    """Stop at a stratum with one unit, unless the design says what to do with it."""
    if design.lonely != "fail" or not design.has_strata:
        return
    lonely = np.flatnonzero(_are_lonely(layout.unit_counts, present, layout.fractions))
    if not len(lonely):
        return
    names = listed([str(layout.stratum_names[code]) for code in lonely])
    column = f" of {design.strata}" if design.strata else ""
    found = f"Stratum {names}{column} has" if len(lonely) == 1 else f"Strata {names}{column} each have"
    unit = "cluster" if design.has_clusters else "row"
    adjust = spelt('lonely="adjust" in od.Sampling', "--lonely adjust")
    certainty = spelt('lonely="certainty"', "--lonely certainty")
    domain = spelt("domain=", "--domain")
    raise DataError(
        f"{found} only one {unit}, and a variance takes two. Merge it with a similar stratum, or give "
        f"{adjust} to measure it from the overall mean, which is cautious; or {certainty} if it was sure to "
        f"be drawn. If you have left rows out, keep them all and mark the ones you want with {domain}."
    )


def _are_lonely(sizes: Integers, present: Integers, fractions: Floats | None) -> Flags:
    """A stratum that was taken whole has no variance, however few its units."""
    is_lonely: Flags = (sizes == 1) & (present > 0)
    return is_lonely if fractions is None else is_lonely & (fractions < 1)

"""What the fit of a mixed model holds beside its fixed effects."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

from oddsmith.base.arrays import Flags, Floats
from oddsmith.notes.note import Note


class FittedGrouping(Struct, frozen=True):
    """The estimates for one grouping, such as `(1 + week | patient)`.

    Attributes:
        name: of the grouping factor.
        terms: a name for each of a level's effects, such as "Intercept" and "week".
        covariance: (terms, terms), of the effects, for the columns as they are and not centred.
        modes: (levels, terms): each level's likeliest effects given its rows. Zeros if it has no rows.
        standard_errors: (levels, terms): their conditional standard deviations.
        weights: (levels,): the total weight of each level's rows. Zero if it has none in this fit.
    """

    name: str
    terms: tuple[str, ...]
    covariance: Floats
    modes: Floats
    standard_errors: Floats
    weights: Floats


class VarianceEstimate(Struct, frozen=True):
    """One row of the table of variances, with its interval. Whatever is undefined is NaN.

    Attributes:
        kind: a standard deviation, the correlation of `term` with `other`, or the intraclass correlation on
            the latent scale, which only models without random slopes have.
        method: how the interval was found.
    """

    group: str
    term: str
    kind: Literal["std_dev", "correlation", "intraclass"]
    estimate: float
    lower: float
    upper: float
    other: str | None = None
    method: Literal["profile", "wald"] = "profile"


class MixedRefit(Struct, frozen=True):
    """A smaller model's loss, NaN if its maximum wasn't found, and its count of free parameters."""

    loss: float
    size: int


class MixedEstimate(ABC):
    """The random part of a fit, with the means to refit it.

    Attributes:
        groupings: in the formula's order.
        nodes: of the quadrature. One is Laplace's method.
    """

    groupings: tuple[FittedGrouping, ...]
    nodes: int

    @property
    def variance_count(self) -> int:
        """How many variances and covariances were estimated."""
        return sum(len(each.terms) * (len(each.terms) + 1) // 2 for each in self.groupings)

    @abstractmethod
    def joint_root(self) -> Floats:
        """R, where R'R is the covariance of the coefficients and, last, of the effects' summed variances."""

    @abstractmethod
    def notes(self) -> list[Note]:
        """What the user must know about how it was estimated."""

    @abstractmethod
    def variances(self, level: float = 0.95) -> tuple[VarianceEstimate, ...]:
        """The standard deviations and correlations with their intervals, which may take several refits."""

    @abstractmethod
    def without(self, omissions: Sequence[Flags], share: float) -> list[MixedRefit]:
        """The model without each set of columns of the fixed effects, and with the same groupings.

        Each may be out by a `share` of its rise above the full model.
        """

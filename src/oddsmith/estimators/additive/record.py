"""What an additive fit knows besides its estimates: how strongly each term was smoothed."""

from msgspec import Struct

from oddsmith.base.arrays import Floats, Integers
from oddsmith.estimators.covariance import Covariance
from oddsmith.matrix.products import square


class SmoothedTerm(Struct, frozen=True):
    """A penalised term. With H the information and S the penalty, F is (H + S)⁻¹H.

    Attributes:
        strengths: what multiplies each of the term's `penalties`.
        edf: its effective degrees of freedom, which is its part of the trace of F.
        is_held: whether it would not be monotone without its constraint.
        design_effect: how many times clusters or sampling weights raise the variance of its score.
    """

    name: str
    columns: slice
    strengths: tuple[float, ...]
    edf: float
    is_held: bool = False
    design_effect: float = 1.0


class Smoothing(Struct, frozen=True):
    """The penalised `terms` of a fit.

    Attributes:
        edf: each parameter's effective degrees of freedom. An unpenalised one has 1.
        hessian: of the negative log-likelihood alone.
        doubt: D, where the covariance is (H + S)⁻¹ + DD', since the strengths are only estimates.
    """

    terms: tuple[SmoothedTerm, ...]
    edf: Floats
    hessian: Floats
    doubt: Floats

    @property
    def total_edf(self) -> float:
        """The effective number of parameters, with the intercepts and the plain terms."""
        return float(self.edf.sum())

    def covariance(self, inverse: Floats, layout: Integers, shift: Floats) -> Covariance:
        """From the `inverse` of H + S, for columns whose centres have moved by `shift`."""
        matrix = square(self.doubt.T)
        matrix += inverse
        if not shift.any():
            return Covariance(matrix)
        matrix = Covariance(matrix).recentred(layout, shift).matrix
        # A model file keeps one triangle, and must give the same bits.
        return Covariance((matrix + matrix.T).copy(order="C") / 2)

"""Which statistics a fit can give, and the one error for asking it for any other."""

from dataclasses import dataclass
from enum import Enum, auto

from oddsmith.base.errors import FitError
from oddsmith.base.words import listed, option

MAXIMUM_LIKELIHOOD = "mle"
FIRTH = "firth"

_CHECK_HELD_OUT = "Check its calibration on held-out rows instead."


class Ability(Enum):
    """A kind of statistic that is valid after some ways of fitting, and not after others."""

    # Wald's standard errors, tests and intervals, and all that is worked out from the covariance.
    STANDARD_ERRORS = auto()
    # Sandwich standard errors, with or without clusters.
    ROBUST_ERRORS = auto()
    # Profile-likelihood intervals.
    PROFILE_INTERVALS = auto()
    # Tests of single coefficients from their profiles. A fit that has them prefers them to Wald's.
    PROFILE_TESTS = auto()
    # Likelihood-ratio tests of each term and of the whole model.
    LIKELIHOOD_RATIO_TESTS = auto()
    # A likelihood-ratio test against another fit.
    COMPARISON = auto()
    # AICc and BIC, which need a count of the free parameters.
    INFORMATION_CRITERIA = auto()
    # Leverages and Cook's distances.
    INFLUENCE = auto()
    # The test of lack of fit, and Hosmer and Lemeshow's.
    GOODNESS_OF_FIT = auto()
    # Score tests of a larger model, such as that of proportional odds.
    SCORE_TESTS = auto()
    # Stepwise selection among the fit's terms.
    STEPWISE = auto()
    # The estimates over a range of the penalty's strengths.
    PENALTY_PATH = auto()


@dataclass(frozen=True)
class Abilities:
    """What a fit can give. It follows from three facts, all of which a model file holds.

    Attributes:
        method: "mle", "firth", "ridge", "lasso" or "elastic-net".
        stepwise: whether the same rows chose the terms.
        shrunk: the factors whose levels were shrunk, as random intercepts are.
    """

    method: str
    stepwise: bool = False
    shrunk: tuple[str, ...] = ()

    @property
    def maximises_likelihood(self) -> bool:
        """Whether the fit's objective is the plain likelihood, without Firth's term or a penalty."""
        return self.method == MAXIMUM_LIKELIHOOD

    @property
    def is_penalised(self) -> bool:
        """Whether the fit is by ridge, the lasso or the elastic net."""
        return self.method not in (MAXIMUM_LIKELIHOOD, FIRTH)

    def has(self, ability: Ability) -> bool:
        """Whether the fit can give this kind of statistic."""
        return self._refusal(ability) is None

    def require(self, ability: Ability, purpose: str, remedy: str = "") -> None:
        """Raise a `FitError` that gives the cause and the next step, unless the fit has the `ability`.

        `purpose` is the subject of the message, such as "A profile interval". A `remedy` is added at its end.
        """
        refusal = self._refusal(ability)
        if refusal is not None:
            raise FitError(f"{purpose} {refusal} {remedy}".rstrip())

    def _refusal(self, ability: Ability) -> str | None:
        """Why the fit lacks the ability, as the rest of a sentence. None if it has it."""
        match ability:
            case Ability.STANDARD_ERRORS | Ability.PROFILE_INTERVALS | Ability.LIKELIHOOD_RATIO_TESTS:
                return self._if_untested()
            case Ability.ROBUST_ERRORS:
                remedy = (
                    "The usual errors already allow for rows that share a level. "
                    "For others, merge the rare levels."
                )
                return self._if_untested() or self._if_firth() or self._if_shrunk(remedy)
            case Ability.PROFILE_TESTS:
                return self._if_untested() or self._unless_firth()
            case Ability.COMPARISON:
                return self._if_incomparable()
            case Ability.INFORMATION_CRITERIA | Ability.INFLUENCE | Ability.SCORE_TESTS:
                return self._if_penalised()
            case Ability.GOODNESS_OF_FIT:
                return self._if_shrunk(_CHECK_HELD_OUT) or self._if_penalised()
            case Ability.STEPWISE:
                return self._if_unselectable()
            case Ability.PENALTY_PATH:
                return self._unless_penalised()

    def _if_untested(self) -> str | None:
        if self.stepwise:
            cause = "its terms were chosen stepwise"
        elif self.is_penalised:
            cause = f"it was fitted by {self.method}"
        else:
            return None
        return (
            f"needs standard errors, and this model has none, because {cause}. "
            "Fit a formula that was settled beforehand, without a penalty."
        )

    def _if_firth(self) -> str | None:
        if self.method != FIRTH:
            return None
        return (
            "is for maximum likelihood. After Firth's method, robust and clustered errors are too small for "
            "the very terms that separate. Merge or remove those terms, and fit again."
        )

    def _unless_firth(self) -> str | None:
        if self.method == FIRTH:
            return None
        return f"is for Firth's method. Fit with {option('penalty', 'firth')}."

    def _if_shrunk(self, remedy: str) -> str | None:
        if not self.shrunk:
            return None
        return (
            f"is for fits without shrinkage, and the levels of {listed(self.shrunk)} were shrunk, "
            f"because many are rare. {remedy}"
        )

    def _if_incomparable(self) -> str | None:
        if self.stepwise:
            return "was chosen stepwise, so its likelihood ratio has no p-value."
        if not self.maximises_likelihood:
            return f"was fitted by {self.method}, so its likelihood ratio has no p-value."
        return None

    def _if_penalised(self) -> str | None:
        if not self.is_penalised:
            return None
        return f"is for fits without a penalty, and this one is by {self.method}. {_CHECK_HELD_OUT}"

    def _if_unselectable(self) -> str | None:
        if not self.is_penalised:
            return None
        return (
            f"compares unpenalised fits, and this model was fitted by {self.method}. "
            f"To choose terms with a penalty, use {option('penalty', 'lasso')}."
        )

    def _unless_penalised(self) -> str | None:
        if self.is_penalised:
            return None
        return (
            f"shows how a penalty shrinks the estimates, and this model was fitted by {self.method}. "
            f"Fit it with {option('penalty', 'lasso')} or {option('penalty', 'ridge')}."
        )

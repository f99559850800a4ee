"""Which statistics a fit can give, and the one error for asking it for any other."""

from collections.abc import Mapping, Sequence
from enum import Enum, auto

from msgspec import Struct

from oddsmith.base.errors import FitError
from oddsmith.base.records import replace
from oddsmith.base.words import listed, option
from oddsmith.formula.encoding import Encoding
from oddsmith.sampling.design import StudyDesign

CHECK_HELD_OUT = "Check its calibration on held-out rows instead."
ONE_TABLE_AT_A_TIME = "Fit one of the model's completed tables, and use that."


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
    # How much each term's variance is raised by the others.
    VARIANCE_INFLATION = auto()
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
    # Probabilities, and so decisions, measures and exports.
    PROBABILITIES = auto()
    # One curve from the coefficients to a row's probability, as marginal effects and inverse prediction need.
    PROBABILITY_CURVE = auto()


class Abilities(Struct, frozen=True):
    """What a fit can give. Each estimator declares its own, by taking away what it lacks.

    Attributes:
        maximises_likelihood: whether the objective is the plain likelihood, with no penalty of any kind.
        refusals: why the fit lacks each ability that it lacks, as a sentence without its subject.
        is_penalised: whether the fit is by ridge, the lasso or the elastic net.
        shrunk: the factors whose levels were shrunk, as random intercepts are.
        has_design: whether the rows have clusters or sampling weights, so that all tests are Wald's.
        is_pooled: whether the estimates are pooled over imputations. Their tests are Wald's too.
    """

    maximises_likelihood: bool
    refusals: Mapping[Ability, str]
    is_penalised: bool = False
    shrunk: tuple[str, ...] = ()
    has_design: bool = False
    is_pooled: bool = False

    @property
    def has_wald_tests(self) -> bool:
        """Whether no test or interval may come from the likelihood."""
        return self.has_design or self.is_pooled

    def has(self, ability: Ability) -> bool:
        """Whether the fit can give this kind of statistic."""
        return ability not in self.refusals

    def require(self, ability: Ability, purpose: str, remedy: str = "") -> None:
        """Raise a `FitError` that gives the cause and the next step, unless the fit has the `ability`.

        `purpose` is the subject of the message, such as "A profile interval". A `remedy` is added at its end.
        """
        if not self.has(ability):
            raise FitError(f"{purpose} {self.refusals[ability]} {remedy}".rstrip())

    def after_shrinking(self, factors: Sequence[str]) -> "Abilities":
        """What is left once the levels of these factors have been shrunk."""
        if not factors:
            return self
        cause = (
            f"is for fits without shrinkage, and the levels of {listed(factors)} were shrunk, "
            "because many are rare."
        )
        refusals = {
            Ability.ROBUST_ERRORS: f"{cause} The usual errors already allow for rows that share a level. "
            "For others, merge the rare levels.",
            Ability.GOODNESS_OF_FIT: f"{cause} {CHECK_HELD_OUT}",
        }
        return replace(self, refusals={**self.refusals, **refusals}, shrunk=tuple(factors))

    def after_stepwise(self) -> "Abilities":
        """What is left once the rows that were fitted have also chosen the terms."""
        refusals = {
            **refusals_of_tests("its terms were chosen stepwise"),
            Ability.COMPARISON: comparison_refusal("chosen stepwise"),
        }
        return replace(self, refusals={**self.refusals, **refusals})

    def after_binning(self, encoding: Encoding) -> "Abilities":
        """What is left once the fitted rows have chosen the bins, or the fit has been rounded to points."""
        if encoding.points is not None:
            cause = "it was rounded to whole points"
            remedy = "Ask the model from before to_points."
        elif encoding.searched_bins:
            cause = "its bins were chosen to fit these rows"
            remedy = "Give the edges beforehand, as in bins(age, edges=[25, 40])."
        else:
            return self
        uncounted = f"needs a count of the parameters, and this model has none, because {cause}."
        refusals = {
            **refusals_of_tests(cause, remedy),
            Ability.COMPARISON: comparison_refusal(
                "rounded to points" if encoding.points else "binned by a search"
            ),
            Ability.INFORMATION_CRITERIA: f"{uncounted} Compare the models on held-out rows.",
            Ability.GOODNESS_OF_FIT: f"{uncounted} {CHECK_HELD_OUT}",
            Ability.STEPWISE: f"{uncounted} To choose terms, fit with {option('penalty', 'lasso')}.",
        }
        if encoding.points is not None:
            lacking = (Ability.INFLUENCE, Ability.PENALTY_PATH)
            refusals |= dict.fromkeys(lacking, f"is for the fit itself, and {cause}. {remedy}")
        return replace(self, refusals={**self.refusals, **refusals})

    def after_design(self, design: StudyDesign) -> "Abilities":
        """What is left if the rows have clusters or sampling weights: nothing that trusts the likelihood."""
        if design.is_independent:
            return self
        cause = f"assumes independent rows, and these {_dependence(design)}."
        way_out = ""
        if design.cluster_is_default and not design.is_survey:
            way_out = f" If the rows are independent after all, fit with {option('cluster', False)}."
        by_wald = "Use Wald's tests and intervals, which allow for that."
        remedies = {
            Ability.PROFILE_INTERVALS: by_wald,
            Ability.PROFILE_TESTS: by_wald,
            Ability.LIKELIHOOD_RATIO_TESTS: by_wald,
            Ability.INFORMATION_CRITERIA: "Compare the models by Wald's test, or on held-out rows.",
            Ability.GOODNESS_OF_FIT: CHECK_HELD_OUT,
            Ability.SCORE_TESTS: "Fit a multinomial model too, and compare the two on held-out rows.",
            Ability.STEPWISE: f"Choose the terms beforehand, or with {option('penalty', 'lasso')}.",
        }
        refusals = {ability: f"{cause} {remedy}{way_out}" for ability, remedy in remedies.items()}
        if design.is_survey:
            refusals[Ability.ROBUST_ERRORS] = (
                "of another kind would ignore the survey's design, which this model's own errors follow. "
                "Use those. Any clusters belong in the fit."
            )
        return replace(self, refusals={**refusals, **self.refusals}, has_design=True)

    def after_imputation(self) -> "Abilities":
        """What is left once the fits to imputed tables are pooled: nothing that needs one likelihood."""
        cause = "needs one likelihood, and this model pools the fits to several imputed tables."
        by_wald = "Use Wald's tests and intervals, which are pooled."
        remedies = {
            Ability.PROFILE_INTERVALS: by_wald,
            Ability.PROFILE_TESTS: by_wald,
            Ability.LIKELIHOOD_RATIO_TESTS: by_wald,
            Ability.INFORMATION_CRITERIA: "Compare the models by Wald's test, or on held-out rows.",
            Ability.INFLUENCE: ONE_TABLE_AT_A_TIME,
            Ability.GOODNESS_OF_FIT: ONE_TABLE_AT_A_TIME,
            Ability.SCORE_TESTS: ONE_TABLE_AT_A_TIME,
            Ability.STEPWISE: "Choose the terms beforehand, or by their pooled tests.",
        }
        refusals = {ability: f"{cause} {remedy}" for ability, remedy in remedies.items()}
        refusals[Ability.ROBUST_ERRORS] = (
            "of another kind wouldn't agree with the imputations, which follow this model's own errors. "
            "Use those. Any clusters belong in the fit."
        )
        return replace(self, refusals={**refusals, **self.refusals}, is_pooled=True)


def _dependence(design: StudyDesign) -> str:
    if design.is_survey:
        return "have sampling weights"
    return f"are clustered by {design.cluster}" if design.cluster else "are clustered"


def refusals_of_tests(
    cause: str, remedy: str = "Fit a formula that was settled beforehand, without a penalty."
) -> dict[Ability, str]:
    """The refusals of every standard error, interval and test."""
    refusal = f"needs standard errors, and this model has none, because {cause}. {remedy}"
    lacking = (
        Ability.STANDARD_ERRORS,
        Ability.VARIANCE_INFLATION,
        Ability.ROBUST_ERRORS,
        Ability.PROFILE_INTERVALS,
        Ability.PROFILE_TESTS,
        Ability.LIKELIHOOD_RATIO_TESTS,
    )
    return dict.fromkeys(lacking, refusal)


def comparison_refusal(how: str) -> str:
    """The refusal of a likelihood-ratio test against another fit."""
    return f"was {how}, so its likelihood ratio has no p-value."


def path_refusal(method: str) -> str:
    """The refusal of a penalty's path, by a method that has no penalty."""
    return (
        f"shows how a penalty shrinks the estimates, and this model was fitted by {method}. "
        f"Fit it with {option('penalty', 'lasso')} or {option('penalty', 'ridge')}."
    )

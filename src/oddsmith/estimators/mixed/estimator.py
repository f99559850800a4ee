"""The estimator of mixed models: maximum marginal likelihood."""

from dataclasses import dataclass

from oddsmith.base.errors import FitError
from oddsmith.base.words import option
from oddsmith.engine.engine import Engine
from oddsmith.estimators.abilities import CHECK_HELD_OUT, Abilities, Ability
from oddsmith.estimators.fit import Estimator, Fit
from oddsmith.family.family import Family


@dataclass(frozen=True)
class Mixed(Estimator):
    """Maximises the likelihood with the groups' effects integrated out.

    Attributes:
        nodes: of the quadrature. None takes as many as the answer needs, and one is Laplace's method.
    """

    nodes: int | None = None

    @property
    def name(self) -> str:
        """Short for a mixed model's."""
        return "mixed"

    @property
    def title(self) -> str:
        """In full."""
        return "maximum marginal likelihood"

    @property
    def abilities(self) -> Abilities:
        """Wald's errors and likelihood-ratio tests, but nothing that takes the rows to be independent."""
        cause = "is for models without random effects, and this is a mixed model."
        refusals = {
            Ability.ROBUST_ERRORS: f"{cause} Its usual errors already allow for the groups. For clustered "
            f"errors instead, take the random effects out and fit with {option('cluster', 'COLUMN')}.",
            Ability.PROFILE_INTERVALS: f"{cause} Use Wald's intervals, and the terms' likelihood-ratio tests.",
            Ability.PROFILE_TESTS: f"{cause} Use the terms' likelihood-ratio tests.",
            Ability.INFLUENCE: f"{cause} Look at the groups' effects instead.",
            Ability.GOODNESS_OF_FIT: f"{cause} {CHECK_HELD_OUT}",
            Ability.SCORE_TESTS: f"{cause} For a rough check, fit it without them.",
            Ability.STEPWISE: f"{cause} Fit the formulas that you have in mind, and compare them.",
            Ability.PENALTY_PATH: f"{cause} Take them out, and fit with {option('penalty', 'lasso')}.",
        }
        return Abilities(maximises_likelihood=True, refusals=refusals)

    def suits(self, family: Family) -> bool:
        """Whether one effect can move all of the family's equations."""
        return len(family.layout) == 1 or family.shares_slopes

    def estimate(self, engine: Engine, family: Family) -> Fit:
        """Refuse, until the search is in place."""
        raise FitError("Mixed models can't be fitted yet.")

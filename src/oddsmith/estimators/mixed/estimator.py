"""The estimator of mixed models: maximum marginal likelihood."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral

from oddsmith.base.errors import DataError, FitError, LimitError
from oddsmith.base.threads import own_threads
from oddsmith.base.words import option, spelt
from oddsmith.engine.engine import Engine
from oddsmith.estimators.abilities import CHECK_HELD_OUT, Abilities, Ability
from oddsmith.estimators.fit import Estimator, Fit
from oddsmith.family.family import Family
from oddsmith.formula.encoding import RandomTerm
from oddsmith.solve.objective import Objective
from oddsmith.solve.problem import Problem

MOST_NODES = 201
# Each group has a score for every coefficient at every node.
MOST_COEFFICIENTS = 1000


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
            Ability.PROFILE_INTERVALS: f"{cause} Use Wald's intervals, and the terms' tests.",
            Ability.PROFILE_TESTS: f"{cause} Use the terms' likelihood-ratio tests.",
            Ability.INFLUENCE: f"{cause} Look at the groups' effects instead.",
            Ability.GOODNESS_OF_FIT: f"{cause} {CHECK_HELD_OUT}",
            Ability.SCORE_TESTS: f"{cause} For a rough check, fit it without them.",
            Ability.STEPWISE: f"{cause} Fit the formulas that you have in mind, and compare them.",
            Ability.PROBABILITY_CURVE: "needs one curve from the coefficients to a probability, and in a "
            "mixed model each group has its own. Read the coefficients, which are within a group; or, for "
            f"population averages, take the random effects out and give {option('cluster', 'COLUMN')}.",
            Ability.PENALTY_PATH: f"{cause} Take them out, and fit with {option('penalty', 'lasso')}.",
        }
        return Abilities(maximises_likelihood=True, refusals=refusals)

    def suits(self, family: Family) -> bool:
        """Whether one effect can move all of the family's equations."""
        return len(family.layout) == 1 or family.shares_slopes

    def estimate(self, engine: Engine, family: Family) -> Fit:
        """Fit the rows as if they were independent, and search from there."""
        # Every model file names its estimator, and only a fit needs the method.
        from oddsmith.estimators.mixed.estimate import MarginalEstimate
        from oddsmith.estimators.mixed.maximum import find_maximum
        from oddsmith.estimators.mixed.pooled import fit_pooled
        from oddsmith.estimators.mixed.problem import MixedProblem
        from oddsmith.estimators.mixed.rows import MixedRows

        self._check(engine.design.encoding.random_terms, family)
        rows = MixedRows.of(engine)
        pooled = fit_pooled(Problem.of(engine, family))
        problem = MixedProblem.of(pooled.problem, rows, pooled.prior)
        with own_threads():  # With a copy of the rows for each node, even a small table would wake BLAS.
            maximum = find_maximum(problem, problem.start(pooled.parameters), self.nodes)
            estimate = MarginalEstimate(problem, maximum)
        return Fit(
            estimator=self,
            objective=Objective(pooled.problem),
            parameters=estimate.coefficients,
            value=estimate.loss,
            loss=estimate.loss,
            information=estimate.information(),
            mixed=estimate,
        )

    def _check(self, terms: Sequence[RandomTerm], family: Family) -> None:
        names = " + ".join(term.name for term in terms)
        if not self.suits(family):
            raise FitError(
                f"{names} needs a binary or ordinal outcome, and this one has {family.labels} labels in no "
                f"order. Give their order with {spelt('ordered=[...]', '--ordered')}, or take the random "
                f"effects out and give {option('cluster', terms[0].grouping.columns[0])}."
            )
        if family.size > MOST_COEFFICIENTS:
            raise LimitError(
                f"The model has {family.size:,} coefficients, and a mixed model's limit is "
                f"{MOST_COEFFICIENTS:,}. Write a factor of many levels as (1 | factor), or drop columns."
            )
        effects = sum(term.width for term in terms)
        if effects > 1 and self.nodes not in (None, 1):
            raise FitError(
                f"{option('nodes', self.nodes)} needs one random effect for each row, and {names} has "
                f"{effects}. Leave it out, for Laplace's method."
            )


def mixed_estimator(penalty: object, nodes: object) -> Mixed:
    """The estimator for a formula with random effects, given `fit`'s `penalty` and `nodes`."""
    if str(penalty).lower() != "none":
        raise FitError(
            f"The penalty is {penalty!r:.60}, and a mixed model takes none. "
            "Leave out the penalty, or the random effects."
        )
    if nodes is None:
        return Mixed()
    if isinstance(nodes, bool) or not isinstance(nodes, Integral) or not 1 <= int(nodes) <= MOST_NODES:
        raise DataError(
            f"The number of nodes is {nodes!r:.60}. Give a whole number from 1 to {MOST_NODES}, such as "
            f"{option('nodes', 25)}, or leave it out to take as many as the answer needs."
        )
    return Mixed(int(nodes))

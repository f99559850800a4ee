"""`FittedModel`: the model that every layer below the public face works on."""

import math
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path
from typing import Any, Self, Unpack

import polars as pl

from oddsmith.base.arguments import share
from oddsmith.base.errors import DataError, FitError, RuleError
from oddsmith.base.records import cached_property, replace
from oddsmith.columns.convert.pandas_index import index_of
from oddsmith.columns.outcome.labels import Label
from oddsmith.dataset.access import SourceOptions
from oddsmith.decision.recalibration import Recalibration
from oddsmith.decision.rules.choice import Choice
from oddsmith.decision.rules.cost_matrix import CostMatrix, read_cost_matrix
from oddsmith.decision.rules.given import restated
from oddsmith.decision.rules.parse import Fixed, Limit, read_rule
from oddsmith.decision.sample import Budget
from oddsmith.decision.scores import LabelledScores
from oddsmith.estimators.abilities import Abilities, Ability
from oddsmith.estimators.choose import abilities_of
from oddsmith.estimators.conditional.explain import conditional_notes, matched_factor_notes
from oddsmith.estimators.criteria import Move
from oddsmith.estimators.explain import method_notes, rank_notes
from oddsmith.estimators.fit import Fit
from oddsmith.estimators.imputation.notes import ImputedNote
from oddsmith.family.family import Family
from oddsmith.family.link import Link
from oddsmith.inference.additive.precision import with_short_covariance
from oddsmith.inference.design_errors import with_design_errors
from oddsmith.inference.effects.average_row import AverageRow
from oddsmith.inference.equations import Equations
from oddsmith.inference.random_effects import RandomEffects, group_effect_table, variance_table
from oddsmith.inference.screening.leaks import find_leaks
from oddsmith.inference.wald import USUAL_LEVEL
from oddsmith.model.choosing import (
    as_threshold_rule,
    choice_without_rows,
    own_budget,
    split_to_choose_on,
    without_points,
)
from oddsmith.model.deciding import DecisionPolicy, policy_for
from oddsmith.model.fit_intervals import Intervals
from oddsmith.model.lone_levels import redact_lone_levels
from oddsmith.model.new_data import (
    score_labelled,
)
from oddsmith.model.results import SavedResults
from oddsmith.model.scored import Scored, confusion_table, label_code, measures_table
from oddsmith.model.training import OUT_OF_FOLD, Training
from oddsmith.notes.note import Note
from oddsmith.prepare.leak_notes import leak_notes
from oddsmith.prepare.plan import Setup
from oddsmith.prepare.prepared import Prepared
from oddsmith.sampling.splits import PARTS
from oddsmith.solve.penalised.penalties import ElasticNet


@dataclass(frozen=True, eq=False, repr=False)
class FittedModel:
    """A fit, and how it decides. It never changes: `decide` and `recalibrate` give new ones.

    `api.model.Model` documents the arguments of the methods that it passes on.

    Attributes:
        equations: give each row's linear predictors.
        method: the estimator's name, for showing and saving. Ask `abilities` what the fit can give.
        setup: how the table was read.
        notes: what the user must know about the data and the fit.
        penalty: with the strength that was given or chosen.
        results: the rows and the fit or, for a loaded model, the results that its file kept.
        choice: the threshold, if one was chosen.
        recalibration: corrects the probabilities, and changes no decision.
        costs: decide among labels of which none is an event.
        selection: the moves of a stepwise search.
    """

    equations: Equations
    method: str
    setup: Setup
    notes: tuple[Note, ...]
    penalty: ElasticNet | None
    results: Training | SavedResults
    choice: Choice | None = None
    recalibration: Recalibration | None = None
    costs: CostMatrix | None = None
    selection: tuple[Move, ...] = ()

    @classmethod
    def from_fit(cls, rows: Prepared, family: Family, fit: Fit) -> Self:
        """The model of a fit to these rows, with the notes on both."""
        equations, design_notes = with_design_errors(Equations.of(fit, family, rows.labels), fit, rows)
        equations = with_short_covariance(equations)
        return cls(
            equations=equations if rows.encoding.strata else redact_lone_levels(equations, rows.engine),
            method=fit.method,
            setup=rows.setup,
            notes=(*notes_about(fit, rows.labels), *design_notes, *rows.notes),
            penalty=fit.penalty,
            results=Training(rows, fit, equations),
        )

    # What was fitted.

    @property
    def family(self) -> Family:
        """The model of the outcome's labels."""
        return self.equations.family

    @property
    def link(self) -> Link:
        """The curve from the linear predictor to a probability."""
        return self.family.link

    @property
    def labels(self) -> tuple[Label, ...]:
        """The outcome's labels, in order."""
        return self.equations.labels

    @property
    def event(self) -> Label | None:
        """The label that raises an alarm, if the family has one."""
        code = self.family.event
        return None if code is None else self.labels[code]

    @property
    def formula(self) -> str:
        """The formula that was fitted."""
        return self.setup.formula

    @property
    def parts(self) -> tuple[str, ...]:
        """The splits that have rows, training first."""
        return self.results.parts

    @property
    def inputs(self) -> tuple[Path, ...]:
        """The files that it was fitted to or loaded from, which no output may replace."""
        return self.results.paths

    @property
    def is_mixed(self) -> bool:
        """Whether it has random effects, such as `(1 | site)`."""
        return bool(self.equations.encoding.random_terms)

    @property
    def is_conditional(self) -> bool:
        """Whether it compares rows within matched sets, and so has no intercept and no probabilities."""
        return bool(self.equations.encoding.strata)

    @property
    def imputation(self) -> ImputedNote | None:
        """What was imputed, and how. None unless the model pools the fits to several completed tables."""
        return next((note for note in self.notes if isinstance(note, ImputedNote)), None)

    @property
    def nodes(self) -> int | None:
        """The nodes of a mixed model's quadrature, where 1 is Laplace's method."""
        return self.results.nodes

    @cached_property
    def abilities(self) -> Abilities:
        """Which statistics this fit can give."""
        unbounded = self.results.unbounded
        shrunk = () if unbounded is None else unbounded.shrunk
        abilities = abilities_of(self.method, stepwise=bool(self.selection), shrunk=shrunk)
        abilities = abilities.after_binning(self.equations.encoding).after_design(self.setup.design)
        covariance = self.equations.covariance
        return abilities if covariance is None or covariance.between is None else abilities.after_imputation()

    @cached_property
    def policy(self) -> DecisionPolicy:
        """Turns linear predictors into probabilities and decisions."""
        return policy_for(self.equations, self.choice, self.recalibration, self.costs)

    # With and without its rows.

    @property
    def has_rows(self) -> bool:
        """Whether the rows of the fit are at hand. Those of a loaded model are not."""
        return isinstance(self.results, Training)

    def training(self, purpose: str, *, other_rows_serve: bool = True) -> Training:
        """The rows and the fit, or an error that says that `purpose` can't do without them."""
        if isinstance(self.results, Training):
            return self.results
        raise _no_rows(purpose, other_rows_serve=other_rows_serve)

    def average_row(self, purpose: str) -> AverageRow:
        """The training means, or an error that says that `purpose` can't do without them."""
        if (average := self.results.average_row) is None:
            raise DataError(
                f"{purpose} is measured against the average training row, and this model's file was saved "
                "before files kept that. Fit the model again, and save it."
            )
        return average

    def saved_results(self) -> SavedResults:
        """Every result worked out, so that the model can do without its rows."""
        if isinstance(self.results, SavedResults):
            return self.results
        if not self.abilities.has(Ability.PROBABILITIES):
            return self.results.saved(None, pl.DataFrame(), {})
        return self.results.saved(self.policy, self.measures(), self.held_out_intervals)

    def __getstate__(self) -> dict[str, Any]:
        """Streamed rows can't go into a pickle, so the results that a model file keeps go in their place.

        Rows on Dask's workers are left to refuse: Dask pickles under a lock, and a pass would wait for ever.
        """
        results = self.results
        if isinstance(results, Training) and not (results.rows.in_memory or results.rows.on_cluster):
            return vars(self) | {"results": self.saved_results()}
        return vars(self)

    # How well it fits.

    def effects(self) -> pl.DataFrame:
        """A type II test of each term: a likelihood ratio, or Wald's F for clusters and surveys."""
        return self.results.effects.clone()

    def whole_model(self) -> pl.DataFrame:
        """The test against a model with no predictors, and the information criteria."""
        return self.results.whole_model.clone()

    def variances(self, level: float = USUAL_LEVEL) -> pl.DataFrame:
        """The random effects' standard deviations and correlations, with their intervals."""
        self._random_effects("A table of variances")
        if share(level, "level", USUAL_LEVEL) == USUAL_LEVEL:
            return variance_table(self.results.variances)
        mixed = self.training("An interval at another level", other_rows_serve=False).estimate().mixed
        assert mixed is not None
        return variance_table(mixed.variances(level))

    def group_effects(self) -> pl.DataFrame:
        """Each group's likeliest effects given its rows, with their conditional standard deviations."""
        return group_effect_table(self._random_effects("A table of group effects"))

    def _random_effects(self, purpose: str) -> RandomEffects:
        if self.equations.random is None:
            raise FitError(
                f"{purpose} is for a mixed model, and {self.formula:.80} has no random effects. "
                "Add a term such as (1 | site) to the formula."
            )
        return self.equations.random

    def measures(self, data: Any = None, **reading: Unpack[SourceOptions]) -> pl.DataFrame:
        """How well the probabilities fit, in each split or in a labelled table."""
        self.abilities.require(Ability.PROBABILITIES, "A measure of fit")
        if data is not None:
            return measures_table({"data": self.scored(data, **reading)}, self.recalibration)
        return self._own_measures.clone()

    @cached_property
    def _own_measures(self) -> pl.DataFrame:
        return self.results.measures_after(self.recalibration)

    @cached_property
    def held_out_intervals(self) -> dict[str, Intervals]:
        """For each held-out split, the intervals that the summary gives beside its measures."""
        if not self.abilities.has(Ability.PROBABILITIES):
            return {}
        return self.results.intervals_after(self.recalibration)

    def confusion(self, data: Any = None, **reading: Unpack[SourceOptions]) -> pl.DataFrame:
        """Counts of each label and the model's decision, in each split or in a labelled table."""
        self.abilities.require(Ability.PROBABILITIES, "A confusion matrix")
        if data is not None:
            return confusion_table({"data": self.scored(data, **reading)}, self.policy)
        table = self.results.confusion_under(self.policy)
        if table is None:
            raise _no_rows("A confusion matrix for this threshold", other_rows_serve=True)
        return table.clone()

    # Scores of labelled rows.

    def scored(self, data: Any, labels: Any = None, **reading: Unpack[SourceOptions]) -> Scored:
        """A split, "out-of-fold", or a labelled table, with the model's linear predictors."""
        self.abilities.require(Ability.PROBABILITIES, "A score")
        if isinstance(data, Scored):
            return data
        if isinstance(data, str) and (part := data.lower()) in (*PARTS, OUT_OF_FOLD):
            training = self.training(f"Scoring the {part} rows")
            scored = training.scored(part)
            return scored if training.rows.index is None else scored.about(index=training.rows.index)
        scored = score_labelled(self.equations, self.setup, data, labels, reading)
        return scored.about(fitted=self._was_fitted_to(scored), index=index_of(data, labels))

    def _was_fitted_to(self, scored: Scored) -> bool:
        """Whether these are the training rows, alone or with the later splits, or hold many of them."""
        loss = scored.loss()
        if any(math.isclose(known, loss, rel_tol=1e-11) for known in accumulate(self.results.losses)):
            return True
        return self.results.has_training_rows_in(scored)

    def scores(
        self, data: Any = None, labels: Any = None, *, label: Any = None, **reading: Unpack[SourceOptions]
    ) -> LabelledScores:
        """The log-odds of the event, or of `label` against the rest. By default, in the last split."""
        scored = self.scored(self.parts[-1] if data is None else data, labels, **reading)
        code = label_code(self.equations, label)
        scores = scored.scores(code)
        if self.choice is not None and code == self.family.event:
            scores = scores.with_model_choice(self.choice)
        if self.recalibration is None:
            return scores
        if code == self.family.event:
            return scores.recalibrate(self.recalibration)
        return scores.recalibrate(self.recalibration.mirrored())

    # Decisions.

    def decide(
        self,
        rule: Any,
        *,
        confidence: float | None = None,
        among: Any = None,
        prevalence: float | None = None,
        data: Any = None,
        labels: Any = None,
        **reading: Unpack[SourceOptions],
    ) -> Self:
        """The same fit with the threshold that `rule` chooses or, where there is no event, with its costs."""
        self.abilities.require(Ability.PROBABILITIES, "A decision")
        if self.family.event is None:
            costs = read_cost_matrix(rule, self.labels)
            if any(setting is not None for setting in (confidence, among, prevalence, data)):
                raise RuleError(
                    "A cost matrix settles the decisions by itself. Give it without other options."
                )
            return self.with_costs(costs)

        rule = as_threshold_rule(without_points(rule, self.equations.encoding.points), self.labels)
        parsed = read_rule(rule)
        rows = data
        if data is None and not self.has_rows:
            if confidence is not None:
                raise _no_rows("A rule with a confidence", other_rows_serve=True)
            return self.with_choice(choice_without_rows(rule, self.labels, self.recalibration, prevalence))
        if data is None:
            rows = split_to_choose_on(self.parts, isinstance(parsed, Fixed), confidence)
        scores = self.scores(rows, labels, **reading)
        if isinstance(parsed, Limit) and parsed.measure == "alarms":
            scores = replace(scores, budget=self._budget(own_rows=data is None))
        return self.with_choice(
            scores.choose(rule, among=among, confidence=confidence, prevalence=prevalence)
        )

    def _budget(self, *, own_rows: bool) -> Budget:
        """A limit on alarms is about the table that was fitted. Other rows get it as a share."""
        if own_rows:
            rows = self.training("A limit on alarms").unchanged_rows()
            return own_budget(rows, self.equations, self.recalibration)
        assert self.setup.table_rows is not None, "a fit sets it, and so does the migration of old files"
        return Budget(self.setup.table_rows)

    @cached_property
    def validations(self) -> dict[tuple[int, int], pl.DataFrame]:
        """Those by the bootstrap so far, by their resamples and seed, so that a report repeats none."""
        return {}

    def for_new_groups(self) -> Self:
        """The same model with no group known, so that it scores every row by the population's average."""
        random = self.equations.random
        if random is None:
            return self
        return replace(self, equations=replace(self.equations, random=random.without_groups()))

    def without_test_rows(self) -> Self:
        """The same model, none of whose results tell of the test rows. Choosing among such spends none."""
        return replace(self, results=self.training("Covering the test rows").without_test_rows())

    def with_choice(self, choice: Choice) -> Self:
        """The same fit with another threshold."""
        return replace(self, choice=choice, results=self.results.for_new_decisions())

    def with_costs(self, costs: CostMatrix) -> Self:
        """The same fit with another cost matrix."""
        return replace(self, costs=costs, results=self.results.for_new_decisions())

    def recalibrate(self, method: str = "logistic") -> Self:
        """The same decisions with probabilities corrected by a "logistic" or "isotonic" fit, out of fold."""
        self.abilities.require(Ability.PROBABILITIES, "Recalibration")
        if self.family.event is None:
            raise FitError(f"Recalibration needs two labels, and this model has {len(self.labels)}.")
        if self.equations.encoding.points is not None:
            raise FitError(
                "Recalibration would change what the points mean. Recalibrate first, and then call to_points."
            )
        scores = self.training("Recalibration").scored(OUT_OF_FOLD).scores()
        recalibration = scores.recalibrate(method).recalibration
        choice = self.choice and restated(self.choice, self.recalibration, recalibration)
        return replace(self, recalibration=recalibration, choice=choice)


def notes_about(fit: Fit, labels: tuple[Label, ...]) -> list[Note]:
    """The notes on a fit: how it was estimated, any likely leak, and columns that depend on others."""
    if fit.problem.engine.design.encoding.strata:
        return conditional_notes(fit)
    return [
        *matched_factor_notes(fit),
        *method_notes(fit, labels),
        *leak_notes(find_leaks(fit)),
        *rank_notes(fit),
    ]


def _no_rows(purpose: str, *, other_rows_serve: bool) -> DataError:
    if other_rows_serve:
        return DataError(
            f"{purpose} needs the rows, and a model file holds none. Give labelled data, or fit again."
        )
    return DataError(f"{purpose} needs the training rows, and a model file holds none. Fit it again.")

"""The fitted model. It never changes: `decide` and `recalibrate` give new ones."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

import polars as pl

from oddsmith.base.arguments import share
from oddsmith.base.caching import cached_property
from oddsmith.base.errors import DataError, FitError, RuleError
from oddsmith.base.forks import require_polars
from oddsmith.base.keywords import checks_keywords
from oddsmith.base.output import PathLike
from oddsmith.base.words import listed, option, spelt
from oddsmith.columns.convert.pandas_index import index_of
from oddsmith.columns.levels import match_names, value_name
from oddsmith.columns.outcome.labels import Label
from oddsmith.columns.table import Table
from oddsmith.dataset.access import SourceOptions
from oddsmith.decision.recalibration import Recalibration
from oddsmith.decision.rules.choice import Choice
from oddsmith.decision.rules.cost_matrix import CostMatrix, is_cost_matrix, read_cost_matrix
from oddsmith.decision.rules.given import fixed_choice, restated
from oddsmith.decision.rules.parse import Fixed, read_rule
from oddsmith.decision.scores import LabelledScores
from oddsmith.estimators.abilities import Abilities
from oddsmith.estimators.estimate import Fit
from oddsmith.estimators.stepwise import Move, Search
from oddsmith.family.family import Family
from oddsmith.family.link import Link
from oddsmith.inference.equations import Equations
from oddsmith.inference.profile_intervals import USUAL_LEVEL
from oddsmith.model.budgets import with_budget
from oddsmith.model.deciding import Policy
from oddsmith.model.fit_intervals import Intervals
from oddsmith.model.lone_levels import without_lone_rows
from oddsmith.model.new_data import each_table, open_new, read_new_rows, score_labelled
from oddsmith.model.notes import about_estimate
from oddsmith.model.paths import path_to_fit
from oddsmith.model.results import FitResults, SavedResults
from oddsmith.model.scored import Scored, confusion_table, measures_table
from oddsmith.model.statistics import Statistics
from oddsmith.model.training import Training
from oddsmith.notes.note import Note
from oddsmith.prepare.rows import FittedRows, Setup
from oddsmith.sampling.splits import PARTS
from oddsmith.solve.penalised.penalties import ElasticNet

if TYPE_CHECKING:
    from oddsmith.present.charts import ModelCharts


@dataclass(frozen=True, eq=False, repr=False)
class FittedModel(Statistics):
    """What `fit` and `load` return. `source` is the first's rows, or the second's stored tables."""

    equations: Equations
    method: str
    setup: Setup
    notes: tuple[Note, ...]
    penalty: ElasticNet | None
    results: FitResults
    choice: Choice | None = None
    recalibration: Recalibration | None = None
    costs: CostMatrix | None = None
    selection: tuple[Move, ...] = ()

    def __repr__(self) -> str:
        return f"<Model: {self.setup.formula[:80]}, {self.kind}, by {self.method}>"

    @classmethod
    def from_fit(cls, rows: FittedRows, family: Family, fit: Fit) -> "FittedModel":
        """The model of a fit to these rows, with the notes on both."""
        equations = Equations.of(fit, family, rows.labels)
        return cls(
            equations=without_lone_rows(equations, rows.engine),
            method=fit.method,
            setup=rows.setup,
            notes=(*about_estimate(fit, rows.labels), *rows.notes),
            penalty=fit.penalty,
            results=Training(rows, fit, equations),
        )

    def __getstate__(self) -> dict[str, Any]:
        """Streamed rows can't go into a pickle, so the tables that a model file keeps go in their place.

        Rows on Dask's workers refuse: Dask pickles under a lock, and would wait for ever on the passes.
        """
        training = self.results.training
        if training is None or training.rows.in_memory or training.rows.on_cluster:
            return vars(self)
        return vars(self) | {"results": self.saved_results()}

    def saved_results(self) -> SavedResults:
        """Every result worked out, so that the model can do without its rows."""
        results = self.results
        return SavedResults(
            parts=results.parts,
            paths=results.paths,
            whole_model=results.whole_model,
            measures=self.measures(),
            losses=results.losses,
            confusion=results.confusion_under(self.policy),
            effects=results.effects,
            trials=results.trials,
            profile=results.profile,
            intervals=self.held_out_intervals,
            footprint=results.footprint,
            disputed=results.disputed,
            unbounded=results.unbounded,
            proportional_odds=results.proportional_odds,
            marginal_effects=results.marginal_effects,
        )

    @property
    def source(self) -> Any:
        return self.results

    @property
    def family(self) -> Family:
        return self.equations.family

    @property
    def link(self) -> Link:
        """The curve from the linear predictor to a probability."""
        return self.family.link

    @property
    def abilities(self) -> Abilities:
        """Which statistics this fit can give."""
        unbounded = self.results.unbounded
        shrunk = () if unbounded is None else unbounded.shrunk
        return Abilities(self.method, stepwise=bool(self.selection), shrunk=shrunk)

    @property
    def has_rows(self) -> bool:
        """Whether the rows of the fit are at hand. Those of a loaded model are not."""
        return self.results.training is not None

    def training(self, purpose: str, *, other_rows_serve: bool = True) -> Training:
        """The rows and the fit, or an error that says that `purpose` can't do without them."""
        if self.results.training is not None:
            return self.results.training
        if other_rows_serve:
            raise DataError(
                f"{purpose} needs the rows, and a model file holds none. Give labelled data, or fit again."
            )
        raise DataError(f"{purpose} needs the training rows, and a model file holds none. Fit it again.")

    def with_choice(self, choice: Choice) -> "FittedModel":
        """The same fit with another threshold."""
        return replace(self, choice=choice, results=self.results.for_new_decisions())

    def with_costs(self, costs: CostMatrix) -> "FittedModel":
        """The same fit with another cost matrix."""
        return replace(self, costs=costs, results=self.results.for_new_decisions())

    @property
    def kind(self) -> str:
        """One of binary, multinomial and ordinal."""
        return self.equations.family.kind

    @property
    def labels(self) -> tuple[Label, ...]:
        """In order. Of two, the second is the event."""
        return self.equations.labels

    @property
    def event(self) -> Label | None:
        return self.labels[1] if self.kind == "binary" else None

    @property
    def formula(self) -> str:
        return self.setup.formula

    @property
    def parts(self) -> tuple[str, ...]:
        """The splits that have rows, training first."""
        return self.results.parts

    @property
    def inputs(self) -> tuple[Path, ...]:
        """The files that it was fitted to or loaded from, which no output may replace."""
        return self.results.paths

    @cached_property
    def policy(self) -> Policy:
        return Policy(self.equations, self.choice, self.recalibration, self.costs)

    @checks_keywords
    def measures(self, data: Any = None, **reading: Unpack[SourceOptions]) -> pl.DataFrame:
        """How well the probabilities fit, in each split or in a labelled table."""
        if data is not None:
            return measures_table({"data": self.scored(data, **reading)}, self.recalibration)
        return self._measures.clone()

    @cached_property
    def _measures(self) -> pl.DataFrame:
        return self.results.measures_after(self.recalibration)

    @cached_property
    def held_out_intervals(self) -> dict[str, Intervals]:
        """For each held-out split, the intervals that the summary gives beside its measures."""
        return self.results.intervals_after(self.recalibration)

    @checks_keywords
    def confusion(self, data: Any = None, **reading: Unpack[SourceOptions]) -> pl.DataFrame:
        """Counts of each label and the model's decision, in each split or in a labelled table."""
        if data is not None:
            scored = {"data": self.scored(data, **reading)}
            return confusion_table(scored, self.policy.decide, self.policy.decisions)
        table = self.results.confusion_under(self.policy)
        if table is None:
            self.training("A confusion matrix for this threshold")
        assert table is not None
        return table.clone()

    def effects(self) -> pl.DataFrame:
        """A type II likelihood-ratio test for each term of the formula."""
        return self.results.effects.clone()

    def whole_model(self) -> pl.DataFrame:
        """The test against a model with no predictors, and the information criteria."""
        return self.results.whole_model.clone()

    def scored(self, data: Any, labels: Any = None, **reading: Unpack[SourceOptions]) -> Scored:
        """A split, "out-of-fold", or a labelled table, with the model's logits."""
        if isinstance(data, Scored):
            return data
        if isinstance(data, str) and (part := data.lower()) in (*PARTS, "out-of-fold"):
            training = self.training(f"Scoring the {part} rows")
            scored, index = training.scored(part), training.rows.index
            return scored if index is None else scored.about(index=index)
        scored = score_labelled(self.equations, self.setup, data, labels, reading)
        return scored.about(fitted=self.results.recognises(scored), index=index_of(data, labels))

    @checks_keywords
    def scores(
        self, data: Any = None, labels: Any = None, *, label: Any = None, **reading: Unpack[SourceOptions]
    ) -> LabelledScores:
        """Scores for "train", "validation", "test", "out-of-fold" or a labelled table.

        By default, the last split. `labels` goes with a matrix. With more than two labels, `label` is the
        one to set against the rest.
        """
        scored = self.scored(self.parts[-1] if data is None else data, labels, **reading)
        place = self._place_of(label)
        scores = scored.scores(place)
        if self.recalibration is None:
            return scores
        return scores.recalibrate(self.recalibration if place else self.recalibration.mirrored())

    def _place_of(self, label: Any) -> int:
        if label is None and self.kind == "binary":
            return 1
        names = [value_name(each) for each in self.labels]
        place = -1 if label is None else match_names([value_name(label)], names)[0]
        if place < 0:
            raise DataError(
                f"Scores set one of {listed(names, most=12)} against the rest. "
                f"Say which: {option(spelt('label', 'event'), names[-1])}"
            )
        return place

    @checks_keywords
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
    ) -> "FittedModel":
        """The same fit with a threshold chosen by `rule`: on `data`, or validation rows, or out of fold.

        With more than two labels the rule is a cost matrix, as `{actual: {decided: cost}}`, a table or
        "cost high->low=10", and each row gets the decision with the least expected cost.
        """
        source = self.results.for_new_decisions()
        if self.kind != "binary":
            costs = read_cost_matrix(rule, self.labels)
            if any(each is not None for each in (confidence, among, prevalence, data)):
                raise RuleError(
                    "A cost matrix settles the decisions by itself. Give it without other options."
                )
            return replace(self, costs=costs, results=source)
        if is_cost_matrix(rule):
            rule = "cost tn={!r} fp={!r} fn={!r} tp={!r}".format(*chain(*read_cost_matrix(rule, self.labels)))
        is_number = isinstance(read_rule(rule), Fixed)
        if data is None and isinstance(self.source, SavedResults) and confidence is None:
            choice = fixed_choice(
                rule, labels=(self.labels[0], self.labels[1]), recalibration=self.recalibration
            )
            if prevalence is not None:
                choice = replace(choice, prevalence=share(prevalence, "prevalence", 0.02))
        else:
            rows = self._rows_to_choose_on(is_number, confidence) if data is None else data
            scores = with_budget(self, self.scores(rows, labels, **reading), rule, own_rows=data is None)
            choice = scores.choose(rule, among=among, confidence=confidence, prevalence=prevalence)
        return replace(self, choice=choice, results=source)

    def _rows_to_choose_on(self, is_number: bool, confidence: float | None) -> str:
        self.training("A rule with a confidence")
        if "validation" in self.parts:
            return "validation"
        if confidence is not None:
            raise RuleError(
                "A confidence needs validation rows that the fit never saw, and this model has none. "
                f"Fit it with {option('split', (60, 20, 20))}."
            )
        return "train" if is_number else "out-of-fold"

    def cost_matrix(self) -> pl.DataFrame | None:
        """The costs that decide among more than two labels, laid out like `confusion`."""
        return self.policy.cost_table()

    def stepwise(
        self, criterion: str = "aicc", *, direction: str = "both", start: str | None = None
    ) -> "FittedModel":
        """The model of the terms that lower "aicc" or "bic", on the same rows. Its `steps` show the way.

        direction: "both", "backward" or "forward". start: for "both", "full" or "empty".
        """
        from oddsmith.model.selection import select

        return select(self, Search(str(criterion).lower(), direction, start))

    def recalibrate(self, method: str = "logistic") -> "FittedModel":
        """The same decisions with probabilities mended by a "logistic" or "isotonic" fit, out of fold."""
        if self.kind != "binary":
            raise FitError(f"Recalibration needs two labels, and this model has {len(self.labels)}.")
        scores = self.training("Recalibration").scored("out-of-fold").scores()
        learnt = scores.recalibrate(method).recalibration
        choice = self.choice and restated(self.choice, self.recalibration, learnt)
        return replace(self, recalibration=learnt, choice=choice)

    @checks_keywords
    def predict(
        self, data: Any, *, interval: bool | float = False, **reading: Unpack[SourceOptions]
    ) -> pl.DataFrame:
        """A probability, a decision and any problem for each row. Columns are matched by name.

        interval: True, or a level such as 0.9, adds each probability's `lower` and `upper` limits.
        """
        source = open_new(self.equations, data, reading, once=True)
        first, *others = each_table(self.predictor(interval), source, self.equations)
        return pl.concat([first, *others]) if others else first

    @checks_keywords
    def predict_to(
        self, path: PathLike, data: Any, *, interval: bool | float = False, **reading: Unpack[SourceOptions]
    ) -> None:
        """Write `predict`'s table to a file, piece by piece if the rows are many.

        It replaces only a file of such predictions.
        """
        from oddsmith.io.writing import PREDICTIONS, check_table_destination, write_tables

        source = open_new(self.equations, data, reading, once=True)
        inputs = (*self.inputs, *source.paths)
        check_table_destination(path, inputs, PREDICTIONS)
        tables = each_table(self.predictor(interval), source, self.equations)
        write_tables(tables, path, inputs, kind=PREDICTIONS)

    def predictor(self, interval: bool | float = False) -> Callable[[Table], pl.DataFrame]:
        """`predict` for one table, with no link to the training rows: it can be sent to a worker."""
        if interval:
            self._require_covariance("An interval for a probability")
        return partial(_predict, self.policy, USUAL_LEVEL if interval is True else interval)

    def path(self, most: int | None = 20) -> pl.DataFrame:
        """A penalised fit's `most` largest slopes, from a strong penalty down to its own."""
        return path_to_fit(self.training("A penalty's path")).table(most)

    def save(self, path: PathLike) -> None:
        """Write the model as JSON, without any of its rows."""
        from oddsmith.storage.file import save

        save(self, path)

    def export(self, to: str, path: PathLike | None = None, **options: Any) -> Any:
        """The scoring formula as "sql", "python" or "javascript" text, or as an "onnx" model."""
        from oddsmith.export.targets import export

        return export(self, to, path, **options)

    def report(
        self, path: PathLike, *, rows: bool = False, data: Any = None, saved_as: PathLike | None = None
    ) -> None:
        """Write one HTML file that opens offline. It holds aggregates only, unless `rows` is set.

        saved_as: the model's file, for the page's `oddsmith decide` command. A loaded model knows its own.
        """
        from oddsmith.present.report import write_report

        write_report(self, path, rows=rows, data=data, saved_as=saved_as)

    @property
    def chart(self) -> "ModelCharts":
        """Altair charts, as in `model.chart.odds_ratios()`."""
        from oddsmith.present.charts import ModelCharts

        require_polars("A chart")
        return ModelCharts(self)

    def summary(self) -> str:
        """The text that `print(model)` shows."""
        return str(self)

    def __str__(self) -> str:
        from oddsmith.present.summary import summary_text

        return summary_text(self)

    def _repr_html_(self) -> str:
        from oddsmith.present.summary import summary_html

        return summary_html(self)


def _predict(policy: Policy, level: float, table: Table) -> pl.DataFrame:
    rows, logits = read_new_rows(policy.equations, table, {})
    found = policy.predictions(logits, rows.problems.series())
    return found.hstack(policy.limits(rows.values, logits, level)) if level else found

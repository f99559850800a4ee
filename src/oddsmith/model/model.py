"""The fitted model. It never changes: `decide` and `recalibrate` give new ones."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate, chain
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

import polars as pl

from oddsmith.base.arguments import share
from oddsmith.base.caching import cached_property
from oddsmith.base.errors import DataError, FitError, LimitError, RuleError
from oddsmith.base.forks import require_polars
from oddsmith.base.keywords import checks_keywords
from oddsmith.base.output import PathLike
from oddsmith.base.words import listed, option, spelt
from oddsmith.columns.frames import index_of
from oddsmith.columns.levels import match_names, value_name
from oddsmith.columns.outcome.labels import Label
from oddsmith.columns.table import Table
from oddsmith.dataset.access import SourceOptions
from oddsmith.decision.recalibration import Recalibration
from oddsmith.decision.rules.choice import Choice, fixed_choice, restated
from oddsmith.decision.rules.cost_matrix import CostMatrix, is_cost_matrix, read_cost_matrix
from oddsmith.decision.rules.parse import Fixed, read_rule
from oddsmith.decision.scores import Scores
from oddsmith.estimators.stepwise import Move, Search
from oddsmith.inference.equations import Equations
from oddsmith.inference.profile_intervals import USUAL_LEVEL
from oddsmith.model.budgets import with_budget
from oddsmith.model.deciding import Policy
from oddsmith.model.fit_intervals import Intervals, fit_intervals
from oddsmith.model.new_data import each_table, open_new, read_new_rows, score_labelled
from oddsmith.model.paths import path_to_fit
from oddsmith.model.record import Record
from oddsmith.model.scored import Scored, confusion_table, measures_table
from oddsmith.model.statistics import Statistics
from oddsmith.model.training import Training
from oddsmith.notes.note import Note
from oddsmith.prepare.rows import Setup
from oddsmith.sampling.splits import PARTS
from oddsmith.solve.penalised.penalties import ElasticNet

if TYPE_CHECKING:
    from oddsmith.present.charts import ModelCharts


@dataclass(frozen=True, eq=False, repr=False)
class Model(Statistics):
    """What `fit` and `load` return. `source` is the first's rows, or the second's stored tables."""

    equations: Equations
    method: str
    setup: Setup
    notes: tuple[Note, ...]
    penalty: ElasticNet | None
    source: Training | Record
    choice: Choice | None = None
    recalibration: Recalibration | None = None
    costs: CostMatrix | None = None
    selection: tuple[Move, ...] = ()

    def __repr__(self) -> str:
        return f"<Model: {self.setup.formula[:80]}, {self.kind}, by {self.method}>"

    def __getstate__(self) -> dict[str, Any]:
        """Streamed rows can't go into a pickle, so the tables that `save` keeps go in their place.

        A cluster's rows refuse: Dask pickles under a lock, and would wait for ever on the passes.
        """
        if isinstance(self.source, Record) or self.source.rows.in_memory or self.source.rows.on_cluster:
            return vars(self)
        from oddsmith.storage.tables import restore_record, summarise

        return vars(self) | {"source": replace(restore_record(summarise(self), Path()), paths=self.inputs)}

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
        return self.source.rows.parts if isinstance(self.source, Training) else self.source.parts

    @property
    def inputs(self) -> tuple[Path, ...]:
        """The files that it was fitted to or loaded from, which no output may replace."""
        return self.source.rows.paths if isinstance(self.source, Training) else self.source.paths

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
        if isinstance(self.source, Record):
            return self.source.measures
        return measures_table({part: self.source.scored(part) for part in self.parts}, self.recalibration)

    @cached_property
    def held_out_intervals(self) -> dict[str, Intervals]:
        """For each held-out split, the intervals that the summary gives beside its measures."""
        if isinstance(self.source, Record):
            return self.source.intervals
        return {part: fit_intervals(self.source.scored(part), self.recalibration) for part in self.parts[1:]}

    @checks_keywords
    def confusion(self, data: Any = None, **reading: Unpack[SourceOptions]) -> pl.DataFrame:
        """Counts of each label and the model's decision, in each split or in a labelled table."""
        if data is None and isinstance(self.source, Record) and self.source.confusion is not None:
            return self.source.confusion.clone()
        if data is None:
            training = self.training("A confusion matrix for this threshold")
            scored = {part: training.scored(part) for part in self.parts}
        else:
            scored = {"data": self.scored(data, **reading)}
        return confusion_table(scored, self.policy.decide, self.policy.decisions)

    def scored(self, data: Any, labels: Any = None, **reading: Unpack[SourceOptions]) -> Scored:
        """A split, "out-of-fold", or a labelled table, with the model's logits."""
        if isinstance(data, Scored):
            return data
        if isinstance(data, str) and (part := data.lower()) in (*PARTS, "out-of-fold"):
            training = self.training(f"Scoring the {part} rows")
            scored, index = training.scored(part), training.rows.index
            return scored if index is None else scored.about(index=index)
        scored = score_labelled(self.equations, self.setup, data, labels, reading)
        return scored.about(fitted=self._was_fitted_to(scored), index=index_of(data, labels))

    def _was_fitted_to(self, scored: Scored) -> bool:
        """Whether these are the training rows or their whole table, by the loss, or many are among them."""
        loss, source = scored.loss(), self.source
        if any(math.isclose(known, loss, rel_tol=1e-11) for known in accumulate(source.losses)):
            return True
        # Pooled rows have no logits of their own, and training rows may have changed since the fit.
        with suppress(LimitError, DataError):
            fitted = source.lone_logits if isinstance(source, Training) else source.footprint
            return fitted is not None and fitted.are_among(scored)
        return False

    @checks_keywords
    def scores(
        self, data: Any = None, labels: Any = None, *, label: Any = None, **reading: Unpack[SourceOptions]
    ) -> Scores:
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
    ) -> "Model":
        """The same fit with a threshold chosen by `rule`: on `data`, or validation rows, or out of fold.

        With more than two labels the rule is a cost matrix, as `{actual: {decided: cost}}`, a table or
        "cost high->low=10", and each row gets the decision with the least expected cost.
        """
        source = replace(self.source, confusion=None) if isinstance(self.source, Record) else self.source
        if self.kind != "binary":
            costs = read_cost_matrix(rule, self.labels)
            if any(each is not None for each in (confidence, among, prevalence, data)):
                raise RuleError(
                    "A cost matrix settles the decisions by itself. Give it without other options."
                )
            return replace(self, costs=costs, source=source)
        if is_cost_matrix(rule):
            rule = "cost tn={!r} fp={!r} fn={!r} tp={!r}".format(*chain(*read_cost_matrix(rule, self.labels)))
        is_number = isinstance(read_rule(rule), Fixed)
        if data is None and isinstance(self.source, Record) and confidence is None:
            choice = fixed_choice(
                rule, labels=(self.labels[0], self.labels[1]), recalibration=self.recalibration
            )
            if prevalence is not None:
                choice = replace(choice, prevalence=share(prevalence, "prevalence", 0.02))
        else:
            rows = self._rows_to_choose_on(is_number, confidence) if data is None else data
            scores = with_budget(self, self.scores(rows, labels, **reading), rule, own_rows=data is None)
            choice = scores.choose(rule, among=among, confidence=confidence, prevalence=prevalence)
        return replace(self, choice=choice, source=source)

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
    ) -> "Model":
        """The model of the terms that lower "aicc" or "bic", on the same rows. Its `steps` show the way.

        direction: "both", "backward" or "forward". start: for "both", "full" or "empty".
        """
        from oddsmith.model.selection import select

        return select(self, Search(str(criterion).lower(), direction, start))

    def recalibrate(self, method: str = "logistic") -> "Model":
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

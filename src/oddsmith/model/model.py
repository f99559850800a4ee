"""The fitted model. It never changes: `decide` and `recalibrate` give new ones."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

import polars as pl

from oddsmith.base.errors import DataError, FitError, RuleError
from oddsmith.base.notes import Note
from oddsmith.base.output import PathLike
from oddsmith.base.words import listed, option
from oddsmith.data.labels import Label
from oddsmith.data.levels import match_names, value_name
from oddsmith.data.options import ReadOptions
from oddsmith.data.splits import PARTS
from oddsmith.decision.choice import Choice, fixed_choice
from oddsmith.decision.recalibration import Recalibration
from oddsmith.decision.rules import Fixed, read_rule
from oddsmith.decision.scores import Scores
from oddsmith.inference.coefficients import coefficient_table
from oddsmith.inference.equations import Equations
from oddsmith.inference.odds import Step, odds_ratio_table
from oddsmith.model.deciding import Policy
from oddsmith.model.new_data import score_labelled, score_table
from oddsmith.model.paths import path_to_fit
from oddsmith.model.record import Record
from oddsmith.model.rows import Setup
from oddsmith.model.scored import Scored, confusion_table, measures_table
from oddsmith.model.training import Training
from oddsmith.solve.penalties import ElasticNet

if TYPE_CHECKING:
    from oddsmith.present.charts import ModelCharts


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """What `fit` and `load` return. `source` is the rows for the first, and the stored tables for the second."""

    equations: Equations
    method: str
    setup: Setup
    notes: tuple[Note, ...]
    penalty: ElasticNet | None
    source: Training | Record
    choice: Choice | None = None
    recalibration: Recalibration | None = None

    def __repr__(self) -> str:
        return f"<Model: {self.setup.formula[:80]}, {self.kind}, by {self.method}>"

    @property
    def kind(self) -> str:
        """One of binary, multinomial and ordinal."""
        return self.equations.likelihood.kind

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
        """The files that it was fitted to, which no output may replace."""
        return self.source.rows.paths if isinstance(self.source, Training) else ()

    @cached_property
    def policy(self) -> Policy:
        return Policy(self.equations, self.choice, self.recalibration)

    def training(self, purpose: str) -> Training:
        """The rows, for something that can't be had without them."""
        if isinstance(self.source, Record):
            raise DataError(
                f"{purpose} needs the rows, and a model file holds none. Give labelled data, or fit again."
            )
        return self.source

    def coefficients(self, interval: str = "wald", *, level: float = 0.95) -> pl.DataFrame:
        """Estimates on the logit scale, with standard errors, tests and intervals."""
        return coefficient_table(self.equations, level)

    def effects(self) -> pl.DataFrame:
        """A type II likelihood-ratio test for each term of the formula."""
        return self.source.effects.clone()

    def whole_model(self) -> pl.DataFrame:
        """The test against a model with no predictors, and the information criteria."""
        return self.source.whole_model.clone()

    def odds_ratios(
        self,
        steps: Mapping[str, Step] | Step | None = None,
        *,
        levels: Mapping[str, Any] | str = "reference",
        at: Mapping[str, Any] | None = None,
        level: float = 0.95,
    ) -> pl.DataFrame:
        """By default, for one unit of each number and for each level against the reference.

        steps: a step, a pair (from, to) or "range", for all numbers or as `{"Income": 100}`.
        levels: "all" for every pair, or two levels to compare, as `{"Home": ("rent", "owner")}`.
        at: where to hold variables that interact; otherwise at each level, or at the mean.
        """
        return odds_ratio_table(self.equations, steps, levels, at, level)

    def measures(self, data: Any = None, **reading: Unpack[ReadOptions]) -> pl.DataFrame:
        """How well the probabilities fit, in each split or in a labelled table."""
        if data is not None:
            return measures_table({"data": self.scored(data, **reading)}, self.recalibration)
        return self._measures.clone()

    @cached_property
    def _measures(self) -> pl.DataFrame:
        if isinstance(self.source, Record):
            return self.source.measures
        return measures_table({part: self.source.scored(part) for part in self.parts}, self.recalibration)

    def confusion(self, data: Any = None, **reading: Unpack[ReadOptions]) -> pl.DataFrame:
        """Counts of each label and decision, at the model's threshold, in each split or in a labelled table."""
        if data is None and isinstance(self.source, Record) and self.source.confusion is not None:
            return self.source.confusion.clone()
        if data is None:
            training = self.training("A confusion matrix for this threshold")
            scored = {part: training.scored(part) for part in self.parts}
        else:
            scored = {"data": self.scored(data, **reading)}
        return confusion_table(scored, self.policy.decide, self.policy.decisions)

    def scored(self, data: Any, labels: Any = None, **reading: Unpack[ReadOptions]) -> Scored:
        """A split, "out-of-fold", or a labelled table, with the model's logits."""
        if isinstance(data, Scored):
            return data
        if isinstance(data, str) and data in (*PARTS, "out-of-fold"):
            return self.training(f"Scoring the {data} rows").scored(data)
        scored = score_labelled(self.equations, self.setup, data, labels, reading)
        return replace(scored, context={**scored.context, "fitted": self._was_fitted_to(scored)})

    def _was_fitted_to(self, scored: Scored) -> bool:
        """Whether these are the training rows, or the whole table that held them: their loss would be the same."""
        loss = scored.loss()
        return any(math.isclose(known, loss, rel_tol=1e-11) for known in accumulate(self.source.losses))

    def scores(
        self, data: Any = None, labels: Any = None, *, label: Any = None, **reading: Unpack[ReadOptions]
    ) -> Scores:
        """Scores for "train", "validation", "test", "out-of-fold" or a labelled table; by default the last split.

        `labels` goes with a matrix. With more than two labels, `label` is the one to set against the rest.
        """
        scored = self.scored(self.parts[-1] if data is None else data, labels, **reading)
        place = self._place_of(label)
        return (
            replace(scored.scores(place), recalibration=self.recalibration)
            if self.recalibration and place
            else scored.scores(place)
        )

    def _place_of(self, label: Any) -> int:
        if label is None and self.kind == "binary":
            return 1
        names = [value_name(each) for each in self.labels]
        place = -1 if label is None else match_names([value_name(label)], names)[0]
        if place < 0:
            raise DataError(
                f"Scores set one of {listed(names, most=12)} against the rest. Say which: {option('label', names[-1])}"
            )
        return place

    def decide(
        self,
        rule: Any,
        *,
        confidence: float | None = None,
        among: Any = None,
        prevalence: float | None = None,
        data: Any = None,
        labels: Any = None,
        **reading: Unpack[ReadOptions],
    ) -> "Model":
        """The same fit with a threshold chosen by `rule`: on `data`, else on validation rows, else out of fold."""
        if self.kind != "binary":
            raise RuleError(f"A threshold needs two labels, and this model has {len(self.labels)}.")
        is_number = isinstance(read_rule(rule), Fixed)
        if data is None and isinstance(self.source, Record) and confidence is None:
            choice = fixed_choice(rule, labels=(self.labels[0], self.labels[1]))
        else:
            rows = self._rows_to_choose_on(is_number, confidence) if data is None else data
            scores = self.scores(rows, labels, **reading)
            choice = scores.choose(rule, among=among, confidence=confidence, prevalence=prevalence)
        source = replace(self.source, confusion=None) if isinstance(self.source, Record) else self.source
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

    def recalibrate(self, method: str = "logistic") -> "Model":
        """The same decisions with probabilities mended by "logistic" or "isotonic" fit to out-of-fold scores."""
        if self.kind != "binary":
            raise FitError(f"Recalibration needs two labels, and this model has {len(self.labels)}.")
        scores = self.training("Recalibration").scored("out-of-fold").scores()
        return replace(self, recalibration=Recalibration.fit(scores, method))

    def predict(self, data: Any, **reading: Unpack[ReadOptions]) -> pl.DataFrame:
        """A probability, a decision and any problem for each row. Columns are matched by name."""
        return self.policy.predictions(*score_table(self.equations, data, reading))

    def path(self, most: int | None = 20) -> pl.DataFrame:
        """A penalised fit's `most` largest slopes, from a strong penalty down to its own."""
        return path_to_fit(self.training("A penalty's path")).table(most)

    def save(self, path: PathLike) -> None:
        """Write the model as JSON, without any of its rows."""
        from oddsmith.model.file import save

        save(self, path)

    def export(self, to: str, path: PathLike | None = None, **options: Any) -> Any:
        """The scoring formula as "sql", "python" or "javascript" text, or as an "onnx" model."""
        from oddsmith.model.exports.targets import export

        return export(self, to, path, **options)

    def report(self, path: PathLike, *, rows: bool = False, data: Any = None) -> None:
        """Write one HTML file that opens offline. It holds aggregates only, unless `rows` is set."""
        from oddsmith.present.report import write_report

        write_report(self, path, rows=rows, data=data)

    @property
    def chart(self) -> "ModelCharts":
        """Altair charts, as in `model.chart.odds_ratios()`."""
        from oddsmith.present.charts import ModelCharts

        return ModelCharts(self)

    def __str__(self) -> str:
        from oddsmith.present.summary import summary_text

        return summary_text(self)

    def _repr_html_(self) -> str:
        from oddsmith.present.summary import summary_html

        return summary_html(self)

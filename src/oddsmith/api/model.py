"""`Model`, the public face of a fitted model, and `load`.

The face documents each call and checks its keywords. The work is done in the layers below, by the
`FittedModel` and by functions of it, none of which know of the face.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Unpack

import polars as pl

from oddsmith.api.scores import Scores
from oddsmith.base.errors import DataError
from oddsmith.base.forks import require_polars
from oddsmith.base.keywords import checks_keywords
from oddsmith.base.output import PathLike
from oddsmith.columns.convert.pandas_index import with_index_of
from oddsmith.columns.outcome.labels import Label
from oddsmith.dataset.access import SourceOptions
from oddsmith.decision.recalibration import Recalibration
from oddsmith.decision.rules.choice import Choice
from oddsmith.estimators.stepwise import Stepwise, steps_table
from oddsmith.inference.effects.steps import Step
from oddsmith.inference.wald import USUAL_LEVEL
from oddsmith.model import predicting, statistics
from oddsmith.model.fitted import FittedModel
from oddsmith.model.paths import path_to_fit
from oddsmith.model.study.options import PaperOptions
from oddsmith.notes.note import Note
from oddsmith.solve.penalised.penalties import ElasticNet

if TYPE_CHECKING:
    import pandas as pd

    from oddsmith.api.monitor import Monitor
    from oddsmith.present.charts.accessors import ModelCharts


def load(path: PathLike) -> "Model":
    """Open a saved model. It predicts the same bits as the one that was saved."""
    from oddsmith.storage.file import load as read_model

    return Model(read_model(path))


def fitted_of(model: "Model") -> FittedModel:
    """The model behind the face, for the commands and the tests."""
    return model._fitted


class Model:
    """A fitted logistic model, as `fit` and `load` give it. `print(model)` shows its summary.

    A model never changes: `decide`, `recalibrate` and `stepwise` give new ones. A loaded model has no rows.
    It predicts, exports and prints, and whatever needs the rows says so.
    """

    __slots__ = ("__weakref__", "_fitted")

    def __init__(self, fitted: FittedModel) -> None:
        self._fitted = fitted

    def __reduce__(self) -> tuple[type["Model"], tuple[FittedModel]]:
        return Model, (self._fitted,)

    # What was fitted.

    @property
    def kind(self) -> str:
        """The kind of model: binary, multinomial or ordinal."""
        return self._fitted.family.kind

    @property
    def link(self) -> str:
        """The name of the link, as `fit` takes it."""
        return self._fitted.link.name

    @property
    def method(self) -> str:
        """One of "mle", "firth", "ridge", "lasso", "elastic-net", "additive", "mixed" and "conditional"."""
        return self._fitted.method

    @property
    def formula(self) -> str:
        """The formula that was fitted."""
        return self._fitted.formula

    @property
    def labels(self) -> tuple[Label, ...]:
        """The outcome's labels, in order. Of two, the second is the event."""
        return self._fitted.labels

    @property
    def event(self) -> Label | None:
        """The label that raises an alarm, or None with more than two labels."""
        return self._fitted.event

    @property
    def parts(self) -> tuple[str, ...]:
        """The splits that have rows, training first."""
        return self._fitted.parts

    @property
    def notes(self) -> tuple[Note, ...]:
        """What you must know about the data and the fit."""
        return self._fitted.notes

    @property
    def penalty(self) -> ElasticNet | None:
        """The penalty, with the strength that was given or chosen."""
        return self._fitted.penalty

    @property
    def choice(self) -> Choice | None:
        """The threshold that `decide` chose."""
        return self._fitted.choice

    @property
    def recalibration(self) -> Recalibration | None:
        """The correction that `recalibrate` fitted."""
        return self._fitted.recalibration

    @property
    def steps(self) -> pl.DataFrame | None:
        """The path that `stepwise` took to this model."""
        moves = self._fitted.selection
        return steps_table(moves) if moves else None

    @property
    def interval(self) -> str:
        """What tables use by default: "profile" for a small fit by Firth's method, and else "wald".

        Otherwise, coefficients that separate still get profile limits and tests, where those are quick.
        """
        return statistics.default_interval(self._fitted)

    # Estimates and tests.

    def coefficients(
        self,
        interval: str | None = None,
        *,
        errors: str | None = None,
        cluster: Any = None,
        level: float = USUAL_LEVEL,
    ) -> pl.DataFrame:
        """Estimates on the scale of the link, with standard errors, tests and intervals.

        interval: "wald" or "profile"; by default `self.interval`. Firth's profile also replaces the tests.
        errors: "HC0" (or "robust"), "HC1" or "HC3", for sandwich standard errors. With clusters the default
            is "CR2", which is bias-reduced and has Satterthwaite's degrees of freedom.
        cluster: a column, or an array with a value for each row, whose equal values mark dependent rows. By
            default it is the fit's own, which False declines.
        """
        return statistics.coefficients(self._fitted, interval, errors=errors, cluster=cluster, level=level)

    def odds_ratios(
        self,
        steps: Mapping[str, Step] | Step | None = None,
        *,
        levels: Mapping[str, Any] | str = "reference",
        at: Mapping[str, Any] | None = None,
        only: str | Sequence[str] | None = None,
        interval: str | None = None,
        errors: str | None = None,
        cluster: Any = None,
        level: float = USUAL_LEVEL,
    ) -> pl.DataFrame:
        """Odds ratios: by default, for one unit of each number and for each level against the reference.

        steps: a step, a pair (from, to) or "range", for all numbers or as `{"Income": 100}`.
        levels: "all" for every pair, or two levels to compare, as `{"Home": ("rent", "owner")}`.
        at: where to hold variables that interact; otherwise at each level, or at the mean.
        only: the variables, or members of a group, to give ratios for.
        interval, errors, cluster: as for `coefficients`.
        """
        return statistics.odds_ratios(
            self._fitted,
            steps,
            levels=levels,
            at=at,
            only=only,
            interval=interval,
            errors=errors,
            cluster=cluster,
            level=level,
        )

    def marginal_effects(
        self, *, errors: str | None = None, cluster: Any = None, level: float = USUAL_LEVEL
    ) -> pl.DataFrame:
        """The average change in probability: per unit of each column, and from each factor's reference.

        A mixed model's are averaged over its population of groups. It must have only random intercepts.
        """
        return statistics.marginal_effects(self._fitted, errors=errors, cluster=cluster, level=level)

    def risks(
        self,
        variable: str,
        values: Any = None,
        *,
        errors: str | None = None,
        cluster: Any = None,
        level: float = USUAL_LEVEL,
    ) -> pl.DataFrame:
        """Adjusted risks: the mean probability if every training row had each value of `variable`.

        Each has its `ratio` to the first and its `difference` from the first, which `p_value` tests.

        values: those to compare, the reference first. By default, all of a factor's, or a number's if few.
        """
        return statistics.risks(self._fitted, variable, values, errors=errors, cluster=cluster, level=level)

    def contrast(
        self,
        a: Mapping[str, Any],
        b: Mapping[str, Any],
        *,
        interval: str | None = None,
        errors: str | None = None,
        cluster: Any = None,
        level: float = USUAL_LEVEL,
    ) -> pl.DataFrame:
        """The odds ratio of the values `a` against the values `b`, which name the same columns.

        Any other column that interacts with them is held at its mean or its commonest level, as `at` shows.
        """
        return statistics.contrast(
            self._fitted, a, b, interval=interval, errors=errors, cluster=cluster, level=level
        )

    def covariance(self, *, errors: str | None = None, cluster: Any = None) -> pl.DataFrame:
        """The covariance matrix of the `coefficients`, after a column of their names."""
        return statistics.covariance(self._fitted, errors=errors, cluster=cluster)

    def effects(self) -> pl.DataFrame:
        """A type II test of each term: a likelihood ratio, or Wald's F under a design or imputation.

        An additive model has Wald's tests, and each term's effective degrees of freedom, `edf`.
        """
        return self._fitted.effects()

    def shapes(self, only: str | Sequence[str] | None = None, *, level: float = USUAL_LEVEL) -> pl.DataFrame:
        """Each term's `effect` on the linear predictor at each `value`, against its training mean.

        `lower` and `upper` are its band. `number` is the value as a number, and `share` is the part of the
        training rows there. A pair has a `second_value` too. Terms in a plain interaction have no shape.

        only: the terms, or the columns, to give shapes for.
        """
        from oddsmith.inference.additive.shapes import shape_table
        from oddsmith.model.additive.shapes import shapes_of

        return shape_table(shapes_of(self._fitted, only, level))

    def whole_model(self) -> pl.DataFrame:
        """The test against a model with no predictors, and the information criteria."""
        return self._fitted.whole_model()

    def completed_tables(self) -> pl.DataFrame:
        """The training rows as each `imputation` completed them, with their `row` in the source."""
        return statistics.completed_tables(self._fitted)

    def variances(self, *, level: float = USUAL_LEVEL) -> pl.DataFrame:
        """A mixed model's random effects: each one's `std_dev` on the scale of the link, with its interval.

        Beside it are its `correlation` with an earlier effect of the same group and, where there are no
        random slopes, the intraclass correlation `icc`. Each has limits too.
        """
        return self._fitted.variances(level)

    def group_effects(self) -> pl.DataFrame:
        """A mixed model's `estimate` of each group's effects, which is their conditional mode.

        `std_error` is their conditional standard deviation, which takes the model's parameters as known.
        """
        return self._fitted.group_effects()

    def inverse_predict(
        self,
        probability: Any = 0.5,
        variable: str | None = None,
        *,
        at: Mapping[str, Any] | None = None,
        errors: str | None = None,
        cluster: Any = None,
        level: float = USUAL_LEVEL,
    ) -> pl.DataFrame:
        """The value of `variable` that gives each probability, with Fieller's interval.

        The other variables are held as `at` says, or else at their mean or their commonest level.
        """
        return statistics.inverse_predict(
            self._fitted, probability, variable, at=at, errors=errors, cluster=cluster, level=level
        )

    def contributions(
        self, row: Any, *, centred: bool = True, **reading: Unpack[SourceOptions]
    ) -> pl.DataFrame:
        """Each term's part of a row's linear predictor, counted from its mean in the training rows.

        row: a dict, a short table, or the number of a row of the table that was fitted.
        centred: False counts from zero instead, so that a part is a coefficient times a value.
        """
        return statistics.contributions(self._fitted, row, centred, **reading)

    # How well it fits.

    @checks_keywords
    def measures(self, data: Any = None, **reading: Unpack[SourceOptions]) -> pl.DataFrame:
        """How well the probabilities fit, in each split or in a labelled table."""
        return self._fitted.measures(data, **reading)

    @checks_keywords
    def confusion(self, data: Any = None, **reading: Unpack[SourceOptions]) -> pl.DataFrame:
        """Counts of each label and the model's decision, in each split or in a labelled table."""
        return self._fitted.confusion(data, **reading)

    def validate(self, resamples: int = 200, *, seed: int = 0) -> pl.DataFrame:
        """The training rows' AUC, Brier score and calibration, `corrected` for optimism by the bootstrap.

        Each resample repeats all that looked at the outcome: selection, tuning, bins and pairs.
        """
        from oddsmith.model.validation.optimism import validate

        return validate(self._fitted, resamples, seed)

    def lack_of_fit(self) -> pl.DataFrame:
        """The test against the saturated model, which gives each distinct row its own probabilities."""
        return statistics.lack_of_fit(self._fitted)

    def hosmer_lemeshow(self, groups: int = 10) -> pl.DataFrame:
        """Observed against expected counts, in groups cut at the quantiles of the fitted probabilities."""
        return statistics.hosmer_lemeshow(self._fitted, groups)

    def proportional_odds(self) -> pl.DataFrame:
        """An ordinal model's score test of whether every cut has the same slopes."""
        return statistics.proportional_odds(self._fitted)

    def residuals(self) -> pl.DataFrame:
        """Each training row's residuals, leverage and Cook's distance, by its row in the source."""
        return statistics.residuals(self._fitted)

    def variance_inflation(self) -> pl.DataFrame:
        """How many times each term's variance is raised by its correlation with the others."""
        return statistics.variance_inflation(self._fitted)

    # A study's tables.

    def characteristics(
        self,
        by: str | None = None,
        *,
        medians: Collection[str] | None = None,
        variable_labels: Mapping[str, str] | None = None,
    ) -> pl.DataFrame:
        """`od.characteristics` of the predictors in the fitted rows, `by` the outcome or by a factor."""
        from oddsmith.model.study.rows import characteristics_of

        return characteristics_of(self._fitted, by, variable_labels).table(medians)

    def crude_and_adjusted(
        self,
        steps: Mapping[str, Step] | Step | None = None,
        *,
        interval: str | None = None,
        level: float = USUAL_LEVEL,
        variable_labels: Mapping[str, str] | None = None,
    ) -> pl.DataFrame:
        """Each variable's counts and its odds ratios, alone and adjusted, with rows for reference levels.

        A crude fit has the model's rows, weights, clusters, offset, random effects and matched sets.
        `steps` and `interval` are as for `odds_ratios`.
        """
        from oddsmith.model.study.crude_and_adjusted import crude_and_adjusted

        return crude_and_adjusted(
            self._fitted, steps, interval=interval, level=level, variable_labels=variable_labels
        )

    def flow(self) -> pl.DataFrame:
        """Each `step` at which rows left between the table and the fit, with their count `n`."""
        from oddsmith.model.study.flow import flow_table

        return flow_table(self._fitted)

    # Choosing terms.

    def stepwise(
        self, criterion: str = "aicc", *, direction: str = "both", start: str | None = None
    ) -> "Model":
        """The model of the terms that lower "aicc" or "bic", on the same rows. Its `steps` show the way.

        direction: "both", "backward" or "forward".
        start: for "both", "full" or "empty".
        """
        from oddsmith.model.selection import select

        return Model(select(self._fitted, Stepwise(str(criterion).lower(), direction, start)))

    def path(self, most: int | None = 20) -> pl.DataFrame:
        """A penalised fit's `most` largest slopes, from a strong penalty down to its own."""
        return path_to_fit(self._fitted.training("A penalty's path")).table(most)

    # Scorecards.

    def to_points(self, base: float = 600, odds: float = 50, double: float = 20) -> "Model":
        """The model that whole points define, for a fit whose terms are `bins()` or factors.

        `base` points mean `odds` non-events to one event, and `double` more points double those odds.
        """
        from oddsmith.model.scorecards.rounding import to_points

        return Model(to_points(self._fitted, base, odds, double))

    def scorecard(self) -> pl.DataFrame:
        """Each bin's training rows, weight of evidence, points, and part of its term's information value."""
        from oddsmith.model.scorecards.table import scorecard

        return scorecard(self._fitted)

    # From probabilities to decisions.

    @checks_keywords
    def scores(
        self, data: Any = None, labels: Any = None, *, label: Any = None, **reading: Unpack[SourceOptions]
    ) -> Scores:
        """Scores for "train", "validation", "test", "out-of-fold" or a labelled table.

        By default, the last split. `labels` goes with a matrix. With more than two labels, `label` is the
        one to set against the rest.
        """
        return Scores(self._fitted.scores(data, labels, label=label, **reading))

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
        decided = self._fitted.decide(
            rule,
            confidence=confidence,
            among=among,
            prevalence=prevalence,
            data=data,
            labels=labels,
            **reading,
        )
        return Model(decided)

    def cost_matrix(self) -> pl.DataFrame | None:
        """The costs that decide among more than two labels, laid out like `confusion`."""
        return self._fitted.policy.cost_table()

    def recalibrate(self, method: str = "logistic") -> "Model":
        """The same decisions with probabilities corrected by a "logistic" or "isotonic" fit, out of fold."""
        return Model(self._fitted.recalibrate(method))

    # New rows.

    @checks_keywords
    def predict(
        self,
        data: Any,
        *,
        interval: bool | float = False,
        reasons: int | None = None,
        top: float | None = None,
        **reading: Unpack[SourceOptions],
    ) -> pl.DataFrame:
        """A probability, a decision and any problem for each row. Columns are matched by name.

        A mixed model scores a known group with its effect, and a new or missing one by the population's mean.
        Its column `new_group` says which.

        interval: True, or a level such as 0.9, adds each probability's `lower` and `upper` limits.
        reasons: adds `reason_1` and so on: the columns that push the row furthest towards the event, against
            the average training row.
        top: a number of rows, or a share such as 0.05. Those with the highest scores get the alarms, in place
            of those above the threshold. Of rows that tie, the earlier win.
        """
        return predicting.predict(self._fitted, data, interval=interval, reasons=reasons, top=top, **reading)

    @checks_keywords
    def predict_to(
        self,
        path: PathLike,
        data: Any,
        *,
        interval: bool | float = False,
        reasons: int | None = None,
        top: float | None = None,
        **reading: Unpack[SourceOptions],
    ) -> None:
        """Write `predict`'s table to a file, without holding it whole if the rows are many.

        It replaces only a file of such predictions.
        """
        predicting.predict_to(
            self._fitted, path, data, interval=interval, reasons=reasons, top=top, **reading
        )

    @checks_keywords
    def predict_pandas(
        self,
        data: Any,
        *,
        interval: bool | float = False,
        reasons: int | None = None,
        top: float | None = None,
        **reading: Unpack[SourceOptions],
    ) -> "pd.DataFrame":
        """`predict`'s table as a pandas frame, with the index of `data`, so that the two can be joined."""
        return with_index_of(self.predict(data, interval=interval, reasons=reasons, top=top, **reading), data)

    @checks_keywords
    def monitor(
        self, data: Any, time: str | None = None, *, labels: Any = None, **reading: Unpack[SourceOptions]
    ) -> "Monitor":
        """Whether new rows are like the training rows and, if any have labels, whether the guarantee holds.

        It takes one pass, and works on a loaded model.

        time: a column of dates or numbers. The results are then by period too.
        labels: a column's name or an array, if they aren't where the fit's were. Some may be missing.
        """
        from oddsmith.api.monitor import Monitor
        from oddsmith.model.monitoring.monitor import monitor

        return Monitor(monitor(self._fitted, data, labels, time, reading))

    # Files and displays. Each imports its layer when it is first used, so that a fit doesn't pay for it.

    def save(self, path: PathLike) -> None:
        """Write the model as JSON, without any of its rows."""
        from oddsmith.storage.file import save

        save(self._fitted, path)

    def export(self, to: str, path: PathLike | None = None, **options: Any) -> Any:
        """The scoring formula as "sql", "python" or "javascript" text, or as an "onnx" model.

        reasons: as for `predict`, in all but ONNX.
        dialect, table, columns: for SQL: its engine, the table to score, and that table's columns to keep.
        """
        from oddsmith.export.targets import export

        return export(self._fitted, to, path, **options)

    @checks_keywords
    def report(
        self,
        path: PathLike,
        *,
        rows: bool = False,
        data: Any = None,
        saved_as: PathLike | None = None,
        per: Any = None,
        **paper: Unpack[PaperOptions],
    ) -> None:
        """Write one HTML file that opens offline. It holds aggregates only, unless `rows` is set.

        A name that ends in .docx or .xlsx gets a paper's methods, tables and figures, for Word or Excel.

        data: a further labelled table to judge the model on.
        saved_as: the model's file, for the page's `oddsmith decide` command. A loaded model knows its own.
        per: a column, whose groups the page compares as `Scores.groups` does.
        paper: `variable_labels`, `by` and `medians` are as for `characteristics`, and `steps` and `interval`
            as for `odds_ratios`. `risks` names columns to give adjusted risks for. `validate` is a number of
            bootstrap resamples, or False; by default 200, if no rows are held out and that is quick.
        """
        from oddsmith.present.paper.request import wants_paper

        if wants_paper(path, rows, paper):
            if per is not None:
                raise DataError("per is for the HTML report. Leave it out, or end the name in .html.")
            from oddsmith.present.paper.write import write_paper

            write_paper(self._fitted, path, data, paper)
        else:
            from oddsmith.present.report.write import ReportRequest, write_report

            request = ReportRequest(per=per)
            write_report(self._fitted, path, rows=rows, data=data, saved_as=saved_as, request=request)

    @property
    def chart(self) -> "ModelCharts":
        """Altair charts, as in `model.chart.odds_ratios()`."""
        from oddsmith.present.charts.accessors import ModelCharts

        require_polars("A chart")
        return ModelCharts(self._fitted)

    def summary(self) -> str:
        """The text that `print(model)` shows."""
        return str(self)

    def __str__(self) -> str:
        from oddsmith.present.summary import model_summary
        from oddsmith.present.terminal import as_text

        return as_text(model_summary(self._fitted))

    def _repr_html_(self) -> str:
        from oddsmith.present.notebook import as_html
        from oddsmith.present.summary import model_summary

        return as_html(model_summary(self._fitted))

    def __repr__(self) -> str:
        return f"<Model: {self.formula[:80]}, {self.kind}, by {self.method}>"

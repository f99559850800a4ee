"""The results of a model that pools several imputations. Whatever isn't pooled here is refused."""

from collections.abc import Iterator, Sequence
from typing import Any, NoReturn

import numpy as np
import polars as pl

from oddsmith.base.arrays import Floats
from oddsmith.base.errors import FitError
from oddsmith.base.progress import announce, unheard
from oddsmith.base.records import cached_property, replace
from oddsmith.columns.frame_table import FrameTable
from oddsmith.decision.recalibration import Recalibration
from oddsmith.engine.engine import Engine
from oddsmith.engine.memory import MemoryEngine
from oddsmith.estimators.abilities import ONE_TABLE_AT_A_TIME
from oddsmith.estimators.covariance import Covariance
from oddsmith.estimators.fit import Estimator, Fit
from oddsmith.estimators.imputation.chains import impute
from oddsmith.estimators.imputation.checks import check_observed
from oddsmith.estimators.imputation.gaps import ObservedRows
from oddsmith.estimators.imputation.notes import ImputedNote
from oddsmith.estimators.imputation.rubin import pool_each
from oddsmith.inference.diagnostics import inflation_table
from oddsmith.inference.effects.average_row import AverageRow, TermMeans
from oddsmith.inference.effects.marginal import average_effects
from oddsmith.inference.equations import Equations
from oddsmith.inference.wald import USUAL_LEVEL
from oddsmith.inference.wald_tests import wald_effect_table, wald_whole_model_table
from oddsmith.model.footprint import UniqueScores
from oddsmith.model.imputed.pooling import CompletedFit, mean_equations, pooled_equations, pooled_unbounded
from oddsmith.model.scored import Scored, measures_table
from oddsmith.model.scoring import score_out_of_fold, score_parts
from oddsmith.model.training import Training
from oddsmith.prepare.gaps import Donors, completed, filled_columns
from oddsmith.prepare.prepared import Prepared
from oddsmith.sampling.splits import Selection

# A fold's scores need only the mean estimates, which settle sooner than their variances do.
_FOLD_IMPUTATIONS = 5


class PooledTraining(Training):
    """The tests of some pooled `fits`. The `first` of them stands for all in what they have in common."""

    def __init__(self, rows: Prepared, first: Fit, fits: Sequence[CompletedFit]) -> None:
        self.equations = pooled_equations(fits)
        super().__init__(rows, first, self.equations)
        self.fits = fits
        self.unbounded = pooled_unbounded(fits)
        self._abilities = self._abilities.after_imputation()

    def estimate(self) -> NoReturn:
        """There is no one fit."""
        raise FitError(f"This needs one fit, and the model pools {len(self.fits)}. {ONE_TABLE_AT_A_TIME}")

    @cached_property
    def effects(self) -> pl.DataFrame:
        """The D1 test of each term."""
        return wald_effect_table(self._estimate, self.equations, self.unbounded)

    @cached_property
    def whole_model(self) -> pl.DataFrame:
        """The D1 test that every slope is zero, with the mean of the log-likelihoods."""
        table = wald_whole_model_table(self._estimate, self.equations, self.unbounded)
        mean = -np.mean([fit.loss for fit in self.fits])
        return table.replace_column(0, pl.Series("log_likelihood", [mean]))

    @cached_property
    def inflation(self) -> pl.DataFrame:
        """Variance inflation by the other terms, and not by the missing values."""
        matrix = np.mean([fit.own_covariance.matrix for fit in self.fits], axis=0)
        return inflation_table(replace(self.equations, covariance=Covariance(matrix)))

    @cached_property
    def profile(self) -> None:
        """There is no one likelihood to profile."""


class ImputedTraining(PooledTraining):
    """The `rows` are as they were observed, and the `donors` of each imputation complete them.

    As anywhere else, a row with a gap has no score. Only the training rows' measures are taken in the
    completed tables, since the complete rows alone may be a biased sample.
    """

    def __init__(
        self,
        rows: Prepared,
        first: Fit,
        fits: Sequence[CompletedFit],
        donors: Sequence[Donors],
        estimator: Estimator,
        record: ImputedNote,
    ) -> None:
        super().__init__(replace(rows, engine=first.problem.engine), first, fits)
        self.donors = donors
        self.estimator = estimator
        self._record = record
        self._loss_is_of_scores = False
        self._scores |= score_parts(self.rows, self.equations, ["train"])
        self._scored_loss = self._scores["train"].loss()

    def _score_and_check(self) -> None:
        self._check_loss(score_parts(self.rows, self.equations, ["train"])["train"].loss(), self._scored_loss)

    @cached_property
    def _unique_scores(self) -> UniqueScores | None:
        scored = self.scored("train")
        return None if scored.is_all_unscored() else UniqueScores.of(scored.rows)

    def candidates(self) -> NoReturn:
        """Each completed table has its own."""
        self.estimate()

    # The completed tables.

    def completed_rows(self) -> Iterator[Prepared]:
        """The training rows as each imputation completes them. Only one table is held at a time."""
        rows = self.unchanged_rows()
        rows = replace(rows, part_sizes={"train": rows.part_sizes["train"]})
        return (completed(rows, donors) for donors in self.donors)

    def completed_tables(self) -> pl.DataFrame:
        """The training rows of every completed table, in the columns that the fit read."""
        rows = self.unchanged_rows()
        table = rows.dataset.head
        assert isinstance(table, FrameTable)
        plan = rows.partitions.plan
        read = table.select({*plan.role_columns, *plan.formula.columns, *self._record.auxiliary})
        numbers = rows.partitions.whole().training.row_numbers(table.height)
        names = [_unused_name(name, read.names) for name in ("imputation", "row")]
        tables = []
        for number, donors in enumerate(self.donors, 1):
            own = read.frame.with_columns(filled_columns(table, donors))[numbers]
            tables.append(pl.DataFrame([np.full(len(numbers), number), numbers], names).hstack(own))
        return pl.concat(tables)

    def _each_for_averaging(self) -> Iterator[tuple[Equations, Prepared]]:
        for fit, rows in zip(self.fits, self.completed_rows(), strict=True):
            yield fit.equations.recentred(rows.engine.design.centres), rows

    # Averages over the rows, which are taken in each table and then pooled.

    def measures_after(self, recalibration: Recalibration | None) -> pl.DataFrame:
        """The pooled model's measures: for the training rows, their means over the completed tables."""
        each = {
            str(number): score_parts(rows, self.equations, ["train"])["train"]
            for number, rows in enumerate(self.completed_rows())
        }
        training = measures_table(each, recalibration)
        counts = training.head(1).select("n", "unscored")
        means = training.select(
            pl.lit("train").alias("split"), *counts, pl.exclude("split", *counts.columns).mean()
        )
        if len(self.parts) == 1:
            return means
        held_out = measures_table({part: self.scored(part) for part in self.parts[1:]}, recalibration)
        return pl.concat([means, held_out], how="vertical_relaxed")

    @cached_property
    def average_row(self) -> AverageRow:
        """The training means, over all the completed tables."""
        each = [AverageRow.of(rows.engine, self.equations) for rows in self.completed_rows()]
        terms = [
            TermMeans(
                tuple(map(_mean, zip(*(own.margins for own in tables), strict=True))),
                _mean([own.products for own in tables]),
            )
            for tables in zip(*(row.terms for row in each), strict=True)
        ]
        return AverageRow(tuple(terms), each[0].offset)

    def marginal_effect_table(self, level: float) -> pl.DataFrame:
        """Each average marginal effect, pooled."""
        each = [average_effects(*pair, self.unbounded) for pair in self._each_for_averaging()]
        estimates, variances, df = pool_each(
            np.array([effects.estimates for effects in each]),
            np.array([effects.errors**2 for effects in each]),
            np.mean([effects.df for effects in each], axis=0),
        )
        return replace(each[0], estimates=estimates, errors=np.sqrt(variances), df=df).table(level)

    @cached_property
    def marginal_effects(self) -> pl.DataFrame | None:
        """The table that a summary shows in place of odds ratios. None if the link has those."""
        return None if self.equations.family.link.is_logit else self.marginal_effect_table(USUAL_LEVEL)

    def risk_table(self, variable: str, values: Any, level: float) -> pl.DataFrame:
        """Adjusted risks, pooled as probabilities. Their ratios and differences follow from those."""
        from oddsmith.inference.effects.risks import Exposure, Linearised, risk_table, standardise

        equations = self.equations
        exposure = Exposure.of(equations, next(self.completed_rows()), variable, values)
        each = [standardise(*pair, exposure, self.unbounded) for pair in self._each_for_averaging()]

        def combined(own: Floats, first: Floats) -> Linearised:
            estimates, variances, df = np.array([one.combined(own, first) for one in each]).swapaxes(0, 1)
            return pool_each(estimates, variances, df.mean(axis=0))

        outcomes = [equations.label_names[label] for label in equations.family.reported_labels]
        return risk_table(exposure, outcomes, np.mean([one.risks for one in each], axis=0), combined, level)

    # Out of fold, and in resamples.

    def imputed_afresh(
        self, selection: Selection, count: int, seed: int | list[int]
    ) -> Iterator[MemoryEngine]:
        """Some of the training rows, completed `count` times from what they alone hold."""
        record = self._record
        observed = ObservedRows.of(self.rows, selection, self.equations.family, record.auxiliary)
        for column in observed.incomplete:
            check_observed(observed, column, self.equations.label_names)
        for donors in impute(observed, count, record.iterations, seed):
            engine = completed(self.rows, donors, selection).engine
            assert isinstance(engine, MemoryEngine)
            yield engine

    @cached_property
    def _out_of_fold(self) -> Scored:
        return score_out_of_fold(self.unchanged_rows(), self._refit_fold)

    def _refit_fold(self, engine: Engine) -> Equations:
        """Impute the fold's rows afresh, since the outcomes that it holds out informed the model's donors."""
        announce("Imputing out of fold")
        family = self.equations.family
        selection = engine.reduce_loaded(lambda loaded: loaded.selection, lambda first, _: first)
        count = min(len(self.donors), _FOLD_IMPUTATIONS)
        each = []
        for table in self.imputed_afresh(selection, count, self.rows.setup.seed):
            with unheard():
                fit = self.estimator.fit(table, family)
            each.append(Equations.of(fit, family, self.equations.labels))
        return mean_equations(each)


def _mean(each: Sequence[tuple[float, ...]]) -> tuple[float, ...]:
    return tuple(np.mean(each, axis=0).tolist())


def _unused_name(name: str, taken: Sequence[str]) -> str:
    while name in taken:
        name += "_"
    return name

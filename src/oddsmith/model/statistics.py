"""A model's tests, intervals and diagnostics. Each method finds what its statistic needs, and hands it on."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import Any, Unpack

import numpy as np
import polars as pl

from oddsmith.base.arguments import flattened, share, whole_number
from oddsmith.base.errors import DataError, FitError
from oddsmith.base.logistic import logit_of
from oddsmith.base.words import listed, option
from oddsmith.columns.frames import check_index
from oddsmith.dataset.access import SourceOptions
from oddsmith.estimators.stepwise import Move, steps_table
from oddsmith.inference import goodness_of_fit
from oddsmith.inference.coefficients import Revise, coefficient_table
from oddsmith.inference.diagnostics import inflation_table, residual_table
from oddsmith.inference.effects.inverse import inverse_table
from oddsmith.inference.effects.marginal import marginal_effect_table
from oddsmith.inference.effects.odds_ratios import Step, odds_ratio_table
from oddsmith.inference.effects.predictions import contribution_table
from oddsmith.inference.equations import Equations
from oddsmith.inference.profile import profile_parameters
from oddsmith.inference.profile_intervals import USUAL_LEVEL, Profiled, with_disputed, without_doubtful
from oddsmith.inference.sandwich import robust_covariance
from oddsmith.inference.unbounded import OneSided
from oddsmith.model.new_data import read_new_rows
from oddsmith.model.record import Record
from oddsmith.model.scored import label_series
from oddsmith.model.training import Training
from oddsmith.notes.note import Note

_CHECK_HELD_OUT = "Check its calibration on held-out rows instead."


class Statistics:
    """The base of `Model`, which gives it these fields."""

    equations: Equations
    method: str
    notes: tuple[Note, ...]
    source: Training | Record
    selection: tuple[Move, ...]

    def training(self, purpose: str) -> Training:
        """The rows, for something that can't be had without them."""
        if isinstance(self.source, Record):
            raise DataError(
                f"{purpose} needs the rows, and a model file holds none. Give labelled data, or fit again."
            )
        return self.source

    def _fit(self, purpose: str) -> Training:
        """The same, where other rows wouldn't do."""
        if isinstance(self.source, Record):
            raise DataError(f"{purpose} needs the training rows, and a model file holds none. Fit it again.")
        return self.source

    def _require_covariance(self, purpose: str) -> None:
        if self.equations.covariance is None:
            cause = "its terms were chosen stepwise" if self.selection else f"it was fitted by {self.method}"
            raise FitError(
                f"{purpose} needs standard errors, and this model has none, because {cause}. "
                "Fit a formula that was settled beforehand, without a penalty."
            )

    def _require_free_levels(self, purpose: str, remedy: str) -> None:
        if shrunk := shrunk_factors(self):
            raise FitError(
                f"{purpose} is for fits without shrinkage, and the levels of {listed(shrunk)} were shrunk, "
                f"because many are rare. {remedy}"
            )

    def _unpenalised(self, purpose: str) -> Training:
        if self.method not in ("mle", "firth"):
            raise FitError(
                f"{purpose} is for fits without a penalty, and this one is by {self.method}. "
                f"{_CHECK_HELD_OUT}"
            )
        return self._fit(purpose)

    @property
    def interval(self) -> str:
        """What tables use by default: "profile" for a small fit by Firth's method, and else "wald".

        Otherwise, coefficients that separate still get profile limits and tests, where those are quick.
        """
        known = self.source.profile if self.method == "firth" else None
        return "wald" if known is None or np.isnan(known[self.equations.kept]).all(1).any() else "profile"

    def _with_errors(self, errors: str | None, cluster: Any) -> Equations:
        if errors is None and cluster is None:
            return self.equations
        self._require_covariance("A robust interval")
        if self.method == "firth":
            raise FitError(
                "Robust and clustered errors are for maximum likelihood. After Firth's method they are too "
                "small for the very terms that separate. Merge or remove those terms, and fit again."
            )
        self._require_free_levels(
            "A robust standard error",
            "The usual errors already allow for rows that share a level. For others, merge the rare levels.",
        )
        source = self._fit("A robust standard error")
        check_index(source.rows.index, "fitted data", cluster, "clusters")
        found = source.estimate()
        rows = source.rows if cluster is None else source.unchanged_rows()
        covariance = robust_covariance(found, rows, errors, cluster)
        centres = found.problem.engine.design.centres
        robust = replace(self.equations, parameters=found.parameters, centres=centres, covariance=covariance)
        return replace(self.equations, covariance=robust.recentred(self.equations.centres).covariance)

    def _inference(
        self, interval: str | None, errors: str | None, cluster: Any, level: float
    ) -> tuple[Equations, Revise | None]:
        if interval not in (None, "wald", "profile"):
            raise DataError(f'interval is {interval!r:.60}. Use "wald" or "profile".')
        if interval == "profile" and (errors is not None or cluster is not None):
            raise DataError(
                "A profile interval trusts the likelihood, and robust errors don't. "
                f"Leave out one of them, or use {option('interval', 'wald')}."
            )
        equations, level = self._with_errors(errors, cluster), share(level, "level", USUAL_LEVEL)
        if (unbounded := self.source.unbounded) is not None:
            untested = OneSided(unbounded, equations, level)
            is_wald = interval == "wald" or errors is not None or cluster is not None
            return equations, untested if is_wald else self._one_sided(untested, interval == "profile")
        if interval == "wald":
            return equations, None
        usual = level == USUAL_LEVEL and (interval is None or self.interval == "profile")
        if usual and (known := self.source.profile) is not None:
            found = self.source.estimate() if isinstance(self.source, Training) else None
            return equations, Profiled(known, found, level, some=self.interval == "wald")
        if (interval or self.interval) == "wald":
            separating = {name for note in self.notes if note.kind == "separation" for name in note.columns}
            return equations, partial(without_doubtful, equations, separating) if separating else None
        self._require_covariance("A profile interval")
        found = self._fit("A profile interval").estimate()
        return equations, Profiled(profile_parameters(found, level), found, level)

    def _one_sided(self, revise: OneSided, asked: bool) -> OneSided:
        """With profiles for the unbounded rows, and for the others too if they were `asked` for."""
        if not asked:
            found = self.source.estimate() if isinstance(self.source, Training) else None
            return replace(
                revise, known=self.source.profile if revise.level == USUAL_LEVEL else None, estimate=found
            )
        found = self._fit("A profile interval").estimate()
        assert found.limit is not None
        unbounded, problem = revise.unbounded, found.problem
        others = unbounded.moving(problem.family.size) | unbounded.shrunk_parameters(self.equations)
        known = profile_parameters(found.limit, revise.level, problem.free & ~others)
        return replace(revise, estimate=found, asked=True, bounded=Profiled(known, found.limit, revise.level))

    def coefficients(
        self,
        interval: str | None = None,
        *,
        errors: str | None = None,
        cluster: Any = None,
        level: float = USUAL_LEVEL,
    ) -> pl.DataFrame:
        """Estimates on the logit scale, with standard errors, tests and intervals.

        interval: "wald" or "profile"; by default `self.interval`. Firth's profile also replaces the tests.
        errors: "HC0" (or "robust"), "HC1" or "HC3", for sandwich standard errors.
        cluster: a column, or an array with a value for each row, whose equal values mark dependent rows.
        """
        equations, revise = self._inference(interval, errors, cluster, level)
        return coefficient_table(equations, level, revise)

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
        """By default, for one unit of each number and for each level against the reference.

        steps: a step, a pair (from, to) or "range", for all numbers or as `{"Income": 100}`.
        levels: "all" for every pair, or two levels to compare, as `{"Home": ("rent", "owner")}`.
        at: where to hold variables that interact; otherwise at each level, or at the mean.
        only: the variables, or members of a group, to give ratios for.
        interval, errors, cluster: as for `coefficients`.
        """
        equations, revise = self._inference(interval, errors, cluster, level)
        wanted = [only] if isinstance(only, str) else only
        return odds_ratio_table(equations, steps, levels, at, level, revise, wanted)

    def effects(self) -> pl.DataFrame:
        """A type II likelihood-ratio test for each term of the formula."""
        return self.source.effects.clone()

    def whole_model(self) -> pl.DataFrame:
        """The test against a model with no predictors, and the information criteria."""
        return self.source.whole_model.clone()

    def marginal_effects(
        self, *, errors: str | None = None, cluster: Any = None, level: float = USUAL_LEVEL
    ) -> pl.DataFrame:
        """The average change in probability: per unit of each column, and from each factor's reference."""
        source = self._fit("A marginal effect")
        centres = source.estimate().problem.engine.design.centres
        equations = self._with_errors(errors, cluster).recentred(centres)
        return marginal_effect_table(equations, source.unchanged_rows(), level, shrunk_factors(self))

    def lack_of_fit(self) -> pl.DataFrame:
        """The test against the saturated model, which gives each distinct row its own probabilities."""
        self._require_free_levels("The test of lack of fit", _CHECK_HELD_OUT)
        source = self._unpenalised("The test of lack of fit")
        found = source.estimate()
        marked = source.fitted_by(goodness_of_fit.fingerprinting(self.equations, found.problem.engine.design))
        return goodness_of_fit.lack_of_fit_table(found, marked.logits[0], marked.labels, marked.weights)

    def hosmer_lemeshow(self, groups: int = 10) -> pl.DataFrame:
        """Observed against expected counts, in groups cut at the quantiles of the fitted probabilities."""
        groups = whole_number(groups, "groups", 3, 10_000)
        self._require_free_levels("The Hosmer-Lemeshow test", _CHECK_HELD_OUT)
        rows = self._unpenalised("The Hosmer-Lemeshow test").scored("train").usable
        return goodness_of_fit.hosmer_lemeshow_table(
            self.equations, rows.logits, rows.labels, rows.weights, groups
        )

    def proportional_odds(self) -> pl.DataFrame:
        """An ordinal model's score test of whether every cut has the same slopes."""
        if (kind := self.equations.family.kind) != "ordinal":
            raise FitError(
                f"Only an ordinal model assumes proportional odds, and this one is {kind}. "
                f"If there are three or more labels in an order, fit with {option('ordered', True)}."
            )
        if (known := self.source.proportional_odds) is not None:
            return known.clone()
        return goodness_of_fit.proportional_odds_table(
            self._unpenalised("The test of proportional odds").estimate()
        )

    def residuals(self) -> pl.DataFrame:
        """Each training row's residuals, leverage and Cook's distance, by its row in the source."""
        source = self._fit("A residual")
        source.rows.check_room("A table of residuals")
        return residual_table(source.estimate(), source.unchanged_rows(), label_series(self.equations.labels))

    def variance_inflation(self) -> pl.DataFrame:
        """How many times each term's variance is raised by its correlation with the others."""
        self._require_covariance("Variance inflation")
        return inflation_table(self.equations)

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
        if getattr(self, "recalibration", None) is not None:
            raise FitError("Inverse prediction follows the fitted curve. Use the model before recalibration.")
        shares = [share(each, "The probability", 0.5) for each in flattened([probability])]
        if not shares:
            raise DataError("No probability was given. Give one or more, such as 0.5.")
        equations = self._with_errors(errors, cluster)
        return inverse_table(equations, shares, logit_of(np.array(shares)), variable, at or {}, level)

    def contributions(self, row: Any, **reading: Unpack[SourceOptions]) -> pl.DataFrame:
        """Each term's part of a row's logit. `row` is a dict, a short table, or a source row's number."""
        first = 0
        if isinstance(row, Integral):
            first, row = int(row), self._fit("A row's number").rows.source_row(int(row))
        elif isinstance(row, Mapping) and all(np.ndim(value) == 0 for value in row.values()):
            row = [dict(row)]
        rows, logits = read_new_rows(self.equations, row, reading)
        if len(logits[0]) == 1 and np.isnan(logits[0, 0]):
            raise DataError(
                f"The row can't be scored: {rows.problems.series()[0]}. Correct it, or choose another."
            )
        return contribution_table(self.equations, rows.values, logits, first + np.arange(len(logits[0])))

    @property
    def steps(self) -> pl.DataFrame | None:
        """The path that `stepwise` took to this model."""
        return steps_table(self.selection) if self.selection else None


def shrunk_factors(model: Statistics) -> tuple[str, ...]:
    """The factors whose levels were fitted as random intercepts."""
    unbounded = model.source.unbounded
    return () if unbounded is None else unbounded.shrunk


def ratios_beside_tests(
    model: Statistics, steps: Mapping[str, Step], only: Sequence[str] | None = None
) -> pl.DataFrame:
    """`odds_ratios` for showing beside the tests of `effects`, which none of its intervals contradicts."""
    equations, revise = model._inference(None, None, None, USUAL_LEVEL)
    if (known := model.source.disputed) is not None:
        revise = partial(with_disputed, known, revise)
    return odds_ratio_table(equations, steps, "reference", None, USUAL_LEVEL, revise, only)

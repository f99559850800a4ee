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
from oddsmith.model.scored import label_series
from oddsmith.model.training import Training
from oddsmith.notes.note import Note

_CHECK_HELD_OUT = "Check its calibration on held-out rows instead."


def _fit(model: Any, purpose: str) -> Training:
    """The same, where other rows wouldn't do."""
    if not isinstance(model.source, Training):
        raise DataError(f"{purpose} needs the training rows, and a model file holds none. Fit it again.")
    return model.source


def require_standard_errors(model: Any, purpose: str) -> None:
    if model.equations.covariance is None:
        cause = "its terms were chosen stepwise" if model.selection else f"it was fitted by {model.method}"
        raise FitError(
            f"{purpose} needs standard errors, and this model has none, because {cause}. "
            "Fit a formula that was settled beforehand, without a penalty."
        )


def _require_free_levels(model: Any, purpose: str, remedy: str) -> None:
    if shrunk := shrunk_factors(model):
        raise FitError(
            f"{purpose} is for fits without shrinkage, and the levels of {listed(shrunk)} were shrunk, "
            f"because many are rare. {remedy}"
        )


def _unpenalised(model: Any, purpose: str) -> Training:
    if model.method not in ("mle", "firth"):
        raise FitError(
            f"{purpose} is for fits without a penalty, and this one is by {model.method}. {_CHECK_HELD_OUT}"
        )
    return _fit(model, purpose)


def default_interval(model: Any) -> str:
    """What tables use by default: "profile" for a small fit by Firth's method, and else "wald".

    Otherwise, coefficients that separate still get profile limits and tests, where those are quick.
    """
    known = model.source.profile if model.method == "firth" else None
    return "wald" if known is None or np.isnan(known[model.equations.kept]).all(1).any() else "profile"


def _with_errors(model: Any, errors: str | None, cluster: Any) -> Equations:
    if errors is None and cluster is None:
        return model.equations
    require_standard_errors(model, "A robust interval")
    if model.method == "firth":
        raise FitError(
            "Robust and clustered errors are for maximum likelihood. After Firth's method they are too "
            "small for the very terms that separate. Merge or remove those terms, and fit again."
        )
    _require_free_levels(
        model,
        "A robust standard error",
        "The usual errors already allow for rows that share a level. For others, merge the rare levels.",
    )
    source = _fit(model, "A robust standard error")
    check_index(source.rows.index, "fitted data", cluster, "clusters")
    found = source.estimate()
    rows = source.rows if cluster is None else source.unchanged_rows()
    covariance = robust_covariance(found, rows, errors, cluster)
    centres = found.problem.engine.design.centres
    robust = replace(model.equations, parameters=found.parameters, centres=centres, covariance=covariance)
    return replace(model.equations, covariance=robust.recentred(model.equations.centres).covariance)


def _inference(
    model: Any, interval: str | None, errors: str | None, cluster: Any, level: float
) -> tuple[Equations, Revise | None]:
    if interval not in (None, "wald", "profile"):
        raise DataError(f'interval is {interval!r:.60}. Use "wald" or "profile".')
    if interval == "profile" and (errors is not None or cluster is not None):
        raise DataError(
            "A profile interval trusts the likelihood, and robust errors don't. "
            f"Leave out one of them, or use {option('interval', 'wald')}."
        )
    equations, level = _with_errors(model, errors, cluster), share(level, "level", USUAL_LEVEL)
    if (unbounded := model.source.unbounded) is not None:
        untested = OneSided(unbounded, equations, level)
        is_wald = interval == "wald" or errors is not None or cluster is not None
        return equations, untested if is_wald else _one_sided(model, untested, interval == "profile")
    if interval == "wald":
        return equations, None
    usual = level == USUAL_LEVEL and (interval is None or default_interval(model) == "profile")
    if usual and (known := model.source.profile) is not None:
        found = model.source.estimate() if isinstance(model.source, Training) else None
        return equations, Profiled(known, found, level, some=default_interval(model) == "wald")
    if (interval or default_interval(model)) == "wald":
        separating = {name for note in model.notes if note.kind == "separation" for name in note.columns}
        return equations, partial(without_doubtful, equations, separating) if separating else None
    require_standard_errors(model, "A profile interval")
    found = _fit(model, "A profile interval").estimate()
    return equations, Profiled(profile_parameters(found, level), found, level)


def _one_sided(model: Any, revise: OneSided, asked: bool) -> OneSided:
    """With profiles for the unbounded rows, and for the others too if they were `asked` for."""
    if not asked:
        found = model.source.estimate() if isinstance(model.source, Training) else None
        return replace(
            revise, known=model.source.profile if revise.level == USUAL_LEVEL else None, estimate=found
        )
    found = _fit(model, "A profile interval").estimate()
    assert found.limit is not None
    unbounded, problem = revise.unbounded, found.problem
    others = unbounded.moving(problem.family.size) | unbounded.shrunk_parameters(model.equations)
    known = profile_parameters(found.limit, revise.level, problem.free & ~others)
    return replace(revise, estimate=found, asked=True, bounded=Profiled(known, found.limit, revise.level))


def coefficients(
    model: Any,
    interval: str | None = None,
    *,
    errors: str | None = None,
    cluster: Any = None,
    level: float = USUAL_LEVEL,
) -> pl.DataFrame:
    """Estimates on the logit scale, with standard errors, tests and intervals.

    interval: "wald" or "profile"; by default `default_interval(model)`. Firth's profile also replaces the tests.
    errors: "HC0" (or "robust"), "HC1" or "HC3", for sandwich standard errors.
    cluster: a column, or an array with a value for each row, whose equal values mark dependent rows.
    """
    equations, revise = _inference(model, interval, errors, cluster, level)
    return coefficient_table(equations, level, revise)


def odds_ratios(
    model: Any,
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
    equations, revise = _inference(model, interval, errors, cluster, level)
    wanted = [only] if isinstance(only, str) else only
    return odds_ratio_table(equations, steps, levels, at, level, revise, wanted)


def effects(model: Any) -> pl.DataFrame:
    """A type II likelihood-ratio test for each term of the formula."""
    return model.source.effects.clone()


def whole_model(model: Any) -> pl.DataFrame:
    """The test against a model with no predictors, and the information criteria."""
    return model.source.whole_model.clone()


def marginal_effects(
    model: Any, *, errors: str | None = None, cluster: Any = None, level: float = USUAL_LEVEL
) -> pl.DataFrame:
    """The average change in probability: per unit of each column, and from each factor's reference."""
    source = _fit(model, "A marginal effect")
    centres = source.estimate().problem.engine.design.centres
    equations = _with_errors(model, errors, cluster).recentred(centres)
    return marginal_effect_table(equations, source.unchanged_rows(), level, shrunk_factors(model))


def lack_of_fit(model: Any) -> pl.DataFrame:
    """The test against the saturated model, which gives each distinct row its own probabilities."""
    _require_free_levels(model, "The test of lack of fit", _CHECK_HELD_OUT)
    source = _unpenalised(model, "The test of lack of fit")
    found = source.estimate()
    marked = source.fitted_by(goodness_of_fit.fingerprinting(model.equations, found.problem.engine.design))
    return goodness_of_fit.lack_of_fit_table(found, marked.logits[0], marked.labels, marked.weights)


def hosmer_lemeshow(model: Any, groups: int = 10) -> pl.DataFrame:
    """Observed against expected counts, in groups cut at the quantiles of the fitted probabilities."""
    groups = whole_number(groups, "groups", 3, 10_000)
    _require_free_levels(model, "The Hosmer-Lemeshow test", _CHECK_HELD_OUT)
    rows = _unpenalised(model, "The Hosmer-Lemeshow test").scored("train").usable
    return goodness_of_fit.hosmer_lemeshow_table(
        model.equations, rows.logits, rows.labels, rows.weights, groups
    )


def proportional_odds(model: Any) -> pl.DataFrame:
    """An ordinal model's score test of whether every cut has the same slopes."""
    if (kind := model.equations.family.kind) != "ordinal":
        raise FitError(
            f"Only an ordinal model assumes proportional odds, and this one is {kind}. "
            f"If there are three or more labels in an order, fit with {option('ordered', True)}."
        )
    if (known := model.source.proportional_odds) is not None:
        return known.clone()
    return goodness_of_fit.proportional_odds_table(
        _unpenalised(model, "The test of proportional odds").estimate()
    )


def residuals(model: Any) -> pl.DataFrame:
    """Each training row's residuals, leverage and Cook's distance, by its row in the source."""
    source = _fit(model, "A residual")
    source.rows.check_room("A table of residuals")
    return residual_table(source.estimate(), source.unchanged_rows(), label_series(model.equations.labels))


def variance_inflation(model: Any) -> pl.DataFrame:
    """How many times each term's variance is raised by its correlation with the others."""
    require_standard_errors(model, "Variance inflation")
    return inflation_table(model.equations)


def inverse_predict(
    model: Any,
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
    if getattr(model, "recalibration", None) is not None:
        raise FitError("Inverse prediction follows the fitted curve. Use the model before recalibration.")
    shares = [share(each, "The probability", 0.5) for each in flattened([probability])]
    if not shares:
        raise DataError("No probability was given. Give one or more, such as 0.5.")
    equations = _with_errors(model, errors, cluster)
    return inverse_table(equations, shares, logit_of(np.array(shares)), variable, at or {}, level)


def contributions(model: Any, row: Any, **reading: Unpack[SourceOptions]) -> pl.DataFrame:
    """Each term's part of a row's logit. `row` is a dict, a short table, or a source row's number."""
    first = 0
    if isinstance(row, Integral):
        first, row = int(row), _fit(model, "A row's number").rows.source_row(int(row))
    elif isinstance(row, Mapping) and all(np.ndim(value) == 0 for value in row.values()):
        row = [dict(row)]
    rows, logits = read_new_rows(model.equations, row, reading)
    if len(logits[0]) == 1 and np.isnan(logits[0, 0]):
        raise DataError(
            f"The row can't be scored: {rows.problems.series()[0]}. Correct it, or choose another."
        )
    return contribution_table(model.equations, rows.values, logits, first + np.arange(len(logits[0])))


def steps(model: Any) -> pl.DataFrame | None:
    """The path that `stepwise` took to this model."""
    return steps_table(model.selection) if model.selection else None


def shrunk_factors(model: Any) -> tuple[str, ...]:
    """The factors whose levels were fitted as random intercepts."""
    unbounded = model.source.unbounded
    return () if unbounded is None else unbounded.shrunk


def ratios_beside_tests(
    model: Any, steps: Mapping[str, Step], only: Sequence[str] | None = None
) -> pl.DataFrame:
    """`odds_ratios` for showing beside the tests of `effects`, which none of its intervals contradicts."""
    equations, revise = _inference(model, None, None, None, USUAL_LEVEL)
    if (known := model.source.disputed) is not None:
        revise = partial(with_disputed, known, revise)
    return odds_ratio_table(equations, steps, "reference", None, USUAL_LEVEL, revise, only)


class Statistics:
    """The base of `Model`, which gives it these fields."""

    equations: Equations
    method: str
    notes: tuple[Note, ...]
    source: Any
    selection: tuple[Move, ...]

    def training(self, purpose: str) -> Training:
        """The rows, for something that can't be had without them."""
        if not isinstance(self.source, Training):
            raise DataError(
                f"{purpose} needs the rows, and a model file holds none. Give labelled data, or fit again."
            )
        return self.source

    interval = property(default_interval)
    steps = property(steps)
    _require_covariance = require_standard_errors
    coefficients = coefficients
    odds_ratios = odds_ratios
    effects = effects
    whole_model = whole_model
    marginal_effects = marginal_effects
    lack_of_fit = lack_of_fit
    hosmer_lemeshow = hosmer_lemeshow
    proportional_odds = proportional_odds
    residuals = residuals
    variance_inflation = variance_inflation
    inverse_predict = inverse_predict
    contributions = contributions

"""Which standard errors and intervals a table gets: the model's own, robust ones, or profiles."""

from typing import Any

import numpy as np

from oddsmith.base.arguments import share
from oddsmith.base.errors import DataError
from oddsmith.base.records import replace
from oddsmith.base.words import option
from oddsmith.columns.convert.pandas_index import check_index
from oddsmith.estimators.abilities import Ability
from oddsmith.estimators.covariance import BIAS_REDUCED
from oddsmith.estimators.fit import Fit
from oddsmith.inference.design_errors import with_covariance
from oddsmith.inference.equations import Equations
from oddsmith.inference.profile import profile_parameters
from oddsmith.inference.profile_intervals import ProfileLimits, WithoutDoubtful
from oddsmith.inference.unbounded import OneSidedLimits, Unbounded
from oddsmith.inference.wald import USUAL_LEVEL, Revision
from oddsmith.model.fitted import FittedModel
from oddsmith.model.training import Training


def default_interval(model: FittedModel) -> str:
    """What tables use by default: "profile" for a small fit by Firth's method, and else "wald".

    Even then, coefficients that separate get profile limits and tests, where those are quick.
    """
    if not model.abilities.has(Ability.PROFILE_TESTS) or model.results.profile is None:
        return "wald"
    is_unprofiled = np.isnan(model.results.profile[model.equations.kept]).all(axis=1)
    return "wald" if is_unprofiled.any() else "profile"


def equations_and_revision(
    model: FittedModel, interval: str | None, errors: str | None, cluster: Any, level: float
) -> tuple[Equations, Revision | None]:
    """The equations with the covariance that was asked for, and what is to replace Wald's figures."""
    is_robust = not is_own_errors(model, errors, cluster)
    if interval not in (None, "wald", "profile"):
        raise DataError(f'interval is {interval!r:.60}. Use "wald" or "profile".')
    if interval == "profile" and is_robust:
        raise DataError(
            "A profile interval trusts the likelihood, and robust errors don't. "
            f"Leave out one of them, or use {option('interval', 'wald')}."
        )
    if interval == "profile" and model.abilities.has_wald_tests:
        model.abilities.require(Ability.PROFILE_INTERVALS, "A profile interval")
    equations = with_errors(model, errors, cluster)
    return equations, revision_for(
        model, "wald" if is_robust else interval, share(level, "level", USUAL_LEVEL)
    )


def with_errors(model: FittedModel, errors: str | None, cluster: Any) -> Equations:
    """The model's equations, with another covariance if `errors` or a `cluster` asks for one."""
    equations = model.equations
    design = model.setup.design
    if is_own_errors(model, errors, cluster):
        return equations
    model.abilities.require(Ability.STANDARD_ERRORS, "A robust interval")
    training = training_for(model, "A robust standard error", Ability.ROBUST_ERRORS)
    fit = training.estimate()
    if cluster is False and errors is None:
        return replace(equations, covariance=fit.covariance(equations.centres))

    is_clustered = design.has_clusters if cluster is None else cluster is not False
    cluster = cluster if is_clustered else None
    check_index(training.rows.index, "fitted data", cluster, "clusters")
    rows = training.unchanged_rows() if is_clustered else training.rows
    from oddsmith.inference.sandwich import robust_covariance  # Late, since few calls need it.

    robust = robust_covariance(fit, rows, errors, cluster, is_clustered=is_clustered)
    return with_covariance(equations, fit, robust)


def is_own_errors(model: FittedModel, errors: str | None, cluster: Any) -> bool:
    """Whether what is asked for is what the model has already, so that a loaded one can give it too."""
    design = model.setup.design
    if cluster is False:
        return errors is None and not design.has_clusters
    if cluster is not None and not (isinstance(cluster, str) and cluster == design.cluster):
        return False
    covariance = model.equations.covariance
    return errors is None or (
        covariance is not None and covariance.kind == str(errors).upper() == BIAS_REDUCED
    )


def revision_for(model: FittedModel, interval: str | None, level: float) -> Revision | None:
    """What is to replace Wald's figures. Profiles at the usual level are kept with the model's results."""
    results = model.results
    if results.unbounded is not None:
        return _one_sided_revision(model, results.unbounded, interval, level)
    if interval == "wald":
        return None

    is_all_profiled = default_interval(model) == "profile"
    if level == USUAL_LEVEL and (interval is None or is_all_profiled) and results.profile is not None:
        return ProfileLimits(results.profile, _fit_if_held(model), level, keeps_wald=not is_all_profiled)
    if interval == "profile" or is_all_profiled:
        fit = training_for(model, "A profile interval", Ability.PROFILE_INTERVALS).estimate()
        return ProfileLimits(profile_parameters(fit, level), fit, level)
    separating = {name for note in model.notes if note.kind == "separation" for name in note.columns}
    return WithoutDoubtful(model.equations, separating) if separating else None


def _one_sided_revision(
    model: FittedModel, unbounded: Unbounded, interval: str | None, level: float
) -> Revision:
    """Under separation: no limits for unbounded rows, quick profiles of them, or profiles of every row."""
    withheld = OneSidedLimits(unbounded, model.equations, level)
    if interval == "wald" or model.abilities.has_wald_tests:
        return withheld
    if interval is None:
        profiles = model.results.profile if level == USUAL_LEVEL else None
        return replace(withheld, profiles=profiles, fit=_fit_if_held(model))

    fit = training_for(model, "A profile interval").estimate()
    assert fit.limit is not None
    is_bounded = ~unbounded.moving(model.family.size) & ~unbounded.shrunk_parameters(model.equations)
    profiles = profile_parameters(fit.limit, level, fit.problem.free & is_bounded)
    return replace(withheld, fit=fit, asked=True, bounded=ProfileLimits(profiles, fit.limit, level))


def training_for(model: FittedModel, purpose: str, ability: Ability | None = None) -> Training:
    """The training rows and the fit, for a `purpose` that may need an `ability` too."""
    if ability is not None:
        model.abilities.require(ability, purpose)
    return model.training(purpose, other_rows_serve=False)


def _fit_if_held(model: FittedModel) -> Fit | None:
    return training_for(model, "A profile interval").estimate() if model.has_rows else None

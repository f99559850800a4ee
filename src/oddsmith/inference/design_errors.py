"""The one switch that gives a model the covariance of its design.

It is thrown when the model is made. Every table and interval then reads `Equations.covariance`, and needs to
know nothing of clusters or surveys.
"""

import math

import numpy as np

from oddsmith.base.progress import announce
from oddsmith.base.records import replace
from oddsmith.base.threads import own_threads
from oddsmith.estimators.abilities import Ability
from oddsmith.estimators.additive.estimator import Additive
from oddsmith.estimators.covariance import PLAIN_CLUSTERED, Covariance
from oddsmith.estimators.fit import Fit
from oddsmith.family.family import Family
from oddsmith.inference.equations import Equations
from oddsmith.inference.notes import OneClusterNote, PlainSandwichNote, RaisedErrorsNote
from oddsmith.notes.note import Note
from oddsmith.prepare.prepared import Prepared


def suited_to_design(estimator: Additive, rows: Prepared, family: Family) -> Additive:
    """The same estimator, told how far clusters or sampling weights lessen what the rows say."""
    if rows.design.is_independent:
        return estimator
    from oddsmith.inference.smoothed_errors import design_effects

    announce("Allowing for the design")
    with own_threads():
        return replace(estimator, design_effects=design_effects(estimator.pilot(rows.engine, family), rows))


def with_design_errors(equations: Equations, fit: Fit, rows: Prepared) -> tuple[Equations, list[Note]]:
    """The equations with a survey's or a clustered covariance, and notes on it. A penalty leaves none."""
    if rows.design.is_independent or equations.covariance is None:
        return equations, []
    announce("Allowing for the design")
    with own_threads():
        return _under_design(equations, fit, rows)


def _under_design(equations: Equations, fit: Fit, rows: Prepared) -> tuple[Equations, list[Note]]:
    # Imported here, so that a fit of independent rows doesn't wait for them.
    from oddsmith.inference.sandwich import OneClusterError, clustered_covariance
    from oddsmith.inference.smoothed_errors import smoothed_covariance
    from oddsmith.inference.survey.covariance import survey_errors

    assert equations.covariance is not None
    design = rows.design
    notes: list[Note] = []
    try:
        if fit.smoothing is not None:
            covariance, survey_notes = smoothed_covariance(fit, rows)
            return with_covariance(equations, fit, covariance), [*survey_notes]
        # A declared survey gets the errors that survey programs give. They are too small for few clusters.
        if design.is_survey and (design.is_declared or not design.has_clusters):
            covariance, survey_notes = survey_errors(fit, rows)
            notes += survey_notes
        else:
            covariance = clustered_covariance(fit, rows, has_frequencies=not design.is_survey)
    except OneClusterError:
        if not design.cluster_is_default:
            raise
        # The estimates and predictions stand, but nothing can be tested.
        untested = replace(equations.covariance, df=math.nan, kind=PLAIN_CLUSTERED)
        terms = tuple(effect.name for effect in equations.encoding.effects)
        return replace(equations, covariance=untested), [OneClusterNote(columns=terms or ("the intercept",))]

    if covariance.kind == PLAIN_CLUSTERED:
        notes.append(PlainSandwichNote(coefficients=fit.problem.free_count))
    elif not fit.abilities.has(Ability.ROBUST_ERRORS):
        covariance = _at_least_the_models(covariance, fit)
        notes.append(RaisedErrorsNote())
    equations = with_covariance(equations, fit, covariance)
    if terms := _terms_on_one_cluster(equations):
        notes.append(OneClusterNote(columns=terms))
    return equations, notes


def with_covariance(equations: Equations, fit: Fit, covariance: Covariance) -> Equations:
    """The equations with another `covariance`, which is given for the fit's own centred columns."""
    shift = equations.centres - fit.problem.engine.design.centres
    covariance = covariance.recentred(equations.family.layout, shift)
    # A model file keeps one triangle, and must give the same bits.
    matrix = np.ascontiguousarray(covariance.matrix + covariance.matrix.T) / 2
    return replace(equations, covariance=replace(covariance, matrix=matrix))


def _at_least_the_models(covariance: Covariance, fit: Fit) -> Covariance:
    """Raised, in every direction in which it is smaller than the inverse of the information, to that.

    Firth's method and shrinkage leave small residuals in the very rows that separate, which a sandwich would
    take for precision.
    """
    assert fit.information is not None
    free = fit.problem.free
    whitener = fit.information.whitener
    # The parameters' own units don't matter once the model's covariance is the identity.
    scales = np.linalg.norm(whitener[:, free], axis=0)
    _, root = np.linalg.qr(whitener[:, free] / scales)
    scaled = covariance.matrix[np.ix_(free, free)] / np.outer(scales, scales)
    variances, axes = np.linalg.eigh(np.linalg.solve(root.T, np.linalg.solve(root.T, scaled).T))
    added = (axes * np.sqrt((1 - variances).clip(min=0))).T @ root * scales
    matrix = covariance.matrix.copy()
    matrix[np.ix_(free, free)] += added.T @ added
    return replace(covariance, matrix=matrix)


def _terms_on_one_cluster(equations: Equations) -> tuple[str, ...]:
    covariance = equations.covariance
    if covariance is None or covariance.satterthwaite is None:
        return ()
    layout = equations.family.layout
    is_alone = covariance.satterthwaite.rests_on_one_cluster(np.eye(equations.family.size))
    effects = equations.encoding.effects
    return tuple(effect.name for effect in effects if is_alone[layout[:, effect.columns]].any())

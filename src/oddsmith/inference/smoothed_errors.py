"""An additive model of rows that have clusters or sampling weights.

The likelihood overstates what such rows say, so REML would follow their noise. A stiff first fit measures by
how much, term by term: that is the design effect. The errors are then a sandwich, whose middle has the
penalty as well as the scores' variance, so that bands still allow for the bias of smoothing.
"""

import numpy as np

from oddsmith.base.arrays import Floats
from oddsmith.estimators.covariance import PLAIN_CLUSTERED, SURVEY, Covariance
from oddsmith.estimators.fit import Fit
from oddsmith.inference.sandwich import OneClusterError, middle_by_clusters
from oddsmith.inference.survey.linearised import linearised_variance
from oddsmith.inference.survey.replicated import replicated_variance
from oddsmith.inference.survey.variance import WhitenedVariance
from oddsmith.notes.note import Note
from oddsmith.prepare.prepared import Prepared


def design_effects(pilot: Fit, rows: Prepared) -> dict[tuple[str, ...], float]:
    """For each term's variables, how many times more noise the design puts in its penalty b'Sb."""
    assert pilot.information is not None
    assert pilot.smoothing is not None
    assert pilot.objective.prior is not None
    try:
        middle = score_variance(pilot, rows).middle
    except OneClusterError:  # The model's errors say what to do about that.
        return {}
    whitener = pilot.information.whitener
    by_design = middle @ whitener
    by_model = whitener @ pilot.smoothing.hessian @ whitener.T @ whitener

    effects = {}
    for term in rows.encoding.terms:
        places = pilot.problem.family.slope_layout[:, term.columns].ravel()
        weighted = whitener[:, places] @ pilot.objective.prior[np.ix_(places, places)]
        noise = np.vdot(weighted, by_design[:, places])
        expected = np.vdot(weighted, by_model[:, places])
        names = tuple(variable.name for variable in term.variables)
        effects[names] = float(noise / expected) if noise > expected > 0 else 1.0
    return effects


def smoothed_covariance(fit: Fit, rows: Prepared) -> tuple[Covariance, tuple[Note, ...]]:
    """V (M + S) V, with M the scores' variance and each term's penalty S times its design effect."""
    assert fit.information is not None
    assert fit.smoothing is not None
    assert fit.objective.prior is not None
    variance = score_variance(fit, rows)
    effects = np.ones(len(fit.problem.kept))
    for term in fit.smoothing.terms:
        effects[term.columns] = term.design_effect
    prior: Floats = fit.objective.prior * fit.problem.per_parameter(effects)
    whitener = fit.information.whitener
    matrix = whitener.T @ (variance.middle + whitener @ prior @ whitener.T) @ whitener
    matrix += fit.smoothing.doubt @ fit.smoothing.doubt.T
    df = max(min(variance.design_df, variance.most_df), 1)
    kind = SURVEY if _is_by_survey(rows) else PLAIN_CLUSTERED
    return Covariance((matrix + matrix.T) / 2, float(df), kind), variance.notes


def _is_by_survey(rows: Prepared) -> bool:
    design = rows.design
    return design.is_survey and (design.is_declared or not design.has_clusters)


def score_variance(fit: Fit, rows: Prepared) -> WhitenedVariance:
    """The variance of the sum of the scores, by the survey's design or by the clusters."""
    if not _is_by_survey(rows):
        middle, count = middle_by_clusters(fit, rows, None)
        return WhitenedVariance(middle, count - 1)
    return (replicated_variance if rows.design.has_replicates else linearised_variance)(fit, rows)

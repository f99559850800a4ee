"""The covariance of a fit that has sampling weights, with the degrees of freedom of its tests.

The estimates solve weighted score equations, so they vary as V times the total of the rows' scores, where V
is the inverse of the information (Binder, 1983). The design gives the variance of that total. With V = W'W,
the methods here find it for W times the scores, which are well scaled.
"""

import numpy as np

from oddsmith.base.records import replace
from oddsmith.base.threads import own_threads
from oddsmith.estimators.covariance import SURVEY, Covariance
from oddsmith.estimators.fit import Fit
from oddsmith.inference.survey.linearised import linearised_variance
from oddsmith.inference.survey.replicated import replicated_variance
from oddsmith.notes.note import Note
from oddsmith.prepare.prepared import Prepared


@own_threads()
def survey_errors(fit: Fit, rows: Prepared) -> tuple[Covariance, tuple[Note, ...]]:
    """The covariance of the fit's own parameters, which are those of centred columns, and notes on it.

    Its degrees of freedom are the design's, less one for each slope of an equation, and at least 1.
    """
    assert fit.information is not None
    # Separated rows have no score in the limit.
    at_limit = replace(fit.limit or fit, information=fit.information)
    method = replicated_variance if rows.design.has_replicates else linearised_variance
    variance = method(at_limit, rows)
    middle = variance.middle
    # What rests on a prior keeps the uncertainty that the prior leaves it.
    if at_limit.objective.pinned is not None:
        middle = middle + np.diag(at_limit.objective.pinned)

    whitener = fit.information.whitener
    matrix = whitener.T @ middle @ whitener
    slopes = int(np.count_nonzero(fit.problem.kept)) - 1
    df = max(min(variance.design_df - slopes, variance.most_df), 1)
    return Covariance((matrix + matrix.T) / 2, float(df), SURVEY), variance.notes

"""Gives scores that a user brings their sampling weights and their design, as a fit would read them."""

from typing import Any

import numpy as np
import polars as pl

from oddsmith.base.arrays import Flags
from oddsmith.base.errors import DataError
from oddsmith.base.records import replace
from oddsmith.columns.convert.frames import load_frame
from oddsmith.columns.frame_table import FrameTable
from oddsmith.decision.scores import LabelledScores
from oddsmith.decision.survey.rows import SurveyRows
from oddsmith.decision.survey.strata import refuse_lonely_strata
from oddsmith.sampling.declarations import Sampling
from oddsmith.sampling.weights import WeightSummary


def with_design(
    scores: LabelledScores,
    sampling: Sampling,
    table: FrameTable | None,
    has_label: Flags,
    weight_scale: float | None,
) -> LabelledScores:
    """The same scores, with their weights as sampling weights, times `weight_scale` or else with mean 1.

    Any subjects are the clusters, unless the design names some. Rows without a label count in its layout.
    """
    # Imported here, so that plain scores don't wait for all that prepares a fit.
    from oddsmith.prepare.weighing import read_sample

    if table is None:
        _refuse_names(sampling)
        table = load_frame(pl.DataFrame({"label": has_label}))
    clusters = scores.subjects if sampling.cluster is None else sampling.cluster
    sample = read_sample(table, replace(sampling, weights=scores.row_weights * has_label, cluster=clusters))
    assert sample.weights is not None
    scale = weight_scale or 1 / WeightSummary.of(sample.weights).mean
    if sample.replicates is not None:
        survey = SurveyRows(sample.design, replicates=sample.replicates * scale)
    else:
        survey = SurveyRows(sample.design, sample.strata, layout=sample.layout)
        if sample.strata is not None:
            present = np.bincount(sample.strata[sample.weights > 0], minlength=sample.layout.stratum_count)
            refuse_lonely_strata(sample.design, sample.layout, present)
    return replace(scores, weights=sample.weights * scale, subjects=sample.clusters, survey=survey)


def design_arguments(sampling: Sampling) -> dict[str, Any]:
    """The names and arrays that give each row its place in the design, by their keywords."""
    roles = {role: getattr(sampling, role) for role in ("strata", "cluster", "population", "domain")}
    return {role: given for role, given in roles.items() if hasattr(given, "__len__")}


def _refuse_names(sampling: Sampling) -> None:
    for role, given in (design_arguments(sampling) | {"replicates": sampling.replicates}).items():
        if isinstance(given, str) or (role == "replicates" and isinstance(given, tuple)):
            raise DataError(f"{role} is {given!r:.60}, but there is no table. Give the values, or table=.")

"""Carries a fit's survey design over to a labelled table, as far as that table has the design's columns."""

import numpy as np

from oddsmith.base.arrays import Floats, are_whole
from oddsmith.base.errors import DataError
from oddsmith.base.records import replace
from oddsmith.columns.levels import to_levels
from oddsmith.columns.table import Table
from oddsmith.model.passes import ScoredPartition
from oddsmith.prepare.cases import read_domain, read_replicates, read_weights
from oddsmith.prepare.plan import Setup
from oddsmith.sampling.design import StudyDesign
from oddsmith.sampling.domain import domain_conditions
from oddsmith.sampling.sampling import nested_subjects
from oddsmith.sampling.splits import Selection


def survey_of(setup: Setup, head: Table, weights: str | None) -> StudyDesign | None:
    """The design of a table that starts with `head` and has this column of weights. None if it is no survey.

    The finite correction is left out, since it was about the sample that was fitted.
    """
    design = setup.design
    has_own_weights = setup.weights is not None and head.match(setup.weights) is not None
    if weights is not None and not has_own_weights:
        # The file names its own weight, which is read as `fit` would read it.
        given = read_weights(head, weights)
        assert given is not None
        present = given[given > 0]
        if design.is_survey or not are_whole(present):
            scale = 1 / present.mean() if len(present) else 1.0
            return replace(_as_far_as(design, head), is_survey=True, weight_scale=float(scale))
    if not design.is_survey:
        return None
    found = _as_far_as(design, head)
    if has_own_weights:
        return found
    if found.has_strata or found.has_clusters or found.has_domain:
        return replace(found, weight_scale=1.0, replicates=(), replicate_count=0)
    return None


def _as_far_as(design: StudyDesign, head: Table) -> StudyDesign:
    """The design without the parts that the table has no columns for.

    It keeps its count of replicates, so that rows without theirs get no intervals rather than wrong ones.
    """

    def if_present(name: str | None) -> str | None:
        return name if name is not None and head.match(name) else None

    replicates = design.replicates if all(map(head.match, design.replicates)) else ()
    return replace(
        design,
        cluster=if_present(design.cluster),
        strata=if_present(design.strata),
        population=None,
        population_size=None,
        domain=None if read_domain(head, design) is None else design.domain,
        replicates=replicates,
        arrays=(),
    )


def survey_columns(design: StudyDesign | None, head: Table) -> list[str | None]:
    """The columns that the design reads, beside that of the weights."""
    if design is None:
        return []
    columns = [design.strata, design.cluster, *design.replicates]
    if design.domain is None or head.match(design.domain):
        return [*columns, design.domain]
    return [*columns, *(condition.column for condition in domain_conditions(design.domain))]


def survey_weights(design: StudyDesign, table: Table, weights: Floats | None) -> Floats | None:
    """The weights on the fit's scale, and zero outside its domain."""
    if weights is not None:
        weights = weights * design.weight_scale
    is_inside = read_domain(table, design)
    if is_inside is None:
        return weights
    return np.where(is_inside, 1.0 if weights is None else weights, 0.0)


def with_survey(scored: ScoredPartition, design: StudyDesign, table: Table) -> ScoredPartition:
    """The scored rows of one partition, with their strata, clusters and replicate weights."""
    in_source = Selection(scored.source_rows, None)
    strata = None
    if design.strata is not None:
        strata = in_source.pick(table.series(table.find(design.strata, "the strata")))
        if (to_levels(strata).codes < 0).any():
            raise DataError(f"{design.strata} is missing in some rows, and each needs a stratum. Fill it in.")
    clusters = None
    if design.cluster is not None:
        names = [table.find(name, "the design") for name in (design.strata, design.cluster) if name]
        clusters = in_source.pick(nested_subjects(list(map(table.series, names))))
    replicates = None
    if design.replicates:
        replicates = in_source.pick(read_replicates(table, design.replicates)) * design.weight_scale
        if np.isnan(replicates).any():
            name = design.replicates[np.isnan(replicates).any(axis=0).argmax()]
            raise DataError(f"{name} is missing in some rows. Fill it in: a row that it leaves out has 0.")
    return replace(scored, design=design, strata=strata, clusters=clusters, replicates=replicates)

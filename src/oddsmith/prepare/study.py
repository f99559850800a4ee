"""Settles a fit's `StudyDesign` and its subjects, from what was declared and what the table holds."""

import re
from collections.abc import Mapping, Sequence
from numbers import Real

from msgspec import Struct

from oddsmith.base.errors import DataError, FormulaError
from oddsmith.base.records import replace
from oddsmith.base.words import counted, option
from oddsmith.columns.table import Table
from oddsmith.formula.expand import Formula
from oddsmith.notes.note import Note
from oddsmith.prepare.spec import FitSpec
from oddsmith.sampling.design import INDEPENDENT, StudyDesign
from oddsmith.sampling.domain import domain_conditions
from oddsmith.sampling.notes import DefaultClusterNote, SubjectNote, UnmodelledIdentifierNote
from oddsmith.sampling.sampling import RowRoles

_DESIGN_ARRAYS = ("cluster", "strata", "population", "domain", "replicates")


class SettledRoles(Struct, frozen=True):
    """The rows' `roles`, and `notes` on those that the user didn't name."""

    roles: RowRoles
    notes: tuple[Note, ...] = ()


def declared_design(table: Table, spec: FitSpec, columns: Mapping[str, str]) -> StudyDesign:
    """The design as the user wrote it. `columns` has, by role, the table's own spelling of each name."""
    arrays = tuple(role for role in _DESIGN_ARRAYS if role in spec.arrays)
    survey = spec.survey
    if survey is None:
        if not arrays and "cluster" not in columns:
            return INDEPENDENT
        return StudyDesign(cluster=columns.get("cluster"), arrays=arrays)
    replicates = () if "replicates" in arrays else _replicate_columns(table, survey.replicates)
    count = survey.replicates.shape[1] if "replicates" in arrays else len(replicates)
    return StudyDesign(
        is_survey=True,
        is_declared=True,
        cluster=columns.get("cluster"),
        strata=columns.get("strata"),
        population=columns.get("population"),
        population_size=float(survey.population) if isinstance(survey.population, Real) else None,
        domain=_domain(table, survey.domain) if isinstance(survey.domain, str) else None,
        replicates=replicates,
        replicate_count=count,
        method=survey.method,  # type: ignore[arg-type]
        rho=None if survey.method != "Fay" or survey.rho is None else float(survey.rho),
        scale=None if survey.scale is None else float(survey.scale),
        replicate_scales=_scale_of_each(survey.replicate_scales or (), count),
        mse=bool(survey.mse),
        lonely=survey.lonely,  # type: ignore[arg-type]
        arrays=arrays,
    )


def _domain(table: Table, domain: str) -> str:
    """The column's own spelling, or else the condition, once its columns are known to be there."""
    conditions = [] if table.match(domain) else domain_conditions(domain)
    if not conditions:
        if not table.match(domain) and set(domain) & set("<>=|&"):
            raise DataError(
                f"The domain is {domain!r:.80}. A condition compares columns with values, joined by &, as in "
                f"{option('domain', 'age >= 18 & sex == F')}. Or name a column of true and false."
            )
        return table.find(domain, "the domain")
    for condition in conditions:
        table.find(condition.column, "the domain")
    return domain.strip()


def _replicate_columns(table: Table, given: str | Sequence[str] | None) -> tuple[str, ...]:
    """The columns that are listed, or those whose names are `given` and then a number."""
    if not isinstance(given, str):
        return tuple(table.find(name, "the replicates") for name in given or ())
    pattern = re.compile(rf"{re.escape(given.rstrip('*'))}[ _.-]?[0-9]+", re.IGNORECASE)
    found = tuple(name for name in table.names if pattern.fullmatch(name))
    if len(found) < 2:
        raise DataError(
            f"The table has {counted(len(found), 'column')} named like {given}1, {given}2 and so on, and a "
            "variance needs at least 2 replicates. Give the start of their names, or list them."
        )
    return found


def _scale_of_each(scales: Sequence[float], count: int) -> tuple[float, ...]:
    if len(scales) == 1:
        return tuple(scales) * count
    if len(scales) not in (0, count):
        raise DataError(
            f"There are {count:,} replicates, but {len(scales):,} replicate_scales. Give one for each."
        )
    return tuple(scales)


def design_columns(design: StudyDesign, table: Table) -> list[str]:
    """The columns that give each row its weight and its place in the design, replicates aside."""
    names = [name for name in (design.cluster, design.strata, design.population) if name is not None]
    if design.domain is None:
        return names
    if table.match(design.domain):
        return [*names, design.domain]
    return names + [table.find(condition.column) for condition in domain_conditions(design.domain)]


def settle_roles(
    spec: FitSpec, formula: Formula, design: StudyDesign, columns: Mapping[str, str], repeated: str | None
) -> SettledRoles:
    """Take an identifier that is `repeated` as the cluster, and choose the subjects.

    Subjects are the units of a held-out measure's interval. Splits and folds keep each whole, unless the
    user's split goes by time or by another column.
    """
    if repeated is not None and _takes_default_cluster(spec, formula, design):
        design = replace(design, cluster=repeated, cluster_is_default=True)
    check_groups(formula, design)

    by = columns.get("subject")
    is_by_time = "time" in columns
    notes: list[Note] = []
    names: tuple[str, ...] = ()
    arrays: tuple[str, ...] = ()
    divides_subjects = False
    if design.has_clusters and (by in (None, design.cluster) or not design.cluster_is_default):
        names = tuple(name for name in (design.strata, design.cluster) if name is not None)
        arrays = tuple(role for role in ("strata", "cluster") if role in design.arrays)
        divides_subjects = is_by_time if by is None else by != design.cluster
    elif by is not None:
        names = (by,)
    elif formula.strata is not None or (formula.random_terms and not is_by_time):
        names = formula.outer_group
    elif repeated is not None and not is_by_time:
        names = (repeated,)
        notes.append(SubjectNote(columns=names))

    if formula.groupings or design.has_clusters:
        whole_groups = tuple(filter(None, [by])) if divides_subjects else names
        design = replace(
            design, whole_groups=() if spec.split_is_given else whole_groups, subject_within=names[:-1]
        )
    if repeated is not None and design.cluster_is_default:
        notes.append(DefaultClusterNote(columns=(repeated,), is_kept_whole=repeated in design.whole_groups))
    if repeated is not None and formula.groupings and spec.cluster is None:
        groups = tuple(grouping.name for grouping in formula.groupings)
        is_mixed = formula.strata is None
        notes.append(UnmodelledIdentifierNote(columns=(repeated,), groups=groups, is_mixed=is_mixed))
    roles = RowRoles(
        weights=columns.get("weights"),
        subject=names[-1] if names else None,
        time=columns.get("time"),
        seed=spec.seed,
        design=design,
        subject_arrays=arrays,
        divides_subjects=divides_subjects,
        split_by=by if divides_subjects else None,
    )
    return SettledRoles(roles, tuple(notes))


def _takes_default_cluster(spec: FitSpec, formula: Formula, design: StudyDesign) -> bool:
    """Not if the formula has groups of its own, or a survey has said what its units are in another way."""
    has_other_units = design.has_clusters or design.has_replicates or design.has_population
    return spec.cluster is None and not has_other_units and not formula.groupings


def check_groups(formula: Formula, design: StudyDesign) -> None:
    """Refuse a survey or clusters beside a formula's own groups, whose likelihood allows for neither."""
    if not formula.groupings or design.is_independent:
        return
    name = formula.groupings[0].name
    is_mixed = formula.strata is None
    model = "A mixed model" if is_mixed else "A conditional model"
    term = f"its random effects of {name}" if is_mixed else f"strata({name})"
    if design.is_survey:
        found = "sampling weights" if design.is_declared else "fractional weights, which are sampling weights"
        raise DataError(
            f"{model} can't take {found}: it would need a weight for each group, and one for each row "
            f"within it. Leave the weights out, or leave out {term} and declare the survey's clusters."
        )
    remedy = (
        f"Add (1 | {design.cluster or 'cluster'}) to the formula instead, or leave" if is_mixed else "Leave"
    )
    raise DataError(
        f"{model} already allows for the groups of {name}, and can't take "
        f"{option('cluster', design.cluster) if design.cluster else 'clusters'} too. {remedy} out either "
        f"the clusters or {term}."
    )


def refuse_groups(formula: Formula, subject: str) -> None:
    """Refuse random effects and matched sets in a call that would otherwise pass over them."""
    if formula.groupings:
        kind = "random effects" if formula.strata is None else "matched sets"
        raise FormulaError(
            f"{subject} can't allow for the {kind} of {formula.groupings[0].name}. Fit that model with "
            "od.fit, or leave them out of the formula."
        )

"""Gives each column its role in a fit: outcome, predictor, weight, cluster, subject, time, split or none."""

from collections.abc import Mapping, Sequence

from msgspec import Struct, field

from oddsmith.base.errors import DataError, FormulaError
from oddsmith.base.records import cached_property, replace
from oddsmith.columns.infer.identifiers import identifier_kind, names_counter, names_identifier
from oddsmith.columns.matrix_table import MatrixTable
from oddsmith.columns.options import Codes
from oddsmith.columns.table import MATRIX_NAME, Table
from oddsmith.formula.expand import Formula, expand, has_dot, names_in, response_columns, sources_of
from oddsmith.formula.syntax import quoted
from oddsmith.formula.terms.kinds import column_request
from oddsmith.notes.note import Note
from oddsmith.prepare.notes import IdentifiersNote, ReservedColumnsNote
from oddsmith.prepare.spec import FitSpec
from oddsmith.prepare.study import check_groups, declared_design, design_columns, settle_roles
from oddsmith.sampling.copies import Copies
from oddsmith.sampling.design import INDEPENDENT, StudyDesign
from oddsmith.sampling.layout import SampleLayout
from oddsmith.sampling.notes import CopiesNote, DefaultClusterNote, FileWeightNote, SamplingWeightsNote
from oddsmith.sampling.sampling import RowRoles
from oddsmith.sampling.splits import PARTS, Split, shared_parts


class Setup(Struct, frozen=True):
    """How a table was read for the fit, so that a labelled table can later be read the same way.

    These names are fields of the model file.

    Attributes:
        table_rows: The rows, or their weight, with or without a label. A file of format 1 may not say.
        na: Further values that meant missing in the label and the weights.
        copies: Whether copies of a row were taken as one subject.
        design: What the weights mean, with any clusters, strata and replicates.
    """

    formula: str
    response: tuple[str, ...]
    weights: str | None = None
    subject: str | None = None
    time: str | None = None
    missing: str = "drop"
    seed: int = 0
    table_rows: float | None = None
    na: dict[str, Codes] = field(default_factory=dict)
    copies: bool = False
    design: StudyDesign = INDEPENDENT


class Plan(Struct, frozen=True, dict=True):
    """A `FitSpec` in terms of one table's columns. It holds no data, so it can be sent to every partition.

    Attributes:
        formula_text: The formula as it is shown.
        split_shares: The shares of a split that we are to make.
        split_is_given: Whether the user marks each row's part, in `split_column` or else in an array.
        response: The outcome's column, the two columns of cbind(), or nothing if the labels are an array.
        na: Further values that mean missing in the outcome and the weights.
        design_columns: Those that give a row its place in the design, replicates aside.
    """

    formula_text: str
    formula: Formula
    sampling: RowRoles
    missing: str
    is_ordered: bool
    split_shares: Sequence[float] | None
    split_is_given: bool
    split_column: str | None = None
    response: tuple[str, ...] = ()
    notes: tuple[Note, ...] = ()
    na: Mapping[str, Codes] = field(default_factory=dict)
    design_columns: tuple[str, ...] = ()

    @property
    def design(self) -> StudyDesign:
        """How the rows were drawn."""
        return self.sampling.design

    @property
    def keeps_missing(self) -> bool:
        """Whether incomplete rows are kept, with flags. Those that are to be imputed lose them later."""
        return self.missing != "drop"

    @property
    def has_counts(self) -> bool:
        """Whether the outcome is cbind(events, others)."""
        return len(self.response) == 2

    @property
    def parts(self) -> tuple[str, ...]:
        """The parts that may have rows, training first."""
        if self.split_shares is not None:
            return tuple(shared_parts(self.split_shares))
        return PARTS if self.split_is_given else PARTS[:1]

    @property
    def role_columns(self) -> list[str]:
        """The columns that give each row its label, weight and part."""
        columns = [*sources_of(self.response), *self.sampling.columns, *self.design_columns]
        return columns if self.split_column is None else [*columns, self.split_column]

    @cached_property
    def copied_columns(self) -> list[str]:
        """The columns in which to look for copied rows: none if subjects are known or the rows are counts.

        Rows at different times are no copies, so a split by time never divides a set of them.
        """
        sampling = self.sampling
        has_subjects = sampling.has_named_subjects or sampling.copies is not None
        if has_subjects or self.has_counts or not self.formula.requests:
            return []
        columns = list(self.formula.columns)
        if sampling.time is not None and sampling.time not in columns:
            columns.append(sampling.time)
        return columns

    def with_copies(self, copies: Copies) -> "Plan":
        """The plan once these copies are taken as subjects."""
        notes = self.notes
        is_split = self.split_shares is not None or self.split_is_given
        if is_split or not copies.by_weight:  # Otherwise the user knows what the weights are.
            notes = (*notes, CopiesNote(by_weight=copies.by_weight, split_is_given=self.split_is_given))
        return replace(self, sampling=replace(self.sampling, copies=copies), notes=notes)

    def with_design(self, **changes: object) -> "Plan":
        """The plan once more is known of the design."""
        return replace(self, sampling=replace(self.sampling, design=replace(self.design, **changes)))

    def with_sampling_weights(self) -> "Plan":
        """The plan once weights that weren't declared are found to be sampling weights."""
        notes = [
            replace(note, is_sampling=True) if isinstance(note, FileWeightNote) else note
            for note in self.notes
        ]
        plan = self.with_design(is_survey=True)
        check_groups(plan.formula, plan.design)
        return replace(plan, notes=(*notes, SamplingWeightsNote(weight=self.sampling.weights)))

    def with_layout(self, layout: SampleLayout, lone_rows: int) -> "Plan":
        """The plan once the units are counted. `lone_rows` lack the default cluster's identifier."""
        notes = tuple(
            replace(note, lone_rows=lone_rows) if isinstance(note, DefaultClusterNote) else note
            for note in self.notes
        )
        plan = self.with_design(cluster_count=layout.cluster_count, stratum_count=layout.stratum_count)
        return replace(plan, notes=notes)

    def setup(self, table_rows: float) -> Setup:
        """What a model keeps of the plan."""
        return Setup(
            formula=self.formula_text,
            response=self.response,
            weights=self.sampling.weights,
            subject=self.sampling.subject,
            time=self.sampling.time,
            missing=self.missing,
            seed=self.sampling.seed,
            table_rows=table_rows,
            na=dict(self.na),
            copies=self.sampling.copies is not None,
            design=self.design,
        )


def make_plan(table: Table, spec: FitSpec) -> Plan:
    """Find the columns that the specification names, and expand its formula. The first rows will do."""
    if isinstance(table, MatrixTable):
        check_matrix(table, spec)
        formula = Formula((column_request(table, MATRIX_NAME),), ((MATRIX_NAME,),))
        settled = settle_roles(spec, formula, declared_design(table, spec, {}), {}, None)
        return _plan(spec, "y ~ .", formula, settled.roles)
    left, right = spec.sides
    response = () if left is None else response_columns(left, table)
    roles = _find_roles(table, spec, response)
    notes: list[Note] = []
    if spec.weights is None and table.metadata.weight is not None:
        notes.append(FileWeightNote(weight=table.metadata.weight))
    design = declared_design(table, spec, roles)
    reserved = _reserved_columns(table, roles, design, response)
    others = [name for name in table.names if name not in sources_of(response) and name not in reserved]
    identifiers = _find_identifiers(table, others, every=has_dot(right) and len(response) < 2)

    def columns_of_dot(offsets: set[str]) -> Sequence[str]:
        """What a dot stands for. Only a formula that has one gets the notes on what it passes over."""
        reserved.update(dict.fromkeys(sorted(offsets), "offset"))
        named = {table.match(name) for name in names_in(right)}
        used = named - offsets
        if unused := {name: role for name, role in reserved.items() if name not in used}:
            notes.append(ReservedColumnsNote(columns=tuple(unused), roles=tuple(unused.values())))
        if left_out := {name: kind for name, kind in identifiers.items() if name not in named}:
            notes.append(IdentifiersNote(columns=tuple(left_out), kinds=tuple(left_out.values())))
        return [name for name in others if name not in offsets and name not in identifiers]

    formula = expand(right, table, columns_of_dot)
    if clash := set(formula.columns) & set(response):
        raise FormulaError(f"{clash.pop()} is on both sides of the formula. Remove it from the right.")
    _check_event_of_counts(table, response, spec)
    if "subject" in roles:  # The split's own subjects are the likeliest clusters.
        identifiers = _find_identifiers(table, [roles["subject"]], every=False) | identifiers
    settled = settle_roles(spec, formula, design, roles, _repeated_identifier(identifiers, formula))
    text = f"{quoted(response[0]) if response else 'y'} ~ ."
    if spec.has_formula:
        text = " ".join(spec.target.split())
    return replace(
        _plan(spec, text, formula, settled.roles),
        split_column=roles.get("split"),
        response=response,
        notes=(*notes, *settled.notes),
        design_columns=tuple(design_columns(settled.roles.design, table)),
        na=table.na_values([*sources_of(response), roles.get("weights")]),
    )


def _plan(spec: FitSpec, text: str, formula: Formula, roles: RowRoles) -> Plan:
    """The parts of a plan that a matrix has too."""
    return Plan(
        formula_text=text,
        formula=formula,
        sampling=roles,
        missing=spec.missing,
        is_ordered=spec.is_ordered,
        split_shares=spec.split.shares if isinstance(spec.split, Split) else None,
        split_is_given=spec.split_is_given,
    )


def check_matrix(table: MatrixTable, spec: FitSpec) -> None:
    """Refuse an empty matrix, and names for its columns."""
    if isinstance(spec.target, str) or spec.roles or spec.offset:
        raise DataError(
            "A matrix has no column names, so give the labels, weights and split as arrays: od.fit(X, y). "
            "For a formula, pass a data frame."
        )
    if 0 in table.values.shape:
        raise DataError(
            f"The matrix has shape {table.values.shape}. Give it at least one row and one column."
        )


def _find_roles(table: Table, spec: FitSpec, response: tuple[str, ...]) -> dict[str, str]:
    """By role, the columns that weigh or split the rows. A file's own weight is the default."""
    named = spec.roles
    if spec.weights is None and table.metadata.weight is not None:
        named = {"weights": table.metadata.weight, **named}
    roles = {role: table.find(name, f"the {role}") for role, name in named.items()}
    if clash := set(roles.values()) & set(response):
        raise DataError(
            f"{clash.pop()} is the label, so it can't also weigh or split the rows. Name another column."
        )
    return roles


def _reserved_columns(
    table: Table, roles: Mapping[str, str], design: StudyDesign, response: tuple[str, ...]
) -> dict[str, str]:
    """The role of each column that a dot passes over. A domain's condition leaves its columns in."""
    reserved = {name: role for role, name in roles.items()}
    if design.domain is not None and table.match(design.domain):
        reserved[design.domain] = "domain"
    if clash := set(design.replicates) & {*response, *roles.values()}:
        raise DataError(f"{clash.pop()} has another role, so it can't also be a replicate. Leave it out.")
    return reserved | dict.fromkeys(design.replicates, "replicate")


def _find_identifiers(table: Table, names: list[str], every: bool) -> dict[str, str]:
    """The kind of each that is one. Without `every`, only columns with a telling name are examined."""
    found = {name: "pandas index" for name in table.metadata.index if name in names}
    for name in names:
        if every or names_identifier(name) or names_counter(name):
            kind = identifier_kind(table.series(name))
            if kind is not None:
                found[name] = kind
    return found


def _repeated_identifier(identifiers: Mapping[str, str], formula: Formula) -> str | None:
    """The first identifier that repeats and isn't a term, a random effect or a matched set."""
    repeated = (name for name, kind in identifiers.items() if kind == "repeated identifier")
    return next((name for name in repeated if name not in formula.columns), None)


def _check_event_of_counts(table: Table, response: tuple[str, ...], spec: FitSpec) -> None:
    if len(response) == 2 and spec.event is not None and table.match(str(spec.event)) != response[0]:
        raise DataError(
            f"In cbind(), the first column counts the events, and that is {response[0]}. "
            "Swap them, or give no event."
        )

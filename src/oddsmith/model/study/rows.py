"""The rows that a model was fitted to, tallied by their outcome in one pass."""

from collections.abc import Mapping, Sequence
from functools import partial

from oddsmith.base.errors import FitError
from oddsmith.base.forks import require_polars
from oddsmith.formula.expressions import read_expression
from oddsmith.inference.effects.inputs import Input, inputs_of
from oddsmith.inference.study.characteristics import Characteristics
from oddsmith.inference.study.tally import Tally
from oddsmith.inference.study.variable_labels import with_given_labels
from oddsmith.model.fitted import FittedModel
from oddsmith.model.scoring import require_room_for_rows
from oddsmith.prepare.partitions import PartitionRows
from oddsmith.prepare.prepared import Prepared


def characteristics_of(model: FittedModel, variable_labels: Mapping[str, str] | None = None) -> Characteristics:
    """The columns that the model reads, in its training rows, by their outcome. Dates aren't described."""
    purpose = "A table of characteristics"
    rows = rows_with_columns(model, purpose)
    require_room_for_rows(rows, purpose)
    columns = [column for column in predictors(model) if column.factor is not None or not column.is_time]
    sizes, *tallies = tally_columns(rows, columns)
    groups = tuple(model.equations.label_names)
    return Characteristics(outcome_column(model), groups, sizes, tallies, labels_of(model, variable_labels))


def rows_with_columns(model: FittedModel, purpose: str) -> Prepared:
    """The fit's rows, for a `purpose` that takes the model's columns one at a time."""
    require_polars(purpose)
    if groups := model.equations.encoding.groups:
        group = groups[0][0]
        found = "a matrix" if group.members_are_terms else f"the group {group.name}"
        raise FitError(
            f"{purpose} takes named columns one at a time, and this model reads {found}. "
            "Fit it to a data frame that has a column for each number."
        )
    return model.training(purpose, other_rows_serve=False).unchanged_rows()


def predictors(model: FittedModel) -> list[Input]:
    """The columns that the model's terms read, in the formula's order."""
    return [column for column in inputs_of(model.equations.encoding).values() if column.terms]


def outcome_column(model: FittedModel) -> str:
    """The name of the outcome, or of the column that counts its events."""
    return next(iter(model.setup.response), "y")


def labels_of(model: FittedModel, given: Mapping[str, str] | None) -> dict[str, str]:
    """What to call columns: as `given`, or else as the model's source did. A model file keeps none."""
    if not model.has_rows:
        columns = [*model.equations.encoding.source_columns, outcome_column(model)]
        return with_given_labels({}, given, columns, is_whole=False)
    table = model.training("A variable's label").rows.dataset.head
    # Only the formula's columns may have been read, and one set of labels should serve every model.
    columns = list(dict.fromkeys([*table.names, outcome_column(model)]))
    return with_given_labels(table.metadata.variable_labels, given, columns, is_whole=False)


def tally_columns(rows: Prepared, columns: Sequence[Input]) -> list[Tally]:
    """The tally of the outcome itself, and then of each column by the outcome."""
    return rows.partitions.reduce(partial(_tally, columns), _merged, rows.training_partitions)


def _tally(columns: Sequence[Input], rows: PartitionRows) -> list[Tally]:
    training = rows.training
    outcomes = training.pick(rows.codes)
    tally = partial(Tally.of, groups=outcomes, weights=training.weights, is_survey=rows.plan.design.is_survey)
    tallies = [tally("", outcomes)]
    for column in columns:
        if column.factor is not None:
            codes = training.pick(rows.values.columns[column.name])
            tallies.append(tally(column.name, codes, levels=column.factor.known))
        else:
            assert column.column is not None
            tallies.append(tally(column.name, training.pick(read_expression(rows.cases.table, column.column))))
    return tallies


def _merged(earlier: list[Tally], later: list[Tally]) -> list[Tally]:
    return [first.merged(second) for first, second in zip(earlier, later, strict=True)]

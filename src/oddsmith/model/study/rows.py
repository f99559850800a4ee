"""The rows that a model was fitted to, tallied by their outcome in one pass."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np

from oddsmith.base.arrays import Numbers
from oddsmith.base.errors import DataError, FitError, LimitError
from oddsmith.base.forks import require_polars
from oddsmith.base.words import listed, spelt
from oddsmith.columns.names import find_column, match_column
from oddsmith.formula.expressions import read_expression
from oddsmith.formula.syntax import quoted
from oddsmith.inference.effects.inputs import Input, inputs_of
from oddsmith.inference.study.characteristics import Characteristics, check_groups, check_levels
from oddsmith.inference.study.tally import Tally
from oddsmith.inference.study.variable_labels import told_apart, with_given_labels
from oddsmith.model.fitted import FittedModel
from oddsmith.model.scoring import require_room_for_rows
from oddsmith.model.study.ratios import is_indicator
from oddsmith.prepare.partitions import PartitionRows
from oddsmith.prepare.prepared import Prepared


def characteristics_of(
    model: FittedModel, by: str | None = None, variable_labels: Mapping[str, str] | None = None
) -> Characteristics:
    """The columns that the model reads, in its training rows. Dates aren't described.

    The groups are the outcome's labels, or else the levels of the predictor that is named `by`.
    """
    purpose = "A table of characteristics"
    rows = rows_with_columns(model, purpose)
    require_room_for_rows(rows, purpose)
    labels = labels_of(model, variable_labels)
    outcome = outcome_column(model)
    columns = {column.name: column for column in predictors(model)}
    name = outcome if by is None else _grouping_column([outcome, *columns], by)
    grouping = None if name == outcome else columns.pop(name)
    groups = tuple(model.equations.label_names) if grouping is None else _group_names(grouping)
    check_groups(name, len(groups))
    described = [column for column in columns.values() if column.factor is not None or not column.is_time]
    sizes, *tallies = tally_columns(rows, described, grouping)
    return Characteristics(name, groups, sizes, tallies, labels, design=model.setup.design)


def _grouping_column(columns: list[str], by: str) -> str:
    """The model may not have read the table's other columns, so it can't say that one isn't there."""
    if isinstance(by, str) and match_column(columns, by) is None:
        way = spelt("od.characteristics", "oddsmith characteristics")
        raise DataError(
            f"The model has no column {by!r:.60} to make the groups. It has {listed(columns, most=12)}. "
            f"To group a table by another column, use {way}."
        )
    return find_column(columns, by, "the groups")


def _group_names(column: Input) -> tuple[str, ...]:
    if column.factor is not None:
        return column.factor.known
    if not is_indicator(column):
        raise DataError(
            f"{column.name} is a number, and groups need levels. Write C({quoted(column.name)}) in the "
            "formula, or group by another column."
        )
    return ("0", "1")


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
    for factor in model.equations.encoding.factors:
        check_levels(factor.name, len(factor.known))
        if factor.left_out:
            raise LimitError(
                f"{purpose} counts every level, and s({factor.name}) kept only the commonest. "
                "Merge its rare levels."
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
    own = [*model.equations.encoding.source_columns, outcome_column(model)]
    if not model.has_rows:
        return told_apart(with_given_labels({}, given, own, is_whole=False), own)
    table = model.training("A variable's label").rows.dataset.head
    # Only the formula's columns may have been read, and one set of labels should serve every model.
    columns = list(dict.fromkeys([*table.names, outcome_column(model)]))
    return told_apart(with_given_labels(table.metadata.variable_labels, given, columns, is_whole=False), own)


def tally_columns(rows: Prepared, columns: Sequence[Input], by: Input | None = None) -> list[Tally]:
    """The tally of the groups themselves, and then of each column. By default the outcome makes them."""
    return rows.partitions.reduce(partial(_tally, columns, by), _merged, rows.training_partitions)


def _tally(columns: Sequence[Input], by: Input | None, rows: PartitionRows) -> list[Tally]:
    training = rows.training
    groups = training.pick(rows.codes)
    names = None
    if by is not None:
        names = _group_names(by)
        values = _values(by, rows)
        groups = np.where((values >= 0) & (values < len(names)), values, -1).astype(int)
    tally = partial(Tally.of, groups=groups, weights=training.weights, is_survey=rows.plan.design.is_survey)
    tallies = [tally("", groups, levels=names)]
    for column in columns:
        levels = None if column.factor is None else column.factor.known
        tallies.append(tally(column.name, _values(column, rows), levels=levels))
    return tallies


def _values(column: Input, rows: PartitionRows) -> Numbers:
    """A factor's codes or a number's values, as they were observed in the training rows."""
    if column.factor is not None:
        return np.asarray(rows.training.pick(rows.values.columns[column.name]))
    assert column.column is not None
    return np.asarray(rows.training.pick(read_expression(rows.cases.table, column.column)))


def _merged(earlier: list[Tally], later: list[Tally]) -> list[Tally]:
    return [first.merged(second) for first, second in zip(earlier, later, strict=True)]

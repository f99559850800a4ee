"""Reads new rows by a model's own column types. A bad value spoils its own row only, and says why."""

from oddsmith.base.errors import DataError
from oddsmith.base.words import listed
from oddsmith.columns.table import Table
from oddsmith.formula.encoding import Encoding
from oddsmith.formula.new_rows.columns import NewColumns
from oddsmith.formula.values import Values


class NewRows:
    """A table's `values` for an encoding, and the `problems` of its rows."""

    def __init__(self, encoding: Encoding, table: Table) -> None:
        _require_columns(encoding, table)
        columns = NewColumns(table, encoding.stored_column)
        variables = (*encoding.variables, *encoding.slope_variables)
        values = {variable.name: variable.read_new(columns) for variable in variables}
        values |= {grouping.key: grouping.read_new(columns) for grouping in encoding.groupings}
        offset = None
        if encoding.offset is not None:
            offset = columns.evaluate("the offset", encoding.offset, may_be_missing=False)
        self.values = Values(table.height, values, offset)
        self.problems = columns.problems
        if table.metadata.damaged:
            self.problems.overrule(dict(table.metadata.damaged))


def _require_columns(encoding: Encoding, table: Table) -> None:
    """Name all the absent columns at once. A single one is left to `Table.find`, which suggests names."""
    groups = [group.name for group, _ in encoding.groups]
    absent = [name for name in encoding.required_columns if name not in groups and not table.match(name)]
    if table.members_are_terms:
        absent += groups[1:]  # A matrix can stand for one group only.
        if absent:
            raise DataError(
                f"The model matches columns by name, and a matrix has no {listed(absent)}. Pass a data frame."
            )
    # If they are all in another row around the header, `Table.find` says which row.
    if len(absent) > 1 and not all(name in table.metadata.other_names for name in absent):
        raise DataError(
            f"The model needs the columns {listed(absent, most=12)}, which the data lack. Add them: "
            f"the columns there are {listed(table.names, most=12) or 'none'}."
        )

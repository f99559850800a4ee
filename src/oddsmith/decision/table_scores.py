"""Scores from a table that is still to be read, and may be too long to hold."""

from collections.abc import Collection
from typing import TYPE_CHECKING, Any

from oddsmith.base.errors import DataError
from oddsmith.base.words import listed
from oddsmith.columns.table import Table
from oddsmith.dataset.access import open_data
from oddsmith.decision import bins
from oddsmith.decision.inputs import ScoreReading, file_weight_note, read_rows

if TYPE_CHECKING:
    from oddsmith.dataset.dataset import Dataset


def open_scores(table: Any, options: Any, given: Collection[Any], every: bool = False) -> "Table | Dataset":
    """The table, in memory unless its rows are too many. `given` are names of columns, or arrays.

    Only those columns are read, unless `every` is set.
    """
    names = None if every else [each for each in given if isinstance(each, str)]
    arrays = [each for each in given if not isinstance(each, str | None)]
    found = open_data(table, options, names, {"values": arrays[0]} if arrays else None)
    if isinstance(found, Table):
        return found
    found = found.settled(names)
    return found if found.count_rows() > bins.MOST_SCORES else found.collect()


def table_fields(
    table: Any,
    options: Any,
    labels: Any,
    scales: dict[str, Any],
    others: dict[str, Any],
    reading: ScoreReading,
) -> dict[str, Any]:
    """The fields of Scores."""
    if table is None:
        raise DataError(f"{listed(list(options))} goes with a table. Give one as table=, or leave that out.")
    given = [labels, *scales.values(), *others.values()]
    found = open_scores(table, options, given)
    head = found if isinstance(found, Table) else found.head
    own_weight = head.loaded.weight if head.loaded is not None and reading.file_weight else None
    if own_weight is not None:
        others = others | {"weights": own_weight}
    used = head.stored([each for each in (*given, own_weight) if isinstance(each, str)])
    if isinstance(found, Table):
        fields = read_rows(labels, scales, others, found.loaded, reading)
    else:
        from oddsmith.decision.pooling import Roles, pooled_fields

        fields = pooled_fields(found.using(used), Roles(head.find(labels, "labels"), scales, others, reading))
    notes = () if head.loaded is None else head.loaded.notes
    relevant = [note for note in notes if not note.columns or set(used).intersection(note.columns)]
    if own_weight is not None:
        relevant.append(file_weight_note(own_weight))
    return fields | {"source_notes": (*relevant, *fields["source_notes"])}

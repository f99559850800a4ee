"""What each column is called in a table for readers."""

from collections import Counter
from collections.abc import Iterable, Mapping

from oddsmith.base.errors import DataError
from oddsmith.columns.names import find_column, match_column


def with_given_labels(
    declared: Mapping[str, str], given: Mapping[str, str] | None, columns: list[str], *, is_whole: bool = True
) -> dict[str, str]:
    """The labels that a file has `declared`, under those that the user has `given` to some `columns`.

    If those aren't the `whole` table's, a label for any other column is passed over.
    """
    if given is None:
        return dict(declared)
    if not isinstance(given, Mapping) or not all(isinstance(text, str) for text in given.values()):
        raise DataError(
            f'variable_labels is {given!r:.60}. Give columns and their labels, as in {{"age": "Age, years"}}.'
        )
    labels = dict(declared)
    for name, text in given.items():
        if is_whole or match_column(columns, str(name)):
            labels[find_column(columns, str(name), "a variable's label")] = text
    return labels


def told_apart(labels: Mapping[str, str], columns: Iterable[str]) -> dict[str, str]:
    """The labels, with the column's name after any that two of these `columns` would both go by."""
    shown = {name: labels.get(name, name) for name in columns}
    uses = Counter(shown.values())
    shared = {name: f"{text} ({name})" for name, text in shown.items() if uses[text] > 1 and text != name}
    return {**labels, **shared}

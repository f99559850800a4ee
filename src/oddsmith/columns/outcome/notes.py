"""The notes on how the outcome's labels were read. The outcome is the one column in their `columns`."""

from collections.abc import Iterable
from typing import ClassVar

from oddsmith.base.words import counted, listed
from oddsmith.notes.note import Note


def labels_with_counts(labels: Iterable[str], counts: Iterable[float]) -> str:
    """A phrase such as "bad (1,254 rows) and good (3,200 rows)"."""
    pairs = zip(labels, counts, strict=True)
    return listed([f"{label} ({counted(count, 'row')})" for label, count in pairs], most=12)


def _quoted(words: Iterable[str]) -> str:
    return listed([f'"{word}"' for word in words])


class MergedSpellings(Note, frozen=True, kw_only=True, tag="merged_label_spellings"):
    """These `spellings` of a label differ only in case or in spaces."""

    kind: ClassVar[str] = "merged_labels"

    spellings: tuple[str, ...]

    @property
    def message(self) -> str:
        """Quotes them."""
        return f"In {self.columns[0]}, {_quoted(self.spellings)} count as one label."


class MergedSynonyms(Note, frozen=True, kw_only=True, tag="merged_label_synonyms"):
    """The `labels`, with these `counts` of rows, all mean yes or no. Each meaning keeps one name."""

    kind: ClassVar[str] = "merged_labels"

    labels: tuple[str, ...]
    counts: tuple[float, ...]
    false_label: str
    true_label: str

    @property
    def message(self) -> str:
        """Lists the labels, and the two that are kept."""
        labels = labels_with_counts(self.labels, self.counts)
        return (
            f"In {self.columns[0]}, {labels} count as two labels, {self.false_label} and {self.true_label}."
        )


class MissingLabels(Note, frozen=True, kw_only=True, tag="missing_labels"):
    """These `words`, from the fixed list of those that mean missing, are no labels."""

    kind: ClassVar[str] = "missing_words"

    words: tuple[str, ...]

    @property
    def message(self) -> str:
        """Quotes them."""
        return f"In {self.columns[0]}, {_quoted(self.words)} is read as missing."


class SharesOfEvents(Note, frozen=True, kw_only=True, tag="shares_of_events"):
    """The outcome is binomial counts, given as shares and weights."""

    kind: ClassVar[str] = "shares"

    @property
    def message(self) -> str:
        """Says what the weights mean."""
        name = self.columns[0]
        return f"{name} is read as each row's share of events, with its weight as the number of trials."


class EventAgainstRest(Note, frozen=True, kw_only=True, tag="event_against_rest"):
    """Of `label_count` labels, all but the `event` count as one."""

    kind: ClassVar[str] = "event_against_rest"

    label_count: int
    event: str

    @property
    def message(self) -> str:
        """Names the event."""
        return f"{self.columns[0]} has {self.label_count} labels: {self.event} is set against the rest."


class AbsentLabels(Note, frozen=True, kw_only=True, tag="absent_labels"):
    """The given order names these `labels`, which no row has."""

    kind: ClassVar[str] = "absent_labels"

    labels: tuple[str, ...]

    @property
    def message(self) -> str:
        """Lists them."""
        labels = listed(self.labels, joiner="or")
        return f"No row of {self.columns[0]} is {labels}, so the model leaves that out."

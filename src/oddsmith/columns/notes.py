"""The notes on how a column was read. Each concerns the one column in its `columns`."""

import re
from collections.abc import Iterable, Sequence
from typing import ClassVar, Self

from oddsmith.base.records import replace
from oddsmith.base.words import counted, listed
from oddsmith.columns.spellings import level_key
from oddsmith.notes.note import Note

_MOST_QUOTED = 4
_LIMIT = re.compile(r"\s*(?:[<>≤≥]=?\s*[0-9.,]+|[0-9.,]+\s*\+)\s*")


class ColumnLeftOut(Note, frozen=True, kw_only=True, tag="column_left_out"):
    """No model could use the column. Its `kind` and `cause` are those of an `Unusable`, and quote no cell."""

    kind: str
    cause: str

    @property
    def message(self) -> str:
        """Gives the cause."""
        return f"{self.cause}, so it is left out."


class UnreadableValues(Note, frozen=True, kw_only=True, tag="unreadable_values"):
    """Some entries among numbers or dates are neither, and count as missing.

    Attributes:
        holds: "numbers" or "dates".
        rows: How many rows have such an entry.
        examples: The first few distinct entries. They are private.
        other_entries: How many more distinct entries there are.
        has_limits: Whether any entry is a limit, such as <5 or 85+.
    """

    kind: ClassVar[str] = "unreadable_values"

    holds: str
    rows: int
    examples: tuple[str, ...] = ()
    other_entries: int = 0
    has_limits: bool = False

    @property
    def message(self) -> str:
        """Counts the rows, and quotes the examples if they are known."""
        message = f"{self.columns[0]} holds {self.holds}, but {counted(self.rows, 'row')} can't be read"
        if self.examples:
            entries = [f'"{example}"' for example in self.examples]
            if self.other_entries:
                entries.append(f"{self.other_entries:,} more")
            message += f": {listed(entries)}"
        message += ". That counts as missing."
        if self.has_limits:
            message += " A limit isn't missing at random, so the slope says nothing of the values beyond it."
        return message

    def without_cells(self) -> Self:
        """Without the examples."""
        return replace(self, examples=(), other_entries=0)

    @classmethod
    def of(cls, column: str, holds: str, rows: int, entries: Sequence[str]) -> Self:
        """The note on a column's distinct unreadable `entries`."""
        shown = entries if len(entries) <= _MOST_QUOTED else entries[: _MOST_QUOTED - 1]
        return cls(
            columns=(column,),
            holds=holds,
            rows=rows,
            examples=tuple(map(_shortened, shown)),
            other_entries=len(entries) - len(shown),
            has_limits=any(map(_LIMIT.fullmatch, entries)),
        )


class MissingWords(Note, frozen=True, kw_only=True, tag="missing_words"):
    """The column has `words` from the fixed list of those that mean missing, so they are not private."""

    kind: ClassVar[str] = "missing_words"

    words: tuple[str, ...]

    @property
    def message(self) -> str:
        """Quotes the words."""
        words = listed([f'"{_shortened(word)}"' for word in self.words], most=_MOST_QUOTED)
        return f"In {self.columns[0]}, {words} is read as missing."


class NaIsLevel(Note, frozen=True, kw_only=True, tag="na_is_level"):
    """NA stands among other codes, as North America does beside EU."""

    kind: ClassVar[str] = "na_level"

    @property
    def message(self) -> str:
        """Says how to make it missing."""
        return (
            f"In {self.columns[0]}, NA is read as a level, since the other values are codes too. "
            "If it means missing, leave those cells empty."
        )


class NumbersStoredAsText(Note, frozen=True, kw_only=True, tag="numbers_stored_as_text"):
    """A source that has types holds the numbers as text, so they may be codes."""

    kind: ClassVar[str] = "numbers_as_text"

    @property
    def message(self) -> str:
        """Says how to make them levels."""
        name = self.columns[0]
        return (
            f"{name} holds numbers stored as text, and is read as numbers. "
            f"If they are codes, write C({name})."
        )


class UnitIgnored(Note, frozen=True, kw_only=True, tag="unit_ignored"):
    """The numbers are written with a unit. `example` is one such cell, and is private."""

    kind: ClassVar[str] = "units"

    example: str | None = None

    @property
    def message(self) -> str:
        """Quotes the example, if it is known."""
        unit = "its unit" if self.example is None else f"the unit in {self.example}"
        return f"{self.columns[0]} is read as plain numbers, without {unit}."

    def without_cells(self) -> Self:
        """Without the example."""
        return replace(self, example=None)


class PercentsAsFractions(Note, frozen=True, kw_only=True, tag="percents_as_fractions"):
    """The column holds both 15% and 0.15."""

    kind: ClassVar[str] = "units"

    @property
    def message(self) -> str:
        """Gives the scale that is used."""
        return f"{self.columns[0]} holds both fractions and percents, and is read as fractions: 15% is 0.15."


class DurationInDays(Note, frozen=True, kw_only=True, tag="duration_in_days"):
    """The column holds durations."""

    kind: ClassVar[str] = "units"

    @property
    def message(self) -> str:
        """Gives the unit."""
        return f"{self.columns[0]} is counted in days."


class PostalCodeLevels(Note, frozen=True, kw_only=True, tag="postal_code_levels"):
    """The column holds whole numbers, under a name such as zip."""

    kind: ClassVar[str] = "postal_code"

    @property
    def message(self) -> str:
        """Says that they aren't read as numbers."""
        return f"{self.columns[0]} is named like a postal code, so its values are levels."


def missing_words_notes(column: str, words: Iterable[str]) -> tuple[Note, ...]:
    """A note on the words that were read as missing, unless they are just blanks and NA."""
    unusual = sorted({word.strip() for word in words if level_key(word) not in ("", "na", "nan")})
    return (MissingWords(columns=(column,), words=tuple(unusual)),) if unusual else ()


def _shortened(cell: str) -> str:
    return re.sub(r"\s+", " ", cell.strip())[:30]

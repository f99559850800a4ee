"""What a paper is made of, with all its words in place."""

from collections.abc import Sequence

import polars as pl
from msgspec import Struct


class Line(Struct, frozen=True):
    """A line of a table: its name, indented by `depth`, and its other cells, which may stop short.

    One that `is_title` runs across the table, over a block of lines.
    """

    name: str
    cells: Sequence[str] = ()
    depth: int = 0
    is_title: bool = False


class Span(Struct, frozen=True):
    """A heading over some neighbouring columns, counted from 0."""

    text: str
    first: int
    last: int


class Table(Struct, frozen=True):
    """A table as finished text for Word, and as `numbers` for Excel's sheet of this `name`.

    A header may hold a line break. Notes that are empty are passed over.
    """

    name: str
    caption: str
    header: Sequence[str]
    lines: Sequence[Line]
    notes: Sequence[str]
    numbers: pl.DataFrame
    spans: Sequence[Span] = ()

    @property
    def footnote(self) -> str:
        """The notes as one paragraph."""
        return " ".join(filter(None, self.notes))


class Panel(Struct, frozen=True):
    """A PNG image, its width in inches, and words for those who can't see it."""

    image: bytes
    inches: float
    description: str


class Figure(Struct, frozen=True):
    """Panels, in reading order, over one caption and its explanation."""

    caption: str
    explanation: str
    panels: Sequence[Panel]


class Passage(Struct, frozen=True):
    """Paragraphs under a heading."""

    heading: str
    paragraphs: Sequence[str]


class Paper(Struct, frozen=True):
    """The `passages` open it. The `remarks` are for its authors, and not for its readers."""

    title: str
    tables: Sequence[Table]
    passages: Sequence[Passage] = ()
    figures: Sequence[Figure] = ()
    remarks: Sequence[str] = ()

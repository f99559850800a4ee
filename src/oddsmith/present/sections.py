"""What a finding is made of: a section of sentences, tables and charts, with all its words in place.

`findings` makes sections. The terminal, a notebook and the report's page only lay them out.
"""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

from msgspec import Struct

# A chart's Vega-Lite definition, or a part of one, as plain data.
Spec = dict[str, Any]


class Gap(Struct, frozen=True):
    """A figure in a sentence. It reads as `text` until the page's script renews it, by its `name`."""

    name: str
    text: str

    def __str__(self) -> str:
        return self.text


class Phrase(Struct, frozen=True):
    """Words that follow the threshold as it is moved on the page. Anywhere else they are plain text.

    Attributes:
        parts: Fixed words, gaps for figures, and further phrases.
        when: The conditions under which the page shows it, such as "band !own". See `findings.outcome`.
        is_shown: Whether they hold before anything is moved.
    """

    parts: Sequence["str | Gap | Phrase"]
    when: str = ""
    is_shown: bool = True

    def __str__(self) -> str:
        return "".join(map(str, self.parts)) if self.is_shown else ""


Text = str | Phrase


class Fact(Struct, frozen=True):
    """A few words or sentences after a label, which may be empty. A page can be linked to at its `anchor`."""

    label: str
    text: Text
    anchor: str = ""


class FactList(Struct, frozen=True):
    """Facts to list, each after its label, or after a dash if it has none."""

    facts: Sequence[Fact]


class Card(Struct, frozen=True):
    """One figure to take in at a glance, as in "Caught", "230", "of 251 labelled bad".

    `tone` names the cell of the confusion matrix whose colour it takes. It shows while its `detail` does.
    """

    title: str
    figure: str | Gap
    detail: Text
    tone: str = ""


class Grid(Struct, frozen=True):
    """A table of finished text.

    Attributes:
        header: The columns' titles.
        rows: The cells, row by row.
        align: "<" or ">" for each column.
        keys: How many of the first columns name the row. They are repeated if the table must be folded.
        elastic: The column whose text may run on to further lines in a narrow terminal.
    """

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    align: str
    keys: int = 1
    elastic: int | None = None


class LabelMatrix(Struct, frozen=True):
    """A table with a row for each actual label and a column for each decision.

    Attributes:
        names: The decisions: the labels in the rows' order, and perhaps a last one for review.
        cells: The finished text, row by row.
        shares: Each cell's share of its row, by which it is shaded. Empty if the cells aren't counts.
    """

    names: Sequence[str]
    cells: Sequence[Sequence[str]]
    shares: Sequence[Sequence[float]] = ()

    @property
    def numbers(self) -> list[str]:
        """What heads the columns, and marks the rows, where the names are too long to head them."""
        return [f"({number})" for number in range(1, len(self.names) + 1)]


class Plot(Struct, frozen=True):
    """A chart. If `splits` are named, one key to their colours stands in for its own legend."""

    definition: Spec
    splits: Sequence[str] = ()


class SmallPlots(Struct, frozen=True):
    """Small charts side by side, each under its caption, with one key to the colours of the `splits`.

    Those that keep their own legends get more room.
    """

    plots: Sequence[tuple[str, Spec]]
    splits: Sequence[str]
    height: int = 130
    has_legends: bool = False


class Picture(Struct, frozen=True):
    """A PNG image, whose `address` is a data: URL."""

    caption: str
    address: str


class Gallery(Struct, frozen=True):
    """Pictures side by side. `scale` is the size at either end of their colours, if those stand for one."""

    pictures: Sequence[Picture]
    scale: str = ""


Content = str | FactList | Grid | LabelMatrix | Plot | SmallPlots | Gallery


@dataclass(frozen=True)
class Section:
    """One finding under its title.

    Attributes:
        title: It may be empty.
        contents: In reading order. Any that is None or an empty sentence is passed over.
        wide: On a page of two columns, it needs both.
        folded: It is for looking things up, so a page may show only its title at first.
    """

    title: str
    contents: Sequence[Content | None]
    _: KW_ONLY
    wide: bool = False
    folded: bool = False

    @property
    def shown(self) -> list[Content]:
        """The contents that have something to show."""
        return [content for content in self.contents if content]

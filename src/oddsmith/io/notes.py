"""The notes on how a file was read."""

from typing import ClassVar, Self

from oddsmith.base.records import replace
from oddsmith.base.words import counted, listed, option
from oddsmith.notes.note import Note


class ReadAsWindows1252(Note, frozen=True, kw_only=True, tag="windows_1252"):
    """A file isn't Unicode. Windows-1252 is the likeliest code page, but its neighbours look the same."""

    kind: ClassVar[str] = "encoding"

    source: str

    @property
    def message(self) -> str:
        """Says how to name another encoding."""
        return (
            f"{self.source} isn't UTF-8, so it is read as Windows-1252. If letters look wrong, name its "
            f"encoding, such as {option('encoding', 'cp1250')}"
        )


class TitlesLeftOut(Note, frozen=True, kw_only=True, tag="titles_left_out"):
    """Some `rows` stand above the header."""

    kind: ClassVar[str] = "layout"

    source: str
    rows: int

    @property
    def message(self) -> str:
        """Counts them."""
        return f"{counted(self.rows, 'row')} above the header of {self.source} left out."


class NoHeader(Note, frozen=True, kw_only=True, tag="no_header"):
    """The first row is data."""

    kind: ClassVar[str] = "layout"

    source: str

    @property
    def message(self) -> str:
        """Gives the names that the columns have instead."""
        return f"{self.source} has no header, so its columns are named column_1, column_2 and so on."


class UnitsRowLeftOut(Note, frozen=True, kw_only=True, tag="units_row_left_out"):
    """The row under the names gives units."""

    kind: ClassVar[str] = "layout"

    source: str

    @property
    def message(self) -> str:
        """Says that it isn't data."""
        return f"The row of units in {self.source} is left out."


class HeaderOfSeveralRows(Note, frozen=True, kw_only=True, tag="header_of_several_rows"):
    """The header has a row on each of these `lines`."""

    kind: ClassVar[str] = "layout"

    source: str
    lines: tuple[int, ...]

    @property
    def message(self) -> str:
        """Lists the lines."""
        lines = listed([f"{line:,}" for line in self.lines])
        return f"The header of {self.source} takes {len(self.lines)} rows, on lines {lines}."


class HeaderRepeatsLeftOut(Note, frozen=True, kw_only=True, tag="header_repeats_left_out"):
    """Some `rows` among the data repeat the header."""

    kind: ClassVar[str] = "layout"

    source: str
    rows: int

    @property
    def message(self) -> str:
        """Counts them."""
        return f"{counted(self.rows, 'repeat')} of the header in {self.source} left out."


class FooterLeftOut(Note, frozen=True, kw_only=True, tag="footer_left_out"):
    """A row at the end is a total or a remark. `first_cell` is private."""

    kind: ClassVar[str] = "layout"

    source: str
    first_cell: str | None = None

    @property
    def message(self) -> str:
        """Quotes the start of the row, if it is known."""
        row = "A row" if self.first_cell is None else f'The row "{self.first_cell}"'
        return f"{row} at the end of {self.source} is left out."

    def without_cells(self) -> Self:
        """Without the row's first cell."""
        return replace(self, first_cell=None)


class FilesLeftOut(Note, frozen=True, kw_only=True, tag="files_left_out"):
    """These `files` of a folder aren't part of its table."""

    kind: ClassVar[str] = "layout"

    files: tuple[str, ...]

    @property
    def message(self) -> str:
        """Lists them."""
        return f"Files without the table's columns are left out: {listed(self.files)}."


class OtherSheets(Note, frozen=True, kw_only=True, tag="other_sheets"):
    """No sheet was named, and the workbook has these besides the one that was read."""

    kind: ClassVar[str] = "sheet"

    source: str
    visible: tuple[str, ...] = ()
    hidden: tuple[str, ...] = ()

    @property
    def message(self) -> str:
        """Lists them, and says how to choose one."""
        sheets = listed([*self.visible, *(f"{name} (hidden)" for name in self.hidden)])
        example = option("sheet", (self.visible + self.hidden)[0])
        return f"Read {self.source}. It also has {sheets}; choose with {example}"


class HiddenSheetsCounted(Note, frozen=True, kw_only=True, tag="hidden_sheets_counted"):
    """A sheet was chosen by its number, in a workbook that has `hidden` ones."""

    kind: ClassVar[str] = "sheet"

    source: str
    hidden: tuple[str, ...]

    @property
    def message(self) -> str:
        """Lists the hidden sheets."""
        return f"Read {self.source}. Its hidden sheets count in the numbering: {listed(self.hidden)}."


class LabelsFromCatalogue(Note, frozen=True, kw_only=True, tag="labels_from_catalogue"):
    """A SAS table's value labels come from the `catalogue` beside it."""

    kind: ClassVar[str] = "catalogue"

    catalogue: str

    @property
    def message(self) -> str:
        """Names the file."""
        return f"Value labels are taken from {self.catalogue}."

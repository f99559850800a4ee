"""The base of every note."""

from typing import TYPE_CHECKING, Any, Self

from msgspec import Struct


class Note(
    Struct, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True, tag_field="note"
):
    """One thing about a result that its user must know.

    `kind` is for programs, `columns` names the columns that it concerns, and `message` is for people. Each
    subclass holds its facts as plain fields. It words them only when asked, so that a note names options as
    its reader would type them, in Python or in a shell.
    """

    columns: tuple[str, ...] = ()

    if TYPE_CHECKING:

        @property
        def kind(self) -> str:
            """Subclasses give it as a class attribute."""

    @property
    def message(self) -> str:
        """The note in sentences."""
        raise NotImplementedError

    def without_cells(self) -> Self:
        """The note without any value of a single row, for a file that is passed around."""
        return self

    def facts(self) -> dict[str, Any]:
        """What the commands' JSON shows of it."""
        return {"kind": self.kind, "columns": self.columns, "message": self.message}

    def __str__(self) -> str:
        return self.message

    def __repr__(self) -> str:
        return f"Note(kind={self.kind!r}, columns={self.columns!r}, message={self.message!r})"


class TextNote(Note, frozen=True, kw_only=True, tag="text"):
    """A note from a model file of format 1, which kept the sentences and not the facts."""

    kind: str
    text: str

    @property
    def message(self) -> str:
        """The saved sentences."""
        return self.text

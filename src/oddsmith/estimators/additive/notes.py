"""The notes about an additive fit."""

from typing import ClassVar

from oddsmith.base.words import listed
from oddsmith.notes.note import Note


class SeparatedPlainTermsNote(Note, frozen=True, kw_only=True, tag="separated_plain_terms"):
    """The terms in `columns` are outside `s()`, and separate some rows' labels."""

    kind: ClassVar[str] = "separation"

    @property
    def message(self) -> str:
        """What was done about it, and what else could be."""
        return (
            f"Some rows' labels follow exactly from {listed(self.columns)}, so the likelihood alone gives no "
            "finite estimate. A weak prior holds those estimates: their direction is sure, but not their "
            "size. Inside s(), a term is shrunk by as much as the data call for."
        )

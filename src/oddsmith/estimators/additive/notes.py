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


class RepeatedValuesNote(Note, frozen=True, kw_only=True, tag="repeated_values"):
    """The repeated values of the numbers in `columns` were given effects of their own."""

    kind: ClassVar[str] = "repeated_values"

    @property
    def message(self) -> str:
        """What was done, and what it may say of the rows."""
        return (
            f"Rows that share a value of {listed(self.columns, joiner='or')} are more alike than a curve "
            "explains, so each repeated value has a shrunk effect of its own. Any other value scores by the "
            "curve alone. If such rows are one person, household or site, the model does better on those it "
            "has seen than on new ones. Its test figures and guarantees hold for new ones only if the split "
            "keeps each whole."
        )

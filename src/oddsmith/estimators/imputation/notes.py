"""The record of an imputation, which a model keeps among its notes."""

from typing import Literal

from oddsmith.base.words import counted, listed
from oddsmith.notes.note import Note

# How a column's candidates are drawn: by predictive mean matching, or from a regression of that kind.
Method = Literal["matching", "logistic", "polytomous", "proportional odds"]


class ImputedNote(Note, frozen=True, kw_only=True, tag="imputed"):
    """So many training `rows` had gaps in the formula's `columns`, which were imputed.

    Attributes:
        counts: The rows that lacked each column.
        methods: How each was imputed.
        auxiliary: The columns outside the formula that helped.
    """

    kind = "imputed"
    rows: int
    counts: tuple[int, ...]
    methods: tuple[Method, ...]
    imputations: int
    iterations: int
    auxiliary: tuple[str, ...] = ()

    @property
    def message(self) -> str:
        """The note in sentences."""
        triples = zip(self.columns, self.counts, self.methods, strict=True)
        where = listed([f"{name} ({count:,})" for name, count, _ in triples])
        helped = f", with the help of {listed(self.auxiliary)}" if self.auxiliary else ""
        return (
            f"Missing values in {counted(self.rows, 'row')} were imputed{helped}: {where}. This assumes that "
            "they are missing at random. Held-out and new rows aren't imputed: incomplete ones get no score."
        )

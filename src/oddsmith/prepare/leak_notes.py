"""The note on columns that leak the outcome."""

import math
from collections.abc import Sequence
from typing import ClassVar

from oddsmith.base.words import listed
from oddsmith.notes.note import Note
from oddsmith.prepare.leaks import Leak


class LikelyLeak(Note, frozen=True, kw_only=True, tag="leak"):
    """Each of the `columns` all but gives the label away.

    Attributes:
        by_gaps: those of them whose being missing does so, and not their values.
        accuracy: the least share of the rows that any of them labels rightly.
    """

    kind: ClassVar[str] = "leak"

    by_gaps: tuple[str, ...] = ()
    accuracy: float

    @property
    def message(self) -> str:
        """Names the columns, and says to leave them out."""
        percent = math.floor(1000 * self.accuracy + 1e-9) / 10
        if len(self.columns) == 1:
            share = f"{percent:g}% of the rows, so it"
        elif percent < 100:
            share = f"at least {percent:g}% of the rows, so each"
        else:
            share = f"{percent:g}% of the rows, so each"
        return (
            f"{self._subject()} gives the label of {share} is likely a leak: something that is recorded with "
            "the outcome, or after it. Unless it will be known when a row is scored, leave it out of the "
            "formula."
        )

    def _subject(self) -> str:
        by_values = [name for name in self.columns if name not in self.by_gaps]
        if not self.by_gaps:
            return f"{listed(by_values, joiner='or')} alone"
        missing = f"{listed(self.by_gaps, joiner='or')} is missing"
        if by_values:
            return f"{listed(by_values)}, or whether {missing}"
        return f"Whether {missing}"


def leak_notes(leaks: Sequence[Leak]) -> list[Note]:
    """One note for all the leaks, or none if there are none."""
    if not leaks:
        return []
    note = LikelyLeak(
        columns=tuple(leak.name for leak in leaks),
        by_gaps=tuple(leak.name for leak in leaks if leak.by_gaps),
        accuracy=min(leak.accuracy for leak in leaks),
    )
    return [note]
